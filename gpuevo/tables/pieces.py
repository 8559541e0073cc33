"""A table a few rows at a time, so that one in a memory map or a Parquet file is never held whole."""

import collections
import dataclasses
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from gpuevo.tables.frames import Frame, argsort_values, as_array, as_frame, as_labels, count_values
from gpuevo.text import format_list

T = TypeVar("T")

PIECE_ROWS = 2**20  # the most in a piece
PIECE_CELLS = 2**23  # a wide table has shorter pieces, so that a few of them fit in memory at once
MIN_THREADED_ROWS = 5000
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
THREADS = min(CORES, 16)  # each holds temporaries of its own


@dataclasses.dataclass(frozen=True)
class ParquetColumn:
    """A column of a Parquet file that is yet to be read."""

    file: Any
    name: str
    type: Any

    def __len__(self) -> int:
        return self.file.metadata.num_rows


def open_table(X: Any, y: Any) -> tuple[Frame, Any]:
    """Return the columns of `X`, and the labels. For the path of a Parquet file, `y` may name one of its columns."""
    if not isinstance(X, str | os.PathLike) and not hasattr(X, "schema_arrow"):
        return as_frame(X), y
    from pyarrow.parquet import ParquetFile  # only here, so that arrays need no Arrow

    try:
        file = X if hasattr(X, "schema_arrow") else ParquetFile(X)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot read {X} as Parquet ({error}); for other files, use read_table") from None
    index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    fields = [field for field in file.schema_arrow if field.name not in index]
    if isinstance(y, str):
        if y not in (names := [field.name for field in fields]):
            raise ValueError(f"there is no column {y!r}; the columns are {format_list(names)}")
        fields, y = (
            [field for field in fields if field.name != y],
            ParquetColumn(file, y, file.schema_arrow.field(y).type),
        )
    if not fields:
        raise ValueError(f"{X} has no column to predict from")
    names = [field.name for field in fields]
    return Frame(tuple(names), tuple(ParquetColumn(file, field.name, field.type) for field in fields), tuple(names)), y


def piece_rows(columns: int) -> int:
    """Return how many rows a piece of so many columns has."""
    return min(PIECE_ROWS, max(PIECE_CELLS // max(columns, 1), PIECE_ROWS // 256))


def in_pieces(columns: Sequence[Any], length: int, rows: int) -> Iterator[tuple[slice, list[Any]]]:
    """Yield the slice of rows of each piece of at most `rows` rows, and its columns."""
    if columns and isinstance(columns[0], ParquetColumn):
        start, names = 0, [column.name for column in columns]
        for batch in columns[0].file.iter_batches(rows, columns=names):
            yield slice(start, start := start + len(batch)), [batch[name] for name in names]
        return
    for start in range(0, length, rows):
        index = slice(start, min(start + rows, length))
        yield index, list(columns) if length <= rows else [getattr(each, "iloc", each)[index] for each in columns]


def in_threads(work: Callable[[Any], T], items: Iterable[Any], rows: float = math.inf) -> Iterator[T]:
    """Yield `work(item)` in order, with only a few items in hand. NumPy sorts and searches without Python's lock.

    Items of only a few `rows` each are done in this thread.
    """
    if rows < MIN_THREADED_ROWS:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(THREADS) as pool:
        pending: collections.deque[Future[T]] = collections.deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def read_labels(y: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return what `as_labels` does, without wide temporaries for a long column."""
    whole_numbers = isinstance(y, np.ndarray) and y.shape == (rows,) and y.dtype.kind in "iub"
    if not isinstance(y, ParquetColumn) and not (whole_numbers and rows > PIECE_ROWS):
        return as_labels(y, rows)

    def of_piece(piece: tuple[slice, list[Any]]) -> tuple[np.ndarray, np.ndarray]:
        return as_labels(piece[1][0], piece[0].stop - piece[0].start, f"y, from row {piece[0].start:,} on,")

    pieces = list(in_threads(of_piece, in_pieces([y], rows, PIECE_ROWS)))
    classes = union_of_classes([classes for classes, _ in pieces])
    return classes, np.concatenate([renumbered(labels, own, classes) for own, labels in pieces])


def read_column(column: Any, rows: int) -> Any:
    """Return a column of a Parquet file as one array, and anything else as it is."""
    if not isinstance(column, ParquetColumn):
        return column
    return np.concatenate([as_array(raw) for _, (raw,) in in_pieces([column], rows, PIECE_ROWS)])


def union_of_classes(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Return, sorted, every class that is in any of `parts`."""
    if len(parts) == 1:
        return parts[0]
    every = np.concatenate(parts)
    firsts = list({label: index for index, label in enumerate(every.tolist())}.values())
    return every[firsts][argsort_values(every[firsts].tolist())]


def renumbered(labels: np.ndarray, own: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return `labels`, which are indices into `own`, as indices into `classes`."""
    known = {label: index for index, label in enumerate(classes.tolist())}
    if unknown := [label for label in own.tolist() if label not in known]:
        raise ValueError(f"y holds classes that training did not have: {format_list(unknown)}")
    indices = np.array([known[label] for label in own.tolist()], np.min_scalar_type(len(known)))
    if np.array_equal(indices, np.arange(len(indices))):
        return labels
    return np.concatenate([indices[labels[start : start + PIECE_ROWS]] for start in range(0, len(labels), PIECE_ROWS)])


def count_labels(labels: np.ndarray, classes: int) -> np.ndarray:
    """Return the rows of each class, without the wide copy of `labels` that `bincount` would make."""
    starts = range(0, len(labels), PIECE_ROWS)
    return np.sum(list(in_threads(lambda at: count_values(labels[at : at + PIECE_ROWS], classes), starts)), 0)
