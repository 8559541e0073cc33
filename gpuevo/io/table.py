"""Reading a table from a file of any supported kind."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpuevo.io.decoding import as_utf8
from gpuevo.io.formats import excel
from gpuevo.io.formats.arff import is_arff, read_arff
from gpuevo.io.formats.delimited import read_delimited
from gpuevo.io.formats.parquet import read_parquet
from gpuevo.io.frames import arrow_text, is_text
from gpuevo.io.inference.cells import as_quantities
from gpuevo.io.inference.headers import USUAL_NAMES
from gpuevo.io.inference.layout import HEADER_ADVICE
from gpuevo.io.limits import Bytes
from gpuevo.io.names import find_columns, folded, named_among
from gpuevo.io.options import Options, Reading, Source
from gpuevo.io.records import NO_SEPARATOR
from gpuevo.io.sources import PARQUET, ZIP, blaming, read_bytes
from gpuevo.text import format_list

LABEL = "label"
FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an .xls workbook, or one with a password",
    b"%PDF-": "a PDF document",
    b"ARROW1": "a Feather file",
    b"SQLite format": "an SQLite database",
    b"<?xml": "XML",
    b"<!DOCTYPE": "a web page",
    b"<!doctype": "a web page",
    b"<html": "a web page",
    b'{"': "JSON",
    b'[{"': "JSON",
    b"[\n": "JSON",
    b"{\n": "JSON",
    b"version https://git-lfs": "a Git LFS pointer to a file that was not fetched",
}


def read_table(
    path: Source,
    *,
    labels: Source | None = None,
    numeric: Sequence[str | int] | str | int = (),
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    day_first: bool | None = None,
    sheet: str | int | None = None,
) -> pd.DataFrame:
    """Return the table in a delimited text, Excel, Parquet or ARFF file, compressed or not.

    Each option is worked out from the file unless it is given. Where the file leaves one in doubt, an error or a
    warning names it. Columns of delimited text become numbers or Booleans if they hold nothing else; a code like
    `007` stays text, and dates are text like `2020-01-31`. `attrs["notes"]` says what was understood.

    Args:
        path: A path, `-` for standard input, or an open file.
        labels: A file with one label for each row. It becomes the last column, named by its header or `label`.
        numeric: Columns to read as numbers, though they are written like `007` or `5K`.
        encoding: The encoding of text, like "cp1252".
        separator: What parts the cells: one character, where a space stands for any run of blanks.
        decimal: The decimal mark, "." or ",".
        header: Whether the first row names the columns. Without one they are `x0`, `x1` and so on.
        day_first: Whether 03/04/2020 is in April.
        sheet: The sheet of a workbook, by name or position.
    """
    reading = Reading(Options(encoding, separator, decimal, header, day_first, sheet))
    reading.numeric = [numeric] if isinstance(numeric, str | int) else list(numeric)
    frame = load(path, reading, labels)
    reading.warn()
    return frame


def read_columns(
    source: Source,
    text: Sequence[str | int] = (),
    find_text: Callable[[pd.DataFrame], Sequence[str]] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Return what `read_table` does, but with every row, even one whose cells are all empty.

    The columns in `text` are left as they are written, with only empty cells missing. They need not be in the file.
    `find_text` says which they really are, once it sees the table. `attrs` has `named` and `decimal`, as in `Reading`.
    """

    def read(as_written: Sequence[str | int]) -> tuple[pd.DataFrame, Reading]:
        reading = Reading(Options(**options), as_written, expected=text, empty_rows=True, every_row=True)
        with blaming(source):
            frame = _frame(data, reading)
        frame.attrs = {"named": reading.named, "decimal": reading.options.decimal or reading.decimal}
        return frame, reading

    with blaming(source):
        data = read_bytes(source)
    frame, reading = read(text)
    try:
        if find_text and set(found := find_text(frame)) != named_among(frame.columns, text):
            frame, reading = read(found)
    finally:  # a doubt about the header may be why the columns are not found
        reading.warn()
    return frame


def load(source: Source, reading: Reading, labels: Source | None = None) -> pd.DataFrame:
    """Return the table in `source`, with any `labels` last. What there is to say of it is left in `reading`."""
    with blaming(source):
        data = read_bytes(source)
        frame = _frame(data, reading if labels is None else dataclasses.replace(reading, empty_rows=True))
    if labels is not None:
        with blaming(labels):
            frame = _with_labels(frame, lambda: _frame(data, reading), read_bytes(labels), reading)
    if reading.numeric is not None:
        numeric = find_columns(frame.columns, reading.numeric, "--numeric (numeric=)")
        for name in (name for name in numeric if is_text(frame[name])):
            problem, decimal = f"column {name!r} is to hold numbers", reading.options.decimal or reading.decimal
            frame[name] = as_quantities(arrow_text(frame[name]), decimal, problem).to_numpy(zero_copy_only=False)
        if coded := [name for name in dict.fromkeys(reading.coded) if name not in numeric]:
            reading.notes.append(
                f"leading zeros make text of {format_list(coded, 3)}; --numeric (numeric=) reads numbers"
            )
    frame.attrs = {"notes": list(dict.fromkeys(reading.notes))}
    return frame


def _frame(data: Bytes, reading: Reading) -> pd.DataFrame:
    if data[:4] == PARQUET:
        return read_parquet(data)
    if data[:4] == ZIP:
        return _as_pandas(read_delimited(excel.sheet_text(data, reading), reading, excel.SEPARATOR), reading)
    if reading.options.sheet is not None:
        reading.doubts.append("the file is not a workbook, so the sheet that was given is ignored")
    kind = next((kind for start, kind in FOREIGN.items() if data[: len(start)] == start), None)
    if kind or data[257:263] in (b"ustar\0", b"ustar "):
        raise ValueError(f"it is {kind or 'a tar archive'}; give the table as CSV, .xlsx, Parquet or ARFF")
    data = as_utf8(data, reading)
    columns = read_arff(data) if is_arff(data) else read_delimited(data, reading, reading.options.separator)
    return _as_pandas(columns, reading)


def _as_pandas(columns: dict[str, Any], reading: Reading) -> pd.DataFrame:
    table = pa.table(columns)
    if not reading.empty_rows and columns and all(column.null_count for column in table.columns):
        table = table.filter(functools.reduce(pc.or_, map(pc.is_valid, table.columns)))
    frame = table.to_pandas()
    for name, column in zip(columns, table.columns, strict=True):
        if pa.types.is_integer(column.type) and 0 < column.null_count < len(column):
            ends = pc.min_max(column).as_py()
            if max(ends["max"], -ends["min"]) > 2**53:  # floats would merge neighbours
                frame[name] = column.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return frame


def _may_be_label(labels: pd.DataFrame) -> bool:
    """Whether what was taken for the header of a column of labels could be one of them."""
    name = labels.columns[0]
    return name != "x0" and folded(name) not in USUAL_NAMES and is_text(labels[name])


def _with_labels(
    frame: pd.DataFrame, without_empty_rows: Callable[[], pd.DataFrame], data: Bytes, reading: Reading
) -> pd.DataFrame:
    """Return `frame` with the labels in `data`. Empty rows count, unless the two agree only without them."""
    # A label may hold spaces, so they part nothing here.
    separator = None if any(data.find(mark) >= 0 for mark in (b",", b";", b"\t")) else NO_SEPARATOR

    def labels_for(rows: int, empty_rows: bool, header: bool | None = None) -> pd.DataFrame:
        own = Reading(Options(reading.options.encoding, separator, reading.options.decimal, header))
        own.empty_rows = empty_rows
        whole = _frame(data, own)
        labels = whole.drop(columns="", errors="ignore")  # pandas' index, which shows a header
        if labels.shape[1] != 1:
            raise ValueError(f"labels are one column, but it has {format_list(list(labels.columns), 5)}; keep only one")
        doubts = [doubt for doubt in own.doubts if HEADER_ADVICE not in doubt]
        # If the first line could be a name or a label, the count of rows says which.
        named = labels.columns[0] != "x0"
        in_doubt = doubts != own.doubts
        turned = header is None and len(labels) + (1 if named else -1) == rows and (in_doubt or _may_be_label(labels))
        if turned or (in_doubt and len(labels) == rows and "" not in whole):
            first = labels.columns[0] if named else str(labels.iloc[0, 0])
            reading.doubts.append(
                f"{first!r} is taken for {'the first label' if named == turned else 'the name of the labels'}, only "
                "because the rows then come out even; to be sure, start the labels with a line that says 'label'"
            )
        if turned:
            return labels_for(rows, empty_rows, not named)
        reading.doubts += [f"in the labels, {doubt}" for doubt in doubts]
        return labels

    if len(labels := labels_for(len(frame), True)) != len(frame):
        frame = without_empty_rows()
        if len(labels := labels_for(len(frame), False)) != len(frame):
            raise ValueError(f"it has {len(labels):,} labels, but the table has {len(frame):,} rows; give one for each")
    name = LABEL if labels.columns[0] == "x0" else labels.columns[0]
    if name in frame.columns:
        raise ValueError(f"the table has a column {name!r} already; give the labels a header with another name")
    return pd.concat([frame, labels.set_axis([name], axis=1)], axis=1)
