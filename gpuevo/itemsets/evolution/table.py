"""A table of itemsets with a fixed shape, for use inside a scan.

Itemsets are appended to a store, and found through an open-addressed hash index. The hash only says where to
look: a match is always a comparison of whole itemsets.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gpuevo.engine.random import GOLDEN, mix_bits
from gpuevo.engine.sizes import power_of_two
from gpuevo.itemsets.layers import Wide

EMPTY = 2**31 - 1
SLOTS_EACH = 4  # the emptier the index, the fewer rounds of probing


class ItemsetTable(NamedTuple):
    """The first `size` rows hold different itemsets, in the order of their arrival."""

    itemsets: jax.Array  # (capacity, words)
    utility: Wide  # (capacity,)
    support: jax.Array  # (capacity,); 0 until the itemset is measured
    slots: jax.Array  # the index: a row of the store, or EMPTY
    size: jax.Array

    @property
    def capacity(self) -> int:
        return len(self.support)


def empty_table(capacity: int, words: int) -> ItemsetTable:
    return ItemsetTable(
        itemsets=jnp.zeros((capacity, words), jnp.uint32),
        utility=Wide(jnp.zeros(capacity, jnp.int32), jnp.zeros(capacity, jnp.uint32)),
        support=jnp.zeros(capacity, jnp.int32),
        slots=jnp.full(power_of_two(SLOTS_EACH * capacity), EMPTY, jnp.int32),
        size=jnp.int32(0),
    )


def home(itemsets: jax.Array, slots: int) -> jax.Array:
    """Return the slot where the search for each itemset starts."""
    salts = jnp.arange(1, itemsets.shape[1] + 1, dtype=jnp.uint32) * np.uint32(GOLDEN)
    return (mix_bits(mix_bits(itemsets + salts).sum(axis=1, dtype=jnp.uint32)) & (slots - 1)).astype(jnp.int32)


@jax.jit
def contains(table: ItemsetTable, itemsets: jax.Array) -> jax.Array:
    """Return which of `itemsets`, `(count, words)`, are in the table."""

    def probe(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        at, searching, found = carry
        holder = table.slots[at]
        same = (holder != EMPTY) & (table.itemsets.at[holder].get(mode="clip") == itemsets).all(axis=1)
        return (at + 1) % len(table.slots), searching & ~same & (holder != EMPTY), found | searching & same

    everyone = jnp.ones(len(itemsets), bool)
    start: tuple[jax.Array, ...] = home(itemsets, len(table.slots)), everyone, ~everyone
    return lax.while_loop(lambda carry: carry[1].any(), probe, start)[2]


@jax.jit
def insert(table: ItemsetTable, itemsets: jax.Array, wanted: jax.Array) -> tuple[ItemsetTable, jax.Array]:
    """Append the `wanted` itemsets that are new, once each. The caller makes sure that there is room.

    Also return each one's row in the store, or the capacity if it was not appended.
    """
    capacity, count = table.capacity, len(table.slots)
    tickets = capacity + jnp.arange(len(itemsets))  # what a newcomer's slot holds until its row is known

    def probe(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        slots, at, searching, new = carry
        slots = slots.at[jnp.where(searching & (slots[at] == EMPTY), at, count)].min(tickets, mode="drop")
        holder = slots[at]
        stored, arriving = table.itemsets.at[holder].get(mode="clip"), itemsets.at[holder - capacity].get(mode="clip")
        same = (jnp.where((holder < capacity)[:, None], stored, arriving) == itemsets).all(axis=1)
        going_on = searching & ~same
        return slots, (at + going_on) % count, going_on, new | searching & (holder == tickets)

    start: tuple[jax.Array, ...] = table.slots, home(itemsets, count), wanted, jnp.zeros_like(wanted)
    slots, at, _, new = lax.while_loop(lambda carry: carry[2].any(), probe, start)
    rows = jnp.where(new, table.size + jnp.cumsum(new, dtype=jnp.int32) - 1, capacity)
    grown = table._replace(
        itemsets=table.itemsets.at[rows].set(itemsets, mode="drop"),
        slots=slots.at[jnp.where(new, at, count)].set(rows, mode="drop"),
        size=table.size + new.sum(dtype=jnp.int32),
    )
    return grown, rows


def note(table: ItemsetTable, rows: jax.Array, utility: Wide, support: jax.Array) -> ItemsetTable:
    """Write down what the itemsets in `rows` measure; a row past the end is skipped."""
    stored = jax.tree.map(
        lambda old, new: old.at[rows].set(new, mode="drop"), (table.utility, table.support), (utility, support)
    )
    return table._replace(utility=stored[0], support=stored[1])
