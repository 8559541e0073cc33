"""How long an evaluation takes, by evaluator and by size (Tables 1 to 3), and how long 20,000 take (section 5)."""

import functools
import statistics
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import gpuevo
from gpuevo import patterns
from gpuevo.datasets import generated
from gpuevo.engine.pytrees import take
from gpuevo.patterns.device import typed
from gpuevo.patterns.fitness import penalised_edge
from gpuevo.patterns.genome import decode_pattern
from gpuevo.patterns.matching import OPERATIONS
from gpuevo.patterns.panel import as_panel
from gpuevo.patterns.paper import stack
from gpuevo.patterns.paper.postfix import ADD, AND, LESS, NOT, PADDING, SYMBOLS, TERM, encode_program
from reproductions.patterns import cuda
from reproductions.records import timed

SIZES = (31, 33, 39, 41, 47, 55)  # of Table 2


@functools.cache
def prepared(full: bool) -> tuple[Any, Any, Any]:
    """Return a generated panel of 16 columns, and its data and schema."""
    panel = as_panel(generated.panel(2000 if full else 20, 3700, planted=generated.PLANTED, noise_columns=11))
    return panel, *patterns.prepare(panel)


def _near_size(size: jax.Array, evidence: patterns.Evidence) -> jax.Array:
    return penalised_edge(evidence, 0.0, 100) - 0.02 * jnp.abs(evidence.size - size)


def evolved(data: Any, size: int) -> patterns.Genome:
    """Return the population of a run whose fitness asks for `size` nodes, with outliers replaced by the rest."""
    fitness = jax.tree_util.Partial(_near_size, np.float32(size))
    algorithm = patterns.PatternGP(max_conditions=4 if size < 36 else 7, fitness=fitness, tuning=False)
    state = gpuevo.run(jax.random.key(size), algorithm, data, 60).state
    near = np.flatnonzero(np.abs(np.asarray(state.evidence.size) - size) <= 2)
    return take(state.genomes, np.resize(near, algorithm.population))


@jax.jit(static_argnums=2)
def _count_each(data: Any, programs: Any, kernel: Any) -> jax.Array:
    return lax.map(lambda program: stack.evaluate(data, program, kernel=kernel).matches, programs)


def _milliseconds(seconds: list[float], count: int) -> dict[str, float]:
    each = [1000 * taken / count for taken in seconds]
    return {"ms": round(statistics.mean(each), 4), "sd": round(statistics.stdev(each), 4)}


def _on_one_core(data: Any, programs: Any, expected: np.ndarray) -> dict[str, float]:
    """Time the stack evaluator in NumPy, on the same prepared columns, for three of the patterns."""
    outcome, seconds = np.asarray(data.rows.outcome), []
    for index in range(3):
        program = [np.asarray(part[index]).tolist() for part in programs]
        nodes = [node for node in zip(*program, strict=True) if node[0] != PADDING]
        terms = [
            np.asarray(data.rows.term(column * data.views + view, lag)) if symbol == TERM else np.float32(constant)
            for symbol, column, view, lag, constant in nodes
        ]
        matches, taken = timed(_serial, [node[0] for node in nodes], terms, outcome)
        if abs(matches - expected[index]) > len(outcome) / 1000:
            raise RuntimeError("the serial evaluator disagrees by more than ties explain")
        seconds.append(taken)
    return _milliseconds(seconds, 1)


def _serial(symbols: list[int], leaves: list[Any], outcome: np.ndarray) -> int:
    values, known = [], ~np.isnan(outcome)
    for symbol, leaf in zip(symbols, leaves, strict=True):
        if symbol < ADD:
            values.append(leaf)
        elif symbol == NOT:
            values.append(~values.pop())
        else:
            left, right = values.pop(-2), values.pop()
            if LESS <= symbol < AND:
                known &= np.isfinite(left) & np.isfinite(right)
            with np.errstate(all="ignore"):
                values.append(OPERATIONS[SYMBOLS[symbol]](left, right))
    return len(outcome[values[0] & known])


def evaluators(full: bool) -> dict[str, Any]:
    """Time every evaluator on the same patterns, and check that they find the same matches."""
    panel, data, schema = prepared(full)
    figures: dict[str, Any] = {"rows": len(panel), "columns": len(schema.columns)}
    for size in SIZES if full else SIZES[:2]:
        genomes = evolved(data, size)
        found = [decode_pattern(take(jax.device_get(genomes), index), schema) for index in range(len(genomes.clause))]
        programs = jax.tree.map(lambda *parts: jnp.stack(parts), *(encode_program(each, schema) for each in found))
        counters = {
            "typed": lambda: typed.evaluate(data, genomes).matches,  # noqa: B023
            "stack": functools.partial(_count_each, data, programs, stack.count_on_stack),
            "registers": functools.partial(_count_each, data, programs, None),
        }
        runs = {name: [timed(count) for _ in range(6)][1:] for name, count in counters.items()}
        results = {name: (np.asarray(each[0][0]), [seconds for _, seconds in each]) for name, each in runs.items()}
        for name in ("local", "shared") if jax.default_backend() == "gpu" else ():
            results[f"cuda_{name}"] = cuda.time_kernel(data, programs, name == "shared")
        if max(np.abs(matches - results["stack"][0]).max() for matches, _ in results.values()) > len(panel) / 1000:
            raise RuntimeError("the evaluators disagree by more than ties explain")
        row = {name: _milliseconds(seconds, len(found)) for name, (_, seconds) in results.items()}
        figures[str(size)] = {"mean_size": float(np.mean(programs.size)), "different": len(set(found)), **row}
        if size in (SIZES[0], SIZES[-1]):
            figures[str(size)]["one_core"] = _on_one_core(data, programs, results["stack"][0])
    return figures


def evaluations(full: bool) -> dict[str, Any]:
    """Time whole runs that make so many exact passes over all rows, the first population's included."""
    panel, data, _ = prepared(full)
    wanted = 20_000 if full else 5_000
    figures: dict[str, Any] = {"rows": len(panel)}
    for name, algorithm in {"ours": patterns.PatternGP(), "paper": patterns.PatternGP.paper()}.items():
        first, compiling = timed(gpuevo.run, jax.random.key(0), algorithm, data, 1)
        gpuevo.run(jax.random.key(0), algorithm, data, 0, resume=first)
        runs = [_until(jax.random.key(seed), algorithm, data, wanted) for seed in range(2 if full else 1)]
        figures[name] = {"compile_seconds": compiling} | {key: [run[key] for run in runs] for key in runs[0]}
    return figures


def _until(key: jax.Array, algorithm: Any, data: Any, wanted: int) -> dict[str, Any]:
    """Find how many generations make `wanted` evaluations, and then time a run of just that length."""
    result = gpuevo.run(key, algorithm, data, 0)
    sizes = []
    while result.state.evaluations < wanted:
        each = max(int(result.state.evaluations), 64) / max(int(result.generation), 1)
        ahead = int(np.clip((wanted - int(result.state.evaluations)) / each / 2, 1, 100))
        result = gpuevo.run(key, algorithm, data, ahead, resume=result)
        sizes += [float(result.state.evidence.size.mean())] * ahead
    result, seconds = timed(gpuevo.run, key, algorithm, data, int(result.generation))
    counts = {"evaluations": int(result.state.evaluations), "generations": int(result.generation)}
    return {"seconds": seconds, **counts, "mean_size": round(float(np.mean(sizes)), 1)}
