"""Collecting the itemsets of an exact search, and raising the threshold of a search for the top k."""

import time

from gpuevo.itemsets.arrays import ItemsetArrays
from gpuevo.itemsets.constraints import Constraints
from gpuevo.itemsets.deferred import ALL, DeferredItemsets, Packed

STEP_ENTRIES = 2**12  # a step takes about as long as so many entries do, however small its batch
TRIM_AT = 1.5  # times `top_k`: trimming copies all that stays, so it waits until it drops a good share


class Collector:
    """Collects the itemsets that satisfy `constraints`. With a `top_k`, it keeps the best, and raises the threshold.

    Attributes:
        threshold: The utility that a further itemset must reach, in units of the last decimal.
        count: The number of itemsets held.
        total_length: The items in all the itemsets ever added.
        work: The time spent on it, without a clock: as the entries that the host would search in that time.
        is_full: Whether it has dropped any, since `top_k` were better.
        timeline: Clock readings, and the count at each.
    """

    def __init__(self, threshold: int, constraints: Constraints, top_k: int | None = None) -> None:
        self.threshold, self.constraints, self.top_k = threshold, constraints, top_k
        self.count = self.total_length = self.work = 0
        self.is_full = False
        self.timeline: list[tuple[float, int]] = []
        self._pieces: list[Packed] = []

    def add(self, itemsets: ItemsetArrays) -> None:
        """Add itemsets that reach the threshold."""
        self.add_packed(Packed.of(itemsets), len(itemsets.items))

    def add_packed(self, piece: Packed, total_length: int) -> None:
        """Add itemsets of `total_length` items in all. They are decoded only when they are needed."""
        if len(piece.units) and not self.constraints.allow_all:
            decoded = piece.decode(ALL)
            allowed = decoded.take(self.constraints.satisfying(decoded))
            piece, total_length = Packed.of(allowed), len(allowed.items)
        self._hold([piece], total_length)

    def take_over(self, other: "Collector") -> None:
        """Add all that `other` holds, which has the same constraints and `top_k`, and no lower a threshold."""
        self.threshold, self.is_full = max(self.threshold, other.threshold), self.is_full or other.is_full
        self._hold(other._pieces, other.total_length)

    def deferred(self) -> DeferredItemsets:
        """Return the itemsets that it holds. None is missing that reaches `threshold`."""
        return DeferredItemsets(self._pieces)

    def itemsets(self) -> ItemsetArrays:
        """Return the same, decoded."""
        return self.deferred().decoded()

    def _hold(self, pieces: list[Packed], total_length: int) -> None:
        if count := sum(len(piece.units) for piece in pieces):
            self._pieces += pieces
            self.count, self.total_length = self.count + count, self.total_length + total_length
        if self.top_k is not None and self.count > TRIM_AT * self.top_k:
            self._trim(self.top_k)
        self.timeline.append((time.perf_counter(), min(self.count, self.top_k or self.count)))

    def _trim(self, top_k: int) -> None:
        best = self.deferred().top(top_k)
        self.threshold = max(self.threshold, int(best.units.min()) + 1)  # only a better one is of use, however many tie
        self._pieces, self.count, self.is_full = [Packed.of(best)], best.size, True
