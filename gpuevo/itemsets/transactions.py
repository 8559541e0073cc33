"""Transactions on the host, with utilities as whole numbers so that every sum is exact."""

import dataclasses
import itertools
import math
import numbers
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from gpuevo.itemsets.units import LARGEST_TOTAL, as_utility, check_total, format_utility, sum_by_group, whole_units
from gpuevo.itemsets.wide import NO_ITEM, ORDER_LINES_ADVICE, wide_entries
from gpuevo.tables.frames import Factors, argsort_values, factorize
from gpuevo.text import format_count

MIN_PIVOT_ENTRIES = 200  # from here on, that most entries are zeros shows a pivot even if some are absent


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Transactions:
    """A utility database. Entry e says that transaction `rows[e]` holds item `items[e]`, worth `units[e]`.

    Entries are sorted by transaction and then by item, and none repeats. Make one with `read_transactions`,
    `Transactions.from_dicts` or `Transactions.from_lists`.

    Attributes:
        rows: Each entry's transaction.
        items: Each entry's item, as an index into `names`.
        units: Each entry's utility times `10 ** decimals`.
        length: The number of transactions.
        names: What each item is called.
        decimals: The decimal digits that utilities have.
        ids: What each item is called in SPMF's format, if the transactions came from such a file.
        descriptions: What each item is in words, if `read_transactions` was given a column of them as `name`.
        groups: Each transaction's period or shop, if it was given a column as `by`.
    """

    rows: np.ndarray
    items: np.ndarray
    units: np.ndarray
    length: int
    names: Sequence[Any]
    decimals: int = 0
    ids: Sequence[int] | None = None
    descriptions: Sequence[str] | None = None
    groups: Factors | None = None

    @staticmethod
    def from_dicts(transactions: Iterable[Mapping[Any, float]]) -> "Transactions":
        """Make transactions from dicts.

        Args:
            transactions: A dict from item to utility for each transaction.

        Returns:
            The transactions, with their items in sorted order.

        Examples:
            >>> from gpuevo.itemsets import Transactions
            >>> Transactions.from_dicts([{"tea": 4, "milk": 1.5}, {"tea": 2}])
            2 transactions, 2 items, total utility 7.5
        """
        given = list(transactions)
        if not all(isinstance(each, Mapping) for each in given):
            raise ValueError("each transaction must be a dict from item to utility")
        rows, items, names = _numbered(given)
        units, decimals = whole_units([value for each in given for value in each.values()], "a utility")
        made = from_entries(rows, items, units, len(given), names, decimals)
        if len(units) == len(given) * len(names) and (keys := list(filter(NO_ITEM.fullmatch, map(str, names)))):
            warnings.warn(
                f"{keys[0]!r} is in every dict, and is taken for an item; {ORDER_LINES_ADVICE} in read_transactions",
                stacklevel=2,
            )
        elif looks_like_a_pivot(made):
            warnings.warn(
                f"{PIVOT_WARNING} give the pivot itself, or Transactions.from_dicts(...).without_zeros()", stacklevel=2
            )
        return made

    @staticmethod
    def from_lists(baskets: Iterable[Collection[Any]]) -> "Transactions":
        """Make transactions from lists of items. An item's utility is the number of times that it is in the list.

        Args:
            baskets: A list, tuple or set of items for each transaction. `None`, NaN and `""` are padding.

        Returns:
            The transactions, with their items in sorted order.

        Examples:
            >>> from gpuevo.itemsets import Transactions
            >>> Transactions.from_lists([["tea", "scone"], ["tea", "tea", None]])
            2 transactions, 2 items, total utility 4
        """
        given = list(baskets)
        if any(isinstance(each, str | bytes | Mapping) or not isinstance(each, Collection) for each in given):
            raise ValueError("the transactions must all be dicts from item to utility, or all lists of items")
        lengths = [*map(len, given)]
        values, items = factorize(np.fromiter(itertools.chain(*given), object, sum(lengths)), "a list of items")
        if set(values) <= {0, 1} and min(lengths, default=0) > len(values):
            raise ValueError("the lists hold only zeros and ones, not items; give one-hot rows as a frame or an array")
        order = [index for index in argsort_values(values) if values[index] != ""]
        renumbered = np.full(len(values) + 1, -1)
        renumbered[order] = np.arange(len(order))
        rows, kept = np.repeat(np.arange(len(given)), lengths), renumbered[items] >= 0
        names, units = [values[index] for index in order], np.ones(np.count_nonzero(kept), np.int64)
        return from_entries(rows[kept], renumbered[items[kept]], units, len(given), names, 0)

    def without_zeros(self) -> "Transactions":
        """Leave out the entries whose utility is zero. In a pivot they are no purchases, and would add to supports.

        Returns:
            The transactions, of which there are as many.

        Examples:
            >>> import gpuevo
            >>> free = gpuevo.itemsets.Transactions.from_dicts([{"tea": 4, "bag": 0}, {"tea": 2}])
            >>> list(gpuevo.mine_itemsets(free.without_zeros(), top_k=5))
            [(('tea',), 6, 2)]
        """
        return self.only(self.units != 0)

    def without_returns(self) -> "Transactions":
        """Leave out the transactions in which nothing earns, such as credit notes. They would count in supports.

        Returns:
            The other transactions, whose utilities those returns no longer offset.

        Examples:
            >>> from gpuevo.itemsets import Transactions
            >>> Transactions.from_dicts([{"tea": 4, "coupon": -1}, {"tea": -4}]).without_returns()
            1 transaction, 2 items, total utility 3
        """
        earns = np.bincount(self.rows[self.units > 0], minlength=self.length) > 0
        if not earns.any():
            raise ValueError("no transaction has an item of positive utility")
        return self._of_rows(earns)

    def _of_rows(self, kept: np.ndarray) -> "Transactions":
        part, rows = self.only(kept[self.rows]), (np.cumsum(kept) - 1).astype(np.int32)
        groups = self.groups and Factors(self.groups.values, self.groups.indices[kept])
        return dataclasses.replace(part, rows=rows[part.rows], length=int(kept.sum()), groups=groups)

    def by_group(self) -> dict[Any, "Transactions"]:
        """Split the transactions by the column that `read_transactions` was given as `by`.

        Returns:
            Each group's own transactions, which all name and number the items alike.
        """
        if self.groups is None:
            raise ValueError("these transactions have no groups; give read_transactions the column as by")
        (names, indices), ungrouped = self.groups, dataclasses.replace(self, groups=None)
        return {names[number]: ungrouped._of_rows(indices == number) for number in np.unique(indices)}

    def __len__(self) -> int:
        return self.length

    def only(self, kept: np.ndarray) -> "Transactions":
        """Select entries. Transactions and items keep their numbers, even those that are left without an entry.

        Args:
            kept: A boolean for each entry.

        Returns:
            The transactions with those entries alone.
        """
        return dataclasses.replace(self, rows=self.rows[kept], items=self.items[kept], units=self.units[kept])

    def starts(self) -> np.ndarray:
        """Locate the transactions among the entries.

        Returns:
            Each transaction's first entry, and after them the number of entries.
        """
        return np.searchsorted(self.rows, np.arange(self.length + 1))

    @property
    def total_utility(self) -> int | float:
        """The sum of all utilities, of which `min_share` is a share."""
        return as_utility(int(self.units.sum()), self.decimals)

    def __repr__(self) -> str:
        total = format_utility(int(self.units.sum()), self.decimals, ",")
        counts = format_count(self.length, "transaction"), format_count(len(self.names), "item")
        return f"{', '.join(counts)}, total utility {total}"


TransactionsLike = Transactions | Sequence[Mapping[Any, float]] | Sequence[Collection[Any]] | Any  # or a wide frame
PIVOT_WARNING = "an item of utility 0 counts as bought, but in a pivot a zero is no purchase; to leave zeros out,"


def as_transactions(given: TransactionsLike) -> Transactions:
    """Return `given`, or the transactions in a list of dicts, a list of lists, or a wide frame."""
    if isinstance(given, Transactions):
        return given
    if len(shape := getattr(given, "shape", ())) == 2:
        return from_wide_frame(given, certain=False)
    if isinstance(given, list | tuple) or len(shape) == 1:
        listed: list[Any] = list(given)
        are_dicts = all(isinstance(each, Mapping) for each in listed)
        return Transactions.from_dicts(listed) if are_dicts else Transactions.from_lists(listed)
    raise ValueError(
        "transactions must come from read_transactions, or be a list of dicts, a list of lists or a frame with a "
        f"column for each item, not a {type(given).__name__}"
    )


def from_wide_frame(frame: Any, certain: bool) -> Transactions:
    """Return the transactions in a one-hot frame or a pivot; see `wide_entries`."""
    rows, items, utilities, length, names = wide_entries(frame, certain)
    order, (units, decimals) = argsort_values(names), whole_units(utilities, "a utility")
    return from_entries(rows, np.argsort(order)[items], units, length, [names[index] for index in order], decimals)


def looks_like_a_pivot(transactions: Transactions) -> bool:
    """Return whether there are zeros which seem to stand for the items that were not bought."""
    entries, zeros = len(transactions.units), int(np.count_nonzero(transactions.units == 0))
    is_grid = len(transactions) > 1 and entries == len(transactions) * len(transactions.names)
    return zeros > 0 and (is_grid or (entries >= MIN_PIVOT_ENTRIES and 2 * zeros > entries))


def _numbered(given: Sequence[Mapping[Any, float]]) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """Return each entry's transaction and item, and the items' sorted names."""
    names = list(dict.fromkeys(name for each in given for name in each))
    names = [names[index] for index in argsort_values(names)]
    indices = {name: index for index, name in enumerate(names)}
    rows = np.repeat(np.arange(len(given)), [len(each) for each in given])
    return rows, np.array([indices[name] for each in given for name in each], np.int64), names


def from_entries(
    rows: np.ndarray,
    items: np.ndarray,
    units: np.ndarray,
    length: int,
    names: Sequence[Any],
    decimals: int,
    ids: Sequence[int] | None = None,
) -> Transactions:
    """Return the transactions of entries in any order, with the utilities of repeated ones summed."""
    if not len(rows):
        raise ValueError("there are no transactions with items in them")
    check_total(np.abs(units.astype(np.float64)).sum())
    keys = rows.astype(np.int64) * len(names) + items
    if not (np.diff(keys) > 0).all():
        keys, indices = np.unique(keys, return_inverse=True)
        units = sum_by_group(indices, units, len(keys))
    rows, items = np.divmod(keys, len(names))
    return Transactions(rows.astype(np.int32), items.astype(np.int32), units, length, names, decimals, ids)


def threshold_units(
    transactions: Transactions, min_utility: float | Decimal | None, min_share: float | None, total: int | None = None
) -> int:
    """Return the threshold in units of the last decimal. A share is of `total`, by default the transactions' own."""
    if (min_utility is None) == (min_share is None):
        raise ValueError("give either min_utility or min_share")
    name, value = ("min_utility", min_utility) if min_share is None else ("min_share", min_share)
    if isinstance(value, bool) or not isinstance(value, numbers.Real | Decimal) or not 0 < value < math.inf:  # type: ignore[operator]
        raise ValueError(f"{name} must be a number above 0, not {value!r}")
    exact = Fraction(str(value))  # as it was written, not as binary rounded it
    if min_share is None:
        return min(math.ceil(exact * 10**transactions.decimals), LARGEST_TOTAL)
    if exact > 1:
        raise ValueError(f"min_share is a share of the total utility, from 0 to 1, not {value!r}")
    if (total := int(transactions.units.sum()) if total is None else total) <= 0:
        raise ValueError("the total utility is not positive, so a share of it is no threshold; give min_utility")
    return math.ceil(exact * total)
