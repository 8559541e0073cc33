"""`mine_patterns` and `score_pattern`: search the past, and test on what came after."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from gpuevo.app.mining.pattern_search import PatternArguments, read_and_cut, search_and_test
from gpuevo.engine.files import PathName
from gpuevo.engine.memory import MemoryBudget
from gpuevo.engine.sharding import Devices
from gpuevo.patterns import Finding, Patterns, parse
from gpuevo.patterns.gaps import warn_of_gaps
from gpuevo.patterns.holdout import Holdout
from gpuevo.patterns.language import Expression
from gpuevo.patterns.model import with_reader
from gpuevo.patterns.preparing import DEFAULT_MAX_LAG, DEFAULT_WINDOWS
from gpuevo.patterns.question import make_question, require_no_outcome_input
from gpuevo.patterns.ranking import warn_of_lone_ranks
from gpuevo.patterns.splits import make_splits


def score_pattern(
    pattern: str,
    panel: Any,
    *,
    horizon: int = 10,
    target: str | None = None,
    where: str | None = None,
    direction: str = "up",
    entry: str = "close",
    cost: float = 0.0,
    test_from: Any = None,
    test_series: float | Collection[Any] | None = None,
    exclude: Collection[str] = (),
    max_gap: Any = None,
) -> Finding:
    """Score a pattern of your own: over the whole panel, and on either side of `test_from`.

    Args:
        pattern: A condition in the pattern language.
        panel: Anything that `read_panel` takes.
        horizon: How many rows ahead the outcome lies.
        target: As for `mine_patterns`.
        where: A pattern that a row must match to be eligible.
        direction: `"up"` to seek high outcomes, or `"down"` for low ones.
        entry: Measure from today's `"close"`, or from the `"next_open"`.
        cost: The transaction cost, charged to each match's outcome; 0.003 is 0.3% of a ratio.
        test_from: The first date of the test period. By default the last 30% of the dates are the test.
        test_series: As for `mine_patterns`.
        exclude: Columns that only the target or `where` may read. A pattern that reads one is refused.
        max_gap: As for `mine_patterns`.

    Returns:
        The pattern with its scores. Its `significant` is not corrected for the other patterns that you have tried.

    Examples:
        >>> import pandas as pd
        >>> import gpuevo
        >>> panel = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=40), "close": [10.0, 8.0] * 20})
        >>> dip = gpuevo.score_pattern("close < close[-1]", panel, horizon=1)
        >>> dip.matches, dip.mean
        (19, 1.25)
        >>> dip.predict(panel)[:4].tolist()
        [False, True, False, True]
    """
    arguments = dict(locals())
    return score_patterns([parse(arguments.pop("pattern"))], **arguments)[0]


def score_patterns(
    patterns: Sequence[Expression],
    panel: Any,
    test_from: Any,
    test_series: Any = None,
    exclude: Any = (),
    **arguments: Any,
) -> Patterns:
    """Score several patterns, with significance corrected for their number. `arguments` go to `make_question`."""
    arrays, reader = read_and_cut(panel, arguments.get("max_gap"))
    question, (split,) = make_question(arrays, **arguments), make_splits(arrays, test_from, test_series, None)
    require_no_outcome_input(patterns, arrays, question, exclude)
    found = Holdout(arrays, question, split).evaluate(patterns)
    for pattern in patterns:
        warn_of_lone_ranks(pattern, arrays)
    if question.max_gap is None:
        warn_of_gaps(arrays, stacklevel=3)
    return with_reader(found, reader)


def mine_patterns(
    panel: Any,
    *,
    horizon: int = 10,
    target: str | None = None,
    where: str | None = None,
    direction: str = "up",
    entry: str = "close",
    cost: float = 0.0,
    test_from: Any = None,
    test_series: float | Collection[Any] | None = None,
    folds: int | None = None,
    exclude: Collection[str] = (),
    max_gap: Any = None,
    min_matches: int | None = None,
    max_patterns: int = 5,
    max_conditions: int = 4,
    units: Mapping[str, Any] | None = None,
    windows: Iterable[int] = DEFAULT_WINDOWS,
    max_lag: int = DEFAULT_MAX_LAG,
    ranks: bool | Collection[str] | None = None,
    levels: bool = False,
    population: int = 64,
    generations: int | None = None,
    patience: int | None = None,
    time_limit: float | None = None,
    memory_budget: MemoryBudget = None,
    devices: Devices = None,
    checkpoint: PathName | None = None,
    progress: bool = False,
    seed: int = 0,
) -> Patterns:
    """Search some rows for patterns, and test them on later ones or on other series. Ctrl-C ends the search early.

    Args:
        panel: Anything that `read_panel` takes.
        horizon: How many rows ahead the outcome lies.
        target: `"ratio(COLUMN)"`, by default of `close`; `"excess(COLUMN)"`, that less the date's mean over the
            eligible series; `"difference(COLUMN)"`; `"value(COLUMN)"`, an outcome that you have worked out, which
            is then no input; or an event like `"pm25 > 150"`.
        where: A pattern that a row must match to be eligible.
        direction: `"up"` to seek high outcomes, or `"down"` for low ones.
        entry: Measure from today's `"close"`, or from the `"next_open"`.
        cost: The transaction cost, charged to each match's outcome; 0.003 is 0.3% of a ratio.
        test_from: The first date of the test period. By default the last 30% of the dates are the test.
        test_series: Test on whole series instead: a share of them, so many, or those named. The draw is always
            the same. With `test_from` too, the test is those series from that date.
        folds: Walk forward: cut the dates from `test_from`, by default the last half, into so many periods, and
            search anew before each.
        exclude: Columns that only the target or `where` may read.
        max_gap: End a series at a longer gap than this: days, a duration like `"6h"`, or numbered steps. By default
            nothing is cut, and long gaps get a warning.
        min_matches: The fewest training rows that a pattern must match; by default 0.2% of them, or 30.
        max_patterns: The most patterns to report. The more there are, the stricter the test of each.
        max_conditions: The most comparisons in a pattern.
        units: A dict from column to unit. A comparison combines only columns of one unit. By default `open`,
            `high`, `low` and `close` are `"price"`, and every other column has a unit of its own.
        windows: The lengths of the windows that patterns may use.
        max_lag: The longest lag that they may use, in rows.
        ranks: The columns whose ranks patterns may use, or `True` for one of each unit. By default that is so for an
            excess, and with 20 series or more unless some are held out.
        levels: Whether a price or a volume may be compared with a constant, which mostly picks out a few series.
        population: The number of patterns that evolve.
        generations: Run exactly this many, unless `patience` or `time_limit` is given too. By default up to 500
            run, with a patience of 200.
        patience: Stop after this many generations without a fitter pattern.
        time_limit: The most seconds to search, in all folds together, preparing and compiling aside.
        memory_budget: The most device memory to take, in bytes or as text like `"2GB"`.
        devices: Shard the series over `"all"` devices, so many, or those listed.
        checkpoint: A file in which to keep the search, and from which the same call resumes if it exists.
        progress: Show progress on standard error.
        seed: The random seed.

    Returns:
        The patterns, the best in training first, each with its scores in both periods. Print them for a report.
    """
    arguments = dict(locals())
    return search_and_test(arguments.pop("panel"), PatternArguments(**arguments))[0]
