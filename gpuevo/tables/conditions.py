"""Conditions on one column, as models hold, apply and print them."""

import dataclasses
import math
from typing import Any

import numpy as np

from gpuevo.text import format_number, format_text

MISSING = 0  # the code of a missing value in every column


@dataclasses.dataclass(frozen=True)
class Range:
    """`low < x <= high` on a numeric column; `None` is no bound, and equal bounds admit no number.

    `missing` says whether a missing value passes. It is `None` for a column that had none in training, where
    a missing value is read as the column's median.
    """

    column: int
    name: str
    low: float | None = None
    high: float | None = None
    missing: bool | None = None

    @property
    def empty(self) -> bool:
        """Whether no number passes."""
        return self.low is not None and self.high is not None and self.low >= self.high

    def holds(self, values: np.ndarray) -> np.ndarray:
        inside = values <= _comparable(math.inf if self.high is None else self.high, values)
        if self.low is not None:
            inside &= values > _comparable(self.low, values)
        return inside | np.isnan(values) if self.missing else inside

    def negated(self) -> "Range":
        """Return the opposite of a condition that has at most one bound."""
        low, high = (None, None) if self.empty else (self.high, self.low)
        if self.low is None and self.high is None:
            low = high = 0.0
        missing = None if self.missing is None else not self.missing
        return dataclasses.replace(self, low=low, high=high, missing=missing)

    def __str__(self) -> str:
        name = format_text(self.name)
        if self.empty:
            return f"{name} is missing"
        if self.high is None:
            if self.low is None:
                return f"{name} is not missing"
            text = f"{name} > {format_number(self.low)}"
        else:
            lower = "" if self.low is None else f"{format_number(self.low)} < "
            text = f"{lower}{name} <= {format_number(self.high)}"
        return f"({text} or missing)" if self.missing else text


@dataclasses.dataclass(frozen=True)
class Among:
    """A categorical column's code is one of `codes`, or with `inverted`, none of them.

    Code c stands for `categories[c - 1]`. A category that training never saw has none of the codes.
    """

    column: int
    name: str
    categories: tuple[Any, ...] = dataclasses.field(repr=False)
    codes: frozenset[int]
    inverted: bool = False

    @property
    def members(self) -> list[Any]:
        """The categories that it lists."""
        return [self.categories[code - 1] for code in sorted(self.codes - {MISSING})]

    def holds(self, codes: np.ndarray) -> np.ndarray:
        return np.isin(codes, list(self.codes), invert=self.inverted)

    def negated(self) -> "Among":
        """Return the opposite condition."""
        return dataclasses.replace(self, inverted=not self.inverted)

    def __str__(self) -> str:
        name = format_text(self.name)
        texts = [format_text(self.categories[code - 1]) for code in self.codes - {MISSING}]
        texts = [repr(text) if "," in text or text == "<missing>" else text for text in texts]
        texts.sort(key=lambda text: (len(text), text))
        if not texts:
            return f"{name} is not missing" if self.inverted else f"{name} is missing"
        if len(self.codes) == 1:
            return f"{name} {'!=' if self.inverted else '='} {texts[0]}"
        members = ", ".join([*texts, "<missing>"] if MISSING in self.codes else texts)
        return f"{name} {'not in' if self.inverted else 'in'} {{{members}}}"


Condition = Range | Among


def conjunction(first: Condition, second: Condition) -> Condition:
    """Return the conjunction of two conditions on one column, as one condition."""
    if isinstance(first, Range) and isinstance(second, Range):
        low = max((bound for bound in (first.low, second.low) if bound is not None), default=None)
        high = min((bound for bound in (first.high, second.high) if bound is not None), default=None)
        joined = dataclasses.replace(first, low=low, high=high, missing=first.missing and second.missing)
        return dataclasses.replace(joined, low=0.0, high=0.0) if joined.empty else joined
    assert isinstance(first, Among) and isinstance(second, Among)
    if first.inverted and second.inverted:
        return dataclasses.replace(first, codes=first.codes | second.codes)
    listing, other = (second, first) if first.inverted else (first, second)
    return dataclasses.replace(
        listing, codes=listing.codes - other.codes if other.inverted else listing.codes & other.codes
    )


def simplified_given(condition: Condition, known: Condition) -> Condition:
    """Return `condition` for rows that are known to meet `known`, leaving out values that they cannot hold."""
    if isinstance(condition, Range):
        needless = isinstance(known, Range) and condition.missing and not known.missing and not condition.empty
        return dataclasses.replace(condition, missing=False) if needless else condition
    passing, failing = conjunction(known, condition), conjunction(known, condition.negated())
    assert isinstance(passing, Among) and isinstance(failing, Among)
    listed = not passing.inverted and (not condition.inverted or len(passing.codes) <= len(failing.codes))
    shorter = passing if listed else failing.negated()
    return shorter if shorter.codes else condition


def _comparable(bound: float, values: np.ndarray) -> np.floating:
    """Return a scalar that parts `values` as `bound` does. NumPy would round a Python float to the nearest float32."""
    if values.dtype != np.float32:
        return np.float64(bound)
    with np.errstate(over="ignore", under="ignore"):  # rounded down, which is faster than widening every value
        nearest = np.float32(bound)
        return nearest if float(nearest) <= bound else np.nextafter(nearest, np.float32(-np.inf))
