"""The search behind a fitted tree: a population is grown through rising limits on its leaves, and each best is kept.

Those trees and their prunings give the best of each size. Cross-validation grows a population on each fold, and
chooses `alpha` from their fronts, as CART does from its prunings. A final run improves the tree that it picks.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from gpuevo.app.estimators.base import Effort, Training
from gpuevo.app.estimators.cross_validation import FIRST_FOLD, TIME_SHARE, on_each_fold, search_threads
from gpuevo.app.estimators.fold_fronts import FoldFronts, measure_prunings
from gpuevo.app.estimators.stages import last_gain, rejuvenated, run_stage, split_into_folds
from gpuevo.bitmaps.losses import objective_of
from gpuevo.bitmaps.surveys import survey_size
from gpuevo.bitmaps.table import Table
from gpuevo.engine.result import Result
from gpuevo.engine.search import Search
from gpuevo.engine.sizes import ceil_div
from gpuevo.trees.breeding import children_per_generation
from gpuevo.trees.decoding import decode_leaves
from gpuevo.trees.gdt import GDT
from gpuevo.trees.operators import Mutation

GENERATIONS_PER_LEAF = 8  # at one limit
STAGE_GENERATIONS = 30, 250  # but within these bounds
FOLD_SHARE = 0.4  # of those generations, on a fold
FRONT_LEAVES, FRONT_GENERATIONS = 6, 120  # on all rows, a stage of so many leaves or more lasts at least so long
BREEDER_LEAVES = 8  # with so many leaves, the breeders are the root of the children; with fewer, more
FEWEST_BREEDERS = 0.75  # times that root
HEAT = 0.65  # a stage's temperature, over what each of the last leaves gained in the stage before
COLUMN_SWEEPS = 25  # in a wide table, a stage lasts until surveys have met each column about so often
GROWTH_SHARE = 0.75  # of the time limit, by which growing ends
RIVALS = 4  # populations that grow afresh, where depth binds
OVERSHOOT = 1.9  # growing ends at a limit so many times the size that alpha picks
MIN_FINAL_LIMIT = 32  # and not below this: a smaller tree may see nothing of an interaction
EXACT = 1e-5  # a relative loss that may be no more than rounding
ALL_ROWS, EXTENDED = "all rows", "extended"  # the names under which the latest results on all rows are stored
ONLY_SPLITS = Mutation(prune=0, hoist=0, shift=0, nudge=0, refit=0, regrow=0, retest=0, lift=0, insert=0)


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
    supported = min(cross_validated, key=cross_validated.__getitem__, default=np.inf)
    found = growth.on_all_rows(alpha, whole_front, supported)
    # With no time to grow on all rows, the answer grows out of a fold's.
    source = growth.fittest_start(alpha) if found else FIRST_FOLD
    start = search.stored_result(source, algorithm, training.data)
    final = growth.final(alpha)
    with search.stage("evolving", effort.generations):
        key, data = jax.random.key(effort.seed), training.data
        result = search.run("final", key, final, data, effort.generations, effort.patience, rejuvenated(start))
    return Grown(final.decode(result.state, training.schema), alpha, result, found, cross_validated)


class _Growth:
    """The stages of one fit. What each finds is JSON, so that a checkpoint can hold it."""

    def __init__(self, search: Search, training: Training, algorithm: GDT, effort: Effort) -> None:
        self._search, self._training, self._algorithm, self._effort = search, training, algorithm, effort
        self._limits = limits_up_to(int(algorithm.max_leaf_nodes))
        self._losses: dict[int, float] = {}  # on all rows, of the best tree of each size that a stage ended with

    def cross_validate(self) -> list[Any]:
        """Return `alpha`, and pairs of a size and its held-out relative loss."""
        search, (frame, *_, schema) = self._search, self._training
        if (split := split_into_folds(self._training, self._effort.seed)) is None:
            return [0.1 / frame.rows, []]
        folds, fronts, loss = split.tables, FoldFronts(len(split.tables)), self._algorithm.loss

        def measured(fold: int, limit: int) -> list[list[float]]:
            generations = max(int(FOLD_SHARE * self._generations(limit)), 1)
            algorithm = self._at(limit, fronts.training_losses(fold))
            name, seed = f"fold {fold}", self._effort.seed + 1 + fold
            result = self._stage(name, name, seed, algorithm, folds[fold][0], generations)
            return measure_prunings(loss, result.state, *folds[fold])

        threads = search_threads(self._algorithm, self._training.data)
        total = len(folds) * sum(int(FOLD_SHARE * self._generations(limit)) for limit in self._limits)
        with search.stage("choosing the size", total):
            search.compile(self._algorithm, folds[0][0], lambda state: measure_prunings(loss, state, *folds[0]))
            for limit in self._limits:
                for fold, by_size in enumerate(on_each_fold(search, len(folds), limit, measured, threads)):
                    fronts.add(fold, by_size)
                exact = all(min(fronts.training_losses(fold).values()) < EXACT for fold in range(len(folds)))
                if exact or _far_enough(limit, fronts.best_size()) or search.must_stop(TIME_SHARE):
                    break
        alpha = fronts.choose_alpha(split.training_share, split.held_out_rows, schema.numeric_target)
        return [alpha, list(fronts.by_size().items())]

    def on_all_rows(self, alpha: float, whole_front: bool, supported: float) -> list[Any]:
        """Return the best tree at each limit.

        Past the size that held-out rows `supported`, a harder search would only fit more noise. So once a stage there
        fails to pay `alpha`, the later ones only split leaves.
        """
        search, (*_, data, schema) = self._search, self._training
        objective = objective_of(self._algorithm.loss, schema.numeric_target)
        found: list[Any] = []
        losses, source, name = self._losses, ALL_ROWS, ALL_ROWS

        def fittest(source: str, name: str, limit: int) -> list[Any]:
            algorithm, generations = self._at(limit, losses, alpha), self._front_generations(limit)
            if name == EXTENDED:
                algorithm = dataclasses.replace(algorithm, mutation=ONLY_SPLITS, crossover_rate=0, temperature=0)
                generations = min(generations, limit)
            result = self._stage(source, name, self._effort.seed, algorithm, data, generations)
            genomes, fitness, *_ = jax.device_get(result.state)
            size = int(genomes.size[best := fitness.argmax()])
            loss = 1 - float(fitness[best]) - 2 * float(algorithm.alpha) * (size - 1)
            return [genomes.paths[best, :size].tolist(), genomes.counts[best, :size].tolist(), loss]

        with search.stage("growing", sum(map(self._front_generations, self._limits))):
            search.compile(self._algorithm, data)
            for limit in self._limits:
                if search.must_stop(GROWTH_SHARE):
                    break
                paths, counts, loss = search.cached(
                    f"{name} at {limit}", functools.partial(fittest, source, name, limit)
                )
                found.append(decode_leaves(np.array(paths), np.array(counts), schema, objective))
                losses[len(paths)] = min(loss, losses.get(len(paths), np.inf))
                picked = _picked(losses, alpha)
                if loss < EXACT or (_far_enough(limit, picked) and not whole_front):
                    break
                source, name = name, EXTENDED if limit >= supported and picked < len(paths) else name
        return found

    def fittest_start(self, alpha: float) -> str:
        """Return the name of the population that the final run starts from.

        Where depth binds, the tests at the top matter most, and a large tree hardly changes them. So rivals grow anew.
        """
        search, size = self._search, _picked(self._losses, alpha)
        if 2 * size <= 2**self._algorithm.max_depth:
            return ALL_ROWS
        algorithm, generations, data = self.final(alpha), self._generations(size), self._training.data
        fitness = {ALL_ROWS: 1 - self._losses[size] - 2 * alpha * (size - 1)}

        def grown(rival: int) -> dict[str, float]:
            name, seed = f"rival {rival}", self._effort.seed + 1 + rival

            def best_fitness() -> float:
                return float(self._stage(name, name, seed, algorithm, data, generations).state.fitness.max())

            return {} if search.must_stop(GROWTH_SHARE) else {name: search.cached(f"fitness of {name}", best_fitness)}

        with search.stage("growing rivals", RIVALS * generations):
            for found in search.side_by_side(grown, RIVALS, search_threads(algorithm, data)):
                fitness |= found
        return max(fitness, key=fitness.__getitem__)

    def final(self, alpha: float) -> GDT:
        """Return the algorithm of the final run, which suits the size that `alpha` picks."""
        size = _picked(self._losses, alpha)
        smaller = {each: loss for each, loss in self._losses.items() if each <= size}
        return dataclasses.replace(self._at(size, smaller), max_leaf_nodes=self._limits[-1], alpha=alpha)

    def _at(self, limit: int, losses: dict[int, float], alpha: float = np.inf) -> GDT:
        """Return the algorithm for trees of `limit` leaves, given the training `losses` of smaller ones by size.

        A node costs about Akaike's penalty, as if what is left of the loss were noise, or `alpha` if that is less.
        """
        price = max(min([0.25, *losses.values()]), EXACT) / self._training.frame.rows
        children = children_per_generation(self._training.data, self._algorithm.population)
        return dataclasses.replace(
            self._algorithm,
            max_leaf_nodes=limit,
            alpha=min(price, alpha),
            temperature=HEAT * last_gain(losses),
            breeders=max(round(children**0.5 * max(BREEDER_LEAVES / limit, FEWEST_BREEDERS)), 1),
        )

    def _stage(self, source: str, name: str, seed: int, algorithm: GDT, data: Table, generations: int) -> Result:
        label = f"{name} at {int(algorithm.max_leaf_nodes)}"
        return run_stage(self._search, label, source, name, seed, algorithm, data, generations)

    def _front_generations(self, limit: int) -> int:
        """Return how many generations a stage on all rows has. Its tree may be the one that the user picks."""
        return self._generations(limit, FRONT_GENERATIONS if limit >= FRONT_LEAVES else 0)

    def _generations(self, limit: int, at_least: int = 0) -> int:
        """Return how many generations a stage has."""
        wanted = int(np.clip(max(GENERATIONS_PER_LEAF * limit, at_least), *STAGE_GENERATIONS))
        usual = min(wanted, ceil_div(self._effort.cooling, 2))
        sweeps = COLUMN_SWEEPS * len(self._training.schema.columns) // survey_size(self._training.data)
        return max(usual, min(sweeps, self._effort.generations) if limit == self._limits[0] else 0)


def _picked(losses: dict[int, float], alpha: float) -> int:
    return min(losses, key=lambda size: losses[size] + 2 * alpha * size, default=1)


def _far_enough(limit: int, best_size: float) -> bool:
    return limit >= max(MIN_FINAL_LIMIT, OVERSHOOT * best_size)
