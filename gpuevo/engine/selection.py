"""Selection. A selection function is `(key, fitness, count) -> indices`, and prefers high fitness."""

import chex
import jax
import jax.numpy as jnp

from gpuevo.engine.random import randint, uniform

COMPARE_ALL_UP_TO = 1024  # individuals; comparing with each is one kernel, where a binary search takes several


def linear_ranking(key: jax.Array, fitness: jax.Array, count: int, pressure: float = 2.0) -> jax.Array:
    """Linear ranking selection: the chances fall in a straight line from the best rank to the worst.

    The better of two random individuals, taken with probability `pressure / 2`, has this law and needs no sort.

    Args:
        key: A random key.
        fitness: `(population,)`.
        count: How many to select, with replacement.
        pressure: How much likelier than average the best is, from 1 (no preference) to 2.

    Returns:
        `(count,)` indices into `fitness`.

    Examples:
        >>> import jax, gpuevo
        >>> chosen = gpuevo.linear_ranking(jax.random.key(0), jax.numpy.array([0.1, 0.9]), 10_000)
        >>> round(float((chosen == 1).mean()) * 4)  # three times in four
        3
    """
    chex.assert_rank(fitness, 1, exception_type=ValueError)
    entrants, coin = jnp.split(uniform(key, 3, count), [2])
    first, second = randint(entrants, len(fitness))
    return jnp.where((fitness[first] >= fitness[second]) == (coin[0] < pressure / 2), first, second)


def tournament(key: jax.Array, fitness: jax.Array, count: int, size: int = 3) -> jax.Array:
    """Tournament selection: each winner is the best of `size` random individuals.

    Args:
        key: A random key.
        fitness: `(population,)`.
        count: How many to select, with replacement.
        size: The entrants in a tournament, drawn with replacement.

    Returns:
        `(count,)` indices into `fitness`.

    Examples:
        >>> import jax, gpuevo
        >>> gpuevo.tournament(jax.random.key(0), jax.numpy.array([0.1, 0.9, 0.5]), 4, size=50).tolist()
        [1, 1, 1, 1]
    """
    chex.assert_rank(fitness, 1, exception_type=ValueError)
    entrants = randint(uniform(key, count, size), len(fitness))
    return entrants[jnp.arange(count), fitness[entrants].argmax(axis=1)]


def roulette(key: jax.Array, fitness: jax.Array, count: int) -> jax.Array:
    """Roulette-wheel selection: the chances are in proportion to fitness.

    Where some fitness is negative, the lowest counts as zero. Where all is zero, the chances are equal.

    Args:
        key: A random key.
        fitness: `(population,)`.
        count: How many to select, with replacement.

    Returns:
        `(count,)` indices into `fitness`.

    Examples:
        >>> import jax, gpuevo
        >>> gpuevo.roulette(jax.random.key(0), jax.numpy.array([0.0, 0.0, 2.0]), 4).tolist()
        [2, 2, 2, 2]
    """
    chex.assert_rank(fitness, 1, exception_type=ValueError)
    finite = jnp.isfinite(fitness)
    weights = jnp.where(finite, fitness - jnp.min(fitness, where=finite, initial=0), 0).astype(jnp.float32)
    running = jnp.cumsum(jnp.where(weights.max() > 0, weights, 1))
    targets = uniform(key, count) * running[-1]
    method = "compare_all" if len(fitness) <= COMPARE_ALL_UP_TO else "scan_unrolled"
    return jnp.minimum(jnp.searchsorted(running, targets, side="right", method=method), len(fitness) - 1)
