"""What a search is asked for, and what it has found so far."""

import dataclasses
import math
import time
from collections.abc import Callable

import numpy as np

from gpuevo.itemsets.model import Finds, joined


@dataclasses.dataclass(frozen=True)
class Wanted:
    """Which itemsets count, apart from their utility."""

    min_length: int = 1
    max_length: int = 2**31 - 1
    min_support: int = 1
    closed: Callable[[Finds], np.ndarray] | None = None

    def among(self, finds: Finds) -> np.ndarray:
        """Return the places of those that count."""
        fitting = (self.min_length <= finds.lengths) & (finds.lengths <= self.max_length)
        places = np.flatnonzero(fitting & (finds.support >= self.min_support))
        return places[self.closed(finds.take(places))] if self.closed else places


class Collector:
    """Gathers finds. With a `most`, it raises `least`, the threshold, as better ones push the worst out."""

    def __init__(self, least: int, wanted: Wanted, most: float = math.inf) -> None:
        self.least, self.wanted, self.most = least, wanted, most
        self.count = 0
        self.entries = 0  # items in all the itemsets ever taken
        self.timeline: list[tuple[float, int]] = []  # clock readings, and the count at each
        self._units: list[np.ndarray] = []
        self._pieces: list[Callable[[], Finds]] = []

    def add(self, units: np.ndarray, entries: int, decode: Callable[[], Finds]) -> None:
        """Take itemsets worth `units`, of `entries` items in all. They are decoded only when that is needed."""
        if self.wanted != Wanted():
            finds = decode()
            finds = finds.take(self.wanted.among(finds))
            units, entries, decode = finds.units, len(finds.items), lambda: finds
        if len(units):
            self._units.append(units)
            self._pieces.append(decode)
            self.count, self.entries = self.count + len(units), self.entries + entries
        if self.count > 1.5 * self.most:
            finds = self.finds()
            self._units, self._pieces, self.count = [finds.units], [lambda: finds], len(finds.units)
            self.least = max(self.least, int(finds.units.min()))
            if self.count > 1.25 * self.most:  # ties without end: only a better itemset is of use now
                finds = finds.ranked().take(np.arange(int(self.most)))
                self._units, self.count = [finds.units], len(finds.units)
                self.least = max(self.least, int(finds.units.min()) + 1)
        self.timeline.append((time.perf_counter(), int(min(self.count, self.most))))

    def finds(self) -> Finds:
        """Return the finds: the `most` best, and any that tie with the last of them."""
        finds = joined([decode() for decode in self._pieces])
        if len(finds.units) <= self.most:
            return finds
        return finds.take(np.flatnonzero(finds.units >= np.partition(finds.units, -int(self.most))[-int(self.most)]))
