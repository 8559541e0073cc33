"""Exact search: every itemset is either measured or ruled out by a bound.

Projections are split by their next item, many at a time, which keeps sparse data sparse. Narrow, dense ones go to
`columns`. A GPU prunes the `pairs` of large splits, and searches dense projections whole: large ones alone, and the
nodes of `columns` in `packs`.
"""

import itertools
from collections.abc import Generator, Iterator
from typing import NamedTuple

import jax
import numpy as np

from gpuevo.itemsets.exact import columns, dense_loop, dense_search, packs, pairs, plain_splitting, splitting
from gpuevo.itemsets.exact.collecting import STEP_ENTRIES, Collector
from gpuevo.itemsets.exact.head_start import HeadStart
from gpuevo.itemsets.exact.projections import Projections

HEAD_START_WORK = 2**25  # about 2 s, where compiling takes 3 to 6


class Position(NamedTuple):
    """How far a search has come. The fields are part of the checkpoint format.

    Attributes:
        batches: How many it has taken at each depth.
        plain_depths: How many of those depths are from `plain_splitting`, since the search began in an older format.
    """

    batches: list[int]
    plain_depths: int = 0


class _Device(NamedTuple):
    """The terms on which work goes to the device."""

    budget: int
    head_start: HeadStart
    pruning: pairs.PairPruning | None


HEAD_START = HeadStart(HEAD_START_WORK, compiles_meanwhile=True)


def search(
    root: Projections,
    originals: np.ndarray,
    collector: Collector,
    budget: int,
    use_device: bool | None = None,
    position: Position | None = None,
) -> Generator[Position | None, None, None]:
    """Search depth first, and give `collector` every itemset that reaches its threshold.

    Args:
        root: The database, from `root_projection`.
        originals: Each of its items' original number.
        collector: Takes the itemsets, and holds the threshold and the constraints.
        budget: The most device memory to take, in bytes.
        use_device: Whether the device takes what suits it. By default it does unless it is a CPU, where merged
            projections beat matmuls, or the host finishes within its `HeadStart`.
        position: One that was yielded under the same threshold, budget and `use_device`. Only the rest is searched.

    Yields:
        Whenever the search could be given up: between batches its position, and otherwise `None`.
    """
    # Which of the top k tie for the last place depends on the order of the search, which earlier ones must not change.
    head_start = HEAD_START if collector.top_k is None else HeadStart(HEAD_START_WORK)
    sink = Collector(collector.threshold, collector.constraints) if position and position.batches else collector
    root, device = splitting.with_required_items(root, originals, sink), None
    if use_device or (use_device is None and jax.default_backend() != "cpu"):
        is_sparse, is_plain = len(originals) >= dense_loop.MAX_WIDTH, position and position.plain_depths
        pruning = pairs.PairPruning() if is_sparse and budget >= pairs.MIN_BUDGET and not is_plain else None
        device = _Device(budget, HeadStart(0) if use_device else head_start, pruning)
    yield from _depth_first(root, originals, collector, device, position)


def _depth_first(
    root: Projections, originals: np.ndarray, collector: Collector, device: _Device | None, position: Position | None
) -> Iterator[Position | None]:
    to_replay, plain_depths = (list(position.batches), position.plain_depths) if position else ([], 0)
    ignored = Collector(collector.threshold, collector.constraints)  # takes what was found before `position`
    stack: list[Iterator[splitting.Batch]] = [iter([root])]
    taken = [0]
    while stack:
        if to_replay:  # on the way back to `position`, the last batch taken at each depth is split again
            skipped = to_replay.pop(0) - bool(to_replay)
            taken[-1] = sum(1 for _ in itertools.islice(stack[-1], skipped))
        if (batch := next(stack[-1], None)) is None:
            del stack[-1], taken[-1]
            plain_depths = min(plain_depths, len(stack))
            continue
        taken[-1] += 1
        sink, is_plain = ignored if to_replay else collector, len(stack) < plain_depths
        if isinstance(batch, columns.Columns):
            if device and not to_replay and _goes_in_packs(batch, collector, device):
                for pack in packs.as_packs(batch):
                    yield from dense_search.search(pack, collector, device.budget)
                yield Position(list(taken), plain_depths)
                continue
            collector.work += STEP_ENTRIES + len(batch.mask)
            stack.append(columns.decide_column(batch, sink))
        else:
            collector.work += STEP_ENTRIES + len(batch.item)
            batch = plain_splitting.narrowed(batch, sink) if is_plain else splitting.narrowed(batch, originals, sink)
            if device and (is_plain or not collector.constraints.concern_covers):
                dense = _large_and_dense(batch, collector, device.budget, is_plain, is_root=len(stack) == 1)
                batch = yield from _search_dense(batch, dense, originals, None if to_replay else collector, device)
            if is_plain:
                stack.append(plain_splitting.split(batch, sink))
            else:
                stack.append(splitting.split(batch, originals, sink, device.pruning if device else None))
        taken.append(0)
        yield None if to_replay else Position(list(taken), plain_depths)


def _goes_in_packs(batch: columns.Columns, collector: Collector, device: _Device) -> bool:
    """Return whether the device takes `batch`."""
    kept = device.head_start.keeps(batch, collector, device.budget)
    return not kept and packs.suit(batch, collector.threshold, device.budget)


def _large_and_dense(
    batch: Projections, collector: Collector, budget: int, is_plain: bool, is_root: bool
) -> Iterator[tuple[Projections, np.ndarray]]:
    """Yield each projection that the device searches in a matrix of its own size, with its items."""
    least = dense_search.MIN_ENTRIES if is_plain or is_root else dense_search.MIN_BRANCH_ENTRIES
    sizes = np.bincount(batch.node, np.diff(batch.starts()), len(batch.prefixes))
    for node in np.flatnonzero(sizes >= least):
        single = batch.only_nodes(np.arange(len(sizes)) == node)
        items = np.flatnonzero(np.bincount(single.item))
        if not dense_search.suits(single, len(items), budget):
            continue
        if is_plain and dense_search.has_losses(single):  # the searches that wrote plain positions kept these
            continue
        if is_plain or not packs.will_serve(single, items, collector.constraints.max_length):
            yield single, items


def _search_dense(
    batch: Projections,
    dense: Iterator[tuple[Projections, np.ndarray]],
    originals: np.ndarray,
    collector: Collector | None,
    device: _Device,
) -> Generator[None, None, Projections]:
    """Search the `dense` projections of `batch`, and return the rest. With no `collector`, only skip them."""
    left = np.ones(len(batch.prefixes), bool)
    for single, items in dense:
        left[single.node[0]] = False
        if collector and not (yield from _finished_on_host(single, originals, collector, device.head_start)):
            yield from dense_search.search(dense_search.as_branches(single, items, originals), collector, device.budget)
    return batch.only_nodes(left)


def _finished_on_host(
    projection: Projections, originals: np.ndarray, collector: Collector, head_start: HeadStart
) -> Generator[None, None, bool]:
    """Search on the host for what is left of its `head_start`. Return whether that was enough.

    `collector` gets the finds unless the device is to search for them again: so also if the search is given up.
    """
    if head_start.work <= 0:
        return False
    trial = Collector(collector.threshold, collector.constraints, collector.top_k)
    try:
        for _ in _depth_first(projection, originals, trial, None, None):
            head_start.work, collector.work, trial.work = head_start.work - trial.work, collector.work + trial.work, 0
            if head_start.work <= 0:
                return False
            yield
            trial.threshold = max(trial.threshold, collector.threshold)
    finally:
        if head_start.work > 0:
            collector.take_over(trial)
    return True
