"""The splits of the real tables, their held-out loss, and scikit-learn's learners on them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import ensemble, metrics, tree
from sklearn.model_selection import train_test_split

from reproductions.public_data import REGRESSION, benchmark_table

CLAIMS = "belgian_motor_claims"


class Rows(NamedTuple):
    """Some rows of a table. `numbers` is `X` with its categories one-hot, for the peers."""

    X: pd.DataFrame
    numbers: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None


def loss_of(name: str) -> str:
    """Return the loss by which a table is fitted and judged."""
    return "poisson" if name == CLAIMS else "squared_error" if name in REGRESSION else "log_loss"


def split(name: str, seed: int) -> tuple[Rows, Rows]:
    """Return 70% of a table and the rest, stratified for classes. Claims become rates, weighted by exposure."""
    X, y = benchmark_table(name)
    weights = X.pop("expo").to_numpy() if name == CLAIMS else None
    target = (
        y.to_numpy(float) / (1 if weights is None else weights) if name in REGRESSION else y.factorize(sort=True)[0]
    )
    numbers = pd.get_dummies(X).to_numpy(np.float32)
    parts = train_test_split(
        np.arange(len(y)), test_size=0.3, random_state=seed, stratify=None if name in REGRESSION else target
    )
    training, test = (
        Rows(X.iloc[rows], numbers[rows], target[rows], None if weights is None else weights[rows]) for rows in parts
    )
    return training, test


def held_out_loss(loss: str, test: Rows, predicted: np.ndarray) -> float:
    """Return the mean loss of `predicted` numbers or probabilities."""
    if loss == "log_loss":
        return float(-np.log(predicted[np.arange(len(test.y)), test.y].clip(1e-15)).mean())
    measure = metrics.mean_poisson_deviance if loss == "poisson" else metrics.mean_squared_error
    return float(measure(test.y, predicted, sample_weight=test.weights))


def predictions(model: Any, X: Any) -> np.ndarray:
    """Return a model's probabilities if it has any, and else its numbers."""
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def boosting(loss: str, training: Rows, test: Rows) -> np.ndarray:
    """Return the predictions of histogram gradient boosting with its defaults."""
    kind = ensemble.HistGradientBoostingClassifier if loss == "log_loss" else ensemble.HistGradientBoostingRegressor
    model = kind(loss=loss, random_state=0).fit(training.numbers, training.y, training.weights)
    return predictions(model, test.numbers)


def cart_by_size(loss: str, training: Rows, test: Rows, sizes: list[int]) -> dict[int, np.ndarray]:
    """Return CART's predictions at each of `sizes` that it reaches. Probabilities are smoothed as ours are.

    It grows best first and numbers its nodes as it goes, so one fit holds the tree of every smaller size.
    """
    kind = tree.DecisionTreeClassifier if loss == "log_loss" else tree.DecisionTreeRegressor
    model = kind(criterion=loss, max_leaf_nodes=max(sizes), random_state=0)
    nodes = model.fit(training.numbers, training.y, training.weights).tree_
    values, rows = nodes.value[:, 0], nodes.n_node_samples[:, None]
    values = (values * rows + values[0]) / (rows + 1) if loss == "log_loss" else values[:, 0]
    parents, inner = np.zeros(nodes.node_count, int), np.flatnonzero(nodes.children_left >= 0)
    parents[nodes.children_left[inner]] = parents[nodes.children_right[inner]] = inner
    reached, found = model.apply(test.numbers), {}
    for size in sorted(sizes, reverse=True):
        while (beyond := reached >= 2 * size - 1).any():
            reached[beyond] = parents[reached[beyond]]
        if size <= model.get_n_leaves():
            found[size] = values[reached]
    return dict(sorted(found.items()))
