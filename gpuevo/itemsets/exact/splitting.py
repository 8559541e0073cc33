"""One step of exact search on the host: narrowing a batch of projections, and splitting them by their next item."""

import itertools
from collections.abc import Iterator

import numpy as np

from gpuevo.itemsets.arrays import ranges
from gpuevo.itemsets.constraints import Constraints
from gpuevo.itemsets.exact import bounds, columns
from gpuevo.itemsets.exact.collecting import Collector
from gpuevo.itemsets.exact.pairs import PairPruning
from gpuevo.itemsets.exact.projections import (
    Extensions,
    Projections,
    absorbed,
    as_itemsets,
    children,
    extensions,
    merged,
    reordered,
)

# Small enough to stay in the processor's cache. A checkpoint's position counts batches, so it depends on this.
BATCH_ENTRIES = 2**17
SETTLED_SHARE = 0.7  # of the entries; once a round of narrowing leaves more, another is not worth its time

Batch = Projections | columns.Columns


def with_required_items(root: Projections, originals: np.ndarray, collector: Collector) -> Projections:
    """Return the database under the prefix of the items that every itemset must contain."""
    if not (required := collector.constraints.containing):
        return root
    extended = extensions(root)
    chosen = np.isin(originals[extended.item], required)
    if np.count_nonzero(chosen) < len(required):
        return root.only_nodes(np.zeros(1, bool))
    return _absorb(root, extended, chosen, originals, collector)


def narrowed(batch: Projections, originals: np.ndarray, collector: Collector) -> Projections:
    """Drop the items that a prefix cannot take, absorb those that it must, and merge equal rows."""
    constraints = collector.constraints
    while len((batch := _within_lengths(batch, collector)).item):
        entries, extended = len(batch.item), extensions(batch)
        rows = bounds.row_bounds(batch, constraints.max_length)
        kept, free = bounds.promising(batch, extended, rows, collector.threshold, constraints, originals)
        kept_entries = kept[extended.of_entry]
        if np.count_nonzero(kept_entries) < SETTLED_SHARE * entries:
            batch = batch.only(kept_entries)
            continue
        forced = bounds.forced(batch, extended, rows, collector.threshold, constraints, free) & kept
        batch, extended = batch.only(kept_entries), extended._replace(of_entry=extended.of_entry[kept_entries])
        if forced.any():
            batch = _absorb(batch, extended, forced, originals, collector)
        if len(batch.item) >= SETTLED_SHARE * entries:
            break
    batch = merged(_within_lengths(batch, collector))
    if constraints.unavoidable is not None:
        return _able_to_close(batch, originals, constraints)
    if constraints.distinct and not constraints.min_bond:
        return _best_of_single_rows(batch, constraints.max_length)
    return batch


def split(
    batch: Projections, originals: np.ndarray, collector: Collector, pruning: PairPruning | None
) -> Iterator[Batch]:
    """Give `collector` each prefix with one more item, and return batches of the nodes that are left to search.

    With `pruning`, the device narrows those first.
    """
    if not len(batch.item):
        return iter(())
    constraints, extended, narrow = collector.constraints, extensions(batch), []
    rows = bounds.row_bounds(batch, constraints.max_length)
    # The least promising item goes first: its subtree has all the others, and the most promising one's has none.
    # Of equals, the most frequent costs the most bond, so it is best decided early.
    ties = -constraints.index.item_support[originals[extended.item]] if constraints.min_bond else extended.item
    batch, extended = reordered(batch, extended, ties, extended.sum(rows.with_item(batch)))
    reported = ~_follows_an_unavoidable_item(batch, extended, constraints)
    for group in () if constraints.concern_covers else columns.narrow_groups(batch, extended, constraints.max_length):
        narrow.append(columns.as_columns(batch, extended, group, originals))
        reported &= ~group[extended.node]
    if not reported.any():
        return iter(narrow)

    units = extended.sum(batch.base[batch.row] + batch.units)
    if len(found := np.flatnonzero(reported & (units >= collector.threshold))):
        support = extended.sum(batch.weight[batch.row])[found]
        collector.add(extended.itemsets(batch, found, originals)._replace(units=units[found], support=support))
    has_room = reported & (batch.prefix_lengths() + 1 < constraints.max_length)[extended.node]
    chosen = has_room & (bounds.subtree_bounds(batch, extended, rows) >= collector.threshold)
    if pruning is None:
        return itertools.chain(narrow, children(batch, extended, chosen, BATCH_ENTRIES))
    return itertools.chain(narrow, pruning.children(batch, extended, chosen, rows, originals, collector, BATCH_ENTRIES))


def _within_lengths(batch: Projections, collector: Collector) -> Projections:
    """Drop the prefixes that have no room for an item, and the rows that are too short to make one long enough."""
    constraints, lengths = collector.constraints, batch.prefix_lengths()
    batch = batch.only_nodes(lengths < constraints.max_length)
    if (lengths + 1 < constraints.min_length).any():
        batch = batch.only((np.diff(batch.starts()) + lengths[batch.node] >= constraints.min_length)[batch.row])
    return batch


def _absorb(
    batch: Projections, extended: Extensions, chosen: np.ndarray, originals: np.ndarray, collector: Collector
) -> Projections:
    batch, (units, support) = absorbed(batch, extended, chosen)
    found = np.flatnonzero(units >= collector.threshold)
    collector.add(as_itemsets(batch.prefixes[found], originals)._replace(units=units[found], support=support[found]))
    return batch


def _able_to_close(batch: Projections, originals: np.ndarray, constraints: Constraints) -> Projections:
    """Drop the prefixes that lack an unavoidable item and can no longer take it: LCM's prefix-preserving test."""
    kept, extended = np.ones(len(batch.prefixes), bool), extensions(batch)
    tested = np.flatnonzero((np.bincount(batch.node, minlength=len(kept)) > 0) & (batch.prefix_lengths() > 0))
    prefixes, width = as_itemsets(batch.prefixes[tested], originals), len(constraints.index.item_support)
    unavoidable = constraints.index.perfect_extensions(prefixes, constraints.unavoidable)
    nodes, within_reach = tested[unavoidable.owners()], extended.node * width + originals[extended.item]
    kept[nodes[~np.isin(nodes * width + unavoidable.items, within_reach, assume_unique=True)]] = False
    return batch.only_nodes(kept)


def _best_of_single_rows(batch: Projections, max_length: int) -> Projections:
    """Keep only as many of the best items as fit where a prefix has one row, since all its itemsets share a cover."""
    starts, room = batch.starts(), (max_length - batch.prefix_lengths())[batch.node]
    sizes = np.diff(starts) * ((np.bincount(batch.node)[batch.node] == 1) & (np.diff(starts) > room))
    if not sizes.any():
        return batch
    entries = ranges(starts[:-1], sizes)
    rows, kept = batch.row[entries], np.ones(len(batch.item), bool)
    kept[entries[np.lexsort((-batch.units[entries], rows))]] = entries - starts[rows] < room[rows]
    return batch.only(kept)


def _follows_an_unavoidable_item(batch: Projections, extended: Extensions, constraints: Constraints) -> np.ndarray:
    """Return which extensions `_able_to_close` would drop for the item just before theirs. That is cheap to see."""
    if constraints.unavoidable is None:
        return np.zeros(len(extended.node), bool)
    previous = np.roll(batch.item if constraints.closed else np.where(batch.units > 0, batch.item, -1), 1)
    previous[batch.starts()[:-1]] = -1
    any_previous = np.empty_like(extended.item)
    any_previous[extended.of_entry] = previous
    return (any_previous >= 0) & (extended.sum(previous != any_previous[extended.of_entry]) == 0)
