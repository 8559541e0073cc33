"""Dates and times out of text, in the spellings that spreadsheets and data providers use."""

import contextlib
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
MONTHS = {spelling: n for n, name in enumerate(MONTH_NAMES, 1) for spelling in (name, name[:3], name[:4], str(n))}
MONTHS |= {f"0{n}": n for n in range(1, 10)}
WORDS = {
    "month": MONTHS,
    "half": {"am": 0, "pm": 12},
    "sign": {"-": 0, "+": 2},  # one more than the factor, since -1 stands for no sign
    "zone": {"z": 0, "utc": 0, "gmt": 0},
}
CENTURY_TURN = 69  # as in POSIX, 68 is 2068 and 69 is 1969

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4}|\d\d)"
CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,6})\d{0,3})?)?"
    r"[ \x{202f}]?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
)
DAYS = [
    r"(?P<year>\d{4})[-/.年년] ?(?P<month>\d\d?|[a-z]{3,9})[-/.月월] ?(?P<day>\d\d?)[.日일]?",
    r"(?P<first>\d\d?)[-/.] ?(?P<middle>\d\d?)[-/.] ?(?P<year>\d{4})",
    r"(?P<first>\d\d?)[-/](?P<middle>\d\d?)[-/](?P<year>\d\d)",
    r"(?P<first>\d\d)\.(?P<middle>\d\d)\.(?P<year>\d\d)",  # 1.2.10 is a version
    rf"{_DAY}\.?[-/ ]?(?P<month>[a-z]{{3,9}})[.,]?[-/ ]?{_YEAR}",
    rf"(?P<month>[a-z]{{3,9}})\.?[-/ ]{_DAY},?[-/ ]{_YEAR}",
]
# These could as well be codes, so they count only in a column that must hold dates.
PERIODS = [
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
    r"(?P<year>\d{4})[-/m](?P<month>\d\d?)",
    r"(?P<month>[a-z]{3,9}|\d\d?)[-/ ](?P<year>\d{4})",
    r"(?P<year>\d{4})[- ]?q(?P<quarter>[1-4])",
]


class Dates(NamedTuple):
    """Times as the clock showed them, and as UTC if any came with an offset. NaT is a missing one."""

    local: np.ndarray
    utc: np.ndarray | None = None
    doubt: str | None = None


class NotDates(ValueError):
    """The text is not all dates."""


def _pattern(day: str) -> str:
    return f"^{_WEEKDAY}{day}(?:(?:t|,? +){CLOCK})?$"


def looks_like_dates(text: Any, periods: bool = False) -> Any:
    """Return which cells are shaped like a date."""
    lower = pc.utf8_lower(text)
    either = "|".join(DAYS + PERIODS * periods)
    return pc.match_substring_regex(lower, _pattern(f"(?:{either})"))


def parse_dates(text: Any, day_first: bool | None, periods: bool = False) -> Dates:
    """Return the dates in an Arrow column of trimmed text. `periods` admits months, quarters and 20200131.

    Raises:
        NotDates: If a cell is no date.
        ValueError: If nothing says whether the day, the month or the year comes first.
    """
    with contextlib.suppress(pa.ArrowInvalid):
        return Dates(np.asarray(text.cast(pa.timestamp("us"))))
    distinct = pc.unique(text).drop_null()
    places = np.asarray(pc.index_in(text, distinct).fill_null(-1))
    parts = _parts(distinct, DAYS + PERIODS * periods)
    doubt = _settle_year(parts, distinct) if day_first is None else None
    _settle_order(parts, distinct, day_first)
    local, offsets = _assemble(parts, distinct)
    gap = np.array(["NaT"], local.dtype)
    utc = None if offsets is None else np.append(local - offsets, gap)[places]
    return Dates(np.append(local, gap)[places], utc, doubt)


def _parts(distinct: pa.Array, spellings: list[str]) -> dict[str, np.ndarray]:
    """Return each named part of each date as a number; -1 where a date has no such part."""
    WORDS = {
        "month": MONTHS,
        "half": {"am": 0, "pm": 12},
        "sign": {"-": 0, "+": 2},
        "zone": {"z": 0, "utc": 0, "gmt": 0},
    }
    names = ("year", "day", "first", "middle", "quarter", "hour", "minute", "second", "fraction", "hours", "minutes")
    parts = {name: np.full(len(distinct), -1) for name in (*names, *WORDS)}
    lower, waiting = pc.utf8_lower(distinct), np.arange(len(distinct))
    for spelling in spellings:
        if not len(waiting):
            break
        found = pc.extract_regex(lower.take(waiting), _pattern(spelling))
        fits = np.asarray(found.is_valid())
        rows, waiting, found = waiting[fits], waiting[~fits], found.drop_null()
        for field, cells in zip(found.type, found.flatten(), strict=True):
            if field.name in WORDS:
                known = WORDS[field.name]
                places = pc.index_in(cells, pa.array(list(known), cells.type)).fill_null(-1)
                parts[field.name][rows] = np.array([*known.values(), -1])[np.asarray(places)]
                continue
            digits = pc.utf8_rpad(cells, 6, "0") if field.name == "fraction" else cells
            values = np.asarray(pc.if_else(pc.equal(digits, ""), "-1", digits).cast(pa.int64()))
            if field.name == "year":
                short = np.asarray(pc.utf8_length(cells)) == 2
                values = values + short * np.where(values < CENTURY_TURN, 2000, 1900)
            parts[field.name][rows] = values
    if len(waiting):
        raise NotDates(f"{distinct[waiting[0]].as_py()[:40]!r} is not a date like 2020-01-31")
    return parts


def _settle_year(parts: dict[str, np.ndarray], distinct: pa.Array) -> str | None:
    """Fill in dates like 24-01-10 if their year comes first. Return a warning if it could be at either end."""
    short = pc.match_substring_regex(pc.utf8_lower(distinct), _pattern(r"\d\d[-/.]\d\d[-/.]\d\d"))
    if not pc.all(short).as_py():
        return None
    first, middle = parts["first"], parts["middle"]
    year = first + np.where(first < CENTURY_TURN, 2000, 1900)
    orders = {
        "year": {"year": year, "month": middle, "day": parts["year"] % 100, "first": np.full_like(first, -1)},
        "day": {"month": middle, "day": first},
        "month": {"month": first, "day": middle},
    }
    valid = {}
    for order, fields in orders.items():
        with contextlib.suppress(NotDates):
            valid[order] = _assemble(parts | fields, distinct)[0]
    if "year" not in valid or (len(valid) > 1 and all((times == valid["year"]).all() for times in valid.values())):
        return None
    spans = {
        order: np.ptp(times)
        for order, times in valid.items()
        if len(valid) == 1 or (times[1:] >= times[:-1]).all() or (times[1:] <= times[:-1]).all()
    }
    best = [order for order, span in spans.items() if span == min(spans.values())]
    example = repr(distinct[0].as_py())
    advice = "write the years in four digits or, if they are last, give --day-first or --month-first (day_first=)"
    if not best or ("year" in best and len(best) > 1):
        raise ValueError(f"{example} may have the year first or last; {advice}")
    if best == ["year"]:
        parts |= orders["year"] | {"middle": np.full_like(first, -1)}
    return f"dates like {example} are read with the {best[0]} first; to be sure, {advice}"


def _settle_order(parts: dict[str, np.ndarray], distinct: pa.Array, day_first: bool | None) -> None:
    """Fill in the day and month of dates like 03/04/2020."""
    first, middle = parts["first"], parts["middle"]
    if day_first is None:
        days, months = first > 12, middle > 12
        if days.any() and months.any():
            one, other = (distinct[int(where.argmax())].as_py() for where in (days, months))
            raise NotDates(f"{one!r} and {other!r} cannot both be dates; write them all one way")
        if not days.any() and not months.any() and (first != middle).any():
            raise ValueError(
                f"{distinct[int((first != middle).argmax())].as_py()!r} may have the day or the month first; "
                "give --day-first or --month-first (day_first=True or False)"
            )
        day_first = bool(days.any())
    parts["day"] = np.where(first >= 0, first if day_first else middle, parts["day"])
    parts["month"] = np.where(first >= 0, middle if day_first else first, parts["month"])


def _assemble(parts: dict[str, np.ndarray], distinct: pa.Array) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the local times, and their offsets from UTC if any has one."""
    month = np.where(parts["quarter"] > 0, 3 * parts["quarter"] - 2, parts["month"])
    day = np.where(parts["day"] < 0, 1, parts["day"])
    hour, minute, second, fraction, hours, minutes = (
        np.maximum(parts[name], 0) for name in ("hour", "minute", "second", "fraction", "hours", "minutes")
    )
    hour = np.where((parts["half"] >= 0) & (hour <= 12), hour % 12 + parts["half"], hour)
    months = ((parts["year"] - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    wrong = (month < 1) | (month > 12) | (days.astype("M8[M]") != months) | (parts["year"] < 1)
    wrong |= (hour * 60 + minute > 24 * 60) | (minute > 59) | (second > 59)
    if wrong.any():
        raise NotDates(f"{distinct[int(wrong.argmax())].as_py()!r} is not in the calendar")
    local = days + (((hour * 60 + minute) * 60 + second) * 10**6 + fraction).astype("m8[us]")
    if (parts["sign"] < 0).all() and (parts["zone"] < 0).all():
        return local, None
    return local, ((parts["sign"] - 1) * (hours * 60 + minutes)).astype("m8[m]")


def iso_text(times: np.ndarray) -> pa.Array:
    """Return times as `2020-01-31`, with the time of day if any has one."""
    known = times[~np.isnat(times)]
    kinds = {"M8[D]": pa.date32(), "M8[s]": pa.timestamp("s")}
    kind = next((kind for unit, kind in kinds.items() if (known.astype(unit) == known).all()), pa.timestamp("us"))
    return pa.array(times, from_pandas=True).cast(kind, safe=False).cast(pa.string())
