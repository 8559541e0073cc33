"""Reading a table from a file."""

import bz2
import collections
import contextlib
import functools
import gzip
import lzma
import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from gpuevo.tables.frames import listed

DECOMPRESSORS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip,
    b"\xfd7zXZ": lzma,
    **{b"BZh%d1AY" % level: bz2 for level in range(1, 10)},
}
MISSING_MARKS = pa.array(["", "na", "n/a", "nan", "null", "?"])


def read_table(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Return the table in a Parquet file, or in a UTF-8 CSV file with a header, compressed or not.

    Cells are parted by commas, semicolons or tabs, as the header shows. An empty cell is a missing value. So is `NA`,
    `NaN`, `null` or `?` in a column of numbers; in a column of text those are text. A column with a code like `007`
    is text.
    """
    return read_columns(path, text=())


def read_columns(path: Any, text: Sequence[Any] = (), **options: Any) -> pd.DataFrame:
    """Return what `read_table` does, with the CSV columns named in `text` left as they are written."""
    try:
        content = read_bytes(path)
        if content.startswith(b"PAR1"):
            return pd.read_parquet(pa.BufferReader(content)).rename(columns=str)
        if not content.strip():
            raise ValueError(f"{path} is empty: it has no header and no rows")
        return _read_csv(content if content.endswith(b"\n") else content + b"\n", text)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is neither Parquet nor text in UTF-8; save it as one of those") from None
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"cannot read {path}: {error}") from None


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """Return a file's content, decompressed if it is gzip, xz or bzip2."""
    try:
        content = Path(path).read_bytes()
        for magic, module in DECOMPRESSORS.items():
            if content.startswith(magic):
                return module.decompress(content)
    except (OSError, EOFError, ValueError, lzma.LZMAError, zlib.error) as error:
        raise ValueError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    return content


def _read_csv(content: bytes, text: Sequence[str]) -> pd.DataFrame:
    header = content[: 2**20].lstrip().partition(b"\n")[0]
    parsing = csv.ParseOptions(
        delimiter=max(",;\t", key=lambda separator: header.count(separator.encode())),
        newlines_in_values=True,
        invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
    )

    def parse(threads: bool) -> pa.Table:
        options = csv.ReadOptions(use_threads=threads, block_size=2**24), parsing
        with csv.open_csv(pa.BufferReader(content), *options) as head:
            as_text = dict.fromkeys(head.schema.names, pa.string())
        convert = csv.ConvertOptions(null_values=[""], strings_can_be_null=True, column_types=as_text)
        return csv.read_csv(pa.BufferReader(content), *options, convert)

    content.decode()  # anything but UTF-8 is refused here, by name
    try:
        table = parse(threads=True)
    except pa.ArrowInvalid:
        table = parse(threads=False)  # it fails again, and this time names the row
    table = _tidied(table)
    if repeated := [name for name, uses in collections.Counter(table.column_names).items() if uses > 1]:
        raise ValueError(f"more than one column is named {listed(repeated)}; rename or remove the repeats")
    columns = {name: table[name] if name in text else _typed(table[name]) for name in table.column_names}
    return pa.table(columns).to_pandas()


def _tidied(table: pa.Table) -> pa.Table:
    """Return a table of text without padding, empty rows, or columns that have neither a name nor a value."""
    trimmed = (pc.utf8_trim_whitespace(column) for column in table.columns)
    columns = [pc.if_else(pc.equal(column, ""), None, column) for column in trimmed]
    names = [name.strip() for name in table.column_names]
    kept = [place for place, column in enumerate(columns) if names[place] or column.null_count < len(column)]
    return pa.table(columns, names).select(kept).filter(functools.reduce(pc.or_, map(pc.is_valid, columns)))


def _typed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a column of text as numbers or booleans, if it holds nothing else but marks for missing values."""
    text = pc.utf8_lower(column)
    values = pc.if_else(pc.is_in(text, MISSING_MARKS), None, text)
    if values.null_count == len(values):
        return column if column.null_count < len(column) else column.cast(pa.float64())
    if pc.any(pc.match_substring_regex(values, r"^0[\dx]")).as_py():  # a code, like 007
        return column
    for kind in (pa.int64(), pa.float64(), pa.bool_()):
        with contextlib.suppress(pa.ArrowInvalid):
            return values.cast(kind)
    return column
