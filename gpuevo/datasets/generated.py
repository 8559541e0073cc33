"""Generated tables and panels whose true model is known."""

from collections.abc import Container

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from gpuevo.patterns.matching import truth
from gpuevo.patterns.panel import Panel
from gpuevo.patterns.parsing import parse


def board(rows: int, side: int = 3, noise_columns: int = 0, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return points of the unit square, and the colour of their field on a chess board of `side` x `side`."""
    X = np.random.default_rng(seed).random((rows, 2 + noise_columns), np.float32)
    fields = (X[:, :2] * side).astype(np.uint8)
    return X, (fields[:, 0] + fields[:, 1]) % 2


def planted_tree(
    rows: int, columns: int, depth: int = 5, noise: float = 0.2, seed: int = 0, tree_seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return uniform rows labelled by a random full tree, with a share `noise` of the labels flipped.

    Each test cuts what is left of a random column somewhere in its middle half. Sibling leaves differ, so no
    test is idle. `tree_seed` decides the tree, and `seed` the rows.
    """
    planting, drawing = np.random.default_rng([tree_seed, 1]), np.random.default_rng(seed)
    inner = 2**depth - 1
    tested, thresholds = planting.integers(columns, size=inner), np.empty(inner, np.float32)
    boxes = [np.tile([0.0, 1.0], (columns, 1))]
    for node, column in enumerate(tested):
        low, high = boxes[node][column]
        thresholds[node] = low + (high - low) * planting.uniform(0.25, 0.75)
        for end in (1, 0):
            boxes.append(boxes[node].copy())
            boxes[-1][column, end] = thresholds[node]
    left_labels = planting.integers(2, size=2 ** (depth - 1))
    labels = np.stack([left_labels, 1 - left_labels], axis=1).ravel().astype(np.uint8)

    X = drawing.random((columns, rows), np.float32).T
    at = np.zeros(rows, np.int32)
    for _ in range(depth):
        at = 2 * at + 1 + (X[np.arange(rows), tested[at]] > thresholds[at])
    return X, labels[at - inner] ^ (drawing.random(rows, np.float32) < noise)


def poker_hands(rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Deal hands as in UCI's Poker Hand table: five suits (1 to 4) and ranks (1 to 13), and the hand's class.

    The classes run from 0, nothing, to 9, a royal flush.
    """
    cards = np.random.default_rng(seed).permuted(np.tile(np.arange(52, dtype=np.int8), (rows, 1)), axis=1)[:, :5]
    X = np.stack([cards // 13 + 1, cards % 13 + 1], axis=2).reshape(rows, 10)
    return X, poker_classes(X)


def poker_classes(X: np.ndarray) -> np.ndarray:
    """Return the class of each hand in `X`."""
    suits, ranks = X[:, 0::2], np.sort(X[:, 1::2], axis=1)
    pairs = ((ranks[:, :, None] == ranks[:, None, :]).sum(axis=(1, 2)) - 5) // 2  # of cards of equal rank
    flush = (suits == suits[:, :1]).all(axis=1)
    ace_high = (ranks == [1, 10, 11, 12, 13]).all(axis=1)
    straight = ace_high | (pairs == 0) & (ranks[:, 4] - ranks[:, 0] == 4)
    by_pairs = np.array([0, 1, 2, 3, 6, 0, 7])[pairs]
    return np.select([flush & ace_high, flush & straight, flush, straight], [9, 8, 5, 4], by_pairs)


PLANTED = "close / close[-3] < 0.96 and volume / mean(volume, 20) > 1.35"


def panel(
    series: int = 100,
    length: int = 1500,
    *,
    planted: str | None = None,
    effect: float = 0.03,
    horizon: int = 10,
    noise_columns: int = 0,
    seed: int = 0,
) -> pd.DataFrame:
    """Return daily prices and volumes that wander at random, with a common market factor, as `read_panel` would.

    Each row that matches the pattern `planted` adds `effect` to the log price, evenly over the next `horizon` rows.
    Noise columns are named `x0`, `x1` and so on; each is stationary, and has a memory of its own length.
    """
    rng = np.random.default_rng(seed)

    def shocks() -> np.ndarray:
        return rng.standard_normal((series, length), np.float32)

    def remembering(memory: float) -> np.ndarray:
        return lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks()).astype(np.float32)

    returns = 0.01 * rng.standard_normal(length) + 0.018 * shocks()
    gaps, above, below = 0.005 * shocks(), 0.006 * np.abs(shocks()), 0.006 * np.abs(shocks())
    levels = rng.uniform(2, 6, (series, 1)) + returns.cumsum(axis=1)
    others = {"volume": np.round(np.exp(rng.uniform(9, 14, (series, 1)) + 0.5 * remembering(0.4)))}
    others |= {f"x{number}": remembering(0.9 * (number % 4) / 3) for number in range(noise_columns)}
    dates = np.busday_offset("2000-01-03", np.arange(length), "forward").astype("datetime64[us]")

    def columns(days: slice, wanted: Container[str]) -> dict[str, np.ndarray]:
        close = np.exp(levels[:, days])
        start = close * np.exp(gaps[:, days] - returns[:, days])
        high, low = np.maximum(start, close) * (1 + above[:, days]), np.minimum(start, close) * (1 - below[:, days])
        prices = {"open": start, "high": high, "low": low, "close": close}
        rest = {name: values[:, days] for name, values in others.items() if name in wanted}
        return {name: values.ravel() for name, values in (prices | rest).items()}

    if planted is not None:
        pattern = parse(planted)
        reach = 1 + sum(getattr(part, "rows", 0) for part in pattern.walk())
        for day in range(length):  # in order, because an effect decides later matches
            levels[:, day] = levels[:, day - 1] + returns[:, day] if day else levels[:, 0]
            days = slice(max(day + 1 - reach, 0), day + 1)
            starts = np.arange(series + 1) * (days.stop - days.start)
            recent = Panel(columns(days, pattern.columns), rows := np.arange(starts[-1]), (0,) * series, starts, rows)
            returns[truth(pattern, recent)[starts[1:] - 1] == 1, day + 1 : day + 1 + horizon] += effect / horizon
    names = pd.array([f"S{number:0{len(str(series - 1))}}" for number in range(series)], "str")
    return pd.DataFrame(
        {"series": names.repeat(length), "date": np.tile(dates, series), **columns(slice(None), others)}
    )
