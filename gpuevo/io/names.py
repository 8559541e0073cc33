"""Normalising names, and looking columns up by name or position."""

import collections
import contextlib
import difflib
import numbers
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from gpuevo.text import format_list

INVISIBLE_CHARACTERS = {0xA0: " ", 0x202F: " ", 0x200B: None, 0xFEFF: None}  # no-break and zero-width spaces
MAX_COMPARED_LENGTH = 200  # of a name in a search for close matches, whose time is quadratic in it


def normalize_text(text: str) -> str:
    """Return trimmed text in Unicode's NFC, with plain spaces. A number in full-width digits gets ASCII ones."""
    if re.fullmatch(r"[\uff10-\uff19\uff0b-\uff0e0-9+,.-]+", text):
        return unicodedata.normalize("NFKC", text)
    return unicodedata.normalize("NFC", text).translate(INVISIBLE_CHARACTERS).strip()


def normalize_name(name: Any) -> str:
    """Return a name case-folded and trimmed, with one space for each run of spaces or underscores."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split())


def alphanumeric_name(name: Any) -> str:
    """Return the letters and digits of a name, by which well-known columns are recognised."""
    return re.sub(r"[^\w%]|_", "", normalize_name(name))


def spelling_warnings(values: Iterable[Any], context: str) -> list[str]:
    """Return a warning if two of the distinct `values` differ only in case, spacing or a final point."""
    seen: dict[str, str] = {}
    for value in values:
        if isinstance(value, str) and (first := seen.setdefault(normalize_name(value).rstrip("."), value)) != value:
            return [
                f"{context} has both {first!r} and {value!r}, which count as different values; "
                "if they are the same, spell them alike"
            ]
    return []


def matching_columns(columns: Iterable[Any], wanted: Any) -> list[Any]:
    """Return the columns named `wanted` or, failing that, those that differ from it only in case and padding."""
    columns, normalized = list(columns), normalize_name(wanted)
    return [name for name in columns if name == wanted] or [
        name for name in columns if normalize_name(name) == normalized
    ]


def find_column(columns: Iterable[Any], wanted: str | int, context: str) -> Any:
    """Return the column with the name `wanted`, whatever its case and padding, or else at that position.

    Positions count from 0, or back from -1; `first` and `last` are positions too. `context` prefixes errors.
    """
    columns = list(columns)
    if len(found := matching_columns(columns, wanted)) == 1:
        return found[0]
    if found:
        raise ValueError(f"{context}: {wanted!r} could be any of {format_list(found)}; give the exact name")
    text = {"first": "0", "last": "-1"}.get(normalize_name(wanted), str(wanted).strip())
    if isinstance(wanted, str | numbers.Integral) and re.fullmatch(r"-?[0-9]{1,18}", text):
        if -len(columns) <= int(text) < len(columns):
            return columns[int(text)]
        raise ValueError(f"{context}: there is no column {text}; positions run from 0 to {len(columns) - 1}")
    by_normalized = {normalize_name(name)[:MAX_COMPARED_LENGTH]: name for name in columns}
    close = difflib.get_close_matches(normalize_name(wanted)[:MAX_COMPARED_LENGTH], by_normalized, 1)
    advice = f"did you mean {by_normalized[close[0]]!r}?" if close else f"the columns are {format_list(columns)}"
    raise ValueError(f"{context}: there is no column {wanted!r}; {advice}")


def find_columns(columns: Iterable[Any], wanted: Iterable[str | int], context: str) -> list[Any]:
    """Return the columns that a flag names, singly or in comma-separated lists, without repeats."""
    columns = list(columns)
    parts = (
        part for given in wanted for part in ([given] if matching_columns(columns, given) else str(given).split(","))
    )
    return list(dict.fromkeys(find_column(columns, part, context) for part in parts))


def existing_columns(columns: Iterable[str], wanted: Iterable[str | int]) -> set[str]:
    """Return the columns that `wanted` names, ignoring any that does not exist."""
    columns = list(columns)
    found: set[str] = set()
    exact = set(columns)
    for each in wanted:
        with contextlib.suppress(ValueError):
            found.update([each] if isinstance(each, str) and each in exact else find_columns(columns, [each], ""))
    return found


def check_distinct(names: Iterable[str]) -> None:
    """Raise a ValueError if two columns have the same name."""
    if repeated := [name for name, uses in collections.Counter(names).items() if uses > 1]:
        raise ValueError(f"more than one column is named {format_list(repeated)}; rename or remove the repeats")
