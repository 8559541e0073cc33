"""Finding the bin of each of many numbers, faster than by a binary search, which mispredicts half of its branches."""

import functools
from collections.abc import Callable

import numpy as np

MOST_CELLS, FEWEST_CELLS = 64, 8  # for each threshold
UNDECIDED = 2**16 - 1  # stands for a cell that holds a threshold


def binner(thresholds: np.ndarray, rows: int) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that counts, as uint16, the `thresholds` below each value. For NaN it gives any number.

    If there are enough `rows` to pay for a look-up table, the range is cut into even cells, and only a value that
    shares its cell with a threshold is searched for.
    """
    cells, tail = min(MOST_CELLS * len(thresholds), rows), len(thresholds) // 100
    low, high = thresholds[[tail, -1 - tail]].tolist() if len(thresholds) else (0.0, 0.0)
    if cells < FEWEST_CELLS * len(thresholds) or not low < high or not 0 < (scale := cells / (high - low)) < np.inf:
        return lambda values: np.searchsorted(thresholds, values).astype(np.uint16)
    cell_of = functools.partial(_cells, low, scale, cells)
    held = np.bincount(cell_of(thresholds), minlength=cells + 1)
    table = np.where(held, UNDECIDED, held.cumsum()).astype(np.uint16)

    def count_below(values: np.ndarray) -> np.ndarray:
        counts = table.take(cell_of(values), mode="clip")
        undecided = np.flatnonzero(counts == UNDECIDED)
        counts[undecided] = np.searchsorted(thresholds, values[undecided])
        return counts

    return count_below


def _cells(low: float, scale: float, last: int, values: np.ndarray) -> np.ndarray:
    """Return each value's cell. Rounding cannot put a higher value in a lower cell, which is all that matters."""
    with np.errstate(all="ignore"):
        positions = np.subtract(values, low, dtype=np.float64)
        positions *= scale
        return positions.clip(0, last, out=positions).astype(np.intp)
