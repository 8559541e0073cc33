"""Choosing `alpha`, the cost of a model's size, by cross-validation.

Each fold's population is carried down a ladder of falling costs, so that the whole ladder takes about as many
generations as one run. Folds are subsets of one prepared table, and share one compiled program.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from gpuevo.bitmaps.table import Table
from gpuevo.engine.search import Search

RUNGS = 7
TOP_RUNG = 0.75  # times sqrt(baseline error / rows): about what the luckiest test gains on pure noise
LOWEST_ROWS = 0.2  # no rung costs less than this many rows
BEYOND_CHANCE = 3.0  # standard errors by which held-out predictions must agree with the labels
AS_GOOD = 0.25  # standard errors within which the smaller model wins
FEWEST_PER_CLASS = 3
FOLDS = {5_000: (5, 5), 15_000: (3, 3), 100_000: (3, 2), np.inf: (4, 1)}  # below so many rows: parts, parts used
TIME_SHARE = 0.5
FIRST_FOLD = "fold 0"


class Rung(NamedTuple):
    alpha: float
    accuracy: float  # on held-out rows, by class weight
    size: float
    informative: bool


def ladder(class_rows: np.ndarray, class_weight: np.ndarray) -> list[float]:
    """Return the costs to try, each half of the one before."""
    weights = class_rows * class_weight.astype(np.float64)
    rows = weights.sum() ** 2 / (weights * class_weight).sum()  # as many equal rows as would be as noisy
    top = TOP_RUNG * np.sqrt(max(1 - weights.max() / weights.sum(), 1 / rows) / rows)
    alphas = [float(f"{top / 2**rung:.2g}") for rung in range(RUNGS)]
    return alphas[:1] + [alpha for alpha in alphas[1:] if alpha * class_rows.sum() >= LOWEST_ROWS]


def held_out_masks(labels: np.ndarray, seed: int) -> list[np.ndarray]:
    """Return stratified folds: the larger the table, the fewer."""
    parts, used = next(folding for most_rows, folding in FOLDS.items() if len(labels) < most_rows)
    order = np.random.default_rng(seed).permutation(len(labels))
    folds = np.empty(len(labels), np.uint8)
    folds[order[np.argsort(labels[order], kind="stable")]] = np.resize(np.arange(parts, dtype=np.uint8), len(labels))
    return [folds == fold for fold in range(min(used, len(labels)))]


def agrees_beyond_chance(confusion: np.ndarray) -> bool:
    """Whether predictions match the labels more often than the same predictions would if shuffled."""
    rows = confusion.sum()
    true, predicted = confusion.sum(axis=1) / rows, confusion.sum(axis=0) / rows
    chance = true @ predicted
    variance = (chance + chance**2 - (true * predicted) @ (true + predicted)) / rows  # as for Cohen's kappa
    # A handful of rows cannot reach the full bar even when every prediction is right.
    bar = min(BEYOND_CHANCE, np.sqrt(rows) / 3)
    return bool(np.trace(confusion) / rows - chance > bar * np.sqrt(max(variance, 1e-18)))


def choose_alpha(search: Search, seed: int, algorithm: Any, data: Table, labels: np.ndarray, generations: int) -> float:
    """Return the highest cost that predicts held-out rows as well as any.

    Each fold runs `generations` on each rung.
    """
    class_weight = np.asarray(data.class_weight)
    alphas = ladder(np.asarray(data.class_rows), class_weight)
    folds = [(data.subset(~mask), data.subset(mask)) for mask in held_out_masks(labels, seed)]
    rungs: list[Rung] = []

    def held_out_tally(label: str, fold: int, priced: Any) -> list[Any]:
        (training, held_out), key = folds[fold], jax.random.key((seed + 1 + fold) % 2**32)
        earlier = search.stored_result(f"fold {fold}", priced, training)
        search.store_result(
            f"fold {fold}", result := search.run(label, key, priced, training, generations, resume=earlier)
        )
        tallied = jax.device_get(priced.tally(result.state, held_out))
        return [tallied.confusion.tolist(), int(tallied.size)]

    with search.stage("choosing alpha", len(alphas) * len(folds) * generations):
        for alpha in alphas:
            priced = dataclasses.replace(algorithm, alpha=alpha, cooling=generations)
            tallies = []
            for fold in range(len(folds)):
                label = f"fold {fold} at {alpha}"
                tallies.append(search.cached(label, functools.partial(held_out_tally, label, fold, priced)))
            confusion = np.array([confusion for confusion, _ in tallies], np.float64).sum(axis=0)
            weighted = confusion * class_weight[:, None]
            accuracy = np.trace(weighted) / max(weighted.sum(), 1e-30)
            size = float(np.mean([size for _, size in tallies]))
            rungs.append(Rung(alpha, accuracy, size, agrees_beyond_chance(confusion)))
            if accuracy == 1 or _overfitting(rungs) or search.must_stop(TIME_SHARE):
                break

    # Tiny folds say nothing. And where a model makes no mistake there is no noise to fit: only its size can vary.
    if len(labels) < FEWEST_PER_CLASS * np.count_nonzero(data.class_rows) or accuracy == 1:
        return alphas[-1]
    if not any(rung.informative for rung in rungs):  # whatever paid on the top rung was luck
        return 2 * alphas[0]
    candidates = rungs[:1] + [rung for rung in rungs[1:] if rung.informative]
    best = max(rung.accuracy for rung in candidates)
    error = np.sqrt(best * (1 - best) / confusion.sum())
    return next(rung.alpha for rung in candidates if rung.accuracy >= best - AS_GOOD * error)


def _overfitting(rungs: list[Rung]) -> bool:
    """Whether the last two rungs made the models much larger than the best rung's, and no better."""
    best = max(rungs, key=lambda rung: rung.accuracy)
    return len(rungs) > 2 and all(
        rung.accuracy < best.accuracy and rung.size > 2 * best.size + 4 for rung in rungs[-2:]
    )
