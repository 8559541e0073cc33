"""Running `PHUIGA()` for as long as it takes, however many itemsets it finds.

When the table fills or the threshold can rise, the finds are taken out, and the search goes on from them in a
new table, which is larger if it needs to be.
"""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from gpuevo.engine.evolve import start
from gpuevo.engine.result import Result
from gpuevo.engine.search import Search
from gpuevo.engine.sharding import replicate
from gpuevo.engine.sizes import power_of_two
from gpuevo.itemsets import PHUIGA
from gpuevo.itemsets.collecting import Wanted
from gpuevo.itemsets.evolution.baskets import Baskets
from gpuevo.itemsets.genome import distinct_rows, members_on_host, packed_on_host
from gpuevo.itemsets.layers import wide
from gpuevo.itemsets.model import Finds, joined
from gpuevo.itemsets.phuiga import State, measured_itemsets, queue

ROUND_GENERATIONS = 20  # between looks at whether the table is full, or the threshold can rise
CPU_POPULATION = 128
TABLE_SHARE = 1 / 8  # of the memory budget; a run holds more than one copy


class Known(NamedTuple):
    """Packed itemsets that reach the threshold. Those that do not count are kept too: they lead to some that do."""

    words: np.ndarray
    units: np.ndarray
    support: np.ndarray

    def take(self, places: np.ndarray) -> "Known":
        return Known(*(array[places] for array in self))


@dataclasses.dataclass
class Evolution:
    """One evolutionary search. After `run`, `finds` holds the itemsets that count.

    Attributes:
        most: How many finds are wanted. Beyond that, `least` rises and `overflowed` is set.
        mark: Called with the clock and the number found so far.
        best_short: The highest utility seen below the threshold.
    """

    search: Search
    key: jax.Array
    data: Baskets
    originals: np.ndarray
    wanted: Wanted
    least: int
    most: int
    mark: Callable[[float, int], None]
    finds: Finds = dataclasses.field(default_factory=lambda: joined([]))
    best_short: int = 0
    overflowed: bool = False
    _most_generations: float = math.inf
    _done: int = 0
    _before: int = 0  # in a search that resumes, what had been found when its round began
    _waited: int = 0

    def run(self, earlier: Finds, generations: int | None, patience: int | None, budget: int) -> str:
        """Evolve from the `earlier` finds, and return why that ended."""
        earlier = earlier.take(np.flatnonzero(earlier.units >= self.least))
        numbers = np.zeros(self.originals.max() + 1, np.int32)
        numbers[self.originals] = np.arange(len(self.originals))
        known = Known(packed_on_host(earlier.lengths, numbers[earlier.items], self.data.width), *earlier[2:])
        algorithm = PHUIGA(population=CPU_POPULATION) if jax.default_backend() == "cpu" else PHUIGA()
        capacity = jax.eval_shape(algorithm.init, self.key, self.data).table.capacity
        largest = budget * TABLE_SHARE / (4 * known.words.shape[1] + 28)
        while capacity > max(largest, 4 * algorithm._room(self.data)):
            capacity //= 2
        self._most_generations, generation, reason = generations or math.inf, jax.device_put(np.int32(0)), None
        notes = {} if self.search.checkpoint is None else self.search.checkpoint.entries
        if "evolution" in notes:  # the table that was being filled is set up again, and its run then resumes
            known = Known(*(notes[f"known/{name}"] for name in Known._fields))
            capacity, self.least, self.best_short, self.overflowed, self._done, self._waited, self._before = notes[
                "evolution"
            ]

        with self.search.stage("evolving", generations):
            while reason is None:
                while 4 * len(known.units) > capacity and 2 * capacity <= largest:
                    capacity *= 2
                algorithm = dataclasses.replace(algorithm, capacity=capacity)
                least, longest = replicate((wide(self.least), np.int32(self.wanted.max_length)), self.data.mesh)
                self.data = dataclasses.replace(self.data, least=least, longest=longest)
                self.mark(time.perf_counter(), len(known.units))
                seeds = known.words[np.argsort(-known.units, kind="stable")[: capacity // 4]]
                padded = np.pad(seeds, ((0, power_of_two(len(seeds), 1024) - len(seeds)), (0, 0)))
                state = queue(start(self.key, algorithm, self.data, None)[0], padded)
                result, reason = self._fill(algorithm, Result(state, None, generation), patience, known)

                before, state, generation = (len(known.units), self.least), result.state, result.generation
                known = self._harvest(known, state)
                if reason is None and state.full and state.head < state.promising and self.least == before[1]:
                    if 2 * capacity <= largest:
                        capacity *= 2  # or the same itemsets would fill the next table before their turn came
                    elif len(known.units) == before[0]:
                        reason = "memory"
        return reason

    def _fill(self, algorithm: PHUIGA, result: Result, patience: int | None, known: Known) -> tuple[Result, str | None]:
        """Evolve until the search ends, which has a reason, or until its finds should be taken out."""
        seeds = int(result.state.table.size)
        while not result.state.full and result.state.found <= 2 * self.most + seeds:
            before, self._before = self._before or max(int(result.state.found), seeds), 0
            if (saved := self.search.checkpoint) is not None:
                figures = (
                    algorithm.capacity,
                    self.least,
                    self.best_short,
                    self.overflowed,
                    self._done,
                    self._waited,
                    before,
                )
                saved.store("known", known)
                saved.entries["evolution"] = list(figures)
                if self._done >= self._most_generations:
                    raise saved.error(f"is beyond generation {self._done}, and {self._most_generations} are asked for")
            generations, spent = int(min(ROUND_GENERATIONS, self._most_generations - self._done)), self.search.seconds
            result = self.search.run(f"from {self._done}", self.key, algorithm, self.data, generations, resume=result)
            found = np.asarray(result.history.progress)
            self._done += len(found)
            self._waited = len(found) - 1 - int(found.argmax()) if found[-1] > before else self._waited + len(found)
            moments = time.perf_counter() - np.linspace(0, self.search.seconds - spent, len(found), False)[::-1]
            for moment, count in zip(moments.tolist(), found.tolist(), strict=True):
                self.mark(moment, count + len(known.units) - seeds)
            if self.search.reason != "generations" or self._done == self._most_generations:
                return result, self.search.reason
            if self.search.must_stop(1):
                return result, "time_limit"
            if patience and self._waited >= patience and result.state.head >= result.state.promising:
                return result, "patience"
        return result, None

    def _harvest(self, known: Known, state: State) -> Known:
        """Return `known` with the table's finds, and bring `finds` and the threshold up to date."""
        seen = Known(*measured_itemsets(state))
        self.best_short = max(self.best_short, int(seen.units[seen.units < self.least].max(initial=0)))
        known = Known(*map(np.concatenate, zip(known, seen.take(seen.units >= self.least), strict=True)))
        known = known.take(distinct_rows(known.words))
        lengths, items = members_on_host(known.words)
        finds = Finds(lengths, self.originals[items].astype(np.int32), known.units, known.support)
        counting = self.wanted.among(finds)
        self.finds = finds.take(counting)
        kept = np.zeros(len(known.units), bool)
        if len(counting) >= self.most:  # from here on only a better itemset is of use, however many tie
            self.overflowed |= len(counting) > self.most
            kept[best := counting[np.argsort(-known.units[counting], kind="stable")[: self.most]]] = True
            self.least = max(self.least, int(known.units[best[-1]]) + (len(counting) > self.most))
        return known.take(kept | (known.units >= self.least))
