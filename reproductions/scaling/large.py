"""64 trees x 1,000 generations on the largest tables, and what sharding over one card costs."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from gpuevo import trees
from gpuevo.datasets.generated import board, planted_tree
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
    rows, make, seeds = CASES[name]
    (X, y), (fresh, truth), algorithm = made_in_threads(make, rows), make(1_000_000, seed=1), trees.GDT()
    meshes = {"plain": None}
    if name.startswith("sharded"):
        meshes["sharded"] = jax.make_mesh((1,), ("card",))
    budget = budget_bytes(None) // len(meshes)
    with warnings.catch_warnings(action="ignore"):
        tables = [timed(trees.prepare, X, y, mesh=mesh, memory_budget=budget) for mesh in meshes.values()]
    programs, compiling = timed(compiled_together, [(algorithm, data) for (data, _), _ in tables], 1000)
    figures: dict[str, Any] = {"rows": rows, "compile_seconds": compiling, "memory_budget": budget}
    for label, program, ((data, schema), preparing) in zip(meshes, programs, tables, strict=True):
        runs = [timed(program, jax.random.key(seed), algorithm, data) for seed in range(seeds)]
        models = [algorithm.decode(result.state, schema) for result, _ in runs]
        figures[label] = {
            "tests": int(schema.first_tests[-1]),
            "prepare_seconds": preparing,
            "seconds_by_seed": [seconds for _, seconds in runs],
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
