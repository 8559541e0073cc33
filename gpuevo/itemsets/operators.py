"""The operators of Jiang et al., section 4. Each works on one itemset, a boolean for each item."""

import jax
import jax.numpy as jnp
from jax import lax

from gpuevo.engine.random import categorical, expand_uniform, randint, uniform, uniforms
from gpuevo.itemsets.evolution.baskets import Baskets, narrowed, transaction

ROULETTE_ITEMS = 10  # k
FREQUENT_ITEMS = 5  # m


def _roulette(uniform: jax.Array, weights: jax.Array, count: jax.Array | int, most: int) -> jax.Array:
    """Return `count` items, at most `most`, drawn by `weights` without replacement."""
    speeds = weights / -jnp.log(expand_uniform(uniform, len(weights)))
    return (speeds >= lax.top_k(speeds, min(most, len(weights)))[0].at[count - 1].get(mode="clip")) & (weights > 0)


def improved_start(key: jax.Array, data: Baskets) -> jax.Array:
    """Section 4.2.1: k items by roulette from the upper half by TWU, and each of the m most frequent on a toss."""
    draw = uniforms(key, 2)
    upper_half = jnp.where(jnp.arange(data.width) >= data.items // 2, data.twu, 0)
    frequent = jnp.zeros(data.width, bool).at[lax.top_k(data.support, FREQUENT_ITEMS)[1]].set(True)
    tossed = frequent & (data.support > 0) & (expand_uniform(next(draw), data.width) > 0.5)
    return _roulette(next(draw), upper_half, ROULETTE_ITEMS, ROULETTE_ITEMS) | tossed


def plain_start(key: jax.Array, data: Baskets) -> jax.Array:
    """The start that section 4.2.1 improves on: a random number of items, by roulette on TWU."""
    draw = uniforms(key, 2)
    return _roulette(next(draw), data.twu, 1 + randint(next(draw), data.items), data.width)


def crossover(key: jax.Array, itemset: jax.Array, other: jax.Array, data: Baskets) -> jax.Array:
    """Uniform crossover: each item's bit comes from either parent."""
    return jnp.where(uniform(key, data.width) < 0.5, itemset, other)


def mutation(key: jax.Array, itemset: jax.Array, data: Baskets) -> jax.Array:
    """Flip one item."""
    return itemset ^ (jnp.arange(data.width) == randint(uniform(key), data.items))


def two_places(uniforms: jax.Array, count: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return two different numbers below `count`, if there are two."""
    first = randint(uniforms[0], count)
    return first, (first + 1 + randint(uniforms[1], count - 1)) % jnp.maximum(count, 1)


def re_explore(key: jax.Array, itemset: jax.Array, data: Baskets) -> jax.Array:
    """Section 4.2.3: flip two items of an itemset that has been found before."""
    first, second = two_places(uniform(key, 2), data.items)
    return itemset ^ ((jnp.arange(data.width) == first) | (jnp.arange(data.width) == second))


@jax.jit(static_argnums=3)
def fpevc(key: jax.Array, itemset: jax.Array, data: Baskets, swap: bool = True) -> jax.Array:
    """Algorithm 1: take the items by falling TWU, two of them swapped, and drop each that would empty the cover."""
    size = itemset.sum()
    first, second = two_places(uniform(key, 2), size) if swap else (0, 0)
    turns = size - jnp.cumsum(itemset)  # items are numbered by rising TWU
    turns = jnp.where(itemset, jnp.where(turns == first, second, jnp.where(turns == second, first, turns)), -1)
    return narrowed(data, turns)


@jax.jit
def from_a_transaction(key: jax.Array, data: Baskets) -> jax.Array:
    """Return a random part of a random transaction: all of it, one item, or anything between."""
    draw = uniforms(key, 4)
    held = transaction(data, randint(next(draw), data.transactions))
    part = expand_uniform(next(draw), data.width) < 2 * next(draw) - 0.5
    return held & (part | (jnp.arange(data.width) == categorical(next(draw), held)))
