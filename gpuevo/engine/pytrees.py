"""Indexing and merging pytrees whose leading axis runs over a population."""

from typing import TypeVar

import jax
import jax.numpy as jnp

Population = TypeVar("Population")


def take(population: Population, indices: jax.Array) -> Population:
    """Return the individuals at `indices`."""
    return jax.tree.map(lambda leaf: leaf[indices], population)


def tree_where(chosen: jax.Array, first: Population, second: Population) -> Population:
    """Return `first` where `chosen` and `second` elsewhere; `chosen` covers the leading axes."""

    def choose(one: jax.Array, other: jax.Array) -> jax.Array:
        return jnp.where(jnp.expand_dims(chosen, tuple(range(chosen.ndim, one.ndim))), one, other)

    return jax.tree.map(choose, first, second)
