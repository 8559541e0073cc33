"""One pattern with its scores, on the host, without JAX."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from gpuevo.patterns import pandas_code, reporting, sql
from gpuevo.patterns.alarms import Detection, detections
from gpuevo.patterns.backtest import Backtest, backtest
from gpuevo.patterns.exports import Export
from gpuevo.patterns.gaps import cut_at_gaps
from gpuevo.patterns.language import Binary, Expression
from gpuevo.patterns.matching import truth_values
from gpuevo.patterns.panel import Panel, as_panel
from gpuevo.patterns.question import Question
from gpuevo.patterns.ranking import warn_of_lone_ranks
from gpuevo.patterns.splits import PERIODS, Split
from gpuevo.patterns.statistics import PathErrors, Paths, Score
from gpuevo.tables.conventions import Conventions

if TYPE_CHECKING:
    import pandas as pd

UNTESTED = Score(0, 0, math.nan, math.nan, math.nan, 1.0, 0.0)


class Reader(Protocol):
    """Turns a user's frame or file into a frame like those of `read_panel`, by the `conventions` of training."""

    @property
    def conventions(self) -> Conventions | None: ...

    def __call__(self, source: Any) -> Any: ...


def read_for(panel: Any, reader: Reader | None, question: Question) -> Panel:
    """Return a user's panel, read and cut as that of training was."""
    return cut_at_gaps(
        as_panel(panel if reader is None or isinstance(panel, Panel) else reader(panel)), question.max_gap
    )


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """A pattern with its scores.

    Attributes:
        pattern: Its syntax tree, which prints as its text.
        question: What it predicts: the outcome, the horizon and the eligible rows.
        overall: Its `Score` on the whole panel, whose `eligible`, `matches`, `mean` and `baseline` it repeats.
        train: Its score before the test period.
        test: Its score in the test period.
        significant: Whether it beat the test period's baseline significantly, after Holm's correction.
        matching_now: The series that match on the panel's last date.
        paths: The mean outcomes up to the horizon, which `plot` draws; `None` if it has not been tested.
        reader: What reads a panel for `predict`. A pattern that an algorithm decoded has none.
        split: Which rows were the test.
        last_date: The date of `matching_now`; `None` if that is of each series' own last row, as it is for an event
            on numbered steps.
        path_errors: The standard errors of `paths`.
        detection: For an event, the precision, recall, lead time and false alarms in the test.
        panel: The rows that it was scored on, for `backtest` and `alarms`. They are neither saved nor pickled.
    """

    pattern: Expression
    question: Question
    overall: Score
    train: Score
    test: Score = UNTESTED
    significant: bool = False
    matching_now: tuple[str, ...] = ()
    paths: Paths | None = None
    reader: Reader | None = None
    split: Split | None = None
    last_date: Any = None
    path_errors: PathErrors | None = None
    detection: Detection | None = None
    panel: Panel | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"panel": None}

    @property
    def eligible(self) -> int:
        """The panel's rows that meet `where`, have an outcome, and have every term of the pattern."""
        return self.overall.eligible

    @property
    def matches(self) -> int:
        """Those of them that match."""
        return self.overall.matches

    @property
    def mean(self) -> float:
        """The matches' mean outcome, after costs."""
        return self.overall.mean

    @property
    def baseline(self) -> float:
        """The mean outcome of all rows that meet `where`."""
        return self.overall.baseline

    def predict(self, panel: Any) -> np.ndarray:
        """Find the rows that match the pattern.

        Args:
            panel: Anything that `read_panel` takes, with its rows in any order; without a `reader`, what it returns.

        Returns:
            `(rows,)`: whether each row meets `where` and matches.
        """
        arrays = read_for(panel, self.reader, self.question)
        warn_of_lone_ranks(with_where(self), arrays)
        matched = np.empty(len(arrays), bool)
        matched[arrays.origin] = truth_values(with_where(self), arrays) == 1
        return matched

    def backtest(self, panel: Any = None, period: str = "test") -> Backtest:
        """Trade the pattern: hold equal stakes in each date's matches for the horizon, from the entry, after costs.

        Each date stakes one part in `horizon` of the capital, which stays in cash if nothing matches. With
        `direction="down"` the positions are short. With `value(COLUMN)`, that is the return of each position.

        Args:
            panel: What `predict` takes. By default the one that was scored; a loaded pattern has none.
            period: `"test"`; or `"train"` or `"all"`, whose figures are optimistically biased.

        Returns:
            The curve of capital beside the baseline's, and each one's turnover, drawdown and Sharpe's ratio.

        Examples:
            >>> import pandas as pd
            >>> import gpuevo
            >>> panel = pd.DataFrame({"date": range(10), "close": [10.0, 8.0] * 5})
            >>> gpuevo.score_pattern("close < 9", panel, horizon=1, test_from=5).backtest().curve.tolist()
            [1.0, 1.25, 1.25, 1.5625, 1.5625]
        """
        return backtest_of([self], panel_of(self, panel), period)

    def alarms(self, panel: Any = None, period: str = "test") -> "pd.DataFrame":
        """Measure how well the pattern warns of its event in each series.

        Args:
            panel: As for `backtest`.
            period: As for `backtest`.

        Returns:
            A row for each series of the period, with the fields of `Detection`: matches, events, precision, recall,
            f1, lead_time, alarms and false_alarms.
        """
        import pandas as pd

        if self.question.measure != "event":
            raise ValueError(f"alarms are for an event like 'rul <= 20', and the target is {self.question}")
        arrays = panel_of(self, panel)
        rows = np.flatnonzero(_period_rows(self, arrays, period) & ~np.isnan(self.question.eligible_outcomes(arrays)))
        if not len(rows):
            raise ValueError(f"this panel has no row with an outcome in the period {period!r}; try period='all'")
        figures = detections(truth_values(self.pattern, arrays) == 1, rows, arrays.owner, arrays, self.question)
        names = pd.Index(list(dict.fromkeys(arrays.names)), name="series")
        return pd.DataFrame(figures, names).iloc[np.unique(arrays.owner[rows])]

    def to_python(self) -> str:
        """Export the pattern as pandas code.

        Returns:
            The source of a module whose `predict(panel)` gives a Boolean for each row of a frame.
        """
        return pandas_code.to_python(export_of({"prediction": self}), alone=True)

    def to_sql(
        self, dialect: str | None = None, *, table: str = "panel", series: str | None = "series", date: str = "date"
    ) -> str:
        """Export the pattern as a query with window functions.

        Args:
            dialect: The database, as for a tree's `to_sql`. By default standard SQL.
            table: The table or view that holds the panel.
            series: Its column of series, or `None` if it has only one.
            date: Its column of dates.

        Returns:
            A query that gives each row's series and date, and as `prediction` 1 if it matches and otherwise 0.
        """
        return sql.to_sql(export_of({"prediction": self}), dialect, table, series, date)

    def plot(self, axes: Any = None) -> Any:
        """Plot the mean path after a match beside the baseline.

        Args:
            axes: A pair of matplotlib axes, for training and the test. By default they are made in a new figure.

        Returns:
            The two axes.
        """
        if self.paths is None:
            raise ValueError("only score_pattern and mine_patterns record paths; pass this pattern to score_pattern")
        from gpuevo.patterns.plotting import plot_paths

        verdict = reporting.verdict(self.test, self.significant, with_p=False)
        if self.test.matches and math.isnan(self.test.t):
            verdict = reporting.untestable(_is_by_series(self))
        titles = f"training: {self.train.matches:,} matches", f"test: {self.test.matches:,} matches; {verdict}"
        return plot_paths(self.paths, self.path_errors, self.question, str(self.pattern), titles, axes)

    def __repr__(self) -> str:
        pattern, *figures = report_lines(self)
        return "\n".join([pattern, f"  {sought(self.question, 'sought')}", *figures])


def _period_rows(finding: Finding, panel: Panel, period: str) -> np.ndarray:
    if period not in PERIODS:
        raise ValueError(f"period must be 'test', 'train' or 'all', not {period!r}")
    if finding.split is None and period != "all":
        raise ValueError("this pattern does not say which rows were its test; give period='all', or score it again")
    return (finding.split or Split()).rows(panel, finding.question, period)


def backtest_of(findings: Sequence[Finding], panel: Panel, period: str, traded: np.ndarray | None = None) -> Backtest:
    """Trade each of `findings` in its own `period`. The baseline trades the rows of the first's, or those `traded`."""
    periods = [_period_rows(finding, panel, period) for finding in findings]
    matched = [rows & (truth_values(each.pattern, panel) == 1) for each, rows in zip(findings, periods, strict=True)]
    return backtest(np.any(matched, axis=0), periods[0] if traded is None else traded, panel, findings[0].question)


def sought(question: Question, word: str = "Sought") -> str:
    """Return the target in words."""
    return f"{word} {'high' if question.direction == 'up' else 'low'}: {question}"


def report_lines(finding: Finding, live: bool = True) -> list[str]:
    """Return the pattern and its figures; and if `live`, the series that match now."""
    measure, by_series = finding.question.measure, _is_by_series(finding)
    train, test = (reporting.score_text(each, measure, by_series) for each in (finding.train, finding.test))
    lines = [str(finding.pattern), f"  training: {train}"]
    if finding.paths is None:
        return lines
    lines.append(f"  test:     {test}: {reporting.verdict(finding.test, finding.significant)}")
    if finding.detection is not None and finding.detection.matches:
        lines.append(f"            {reporting.detection_text(finding.detection)}")
    return [*lines, f"  {reporting.live_text(finding.matching_now, finding.last_date)}"] if live else lines


def _is_by_series(finding: Finding) -> bool:
    return bool(finding.split and finding.split.test_series)


def with_where(finding: Finding) -> Expression:
    """Return the condition that `predict` evaluates."""
    where = finding.question.where
    return finding.pattern if where is None else Binary("and", where, finding.pattern)


def export_of(findings: Mapping[str, Finding]) -> Export:
    """Return what is needed to export `findings` of one search, under these names."""
    first, *_ = findings.values()
    patterns = {name: with_where(finding) for name, finding in findings.items()}
    return Export(patterns, first.question.max_gap, first.reader.conventions if first.reader else None)


def panel_of(finding: Finding, given: Any) -> Panel:
    """Return the `given` panel, or else the one that `finding` was scored on."""
    if given is not None:
        return read_for(given, finding.reader, finding.question)
    if finding.panel is None:
        raise ValueError("a stored or decoded pattern does not hold its panel; pass one")
    return finding.panel
