"""Projected databases, many at once in flat arrays: pruning them, merging their rows, and splitting them.

A prefix's projection holds the transactions that contain it, with only the items that may still be added.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuevo.itemsets.arrays import ItemsetArrays, ranges
from gpuevo.itemsets.transactions import Transactions
from gpuevo.itemsets.units import sum_by_group

TABLE_CELLS_PER_KEY = 8  # up to here, a table finds the distinct keys sooner than a sort


class Projections(NamedTuple):
    """The projections of some prefixes. Entries are sorted by row, and the rows of a prefix order their items alike."""

    prefixes: np.ndarray  # (nodes, length): -1 pads the shorter ones at the end
    node: np.ndarray  # (rows,): the prefix that the row belongs to
    base: np.ndarray  # (rows,): the prefix's utility in the row
    weight: np.ndarray  # (rows,): the transactions merged into it
    row: np.ndarray  # (entries,): int64, since sort keys are made from it
    item: np.ndarray  # (entries,)
    units: np.ndarray  # (entries,)

    def only(self, kept: np.ndarray) -> "Projections":
        """Return the entries where `kept` is true, and the rows that still have any."""
        if len(kept) and kept.all() and np.count_nonzero(self.row[1:] != self.row[:-1]) + 1 == len(self.node):
            return self
        entries = np.flatnonzero(kept)
        row = self.row[entries]
        first = np.append(True, row[1:] != row[:-1])[: len(row)]
        rows = row[np.flatnonzero(first)]
        return Projections(
            self.prefixes,
            self.node[rows],
            self.base[rows],
            self.weight[rows],
            np.cumsum(first) - 1,
            self.item[entries],
            self.units[entries],
        )

    def only_nodes(self, kept: np.ndarray) -> "Projections":
        """Return the rows of the prefixes where `kept` is true."""
        return self if kept.all() else self.only(kept[self.node][self.row])

    def prefix_lengths(self) -> np.ndarray:
        """Return the number of items in each prefix."""
        return np.count_nonzero(self.prefixes >= 0, axis=1)

    def starts(self) -> np.ndarray:
        """Return each row's first entry, and after them the number of entries."""
        return np.append(0, np.cumsum(np.bincount(self.row, minlength=len(self.node))))


class Extensions(NamedTuple):
    """Each prefix with each item of its projection added."""

    of_entry: np.ndarray  # (entries,): the extension that an entry counts towards
    node: np.ndarray  # (extensions,)
    item: np.ndarray  # (extensions,)

    def sum(self, values: np.ndarray | int) -> np.ndarray:
        """Return each extension's sum of `values`, of which there is one for each entry, or one for all."""
        return sum_by_group(self.of_entry, values, len(self.node))

    def prefixes(self, batch: Projections, indices: np.ndarray) -> np.ndarray:
        """Return the items of the extensions at `indices`, in the form of `Projections.prefixes`."""
        prefixes = np.column_stack([batch.prefixes[self.node[indices]], np.full(len(indices), -1, np.int32)])
        lengths = batch.prefix_lengths()[self.node[indices]]
        prefixes[np.arange(len(indices)), lengths] = self.item[indices]
        return prefixes[:, : lengths.max(initial=0) + 1]

    def itemsets(self, batch: Projections, indices: np.ndarray, originals: np.ndarray) -> ItemsetArrays:
        """Return the extensions at `indices` as itemsets, not yet measured."""
        return as_itemsets(self.prefixes(batch, indices), originals)


def as_itemsets(prefixes: np.ndarray, originals: np.ndarray) -> ItemsetArrays:
    """Return `prefixes` as itemsets that are not yet measured, in which item i is `originals[i]`."""
    present = prefixes >= 0
    return ItemsetArrays.unmeasured(np.count_nonzero(present, axis=1), originals[prefixes[present]])


def as_original(prefixes: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """Return `prefixes`, padded as they are, with item i called `originals[i]`."""
    return np.where(prefixes < 0, -1, originals[prefixes]).astype(np.int32)


def unpruned(transactions: Transactions) -> Projections:
    """Return the projection of the empty prefix."""
    zeros = np.zeros(len(transactions), np.int64)
    entries = transactions.rows.astype(np.int64), transactions.items, transactions.units
    return Projections(np.empty((1, 0), np.int32), zeros, zeros, zeros + 1, *entries)


def renumbered(database: Projections, originals: np.ndarray, item_count: int) -> Projections:
    """Return `database` with item `originals[i]`, of `item_count`, called i, and without any other item."""
    numbers = np.full(item_count, -1, np.int32)
    numbers[originals] = np.arange(len(originals))
    database = database._replace(item=numbers[database.item]).only(numbers[database.item] >= 0)
    order = np.argsort(database.row * len(originals) + database.item, kind="stable")
    return database._replace(item=database.item[order], units=database.units[order])


def extensions(batch: Projections) -> Extensions:
    """Return the distinct pairs of a prefix and an item of its projection."""
    width = int(batch.item.max(initial=0)) + 1
    keys = batch.node[batch.row] * width + batch.item
    if (cells := len(batch.prefixes) * width) <= TABLE_CELLS_PER_KEY * len(keys):
        present = np.zeros(cells, bool)
        present[keys] = True
        distinct, of_entry = np.flatnonzero(present), (np.cumsum(present) - 1)[keys]
    else:
        distinct, of_entry = np.unique(keys, return_inverse=True)
    return Extensions(of_entry, *np.divmod(distinct, width))


def absorbed(batch: Projections, extended: Extensions, chosen: np.ndarray) -> tuple[Projections, np.ndarray]:
    """Move the items of the `chosen` extensions into their prefixes, and drop the rows that lack any of them.

    Also return `(2, nodes)`: the utility and the support of each prefix that grew, and zeros for the others.
    """
    nodes, owners = len(batch.prefixes), extended.node[chosen]
    counts, lengths = np.bincount(owners, minlength=nodes), batch.prefix_lengths()
    prefixes = np.full((nodes, max((lengths + counts).max(), batch.prefixes.shape[1])), -1, np.int32)
    prefixes[:, : batch.prefixes.shape[1]] = batch.prefixes
    prefixes[owners, ranges(lengths, counts)] = extended.item[chosen]

    moves = chosen[extended.of_entry]
    moved = np.flatnonzero(moves)
    holds_all = np.bincount(batch.row[moved], minlength=len(batch.node)) == counts[batch.node]
    base = batch.base + sum_by_group(batch.row[moved], batch.units[moved], len(batch.node))
    covered = holds_all & (counts > 0)[batch.node]
    measures = np.stack([sum_by_group(batch.node, values * covered, nodes) for values in (base, batch.weight)])
    return batch._replace(prefixes=prefixes, base=base).only(holds_all[batch.row] & ~moves), measures


def reordered(batch: Projections, extended: Extensions, *keys: np.ndarray) -> tuple[Projections, Extensions]:
    """Return `batch` and its extensions with each prefix's items sorted by `keys`, of which the last counts most."""
    order = np.lexsort((*keys, extended.node))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    of_entry, bits = ranks[extended.of_entry], len(batch.item).bit_length()
    entries = np.argsort(batch.row << bits | of_entry)
    moved = batch._replace(item=batch.item[entries], units=batch.units[entries])
    return moved, Extensions(of_entry[entries], extended.node[order], extended.item[order])


def merged(batch: Projections) -> Projections:
    """Merge transactions: sum the rows of one projection that hold the same items."""
    return merged_with_rows(batch)[0]


def merged_with_rows(batch: Projections) -> tuple[Projections, np.ndarray]:
    """Return what `merged` does, and the row that each of the old ones went into."""
    rows = np.arange(len(batch.node))
    unmerged = batch, rows
    if not len(batch.node):
        return unmerged
    starts = batch.starts()
    lengths = np.diff(starts)
    hashes = np.add.reduceat(_hash(np.arange(batch.item.max() + 1))[batch.item], starts[:-1]) + _hash(~batch.node)
    _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
    if len(firsts) == len(hashes):
        return unmerged
    first_equal_row = firsts[groups]
    if (lengths != lengths[first_equal_row]).any() or (batch.node != batch.node[first_equal_row]).any():
        return unmerged  # two hashes collided; merging only saves time, so do without
    target_entry = np.arange(len(batch.row)) + (starts[first_equal_row] - starts[:-1])[batch.row]
    if (batch.item != batch.item[target_entry]).any():
        return unmerged
    base, weight = (sum_by_group(first_equal_row, values, len(hashes)) for values in (batch.base, batch.weight))
    summed = batch._replace(base=base, weight=weight, units=sum_by_group(target_entry, batch.units, len(target_entry)))
    first = first_equal_row == rows
    return summed.only(first[batch.row]), (np.cumsum(first) - 1)[first_equal_row]


def _hash(values: np.ndarray) -> np.ndarray:
    """Hash integers to 64 bits, in the manner of SplitMix64. A row's hash is the sum of its items'."""
    words = (values.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(0x632BE59BD9B4E019)
    words = (words ^ (words >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return words ^ (words >> np.uint64(29))


def heads_of(batch: Projections, extended: Extensions, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the *heads*, the entries that give a `chosen` extension's child a row, and how many follow each."""
    remaining = batch.starts()[1:][batch.row] - np.arange(len(batch.row)) - 1
    heads = np.flatnonzero(chosen[extended.of_entry] & (remaining > 0))
    return heads, remaining[heads]


def children(batch: Projections, extended: Extensions, chosen: np.ndarray, max_entries: int) -> Iterator[Projections]:
    """Yield the projections of the `chosen` extensions, in batches of about `max_entries`."""
    yield from children_of_heads(batch, extended, *heads_of(batch, extended, chosen), max_entries)


def children_of_heads(
    batch: Projections, extended: Extensions, heads: np.ndarray, remaining: np.ndarray, max_entries: int
) -> Iterator[Projections]:
    """Yield the same from what `heads_of` returns."""
    owners = extended.of_entry[heads]
    sizes = sum_by_group(owners, remaining, len(extended.node))
    pieces = ((np.cumsum(sizes) - sizes) // max_entries)[owners]
    for piece in np.unique(pieces):
        own = np.flatnonzero(pieces == piece)
        yield projected(batch, extended, heads[own], remaining[own], ranges(heads[own] + 1, remaining[own]))


def projected(
    batch: Projections, extended: Extensions, heads: np.ndarray, lengths: np.ndarray, entries: np.ndarray
) -> Projections:
    """Return the children that have a row for each of `heads`, of the next `lengths[i]` of `entries`."""
    parents, node = np.unique(extended.of_entry[heads], return_inverse=True)
    rows, row = batch.row[heads], np.repeat(np.arange(len(heads)), lengths)
    prefixes, base = extended.prefixes(batch, parents), batch.base[rows] + batch.units[heads]
    return Projections(prefixes, node, base, batch.weight[rows], row, batch.item[entries], batch.units[entries])
