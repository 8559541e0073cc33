"""Reading a panel: one or more time series with the same columns."""

import decimal
import numbers
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gpuevo.io.frames import arrow_text, as_pandas, is_file, is_text
from gpuevo.io.inference.cells import DECIMAL_ADVICE, MISSING_NUMBERS, without
from gpuevo.io.inference.dates import Dates
from gpuevo.io.inference.numbers import looks_like_numbers, read_numbers
from gpuevo.io.inference.panel_keys import Columns, Series, as_series, series_column, take_dates
from gpuevo.io.inference.prices import price_columns, with_price_names
from gpuevo.io.limits import MOST_FILES
from gpuevo.io.names import check_distinct, doubt_about_spellings, find_column, folded
from gpuevo.io.options import Options, Reading
from gpuevo.io.sources import blaming, source_name
from gpuevo.io.table import load
from gpuevo.text import format_list

ONLY_SERIES = "series"
SERIAL_DAYS = (20_000, 60_000)  # 1954 to 2064, as spreadsheets count
PACKED = (".gz", ".xz", ".bz2", ".zip", ".zst")
TABLES = (".csv", ".tsv", ".txt", ".dat", ".data", ".xlsx", ".xlsm", ".parquet", ".pq", ".arff")


def read_panel(
    source: Any,
    *,
    date: str | int | None = None,
    series: str | int | None = None,
    adjusted: bool | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    day_first: bool | None = None,
    sheet: str | int | None = None,
) -> pd.DataFrame:
    """Return time series as one long frame, sorted by series and then by date.

    Its columns are `series` (text), `date` (datetime64 without a zone, or int64 for numbered steps) and the values,
    as float64 or Boolean. Prices come first, named `open`, `high`, `low`, `close` and `volume`. `attrs["notes"]`
    says what was understood. A date that a series has twice is an error.

    Args:
        source: A file, a folder with a file for each series, or a pandas, Polars or Arrow frame.
        date: The column of dates; by default it is found by name or type.
        series: The column that names each row's series; by default it is found by name, or there is one series.
        adjusted: Whether to take `Adj Close` for the close, and scale the other prices with it. If there are both
            closes and this is not given, `Close` is taken, with a warning.
        encoding, separator, decimal, header, day_first, sheet: As for `read_table`.
    """
    options = Options(encoding, separator, decimal, header, day_first, sheet)
    if not isinstance(adjusted, bool | None):
        raise ValueError(f"adjusted must be True, False or None, not {adjusted!r}")
    return _Builder(date, series, adjusted, options).read(source)


def read_in_file_order(
    source: Path, identifier: str | None, date: Any, series: Any, adjusted: bool | None, **options: Any
) -> tuple[pd.DataFrame, list[pd.Series]]:
    """Return a panel with its rows in the order of its file, and the column `identifier`, if any, as it is written."""
    if source.is_dir() and identifier is not None:
        raise ValueError("--id is for a single file; a folder's rows are told apart by series and date")
    builder = _Builder(date, series, adjusted, Options(**options), identifier)
    panel = builder.read(source)
    return panel if source.is_dir() else panel.iloc[np.arange(len(panel))[builder.order].argsort()], builder.carried


class _Builder:
    """The user's choices, and what there is to tell them, over all files of one panel."""

    def __init__(
        self,
        date: str | int | None,
        series: str | int | None,
        adjusted: bool | None,
        options: Options,
        identifier: str | None = None,
    ) -> None:
        self.date, self.series, self.adjusted, self.options = date, series, adjusted, options
        self.notes: list[str] = []
        self.doubts: list[str] = []
        self.identifier = identifier
        self.carried: list[pd.Series] = []
        self.order: Any = slice(None)  # where the latest frame's rows came from

    def read(self, source: Any) -> pd.DataFrame:
        if isinstance(source, str | os.PathLike) and os.fspath(source) and os.path.isdir(source):  # noqa: PTH112
            panel = self.folder(Path(source))
        else:
            panel = self.file(source) if is_file(source) else self.frame(as_pandas(source), ONLY_SERIES)
        panel.attrs["notes"] = list(dict.fromkeys(self.notes))
        for doubt in dict.fromkeys(self.doubts):
            warnings.warn(doubt, stacklevel=3)
        return panel

    def folder(self, path: Path) -> pd.DataFrame:
        with blaming(path):
            files = sorted(file for file in path.iterdir() if _series_name(file) and file.is_file())
            if not files:
                raise ValueError(f"the folder holds no file that ends in {', '.join(TABLES)}")
            if len(files) > MOST_FILES:
                raise ValueError(f"the folder holds more than the limit of {MOST_FILES:,} files; join them into one")
        spellings: dict[str, str] = {}
        parts = []
        for file in files:
            part = self.file(file)
            if self.series is None and part["series"].iloc[0] == part["series"].iloc[-1]:
                part["series"] = _series_name(file)
            parts.append(part.rename(columns=lambda name: spellings.setdefault(folded(name), name)))
        if len({part["date"].dtype.kind for part in parts}) > 1:
            raise ValueError(f"{path}: some files have dates and others numbered steps; make them alike")
        for name in spellings.values():
            if lacking := [file.name for file, part in zip(files, parts, strict=True) if name not in part]:
                self.doubts.append(f"column {name!r} is not in {format_list(lacking, 3)}, so it is missing there")
        whole = _Builder("date", "series", None, Options())
        with blaming(path):
            return whole.frame(pd.concat(parts, ignore_index=True), ONLY_SERIES)

    def file(self, source: Any) -> pd.DataFrame:
        text = [self.series] if self.series is not None else ["series", "symbol", "ticker"]
        text += [] if self.identifier is None else [self.identifier]
        reading = Reading(self.options, text, expected=[] if self.date is None else [self.date], iso_dates=False)
        frame = load(source, reading)
        self.notes += reading.notes
        self.doubts += [f"{source_name(source)}: {doubt}" for doubt in reading.doubts]
        name = _series_name(Path(source)) if isinstance(source, str | os.PathLike) else None
        with blaming(source):
            panel = self.frame(_stacked(frame, reading.heads) if reading.heads else frame, name or ONLY_SERIES)
            if coded := [each for each in reading.coded if each not in price_columns(frame.columns).values()]:
                self.notes.append(f"leading zeros make text of {format_list(coded, 3)}")
        self.doubts += doubt_about_spellings(panel["series"].unique(), "the column of series")
        steps = panel["date"]
        if steps.dtype.kind == "i" and steps.between(*SERIAL_DAYS).all() and "date" in map(folded, frame.columns):
            self.doubts.append(
                "the dates look like a spreadsheet's day numbers, and are taken for steps; "
                "for calendar dates, format the column as dates and save it again"
            )
        return panel

    def frame(self, frame: pd.DataFrame, only_name: str) -> pd.DataFrame:
        if heads := _heads(frame.columns):
            frame = _stacked(frame, heads)
        if len(frame) == 0:
            raise ValueError("the panel has no rows")
        columns = _columns(frame)
        self.carried = [] if self.identifier is None else [columns[find_column(columns, self.identifier, "--id")]]
        dates, date_names = take_dates(columns, self.date, self.options.day_first)
        self.doubts += [dates.doubt] if dates.doubt else []
        if date_names != ["date"]:
            self.notes.append(f"the dates are in {format_list(date_names)}")
        name = series_column(columns, self.series, dates.local if dates.utc is None else dates.utc)
        series = Series([only_name], np.zeros(len(frame), np.int32)) if name is None else as_series(columns.pop(name))
        if name not in (None, "series"):
            self.notes.append(f"{name!r} names the series")
        columns = {name: column for name, column in columns.items() if not any(column is each for each in self.carried)}
        if clashing := [each for each in ("series", "date") if each in columns]:
            self.doubts.append(f"left out {format_list(clashing)}, since another column takes that name")
        if numbering := [each for each in ("", "Unnamed: 0") if each in columns]:
            self.notes.append("left out the column without a name, as row numbers")
        values = self._values({name: column for name, column in columns.items() if name not in clashing + numbering})

        order, times = self._order(series, dates, name)
        self.order = order
        names = pa.array(series.names, pa.large_string()).take(series.indices[order])
        keys = {"series": names.to_pandas(), "date": pd.Series(times)}
        if not isinstance(order, slice):
            values = {name: pd.Series(column.to_numpy()[order], copy=False) for name, column in values.items()}
        return pd.DataFrame(keys | values, copy=False)

    def _values(self, columns: Columns) -> Columns:
        values = {name: numbers for name, column in columns.items() if (numbers := _as_values(column)) is not None}
        for name in price_columns(columns).values():
            if name not in values and _is_mostly_numbers(columns[name]):
                values[name] = _amounts(columns[name], name, self.options.decimal)
        if left_out := [name for name in columns if name not in values]:
            self.doubts.append(f"left out {format_list(left_out)}: only numbers and Booleans can be in a pattern")
        if not values:
            raise ValueError("there is no column of numbers or Booleans beside the date and the series")
        return with_price_names(values, self.adjusted, self.notes, self.doubts)

    def _order(self, series: Series, dates: Dates, name: str | None) -> tuple[Any, np.ndarray]:
        """Return the order of the rows (a slice, if they are in order), and their dates in that order."""
        instants = dates.local if dates.utc is None else dates.utc
        for what, empty in (("series", series.indices < 0), ("date", pd.isna(instants))):
            if empty.any():
                where = f"{empty.sum():,} rows, first in row {empty.argmax() + 1:,}"
                raise ValueError(f"the {what} is empty in {where}; fill them in or remove them")
        order: Any = slice(None)
        if _out_of_step(series.indices, instants).any():
            order = np.lexsort((instants, series.indices))
        places, times = series.indices[order], dates.local[order]
        if not isinstance(order, slice) and (repeats := np.flatnonzero(_out_of_step(places, instants[order]))).size:
            time = times[repeats[0]]
            shown = str(pd.Timestamp(time)).removesuffix(" 00:00:00") if times.dtype.kind == "M" else time
            advice = "remove the repeats, or name the column that tells series apart with --series (series=)"
            raise ValueError(
                f"series {series.names[places[repeats[0]]]!r} has the date {shown} more than once "
                f"({repeats.size:,} repeats in all); {advice}"
            )
        if dates.utc is not None and _out_of_step(places, times).any():
            self.notes.append("the dates are in UTC, since the local clock goes back within a series")
            self.doubts.append(self.notes[-1])
            times = dates.utc[order]
        return order, times


def _out_of_step(places: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return, for each row but the last, whether the next fails to come after it."""
    return (places[1:] < places[:-1]) | (places[1:] == places[:-1]) & (times[1:] <= times[:-1])


def _series_name(file: Path) -> str | None:
    """Return a table file's name without its endings; `None` for any other file."""
    plain = file.with_suffix("") if file.suffix.lower() in PACKED else file
    hidden = file.name.startswith((".", "~$")) or plain.stem.lower() in ("readme", "license", "licence")
    return plain.stem if plain.suffix.lower() in TABLES and not hidden else None


def _stacked(frame: pd.DataFrame, heads: dict[Any, tuple[str, str]]) -> pd.DataFrame:
    """Return a frame with a column for each field and ticker, as yfinance makes, with a row for each ticker."""
    parts = []
    for ticker in dict.fromkeys(ticker for _, ticker in heads.values()):
        own = {name: field for name, (field, owner) in heads.items() if owner == ticker}
        shared = {name: name[0] if isinstance(name, tuple) else name for name in frame.columns if name not in heads}
        part = frame[[*shared, *own]].set_axis([*shared.values(), *own.values()], axis=1)
        parts.append(part[frame[list(own)].notna().any(axis=1).to_numpy()].assign(series=ticker))
    return pd.concat(parts)


def _heads(columns: pd.Index) -> dict[Any, tuple[str, str]]:
    """Return the field and the ticker of each column, if they have those two levels."""
    if columns.nlevels == 1:
        return {}
    prices = [len(price_columns(map(str, columns.unique(level)))) for level in range(columns.nlevels)]
    if len(prices) != 2 or not any(prices) or not columns.is_unique:
        raise ValueError("the columns have several levels; stack them into one row for each series and date")
    field = prices.index(max(prices))
    return {name: (name[field], name[1 - field]) for name in columns if "" not in name}


def _columns(frame: pd.DataFrame) -> Columns:
    """Return a frame's columns by name, after those levels of its index that say something."""
    columns = [(str(name).strip(), frame.iloc[:, place].reset_index(drop=True)) for place, name in enumerate(frame)]
    names = [name for name, _ in columns]
    check_distinct(names)
    levels = []
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name is None and values.dtype.kind in "iuf" and frame.index.nlevels == 1:
            continue
        if (name := f"index {level}" if name is None else str(name)) not in names:
            levels.append((name, pd.Series(values, name=name)))
    return dict(levels + columns)


def _as_values(column: pd.Series) -> pd.Series | None:
    """Return a column as float64 or Boolean; `None` if it is neither."""
    if column.dtype.kind == "O":
        if is_text(column):
            return None
        real = numbers.Real | decimal.Decimal | np.bool_
        if not all(isinstance(value, real) for value in column.dropna().astype(object)):
            return None
        column = column.astype(object).where(column.notna(), np.nan).infer_objects()
    elif column.dtype.kind not in "iufb":
        return None
    if column.dtype.kind == "b" and not column.hasnans:
        return column.astype(bool)
    if isinstance(column.dtype, np.dtype):
        return column.astype(np.float64)
    return pd.Series(column.to_numpy(np.float64, na_value=np.nan))


def _is_mostly_numbers(column: pd.Series) -> bool:
    if not is_text(column):
        return False
    numeric = looks_like_numbers(without(arrow_text(column), MISSING_NUMBERS).drop_null())
    return 2 * int(np.count_nonzero(numeric)) > len(numeric)


def _amounts(column: pd.Series, name: str, decimal: str | None) -> pd.Series:
    """Return a column of prices that is still text, like `$1.50` or `39M`, as float64."""
    text = without(arrow_text(column), MISSING_NUMBERS)
    readings = read_numbers(text, decimal, prices=True)
    if len(readings) == 1:
        return pd.Series(np.asarray(next(iter(readings.values())), np.float64))
    if (odd := np.flatnonzero(~np.asarray(looks_like_numbers(text).fill_null(True)))).size:
        cell = text[odd[0]].as_py()[:40]
        raise ValueError(f"{cell!r} in column {name!r}, row {odd[0] + 1:,}, is not a number; correct it or empty it")
    raise ValueError(f"the numbers in column {name!r} are not all written in one clear way; {DECIMAL_ADVICE}")
