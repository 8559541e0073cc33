"""Exact search: every itemset is either measured or ruled out by a bound.

Dense projections go to the device. The rest are split by their next item on the host, many at a time, until
they are dense or done; that keeps sparse data sparse.
"""

import functools
import itertools
from collections.abc import Generator, Iterator, Sequence

import jax
import numpy as np

from gpuevo.itemsets.collecting import Collector
from gpuevo.itemsets.exact import dense_search
from gpuevo.itemsets.model import Finds
from gpuevo.itemsets.projections import (
    Extensions,
    Projections,
    children,
    extensions,
    merged,
    pruned,
    renumbered,
    subtree_bounds,
)
from gpuevo.itemsets.transactions import sums

BATCH_ENTRIES = 2**17  # small enough to stay in the processor's cache


def search(
    whole: Projections,
    originals: np.ndarray,
    found: Collector,
    budget: int,
    device: bool | None = None,
    place: Sequence[int] = (),
) -> Iterator[list[int] | None]:
    """Give `found` every itemset of a `projections.root`, yielding whenever the search could be given up.

    Between batches it yields its place: how many it has taken at each depth. Given that `place`, and the same
    threshold, budget and `device`, it finds just the rest. By default the device is used unless it is a CPU, where
    merged projections beat matmuls.
    """
    device = jax.default_backend() != "cpu" if device is None else device
    stack: list[Iterator[Projections]] = [iter([whole])]
    taken, ahead = [0], list(place)
    while stack:
        if ahead:  # on the way back to `place`, the last batch taken at each depth is split again
            skipped = ahead.pop(0) - bool(ahead)
            taken[-1] = sum(1 for _ in itertools.islice(stack[-1], skipped))
        if (batch := next(stack[-1], None)) is None:
            del stack[-1], taken[-1]
            continue
        taken[-1] += 1
        if (short := found.wanted.min_length - batch.prefixes.shape[1]) > 1:
            batch = batch.only(np.diff(batch.starts())[batch.row] >= short)
        if batch is not whole:
            batch = merged(pruned(batch, found.least, found.wanted.min_support))
        if device:
            batch = yield from _search_dense(batch, originals, None if ahead else found, budget)
        if len(batch.item):
            added = extensions(batch)
            if not ahead:
                units = sums(added.of_entry, batch.base[batch.row] + batch.units, len(added.node))
                finds = _finds(batch, added, np.flatnonzero(units >= found.least), units, originals)
                found.add(finds.units, len(finds.items), functools.partial(Finds, *finds))
            if batch.prefixes.shape[1] + 1 < found.wanted.max_length:
                stack.append(children(batch, added, subtree_bounds(batch, added) >= found.least, BATCH_ENTRIES))
                taken.append(0)
        yield None if ahead else list(taken)


def _search_dense(
    batch: Projections, originals: np.ndarray, found: Collector | None, budget: int
) -> Generator[None, None, Projections]:
    """Search on the device the projections that suit it, unless that is done already, and return the rest."""
    done = np.zeros(len(batch.prefixes), bool)
    sizes = np.bincount(batch.node, np.diff(batch.starts()), len(done))
    for node in np.flatnonzero(sizes >= dense_search.FEWEST_ENTRIES):
        single = batch if len(done) == 1 else batch.only((batch.node == node)[batch.row])
        items = np.flatnonzero(np.bincount(single.item))
        if dense_search.suits(single, len(items), budget):
            done[node] = True
            if found is None:
                continue
            single = single if len(items) == len(originals) else renumbered(single, items, len(originals))
            problem = dense_search.build_problem(single, len(items))
            yield from dense_search.search(problem, originals[batch.prefixes[node]], originals[items], found, budget)
    return batch.only(~done[batch.node][batch.row]) if done.any() else batch


def _finds(batch: Projections, added: Extensions, kept: np.ndarray, units: np.ndarray, originals: np.ndarray) -> Finds:
    itemsets = originals[np.column_stack([batch.prefixes[added.node[kept]], added.item[kept]])].astype(np.int32)
    support = sums(added.of_entry, batch.weight[batch.row], len(units))[kept] if len(kept) else kept
    return Finds(np.full(len(kept), itemsets.shape[1], np.int32), itemsets.ravel(), units[kept], support)
