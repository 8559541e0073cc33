"""Moving windows in float64, by doubling: a window of 20 is one of 16 joined to one of 4.

Running sums would drift, and lose a small variance beside a large mean. Here each value depends on its own
window alone, and a window of equal values has exactly that mean and no spread.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np


class Summary(NamedTuple):
    """The windows of `rows` rows that end at each place; NaN where one holds a NaN or starts too early."""

    rows: int
    mean: np.ndarray
    squares: np.ndarray  # summed squared distances from the mean
    low: np.ndarray
    high: np.ndarray

    def of_kind(self, kind: str) -> np.ndarray:
        if kind == "std":
            return np.sqrt(self.squares / (self.rows - 1))  # the sample's, as in pandas
        return {"mean": self.mean, "min": self.low, "max": self.high}[kind]


def shifted(values: np.ndarray, rows: int) -> np.ndarray:
    """Return what stood `rows` places earlier, or with a negative number later; NaN beyond the ends."""
    moved, kept = np.full(len(values), np.nan), max(len(values) - abs(rows), 0)
    if rows >= 0:
        moved[len(values) - kept :] = values[:kept]
    else:
        moved[:kept] = values[len(values) - kept :]
    return moved


def summaries(values: np.ndarray, lengths: Sequence[int]) -> Iterator[Summary]:
    """Yield the summary for each of `lengths`. They share their work."""
    doubled = Summary(1, values, values * 0, values, values)
    growing: dict[int, Summary] = {}
    while doubled.rows <= max(lengths, default=0):
        for length in set(lengths):
            if length & doubled.rows:
                growing[length] = _joined(doubled, growing[length]) if length in growing else doubled
        if 2 * doubled.rows > max(lengths):
            break
        doubled = _joined(doubled, doubled)
    return (growing[length] for length in lengths)


def _joined(earlier: Summary, later: Summary) -> Summary:
    """Join two adjacent windows by the formula of Chan, Golub and LeVeque."""
    mean, squares, low, high = (shifted(part, later.rows) for part in earlier[1:])
    rows = earlier.rows + later.rows
    with np.errstate(all="ignore"):
        gap = later.mean - mean
        mean += gap * (later.rows / rows)
        squares += later.squares + gap * gap * (earlier.rows * later.rows / rows)
    return Summary(rows, mean, squares, np.minimum(low, later.low), np.maximum(high, later.high))
