"""Exact search: every itemset is either measured or ruled out by a bound.

Dense projections go to the device. The rest are split by their next item on the host, many at a time, until
they are dense or done; that keeps sparse data sparse.
"""

import itertools
from collections.abc import Generator, Iterator, Sequence

import jax
import numpy as np

from gpuevo.itemsets.exact import dense_search
from gpuevo.itemsets.exact.collecting import Collector
from gpuevo.itemsets.exact.projections import (
    Extensions,
    Projections,
    children,
    extensions,
    merged,
    pruned,
    renumbered,
    subtree_bounds,
)
from gpuevo.itemsets.model import ItemsetArrays
from gpuevo.itemsets.transactions import sum_by_group

# Small enough to stay in the processor's cache. A checkpoint's position counts batches, so it depends on this.
BATCH_ENTRIES = 2**17


def search(
    root: Projections,
    originals: np.ndarray,
    collector: Collector,
    budget: int,
    use_device: bool | None = None,
    position: Sequence[int] = (),
) -> Iterator[list[int] | None]:
    """Search depth first, and give `collector` every itemset that reaches its threshold.

    Args:
        root: The database, from `root_projection`.
        originals: Each of its items' original number.
        collector: Takes the itemsets, and holds the threshold and the constraints.
        budget: The most device memory to take, in bytes.
        use_device: Whether dense projections go to the device. By default they do unless it is a CPU, where merged
            projections beat matmuls.
        position: One that was yielded under the same threshold, budget and `use_device`. Only the rest is searched.

    Yields:
        Whenever the search could be given up: between batches its position, which is how many batches it has taken
        at each depth, and otherwise `None`.
    """
    use_device = jax.default_backend() != "cpu" if use_device is None else use_device
    constraints = collector.constraints
    stack: list[Iterator[Projections]] = [iter([root])]
    taken, to_replay = [0], list(position)
    while stack:
        if to_replay:  # on the way back to `position`, the last batch taken at each depth is split again
            skipped = to_replay.pop(0) - bool(to_replay)
            taken[-1] = sum(1 for _ in itertools.islice(stack[-1], skipped))
        if (batch := next(stack[-1], None)) is None:
            del stack[-1], taken[-1]
            continue
        taken[-1] += 1
        if (items_needed := constraints.min_length - batch.prefixes.shape[1]) > 1:
            batch = batch.only(np.diff(batch.starts())[batch.row] >= items_needed)
        if batch is not root:
            batch = merged(pruned(batch, collector.threshold, constraints.min_support))
        if use_device:
            batch = yield from _search_dense(batch, originals, None if to_replay else collector, budget)
        if len(batch.item):
            extended = extensions(batch)
            if not to_replay:
                collector.add(_high_utility_extensions(batch, extended, collector.threshold, originals))
            if batch.prefixes.shape[1] + 1 < constraints.max_length:
                promising = subtree_bounds(batch, extended) >= collector.threshold
                stack.append(children(batch, extended, promising, BATCH_ENTRIES))
                taken.append(0)
        yield None if to_replay else list(taken)


def _search_dense(
    batch: Projections, originals: np.ndarray, collector: Collector | None, budget: int
) -> Generator[None, None, Projections]:
    """Search on the device the projections that suit it, and return the rest. With no `collector`, only skip them."""
    done = np.zeros(len(batch.prefixes), bool)
    sizes = np.bincount(batch.node, np.diff(batch.starts()), len(done))
    for node in np.flatnonzero(sizes >= dense_search.MIN_ENTRIES):
        single = batch if len(done) == 1 else batch.only((batch.node == node)[batch.row])
        items = np.flatnonzero(np.bincount(single.item))
        if dense_search.suits(single, len(items), budget):
            done[node] = True
            if collector is None:
                continue
            single = single if len(items) == len(originals) else renumbered(single, items, len(originals))
            dense, prefix = dense_search.build_dense(single, len(items)), originals[batch.prefixes[node]]
            yield from dense_search.search(dense, prefix, originals[items], collector, budget)
    return batch.only(~done[batch.node][batch.row]) if done.any() else batch


def _high_utility_extensions(
    batch: Projections, extended: Extensions, threshold: int, originals: np.ndarray
) -> ItemsetArrays:
    units = sum_by_group(extended.of_entry, batch.base[batch.row] + batch.units, len(extended.node))
    kept = np.flatnonzero(units >= threshold)
    items = originals[np.column_stack([batch.prefixes[extended.node[kept]], extended.item[kept]])].astype(np.int32)
    support = sum_by_group(extended.of_entry, batch.weight[batch.row], len(units))[kept] if len(kept) else kept
    return ItemsetArrays(np.full(len(kept), items.shape[1], np.int32), items.ravel(), units[kept], support)
