"""Finding the column that a user means."""

import collections
import contextlib
import difflib
import numbers
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from gpuevo.text import format_list

INVISIBLE = {0xA0: " ", 0x202F: " ", 0x200B: None, 0xFEFF: None}


def usual_spelling(text: str) -> str:
    """Return text with composed accents and plain spaces. A number in full-width digits gets the usual ones."""
    if re.fullmatch(r"[\uff10-\uff19\uff0b-\uff0e0-9+,.-]+", text):
        return unicodedata.normalize("NFKC", text)
    return unicodedata.normalize("NFC", text).translate(INVISIBLE).strip()


def folded(name: Any) -> str:
    """Return a name without its case and padding, and with one space for each run of spaces or underscores."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split())


def bare(name: Any) -> str:
    """Return the letters and digits of a name, by which well-known columns are recognised."""
    return re.sub(r"[^\w%]|_", "", folded(name))


def doubt_about_spellings(values: Iterable[Any], what: str) -> list[str]:
    """Return a warning if two of the distinct `values` are likely to be one, typed in two ways."""
    seen: dict[str, str] = {}
    for value in values:
        if isinstance(value, str) and (first := seen.setdefault(folded(value).rstrip("."), value)) != value:
            return [f"{what} has both {first!r} and {value!r}, which are kept apart; if they are one, spell them alike"]
    return []


def matching(columns: Iterable[Any], wanted: Any) -> list[Any]:
    """Return the columns named `wanted` or, failing that, those that differ from it only in case and padding."""
    columns, loose = list(columns), folded(wanted)
    return [name for name in columns if name == wanted] or [name for name in columns if folded(name) == loose]


def find_column(columns: Iterable[Any], wanted: str | int, what: str) -> Any:
    """Return the column with the name `wanted`, whatever its case and padding, or else at that position.

    Positions count from 0, or back from -1; `first` and `last` are positions too. `what` starts an error's message.
    """
    columns = list(columns)
    if len(found := matching(columns, wanted)) == 1:
        return found[0]
    if found:
        raise ValueError(f"{what}: {wanted!r} could be any of {format_list(found)}; give the exact name")
    text = {"first": "0", "last": "-1"}.get(folded(wanted), str(wanted).strip())
    if isinstance(wanted, str | numbers.Integral) and re.fullmatch(r"-?[0-9]{1,18}", text):
        if -len(columns) <= int(text) < len(columns):
            return columns[int(text)]
        raise ValueError(f"{what}: there is no column {text}; positions run from 0 to {len(columns) - 1}")
    by_folded = {folded(name)[:200]: name for name in columns}
    close = difflib.get_close_matches(folded(wanted)[:200], by_folded, 1)
    advice = f"did you mean {by_folded[close[0]]!r}?" if close else f"the columns are {format_list(columns)}"
    raise ValueError(f"{what}: there is no column {wanted!r}; {advice}")


def find_columns(columns: Iterable[Any], wanted: Iterable[str | int], what: str) -> list[Any]:
    """Return the columns that a flag names, once each or in lists with commas."""
    columns = list(columns)
    parts = (part for given in wanted for part in ([given] if matching(columns, given) else str(given).split(",")))
    return list(dict.fromkeys(find_column(columns, part, what) for part in parts))


def named_among(columns: Iterable[str], wanted: Iterable[str | int]) -> set[str]:
    """Return the columns that `wanted` means, passing over any that is not there."""
    columns = list(columns)
    found: set[str] = set()
    exact = set(columns)
    for each in wanted:
        with contextlib.suppress(ValueError):
            found.update([each] if isinstance(each, str) and each in exact else find_columns(columns, [each], ""))
    return found


def check_distinct(names: Iterable[str]) -> None:
    if repeated := [name for name, uses in collections.Counter(names).items() if uses > 1]:
        raise ValueError(f"more than one column is named {format_list(repeated)}; rename or remove the repeats")
