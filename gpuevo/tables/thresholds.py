"""Candidate thresholds for a numeric column.

Columns are worked on in threads. So no `cumsum` here casts or works in place: it would then hold Python's lock.
"""

import numpy as np

from gpuevo.engine.sizes import power_of_two
from gpuevo.tables.frames import count_values

SUBSAMPLE_ROWS = 2**20  # thresholds for a longer column come from a sample of this many rows
SPLITTING_DEPTH = 6  # levels of greedy Gini splits on one column, which find up to 2**6 - 1 thresholds
SPLITTING_CLASSES = 8  # the most frequent classes, which alone guide those splits
LARGEST = np.finfo(np.float64).max
COARSE_GAPS = 1024  # among many more, a split is sought at so many first, and then around the best of those


def short_threshold(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return, for each pair, a number with few digits in the middle half of `low <= t < high`.

    Next to an infinite value it is a whole number, and between neighbouring floats it is `low`.
    """
    low, high = np.asarray(low, np.float64), np.asarray(high, np.float64)
    with np.errstate(all="ignore"):
        middle, reach = low / 2 + high / 2, high / 4 - low / 4
        best = np.where(np.isneginf(low), np.floor(np.minimum(high - 1, high - np.abs(high) * 1e-9)), low)
        best = np.where(np.isfinite(best), best, np.where(np.isposinf(high), 0.0, low))
        best = np.where(np.isposinf(high), np.ceil(best), best)
        finest = np.floor(np.log10(2 * reach))
        for exponent in (finest, finest + 1):
            # Powers of ten are exact and their inverses are not, so fractions are reached by dividing.
            scale = 10.0 ** np.abs(exponent)
            rounded = np.where(exponent < 0, np.round(middle * scale) / scale, np.round(middle / scale) * scale)
            fits = (np.abs(rounded - middle) <= reach) & (low < rounded) & (rounded < high)
            best = np.where(fits, rounded, best)
    return best + 0.0  # no negative zero


def choose_thresholds(
    values: np.ndarray, labels: np.ndarray, limit: int
) -> tuple[np.ndarray, np.ndarray, float, np.ndarray]:
    """Return at most `limit` rising thresholds, which are class boundaries, the median, and the values around each.

    Every gap between two distinct `values` gets one if that many fit. Otherwise the gaps where the classes
    change most are kept, and quantiles fill the rest. Floats as `labels` are a numeric target.
    """
    order = sorting_order(values)
    values, labels = values[order], labels[order]
    gaps = np.flatnonzero(values[1:] != values[:-1])
    gaps += 1  # gap g has g rows below it
    if len(gaps) > limit:
        marked = _class_changes(gaps, labels, min(SPLITTING_DEPTH, (limit // 2 + 1).bit_length() - 1))
        gaps = np.union1d(marked, _quantiles(gaps, len(values), limit - len(marked)))
    starts = np.append(0, gaps)
    lowest, highest = np.minimum.reduceat(labels, starts), np.maximum.reduceat(labels, starts)
    boundary = np.minimum(lowest[:-1], lowest[1:]) != np.maximum(highest[:-1], highest[1:])
    around = values[np.stack([gaps - 1, gaps])]
    return short_threshold(*around), boundary, float(values[(len(values) - 1) // 2]), around


def sorting_order(values: np.ndarray) -> np.ndarray:
    """Return an `argsort` of numbers without NaN. A plain sort is faster, so indices ride in the numbers' last bits."""
    mask = np.uint64(power_of_two(len(values)) - 1)
    packed = values.astype(np.float64)
    packed.clip(-LARGEST, LARGEST, out=packed)  # an infinity would become NaN
    bits = packed.view(np.uint64)
    bits &= ~mask
    bits |= np.arange(len(values), dtype=np.uint32)
    packed.sort()
    order = np.bitwise_and(bits, mask, out=bits).view(np.int64)
    # Numbers that differ only in those bits may be out of order. A merge sort is quick on what is nearly sorted.
    return order if values.dtype == np.float32 else order[np.argsort(values[order], kind="stable")]


def _quantiles(gaps: np.ndarray, rows: int, count: int) -> np.ndarray:
    """Return `count` gaps, evenly spaced by rows, except that one frequent value takes only one of them."""
    share = gaps.copy()
    share[1:] -= gaps[:-1]
    share = np.minimum(share, max(rows // max(count, 1), 1), out=share).cumsum()
    targets = np.ceil(np.linspace(0, share[-1], count + 2)[1:-1]).astype(share.dtype)
    return gaps[np.unique(np.searchsorted(share, targets))]


def _class_changes(gaps: np.ndarray, labels: np.ndarray, depth: int) -> np.ndarray:
    """Return the gaps that a Gini tree on this column alone would cut in `depth` levels."""
    if labels.dtype.kind == "f":
        responses = [labels]
    else:
        frequent = np.argsort(-count_values(labels, int(labels.max()) + 1), kind="stable")[:SPLITTING_CLASSES]
        responses = [labels == label for label in frequent[: 1 if len(frequent) == 2 else None]]  # two say the same
    running = np.zeros((len(responses), len(labels) + 1), np.float64 if labels.dtype.kind == "f" else np.int32)
    for response, sums in zip(responses, running, strict=True):
        np.cumsum(response.astype(sums.dtype, copy=False), out=sums[1:])
    cuts = np.array([0, len(labels)])
    for _ in range(depth):
        cuts = np.union1d(cuts, _best_cuts(gaps, running, cuts))
    return cuts[1:-1]


def _best_cuts(gaps: np.ndarray, running: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Return the best gap between each two `cuts`, where any gains. `running` has the responses' cumulative sums."""
    first, last = np.searchsorted(gaps, cuts[:-1], "right"), np.searchsorted(gaps, cuts[1:]) - 1
    start, stop, first, last = (each[first <= last, None] for each in (cuts[:-1], cuts[1:], first, last))

    def best(candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's best of these indices into `gaps`, and whether it gains."""
        at = gaps[candidates := candidates.clip(first, last)]
        left, before = (at - start).astype(np.float64), running[:, start]
        surplus = running[:, at] - before - left * ((running[:, stop] - before) / (stop - start))
        gains = (surplus**2).sum(axis=0) / (left * (stop - at))
        return np.take_along_axis(candidates, gains.argmax(axis=1, keepdims=True), axis=1), gains.any(axis=1)

    widest = int((last - first).max(initial=0)) + 1
    if widest <= 3 * COARSE_GAPS:
        candidates = first + np.arange(widest)
    else:
        # Evenly by rows as well as by gaps, so that both sides of a frequent value are among them.
        shares, reach = np.linspace(0, 1, COARSE_GAPS), 2 * widest // COARSE_GAPS
        after = np.searchsorted(gaps, (start + shares * (stop - start)).astype(np.intp))
        centre, _ = best(np.hstack([(first + shares * (last - first)).astype(np.intp), after, after - 1]))
        candidates = centre + np.arange(-reach, reach + 1)
    chosen, gaining = best(candidates)
    return gaps[chosen[gaining, 0]]
