"""Candidate thresholds for a numeric column."""

import itertools

import numpy as np

SUBSAMPLE_ROWS = 2**20  # thresholds for a longer column come from a sample of this many rows
SPLITTING_DEPTH = 6  # levels of greedy Gini splits on one column, which find up to 2**6 - 1 thresholds
SPLITTING_CLASSES = 8  # the most frequent classes, which alone guide those splits
COARSE_GAPS = 4096  # among many more, a split is sought at so many first, and then around the best of those
CELLS_PER_THRESHOLD = 64, 8  # in the look-up table of `count_below`: at most, and at least
UNDECIDED = 2**16 - 1  # what it holds for a cell that has a threshold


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
    order = np.argsort(values)
    values, labels = values[order], labels[order]
    gaps = np.flatnonzero(values[1:] != values[:-1]) + 1  # gap g has g rows below it
    if len(gaps) > limit:
        marked = _class_changes(gaps, labels, min(SPLITTING_DEPTH, (limit // 2 + 1).bit_length() - 1))
        gaps = np.union1d(marked, _quantiles(gaps, len(values), limit - len(marked)))
    starts = np.append(0, gaps)
    lowest, highest = np.minimum.reduceat(labels, starts), np.maximum.reduceat(labels, starts)
    boundary = np.minimum(lowest[:-1], lowest[1:]) != np.maximum(highest[:-1], highest[1:])
    around = values[np.stack([gaps - 1, gaps])]
    return short_threshold(*around), boundary, float(values[(len(values) - 1) // 2]), around


def _quantiles(gaps: np.ndarray, rows: int, count: int) -> np.ndarray:
    """Return `count` gaps, evenly spaced by rows, except that one frequent value takes only one of them."""
    share = np.minimum(np.diff(gaps, prepend=0), max(rows // max(count, 1), 1)).cumsum()
    targets = np.linspace(0, share[-1], count + 2)[1:-1]
    return gaps[np.unique(np.searchsorted(share, targets))]


def _class_changes(gaps: np.ndarray, labels: np.ndarray, depth: int) -> np.ndarray:
    """Return the gaps that a Gini tree on this column alone would cut in `depth` levels."""
    if labels.dtype.kind == "f":
        responses = [labels]
    else:
        frequent = np.argsort(-np.bincount(labels), kind="stable")[:SPLITTING_CLASSES]
        responses = [labels == label for label in frequent[: 1 if len(frequent) == 2 else None]]  # two say the same
    running = [np.append(0, np.cumsum(response, dtype=np.float64)) for response in responses]

    def best(start: int, stop: int, inner: np.ndarray) -> int | None:
        """Return the index of the gap among `inner` that best splits the rows from `start` to `stop`."""
        left = (inner - start).astype(np.float64)
        surplus = np.zeros_like(left)
        for counts in running:
            expected = left * ((counts[stop] - counts[start]) / (stop - start))
            surplus += (counts[inner] - counts[start] - expected) ** 2
        return int(np.argmax(surplus / (left * (stop - start - left)))) if surplus.any() else None

    cuts = [0, len(labels)]
    for _ in range(depth):
        for start, stop in itertools.pairwise(sorted(cuts)):
            inner = gaps[np.searchsorted(gaps, start, "right") : np.searchsorted(gaps, stop)]
            if (stride := len(inner) // COARSE_GAPS) > 8:
                # Evenly by rows as well as by gaps, so that both sides of a frequent value are among them.
                after = np.searchsorted(inner, np.linspace(inner[0], inner[-1], COARSE_GAPS).astype(int))
                coarse = np.concatenate([np.arange(0, len(inner), stride), after, (after - 1).clip(0)])
                centre = coarse[best(start, stop, inner[coarse]) or 0]
                inner = inner[max(centre - 2 * stride, 0) : centre + 2 * stride + 1]
            if (index := best(start, stop, inner)) is not None:
                cuts.append(int(inner[index]))
    return np.array(sorted(cuts)[1:-1], np.intp)


def count_below(thresholds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return how many `thresholds` lie below each of `values`, as uint16. For NaN it may be any number.

    A binary search mispredicts half of its branches. So the range is cut into even cells, and only a value that shares
    its cell with a threshold is searched for.
    """
    most, least = (each * len(thresholds) for each in CELLS_PER_THRESHOLD)
    cells, tail = min(most, len(values)), len(thresholds) // 100
    low, high = thresholds[[tail, -1 - tail]].tolist() if len(thresholds) else (0.0, 0.0)
    if cells < max(least, 1) or not low < high or not 0 < (scale := cells / (high - low)) < np.inf:
        return np.searchsorted(thresholds, values).astype(np.uint16)

    def cell_of(numbers: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            positions = np.subtract(numbers, low, dtype=np.float64)
            positions *= scale
            return positions.clip(0, cells, out=positions).astype(np.intp)

    held = np.bincount(cell_of(thresholds), minlength=cells + 1)
    counts = np.where(held, UNDECIDED, held.cumsum()).astype(np.uint16).take(cell_of(values), mode="clip")
    undecided = np.flatnonzero(counts == UNDECIDED)
    counts[undecided] = np.searchsorted(thresholds, values[undecided])
    return counts
