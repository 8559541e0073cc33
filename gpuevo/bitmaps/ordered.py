"""Counting for an ordered list of conjunctions, where each row goes to the first that it passes."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from gpuevo.bitmaps.counting import cover
from gpuevo.bitmaps.table import Rows, Table
from gpuevo.engine.sharding import sum_over_devices
from gpuevo.engine.sizes import ceil_div

Carry = TypeVar("Carry")
GROUP = 8  # conjunctions in one turn of the loop; a list's room is a multiple of it


def fold_covers(
    rows: Rows,
    literals: jax.Array,
    length: jax.Array,
    visit: Callable[[Carry, jax.Array, jax.Array], Carry],
    start: Carry,
) -> Carry:
    """Fold `visit(carry, first, covers)` over the first `length` of `literals`, `(room, literals)`.

    `covers`, `(GROUP, words)`, are those of the conjunctions from `first` on, and are empty past `length`.
    """

    def turn(number: jax.Array, carry: Carry) -> Carry:
        first = number * GROUP
        covers = cover(rows, lax.dynamic_slice_in_dim(literals, first, GROUP))
        used = first + jnp.arange(GROUP) < length
        # Without the barrier XLA works each cover out again for every later one that it hides.
        return visit(carry, first, lax.optimization_barrier(jnp.where(used[:, None], covers, 0)))

    return lax.fori_loop(0, ceil_div(length, GROUP), turn, start)


def first_matches(left: jax.Array, covers: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return the rows of `left` that each cover is the first to hold, and the rows that none holds."""
    taken = []
    for passing in covers:
        taken.append(left & passing)
        left = left & ~passing
    return jnp.stack(taken), left


def count_in_order(table: Table, literals: jax.Array, length: jax.Array) -> jax.Array:
    """Return the class counts, `(room, classes)`, of the rows that each conjunction is the first to take."""

    def local(rows: Rows, literals: jax.Array, length: jax.Array) -> jax.Array:
        def visit(
            carry: tuple[jax.Array, jax.Array], first: jax.Array, covers: jax.Array
        ) -> tuple[jax.Array, jax.Array]:
            taken, left = first_matches(carry[0], covers)
            found = rows.counts(taken, table.classes)
            return left, lax.dynamic_update_slice_in_dim(carry[1], found, first, axis=0)

        start = rows.valid, jnp.zeros((len(literals), table.classes), jnp.int32)
        return fold_covers(rows, literals, length, visit, start)[1]

    return sum_over_devices(local, table.mesh, table.rows, literals, length)
