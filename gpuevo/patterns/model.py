"""Patterns with their scores, on the host, without JAX.

Predicting and printing use NumPy. `to_frame` imports pandas, and `plot` matplotlib.
"""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuevo.patterns import pandas_code, reporting, sql
from gpuevo.patterns.backtest import Backtest
from gpuevo.patterns.exports import Export
from gpuevo.patterns.finding import (
    Finding,
    Reader,
    backtest_of,
    export_of,
    panel_of,
    read_for,
    report_lines,
    sought,
)
from gpuevo.patterns.panel import format_date
from gpuevo.patterns.question import Question
from gpuevo.patterns.splits import Split
from gpuevo.patterns.statistics import FOLDS_LEVEL, SIGNIFICANCE_LEVEL, Score
from gpuevo.patterns.statistics import Paths as Paths  # pickles name it here

if TYPE_CHECKING:
    import pandas as pd

FRAME_TYPES = {
    "train_matches": int,
    "train_mean": float,
    "test_matches": int,
    "test_mean": float,
    "test_t": float,
    "significant": bool,
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Patterns(Sequence[Finding]):
    """A sequence of findings. Those that were mined match different rows, and the best in training comes first.

    Attributes:
        findings: Each pattern with its scores.
        question: What they predict: the outcome, the horizon and the eligible rows.
        test_from: The first date of the test period, or `None` if there is none.
        reader: As in `Finding`.
        split: Which rows were the test.
        folds: If the search walked forward, the patterns of each period. `findings` are then those of the last.
        together: The score of all those periods, with each one's first pattern.
    """

    findings: tuple[Finding, ...]
    question: Question
    test_from: Any = None
    reader: Reader | None = None
    split: Split | None = None
    folds: tuple["Patterns", ...] = ()
    together: Score | None = None

    def __len__(self) -> int:
        return len(self.findings)

    def __getitem__(self, index: Any) -> Any:
        return self.findings[index]

    def predict(self, panel: Any) -> np.ndarray:
        """Find the rows that match each pattern.

        Args:
            panel: Anything that `read_panel` takes, with its rows in any order; without a `reader`, what it returns.

        Returns:
            `(rows, patterns)`: whether each row meets `where` and matches each pattern.
        """
        arrays = read_for(panel, self.reader, self.question)
        return np.array([finding.predict(arrays) for finding in self], bool).reshape(len(self), len(arrays)).T

    def to_frame(self) -> "pd.DataFrame":
        """Tabulate the findings.

        Returns:
            A pandas DataFrame with a row for each pattern: its text, its matches and mean in each period, `test_t`
            and `significant`.
        """
        import pandas as pd

        rows = [
            (
                str(finding.pattern),
                finding.train.matches,
                finding.train.mean,
                finding.test.matches,
                finding.test.mean,
                finding.test.t,
                finding.significant,
            )
            for finding in self
        ]
        return pd.DataFrame(rows, columns=["pattern", *FRAME_TYPES]).astype(FRAME_TYPES)

    def plot(self, number: int = 0, axes: Any = None) -> Any:
        """Plot the mean path after a match of one pattern, beside the baseline.

        Args:
            number: The pattern's index, from 0.
            axes: A pair of matplotlib axes, for training and the test. By default they are made in a new figure.

        Returns:
            The two axes.
        """
        return self._finding(number, "plot").plot(axes)

    def backtest(self, panel: Any = None, period: str = "test", number: int = 0) -> Backtest:
        """Trade one pattern, as `Finding.backtest` does. With folds, the test trades each period's own.

        Args:
            panel: As for `Finding.backtest`.
            period: As for `Finding.backtest`.
            number: The pattern's index, from 0.

        Returns:
            The curve of capital beside the baseline's, and each one's turnover, drawdown and Sharpe's ratio.
        """
        walked = [fold[number] for fold in self.folds if -len(fold) <= number < len(fold)]
        if not walked or period != "test":
            return self._finding(number, "trade").backtest(panel, period)
        arrays = panel_of(walked[0], panel)
        return backtest_of(walked, arrays, period, Split(self.folds[0].test_from).rows(arrays, self.question, period))

    def alarms(self, panel: Any = None, period: str = "test", number: int = 0) -> "pd.DataFrame":
        """Measure how well one pattern warns of its event in each series, as `Finding.alarms` does.

        Args:
            panel: As for `Finding.alarms`.
            period: As for `Finding.alarms`.
            number: The pattern's index, from 0.

        Returns:
            A row for each series, with its precision, recall, lead time and false alarms.
        """
        return self._finding(number, "measure").alarms(panel, period)

    def to_python(self) -> str:
        """Export the patterns as pandas code.

        Returns:
            The source of a module whose `predict(panel)` gives a frame with the columns `pattern_1` and so on.
        """
        return pandas_code.to_python(self._exported, alone=False)

    def to_sql(
        self, dialect: str | None = None, *, table: str = "panel", series: str | None = "series", date: str = "date"
    ) -> str:
        """Export the patterns as one query with window functions.

        Args:
            dialect: As for `Finding.to_sql`.
            table: As for `Finding.to_sql`.
            series: As for `Finding.to_sql`.
            date: As for `Finding.to_sql`.

        Returns:
            A query that gives each row's series and date, and 1 or 0 as `pattern_1` and so on.
        """
        return sql.to_sql(self._exported, dialect, table, series, date)

    @property
    def holds(self) -> bool:
        """Whether anything is significant: a pattern, in any fold, or all folds together."""
        together = self.together is not None and self.together.p <= FOLDS_LEVEL
        return together or any(finding.significant for fold in self.folds or [self] for finding in fold)

    def summary(self) -> str:
        """Summarise the test.

        Returns:
            One sentence that says which patterns, if any, are significant in the test.
        """
        if self.together is not None:
            return self._summary_of_folds(self.together)
        numbers = [str(number) for number, finding in enumerate(self, 1) if finding.significant]
        if not self:
            return "Nothing holds: no pattern with enough matches beat the baseline, even in training."
        if self._split is None:
            return "Not tested: these figures are from the rows that were searched, so they are optimistically biased."
        if not numbers:
            return f"Nothing holds: no pattern beat the baseline by more than luck {self._split}."
        verb = "hold" if len(numbers) > 1 else "holds"
        return f"{len(numbers)} of {len(self)} {verb} {self._split}: number {', '.join(numbers)}."

    def __repr__(self) -> str:
        lines, count = [self.summary(), f"{sought(self.question)}."], sum(map(len, self.folds or [self]))
        if self.together is not None:
            figures = reporting.score_text(self.together, self.question.measure, by_series=False)
            verdict = reporting.verdict(self.together, self.together.p <= FOLDS_LEVEL)
            lines.append(f"Each period's first pattern, together: {figures}: {verdict}")
            single = FOLDS_LEVEL / max(count, 1)
            lines.append(f"To hold, that p must be below {FOLDS_LEVEL:g}, or a single pattern's below {single:.2g}.")
        elif self._split is not None and count:
            lines.append(f"To hold, the lowest p must be below {SIGNIFICANCE_LEVEL / count:.2g}.")
        for period, fold in enumerate(self.folds or [self], 1):
            if self.folds:
                heading = f"\nPeriod {period} of {len(self.folds)}, from {format_date(fold.test_from)}"
                lines.append(heading if fold else f"{heading}: no pattern")
            for number, finding in enumerate(fold, 1):
                lines.append(f"\n{number}. " + "\n".join(report_lines(finding, live=period >= len(self.folds))))
        return "\n".join(lines)

    def _summary_of_folds(self, together: Score) -> str:
        periods = f"{len(self.folds)} periods from {format_date(self.folds[0].test_from)}"
        if not self.holds:
            return f"Nothing holds: walking forward over {periods}, nothing beat the baseline by more than luck."
        findings = [finding for fold in self.folds for finding in fold]
        verdict = "hold" if together.p <= FOLDS_LEVEL else "do not hold"
        alone = f"{sum(each.significant for each in findings)} of {len(findings)} patterns hold in their own period"
        return f"Walking forward over {periods}, their first patterns {verdict} together; {alone}."

    @property
    def _split(self) -> Split | None:
        return self.split or (None if self.test_from is None else Split(self.test_from))

    @property
    def _exported(self) -> Export:
        if not self:
            raise ValueError("there is no pattern to export")
        return export_of({f"pattern_{number}": finding for number, finding in enumerate(self, 1)})

    def _finding(self, number: int, purpose: str) -> Finding:
        if not -len(self) <= number < len(self):
            raise ValueError(f"there is no pattern {number} to {purpose}: {len(self)} were found")
        return dataclasses.replace(self[number], split=self._split)


def with_reader(found: Patterns, reader: Reader) -> Patterns:
    """Return a copy of `found` in which every finding predicts through `reader`."""
    findings = tuple(dataclasses.replace(each, reader=reader) for each in found)
    return dataclasses.replace(
        found, findings=findings, reader=reader, folds=tuple(with_reader(fold, reader) for fold in found.folds)
    )
