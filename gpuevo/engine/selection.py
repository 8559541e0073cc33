"""Selection. A selection function is `(key, fitness, count) -> indices`, and prefers high fitness."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from gpuevo.engine.draws import below, uniform
from gpuevo.engine.settings import Rate, Whole

Population = TypeVar("Population")


def linear_ranking(key: jax.Array, fitness: jax.Array, count: int, pressure: float = 2.0) -> jax.Array:
    """Return `count` indices, with chances that fall in a straight line from the best rank to the worst.

    `pressure`, from 1 (no preference) to 2, is how much likelier than average the top of that line is. The
    better of two random individuals, taken with probability `pressure / 2`, has this law and needs no sort.
    """
    drawn = uniform(key, 3, count)
    first, second = below(drawn[:2], len(fitness))
    return jnp.where((fitness[first] >= fitness[second]) == (drawn[2] < pressure / 2), first, second)


def tournament(key: jax.Array, fitness: jax.Array, count: int, size: int = 3) -> jax.Array:
    """Return `count` indices, each the best of `size` random individuals."""
    entrants = below(uniform(key, count, size), len(fitness))
    return entrants[jnp.arange(count), fitness[entrants].argmax(axis=1)]


def roulette(key: jax.Array, fitness: jax.Array, count: int) -> jax.Array:
    """Return `count` indices, with chances in proportion to fitness.

    Where some fitness is negative, the lowest counts as zero. Where all is zero, the chances are equal.
    """
    finite = jnp.isfinite(fitness)
    weights = jnp.where(finite, fitness - jnp.min(fitness, where=finite, initial=0), 0).astype(jnp.float32)
    running = jnp.cumsum(jnp.where(weights.max() > 0, weights, 1))
    targets = uniform(key, count) * running[-1]
    method = "compare_all" if len(fitness) <= 1024 else "scan_unrolled"
    return jnp.minimum(jnp.searchsorted(running, targets, side="right", method=method), len(fitness) - 1)


def take(population: Population, indices: jax.Array) -> Population:
    """Return the individuals at `indices`."""
    return jax.tree.map(lambda leaf: leaf[indices], population)


def either(chosen: jax.Array, first: Population, second: Population) -> Population:
    """Return `first` where `chosen` and `second` elsewhere; `chosen` covers the leading axes."""

    def choose(one: jax.Array, other: jax.Array) -> jax.Array:
        return jnp.where(jnp.expand_dims(chosen, tuple(range(chosen.ndim, one.ndim))), one, other)

    return jax.tree.map(choose, first, second)


def keep_elite(parents: Population, fitness: jax.Array, children: Population, count: int = 1) -> Population:
    """Return `children`, the first `count` of them replaced by the fittest `parents`."""
    elite = take(parents, fitness.argmax()[None] if count == 1 else lax.top_k(fitness, count)[1])
    return jax.tree.map(lambda best, rest: jnp.concatenate([best, rest[count:]]), elite, children)


def heat(temperature: Rate, cooling: Whole, age: jax.Array) -> jax.Array:
    """Return a heat that falls from `temperature` to zero over `cooling` generations, again and again."""
    return temperature * jnp.square(1 - (age % cooling) / cooling)


def crowding_bar(key: jax.Array, parents: jax.Array, heat: jax.Array) -> jax.Array:
    """Return the fitness that each child needs to replace its own parent, given the parents' fitness.

    A child that is worse by d does so with probability exp(-d / heat), unless its parent is the fittest.
    """
    slack = -heat * jnp.log(uniform(key, len(parents)))
    return parents - jnp.where(jnp.arange(len(parents)) == parents.argmax(), 0, slack)
