"""What the searches for trees and for scorecards share: both grow a population through rising limits, on folds too."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gpuevo.app.estimators.base import Training
from gpuevo.app.estimators.cross_validation import FOLDS, MIN_PER_CLASS, Folding, effective_rows, held_out_masks
from gpuevo.bitmaps.table import Table
from gpuevo.engine.result import Result
from gpuevo.engine.search import Search
from gpuevo.tables.frames import as_labels
from gpuevo.tables.targets import read_numbers

MIN_FOLDED_ROWS = 10  # with fewer, a fold holds out a single row
RANKS_PER_STRATUM = 20  # a number's folds are stratified by rank


class Folds(NamedTuple):
    """Each fold's training and held-out rows, how many all of the latter are worth, and the share of the former."""

    tables: list[tuple[Table, Table]]
    held_out_rows: float
    training_share: float


def split_into_folds(training: Training, seed: int, folding: Folding = FOLDS) -> Folds | None:
    """Return stratified folds, or `None` if they would be too small to say anything."""
    frame, y, weights, data, schema = training
    if schema.numeric_target:
        ranks = np.argsort(np.argsort(read_numbers(y, frame.rows), kind="stable"))
        labels, row_weights = ranks // RANKS_PER_STRATUM, np.ones(frame.rows)
    else:
        labels = as_labels(y, frame.rows)[1]
        row_weights = schema.class_weight[labels].astype(np.float64)
    row_weights = row_weights if weights is None else row_weights * weights
    if np.count_nonzero(row_weights) < max(MIN_FOLDED_ROWS, MIN_PER_CLASS * len(schema.classes)):
        return None
    masks = held_out_masks(labels, seed, folding)
    tables = [(data.subset(~mask), data.subset(mask)) for mask in masks]
    return Folds(tables, effective_rows(row_weights[np.any(masks, axis=0)]), 1 - np.mean(masks))


def rejuvenated(result: Result | None) -> Result | None:
    """Return `result` at the start of a cooling period."""
    if result is None:
        return None
    return dataclasses.replace(result, state=result.state._replace(age=jnp.zeros_like(result.state.age)))


def run_stage(
    search: Search, label: str, source: str, name: str, seed: int, algorithm: Any, data: Table, generations: int
) -> Result:
    """Run the population that is stored as `source` for one cooling period, and store it as `name`."""
    algorithm, key = dataclasses.replace(algorithm, cooling=generations), jax.random.key(seed % 2**32)
    start = rejuvenated(search.stored_result(source, algorithm, data))
    result = search.run(label, key, algorithm, data, generations, resume=start)
    search.store_result(name, result)
    return result


def last_gain(losses: dict[int, float]) -> float:
    """Return by how much each of the last quarter or so of the largest model's parts lowered its loss."""
    largest = max(losses, default=1)
    smaller = max((size for size in losses if size <= 0.75 * largest and size < largest), default=None)
    return 0.0 if smaller is None else max(losses[smaller] - losses[largest], 0.0) / (largest - smaller)
