"""Reading SPMF's format for transactions with utilities."""

import codecs
import collections
import re
from typing import Any

import numpy as np
import pandas as pd

from gpuevo.io.decoding import as_utf8
from gpuevo.io.limits import Bytes
from gpuevo.io.names import usual_spelling
from gpuevo.io.options import Reading
from gpuevo.io.sources import PARQUET, ZIP
from gpuevo.itemsets.transactions import Transactions, from_entries, whole_units

NUMBER = rb"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d{1,3})?"
SPMF_SHAPE = "a line is 'ITEMS:TOTAL:UTILITIES', like '3 5:14:4 10'; for order lines, name the order and item columns"


def _number(word: bytes) -> int | float:
    return int(word) if len(word) < 19 and word.lstrip(b"+-").isdigit() else float(word)


def read_spmf(data: Bytes, reading: Reading) -> Transactions:
    """Return the transactions in the bytes of an SPMF file."""
    if data[:4] in (PARQUET, ZIP):
        raise ValueError("it is a table; for order lines, name the order and item columns")
    text = bytes(as_utf8(data, reading)).removeprefix(codecs.BOM_UTF8)
    names: dict[int, str] = {}
    numbers, counts, totals, item_fields, utility_fields = [], [], [], [], []

    def refuse(number: int, problem: str) -> None:
        raise ValueError(f"line {number}: {problem}")

    for number, line in enumerate(text.splitlines(), 1):
        if (line := line.strip()).startswith(b"@ITEM"):
            if not (parts := re.fullmatch(rb"@ITEM=(\d{1,100})=(.*)", line)):
                refuse(number, "an item is named like '@ITEM=3=tea'")
            else:
                names[int(parts[1])] = usual_spelling(parts[2].decode())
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
    units, decimals = whole_units(values, "a utility")
    rows = np.repeat(np.arange(len(counts)), counts)
    # SPMF's own files with negative utilities total only the positive ones.
    summed = [np.bincount(rows, each, len(counts)) for each in (values, np.maximum(values, 0))]
    if (wrong := np.flatnonzero(~np.isclose(summed, totals, rtol=1e-9).any(axis=0))).size:
        message = f"line {numbers[wrong[0]]}: the total is not the sum of the utilities, which are used"
        reading.doubts.append(f"{message} ({wrong.size} such lines in all)")
    uses = collections.Counter(names.values())
    labels = [f"{names[n]} ({n})" if n in names and uses[names[n]] > 1 else names.get(n, n) for n in ids_found]
    return from_entries(rows, items, units, len(counts), labels, decimals, ids_found)
