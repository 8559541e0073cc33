"""Tables 3 to 5 and 8 to 10: the paper's metric beside true accuracy, by population and generations."""

import functools
from typing import Any

import jax
import numpy as np
from jax import lax

import gpuevo
from gpuevo import rules
from gpuevo.engine.pytrees import tree_where
from reproductions.measuring import in_threads, listed, seed_keys
from reproductions.rules import published
from reproductions.rules.setting import TABLES, fold_masks, populations, table, training_masks

LARGEST = 32  # the population of the best rules, of the control, and for breast cancer


def stops(full: bool) -> tuple[int, ...]:
    """Return the generations at which a run is scored."""
    return published.GENERATIONS if full else published.GENERATIONS[:3]


@jax.jit
def scored_runs(keys: jax.Array, masks: jax.Array, algorithm: rules.PGA, data: Any, stops: jax.Array) -> Any:
    """Evolve on each mask's rows, as `evolve` would. Return the last states, and the other rows' scores at `stops`."""

    def run(key: jax.Array, mask: jax.Array) -> Any:
        training, test = gpuevo.subset(data, mask), gpuevo.subset(data, ~mask)

        def generation(done: jax.Array, state: Any) -> Any:
            return algorithm.step(jax.random.fold_in(key, done + 1), state, training)[0]

        def stretch(carry: Any, stop: jax.Array) -> Any:
            state = lax.fori_loop(carry[1], stop, generation, carry[0])
            return (state, stop), algorithm.scores(state, test)

        (state, _), scores = lax.scan(stretch, (algorithm.init(jax.random.fold_in(key, 0), training), 0), stops)
        return state, scores

    return jax.vmap(run)(keys, masks)


def active_donations(key: jax.Array, rule: Any, fitter: Any, data: Any) -> Any:
    """The paper's crossover, except that an inactive condition is never passed on, as in the authors' code."""
    return tree_where((fitter.average_coverage > rule.average_coverage) & fitter.genes.active, fitter, rule)


@functools.cache
def _prepared(name: str, design: str, full: bool) -> tuple[Any, np.ndarray, np.ndarray]:
    X, y = table(name, full)
    y = np.random.default_rng(0).permutation(y) if design == "shuffled" else y
    masks = (fold_masks if design == "folds" else training_masks)(y, 10 if full else 4)
    return rules.prepare(X, y)[0], y, masks


@functools.cache
def _runs(name: str, population: int, design: str, full: bool) -> Any:
    data, _, masks = _prepared(name, design, full)
    algorithm = rules.PGA.paper(population=population, crossover=active_donations if design == "active" else None)
    return jax.device_get(scored_runs(seed_keys(len(masks)), masks, algorithm, data, np.int32(stops(full))))


def _study(design: str, cases: list[tuple[str, int]], full: bool) -> dict[str, Any]:
    """Return both scores in percent, `(generations, seeds)`, for each table and population. Seed i has split i."""
    tables: dict[str, Any] = {}
    for name, (_, y, masks) in in_threads(lambda name: _prepared(name, design, full), dict(cases)).items():
        commonest = y == np.argmax(np.bincount(y))
        tables[name] = {"rows": len(y), "majority": listed(100 * np.mean([commonest[~m].mean() for m in masks]), 2)}
    for (name, population), (_, scores) in in_threads(lambda case: _runs(*case, design, full), cases).items():
        tables[name][str(population)] = {key: listed(100 * values.T, 1) for key, values in scores._asdict().items()}
    return {"generations": stops(full), "tables": tables}


def _grid(full: bool) -> list[tuple[str, int]]:
    return [(name, population) for name in TABLES for population in populations(full)]


def holdout(full: bool) -> dict[str, Any]:
    """Tables 4, 5 and 8: 70/30 splits."""
    return _study("holdout", [*_grid(full), ("breast-cancer", LARGEST)], full)


def folds(full: bool) -> dict[str, Any]:
    """Tables 9 and 10: cross-validation."""
    return _study("folds", _grid(full), full)


def shuffled(full: bool) -> dict[str, Any]:
    """The control that the paper lacks: the same splits with shuffled labels, where there is nothing to learn."""
    return _study("shuffled", [(name, LARGEST) for name in (*TABLES, "breast-cancer")], full)


def active_only(full: bool) -> dict[str, Any]:
    """The 70/30 splits again, with `active_donations` for crossover."""
    return _study("active", [(name, LARGEST) for name in (TABLES if full else TABLES[:1])], full)


def best_rules(full: bool) -> dict[str, Any]:
    """Table 3: recall and precision of each class's printed rule on all rows, and of our fittest on its own."""
    figures = {}
    for name in TABLES:
        X, y = table(name, full)
        classes, rows = np.unique(y, return_counts=True)
        state, _ = _runs(name, LARGEST, "holdout", full)
        figures[name] = []
        for place, (label, text) in enumerate(zip(classes, published.BEST_RULES[name].values(), strict=True)):
            matched = y[published.matches(text, X.to_numpy())] == label
            counts = state.counts[np.arange(len(state.counts)), place, state.fitness[:, place].argmax(axis=1)]
            shares = {
                "share": rows[place] / len(y),
                "printed_recall": matched.sum() / rows[place],
                "printed_precision": matched.sum() / max(len(matched), 1),
                "recall": counts[:, place] / state.class_rows[:, place],
                "precision": counts[:, place] / np.maximum(counts.sum(axis=1), 1),
            }
            figures[name].append({key: listed(100 * share) for key, share in shares.items()})
    return {"tables": figures}
