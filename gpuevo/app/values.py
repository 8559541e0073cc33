"""Labels, categories, items and parameters as JSON that keeps their types, for saved models and checkpoints.

Text, booleans, finite floats and integers up to 2**53 are native JSON. Anything else is a tagged value: an object
with one member, whose name gives the type, as in `{"date": "2024-02-29"}`.
"""

import contextlib
import datetime
import decimal
import math
import re
import reprlib
import uuid
import zoneinfo
from collections.abc import Callable, Hashable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gpuevo.text import pandas_type, python_scalar

MAX_NATIVE_INTEGER = 2**53  # many JSON readers hold numbers as float64, which rounds larger ones
MAX_DIGITS = 4000  # by default, Python converts at most 4,300 digits to or from text
MAX_VALUE_DEPTH = 8  # of nested tuples, which bounds the recursion

NUMPY_DATETIME = r"\d{4}(-\d\d(-\d\d(T\d\d(:\d\d(:\d\d(\.\d{1,9})?)?)?)?)?)?"
_LOCAL_DATETIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?"
_DATETIME = rf"({_LOCAL_DATETIME})(?:([-+][\d:]{{5,8}})(?:\[([\w/+-]{{1,60}})\])?)?"  # as in RFC 9557
TIME_UNIT = r"(Y|M|W|D|h|m|s|ms|us|ns)"
_INTERVAL_TAG = "pandas.Interval"


def _pandas() -> ModuleType:
    import pandas  # slow to import, and few models hold its types

    return pandas


def _match(pattern: str, text: str) -> re.Match[str]:
    if not (found := re.fullmatch(pattern, text, re.ASCII)):
        raise ValueError
    return found


def _format_datetime(value: datetime.datetime) -> str:
    zone = getattr(value.tzinfo, "key", None) or getattr(value.tzinfo, "zone", None)  # zoneinfo's name, or pytz's
    return value.isoformat() + (f"[{zone}]" if zone else "")


def _parse_datetime(text: str, parse: Callable[[str], datetime.datetime]) -> datetime.datetime:
    local, offset, zone = _match(_DATETIME, text).groups("")
    value = parse(local + offset)
    return value.astimezone(zoneinfo.ZoneInfo(zone)) if zone else value


def _format_timedelta64(delta: np.timedelta64) -> str:
    return f"{delta.astype(np.int64)} {np.datetime_data(delta.dtype)[0]}"


def _parse_timedelta64(text: str) -> np.timedelta64:
    count, unit = _match(rf"(-?[0-9]{{1,19}}) {TIME_UNIT}", text).groups()
    return np.array([int(count)], np.int64).view(f"timedelta64[{unit}]")[0]


class Codec(NamedTuple):
    """How values of one type are formatted as text, and parsed from it.

    Attributes:
        value_type: The type; for one of pandas', its name, so that pandas need not be imported.
        format: From a value to text.
        parse: From text to a value.
    """

    value_type: type | str
    format: Callable[[Any], str]
    parse: Callable[[str], Hashable]


CODECS = {
    "int": Codec(int, str, lambda text: int(_match(rf"-?[0-9]{{1,{MAX_DIGITS}}}", text)[0])),
    "float": Codec(float, str, lambda text: float(_match("-?inf", text)[0])),
    "decimal": Codec(decimal.Decimal, str, decimal.Decimal),
    "bytes": Codec(bytes, bytes.hex, bytes.fromhex),
    "uuid": Codec(uuid.UUID, str, uuid.UUID),
    "date": Codec(datetime.date, str, datetime.date.fromisoformat),
    "time": Codec(datetime.time, str, datetime.time.fromisoformat),
    "datetime": Codec(
        datetime.datetime, _format_datetime, lambda text: _parse_datetime(text, datetime.datetime.fromisoformat)
    ),
    "timedelta": Codec(
        datetime.timedelta,
        lambda delta: f"{delta // datetime.timedelta.resolution} us",
        lambda text: datetime.timedelta(microseconds=int(_match("(-?[0-9]{1,20}) us", text)[1])),
    ),
    "numpy.datetime64": Codec(np.datetime64, str, lambda text: np.datetime64(_match(NUMPY_DATETIME, text)[0])),
    "numpy.timedelta64": Codec(np.timedelta64, _format_timedelta64, _parse_timedelta64),
    "pandas.Timestamp": Codec("Timestamp", _format_datetime, lambda text: _parse_datetime(text, _pandas().Timestamp)),
    "pandas.Timedelta": Codec(
        "Timedelta",
        lambda delta: _format_timedelta64(delta.to_timedelta64()),
        lambda text: _pandas().Timedelta(_parse_timedelta64(text)),
    ),
}
_TAGS = {codec.value_type: tag for tag, codec in CODECS.items()}


def encode_float(number: float) -> float | dict[str, str]:
    """Return a float as JSON: tagged if it is infinite or NaN, for which JSON has no literal."""
    return float(number) if math.isfinite(number) else {"float": str(float(number))}


def encode_float32s(numbers: np.ndarray) -> list[float | dict[str, str]]:
    """Return an array as JSON, each number in the fewest digits that identify its float32."""
    return [encode_float(float(str(number))) for number in np.asarray(numbers, np.float32)]


def encode_value(value: Any) -> Any:
    """Return a label, a category or an item as JSON. Raise `ValueError` for one that would not round-trip."""
    value = python_scalar(value)
    value_type = pandas_type(value) or type(value)
    if value_type in (str, bool) or (value_type is float and math.isfinite(value)):
        return value
    if value_type is int and abs(value) <= MAX_NATIVE_INTEGER:
        return value
    if value_type is int and abs(value) >= 10**MAX_DIGITS:
        raise ValueError(f"it holds an integer of more than {MAX_DIGITS:,} digits; use text instead")
    if value_type is tuple:
        return {"tuple": [encode_value(each) for each in value]}
    if value_type == "Interval":
        return {_INTERVAL_TAG: [encode_value(value.left), encode_value(value.right), value.closed]}
    if tag := _TAGS.get(value_type):
        encoded = {tag: CODECS[tag].format(value)}
        with contextlib.suppress(ValueError):
            if str(decode_value(encoded)) == str(value):
                return encoded
    raise ValueError(f"a file cannot hold {reprlib.repr(value)}, a {type(value).__name__}; use text or numbers instead")


def decode_value(encoded: Any, depth: int = 0) -> Any:
    """Return the value that `encode_value` encoded: hashable, and never a missing value. Or raise `ValueError`."""
    if type(encoded) in (str, bool, int, float):
        return encoded
    if not isinstance(encoded, dict) or len(encoded) != 1:
        expected = 'text, a number, a boolean or a tagged value like {"date": "2024-02-29"}'
        raise ValueError(f"expected {expected}, got {reprlib.repr(encoded)}")
    if depth == MAX_VALUE_DEPTH:
        raise ValueError(f"a value is nested more deeply than the limit of {MAX_VALUE_DEPTH} levels")
    ((tag, content),) = encoded.items()
    if tag == "tuple" and isinstance(content, list):
        return tuple(decode_value(each, depth + 1) for each in content)
    if tag not in CODECS and tag not in ("tuple", _INTERVAL_TAG):
        raise ValueError(f"{reprlib.repr(tag)} is not a type that gpuevo knows")
    with contextlib.suppress(ValueError, TypeError, ArithmeticError, LookupError, OSError, NotImplementedError):
        value = _decode_tagged(tag, content, depth)
        hash(value), str(value), repr(value)  # pandas builds some values that it cannot hash or print
        if value == value:  # not NaN or NaT
            return value
    raise ValueError(f"expected a valid {tag}, got {reprlib.repr(content)}")


def _decode_tagged(tag: str, content: Any, depth: int) -> Hashable:
    if tag in CODECS and isinstance(content, str):
        return CODECS[tag].parse(content)
    if tag == _INTERVAL_TAG and isinstance(content, list):
        left, right, closed = (decode_value(each, depth + 1) for each in content)
        return _pandas().Interval(left, right, closed)
    raise ValueError
