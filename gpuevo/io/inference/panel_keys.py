"""Finding a panel's key: the column of dates, and the column that names each row's series."""

import contextlib
import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpuevo.io.frames import any_true, arrow_text, is_text
from gpuevo.io.inference.dates import Dates, looks_like_dates, parse_dates
from gpuevo.io.names import alphanumeric_name, find_column
from gpuevo.text import format_list

DATE_NAMES = ("date", "datetime", "timestamp", "time", "tradedate", "ds", "dt", "datum", "fecha", "day", "period")
STEP_NAMES = ("step", "timestep", "t", "year", "month", "week", "quarter", "hour", "cycle")
CALENDAR_FIELDS = ("year", "month", "day", "hour", "minute", "second")
SERIES_NAMES = ("series", "symbol", "ticker", "seriesid", "uniqueid", "station", "sensor", "instrument", "isin")
# These name the series only where dates repeat.
WEAK_SERIES_NAMES = ("source", "id", "code", "name", "stock", "asset", "site", "device", "unit", "store", "item")
DATE_PROBE_ROWS = 100  # enough to tell whether a column holds dates
COMPACT_DATES = (1800_01_01, 2199_12_31)  # integers in this range may be dates like 20200131
MAX_DISTINCT_DATES = 0.9  # as a share of the rows; fewer repeats are more likely mistakes than a second series
FEW_SERIES = 10  # so many are plausible in a short panel, even with under two rows each

Columns = dict[str, pd.Series]


class SeriesIndex(NamedTuple):
    """The sorted names of the series, and each row's index into them (-1 where it has none)."""

    names: list[str]
    indices: np.ndarray


def pop_dates(columns: Columns, wanted: str | int | None, day_first: bool | None) -> tuple[Dates, list[str]]:
    """Remove the dates from `columns`. Return them, as datetime64 or integers, and the columns they were in."""
    by_key = {alphanumeric_name(name): name for name in reversed(columns)}
    name = _find_date_column(columns, by_key) if wanted is None else find_column(columns, wanted, "date")
    if name is None:
        return _pop_calendar_fields(columns, by_key)
    try:
        dates = _as_dates(columns.pop(name), day_first)
    except ValueError as error:
        raise ValueError(f"the date column {name!r}: {error}") from None
    time_name = by_key.get("time", name)
    if time_name in columns and _are_whole_days(dates) and (times := _times_of_day(columns[time_name])) is not None:
        del columns[time_name]
        return dates._replace(local=dates.local + times), [name, time_name]
    return dates, [name]


def _pop_calendar_fields(columns: Columns, by_key: dict[str, str]) -> tuple[Dates, list[str]]:
    """Remove the columns `year`, `month` and so on, and return the dates that they make, and their names."""
    names = {field: by_key[field] for field in CALENDAR_FIELDS if field in by_key}
    fields = pd.DataFrame({field: columns.pop(name) for field, name in names.items()})
    if "day" not in names:
        fields["day"] = 1
    try:
        return Dates(pd.to_datetime(fields).to_numpy("M8[us]")), list(names.values())
    except (ValueError, TypeError, OverflowError):
        raise ValueError(f"{format_list(list(names.values()))} do not make dates; give --date (date=)") from None


def _are_whole_days(dates: Dates) -> bool:
    times = dates.local
    if dates.utc is not None or times.dtype.kind != "M":
        return False
    return bool(((times.astype("M8[D]") == times) | np.isnat(times)).all())


def _find_date_column(columns: Columns, by_key: dict[str, str]) -> str | None:
    """Return the column of dates; `None` if the year, the month and so on each have their own."""
    if "date" in columns:
        return "date"
    if "date" in by_key:
        return by_key["date"]
    dated = [name for name, column in columns.items() if _holds_dates(column)]
    if not dated and {"year", "month"} <= by_key.keys():
        return None
    names = list(columns)
    candidates = _named(dated, DATE_NAMES) or dated or _named(names, DATE_NAMES) or _named(names, STEP_NAMES)
    if len(candidates) == 1:
        return candidates[0]
    advice = "name the column of dates or steps with --date (date=)"
    if candidates:
        raise ValueError(f"any of {format_list(candidates)} could be the date; {advice}")
    raise ValueError(f"none of {format_list(names)} holds dates; {advice}")


def _named(names: list[str], known: tuple[str, ...]) -> list[str]:
    """Return the `names` whose letters and digits are one of `known`."""
    return [name for name in names if alphanumeric_name(name) in known]


def _holds_dates(column: pd.Series) -> bool:
    if column.dtype.kind in "Miufb":
        return column.dtype.kind == "M"
    head = column.iloc[:DATE_PROBE_ROWS].dropna().astype(object)
    if len(head) and is_text(head):
        return any_true(looks_like_dates(arrow_text(head)))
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
    if values.dtype.kind != "i" and (bad := ~(np.abs(values) < 2**63) | (np.floor(values) != values)).any():
        raise ValueError(f"{values[bad][0]} is neither a date nor a whole number; number the steps, or give dates")
    values = values.astype(np.int64, copy=False)
    earliest, latest = COMPACT_DATES
    if len(values) and values.min() >= earliest and values.max() <= latest:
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


def index_series(column: pd.Series) -> SeriesIndex:
    """Return a column's values as the names of series."""
    try:
        codes, distinct = column.factorize()
    except (TypeError, NotImplementedError):
        raise ValueError(f"column {column.name!r} holds lists or other nested values") from None
    texts = [str(int(v) if isinstance(v, float) and v.is_integer() else v).strip() for v in distinct.tolist()]
    names = sorted(set(texts) - {""})
    index_of = {name: index for index, name in enumerate(names)}
    return SeriesIndex(names, np.array([*(index_of.get(text, -1) for text in texts), -1], np.int32)[codes])


def find_series_column(columns: Columns, wanted: str | int | None, dates: np.ndarray) -> str | None:
    """Return the column that names each row's series; `None` if all rows are one series."""
    if wanted is not None:
        return find_column(columns, wanted, "series")
    if "series" in columns:
        return "series"
    texts = [name for name, column in columns.items() if is_text(column)]
    named = _named(texts, SERIES_NAMES)
    if len(named) == 1:
        return named[0]
    date_codes, distinct_dates = pd.factorize(dates)
    if not named and len(distinct_dates) == len(dates):
        return None
    # Integers are candidates only now that dates repeat: a column named `sensor` may hold measurements.
    integers = [name for name, column in columns.items() if column.dtype.kind in "iu"]
    named = named or [name for name in texts + integers if _may_name_series(name)]
    others = [name for name in texts if name not in named]
    if len(distinct_dates) > MAX_DISTINCT_DATES * len(dates):
        others = []
    return _choose_series_column(columns, named, others, date_codes, len(distinct_dates))


def _may_name_series(name: str) -> bool:
    key = alphanumeric_name(name)
    return not {key, key.removesuffix("id")}.isdisjoint(SERIES_NAMES + WEAK_SERIES_NAMES)


def _choose_series_column(
    columns: Columns, named: list[str], others: list[str], date_codes: np.ndarray, date_count: int
) -> str | None:
    """Return the candidate that makes a unique key with the date, preferring one of `named`.

    If none does, return the first that is not a row identifier, so that the error about repeats names a series.
    """
    rows = len(date_codes)
    max_series = max(rows / 2, min(rows - 1, FEW_SERIES))
    plausible, keys = [], {}
    for name in named + others:
        codes, values = columns[name].factorize()
        if len(values) <= max_series or date_count == 1:
            plausible.append(name)
            if pd.Index((codes + 1) * (date_count + 1) + date_codes).is_unique:
                keys[name] = codes
    choices = [name for name in keys if name in named] or list(keys)
    if any(not np.array_equal(keys[name], keys[choices[0]]) for name in choices):
        raise ValueError(f"any of {format_list(choices)} could name the series; choose one with --series (series=)")
    return next(iter(choices + plausible), None)
