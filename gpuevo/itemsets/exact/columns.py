"""Exact search of narrow, dense projections on the host, one column at a time.

A row is a bit mask of the items that are still undecided, and a line of a matrix of their utilities. Each step
decides the first column for all nodes: a node either takes the item, and keeps the rows that hold it, or passes it
over. Rows are kept sorted by mask, so those that then become equal are neighbours, and merge without a sort.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuevo.itemsets.arrays import ItemsetArrays
from gpuevo.itemsets.deferred import Packed
from gpuevo.itemsets.exact.collecting import Collector
from gpuevo.itemsets.exact.projections import Extensions, Projections, as_original

WIDTHS = (8, 16, 32, 63)  # projections are grouped by these, so that narrow ones do not pay for a wide one's columns
MIN_DENSITY = 0.3  # below this, lists of entries are the smaller form
MIN_ENTRIES = 2**11  # in a group; for fewer, a step for each column costs more than it saves
BATCH_CELLS = 2**18  # in a batch's matrix. A checkpoint's position counts batches, so it depends on these constants.

Sizes = np.ndarray | int  # of many projections, or of one


def bits(masks: np.ndarray, count: int) -> np.ndarray:
    """Return the first `count` bits of each of `masks`, which is one word or a row of them, as booleans."""
    words = np.ascontiguousarray(masks if masks.ndim == 2 else masks[:, None], masks.dtype.newbyteorder("<"))
    return np.unpackbits(words.view(np.uint8), axis=1, count=count, bitorder="little").view(bool)


class Origins(NamedTuple):
    """The projections that some nodes descend from, in the user's items. -1 pads."""

    prefixes: np.ndarray  # (origins, length)
    items: np.ndarray  # (origins, width): the item of each column

    def items_of(self, origin: np.ndarray, taken: np.ndarray) -> np.ndarray:
        """Return the items of some itemsets, concatenated. `taken` has a mask of each one's columns."""
        width = self.items.shape[1]
        items = np.take(np.hstack(self), origin, axis=0)
        kept = items >= 0
        kept[:, -width:] &= bits(taken, width)
        return items.ravel()[np.flatnonzero(kept)]


class Columns(NamedTuple):
    """Some nodes of the search. Rows are sorted by node, and then by mask."""

    origins: Origins
    origin: np.ndarray  # (nodes,)
    taken: np.ndarray  # (nodes,): a mask of the origin's columns
    starts: np.ndarray  # (nodes,): the first row
    mask: np.ndarray  # (rows,): the undecided items that it holds, with the next in the lowest bit
    values: np.ndarray  # (rows, 3 + undecided columns): WEIGHT, BASE, BOUND, and then utilities, with the next last


WEIGHT, BASE, BOUND = range(3)  # the merged transactions; the prefix's utility; and that with all positive others


def suit(entries: Sizes, rows: Sizes, widths: Sizes, room: Sizes) -> np.ndarray:
    """Return which projections of these sizes are better searched here. The bound ignores the `room` for items."""
    return (entries >= MIN_DENSITY * rows * widths) & (widths <= np.minimum(room, WIDTHS[-1])) & (rows > 0)


def narrow_groups(batch: Projections, extended: Extensions, max_length: int) -> list[np.ndarray]:
    """Return groups of the nodes that are better searched here, each as a boolean for every node."""
    nodes = len(batch.prefixes)
    widths, rows = (np.bincount(each, minlength=nodes) for each in (extended.node, batch.node))
    entries = np.bincount(batch.node, np.diff(batch.starts()), nodes)
    narrow = suit(entries, rows, widths, max_length - batch.prefix_lengths())
    groups = (narrow & (np.searchsorted(WIDTHS, widths) == index) for index in range(len(WIDTHS)))
    return [group for group in groups if entries[group].sum() >= MIN_ENTRIES]


def as_columns(batch: Projections, extended: Extensions, group: np.ndarray, originals: np.ndarray) -> Columns:
    """Return the nodes of `batch` where `group` is true."""
    ranks = np.arange(len(extended.node)) - np.searchsorted(extended.node, extended.node)
    own, numbers = group[extended.node], np.cumsum(group) - 1
    width = int(ranks[own].max()) + 1
    items = np.full((numbers[-1] + 1, width), -1, np.int32)
    items[numbers[extended.node[own]], ranks[own]] = originals[extended.item[own]]
    prefixes = as_original(batch.prefixes[group], originals)

    kept = own[extended.of_entry]
    columns, part = ranks[extended.of_entry[kept]], batch.only(kept)
    starts, node = part.starts()[:-1], numbers[part.node]
    mask = np.add.reduceat(1 << columns, starts)
    order = np.lexsort((mask, node))
    small = max(np.abs(part.units).sum() + np.abs(part.base).sum(), part.weight.sum()) < 2**31
    values = np.zeros((len(node), 3 + width), np.int32 if small else np.int64)
    values[:, WEIGHT], values[:, BASE] = part.weight, part.base
    values[:, BOUND] = part.base + np.add.reduceat(np.maximum(part.units, 0), starts)
    values[part.row, -1 - columns] = part.units
    origin = np.arange(len(items))
    first_rows = np.searchsorted(node[order], origin)
    return Columns(Origins(prefixes, items), origin, 0 * origin, first_rows, mask[order], values[order])


def decide_column(batch: Columns, collector: Collector) -> Iterator[Columns]:
    """Give `collector` the itemsets that end in the next column, and return batches of the nodes that go on."""
    origins, origin, taken, starts, mask, values = batch
    holds, rest, utility, bound = mask & 1, mask >> 1, values[:, -1], values[:, BOUND].astype(np.int64)
    with_item = taken | 1 << origins.items.shape[1] - (values.shape[1] - 3)
    units = np.add.reduceat(values[:, BASE] * holds + utility, starts)
    support = np.add.reduceat(values[:, WEIGHT] * holds, starts)
    frequent = support >= collector.constraints.min_support
    if len(found := np.flatnonzero((units >= collector.threshold) & frequent)):
        lengths = _lengths(origins, origin[found], with_item[found])
        fields = origin[found], with_item[found], lengths, units[found], support[found]
        packed = Packed(units[found], lambda indices: _decode(origins, *(field[indices] for field in fields)))
        collector.add_packed(packed, int(lengths.sum()))

    sizes, unfinished = np.diff(starts, append=len(mask)), rest != 0
    if (min_length := collector.constraints.min_length) > 1:
        unfinished &= np.bitwise_count(mask) >= np.repeat(min_length - _lengths(origins, origin, taken), sizes)
    taking_bound, passing_bound = bound + np.minimum(utility, 0), bound - np.maximum(utility, 0)
    taking_rows = unfinished & (holds > 0)
    takes = frequent & (np.add.reduceat(np.maximum(taking_bound, 0) * taking_rows, starts) >= collector.threshold)
    passes = np.add.reduceat(np.maximum(passing_bound, 0) * unfinished, starts) >= collector.threshold

    node = np.repeat(np.arange(len(starts)), sizes)
    taking, passing = np.flatnonzero(taking_rows & takes[node]), np.flatnonzero(unfinished & passes[node])
    # A row that holds the item follows the one that differs only by lacking it, if there is one, and is merged in.
    passing_node, passing_rest = node[passing], rest[passing]
    twin = np.zeros(len(passing), bool)
    twin[1:] = (passing_rest[1:] == passing_rest[:-1]) & (passing_node[1:] == passing_node[:-1])
    twins, firsts = np.flatnonzero(twin), np.flatnonzero(~twin)
    rows = np.concatenate([taking, passing[firsts]])
    following = np.take(values, rows, axis=0)
    following[: len(taking), BASE] += utility[taking]
    following[:, BOUND] = np.concatenate([taking_bound[taking], passing_bound[passing[firsts]]])
    merged = np.take(values, passing[twins], axis=0)
    merged[:, BOUND] = passing_bound[passing[twins]]
    targets = len(taking) + twins - np.arange(1, len(twins) + 1)
    following[targets] += merged

    new_node = np.concatenate([node[taking], passing_node[firsts] + len(starts)])
    new_starts = np.flatnonzero(np.diff(new_node, prepend=-1))
    chosen = np.concatenate([takes, passes])
    nodes = np.concatenate([origin, origin])[chosen], np.concatenate([with_item, taken])[chosen]
    return _in_batches(Columns(origins, *nodes, new_starts, rest[rows], following[:, :-1]))


def _in_batches(whole: Columns) -> Iterator[Columns]:
    """Return `whole`, in parts if it is large. The iterator lets go of each, so that the memory goes with the last."""
    count = whole.values.size // BATCH_CELLS + 1
    cuts = np.unique(np.searchsorted(whole.starts, np.linspace(0, len(whole.mask), count + 1)))
    parts = [part(whole, first, stop) for first, stop in zip(cuts[-2::-1], cuts[:0:-1], strict=True)]
    return (parts.pop() for _ in range(len(parts)))


def part(batch: Columns, first: int, stop: int) -> Columns:
    """Return the nodes from `first` up to `stop`."""
    nodes, rows = (
        slice(first, stop),
        slice(batch.starts[first], batch.starts[stop] if stop < len(batch.starts) else None),
    )
    starts = batch.starts[nodes] - rows.start
    return Columns(batch.origins, batch.origin[nodes], batch.taken[nodes], starts, batch.mask[rows], batch.values[rows])


def _lengths(origins: Origins, origin: np.ndarray, taken: np.ndarray) -> np.ndarray:
    return (np.count_nonzero(origins.prefixes >= 0, axis=1)[origin] + np.bitwise_count(taken)).astype(np.int32)


def _decode(
    origins: Origins, origin: np.ndarray, taken: np.ndarray, lengths: np.ndarray, units: np.ndarray, support: np.ndarray
) -> ItemsetArrays:
    return ItemsetArrays(lengths, origins.items_of(origin, taken), units, support)
