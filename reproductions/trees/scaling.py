"""Table 3 and Figures 7 and 11: whole runs of `GDT.paper()` as rows and attributes grow, beside two baselines."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

import gpuevo
from gpuevo import datasets, trees
from gpuevo.engine.compiling import without_source_locations
from reproductions.measuring import in_threads, listed
from reproductions.records import timed
from reproductions.trees.baselines import Routing

MEMORY = "6GB"  # that of the paper's largest card
FRESH_ROWS = 200_000


class Shape(NamedTuple):
    """A generated table: a 3x3 board, whose attributes after the second are noise, or else a planted tree."""

    rows: int
    attributes: int = 2
    planted: bool = False

    def generate(self, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        if self.planted:
            return datasets.planted_tree(self.rows, self.attributes, seed=seed)
        return datasets.board(self.rows, noise_columns=self.attributes - 2, seed=seed)


def generations(full: bool) -> int:
    return 1000 if full else 200


def prepared(shape: Shape, full: bool) -> tuple[Routing, Any, Any]:
    """Return a table in the baselines' form, then `data` and `schema`."""
    X, y = shape.generate()
    return Routing(X, y), *trees.prepare(X, y, memory_budget=MEMORY if full else "200MB", pad=False)


def for_each(work: Callable[[Shape], Any], shapes: list[Shape]) -> dict[Shape, Any]:
    """Prepare tables side by side. That the budget thins their thresholds is intended, and is recorded."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return in_threads(work, shapes)


def compile_run(algorithm: trees.GDT, data: Any, keys: jax.Array, generations: int) -> Any:
    """Return `run(keys, data)`, compiled for one key or for a batch."""

    def run(key: jax.Array, data: Any) -> gpuevo.Result:
        return gpuevo.evolve(key, algorithm, data, generations)

    with without_source_locations():
        lowered = jax.jit(jax.vmap(run, (0, None)) if keys.ndim else run).lower(keys, data)
    return lowered.compile()


def time_runs(shapes: list[Shape], full: bool, seeds: int) -> dict[str, Any]:
    """Time one seed after another, and not under `vmap`, since the paper gives the time of one run."""
    algorithm, tables = trees.GDT.paper(), []

    def ready(shape: Shape) -> Any:
        routing, data, schema = prepared(shape, full)
        return routing, data, schema, compile_run(algorithm, data, jax.random.key(0), generations(full))

    for shape, (routing, data, schema, run) in for_each(ready, shapes).items():
        runs = [timed(run, jax.random.key(seed), data) for seed in range(seeds)]
        models = [algorithm.decode(result.state, schema) for result, _ in runs]
        fresh, truth = shape._replace(rows=FRESH_ROWS).generate(seed=1)
        figures = {
            "tests": int(schema.first_tests[-1]),
            "seconds": [seconds for _, seconds in runs],
            "leaves": [model.n_leaves for model in models],
            "fresh_accuracy": listed([100 * np.mean(model.predict(fresh) == truth) for model in models], 3),
            "serial_ms": routing.serial_ms(),
            "cuda_ms": routing.cuda_ms() if jax.default_backend() == "gpu" else None,
        }
        tables.append(shape._asdict() | figures)
    return {"generations": generations(full), "tables": tables}


def rows(full: bool) -> dict[str, Any]:
    """Table 3 and Figure 7. Planted trees stand in for SUSY and HIGGS, at their sizes."""
    if not full:
        return time_runs([Shape(100_000), Shape(1_000_000), Shape(100_000, 18, True)], full, seeds=3)
    boards = [Shape(millions * 10**6) for millions in (1, 5, 10, 20, 50, 100)]
    return time_runs([*boards, Shape(5_000_000, 18, True), Shape(11_000_000, 28, True)], full, seeds=3)


def attributes(full: bool) -> dict[str, Any]:
    """Figure 11: smaller boards with attributes of noise."""
    sizes, widths = ((10_000, 100_000, 1_000_000), (2, 10, 50)) if full else ((10_000,), (2, 10))
    return time_runs([Shape(size, width) for size in sizes for width in widths], full, seeds=5 if full else 3)
