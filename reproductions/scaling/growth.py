"""Time and peak device memory at 1 and 10 times the rows, the columns and the population."""

import dataclasses
from typing import Any

import jax

from reproductions.records import arguments, record, timed
from reproductions.scaling.jobs import ALGORITHMS, compiled_together, prepared

SIZES = {"trees": (1_000_000, 8), "rules": (1_000_000, 8), "itemsets": (100_000, 20), "patterns": (100_000, 5)}
GENERATIONS = 50


def growth(family: str) -> dict[str, Any]:
    """Peak memory is the compiled program's: its arguments, temporaries and results."""
    (rows, columns), algorithm = SIZES[family], ALGORITHMS[family]
    data = prepared(family, rows, columns)[0]
    runs = {
        "base": (algorithm, data),
        "rows": (algorithm, prepared(family, 10 * rows, columns)[0]),
        "columns": (algorithm, prepared(family, rows, 10 * columns)[0]),
        "population": (dataclasses.replace(algorithm, population=10 * algorithm.population), data),
    }
    figures: dict[str, Any] = {"size": [rows, columns, algorithm.population]}
    for (name, run), program in zip(runs.items(), compiled_together(list(runs.values()), GENERATIONS), strict=True):
        seconds = sorted(timed(program, jax.random.key(seed), *run)[1] for seed in range(3))[1]
        memory = program.memory_analysis()
        own = memory.temp_size_in_bytes + memory.output_size_in_bytes
        megabytes = {"peak_mb": round((own + memory.argument_size_in_bytes) / 1e6, 1), "search_mb": round(own / 1e6, 1)}
        figures[name] = {"ms": round(1000 * seconds / GENERATIONS, 3), **megabytes}
    return figures


def main() -> None:
    options = arguments(__doc__, "scaling_growth", list(SIZES)).parse_args()
    for family in options.only:
        record(options.output, family, growth(family))


if __name__ == "__main__":
    main()
