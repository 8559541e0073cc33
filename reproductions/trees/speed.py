"""Seconds for 64 trees x 1,000 generations at depth 8, with the accuracy and size that they reach."""

import statistics
from typing import Any

import jax
import numpy as np

from gpuevo import trees
from gpuevo.datasets.generated import board, planted_tree
from gpuevo.engine.memory import budget_bytes
from reproductions.records import arguments, record, timed
from reproductions.scaling.jobs import compiled_together
from reproductions.trees.baselines import Routing
from reproductions.trees.scaling import compile_run

GENERATIONS, FRESH_ROWS = 1000, 1_000_000
CASES: dict[str, Any] = {
    "board-1M": (1_000_000, board),
    "board-20M": (20_000_000, board),
    "susy-shape": (5_000_000, lambda rows, seed: planted_tree(rows, 18, seed=seed)),
    "higgs-shape": (11_000_000, lambda rows, seed: planted_tree(rows, 28, seed=seed)),
    "board-100M": (100_000_000, board),
}
BARELY_TOO_LONG = 4_200, 270_000, 4_200_000  # rows
ALGORITHM = trees.GDT()


def time_case(name: str, seeds: int) -> dict[str, Any]:
    rows, make = CASES[name]
    (X, y), (fresh, truth) = make(rows, seed=0), make(FRESH_ROWS, seed=1)
    (data, schema), preparing = timed(trees.prepare, X, y, pad=False)
    figures: dict[str, Any] = {"rows": rows, "tests": int(schema.first_tests[-1]), "prepare_seconds": preparing}
    compiled, compiling = timed(compile_run, ALGORITHM, data, jax.random.key(0), GENERATIONS)
    runs = [timed(compiled, jax.random.key(seed), data) for seed in range(seeds)]
    models = [ALGORITHM.decode(result.state, schema) for result, _ in runs]
    figures |= {
        "compile_seconds": compiling,
        "seconds_by_seed": [seconds for _, seconds in runs],
        "leaves": [model.n_leaves for model in models],
        "fresh_accuracy": [float(np.mean(model.predict(fresh) == truth)) for model in models],
    }
    if name == "board-20M" and jax.default_backend() == "gpu":
        figures["cuda_evaluation_ms"] = Routing(X, y).cuda_ms()
    peak = (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    return figures | {"memory_budget": budget_bytes(None), "peak_bytes_so_far": peak}


def time_targets(kind: str, seeds: int) -> dict[str, Any]:
    """Time the board of 20 million rows with a number for its target, or with weights."""
    (X, y), rng = board(20_000_000, seed=0), np.random.default_rng(0)
    given = (
        {"y": y + rng.normal(0, 0.3, len(y))}
        if kind == "number"
        else {"y": y, "sample_weight": rng.lognormal(size=len(y))}
    )
    (data, schema), preparing = timed(trees.prepare, X, pad=False, **given)
    compiled = compile_run(ALGORITHM, data, jax.random.key(0), GENERATIONS)
    runs = [timed(compiled, jax.random.key(seed), data) for seed in range(seeds)]
    return {
        "prepare_seconds": preparing,
        "seconds_by_seed": [seconds for _, seconds in runs],
        "leaves": [ALGORITHM.decode(result.state, schema).n_leaves for result, _ in runs],
    }


def time_seeds() -> dict[str, Any]:
    """Time one seed beside 32 under `vmap`, on 20,000 rows."""
    data, _ = trees.prepare(*planted_tree(20_000, 10), pad=False)
    figures = {}
    for label, keys in {"one": jax.random.key(0), "32": jax.random.split(jax.random.key(0), 32)}.items():
        compiled = compile_run(ALGORITHM, data, keys, GENERATIONS)
        figures[f"seconds_for_{label}"] = statistics.median(timed(compiled, keys, data)[1] for _ in range(3))
    return figures


def time_padding() -> dict[str, Any]:
    """Time tables that just miss a shared size, with and without their padding, as an estimator runs them."""
    tables = {}
    for rows in BARELY_TOO_LONG:
        X, y = planted_tree(rows, 28)
        for pad in (False, True):  # rounding gives both the same thresholds
            tables[f"{rows}-{'padded' if pad else 'plain'}"] = trees.prepare(X.round(2), y, pad=pad)[0]
    programs = compiled_together([(ALGORITHM, data) for data in tables.values()], GENERATIONS, in_graph=True)
    return {
        name: {
            "positions": len(data.rows.origin),
            "seconds_by_seed": [timed(program, jax.random.key(seed), ALGORITHM, data)[1] for seed in range(3)],
        }
        for (name, data), program in zip(tables.items(), programs, strict=True)
    }


def main() -> None:
    others = {"seeds": time_seeds, "padding": time_padding}
    parser = arguments(__doc__, "trees_speed", [*CASES, "board-20M-number", "board-20M-weights", *others])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.only:
        if name in CASES:
            figures = time_case(name, options.seeds)
        else:
            figures = others[name]() if name in others else time_targets(name.split("-")[-1], options.seeds)
        record(options.output, name, figures)


if __name__ == "__main__":
    main()
