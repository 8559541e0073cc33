"""What a column of cells is: numbers, Booleans, dates or text, and which of its cells are missing."""

import os
import re
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gpuevo.io.inference.dates import NotDates, iso_text, looks_like_dates, parse_dates
from gpuevo.io.inference.numbers import HEAD, every, has_codes, looks_like_numbers, plain_decimal, read_numbers, some
from gpuevo.io.names import folded, named_among, usual_spelling
from gpuevo.io.options import Reading
from gpuevo.text import format_list


def _spellings(*marks: str) -> list[str]:
    return sorted({spelling for mark in marks for spelling in (mark, mark.lower(), mark.upper(), mark.title())})


ALWAYS_MISSING = ["", "?", "#N/A"]
MOSTLY_MISSING = ["NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N"]  # among text; see `_is_a_value`
MISSING_NUMBERS = _spellings(
    *(*ALWAYS_MISSING, *MOSTLY_MISSING, "n.a.", "None", "nil", "missing", "NaT", "-", "--", ".", "\u2013", "\u2014"),
    *("#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!", "#NV"),
)
# Combining marks, Hangul in pieces, no-break and zero-width spaces, and full-width digits.
UNUSUAL = r"[\pM\x{1100}-\x{11ff}\x{a0}\x{202f}\x{200b}\x{feff}\x{ff10}-\x{ff19}]"
PLACES = r"countr|region|continent|nation|market|territor|iso|code|symbol|ticker|element"
THREADED_FROM = 100_000  # rows
DECIMAL_ADVICE = "give the decimal mark with --decimal . or --decimal , (decimal=)"


class Typed(NamedTuple):
    """A column's readings by the decimal mark that each assumes, with "" for one that assumes none."""

    readings: dict[str, Any]
    marks: tuple[str, ...] = ()  # those of MOSTLY_MISSING that were taken for missing text
    coded: bool = False  # whether only its leading zeros make it text
    doubt: str | None = None
    sized: bool = False  # whether it has numbers like 1.5K


def without(text: Any, marks: Collection[str]) -> Any:
    """Return `text` with the cells that are one of `marks` missing."""
    marked = pc.is_in(text, pa.array(marks, text.type))
    return pc.if_else(marked, pa.scalar(None, text.type), text) if some(marked) else text


def cleaned(column: Any) -> Any:
    """Return text without padding, and with one spelling of what looks the same, such as an accent or a space."""
    text = pc.utf8_trim_whitespace(column)
    if every(pc.string_is_ascii(text)):
        return text
    distinct = pc.unique(text).drop_null()
    if not some(pc.match_substring_regex(distinct, UNUSUAL)):
        return text
    return pa.array(map(usual_spelling, distinct.to_pylist()), text.type).take(pc.index_in(text, distinct))


def _unwrapped(text: Any) -> Any:
    """Return text with 007 for `="007"`, which is how a spreadsheet is told to keep leading zeros."""
    return pc.replace_substring_regex(text, '^="(.*)"$', r"\1") if some(pc.starts_with(text, '="')) else text


def as_quantities(text: Any, decimal: str | None, problem: str) -> Any:
    """Return text that is known to hold numbers as numbers, `007` and `5K` too. `problem` starts an error's message."""
    text = without(_unwrapped(cleaned(text)), MISSING_NUMBERS)
    readings = read_numbers(text, None, sizes=True)
    if len(readings) == 2 and (decimal or not some(pc.match_substring(text, ","))):
        return readings[decimal or "."]
    if len(readings) == 1:
        return next(iter(readings.values()))
    if not readings:
        words = text.filter(pc.invert(looks_like_numbers(text)))[:1]
        for cell in (words if len(words) else pc.unique(text).drop_null()[:HEAD]).to_pylist():
            if not read_numbers(pa.array([cell]), None, sizes=True):
                raise ValueError(f"{problem}, but holds {cell[:40]!r} in row {pc.index(text, cell).as_py() + 1:,}")
    raise ValueError(f"{problem}, but they are not all written in one clear way; {DECIMAL_ADVICE}")


def typed_columns(columns: dict[str, Any], reading: Reading, separator: str, decimal: str | None) -> dict[str, Any]:
    """Return Arrow columns of text as what they hold. Any that are floats already were read with `decimal`."""
    as_written, categorical = named_among(columns, reading.text), named_among(columns, reading.categorical)

    def study(name: str) -> Typed:
        column = columns[name]
        if pa.types.is_floating(column.type):
            return Typed({decimal or "": column})
        if name in as_written:
            return Typed({"": without(_unwrapped(cleaned(column)), [""])})
        typed = _typed(name, column, reading)
        if name in categorical and any(each.type in (pa.int64(), pa.float64()) for each in typed.readings.values()):
            text = cleaned(column)
            if not every(pc.match_substring_regex(without(text, MISSING_NUMBERS), r"^(?:0|-?[1-9]\d*)$")):
                return _text(name, text)
        return typed

    if max(map(len, columns.values()), default=0) < THREADED_FROM:
        studied = {name: study(name) for name in columns}
    else:
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:  # Arrow works without the interpreter lock
            studied = dict(zip(columns, pool.map(study, columns), strict=True))

    reading.doubts += [typed.doubt for typed in studied.values() if typed.doubt]
    if marked := [name for name, typed in studied.items() if typed.marks]:
        marks = sorted({mark for typed in studied.values() for mark in typed.marks})
        reading.notes.append(f"{format_list(marks)} means missing in {format_list(marked, 3)}")
    if sized := [name for name, typed in studied.items() if typed.sized]:
        reading.notes.append(
            f"K, M, B and T mean thousands, millions, billions and trillions in {format_list(sized, 3)}"
        )
    reading.coded += [name for name, typed in studied.items() if typed.coded and name not in categorical]
    return _settled(studied, columns, reading, separator)


def _settled(studied: dict[str, Typed], columns: dict[str, Any], reading: Reading, separator: str) -> dict[str, Any]:
    """Choose each column's reading. The columns that show their decimal mark settle those that do not."""
    sure = {name: typed for name, typed in studied.items() if len(typed.readings) == 1}
    shown = {mark: name for name, typed in reversed(sure.items()) for mark in typed.readings}
    shown.pop("", None)
    if len(shown) == 2:
        reading.doubts.append(
            f"{shown['.']!r} is read with a decimal point and {shown[',']!r} with a decimal comma; "
            f"if one of them is text, {DECIMAL_ADVICE}"
        )
    elif "," in shown and reading.options.decimal is None:
        reading.notes.append("the decimal mark is a comma")
    reading.decimal = next(iter(shown)) if len(shown) == 1 else None
    wanted = columns if reading.numbers is None else named_among(columns, reading.numbers)
    chosen = {}
    for name, typed in studied.items():
        mark = next(iter(typed.readings))
        if len(typed.readings) > 1 and name in wanted:
            text = cleaned(columns[name])
            example = text.filter(pc.match_substring_regex(text, r"\d[.,]\d"))[0].as_py()
            doubt = f"{example!r} in column {name!r} may have a decimal mark or a thousands mark"
            if len(shown) == 1:
                mark = next(iter(shown))
            elif re.search(r"\d,\d", example):
                raise ValueError(f"{doubt}; {DECIMAL_ADVICE}")
            # Semicolons go with decimal commas, and commas with decimal points. Elsewhere 950 beside 1.234 is the sign.
            suspect = separator == ";" or (separator in "\t| " and some(pc.match_substring_regex(text, r"^-?\d+$")))
            if (suspect and len(shown) != 1) or (separator == mark == "," and "," not in example):
                reading.doubts.append(f"{doubt}, and is read with {mark!r} for decimals; to be sure, {DECIMAL_ADVICE}")
        chosen[name] = typed.readings[mark]
    return chosen


def _typed(name: str, column: Any, reading: Reading) -> Typed:
    if every(pc.ascii_is_decimal(column[:HEAD])) and len(column) > HEAD:
        try:  # the usual column of counts, without the passes below
            if not has_codes(column):
                return Typed({"": column.cast(pa.int64())})
        except pa.ArrowInvalid:
            pass
    text = cleaned(column)
    head = text[:HEAD]
    if some(pc.starts_with(head, '="')):
        return _text(name, text)
    head = without(head, MISSING_NUMBERS).drop_null()
    if not len(head):
        head = without(text, MISSING_NUMBERS).drop_null()[:HEAD]
    if not len(head):
        blank = without(text, ALWAYS_MISSING)
        return Typed({"": blank.cast(pa.float64()) if blank.null_count == len(blank) else blank})

    if every(pc.ascii_is_decimal(head)) or plain_decimal(head) or every(looks_like_numbers(head)):
        values = without(text, MISSING_NUMBERS)
        suffixes: set[str] = set()
        if readings := read_numbers(values, reading.options.decimal, suffixes=suffixes):
            if has_codes(values):
                return _text(name, text)._replace(coded=True)
            return Typed(readings, sized=bool(suffixes))
    if every(_is_boolean(head)) and every(_is_boolean((values := without(text, MISSING_NUMBERS)).drop_null())):
        return Typed({"": pc.equal(pc.ascii_lower(values), "true")})
    return _respelled(name, _text(name, text), head, reading)


def _is_boolean(text: Any) -> Any:
    return pc.is_in(pc.ascii_lower(text), pa.array(["true", "false"]))


def _text(name: str, text: Any) -> Typed:
    text = _unwrapped(text)
    marked = pc.is_in(text, pa.array(ALWAYS_MISSING + MOSTLY_MISSING))
    if not some(marked):
        return Typed({"": text})
    found = pc.unique(text.filter(marked)).to_pylist()
    marks = tuple(mark for mark in found if mark in MOSTLY_MISSING and not _is_a_value(mark, name, text, found))
    return Typed({"": without(text, [*ALWAYS_MISSING, *marks])}, marks)


def _is_a_value(mark: str, name: str, text: Any, found: list[str]) -> bool:
    """Whether a mark like `NA` is one of a text column's values.

    It is if blanks stand for the missing ones, or if it may be Namibia, North America or a ticker.
    """
    if "" in found:
        return True
    if mark != "NA":
        return False
    others = without(pc.unique(text), MOSTLY_MISSING)
    return bool(re.search(PLACES, folded(name))) or some(pc.match_substring_regex(others, "^[A-Z]{2,5}$"))


def _respelled(name: str, typed: Typed, head: Any, reading: Reading) -> Typed:
    """Return a column of text with its dates as 2020-01-31, if it holds nothing else."""
    if not reading.iso_dates or not every(pc.match_substring_regex(head, r"\d")) or not every(looks_like_dates(head)):
        return typed
    if every(pc.match_substring_regex(head, r"^\d{4}-\d\d-\d\d")) and not every(pc.ends_with(head, "00:00:00")):
        return typed
    try:
        dates = parse_dates(without(typed.readings[""], MISSING_NUMBERS), reading.options.day_first)
    except NotDates:
        return typed
    except ValueError as error:
        return typed._replace(doubt=f"column {name!r} is left as it is written: {error}")
    doubt = dates.doubt and f"in column {name!r}, {dates.doubt}"
    return Typed({"": iso_text(dates.local)}, doubt=doubt) if dates.utc is None else typed
