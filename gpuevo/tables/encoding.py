"""From the user's table to a schema, and to the codes and tests that an index is built from."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from gpuevo.engine.sizes import ceil_div
from gpuevo.tables import describing, pieces
from gpuevo.tables.columns import GRID, UNSEEN, CodeTests, Column, NumericColumn
from gpuevo.tables.frames import Frame
from gpuevo.tables.schema import Schema
from gpuevo.text import format_list

ClassWeight = Mapping[Any, float] | str | None
ColumnNames = Iterable[str | int] | str | int | None
Capacity = Callable[[int, int, int, int], int]  # rows, columns, classes, fewest tests -> most tests


class Hosts(NamedTuple):
    """The processes that each hold some rows of one table, in their order. By default there is one."""

    number: int = 0
    gather: pieces.Gather = lambda summary: [summary]
    failing_together: Callable[[], contextlib.AbstractContextManager] = contextlib.nullcontext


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
    grid: np.ndarray  # (columns, GRID): each column's `grid()`, negated if it has no order
    signature: int
    capacity: int  # the most tests that the memory budget admits


def encode(
    X: Any,
    y: Any,
    categorical: ColumnNames,
    class_weight: ClassWeight,
    schema: Schema | None,
    fits: Capacity,
    *others: Any,
) -> tuple[Encoded, Schema]:
    """Encode `X` and `y` under `schema`, or under a new one with as many tests as `fits` allows.

    Where other processes hold more of the table, `others` are the fields of `Hosts`.
    """
    hosts = Hosts(*others)
    if schema is not None and not isinstance(schema, Schema):
        raise ValueError(f"schema must be one that prepare returned, not a {type(schema).__name__}")
    if schema is not None and categorical is not None:
        raise ValueError("the schema already says which columns are categorical; give one or the other")
    with hosts.failing_together():
        frame, y = pieces.open_table(X, y)
        if frame.rows == 0:
            raise ValueError("the table has no rows (0 samples)")
        own_classes, labels = pieces.read_labels(y, frame.rows)
    names, lengths, seen = zip(*hosts.gather((frame.names, frame.rows, own_classes)), strict=True)
    classes = pieces.united_classes(seen) if schema is None else schema.classes
    with hosts.failing_together():
        labels = pieces.renumbered(labels, own_classes, classes)
    own_rows, first_row = pieces.count_labels(labels, len(classes)), sum(lengths[: hosts.number])
    weights = class_weights(class_weight, classes, np.sum(hosts.gather(own_rows), axis=0))

    if schema is None:
        if len(classes) < 2:
            raise ValueError(f"the target has only one class, {format_list(classes.tolist())}; two are needed")
        if len(set(names)) > 1:
            raise ValueError("every process must give the same columns, in the same order")
        capacity = fits(sum(lengths), len(frame.columns), len(classes), 3 * len(frame.columns) + 1)
        studied = describing.studied_rows(sum(lengths)) - first_row
        studied = studied[(studied >= 0) & (studied < frame.rows)]
        columns = _describe(frame, frame.positions(categorical), studied, labels[studied], capacity - 1, hosts)
        schema = Schema(columns, classes, weights, frame.labels is not None)
    else:
        schema = schema if class_weight is None else dataclasses.replace(schema, class_weight=weights)
        capacity = fits(sum(lengths), len(schema.columns), len(classes), int(schema.first_tests[-1]))
    if len(set(hosts.gather((schema.signature, schema.class_weight.tobytes())))) > 1:
        raise ValueError("the processes must give the same schema and the same arguments")

    with hosts.failing_together():
        places, raw = [place for place, column in enumerate(schema.columns) if column.test_count], schema.match(frame)
    tested = [schema.columns[place] for place in places]
    always = CodeTests(np.array([0]), np.array([UNSEEN]), np.array([0]))
    low, high, mask = map(np.concatenate, zip(always, *(column.tests() for column in tested), strict=True))
    encoded = Encoded(
        pieces=functools.partial(_coded, tested, [raw[place] for place in places], labels, len(classes), first_row),
        class_rows=own_rows,
        class_weight=schema.class_weight,
        first_tests=np.unique(schema.first_tests),
        low=low,
        high=high,
        mask=mask,
        boundary=np.concatenate([np.array([False]), *(column.boundaries() for column in tested)]),
        entries=[column.entries() for column in tested],
        grid=np.array([_numbered_grid(schema, place) for place in places], int).reshape(-1, GRID),
        signature=schema.signature,
        capacity=capacity,
    )
    return encoded, schema


def class_weights(class_weight: ClassWeight, classes: np.ndarray, class_rows: np.ndarray) -> np.ndarray:
    """Return each class's weight, as scikit-learn reads `class_weight`."""
    if class_weight is None:
        return np.ones(len(classes), np.float32)
    if isinstance(class_weight, str) and class_weight == "balanced":
        return (class_rows.sum() / len(classes) / np.maximum(class_rows, 1)).astype(np.float32)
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


def _numbered_grid(schema: Schema, place: int) -> np.ndarray:
    column = schema.columns[place]
    return (column.grid() + schema.first_tests[place]) * (1 if isinstance(column, NumericColumn) else -1)


def _describe(
    frame: Frame, categorical: set[int], studied: np.ndarray, labels: np.ndarray, capacity: int, hosts: Hosts
) -> tuple[Column, ...]:
    """Return the columns that all processes' rows together call for. Only their `studied` rows are exchanged."""
    declared = describing.declared_text(frame, categorical)
    surveys: dict[int, Any] = dict.fromkeys(range(len(frame.columns)))
    as_text = set().union(*hosts.gather(declared))
    while places := [place for place, survey in surveys.items() if survey is None]:
        with hosts.failing_together():
            own = describing.survey_columns(frame, places, as_text, studied)
        surveys.update(zip(places, map(describing.joined, zip(*hosts.gather(own), strict=True)), strict=True))
        as_text = set(places)  # any that is still in doubt has text somewhere
    return describing.describe(
        frame.names, list(surveys.values()), declared, np.concatenate(hosts.gather(labels)), capacity
    )


def _coded(columns: list[Column], raw: list[Any], labels: np.ndarray, classes: int, first_row: int) -> Iterator[Piece]:
    def code(piece: tuple[slice, list[Any]]) -> Piece:
        rows, values = piece
        order = np.argsort(labels[rows], kind="stable")
        origin, codes = (
            (order + first_row + rows.start).astype(np.int32),
            np.empty((len(columns), len(order)), np.uint16),
        )
        marks = origin.astype(np.uint32) * np.uint32(2**16 + 1) + labels[rows][order]
        for own, column, given in zip(codes, columns, values, strict=True):
            column.codes(column.values(given)).take(order, out=own, mode="wrap")
            marks = marks * np.uint32(0x9E3779B1) + own
        checksum = int(((marks ^ (marks >> 15)) * np.uint32(0x85EBCA6B) >> 3).sum(dtype=np.uint64))
        return Piece(codes, origin, np.bincount(labels[rows], minlength=classes), checksum)

    rows = min(pieces.piece_rows(len(columns)), max(ceil_div(len(labels), pieces.THREADS), 2**14))
    return pieces.in_threads(code, pieces.in_pieces(raw, len(labels), rows))
