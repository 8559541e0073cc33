"""What the commands that fit a model do with a table: hold rows out, fit, and report."""

import time
import warnings
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gpuevo.app.cli.column_checks import Task
from gpuevo.app.cli.console import print_result, print_status
from gpuevo.app.cli.reports.measures import Judged, majority_class, measure, measures_text, model_text
from gpuevo.app.cli.reports.timing import print_timing
from gpuevo.app.cli.splitting import hold_out
from gpuevo.app.estimators.base import EvolvedEstimator
from gpuevo.engine.compiling import in_background
from gpuevo.tables.pieces import in_threads
from gpuevo.tables.schema import UnseenCategoryWarning
from gpuevo.text import format_list

SLOW_CELLS = 1_000_000  # a table with more takes seconds to prepare, so it is described first


def parse_class_weight(text: str | None, classes: np.ndarray) -> Any:
    """Read `--class-weight`: `balanced`, or pairs like `yes=5,no=1`."""
    if text is None or text == "balanced":
        return text
    by_name = {str(label): label for label in classes.tolist()}
    by_name |= {str(label).lower(): label for label in classes.tolist() if isinstance(label, bool)}
    try:
        return {by_name[name.strip()]: float(weight) for name, weight in (p.rsplit("=", 1) for p in text.split(","))}
    except (KeyError, ValueError):
        advice = f"give 'balanced' or pairs like CLASS=2.5, with classes from {format_list(list(by_name))}"
        raise ValueError(f"--class-weight: cannot read {text!r}; {advice}") from None


def fit_and_report(
    estimator: EvolvedEstimator,
    task: Task,
    test_size: float,
    as_json: bool,
    save: Path | None = None,
    plot: Path | None = None,
) -> None:
    """Describe the input, fit `estimator`, and print the model and how well it does."""
    X, y, classes = task.X, task.y, task.classes.tolist()
    estimator.set_params(categorical=task.categorical)
    if classes:
        estimator.set_params(class_weight=parse_class_weight(estimator.class_weight, task.classes))
    in_background(jax.devices)  # a GPU takes half a second to start; the fit will meet any error itself
    training, test = hold_out(task.labels, test_size, estimator.random_state)

    def judged(rows: np.ndarray) -> Judged:
        weights = None if task.weights is None else task.weights.to_numpy()[rows]
        return Judged(X.iloc[rows], task.labels[rows] if classes else y.to_numpy()[rows], weights)

    def describe_input() -> None:
        print_status("\n".join(task.summary))
        task.warn()

    if slow := X.size > SLOW_CELLS:
        describe_input()
    began = time.perf_counter()
    trained, tested = in_threads(judged, (training, test), len(X))
    estimator._fit(trained.X, y.iloc[training], trained.weights, (lambda: None) if slow else describe_input)
    print_timing(began, estimator.stopped_by_)

    if (cap := estimator.capped_by_) is not None and cap != "max_rules":  # of which the estimator has warned
        print_status(f"the model reaches the limit of --{cap.replace('_', '-')}; a higher one may give a better model")
    warnings.simplefilter("ignore", UnseenCategoryWarning)  # held-out rows are bound to have some

    model, can_test = estimator._model, len(test) and (tested.weights is None or tested.weights.any())
    figures = {
        "model": str(estimator),
        **estimator._sizes(),
        "loss": getattr(model, "loss", "misclassification"),
        "alpha": estimator.alpha_,
        "generations": len(estimator.history_),
        "stopped_by": estimator.stopped_by_,
        "capped_by": cap,
        "target": y.name,
        "weight": None if task.weights is None else task.weights.name,
        "columns": list(X.columns),
        "left_out": task.left_out,
        **({"classes": classes, "majority_class": classes[majority_class(model)]} if classes else {}),
        "train": measure(model, trained),
        "test": measure(model, tested) if can_test else None,
    }
    try:
        if save is not None:
            from gpuevo.app.saving.files import save as save_model

            save_model(estimator, save)
        if plot is not None:
            from gpuevo.app.cli.reports.pictures import write_picture  # matplotlib is slow to import

            write_picture(model, plot, tested if can_test else None)
    finally:  # neither a full disk nor a closed pipe may cost both
        print_result(_report(estimator, figures), figures, as_json)


def _report(estimator: EvolvedEstimator, figures: dict[str, Any]) -> str:
    model = estimator._model
    sizes = ", ".join(f"{name.removeprefix('n_')}: {count}" for name, count in estimator._sizes().items())
    loss = "" if figures["loss"] == "misclassification" else f", loss: {figures['loss']}"
    parts = {name: figures[key] for name, key in (("training", "train"), ("held-out", "test")) if figures[key]}
    return "\n".join(
        [
            model_text(model, figures["test"], "held out"),
            "",
            f"{sizes}, alpha: {figures['alpha']:g}{loss}",
            measures_text(model, parts, figures["weight"]),
        ]
    )
