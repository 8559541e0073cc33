"""Constraints on itemsets other than utility: length, support and closedness."""

import dataclasses

import numpy as np

from gpuevo.engine.checks import UNLIMITED
from gpuevo.engine.sizes import ceil_div
from gpuevo.itemsets.model import ItemsetArrays
from gpuevo.itemsets.transactions import Transactions

COVER_WORDS = 2**17  # of the covers tested at a time; the temporaries have a cover for each of their items


class ClosednessTest:
    """Tests whether itemsets are closed: no item can be added to one without losing a transaction."""

    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions
        self._starts = np.searchsorted(transactions.rows, np.arange(len(transactions) + 1))
        self._by_item = np.argsort(transactions.items, kind="stable")
        self._support = np.bincount(transactions.items, minlength=len(transactions.names))
        self._item_starts = np.append(0, np.cumsum(self._support))
        self._words = ceil_div(len(transactions), 64)

    def __call__(self, itemsets: ItemsetArrays) -> np.ndarray:
        """Return a boolean for each of `itemsets`."""
        step, count = max(COVER_WORDS // self._words, 1), itemsets.size
        blocks = (itemsets.take(np.arange(first, min(first + step, count))) for first in range(0, count, step))
        return np.concatenate([np.empty(0, bool), *map(self._closed, blocks)])

    def _bitmaps(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the transaction bitmaps of the distinct `items`, and each item's index among them."""
        distinct, indices = np.unique(items, return_inverse=True)
        bits = np.zeros((len(distinct), 64 * self._words), bool)
        for row, item in zip(bits, distinct, strict=True):
            row[self._transactions.rows[self._by_item[self._item_starts[item] : self._item_starts[item + 1]]]] = True
        return np.packbits(bits, axis=1, bitorder="little").view("<u8"), indices

    def _closed(self, itemsets: ItemsetArrays) -> np.ndarray:
        bitmaps, indices = self._bitmaps(itemsets.items)
        covers = np.bitwise_and.reduceat(bitmaps[indices], np.cumsum(itemsets.lengths) - itemsets.lengths)
        # An item in all of an itemset's transactions is in its first, so only that one's items are candidates.
        word = (covers != 0).argmax(axis=1)
        bits = covers[np.arange(len(covers)), word]
        first = 64 * word + np.bitwise_count(~bits & (bits - np.uint64(1)))
        sizes = self._starts[first + 1] - self._starts[first]
        owners = np.repeat(np.arange(len(covers)), sizes)
        candidates = self._transactions.items[
            np.arange(len(owners)) + (self._starts[first] - np.cumsum(sizes) + sizes)[owners]
        ]
        frequent = self._support[candidates] >= itemsets.support[owners]
        owners, (bitmaps, indices) = owners[frequent], self._bitmaps(candidates[frequent])
        in_closure = ~(covers[owners] & ~bitmaps[indices]).any(axis=1)
        return np.bincount(owners[in_closure], minlength=len(covers)) == itemsets.lengths


@dataclasses.dataclass(frozen=True)
class Constraints:
    """What an itemset must satisfy to be reported, apart from reaching the threshold."""

    min_length: int = 1
    max_length: int = UNLIMITED
    min_support: int = 1
    closed: ClosednessTest | None = None

    @property
    def allow_all(self) -> bool:
        """Whether every itemset that occurs satisfies them."""
        return self == Constraints()

    def satisfying(self, itemsets: ItemsetArrays) -> np.ndarray:
        """Return the indices of the `itemsets` that satisfy them."""
        length_fits = (self.min_length <= itemsets.lengths) & (itemsets.lengths <= self.max_length)
        indices = np.flatnonzero(length_fits & (itemsets.support >= self.min_support))
        return indices[self.closed(itemsets.take(indices))] if self.closed else indices
