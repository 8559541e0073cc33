"""`mine_itemsets`: exact search, evolution, or one and then the other."""

import dataclasses
import math
import time
from typing import Any

import jax
import numpy as np

from gpuevo.app.cli.console import search_begins
from gpuevo.engine.checkpoints.checkpoint import open_checkpoint
from gpuevo.engine.checkpoints.identity import fingerprint
from gpuevo.engine.checks import UNLIMITED, check_whole
from gpuevo.engine.files import PathName
from gpuevo.engine.memory import MemoryBudget, budget_bytes
from gpuevo.engine.progress import progress_bar
from gpuevo.engine.search import Search, searching
from gpuevo.engine.sharding import Devices, mesh_of_devices
from gpuevo.itemsets import Itemsets
from gpuevo.itemsets.closure import Closure
from gpuevo.itemsets.collecting import Collector, Wanted
from gpuevo.itemsets.evolution.building import build_baskets, promising_items
from gpuevo.itemsets.evolution.driver import Evolution
from gpuevo.itemsets.exact import search as exact
from gpuevo.itemsets.genome import distinct_rows, packed_on_host
from gpuevo.itemsets.model import Finds, joined
from gpuevo.itemsets.projections import root
from gpuevo.itemsets.transactions import Transactions, as_transactions, as_utility, least_units, sums

AUTO_SECONDS = 300
MOST_ITEMSETS = 3_000_000
MOST_ENTRIES = 60_000_000  # items in all itemsets together, which is what takes memory and time
FINISHING_SHARE = 0.1  # of the time limit, left for sorting what evolution found
PATIENCE = 50
SECONDS_FOR_BEST = 3  # spent on finding the best utility when nothing reaches the threshold
STOPS = {
    "proved": "exact search proved that none is missing",
    "interrupt": "the search was interrupted",
    "time_limit": "the time limit was reached",
    "memory": "the table of itemsets outgrew memory_budget",
    "patience": "evolution stopped finding more, which is no proof",
    "generations": "evolution ran its generations, which is no proof",
}


def mine_itemsets(
    transactions: Any,
    *,
    min_utility: float | None = None,
    min_share: float | None = None,
    top_k: int | None = None,
    method: str = "auto",
    min_length: int = 1,
    max_length: int | None = None,
    min_support: int = 1,
    closed: bool = False,
    max_itemsets: int = MOST_ITEMSETS,
    time_limit: float | None = None,
    generations: int | None = None,
    patience: int | None = None,
    memory_budget: MemoryBudget = None,
    devices: Devices = None,
    checkpoint: PathName | None = None,
    progress: bool = False,
    seed: int = 0,
) -> Itemsets:
    """Return the high-utility itemsets, with exact utilities. Ctrl-C gives what has been found so far.

    Args:
        transactions: What `read_transactions` returned, or a list of dicts from item to utility.
        min_utility: The least that an itemset must be worth. Give this, `min_share` or `top_k`.
        min_share: The same, as a share of the total utility.
        top_k: Find this many of the best, among those worth more than nothing.
        method: `"exact"` proves its answer complete. `"evolve"` cannot, but does not explode. `"auto"` tries
            exact search for half of the time limit, then evolves from what it has.
        min_length: The fewest items in an itemset.
        max_length: The most.
        min_support: The fewest transactions that must hold it.
        closed: Keep only itemsets that no item can be added to without losing a transaction.
        max_itemsets: If more qualify, keep only this many of the best, and call the answer incomplete. Fewer
            are kept if they would hold over 60 million items in all.
        time_limit: About the most seconds to take; by default 300 for `"auto"`, and no limit otherwise.
        generations: Evolve for this many, with no default time limit or patience.
        patience: Stop evolving after this many generations without a find, once every find is explored.
        memory_budget: The most device memory to take, in bytes or as text like `"2GB"`.
        devices: For evolution, spread the transactions over `"all"` devices, so many, or those listed.
        checkpoint: A file in which to keep the search, and from which the same call goes on if it is there.
            An exact search for `top_k` is kept only once it has ended.
        progress: Show progress on standard error.
        seed: The seed of evolution.
    """
    transactions = as_transactions(transactions)
    if [min_utility, min_share, top_k].count(None) != 2:
        raise ValueError("give exactly one of min_utility, min_share and top_k")
    if method not in ("auto", "exact", "evolve"):
        raise ValueError(f"method must be 'auto', 'exact' or 'evolve', not {method!r}")
    wanted = Wanted(
        check_whole("min_length", min_length, 1),
        UNLIMITED if max_length is None else check_whole("max_length", max_length, min_length),
        check_whole("min_support", min_support, 1),
        Closure(transactions) if closed else None,
    )
    limit = check_whole("max_itemsets", max_itemsets, 1)
    most = limit if top_k is None else check_whole("top_k", top_k, 1, limit)
    least = least_units(transactions, min_utility, min_share) if top_k is None else 1
    key = jax.random.key(check_whole("seed", seed, 0, 2**32 - 1))
    generations = None if generations is None else check_whole("generations", generations, 1)
    patience = check_whole("patience", patience, 1) if patience is not None else None if generations else PATIENCE
    if time_limit is None and method == "auto" and generations is None:
        time_limit = AUTO_SECONDS

    mesh, budget = mesh_of_devices(devices), budget_bytes(memory_budget)
    sought = {"min_length": min_length, "max_length": max_length, "min_support": min_support, "closed": closed}
    sought |= {"min_utility": as_utility(least, transactions.decimals), "top_k": top_k, "max_itemsets": limit}
    saved = open_checkpoint(checkpoint, "itemsets", method=str(method), patience=patience, seed=seed, **sought)
    if saved is not None:
        saved.require_data(fingerprint((transactions.rows, transactions.items, transactions.units)))
        budget = saved.entries.setdefault("budget", budget)  # it decides how far the table of itemsets grows

    with searching(time_limit, progress, saved, search_begins) as search:
        miner = _Miner(transactions, wanted, budget, search, least, most, top_k is not None)
        reason = "time_limit"
        if method != "evolve":
            allowed = (
                search.time_limit if method == "exact" else (AUTO_SECONDS if time_limit is None else time_limit) / 2
            )
            reason = miner.search_exactly_once(allowed, method == "auto")
        if method != "exact" and reason == "time_limit":
            reason = miner.evolve(key, generations, patience, mesh)
        best = 0 if len(miner.finds.units) else miner.best_utility(SECONDS_FOR_BEST if reason == "proved" else 0)

    finds = miner.finds if len(miner.finds.units) <= miner.most else miner.finds.ranked().take(np.arange(miner.most))
    proved = reason == "proved"
    note = STOPS[reason]
    if miner.overflowed:
        note = f"too many itemsets qualify, and only the {len(finds.units):,} best {'' if proved else 'seen '}are kept"
    elif top_k is not None and proved:
        note = "exact search proved that no other itemset is worth more than the last"
    return Itemsets.of(finds, transactions, proved and not miner.overflowed, note, best, miner.timeline)


@dataclasses.dataclass
class _Miner:
    """One call's searches, and the finds that they pass on to each other."""

    transactions: Transactions
    wanted: Wanted
    budget: int
    search: Search
    least: int
    most: int
    only_best: bool  # whether `most` is what was asked for, and not a limit
    finds: Finds = dataclasses.field(default_factory=lambda: joined([]))
    timeline: list[tuple[float, int]] = dataclasses.field(default_factory=lambda: [(0.0, 0)])
    overflowed: bool = False
    best_seen: int = 0
    began: float = dataclasses.field(default_factory=time.perf_counter)

    def search_exactly_once(self, seconds: float, evolves_next: bool) -> str:
        """Do what `search_exactly` does, unless the checkpoint holds how that ended."""
        if (saved := self.search.checkpoint) is not None and "exact" in saved.entries:
            self.finds = Finds(*(saved.entries[f"finds/{name}"] for name in Finds._fields))
            reason, self.most, self.overflowed = saved.entries["exact"]
            self._mark(time.perf_counter(), len(self.finds.units))
            if "evolution" not in saved.entries:
                saved.announce_resume(0)
            return reason
        reason = self.search_exactly(seconds)
        if saved is not None and (reason == "proved" or (reason == "time_limit" and evolves_next)):
            saved.store("finds", self.finds)
            saved.entries["exact"] = [reason, self.most, self.overflowed]
        return reason

    def search_exactly(self, seconds: float) -> str:
        """Search for at most `seconds`, and return "proved", or why that failed."""
        deadline = time.perf_counter() + seconds
        with progress_bar("searching", None, self.search.progress, "itemsets") as advance:
            reason = "limit" if self.only_best else self._exact_pass(self.least, math.inf, deadline, advance)
            if reason == "limit":
                self.overflowed = not self.only_best
                reason = self._best_first(deadline, advance)
        self._mark(time.perf_counter(), len(self.finds.units))
        return reason

    def _best_first(self, deadline: float, advance: Any) -> str:
        """Find the `most` best by halving the threshold until enough qualify: a high one is cheap to try."""
        floor, earlier = self._floor(), self.finds
        gains = sums(self.transactions.rows, np.maximum(self.transactions.units, 0), len(self.transactions))
        least = int(sums(self.transactions.items, gains[self.transactions.rows], len(self.transactions.names)).max())
        while True:
            least = max(least // 2, floor)
            reason = self._exact_pass(least, self.most, deadline, advance)
            if reason != "proved":
                self.finds = _distinct(joined([earlier, self.finds]), len(self.transactions.names))
            if reason != "proved" or len(self.finds.units) >= self.most or least == floor:
                return reason
            earlier = earlier if len(earlier.units) > self.most else self.finds

    def _floor(self) -> int:
        """Return a utility that the `most` best are known to reach, or else the threshold."""
        units = self.finds.units
        if len(units) < self.most and self.wanted == Wanted():
            units = sums(self.transactions.items, self.transactions.units, len(self.transactions.names))
        return max(self.least, int(np.partition(units, -self.most)[-self.most]) if len(units) >= self.most else 1)

    def _exact_pass(self, least: int, most: float, deadline: float, advance: Any) -> str:
        found, reason = Collector(least, self.wanted, most), "proved"
        # A search for the best raises its threshold as it goes, and so has no fixed places to go back to.
        saved = self.search.checkpoint if most == math.inf else None
        backend, start = (saved and saved.entries.get("place")) or (None, [])
        if saved is not None and backend == jax.default_backend():
            earlier = Finds(*(saved.entries[f"finds/{name}"] for name in Finds._fields))
            found.add(earlier.units, len(earlier.items), lambda: earlier)
            saved.announce_resume(0)
        else:
            start = []
        projections, originals = root(self.transactions, least, self.wanted.min_support)
        for place in exact.search(projections, originals, found, self.budget, place=start):
            advance(0, found.count)
            if self.search.interrupted.is_set():
                reason = "interrupt"
            elif most == math.inf and found.count > self.most:
                reason = "limit"
            elif most == math.inf and found.entries > MOST_ENTRIES:
                # The best ones are likely to be longer still.
                reason, self.most = "limit", max(found.count * MOST_ENTRIES // (4 * found.entries), 1)
                found.most = self.most
            elif time.perf_counter() > deadline:
                reason = "time_limit"
            if saved is not None and place and reason != "limit" and (saved.is_due or reason != "proved"):
                saved.store("finds", found.finds())
                saved.entries["place"] = [jax.default_backend(), place]
                saved.save()
            if reason != "proved":
                break
        self.finds = found.finds()
        for moment, count in found.timeline:
            self._mark(moment, count)
        return reason

    def _mark(self, moment: float, count: int) -> None:
        self.search.seconds = moment - self.began  # here the limit is on the clock, compiling and all
        self.timeline.append((moment - self.began, min(max(count, self.timeline[-1][1]), self.most)))

    def best_utility(self, seconds: float) -> int:
        """Return the highest utility that a short search finds, for when nothing reaches the threshold."""
        quiet = dataclasses.replace(self.search, progress=False)
        other = _Miner(self.transactions, self.wanted, self.budget, quiet, 1, 1, True)
        if seconds:
            other.search_exactly(seconds)
        best = int(other.finds.units.max(initial=self.best_seen or -(2**62)))
        singles = sums(self.transactions.items, self.transactions.units, len(self.transactions.names))
        return max(best, int(singles.max()) if self.wanted == Wanted() else 0)

    def evolve(self, key: jax.Array, generations: int | None, patience: int | None, mesh: Any) -> str:
        """Evolve from the finds so far, and return why that ended."""
        least = self._floor()
        originals = promising_items(self.transactions, least, self.wanted.min_support, None)
        if not len(originals):
            return "proved"  # no item is in transactions that are worth enough
        data = build_baskets(self.transactions, originals, least, self.budget, mesh)
        self.search.time_limit *= 1 - FINISHING_SHARE
        evolution = Evolution(self.search, key, data, originals, self.wanted, least, self.most, self._mark)
        reason = evolution.run(self.finds, generations, patience, self.budget)
        self.finds, self.best_seen = evolution.finds, evolution.best_short
        self.overflowed |= evolution.overflowed and not self.only_best
        return reason


def _distinct(finds: Finds, items: int) -> Finds:
    """Return `finds` without repeats."""
    present = np.bincount(finds.items, minlength=items) > 0
    words = packed_on_host(finds.lengths, (np.cumsum(present) - 1)[finds.items], max(int(present.sum()), 1))
    return finds.take(distinct_rows(words))
