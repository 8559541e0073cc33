"""Reading transactions: SPMF's utility format, or order lines."""

import collections
import os
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from gpuevo.io.table import read_bytes, read_columns
from gpuevo.itemsets.transactions import Transactions, check_total, from_entries, sums, whole_units
from gpuevo.tables.frames import factorize, listed, sorted_places

NUMBER = rb"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?"
SPMF_SHAPE = "a line is 'ITEMS:TOTAL:UTILITIES', like '3 5:14:4 10'; for order lines, name the order and item columns"


def read_transactions(
    source: str | os.PathLike[str] | pd.DataFrame,
    *,
    order: str | None = None,
    item: str | None = None,
    quantity: str | None = None,
    price: str | None = None,
) -> Transactions:
    """Return the transactions in an SPMF utility file, or in a table of order lines. Files may be compressed.

    A line's utility is its quantity times its price. Lines for one item in one order are summed, so a return,
    with a negative quantity, offsets a purchase in the same order. An item whose quantities cancel is not in
    the order; one with more returned than bought stays, with a negative utility.

    Args:
        source: A path, or a DataFrame of order lines.
        order: The column that says which order a line belongs to. Without it the file is read as SPMF's.
        item: The column of item names.
        quantity: The column of quantities; by default each is 1.
        price: The column of unit prices or profits; by default each is 1.
    """
    if not isinstance(source, pd.DataFrame) and (order, item, quantity, price) == (None,) * 4:
        return _read_spmf(source)
    if order is None or item is None:
        raise ValueError("order lines need both an order and an item column")
    frame = source if isinstance(source, pd.DataFrame) else read_columns(source, text=[order, item])
    for name in (order, item, quantity, price):
        if name is not None and list(frame.columns).count(name) != 1:
            raise ValueError(f"there is no single column {name!r}; the columns are {listed(list(frame.columns))}")

    def refuse(name: str, bad: Any, problem: str) -> None:
        if (places := np.flatnonzero(bad)).size:
            where = f"row {places[0]}" if frame is source else f"{source}, row {places[0] + 1} under the header"
            raise ValueError(f"{where}: {name!r} {problem} ({places.size} such rows in all)")

    def amounts(name: str | None) -> tuple[np.ndarray, int]:
        if name is None:
            return np.ones(len(frame), np.int64), 0
        if frame[name].dtype.kind in "mMb":
            raise ValueError(f"{name!r} holds {frame[name].dtype} values, not numbers")
        values = pd.to_numeric(frame[name], errors="coerce")
        refuse(name, values.isna() | values.isin([np.inf, -np.inf]), "is empty or not a number")
        return whole_units(values.to_numpy(getattr(values.dtype, "numpy_dtype", None)), f"a value of {name!r}")

    orders, items = (factorize(_trimmed(frame[name]), name) for name in (order, item))
    refuse(order, orders.places < 0, "is empty")
    refuse(item, items.places < 0, "is empty")
    (counts, count_decimals), (prices, price_decimals) = amounts(quantity), amounts(price)
    check_total(np.abs(counts.astype(np.float64) * prices).sum())
    by_name = sorted_places(items.values)
    numbers = np.argsort(by_name)[items.places]
    lines = np.unique(orders.places * len(by_name) + numbers, return_inverse=True)[1]
    kept = sums(lines, counts, len(lines))[lines] != 0
    names = [items.values[place] for place in by_name]
    units = (counts * prices)[kept]
    return from_entries(
        orders.places[kept], numbers[kept], units, len(orders.values), names, count_decimals + price_decimals
    )


def _trimmed(column: pd.Series) -> pd.Series:
    """Return `column` without the spaces around its text; a cell of spaces alone is missing."""
    distinct = column.dropna().unique()
    if all(value == value.strip() != "" for value in distinct if isinstance(value, str)):
        return column
    return column.astype(object).map(
        {value: value.strip() or None if isinstance(value, str) else value for value in distinct}
    )


def _number(word: bytes) -> int | float:
    return int(word) if len(word) < 19 and word.lstrip(b"+-").isdigit() else float(word)


def _read_spmf(path: Any) -> Transactions:
    names: dict[int, str] = {}
    numbers, counts, totals, item_fields, utility_fields = [], [], [], [], []

    def refuse(number: int, problem: str) -> None:
        raise ValueError(f"{path}, line {number}: {problem}")

    for number, line in enumerate(read_bytes(path).removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
        if (line := line.strip()).startswith(b"@ITEM"):
            if not (parts := re.fullmatch(rb"@ITEM=(\d{1,100})=(.*)", line)):
                refuse(number, "an item is named like '@ITEM=3=tea'")
            else:
                names[int(parts[1])] = parts[2].decode(errors="backslashreplace")
        elif line and not line.startswith((b"#", b"%", b"@")):
            fields = line.split(b":")
            if len(fields) != 3 or not re.fullmatch(NUMBER, fields[1].strip()):
                refuse(number, SPMF_SHAPE)
            if (count := len(fields[0].split())) != (given := len(fields[2].split())):
                refuse(number, f"it has {count} items but {given} utilities")
            numbers.append(number)
            counts.append(count)
            totals.append(float(fields[1]))
            item_fields.append(fields[0])
            utility_fields.append(fields[2])

    def parse(fields: list[bytes], form: bytes, what: str, slowly: Any) -> np.ndarray:
        text = b" ".join(fields)
        if not text.translate(None, b"0123456789 \t") and not re.search(rb"\d{19}", text):
            return np.fromstring(text, np.int64, sep=" ") if text.strip() else np.empty(0, np.int64)
        pattern = re.compile(form)
        for number, field in zip(numbers, fields, strict=True):
            if (bad := next((word for word in field.split() if not pattern.fullmatch(word)), None)) is not None:
                refuse(number, f"{bad[:40].decode(errors='replace')!r} is not {what}")
        numbers_read = [slowly(word) for word in text.split()]
        return np.array(numbers_read, object if slowly is int else None)

    ids = parse(item_fields, rb"\d{1,100}", "an item's number", int)
    values = parse(utility_fields, NUMBER, "a utility", _number)
    items, distinct = pd.factorize(ids, sort=True)
    ids_found = [int(each) for each in distinct]
    units, decimals = whole_units(values, f"a utility in {path}")
    rows = np.repeat(np.arange(len(counts)), counts)
    # SPMF's own files with negative utilities total only the positive ones.
    summed = [np.bincount(rows, each, len(counts)) for each in (values, np.maximum(values, 0))]
    if (wrong := np.flatnonzero(~np.isclose(summed, totals, rtol=1e-9).any(axis=0))).size:
        message = f"{path}, line {numbers[wrong[0]]}: the total is not the sum of the utilities, which are used"
        warnings.warn(f"{message} ({wrong.size} such lines in all)", stacklevel=3)
    uses = collections.Counter(names.values())
    labels = [f"{names[n]} ({n})" if n in names and uses[names[n]] > 1 else names.get(n, n) for n in ids_found]
    return from_entries(rows, items, units, len(counts), labels, decimals, ids_found)
