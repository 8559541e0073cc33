"""Projected databases, many at once in flat arrays: pruning them, merging their rows, and splitting them.

A prefix's projection holds the transactions that contain it, with only the items that may still be added.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuevo.itemsets.transactions import Transactions, sums


class Projections(NamedTuple):
    """The projections of some prefixes of one length. Entries are sorted by row, and then by item."""

    prefixes: np.ndarray  # (nodes, length)
    node: np.ndarray  # (rows,)
    base: np.ndarray  # (rows,): the prefix's utility in the row
    weight: np.ndarray  # (rows,): the transactions merged into it
    row: np.ndarray  # (entries,)
    item: np.ndarray  # (entries,)
    units: np.ndarray  # (entries,)

    def only(self, kept: np.ndarray) -> "Projections":
        """Return the entries where `kept` is true, and the rows that still have any."""
        row = self.row[kept]
        first = np.append(True, row[1:] != row[:-1])[: len(row)]
        rows = row[first]
        return Projections(
            self.prefixes,
            self.node[rows],
            self.base[rows],
            self.weight[rows],
            np.cumsum(first) - 1,
            self.item[kept],
            self.units[kept],
        )

    def starts(self) -> np.ndarray:
        """Return each row's first entry, and after them the number of entries."""
        return np.append(0, np.cumsum(np.bincount(self.row, minlength=len(self.node))))


class Extensions(NamedTuple):
    """Each prefix with each item of its projection added."""

    of_entry: np.ndarray  # (entries,): the extension that an entry counts towards
    node: np.ndarray
    item: np.ndarray


def unpruned(transactions: Transactions) -> Projections:
    """Return the projection of the empty prefix."""
    nothing, entries = (
        np.zeros(len(transactions), np.int64),
        (transactions.rows, transactions.items, transactions.units),
    )
    return Projections(np.empty((1, 0), np.int32), nothing, nothing, nothing + 1, *entries)


def root(transactions: Transactions, least: int, min_support: int = 1) -> tuple[Projections, np.ndarray]:
    """Return the pruned and merged database, and which of the user's items each of its items is.

    Items are numbered by rising transaction-weighted utility (TWU), those that never gain last: the order in
    which bounds prune soonest.
    """
    whole, count = unpruned(transactions), len(transactions.names)
    while len((smaller := pruned(whole, least, min_support)).item) < len(whole.item):
        whole = smaller  # dropping an item lowers the others' TWU
    whole = merged(smaller)
    gains = np.maximum(whole.units, 0)
    twu = sums(whole.item, sums(whole.row, gains, len(whole.node))[whole.row], count)
    present = np.flatnonzero(np.bincount(whole.item, minlength=count))
    originals = present[np.lexsort((twu[present], sums(whole.item, gains, count)[present] == 0))]
    return renumbered(whole, originals, count), originals


def renumbered(whole: Projections, originals: np.ndarray, count: int) -> Projections:
    """Return `whole` with item `originals[i]`, of `count`, called i, and without any other item."""
    numbers = np.full(count, -1, np.int32)
    numbers[originals] = np.arange(len(originals))
    whole = whole._replace(item=numbers[whole.item]).only(numbers[whole.item] >= 0)
    order = np.argsort(whole.row * len(originals) + whole.item, kind="stable")
    return whole._replace(item=whole.item[order], units=whole.units[order])


def extensions(batch: Projections) -> Extensions:
    width = int(batch.item.max(initial=0)) + 1
    keys = batch.node[batch.row] * width + batch.item
    if (cells := len(batch.prefixes) * width) <= 8 * len(keys):  # a table is quicker than a sort
        present = np.zeros(cells, bool)
        present[keys] = True
        distinct, of_entry = np.flatnonzero(present), (np.cumsum(present) - 1)[keys]
    else:
        distinct, of_entry = np.unique(keys, return_inverse=True)
    return Extensions(of_entry, *np.divmod(distinct, width))


def pruned(batch: Projections, least: int, min_support: int) -> Projections:
    """Drop from each projection the items that can be in no itemset worth `least` (EFIM's local utility).

    A row counts for its prefix and all its gains, and never for less than nothing, since a longer itemset may
    leave it out. That keeps the bound valid for negative utilities.
    """
    of_entry, nodes, _ = extensions(batch)
    at_most = np.maximum(batch.base + sums(batch.row, np.maximum(batch.units, 0), len(batch.node)), 0)
    hopeful = sums(of_entry, at_most[batch.row], len(nodes)) >= least
    if min_support > 1:
        hopeful &= sums(of_entry, batch.weight[batch.row], len(nodes)) >= min_support
    return batch.only(hopeful[of_entry])


def merged(batch: Projections) -> Projections:
    """Sum the rows of one projection that hold the same items."""
    return merged_with_rows(batch)[0]


def merged_with_rows(batch: Projections) -> tuple[Projections, np.ndarray]:
    """Return what `merged` does, and the row that each of the old ones went into."""
    unmerged = batch, np.arange(len(batch.node))
    if not len(batch.node):
        return unmerged
    starts = batch.starts()
    lengths = np.diff(starts)
    marks = np.add.reduceat(_mixed(np.arange(batch.item.max() + 1))[batch.item], starts[:-1]) + _mixed(~batch.node)
    _, firsts, groups = np.unique(marks, return_index=True, return_inverse=True)
    if len(firsts) == len(marks):
        return unmerged
    twin_row = firsts[groups]
    if (lengths != lengths[twin_row]).any() or (batch.node != batch.node[twin_row]).any():
        return unmerged  # two marks collided; merging only saves time, so do without
    twin = np.arange(len(batch.row)) + (starts[twin_row] - starts[:-1])[batch.row]
    if (batch.item != batch.item[twin]).any():
        return unmerged
    base, weight = (sums(twin_row, values, len(marks)) for values in (batch.base, batch.weight))
    summed = batch._replace(base=base, weight=weight, units=sums(twin, batch.units, len(twin)))
    first = twin_row == unmerged[1]
    return summed.only(first[batch.row]), (np.cumsum(first) - 1)[twin_row]


def _mixed(values: np.ndarray) -> np.ndarray:
    words = (values.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(0x632BE59BD9B4E019)
    words = (words ^ (words >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return words ^ (words >> np.uint64(29))


def subtree_bounds(batch: Projections, added: Extensions) -> np.ndarray:
    """Return the most that any longer itemset under each extension can be worth (EFIM's subtree utility)."""
    running = np.cumsum(np.maximum(batch.units, 0))  # it may wrap around, but its differences are right
    last = (batch.starts()[1:] - 1)[batch.row]
    at_most = np.maximum(batch.base[batch.row] + batch.units + (running[last] - running), 0)
    return sums(added.of_entry, at_most * (last > np.arange(len(last))), len(added.node))


def children(batch: Projections, added: Extensions, chosen: np.ndarray, most_entries: int) -> Iterator[Projections]:
    """Yield the projections of the `chosen` extensions, in batches of about `most_entries`."""
    after = batch.starts()[1:][batch.row] - np.arange(len(batch.row)) - 1
    entries = np.flatnonzero(chosen[added.of_entry] & (after > 0))
    owners = added.of_entry[entries]
    sizes = sums(owners, after[entries], len(chosen))
    pieces = ((np.cumsum(sizes) - sizes) // most_entries)[owners]
    for piece in np.unique(pieces):
        heads = entries[pieces == piece]
        parents, node = np.unique(added.of_entry[heads], return_inverse=True)
        row = np.repeat(np.arange(len(heads)), after[heads])
        sources = np.arange(len(row)) + (heads + 1 - (np.cumsum(after[heads]) - after[heads]))[row]
        prefixes = np.column_stack([batch.prefixes[added.node[parents]], added.item[parents].astype(np.int32)])
        rows = batch.row[heads]
        base = batch.base[rows] + batch.units[heads]
        yield Projections(prefixes, node, base, batch.weight[rows], row, batch.item[sources], batch.units[sources])
