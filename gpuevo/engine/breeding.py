"""Applying an operator, which is written for one individual, to a whole population."""

from collections.abc import Callable
from typing import Any

import jax

from gpuevo.engine.draws import split
from gpuevo.engine.result import require_like

Operator = Callable[..., Any]


def varied(theirs: Operator | None, ours: Any, repair: Operator, key: jax.Array, data: Any, *parents: Any) -> Any:
    """Return a child of each of `parents`. It is by the user's operator if there is one, and is then repaired.

    Operators take `(key, *parents, data)`, and `repair` takes the child and its first parent.
    """

    def child(key: jax.Array, *parents: Any) -> Any:
        if theirs is None:
            return ours(key, *parents, data)
        return repair(require_like(theirs(key, *parents, data), parents[0]), parents[0])

    return jax.vmap(child)(split(key, len(jax.tree.leaves(parents)[0])), *parents)
