"""The paper's tables, populations and splits (sections 5.2 and 5.3)."""

import functools

import numpy as np
import pandas as pd

from gpuevo import datasets
from reproductions.public_data import mixed_table

TABLES = ("hcv", "poker", "covid")
DEALT_HANDS = 1_000_000


def populations(full: bool) -> tuple[int, ...]:
    """Return the numbers of rules for each class, the paper's SP."""
    return (4, 8, 16, 32) if full else (4, 32)


@functools.cache
def table(name: str, full: bool) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a table. At full size, dealt hands stand in for the million of UCI's second Poker file."""
    X, y = mixed_table("poker-25k" if name == "poker" else name, download=True)
    if name == "poker" and full:
        hands, classes = datasets.poker_hands(DEALT_HANDS)
        return pd.DataFrame(np.concatenate([X, hands]), columns=X.columns), np.concatenate([y, classes])
    return X, y.to_numpy()


def _by_class(y: np.ndarray, seed: int) -> list[np.ndarray]:
    rng = np.random.default_rng(seed)
    return [rng.permutation(np.flatnonzero(y == label)) for label in np.unique(y)]


def training_masks(y: np.ndarray, splits: int) -> np.ndarray:
    """Return `(splits, rows)`: true for a random 70% of each class."""
    masks = np.zeros((splits, len(y)), bool)
    for seed, mask in enumerate(masks):
        mask[np.concatenate([rows[: max(7 * len(rows) // 10, 1)] for rows in _by_class(y, seed)])] = True
    return masks


def fold_masks(y: np.ndarray, folds: int) -> np.ndarray:
    """Return `(folds, rows)`: true outside each fold. Every class is dealt evenly over the folds."""
    return np.argsort(np.concatenate(_by_class(y, 0))) % folds != np.arange(folds)[:, None]
