"""Trading a pattern: the growth of capital, beside that of trading every eligible row."""

import dataclasses
import math
import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuevo.patterns.matching import evaluate
from gpuevo.patterns.panel import Panel, format_date
from gpuevo.patterns.question import Question
from gpuevo.patterns.statistics import long_run_variance
from gpuevo.text import format_columns, format_count

if TYPE_CHECKING:
    import pandas as pd

MAX_USUAL_RETURN = 0.5  # a column whose median is beyond this holds ratios, percentages or something else
OVERLAP_WIDTH = 4  # horizons, in Bartlett's kernel; a narrower one understates the variance of overlapping returns
YEAR = np.timedelta64(31_557_600, "s")


class Performance(NamedTuple):
    """The figures of one way of trading. "A year" is one step, if the panel has numbered steps and no dates.

    Attributes:
        curve: The capital at the close of each date, from 1.
        trades: The positions that were opened.
        cut_short: Those that were closed at their series' last price, before the panel's last date.
        total_return: The gain over all dates; 0.1 is 10%.
        turnover: How many times the capital is put into new positions in a year.
        drawdown: The largest fall from an earlier peak, as a positive share.
        sharpe: Sharpe's ratio for a year, from each date's return, with no interest on cash.
    """

    curve: np.ndarray
    trades: int
    cut_short: int
    total_return: float
    turnover: float
    drawdown: float
    sharpe: float


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """What trading a pattern would have earned. It repeats the fields of `pattern`, so `backtest.sharpe` is that one's.

    Attributes:
        dates: From the period's first date until its last position is closed.
        pattern: The figures of the matches, after costs.
        baseline: Those of the same trade in every eligible row, at no cost.
        description: What was traded, in words.
    """

    dates: np.ndarray
    pattern: Performance
    baseline: Performance
    description: str

    def __getattr__(self, name: str) -> Any:
        if name not in Performance._fields:
            raise AttributeError(name)
        return getattr(self.pattern, name)

    def to_frame(self) -> "pd.DataFrame":
        """Tabulate the curves.

        Returns:
            The capital on each date, in the columns pattern and baseline.
        """
        import pandas as pd

        return pd.DataFrame(
            {"pattern": self.pattern.curve, "baseline": self.baseline.curve}, pd.Index(self.dates, name="date")
        )

    def plot(self, ax: Any = None) -> Any:
        """Plot both curves.

        Args:
            ax: The matplotlib axes to draw on; by default those of a new figure.

        Returns:
            The axes.
        """
        from gpuevo.patterns.plotting import plot_curves

        return plot_curves(self.dates, self.pattern.curve, self.baseline.curve, self.description, ax)

    def __repr__(self) -> str:
        both, unit = (self.pattern, self.baseline), "year" if self.dates.dtype.kind == "M" else "step"
        columns = {
            "return": [f"{each.total_return:+.2%}" for each in both],
            "drawdown": [f"{each.drawdown:.2%}" for each in both],
            f"Sharpe (a {unit})": [f"{each.sharpe:.2f}" for each in both],
            f"turnover (a {unit})": [f"{each.turnover:,.2f}" for each in both],
            "trades": [f"{each.trades:,}" for each in both],
            "cut short": [f"{each.cut_short:,}" for each in both],
            "": ["the matches, after costs", "every eligible row, at no cost"],
        }
        span = f"from {format_date(self.dates[0])} to {format_date(self.dates[-1])}"
        return "\n".join([f"Backtest {span}: {self.description}.", *map(str.rstrip, format_columns(columns.items()))])


def backtest(matched: np.ndarray, period: np.ndarray, panel: Panel, question: Question) -> Backtest:
    """Trade the `matched` rows of a `period`, both masks. Each date stakes one part in `horizon` of the capital."""
    if question.measure not in ("ratio", "excess", "value"):
        advice = (
            "--alarms (alarms()) measures a warning" if question.measure == "event" else "give a ratio as the target"
        )
        raise ValueError(f"a backtest needs returns, and the target is {question}; {advice}")
    start, prices = _entry_prices(panel, question)
    tradable = np.flatnonzero(period & question.eligible(panel) & ~np.isnan(start) & (panel.remaining > 0))
    if not len(tradable):
        raise ValueError("no row of that period can be traded")
    first, last = (
        panel.day[period].min(),
        panel.day[tradable + np.minimum(panel.remaining[tradable], question.horizon)].max(),
    )
    dates = panel.calendar[first : last + 1]
    figures = (
        _performance(
            _capital(rows, cost, start, prices, panel, question)[first : last + 1], rows, dates, panel, question
        )
        for rows, cost in ((tradable[matched[tradable]], question.cost), (tradable, 0))
    )
    if prices is None and np.median(np.abs(start[tradable])) > MAX_USUAL_RETURN:
        warnings.warn(
            f"{question.subject} is traded as a return, in which 0.02 is 2%, but it is far larger", stacklevel=4
        )
    side = "long" if question.direction == "up" else "short"
    entry = "each earning its value" if prices is None else f"from the {question.entry.replace('_', ' ')}"
    terms = f"{side} for {format_count(question.horizon, 'row')}, {entry}, at a cost of {question.cost:g}"
    return Backtest(dates, *figures, terms)  # type: ignore[call-arg, arg-type]


def _entry_prices(panel: Panel, question: Question) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the price at which each row is entered, and the last known price; or each row's value, and `None`."""
    values = evaluate(question.subject, panel)
    if question.measure == "value":
        return values, None
    start = np.roll(panel.column("open"), -1) if question.entry == "next_open" else values
    last_known = np.maximum.accumulate(np.where(values > 0, np.arange(len(panel)), -1))
    return np.where(start > 0, start, np.nan), last_known


def _capital(
    rows: np.ndarray, cost: float, start: np.ndarray, last_known: np.ndarray | None, panel: Panel, question: Question
) -> np.ndarray:
    """Return the capital on every date of the calendar. A position ends early if its series does."""
    from scipy import sparse
    from scipy.sparse.linalg import spsolve_triangular

    count, opened, held = len(panel.calendar), panel.day[rows], np.minimum(panel.remaining[rows], question.horizon)
    stakes = 1 / (question.horizon * np.bincount(opened, minlength=count)[opened])

    def booked(gains: np.ndarray, steps: np.ndarray | int) -> Any:
        """Return `(dates, dates)`: what is gained on a date, as a share of the capital on an earlier one."""
        return sparse.csr_array((stakes * gains, (panel.day[rows + np.minimum(steps, held)], opened)), (count, count))

    gains = booked(np.full(len(rows), -cost), 1)
    if last_known is None:
        gains += booked(question.sign * start[rows], held)
    else:
        prices, previous = evaluate(question.subject, panel), start[rows]
        for step in range(1, held.max(initial=0) + 1):
            priced = last_known[rows + np.minimum(step, held)]
            price = np.where(priced > rows, prices[priced], previous)
            gains += booked(question.sign * (price - previous) / start[rows], step)
            previous = price
    # Each date's capital is the one before, and its gains: a triangular system.
    system = sparse.csr_array(sparse.eye_array(count) - sparse.eye_array(count, k=-1) - gains)
    system.indices, system.indptr = system.indices.astype(np.int32), system.indptr.astype(np.int32)
    capital = spsolve_triangular(system, np.eye(1, count)[0], lower=True)
    return np.where(np.logical_and.accumulate(capital > 0), capital, 0)


def _performance(
    curve: np.ndarray, rows: np.ndarray, dates: np.ndarray, panel: Panel, question: Question
) -> Performance:
    years = (dates[-1] - dates[0]) / YEAR if dates.dtype.kind == "M" else len(dates) - 1
    solvent = curve[:-1] > 0
    returns = curve[1:][solvent] / curve[:-1][solvent] - 1
    deviation = returns.std(ddof=1) if len(returns) > 1 else 0
    if question.measure == "value" and deviation:  # each is a whole horizon's return, so neighbours overlap
        width = 1 + OVERLAP_WIDTH * (question.horizon - 1)
        deviation = math.sqrt(long_run_variance(returns - returns.mean(), width) / (len(returns) - 1))
    early = rows[panel.remaining[rows] < question.horizon]
    cut_short = int(np.count_nonzero(panel.dates[early + panel.remaining[early]] < panel.calendar[-1]))
    sharpe = returns.mean() / deviation * math.sqrt((len(dates) - 1) / years) if deviation else math.nan
    turnover = len(np.unique(panel.day[rows])) / question.horizon / years
    drawdown = 1 - (curve / np.maximum.accumulate(curve)).min()
    return Performance(curve, len(rows), cut_short, *map(float, (curve[-1] - 1, turnover, drawdown, sharpe)))
