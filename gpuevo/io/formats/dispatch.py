"""Recognising a table's format by its first bytes, and passing it to that format's parser."""

import functools

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpuevo.io.decoding import as_utf8
from gpuevo.io.formats import excel
from gpuevo.io.formats.arff import is_arff, read_arff
from gpuevo.io.formats.delimited import read_delimited
from gpuevo.io.formats.parquet import read_parquet
from gpuevo.io.frames import ArrowColumn
from gpuevo.io.limits import Bytes
from gpuevo.io.options import ReadContext
from gpuevo.io.sources import PARQUET_MAGIC, ZIP_MAGIC

UNSUPPORTED_FORMATS = {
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
TAR_MAGIC_OFFSETS = slice(257, 263)


def parse_table(data: Bytes, reading: ReadContext) -> pd.DataFrame:
    """Return the table in the decompressed bytes of a file of any supported format."""
    if data[:4] == PARQUET_MAGIC:
        return read_parquet(data)
    if data[:4] == ZIP_MAGIC:
        return _to_frame(read_delimited(excel.sheet_text(data, reading), reading, excel.SEPARATOR), reading)
    if reading.options.sheet is not None:
        reading.warnings.append("the file is not a workbook, so the sheet that was given is ignored")
    kind = next((kind for magic, kind in UNSUPPORTED_FORMATS.items() if data[: len(magic)] == magic), None)
    if kind or data[TAR_MAGIC_OFFSETS] in (b"ustar\0", b"ustar "):
        raise ValueError(f"it is {kind or 'a tar archive'}; give the table as CSV, .xlsx, Parquet or ARFF")
    data = as_utf8(data, reading)
    columns = read_arff(data) if is_arff(data) else read_delimited(data, reading, reading.options.separator)
    return _to_frame(columns, reading)


def _to_frame(columns: dict[str, ArrowColumn], reading: ReadContext) -> pd.DataFrame:
    table = pa.table(columns)
    if not reading.keep_empty_rows and columns and all(column.null_count for column in table.columns):
        table = table.filter(functools.reduce(pc.or_, map(pc.is_valid, table.columns)))
    frame = table.to_pandas()
    for name, column in zip(columns, table.columns, strict=True):
        if pa.types.is_integer(column.type) and 0 < column.null_count < len(column):
            extremes = pc.min_max(column).as_py()
            if max(extremes["max"], -extremes["min"]) > 2**53:  # float64 would round them
                frame[name] = column.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return frame
