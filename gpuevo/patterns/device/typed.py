"""The typed evaluator. A pattern's slots are unrolled, so XLA fuses it into one pass over the rows with no stack."""

import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from gpuevo.engine.pytrees import take
from gpuevo.engine.sharding import sum_over_devices
from gpuevo.engine.sizes import round_up
from gpuevo.patterns.device.series import Cells, Rows, Series, Totals, by_cell, by_cluster
from gpuevo.patterns.evidence import Evidence, spread_evidence
from gpuevo.patterns.genome import Genome, Read, addresses, every_clause, nodes, verdicts

TILE = 4096  # positions
BATCH = 64  # patterns that are counted at once; each takes a byte or two for every position


def matching(genome: Genome, feature: jax.Array, lag: jax.Array, needed: jax.Array, read: Read) -> jax.Array:
    """Return which of the rows that `read` gives match. The middle arguments are what `resolved` returns."""
    found = (
        verdicts(take(genome, slot), [read(feature[slot, term], lag[slot, term]) for term in range(4)])  # type: ignore[arg-type]
        for slot in range(len(feature))
    )
    return functools.reduce(operator.or_, found) == needed


def resolved(genome: Genome, views: int) -> tuple[Genome, jax.Array, jax.Array, jax.Array]:
    return genome, *addresses(genome, views), every_clause(genome)


def in_tiles(rows: Rows, *patterns: Any, tile: int = TILE) -> Cells:
    """Count all patterns on one tile of rows before the next, so that they share its columns in the GPU's cache."""
    cell = len(rows.outcome) // rows.clusters.shape[1]

    def count(start: jax.Array, outcome: jax.Array) -> Cells:
        read = functools.partial(rows.term, start=start, length=tile)
        return by_cell(jax.vmap(functools.partial(matching, read=read))(*patterns), outcome, cell)

    cells = jax.vmap(count)(jnp.arange(0, len(rows.outcome), tile), rows.outcome.reshape(-1, tile))
    return jax.tree.map(lambda part: part.swapaxes(0, 1).reshape(part.shape[1], -1), cells)


def in_turn(rows: Rows, *patterns: Any) -> Cells:
    """Count one pattern after another, and only the conditions that it uses, which is what suits a CPU."""

    def count(pattern: tuple[Genome, jax.Array, jax.Array, jax.Array]) -> Cells:
        genome, feature, lag, needed = pattern
        order = jnp.argsort(~genome.used)

        def add(turn: jax.Array, found: jax.Array) -> jax.Array:
            slot = order[turn]
            terms = [rows.term(feature[slot, term], lag[slot, term]) for term in range(4)]
            return found | verdicts(take(genome, slot), terms)

        found = lax.fori_loop(0, genome.used.sum(), add, jnp.zeros(len(rows.outcome), jnp.int32))
        return by_cell(found == needed, rows.outcome, len(rows.outcome) // rows.clusters.shape[1])

    return lax.map(count, patterns)


@jax.jit(static_argnames="form")
def evaluate(data: Series, genomes: Genome, form: Any = None) -> Evidence:
    """Return the evidence of each of `genomes`, from an exact pass over all rows, in the platform's own `form`."""
    patterns = jax.vmap(resolved, (0, None))(genomes, data.views)

    def local(rows: Rows, patterns: Any) -> Totals:
        def count(patterns: Any) -> Totals:
            cells = lax.platform_dependent(rows, *patterns, cpu=form or in_turn, default=form or in_tiles)
            return by_cluster(cells, rows)

        if (number := len(genomes.clause)) <= BATCH:
            return count(patterns)
        batches = take(patterns, jnp.minimum(jnp.arange(round_up(number, BATCH)), number - 1).reshape(-1, BATCH))
        return jax.tree.map(lambda part: part.reshape(-1, *part.shape[2:])[:number], lax.map(count, batches))

    totals = sum_over_devices(local, data.mesh, data.rows, patterns)
    return jax.vmap(lambda matched, genome: spread_evidence(data, matched, nodes(genome)))(totals, genomes)


def on_sample(data: Series, genome: Genome) -> jax.Array:
    """Return which of the sampled rows match."""
    matched = matching(*resolved(genome, data.views), data.sample.term)
    return matched & ~jnp.isnan(data.sample.outcome)
