"""Pruning the children of sparse projections on the device, before the host builds them.

A child's entries are pairs: its own item in a row, the *head*, and an item that follows it there. Real baskets have
millions of pairs, and nearly all fail the first bound. The device sums each pair's bound and support into a table
with a cell for each child and later item, and tells the host which pairs are left. Sums are of 32-bit integers,
rounded up, so they are valid and the same in every run. Sizes are fixed, so one program serves all data.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gpuevo.engine.sizes import ceil_div, power_of_two
from gpuevo.itemsets.arrays import ranges
from gpuevo.itemsets.exact.bounds import RowBounds
from gpuevo.itemsets.exact.collecting import STEP_ENTRIES, Collector
from gpuevo.itemsets.exact.projections import Extensions, Projections, children_of_heads, heads_of, projected

# A checkpoint's position counts batches, so it depends on these constants.
MIN_ROOT_PAIRS = 2**22  # the host prunes fewer before the program has compiled
MIN_PAIRS = 2**18  # in a batch; the host prunes fewer in the time of one call
PAIRS, HEADS, CELLS = 2**22, 2**18, 2**24  # in one call
MIN_BUDGET = 2**29  # bytes, for the arrays of such a call
MIN_ENTRIES = 2**20  # the parents' entries are padded to at least this many
ROUNDS = 4  # dropping an item lowers the others' bounds
SUM_BITS = 29  # utilities are rounded until their total has this many, so that sums of three fit 32
PAIRS_PER_ENTRY = 16  # pairs take the device as long as one entry takes the host


class _Entries(NamedTuple):
    """The parents' entries, on the device."""

    units: jax.Array
    extension: jax.Array
    min_support: jax.Array  # of an itemset with its item


class _Heads(NamedTuple):
    """The rows of the children, sorted by child."""

    entry: jax.Array
    pairs: jax.Array  # how many it has; 0 pads
    cell: jax.Array  # a pair's cell is this, plus its later item's extension
    base: jax.Array
    weight: jax.Array
    bound: jax.Array  # of its row with its item, which knows `max_length`
    last_in: jax.Array  # see `RowBounds`


class PairPruning:
    """One search's use of the device. The root's split decides whether it has any, so a replay decides alike."""

    def __init__(self) -> None:
        self._is_on: bool | None = None

    def children(
        self,
        batch: Projections,
        extended: Extensions,
        chosen: np.ndarray,
        rows: RowBounds,
        originals: np.ndarray,
        collector: Collector,
        max_entries: int,
    ) -> Iterator[Projections]:
        """Return what `projections.children` does; if they have enough pairs, without items that they cannot take.

        The items of each prefix must be in the order of their extensions, as `reordered` leaves them.
        """
        heads, remaining = heads_of(batch, extended, chosen)
        if self._is_on is None:
            self._is_on = bool(remaining.sum() >= MIN_ROOT_PAIRS)
        if not self._is_on or remaining.sum() < MIN_PAIRS:
            return children_of_heads(batch, extended, heads, remaining, max_entries)
        by_child = np.argsort(extended.of_entry[heads].astype(np.min_scalar_type(len(chosen))), kind="stable")
        pruner = _Pruner(batch, extended, rows, originals, collector)
        return pruner.batches(heads[by_child], remaining[by_child], max_entries)


class _Pruner:
    """The children of one batch, on their way through the device."""

    def __init__(
        self, batch: Projections, extended: Extensions, rows: RowBounds, originals: np.ndarray, collector: Collector
    ) -> None:
        self._batch, self._extended, self._collector = batch, extended, collector
        self._bound, self._last_in = rows.with_item(batch), rows.last_in
        total = int(np.maximum(batch.units, 0).sum()) + int(np.maximum(batch.base, 0).sum())
        self._unit = 2 ** max(total.bit_length() - SUM_BITS, 0)
        constraints = collector.constraints
        bonded = constraints.min_bond * constraints.index.item_support[originals]
        min_support = np.maximum(bonded.astype(np.int64), constraints.min_support)
        fields = self._rounded_up(batch.units), extended.of_entry, min_support[batch.item]
        self._entries = _Entries(*jax.device_put(_padded(fields, power_of_two(len(batch.item), MIN_ENTRIES))))

    def batches(self, heads: np.ndarray, remaining: np.ndarray, max_entries: int) -> Iterator[Projections]:
        """Yield the children with these `heads`, which are sorted by child, in batches of about `max_entries`."""
        node, child = self._extended.node, self._extended.of_entry[heads]
        first_heads = np.append(np.flatnonzero(np.diff(child, prepend=-1)), len(heads))
        extension = child[first_heads[:-1]]
        first_cells = np.append(0, np.cumsum(np.searchsorted(node, node[extension], "right") - extension - 1))
        first_pairs = np.append(0, np.cumsum(remaining))[first_heads]
        cells = np.repeat(first_cells[:-1] - extension - 1, np.diff(first_heads))
        limits, first = ((first_heads, HEADS), (first_pairs, PAIRS), (first_cells, CELLS)), 0
        while first < len(extension):
            stop = min(int(np.searchsorted(starts, starts[first] + most, "right")) for starts, most in limits) - 1
            own = slice(first_heads[first], first_heads[max(stop, first + 1)])
            if stop == first:  # one child is too large for a call, and is left to the host
                lengths, entries = remaining[own], ranges(heads[own] + 1, remaining[own])
            else:
                lengths, entries = self._surviving(heads[own], remaining[own], cells[own] - first_cells[first])
            yield from self._in_batches(heads[own][lengths > 0], lengths[lengths > 0], entries, max_entries)
            first = max(stop, first + 1)

    def _surviving(self, heads: np.ndarray, remaining: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how many pairs of each of `heads` pass the bounds, and their later entries."""
        batch, rows = self._batch, self._batch.row[heads]
        base, bound = self._rounded_up(batch.base[rows] + batch.units[heads]), self._rounded_up(self._bound[heads])
        fields = heads, remaining, cells, base, batch.weight[rows], bound, self._last_in[rows] // self._unit
        threshold = np.int32(min(ceil_div(self._collector.threshold, self._unit), 2**31 - 1))
        alive, counts = _prune(self._entries, _Heads(*_padded(fields, HEADS)), threshold, PAIRS, CELLS)
        lengths, total = np.asarray(counts)[: len(heads)].astype(np.int64), int(remaining.sum())
        self._collector.work += STEP_ENTRIES + total // PAIRS_PER_ENTRY
        to_entry = heads + 1 - (np.cumsum(remaining) - remaining)
        return lengths, np.flatnonzero(np.asarray(alive)[:total]) + np.repeat(to_entry, lengths)

    def _in_batches(
        self, heads: np.ndarray, lengths: np.ndarray, entries: np.ndarray, max_entries: int
    ) -> Iterator[Projections]:
        starts = np.append(0, np.cumsum(lengths))
        first_heads = np.flatnonzero(np.diff(self._extended.of_entry[heads], prepend=-1))
        cuts = np.append(first_heads[np.diff(starts[first_heads] // max_entries, prepend=-1) > 0], len(heads))
        for first, stop in itertools.pairwise(cuts):
            own = entries[starts[first] : starts[stop]]
            yield projected(self._batch, self._extended, heads[first:stop], lengths[first:stop], own)

    def _rounded_up(self, units: np.ndarray) -> np.ndarray:
        return np.maximum(ceil_div(units, self._unit), -(2**SUM_BITS))


def _padded(fields: tuple[np.ndarray, ...], length: int) -> tuple[Any, ...]:
    padded = np.zeros((len(fields), length), np.int32)
    for line, values in zip(padded, fields, strict=True):
        line[: len(values)] = values
    return tuple(padded)


@jax.jit(static_argnums=(3, 4))
def _prune(
    entries: _Entries, heads: _Heads, threshold: jax.Array, pair_count: int, cell_count: int
) -> tuple[jax.Array, jax.Array]:
    """Return which pairs pass EFIM's local utility and the least support, and how many of each head's do."""
    pairs, stops = jnp.arange(pair_count, dtype=jnp.int32), jnp.cumsum(heads.pairs, dtype=jnp.int32)
    head = jnp.repeat(jnp.arange(len(stops), dtype=jnp.int32), heads.pairs, total_repeat_length=pair_count)
    entry = pairs + (heads.entry + 1 - (stops - heads.pairs))[head]
    units, cell = entries.units[entry], heads.cell[head] + entries.extension[entry]
    most = heads.bound[head] - jnp.maximum(heads.last_in[head] - units, 0)

    def by_head(values: jax.Array) -> jax.Array:
        running = jnp.pad(jnp.cumsum(values, dtype=jnp.int32), (1, 0))  # it may wrap around; its differences are right
        return running[stops] - running[stops - heads.pairs]

    def by_cell(values: jax.Array, alive: jax.Array) -> jax.Array:
        return jax.ops.segment_sum(values, jnp.where(alive, cell, cell_count), cell_count)[cell]

    def narrow(_: jax.Array, alive: jax.Array) -> jax.Array:
        whole = heads.base + by_head(jnp.where(alive, jnp.maximum(units, 0), 0))
        bound = jnp.maximum(jnp.minimum(whole[head] + jnp.minimum(units, 0), most), 0)
        return alive & (by_cell(bound, alive) >= threshold)

    alive = pairs < stops[-1]
    min_support = jnp.maximum(entries.min_support[entry], entries.min_support[heads.entry][head])
    alive = lax.fori_loop(0, ROUNDS, narrow, alive & (by_cell(heads.weight[head], alive) >= min_support))
    return alive, by_head(alive)
