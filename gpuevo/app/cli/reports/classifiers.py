"""What the classifying commands do with a table: hold rows out, fit, and report."""

import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from gpuevo.app.cli.column_checks import ClassificationTask
from gpuevo.app.cli.console import print_result, print_status
from gpuevo.app.estimators.base import EvolvedClassifier
from gpuevo.app.saving.files import save as save_model
from gpuevo.engine.checks import check_real
from gpuevo.tables.frames import as_labels
from gpuevo.text import format_list, format_text

EARLY_ENDINGS = {"interrupt": "interrupted", "time_limit": "stopped at the time limit"}
MAX_CONFUSION_CLASSES = 20  # classes; a larger matrix is given in JSON only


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


def hold_out(labels: np.ndarray, test_size: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the training and the test rows, stratified, with every class in training."""
    rows, sizes = np.arange(len(labels)), np.bincount(labels)
    if check_real("--test-size", test_size, 0, 1) == 0:
        return rows, rows[:0]
    singletons = sizes[labels] < 2
    try:
        training, test = train_test_split(
            rows[~singletons], test_size=test_size, stratify=labels[~singletons], random_state=seed
        )
    except ValueError:
        raise ValueError(
            f"cannot hold out {test_size:.0%} of {len(rows)} rows in {len(sizes)} classes; "
            "change --test-size, or give --test-size 0 to hold out none"
        ) from None
    training = np.concatenate([training, rows[singletons]])
    unseen = ~np.isin(labels[test], labels[training])
    return np.concatenate([training, test[unseen]]), test[~unseen]


def classify(
    estimator: EvolvedClassifier, task: ClassificationTask, test_size: float, as_json: bool, save: Path | None = None
) -> None:
    """Describe the input, fit `estimator`, and print the model and how well it does."""
    X, y, classes, labels = task.X, task.y, task.classes, task.labels
    estimator.set_params(
        categorical=task.categorical,
        class_weight=parse_class_weight(estimator.class_weight, classes),
    )
    training, test = hold_out(labels, test_size, estimator.random_state)

    def describe_input() -> None:
        print_status("\n".join(task.summary))
        task.warn()

    began = time.perf_counter()
    estimator._fit(X.iloc[training], y.iloc[training], describe_input)
    ending = (
        f"; {EARLY_ENDINGS[estimator.stopped_by_]}, with the best so far"
        if estimator.stopped_by_ in EARLY_ENDINGS
        else ""
    )
    print_status(f"{time.perf_counter() - began:.1f} s on {jax.devices()[0].device_kind}, compiling included{ending}")

    predicted = as_labels(np.concatenate([estimator.predict(X), classes]), len(y) + len(classes))[1][: len(y)]
    majority = int(np.bincount(labels[training]).argmax())

    def metrics(rows: np.ndarray) -> dict[str, Any]:
        confusion = np.zeros((len(classes), len(classes)), int)
        np.add.at(confusion, (labels[rows], predicted[rows]), 1)
        accuracy, baseline = np.trace(confusion) / len(rows), confusion[majority].sum() / len(rows)
        return {"rows": len(rows), "accuracy": accuracy, "majority_accuracy": baseline, "confusion": confusion.tolist()}

    figures = {
        "model": str(estimator),
        **estimator._sizes(),
        "alpha": estimator.alpha_,
        "generations": len(estimator.history_),
        "stopped_by": estimator.stopped_by_,
        "target": y.name,
        "columns": list(X.columns),
        "left_out": task.left_out,
        "classes": classes.tolist(),
        "majority_class": classes.tolist()[majority],
        "train": metrics(training),
        "test": metrics(test) if len(test) else None,
    }
    try:
        if save is not None:
            save_model(estimator, save)
    finally:  # neither a full disk nor a closed pipe may cost both
        print_result(_report(figures, estimator._sizes()), figures, as_json)


def _report(figures: dict[str, Any], sizes: dict[str, int]) -> str:
    counts = ", ".join(f"{name.removeprefix('n_')}: {count}" for name, count in sizes.items())
    lines = [figures["model"], "", f"{counts}, alpha: {figures['alpha']:g}"]
    parts = {"training": figures["train"], "held-out": figures["test"]}
    for name, part in parts.items():
        if part:
            lines.append(
                f"accuracy on {part['rows']:,} {name} rows: {part['accuracy']:.2%}  "
                f"(majority class, {format_text(figures['majority_class'])}: {part['majority_accuracy']:.2%})"
            )
    name = "held-out" if figures["test"] else "training"
    if len(figures["classes"]) <= MAX_CONFUSION_CLASSES:
        labels = [format_text(label) for label in figures["classes"]]
        matrix = pd.DataFrame(parts[name]["confusion"], labels, labels)
        lines += ["", f"confusion matrix of the {name} rows (true class down, predicted across)", matrix.to_string()]
    return "\n".join(lines)
