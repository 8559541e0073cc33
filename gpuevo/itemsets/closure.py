"""Which itemsets are closed: those that no item can be added to without losing a transaction."""

import numpy as np

from gpuevo.engine.sizes import ceil_div
from gpuevo.itemsets.model import Finds
from gpuevo.itemsets.transactions import Transactions

BLOCK_WORDS = 2**20


class Closure:
    """A test of closedness, on bitmaps that are made for each item when it is first met."""

    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions
        self._starts = np.searchsorted(transactions.rows, np.arange(len(transactions) + 1))
        self._by_item = np.argsort(transactions.items, kind="stable")
        self._support = np.bincount(transactions.items, minlength=len(transactions.names))
        self._item_starts = np.append(0, np.cumsum(self._support))
        self._words = ceil_div(len(transactions), 64)

    def __call__(self, finds: Finds) -> np.ndarray:
        step = max(BLOCK_WORDS // self._words // 8, 1)
        blocks = (
            finds.take(np.arange(at, min(at + step, len(finds.units)))) for at in range(0, len(finds.units), step)
        )
        return np.concatenate([np.empty(0, bool), *map(self._closed, blocks)])

    def _bitmaps(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the bitmaps of the different `items`, and each one's place among them."""
        distinct, places = np.unique(items, return_inverse=True)
        bits = np.zeros((len(distinct), 64 * self._words), bool)
        for row, item in zip(bits, distinct, strict=True):
            row[self._transactions.rows[self._by_item[self._item_starts[item] : self._item_starts[item + 1]]]] = True
        return np.packbits(bits, axis=1, bitorder="little").view("<u8"), places

    def _closed(self, finds: Finds) -> np.ndarray:
        bitmaps, places = self._bitmaps(finds.items)
        covers = np.bitwise_and.reduceat(bitmaps[places], np.cumsum(finds.lengths) - finds.lengths)
        # An item in all of an itemset's transactions is in its first, so only that one's items are tried.
        word = (covers != 0).argmax(axis=1)
        bits = covers[np.arange(len(covers)), word]
        first = 64 * word + np.bitwise_count(~bits & (bits - np.uint64(1)))
        sizes = self._starts[first + 1] - self._starts[first]
        owners = np.repeat(np.arange(len(covers)), sizes)
        tried = self._transactions.items[
            np.arange(len(owners)) + (self._starts[first] - np.cumsum(sizes) + sizes)[owners]
        ]
        frequent = self._support[tried] >= finds.support[owners]
        owners, (bitmaps, places) = owners[frequent], self._bitmaps(tried[frequent])
        in_all = ~(covers[owners] & ~bitmaps[places]).any(axis=1)
        return np.bincount(owners[in_all], minlength=len(covers)) == finds.lengths
