"""How a pattern's matches fare beside the other rows, and whether that could be luck.

Matches on one date share the market's move, and those a few rows apart share most of their horizon. So the
rows' contributions are summed by date, and their variance is Newey and West's over twice the horizon.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuevo.patterns.panel import Panel
from gpuevo.patterns.question import Question

LEVEL = 0.025  # the chance that any reported pattern passes by luck: the wanted tail of a two-sided 5% test
FEWEST_EPISODES = 3


class Score(NamedTuple):
    """A pattern's record over one period.

    Attributes:
        eligible: The rows that meet `where`, have an outcome, and have every term of the pattern.
        matches: Those of them that match.
        mean: The matches' mean outcome, after costs. NaN if there are none.
        baseline: The eligible rows' mean outcome.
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


def score(matched: np.ndarray, outcomes: np.ndarray, days: np.ndarray, question: Question, span: int) -> Score:
    """Score the eligible rows of a period, given whether each matches, its outcome and its place in the calendar."""
    rows, matches = len(matched), int(matched.sum())
    baseline = float(outcomes.mean()) if rows else math.nan
    if not matches:
        return Score(rows, 0, math.nan, baseline, math.nan, 1.0, 0.0)
    gross = float(outcomes[matched].mean())
    mean, days = gross - question.sign * question.cost, days - days.min()
    # The second bandwidth is the usual rule of thumb, and matters where the horizon is short.
    width = 1 + max(2 * span, int(4 * ((days.max() + 1) / 100) ** (2 / 9)))

    def long_run_square(weights: np.ndarray) -> float:
        running = np.pad(np.bincount(days, weights), width).cumsum()
        return float(np.square(running[width:] - running[:-width]).sum() / width)  # Bartlett's kernel

    episodes = matches**2 / long_run_square(matched)
    if matches == rows:
        return Score(rows, matches, mean, baseline, 0.0, 0.5, episodes)
    if episodes < FEWEST_EPISODES:
        return Score(rows, matches, mean, baseline, math.nan, 1.0, episodes)
    # The baseline is an estimate too, and shares the market's moves: they cancel as far as matches are spread evenly.
    influence = matched * (outcomes - gross) / matches - (outcomes - baseline) / rows
    # A few matches may agree by chance, as when a rare event befalls none: allow no less than independent rows vary.
    variance = max(long_run_square(influence) * episodes / (episodes - 1), outcomes.var() * (1 / matches - 1 / rows))
    t = (mean - baseline) / math.sqrt(variance) if variance > 0 else 0.0
    return Score(rows, matches, mean, baseline, t, _upper_tail(question.sign * t, episodes - 1), episodes)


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
