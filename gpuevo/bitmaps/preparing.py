"""From the user's table to a `Table` and its schema: the steps that trees and rules share.

In a job of several processes, each holds some of the rows. They exchange summaries, and so reach one schema.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from jax.sharding import Mesh

from gpuevo.bitmaps.budget import index_room
from gpuevo.bitmaps.building import build_table
from gpuevo.bitmaps.layout import OWN_SAMPLE_ROWS
from gpuevo.bitmaps.quantizing import quantize
from gpuevo.bitmaps.table import OnShapes, Table
from gpuevo.engine.hosts import failing_together, gather_from_hosts, host_number
from gpuevo.engine.memory import MemoryBudget, budget_bytes
from gpuevo.engine.sharding import rows_mesh
from gpuevo.tables import candidates, pieces, targets
from gpuevo.tables.columns import MAX_CODES, Column
from gpuevo.tables.encoding import ClassWeight, ColumnNames, class_weights, encode
from gpuevo.tables.frames import Frame
from gpuevo.tables.schema import Schema
from gpuevo.text import format_list


class LocalRows(NamedTuple):
    """This process's part of a table."""

    frame: Frame
    target: np.ndarray  # indices into `classes`, or numbers
    classes: np.ndarray  # of the whole table; none for a numeric target
    weights: np.ndarray | None
    subsample: np.ndarray  # its rows among those that thresholds are chosen from
    first_row: int  # its number in the whole table
    total_rows: int


def prepare_table(
    X: Any,
    y: Any,
    *,
    sample_weight: Any,
    regression: bool | None,
    categorical: ColumnNames,
    class_weight: ClassWeight,
    schema: Schema | None,
    memory_budget: MemoryBudget,
    mesh: Mesh | None,
    pad: bool,
    row_bytes: int,
    pads_large: bool = True,
    max_thresholds: int = MAX_CODES,
    on_shapes: OnShapes | None = None,
) -> tuple[Table, Schema]:
    """Do the work of `trees.prepare`, leaving `row_bytes` of the budget for each row to the search.

    A search that reads every position, whatever it holds, sets `pads_large` to false.
    """
    mesh = rows_mesh(mesh)
    budget = budget_bytes(memory_budget, mesh)
    if on_shapes is not None and not callable(on_shapes):
        raise ValueError(f"on_shapes must be a function of the table's shapes, not {on_shapes!r}")
    if on_shapes is not None and mesh is not None:
        raise ValueError("on_shapes is for a table on one device; leave it out, or the mesh")
    if schema is not None and not isinstance(schema, Schema):
        raise ValueError(f"schema must be one that prepare returned, not a {type(schema).__name__}")
    if schema is not None and categorical is not None:
        raise ValueError("the schema already says which columns are categorical; give one or the other")
    if schema is not None and regression not in (None, schema.numeric_target):
        raise ValueError(
            f"the schema's target is {'a number, and not a class' if schema.numeric_target else 'a class'}"
        )

    rows = open_rows(X, y, sample_weight, regression if schema is None else schema.numeric_target, schema, mesh)
    weights = _class_weights(rows, class_weight, mesh)
    quantized, earlier = None, None if schema is None else schema.units
    if rows.weights is not None or not len(rows.classes) or earlier is not None:
        quantized = quantize(rows.target, rows.weights, len(rows.classes), rows.subsample, earlier, mesh)
    labels, groups = (rows.target, len(rows.classes)) if quantized is None else (quantized.strata, len(quantized.rows))

    columns = len(rows.frame.columns if schema is None else schema.columns)
    required = candidates.MIN_COLUMN_TESTS * columns + 1 if schema is None else int(schema.first_tests[-1])
    pad = pad and (pads_large or rows.total_rows <= OWN_SAMPLE_ROWS)
    room = index_room(budget, row_bytes, rows.total_rows, columns, groups, required, pad)
    if schema is None:
        chosen = choose_columns(rows, categorical, room.tests, max_thresholds, mesh)
        schema = Schema(chosen, rows.classes, weights, rows.frame.labels is not None)
    elif class_weight is not None:
        schema = dataclasses.replace(schema, class_weight=weights)
    if quantized is not None:
        schema = dataclasses.replace(schema, units=quantized.units)
    if len(set(gather_from_hosts(mesh, (schema.signature, schema.class_weight.tobytes())))) > 1:
        raise ValueError("the processes must give the same schema and the same arguments")

    with failing_together(mesh):
        encoded = encode(rows.frame, labels, pieces.count_labels(labels, groups), schema, rows.first_row)
    return build_table(encoded, room, budget, mesh, quantized, on_shapes), schema


def open_rows(
    X: Any, y: Any, sample_weight: Any, regression: bool | None, schema: Schema | None, mesh: Mesh | None
) -> LocalRows:
    """Open `X` and read the target: as numbers, or as classes of `schema` or else of all the processes' rows."""
    with failing_together(mesh):
        frame, y = pieces.open_table(X, y)
        if frame.rows == 0:
            raise ValueError("the table has no rows (0 samples)")
        weights = targets.read_weights(sample_weight, frame.rows)
        if regression or (regression is None and str(getattr(y, "type", "")) in ("float", "double")):
            y = pieces.read_column(y, frame.rows)
        numeric = targets.looks_numeric(y) if regression is None else regression
    names, lengths, numerics, weighted = zip(
        *gather_from_hosts(mesh, (frame.names, frame.rows, numeric, weights is not None)), strict=True
    )
    if len(set(weighted)) > 1:
        raise ValueError("either every process must give sample_weight, or none")
    if any(numerics):
        with failing_together(mesh):
            classes, target = np.empty(0), targets.read_numbers(pieces.read_column(y, frame.rows), frame.rows)
    else:
        classes, target = _read_classes(y, frame.rows, schema, mesh)
    if schema is None and len(set(names)) > 1:
        raise ValueError("every process must give the same columns, in the same order")
    first_row = sum(lengths[: host_number(mesh)])
    subsample = candidates.subsample_rows(sum(lengths)) - first_row
    subsample = subsample[(subsample >= 0) & (subsample < frame.rows)]
    return LocalRows(frame, target, classes, weights, subsample, first_row, sum(lengths))


def _read_classes(y: Any, rows: int, schema: Schema | None, mesh: Mesh | None) -> tuple[np.ndarray, np.ndarray]:
    with failing_together(mesh):
        own_classes, labels = pieces.read_labels(y, rows)
    seen = gather_from_hosts(mesh, own_classes)
    classes = pieces.union_of_classes(seen) if schema is None else schema.classes
    with failing_together(mesh):
        labels = pieces.renumbered(labels, own_classes, classes)
    if schema is None and len(classes) < 2:
        raise ValueError(f"the target has only one class, {format_list(classes.tolist())}; two are needed")
    return classes, labels


def _class_weights(rows: LocalRows, class_weight: ClassWeight, mesh: Mesh | None) -> np.ndarray:
    if not len(rows.classes):
        if class_weight is not None:
            raise ValueError("class_weight is for classes, and the target is a number; give sample_weight")
        return np.empty(0, np.float32)
    if rows.weights is None:
        totals = pieces.count_labels(rows.target, len(rows.classes))
    else:
        totals = np.bincount(rows.target, rows.weights, len(rows.classes))
    return class_weights(class_weight, rows.classes, np.sum(gather_from_hosts(mesh, totals), axis=0))


def choose_columns(
    rows: LocalRows, categorical: ColumnNames, capacity: int, max_thresholds: int, mesh: Mesh | None
) -> tuple[Column, ...]:
    """Return the columns' types and at most `capacity` tests. Processes exchange only a subsample of their rows."""
    frame, subsample = rows.frame, rows.subsample
    declared = candidates.declared_categorical(frame, frame.positions(categorical))
    as_text = set().union(*gather_from_hosts(mesh, declared))
    summaries: dict[int, candidates.ColumnSummary] = {}
    while pending := [position for position in range(len(frame.columns)) if position not in summaries]:
        with failing_together(mesh):
            own = candidates.summarize_columns(frame, pending, as_text, subsample)
        merged = map(candidates.merge_summaries, zip(*gather_from_hosts(mesh, own), strict=True))
        summaries |= {position: each for position, each in zip(pending, merged, strict=True) if each is not None}
        as_text = set(pending)  # any that is still pending has text somewhere
    labels = np.concatenate(gather_from_hosts(mesh, rows.target[subsample]))
    if not len(rows.classes):
        labels = labels - labels.mean()
    in_order = [summaries[position] for position in sorted(summaries)]
    room = capacity - 1  # test 0 is no column's
    return candidates.choose_candidates(frame.names, in_order, declared, labels, room, max_thresholds)
