"""The member `estimator`: what a scikit-learn estimator holds beside its model."""

import reprlib
import warnings
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from msgspec import Meta

from gpuevo.app.saving.validation import Entry, Number, NumberOrNan, Value, check_printable, validate
from gpuevo.app.values import encode_float, encode_float32s, encode_value

if TYPE_CHECKING:
    from gpuevo.app.estimators.base import EvolvedEstimator

MAX_PARAMETERS = 1000  # far more than any estimator has
MAX_DICT_ENTRIES = 10_000  # keys with one hash take quadratic time to insert

# These say where a fit ran, not what it searched for. And a file must not choose a path for a later fit to write.
UNSAVED_PARAMETERS = ("checkpoint", "devices")


class EstimatorEntry(Entry):
    """The constructor's arguments, and the fitted attributes that do not follow from the model."""

    parameters: Annotated[dict[str, Any], Meta(max_length=MAX_PARAMETERS)]
    has_feature_names: bool
    alpha: Number | None
    stopped_by: str
    history: list[NumberOrNan]


class DictEntry(Entry):
    """A mapping as a list of pairs, since JSON's keys can only be text."""

    dict: Annotated[list[tuple[Value, Value]], Meta(max_length=MAX_DICT_ENTRIES)]


def fitted_model(estimator: "EvolvedEstimator") -> Any:
    """Return an estimator's decoded model."""
    if not hasattr(estimator, estimator._model_attribute):
        raise ValueError(f"the {type(estimator).__name__} is not fitted; call fit first")
    return estimator._model


def to_json(estimator: "EvolvedEstimator", estimator_class: type) -> dict[str, Any]:
    """Return an `EstimatorEntry`'s members, with the parameters that `estimator_class` has."""
    parameters = {}
    for name in _parameter_names(estimator_class):
        try:
            encoded = _encode_parameter(getattr(estimator, name))
            _decode_parameter(encoded, name)
            parameters[name] = encoded
        except ValueError:
            warnings.warn(
                f"{name} is not saved, since it is not plain data. The loaded model predicts the same; "
                f"set {name} again before you refit it",
                stacklevel=4,  # the caller of `save`
            )
    return {
        "parameters": parameters,
        "has_feature_names": hasattr(estimator, "feature_names_in_"),
        "alpha": None if estimator.alpha_ is None else encode_float(estimator.alpha_),
        "stopped_by": estimator.stopped_by_,
        "history": encode_float32s(estimator.history_),
    }


def validate_estimator(parsed: Any) -> EstimatorEntry:
    """Return the member `estimator`, with its parameters decoded."""
    entry = validate(parsed, EstimatorEntry, "estimator")
    check_printable(entry.stopped_by, "estimator.stopped_by")
    for name, encoded in entry.parameters.items():
        if not name.isidentifier():
            raise ValueError(f"estimator.parameters has {reprlib.repr(name)}, which is not a Python identifier")
        entry.parameters[name] = _decode_parameter(encoded, f"estimator.parameters.{name}")
    return entry


def build_estimator(estimator_class: type, entry: EstimatorEntry, model: Any) -> "EvolvedEstimator":
    """Return a fitted estimator around `model`."""
    known = _parameter_names(estimator_class)
    if unknown := [name for name in entry.parameters if name not in known]:
        message = f"the saved parameters {reprlib.repr(unknown)} are ignored; predictions do not need them"
        warnings.warn(message, stacklevel=5)  # the caller of `load`
    estimator = estimator_class(**{name: value for name, value in entry.parameters.items() if name in known})
    estimator._adopt(model, entry.has_feature_names)
    estimator.alpha_ = None if entry.alpha is None else float(entry.alpha)
    estimator.stopped_by_ = entry.stopped_by
    with np.errstate(over="ignore"):
        estimator.history_ = np.array([float(fitness) for fitness in entry.history], np.float32)
    return estimator


def _parameter_names(estimator_class: type) -> list[str]:
    return [name for name in estimator_class().get_params() if name not in UNSAVED_PARAMETERS]


def _encode_parameter(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {"dict": [[encode_value(key), encode_value(each)] for key, each in value.items()]}
    if getattr(value, "shape", None) == ():  # a scalar held as an array
        value = value.item()
    if isinstance(value, Collection) and not isinstance(value, str | bytes | tuple):
        return [encode_value(each) for each in value]
    return None if value is None else encode_value(value)


def _decode_parameter(encoded: Any, path: str) -> Any:
    if isinstance(encoded, list):
        return [each.decoded for each in validate(encoded, list[Value], path)]
    if isinstance(encoded, dict) and "dict" in encoded:
        return {key.decoded: value.decoded for key, value in validate(encoded, DictEntry, path).dict}
    return None if encoded is None else validate(encoded, Value, path).decoded
