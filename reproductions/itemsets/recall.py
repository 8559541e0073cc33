"""Figures 5 and 6, and each of the paper's improvements switched off: recall within 200 generations."""

import dataclasses
from typing import Any

import jax
import numpy as np

import gpuevo
from gpuevo import itemsets
from reproductions.itemsets.setting import ALGORITHMS, GENERATIONS, Case, cases, prepared
from reproductions.measuring import in_threads, listed, seed_keys

IMPROVEMENTS = ("improved_start", "flexible_order", "re_exploration")
SWITCHED_OFF = {"none": (), **{name: (name,) for name in IMPROVEMENTS}, "all": IMPROVEMENTS}
RECORDED_GENERATIONS = np.unique(np.r_[1:20, 20 : GENERATIONS + 1 : 5])  # densest where recall rises fastest


@jax.jit
def _found(keys: jax.Array, algorithm: itemsets.PHUIGA, data: Any) -> jax.Array:
    return jax.vmap(lambda key: gpuevo.evolve(key, algorithm, data, GENERATIONS).history.progress)(keys)


def recall(algorithm: itemsets.PHUIGA, case: Case, full: bool) -> np.ndarray:
    """Return the share of all itemsets that has been found, in percent: `(seeds, generations)`."""
    data, total = prepared(case)
    return 100 * np.asarray(_found(seed_keys(10 if full else 3), algorithm, data)) / total


def _case_figures(case: Case) -> dict[str, Any]:
    return {**case._asdict(), "itemsets": prepared(case)[1]}


def by_threshold(full: bool) -> dict[str, Any]:
    """Figure 6: each seed's last recall."""
    curves = in_threads(lambda case: recall(ALGORITHMS["paper"], case, full), cases(full))
    return {"cases": [_case_figures(case) | {"recall": listed(curve[:, -1], 1)} for case, curve in curves.items()]}


def convergence(full: bool) -> dict[str, Any]:
    """Figure 5: the lowest, median and highest recall by generation, at each database's second threshold."""
    chosen = cases(full, slice(1, 2))
    pairs = [(name, case) for name in ALGORITHMS for case in chosen]
    curves = in_threads(lambda pair: recall(ALGORITHMS[pair[0]], pair[1], full)[:, RECORDED_GENERATIONS - 1], pairs)
    bands = {pair: listed(np.quantile(curve, [0, 0.5, 1], axis=0), 1) for pair, curve in curves.items()}
    figures = [_case_figures(case) | {name: bands[name, case] for name in ALGORITHMS} for case in chosen]
    return {"generations": RECORDED_GENERATIONS.tolist(), "cases": figures}


def improvements(full: bool) -> dict[str, Any]:
    """Each seed's recall after 20 and 200 generations, by what is switched off, at each database's lowest threshold."""

    def without(pair: tuple[str, Case]) -> dict[str, Any]:
        algorithm = dataclasses.replace(ALGORITHMS["paper"], **dict.fromkeys(SWITCHED_OFF[pair[0]], False))
        curve = recall(algorithm, pair[1], full)
        return {str(generation): listed(curve[:, generation - 1], 1) for generation in (20, GENERATIONS)}

    chosen = cases(full, slice(-1, None))
    runs = in_threads(without, [(name, case) for name in SWITCHED_OFF for case in chosen])
    return {"cases": [_case_figures(case) | {name: runs[name, case] for name in SWITCHED_OFF} for case in chosen]}
