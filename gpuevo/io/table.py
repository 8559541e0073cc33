"""Reading a table from a file of any supported format."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from gpuevo.io.formats.dispatch import parse_table
from gpuevo.io.frames import arrow_text, is_text
from gpuevo.io.inference.cells import require_numbers
from gpuevo.io.labels import join_labels
from gpuevo.io.names import existing_columns, find_columns
from gpuevo.io.options import Options, ReadContext, Source
from gpuevo.io.sources import prefix_errors, read_bytes
from gpuevo.text import format_list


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
    """Read a table from a delimited text, Excel, Parquet or ARFF file, compressed or not.

    Each option is inferred from the file unless it is given. Where the file is ambiguous, an error or a warning
    names the option. Columns of delimited text become numbers or Booleans if they hold nothing else; a code like
    `007` stays text, and dates are text like `2020-01-31`.

    Args:
        path: A path, `-` for standard input, or an open file.
        labels: A file with one label for each row. It becomes the last column, named by its header or `label`.
        numeric: Columns to read as numbers, though they are written like `007` or `5K`.
        encoding: The encoding of text, like "cp1252".
        separator: The column separator: one character, where a space stands for any run of blanks.
        decimal: The decimal mark, "." or ",".
        header: Whether the first row names the columns. Without one they are `x0`, `x1` and so on.
        day_first: Whether 03/04/2020 is in April.
        sheet: The sheet of a workbook, by name or position.

    Returns:
        The table. Its `attrs["notes"]` lists what was inferred.

    Raises:
        ValueError: The file cannot be read, or is ambiguous. The message says where, and what to do.

    Examples:
        >>> import io
        >>> import gpuevo
        >>> frame = gpuevo.read_table(io.StringIO("town;revenue\\nBonn;1.234,50\\nLyon;980\\n"))
        >>> frame["revenue"].tolist()
        [1234.5, 980.0]
        >>> frame.attrs["notes"]
        ['the decimal mark is a comma']
    """
    reading = ReadContext(Options(encoding, separator, decimal, header, day_first, sheet))
    reading.numeric = [numeric] if isinstance(numeric, str | int) else list(numeric)
    frame = load_table(path, reading, labels)
    reading.warn()
    return frame


def read_for_prediction(
    source: Source,
    text: Sequence[str | int] = (),
    find_text: Callable[[pd.DataFrame], Sequence[str]] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Read a table to predict for: as `read_table` does, but with every row, even one whose cells are all empty.

    Args:
        source: The file.
        text: Columns to leave as they are written, with only empty cells missing. They need not be in the file.
        find_text: Returns the file's own names for those columns. If they differ, the file is parsed again.
        **options: The fields of `Options`.

    Returns:
        The table. Its `attrs` say whether the file has a header (`named`), and its decimal mark (`decimal`).
    """

    def parse(text_columns: Sequence[str | int]) -> tuple[pd.DataFrame, ReadContext]:
        reading = ReadContext(Options(**options), text_columns, expected=text, keep_empty_rows=True, keep_all_rows=True)
        with prefix_errors(source):
            frame = parse_table(data, reading)
        frame.attrs = {"has_header": reading.has_header, "decimal": reading.options.decimal or reading.decimal}
        return frame, reading

    with prefix_errors(source):
        data = read_bytes(source)
    frame, reading = parse(text)
    try:
        if find_text and set(found := find_text(frame)) != existing_columns(frame.columns, text):
            frame, reading = parse(found)
    finally:  # a warning about the header may explain why the columns are not found
        reading.warn()
    return frame


def load_table(source: Source, reading: ReadContext, labels: Source | None = None) -> pd.DataFrame:
    """Return the table in `source`, with any `labels` last. Notes and warnings are collected in `reading`."""
    with prefix_errors(source):
        data = read_bytes(source)
        frame = parse_table(data, reading if labels is None else dataclasses.replace(reading, keep_empty_rows=True))
    if labels is not None:
        with prefix_errors(labels):
            frame = join_labels(frame, lambda: parse_table(data, reading), read_bytes(labels), reading)
    if reading.numeric is not None:
        numeric = find_columns(frame.columns, reading.numeric, "--numeric (numeric=)")
        for name in (name for name in numeric if is_text(frame[name])):
            context, decimal = f"column {name!r} is to hold numbers", reading.options.decimal or reading.decimal
            frame[name] = require_numbers(arrow_text(frame[name]), decimal, context).to_numpy(zero_copy_only=False)
        if padded := [name for name in dict.fromkeys(reading.zero_padded) if name not in numeric]:
            reading.notes.append(
                f"read {format_list(padded, 3)} as text, because of leading zeros; --numeric (numeric=) reads numbers"
            )
    frame.attrs = {"notes": list(dict.fromkeys(reading.notes))}
    return frame
