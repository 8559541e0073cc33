"""The operators of Beheshti Roui et al., section 4.4, and their rules as conjunctions of tests."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from gpuevo.bitmaps.table import Table
from gpuevo.engine.pytrees import tree_where
from gpuevo.engine.random import randint, uniform
from gpuevo.rules.paper.coverage import AT_LEAST, AT_MOST, BETWEEN, Michigan
from gpuevo.tables.columns import GRID


class Chromosome(NamedTuple):
    """One rule. Its bounds are indices into a grid of `GRID` even steps over each attribute's range."""

    genes: Michigan
    average_coverage: jax.Array  # (attributes,): operators read it; the library brings it up to date


def random_genes(key: jax.Array, attributes: int) -> Michigan:
    """Return a rule whose conditions are each active with probability 0.5, with uniform bounds."""
    active_draws, operator_draws, *bound_draws = uniform(key, 4, attributes)
    bounds = randint(jnp.stack(bound_draws), GRID)
    return Michigan(active_draws < 0.5, randint(operator_draws, 3), bounds.min(axis=0), bounds.max(axis=0))


def crossover(key: jax.Array, rule: Chromosome, fitter: Chromosome, table: Table) -> Chromosome:
    """Section 4.4.2: take each condition of the fitter rule whose average coverage is higher."""
    return tree_where(fitter.average_coverage > rule.average_coverage, fitter, rule)


def mutation(key: jax.Array, rule: Chromosome, table: Table) -> Chromosome:
    """Section 4.4.3: redraw each condition whose average coverage is below 1. It stays active."""
    fresh = random_genes(key, len(rule.average_coverage))._replace(active=rule.genes.active)
    return rule._replace(genes=tree_where(rule.average_coverage < 1, fresh, rule.genes))


def bounds(grid: jax.Array, genes: Michigan) -> tuple[jax.Array, jax.Array]:
    """Return the grid indices of each condition's lower and upper bound, or -1 where it has none.

    A categorical column has no order, so there BETWEEN asks only the upper bound's test.
    """
    real, ordered = genes.active & (grid[:, 0] != 0), grid[:, 0] > 0
    from_below = real & ((genes.operator == AT_LEAST) | (genes.operator == BETWEEN) & ordered)
    return (
        jnp.where(from_below, jnp.where(genes.operator == AT_LEAST, genes.upper, genes.lower), -1),
        jnp.where(
            real & (genes.operator != AT_LEAST), jnp.where(genes.operator == AT_MOST, genes.lower, genes.upper), -1
        ),
    )


def literals(grid: jax.Array, genes: Michigan) -> jax.Array:
    """Return rules as conjunctions, `(..., 2 * attributes)`."""
    low, high = (jnp.where(at < 0, 0, 2 * jnp.abs(grid[jnp.arange(len(grid)), at])) for at in bounds(grid, genes))
    return jnp.concatenate([low + (low > 0), high], axis=-1)
