"""Size limits of the readers. Each is checked before the memory is allocated, so that no file can exhaust it."""

import mmap

import numpy as np

Bytes = bytes | bytearray | mmap.mmap

MAX_FILE_BYTES = 32 * 2**30  # after decompressing
RATIO_CHECK_BYTES = 512 * 2**20  # smaller content may have any compression ratio
MAX_COMPRESSION_RATIO = 200  # real tables stay far below it, and decompression bombs do not
MAX_LINE_BYTES = 4 * 2**20  # also sets Arrow's block size, since a block must hold a whole row
MAX_COLUMNS = 100_000  # Arrow and pandas have a fixed cost for each column
MAX_PYTHON_CELLS = 50_000_000  # of a workbook or an ARFF file, where each cell is a Python object
MAX_FILES = 100_000  # in a panel's folder
COUNT_BLOCK_BYTES = 2**18  # keeps the temporary array of `count_byte` in the processor's cache


def exceeds_compression_ratio(size: int, compressed_size: int) -> bool:
    """Whether content of `size` bytes is too large to have come from `compressed_size` bytes."""
    return size > max(RATIO_CHECK_BYTES, MAX_COMPRESSION_RATIO * compressed_size)


def check_size(size: int, compressed_size: int | None = None) -> None:
    """Raise a ValueError if `size` bytes exceed the limit on size or on the compression ratio."""
    if size > MAX_FILE_BYTES:
        raise ValueError(f"it holds more than the limit of {MAX_FILE_BYTES / 2**30:g} GiB; give a sample of its rows")
    if compressed_size is not None and exceeds_compression_ratio(size, compressed_size):
        raise ValueError(
            f"it unpacks to more than {RATIO_CHECK_BYTES / 2**20:g} MiB and {MAX_COMPRESSION_RATIO} times its size, "
            "which is the limit; if you trust it, give its content as plain CSV"
        )


def check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise ValueError(f"it has {count:,} columns, and the limit is {MAX_COLUMNS:,}; is it transposed?")


def check_python_cells(count: int) -> None:
    if count > MAX_PYTHON_CELLS:
        raise ValueError(f"it has more than the limit of {MAX_PYTHON_CELLS:,} cells; save it as CSV or Parquet")


def check_lines(data: Bytes) -> None:
    """Raise a ValueError if a line is too long. It looks for only one line break per `MAX_LINE_BYTES`."""
    start = 0
    while (stop := start + MAX_LINE_BYTES + 1) <= len(data):
        if (end := data.rfind(b"\n", start, stop)) < 0 and (end := data.rfind(b"\r", start, stop)) < 0:
            raise ValueError(
                f"line {line_at(data, start)} is longer than the limit of {MAX_LINE_BYTES / 2**20:g} MiB; "
                "is this a table, with one row to a line?"
            )
        start = end + 1


def count_byte(data: Bytes, byte: bytes, stop: int, start: int = 0) -> int:
    """Return how often `byte` occurs between two offsets."""
    values = np.frombuffer(data, np.uint8)[start:stop]
    blocks = (values[offset : offset + COUNT_BLOCK_BYTES] for offset in range(0, len(values), COUNT_BLOCK_BYTES))
    return sum(int(np.count_nonzero(block == ord(byte))) for block in blocks)


def line_at(data: Bytes, offset: int) -> int:
    """Return the number of the line that holds the byte at `offset`."""
    return 1 + (count_byte(data, b"\n", offset) or count_byte(data, b"\r", offset))
