"""Columns and labels out of whatever holds them: arrays, lists, and pandas, Polars or Arrow frames.

Frames are recognised by their methods, so that none of those libraries is imported.
"""

import collections
import dataclasses
import decimal
import numbers
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuevo.tables.conventions import Conventions, conventions_of
from gpuevo.text import format_list, python_scalar

MAX_CLASSES = 1000
WIDE_COLUMNS = 200  # from so many, the cost of a call for each column outweighs that of its cells
MAX_COPIED_CELLS = 2**25
FEW_VALUES = 8  # up to so many are counted one at a time


class Factors(NamedTuple):
    """A column as its distinct values, and each row's index into them (-1 where it is missing)."""

    values: list[Any]
    indices: np.ndarray


@dataclasses.dataclass(frozen=True)
class Frame:
    """A table's columns, not copied. `labels` are the user's own names or numbers for them, if any."""

    names: tuple[str, ...]
    columns: tuple[Any, ...]
    labels: tuple[Any, ...] | None
    conventions: Conventions | None = None

    @property
    def rows(self) -> int:
        return len(self.columns[0])

    def take(self, rows: np.ndarray) -> "Frame":
        """Return a frame of copies of these `rows`."""
        # Polars has no `take`, and NumPy's first copies the whole of a strided column.
        taken = (
            each.take(rows) if hasattr(each, "take") and not isinstance(each, np.ndarray) else each[rows]
            for each in self.columns
        )
        return dataclasses.replace(self, columns=tuple(taken))

    def positions(self, wanted: Iterable[str | int] | str | int | None) -> set[int]:
        """Return the positions of columns that are given by label or, failing that, by position."""
        found = set()
        for column in [wanted] if isinstance(wanted, str | int) else () if wanted is None else wanted:
            if isinstance(column, bool | np.bool_):
                raise ValueError("give the names or positions of the columns, not a mask of booleans")
            if column in (self.labels or self.names):
                found.add((self.labels or self.names).index(column))
            elif isinstance(column, int | np.integer):
                if not 0 <= column < len(self.names):
                    raise ValueError(f"there is no column {column}: X has {len(self.names)} columns")
                found.add(int(column))
            else:
                raise ValueError(f"there is no column {column!r}; the columns are {format_list(self.names)}")
        return found


def as_frame(X: Any) -> Frame:
    """Return the columns of `X`, which must have at least one."""
    if isinstance(X, Frame):
        return X
    if hasattr(X, "tocsr"):
        raise ValueError("X is sparse, which is not supported; convert it with X.toarray()")
    if hasattr(X, "collect_schema") and not hasattr(X, "get_columns"):
        raise ValueError("X is a lazy frame; give X.collect()")
    labels: list[Any]
    labelled = True
    if hasattr(X, "iloc") and hasattr(X, "columns"):
        labels, columns = X.columns.tolist(), _pandas_columns(X)
    elif hasattr(X, "column_names"):
        labels, columns = X.column_names, X.columns
    elif hasattr(X, "get_columns"):
        labels, columns = X.columns, X.get_columns()
    else:
        array = as_array(X)
        if array.ndim != 2:
            raise ValueError(
                f"X must be a table of rows and columns, but has shape {array.shape}. "
                "Reshape your data with X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
            )
        labels, columns, labelled = list(range(array.shape[1])), list(array.T), False
    if not columns:
        raise ValueError(f"X has 0 feature(s) (shape=({len(X)}, 0)) while a minimum of 1 is required.")

    named = any(isinstance(label, str) for label in labels)
    names = tuple(str(label) if named else f"x{label}" for label in labels)
    if repeated := [name for name, uses in collections.Counter(names).items() if uses > 1]:
        raise ValueError(f"more than one column is named {format_list(repeated)}; rename or drop the repeats")
    return Frame(names, tuple(columns), tuple(labels) if labelled else None, conventions_of(X))


def _pandas_columns(frame: Any) -> list[Any]:
    """Return a pandas frame's columns; of a wide one, its numbers as arrays, since making a `Series` is slow."""
    by_type: dict[Any, list[int]] = {}
    if frame.shape[1] >= WIDE_COLUMNS and frame.size <= MAX_COPIED_CELLS:
        for position, dtype in enumerate(frame.dtypes):
            if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
                by_type.setdefault(dtype, []).append(position)
    arrays = {
        at: each for own in by_type.values() for at, each in zip(own, frame.iloc[:, own].to_numpy().T, strict=True)
    }
    return [arrays[position] if position in arrays else frame.iloc[:, position] for position in range(frame.shape[1])]


def numeric_arrays(frame: Any) -> dict[Any, np.ndarray]:
    """Return those columns of a pandas frame that hold numbers, as arrays with NaN for missing values."""
    return {
        name: np.asarray(column) if isinstance(column.dtype, np.dtype) else column.to_numpy(float, na_value=np.nan)
        for name, column in zip(frame.columns.tolist(), _pandas_columns(frame), strict=True)
        if column.dtype.kind in "iuf"
    }


def as_array(values: Any) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data.astype(object))
    if hasattr(getattr(values, "type", None), "index_type"):  # Arrow would turn a missing category into another
        values = values.cast(values.type.value_type)
    if str(getattr(values, "dtype", "")) in ("Int128", "UInt128"):  # Polars', which NumPy lacks
        return np.array(values.to_list(), object)
    array = np.asarray(values)
    # NumPy turns a list of numbers and text into text alone.
    return np.asarray(values, object) if isinstance(values, list | tuple) and array.dtype.kind == "U" else array


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ in ("NAType", "NaTType") or bool(value != value)


def is_declared_categorical(column: Any) -> bool:
    """Whether the column's own type says that it is categorical."""
    if isinstance(column, np.ndarray):
        return False
    kind = str(getattr(column, "dtype", getattr(column, "type", ""))).lower()
    return kind.startswith(("categor", "dictionary", "enum"))


def factorize(column: Any, name: str) -> Factors:
    """Return the distinct values of `column`, in no particular order, and where each stands."""
    try:
        # Before 3.1, pandas merges distinct Python strings that hold a NUL or a lone surrogate.
        if hasattr(column, "factorize") and getattr(column, "dtype", None) != np.dtype(object):
            indices, distinct = column.factorize()
        elif (array := as_array(column)).ndim != 1:
            raise TypeError
        elif array.dtype.kind != "O":
            distinct, indices = np.unique(array, return_inverse=True)
        else:
            seen: dict[Any, int] = {}
            indices = np.fromiter((seen.setdefault(value, len(seen)) for value in array), np.intp, len(array))
            distinct = seen
    except (TypeError, NotImplementedError) as error:
        raise ValueError(f"{name} holds lists or other nested values; each cell must be one value") from error
    values = [python_scalar(value) for value in distinct]
    present = np.array([not _is_missing(value) for value in values] + [False])
    renumbered = np.where(present, np.cumsum(present) - 1, -1)
    return Factors([value for value, kept in zip(values, present, strict=False) if kept], renumbered[indices])


def as_numbers(column: Any, name: str) -> np.ndarray | Factors:
    """Return `column` as floats with NaN for missing values, or its factors if it is not all numbers."""
    if not hasattr(getattr(column, "dtype", None), "kind"):
        column = as_array(column)
    kind = column.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported, and {name} is complex")
    if kind in "mM":
        raise ValueError(f"{name} holds dates or times; turn them into numbers, or drop the column")
    if kind in "iuf" and column.ndim == 1:
        if not isinstance(column.dtype, np.dtype):
            return column.to_numpy(dtype=np.float64, na_value=np.nan)
        return np.ascontiguousarray(column, np.float32 if column.dtype == np.float32 else np.float64)
    factors = factorize(column, name)
    if all(isinstance(v, numbers.Real | decimal.Decimal) and not isinstance(v, bool) for v in factors.values):
        try:
            return np.array([*factors.values, np.nan], np.float64)[factors.indices]
        except OverflowError:
            raise ValueError(f"{name} holds a number beyond 1e308; rescale it, or name it as categorical") from None
    return factors


def as_labels(y: Any, rows: int, name: str = "y") -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct labels, and each row's index into them."""
    array = as_array(y)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.shape != (rows,):
        raise ValueError(f"{name} must hold one label for each of the {rows} rows, but has shape {array.shape}")
    if array.dtype.kind in "iub" and rows and int(array.min()) >= 0 and int(array.max()) < 256:
        small = array.astype(np.uint8)  # counting, where sorting would take seconds on a large table
        present = count_values(small, int(small.max()) + 1) > 0
        labels = small if present.all() else (np.cumsum(present) - 1).astype(np.uint8)[small]
        return np.flatnonzero(present).astype(array.dtype), labels

    values, indices = factorize(y if hasattr(y, "factorize") else array, name)
    if (missing := np.flatnonzero(indices < 0)).size:
        raise ValueError(f"{name} is missing (NaN) in {missing.size} of {rows} rows, first at position {missing[0]}")
    odd = [value for value in values if isinstance(value, float) and not value.is_integer()]
    if odd and not is_declared_categorical(y):
        raise ValueError(f"{name} looks continuous (it holds {odd[0]}), but classes are needed")
    if len(values) > MAX_CLASSES:
        raise ValueError(
            f"{name} has {len(values):,} classes, and the limit is {MAX_CLASSES:,}; "
            "if it is a quantity, cut it into a few ranges"
        )
    order = argsort_values(values)
    classes = np.fromiter((values[index] for index in order), array.dtype, len(order))
    return classes, np.argsort(order).astype(np.min_scalar_type(len(order)))[indices]


def count_values(values: np.ndarray, stop: int) -> np.ndarray:
    """Return how often each whole number below `stop` occurs. `bincount` would widen them, under Python's lock."""
    if stop > FEW_VALUES:
        return np.bincount(values, minlength=stop)
    return np.array([np.count_nonzero(values == value) for value in range(stop)], np.intp)


def argsort_values(values: Sequence[Any]) -> list[int]:
    """Return the order of `values`; by their text, if they are of kinds that cannot be compared."""
    try:
        return sorted(range(len(values)), key=values.__getitem__)
    except TypeError:
        return sorted(range(len(values)), key=lambda index: (str(values[index]), repr(values[index])))
