"""The types that the format is declared in, and validation of parsed JSON against them, by msgspec."""

import builtins
import reprlib
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from gpuevo.app.values import decode_value
from gpuevo.text import format_text

MAX_COUNT = 2**40  # sums of counts, and their products with a weight, stay finite
MAX_WEIGHT, MAX_SUM = 1e120, 1e300  # the same for a leaf's sample weight, and its sums of a numeric target
MAX_EXCERPT_LENGTH = 400  # msgspec quotes an unknown name unescaped and in full, however long


class Entry(msgspec.Struct, forbid_unknown_fields=True):
    """A JSON object. An unknown member is refused, since a misspelt one would change the model unnoticed."""


class Infinity(Entry):
    """An infinite float, as `encode_float` tags it."""

    float: Literal["inf", "-inf"]

    def __float__(self) -> builtins.float:
        return float(self.float)


class NonFinite(Entry):
    """An infinite float or NaN, as `encode_float` tags it."""

    float: Literal["inf", "-inf", "nan"]

    def __float__(self) -> builtins.float:
        return float(self.float)


Number = float | Infinity  # `float(number)` gives the value of either
NumberOrNan = float | NonFinite
Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
Weight = Annotated[float, Meta(ge=0, le=MAX_WEIGHT)]
Sum = Annotated[float, Meta(ge=-MAX_SUM, le=MAX_SUM)]
PositiveCount = Annotated[int, Meta(ge=1, le=MAX_COUNT)]


class Value:
    """A label, category, item or parameter. `validate` decodes it, so that an error has its path."""

    __slots__ = ("decoded",)

    def __init__(self, encoded: Any) -> None:
        self.decoded = decode_value(encoded)


def validate(parsed: Any, declared_type: Any, path: str = "") -> Any:
    """Return `parsed`, the JSON at `path`, as a `declared_type`. Or raise a `ValueError` with the error's path."""
    try:
        return msgspec.convert(parsed, declared_type, dec_hook=lambda custom_type, encoded: custom_type(encoded))
    except UnicodeEncodeError as error:  # msgspec looks names and keywords up as UTF-8, and gives no path then
        raise ValueError(f"it has the unknown name or keyword {reprlib.repr(error.object)}") from None
    except msgspec.ValidationError as error:
        problem, _, inner_path = str(error).partition(" - at `$")
        location = (path + inner_path.removesuffix("`")).removeprefix(".") or "the file"
        problem = problem[0].lower() + problem[1:]
        raise ValueError(f"in {_excerpt(location)}, {_excerpt(problem)}") from None


def _excerpt(text: str) -> str:
    return format_text(text[:MAX_EXCERPT_LENGTH])


def check_length(entries: list[Any], length: int, path: str) -> None:
    """Refuse a list whose length is not the one that another member implies."""
    if len(entries) != length:
        raise ValueError(f"{path} has {len(entries):,} entries, but must have {length:,}")


def check_printable(text: str, path: str) -> str:
    """Return text that gpuevo wrote, and prints unescaped. Refuse it if it has a control code."""
    if not text.isprintable():
        raise ValueError(f"{path} must be one line of text, but is {reprlib.repr(text)}")
    return text


def distinct_values(entries: Iterable[Value], path: str) -> dict[str, Any]:
    """Return a list's values in order, each under its `lookup_key`. Refuse a duplicate."""
    values = {}
    for index, entry in enumerate(entries):
        if (key := lookup_key(entry.decoded)) in values:
            raise ValueError(f"{path}[{index}] must differ from the entries before it: {reprlib.repr(entry.decoded)}")
        values[key] = entry.decoded
    return values


def lookup_key(value: Any) -> str:
    """Return a dictionary key for a value. Not the value itself: a file could hold many numbers with one hash."""
    return repr(int(value) if type(value) is float and value.is_integer() else value)
