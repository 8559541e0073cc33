"""Reading delimited text. Arrow parses it; rows that Arrow would refuse or misread are normalised first."""

import array
import functools
import re
from collections.abc import MutableSequence

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from gpuevo.io import limits
from gpuevo.io.formats.records import Record, long_cells_allowed, records, write_records
from gpuevo.io.frames import ArrowColumn, all_true, any_true, mask_missing
from gpuevo.io.inference.cells import MISSING_NUMBERS, infer_types
from gpuevo.io.inference.layout import Layout, find_layout
from gpuevo.io.inference.numbers import plain_decimal_mark
from gpuevo.io.limits import Bytes
from gpuevo.io.names import check_distinct, existing_columns
from gpuevo.io.options import ReadContext

BLOCK_BYTES = 2**20  # the unit in which rows are normalised, and the sample in which float columns are found
QUOTE_CHECK_BYTES = 2**18  # up to this size Python checks every quote; beyond it, only their count must be even


def read_delimited(data: Bytes, reading: ReadContext, separator: str | None) -> dict[str, ArrowColumn]:
    """Return the typed Arrow columns of a table in UTF-8."""
    with long_cells_allowed():
        layout = find_layout(data, reading, separator)
        parsed = None if layout.ragged or _could_be_misread(data, layout) else _parse(data, layout, reading)
        if parsed is None or _has_padded_quotes(data, parsed[0]):
            regular = _normalize_rows(data, layout, reading)
            parsed = _parse(regular, layout._replace(start=0, stop=len(regular)), reading)
    if parsed is None:
        raise ValueError(
            f"a row is longer than the limit of {limits.MAX_LINE_BYTES / 2**20:g} MiB; is a quote left open?"
        )
    table, decimal = parsed
    columns = _columns_by_name(_without_repeated_header(table, layout), layout)
    return infer_types(columns, reading, layout.separator, decimal)


def _could_be_misread(data: Bytes, layout: Layout) -> bool:
    """Whether Arrow could misread the rows without failing."""
    start, stop = layout.start, layout.stop
    if layout.separator == " ":
        gaps = (b"  ", b"\t", b" \n", b"\n ", b" \r", b"\r ")
        if b" " in (data[start : start + 1], data[stop - 1 : stop]) or any(
            data.find(gap, start, stop) >= 0 for gap in gaps
        ):
            return True
    if data.find(b'"', start, stop) < 0:
        return False
    return stop - start <= QUOTE_CHECK_BYTES or limits.count_byte(data, b'"', stop, start) % 2 == 1


def _has_padded_quotes(data: Bytes, table: pa.Table) -> bool:
    """Whether a cell has spaces before its opening quote, which Arrow then takes for text."""
    texts = [column for column in table.columns if column.type == pa.string()] if data.find(b'"') >= 0 else []
    return any(any_true(pc.match_substring_regex(text.filter(pc.starts_with(text, " ")), '^ +"')) for text in texts)


def _normalize_rows(data: Bytes, layout: Layout, reading: ReadContext) -> bytearray:
    """Return the rows with one cell for each column. Only the blocks that need it go through Python."""
    regular, short_lines = bytearray(), array.array("q")
    start, line = layout.start, layout.line
    while start < layout.stop:
        stop = data.find(b"\n", start + BLOCK_BYTES, layout.stop) + 1 or layout.stop
        block = bytes(data[start:stop])
        if _is_regular(block, layout._replace(start=0, stop=len(block))):
            regular += block
        else:
            rows = []
            for row in records(data, layout.separator, start, layout.stop, line):
                rows += _fit_to_width(row, layout, short_lines)
                if row.stop >= stop or len(rows) * len(layout.names) > BLOCK_BYTES:
                    break
            stop = row.stop
            regular += write_records(rows, layout.separator)
            # Each byte of padding becomes a missing value of eight bytes.
            if short_lines and limits.exceeds_compression_ratio(8 * len(regular), stop):
                raise ValueError(
                    f"line {short_lines[0]} and many more have far fewer than {len(layout.names):,} cells; "
                    "give each row a cell for each column"
                )
        line += limits.count_byte(data, b"\n", stop, start) or limits.count_byte(data, b"\r", stop, start)
        start = stop
    if short_lines:
        reading.warnings.append(
            f"line {short_lines[0]} has fewer than {len(layout.names)} cells, so its last values are taken as missing "
            f"({len(short_lines):,} such lines in all)"
        )
    return regular


def _is_regular(block: bytes, layout: Layout) -> bool:
    """Whether Arrow reads a block of rows correctly as it is."""
    if len(block) <= QUOTE_CHECK_BYTES or _could_be_misread(block, layout):
        return False
    # Arrow allocates much memory for a wide table, which is wasted if the first row is short already.
    if block.count(layout.separator.encode(), 0, block.find(b"\n")) < len(layout.names) - 1:
        return False
    try:
        return not _has_padded_quotes(block, _arrow_table(block, layout, set(), None))
    except pa.ArrowInvalid:
        return False


def _fit_to_width(row: Record, layout: Layout, short_lines: MutableSequence[int]) -> list[list[str]]:
    """Return a row with one cell for each column, or none for a blank line or a comment."""
    cells, width = row.cells, len(layout.names)
    if len(cells) == width:
        return [cells]
    if not cells and layout.blank_rows:
        return [[""]]
    if not any(cells) or cells[0].startswith("#"):
        return []
    if any(cells[width:]):
        raise ValueError(
            f"line {row.line} has {len(cells)} cells, but the table has {width} columns; quote any cell that holds "
            "the separator, or give the right one with --separator (separator=)"
        )
    if len(cells) < width and (not layout.has_header or any(layout.names[len(cells) :])):
        if layout.separator == " ":  # nothing shows which of its cells are missing
            raise ValueError(f"line {row.line} has {len(cells)} cells, not {width}; write ? for each missing one")
        short_lines.append(row.line)
    return [cells[:width] + [""] * (width - len(cells))]


def _parse(data: Bytes, layout: Layout, reading: ReadContext) -> tuple[pa.Table, str | None] | None:
    """Return the rows, and the decimal mark of the columns that Arrow could read as floats; the rest are text.

    Returns `None` if the rows are ragged. Integers are left as text, since a later cell may be a code like 007.
    """
    floats, decimal = _float_columns(data, layout, reading)
    # After one failure, that column is read as text; after two, all are.
    for give_up_floats in (False, True, True):
        try:
            return _arrow_table(data, layout, floats, decimal), decimal
        except pa.ArrowInvalid as error:
            if not (failed := re.match(r"In CSV column #(\d+)", str(error))):
                break
            floats = set() if give_up_floats else floats - {int(failed[1])}
    return None


def _float_columns(data: Bytes, layout: Layout, reading: ReadContext) -> tuple[set[int], str | None]:
    """Return the columns that hold only plain decimals in a long file's first block, and their decimal mark."""
    if layout.stop - layout.start <= BLOCK_BYTES:
        return set(), None
    try:
        stop = data.rfind(b"\n", layout.start, layout.start + BLOCK_BYTES)
        head = _arrow_table(data, layout._replace(stop=max(stop, layout.start)), set(), None)
    except pa.ArrowInvalid:
        return set(), None
    names = _column_names(layout)
    kept = existing_columns(names, [*reading.text, *reading.categorical])
    marks = {
        position: plain_decimal_mark(mask_missing(head.column(position), MISSING_NUMBERS).drop_null())
        for position, name in enumerate(names)
        if name not in kept
    }
    decimal = reading.options.decimal or next(filter(None, marks.values()), None)
    return {position for position, mark in marks.items() if decimal and mark == decimal}, decimal


def _arrow_table(data: Bytes, layout: Layout, floats: set[int], decimal: str | None) -> pa.Table:
    types = {
        str(position): pa.float64() if position in floats else pa.string() for position in range(len(layout.names))
    }
    if layout.start >= layout.stop:
        return pa.schema(types.items()).empty_table()
    size = layout.stop - layout.start
    return csv.read_csv(
        pa.BufferReader(pa.py_buffer(data).slice(layout.start, size)),
        csv.ReadOptions(column_names=list(types), block_size=limits.MAX_LINE_BYTES + 2, use_threads=size > BLOCK_BYTES),
        csv.ParseOptions(
            delimiter=layout.separator,
            ignore_empty_lines=not layout.blank_rows,
            newlines_in_values=data.find(b'"', layout.start, layout.stop) >= 0,
        ),
        csv.ConvertOptions(
            column_types=types, null_values=MISSING_NUMBERS, decimal_point=decimal or ".", check_utf8=False
        ),
    )


def _without_repeated_header(table: pa.Table, layout: Layout) -> pa.Table:
    """Drop the rows that repeat the header, as in concatenated files."""
    if not layout.has_header or len(layout.names) < 2 or any(kind != pa.string() for kind in table.schema.types):
        return table
    if not any_true(pc.equal(table.column(0), layout.names[0])):
        return table
    cells = (pc.utf8_trim_whitespace(column) for column in table.columns)
    return table.filter(functools.reduce(pc.or_, map(pc.not_equal, cells, layout.names)))


def _column_names(layout: Layout) -> list[str]:
    """Return the columns' names. A first one that the header leaves empty stays so: it is pandas' or R's index."""
    return [
        name or ("" if layout.has_header and not position else f"x{position}")
        for position, name in enumerate(layout.names)
    ]


def _columns_by_name(table: pa.Table, layout: Layout) -> dict[str, ArrowColumn]:
    """Return the columns by name, without those that have neither a name nor a value."""

    def is_blank(column: ArrowColumn) -> bool:
        return column.type == pa.string() and all_true(pc.equal(pc.utf8_trim_whitespace(column), ""))

    columns = list(zip(layout.names, table.columns, strict=True))
    kept = [(name, column) for name, column in columns if name or not (is_blank(column[:100]) and is_blank(column))]
    if not layout.has_header:  # columns are named by position, so only the empty ones at the edges are dropped
        filled = [
            position
            for position, (_, column) in enumerate(columns)
            if any(column is each for _, each in kept[:1] + kept[-1:])
        ]
        kept = columns[filled[0] : filled[-1] + 1] if filled else []
    names = _column_names(layout._replace(names=[name for name, _ in kept]))
    check_distinct(names)
    return {name: column for name, (_, column) in zip(names, kept, strict=True)}
