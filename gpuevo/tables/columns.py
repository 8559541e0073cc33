"""The two kinds of column: how each turns values into 16-bit codes, and which tests it offers."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuevo.tables.binning import binner
from gpuevo.tables.conditions import MISSING, Among, Range
from gpuevo.tables.frames import Factors, as_numbers, factorize
from gpuevo.tables.spellings import find_categories

UNSEEN = 2**16 - 1  # the code of a category that training never saw
MAX_CODES = UNSEEN - 2  # thresholds or categories in one column
GRID = 1024  # even steps over a column's range, for algorithms that draw bounds by value
SET_CODES = 31  # a set of categories is a 32-bit mask, whose top bit stands for every higher code


class CodeTests(NamedTuple):
    """Tests as the index is built from them: code c passes if `low <= c <= high` or bit c of `mask` is set."""

    low: np.ndarray
    high: np.ndarray
    mask: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class NumericColumn:
    """An ordered column. A number's code is 1 + the count of thresholds below it.

    Its tests are `x <= threshold` in rising order. With missing values each comes twice, first failing and
    then passing them, and `x is missing` comes last.

    Attributes:
        boundary: Which thresholds lie between rows of different classes.
        fill: What a missing value is read as, if the column had none in training; otherwise `None`.
        gaps: `(2, thresholds)`: the training values on either side of each threshold, if they were kept.
    """

    name: str
    thresholds: np.ndarray = dataclasses.field(repr=False)
    boundary: np.ndarray = dataclasses.field(repr=False)
    fill: float | None
    gaps: np.ndarray | None = dataclasses.field(default=None, repr=False)

    @property
    def _copies(self) -> int:
        return 1 if self.fill is not None else 2

    @property
    def test_count(self) -> int:
        return self._copies * len(self.thresholds) + (self.fill is None)

    def values(self, column: Any, missing_codes: Sequence[Any] = ()) -> np.ndarray:
        """Return what this column's conditions apply to: floats."""
        numbers = as_numbers(column, f"column {self.name!r}")
        if isinstance(numbers, Factors):
            example = next((value for value in numbers.values if not isinstance(value, int | float)), True)
            raise ValueError(f"column {self.name!r} held numbers in training, but now holds {example!r}")
        if missing_codes:
            numbers = np.where(np.isin(numbers, [*missing_codes, *map(np.float32, missing_codes)]), np.nan, numbers)
        if self.fill is not None and (missing := np.isnan(numbers)).any():
            return np.where(missing, np.float64(self.fill), numbers)
        return numbers

    def codes(self, values: np.ndarray) -> np.ndarray:
        return self.coder(len(values))(values)

    def coder(self, rows: int) -> Callable[[np.ndarray], np.ndarray]:
        """Return `codes`, made ready for so many `rows` in all."""
        count_below = binner(self.thresholds, rows)

        def codes(values: np.ndarray) -> np.ndarray:
            found = count_below(values) + 1
            found[np.isnan(values)] = MISSING
            return found

        return codes

    def tests(self) -> CodeTests:
        index = np.arange(self.test_count)
        low, high = 1 - index % self._copies, index // self._copies + 1
        if self.fill is None:
            low[-1] = high[-1] = MISSING
        return CodeTests(low, high, np.zeros_like(index))

    def boundaries(self) -> np.ndarray:
        """Return which tests are candidates for an algorithm that cuts only between classes."""
        return np.append(np.repeat(self.boundary, self._copies), True)[: self.test_count]

    def entries(self) -> np.ndarray:
        """Return, for each code, the first test that passes it; `~test` if that test passes it alone."""
        return np.append(~(self.test_count - 1), self._copies * np.arange(len(self.thresholds) + 1))

    def grid(self) -> np.ndarray:
        """Return the test that is nearest to each of `GRID` even steps over the column's range."""
        finite = np.nan_to_num(self.thresholds) / 4  # no sum below can overflow
        if len(finite) < 2:
            return np.zeros(GRID, int)
        ends = 1.5 * finite[[0, -1]] - 0.5 * finite[[1, -2]]
        steps = ends[0] + (ends[1] - ends[0]) * ((np.arange(GRID) + 0.5) / GRID)
        return self._copies * np.searchsorted((finite[1:] + finite[:-1]) / 2, steps)

    def condition(self, position: int, test: int) -> Range:
        if self.fill is not None:
            return Range(position, self.name, high=float(self.thresholds[test]))
        if test == self.test_count - 1:
            return Range(position, self.name, 0.0, 0.0, missing=True)
        return Range(position, self.name, high=float(self.thresholds[test // 2]), missing=bool(test % 2))


@dataclasses.dataclass(frozen=True, eq=False)
class CategoricalColumn:
    """An unordered or boolean column. Category i, the most frequent first, has code i + 1.

    Its tests are each category alone (missing first, if training had any), then the `sets`, as masks of codes.
    """

    name: str
    categories: tuple[Any, ...]
    has_missing: bool
    sets: np.ndarray = dataclasses.field(repr=False)

    @property
    def _single_codes(self) -> np.ndarray:
        return np.arange(1 - self.has_missing, len(self.categories) + 1)

    @property
    def test_count(self) -> int:
        return len(self._single_codes) + len(self.sets)

    def values(self, column: Any, missing_codes: Sequence[Any] = ()) -> np.ndarray:
        """Return what this column's conditions apply to: its codes."""
        factors = factorize(column, f"column {self.name!r}")
        codes = [UNSEEN if index is None else index + 1 for index in find_categories(factors.values, self.categories)]
        if missing_codes:
            found = find_categories(factors.values, tuple(missing_codes))
            codes = [code if index is None else MISSING for code, index in zip(codes, found, strict=True)]
        return np.array([*codes, MISSING], np.uint16)[factors.indices]

    def codes(self, values: np.ndarray) -> np.ndarray:
        return values

    def coder(self, rows: int) -> Callable[[np.ndarray], np.ndarray]:
        return self.codes

    def tests(self) -> CodeTests:
        singles, unused = self._single_codes, np.full(len(self.sets), UNSEEN - 1)
        bounds = np.concatenate([singles, unused])
        return CodeTests(bounds, bounds, np.concatenate([np.zeros_like(singles), self.sets]))

    def boundaries(self) -> np.ndarray:
        return np.ones(self.test_count, bool)

    def entries(self) -> np.ndarray:
        """Return, for each code, `~test` for the test that passes it alone."""
        return ~np.maximum(np.arange(len(self.categories) + 1) - (not self.has_missing), 0)

    def grid(self) -> np.ndarray:
        """Return `GRID` tests, in which each single category stands about equally often."""
        return np.arange(GRID) * len(self._single_codes) // GRID

    def condition(self, position: int, test: int) -> Among:
        singles = self._single_codes
        if test < len(singles):
            return Among(position, self.name, self.categories, frozenset([int(singles[test])]))
        mask = int(self.sets[test - len(singles)])
        codes = frozenset(code for code in range(SET_CODES) if mask >> code & 1)
        return Among(position, self.name, self.categories, codes)

    def for_display(self, condition: Among) -> Among:
        """Return `condition` as a person would say it of the training rows: `= False`, and not `!= True`."""
        if not condition.inverted or condition.codes == {MISSING}:
            return condition
        if not all(isinstance(category, bool) for category in self.categories):
            return condition
        rest = frozenset(self._single_codes.tolist()) - condition.codes
        return dataclasses.replace(condition, codes=rest, inverted=False) if rest else condition


Column = NumericColumn | CategoricalColumn
