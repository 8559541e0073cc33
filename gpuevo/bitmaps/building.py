"""Building a `Table`, in one pass over the coded rows."""

import collections
import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from gpuevo.bitmaps import layout
from gpuevo.bitmaps.budget import Room
from gpuevo.bitmaps.drawing import Draw
from gpuevo.bitmaps.index import CodedRows, ShardShape, build_rows, empty_rows, in_batches, shard_shape, whole_blocks
from gpuevo.bitmaps.layout import MIN_COLUMNS, MIN_TESTS, OWN_SAMPLE_ROWS
from gpuevo.bitmaps.quantizing import Quantized, rounded
from gpuevo.bitmaps.table import OnShapes, Rows, Table, Tests
from gpuevo.engine.hosts import failing_together, gather_from_hosts
from gpuevo.engine.sharding import from_shards, local_devices, on_mesh, replicate
from gpuevo.engine.sizes import ceil_div, power_of_two, power_of_two_below
from gpuevo.tables.columns import MAX_CODES
from gpuevo.tables.encoding import Encoded
from gpuevo.tables.targets import WEIGHT

HUGE_WORDS = 2**15  # about a million rows; beyond, counting costs more than all else in a generation
SMALL_INDEX = 2**25  # bytes; up to here the index's shape follows the table's shape, not its values


def build_table(
    encoded: Encoded,
    room: Room,
    budget: int,
    mesh: Mesh | None,
    quantized: Quantized | None,
    on_shapes: OnShapes | None = None,
) -> Table:
    """Put an encoded table on the device, or shard it over `mesh`, within the `room` that the budget leaves.

    If it is `quantized`, its strata are laid out as classes otherwise are. Before any row is coded, `on_shapes` is
    given the table with shapes in place of the arrays that hold rows.
    """
    by_host = np.array(gather_from_hosts(mesh, encoded.class_rows))
    class_rows, classes = by_host.sum(axis=0), by_host.shape[1]
    length, used_tests = int(class_rows.sum()), len(encoded.low)
    small = length <= OWN_SAMPLE_ROWS
    columns = power_of_two(len(encoded.entries), MIN_COLUMNS) if small else max(len(encoded.entries), 1)
    blocks, words = layout.block_shape(length, classes, columns, room.pad)
    huge = blocks * words > HUGE_WORDS  # by the padded size, whose tables share a program
    tests = min(_shared_test_count(encoded, length, 32 * blocks * words, columns), room.tests)
    test_fields = (_test_columns(encoded), encoded.low, encoded.high, encoded.mask)
    specs = np.stack([_padded(values, tests, np.uint32) for values in test_fields])

    if quantized is None:
        draw = Draw(by_host, encoded.class_weight, layout.MIN_SAMPLED, columns, room.pad, mesh)
    else:
        weights = _stratum_weights(encoded, quantized)
        draw = Draw(by_host, weights, layout.MIN_SAMPLED_OF_STRATUM, columns, room.pad, mesh)
    if mesh is not None:
        own_blocks = int(ceil_div(encoded.class_rows, 32 * words).sum())
        blocks = max(gather_from_hosts(mesh, ceil_div(own_blocks, len(local_devices(mesh)))))
    shape = shard_shape(blocks, words, columns)
    is_own_sample = small and mesh is None

    arrays = _describe_classes(encoded, quantized, class_rows, draw.expansion) | {
        "tests": _describe_tests(encoded, tests, columns),
        "budget": np.float32(budget),
        "length": np.int32(length),
        "signature": np.uint32(encoded.signature),
        "negative": np.bool_(quantized is not None and quantized.units.negative),
    }
    with on_mesh(mesh):
        arrays = replicate(arrays, mesh)
    table_with = functools.partial(
        Table,
        mesh=mesh,
        huge=huge,
        target="classes" if quantized is None else "number" if quantized.numeric else "weighted classes",
        accelerated=any(device.platform != "cpu" for device in arrays["length"].devices()),
        **arrays,
    )
    if on_shapes is not None:
        sums = None if quantized is None else len(arrays["class_rows"])
        on_shapes(table_with(**_row_shapes(None if is_own_sample else shape, draw.shape, tests, columns, sums)))

    # The user's own mesh must not apply while each device is given its shard.
    with jax.set_mesh(None), failing_together(mesh):
        batches = in_batches(whole_blocks(draw.by_class(encoded.pieces()), 32 * words), shape, columns)
        devices = [] if is_own_sample else local_devices(mesh)
        shards = [build_rows(batches, shape, specs, used_tests, device) for device in devices]
        collections.deque(batches, 0)  # reads to the end

    checksum, (coded, block_class) = sum(gather_from_hosts(mesh, draw.checksum)), draw.laid_out()
    with jax.set_mesh(None):
        sample = build_rows(iter([(coded, block_class)]), draw.shape, specs, used_tests, None)
    if quantized is not None:
        shards = [_with_sums(shard, quantized) for shard in shards]
        sample = _with_sums(sample, quantized._replace(steps=quantized.steps * draw.expansion[:, None]))
        checksum += quantized.checksum
    with on_mesh(mesh):
        return table_with(
            rows=from_shards(mesh, lambda number, _: shards[number]) if shards else sample,
            sampled=replicate(sample, mesh) if shards else None,
            entries=replicate(_sample_entries(encoded, coded), mesh),
            checksum=replicate(np.uint32(checksum % 2**32), mesh),
        )


def _row_shapes(
    shape: ShardShape | None, sample_shape: ShardShape, tests: int, columns: int, sums: int | None
) -> dict[str, Any]:
    """Return the shapes of the fields that come from the rows. A table that is its own sample has no `shape`."""

    def rows_of(shape: ShardShape) -> Rows:
        rows = jax.eval_shape(functools.partial(empty_rows, shape, tests))
        block_sums = None if sums is None else jax.ShapeDtypeStruct((sums, *rows.block_class.shape), np.int32)
        return dataclasses.replace(rows, block_sums=block_sums)

    return {
        "rows": rows_of(shape or sample_shape),
        "sampled": shape and rows_of(sample_shape),
        "entries": jax.ShapeDtypeStruct((columns, sample_shape.positions), np.int32),
        "checksum": jax.ShapeDtypeStruct((), np.uint32),
    }


def _describe_classes(
    encoded: Encoded, quantized: Quantized | None, class_rows: np.ndarray, expansion: np.ndarray
) -> dict[str, Any]:
    """Return the fields that have a value for each column of the counts."""
    if quantized is None:
        by_column = class_rows, encoded.class_weight, encoded.class_weight * expansion
        width = layout.padded_classes(len(class_rows))
    else:
        steps, weight = rounded(quantized.steps, quantized.numeric), _column_weights(encoded, quantized)
        by_column, width = (class_rows @ steps, weight, weight), steps.shape[1]
    return {
        "class_rows": _padded(by_column[0], width, np.int32),
        "class_weight": _padded(by_column[1], width, np.float32),
        "sampled_class_weight": _padded(by_column[2], width, np.float32),
    }


def _shared_test_count(encoded: Encoded, rows: int, positions: int, columns: int) -> int:
    """Return room for the tests, and for those that a table of this kind would have if it filled its `positions`."""
    counts = np.diff(encoded.first_tests)
    continuous = (counts > rows // 2) & (rows > layout.MIN_ROWS)
    filled = np.where(continuous, np.clip(counts * positions // rows, counts, np.maximum(counts, MAX_CODES)), counts)
    usual = min(columns * power_of_two_below(positions), SMALL_INDEX // power_of_two(positions // 8))
    return power_of_two(int(filled.sum()) + 1, max(usual, MIN_TESTS))


def _column_weights(encoded: Encoded, quantized: Quantized) -> np.ndarray:
    """Return what 1 is worth in each column of the counts, class weights included."""
    if quantized.numeric:
        return quantized.column_weight
    return quantized.column_weight * _padded(encoded.class_weight, len(quantized.column_weight), np.float64)


def _stratum_weights(encoded: Encoded, quantized: Quantized) -> np.ndarray:
    """Return the weight of one row of each stratum."""
    return quantized.steps[:, WEIGHT] if quantized.numeric else quantized.steps @ _column_weights(encoded, quantized)


def _with_sums(rows: Rows, quantized: Quantized) -> Rows:
    """Return `rows`, whose blocks are marked by stratum, with each block's class and sums."""
    label, steps = quantized.label, rounded(quantized.steps, quantized.numeric)
    strata, device = np.asarray(rows.block_class), rows.valid.sharding if rows.valid.committed else None
    with jax.set_mesh(None):
        block_class, block_sums = jax.device_put((label[strata].astype(np.int32), steps[strata].T), device)
    return dataclasses.replace(rows, block_class=block_class, block_sums=block_sums)


def _padded(values: np.ndarray, length: int, dtype: type) -> np.ndarray:
    return np.pad(values, (0, length - len(values))).astype(dtype)


def _test_columns(encoded: Encoded) -> np.ndarray:
    return np.append(0, np.repeat(np.arange(len(encoded.entries)), np.diff(encoded.first_tests)))


def _sample_entries(encoded: Encoded, sample: CodedRows) -> np.ndarray:
    """Return `Table.entries`: each column's `entries()` for the sampled rows, with the tests numbered through."""
    entries = np.zeros(sample.codes.shape, np.int32)
    for column, by_code in enumerate(encoded.entries):
        entry, first = by_code.take(sample.codes[column], mode="clip"), encoded.first_tests[column]
        entries[column] = np.where(entry < 0, entry - first, entry + first)
    return entries


def _describe_tests(encoded: Encoded, tests: int, columns: int) -> Tests:
    # A table of constant columns gets one column, whose only test is test 0.
    first = encoded.first_tests if encoded.entries else np.array([0, 1])
    on_host: dict[str, Any] = {
        "columns": np.int32(len(first) - 1),
        "first": np.pad(first, (0, columns + 1 - len(first)), "edge").astype(np.int32),
        "column": _padded(_test_columns(encoded), tests, np.int32),
        "boundaries": _padded(np.flatnonzero(encoded.boundary), tests, np.int32),
        "boundaries_before": np.append(0, _padded(encoded.boundary, tests, np.int32).cumsum()).astype(np.int32),
        "grid_steps": _padded(encoded.grid_steps, tests, np.int16),
        "grid_sign": _padded(np.where(encoded.ordered, 1, -1), columns, np.int32),
        "listed": _padded(np.maximum(np.bitwise_count(encoded.mask), 1) - 1, tests, np.int32),
    }
    return Tests(**on_host)
