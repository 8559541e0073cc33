"""64 trees x 1,000 generations on the largest tables, and what sharding over one card costs."""

import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from gpuevo import trees
from gpuevo.datasets.generated import board, planted_tree
from gpuevo.engine.compiling import in_background
from gpuevo.engine.memory import budget_bytes
from reproductions.records import arguments, record, timed
from reproductions.scaling.jobs import compiled_together

PIECE = 2_000_000
CASES: dict[str, Any] = {
    "sharded-20M": (20_000_000, board, 5),
    "100M-by-28": (100_000_000, lambda rows, seed: planted_tree(rows, 28, seed=seed), 2),
    "board-1B": (1_000_000_000, board, 1),
}


def made_in_threads(make: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
    X, y = np.empty((make(1, seed=0)[0].shape[1], rows), np.float32).T, np.empty(rows, np.uint8)

    def fill(start: int) -> None:
        X[start : start + PIECE], y[start : start + PIECE] = make(PIECE, seed=2 + start // PIECE)

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, range(0, rows, PIECE)))
    return X, y


def time_case(name: str) -> dict[str, Any]:
    """On one device the program compiles while the table is prepared, so the whole is less than its parts."""
    rows, make, seeds = CASES[name]
    (X, y), (fresh, truth), algorithm = made_in_threads(make, rows), make(1_000_000, seed=1), trees.GDT()
    compiling: list[Any] = []

    def start_compiling(data: Any) -> None:
        compiling.append(in_background(timed, compiled_together, [(algorithm, data)], 1000))

    ways: dict[str, Any] = {"plain": {"on_shapes": start_compiling}}
    if name.startswith("sharded"):
        ways["sharded"] = {"mesh": jax.make_mesh((1,), ("card",))}
    budget = budget_bytes(None) // len(ways)
    figures: dict[str, Any] = {"rows": rows, "memory_budget": budget}
    for label, options in ways.items():
        began = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            (data, schema), preparing = timed(trees.prepare, X, y, memory_budget=budget, **options)
        if not compiling:
            start_compiling(data)
        (program,), compile_seconds = compiling.pop().result()
        ready = time.perf_counter() - began
        runs = [timed(program, jax.random.key(seed), algorithm, data) for seed in range(seeds)]
        models = [algorithm.decode(result.state, schema) for result, _ in runs]
        figures[label] = {
            "tests": int(schema.first_tests[-1]),
            "prepare_seconds": preparing,
            "compile_seconds": compile_seconds,
            "seconds_by_seed": [seconds for _, seconds in runs],
            "whole_seconds": round(ready + runs[0][1], 2),
            "leaves": [model.n_leaves for model in models],
            "fresh_accuracy": [float(np.mean(model.predict(fresh) == truth)) for model in models],
        }
    return figures | {"peak_bytes_so_far": (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")}


def main() -> None:
    options = arguments(__doc__, "scaling_large", list(CASES)).parse_args()
    for name in options.only:
        record(options.output, name, time_case(name))


if __name__ == "__main__":
    main()
