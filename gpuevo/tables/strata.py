"""Strata: groups of rows that the device treats as equal in target and in weight.

Counting by popcount sees only how many rows of a word pass. So rows are grouped until those of a group differ little,
and each counts as its group's mean. Leaves are worked out again from the raw rows once the search has ended.
"""

import heapq
from typing import NamedTuple

import numpy as np

TARGET_BINS = 256  # without weights
WEIGHT_BINS = 64  # at most, for classes
JOINT_BINS = 64, 8  # of a numeric target and of its weights
QUANTILE_SHARE = 0.25  # of the bins; they keep small values apart under a heavy tail


class Binning(NamedTuple):
    """The upper edges of the bins of the target and of the weights. A bin includes its upper edge."""

    target: np.ndarray | None  # `None` for classes
    weight: np.ndarray

    def cells(self, target: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """Return each row's cell in the grid of bins. `target` holds numbers, or indices of classes."""
        cells = (target if self.target is None else np.searchsorted(self.target, target)).astype(np.int32)
        cells *= len(self.weight) + 1
        return cells if weights is None else cells + np.searchsorted(self.weight, weights).astype(np.int32)


def choose_binning(target: np.ndarray, weights: np.ndarray | None, classes: int) -> Binning:
    """Return the bins for some rows. `classes` is 0 for a numeric target."""
    if weights is None:
        return Binning(None if classes else bin_edges(target, TARGET_BINS), np.empty(0))
    if classes:
        return Binning(None, bin_edges(weights, min(WEIGHT_BINS, max(TARGET_BINS // classes, JOINT_BINS[1]))))
    weight = bin_edges(weights, JOINT_BINS[1])
    bins = min(TARGET_BINS, JOINT_BINS[0] * JOINT_BINS[1] // (len(weight) + 1))
    return Binning(bin_edges(target, bins, weights), weight)


def bin_edges(values: np.ndarray, bins: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the edges of at most `bins` bins that lose little of the variance. Zero has a bin of its own."""
    distinct, indices = np.unique(values, return_inverse=True)
    if len(distinct) <= bins:
        return distinct[:-1]
    mass = np.bincount(indices, weights)
    quantiles = np.linspace(0, mass.sum(), int(bins * QUANTILE_SHARE) + 1)[1:-1]
    cuts = {0, len(distinct), *np.searchsorted(mass.cumsum(), quantiles).tolist()} | {int(distinct[0] == 0)}

    def cell(start: int, stop: int) -> tuple[float, int, int, int]:
        """Return a bin's squared error, negated, its ends, and the cut at its mean."""
        own, weight = distinct[start:stop], mass[start:stop]
        if stop - start < 2 or not weight.sum() > 0:
            return 0.0, start, stop, start
        mean = np.average(own, weights=weight)
        cut = np.clip(np.searchsorted(own, mean), 1, len(own) - 1)
        return -float(weight @ (own - mean) ** 2), start, stop, start + int(cut)

    ordered = sorted(cuts)
    heap = sorted(map(cell, ordered[:-1], ordered[1:]))
    while len(heap) < bins and heap[0][0] < 0:  # split the bin that loses most
        _, start, stop, cut = heapq.heappop(heap)
        heapq.heappush(heap, cell(start, cut))
        heapq.heappush(heap, cell(cut, stop))
    return distinct[np.array(sorted(stop for _, _, stop, _ in heap)[:-1], int) - 1]
