"""Reading transactions: SPMF's utility format, or order lines."""

from typing import Any

import numpy as np
import pandas as pd

from gpuevo.io.formats.spmf import read_spmf
from gpuevo.io.frames import arrow_text, as_pandas, is_file, is_text
from gpuevo.io.inference.cells import ALWAYS_MISSING, MOSTLY_MISSING
from gpuevo.io.inference.numbers import looks_like_numbers
from gpuevo.io.names import doubt_about_spellings, find_column
from gpuevo.io.options import Options, Reading
from gpuevo.io.sources import blaming, read_bytes, source_name
from gpuevo.io.table import load
from gpuevo.itemsets.transactions import Transactions, check_total, from_entries, sums, whole_units
from gpuevo.tables.frames import argsort_values, factorize
from gpuevo.text import format_list

MARKS = sorted({*ALWAYS_MISSING, *MOSTLY_MISSING} - {"", "NA"})  # NA may well be a code


def read_transactions(
    source: Any,
    *,
    order: str | int | None = None,
    item: str | int | None = None,
    quantity: str | int | None = None,
    price: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    day_first: bool | None = None,
    sheet: str | int | None = None,
) -> Transactions:
    """Return the transactions in an SPMF utility file, or in a table of order lines. Files may be compressed.

    A line's utility is its quantity times its price. Lines for one item in one order are summed, so a return,
    with a negative quantity, offsets a purchase in the same order. An item whose quantities cancel is not in
    the order; one with more returned than bought stays, with a negative utility.

    Args:
        source: A file as for `read_table`, or a pandas, Polars or Arrow frame of order lines.
        order: The column that says which order a line belongs to. Without it the file is read as SPMF's.
        item: The column of item names.
        quantity: The column of quantities; by default each is 1.
        price: The column of unit prices or profits; by default each is 1.
        encoding, separator, decimal, header, day_first, sheet: As for `read_table`.
    """
    roles = {"order": order, "item": item, "quantity": quantity, "price": price}
    given = {role: name for role, name in roles.items() if name is not None}
    reading = Reading(Options(encoding, separator, decimal, header, day_first, sheet), iso_dates=False)
    if is_file(source) and not given:
        with blaming(source):
            transactions = read_spmf(read_bytes(source), reading)
    elif order is None or item is None:
        raise ValueError("order lines need both an order and an item column")
    else:
        reading.text, reading.expected = [order, item], list(given.values())
        reading.numbers = [name for name in (quantity, price) if name is not None]
        frame = load(source, reading) if is_file(source) else as_pandas(source)
        names = {role: find_column(frame.columns, name, role) for role, name in given.items()}
        transactions = _from_lines(frame, source_name(source) if is_file(source) else None, **names)
        for role in ("order", "item") if is_file(source) else ():
            cells = frame[names[role]]
            if is_text(cells) and len(marked := cells[cells.isin(MARKS)]):
                reading.doubts.append(
                    f"{format_list(marked.unique().tolist())} in column {names[role]!r} is taken for an {role}'s name "
                    f"({len(marked):,} such rows); if it means missing, remove those rows"
                )
        reading.doubts += doubt_about_spellings(transactions.names, f"column {names['item']!r}")
    reading.warn()
    return transactions


def _from_lines(
    frame: pd.DataFrame, file: str | None, order: str, item: str, quantity: str | None = None, price: str | None = None
) -> Transactions:
    def refuse(name: str, bad: Any, problem: str) -> None:
        if (places := np.flatnonzero(bad)).size:
            where = f"row {places[0]}" if file is None else f"{file}, row {places[0] + 1} under the header"
            raise ValueError(f"{where}: {name!r} {problem} ({places.size} such rows in all)")

    def amounts(name: str | None) -> tuple[np.ndarray, int]:
        if name is None:
            return np.ones(len(frame), np.int64), 0
        if frame[name].dtype.kind in "mMb":
            raise ValueError(f"{name!r} holds {frame[name].dtype} values, not numbers")
        values = pd.to_numeric(frame[name], errors="coerce")
        if file is not None and is_text(frame[name]):  # blame the cell that kept the others from being numbers
            odd = ~np.asarray(looks_like_numbers(arrow_text(frame[name])).fill_null(False))
            refuse(name, odd, "is empty or not a number")
        refuse(name, values.isna() | values.isin([np.inf, -np.inf]), "is empty or not a number")
        return whole_units(values.to_numpy(getattr(values.dtype, "numpy_dtype", None)), f"a value of {name!r}")

    orders, items = (factorize(_trimmed(frame[name]), name) for name in (order, item))
    refuse(order, orders.indices < 0, "is empty")
    refuse(item, items.indices < 0, "is empty")
    (counts, count_decimals), (prices, price_decimals) = amounts(quantity), amounts(price)
    check_total(np.abs(counts.astype(np.float64) * prices).sum())
    by_name = argsort_values(items.values)
    numbers = np.argsort(by_name)[items.indices]
    lines = np.unique(orders.indices * len(by_name) + numbers, return_inverse=True)[1]
    kept = sums(lines, counts, len(lines))[lines] != 0
    names = [items.values[place] for place in by_name]
    units = (counts * prices)[kept]
    return from_entries(
        orders.indices[kept], numbers[kept], units, len(orders.values), names, count_decimals + price_decimals
    )


def _trimmed(column: pd.Series) -> pd.Series:
    """Return `column` without the spaces around its text; a cell of spaces alone is missing."""
    distinct = column.dropna().unique()
    if all(value == value.strip() != "" for value in distinct if isinstance(value, str)):
        return column
    return column.astype(object).map(
        {value: value.strip() or None if isinstance(value, str) else value for value in distinct}
    )
