"""Transactions on the host, with utilities as whole numbers so that every sum is exact."""

import dataclasses
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from gpuevo.tables.frames import argsort_values

MOST_DECIMALS = 9
LARGEST_TOTAL = 2**62


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Transactions:
    """A utility database. Entry e says that transaction `rows[e]` holds item `items[e]`, worth `units[e]`.

    Entries are sorted by transaction and then by item, and none repeats. Make one with `read_transactions`, or
    with `Transactions.from_dicts`.

    Attributes:
        units: Utilities times `10 ** decimals`.
        names: What each item is called.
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
        """Return the transactions of a list like `[{"tea": 4, "milk": 1.5}, {"tea": 2}]`."""
        given = list(transactions)
        if not all(isinstance(each, Mapping) for each in given):
            raise ValueError("each transaction must be a dict from item to utility")
        names = list(dict.fromkeys(name for each in given for name in each))
        names = [names[place] for place in argsort_values(names)]
        places = {name: place for place, name in enumerate(names)}
        rows = np.repeat(np.arange(len(given)), [len(each) for each in given])
        items = np.array([places[name] for each in given for name in each], np.int64)
        units, decimals = whole_units([value for each in given for value in each.values()], "a utility")
        return from_entries(rows, items, units, len(given), names, decimals)

    def __len__(self) -> int:
        return self.length

    @property
    def total_utility(self) -> int | float:
        """What all transactions are worth together, of which `min_share` is a share."""
        return as_utility(int(self.units.sum()), self.decimals)

    def __repr__(self) -> str:
        total = shown_utility(int(self.units.sum()), self.decimals, ",")
        return f"{self.length:,} transactions, {len(self.names):,} items, total utility {total}"


def as_transactions(given: Any) -> Transactions:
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
        keys, places = np.unique(keys, return_inverse=True)
        units = sums(places, units, len(keys))
    rows, items = np.divmod(keys, len(names))
    return Transactions(rows.astype(np.int32), items.astype(np.int32), units, length, names, decimals, ids)


def check_total(total: float) -> None:
    if not total < LARGEST_TOTAL:
        raise ValueError("the utilities are too large to sum exactly; use a larger unit, or fewer decimals")


def sums(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Return the exact sum of `values` in each group. `np.bincount` would go through floats."""
    totals = np.zeros(count, np.int64)
    np.add.at(totals, groups, values)
    return totals


def whole_units(values: Any, what: str) -> tuple[np.ndarray, int]:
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
    for decimals in range(MOST_DECIMALS + 1):
        scaled = array * 10**decimals
        if (inexact := np.abs(scaled - np.round(scaled)) > noise * 10**decimals).sum() == 0:
            check_total(np.abs(scaled).max(initial=0))
            return np.round(scaled).astype(np.int64), decimals
    raise ValueError(f"{what}, {array[inexact][0]}, has more than {MOST_DECIMALS} decimals; round it")


def as_utility(units: Any, decimals: int) -> Any:
    """Return whole `units` in the user's own unit."""
    return units / 10**decimals if decimals else units


def shown_utility(units: int, decimals: int, grouping: str = "") -> str:
    """Return a utility as exact text."""
    return format(Decimal(int(units)).scaleb(-decimals), f"{grouping}f")


def least_units(transactions: Transactions, min_utility: Any, min_share: Any, total: int | None = None) -> int:
    """Return the threshold in whole units, from whichever of the two is given. A share is of `total`, or of theirs."""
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
