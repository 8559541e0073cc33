"""Numbers out of text: with decimal commas, thousands marks, currency signs, percent signs and sizes like 3.5M."""

import contextlib
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

HEAD = 200  # cells that are tried before a whole column is
POWERS = {"%": "e-2", "k": "e3", "m": "e6", "b": "e9", "t": "e12"}

_SPACE = r"[ \x{a0}\x{202f}\x{2009}]"
_MINUS = r"\-\x{2212}\x{2013}"
_CURRENCY = r"(?:us|r|c|a|hk)?\p{Sc}|usd|eur|gbp|chf|jpy|krw|kr\.?|zł|kč|원|円"
_PARTS = (
    rf"^(?P<open>\()?(?P<sign>[+{_MINUS}])?(?:(?P<before>{_CURRENCY}){_SPACE}*(?P<inner>[({_MINUS}])?)?"
    rf"(?P<digits>[.,]?\d(?:(?:[.,'\x{{2019}}]|{_SPACE})?\d)*[.,]?|inf(?:inity)?)"
    rf"(?:(?P<exponent>e[-+]?\d+)|{_SPACE}?(?P<power>[%kmbt]))?"
    rf"(?:{_SPACE}?(?P<after>{_CURRENCY}))?(?P<close>[-)])?$"
)


def _digits_pattern(decimal: str) -> str:
    thousands = rf"(?:[{',' if decimal == '.' else '.'}'\x{{2019}}]|{_SPACE})"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if decimal == "." else ""
    return rf"^(?:(?:\d*|[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+{lakhs})(?:[{decimal}]\d*)?|inf|infinity)$"


def every(flags: Any) -> bool:
    """Whether all of Arrow's `flags` that are not missing are true."""
    return pc.all(flags, min_count=0).as_py()


def some(flags: Any) -> bool:
    return pc.any(flags, min_count=0).as_py()


def looks_like_numbers(text: Any) -> Any:
    """Return which cells are shaped like a number, in whichever convention."""
    return pc.match_substring_regex(pc.utf8_lower(text), _PARTS)


def has_codes(text: Any) -> bool:
    """Whether a cell starts like 007 or 0x1F, and has no decimal mark, as 09.5 has."""
    padded = pc.and_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), 1))
    if not some(padded):
        return False
    second = pc.utf8_slice_codeunits(text := text.filter(padded), 1, 2)
    codes = text.filter(pc.is_in(second, pa.array(list("0123456789xX"), second.type)))
    return not every(pc.match_substring_regex(codes, r"^\d+[.,]\d"))


def plain_decimal(text: Any) -> str | None:
    """Return the decimal mark of a column of bare fractions, if some cell shows it not to be a thousands mark."""
    for mark in ".,":
        if not some(pc.match_substring(text, mark)):
            continue
        bare = rf"^-?(?:0|[1-9]\d*)?(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?$"
        grouped = rf"^-?(?:\d+|[1-9]\d?\d?[{mark}]\d{{3}})$"
        if every(pc.match_substring_regex(text, bare)) and not every(pc.match_substring_regex(text, grouped)):
            return mark
    return None


def read_numbers(
    text: Any, decimal: str | None, sizes: bool = False, prices: bool = False, suffixes: set[str] | None = None
) -> dict[str, Any]:
    """Return the readings of a column of trimmed text as int64 or float64, by the decimal mark that each assumes.

    There is none if it is not all numbers, and there are two for a column like `1,234`. The key is "" if no cell has
    a mark. `5K` may be a category, so sizes count only with `sizes` or beside one with a fraction, like `1.5K`.
    `1.8m` and `1.5t` are metres and tonnes, except in `prices`. The suffixes that were met are added to `suffixes`.
    """
    head = text[:HEAD].drop_null()
    with contextlib.suppress(pa.ArrowInvalid):
        head.cast(pa.int64())  # a cast that fails is slow
        return {"": text.cast(pa.int64())}
    if decimal != "," and plain_decimal(head) == ".":
        with contextlib.suppress(pa.ArrowInvalid):
            return {".": text.cast(pa.float64())}
    if not every(looks_like_numbers(head)):
        return {}
    distinct = pc.unique(text).drop_null()
    places = pc.index_in(text, distinct)
    if not prices and some(pc.match_substring_regex(distinct, rf"[\d.,]{_SPACE}?[mbt]")):
        return {}
    readings = _spelled(distinct, decimal, sizes or prices, set() if suffixes is None else suffixes)
    return {mark: values.take(places) for mark, values in readings.items()}


def _spelled(distinct: pa.Array, decimal: str | None, sizes: bool, suffixes: set[str]) -> dict[str, pa.Array]:
    found = pc.extract_regex(pc.utf8_lower(distinct.cast(pa.string())), _PARTS)
    if found.null_count:
        return {}
    part = {field.name: cells for field, cells in zip(found.type, found.flatten(), strict=True)}
    digits, power = part["digits"], part["power"]
    opened = pc.or_(pc.equal(part["open"], "("), pc.equal(part["inner"], "("))
    signs = pc.binary_join_element_wise(part["open"], part["sign"], part["inner"], part["close"], "")
    currencies = {*pc.unique(part["before"]).to_pylist(), *pc.unique(part["after"]).to_pylist()} - {""}
    powers = set(pc.unique(power).to_pylist())
    marked = pc.match_substring_regex(digits, "[.,]")
    if (
        len(currencies) > 1
        or ("%" in powers and len(powers) > 1)
        or not every(pc.equal(opened, pc.equal(part["close"], ")")))
        or not every(pc.or_(pc.less(pc.utf8_length(signs), 2), pc.equal(signs, "()")))
        or (powers - {"", "%"} and not sizes and not some(pc.and_(marked, pc.not_equal(power, ""))))
        or some(
            pc.and_(pc.starts_with(digits, "inf"), pc.or_(pc.not_equal(power, ""), pc.not_equal(part["exponent"], "")))
        )
    ):
        return {}

    suffixes |= powers - {"", "%"}
    sign = pc.if_else(pc.is_in(signs, pa.array(["", "+"])), "", "-")
    scale = pa.array(POWERS.values()).take(pc.index_in(power, pa.array(POWERS))).fill_null("")
    readings = {}
    for mark in decimal or ("." + "," * some(marked)):
        if not every(pc.match_substring_regex(digits, _digits_pattern(mark))):
            continue
        bare = pc.replace_substring(pc.replace_substring_regex(digits, rf"[^\da-z{mark}]", ""), mark, ".")
        # The power goes in as an exponent, so that 0.71% is the very float that 0.0071 is.
        plain = pc.binary_join_element_wise(sign, bare, part["exponent"], scale, "")
        whole = every(pc.match_substring_regex(plain, r"^-?\d+$"))
        with contextlib.suppress(pa.ArrowInvalid):  # a whole number beyond 64 bits is a code
            readings[mark if some(marked) else ""] = plain.cast(pa.int64() if whole else pa.float64())
    return readings
