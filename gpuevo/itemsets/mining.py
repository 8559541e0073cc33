"""The search behind `mine_itemsets`: exact search, evolution, or one and then the other."""

import contextlib
import dataclasses
import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from gpuevo.engine.checkpoints.checkpoint import Checkpoint
from gpuevo.engine.progress import progress_bar
from gpuevo.engine.search import Search, searching
from gpuevo.itemsets.arrays import ItemsetArrays, concatenate_itemsets
from gpuevo.itemsets.constraints import Constraints
from gpuevo.itemsets.deferred import DeferredItemsets
from gpuevo.itemsets.evolution.building import build_baskets
from gpuevo.itemsets.evolution.driver import Evolution
from gpuevo.itemsets.exact import search as exact
from gpuevo.itemsets.exact.collecting import Collector
from gpuevo.itemsets.exact.top_k import TopKSearch, candidate_count
from gpuevo.itemsets.exact.twu import promising_items, root_projection
from gpuevo.itemsets.model import Itemsets
from gpuevo.itemsets.seeding import first_itemsets
from gpuevo.itemsets.transactions import Transactions
from gpuevo.itemsets.units import LARGEST_TOTAL, format_utility, sum_by_group

AUTO_SECONDS = 300  # the default time limit of "auto"
EXACT_SHARE = 0.5  # of that method's time limit, after which exact search gives way to evolution
FINISHING_SHARE = 0.1  # of the time limit, left for sorting what evolution found
BEST_UTILITY_SECONDS = 3  # spent on finding the best utility when nothing reaches the threshold
MAX_TOTAL_LENGTH = 60_000_000  # items in all itemsets together, which is what takes memory and time
LENGTH_MARGIN = 4  # past that limit, the best itemsets are taken to be this many times as long as those seen
NOTES = {
    "proved": "exact search proved that none is missing",
    "interrupt": "the search was interrupted",
    "time_limit": "the time limit was reached",
    "memory": "the table of itemsets outgrew memory_budget",
    "patience": "evolution stopped finding more, which is no proof",
    "generations": "evolution ran its generations, which is no proof",
}

Advance = Callable[[int, float], None]  # moves a progress bar


class Query(NamedTuple):
    """Which itemsets to mine.

    Attributes:
        threshold: The minimum utility, in units of the last decimal.
        constraints: What else they must satisfy.
        max_count: How many of the best to keep.
        is_top_k: Whether that many were asked for. Otherwise it is a limit, and an answer cut to it is incomplete.
        max_candidates: How many may be held, to choose the distinct ones from.
    """

    threshold: int
    constraints: Constraints
    max_count: int
    is_top_k: bool
    max_candidates: int


class EvolutionOptions(NamedTuple):
    """How to evolve, if the method comes to that."""

    key: jax.Array
    generations: int | None
    patience: int | None
    mesh: Mesh | None


class _ExactOutcome(NamedTuple):
    """How exact search ended. The fields are part of the checkpoint format."""

    reason: str
    max_count: int
    truncated: bool


def mine(
    transactions: Transactions,
    query: Query,
    method: str,
    options: EvolutionOptions,
    *,
    budget: int,
    time_limit: float | None,
    progress: bool,
    checkpoint: Checkpoint | None,
    on_start: Callable[[], None] | None,
) -> Itemsets:
    """Mine the itemsets that `query` asks for.

    Args:
        transactions: The whole database, which the answer is measured against.
        query: Which itemsets to mine.
        method: `"exact"`, `"evolve"` or `"auto"`.
        options: How to evolve.
        budget: The most device memory to take, in bytes.
        time_limit: The most seconds to take, or `None` for the method's default.
        progress: Whether to show progress on standard error.
        checkpoint: One that has been checked against the settings and the data.
        on_start: Called just before the search.

    Returns:
        The itemsets, with a note on why the search ended.
    """
    if time_limit is None and method == "auto" and options.generations is None:
        time_limit = AUTO_SECONDS
    with searching(time_limit, progress, checkpoint, on_start) as search:
        miner = _Miner(query, budget, search)
        if method == "exact":
            reason = miner.search_or_restore(search.time_limit, evolves_next=False)
        elif method == "evolve":
            reason = miner.evolve(options)
        else:
            seconds = EXACT_SHARE * (AUTO_SECONDS if time_limit is None else search.time_limit)
            if (reason := miner.search_or_restore(seconds, evolves_next=True)) == "time_limit":
                reason = miner.evolve(options)
        best_utility = 0 if miner.found.size or miner.answer else miner.best_utility(search_again=reason == "proved")
    return miner.result(transactions, reason, best_utility)  # sorting is slow, so the checkpoint is written first


class _Miner:
    """One call's searches, and the itemsets that they pass on to each other. Each search returns a key of `NOTES`."""

    def __init__(self, query: Query, budget: int, search: Search) -> None:
        self.query, self.budget, self.search = query, budget, search
        self.transactions = query.constraints.relevant_transactions()
        self.found = ItemsetArrays.empty()  # they satisfy the constraints, but may not be distinct
        self.answer: DeferredItemsets | None = None  # in their place, if they are the whole answer as they stand
        self.complete_from: int | None = None  # a utility from which none is missing, as far as the top k go
        self.max_count = query.max_count  # lowered if the itemsets are very long
        self.truncated = False  # whether more qualify than are kept
        self.best_below_threshold = 0
        self.timeline: list[tuple[float, int]] = [(0.0, 0)]
        self.began = time.perf_counter()

    def search_or_restore(self, seconds: float, evolves_next: bool) -> str:
        """Search exactly, unless the checkpoint holds how that ended."""
        checkpoint = self.search.checkpoint
        if checkpoint is not None and "exact" in checkpoint.entries:
            self.found = checkpoint.restore("finds", ItemsetArrays.empty())
            reason, self.max_count, self.truncated = _ExactOutcome(**checkpoint.entries["exact"])
            self._record_count(time.perf_counter(), self.found.size)
            if "evolution" not in checkpoint.entries:
                checkpoint.announce_resume(0)
            return reason
        reason = self.search_exactly(seconds)
        if checkpoint is not None and (reason == "proved" or (reason == "time_limit" and evolves_next)):
            checkpoint.store("finds", self.found)
            checkpoint.entries["exact"] = _ExactOutcome(reason, self.max_count, self.truncated)._asdict()
        return reason

    def search_exactly(self, seconds: float) -> str:
        """Search for at most `seconds`: for all that qualify, or if those are too many, for the best."""
        deadline = time.perf_counter() + seconds
        with progress_bar("searching", None, self.search.progress, self.search.interrupted, "itemsets") as advance:
            if self.query.is_top_k:
                reason = self._search_top_k(deadline, advance)
            else:
                reason = self._search_threshold(deadline, advance)
            if reason == "too_many":
                self.truncated = True
                reason = self._search_top_k(deadline, advance)
        self._record_count(time.perf_counter(), self.found.size)
        return reason

    def evolve(self, options: EvolutionOptions) -> str:
        """Evolve from the itemsets found so far."""
        threshold, constraints = self._lowest_utility_needed(), self.query.constraints
        originals = promising_items(self.transactions, threshold, constraints.min_support, None)
        if not len(originals):
            return "proved"  # no item's TWU reaches the threshold
        data = build_baskets(self.transactions, originals, threshold, self.budget, options.mesh)
        self.search.time_limit *= 1 - FINISHING_SHARE
        held = self.max_count
        if self.query.is_top_k:
            self.found = concatenate_itemsets([self.found, first_itemsets(constraints, held)]).without_repeats()
            held = candidate_count(constraints, held, self.query.max_candidates)
        evolution = Evolution(
            self.search, options.key, data, originals, constraints, held, self.budget, self._record_count
        )
        reason = evolution.run(self.found, options.generations, options.patience)
        self.found, self.best_below_threshold = evolution.found, evolution.counters.best_below_threshold
        self.truncated |= evolution.counters.truncated and not self.query.is_top_k
        return reason

    def best_utility(self, search_again: bool) -> int:
        """Return the highest utility known, for when nothing qualifies. A short search for the top 1 may improve it."""
        quiet = dataclasses.replace(self.search, progress=False)
        top_one = _Miner(self.query._replace(threshold=1, max_count=1, is_top_k=True), self.budget, quiet)
        if search_again:
            top_one.search_exactly(BEST_UTILITY_SECONDS)
        best = int(top_one.found.units.max(initial=self.best_below_threshold or -LARGEST_TOTAL))
        return max(best, int(self._item_utilities().max()) if self.query.constraints.allow_all else 0)

    def result(self, transactions: Transactions, reason: str, best_utility: int) -> Itemsets:
        """Return the answer of a search that ended for `reason`."""
        proved, note = reason == "proved", NOTES[reason]
        found = self.answer or self.query.constraints.best(self.found, self.max_count)
        if self.truncated:
            which = "best" if proved else "best seen"
            note = f"too many itemsets qualify, and only the {found.size:,} {which} are kept"
        elif self.query.is_top_k and proved:
            none = "none of positive utility satisfies the constraints"
            note = f"exact search proved that {'no other itemset is worth more than the last' if found.size else none}"
        elif self.complete_from is not None and not proved:
            bound = format_utility(self.complete_from - 1, transactions.decimals, ",")
            note += f"; exact search proved that none is missing above {bound}"
        return Itemsets.of(found, transactions, proved and not self.truncated, note, best_utility, self.timeline)

    def _search_top_k(self, deadline: float, advance: Advance) -> str:
        """Find the `max_count` best."""
        threshold, constraints, _, is_top_k, max_candidates = self.query
        limit, reason = max_candidates if is_top_k else self.max_count, None
        top = TopKSearch(constraints, threshold, self.max_count, limit, self.budget, self.found)
        with contextlib.closing(top.steps()) as steps:
            for count in steps:
                advance(0, count)
                if count > self.timeline[-1][1]:
                    self._record_count(time.perf_counter(), count)
                if (reason := self._reason_to_stop(deadline)) is not None:
                    break
        self.found, self.complete_from = top.found, top.complete_from
        self.truncated |= top.truncated
        return reason or "proved"

    def _search_threshold(self, deadline: float, advance: Advance) -> str:
        """Find all that reach the threshold. This may also end for the reason "too_many"."""
        collector, checkpoint = Collector(self.query.threshold, self.query.constraints), self.search.checkpoint
        resumed_at, reason = None if checkpoint is None else _restore_position(checkpoint, collector), None
        root, originals = root_projection(self.transactions, collector.threshold, self.query.constraints.min_support)
        with contextlib.closing(exact.search(root, originals, collector, self.budget, position=resumed_at)) as steps:
            for position in steps:
                advance(0, collector.count)
                reason = "too_many" if self._has_too_many(collector) else self._reason_to_stop(deadline)
                if checkpoint is not None and position and reason != "too_many" and (checkpoint.is_due or reason):
                    _save_position(checkpoint, collector, position)
                if reason is not None:
                    break
        if reason is None and collector.count and checkpoint is None and not self.query.constraints.distinct:
            self.answer = collector.deferred()
        else:
            self.found = collector.deferred().top(self.max_count) if reason == "too_many" else collector.itemsets()
        for moment, count in collector.timeline:
            self._record_count(moment, count)
        return reason or "proved"

    def _has_too_many(self, collector: Collector) -> bool:
        """Return whether `collector` holds more than can be kept. If its itemsets are too long, lower `max_count`."""
        if collector.count <= self.max_count and collector.total_length > MAX_TOTAL_LENGTH:
            self.max_count = max(collector.count * MAX_TOTAL_LENGTH // (LENGTH_MARGIN * collector.total_length), 1)
            return True
        return collector.count > self.max_count

    def _reason_to_stop(self, deadline: float) -> str | None:
        if self.search.interrupted.is_set():
            return "interrupt"
        return "time_limit" if time.perf_counter() > deadline else None

    def _lowest_utility_needed(self) -> int:
        """Return a utility that the `max_count` best are known to reach, or else the query's threshold.

        Evolution's data is prepared for it, so a checkpoint holds only while this gives the same.
        """
        units = self.query.constraints.best(self.found, self.max_count).units
        if len(units) < self.max_count and self.query.constraints.allow_all:
            units = self._item_utilities()
        if len(units) < self.max_count:
            return self.query.threshold
        return max(self.query.threshold, int(np.partition(units, -self.max_count)[-self.max_count]))

    def _item_utilities(self) -> np.ndarray:
        return sum_by_group(self.transactions.items, self.transactions.units, len(self.transactions.names))

    def _record_count(self, moment: float, count: int) -> None:
        """Add to the timeline, and charge the search with the wall-clock time so far, which includes compiling."""
        self.search.seconds = moment - self.began
        _, last_count = self.timeline[-1]
        self.timeline.append((self.search.seconds, min(max(count, last_count), self.max_count)))


def _save_position(checkpoint: Checkpoint, collector: Collector, position: exact.Position) -> None:
    checkpoint.store("finds", collector.itemsets())
    # A GPU and a CPU split the search differently, so a position holds only on its own.
    checkpoint.entries["position"] = {"backend": jax.default_backend(), **position._asdict()}
    checkpoint.save()


def _restore_position(checkpoint: Checkpoint, collector: Collector) -> exact.Position | None:
    """Give `collector` the itemsets that an unfinished search stored, and return its position, if there is one."""
    stored = dict(checkpoint.entries.get("position", {}))
    if stored.pop("backend", None) != jax.default_backend():
        return None
    collector.add(checkpoint.restore("finds", ItemsetArrays.empty()))
    checkpoint.announce_resume(0)
    return exact.Position(**stored)
