"""Mined itemsets, on the host."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpuevo.engine.checks import UNLIMITED, check_real, check_whole
from gpuevo.itemsets import measures as measuring
from gpuevo.itemsets.arrays import ItemsetArrays
from gpuevo.itemsets.deferred import DeferredItemsets, RankedWhenRead
from gpuevo.itemsets.index import CoverIndex
from gpuevo.itemsets.naming import format_itemset, item_labels
from gpuevo.itemsets.transactions import Transactions, TransactionsLike, as_transactions
from gpuevo.itemsets.units import as_utility, format_utility
from gpuevo.text import format_columns, format_count

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SHOWN_ITEMSETS = 20  # a table that fits a terminal
CHECKED_ITEMSETS = 20  # whose utilities and supports show whether transactions are the mined ones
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
        descriptions: What each item is in words, if the transactions said so.
        transactions: Those that were mined. A saved file does not hold them.
        saved_measures: What a saved file holds in their place, if it has up to 10,000 itemsets.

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
    descriptions: Sequence[str] | None = None
    transactions: Transactions | None = None
    saved_measures: measuring.Measures | None = None

    @staticmethod
    def of(
        finds: ItemsetArrays | DeferredItemsets,
        source: Transactions,
        complete: bool,
        note: str,
        best: int,
        timeline: ArrayLike = (),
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
        labels = source.names, source.ids, source.decimals
        held: Any = finds if isinstance(finds, DeferredItemsets) else finds.ranked()
        return Itemsets(held, *labels, complete, note, utility, moments, source.descriptions, source)

    def __len__(self) -> int:
        return vars(self)["finds"].size

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"finds": self.finds}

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
        return _as_tuples(self.finds, self.names if labels is None else labels)

    def head(self, count: int) -> "Itemsets":
        """Take the best itemsets.

        Args:
            count: How many.

        Returns:
            Those itemsets, with the same `note`. They are not `complete` if any is left out.
        """
        rows = np.arange(min(check_whole("count", count), len(self)))
        saved = self.saved_measures and measuring.Measures(*(each[rows] for each in self.saved_measures))
        complete = self.complete and len(rows) == len(self)
        held = vars(self)["finds"]
        best = held.top(len(rows)).ranked() if isinstance(held, DeferredItemsets) else held.take(rows)
        return dataclasses.replace(self, finds=best, complete=complete, saved_measures=saved)

    def with_transactions(self, transactions: TransactionsLike) -> "Itemsets":
        """Give loaded itemsets back the transactions that they were mined in, which their rules and measures need.

        Args:
            transactions: What `mine_itemsets` was given.

        Returns:
            The same itemsets.
        """
        transactions, sample = as_transactions(transactions), self.head(CHECKED_ITEMSETS)
        if (list(transactions.names), transactions.decimals) == (list(self.names), self.decimals):
            measured = CoverIndex(transactions).measured(list(map(np.array, sample.itemsets(range(len(self.names))))))
            if all(map(np.array_equal, measured, sample.finds)):
                return dataclasses.replace(self, transactions=transactions)
        raise ValueError("these are not the transactions that the itemsets were mined in")

    def require_transactions(self) -> Transactions:
        """Get the transactions that were mined, or say how to supply them.

        Returns:
            The transactions.
        """
        if self.transactions is None:
            raise ValueError(
                "these itemsets do not hold their transactions, as after loading; call with_transactions(...) first"
            )
        return self.transactions

    @property
    def has_measures(self) -> bool:
        """Whether `measures` can be given: there are transactions, or the saved file held them."""
        return self.transactions is not None or self.saved_measures is not None

    def measures(self) -> measuring.Measures:
        """Measure how strongly the items go together.

        Returns:
            The arrays `lift`, `bond` and `utility_share`, with a number for each itemset.
        """
        return self.saved_measures or measuring.measures(CoverIndex(self.require_transactions()), self.finds)

    def to_frame(self, measures: bool = False) -> "pd.DataFrame":
        """Convert to a pandas DataFrame.

        Args:
            measures: Whether to add the columns lift (support, over that of independent items), bond (support, over
                the transactions with any of the items) and utility_share (utility, over that of all transactions).

        Returns:
            A row for each itemset, with the columns itemset (a tuple), utility and support; and last, if the items
            have descriptions, those as names.

        Examples:
            >>> import gpuevo
            >>> baskets = [["tea", "scone"], ["tea", "scone"], ["tea"], ["jam"]]
            >>> gpuevo.mine_itemsets(baskets, top_k=1).to_frame(measures=True).round(2)
                    itemset  utility  support  lift  bond  utility_share
            0  (scone, tea)        4        2  1.33  0.67           0.67
        """
        import pandas as pd

        columns = {
            "itemset": _tuple_column(self.finds, self.names),
            "utility": as_utility(self.finds.units, self.decimals),
            "support": self.finds.support,
            **(self.measures()._asdict() if measures else {}),
            **({} if self.descriptions is None else {"names": _tuple_column(self.finds, self.descriptions)}),
        }
        return pd.DataFrame(columns)

    def association_rules(self, min_confidence: float = 0.0, max_consequent: int | None = None) -> "pd.DataFrame":
        """Part each itemset in two, in every way, and say how often one part brings the other.

        Args:
            min_confidence: Leave out the rules below this.
            max_consequent: The most items in a consequent. An itemset of n items has `2**n - 2` rules in all.

        Returns:
            A row for each rule, with the best itemset's first: antecedent, consequent, support (the number of
            transactions with both), confidence (that, over those with the antecedent), lift (confidence, over the
            share of all transactions with the consequent) and the itemset's utility. If the items have descriptions,
            antecedent_names and consequent_names follow.

        Examples:
            >>> import gpuevo
            >>> baskets = [["tea", "scone"], ["tea", "scone"], ["tea"], ["jam"]]
            >>> gpuevo.mine_itemsets(baskets, top_k=1).association_rules().round(2)
              antecedent consequent  support  confidence  lift  utility
            0   (scone,)     (tea,)        2        1.00  1.33        4
            1     (tea,)   (scone,)        2        0.67  1.33        4
        """
        import pandas as pd

        least = check_real("min_confidence", min_confidence, high=1)
        longest = UNLIMITED if max_consequent is None else check_whole("max_consequent", max_consequent, 1)
        rules = measuring.association_rules(CoverIndex(self.require_transactions()), self.finds, longest)
        sides = {"antecedent": rules.antecedents, "consequent": rules.consequents}
        columns = {name: _tuple_column(side, self.names) for name, side in sides.items()} | {
            "support": self.finds.support[rules.itemset],
            "confidence": rules.confidence,
            "lift": rules.lift,
            "utility": as_utility(self.finds.units[rules.itemset], self.decimals),
        }
        if self.descriptions is not None:
            columns |= {f"{name}_names": _tuple_column(side, self.descriptions) for name, side in sides.items()}
        return pd.DataFrame(columns)[rules.confidence >= least].reset_index(drop=True)

    def plot_best(self, most: int = SHOWN_ITEMSETS, figure: "Figure | None" = None) -> "Figure":
        """Plot the best itemsets' utility and lift, above a matrix of the items that they share.

        Args:
            most: How many to show.
            figure: An empty matplotlib figure to draw on, which is resized; by default a new one.

        Returns:
            The figure.
        """
        if not len(best := self.head(check_whole("most", most, 1))):
            raise ValueError("there is no itemset to plot")
        from gpuevo.itemsets import plotting

        utility, lift = as_utility(best.finds.units, self.decimals), best.measures().lift
        labels = item_labels(self.names, self.descriptions)
        return plotting.plot_best(best.finds, utility, lift, labels, figure or plotting.new_figure())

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
        text = f"{format_count(len(self), 'itemset')}. "
        text += f"Complete: {self.note}." if self.complete else f"May be incomplete: {self.note}."
        return text if len(self) else f"{text} The best utility seen is {self.best_utility:,}."

    def table(self, most: int = SHOWN_ITEMSETS, lift: bool = False, width: int | None = None) -> str:
        """Format the best itemsets as text.

        Args:
            most: How many to show.
            lift: Whether to show their lift too.
            width: If an itemset takes more characters than this, only its first items are named.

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
        shown, labels = self.head(min(most, len(self))), item_labels(self.names, self.descriptions)
        columns = {
            "utility": [format_utility(units, self.decimals, ",") for units in shown.finds.units],
            "support": [f"{support:,}" for support in shown.finds.support],
            **({"lift": list(map(_format_lift, shown.measures().lift))} if lift else {}),
            "itemset": [format_itemset(each, width) for each in shown.itemsets(labels)],
        }
        lines = [self.summary(), "", *format_columns(columns.items())] if len(shown) else [self.summary()]
        if len(self) > most:
            lines.append(f"and {len(self) - most:,} more")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.table()


Itemsets.finds = RankedWhenRead("finds")  # type: ignore[assignment, misc]


def _as_tuples(itemsets: ItemsetArrays, labels: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    names, starts = np.fromiter(labels, object, len(labels)), np.append(0, np.cumsum(itemsets.lengths))
    for first in range(0, itemsets.size, CONVERTED_AT_ONCE):
        bounds = starts[first : first + CONVERTED_AT_ONCE + 1]
        flat = tuple(names[itemsets.items[bounds[0] : bounds[-1]]].tolist())
        yield from (flat[start:stop] for start, stop in itertools.pairwise((bounds - bounds[0]).tolist()))


def _tuple_column(itemsets: ItemsetArrays, labels: Sequence[Any]) -> np.ndarray:
    return np.fromiter(_as_tuples(itemsets, labels), object, itemsets.size)


def _format_lift(lift: float) -> str:
    """Return a lift to three digits or as a whole number. A long itemset's may need an exponent, or pass any float."""
    if lift < 1e6:
        return f"{lift:,.{2 if lift < 10 else 1 if lift < 100 else 0}f}"
    return f"{lift:.0e}" if lift < math.inf else ">1e+308"
