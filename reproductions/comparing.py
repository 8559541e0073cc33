"""Comparing classifiers on the same splits of a table."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from reproductions.records import timed

# Given training rows, their labels and a seed, a learner returns a function that predicts, and the model's size.
Learner = Callable[[pd.DataFrame, pd.Series, int], tuple[Callable[[pd.DataFrame], Any], int]]


def compare(learners: Mapping[str, Learner], X: pd.DataFrame, y: pd.Series, splits: int) -> dict[str, Any]:
    """Return each learner's test accuracy, size and seconds on stratified 70/30 splits with seeds 0, 1, ..."""
    runs: dict[str, list[tuple[float, int, float]]] = {name: [] for name in learners}
    for seed in range(splits):
        X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=seed)
        for name, learn in learners.items():
            (predict, size), seconds = timed(learn, X_train, y_train, seed)
            runs[name].append((100 * np.mean(np.asarray(predict(X_test)) == y_test.to_numpy()), size, seconds))
    figures: dict[str, Any] = {"rows": len(y), "majority": round(100 * y.value_counts().max() / len(y), 2)}
    for name, results in runs.items():
        accuracy, sizes, seconds = np.transpose(results)
        figures[name] = {
            "accuracy": round(accuracy.mean(), 3),
            "size": round(sizes.mean(), 1),
            "accuracy_by_split": accuracy.round(2).tolist(),
            "size_by_split": sizes.astype(int).tolist(),
            "seconds_by_split": seconds.round(1).tolist(),
        }
    return figures
