"""Building a `Table`: one bitmap for each candidate test, within a memory budget."""

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from gpuevo.bitmaps import layout
from gpuevo.bitmaps.devices import (
    WORKING_SHARE,
    MemoryBudget,
    budget_bytes,
    by_rows,
    on_each_device,
    own_mesh,
    place,
    shown_bytes,
)
from gpuevo.bitmaps.layout import FEWEST_COLUMNS, FEWEST_TESTS, Layout, power_of_two
from gpuevo.bitmaps.table import Rows, Table, Tests
from gpuevo.engine.evolve import on_mesh

OWN_SAMPLE_ROWS = 36_000  # a table up to this size is its own sample
SAMPLE_ROWS = 30_000
HUGE_ROWS = 2_000_000
FEWEST_SAMPLED = 64  # rows of each class
SMALL_INDEX = 2**25  # bytes; up to here the index's shape follows the table's shape, not its values
GRID_BYTES = 4096  # for each column
BATCH_WORDS = 2**21


def capacity(memory_budget: MemoryBudget, rows: int, columns: int, classes: int, fewest: int) -> int:
    """Return how many tests fit the budget, or refuse if `fewest` do not. The mesh plays no part."""
    budget = budget_bytes(memory_budget)
    sampled = rows if rows <= OWN_SAMPLE_ROWS else min(rows, SAMPLE_ROWS + FEWEST_SAMPLED * classes)
    words, sample_words = (int(np.prod(layout.block_shape(count, classes))) for count in (rows, sampled))
    padded = power_of_two(columns, FEWEST_COLUMNS)
    # Each position has an origin and, while the index is built, a code in every column.
    fixed = 32 * words * (5 + 2 * (padded if sampled == rows else columns)) + 32 * sample_words * (5 + 6 * padded)
    fixed += GRID_BYTES * padded
    each = 4 * (words + sample_words) + 32
    fitting = (int(budget * (1 - WORKING_SHARE)) - fixed) // each
    if fitting < fewest:
        needed = int((fixed + fewest * each) / (1 - WORKING_SHARE)) + 2
        raise ValueError(
            f"{rows:,} rows of {columns:,} columns need a memory_budget of at least {shown_bytes(needed)}, "
            f"and it is {shown_bytes(budget)}; raise it, or use fewer rows or columns"
        )
    return fitting


def build_table(encoded: Any, mesh: Mesh | None) -> Table:
    """Put a `tables.encoding.Encoded` on the device, or spread it over `mesh`."""
    with on_mesh(mesh := own_mesh(mesh)):
        return _build_table(encoded, mesh)


def _build_table(encoded: Any, mesh: Mesh | None) -> Table:
    labels, classes = encoded.labels, len(encoded.class_weight)
    small = len(labels) <= OWN_SAMPLE_ROWS
    class_rows = np.bincount(labels, minlength=classes)
    whole = layout.arrange(labels, classes, shuffle=small)
    sample = whole if small else _draw_sample(whole, class_rows, encoded.class_weight)
    columns = power_of_two(len(encoded.codes), FEWEST_COLUMNS) if small else max(len(encoded.codes), 1)

    words = len(whole.origin) // 32
    usual = min(columns * power_of_two(len(labels), layout.FEWEST_ROWS), SMALL_INDEX // power_of_two(4 * words))
    tests = min(power_of_two(len(encoded.low), max(usual, FEWEST_TESTS)), encoded.capacity)
    devices = 1 if mesh is None else mesh.size
    rows = _build_rows(encoded, layout.share_out(whole, devices), tests, columns, mesh, True)
    sampled = None if small and mesh is None else _build_rows(encoded, sample, tests, columns, mesh, False)

    entries = np.zeros((columns, len(sample.origin)), np.int32)
    for column, (codes, by_code) in enumerate(zip(encoded.codes, encoded.entries, strict=True)):
        entry, first = by_code.take(codes[sample.origin], mode="clip"), encoded.first_tests[column]
        entries[column] = np.where(entry < 0, entry - first, entry + first)
    sampled_rows = np.bincount(labels[sample.origin[sample.origin >= 0]], minlength=classes)

    def by_class(values: np.ndarray, dtype: type) -> jax.Array:
        return place(_padded(values, layout.padded_classes(classes), dtype), mesh)

    return Table(
        rows=rows,
        sampled=sampled,
        entries=place(entries, mesh),
        tests=place(_describe_tests(encoded, tests, columns), mesh),
        class_rows=by_class(class_rows, np.int32),
        class_weight=by_class(encoded.class_weight, np.float32),
        sample_weight=by_class(encoded.class_weight * class_rows / np.maximum(sampled_rows, 1), np.float32),
        length=place(np.int32(len(labels)), mesh),
        signature=place(np.uint32(encoded.signature), mesh),
        mesh=mesh,
        huge=len(labels) >= HUGE_ROWS,
    )


def _padded(values: np.ndarray, length: int, dtype: type) -> np.ndarray:
    return np.pad(values, (0, length - len(values))).astype(dtype)


def _test_columns(encoded: Any) -> np.ndarray:
    return np.append(0, np.repeat(np.arange(len(encoded.codes)), np.diff(encoded.first_tests)))


def _describe_tests(encoded: Any, tests: int, columns: int) -> Any:
    # A table of constant columns gets one column, whose only test is test 0.
    first = encoded.first_tests if encoded.codes else np.array([0, 1])
    arrays: Any = (
        np.int32(len(first) - 1),
        np.pad(first, (0, columns + 1 - len(first)), "edge").astype(np.int32),
        _padded(_test_columns(encoded), tests, np.int32),
        _padded(np.flatnonzero(encoded.boundary), tests, np.int32),
        np.append(0, _padded(encoded.boundary, tests, np.int32).cumsum()).astype(np.int32),
        np.pad(encoded.grid, ((0, columns - len(encoded.grid)), (0, 0))).astype(np.int32),
    )
    return Tests(*arrays)


def _draw_sample(whole: Layout, class_rows: np.ndarray, class_weight: np.ndarray) -> Layout:
    """Draw rows of each class in proportion to its weight, and a few of even the rarest."""
    rng = np.random.default_rng(0)
    weight = class_rows * class_weight.astype(np.float64)
    wanted = (SAMPLE_ROWS * weight / max(weight.sum(), 1e-30)).astype(int)
    counts = np.minimum(np.maximum(wanted, FEWEST_SAMPLED), class_rows)
    block = len(whole.origin) // len(whole.block_class)
    starts = np.searchsorted(whole.block_class, np.arange(len(counts))) * block
    drawn = [
        start + rng.choice(rows, count, False) for start, rows, count in zip(starts, class_rows, counts, strict=True)
    ]
    chosen = whole.origin[np.concatenate(drawn)]
    sample = layout.arrange(np.repeat(np.arange(len(counts)), counts), len(counts), shuffle=False)
    return sample._replace(origin=np.where(sample.origin >= 0, chosen[sample.origin], -1))


def _build_rows(encoded: Any, where: Layout, tests: int, columns: int, mesh: Mesh | None, split: bool) -> Rows:
    # Codes are laid out (column, bit, word), so that packing a word reads 32 contiguous streams.
    lanes = where.origin.reshape(-1, 32).T
    codes = np.zeros((columns, *lanes.shape), np.uint16)

    def gather(bit: int) -> None:
        origin = lanes[bit].astype(np.intp)
        for column, values in enumerate(encoded.codes):
            values.take(origin, out=codes[column, bit], mode="wrap")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(gather, range(32)))
    described = (_test_columns(encoded), encoded.low, encoded.high, encoded.mask)
    specs = place(np.stack([_padded(values, tests, np.uint32) for values in described]), mesh)
    sets = bool(encoded.mask.any())
    index = _index(place(codes, mesh, split), specs, np.int32(len(encoded.low)), sets, mesh if split else None)
    valid = np.packbits(where.origin >= 0, bitorder="little").view("<u4")
    rest = (place(array, mesh, split) for array in (valid, where.block_class, where.origin))
    return Rows(jax.block_until_ready(index), *rest)


@functools.partial(jax.jit, static_argnames=("sets", "mesh"))
def _index(codes: jax.Array, specs: jax.Array, used: jax.Array, sets: bool, mesh: Mesh | None) -> jax.Array:
    """Return the bitmaps of the first `used` tests, `(tests, words)`, a batch at a time and in place."""

    def build(codes: jax.Array, specs: jax.Array, used: jax.Array) -> jax.Array:
        tests, words = specs.shape[1], codes.shape[2]
        batch = max(1, min(BATCH_WORDS // words, tests // 64))

        def fill(number: jax.Array, index: jax.Array) -> jax.Array:
            column, low, high, mask = lax.dynamic_slice_in_dim(specs, number * batch, batch, axis=1)[..., None]
            bitmaps = jnp.zeros((batch, words), jnp.uint32)
            for bit in range(32):
                code = codes[column[:, 0], bit].astype(jnp.uint32)
                passes = (code - low <= high - low).astype(jnp.uint32)  # a code under `low` wraps around
                if sets:
                    passes |= (mask >> jnp.minimum(code, 31)) & 1
                bitmaps |= passes << bit
            return lax.dynamic_update_slice_in_dim(index, bitmaps, number * batch, axis=0)

        return lax.fori_loop(0, -(-used // batch), fill, jnp.zeros((tests, words), jnp.uint32))

    return on_each_device(build, mesh, (by_rows(3), PartitionSpec(), PartitionSpec()), by_rows(2))(codes, specs, used)
