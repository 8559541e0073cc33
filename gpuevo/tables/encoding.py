"""From a table and its schema to the codes and tests that an index is built from."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from gpuevo.tables import pieces
from gpuevo.tables.columns import UNSEEN, CodeTests, Column, NumericColumn
from gpuevo.tables.frames import Frame, count_values
from gpuevo.tables.schema import Schema
from gpuevo.text import format_list

ClassWeight = Mapping[Any, float] | str | None
ColumnNames = Iterable[str | int] | str | int | None


class Piece(NamedTuple):
    """Some rows in codes, sorted by class."""

    codes: np.ndarray  # (columns, rows), uint16
    origin: np.ndarray  # (rows,): each one's number in the whole table
    class_rows: np.ndarray
    checksum: int  # a sum over rows, so it does not depend on how they are cut up


class Encoded(NamedTuple):
    """A table in codes. Only columns that have tests are in it, and test 0 passes every row."""

    pieces: Callable[[], Iterator[Piece]]  # reads this process's rows
    class_rows: np.ndarray  # (classes,), in this process
    class_weight: np.ndarray  # (classes,)
    first_tests: np.ndarray  # (columns + 1,)
    low: np.ndarray  # (tests,), as in `CodeTests`
    high: np.ndarray
    mask: np.ndarray
    boundary: np.ndarray  # (tests,)
    entries: list[np.ndarray]  # each column's `entries()`
    grid_steps: np.ndarray  # (tests,): how often each stands in its column's `grid()`
    ordered: np.ndarray  # (columns,)
    signature: int


def encode(frame: Frame, labels: np.ndarray, class_rows: np.ndarray, schema: Schema, first_row: int) -> Encoded:
    """Encode the rows of `frame`, which start at row `first_row` of the whole table. They are read only later.

    With weights or a numeric target, the `labels` and `class_rows` are those of strata.
    """
    raw, classes = schema.match(frame), len(class_rows)
    positions = [position for position, column in enumerate(schema.columns) if column.test_count]
    tested = [schema.columns[position] for position in positions]
    always = CodeTests(np.array([0]), np.array([UNSEEN]), np.array([0]))
    low, high, mask = map(np.concatenate, zip(always, *(column.tests() for column in tested), strict=True))
    return Encoded(
        pieces=functools.partial(_coded, tested, [raw[position] for position in positions], labels, classes, first_row),
        class_rows=class_rows,
        class_weight=schema.class_weight,
        first_tests=np.unique(schema.first_tests),
        low=low,
        high=high,
        mask=mask,
        boundary=np.concatenate([np.array([False]), *(column.boundaries() for column in tested)]),
        entries=[column.entries() for column in tested],
        grid_steps=np.concatenate([[0], *(np.bincount(each.grid(), minlength=each.test_count) for each in tested)]),
        ordered=np.array([isinstance(column, NumericColumn) for column in tested], bool),
        signature=schema.signature,
    )


def class_weights(class_weight: ClassWeight, classes: np.ndarray, class_rows: np.ndarray) -> np.ndarray:
    """Return each class's weight, as scikit-learn reads `class_weight`. `class_rows` may be sums of weights."""
    if class_weight is None:
        return np.ones(len(classes), np.float32)
    if isinstance(class_weight, str) and class_weight == "balanced":
        return (class_rows.sum() / len(classes) / np.where(class_rows > 0, class_rows, 1)).astype(np.float32)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be 'balanced' or a dict of labels, not {class_weight!r}")
    known = classes.tolist()
    # A fold may lack a rare class, so a stray key is an error only while some class has no weight.
    if (stray := [key for key in class_weight if key not in known]) and set(known) - set(class_weight):
        raise ValueError(f"class_weight names {format_list(stray)}, but the classes are {format_list(known)}")
    weights = [class_weight.get(label, 1.0) for label in known]
    if not all(isinstance(w, int | float | np.number) and 0 <= w < 1e20 for w in weights) or not any(weights):
        raise ValueError(f"class weights must be finite, not negative and not all zero: {class_weight!r}")
    return np.array(weights, np.float32)


def _coded(columns: list[Column], raw: list[Any], labels: np.ndarray, classes: int, first_row: int) -> Iterator[Piece]:
    # Pieces are long, since threads that make many short calls to NumPy mostly wait for Python's lock.
    length = pieces.piece_rows(len(columns))
    coders = [column.coder(min(length, len(labels))) for column in columns]

    def code(piece: tuple[slice, list[Any]]) -> Piece:
        rows, values = piece
        order = np.argsort(labels[rows], kind="stable")
        origin, codes = (
            (order + first_row + rows.start).astype(np.int32),
            np.empty((len(columns), len(order)), np.uint16),
        )
        # A hash of each row's number, class and codes. Checkpoints store their sum, so it may never change.
        hashes = origin.astype(np.uint32) * np.uint32(2**16 + 1) + labels[rows][order]
        for own, column, coder, given in zip(codes, columns, coders, values, strict=True):
            coder(column.values(given)).take(order, out=own, mode="wrap")
            hashes *= np.uint32(0x9E3779B1)
            hashes += own
        checksum = int(((hashes ^ (hashes >> 15)) * np.uint32(0x85EBCA6B) >> 3).sum(dtype=np.uint64))
        return Piece(codes, origin, count_values(labels[rows], classes), checksum)

    return pieces.in_threads(code, pieces.in_pieces(raw, len(labels), length))
