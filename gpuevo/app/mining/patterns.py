"""`mine_patterns` and `score_pattern`: search the past, and test on what came after."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from gpuevo.app.cli.console import STOPS, search_begins
from gpuevo.engine.checkpoints.checkpoint import open_checkpoint
from gpuevo.engine.checks import check_whole
from gpuevo.engine.files import PathName
from gpuevo.engine.memory import MemoryBudget
from gpuevo.engine.search import searching
from gpuevo.engine.sharding import Devices, mesh_of_devices
from gpuevo.io.panel import read_panel
from gpuevo.patterns import Finding, PatternGP, Patterns, parse, prepare
from gpuevo.patterns.choosing import different_patterns
from gpuevo.patterns.device.series import PERIODS
from gpuevo.patterns.judging import Trial, first_test_date
from gpuevo.patterns.language import Expression
from gpuevo.patterns.panel import as_panel, shown_date
from gpuevo.patterns.preparing import USUAL_LAG, USUAL_WINDOWS
from gpuevo.patterns.question import ask

GENERATIONS, PATIENCE = 500, 200
FEWEST_MATCHES, LEAST_SHARE = 30, 0.002  # by default a pattern must match so many training rows, and that share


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
) -> Finding:
    """Return the record of your own pattern: over the whole panel, and on either side of `test_from`.

    The other arguments are those of `mine_patterns`. `significant` cannot allow for the other patterns that you
    have tried.
    """
    asked = {"target": target, "horizon": horizon, "where": where, "direction": direction, "entry": entry, "cost": cost}
    return score_patterns([parse(pattern)], panel, test_from, **asked)[0]


def score_patterns(patterns: Sequence[Expression], panel: Any, test_from: Any, **asked: Any) -> Patterns:
    """Return the records of several patterns, whose significance allows for their number."""
    arrays = as_panel(read_panel(panel))
    return Trial(arrays, ask(arrays, **asked), first_test_date(arrays, test_from)).of(patterns)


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
    min_matches: int | None = None,
    max_patterns: int = 5,
    max_conditions: int = 4,
    units: Mapping[str, Any] | None = None,
    windows: Iterable[int] = USUAL_WINDOWS,
    max_lag: int = USUAL_LAG,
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
    """Search the rows before `test_from` for patterns, and test them on the rest. Ctrl-C ends the search early.

    Args:
        panel: Anything that `read_panel` takes.
        horizon: How many rows ahead the outcome lies.
        target: `"ratio(COLUMN)"`, `"difference(COLUMN)"` or an event like `"pm25 > 150"`. By default the
            ratio of `close`.
        where: A pattern that a row must match to count at all.
        direction: `"up"` to seek high outcomes, or `"down"` for low ones.
        entry: Measure from today's `"close"`, or from the `"next_open"`.
        cost: What acting on a match takes from its outcome; 0.003 is 0.3% of a ratio.
        test_from: The first date of the test period. By default the last 30% of the dates are the test.
        min_matches: The fewest training rows that a pattern must match; by default 0.2% of them, or 30.
        max_patterns: The most patterns to report. The more there are, the stricter the test of each.
        max_conditions: The most comparisons in a pattern.
        units: A dict from column to unit. Only columns of one unit meet in a comparison. By default `open`,
            `high`, `low` and `close` are `"price"`, and every other column has a unit of its own.
        windows: The lengths of the windows that patterns may use.
        max_lag: The most rows that they may look back, beyond a window.
        population: The number of patterns that evolve.
        generations: Run exactly this many, unless `patience` or `time_limit` is given too. By default up to 500
            run, with a patience of 200.
        patience: Stop after this many generations without a fitter pattern.
        time_limit: The most seconds to search, preparing and compiling aside.
        memory_budget: The most device memory to take, in bytes or as text like `"2GB"`.
        devices: Spread the series over `"all"` devices, so many, or those listed.
        checkpoint: A file in which to keep the search, and from which the same call goes on if it is there.
        progress: Show progress on standard error.
        seed: The seed of evolution.
    """
    key, most = jax.random.key(check_whole("seed", seed, 0, 2**32 - 1)), check_whole("max_patterns", max_patterns, 1)
    patience = PATIENCE if patience is None and generations is None else patience
    generations = GENERATIONS if generations is None else check_whole("generations", generations, 1)
    whole = as_panel(read_panel(panel))
    test_from = first_test_date(whole, test_from)
    # From here to the last line, the test period does not exist.
    past = whole.before(test_from)
    if not len(past) or past.remaining.max() < check_whole("horizon", horizon, 1):
        raise ValueError(f"no series has more than {horizon} rows before {shown_date(test_from)}, the first test date")
    asked: dict[str, Any] = {"target": target, "where": where, "direction": direction, "entry": entry, "cost": cost}
    terms: dict[str, Any] = {"units": units, "windows": windows, "max_lag": max_lag}
    sought: dict[str, Any] = {"min_matches": min_matches, "max_conditions": max_conditions, "population": population}
    sought["test_from"] = shown_date(test_from)
    saved = open_checkpoint(
        checkpoint, "patterns", horizon=horizon, patience=patience, seed=seed, **asked, **terms, **sought
    )
    if saved is not None:
        terms["windows"] = saved.entries.get("windows", windows)  # those that fitted the memory budget then
    data, schema = prepare(
        past, horizon=horizon, **asked, **terms, memory_budget=memory_budget, mesh=mesh_of_devices(devices)
    )
    if saved is not None:
        saved.require_data(data.fingerprint())
        saved.entries["windows"] = list(schema.windows)

    rows = int(np.asarray(data.eligible.rows)[:PERIODS].sum())
    least = max(FEWEST_MATCHES, round(LEAST_SHARE * rows)) if min_matches is None else min_matches
    if (least := check_whole("min_matches", least, 1)) >= rows:
        raise ValueError(f"min_matches is {least:,}, but only {rows:,} training rows are eligible; lower it")
    algorithm = PatternGP(population=population, max_conditions=max_conditions, min_matches=least)
    with searching(time_limit, progress, saved, search_begins) as search, search.stage("evolving", generations):
        state = search.run("final", key, algorithm, data, generations, patience).state
    if search.reason == "interrupt":
        warnings.warn(f"the search was {STOPS[search.reason]}; these are the best patterns so far", stacklevel=2)

    chosen = different_patterns(algorithm.ranked(state, schema), past, schema.question, least, most)
    return Trial(whole, schema.question, test_from).of(chosen)
