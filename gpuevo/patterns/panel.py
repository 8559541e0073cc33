"""A panel as NumPy arrays: series end to end, each in order of date."""

import dataclasses
import difflib
import functools
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuevo.tables.frames import Factors, argsort_values, as_frame, as_numbers, factorize
from gpuevo.text import format_list

SECTION_CELLS = 2**16  # in a matrix of cross sections, so that work on it stays in the processor's cache
UNIX_TIMES = (3 * 10**8, 41 * 10**8)  # seconds: 1979 to 2099


@dataclasses.dataclass(frozen=True, eq=False)
class Panel:
    """Series i has the rows from `starts[i]` up to `starts[i + 1]`, and none is empty.

    Attributes:
        columns: Floats, with NaN for what is missing or infinite. Booleans are 0 and 1.
        dates: datetime64, or whole numbers.
        names: Each series' name. The parts of one that was cut at its gaps follow each other, and share it.
        starts: Each series' first row, and last the number of rows.
        origin: The row of the user's frame that each row came from.
        booleans: The columns whose type is Boolean.
    """

    columns: Mapping[str, np.ndarray]
    dates: np.ndarray
    names: tuple[Any, ...]
    starts: np.ndarray
    origin: np.ndarray
    booleans: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self.dates)

    @property
    def has_dates(self) -> bool:
        """Whether time is given in dates, and not in numbered steps."""
        return self.dates.dtype.kind == "M"

    @functools.cached_property
    def series(self) -> np.ndarray:
        """The index of each row's series."""
        return np.repeat(np.arange(len(self.names), dtype=np.int32), np.diff(self.starts))

    @functools.cached_property
    def age(self) -> np.ndarray:
        """How many rows of its series come before each row."""
        return (np.arange(len(self)) - self.starts[self.series]).astype(np.int32)

    @functools.cached_property
    def remaining(self) -> np.ndarray:
        """How many rows of its series come after each row."""
        return (np.diff(self.starts)[self.series] - 1 - self.age).astype(np.int32)

    @functools.cached_property
    def calendar(self) -> np.ndarray:
        """The distinct dates, in order."""
        return np.unique(self.dates)

    @functools.cached_property
    def day(self) -> np.ndarray:
        """The index of each row's date in the calendar."""
        return np.searchsorted(self.calendar, self.dates).astype(np.int32)

    @functools.cached_property
    def owner(self) -> np.ndarray:
        """The index of each row's series among the distinct names."""
        is_new = [one != other for one, other in itertools.pairwise(self.names)]
        return np.cumsum([0, *is_new], dtype=np.int32)[self.series]

    @property
    def by_date(self) -> np.ndarray:
        """The rows in order of date."""
        return np.argsort(self.day.astype(np.min_scalar_type(len(self.calendar))), kind="stable")

    @functools.cached_property
    def cross_sections(self) -> list[np.ndarray]:
        """The rows of each date, as lines of matrices that `len(self)` pads. Dates of a like size share a matrix."""
        by_date = np.append(self.by_date, len(self))
        counts, matrices = np.bincount(self.day), []
        starts, size_class = np.cumsum(counts) - counts, np.ceil(2 * np.log2(counts))
        for each in np.unique(size_class):
            dates = np.flatnonzero(size_class == each)
            places = np.arange(counts[dates].max())
            for block in np.array_split(dates, len(dates) * len(places) // SECTION_CELLS + 1):
                matrices.append(by_date[np.where(places < counts[block, None], starts[block, None] + places, -1)])
        return matrices

    def column(self, name: str) -> np.ndarray:
        """Return a column as float64."""
        return np.asarray(self.columns[self.column_name(name)], np.float64)

    def column_name(self, name: str) -> str:
        """Return a column's own name. Failing an exact match, `name` may differ in case."""
        candidates = (
            [name] if name in self.columns else [known for known in self.columns if known.lower() == name.lower()]
        )
        if len(candidates) != 1:
            close = difflib.get_close_matches(name, self.columns, 1)
            advice = f"did you mean {close[0]!r}?" if close else f"the columns are {format_list(list(self.columns))}"
            raise ValueError(f"the panel has no column {name!r}; {advice}")
        return candidates[0]

    def only(self, kept: np.ndarray) -> "Panel":
        """Return a panel of the rows where `kept` is true. They must be a series' first rows, if any."""
        lengths = np.add.reduceat(kept, self.starts[:-1], dtype=np.int64)
        names = tuple(name for name, length in zip(self.names, lengths, strict=True) if length)
        columns = {name: values[kept] for name, values in self.columns.items()}
        return Panel(
            columns,
            self.dates[kept],
            names,
            np.append(0, lengths[lengths > 0].cumsum()),
            self.origin[kept],
            self.booleans,
        )


def is_boolean(values: np.ndarray) -> bool:
    """Whether every value that is not missing is 0 or 1."""
    return not ((values != 0) & (values != 1) & ~np.isnan(values)).any()


def as_panel(panel: Any) -> Panel:
    """Return the arrays of a frame like those of `read_panel`: `date`, perhaps `series`, and columns of values."""
    if isinstance(panel, Panel):
        return panel
    frame = as_frame(panel) if hasattr(panel, "columns") else None
    if frame is None or "date" not in frame.names:
        raise ValueError("a panel must be a frame with a column 'date'; gpuevo.read_panel makes one of yours")
    raw = dict(zip(frame.names, frame.columns, strict=True))
    dates = np.asarray(raw.pop("date"))
    if not len(dates):
        raise ValueError("the panel has no rows")
    if dates.dtype.kind not in "Miu" or (dates != dates).any():
        raise ValueError("every row needs a date or a whole number in 'date'; gpuevo.read_panel reads other spellings")
    names, series = _index_series(raw.pop("series")) if "series" in raw else (["series"], np.zeros(len(dates), np.intp))

    steps = np.diff(series)
    in_order = ((steps > 0) | (steps == 0) & (dates[1:] > dates[:-1])).all()
    order: Any = slice(None) if in_order else np.lexsort((dates, series))
    dates, series = dates[order], series[order]
    if not in_order and (repeats := np.flatnonzero((series[1:] == series[:-1]) & (dates[1:] == dates[:-1]))).size:
        name, date = names[series[repeats[0]]], format_date(dates[repeats[0]])
        raise ValueError(f"series {name!r} has more than one row for {date}; is its column of series named 'series'?")
    columns = {name: _as_floats(column, name)[order] for name, column in raw.items()}
    booleans = frozenset(
        name for name, column in raw.items() if str(getattr(column, "dtype", "")).lower().startswith("bool")
    )
    starts = np.append(0, np.bincount(series, minlength=len(names)).cumsum())
    return Panel(columns, dates, tuple(names), starts, np.arange(len(dates))[order], booleans)


def _index_series(column: Any) -> tuple[list[Any], np.ndarray]:
    """Return the series' names in order, and each row's index among them."""
    names, series = factorize(column, "column 'series'")
    if (series < 0).any():
        raise ValueError(f"row {int(series.argmin())} belongs to no series")
    by_name = argsort_values(names)
    return [names[index] for index in by_name], np.argsort(by_name)[series]


def _as_floats(column: Any, name: str) -> np.ndarray:
    values = as_numbers(column, f"column {name!r}")
    if isinstance(values, Factors):
        if not all(isinstance(value, bool) for value in values.values):
            raise ValueError(f"column {name!r} holds neither numbers nor Booleans; drop it, or use gpuevo.read_panel")
        return np.array([*values.values, np.nan], np.float32)[values.indices]
    return np.where(infinite, np.nan, values) if (infinite := np.isinf(values)).any() else values


def format_date(date: Any) -> str:
    """Return a date as text, with its time of day only if it has one."""
    if isinstance(date, np.datetime64):
        return str(np.datetime_as_string(date, "auto")).replace("T", " ")
    return str(date)


def unix_unit(numbers: np.ndarray) -> Any:
    """Return the unit in which all these `numbers` are plausible Unix times, or `None`."""
    low, high = float(numbers.min()), float(numbers.max())
    scales = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
    return next(
        (unit for unit, scale in scales.items() if low >= UNIX_TIMES[0] * scale and high < UNIX_TIMES[1] * scale), None
    )
