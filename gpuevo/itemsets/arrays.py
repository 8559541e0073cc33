"""Many itemsets on the host, as flat arrays."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

BLOCK = 2**12  # itemsets that are worked on at once, so that their items stay in the processor's cache


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return `lengths[i]` consecutive integers from each of `starts`, concatenated."""
    indices = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    indices += np.arange(len(indices))
    return indices


def blocks(count: int) -> list[slice]:
    """Return the slices that cut so many itemsets into blocks. There is one even for none."""
    return [slice(first, first + BLOCK) for first in range(0, count or 1, BLOCK)]


class ItemsetArrays(NamedTuple):
    """Itemsets as flat arrays. The fields are part of the checkpoint format.

    Attributes:
        lengths: The number of items in each.
        items: Their items' numbers, concatenated.
        units: Their utilities, in units of the last decimal.
        support: The number of transactions that hold each.
    """

    lengths: np.ndarray
    items: np.ndarray
    units: np.ndarray
    support: np.ndarray

    @staticmethod
    def empty() -> "ItemsetArrays":
        """Return no itemsets."""
        return ItemsetArrays(*(np.empty(0, dtype) for dtype in (np.int32, np.int32, np.int64, np.int64)))

    @staticmethod
    def unmeasured(lengths: np.ndarray, items: np.ndarray) -> "ItemsetArrays":
        """Return itemsets whose utilities and supports are not known yet, and read as 0."""
        return ItemsetArrays(lengths.astype(np.int32), items.astype(np.int32), *np.zeros((2, len(lengths)), np.int64))

    @property
    def size(self) -> int:
        """The number of itemsets."""
        return len(self.units)

    def starts(self) -> np.ndarray:
        """Return where each itemset starts in `items`."""
        return np.cumsum(self.lengths) - self.lengths

    def owners(self) -> np.ndarray:
        """Return the itemset that each of `items` belongs to."""
        return np.repeat(np.arange(self.size), self.lengths)

    def take(self, indices: np.ndarray) -> "ItemsetArrays":
        """Return the itemsets at `indices`."""
        starts, lengths = self.starts()[indices], self.lengths[indices]
        items = np.concatenate([self.items[ranges(starts[block], lengths[block])] for block in blocks(len(lengths))])
        return ItemsetArrays(lengths, items, self.units[indices], self.support[indices])

    def ranked(self) -> "ItemsetArrays":
        """Return them by falling utility, each with its items in rising order. Ties fall in a fixed order."""
        if not self.size:
            return self
        starts, items, cubes = self.starts(), np.empty(len(self.items), np.int32), np.empty(self.size, np.int64)
        bits = int(self.items.max()).bit_length()
        step = min(BLOCK, 2 ** (31 - bits))  # so that an itemset's number and an item share 32 bits
        for first in range(0, self.size, step):
            lengths, own_starts = self.lengths[first : first + step], starts[first : first + step]
            entries = slice(own_starts[0], own_starts[-1] + lengths[-1])
            keys = np.repeat(np.arange(len(lengths), dtype=np.int32) << bits, lengths) | self.items[entries]
            keys.sort()
            items[entries] = own = (keys & 2**bits - 1).astype(np.int64)
            cubes[first : first + step] = np.add.reduceat(own * own * own, own_starts - own_starts[0])
        return self._replace(items=items).take(_lexicographic_order(-self.units, self.lengths, items[starts], cubes))

    def top(self, count: int) -> "ItemsetArrays":
        """Return the `count` of highest utility, in any order, or all if there are no more."""
        if self.size <= count:
            return self
        last = np.partition(self.units, -count)[-count]
        better, tied = (self.take(np.flatnonzero(kept)) for kept in (self.units > last, self.units == last))
        return concatenate_itemsets([better, tied.ranked().take(np.arange(count - better.size))])

    def without_repeats(self) -> "ItemsetArrays":
        """Return them ranked, with each itemset once."""
        ranked = self.ranked()
        firsts = [np.empty(0, int)]
        for length in np.unique(ranked.lengths):
            indices = np.flatnonzero(ranked.lengths == length)
            keys = ranked.take(indices).items.view(f"V{4 * length}")
            firsts.append(indices[np.unique(keys, return_index=True)[1]])
        return ranked.take(np.sort(np.concatenate(firsts)))


def _lexicographic_order(*keys: np.ndarray) -> np.ndarray:
    """Return the order by the first of `keys`, then by the next. If they fit one integer, one sort does."""
    spans = [int(key.max()) - int(key.min()) + 1 for key in keys]
    if math.prod(spans) >= 2**63:
        return np.lexsort(keys[::-1])
    return np.argsort(np.ravel_multi_index([key - key.min() for key in keys], spans), kind="stable")


def concatenate_itemsets(pieces: Sequence[ItemsetArrays]) -> ItemsetArrays:
    """Return the itemsets of all `pieces`, in their order."""
    return ItemsetArrays(*map(np.concatenate, zip(ItemsetArrays.empty(), *pieces, strict=True)))
