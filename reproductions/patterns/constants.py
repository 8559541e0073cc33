"""Tuning constants by gradient on a sample, beside the paper's stepping on all rows."""

import functools
from typing import Any

import jax
import numpy as np
from jax import lax

import gpuevo
from gpuevo import patterns
from gpuevo.datasets import generated
from gpuevo.engine.pytrees import take, tree_where
from gpuevo.patterns import local_search
from gpuevo.patterns.device import typed
from gpuevo.patterns.fitness import penalised_edge
from gpuevo.patterns.genome import decode_pattern
from gpuevo.patterns.paper import operators, stack
from gpuevo.patterns.paper.postfix import encode_program
from reproductions.records import timed

STARTS, ROUNDS = 16, 3
FITNESS = functools.partial(penalised_edge, alpha=0.1, min_matches=100)


@jax.jit
def by_gradient(data: Any, genomes: patterns.Genome) -> jax.Array:
    """Tune a few times, and keep a change only if all rows show it to be better."""

    def once(_: int, best: tuple[Any, jax.Array]) -> tuple[Any, jax.Array]:
        tuned = jax.vmap(lambda genome: local_search.tune(genome, data, FITNESS))(best[0])
        fitness = FITNESS(typed.evaluate(data, tuned))
        return tree_where(fitness > best[1], (tuned, fitness), best)

    return lax.fori_loop(0, ROUNDS, once, (genomes, FITNESS(typed.evaluate(data, genomes))))[0]


@jax.jit
def by_steps(data: Any, programs: Any) -> tuple[Any, jax.Array]:
    evaluate = functools.partial(stack.evaluate, data)
    return lax.map(lambda program: operators.local_search(program, data, evaluate, FITNESS)[::2], programs)


def constants(full: bool) -> dict[str, Any]:
    """Start from the planted pattern with its constants moved at random. Both ways are scored by one fitness."""
    data, schema = patterns.prepare(generated.panel(planted=generated.PLANTED))
    terms = np.array([[[3, -1, 3, -1], [4, -1, 4, -1]], [[0, 0, 0, 0], [0, 0, 3, 0]], [[0, 0, 3, 0], [0, 0, 0, 0]]])
    planted = patterns.Genome(*terms, np.array([False, True]), np.float32([0.96, 1.35]), np.arange(2))
    starts = jax.tree.map(lambda part: np.stack([part] * STARTS), planted)
    starts = starts._replace(
        constant=np.float32(starts.constant + np.random.default_rng(0).normal(size=(STARTS, 2)) * [0.015, 0.25])
    )

    def as_programs(genomes: Any) -> Any:
        each = (encode_program(decode_pattern(take(genomes, index), schema), schema) for index in range(STARTS))
        return jax.tree.map(lambda *parts: np.stack(parts), *each)

    def share_of_planted(programs: Any) -> list[float]:
        best = FITNESS(stack.evaluate(data, encode_program(patterns.parse(generated.PLANTED), schema)))
        shares = [FITNESS(stack.evaluate(data, take(programs, index))) / best for index in range(STARTS)]
        return np.quantile(shares, [0.1, 0.5, 0.9]).round(3).tolist()

    tuned, tuning = [timed(by_gradient, data, starts) for _ in range(2)][1]
    (stepped, passes), stepping = [timed(by_steps, data, as_programs(starts)) for _ in range(2)][1]
    figures = {
        "start": {"fitness": share_of_planted(as_programs(starts)), "passes": 0, "seconds": 0},
        "gradient": {
            "fitness": share_of_planted(as_programs(jax.device_get(tuned))),
            "passes": 1 + ROUNDS,
            "seconds": tuning,
        },
        "steps": {"fitness": share_of_planted(stepped), "passes": float(passes.mean()), "seconds": stepping},
    }
    return figures | {
        name: _whole_runs(data, on, 20 if full else 3) for name, on in (("runs_with", True), ("runs_without", False))
    }


def _whole_runs(data: Any, tuning: bool, seeds: int) -> dict[str, Any]:
    algorithm = patterns.PatternGP(tuning=tuning)
    best = np.array(
        [gpuevo.run(jax.random.key(seed), algorithm, data, 100).history.best_fitness for seed in range(seeds)]
    )
    return {
        f"at_{n}": [round(float(measure(best[:, n - 1])), 4) for measure in (np.mean, np.std)] for n in (25, 50, 100)
    }
