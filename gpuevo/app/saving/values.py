"""Labels, categories, items and parameters in JSON, with their types.

Text, booleans, finite floats and whole numbers up to 2**53 are JSON's own. Anything else is an object with one
member, whose name gives the type: `{"date": "2024-02-29"}`.
"""

import contextlib
import datetime
import decimal
import importlib
import math
import re
import uuid
import zoneinfo
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuevo.app.saving.parts import Part, brief
from gpuevo.text import pandas_type, python_scalar

MOST_DIGITS = 4000  # Python prints no longer number by default
DEEPEST_VALUE = 8

_LOCAL_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?"
_MOMENT = rf"({_LOCAL_TIME})(?:([-+][\d:]{{5,8}})(?:\[([\w/+-]{{1,60}})\])?)?"  # as in RFC 9557
_NUMPY_MOMENT = r"\d{4}(-\d\d(-\d\d(T\d\d(:\d\d(:\d\d(\.\d{1,9})?)?)?)?)?)?"
_UNIT = r"(Y|M|W|D|h|m|s|ms|us|ns)"


def _pandas() -> Any:
    return importlib.import_module("pandas")


def _match(pattern: str, text: str) -> re.Match[str]:
    if not (found := re.fullmatch(pattern, text, re.ASCII)):
        raise ValueError
    return found


def _moment_text(moment: Any) -> str:
    zone = getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)
    return moment.isoformat() + (f"[{zone}]" if zone else "")


def _moment(text: str, parse: Callable[[str], Any]) -> Any:
    local, offset, zone = _match(_MOMENT, text).groups("")
    moment = parse(local + offset)
    return moment.astimezone(zoneinfo.ZoneInfo(zone)) if zone else moment


def _span_text(span: np.timedelta64) -> str:
    return f"{span.astype(np.int64)} {np.datetime_data(span.dtype)[0]}"


def _span(text: str) -> np.timedelta64:
    count, unit = _match(rf"(-?[0-9]{{1,19}}) {_UNIT}", text).groups()
    return np.array([int(count)], np.int64).view(f"timedelta64[{unit}]")[0]


class Spelling(NamedTuple):
    """How values of one type are written as text, and read from it. pandas' types go by name."""

    kind: type | str
    write: Callable[[Any], str]
    read: Callable[[str], Any]


SPELLINGS = {
    "int": Spelling(int, str, lambda text: int(_match(rf"-?[0-9]{{1,{MOST_DIGITS}}}", text)[0])),
    "float": Spelling(float, str, lambda text: float(_match("-?inf", text)[0])),
    "decimal": Spelling(decimal.Decimal, str, decimal.Decimal),
    "bytes": Spelling(bytes, bytes.hex, bytes.fromhex),
    "uuid": Spelling(uuid.UUID, str, uuid.UUID),
    "date": Spelling(datetime.date, str, datetime.date.fromisoformat),
    "time": Spelling(datetime.time, str, datetime.time.fromisoformat),
    "datetime": Spelling(datetime.datetime, _moment_text, lambda text: _moment(text, datetime.datetime.fromisoformat)),
    "timedelta": Spelling(
        datetime.timedelta,
        lambda span: f"{span // datetime.timedelta.resolution} us",
        lambda text: datetime.timedelta(microseconds=int(_match("(-?[0-9]{1,20}) us", text)[1])),
    ),
    "numpy.datetime64": Spelling(np.datetime64, str, lambda text: np.datetime64(_match(_NUMPY_MOMENT, text)[0])),
    "numpy.timedelta64": Spelling(np.timedelta64, _span_text, _span),
    "pandas.Timestamp": Spelling("Timestamp", _moment_text, lambda text: _moment(text, _pandas().Timestamp)),
    "pandas.Timedelta": Spelling(
        "Timedelta", lambda span: _span_text(span.to_timedelta64()), lambda text: _pandas().Timedelta(_span(text))
    ),
}
_TAGS = {spelling.kind: tag for tag, spelling in SPELLINGS.items()}


def value_entry(value: Any) -> Any:
    """Return a label, a category or an item as JSON. Refuse one that would not come back as it is."""
    value = python_scalar(value)
    kind = pandas_type(value) or type(value)
    if kind in (str, bool) or (kind is int and abs(value) <= 2**53) or (kind is float and math.isfinite(value)):
        return value
    if kind is int and abs(value) >= 10**MOST_DIGITS:
        raise ValueError(f"it holds a whole number of more than {MOST_DIGITS:,} digits; use text instead")
    if kind is tuple:
        return {"tuple": [value_entry(each) for each in value]}
    if kind == "Interval":
        return {"pandas.Interval": [value_entry(value.left), value_entry(value.right), value.closed]}
    if kind in _TAGS:
        entry = {_TAGS[kind]: SPELLINGS[_TAGS[kind]].write(value)}
        with contextlib.suppress(ValueError):
            if str(read_value(Part(entry))) == str(value):
                return entry
    raise ValueError(f"a file cannot hold {brief(value)}, a {type(value).__name__}; use text or numbers instead")


def read_value(part: Part, depth: int = 0) -> Any:
    """Return the value that `value_entry` wrote. It can be hashed, and is not a missing value."""
    if type(part.value) in (str, bool, int, float):
        return part.value
    if not isinstance(part.value, dict) or len(part.value) != 1 or depth == DEEPEST_VALUE:
        part.must('be text, a number, a boolean or a typed value like {"date": "2024-02-29"}')
    (tag,) = part.value
    if tag == "tuple":
        return tuple(read_value(each, depth + 1) for each in part[tag].each())
    if tag not in SPELLINGS and tag != "pandas.Interval":
        part.must("have a type that gpuevo knows")
    try:
        if tag in SPELLINGS:
            value = SPELLINGS[tag].read(part[tag].text())
        else:
            value = _pandas().Interval(*(read_value(each, depth + 1) for each in part[tag].each(3, 3)))
        hash(value), str(value), repr(value)  # pandas builds some values that it cannot hash or print
        valid = value == value
    except (ValueError, TypeError, ArithmeticError, LookupError, OSError, NotImplementedError):
        valid = False
    return value if valid else part.must(f"be a valid {tag}")


def distinct_values(part: Part, least: int, most: int) -> dict[str, Any]:
    """Return a list's values in order, each under the `identity` by which other parts name it."""
    values = {}
    for entry in part.each(least, most):
        if (key := identity(value := read_value(entry))) in values:
            entry.must("differ from the entries before it")
        values[key] = value
    return values


def identity(value: Any) -> str:
    """Return a key for a value. Not the value itself: a file could hold thousands of numbers that have one hash."""
    return repr(int(value) if type(value) is float and value.is_integer() else value)
