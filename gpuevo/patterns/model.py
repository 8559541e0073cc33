"""Patterns with their records, on the host. They match and print with NumPy alone."""

import dataclasses
import importlib
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuevo.patterns.language import Expression
from gpuevo.patterns.matching import truth
from gpuevo.patterns.panel import as_panel, shown_date
from gpuevo.patterns.question import Question
from gpuevo.patterns.statistics import LEVEL, Score
from gpuevo.text import format_text

SHOWN_SERIES = 8
UNTESTED = Score(0, 0, math.nan, math.nan, math.nan, 1.0, 0.0)


class Paths(NamedTuple):
    """The mean outcome, before costs, so many `steps` after a match and after any eligible row."""

    steps: np.ndarray
    train: np.ndarray
    train_baseline: np.ndarray
    test: np.ndarray
    test_baseline: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """A pattern and its record.

    Attributes:
        overall: Its `Score` on the whole panel, whose `eligible`, `matches`, `mean` and `baseline` it repeats.
        train: Its score before the test period.
        test: Its score in the test period.
        significant: Whether it beat the test period's baseline by more than luck explains.
        matching_now: The series that match on their last row.
    """

    pattern: Expression
    question: Question
    overall: Score
    train: Score
    test: Score = UNTESTED
    significant: bool = False
    matching_now: tuple[str, ...] = ()
    paths: Paths | None = None

    @property
    def eligible(self) -> int:
        return self.overall.eligible

    @property
    def matches(self) -> int:
        return self.overall.matches

    @property
    def mean(self) -> float:
        return self.overall.mean

    @property
    def baseline(self) -> float:
        return self.overall.baseline

    def predict(self, panel: Any) -> np.ndarray:
        """Return whether each row of `panel`, a frame like `read_panel`'s, meets `where` and matches."""
        arrays = as_panel(panel)
        matched = np.empty(len(arrays), bool)
        matched[arrays.origin] = self.question.eligible(arrays) & (truth(self.pattern, arrays) == 1)
        return matched

    def plot(self, axes: Any = None) -> Any:
        """Plot the mean path after a match beside the baseline, on a pair of axes: training and test."""
        if self.paths is None:
            raise ValueError("only score_pattern and mine_patterns record paths; pass this pattern to score_pattern")
        return importlib.import_module("gpuevo.patterns.plotting").plot_paths(self, axes)

    def __repr__(self) -> str:
        lines = [str(self.pattern), self._record("training", self.train)]
        if self.paths is not None:
            verdict = "holds" if self.significant else "does not hold"
            verdict = "not shown to hold" if math.isnan(self.test.t) else f"{verdict} (p = {self.test.p:.2g})"
            names, rest = self.matching_now[:SHOWN_SERIES], len(self.matching_now) - SHOWN_SERIES
            now = (", ".join(map(format_text, names)) or "no series") + f" and {rest:,} more" * (rest > 0)
            lines += [f"{self._record('test', self.test)}: {verdict}", f"  matches on the last row of: {now}"]
        return "\n".join(lines)

    def _record(self, period: str, score: Score) -> str:
        if not score.matches:
            return f"  {period + ':':9} no match in {score.eligible:,} eligible rows"
        form = {"ratio": "{:.4f}", "difference": "{:.4g}", "event": "{:.1%}"}[self.question.measure].format
        t = "too bunched in time to test" if math.isnan(score.t) else f"t = {score.t:.2f}"
        return (
            f"  {period + ':':9} {score.matches:,} matches, mean {form(score.mean)} against {form(score.baseline)}, {t}"
        )


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Patterns(Sequence[Finding]):
    """Findings that match different rows, the best in training first.

    Attributes:
        question: What they are to foretell.
        test_from: The first date of the test period, or `None` if they have not been tested.
    """

    findings: tuple[Finding, ...]
    question: Question
    test_from: Any = None

    def __len__(self) -> int:
        return len(self.findings)

    def __getitem__(self, place: Any) -> Any:
        return self.findings[place]

    def predict(self, panel: Any) -> np.ndarray:
        """Return `(rows, patterns)`: whether each row of `panel` meets `where` and matches each pattern."""
        arrays = as_panel(panel)
        return np.array([finding.predict(arrays) for finding in self], bool).reshape(len(self), len(arrays)).T

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with a row for each pattern."""
        names = ["pattern", "train_matches", "train_mean", "test_matches", "test_mean", "test_t", "significant"]
        rows = [
            (
                str(one.pattern),
                one.train.matches,
                one.train.mean,
                one.test.matches,
                one.test.mean,
                one.test.t,
                one.significant,
            )
            for one in self
        ]
        frame = importlib.import_module("pandas").DataFrame(rows, columns=names)
        return frame.astype(dict(zip(names[1:], (int, float, int, float, float, bool), strict=True)))

    def plot(self, number: int = 0, axes: Any = None) -> Any:
        """Plot the mean path after a match of one pattern, by default the first."""
        if not -len(self) <= number < len(self):
            raise ValueError(f"there is no pattern {number} to plot: {len(self)} were found")
        return self[number].plot(axes)

    def summary(self) -> str:
        """Say whether anything holds."""
        holding = [str(number) for number, finding in enumerate(self, 1) if finding.significant]
        if not self:
            return "Nothing holds: no pattern with enough matches beat the baseline, even in training."
        if self.test_from is None:
            return "Not tested: these figures are from the rows that were searched, and flatter."
        period = f"in the test period, from {shown_date(self.test_from)}"
        if not holding:
            return f"Nothing holds: no pattern beat the baseline by more than luck {period}."
        return (
            f"{len(holding)} of {len(self)} {'hold' if holding[1:] else 'holds'} {period}: number {', '.join(holding)}."
        )

    def __repr__(self) -> str:
        sought = "high" if self.question.direction == "up" else "low"
        tested = self.test_from is not None and len(self) > 0
        bar = [f"To hold, the lowest p must be below {LEVEL / len(self):.2g}."] if tested else []
        records = [f"\n{number}. {finding}" for number, finding in enumerate(self, 1)]
        return "\n".join([self.summary(), f"Sought {sought}: {self.question}.", *bar, *records])
