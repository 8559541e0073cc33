"""Building a `Table` within a memory budget, in one pass over the coded rows."""

import collections
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from gpuevo.bitmaps import layout
from gpuevo.bitmaps.index import Run, Shape, build_rows, in_batches, share_shape, whole_blocks
from gpuevo.bitmaps.layout import FEWEST_COLUMNS, FEWEST_TESTS, Layout
from gpuevo.bitmaps.table import Table, Tests
from gpuevo.engine.hosts import failing_together, gather_from_hosts, host_number
from gpuevo.engine.memory import format_bytes
from gpuevo.engine.sharding import from_shards, local_devices, on_mesh, replicate
from gpuevo.engine.sizes import ceil_div, power_of_two

OWN_SAMPLE_ROWS = 36_000  # a table up to this size is its own sample
SAMPLE_ROWS = 30_000
HUGE_ROWS = 2_000_000
FEWEST_SAMPLED = 64  # rows of each class
SMALL_INDEX = 2**25  # bytes; up to here the index's shape follows the table's shape, not its values
GRID_BYTES = 4096  # for each column
# What a generation of a default algorithm takes on a CPU, which stores more than a GPU; and at least a share of all.
WORKING_BYTES, WORKING_SAMPLE_BYTES, WORKING_SHARE = 4_000_000, 500, 0.1


def capacity(budget: int, row_bytes: int, rows: int, columns: int, classes: int, fewest: int) -> int:
    """Return how many tests fit the budget, or refuse if `fewest` do not. The mesh plays no part.

    Room is left for the search, whose temporaries take `row_bytes` for each row.
    """
    sampled = rows if rows <= OWN_SAMPLE_ROWS else min(rows, SAMPLE_ROWS + FEWEST_SAMPLED * classes)
    sample_words = int(np.prod(layout.block_shape(sampled, classes)))
    padded = power_of_two(columns, FEWEST_COLUMNS)
    fixed, each = 32 * sample_words * (5 + 8 * padded) + GRID_BYTES * padded, 4 * sample_words + 32
    # Each position has an origin, and a batch of them has codes, twice over, while the index is built.
    shape = share_shape(*layout.block_shape(rows, classes), columns)
    fixed += 5 * shape.positions + (8 + 4 * columns) * shape.positions // shape.batches
    each += shape.positions // 8
    working = WORKING_BYTES + WORKING_SAMPLE_BYTES * 32 * sample_words + row_bytes * shape.positions
    fitting = (budget - max(working, int(budget * WORKING_SHARE)) - fixed) // each
    if fitting < fewest:
        needed = max(fixed + fewest * each + working, int((fixed + fewest * each) / (1 - WORKING_SHARE)) + 2)
        raise ValueError(
            f"{rows:,} rows of {columns:,} columns need a memory_budget of at least {format_bytes(needed)}, "
            f"and it is {format_bytes(budget, up=False)}; raise it, or use fewer rows or columns"
        )
    return fitting


def build_table(encoded: Any, budget: int, mesh: Mesh | None) -> Table:
    """Put a `tables.encoding.Encoded` on the device, or spread it over `mesh`."""
    by_host = np.array(gather_from_hosts(mesh, encoded.class_rows))
    class_rows, classes = by_host.sum(axis=0), by_host.shape[1]
    length, tested = int(class_rows.sum()), len(encoded.entries)
    small = length <= OWN_SAMPLE_ROWS
    columns = power_of_two(tested, FEWEST_COLUMNS) if small else max(tested, 1)
    blocks, words = layout.block_shape(length, classes)
    usual = min(columns * power_of_two(length, layout.FEWEST_ROWS), SMALL_INDEX // power_of_two(4 * blocks * words))
    tests = min(power_of_two(len(encoded.low), max(usual, FEWEST_TESTS)), encoded.capacity)
    described = (_test_columns(encoded), encoded.low, encoded.high, encoded.mask)
    specs = np.stack([_padded(values, tests, np.uint32) for values in described])

    ranks = _sampled_ranks(class_rows, encoded.class_weight, small)
    earlier = by_host[: host_number(mesh)].sum(axis=0)
    reader = _Reader(encoded, [each - before for each, before in zip(ranks, earlier, strict=True)])
    if mesh is not None:
        own_blocks = int((ceil_div(encoded.class_rows, 32 * words)).sum())
        blocks = max(gather_from_hosts(mesh, ceil_div(own_blocks, len(local_devices(mesh)))))
    shape = share_shape(blocks, words, columns)
    # A user's own mesh must not apply while each device is given its share.
    with jax.set_mesh(None), failing_together(mesh):
        batches = in_batches(whole_blocks(reader.pieces(), 32 * words), shape, columns)
        devices = [] if small and mesh is None else local_devices(mesh)  # a small table on one device is its sample
        shares = [build_rows(batches, shape, specs, len(encoded.low), device) for device in devices]
        collections.deque(batches, 0)  # reads to the end

    found, checksums = zip(*gather_from_hosts(mesh, (reader.found, reader.checksum)), strict=True)
    where, run = _sample(found, ranks, columns, small)
    with jax.set_mesh(None):
        whole = Shape(1, len(where.block_class), len(run.origin) // 32 // len(where.block_class))
        sample = build_rows(iter([(run, where.block_class)]), whole, specs, len(encoded.low), None)
    entries = np.zeros((columns, len(run.origin)), np.int32)
    for column, by_code in enumerate(encoded.entries):
        entry, first = by_code.take(run.codes[column], mode="clip"), encoded.first_tests[column]
        entries[column] = np.where(entry < 0, entry - first, entry + first)

    def by_class(values: np.ndarray, dtype: type) -> np.ndarray:
        return _padded(values, layout.padded_classes(classes), dtype)

    arrays = {
        "entries": entries,
        "tests": _describe_tests(encoded, tests, columns),
        "class_rows": by_class(class_rows, np.int32),
        "class_weight": by_class(encoded.class_weight, np.float32),
        "sample_weight": by_class(encoded.class_weight * class_rows / np.maximum(list(map(len, ranks)), 1), np.float32),
        "budget": np.float32(budget),
        "length": np.int32(length),
        "signature": np.uint32(encoded.signature),
        "checksum": np.uint32(sum(checksums) % 2**32),
    }
    with on_mesh(mesh):
        rows = from_shards(mesh, lambda number, _: shares[number]) if shares else sample
        sampled = replicate(sample, mesh) if shares else None
        return Table(rows=rows, sampled=sampled, mesh=mesh, huge=length >= HUGE_ROWS, **replicate(arrays, mesh))


class _Reader:
    """Hands on this process's rows by class, and meanwhile keeps those of the sample and a checksum of all."""

    def __init__(self, encoded: Any, ranks: list[np.ndarray]) -> None:
        self.encoded, self.ranks, self.checksum = encoded, ranks, 0
        self.found: list[tuple[int, np.ndarray, Run]] = []  # a class, places among its `ranks`, and those rows

    def pieces(self) -> Iterator[list[Run]]:
        seen = np.zeros(len(self.ranks), int)
        for codes, origin, sizes, checksum in self.encoded.pieces():
            ends = np.cumsum(sizes)
            runs = [Run(codes, origin).cut(end - size, end) for end, size in zip(ends, sizes, strict=True)]
            for label, run in enumerate(runs):
                within = self.ranks[label] - seen[label]
                if len(places := np.flatnonzero((within >= 0) & (within < sizes[label]))):
                    self.found.append((label, places, Run(run.codes[:, within[places]], run.origin[within[places]])))
            seen += sizes
            self.checksum += checksum
            yield runs


def _sampled_ranks(class_rows: np.ndarray, class_weight: np.ndarray, small: bool) -> list[np.ndarray]:
    """Return which rows of each class are sampled: in proportion to its weight, and a few of even the rarest.

    They are named by their ranks within the class, so the sample does not depend on who holds them.
    """
    if small:
        return [np.arange(rows) for rows in class_rows]
    rng = np.random.default_rng(0)
    weight = class_rows * class_weight.astype(np.float64)
    wanted = (SAMPLE_ROWS * weight / max(weight.sum(), 1e-30)).astype(int)
    counts = np.minimum(np.maximum(wanted, FEWEST_SAMPLED), class_rows)
    return [rng.choice(rows, count, False) for rows, count in zip(class_rows, counts, strict=True)]


def _sample(found: Any, ranks: list[np.ndarray], columns: int, small: bool) -> tuple[Layout, Run]:
    """Lay out the sampled rows that every process `found`."""
    sizes = np.array([len(each) for each in ranks])
    starts, labels = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
    codes, origin = np.zeros((columns, len(labels)), np.uint16), np.zeros(len(labels), np.int32)
    for label, places, run in (each for host in found for each in host):
        codes[: len(run.codes), starts[label] + places], origin[starts[label] + places] = run
    order = np.argsort(origin) if small else np.arange(len(origin))
    where = layout.arrange(labels[order], len(sizes), shuffle=small)
    return where, Run(codes[:, order[where.origin]], np.where(where.origin >= 0, origin[order[where.origin]], -1))


def _padded(values: np.ndarray, length: int, dtype: type) -> np.ndarray:
    return np.pad(values, (0, length - len(values))).astype(dtype)


def _test_columns(encoded: Any) -> np.ndarray:
    return np.append(0, np.repeat(np.arange(len(encoded.entries)), np.diff(encoded.first_tests)))


def _describe_tests(encoded: Any, tests: int, columns: int) -> Any:
    # A table of constant columns gets one column, whose only test is test 0.
    first = encoded.first_tests if encoded.entries else np.array([0, 1])
    arrays: Any = (
        np.int32(len(first) - 1),
        np.pad(first, (0, columns + 1 - len(first)), "edge").astype(np.int32),
        _padded(_test_columns(encoded), tests, np.int32),
        _padded(np.flatnonzero(encoded.boundary), tests, np.int32),
        np.append(0, _padded(encoded.boundary, tests, np.int32).cumsum()).astype(np.int32),
        np.pad(encoded.grid, ((0, columns - len(encoded.grid)), (0, 0))).astype(np.int32),
    )
    return Tests(*arrays)
