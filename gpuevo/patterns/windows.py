"""Moving windows by doubling: a window of 20 is one of 16 joined to one of 4. For NumPy's arrays and JAX's.

Running sums would drift, and lose a small variance beside a large mean. Here each value depends on its own
window alone, and a window of equal values has exactly that mean and no spread.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np


class Summary(NamedTuple):
    """The windows that end at each place; NaN where one holds a NaN or starts too early."""

    mean: Any
    squares: Any  # summed squared distances from the mean
    low: Any
    high: Any

    def of_kind(self, kind: str, rows: int) -> Any:
        if kind == "std":
            return (self.squares / (rows - 1)) ** 0.5  # the sample's, as in pandas
        return {"mean": self.mean, "min": self.low, "max": self.high}[kind]


def shifted(values: Any, rows: int) -> Any:
    """Return what stood `rows` places earlier, or with a negative number later; NaN beyond the ends."""
    arrays, kept = values.__array_namespace__(), max(len(values) - abs(rows), 0)
    missing = arrays.full(len(values) - kept, np.nan, values.dtype)
    return arrays.concat([missing, values[:kept]] if rows >= 0 else [values[len(values) - kept :], missing])


def summaries(
    values: Any, lengths: Sequence[int], keep: Callable[[Summary], Summary] = lambda same: same
) -> list[Summary]:
    """Return the summary for each of `lengths`. They share their work, every step of which passes through `keep`."""
    doubled = Summary(values, values * 0, values, values)
    growing: dict[int, Summary] = {}
    for power in range(max(lengths, default=0).bit_length()):
        rows = 2**power
        doubled = keep(_joined(doubled, rows // 2, doubled, rows // 2)) if power else doubled
        for length in {length for length in lengths if length & rows}:
            so_far = length % rows
            growing[length] = keep(_joined(doubled, rows, growing[length], so_far)) if so_far else doubled
    return [growing[length] for length in lengths]


def _joined(earlier: Summary, first: int, later: Summary, second: int) -> Summary:
    """Join windows of `first` rows to the windows of `second` that follow, as Chan, Golub and LeVeque do."""
    arrays, (mean, squares, low, high) = later.mean.__array_namespace__(), (shifted(part, second) for part in earlier)
    with np.errstate(all="ignore"):
        gap, share = later.mean - mean, second / (first + second)
        squares = squares + later.squares + gap * gap * (first * share)
        return Summary(mean + gap * share, squares, arrays.minimum(low, later.low), arrays.maximum(high, later.high))
