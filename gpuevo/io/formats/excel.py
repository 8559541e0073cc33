"""A sheet of an Excel workbook as delimited text, so that titles, headers and types are found in one way."""

import datetime
import io
import re
import warnings
from collections.abc import Iterator
from typing import Any

from gpuevo.io import limits
from gpuevo.io.limits import Bytes
from gpuevo.io.names import find_column
from gpuevo.io.options import Reading
from gpuevo.io.records import written
from gpuevo.text import format_list

SEPARATOR = "\t"
MOST_ROWS = 2**20  # Excel's own limit
GLANCE = 200  # rows, by which the sheet with the table is told from a cover sheet


def sheet_text(data: Bytes, reading: Reading) -> Bytes:
    """Return the cells of one sheet, parted by `SEPARATOR`. A formula gives the value that was saved with it."""
    import openpyxl

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # of styles and extensions, which are not read anyway
        try:
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
        except MemoryError:
            raise
        except Exception as error:
            raise _damaged(error) from None
        try:
            rows = list(_rows(_choose(book.worksheets, reading), reading.options.decimal or "."))
        finally:
            book.close()
    width = max(map(len, rows), default=0)
    limits.check_slow_cells(width * len(rows))
    return written((row + [""] * (width - len(row)) if row else row for row in rows), SEPARATOR)


def _damaged(error: Exception) -> ValueError:
    # openpyxl has no error of its own: a damaged part raises whatever its parser happens to.
    return ValueError(f"it is not a workbook that can be read ({str(error)[:100]!r}); save it again as .xlsx or CSV")


def _choose(sheets: list[Any], reading: Reading) -> Any:
    by_name = {sheet.title: sheet for sheet in sheets}
    if (wanted := reading.options.sheet) is not None:
        try:
            return by_name[find_column(by_name, wanted, "sheet")]
        except ValueError:
            raise ValueError(f"there is no sheet {wanted!r}; the sheets are {format_list(list(by_name))}") from None

    def is_table(sheet: Any) -> bool:
        rows = [row for _, row in zip(range(GLANCE), _rows(sheet, "."), strict=False)]
        return sum(len(row) - row.count("") > 1 for row in rows) > 1

    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    if not visible:
        raise ValueError("the workbook has no sheet of cells")
    tables = visible if len(visible) == 1 else [sheet for sheet in visible if is_table(sheet)] or visible
    if len(tables) > 1:
        others = format_list([sheet.title for sheet in tables[1:]], 5)
        reading.doubts.append(f"read the sheet {tables[0].title!r}, not {others}; --sheet (sheet=) chooses")
    elif len(sheets) > 1:
        reading.notes.append(f"read the sheet {tables[0].title!r}")
    return tables[0]


def _rows(sheet: Any, decimal: str) -> Iterator[list[str]]:
    """Yield each row's cells as text, up to its last that is not empty."""
    sheet.reset_dimensions()  # what the file declares may be wrong either way
    rows, cells, size = sheet.iter_rows(), 0, 0
    for _ in range(MOST_ROWS + 1):
        try:
            if (row := next(rows, None)) is None:
                return
            texts = ["" if cell.value is None else _text(cell, decimal) for cell in row]
        except MemoryError:
            raise
        except Exception as error:
            raise _damaged(error) from None
        cells, size = cells + len(texts), size + sum(map(len, texts))
        limits.check_slow_cells(cells)
        limits.check_size(size, cells)  # one long string can be shared by every cell
        while texts and not texts[-1]:
            texts.pop()
        yield texts
    raise ValueError(f"the sheet has more than Excel's {MOST_ROWS:,} rows; save it as CSV")


def _text(cell: Any, decimal: str) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        # With a fourth decimal, nothing can take the mark in 1.234 for one of thousands.
        return (text + "0" * bool(re.fullmatch(r"-?[1-9]\d?\d?\.\d{3}", text))).replace(".", decimal)
    if isinstance(value, int) and not isinstance(value, bool) and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # a code that is shown as 007
    return str(value)
