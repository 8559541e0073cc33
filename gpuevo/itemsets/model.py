"""Mined itemsets, on the host."""

import dataclasses
import importlib
import itertools
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from gpuevo.itemsets.transactions import Transactions, as_utility, shown_utility
from gpuevo.text import format_text

SHOWN = 20


class Schema(NamedTuple):
    """Item i on the device is item `originals[i]` of `transactions`."""

    transactions: Transactions
    originals: np.ndarray
    signature: int
    least: int

    @property
    def min_utility(self) -> Any:
        return Decimal(self.least).scaleb(-self.transactions.decimals)


class Finds(NamedTuple):
    """Itemsets end to end, with their utilities in whole units."""

    lengths: np.ndarray
    items: np.ndarray
    units: np.ndarray
    support: np.ndarray

    def take(self, places: np.ndarray) -> "Finds":
        lengths = self.lengths[places]
        shifts = (np.cumsum(self.lengths) - self.lengths)[places] - (np.cumsum(lengths) - lengths)
        entries = np.repeat(shifts, lengths)
        entries += np.arange(len(entries))
        return Finds(lengths, self.items[entries], self.units[places], self.support[places])

    def ranked(self) -> "Finds":
        """Return them best first, each with its items in rising order. Ties fall in a fixed order."""
        keys = np.repeat(np.arange(len(self.lengths)) << 32, self.lengths) | self.items
        keys.sort()
        items = keys.astype(np.int32)
        starts = np.cumsum(self.lengths) - self.lengths
        ties = [items[starts], np.add.reduceat(items.astype(np.int64) ** 3, starts)] if len(starts) else []
        return self._replace(items=items).take(np.lexsort((*ties[::-1], self.lengths, -self.units)))


def joined(pieces: Sequence[Finds]) -> Finds:
    nothing = Finds(*(np.empty(0, kind) for kind in (np.int32, np.int32, np.int64, np.int64)))
    return Finds(*map(np.concatenate, zip(nothing, *pieces, strict=True)))


@dataclasses.dataclass(frozen=True, eq=False)
class Itemsets:
    """High-utility itemsets, best first. Iterating gives `(itemset, utility, support)`.

    Attributes:
        complete: Whether it is proved that no itemset is missing.
        note: How they were found, or why the search ended, in words.
        best_utility: The highest utility seen, even if no itemset reached the threshold.
        timeline: `(moments, 2)`: seconds of searching, and the number found by then.
    """

    finds: Finds
    names: Sequence[Any]
    ids: Sequence[int] | None
    decimals: int
    complete: bool
    note: str
    best_utility: int | float
    timeline: np.ndarray

    @staticmethod
    def of(finds: Finds, source: Transactions, complete: bool, note: str, best: int, timeline: Any = ()) -> "Itemsets":
        """Return a search's `finds` in order, under the names of their `source`. For algorithms' `decode`."""
        best = int(finds.units.max()) if len(finds.units) else best
        moments = np.reshape(timeline, (-1, 2))
        utility = as_utility(best, source.decimals)
        return Itemsets(finds.ranked(), source.names, source.ids, source.decimals, complete, note, utility, moments)

    def __len__(self) -> int:
        return len(self.finds.units)

    def __iter__(self) -> Iterator[tuple[tuple[Any, ...], int | float, int]]:
        utilities = as_utility(self.finds.units, self.decimals).tolist()
        return zip(self.itemsets(), utilities, self.finds.support.tolist(), strict=True)

    def itemsets(self, labels: Sequence[Any] | None = None) -> Iterator[tuple[Any, ...]]:
        """Yield each itemset as a tuple of its items' names, or of other `labels` for them."""
        names = np.fromiter(self.names if labels is None else labels, object, len(self.names))
        starts = np.append(0, np.cumsum(self.finds.lengths))
        for first in range(0, len(self), 2**14):
            bounds = starts[first : first + 2**14 + 1]
            flat = tuple(names[self.finds.items[bounds[0] : bounds[-1]]].tolist())
            yield from (flat[start:stop] for start, stop in itertools.pairwise((bounds - bounds[0]).tolist()))

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with the columns itemset (a tuple), utility and support."""
        columns = {
            "itemset": np.fromiter(self.itemsets(), object, len(self)),
            "utility": as_utility(self.finds.units, self.decimals),
            "support": self.finds.support,
        }
        return importlib.import_module("pandas").DataFrame(columns)  # loaded only here, as is matplotlib below

    def plot(self, ax: Any = None) -> Any:
        """Plot the number of finds over time, and return the axes."""
        if not len(self.timeline):
            raise ValueError("only mine_itemsets keeps a timeline; for a run of evolve, plot history.progress")
        ax = (
            ax or importlib.import_module("matplotlib.pyplot").figure(figsize=(6, 3.6), layout="constrained").subplots()
        )
        ax.step(*self.timeline.T, where="post")
        ax.set(xlabel="seconds", ylabel="itemsets found", title="complete" if self.complete else "may be incomplete")
        return ax

    def summary(self) -> str:
        """Say how many there are, and whether that is all."""
        text = f"{len(self):,} itemset{'' if len(self) == 1 else 's'}. "
        text += f"Complete: {self.note}." if self.complete else f"May be incomplete: {self.note}."
        return text if len(self) else f"{text} The best utility seen is {self.best_utility:,}."

    def table(self, most: int = SHOWN) -> str:
        """Return the summary, and the `most` best itemsets as a table."""
        rows = [("utility", "support", "itemset")] + [
            (shown_utility(units, self.decimals, ","), f"{support:,}", ", ".join(map(format_text, itemset)))
            for units, support, itemset in zip(
                self.finds.units[:most], self.finds.support, self.itemsets(), strict=False
            )
        ]
        widths = [max(len(row[column]) for row in rows) for column in (0, 1)]
        lines = [f"{utility:>{widths[0]}}  {support:>{widths[1]}}  {items}" for utility, support, items in rows]
        rest = [f"and {len(self) - most:,} more"] if len(self) > most else []
        return "\n".join([self.summary(), *(["", *lines] if len(rows) > 1 else []), *rest])

    def __repr__(self) -> str:
        return self.table()
