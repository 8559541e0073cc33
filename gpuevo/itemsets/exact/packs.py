"""Packing the nodes of a batch of `columns` into matrices of one fixed shape, for `dense_search`.

Sparse data has thousands of small dense branches, and the rows of dense data merge once its first items are decided.
So one compiled program serves both, and a call to the device searches many branches at once.
"""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from gpuevo.engine.sizes import round_up
from gpuevo.itemsets.exact import columns, dense_search
from gpuevo.itemsets.exact.columns import BASE, BOUND, WEIGHT, Columns, Origins
from gpuevo.itemsets.exact.dense_search import Branches
from gpuevo.itemsets.exact.projections import Projections
from gpuevo.itemsets.fitness import LARGEST_DEVICE_TOTAL, MatrixShape, digit_sizes

ROWS, WIDTH = 4096, 64
TAG_COLUMNS, TAG_SIZE = 11, 5  # a tag is any 5 of these, so that none holds another: 462 branches fit
MAX_ITEMS = WIDTH - 1 - TAG_COLUMNS
DIGIT_STEP = 4  # utilities get a multiple of so many digits, so that most data shares a program
MIN_ITEMS = 12  # with fewer left, the host finishes a batch in the time of one call
MIN_SURPLUS = 0.5  # of the threshold; nodes whose bounds together exceed it by less soon die out
MERGING_SHARE = 1 / 3  # of a projection's items, which the host decides quickly since they are the least promising


def will_serve(projection: Projections, items: np.ndarray, max_length: int) -> bool:
    """Return whether one projection, of these `items`, will go to `columns` and soon fit a pack there."""
    room = max_length - projection.prefix_lengths()[projection.node[0]]
    if not columns.suit(len(projection.item), len(projection.node), len(items), room):
        return False
    bits = np.zeros(items[-1] + 1, np.int64)
    bits[items] = 1 << np.arange(len(items)) >> int(MERGING_SHARE * len(items))
    return len(np.unique(np.add.reduceat(bits[projection.item], projection.starts()[:-1]))) <= ROWS


def suit(batch: Columns, threshold: int, budget: int) -> bool:
    """Return whether all nodes of `batch` fit a pack, and promise enough work for the device."""
    widths = np.bitwise_count(np.bitwise_or.reduceat(batch.mask, batch.starts))
    bounds = np.add.reduceat(np.maximum(batch.values[:, BOUND], 0), batch.starts, dtype=np.float64)
    return bool(
        MIN_ITEMS <= widths.max() <= MAX_ITEMS
        and np.diff(batch.starts, append=len(batch.mask)).max() <= ROWS
        and np.maximum(bounds - threshold, 0).sum() >= MIN_SURPLUS * threshold
        and (batch.values.dtype == np.int32 or np.abs(batch.values).sum(dtype=np.float64) < LARGEST_DEVICE_TOTAL)
        and dense_search.batch_size(ROWS, WIDTH - 1, budget, True)
    )


def as_packs(batch: Columns) -> Iterator[Branches]:
    """Yield the nodes of `batch`, as many at a time as fit."""
    starts, first = np.append(batch.starts, len(batch.mask)), 0
    while first < len(batch.starts):
        stop = min(int(np.searchsorted(starts, starts[first] + ROWS, "right")) - 1, first + len(_tags()))
        yield _pack(columns.part(batch, first, stop))
        first = stop


@functools.cache
def _tags() -> np.ndarray:
    """Return the columns of every tag, `(tags, TAG_SIZE)`."""
    return np.array(list(itertools.combinations(range(1, TAG_COLUMNS + 1), TAG_SIZE)))


def _pack(batch: Columns) -> Branches:
    nodes, rows, tags = len(batch.starts), np.arange(len(batch.mask)), _tags()
    node, undecided = np.repeat(np.arange(nodes), np.diff(batch.starts, append=len(rows))), batch.values.shape[1] - 3
    # Each node's items go to the last columns, where the loop is fastest.
    present = columns.bits(np.bitwise_or.reduceat(batch.mask, batch.starts), undecided)
    target = WIDTH - np.cumsum(present[:, ::-1], axis=1)[:, ::-1]
    own_items, items = batch.origins.items[batch.origin], np.full((nodes, WIDTH), -1, np.int32)
    items[np.nonzero(present)[0], target[present]] = own_items[:, -undecided:][present]
    taken = np.where(columns.bits(batch.taken, own_items.shape[1]), own_items, -1)[:, :-undecided]
    prefixes = np.hstack([batch.origins.prefixes[batch.origin], taken])

    roots = np.zeros((len(tags), 2, WIDTH), bool)
    roots[:, 0, 0] = roots[np.arange(len(tags))[:, None], 0, tags] = True
    roots[:nodes, 1] = items >= 0
    held = columns.bits(batch.mask, undecided)
    database = Projections(
        np.empty((1, 0), np.int32),
        np.zeros_like(rows),
        batch.values[:, BASE].astype(np.int64),
        batch.values[:, WEIGHT],
        np.append(np.repeat(rows, np.bitwise_count(batch.mask)), np.repeat(rows, TAG_SIZE)),
        np.append(target[node][held], tags[node]),
        np.append(batch.values[:, :BOUND:-1][held], np.zeros(TAG_SIZE * len(rows), np.int64)),
    )
    digit_bits, digits = digit_sizes(ROWS, dense_search.largest_utility(database))
    shape = MatrixShape(ROWS, WIDTH, None, digit_bits, round_up(digits, DIGIT_STEP))
    return Branches(database, shape, roots, Origins(prefixes[:, (prefixes >= 0).any(axis=0)], items))
