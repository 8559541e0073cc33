"""Transactions on the device, and the utilities of itemsets in them.

Sums are exact in 32 bits. Utilities are cut into digits so small that no item's sum of one digit can pass
2**24, where float32 is exact, and a matmul sums each. The digits' sums then make two words.
"""

import dataclasses
import zlib
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gpuevo.bitmaps.devices import shown_bytes
from gpuevo.bitmaps.layout import power_of_two, round_up
from gpuevo.itemsets.projections import Projections
from gpuevo.itemsets.transactions import sums

LARGEST_TOTAL = 2**50  # up to here a float32 sum is near enough to settle the high word
DENSE_CELLS = 2**20  # a matrix up to this size is held whole, however empty
DENSE_SHARE = 1 / 16
BLOCK_CELLS = 2**26  # rows or entries x itemsets that are worked on at once


class Wide(NamedTuple):
    """Whole numbers in two words: `high * 2**32 + low`."""

    high: jax.Array  # int32
    low: jax.Array  # uint32

    def rounded(self) -> jax.Array:
        signed = lax.bitcast_convert_type(self.low, jnp.int32)  # so that a small negative number survives
        return (self.high + (signed < 0)).astype(jnp.float32) * 2.0**32 + signed.astype(jnp.float32)

    def at_least(self, other: "Wide") -> jax.Array:
        return (self.high > other.high) | (self.high == other.high) & (self.low >= other.low)

    def on_host(self) -> np.ndarray:
        return (np.asarray(self.high).astype(np.int64) << 32) + np.asarray(self.low)


def wide(value: int) -> Wide:
    return Wide(*jax.device_put((np.int32(value >> 32), np.uint32(value % 2**32))))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Baskets:
    """What `itemsets.prepare` returns as `data`: arrays only. Equal transactions are merged into one row.

    A layer is `(rows, items)` where the data is dense. Where it is sparse, it is `(entries,)`, beside `places`.
    """

    has: jax.Array  # a layer of ones
    utility: jax.Array  # a layer of float32 utilities, for estimates
    digits: jax.Array  # a layer for each digit of the utilities, on the last axis
    places: tuple[jax.Array, jax.Array] | None  # each entry's row and item
    weight: jax.Array  # (rows,): the transactions in each row
    bitmaps: jax.Array  # (items, rows / 32)
    twu: jax.Array  # (items,), rising; 0 for padding
    support: jax.Array  # (items,)
    items: jax.Array  # (): how many are real
    least: Wide  # the threshold
    longest: jax.Array  # (): `PHUIGA()` explores no itemset with more items
    signature: jax.Array  # (): a checksum of the rows and the threshold; a state suits only its own
    digit_bits: int = dataclasses.field(metadata={"static": True})

    @property
    def width(self) -> int:
        """The number of items, with the padding."""
        return len(self.twu)

    def by_row(self, layer: jax.Array, members: jax.Array) -> jax.Array:
        """Return `(itemsets, rows)`: `layer` summed over each itemset's `members`, `(itemsets, items)`."""
        if self.places is None:
            # bfloat16 counts exactly up to 256, and halves what is written.
            kind = layer.dtype if self.width <= 256 else jnp.float32
            return jnp.dot(members.astype(layer.dtype), layer.T, preferred_element_type=kind)
        rows, items = self.places
        terms = jnp.where(members.T[items], layer[:, None].astype(jnp.float32), 0)
        return jax.ops.segment_sum(terms, rows, len(self.weight), indices_are_sorted=True).T

    def by_item(self, layer: jax.Array, factors: jax.Array) -> jax.Array:
        """Return `(itemsets, items, ...)`: `layer` summed over the rows, times `factors`, `(itemsets, rows)`."""
        if self.places is None:
            kind = layer.dtype if factors.dtype == bool else jnp.float32
            return jnp.tensordot(factors.astype(kind), layer.astype(kind), 1, preferred_element_type=jnp.float32)
        rows, items = self.places
        terms = jnp.einsum(
            "eb,e...->e...b", factors.T[rows].astype(jnp.float32), layer.astype(jnp.float32), precision="highest"
        )
        return jnp.moveaxis(jax.ops.segment_sum(terms, items, self.width), -1, 0)


def build_baskets(whole: Projections, items: int, least: int, budget: int, dense: bool | None = None) -> Baskets:
    """Put one projection, of `items` items, on the device."""
    if np.abs(whole.units).sum() >= LARGEST_TOTAL:
        raise ValueError("the utilities are too large to evolve on; use method='exact', or a larger unit")
    width = round_up(max(items, 1), 8)
    rows = round_up(max(len(whole.node), 1), max(128, power_of_two(len(whole.node)) // 16))
    sizes = np.abs(whole.units)
    longest = int(np.bincount(whole.item, minlength=1).max())
    bits = min(max(24 - longest.bit_length(), 1), 8)
    shifts = np.arange(0, max(int(sizes.max(initial=0)).bit_length(), 1), bits)
    if dense is None:
        dense = rows * width <= max(DENSE_CELLS, len(sizes) / DENSE_SHARE)
    needed = (rows * width if dense else len(sizes)) * 4 * (4 + len(shifts)) + rows * width // 8
    if needed > budget:
        raise ValueError(
            f"these transactions need a memory_budget of at least {shown_bytes(needed)}, and it is "
            f"{shown_bytes(budget)}; raise it, or raise the threshold"
        )

    cells = whole.row * np.int64(width) + whole.item

    def layer(values: np.ndarray, kind: Any) -> np.ndarray:
        if not dense:
            return values.astype(kind)
        matrix = np.zeros(rows * width, kind)
        matrix[cells] = values.astype(kind)
        return matrix.reshape(rows, width)

    small = np.float32 if jax.default_backend() == "cpu" else jnp.bfloat16
    signs = np.sign(whole.units).astype(np.int16)
    digits = [layer(signs * ((sizes >> shift).astype(np.uint8) & 2**bits - 1), small) for shift in shifts]
    bitmaps = np.zeros((width, rows // 32), np.uint32)
    np.add.at(
        bitmaps.reshape(-1),
        whole.item * np.int64(rows // 32) + (whole.row >> 5),
        (1 << (whole.row & 31)).astype(np.uint32),
    )
    gains = sums(whole.row, np.maximum(whole.units, 0), rows)
    arrays = {
        "has": layer(np.ones(len(sizes), np.float32), small),
        "utility": layer(whole.units, np.float32),
        "digits": np.stack(digits, axis=-1),
        "places": None if dense else (whole.row.astype(np.int32), whole.item.astype(np.int32)),
        "weight": np.pad(whole.weight, (0, rows - len(whole.weight))).astype(np.int32),
        "bitmaps": bitmaps,
        "twu": sums(whole.item, gains[whole.row], width).astype(np.float32),
        "support": sums(whole.item, whole.weight[whole.row], width).astype(np.int32),
        "items": np.int32(items),
        "longest": np.int32(width),
        "signature": np.uint32(zlib.crc32(bitmaps.tobytes() + whole.units.tobytes(), least % 2**32)),
    }
    return Baskets(**jax.device_put(arrays), least=wide(least), digit_bits=bits)


def _in_blocks(work: Any, data: Baskets, members: jax.Array) -> Any:
    """Apply `work` to as many of `members` at a time as keeps its temporaries small."""
    cells = len(data.weight) if data.places is None else data.digits.size
    block = max(power_of_two(BLOCK_CELLS // max(cells, 1) + 1) // 2, 8)
    if len(members) <= block:
        return work(members)
    padded = jnp.pad(members, ((0, -len(members) % block), (0, 0))).reshape(-1, block, data.width)
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[: len(members)], lax.map(work, padded))


def _exact(data: Baskets, members: jax.Array, covered: jax.Array) -> tuple[Wide, jax.Array]:
    shares = jnp.where(members[..., None], data.by_item(data.digits, covered), 0)
    powers = [2 ** (data.digit_bits * place) for place in range(shares.shape[-1])]
    wrapped = lax.bitcast_convert_type(shares.astype(jnp.int32), jnp.uint32)
    low = (wrapped * np.array([power % 2**32 for power in powers], np.uint32)).sum(axis=(1, 2), dtype=jnp.uint32)
    roughly = (shares * np.array(powers, np.float32)).sum(axis=(1, 2))
    high = jnp.round((roughly - low.astype(jnp.float32)) / 2.0**32).astype(jnp.int32)
    return Wide(high, low), jnp.where(covered & members.any(axis=1, keepdims=True), data.weight, 0).sum(axis=1)


@jax.jit
def measure(data: Baskets, members: jax.Array) -> tuple[Wide, jax.Array]:
    """Return the exact utility and the support of itemsets, `(itemsets, items)`."""

    def work(members: jax.Array) -> tuple[Wide, jax.Array]:
        return _exact(data, members, data.by_row(data.has, members) == members.sum(axis=1, keepdims=True))

    return _in_blocks(work, data, members)


@jax.jit
def measure_with_neighbours(data: Baskets, members: jax.Array) -> tuple[Wide, jax.Array, jax.Array]:
    """Return what `measure` does, and `(itemsets, items)`: about the utility with each item added or taken out."""

    def work(members: jax.Array) -> tuple[Wide, jax.Array, jax.Array]:
        lacking = members.sum(axis=1, keepdims=True) - data.by_row(data.has, members)
        worth, covered = data.by_row(data.utility, members), lacking == 0
        own, near = jnp.where(covered, worth, 0), jnp.where(lacking == 1, worth, 0)
        share = data.by_item(data.utility, covered)
        added = data.by_item(data.has, own) + share
        # Without an item, the itemset also gains the rows that lacked only that one.
        removed = (own + near).sum(axis=1, keepdims=True) - share - data.by_item(data.has, near)
        return *_exact(data, members, covered), jnp.where(members, removed, added)

    return _in_blocks(work, data, members)


def require_baskets(data: Any) -> None:
    if not isinstance(data, Baskets):
        name = type(data).__name__
        raise ValueError(f"data must be the first of the two things that itemsets.prepare returns, not a {name}")
