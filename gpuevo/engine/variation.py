"""Applying a mutation or a crossover, which is written for one individual, to a whole population."""

from collections.abc import Callable
from typing import Any, TypeVar

import chex
import jax

from gpuevo.engine.random import split

Genome = TypeVar("Genome")
Operator = Callable[..., Any]  # (key, *parents, data) -> child


def apply_operator(
    custom: Operator | None, default: Any, repair: Operator, key: jax.Array, data: Any, *parents: Any
) -> Any:
    """Return what `make_child` does for each row of `parents`."""
    keys = split(key, len(jax.tree.leaves(parents)[0]))
    return jax.vmap(lambda key, *own: make_child(custom, default, repair, key, data, *own))(keys, *parents)


def make_child(
    custom: Operator | None, default: Any, repair: Operator, key: jax.Array, data: Any, *parents: Any
) -> Any:
    """Return one child of `parents`, from the `custom` operator if there is one, or else from the `default`.

    Only a custom operator's child is checked and repaired. `repair` takes the child and its first parent.
    """
    if custom is None:
        return default(key, *parents, data)
    return repair(_require_like(custom(key, *parents, data), parents[0]), parents[0])


def _require_like(child: Genome, parent: Genome) -> Genome:
    """Return a custom operator's `child`, unless it differs from its `parent` in type or shapes."""
    advice = f"an operator must return a {type(parent).__name__} of its parent's shapes; use its _replace method"
    if type(child) is not type(parent) or len(jax.tree.leaves(child)) != len(jax.tree.leaves(parent)):
        raise ValueError(advice)
    for made, expected in zip(jax.tree.leaves(child), jax.tree.leaves(parent), strict=True):
        chex.assert_shape(made, expected.shape, custom_message=advice, exception_type=ValueError)
    return child
