"""What every family's fitness needs: reproducible rounding, and a safe call of a custom function."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from gpuevo.engine.settings import Rate


def rounded_product(first: jax.Array, second: Rate) -> jax.Array:
    """Return a product that is rounded the same way in every compiled program.

    XLA may fuse a product with the sum that follows, and turns some quotients into products. One program would
    then break a tie differently from another, and a batch of runs would part from the single runs.
    """
    return lax.reduce_precision(first * second, exponent_bits=8, mantissa_bits=22)


def custom_fitness(fitness: Callable[[Any], jax.Array], record: Any) -> jax.Array:
    """Call the user's fitness function. NaN, as from 0 / 0 on a model that predicts one class, counts as the worst."""
    value = jnp.asarray(fitness(record), jnp.float32)
    if value.shape != ():
        raise ValueError(f"fitness must return one number, but returned shape {value.shape}")
    return jnp.where(jnp.isnan(value), -jnp.inf, value)
