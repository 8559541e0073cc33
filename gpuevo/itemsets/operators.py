"""Crossover, mutation and sampling. Each works on one itemset, a boolean for each item."""

import jax
import jax.numpy as jnp

from gpuevo.engine.random import categorical, expand_uniform, randint, uniform, uniforms
from gpuevo.itemsets.evolution.baskets import Baskets, transaction_items


def crossover(key: jax.Array, itemset: jax.Array, other: jax.Array, data: Baskets) -> jax.Array:
    """Uniform crossover: each item's bit comes from either parent."""
    return jnp.where(uniform(key, data.width) < 0.5, itemset, other)


def mutation(key: jax.Array, itemset: jax.Array, data: Baskets) -> jax.Array:
    """Bit-flip mutation of one random item."""
    return itemset ^ (jnp.arange(data.width) == randint(uniform(key), data.items))


@jax.jit
def from_a_transaction(key: jax.Array, data: Baskets) -> jax.Array:
    """Sample a non-empty subset of a random transaction: all of it, one item, or anything between."""
    transaction_draw, subset_draw, rate_draw, anchor_draw = uniforms(key, 4)
    held = transaction_items(data, randint(transaction_draw, data.transactions))
    # The rate passes both 0 and 1, so that single items and whole transactions each get a quarter of the draws.
    subset = expand_uniform(subset_draw, data.width) < 2 * rate_draw - 0.5
    return held & (subset | (jnp.arange(data.width) == categorical(anchor_draw, held)))
