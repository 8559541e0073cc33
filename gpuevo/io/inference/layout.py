"""Where the table is in delimited text: its separator, and the title, header and footer around its rows."""

import codecs
import collections
import contextlib
import itertools
import re
from collections.abc import Callable
from typing import NamedTuple

from gpuevo.io import limits
from gpuevo.io.inference.headers import MISSING, Verdict, holds_units, judge, values_among
from gpuevo.io.limits import Bytes
from gpuevo.io.names import folded, usual_spelling
from gpuevo.io.options import Reading
from gpuevo.io.records import NO_SEPARATOR, OpenQuote, Record, records

SEPARATORS = "\t;|,"  # of two that part the rows equally well, the earlier is less likely to be inside cells
SAMPLE_ROWS, SAMPLE_BYTES = 300, 2**18
TITLE_ROWS, FOOTER_ROWS = 50, 10
TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt"}
HEADER_ADVICE = "give --header or --no-header (header=True or False)"


class Layout(NamedTuple):
    """The rows lie between the offsets `start` and `stop`, from line number `line`. A name may be empty."""

    separator: str
    names: list[str]
    named: bool
    start: int
    stop: int
    line: int
    ragged: bool  # whether a row with too many or too few cells was seen
    blank_rows: bool = False  # whether a blank line is a row, with the only column's value missing


def find_layout(data: Bytes, reading: Reading, separator: str | None) -> Layout:
    """Return the layout that the first and the last rows of `data` show."""
    start, line = len(codecs.BOM_UTF8) * (data[:3] == codecs.BOM_UTF8), 1
    if declared := re.match(rb'(?i)"?sep=([\t -~])"?[,;\t]*(?:\r\n?|\n)', data[start : start + 1000]):
        separator, start, line = separator or declared[1].decode().replace('"', ","), start + declared.end(), 2
    if content := re.compile(rb"[^\r\n]").search(data, start):
        start, line = content.start(), limits.line_at(data, content.start())
    separator = separator or _find_separator(data, start)
    rows = _sample(data, separator, start, line)
    if not rows or not re.compile(rb"[^\s,;]").search(data, start):
        raise ValueError("it is empty: it has no header and no rows")
    limits.check_columns(max(len(row.cells) for row in rows))
    if separator == " ":  # NumPy's savetxt comments its header out
        rows = [row._replace(cells=row.cells[1:]) if _is_commented_header(row, rows) else row for row in rows]
    values = values_among([row.cells for row in rows])
    expected = {folded(name) for name in (*reading.text, *reading.expected)}

    def judged(place: int) -> Verdict:
        return judge(rows[place].cells, [row.cells for row in rows[place + 1 :]], values, expected)

    titles = _title_rows(rows, values, judged)
    if reading.every_row and (reading.options.header is False or not judged(titles).is_header):
        width = _usual_width(rows)[0]
        titles = next((place for place in range(titles) if len(rows[place].cells) == width), titles)
    if titles:
        remarks = reading.notes if judged(titles).is_header or reading.options.header is False else reading.doubts
        remarks.append(f"skipped what stands above line {rows[titles].line}, from {_shown(rows[0])}")
        del rows[:titles]

    names, taken = _ticker_header(rows, reading) or _header(data, rows, judged(0), values, reading)
    limits.check_columns(len(names))
    body = rows[taken:]
    if taken or titles or not reading.every_row:
        start = rows[taken - 1].stop if taken else rows[0].start
    stop = _footer_start(data, separator, start, body, values, reading)
    if separator == " " and reading.options.separator is None:
        reading.notes.append("spaces part the cells")
    ragged = any(len(row.cells) != len(names) for row in body if row.start < stop)
    blank_rows = reading.every_row and len(names) == 1
    while blank_rows and stop > start and data[stop - 1] in b"\r\n":
        stop -= 1
    reading.named = taken > 0
    return Layout(separator, names, taken > 0, start, stop, limits.line_at(data, start), ragged, blank_rows)


def _shown(row: Record) -> str:
    return repr(" ".join(filter(None, row.cells))[:40])


def _sample(data: Bytes, separator: str, start: int, line: int = 1, strict: bool = True) -> list[Record]:
    """Return the first rows that are not empty."""
    rows: list[Record] = []
    with contextlib.suppress(*[] if strict else [OpenQuote]):
        for row in records(data, separator, start, len(data), line):
            rows += [row] * (row.filled > 0)
            beyond = row.stop - start > SAMPLE_BYTES and (len(rows) > 5 or len(row.cells) > limits.MOST_COLUMNS)
            if len(rows) >= SAMPLE_ROWS or beyond or row.stop - start > limits.LONGEST_LINE or row.line > 2**17:
                break
    return rows


def _usual_width(rows: list[Record]) -> tuple[int, int]:
    """Return the most frequent number of cells in a row, but one only if no row has more, and the rows with it."""
    widths = collections.Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(widths.items(), key=lambda pair: (pair[1], pair[0]), default=(1, 0))


def _find_separator(data: Bytes, start: int) -> str:
    """Return the separator that parts the most rows into equally many cells."""
    head = bytes(data[start : start + limits.LONGEST_LINE])
    samples = {mark: _sample(data, mark, start, strict=False) for mark in SEPARATORS if mark.encode() in head}
    fitting = {mark: _usual_width(rows)[1] for mark, rows in samples.items() if _parts(rows, mark)}
    best = max(fitting, key=fitting.__getitem__, default=NO_SEPARATOR)
    if best not in (NO_SEPARATOR, ",", "\t") or b" " not in head:
        return best

    rows = _sample(data, " ", start, strict=False)
    width, even = _usual_width(rows)
    cells = [cell for row in rows if len(row.cells) == width for cell in row.cells]
    if best == NO_SEPARATOR:
        opening = next((row for row in rows if not _is_comment(row)), None)
        headed = opening is not None and len(opening.cells) == width
        # Two words to a line may well be one column of names.
        tabular = (headed + (width > 2) + (len(values_among([cells])) > 1)) > 1
        spaced = tabular and even >= max(0.8 * len(rows) - 2, len(rows) / 2) and not _all_values(data, start)
    elif best == "\t":
        spaced = even > max(fitting[best], 0.9 * len(rows))
    else:  # those commas may be decimal ones
        with_commas = [cell for cell in cells[:400] if "," in cell]
        numbers = values_among([with_commas])
        spaced = even >= fitting[best] and all(cell in numbers and cell[-1] != "," for cell in with_commas)
        spaced &= len(samples[best]) > 1 or all(len(row.cells) == width for row in rows)
        spaced &= bool(with_commas) or even > fitting[best]
    return " " if spaced else best


def _all_values(data: Bytes, start: int) -> bool:
    """Whether each line under the first is one date, or one number with spaces between its thousands."""
    lines = [row.cells for row in _sample(data, NO_SEPARATOR, start, strict=False)]
    values = values_among(lines)
    return len(lines) > 1 and all(line[0] in values for line in lines[1:]) and " " not in lines[0][0]


def _parts(rows: list[Record], mark: str) -> bool:
    """Whether `mark` is between the cells of these rows, and not just inside those of a single column."""
    parted = [row for row in rows if len(row.cells) > 1]
    if not parted:
        return False
    if len(rows[0].cells) > 1 and len(parted) >= len(rows) / 2:
        return True
    if mark == "," and len(rows[0].cells) == 1:
        whole = [",".join(row.cells) for row in rows[1:]]
        if set(whole) - MISSING <= values_among([[line] for line in whole]):
            return False
    if len(parted) > len(rows) / 2:
        return True
    return len(parted) > 1 and all(len(row.cells) > 1 for row in rows[rows.index(parted[0]) :])


def _is_comment(row: Record) -> bool:
    return row.cells[0].startswith(("#", "//", "%"))


def _is_commented_header(row: Record, rows: list[Record]) -> bool:
    if row.cells[0] != "#":
        return False
    following = next((each for each in rows if not _is_comment(each)), row)
    return row.stop == following.start and len(row.cells) == len(following.cells) + 1


def _title_rows(rows: list[Record], values: set[str], judged: Callable[[int], Verdict]) -> int:
    """Return how many rows stand above the table."""
    width = _usual_width(rows)[0]
    used = max(row.filled for row in rows if len(row.cells) == width) if width > 1 else 1

    def is_thin(place: int) -> bool:
        row, following = rows[place], rows[place + 1]
        apart = row.stop < following.start and row.filled < used
        return _is_comment(row) or apart or row.filled <= used / 2 or len(row.cells) < width - 1

    def is_phrase(row: Record) -> bool:
        return row.filled == 1 and values.isdisjoint(row.cells)

    thin = len(list(itertools.takewhile(is_thin, range(min(len(rows) - 1, TITLE_ROWS)))))
    if thin and (verdict := judged(thin)).is_header and (verdict.sure or all(map(is_phrase, rows[:thin]))):
        return thin

    # With no header to mark the table's start, a thin row may be one of its own.
    def is_title(row: Record) -> bool:
        padded = width > 2 and row.cells[0] != "" and rows[thin].cells[0] in values
        short = len(row.cells) < width
        return (is_phrase(row) and (short or padded)) or (_is_comment(row) and len(row.cells) != width)

    return len(list(itertools.takewhile(is_title, rows[:thin])))


def _ticker_header(rows: list[Record], reading: Reading) -> tuple[list[str], int] | None:
    """Return the names in the header that yfinance writes, with a row of tickers, and how many rows it takes."""
    heads = {folded(row.cells[0]): row.cells[1:] for row in rows[:2]}
    if heads.keys() != {"price", "ticker"} or len(heads["price"]) != len(heads["ticker"]):
        return None
    dated = len(rows) > 2 and rows[2].filled == 1 and folded(rows[2].cells[0]) in ("date", "datetime")
    pairs = list(zip(heads["price"], heads["ticker"], strict=True))
    several = len(set(heads["ticker"]) - {""}) > 1
    names = [f"{field} {ticker}".strip() if several else field for field, ticker in pairs]
    reading.heads = {name: pair for name, pair in zip(names, pairs, strict=True) if all(pair)}
    return [rows[2].cells[0] if dated else "Date", *names], 2 + dated


def _header(
    data: Bytes, rows: list[Record], verdict: Verdict, values: set[str], reading: Reading
) -> tuple[list[str], int]:
    """Return the columns' names, and how many rows they take."""
    first, below = rows[0], [row.cells for row in rows[1:]]
    if reading.options.header is not None:
        verdict = Verdict(reading.options.header, sure=True)
    elif not verdict.sure:
        taken_for = "the columns' names" if verdict.is_header else "data"
        reading.doubts.append(
            f"line {first.line}, {_shown(first)}, is taken for {taken_for}; to be sure, {HEADER_ADVICE}"
        )
    elif not verdict.is_header:
        reading.notes.append("there is no header, so the columns are named x0, x1, ...")
    if not verdict.is_header:
        return [""] * max(_usual_width(rows)[0], 1), 0

    names = [usual_spelling(" ".join(map(str.strip, name.splitlines()))) for name in first.cells]
    # R's write.table gives its quoted row names no name.
    longer = all(len(cells) == len(names) + 1 for cells in below) and any(cells[-1] for cells in below)
    if longer and all(data[row.start] == ord('"') for row in rows) and len({cells[0] for cells in below}) == len(below):
        return ["", *names], 1
    if below and not reading.every_row and holds_units(below[0], below[1:], values):
        reading.doubts.append(f"left out line {rows[1].line}, {_shown(rows[1])}, as a second row of the header")
        return names, 2
    return names, 1


def _footer_start(
    data: Bytes, separator: str, start: int, body: list[Record], values: set[str], reading: Reading
) -> int:
    """Return where the rows end, before any notes or totals under them."""
    width = _usual_width(body)[0]
    if width < 2:
        return len(data)
    if len(data) - start > SAMPLE_BYTES:
        start = data.find(b"\n", len(data) - SAMPLE_BYTES // 16) + 1 or len(data)
    try:
        tail = [row for row in records(data, separator, start, len(data)) if row.filled]
    except OpenQuote:
        return len(data)

    firsts = [next(filter(None, row.cells)) for row in body[:-1] or body]
    led_by_values = sum(cell in values for cell in firsts) > len(firsts) / 2
    footer: list[Record] = []
    for above, row in reversed(list(itertools.pairwise(tail[-FOOTER_ROWS:]))):
        label = next(filter(None, row.cells))
        if label in MISSING or values_among([[label]]):
            break
        is_total = folded(label).rstrip(":") in TOTALS and sum(cell == label for cell in firsts) <= bool(footer)
        is_remark = row.filled == 1 and (len(row.cells) == 1 or above.stop < row.start or led_by_values)
        is_apart = len(row.cells) != width and (_is_comment(row) or above.stop < row.start)
        if not (is_apart or ((is_total or is_remark) and not reading.every_row)):
            break
        footer.insert(0, row)
    if not footer:
        return len(data)
    line = limits.line_at(data, footer[0].start)
    reading.doubts.append(f"left out the end of the file, from line {line}, as a footer: {_shown(footer[0])}")
    return footer[0].start
