"""Inferring a column's type (numbers, Booleans, dates or text), and which of its cells are missing."""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gpuevo.io.frames import ArrowColumn, all_true, any_true, mask_missing
from gpuevo.io.inference.dates import NotDatesError, iso_text, looks_like_dates, parse_dates
from gpuevo.io.inference.missing_codes import codes_to_apply
from gpuevo.io.inference.numbers import (
    SAMPLE_CELLS,
    Ambiguity,
    Candidates,
    has_leading_zeros,
    looks_like_numbers,
    parse_numbers,
    plain_decimal_mark,
)
from gpuevo.io.inference.wide import plain_numbers
from gpuevo.io.names import existing_columns, normalize_name, normalize_text
from gpuevo.io.options import ReadContext
from gpuevo.tables.frames import WIDE_COLUMNS
from gpuevo.tables.pieces import THREADS
from gpuevo.text import format_list


def _in_each_case(*markers: str) -> list[str]:
    return sorted({cased for marker in markers for cased in (marker, marker.lower(), marker.upper(), marker.title())})


# Missing-value markers: in any column; in text, unless `_is_a_value`; and among numbers, Booleans and dates.
ALWAYS_MISSING = ["", "?", "#N/A"]
MISSING_IN_TEXT = ["NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N"]
MISSING_NUMBERS = _in_each_case(
    *(*ALWAYS_MISSING, *MISSING_IN_TEXT, "n.a.", "None", "nil", "missing", "NaT", "-", "--", ".", "\u2013", "\u2014"),
    *("#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!", "#NV"),
)
# Combining marks, decomposed Hangul, no-break and zero-width spaces, and full-width digits.
NEEDS_NORMALIZING = r"[\pM\x{1100}-\x{11ff}\x{a0}\x{202f}\x{200b}\x{feff}\x{ff10}-\x{ff19}]"
# Under such a name, NA may be Namibia, North America, a ticker or sodium.
CODE_COLUMN_NAME = r"countr|region|continent|nation|market|territor|iso|code|symbol|ticker|element"
MIN_THREADED_ROWS = 100_000  # with fewer, starting threads costs more than it saves
DECIMAL_ADVICE = "give the decimal mark with --decimal . or --decimal , (decimal=)"


class _Inferred(NamedTuple):
    """The ways to parse one column, and what to tell the user about it."""

    candidates: Candidates
    markers: tuple[str, ...] = ()  # those of MOSTLY_MISSING that were read as missing text
    zero_padded: bool = False  # whether it is text only because of leading zeros
    suffixes: frozenset[str] = frozenset()  # as `parse_numbers` sees them
    ambiguity: Ambiguity | None = None  # if it has two candidates
    day_first: bool | None = None
    warning: str | None = None


def clean_text(column: ArrowColumn) -> ArrowColumn:
    """Return text trimmed, and normalised as by `normalize_text`."""
    text = pc.utf8_trim_whitespace(column)
    if all_true(pc.string_is_ascii(text)):
        return text
    distinct = pc.unique(text).drop_null()
    if not any_true(pc.match_substring_regex(distinct, NEEDS_NORMALIZING)):
        return text
    return pa.array(map(normalize_text, distinct.to_pylist()), text.type).take(pc.index_in(text, distinct))


def is_boolean(text: ArrowColumn) -> ArrowColumn:
    """Return which cells are `true` or `false`, in any case."""
    return pc.is_in(pc.ascii_lower(text), pa.array(["true", "false"]))


def _unwrap_formulas(text: ArrowColumn) -> ArrowColumn:
    """Return text with 007 for `="007"`, which is how a spreadsheet is told to keep leading zeros."""
    return pc.replace_substring_regex(text, '^="(.*)"$', r"\1") if any_true(pc.starts_with(text, '="')) else text


def require_numbers(text: ArrowColumn, name: str, reading: ReadContext, context: str) -> ArrowColumn:
    """Parse a column that must hold numbers, `007` and `5K` too. `context` starts the message of an error."""
    text, suffixes = mask_missing(_unwrap_formulas(clean_text(text)), MISSING_NUMBERS), set[str]()
    candidates = parse_numbers(text, None, magnitudes=True, suffixes_seen=suffixes)
    reading.percent += [name] if "%" in suffixes else []
    if len(candidates) == 2:
        return candidates[reading.options.decimal or _settle_mark({name: Ambiguity.of(text)}, reading, "")]
    if len(candidates) == 1:
        return next(iter(candidates.values()))
    if not candidates:
        words = text.filter(pc.invert(looks_like_numbers(text)))[:1]
        for cell in (words if len(words) else pc.unique(text).drop_null()[:SAMPLE_CELLS]).to_pylist():
            if not parse_numbers(pa.array([cell]), None, magnitudes=True):
                raise ValueError(f"{context}, but holds {cell[:40]!r} in row {pc.index(text, cell).as_py() + 1:,}")
    raise ValueError(f"{context}, but they are not all written in one clear way; {DECIMAL_ADVICE}")


def infer_types(
    columns: dict[str, ArrowColumn], reading: ReadContext, separator: str, decimal: str | None
) -> dict[str, ArrowColumn]:
    """Convert columns of text to the types that they hold. Any that are floats already were parsed with `decimal`."""
    as_written, categorical = existing_columns(columns, reading.text), existing_columns(columns, reading.categorical)

    codes = codes_to_apply(columns, reading)
    plain = {}
    if len(columns) >= WIDE_COLUMNS:
        others = {name: each for name, each in columns.items() if name not in as_written and name not in categorical}
        found = plain_numbers(others, MISSING_NUMBERS, reading.options.decimal)
        plain = {name: _Inferred(candidates, ambiguity=ambiguity) for name, candidates, ambiguity in found}

    def infer(name: str) -> _Inferred:
        column = columns[name]
        if name in plain:
            return plain[name]
        if pa.types.is_floating(column.type):
            return _Inferred({decimal or "": column})
        if name in codes:
            coded = pc.is_in(pc.utf8_trim_whitespace(column), pa.array(codes[name], pa.string()))
            column = pc.if_else(coded, "" if name in as_written else "?", column)
        if name in as_written:
            return _Inferred({"": mask_missing(_unwrap_formulas(clean_text(column)), [""])})
        return _infer_categorical(name, column, reading) if name in categorical else _infer_type(name, column, reading)

    if max(map(len, columns.values()), default=0) < MIN_THREADED_ROWS:
        inferred = {name: infer(name) for name in columns}
    else:
        with ThreadPoolExecutor(THREADS) as pool:  # Arrow releases the GIL
            inferred = dict(zip(columns, pool.map(infer, columns), strict=True))
    _report(inferred, reading)
    reading.zero_padded += [name for name, each in inferred.items() if each.zero_padded and name not in categorical]
    return _choose_candidates(inferred, reading, separator)


def _report(inferred: dict[str, _Inferred], reading: ReadContext) -> None:
    """Add the columns' warnings to `reading`, with notes on missing-value markers and magnitude suffixes."""
    # A reader without the option `numeric` takes only numbers, which no warning about a sign can then help.
    numeric = inferred if reading.numeric is None else existing_columns(inferred, reading.numeric)
    reading.warnings += [
        each.warning for name, each in inferred.items() if each.warning and not (each.suffixes and name in numeric)
    ]
    reading.percent += [name for name, each in inferred.items() if "%" in each.suffixes]
    if len(orders := {each.day_first for each in inferred.values()} - {None}) == 1:
        reading.day_first = orders.pop()
    if marked := [name for name, each in inferred.items() if each.markers]:
        markers = sorted({marker for each in inferred.values() for marker in each.markers})
        reading.notes.append(f"{format_list(markers)} means missing in {format_list(marked, 3)}")
    if scaled := [name for name, each in inferred.items() if each.suffixes - set("%-)")]:
        reading.notes.append(
            f"K, M, B and T mean thousands, millions, billions and trillions in {format_list(scaled, 3)}"
            + ("" if reading.numeric is None else "; --categorical (text=) keeps the text")
        )


def _choose_candidates(inferred: dict[str, _Inferred], reading: ReadContext, separator: str) -> dict[str, ArrowColumn]:
    """Choose each column's candidate."""
    reading.decimal = _file_decimal_mark(inferred, reading) or reading.decimal  # labels start from their table's
    used = inferred if reading.numbers is None else existing_columns(inferred, reading.numbers)
    ambiguous = {name: each.ambiguity for name, each in inferred.items() if each.ambiguity and name in used}
    mark = _settle_mark(ambiguous, reading, separator) if ambiguous else "."
    return {name: each.candidates.get(mark, next(iter(each.candidates.values()))) for name, each in inferred.items()}


def _file_decimal_mark(inferred: dict[str, _Inferred], reading: ReadContext) -> str | None:
    """Return the decimal mark of the unambiguous columns; `None` if they show none, or both."""
    unambiguous = {name: each for name, each in inferred.items() if len(each.candidates) == 1}
    first_column = {mark: name for name, each in reversed(unambiguous.items()) for mark in each.candidates if mark}
    if len(first_column) == 2:
        reading.warnings.append(
            f"{first_column['.']!r} is read with a decimal point and {first_column[',']!r} with a decimal comma; "
            f"if one of them is text, {DECIMAL_ADVICE}"
        )
        return None
    if "," in first_column and reading.options.decimal is None:
        reading.notes.append("the decimal mark is a comma")
    return next(iter(first_column), None)


def _settle_mark(ambiguous: dict[str, Ambiguity], reading: ReadContext, separator: str) -> str:
    """Return the decimal mark of columns like `1.234`, which fit both. Other columns are a hint, and no proof."""
    with_comma = [name for name, each in ambiguous.items() if re.search(r"\d,\d", each.example)]
    # Commas between the columns speak against a decimal comma, and semicolons for it.
    shown, unlikely = reading.decimal, {",": ",", ";": "."}.get(separator)
    reading.decimal = mark = shown or reading.usual.decimal or ("" if with_comma else ".")
    if mark == reading.usual.decimal and (shown or mark != unlikely):
        return mark
    # Between commas, a point is a decimal mark unless the column itself suggests otherwise.
    certain = separator == "," and mark == "."
    doubtful = [name for name, each in ambiguous.items() if not certain or each.like_thousands or name in with_comma]
    if doubtful:
        name = with_comma[0] if with_comma else doubtful[0]
        problem = f"{ambiguous[name].example!r} in column {name!r} may have a decimal mark or a thousands mark"
        if not mark:
            raise ValueError(f"{problem}; {DECIMAL_ADVICE}")
        others = f", like {format_list([each for each in doubtful if each != name], 2)}" if len(doubtful) > 1 else ""
        reading.warnings.append(
            f"{problem}, and is read with {mark!r} for decimals{others}; to be sure, {DECIMAL_ADVICE}"
        )
    return mark


def _infer_categorical(name: str, column: ArrowColumn, reading: ReadContext) -> _Inferred:
    """Infer a column's type, but keep numbers as text unless all are plain integers: 1.1 and 1.10 are two codes."""
    inferred = _infer_type(name, column, reading)
    if any(each.type in (pa.int64(), pa.float64()) for each in inferred.candidates.values()):
        text = clean_text(column)
        if not all_true(pc.match_substring_regex(mask_missing(text, MISSING_NUMBERS), r"^(?:0|-?[1-9]\d*)$")):
            return _as_text(name, text)
    return inferred


def _infer_type(name: str, column: ArrowColumn, reading: ReadContext) -> _Inferred:
    """Try each type in turn: on the first cells, and on the whole column only if they fit."""
    if counts := _as_counts(column):
        return counts
    text = clean_text(column)
    if any_true(pc.starts_with(text[:SAMPLE_CELLS], '="')):
        return _as_text(name, text)
    head = mask_missing(text[:SAMPLE_CELLS], MISSING_NUMBERS).drop_null()
    if not len(head):
        head = mask_missing(text, MISSING_NUMBERS).drop_null()[:SAMPLE_CELLS]
    if not len(head):
        blank = mask_missing(text, ALWAYS_MISSING)
        return _Inferred({"": blank.cast(pa.float64()) if blank.null_count == len(blank) else blank})
    return (
        _as_numbers(name, text, head, reading)
        or _as_booleans(text, head)
        or _with_iso_dates(name, _as_text(name, text), head, reading)
    )


def _as_counts(column: ArrowColumn) -> _Inferred | None:
    """The fast path for a long column of digits alone, which needs no trimming and has no missing values."""
    if len(column) <= SAMPLE_CELLS or not all_true(pc.ascii_is_decimal(column[:SAMPLE_CELLS])):
        return None
    try:
        return None if has_leading_zeros(column) else _Inferred({"": column.cast(pa.int64())})
    except pa.ArrowInvalid:
        return None


def _as_numbers(name: str, text: ArrowColumn, head: ArrowColumn, reading: ReadContext) -> _Inferred | None:
    if not (all_true(pc.ascii_is_decimal(head)) or plain_decimal_mark(head) or all_true(looks_like_numbers(head))):
        return None
    values = mask_missing(text, MISSING_NUMBERS)
    suffixes: set[str] = set()
    if not (candidates := parse_numbers(values, reading.options.decimal, suffixes_seen=suffixes)):
        return None
    if has_leading_zeros(values):
        return _as_text(name, text)._replace(zero_padded=True)
    ambiguity = Ambiguity.of(values) if len(candidates) > 1 else None
    warning = _sign_warning(name, values) if suffixes & {"-", ")"} else None
    return _Inferred(candidates, suffixes=frozenset(suffixes), ambiguity=ambiguity, warning=warning)


def _sign_warning(name: str, values: ArrowColumn) -> str | None:
    """Return a warning if cells like `1-` or `(1)` could be grades or footnotes: nothing shows them to be amounts."""
    if not all_true(pc.match_substring_regex(values, r"^[-+(]?\d+[-)]?$")):
        return None
    example = values.filter(pc.match_substring_regex(values, r"[-)]$"))[0].as_py()
    return (
        f"{example!r} in column {name!r} is read as a negative number; to keep the column as text, give "
        "--categorical (text=), and to confirm, --numeric (numeric=)"
    )


def _as_booleans(text: ArrowColumn, head: ArrowColumn) -> _Inferred | None:
    if not all_true(is_boolean(head)):
        return None
    values = mask_missing(text, MISSING_NUMBERS)
    if not all_true(is_boolean(values.drop_null())):
        return None
    return _Inferred({"": pc.equal(pc.ascii_lower(values), "true")})


def _as_text(name: str, text: ArrowColumn) -> _Inferred:
    text = _unwrap_formulas(text)
    marked = pc.is_in(text, pa.array(ALWAYS_MISSING + MISSING_IN_TEXT))
    if not any_true(marked):
        return _Inferred({"": text})
    found = pc.unique(text.filter(marked)).to_pylist()
    markers = tuple(each for each in found if each in MISSING_IN_TEXT and not _is_a_value(each, name, text, found))
    return _Inferred({"": mask_missing(text, [*ALWAYS_MISSING, *markers])}, markers)


def _is_a_value(marker: str, name: str, text: ArrowColumn, markers_found: list[str]) -> bool:
    """Whether a marker like `NA` is one of a text column's values.

    It is if empty cells stand for the missing ones, or if it may be a code like Namibia's.
    """
    if "" in markers_found:
        return True
    if marker != "NA":
        return False
    if re.search(CODE_COLUMN_NAME, normalize_name(name)):
        return True
    return any_true(pc.match_substring_regex(mask_missing(pc.unique(text), MISSING_IN_TEXT), "^[A-Z]{2,5}$"))


def _with_iso_dates(name: str, text: _Inferred, head: ArrowColumn, reading: ReadContext) -> _Inferred:
    """Return a column of text with its dates as 2020-01-31, if it holds nothing else."""
    if not (reading.iso_dates and all_true(pc.match_substring_regex(head, r"\d")) and all_true(looks_like_dates(head))):
        return text
    if all_true(pc.match_substring_regex(head, r"^\d{4}-\d\d-\d\d")) and not all_true(pc.ends_with(head, "00:00:00")):
        return text
    try:
        dates = parse_dates(
            mask_missing(text.candidates[""], MISSING_NUMBERS), reading.options.day_first, usual=reading.usual.day_first
        )
    except NotDatesError:
        return text
    except ValueError as error:
        return text._replace(warning=f"column {name!r} is left as it is written: {error}")
    if dates.utc is not None:
        return text
    warning = dates.warning and f"in column {name!r}, {dates.warning}"
    return _Inferred({"": iso_text(dates.local)}, day_first=dates.day_first, warning=warning)
