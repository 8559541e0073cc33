"""Where each row stands: rows are grouped by class, and each class is padded to whole blocks.

Sizes are rounded up to a few values, so that tables of about one size share a compiled program.
"""

from typing import NamedTuple

import numpy as np

from gpuevo.engine.sizes import ceil_div, power_of_two, power_of_two_below, round_up

# Smaller tables are padded up to these, so that all of scikit-learn's estimator checks share one compiled program.
MIN_ROWS, MIN_COLUMNS, MIN_CLASSES, MIN_TESTS = 1024, 16, 4, 1024
WIDE_COLUMNS = 1024  # a table with more is not padded to `MIN_ROWS`, which would multiply its memory
OWN_SAMPLE_ROWS = 36_000  # a table up to this size is its own sample
SAMPLE_ROWS = 30_000  # in the sample of a larger one
MIN_SAMPLED = 64  # rows of each class
MIN_SAMPLED_OF_STRATUM = 8
LARGEST_BLOCK = 2048  # words
# The shared sizes, in words. A table that is its own sample pays for its padding, so those lie close together. A larger
# one only counts on all rows, where a CPU skips the padding. Beyond the last, preparing takes longer than compiling.
SMALL_SIZES = 40, 80, 128, 192, 256, 352, 448, 576, 768, 960, 1216
LARGE_SIZES = tuple(2**power for power in range(12, 20))
MAX_ROWS = 2**31 - 2**27  # positions, padding included, are int32


class Layout(NamedTuple):
    """`origin` gives the table's row at each position, or -1; `block_class` the class of each block."""

    origin: np.ndarray
    block_class: np.ndarray


def padded_classes(classes: int) -> int:
    return power_of_two(classes, MIN_CLASSES) if classes <= 8 else round_up(classes, 4)


def block_shape(rows: int, classes: int, columns: int, pad: bool) -> tuple[int, int]:
    """Return the number of blocks and the words in each. It holds any split of the rows into classes.

    With `pad`, it is the first of the shared sizes that holds the rows, if any does.
    """
    if rows > MAX_ROWS:
        raise ValueError(f"the table has {rows:,} rows, and at most {MAX_ROWS:,} can be counted")
    words = ceil_div(rows if columns > WIDE_COLUMNS else max(rows, MIN_ROWS), 32)

    def block_for(words: int) -> int:
        # Each class wastes up to a block; this keeps that near a sixteenth of the rows.
        return min(power_of_two_below(words // (16 * classes)) or 1, LARGEST_BLOCK)

    def needed(block: int) -> int:
        return words + block * (classes if block > 1 else padded_classes(classes))

    for size in (SMALL_SIZES if rows <= OWN_SAMPLE_ROWS else LARGE_SIZES) if pad and columns <= WIDE_COLUMNS else ():
        if needed(block := block_for(size * 2 // 3)) <= size:
            return size // block, block
    block = block_for(words)
    return round_up(needed(block), max(8, block)) // block, block


def arrange(labels: np.ndarray, blocks: int, words: int, shuffle: bool) -> Layout:
    """Lay out the rows by their `labels` in a `block_shape`; with `shuffle`, in a fixed random order in each class."""
    order = np.random.default_rng(0).permutation(len(labels)) if shuffle else None
    order = np.argsort(labels, kind="stable") if order is None else order[np.argsort(labels[order], kind="stable")]
    sizes = np.bincount(labels)
    spans = ceil_div(sizes, 32 * words)
    origin = np.full(blocks * words * 32, -1, np.int32)
    for start, rows in zip(np.cumsum(spans) - spans, np.split(order, np.cumsum(sizes)[:-1]), strict=True):
        origin[start * 32 * words :][: len(rows)] = rows
    block_class = np.repeat(np.arange(len(sizes), dtype=np.int32), spans)
    return Layout(origin, np.pad(block_class, (0, blocks - len(block_class)), "edge"))
