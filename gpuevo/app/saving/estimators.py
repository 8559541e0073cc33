"""The member `estimator`: what a scikit-learn estimator holds beside its model."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any

import gpuevo
from gpuevo.app.saving.parts import Part, brief, float32_entries, number_entry
from gpuevo.app.saving.values import read_value, value_entry

MOST_PARAMETERS = 1000
MOST_WEIGHTS = 10_000

# These say where a fit ran, not what it looked for. And a file must not choose a path for a later fit to write.
OF_THE_MACHINE = ("checkpoint", "devices")


def fitted_model(estimator: Any) -> Any:
    if not hasattr(estimator, estimator._model_attribute):
        raise ValueError(f"the {type(estimator).__name__} is not fitted; call fit first")
    return estimator._model


def describe_estimator(estimator: Any, class_name: str) -> dict[str, Any]:
    parameters = {}
    for name in _parameter_names(class_name):
        try:
            entry = _parameter_entry(getattr(estimator, name))
            _read_parameter(Part(entry))
            parameters[name] = entry
        except ValueError:
            warnings.warn(
                f"{name} is not saved, since it is not plain data. The loaded model predicts the same; "
                f"set {name} again before you refit it",
                stacklevel=4,
            )
    return {
        "parameters": parameters,
        "has_feature_names": hasattr(estimator, "feature_names_in_"),
        "alpha": None if estimator.alpha_ is None else number_entry(estimator.alpha_),
        "stopped_by": estimator.stopped_by_,
        "history": float32_entries(estimator.history_),
    }


def restore_estimator(document: Part, model: Any, class_name: str, bare: bool) -> Any:
    """Return `model` inside the file's estimator, if there is one. With `bare`, that is only checked."""
    if "estimator" not in document:
        return model
    part = document["estimator"].only("parameters", "has_feature_names", "alpha", "stopped_by", "history")
    given = part["parameters"]
    if len(given.members()) > MOST_PARAMETERS or not all(name.isidentifier() for name in given.members()):
        given.must(f"have at most {MOST_PARAMETERS:,} members, named like Python's arguments")
    parameters = {name: _read_parameter(given[name]) for name in given.members()}
    has_feature_names = part["has_feature_names"].flag()
    alpha = None if part["alpha"].value is None else part["alpha"].number()
    stopped_by, history = part["stopped_by"].line(), part["history"].float32s()
    if bare:
        return model

    known = _parameter_names(class_name)
    if unknown := [name for name in parameters if name not in known]:
        warnings.warn(f"the saved parameters {brief(unknown)} are ignored; predictions do not need them", stacklevel=6)
    estimator = getattr(gpuevo, class_name)(**{name: parameters[name] for name in known if name in parameters})
    estimator._adopt(model, has_feature_names)
    estimator.alpha_, estimator.stopped_by_, estimator.history_ = alpha, stopped_by, history
    return estimator


def _parameter_names(class_name: str) -> list[str]:
    return [name for name in getattr(gpuevo, class_name)().get_params() if name not in OF_THE_MACHINE]


def _parameter_entry(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {"dict": [[value_entry(key), value_entry(each)] for key, each in value.items()]}
    if getattr(value, "shape", None) == ():  # a number held as an array
        value = value.item()
    if isinstance(value, Collection) and not isinstance(value, str | bytes | tuple):
        return [value_entry(each) for each in value]
    return None if value is None else value_entry(value)


def _read_parameter(part: Part) -> Any:
    if isinstance(part.value, list):
        return [read_value(each) for each in part.each()]
    if isinstance(part.value, dict) and "dict" in part:
        pairs = (pair.each(2, 2) for pair in part.only("dict")["dict"].each(0, MOST_WEIGHTS))
        return {read_value(key): read_value(value) for key, value in pairs}
    return None if part.value is None else read_value(part)
