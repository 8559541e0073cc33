"""Figures 8 to 10: where a run's time goes, whole against partial recounting, and the size of a chunk of work.

The library has no switches for these, so its functions are replaced while a run is traced. A run logs the trees
that it counts; replaying the log then times the counting alone.
"""

import functools
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
from jax import lax

from gpuevo import trees
from gpuevo.bitmaps.counting import _count_chunks
from gpuevo.trees.genome import any_above
from gpuevo.trees.paper import algorithm as paper
from gpuevo.trees.paper import fitness
from reproductions.measuring import in_threads, milliseconds
from reproductions.records import timed
from reproductions.trees.scaling import Shape, for_each, generations, prepared

SEEDS = 3
CHUNKS = (16, 32, 64, 128, 256, 512)
LAUNCHES = ((128, 1024), (256, 1024), (512, 512), (512, 1024), (1024, 1024))  # blocks and threads
SAMPLED = 10  # chunk sizes are timed on one generation in so many

Log = tuple[jax.Array, jax.Array]  # the tests of children and of parents: (generations, passes, population, slots)


def logged_run(key: jax.Array, algorithm: trees.GDT, data: Any, whole: jax.Array, length: int) -> tuple[Any, Log]:
    """Return the state that `evolve` would, and the log. With `whole`, a changed tree is counted from its root."""

    def generation(state: Any, number: jax.Array) -> tuple[Any, Log]:
        passes = []

        def recount(table: Any, tests: jax.Array, parents: trees.Genome) -> trees.Genome:
            forgotten = whole & (tests != parents.tests).any(axis=1, keepdims=True)
            parents = parents._replace(tests=jnp.where(forgotten, trees.ABSENT, parents.tests))
            passes.append(jnp.stack([tests, parents.tests]))
            return fitness.recount(table, tests, parents)

        with mock.patch.object(paper, "recount", recount):
            state, _ = algorithm.step(jax.random.fold_in(key, number), state, data)
        return state, tuple(jnp.stack(passes, axis=1))

    return lax.scan(generation, algorithm.init(jax.random.fold_in(key, 0), data), jnp.arange(1, length + 1))


def replay(data: Any, children: jax.Array, parents: jax.Array, chunk: int | None = None) -> jax.Array:
    """Count what a log holds, in chunks of `chunk` paths or else of the library's choice. Return the last counts."""

    def count(table: Any, paths: jax.Array, wanted: jax.Array) -> jax.Array:
        rows, skip = table.rows, jax.default_backend() == "cpu"
        work = paths.reshape(wanted.size, -1), jnp.where(wanted, 0, -1).ravel()
        arrays = rows.index, (rows.block_class, None), rows.valid[None], *work
        return _count_chunks(*arrays, classes=table.classes, chunk=chunk, skip_padding=skip).reshape(*wanted.shape, -1)

    def once(counts: jax.Array, tests: Log) -> tuple[jax.Array, None]:
        with mock.patch.object(fitness, "count", count if chunk else fitness.count):
            return fitness.recount.__wrapped__(data, tests[0], trees.Genome(tests[1], counts)).counts, None

    passes = tuple(tests.reshape(-1, *tests.shape[2:]) for tests in (children, parents))
    return lax.scan(once, jnp.zeros((*children.shape[2:], data.classes), jnp.int32), passes)[0]


@jax.jit
def counted_nodes(children: jax.Array, parents: jax.Array) -> jax.Array:
    """Return how many inner nodes a generation counts, on average."""
    differs = children != parents
    stale = differs | jnp.vectorize(any_above, signature="(n)->(n)")(differs)
    return (stale & (children >= 0)).sum() / len(children)


def _lowered(data: Any, length: int, chunks: tuple[int, ...]) -> dict[Any, Any]:
    """Trace a table's programs. The replacements are global, so this must not run beside other tracing."""
    run = jax.jit(functools.partial(logged_run, length=length)).lower(jax.random.key(0), trees.GDT.paper(), data, True)
    log = run.out_info[1]
    sample = jax.eval_shape(lambda log: jax.tree.map(lambda tests: tests[::SAMPLED], log), log)
    by_chunk = {chunk: jax.jit(functools.partial(replay, chunk=chunk)).lower(data, *sample) for chunk in chunks}
    return {"run": run, "replay": jax.jit(replay).lower(data, *log), **by_chunk}


def _measure(programs: dict[Any, Any], data: Any, chunks: tuple[int, ...]) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for seed in range(SEEDS):
        run = functools.partial(timed, programs["run"], jax.random.key(seed), trees.GDT.paper(), data)
        ((same, whole_log), whole), ((state, log), partial) = run(True), run(False)
        if not jnp.array_equal(same.genomes.counts, state.genomes.counts):
            raise RuntimeError("whole and partial recounting gave different runs")
        seen = {
            "whole_seconds": whole,
            "partial_seconds": partial,
            "whole_nodes": round(float(counted_nodes(*whole_log)), 1),
            "partial_nodes": round(float(counted_nodes(*log)), 1),
            "counting_seconds": timed(programs["replay"], data, *log)[1],
            "bookkeeping_seconds": timed(programs["replay"], data, log[0], log[0])[1],  # no tree has changed
        }
        figures = {name: [*figures.get(name, []), value] for name, value in seen.items()}
    sample = [tests[::SAMPLED] for tests in log]
    by_chunk = {str(chunk): round(milliseconds(programs[chunk], data, *sample) / len(sample[0]), 4) for chunk in chunks}
    return figures | {"chunk_ms": by_chunk}


def counting(full: bool) -> dict[str, Any]:
    """Measure all three figures on boards."""
    shapes = [Shape(millions * 10**6) for millions in ((1, 5, 10, 20) if full else (1,))]
    chunks = CHUNKS if full else CHUNKS[:3:2]
    tables = for_each(lambda shape: prepared(shape, full), shapes)
    lowered = {shape: _lowered(data, generations(full), chunks) for shape, (_, data, _) in tables.items()}
    names = [(shape, name) for name in ("run", "replay", *chunks) for shape in shapes]
    programs = in_threads(lambda case: lowered[case[0]][case[1]].compile(), names)
    figures = []
    for shape, (routing, data, _) in tables.items():
        launches = LAUNCHES if jax.default_backend() == "gpu" else ()
        in_cuda = {f"{blocks} x {threads}": routing.cuda_ms(blocks, threads) for blocks, threads in launches}
        own = {name: programs[shape, name] for name in lowered[shape]}
        figures.append({"rows": shape.rows, **_measure(own, data, chunks), "cuda_ms": in_cuda})
    return {"generations": generations(full), "tables": figures}
