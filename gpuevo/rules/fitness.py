"""Counting and tallying a rule list."""

import jax
import jax.numpy as jnp

from gpuevo.bitmaps.ordered import count_in_order
from gpuevo.bitmaps.table import Table
from gpuevo.bitmaps.tally import Tally, tally
from gpuevo.rules.genome import Genome, conditions, keep, length


@jax.jit
def recount(table: Table, genome: Genome) -> Genome:
    """Return one list with its counts."""
    return genome._replace(counts=count_in_order(table, genome.literals, length(genome)))


def default_counts(table: Table, genome: Genome) -> jax.Array:
    """Return the class counts of the rows that fall to the default class."""
    return table.class_rows - genome.counts.sum(axis=0)


@jax.jit
def drop_redundant_rules(genome: Genome) -> Genome:
    """Remove the rules that decide no row, and those at the end that only say what the default says."""
    positions = jnp.arange(len(genome.labels))
    deciding = genome.counts.max(axis=1) > 0
    last_needed = jnp.where(deciding & (genome.labels != genome.default), positions, -1).max()
    return keep(genome, deciding & (positions <= last_needed))


@jax.jit
def tally_list(table: Table, genome: Genome) -> Tally:
    counts = jnp.concatenate([genome.counts, default_counts(table, genome)[None]])
    return tally(table, counts, jnp.append(genome.labels, genome.default), conditions(table, genome.literals).sum())
