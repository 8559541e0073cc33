"""How much the readers accept. Each limit is checked before the memory is spent that passing it would take."""

import mmap

import numpy as np

Bytes = bytes | bytearray | mmap.mmap

LARGEST_FILE = 32 * 2**30  # bytes, after decompressing
FREELY_UNPACKED = 512 * 2**20  # bytes; beyond this a file may not unpack to more than MOST_EXPANSION times its size
MOST_EXPANSION = 200
LONGEST_LINE = 4 * 2**20  # bytes
MOST_COLUMNS = 100_000
MOST_SLOW_CELLS = 50_000_000  # of a workbook or an ARFF file, where each cell is a Python object
MOST_FILES = 100_000  # in a panel's folder


def grows_too_much(size: int, packed: int) -> bool:
    return size > max(FREELY_UNPACKED, MOST_EXPANSION * packed)


def check_size(size: int, packed: int | None = None) -> None:
    """Refuse `size` bytes if they are too many, or too many to have come out of `packed` bytes."""
    if size > LARGEST_FILE:
        raise ValueError(f"it holds more than the limit of {LARGEST_FILE / 2**30:g} GiB; give a sample of its rows")
    if packed is not None and grows_too_much(size, packed):
        raise ValueError(
            f"it unpacks to more than {FREELY_UNPACKED / 2**20:g} MiB and {MOST_EXPANSION} times its size, which is "
            "the limit; if you trust it, give its content as plain CSV"
        )


def check_columns(count: int) -> None:
    if count > MOST_COLUMNS:
        raise ValueError(f"it has {count:,} columns, and the limit is {MOST_COLUMNS:,}; is it turned on its side?")


def check_slow_cells(count: int) -> None:
    if count > MOST_SLOW_CELLS:
        raise ValueError(f"it has more than the limit of {MOST_SLOW_CELLS:,} cells; save it as CSV or Parquet")


def check_lines(data: Bytes) -> None:
    """Refuse a line that is too long, looking only at one line's end in each stretch of the longest."""
    start = 0
    while (stop := start + LONGEST_LINE + 1) <= len(data):
        if (end := data.rfind(b"\n", start, stop)) < 0 and (end := data.rfind(b"\r", start, stop)) < 0:
            raise ValueError(
                f"line {line_at(data, start)} is longer than the limit of {LONGEST_LINE / 2**20:g} MiB; "
                "is this a table, with one row to a line?"
            )
        start = end + 1


def count(data: Bytes, byte: bytes, stop: int, start: int = 0) -> int:
    """Return how often `byte` occurs between two offsets."""
    values = np.frombuffer(data, np.uint8)[start:stop]
    return sum(int(np.count_nonzero(values[at : at + 2**18] == ord(byte))) for at in range(0, len(values), 2**18))


def line_at(data: Bytes, offset: int) -> int:
    """Return the number of the line that holds the byte at `offset`."""
    return 1 + (count(data, b"\n", offset) or count(data, b"\r", offset))
