"""A generated job for each family, at any size."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

import gpuevo
from gpuevo import itemsets, patterns, rules, trees
from gpuevo.datasets import generated
from gpuevo.engine.compiling import compiler_options, without_source_locations
from gpuevo.itemsets.transactions import from_entries

ALGORITHMS: dict[str, Any] = {
    "trees": trees.GDT(),
    "rules": rules.Covering(),
    "itemsets": itemsets.PHUIGA(),
    "patterns": patterns.PatternGP(),
}
SERIES_ROWS = 2000


def random_transactions(rows: int, items: int) -> itemsets.Transactions:
    """Return dense transactions in which some items are far commoner than others."""
    rng = np.random.default_rng(0)
    row, item = np.nonzero(rng.random((rows, items), np.float32) < np.resize(np.linspace(0.1, 0.9, 20), items))
    return from_entries(row, item, rng.integers(1, 20, len(row)), rows, range(items), 0)


def prepared(family: str, rows: int, columns: int, share: float = 0.1, **options: Any) -> tuple[Any, Any]:
    """Return data and schema. Itemsets must be worth `share` of the total for every 20 items."""
    if family == "itemsets":
        return itemsets.prepare(random_transactions(rows, columns), min_share=share * 20 / columns, **options)
    if family == "patterns":
        panel = generated.panel(rows // SERIES_ROWS, SERIES_ROWS, planted=generated.PLANTED, noise_columns=columns - 5)
        return patterns.prepare(panel, **options)
    X, y = generated.planted_tree(rows, columns)
    with warnings.catch_warnings(action="ignore"):
        return getattr(gpuevo, family).prepare(X.round(2), y, pad=False, **options)  # always 100 thresholds a column


def compiled_together(runs: list[tuple[Any, Any]], generations: int, in_graph: bool = False) -> list[Any]:
    """Return a program of `(key, algorithm, data)` for each algorithm and its data, compiled in threads.

    With `in_graph`, a GPU keeps the whole run in one CUDA graph, as it does for an estimator.
    """
    evolve = jax.jit(lambda key, algorithm, data: gpuevo.evolve(key, algorithm, data, generations))
    options = compiler_options() if in_graph else None
    with ThreadPoolExecutor() as pool, without_source_locations():
        programs = [pool.submit(evolve.lower(jax.random.key(0), *run).compile, options) for run in runs]
        return [program.result() for program in programs]
