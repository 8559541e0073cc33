"""How a pattern's matches fare beside the other rows, and whether that could be luck.

Matches on one date share the market's move, and those a few rows apart share most of their horizon. So the
rows' contributions are summed by date, and their variance is Newey and West's over twice the horizon, or
over longer where the series move slowly.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuevo.patterns.panel import Panel
from gpuevo.patterns.question import Question

LEVEL = 0.025  # the chance that any reported pattern passes by luck: the wanted tail of a two-sided 5% test
FEWEST_EPISODES = 3
ROUNDING = 1e-12


class Score(NamedTuple):
    """A pattern's record over one period.

    Attributes:
        eligible: The rows that meet `where`, have an outcome, and have every term of the pattern.
        matches: Those of them that match.
        mean: The matches' mean outcome, after costs. NaN if there are none.
        baseline: The mean outcome of all rows that meet `where`, whether or not they have the pattern's terms.
        t: The mean less the baseline, in standard errors. NaN if the matches are too bunched to tell.
        p: The chance of so good a `t`, in the direction sought, if the pattern meant nothing.
        episodes: About how many independent stretches of time the matches amount to.
    """

    eligible: int
    matches: int
    mean: float
    baseline: float
    t: float
    p: float
    episodes: float


def horizon_in_dates(panel: Panel, horizon: int) -> int:
    """Return how many of the calendar's dates a horizon usually spans: more, if the series keep their own times."""
    starts = np.flatnonzero(panel.remaining >= horizon)
    starts = starts[:: len(starts) // 100_000 + 1]
    return int(np.quantile(panel.day[starts + horizon] - panel.day[starts], 0.9)) if len(starts) else horizon


def score(holds: np.ndarray, outcomes: np.ndarray, days: np.ndarray, question: Question, span: int) -> Score:
    """Score a period's rows, given the pattern's truth on each, its outcome, and its place in the calendar."""
    matched, rows, eligible = holds == 1, len(holds), int((holds >= 0).sum())
    matches, baseline = int(matched.sum()), float(outcomes.mean()) if rows else math.nan
    if not matches:
        return Score(eligible, 0, math.nan, baseline, math.nan, 1.0, 0.0)
    gross = float(outcomes[matched].mean())
    mean, days = gross - question.sign * question.cost, days - days.min()
    # The baseline is an estimate too, and shares the market's moves: they cancel as far as matches are spread evenly.
    influence = np.bincount(days, matched * (outcomes - gross) / matches - (outcomes - baseline) / rows)
    width = 1 + max(2 * span, _memory(influence))
    episodes = matches**2 / _long_run_square(np.bincount(days, matched), width)
    if matches == rows or outcomes.std() <= ROUNDING * abs(baseline):
        return Score(eligible, matches, mean, baseline, 0.0, 0.5, episodes)
    if episodes < FEWEST_EPISODES:
        return Score(eligible, matches, mean, baseline, math.nan, 1.0, episodes)
    # A few matches may agree by chance, as when a rare event befalls none: allow no less than independent rows vary.
    variance = max(
        _long_run_square(influence, width) * episodes / (episodes - 1), outcomes.var() * (1 / matches - 1 / rows)
    )
    t = (mean - baseline) / math.sqrt(variance)
    return Score(eligible, matches, mean, baseline, t, _upper_tail(question.sign * t, episodes - 1), episodes)


def _memory(by_date: np.ndarray) -> int:
    """Return the bandwidth of Andrews (1991), from the autocovariances up to the first that is not positive."""
    dates = len(by_date)
    covariances = np.fft.irfft(np.abs(np.fft.rfft(by_date, 2 * dates)) ** 2)[1:dates]
    covariances = covariances[np.logical_and.accumulate(covariances > 0)]
    mean_lag = (
        2 * covariances @ np.arange(1, len(covariances) + 1) / max(by_date @ by_date + 2 * covariances.sum(), 1e-300)
    )
    return int(min(1.1447 * (mean_lag**2 * dates) ** (1 / 3), dates / 4))


def _long_run_square(by_date: np.ndarray, width: int) -> float:
    """Return the sum of all products of two dates' values, weighed by Bartlett's kernel."""
    running = np.pad(by_date, width).cumsum()
    return float(np.square(running[width:] - running[:-width]).sum() / width)


def _upper_tail(t: float, freedom: float) -> float:
    from scipy.special import stdtr

    return float(stdtr(freedom, -t))


def significant(chances: Sequence[float]) -> list[bool]:
    """Return which p-values pass, allowing for their number by Holm's method."""
    passed = [False] * len(chances)
    for rank, place in enumerate(np.argsort(chances)):
        if not chances[place] <= LEVEL / (len(chances) - rank):
            break
        passed[place] = True
    return passed
