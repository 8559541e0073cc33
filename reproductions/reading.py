"""Time `read_table` against pyarrow alone, on CSV files of 1 GB. Run: python -m reproductions.reading"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from gpuevo import read_table
from reproductions.records import arguments, record, timed

BLOCK_ROWS = 200_000  # generated once, since generating a whole file would take longer than reading it
REPEATS = 3  # the fastest is recorded


def fractions(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return 28 columns of floats and a class, like HIGGS."""
    columns = {f"x{position}": rng.normal(size=BLOCK_ROWS).astype(np.float32) for position in range(28)}
    return columns | {"class": rng.integers(2, size=BLOCK_ROWS)}


def mixed(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return a business table: four columns each of counts, incomplete amounts and categories, a date and a class."""
    words = np.array([f"category {number}" for number in range(40)])
    columns = {"day": np.datetime64("2020-01-01") + rng.integers(2000, size=BLOCK_ROWS).astype("m8[D]")}
    for position in range(4):
        amounts = rng.lognormal(5, 2, BLOCK_ROWS).round(2)
        columns[f"count{position}"] = rng.integers(10 ** (position + 2), size=BLOCK_ROWS)
        columns[f"amount{position}"] = np.where(rng.random(BLOCK_ROWS) < 0.05, np.nan, amounts)
        columns[f"kind{position}"] = rng.choice(words, BLOCK_ROWS)
    return columns | {"class": rng.choice(["yes", "no"], BLOCK_ROWS)}


def counts(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return 11 columns of small whole numbers, like Poker Hand."""
    return {f"x{position}": rng.integers(14, size=BLOCK_ROWS) for position in range(11)}


CASES = {"fractions": fractions, "mixed": mixed, "counts": counts}


def write(path: Path, make: Callable[[np.random.Generator], dict[str, np.ndarray]], size: float) -> None:
    """Write one block of random rows repeatedly, up to `size` bytes."""
    table = pa.table(
        {name: pa.array(cells, from_pandas=True) for name, cells in make(np.random.default_rng(0)).items()}
    )
    sink = pa.BufferOutputStream()
    csv.write_csv(table, sink, csv.WriteOptions(include_header=False, quoting_style="none"))
    block = sink.getvalue()
    with path.open("wb") as file:
        file.write(",".join(table.column_names).encode() + b"\n")
        while file.tell() < size:
            file.write(block)


def main() -> None:
    parser = arguments(__doc__, "reading", list(CASES))
    parser.add_argument("--bytes", type=float, default=1e9, help="the size of each file")
    options = parser.parse_args()
    for case in options.only:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.csv")
            write(path, CASES[case], options.bytes)
            readers = {
                "pyarrow_s": lambda path: csv.read_csv(path).shape,
                "read_table_s": lambda path: read_table(path).shape,
            }
            runs = [{name: timed(reader, path) for name, reader in readers.items()} for _ in range(REPEATS)]
            (shape,) = {shape for run in runs for shape, _ in run.values()}
            best = {name: min(run[name][1] for run in runs) for name in readers}
            ratio = round(best["read_table_s"] / best["pyarrow_s"], 2)
            record(options.output, case, {"bytes": path.stat().st_size, "shape": shape, **best, "ratio": ratio})


if __name__ == "__main__":
    main()
