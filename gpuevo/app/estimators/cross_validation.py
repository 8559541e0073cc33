"""Folds, and choosing `alpha` by cross-validated accuracy: for rule lists, and trees in version 1 checkpoints.

Each fold's population is warm-started along a regularisation path of falling costs, so that the whole path takes about
as many generations as one run. Folds are subsets of one prepared table, and share one compiled program.
"""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from gpuevo.bitmaps.table import Table
from gpuevo.engine.search import Search
from gpuevo.rules.cards.preparing import ROW_BYTES  # the most of any family
from gpuevo.rules.covering import Covering
from gpuevo.tables.pieces import THREADS
from gpuevo.trees.gdt import GDT

PATH_LENGTH = 7  # alphas, at most
HIGHEST_ALPHA = 0.75  # times sqrt(baseline error / rows): about what the luckiest test gains on pure noise
LOWEST_ALPHA_ROWS = 0.2  # no alpha costs less than this many rows
BEYOND_CHANCE = 3.0  # standard errors by which held-out predictions must agree with the labels
TOLERANCE = 0.25  # standard errors within which the smaller model wins
MIN_PER_CLASS = 3  # rows; with fewer, the folds say nothing
Folding = Mapping[float, tuple[int, int]]  # below so many rows: parts, parts used
FOLDS: Folding = {5_000: (5, 5), 15_000: (3, 3), 100_000: (3, 2), np.inf: (4, 1)}
TIME_SHARE = 0.5  # of the time limit, at most; the rest is for the final run
INDIVIDUAL_BYTES, USUAL_POPULATION = 2**20, 64  # what a run may take for each individual, and for at least so many
FIRST_FOLD = "fold 0"  # the name under which its latest result is stored


class PathPoint(NamedTuple):
    """How the folds' models did at one alpha."""

    alpha: float
    accuracy: float  # on held-out rows, by class weight
    size: float
    informative: bool


def effective_rows(weights: np.ndarray, repeats: Any = 1) -> float:
    """Return how many equal rows would be as noisy as rows with these `weights` (Kish's effective sample size)."""
    weights = weights / weights.max()
    return float((weights * repeats).sum() ** 2 / (weights**2 * repeats).sum())


def alpha_path(labels: np.ndarray, class_weight: np.ndarray, sample_weight: np.ndarray | None) -> list[float]:
    """Return the costs to try, each half of the one before."""
    class_weight = class_weight[: labels.max() + 1].astype(np.float64)
    if sample_weight is None:
        rows = effective_rows(class_weight, np.bincount(labels))
    else:
        rows = effective_rows(class_weight[labels] * sample_weight)
    weights = np.bincount(labels, sample_weight) * class_weight
    top = HIGHEST_ALPHA * np.sqrt(max(1 - weights.max() / weights.sum(), 1 / rows) / rows)
    alphas = [float(f"{top / 2**step:.2g}") for step in range(PATH_LENGTH)]
    return alphas[:1] + [alpha for alpha in alphas[1:] if alpha * len(labels) >= LOWEST_ALPHA_ROWS]


def held_out_masks(labels: np.ndarray, seed: int, folding: Folding = FOLDS) -> list[np.ndarray]:
    """Return stratified folds: the larger the table, the fewer."""
    parts, used = next(each for most_rows, each in folding.items() if len(labels) < most_rows)
    order = np.random.default_rng(seed).permutation(len(labels))
    folds = np.empty(len(labels), np.uint8)
    by_class = order[np.argsort(labels[order], kind="stable")]
    for fold in range(parts):
        folds[by_class[fold::parts]] = fold
    return [folds == fold for fold in range(min(used, len(labels)))]


def search_threads(algorithm: Any, data: Table) -> int:
    """Return how many runs on `data` may be under way at once. Each keeps a GPU busy, or about one core."""
    if data.accelerated or data.mesh is not None:
        return 1
    free = int(data.budget) - sum(leaf.nbytes for leaf in jax.tree.leaves(data))
    each = max(INDIVIDUAL_BYTES * max(algorithm.population, USUAL_POPULATION), ROW_BYTES * len(data.rows.origin))
    return min(THREADS, free // each)


def on_each_fold(
    search: Search, folds: int, at: float, measured: Callable[[int, Any], Any], threads: int
) -> Iterable[Any]:
    """Return `measured(fold, at)` for each fold, at some limit or alpha, unless the checkpoint has it already."""

    def cached(fold: int) -> Any:
        return search.cached(f"fold {fold} at {at}", lambda: measured(fold, at))

    return search.side_by_side(cached, folds, threads)


def agrees_beyond_chance(confusion: np.ndarray) -> bool:
    """Whether predictions match the labels more often than the same predictions would if shuffled."""
    rows = confusion.sum()
    true, predicted = confusion.sum(axis=1) / rows, confusion.sum(axis=0) / rows
    chance = true @ predicted
    variance = (chance + chance**2 - (true * predicted) @ (true + predicted)) / rows  # as for Cohen's kappa
    # A handful of rows cannot reach the full threshold even when every prediction is right.
    threshold = min(BEYOND_CHANCE, np.sqrt(rows) / 3)
    return bool(np.trace(confusion) / rows - chance > threshold * np.sqrt(max(variance, 1e-18)))


def choose_alpha(
    search: Search,
    seed: int,
    algorithm: GDT | Covering,
    data: Table,
    labels: np.ndarray,
    sample_weight: np.ndarray | None,
    generations: int,
) -> float:
    """Return the highest cost that predicts held-out rows as well as any.

    Each fold runs `generations` at each alpha.
    """
    class_weight = np.asarray(data.class_weight)
    alphas = alpha_path(labels, class_weight, sample_weight)
    folds = [(data.subset(~mask), data.subset(mask)) for mask in held_out_masks(labels, seed)]
    points: list[PathPoint] = []
    threads = search_threads(algorithm, data)

    def held_out_tally(fold: int, alpha: float) -> list[Any]:
        label, at_alpha = f"fold {fold} at {alpha}", dataclasses.replace(algorithm, alpha=alpha, cooling=generations)
        (training, held_out), key = folds[fold], jax.random.key((seed + 1 + fold) % 2**32)
        earlier = search.stored_result(f"fold {fold}", at_alpha, training)
        result = search.run(label, key, at_alpha, training, generations, resume=earlier)
        search.store_result(f"fold {fold}", result)
        tallied = jax.device_get(at_alpha.tally(result.state, held_out))
        weighted = [] if sample_weight is None else [float(tallied.accuracy)]  # the confusion matrix counts rows
        return [tallied.confusion.tolist(), int(tallied.size), *weighted]

    with search.stage("choosing alpha", len(alphas) * len(folds) * generations):
        search.compile(algorithm, data, lambda state: algorithm.tally(state, data))
        for alpha in alphas:
            tallies = list(on_each_fold(search, len(folds), alpha, held_out_tally, threads))
            confusion = np.array([each[0] for each in tallies], np.float64).sum(axis=0)
            weighted = confusion * class_weight[:, None]
            accuracy = np.trace(weighted) / max(weighted.sum(), 1e-30)
            if sample_weight is not None:
                accuracy = np.mean([each[2] for each in tallies])
            size = float(np.mean([each[1] for each in tallies]))
            points.append(PathPoint(alpha, accuracy, size, agrees_beyond_chance(confusion)))
            if accuracy == 1 or _overfitting(points) or search.must_stop(TIME_SHARE):
                break

    # Tiny folds say nothing. And where a model makes no mistake there is no noise to fit: only its size can vary.
    if len(labels) < MIN_PER_CLASS * (labels.max() + 1.0) or accuracy == 1:
        return alphas[-1]
    if not any(point.informative for point in points):  # whatever paid at the highest alpha was luck
        return 2 * alphas[0]
    candidates = points[:1] + [point for point in points[1:] if point.informative]
    best = max(point.accuracy for point in candidates)
    error = np.sqrt(best * (1 - best) / confusion.sum())
    return next(point.alpha for point in candidates if point.accuracy >= best - TOLERANCE * error)


def _overfitting(points: list[PathPoint]) -> bool:
    """Whether the last two alphas made the models much larger than the best one did, and no better."""
    best = max(points, key=lambda point: point.accuracy)
    return len(points) > 2 and all(
        point.accuracy < best.accuracy and point.size > 2 * best.size + 4 for point in points[-2:]
    )
