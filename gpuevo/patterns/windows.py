"""Rolling windows by doubling: a window of 20 is one of 16 merged with one of 4. For NumPy and JAX arrays.

Running sums would drift, and lose a small variance beside a large mean. Here each value depends on its own
window alone, and a window of equal values has exactly that mean and zero variance.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np


class Summary(NamedTuple):
    """Statistics of the window that ends at each position; NaN where it holds a NaN or starts before the array."""

    mean: Any
    squares: Any  # summed squared distances from the mean
    low: Any
    high: Any

    def of_kind(self, kind: str, rows: int) -> Any:
        if kind == "std":
            return (self.squares / (rows - 1)) ** 0.5  # the sample's, as in pandas
        return {"mean": self.mean, "min": self.low, "max": self.high}[kind]


def shifted(values: Any, rows: int) -> Any:
    """Return the values `rows` positions earlier, or later if it is negative; NaN beyond the ends."""
    xp, kept = values.__array_namespace__(), max(len(values) - abs(rows), 0)
    missing = xp.full(len(values) - kept, np.nan, values.dtype)
    return xp.concat([missing, values[:kept]] if rows >= 0 else [values[len(values) - kept :], missing])


def window_summaries(
    values: Any, lengths: Sequence[int], barrier: Callable[[Summary], Summary] = lambda summary: summary
) -> list[Summary]:
    """Return the summary for each of `lengths`. They share their merges, each of which passes through `barrier`."""
    doubled = Summary(values, values * 0, values, values)
    partial: dict[int, Summary] = {}
    for power in range(max(lengths, default=0).bit_length()):
        rows = 2**power
        doubled = barrier(_merge(doubled, rows // 2, doubled, rows // 2)) if power else doubled
        for length in {length for length in lengths if length & rows}:
            merged_rows = length % rows
            partial[length] = barrier(_merge(doubled, rows, partial[length], merged_rows)) if merged_rows else doubled
    return [partial[length] for length in lengths]


def _merge(earlier: Summary, earlier_rows: int, later: Summary, later_rows: int) -> Summary:
    """Merge each window with the one that follows it, by the pairwise update of Chan, Golub and LeVeque."""
    xp = later.mean.__array_namespace__()
    mean, squares, low, high = (shifted(part, later_rows) for part in earlier)
    with np.errstate(all="ignore"):
        difference, share = later.mean - mean, later_rows / (earlier_rows + later_rows)
        squares = squares + later.squares + difference * difference * (earlier_rows * share)
        return Summary(mean + difference * share, squares, xp.minimum(low, later.low), xp.maximum(high, later.high))
