"""Putting patterns to the test: the split by date, and each pattern's record on either side of it."""

import dataclasses
import datetime
import functools
import numbers
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuevo.patterns import statistics
from gpuevo.patterns.language import Expression
from gpuevo.patterns.matching import truth
from gpuevo.patterns.model import Finding, Paths, Patterns
from gpuevo.patterns.panel import Panel, shown_date
from gpuevo.patterns.question import Question

TEST_SHARE = 0.3  # of the dates
PATH_STEPS = 24


def first_test_date(panel: Panel, test_from: Any) -> Any:
    """Return the first date of the test period; by default, of the last 30% of the dates."""
    calendar = panel.calendar
    if test_from is None:
        return calendar[min(round(len(calendar) * (1 - TEST_SHARE)), len(calendar) - 1)]
    try:
        if calendar.dtype.kind != "M":
            wanted: Any = (
                int(test_from) if isinstance(test_from, str | numbers.Integral) and test_from is not True else None
            )
        elif isinstance(test_from, datetime.date):
            wanted = np.datetime64(re.sub(r"[-+]\d\d:\d\d$", "", test_from.isoformat()))  # the local time, as read
        else:
            spelled = isinstance(test_from, np.datetime64) or re.fullmatch(r"\d{4}(-[-\dT :.]+)?", str(test_from))
            wanted = np.datetime64(str(test_from)) if spelled else None
    except (ValueError, OverflowError):
        wanted = None
    first, last = shown_date(calendar[0]), shown_date(calendar[-1])
    if wanted is None:
        raise ValueError(f"test_from must be written like {last}, not {test_from!r}")
    if not calendar[0] < wanted <= calendar[-1]:
        raise ValueError(f"test_from is {test_from}, but the panel runs from {first} to {last}; both periods need rows")
    return calendar[np.searchsorted(calendar, wanted)]


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """A question put to a panel. Training ends a horizon early, so that none of its outcomes lies in the test."""

    panel: Panel
    question: Question
    test_from: Any

    @functools.cached_property
    def outcomes(self) -> np.ndarray:
        return self.question.eligible_outcomes(self.panel)

    @functools.cached_property
    def periods(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Masks of the rows that have an outcome: all of them, those of training, and those of the test."""
        known, tested = ~np.isnan(self.outcomes), self.panel.dates >= self.test_from
        return known, known & ~np.roll(tested, -self.question.horizon), known & tested

    def of(self, patterns: Sequence[Expression]) -> Patterns:
        """Return the record of each of `patterns`. Significance allows for their number."""
        panel, question = self.panel, self.question
        span, last = statistics.horizon_in_dates(panel, question.horizon), panel.starts[1:] - 1
        truths = [truth(pattern, panel).astype(np.float16) for pattern in patterns]

        if not self.periods[0].any():
            raise ValueError(f"no row has an outcome: {question}; is the horizon longer than every series?")

        def score(holds: np.ndarray, rows: np.ndarray) -> statistics.Score:
            return statistics.score(holds[rows], self.outcomes[rows], panel.day[rows], question, span)

        scores = [[score(holds, period) for period in self.periods] for holds in truths]
        passed = statistics.significant([test.p for _, _, test in scores])
        eligible, names = question.eligible(panel)[last], np.array([str(name) for name in panel.names], object)
        findings = tuple(
            Finding(pattern, question, whole, train, test, stands, tuple(names[eligible & (holds[last] == 1)]), paths)
            for pattern, (whole, train, test), stands, holds, paths in zip(
                patterns, scores, passed, truths, self._paths(truths), strict=True
            )
        )
        return Patterns(findings, question, self.test_from)

    def _paths(self, truths: Sequence[np.ndarray]) -> list[Paths]:
        steps = np.unique(np.linspace(0, self.question.horizon, PATH_STEPS + 1).round().astype(int))
        means = np.full((len(truths), 4, len(steps)), np.nan)
        for place, step in enumerate(steps.tolist() if truths else ()):
            outcomes = self.question.outcomes(self.panel, step)
            for side, period in enumerate(self.periods[1:]):
                known = period & ~np.isnan(outcomes)
                means[:, 2 * side, place] = [_mean(outcomes[known & (holds == 1)]) for holds in truths]
                means[:, 2 * side + 1, place] = _mean(outcomes[known])
        return [Paths(steps, *lines) for lines in means]


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan
