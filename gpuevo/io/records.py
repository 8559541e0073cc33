"""Delimited text row by row, with line numbers: slow, but it takes ragged rows and says where a fault is."""

import contextlib
import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gpuevo.io import limits
from gpuevo.io.limits import Bytes

NO_SEPARATOR = "\x1f"  # that of a table with one column


class Record(NamedTuple):
    """A row's trimmed cells, the line that it starts on, and the offsets of its first byte and past its last."""

    cells: list[str]
    line: int
    start: int
    stop: int

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


class OpenQuote(ValueError):
    """A quoted cell does not end."""


@contextlib.contextmanager
def long_cells() -> Iterator[None]:
    """Let the csv module read cells as long as a line. Its limit is global, so it is put back."""
    earlier = csv.field_size_limit(limits.LONGEST_LINE)
    try:
        yield
    finally:
        csv.field_size_limit(earlier)


def _lines(data: Bytes, start: int, stop: int) -> Iterator[bytes]:
    step = 2**16
    while start < stop:
        lines = bytes(data[start : min(start + step, stop)]).splitlines(keepends=True)
        whole = lines if start + step >= stop else lines[:-1]
        step *= 1 if whole else 2
        start += sum(map(len, whole))
        yield from whole


def records(data: Bytes, separator: str, start: int, stop: int, line: int = 1) -> Iterator[Record]:
    """Yield the rows between two offsets, empty ones too. A space as `separator` stands for any run of blanks."""
    taken: list[str] = []
    position, ended = start, False
    padding = re.compile(rf'" +(?={re.escape(separator)}|\r|$)')

    def texts() -> Iterator[str]:
        nonlocal position, ended
        for raw in _lines(data, start, stop):
            position += len(raw)
            text = raw.decode()
            taken.append(text.replace("\t", " ").strip() + "\n" if separator == " " else text)
            yield taken[-1]
        ended = True

    try:
        for cells in csv.reader(texts(), delimiter=separator, skipinitialspace=True):
            if ended or len(taken) > 1:
                # A stray quote swallows the rows after it, so a cell of several lines must be quoted properly.
                unpadded = taken if separator == " " else [padding.sub('"', text) for text in taken]
                list(csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True))
            yield Record([cell.strip() for cell in cells], line, start, position)
            line, start = line + len(taken), position
            taken.clear()
    except csv.Error:
        raise OpenQuote(f'line {line} opens a quote that is not closed; close it, or write it as ""') from None


def written(rows: Iterable[Iterable[str]], separator: str = ",") -> bytearray:
    """Return rows as delimited text in UTF-8."""
    data, text = bytearray(), io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    for row in rows:
        writer.writerow(row)
        if text.tell() > 2**20:
            data += text.getvalue().encode(errors="replace")
            text.seek(0)
            text.truncate()
            limits.check_size(len(data))
    data += text.getvalue().encode(errors="replace")
    return data
