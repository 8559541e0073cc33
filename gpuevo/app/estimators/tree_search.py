"""The search behind a fitted tree: a population is grown through rising limits on its leaves, and each best is kept.

Those trees and their prunings give the best of each size. Cross-validation grows a population on each fold, and
chooses `alpha` from their fronts, as CART does from its prunings. A final run improves the tree that it picks.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gpuevo.app.estimators.base import Effort, Training
from gpuevo.app.estimators.cross_validation import FIRST_FOLD, MIN_PER_CLASS, TIME_SHARE, effective_rows, held_out_masks
from gpuevo.app.estimators.fold_fronts import FoldFronts, measure_prunings
from gpuevo.bitmaps.losses import objective_of
from gpuevo.bitmaps.surveys import survey_size
from gpuevo.bitmaps.table import Table
from gpuevo.engine.result import Result
from gpuevo.engine.search import Search
from gpuevo.engine.sizes import ceil_div
from gpuevo.tables.frames import as_labels
from gpuevo.tables.targets import read_numbers
from gpuevo.trees.decoding import decode_leaves
from gpuevo.trees.gdt import GDT

GENERATIONS_PER_LEAF = 4  # at one limit
STAGE_GENERATIONS = 20, 250  # but within these bounds
FOLD_SHARE = 0.6  # of those generations, on a fold
COLUMN_SWEEPS = 25  # in a wide table, a stage lasts until surveys have met each column about so often
GROWTH_SHARE = 0.75  # of the time limit, by which growing ends
OVERSHOOT = 1.9  # growing ends at a limit so many times the size that alpha picks
MIN_FINAL_LIMIT = 32  # and not below this: a smaller tree may see nothing of an interaction
MIN_FOLDED_ROWS = 10  # with fewer, a fold holds out a single row
EXACT = 1e-5  # a relative loss that may be no more than rounding
ALL_ROWS = "all rows"  # the name under which the latest result on them is stored


class Grown(NamedTuple):
    """What the search found: the fields of `Evolved`, the best tree at each limit, and held-out relative losses."""

    model: Any
    alpha: float | None
    result: Result
    by_size: list[Any]
    cross_validated: dict[int, float]


def limits_up_to(max_leaves: int) -> list[int]:
    """Return 2, 3, 4, 6, 8, 11, 16 and so on, by factors of the root of 2, ending with `max_leaves`."""
    steps = (round(2 ** (power / 2)) for power in range(2, 2 * max_leaves.bit_length()))
    return [*(limit for limit in steps if 1.15 * limit < max_leaves), max_leaves]


def grow(
    search: Search, training: Training, algorithm: GDT, effort: Effort, alpha: float | None, whole_front: bool
) -> Grown:
    """Run the whole search. If `alpha` is `None`, cross-validation chooses it.

    Growing stops well beyond the size that `alpha` picks, unless the `whole_front` is wanted.
    """
    growth, cross_validated = _Growth(search, training, algorithm, effort), {}
    if alpha is None:
        alpha, by_size = search.cached("alpha", growth.cross_validate)
        cross_validated = dict(by_size)
    found = growth.on_all_rows(alpha, whole_front)
    # With no time to grow on all rows, the answer grows out of a fold's.
    final = dataclasses.replace(algorithm, alpha=alpha)
    start = search.stored_result(ALL_ROWS if found else FIRST_FOLD, final, training.data)
    with search.stage("evolving", effort.generations):
        key, data = jax.random.key(effort.seed), training.data
        result = search.run("final", key, final, data, effort.generations, effort.patience, _rejuvenated(start))
    return Grown(final.decode(result.state, training.schema), alpha, result, found, cross_validated)


def _rejuvenated(result: Result | None) -> Result | None:
    """Return `result` at the start of a cooling period."""
    if result is None:
        return None
    return dataclasses.replace(result, state=result.state._replace(age=jnp.zeros_like(result.state.age)))


class _Growth:
    """The stages of one fit. What each finds is JSON, so that a checkpoint can hold it."""

    def __init__(self, search: Search, training: Training, algorithm: GDT, effort: Effort) -> None:
        self._search, self._training, self._algorithm, self._effort = search, training, algorithm, effort
        self._limits = limits_up_to(int(algorithm.max_leaf_nodes))

    def cross_validate(self) -> list[Any]:
        """Return `alpha`, and pairs of a size and its held-out relative loss."""
        search, (frame, y, weights, data, schema) = self._search, self._training
        if schema.numeric_target:  # folds are stratified by rank
            ranks = np.argsort(np.argsort(read_numbers(y, frame.rows), kind="stable"))
            labels, row_weights = ranks // 20, np.ones(frame.rows)
        else:
            labels = as_labels(y, frame.rows)[1]
            row_weights = schema.class_weight[labels].astype(np.float64)
        row_weights = row_weights if weights is None else row_weights * weights
        if np.count_nonzero(row_weights) < max(
            MIN_FOLDED_ROWS, MIN_PER_CLASS * len(schema.classes)
        ):  # tiny folds say nothing
            return [0.1 / frame.rows, []]
        masks = held_out_masks(labels, self._effort.seed)
        folds = [(data.subset(~mask), data.subset(mask)) for mask in masks]
        fronts = FoldFronts(len(folds), effective_rows(row_weights[np.any(masks, axis=0)]), schema.numeric_target)

        def measured(fold: int, limit: int) -> list[list[float]]:
            generations = max(int(FOLD_SHARE * self._generations(limit)), 1)
            seed, price = self._effort.seed + 1 + fold, self._price(fronts.lowest_loss(fold))
            result = self._stage(f"fold {fold}", seed, folds[fold][0], limit, price, generations)
            return measure_prunings(self._algorithm.loss, result.state, *folds[fold])

        total = len(folds) * sum(int(FOLD_SHARE * self._generations(limit)) for limit in self._limits)
        with search.stage("choosing the size", total):
            for limit in self._limits:
                for fold in range(len(folds)):
                    fronts.add(fold, search.cached(f"fold {fold} at {limit}", functools.partial(measured, fold, limit)))
                exact = all(fronts.lowest_loss(fold) < EXACT for fold in range(len(folds)))
                if exact or _far_enough(limit, fronts.best_size()) or search.must_stop(TIME_SHARE):
                    break
        return [fronts.choose_alpha(limit), list(fronts.by_size().items())]

    def on_all_rows(self, alpha: float, whole_front: bool) -> list[Any]:
        """Return the best tree at each limit."""
        search, (*_, data, schema) = self._search, self._training
        objective = objective_of(self._algorithm.loss, schema.numeric_target)
        found: list[Any] = []
        losses: dict[int, float] = {}

        def fittest(limit: int) -> list[Any]:
            price = min(self._price(min(losses.values(), default=1.0)), alpha)
            result = self._stage(ALL_ROWS, self._effort.seed, data, limit, price, self._generations(limit))
            genomes, fitness, *_ = jax.device_get(result.state)
            size = int(genomes.size[best := fitness.argmax()])
            loss = 1 - float(fitness[best]) - 2 * price * (size - 1)
            return [genomes.paths[best, :size].tolist(), genomes.counts[best, :size].tolist(), loss]

        with search.stage("growing", sum(map(self._generations, self._limits))):
            for limit in self._limits:
                if search.must_stop(GROWTH_SHARE):
                    break
                paths, counts, loss = search.cached(f"{ALL_ROWS} at {limit}", functools.partial(fittest, limit))
                found.append(decode_leaves(np.array(paths), np.array(counts), schema, objective))
                losses[len(paths)] = min(loss, losses.get(len(paths), np.inf))
                picked = min(losses, key=lambda size: losses[size] + 2 * alpha * size)
                if loss < EXACT or (_far_enough(limit, picked) and not whole_front):
                    break
        return found

    def _stage(self, name: str, seed: int, data: Table, limit: int, price: float, generations: int) -> Result:
        """Run the population that is stored as `name` at one limit."""
        algorithm = dataclasses.replace(self._algorithm, max_leaf_nodes=limit, alpha=price, cooling=generations)
        start, key = _rejuvenated(self._search.stored_result(name, algorithm, data)), jax.random.key(seed % 2**32)
        result = self._search.run(f"{name} at {limit}", key, algorithm, data, generations, resume=start)
        self._search.store_result(name, result)
        return result

    def _generations(self, limit: int) -> int:
        """Return how many generations a stage has."""
        usual = min(int(np.clip(GENERATIONS_PER_LEAF * limit, *STAGE_GENERATIONS)), ceil_div(self._effort.cooling, 2))
        sweeps = COLUMN_SWEEPS * len(self._training.schema.columns) // survey_size(self._training.data)
        return max(usual, min(sweeps, self._effort.generations) if limit == self._limits[0] else 0)

    def _price(self, loss: float) -> float:
        """Return what a node costs while growing: about Akaike's penalty, if what is left of the `loss` is noise."""
        return max(min(loss, 0.25), EXACT) / self._training.frame.rows


def _far_enough(limit: int, best_size: float) -> bool:
    return limit >= max(MIN_FINAL_LIMIT, OVERSHOOT * best_size)
