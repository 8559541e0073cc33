"""Transactions on the host, with utilities as whole numbers so that every sum is exact."""

import dataclasses
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuevo.tables.frames import argsort_values

MAX_DECIMALS = 9  # with more, a float's rounding error could pass for a digit
LARGEST_TOTAL = 2**62  # of absolute utilities, so that sums and their differences fit int64


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Transactions:
    """A utility database. Entry e says that transaction `rows[e]` holds item `items[e]`, worth `units[e]`.

    Entries are sorted by transaction and then by item, and none repeats. Make one with `read_transactions`, or
    with `Transactions.from_dicts`.

    Attributes:
        rows: Each entry's transaction.
        items: Each entry's item, as an index into `names`.
        units: Each entry's utility times `10 ** decimals`.
        length: The number of transactions.
        names: What each item is called.
        decimals: The decimal digits that utilities have.
        ids: What each item is called in SPMF's format, if the transactions came from such a file.
    """

    rows: np.ndarray
    items: np.ndarray
    units: np.ndarray
    length: int
    names: Sequence[Any]
    decimals: int = 0
    ids: Sequence[int] | None = None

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
        names = list(dict.fromkeys(name for each in given for name in each))
        names = [names[index] for index in argsort_values(names)]
        indices = {name: index for index, name in enumerate(names)}
        rows = np.repeat(np.arange(len(given)), [len(each) for each in given])
        items = np.array([indices[name] for each in given for name in each], np.int64)
        units, decimals = whole_units([value for each in given for value in each.values()], "a utility")
        return from_entries(rows, items, units, len(given), names, decimals)

    def __len__(self) -> int:
        return self.length

    @property
    def total_utility(self) -> int | float:
        """The sum of all utilities, of which `min_share` is a share."""
        return as_utility(int(self.units.sum()), self.decimals)

    def __repr__(self) -> str:
        total = format_utility(int(self.units.sum()), self.decimals, ",")
        return f"{self.length:,} transactions, {len(self.names):,} items, total utility {total}"


TransactionsLike = Transactions | Sequence[Mapping[Any, float]]


def as_transactions(given: TransactionsLike) -> Transactions:
    """Return `given`, or the transactions of a list of dicts."""
    if isinstance(given, Transactions):
        return given
    if isinstance(given, list | tuple):
        return Transactions.from_dicts(given)
    raise ValueError(
        f"transactions must come from read_transactions or be a list of dicts, not a {type(given).__name__}"
    )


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


def check_total(total: float) -> None:
    """Refuse a sum of absolute utilities that is too large to be exact."""
    if not total < LARGEST_TOTAL:
        raise ValueError("the utilities are too large to sum exactly; use a larger unit, or fewer decimals")


def sum_by_group(groups: np.ndarray, values: np.ndarray | int, count: int) -> np.ndarray:
    """Return the exact sum of `values` in each group. `np.bincount` would go through floats."""
    totals = np.zeros(count, np.int64)
    np.add.at(totals, groups, values)
    return totals


def whole_units(values: ArrayLike, what: str) -> tuple[np.ndarray, int]:
    """Return `values` times the lowest power of ten that makes them whole, and that power."""
    array = np.asarray(values)
    if array.dtype.kind == "O" and all(isinstance(value, numbers.Real | Decimal) for value in array):
        array = array.astype(np.float64)
    if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise ValueError(f"{what} is not a finite number")
    check_total(np.abs(array.astype(np.float64)).max(initial=0))
    if array.dtype.kind != "f":
        return array.astype(np.int64), 0
    if array.dtype != np.float64:
        array = array.astype(str).astype(np.float64)  # the decimals that a float32 was made from
    noise = 1e-12 + 1e-15 * np.abs(array)  # 19.99 - 18.5 is meant as 1.49
    for decimals in range(MAX_DECIMALS + 1):
        scaled = array * 10**decimals
        if not (inexact := np.abs(scaled - np.round(scaled)) > noise * 10**decimals).any():
            check_total(np.abs(scaled).max(initial=0))
            return np.round(scaled).astype(np.int64), decimals
    raise ValueError(f"{what}, {array[inexact][0]}, has more than {MAX_DECIMALS} decimals; round it")


def as_utility(units: Any, decimals: int) -> Any:
    """Return `units` of the last decimal, an integer or an array, in the user's own unit."""
    return units / 10**decimals if decimals else units


def format_utility(units: int, decimals: int, grouping: str = "") -> str:
    """Return a utility as exact text."""
    return format(Decimal(int(units)).scaleb(-decimals), f"{grouping}f")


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
