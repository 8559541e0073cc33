"""Exact search of dense projections on the device: which suit it, and the host's calls to `dense_loop`."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gpuevo.engine.sizes import power_of_two, power_of_two_below, round_up
from gpuevo.itemsets.arrays import ItemsetArrays, blocks
from gpuevo.itemsets.deferred import Packed
from gpuevo.itemsets.exact import dense_loop
from gpuevo.itemsets.exact.collecting import STEP_ENTRIES, Collector
from gpuevo.itemsets.exact.columns import Origins
from gpuevo.itemsets.exact.dense_loop import FLOAT16_EXPONENT, LAST_ITEMS, MEASURED_AT_ONCE, STACK_BATCHES, Stack
from gpuevo.itemsets.exact.projections import Projections, as_original, renumbered
from gpuevo.itemsets.fitness import (
    LARGEST_DEVICE_TOTAL,
    MatrixShape,
    TwoWordInt,
    UtilityMatrix,
    build_matrix,
    digit_sizes,
    padded_rows,
)

MIN_ENTRIES = 2**12  # a smaller projection is done on the host before a program for it has compiled
MIN_BRANCH_ENTRIES = 2**17  # the same below the root, where each of many branches could need a program of its own
MIN_DENSITY = 0.15  # below this, the matmul works mostly on zeros
MIN_BATCH, MAX_BATCH = 64, 8192  # prefixes that are expanded at once
MIN_FETCHED = 2**14  # candidates; fetches are rounded up to a power of two, so that few sizes compile
FLOPS_PER_CALL = 5e13  # the host checks the clock and the threshold this often
FIRST_STEPS, MAX_STEPS = 128, 512  # batches in one call
# A threshold that rises is of use only if the loop hears of it soon, so a search for the top k starts with short calls.
FIRST_TOP_K_STEPS, TOP_K_STEP_GROWTH = 16, 4


class Branches(NamedTuple):
    """One or more projections in one matrix. Each has a tag: some first columns that its rows alone all hold.

    Attributes:
        database: Their rows, whose items are columns of the matrix. Column 0 is in every tag, and holds `base`.
        roots: `(nodes, 2, width)`: each one's tag and its items, as booleans. Further nodes are padding.
        origins: Each one's prefix, and the user's item in each column.
    """

    database: Projections
    shape: MatrixShape
    roots: np.ndarray
    origins: Origins


def _width(item_count: int) -> int:
    return round_up(item_count + 1, 8)


def has_losses(projection: Projections) -> bool:
    """Return whether an item or the prefix has a negative utility in some row."""
    return bool(min(projection.units.min(), projection.base.min()) < 0)


def batch_size(rows: int, item_count: int, budget: int, with_losses: bool) -> int:
    """Return how many prefixes to expand at once, or 0 if the projection does not fit the budget."""
    width, padded = _width(item_count), rows + 128
    matrix_bytes = 1.1 * padded * width * (2 * width + 2 * LAST_ITEMS + 64)
    measuring_bytes = 12 * MEASURED_AT_ONCE * min(padded, 2**13)
    row_bytes = 20 if with_losses else 8
    prefix_bytes = row_bytes * padded + width * (12 * width + (3 * STACK_BATCHES + 24) * (width // 8 + 12))
    fitting = int((budget - (matrix_bytes + measuring_bytes)) // prefix_bytes)
    return 0 if fitting < MIN_BATCH else min(power_of_two_below(fitting), MAX_BATCH)


def suits(projection: Projections, item_count: int, budget: int) -> bool:
    """Return whether one projection is better searched here than split further."""
    rows, entries = len(projection.node), len(projection.item)
    return bool(
        item_count < dense_loop.MAX_WIDTH
        and entries >= max(MIN_ENTRIES, MIN_DENSITY * rows * item_count)
        and np.abs(projection.units).sum() + np.abs(projection.base).sum() < LARGEST_DEVICE_TOTAL
        and batch_size(rows, item_count, budget, has_losses(projection))
    )


def as_branches(projection: Projections, items: np.ndarray, originals: np.ndarray) -> Branches:
    """Return one projection, of these `items`, in a matrix of its own size."""
    prefixes = as_original(projection.prefixes[projection.node[:1]], originals)
    projection = projection if len(items) == len(originals) else renumbered(projection, items, len(originals))
    rows, width = len(projection.node), _width(len(items))
    first, columns = width - len(items), np.arange(width)
    shape = MatrixShape(padded_rows(rows), width, None, *digit_sizes(rows, largest_utility(projection)))
    return Branches(
        projection._replace(item=projection.item + first),
        shape,
        np.stack([columns == 0, columns >= first])[None],
        Origins(prefixes, np.pad(originals[items], (first, 0), constant_values=-1).astype(np.int32)[None]),
    )


def largest_utility(projection: Projections) -> int:
    """Return the largest absolute utility of an item or the prefix in a row."""
    return int(max(np.abs(projection.units).max(), np.abs(projection.base).max()))


def search(branches: Branches, collector: Collector, budget: int) -> Iterator[None]:
    """Give `collector` every itemset that extends the prefix of a branch, yielding between calls to the device."""
    database, shape, roots, origins = branches
    constraints, with_losses = collector.constraints, has_losses(database)
    sizes = largest_utility(database), int(database.weight.max())
    scales = np.array([2.0 ** (FLOAT16_EXPONENT - size.bit_length()) for size in sizes], np.float32)
    matrix = build_matrix(_with_base_as_item(database), shape)
    dense = dense_loop.build_dense(
        matrix, scales, with_losses, jnp.float32 if jax.default_backend() == "cpu" else jnp.float16
    )
    batch = batch_size(shape.rows, shape.width - 1, budget, with_losses) or MIN_BATCH
    frontier = dense_loop.first_frontier(roots, np.int32(len(origins.items)), batch)

    tags = _Tags.of(branches)
    max_added = np.int32(np.clip(constraints.max_length - int(tags.added_length.min()) - 1, 0, shape.width))
    steps = FIRST_STEPS if collector.top_k is None else FIRST_TOP_K_STEPS
    affordable_steps = max(int(FLOPS_PER_CALL / (2 * batch * dense.last_pairs.size)), 1)
    waiting = [len(origins.items)]
    while any(waiting):
        yield
        least = dense_loop.slack(shape.rows) * np.array([collector.threshold, constraints.min_support], float)
        frontier, candidates, taken = dense_loop.advance(
            dense, frontier, np.float32(least * scales), max_added, np.int32(steps), batch
        )
        count, taken, *waiting = jax.device_get([candidates.size, taken, frontier.early.size, frontier.late.size])
        collector.work += STEP_ENTRIES * int(taken)
        if count:
            words, units, support = _fetch_measured(matrix, candidates, int(count))
            kept = np.flatnonzero(units >= collector.threshold)
            decode = functools.partial(_decode, words, units, support, kept, tags, origins)
            collector.add_packed(Packed(units[kept], decode), int(tags.lengths(words).sum()))
        steps = min(affordable_steps, MAX_STEPS if collector.top_k is None else TOP_K_STEP_GROWTH * steps)


def _with_base_as_item(database: Projections) -> Projections:
    rows = np.arange(len(database.node))
    return database._replace(
        row=np.append(database.row, rows),
        item=np.append(database.item, np.zeros_like(rows)),
        units=np.append(database.units, database.base),
    )


class _Tags(NamedTuple):
    """What the first bits of a packed itemset say about it."""

    branches: np.ndarray  # (2**bits,): the branch of each tag
    added_length: np.ndarray  # (branches,): the items of its prefix, less the bits of its tag

    @staticmethod
    def of(branches: Branches) -> "_Tags":
        tags = branches.roots[: len(branches.origins.items), 0]
        bits = np.flatnonzero(tags.any(axis=0))[-1] + 1
        table = np.zeros(2**bits, np.int16)
        table[tags[:, :bits] @ (1 << np.arange(bits))] = np.arange(len(tags))
        return _Tags(table, np.count_nonzero(branches.origins.prefixes >= 0, axis=1) - tags.sum(axis=1))

    def branch(self, words: np.ndarray) -> np.ndarray:
        return self.branches[words[:, 0] & len(self.branches) - 1]

    def lengths(self, words: np.ndarray) -> np.ndarray:
        """Return how many of the user's items each itemset has."""
        return np.bitwise_count(words).sum(axis=1, dtype=np.int64) + self.added_length[self.branch(words)]


@jax.jit(static_argnums=1)
def _first_rows(rows: jax.Array, count: int) -> jax.Array:
    return rows[:count]


def _fetch_measured(matrix: UtilityMatrix, candidates: Stack, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the `count` candidates' words, exact utilities and supports, in one transfer to the host."""
    rows = np.asarray(_first_rows(dense_loop.measure_all(matrix, candidates), power_of_two(count, MIN_FETCHED)))[:count]
    high, low, support = rows[:, -3:].T
    return rows[:, :-3], TwoWordInt(high.view(np.int32), low).on_host(), support


def _decode(
    words: np.ndarray,
    units: np.ndarray,
    support: np.ndarray,
    kept: np.ndarray,
    tags: _Tags,
    origins: Origins,
    indices: np.ndarray | slice,
) -> ItemsetArrays:
    """Return the `kept` itemsets at `indices` in the user's items."""
    kept = kept[indices]
    words = words[kept]
    branch, lengths = tags.branch(words), tags.lengths(words).astype(np.int32)
    items = np.concatenate([origins.items_of(branch[block], words[block]) for block in blocks(len(kept))])
    return ItemsetArrays(lengths, items, units[kept], support[kept].astype(np.int64))
