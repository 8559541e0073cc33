"""A pattern's mean outcome against the baseline, with a t-test that is robust to dependence between rows.

Matches on one date share the market's move, and those a few rows apart share most of their horizon. So the
rows' contributions are summed by date, and their variance is the Newey-West estimate, with a bandwidth of twice
the horizon, or more where the series are persistent.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuevo.patterns.panel import Panel
from gpuevo.patterns.question import Question

SIGNIFICANCE_LEVEL = 0.025  # the family-wise error rate: one tail of a two-sided 5% test
MIN_EPISODES = 3  # with fewer, the variance cannot be estimated
ROUNDING_NOISE = 1e-12  # outcomes whose relative deviation is below this are constant
SPAN_QUANTILE, SPAN_SAMPLE = 0.9, 100_000  # a horizon's span in dates is this quantile, over at most so many rows
ANDREWS_FACTOR = 1.1447  # of the optimal bandwidth for Bartlett's kernel


class Score(NamedTuple):
    """A pattern's statistics over one period.

    Attributes:
        eligible: The rows that meet `where`, have an outcome, and have every term of the pattern.
        matches: Those of them that match.
        mean: The matches' mean outcome, after costs. NaN if there are none.
        baseline: The mean outcome of all rows that meet `where`, whether or not they have the pattern's terms.
        t: The mean less the baseline, in standard errors. NaN with fewer than three `episodes`.
        p: The one-sided p-value of `t`, in the direction sought.
        episodes: The effective sample size: about how many independent stretches of time the matches amount to.
    """

    eligible: int
    matches: int
    mean: float
    baseline: float
    t: float
    p: float
    episodes: float


class Paths(NamedTuple):
    """An event study: the mean outcome, before costs, so many `steps` after a match and after any eligible row."""

    steps: np.ndarray
    train: np.ndarray
    train_baseline: np.ndarray
    test: np.ndarray
    test_baseline: np.ndarray


def horizon_in_dates(panel: Panel, horizon: int) -> int:
    """Return how many of the calendar's dates a horizon usually spans: more, if the series' dates differ."""
    starts = np.flatnonzero(panel.remaining >= horizon)
    starts = starts[:: len(starts) // SPAN_SAMPLE + 1]
    return int(np.quantile(panel.day[starts + horizon] - panel.day[starts], SPAN_QUANTILE)) if len(starts) else horizon


def score(truth_values: np.ndarray, outcomes: np.ndarray, days: np.ndarray, question: Question, span: int) -> Score:
    """Score a period's rows, given the pattern's truth value on each, its outcome, and its index in the calendar."""
    matched, rows, eligible = truth_values == 1, len(truth_values), int((truth_values >= 0).sum())
    matches, baseline = int(matched.sum()), float(outcomes.mean()) if rows else math.nan
    if not matches:
        return Score(eligible, 0, math.nan, baseline, math.nan, 1.0, 0.0)
    gross = float(outcomes[matched].mean())
    mean, days = gross - question.sign * question.cost, days - days.min()
    # The baseline is an estimate too, and shares the market's moves: they cancel as far as matches are even in time.
    influence = np.bincount(days, matched * (outcomes - gross) / matches - (outcomes - baseline) / rows)
    width = 1 + max(2 * span, _bandwidth(influence))
    episodes = matches**2 / _long_run_variance(np.bincount(days, matched), width)
    if matches == rows or outcomes.std() <= ROUNDING_NOISE * abs(baseline):
        return Score(eligible, matches, mean, baseline, 0.0, 0.5, episodes)
    if episodes < MIN_EPISODES:
        return Score(eligible, matches, mean, baseline, math.nan, 1.0, episodes)
    # A few matches may agree by chance, as when none has a rare event: so the variance of independent rows is a floor.
    variance = max(
        _long_run_variance(influence, width) * episodes / (episodes - 1), outcomes.var() * (1 / matches - 1 / rows)
    )
    t = (mean - baseline) / math.sqrt(variance)
    return Score(eligible, matches, mean, baseline, t, _upper_tail(question.sign * t, episodes - 1), episodes)


def _bandwidth(by_date: np.ndarray) -> int:
    """Return the bandwidth of Andrews (1991), from the autocovariances up to the first that is not positive."""
    dates = len(by_date)
    covariances = np.fft.irfft(np.abs(np.fft.rfft(by_date, 2 * dates)) ** 2)[1:dates]
    covariances = covariances[np.logical_and.accumulate(covariances > 0)]
    mean_lag = (
        2 * covariances @ np.arange(1, len(covariances) + 1) / max(by_date @ by_date + 2 * covariances.sum(), 1e-300)
    )
    return int(min(ANDREWS_FACTOR * (mean_lag**2 * dates) ** (1 / 3), dates / 4))


def _long_run_variance(by_date: np.ndarray, width: int) -> float:
    """Return the Newey-West variance of the sum of `by_date`: its cross products under Bartlett's kernel."""
    running = np.pad(by_date, width).cumsum()
    return float(np.square(running[width:] - running[:-width]).sum() / width)


def _upper_tail(t: float, degrees_of_freedom: float) -> float:
    from scipy.special import stdtr  # deferred: a loaded model predicts without SciPy

    return float(stdtr(degrees_of_freedom, -t))


def significant(p_values: Sequence[float]) -> list[bool]:
    """Return which p-values are significant, under Holm's correction for multiple testing."""
    passed = [False] * len(p_values)
    for rank, index in enumerate(np.argsort(p_values)):
        if not p_values[index] <= SIGNIFICANCE_LEVEL / (len(p_values) - rank):
            break
        passed[index] = True
    return passed
