"""Mined itemsets, on the host."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpuevo.itemsets.transactions import Transactions, as_utility, format_utility
from gpuevo.text import format_text

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

SHOWN_ITEMSETS = 20  # a table that fits a terminal
CONVERTED_AT_ONCE = 2**14  # itemsets that become tuples, so that iterating over millions takes little memory


class Schema(NamedTuple):
    """What is needed to decode a state.

    Attributes:
        transactions: The transactions that were prepared, which name the items.
        originals: Item i on the device is item `originals[i]` of `transactions`.
        signature: The checksum of the prepared data.
        least: The threshold, in units of the last decimal.
    """

    transactions: Transactions
    originals: np.ndarray
    signature: int
    least: int

    @property
    def min_utility(self) -> Decimal:
        """The threshold, in the user's own unit."""
        return Decimal(self.least).scaleb(-self.transactions.decimals)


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

    @property
    def size(self) -> int:
        """The number of itemsets."""
        return len(self.units)

    def take(self, indices: np.ndarray) -> "ItemsetArrays":
        """Return the itemsets at `indices`."""
        lengths = self.lengths[indices]
        shifts = (np.cumsum(self.lengths) - self.lengths)[indices] - (np.cumsum(lengths) - lengths)
        entries = np.repeat(shifts, lengths)
        entries += np.arange(len(entries))
        return ItemsetArrays(lengths, self.items[entries], self.units[indices], self.support[indices])

    def ranked(self) -> "ItemsetArrays":
        """Return them by falling utility, each with its items in rising order. Ties fall in a fixed order."""
        keys = np.repeat(np.arange(self.size) << 32, self.lengths) | self.items
        keys.sort()
        items = keys.astype(np.int32)
        starts = np.cumsum(self.lengths) - self.lengths
        tie_breakers = [np.add.reduceat(items.astype(np.int64) ** 3, starts), items[starts]] if self.size else []
        return self._replace(items=items).take(np.lexsort((*tie_breakers, self.lengths, -self.units)))

    def top(self, count: int) -> "ItemsetArrays":
        """Return the `count` of highest utility, or all if there are no more."""
        return self if self.size <= count else self.ranked().take(np.arange(count))


def concatenate_itemsets(pieces: Sequence[ItemsetArrays]) -> ItemsetArrays:
    """Return the itemsets of all `pieces`, in their order."""
    return ItemsetArrays(*map(np.concatenate, zip(ItemsetArrays.empty(), *pieces, strict=True)))


Finds = ItemsetArrays  # its name in pickles


@dataclasses.dataclass(frozen=True, eq=False)
class Itemsets:
    """High-utility itemsets, best first. Iterating gives `(itemset, utility, support)`.

    Attributes:
        finds: The itemsets as flat arrays: `lengths`, `items`, `units` and `support`.
        names: What each item is called.
        ids: What each item is called in SPMF's format, if the transactions came from such a file.
        decimals: `finds.units` are utilities times `10 ** decimals`.
        complete: Whether it is proved that no itemset is missing.
        note: How they were found, or why the search ended, in words.
        best_utility: The highest utility seen, even if no itemset reached the threshold.
        timeline: `(moments, 2)`: seconds of searching, and the number found by then.

    Examples:
        >>> import gpuevo
        >>> baskets = [{"tea": 4, "milk": 2}, {"tea": 8, "milk": 3, "cake": 5}]
        >>> list(gpuevo.mine_itemsets(baskets, top_k=2))
        [(('milk', 'tea'), 17, 2), (('cake', 'milk', 'tea'), 16, 1)]
    """

    finds: ItemsetArrays
    names: Sequence[Any]
    ids: Sequence[int] | None
    decimals: int
    complete: bool
    note: str
    best_utility: int | float
    timeline: np.ndarray

    @staticmethod
    def of(
        finds: ItemsetArrays, source: Transactions, complete: bool, note: str, best: int, timeline: ArrayLike = ()
    ) -> "Itemsets":
        """Rank and name the itemsets that a search found. For algorithms' `decode`.

        Args:
            finds: The itemsets, in any order.
            source: The transactions, which name the items.
            complete: Whether it is proved that no itemset is missing.
            note: How they were found, or why the search ended.
            best: The highest utility seen, in units of the last decimal. It is used only if there is no itemset.
            timeline: Pairs of seconds, and the number found by then.

        Returns:
            The itemsets, best first.
        """
        utility = as_utility(int(finds.units.max()) if finds.size else best, source.decimals)
        moments = np.reshape(timeline, (-1, 2))
        return Itemsets(finds.ranked(), source.names, source.ids, source.decimals, complete, note, utility, moments)

    def __len__(self) -> int:
        return self.finds.size

    def __iter__(self) -> Iterator[tuple[tuple[Any, ...], int | float, int]]:
        utilities = as_utility(self.finds.units, self.decimals).tolist()
        return zip(self.itemsets(), utilities, self.finds.support.tolist(), strict=True)

    def itemsets(self, labels: Sequence[Any] | None = None) -> Iterator[tuple[Any, ...]]:
        """Iterate over the itemsets alone, best first.

        Args:
            labels: A label for each item, to use instead of its name.

        Yields:
            Each itemset, as a tuple of names or labels.
        """
        names = np.fromiter(self.names if labels is None else labels, object, len(self.names))
        starts = np.append(0, np.cumsum(self.finds.lengths))
        for first in range(0, len(self), CONVERTED_AT_ONCE):
            bounds = starts[first : first + CONVERTED_AT_ONCE + 1]
            flat = tuple(names[self.finds.items[bounds[0] : bounds[-1]]].tolist())
            yield from (flat[start:stop] for start, stop in itertools.pairwise((bounds - bounds[0]).tolist()))

    def to_frame(self) -> "pd.DataFrame":
        """Convert to a pandas DataFrame.

        Returns:
            A row for each itemset, with the columns itemset (a tuple), utility and support.
        """
        import pandas as pd

        columns = {
            "itemset": np.fromiter(self.itemsets(), object, len(self)),
            "utility": as_utility(self.finds.units, self.decimals),
            "support": self.finds.support,
        }
        return pd.DataFrame(columns)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the number of itemsets found over time.

        Args:
            ax: The matplotlib axes to draw on; by default those of a new figure.

        Returns:
            The axes.
        """
        if not len(self.timeline):
            raise ValueError("only mine_itemsets keeps a timeline; for a run of evolve, plot history.progress")
        from gpuevo.itemsets.plotting import plot_timeline

        return plot_timeline(self.timeline, self.complete, ax)

    def summary(self) -> str:
        """Summarise the search.

        Returns:
            One line that says how many itemsets there are, and whether that is all.
        """
        text = f"{len(self):,} itemset{'' if len(self) == 1 else 's'}. "
        text += f"Complete: {self.note}." if self.complete else f"May be incomplete: {self.note}."
        return text if len(self) else f"{text} The best utility seen is {self.best_utility:,}."

    def table(self, most: int = SHOWN_ITEMSETS) -> str:
        """Format the best itemsets as text.

        Args:
            most: How many to show.

        Returns:
            The summary, and a table of utility, support and items.

        Examples:
            >>> import gpuevo
            >>> baskets = [{"tea": 4, "milk": 2}, {"tea": 8, "milk": 3, "cake": 5}]
            >>> print(gpuevo.mine_itemsets(baskets, min_utility=12).table(1))
            4 itemsets. Complete: exact search proved that none is missing.
            <BLANKLINE>
            utility  support  itemset
                 17        2  milk, tea
            and 3 more
        """
        rows = [("utility", "support", "itemset")] + [
            (format_utility(units, self.decimals, ","), f"{support:,}", ", ".join(map(format_text, itemset)))
            for units, support, itemset in zip(
                self.finds.units[:most], self.finds.support, self.itemsets(), strict=False
            )
        ]
        utility_width, support_width = (max(len(row[column]) for row in rows) for column in (0, 1))
        lines = [self.summary()]
        if len(rows) > 1:
            lines.append("")
            lines += [
                f"{utility:>{utility_width}}  {support:>{support_width}}  {items}" for utility, support, items in rows
            ]
        if len(self) > most:
            lines.append(f"and {len(self) - most:,} more")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.table()
