"""Prepared transactions, and the doors to their rows: measure, draw a transaction, and narrow a cover."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from gpuevo.engine.sharding import ROW_AXIS, on_each_device, rows_spec
from gpuevo.itemsets.layers import Layers, Wide, utilities, with_neighbours


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Baskets:
    """What `itemsets.prepare` returns as `data`: arrays only. Equal transactions are merged into one row.

    On a mesh, `layers`, `bitmaps` and `row_of` are split between the devices.
    """

    layers: Layers
    bitmaps: jax.Array  # (items, rows / 32)
    row_of: jax.Array  # each transaction's row, on its own device
    transactions: jax.Array  # (): how many hold an item
    numbers: jax.Array  # beside `row_of`: each one's number among those, rising; the largest int32 pads
    twu: jax.Array  # (items,), rising; 0 for padding
    turnover: jax.Array  # (items,): the sum of the sizes of its utilities
    support: jax.Array  # (items,)
    items: jax.Array  # (): how many are real
    least: Wide  # the threshold
    longest: jax.Array  # (): `PHUIGA()` explores no itemset with more items
    signature: jax.Array  # (): a checksum of the rows and the threshold; a state suits only its own
    mesh: Mesh | None = dataclasses.field(metadata={"static": True})

    @property
    def width(self) -> int:
        """The number of items, with the padding."""
        return len(self.twu)

    def fingerprint(self) -> list[int]:
        """Return a checksum by which a checkpoint knows its data, whatever the mesh."""
        return [int(self.signature)]

    def subset(self, mask: Any) -> "Baskets":
        raise ValueError("equal transactions have been merged, so there is no subset; prepare those that you want")


def _measured(work: Callable[..., Any], data: Baskets, *whole: jax.Array) -> Any:
    local = functools.partial(work, spread=data.mesh is not None)
    return on_each_device(local, data.mesh, (rows_spec(1), *[PartitionSpec()] * len(whole)), PartitionSpec())(
        data.layers, *whole
    )


def measure(data: Baskets, members: jax.Array) -> tuple[Wide, jax.Array]:
    """Return the exact utility and the support of itemsets, `(itemsets, items)`."""
    return _measured(utilities, data, members)


def measure_with_neighbours(data: Baskets, members: jax.Array) -> tuple[Wide, jax.Array, jax.Array]:
    """Return what `measure` does, and `(itemsets, items)`: about the utility with each item added or taken out."""
    return _measured(with_neighbours, data, members, data.turnover)


def _anywhere(flags: jax.Array, mesh: Mesh | None) -> jax.Array:
    return flags if mesh is None else lax.psum(flags.astype(jnp.int32), ROW_AXIS) > 0


def transaction(data: Baskets, number: jax.Array) -> jax.Array:
    """Return which items the transaction of that `number` holds."""

    def local(bitmaps: jax.Array, row_of: jax.Array, numbers: jax.Array, number: jax.Array) -> jax.Array:
        place = number if data.mesh is None else jnp.searchsorted(numbers, number, method="scan_unrolled")
        row = row_of.at[place].get(mode="clip")
        held = (bitmaps[:, row >> 5] >> (row & 31).astype(jnp.uint32)) & 1 == 1
        return _anywhere(held & (numbers.at[place].get(mode="clip") == number), data.mesh)

    specs = rows_spec(2), rows_spec(1), rows_spec(1), PartitionSpec()
    return on_each_device(local, data.mesh, specs, PartitionSpec())(data.bitmaps, data.row_of, data.numbers, number)


def narrowed(data: Baskets, turns: jax.Array) -> jax.Array:
    """Take the items in the order of their `turns`, from 0, and return those that still leave a row with them all."""

    def local(bitmaps: jax.Array, turns: jax.Array) -> jax.Array:
        def add(turn: jax.Array, kept: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            members, cover = kept
            narrower = cover & bitmaps[jnp.argmax(turns == turn)]
            some = _anywhere(narrower.any(), data.mesh)
            return members | (turns == turn) & some, jnp.where(some, narrower, cover)

        return lax.fori_loop(0, turns.max() + 1, add, (turns < -1, ~jnp.zeros_like(bitmaps[0])))[0]

    return on_each_device(local, data.mesh, (rows_spec(2), PartitionSpec()), PartitionSpec())(data.bitmaps, turns)


def require_baskets(data: Any) -> None:
    if not isinstance(data, Baskets):
        name = type(data).__name__
        raise ValueError(f"data must be the first of the two things that itemsets.prepare returns, not a {name}")
