"""Quoting and showing users' names and values, so that they stay text: one function for each medium that we write.

Imports no JAX.
"""

import datetime
import decimal
import json
import math
import re
import textwrap
import uuid
import zoneinfo
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)

_FORMULA_STARTS = "=+-@\uff1d\uff0b\uff0d\uff20"  # some spreadsheets take the full-width forms too
_CELL_BREAKS = re.compile(r'[,"\n\r\t]|;(?! )')  # where commas are decimal marks, a semicolon starts a cell
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_JSON = json.JSONEncoder(default=str, allow_nan=False)
_DOT_LINE_WIDTH = 40
_DOT_LONGEST_STRING = 2000  # dot refuses a quoted string of 16 kB


def python_scalar(value: Any) -> Any:
    """Return a NumPy scalar as Python's own, except a time, which would lose its unit."""
    return value.item() if isinstance(value, np.generic) and value.dtype.kind not in "mM" else value


def pandas_type(value: Any) -> str | None:
    """Return the name of the type of `value` if it is one of pandas' own, without importing pandas."""
    return type(value).__name__ if type(value).__module__.partition(".")[0] == "pandas" else None


def format_text(value: Any) -> str:
    """Return a user's name or value as one line of text, quoted if it would be hard to see otherwise."""
    text = str(value)
    return text if text and text.isprintable() and text == text.strip() else repr(text)


def format_number(value: float) -> str:
    """Return the shortest text that reads back as exactly `value`."""
    return repr(float(value)).removesuffix(".0")


def format_rounded(value: float, spread: float = 0.0) -> str:
    """Return `value` to four significant digits, or to more if it is far from zero beside the `spread` of its kind."""
    if not value or not math.isfinite(value):
        return format_number(value)
    finest = min(abs(value), spread or abs(value))
    return format_number(round(value, max(3 - math.floor(math.log10(finest)), 0 if abs(value) < 1e15 else -400)))


def format_count(count: int, noun: str) -> str:
    """Return a count of things whose plural ends in s, like "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(values: Sequence[Any], limit: int = 12) -> str:
    """Return the first few of `values` for an error message."""
    rest = f" and {len(values) - limit} more" if len(values) > limit else ""
    return ", ".join(repr(value) for value in values[:limit]) + rest


def format_columns(columns: Iterable[tuple[str, Sequence[str]]]) -> list[str]:
    """Return the lines of a table, from each column's title and cells. All but the last are aligned to the right."""
    *aligned, last = ([title, *cells] for title, cells in columns)
    padded = [[cell.rjust(width) for cell in column] for column in aligned for width in [max(map(len, column))]]
    return ["  ".join(cells) for cells in zip(*padded, last, strict=True)]


def terminal_text(text: str) -> str:
    """Return lines of output with the control codes in them spelled out, so that a terminal does not obey them."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def csv_cell(value: Any) -> str:
    """Return a whole CSV cell, quoted if need be. An apostrophe leads text that would be taken for a formula."""
    text = "" if value is None else str(value)
    if text.isalnum():
        return text
    first = text.lstrip()[:1]
    if first and first in _FORMULA_STARTS and not NUMBER.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _CELL_BREAKS.search(text) else text


def json_value(value: Any) -> str:
    """Return a value as strict JSON in ASCII; as text, if JSON has no such type."""
    value = python_scalar(value)
    native = isinstance(value, str | int | tuple | None) or (isinstance(value, float) and math.isfinite(value))
    return _JSON.encode(value if native else str(value))


def plot_text(artist: Any, text: str) -> Any:
    """Make a matplotlib `Text` show `text` as it is written, with no mathematics or TeX, and return it.

    A legend leaves out labels that start with an underscore, so make it with any others and call this on
    each of its `get_texts()`.
    """
    artist.set(text=terminal_text(text), parse_math=False, usetex=False)
    return artist


def dot_label(*lines: str) -> str:
    """Return lines of text as a quoted Graphviz label, for any shape but a record."""
    wrapped = [piece for line in lines for piece in textwrap.wrap(terminal_text(line), _DOT_LINE_WIDTH)]
    escaped = [piece.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for piece in wrapped]
    return '"' + ("\\n" if sum(map(len, escaped)) < _DOT_LONGEST_STRING else '\\n" + "').join(escaped) + '"'


def sql_name(name: str) -> str:
    """Return a column's name as a quoted identifier of standard SQL."""
    return _sql_quoted(name, '"')


def sql_value(value: Any) -> str:
    """Return a value as a literal of standard SQL; as text, if SQL has no literal that databases share."""
    value = python_scalar(value)
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float | decimal.Decimal) and value in (math.inf, -math.inf):
        return "9e999" if value > 0 else "-9e999"  # SQL has no literal; this one overflows to infinity
    if isinstance(value, float):
        # Without an exponent it is a decimal, which a database may round to a float32 column's precision.
        text = format_number(value)
        return text if "e" in text or (abs(value) < 2**14 and (1024 * value).is_integer()) else f"{text}e0"
    if type(value) in (int, decimal.Decimal):
        return str(value)
    return f"X'{value.hex()}'" if isinstance(value, bytes) else _sql_quoted(str(value), "'")


def _sql_quoted(text: str, quote: str) -> str:
    if re.search(r"[\x00\ud800-\udfff]", text):
        raise ValueError(f"SQL cannot hold {text!r}, which has a null or a broken character; rename it and fit again")
    return quote + text.replace(quote, 2 * quote) + quote


def python_value(value: Any, imports: set[str]) -> str:
    """Return Python source for a value, and add the modules that the source needs to `imports`."""
    value = python_scalar(value)
    kind = pandas_type(value) or type(value)
    if kind is float and not math.isfinite(value):
        return f"float({str(value)!r})"
    if kind in (str, bool, int, float, bytes, type(None)):
        return repr(value)
    if kind is tuple:
        items = ", ".join(python_value(each, imports) for each in value)
        return f"({items},)" if len(value) == 1 else f"({items})"
    zone = getattr(value, "tzinfo", None)
    if kind in (datetime.date, datetime.datetime, datetime.time, datetime.timedelta):
        imports.update(["datetime", "zoneinfo"] if isinstance(zone, zoneinfo.ZoneInfo) else ["datetime"])
        if zone is None or type(zone) in (datetime.timezone, zoneinfo.ZoneInfo):
            return repr(value)
    calls: dict[Any, tuple[str, Any]] = {
        decimal.Decimal: ("decimal.Decimal", lambda: [str(value)]),
        uuid.UUID: ("uuid.UUID", lambda: [str(value)]),
        np.datetime64: ("numpy.datetime64", lambda: [str(value)]),
        np.timedelta64: ("numpy.timedelta64", lambda: [int(value.astype(np.int64)), np.datetime_data(value.dtype)[0]]),
        "Timestamp": ("pandas.Timestamp", lambda: [value.isoformat()]),
        "Timedelta": ("pandas.Timedelta", lambda: [str(value)]),
        "Interval": ("pandas.Interval", lambda: [value.left, value.right, value.closed]),
    }
    if kind not in calls:
        raise ValueError(f"cannot write {value!r}, a {type(value).__name__}, as Python; fit on text or numbers instead")
    function, arguments = calls[kind]
    imports.add(function.partition(".")[0])
    return f"{function}({', '.join(python_value(each, imports) for each in arguments())})"
