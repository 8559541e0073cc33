"""From the user's table to a schema, and to the codes and tests that an index is built from."""

import dataclasses
import math
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpuevo.tables.categories import describe_categories, doubts_about
from gpuevo.tables.columns import GRID, MOST_CODES, UNSEEN, CodeTests, Column, NumericColumn
from gpuevo.tables.frames import (
    Factors,
    Frame,
    as_frame,
    as_labels,
    as_numbers,
    factorize,
    is_declared_categorical,
    listed,
)
from gpuevo.tables.schema import Schema
from gpuevo.tables.thresholds import STUDIED_ROWS, choose_thresholds

T = TypeVar("T")
ClassWeight = Mapping[Any, float] | str | None
ColumnNames = Iterable[str | int] | str | int | None
Capacity = Callable[[int, int, int, int], int]  # rows, columns, classes, fewest tests -> most tests

PIECE_ROWS = 2**20


class Encoded(NamedTuple):
    """A table in codes. Only columns that have tests are in it, and test 0 passes every row."""

    codes: list[np.ndarray]  # (rows,) uint16 for each column
    labels: np.ndarray  # (rows,)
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
    X: Any, y: Any, categorical: ColumnNames, class_weight: ClassWeight, schema: Schema | None, fits: Capacity
) -> tuple[Encoded, Schema]:
    """Encode `X` and `y` under `schema`, or under a new one with as many tests as `fits` allows."""
    frame = as_frame(X)
    if frame.rows == 0:
        raise ValueError("the table has no rows (0 samples)")
    classes, labels = as_labels(y, frame.rows)
    if schema is None:
        if len(classes) < 2:
            raise ValueError(f"the target has only one class, {listed(classes.tolist())}; two are needed")
        weights = class_weights(class_weight, classes, labels)
        capacity = fits(frame.rows, len(frame.columns), len(classes), 3 * len(frame.columns) + 1)
        columns = _describe(frame, frame.positions(categorical), labels, capacity - 1)
        schema = Schema(columns, classes, weights, frame.labels is not None)
    else:
        if not isinstance(schema, Schema):
            raise ValueError(f"schema must be one that prepare returned, not a {type(schema).__name__}")
        if categorical is not None:
            raise ValueError("the schema already says which columns are categorical; give one or the other")
        labels = schema.label_places(classes)[labels]
        if class_weight is not None:
            weights = class_weights(class_weight, schema.classes, labels)
            schema = dataclasses.replace(schema, class_weight=weights)
        capacity = fits(frame.rows, len(schema.columns), len(schema.classes), int(schema.first_tests[-1]))

    places, raw = [place for place, column in enumerate(schema.columns) if column.test_count], schema.match(frame)
    tested = [(schema.columns[place], raw[place]) for place in places]
    always = CodeTests(np.array([0]), np.array([UNSEEN]), np.array([0]))
    low, high, mask = map(np.concatenate, zip(always, *(column.tests() for column, _ in tested), strict=True))
    encoded = Encoded(
        codes=_codes(tested, frame.rows),
        labels=labels,
        class_weight=schema.class_weight,
        first_tests=np.unique(schema.first_tests),
        low=low,
        high=high,
        mask=mask,
        boundary=np.concatenate([np.array([False]), *(column.boundaries() for column, _ in tested)]),
        entries=[column.entries() for column, _ in tested],
        grid=np.array([_numbered_grid(schema, place) for place in places], int).reshape(-1, GRID),
        signature=schema.signature,
        capacity=capacity,
    )
    return encoded, schema


def class_weights(class_weight: ClassWeight, classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each class's weight, as scikit-learn reads `class_weight`."""
    if class_weight is None:
        return np.ones(len(classes), np.float32)
    if isinstance(class_weight, str) and class_weight == "balanced":
        rows = np.bincount(labels, minlength=len(classes))
        return (len(labels) / len(classes) / np.maximum(rows, 1)).astype(np.float32)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be 'balanced' or a dict of labels, not {class_weight!r}")
    known = classes.tolist()
    # A fold may lack a rare class, so a stray key is an error only while some class has no weight.
    if (stray := [key for key in class_weight if key not in known]) and set(known) - set(class_weight):
        raise ValueError(f"class_weight names {listed(stray)}, but the classes are {listed(known)}")
    weights = [class_weight.get(label, 1.0) for label in known]
    if not all(isinstance(w, int | float | np.number) and 0 <= w < 1e20 for w in weights) or not any(weights):
        raise ValueError(f"class weights must be finite, not negative and not all zero: {class_weight!r}")
    return np.array(weights, np.float32)


def _numbered_grid(schema: Schema, place: int) -> np.ndarray:
    column = schema.columns[place]
    return (column.grid() + schema.first_tests[place]) * (1 if isinstance(column, NumericColumn) else -1)


def _in_threads(work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    # NumPy sorts and searches without the interpreter lock.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        return list(pool.map(work, items))


def _codes(tested: list[tuple[Column, Any]], rows: int) -> list[np.ndarray]:
    codes = [np.empty(rows, np.uint16) for _ in tested]

    def fill(task: tuple[int, int]) -> None:
        (column, raw), piece = tested[task[0]], slice(task[1], task[1] + PIECE_ROWS)
        codes[task[0]][piece] = column.codes(column.values(getattr(raw, "iloc", raw)[piece]))

    _in_threads(fill, [(place, start) for start in range(0, rows, PIECE_ROWS) for place in range(len(codes))])
    return codes


def _describe(frame: Frame, categorical: set[int], labels: np.ndarray, capacity: int) -> tuple[Column, ...]:
    """Return the columns, with `capacity` tests shared between them as evenly as their needs allow."""
    studied: Any = slice(None)
    if frame.rows > STUDIED_ROWS:
        studied = np.sort(np.random.default_rng(0).integers(frame.rows, size=STUDIED_ROWS))

    doubts: list[str] = []

    def study(place: int) -> tuple[Callable[[int], Column], int]:
        """Return a function that describes the column with at most so many tests, and how many it wants."""
        name, raw = frame.names[place], frame.columns[place]
        as_text = place in categorical or is_declared_categorical(raw)
        read = (factorize if as_text else as_numbers)(raw, f"column {name!r}")
        if isinstance(read, Factors):
            doubts.extend([] if as_text else doubts_about(name, read))
            whole = describe_categories(name, read, labels, 2 * MOST_CODES)
            return (
                lambda most: whole if whole.test_count <= most else describe_categories(name, read, labels, most)
            ), whole.test_count

        if getattr(getattr(raw, "dtype", None), "kind", "") in ("i", "u") and (np.abs(read) > 2**53).any():
            doubts.append(f"column {name!r} has whole numbers beyond 2**53, where close ones are taken as equal")
        gaps = bool(np.isnan(read).any())
        present = ~np.isnan(read[studied])
        values, classes = read[studied][present], labels[studied][present]

        def numeric(most: int) -> Column:
            if not len(values):
                return NumericColumn(name, np.empty(0), np.empty(0, bool), None)
            room = min(MOST_CODES, (most - gaps) // (1 + gaps))
            thresholds, boundary, median = choose_thresholds(values, classes, room)
            return NumericColumn(name, thresholds, boundary, None if gaps else median)

        return numeric, min(MOST_CODES, max(len(np.unique(values)) - 1, 0)) * (1 + gaps) + gaps

    describers, wanted = zip(*_in_threads(study, range(len(frame.columns))), strict=True)
    for doubt in sorted(doubts):
        warnings.warn(doubt, stacklevel=4)
    most = _fair_share(wanted, capacity)
    return tuple(_in_threads(lambda describe: describe(most), describers))


def _fair_share(wanted: Iterable[int], capacity: int) -> int:
    """Return the highest cap on each of `wanted` that keeps their sum within `capacity`."""
    needs = sorted(wanted)
    for served, need in enumerate(needs):
        if need > (share := math.floor(capacity / (len(needs) - served))):
            return share
        capacity -= need
    return max(needs[-1], 3)
