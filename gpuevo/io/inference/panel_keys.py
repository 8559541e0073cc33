"""Finding the two columns that say which row of a panel is which: its date and its series."""

import contextlib
import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpuevo.io.frames import arrow_text, is_text
from gpuevo.io.inference.dates import Dates, looks_like_dates, parse_dates
from gpuevo.io.names import bare, find_column
from gpuevo.text import format_list

DATE_NAMES = ("date", "datetime", "timestamp", "time", "tradedate", "ds", "dt", "datum", "fecha", "day", "period")
STEP_NAMES = ("step", "timestep", "t", "year", "month", "week", "quarter", "hour", "cycle")
CALENDAR = ("year", "month", "day", "hour", "minute", "second")
SERIES_NAMES = ("series", "symbol", "ticker", "seriesid", "uniqueid", "station", "sensor", "instrument", "isin")
# These name the series only where dates repeat.
LOOSE_SERIES_NAMES = ("source", "id", "code", "name", "stock", "asset", "site", "device", "unit", "store", "item")
SAMPLE = 100

Columns = dict[str, pd.Series]


class Series(NamedTuple):
    """The sorted names of the series, and each row's place among them (-1 where it has none)."""

    names: list[str]
    indices: np.ndarray


def take_dates(columns: Columns, wanted: str | int | None, day_first: bool | None) -> tuple[Dates, list[str]]:
    """Remove the dates from `columns`. Return them, as datetime64 or whole numbers, and the columns they were in."""
    by_bare = {bare(name): name for name in reversed(columns)}
    if wanted is not None:
        name = find_column(columns, wanted, "date")
    elif (found := _date_column(columns, by_bare)) is not None:
        name = found
    else:
        parts = {part: by_bare[part] for part in CALENDAR if part in by_bare}
        fields = pd.DataFrame({part: columns.pop(name) for part, name in parts.items()}).assign(
            **{} if "day" in parts else {"day": 1}
        )
        try:
            return Dates(pd.to_datetime(fields).to_numpy("M8[us]")), list(parts.values())
        except (ValueError, TypeError, OverflowError):
            raise ValueError(f"{format_list(list(parts.values()))} do not make dates; give --date (date=)") from None
    try:
        dates = _as_dates(columns.pop(name), day_first)
    except ValueError as error:
        raise ValueError(f"the date column {name!r}: {error}") from None
    clock = by_bare.get("time", name)
    days = clock in columns and dates.utc is None and dates.local.dtype.kind == "M" and _all_midnight(dates.local)
    if days and (times := _times_of_day(columns[clock])) is not None:
        del columns[clock]
        return dates._replace(local=dates.local + times), [name, clock]
    return dates, [name]


def _all_midnight(times: np.ndarray) -> bool:
    return bool(((times.astype("M8[D]") == times) | np.isnat(times)).all())


def _date_column(columns: Columns, by_bare: dict[str, str]) -> str | None:
    """Return the column of dates; `None` if they are spread over a year, a month and so on."""
    if "date" in columns:
        return "date"
    dated = [name for name, column in columns.items() if _holds_dates(column)]
    if "date" in by_bare:
        return by_bare["date"]
    if len(named := [name for name in dated if bare(name) in DATE_NAMES] or dated) == 1:
        return named[0]
    if not dated and {"year", "month"} <= by_bare.keys():
        return None
    for known in (DATE_NAMES, STEP_NAMES):
        named = named or [name for name in columns if bare(name) in known]
    if len(named) == 1:
        return named[0]
    doubt = (
        f"any of {format_list(named)} could be the date"
        if named
        else f"none of {format_list(list(columns))} holds dates"
    )
    raise ValueError(f"{doubt}; name the column of dates or steps with --date (date=)")


def _holds_dates(column: pd.Series) -> bool:
    if column.dtype.kind in "Miufb":
        return column.dtype.kind == "M"
    head = column.iloc[:SAMPLE].dropna().astype(object)
    if len(head) and is_text(head):
        return bool(pc.any(looks_like_dates(arrow_text(head))).as_py())
    return len(head) > 0 and all(isinstance(value, datetime.date | pd.Period) for value in head)


def _as_dates(column: pd.Series, day_first: bool | None) -> Dates:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(np.asarray(column))
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "M":
        column = pa.table({"date": column}).to_pandas(date_as_object=False, ignore_metadata=True)["date"]
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return Dates(column.dt.tz_localize(None).to_numpy(), column.dt.tz_convert(None).to_numpy())
    if column.dtype.kind == "M":
        return Dates(column.to_numpy())
    if column.dtype.kind == "O" and not is_text(column):
        column = column.infer_objects()
    if column.dtype.kind in "iuf":
        return _as_steps(column)
    return parse_dates(arrow_text(column if is_text(column) else column.astype("string")), day_first, periods=True)


def _as_steps(column: pd.Series) -> Dates:
    """Return whole numbers as they are, unless all are dates like 20200131."""
    if column.isna().any():
        raise ValueError(f"it is empty in {column.isna().sum():,} rows; fill them in or remove them")
    values = column.to_numpy(getattr(column.dtype, "numpy_dtype", None))
    if values.dtype.kind != "i" and (odd := ~(np.abs(values) < 2**63) | (np.floor(values) != values)).any():
        raise ValueError(f"{values[odd][0]} is neither a date nor a whole number; number the steps, or give dates")
    values = values.astype(np.int64, copy=False)
    if len(values) and values.min() >= 1800_01_01 and values.max() <= 2199_12_31:
        with contextlib.suppress(ValueError):
            return parse_dates(pa.array(values).cast(pa.string()), None, periods=True)
    return Dates(values)


def _times_of_day(column: pd.Series) -> np.ndarray | None:
    """Return the time since midnight, if the column holds clock times."""
    if column.dtype.kind in "iufbM":
        return None
    try:
        text = arrow_text(column.astype("string")).cast(pa.string())
        times = parse_dates(pc.binary_join_element_wise("1970-01-01", text, " "), None).local
    except ValueError:
        return None
    return None if np.isnat(times).all() else times - np.datetime64("1970-01-01")


def as_series(column: pd.Series) -> Series:
    """Return a column's values as the names of series."""
    try:
        places, distinct = column.factorize()
    except (TypeError, NotImplementedError):
        raise ValueError(f"column {column.name!r} holds lists or other nested values") from None
    texts = [str(int(v) if isinstance(v, float) and v.is_integer() else v).strip() for v in distinct.tolist()]
    names = sorted(set(texts) - {""})
    place_of = {name: place for place, name in enumerate(names)}
    return Series(names, np.array([*(place_of.get(text, -1) for text in texts), -1], np.int32)[places])


def series_column(columns: Columns, wanted: str | int | None, dates: np.ndarray) -> str | None:
    """Return the column that names each row's series; `None` if all rows are one series."""
    if wanted is not None:
        return find_column(columns, wanted, "series")
    if "series" in columns:
        return "series"
    texts = [name for name, column in columns.items() if is_text(column)]
    whole = [name for name, column in columns.items() if column.dtype.kind in "iu"]
    # A sensor's column may hold its readings, so numbers are names only where dates repeat.
    named = [name for name in texts if bare(name) in SERIES_NAMES]
    if len(named) == 1:
        return named[0]
    steps, distinct = pd.factorize(dates)
    if not named and len(distinct) == len(dates):
        return None
    known = SERIES_NAMES + LOOSE_SERIES_NAMES
    named = named or [name for name in texts + whole if bare(name) in known or bare(name).removesuffix("id") in known]
    # One date entered twice is a mistake, not a sign that some column of text parts the rows.
    candidates = named + [name for name in texts if name not in named and len(distinct) <= 0.9 * len(dates)]
    fitting, plausible = {}, []
    for name in candidates:
        places, values = columns[name].factorize()
        if len(values) <= max(len(dates) / 2, min(len(dates) - 1, 10)) or len(distinct) == 1:  # not a row's id
            plausible.append(name)
            if pd.Index((places + 1) * (len(distinct) + 1) + steps).is_unique:
                fitting[name] = places
    choices = [name for name in fitting if name in named] or list(fitting)
    if any(not np.array_equal(fitting[name], fitting[choices[0]]) for name in choices):
        raise ValueError(f"any of {format_list(choices)} could name the series; choose one with --series (series=)")
    return next(iter(choices + plausible), None)
