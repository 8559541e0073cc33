"""The work behind `mine_patterns`: a search before each test, and its checkpoint."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax
import numpy as np

from gpuevo.app.panel_reader import PanelReader
from gpuevo.engine.checkpoints.checkpoint import Checkpoint
from gpuevo.engine.checkpoints.migrations import WITHOUT_RANKS
from gpuevo.engine.checks import check_whole
from gpuevo.engine.driver import Reason
from gpuevo.engine.files import PathName
from gpuevo.engine.memory import MemoryBudget
from gpuevo.engine.precision import in_32_bits
from gpuevo.engine.search import Search, searching
from gpuevo.engine.sharding import Devices, mesh_of_devices
from gpuevo.io.panel import read_panel
from gpuevo.patterns import PatternGP, Patterns, parse
from gpuevo.patterns.device.series import Series
from gpuevo.patterns.gaps import checked_gap, cut_at_gaps, warn_of_gaps
from gpuevo.patterns.holdout import Holdout, walked_forward
from gpuevo.patterns.model import with_reader
from gpuevo.patterns.panel import Panel, as_panel, format_date
from gpuevo.patterns.preparing import Terms, make_schema, put_on_devices
from gpuevo.patterns.question import Question, make_question
from gpuevo.patterns.redundancy import non_redundant_patterns
from gpuevo.patterns.schema import Schema
from gpuevo.patterns.splits import Split, make_splits
from gpuevo.tables.conventions import conventions_of

DEFAULT_GENERATIONS, DEFAULT_PATIENCE = 500, 200
DEFAULT_MIN_MATCHES, DEFAULT_MIN_SUPPORT = 30, 0.002  # a pattern must match so many training rows, and that share
MIN_RANKED_SERIES = 20  # on a usual date, for ranks to be searched by default
SUSPECT_F1 = 0.95
QUESTION_ARGUMENTS = ("target", "horizon", "where", "direction", "entry", "cost", "max_gap")


@dataclasses.dataclass(frozen=True, kw_only=True)
class PatternArguments:
    """The keyword arguments of `mine_patterns`, not yet checked."""

    horizon: int
    target: str | None
    where: str | None
    direction: str
    entry: str
    cost: float
    max_gap: Any
    exclude: Any
    test_from: Any
    test_series: Any
    folds: int | None
    min_matches: int | None
    max_patterns: int
    max_conditions: int
    units: Mapping[str, Any] | None
    windows: Iterable[int]
    max_lag: int
    ranks: Any
    levels: bool
    population: int
    generations: int | None
    patience: int | None
    time_limit: float | None
    memory_budget: MemoryBudget
    devices: Devices
    checkpoint: PathName | None
    progress: bool
    seed: int


def read_and_cut(source: Any, max_gap: Any) -> tuple[Panel, PanelReader]:
    """Return a user's panel, cut at its gaps, and the reader for others like it."""
    frame = read_panel(source)
    panel = as_panel(frame)
    return cut_at_gaps(panel, checked_gap(panel, max_gap)), PanelReader(conventions_of(frame))


@in_32_bits
def search_and_test(
    source: Any, given: PatternArguments, on_start: Callable[[], None] | None = None
) -> tuple[Patterns, Reason]:
    """Do the work of `mine_patterns`, and say why the search ended: by the time limit, if that cut any fold short.

    `on_start` is called once the input has passed every check, before the search.
    """
    whole, reader = read_and_cut(source, given.max_gap)
    splits = make_splits(whole, given.test_from, given.test_series, given.folds)
    miner = _Miner(whole, splits, given)
    miner.prepared(0)  # which checks the remaining arguments
    if given.max_gap is None:
        warn_of_gaps(whole, stacklevel=4)
    texts: list[list[str]] = []
    with searching(given.time_limit, given.progress, miner.checkpoint, on_start) as search:
        time_limit, out_of_time = search.time_limit, False
        for number in range(len(splits)):
            search.time_limit = time_limit * (number + 1) / len(splits)
            evolve = functools.partial(miner.evolve, search, number)
            # The last search is resumed from its population, so that it can be given more generations.
            texts.append(evolve() if number == len(splits) - 1 else search.cached(f"fold {number}", evolve))
            out_of_time |= search.reason == "time_limit"
            if search.interrupted.is_set():
                warnings.warn("the search was interrupted; these are the best patterns so far", stacklevel=4)
                break
    # No search has read its test, and this is the first line that does.
    found = [
        Holdout(whole, miner.question, split).evaluate(list(map(parse, own)))
        for split, own in zip(splits, texts, strict=False)
    ]
    _warn_of_a_leak(found[0])
    reason: Reason = "interrupt" if search.interrupted.is_set() else "time_limit" if out_of_time else search.reason
    return with_reader(found[0] if given.folds is None else walked_forward(whole, found), reader), reason


class _Miner:
    """The searches of one call, each on the training rows of one of `splits`."""

    def __init__(self, whole: Panel, splits: list[Split], given: PatternArguments) -> None:
        self._whole, self._splits, self._given = whole, splits, given
        self._key = jax.random.key(check_whole("seed", given.seed, 0, 2**32 - 1))
        self._max_patterns = check_whole("max_patterns", given.max_patterns, 1)
        by_default = given.generations is None
        self._generations = DEFAULT_GENERATIONS if by_default else check_whole("generations", given.generations, 1)
        self._patience = DEFAULT_PATIENCE if given.patience is None and by_default else given.patience
        self._mesh, first = mesh_of_devices(given.devices), whole.only(splits[0].searched(whole))
        if not len(first) or first.remaining.max() < check_whole("horizon", given.horizon, 1):
            start = (
                "in training"
                if splits[0].test_from is None
                else f"before {format_date(splits[0].test_from)}, the first test date"
            )
            raise ValueError(f"no series has more than {given.horizon} rows {start}")
        self.question = make_question(first, **{name: getattr(given, name) for name in QUESTION_ARGUMENTS})
        ranks = _ranks_help(first, self.question, splits[0]) if given.ranks is None else given.ranks
        self._terms = Terms(given.units, given.windows, given.max_lag, given.exclude, ranks, given.levels)
        self.checkpoint = None if given.checkpoint is None else self._opened(Checkpoint(given.checkpoint))
        self._latest: tuple[int, tuple[Panel, Series, Schema, PatternGP]] | None = None

    def _opened(self, checkpoint: Checkpoint) -> Checkpoint:
        """Return `checkpoint`, unless it has other settings."""
        given, split = self._given, self._splits[0]
        # These names are stored in checkpoints.
        names = "seed", "units", "windows", "max_lag", "min_matches", "max_conditions", "population", "folds"
        identity = {name: getattr(given, name) for name in (*QUESTION_ARGUMENTS, *names, "exclude", "ranks", "levels")}
        identity |= {
            "patience": self._patience,
            "test_from": format_date(split.test_from),
            "test_series": split.test_series,
        }
        derived = ["patience"] if given.patience is None else []
        # Version 1 took Unix times for steps, and stored this date as one.
        if self._whole.has_dates and checkpoint.entries.get("settings", {}).get("test_from", "").isdecimal():
            derived.append("test_from")  # the fingerprint of the training rows still holds it
        if WITHOUT_RANKS in checkpoint.entries:  # it goes on with the terms that its population is made of
            self._terms = self._terms._replace(ranks=False, levels=True)
        checkpoint.require_settings({"the task": "patterns", **identity}, derived)
        return checkpoint

    def prepared(self, number: int) -> tuple[Panel, Series, Schema, PatternGP]:
        """Return what the search before test `number` needs. Only the latest is kept on the device."""
        if self._latest is not None and self._latest[0] == number:
            return self._latest[1]
        self._latest, given, checkpoint, terms = None, self._given, self.checkpoint, self._terms
        suffix, stored = f" {number}" if number else "", {} if checkpoint is None else checkpoint.entries
        # The terms that fitted the memory budget then.
        terms = terms._replace(
            windows=stored.get(f"windows{suffix}", terms.windows), ranks=stored.get(f"ranks{suffix}", terms.ranks)
        )
        training = self._splits[number].training_panel(self._whole, self.question)
        schema = make_schema(training, self.question, terms, self._mesh)
        data, schema = put_on_devices(training, schema, False, given.memory_budget, self._mesh)
        if checkpoint is not None:
            checkpoint.require_data(data.fingerprint(), f"data{suffix}")
            checkpoint.entries |= {
                f"windows{suffix}": list(schema.windows),
                f"ranks{suffix}": [name for name, _ in schema.ranked],
            }
        min_matches = _checked_min_matches(given.min_matches, int(jax.device_get(data.eligible).total_rows))
        algorithm = PatternGP(population=given.population, max_conditions=given.max_conditions, min_matches=min_matches)
        self._latest = number, (training, data, schema, algorithm)
        return self._latest[1]

    def evolve(self, search: Search, number: int) -> list[str]:
        """Search before test `number`, and return the patterns to be tested, as text."""
        training, data, schema, algorithm = self.prepared(number)
        is_last, count = number == len(self._splits) - 1, len(self._splits)
        with search.stage("evolving" if count == 1 else f"fold {number + 1} of {count}", self._generations):
            label = "final" if is_last else f"fold {number}"
            state = search.run(label, self._key, algorithm, data, self._generations, self._patience).state
        if not is_last:
            search.must_stop(1)  # a search that was cut short is not kept as finished
        ranked, least = algorithm.ranked(state, schema), int(algorithm.min_matches)
        return list(map(str, non_redundant_patterns(ranked, training, self.question, least, self._max_patterns)))


def _warn_of_a_leak(found: Patterns) -> None:
    """Warn if the first pattern foretells its event all but perfectly, from the event's own column."""
    if not found or found[0].detection is None or not found[0].detection.f1 >= SUSPECT_F1:
        return
    if shared := [name for name in found[0].pattern.columns if name in found.question.subject.columns]:
        warnings.warn(
            f"the first pattern reads {shared[0]!r}, and is nearly always right; if that column is known only "
            "afterwards, give it to --exclude (exclude=)",
            stacklevel=5,
        )


def _ranks_help(training: Panel, question: Question, split: Split) -> bool:
    """Whether ranks are searched by default: the target compares series, or there are many, not judged alone."""
    many = np.median(np.bincount(training.day)) >= MIN_RANKED_SERIES
    return question.measure == "excess" or bool(many and not split.test_series)


def _checked_min_matches(min_matches: int | None, eligible: int) -> int:
    """Return `min_matches`, or its default for so many `eligible` training rows."""
    if min_matches is None:
        min_matches = max(DEFAULT_MIN_MATCHES, round(DEFAULT_MIN_SUPPORT * eligible))
    if (min_matches := check_whole("min_matches", min_matches, 1)) >= eligible:
        raise ValueError(f"min_matches is {min_matches:,}, but only {eligible:,} training rows are eligible; lower it")
    return min_matches
