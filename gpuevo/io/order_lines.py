"""From a table with a line for each item of each order to transactions."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuevo.io.frames import arrow_text, is_text
from gpuevo.io.inference.cells import ALWAYS_MISSING, MISSING_IN_TEXT
from gpuevo.io.inference.numbers import looks_like_numbers
from gpuevo.io.inference.panel_dates import as_dates, holds_dates
from gpuevo.io.names import spelling_warnings
from gpuevo.io.options import ReadContext
from gpuevo.itemsets.transactions import PIVOT_WARNING, Transactions, from_entries, looks_like_a_pivot
from gpuevo.itemsets.units import check_total, sum_by_group, whole_units
from gpuevo.tables.frames import Factors, argsort_values, factorize
from gpuevo.text import format_count, format_list

MISSING_ITEM_MARKERS = sorted({*ALWAYS_MISSING, *MISSING_IN_TEXT} - {"", "NA"})  # NA may well be a code
PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}  # pandas' names
MAX_DATE_GROUPS = 31  # with more distinct dates and no `period`, they are grouped by month
BLANK_GROUP = "(blank)"


class Roles(NamedTuple):
    """The columns of order lines, named after the arguments of `read_transactions`."""

    order: Any
    item: Any
    quantity: Any = None
    price: Any = None
    utility: Any = None
    name: Any = None
    by: Any = None


class _Lines:
    """Some rows of a frame, whose messages give a row's number in the whole."""

    def __init__(self, frame: pd.DataFrame, kept: np.ndarray, file: str | None) -> None:
        self.frame, self.numbers, self.file = frame if kept.all() else frame[kept], np.flatnonzero(kept), file

    def where(self, row: int) -> str:
        return f"row {row}" if self.file is None else f"{self.file}, row {row + 1} under the header"

    def refuse(self, column: Any, bad: np.ndarray | pd.Series, problem: str) -> None:
        if (rows := self.numbers[np.asarray(bad)]).size:
            raise ValueError(
                f"{self.where(rows[0])}: {column!r} {problem} ({format_count(rows.size, 'such row')} in all)"
            )

    def amounts(self, column: Any) -> tuple[np.ndarray, int]:
        """Return a column as `whole_units` does; ones for none."""
        if column is None:
            return np.ones(len(self.frame), np.int64), 0
        if (cells := self.frame[column]).dtype.kind in "mMb":
            raise ValueError(f"{column!r} holds {cells.dtype} values, not numbers")
        values = pd.to_numeric(cells, errors="coerce")
        if self.file is not None and is_text(cells):  # report the cell that made the column text
            non_numeric = ~np.asarray(looks_like_numbers(arrow_text(cells)).fill_null(False))
            self.refuse(column, non_numeric, "is empty or not a number")
        self.refuse(column, values.isna() | values.isin([np.inf, -np.inf]), "is empty or not a number")
        return whole_units(values.to_numpy(getattr(values.dtype, "numpy_dtype", None)), f"a value of {column!r}")


def from_order_lines(
    frame: pd.DataFrame, file: str | None, roles: Roles, period: str | None, reading: ReadContext
) -> Transactions:
    """Return the transactions in order lines. `file` is the name for messages, if they came from one."""
    items = _factors(frame[roles.item])
    lines = _Lines(frame, items.indices >= 0, file)
    if (blank := np.flatnonzero(items.indices < 0)).size:
        reading.warnings.append(
            f"{lines.where(blank[0])}: {roles.item!r} is empty, so the line is left out "
            f"({format_count(blank.size, 'such row')} in all); fill in the item to keep it"
        )
    orders = _factors(lines.frame[roles.order])
    lines.refuse(roles.order, orders.indices < 0, "is empty")
    groups = None if roles.by is None else _groups(lines.frame[roles.by], period, reading)
    rows, length, groups = _transaction_numbers(orders, groups)
    if length > len(orders.values):
        reading.warnings.append(
            f"some orders have lines under several values of {roles.by!r}, and count as an order under each "
            f"({len(orders.values):,} became {length:,}); to keep an order whole, give all its lines one value"
        )
    by_name = argsort_values(items.values)
    item_indices, names = np.argsort(by_name)[items.indices[lines.numbers]], [items.values[at] for at in by_name]

    entries = np.unique(rows * len(names) + item_indices, return_inverse=True)[1]
    units, decimals, kept = _utilities(lines, roles, entries, reading)
    transactions = from_entries(rows[kept], item_indices[kept], units[kept], length, names, decimals)
    descriptions = None if roles.name is None else _descriptions(lines.frame[roles.name], item_indices, len(names))

    if looks_like_a_pivot(transactions):
        reading.warnings.append(f"{PIVOT_WARNING} give --no-zeros, or call without_zeros() on the transactions")
    if file is not None:
        reading.warnings += _missing_marker_warnings(frame[roles.order], "order")
        reading.warnings += _missing_marker_warnings(frame[roles.item], "item")
    reading.warnings += spelling_warnings(names, f"column {roles.item!r}")
    return dataclasses.replace(transactions, descriptions=descriptions, groups=groups)


def _utilities(
    lines: _Lines, roles: Roles, entries: np.ndarray, reading: ReadContext
) -> tuple[np.ndarray, int, np.ndarray]:
    """Return each line's utility, their decimals, and whether its one of `entries` is left once returns are offset."""
    counts, count_decimals = lines.amounts(roles.quantity)
    bought = sum_by_group(entries, counts, len(entries))[entries] != 0
    if roles.utility is None:
        prices, price_decimals = lines.amounts(roles.price)
        check_total(np.abs(counts.astype(np.float64) * prices).sum())
        return counts * prices, count_decimals + price_decimals, bought
    units, decimals = lines.amounts(roles.utility)
    if (unsigned := lines.numbers[(counts < 0) & (units > 0)]).size:
        reading.warnings.append(
            f"{lines.where(unsigned[0])}: {roles.quantity!r} is negative but {roles.utility!r} is not, so it counts as "
            f"earned ({format_count(unsigned.size, 'such row')} in all); if it is a refund, give it a minus sign"
        )
    net, lines_of_worth = (sum_by_group(entries, each, len(entries)) for each in (units, np.sign(np.abs(units))))
    # A total of zero is a gift, unless it is of lines that cancel. What is left after a partial refund always stays.
    is_gift = (lines_of_worth == 0)[entries] if roles.quantity is None else bought
    return units, decimals, (net != 0)[entries] | is_gift


def _transaction_numbers(orders: Factors, groups: Factors | None) -> tuple[np.ndarray, int, Factors | None]:
    """Return each line's transaction, their number, and each one's group. Two shops may number their orders alike."""
    if groups is None:
        return orders.indices, len(orders.values), None
    keys, rows = np.unique(orders.indices * len(groups.values) + groups.indices, return_inverse=True)
    return rows, len(keys), Factors(groups.values, keys % len(groups.values))


def _groups(column: pd.Series, period: str | None, reading: ReadContext) -> Factors:
    """Return each line's group: periods and numbers in rising order, and other names as they first appear."""
    values, indices = _factors(column)
    distinct = pd.Series(values, name=column.name)
    if period is not None or (len(values) > MAX_DATE_GROUPS and holds_dates(distinct)):
        distinct = _periods(distinct, period or "month", reading)
        is_sorted = True
    else:
        is_sorted = holds_dates(distinct) and (not is_text(distinct) or distinct.str.match(r"\d{4}-\d\d").all())
    numbers = pd.to_numeric(distinct.astype(object), errors="coerce")
    order = np.argsort(distinct if is_sorted else numbers if numbers.notna().all() else distinct.index, kind="stable")
    names = distinct.iloc[order].drop_duplicates().tolist()
    positions = np.append(pd.Index(names).get_indexer(distinct), len(names))
    return Factors(names + ([BLANK_GROUP] if (indices < 0).any() else []), positions[indices])


def _periods(dates: pd.Series, period: str, reading: ReadContext) -> pd.Series:
    """Return the name of each date's period, like 2011-03 or 2011Q1. A week goes by its Monday."""
    try:
        parsed = as_dates(dates, reading)
        if parsed.local.dtype.kind != "M":
            raise ValueError("it holds numbers, not dates")
    except ValueError as error:
        raise ValueError(f"by: {dates.name!r} cannot be cut into periods: {error}") from None
    reading.warnings += filter(None, [parsed.warning])
    periods = pd.Series(parsed.local).dt.to_period(PERIODS[period])
    return (periods.dt.asfreq("D", "start") if period == "week" else periods).astype(str)


def _descriptions(column: pd.Series, items: np.ndarray, item_count: int) -> list[str]:
    """Return each item's most frequent description, or "" if it has none. Odd lines say things like "damaged"."""
    values, indices = _factors(column)
    pairs, uses = np.unique((items * len(values) + indices)[indices >= 0], return_counts=True)
    commonest_last = np.divmod(pairs[np.lexsort((-pairs, uses))], max(len(values), 1))
    chosen = dict(zip(*(each.tolist() for each in commonest_last), strict=True))
    return [str(values[chosen[item]]) if item in chosen else "" for item in range(item_count)]


def _missing_marker_warnings(cells: pd.Series, role: str) -> list[str]:
    """Return a warning if an order or an item is named like a missing value."""
    if not is_text(cells) or not len(marked := cells[cells.isin(MISSING_ITEM_MARKERS)]):
        return []
    return [
        f"{format_list(marked.unique().tolist())} in column {cells.name!r} is taken for an {role}'s name "
        f"({format_count(len(marked), 'such row')}); if it means missing, remove those rows"
    ]


def _factors(column: pd.Series) -> Factors:
    """Return the factors of `column` without the spaces around its text; a cell of spaces alone is missing."""
    values, indices = factorize(column, str(column.name))
    trimmed = [value.strip() or None if isinstance(value, str) else value for value in values]
    if trimmed == values:
        return Factors(values, indices)
    values, merged = factorize(np.fromiter(trimmed, object, len(trimmed)), str(column.name))
    return Factors(values, np.append(merged, -1)[indices])
