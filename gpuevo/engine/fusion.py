"""Steering what XLA fuses. On a CPU it stores the terms of a single sum, and repeats cheap work for each use."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax

T = TypeVar("T")


def fused_sums(*terms: jax.Array) -> tuple[jax.Array, ...]:
    """Sum two or more arrays of one shape along their last axis, in one pass."""
    zeros = tuple(jnp.zeros((), term.dtype) for term in terms)
    return lax.reduce(terms, zeros, lambda one, other: tuple(map(lax.add, one, other)), (terms[0].ndim - 1,))


def fused_sum(terms: jax.Array) -> jax.Array:
    """Sum one array along its last axis, of even length, without storing it: as `fused_sums` of its halves."""
    return jnp.add(*fused_sums(*jnp.split(terms, 2, axis=-1)))


def stored(arrays: T) -> T:
    """Return a pytree of `arrays`, worked out once and kept in memory."""
    return lax.platform_dependent(arrays, cpu=_barrier_on_cpu, default=lax.optimization_barrier)


def stored_on_cpu(arrays: T) -> T:
    """The same, but only on a CPU. On a GPU, one more kernel costs more than a little repeated work."""
    return lax.platform_dependent(arrays, cpu=_barrier_on_cpu, default=lambda arrays: arrays)


def _barrier_on_cpu(arrays: T) -> T:
    if jax.__version_info__ >= (0, 11):
        return lax.optimization_barrier(arrays)
    # Earlier compilers drop a barrier before they fuse, but too late to see that this branch is always taken.
    always = lax.optimization_barrier(jnp.bool_(True))
    return lax.cond(always, lambda: arrays, lambda: jax.tree.map(jnp.zeros_like, arrays))
