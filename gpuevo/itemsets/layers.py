"""Rows of transactions on one device, and the utilities of itemsets in them.

Sums are exact in 32 bits. Utilities are cut into digits so small that no item's sum of one digit can pass
2**24, where float32 is exact, and a matmul sums each. The digits' sums then make two words.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gpuevo.engine.sharding import ROW_AXIS
from gpuevo.engine.sizes import ceil_div, power_of_two, round_up
from gpuevo.itemsets.projections import Projections

LARGEST_TOTAL = 2**50  # up to here a float32 sum is near enough to settle the high word
BLOCK_CELLS = 2**26  # rows or entries x itemsets that are worked on at once, at most
CELL_BYTES = 24  # of temporaries for each
FEWEST_IN_BLOCK = 8  # itemsets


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


class Form(NamedTuple):
    """The shapes of `Layers`. `entries` is `None` where they are dense."""

    rows: int
    width: int
    entries: int | None
    digit_bits: int
    digits: int
    block_cells: int = BLOCK_CELLS


def padded_rows(rows: int) -> int:
    return round_up(max(rows, 1), max(128, power_of_two(rows) // 16))


def digit_form(most_rows: int, largest: int) -> tuple[int, int]:
    """Return the bits in a digit and the number of digits, where no item is in more rows or worth more than so."""
    bits = min(max(24 - most_rows.bit_length(), 1), 8)
    return bits, ceil_div(max(largest.bit_length(), 1), bits)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Layers:
    """A layer is `(rows, items)` where the data is dense. Where it is sparse, it is `(entries,)`, beside `places`."""

    has: jax.Array  # a layer of ones
    utility: jax.Array  # a layer of float32 utilities, for estimates
    digits: jax.Array  # a layer for each digit of the utilities, on the last axis
    places: tuple[jax.Array, jax.Array] | None  # each entry's row and item
    weight: jax.Array  # (rows,): the transactions in each row
    width: int = dataclasses.field(metadata={"static": True})
    digit_bits: int = dataclasses.field(metadata={"static": True})
    block_cells: int = dataclasses.field(metadata={"static": True})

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


def build_layers(whole: Projections, form: Form, device: Any = None) -> Layers:
    """Put one projection on a device. The host sends only signs and sizes, and the device makes the layers."""
    cells: Any = slice(len(whole.units)) if form.entries else whole.row * np.int64(form.width) + whole.item

    def layer(values: Any, kind: Any, padding: int = 0) -> np.ndarray:
        laid = np.full(form.entries or form.rows * form.width, padding, kind)
        laid[cells] = values
        return laid if form.entries else laid.reshape(form.rows, form.width)

    negative = whole.units.min(initial=0) < 0
    sizes, bits = np.abs(whole.units) if negative else whole.units, form.digit_bits * form.digits
    words = [
        layer(sizes, np.min_scalar_type(2 ** min(bits, 32) - 1)),
        *([layer(sizes >> 32, np.uint32)] if bits > 32 else []),
    ]
    signs = layer(np.where(whole.units < 0, -1, 1) if negative else 1, np.int8)
    places = (layer(whole.row, np.int32, form.rows - 1), layer(whole.item, np.int32)) if form.entries else None
    weight = np.pad(whole.weight, (0, form.rows - len(whole.weight))).astype(np.int32)
    small = jnp.float32 if jax.default_backend() == "cpu" else jnp.bfloat16
    return _layers(*jax.device_put((signs, words, places, weight), device), form, small)


@jax.jit(static_argnums=(4, 5))
def _layers(signs: jax.Array, words: list[jax.Array], places: Any, weight: jax.Array, form: Form, small: Any) -> Layers:
    low, high = (word.astype(jnp.uint32) for word in (*words, jnp.uint32(0))[:2])

    def digit(shift: int) -> jax.Array:
        bits = high >> shift - 32 if shift >= 32 else low >> shift | (high << 32 - shift if shift else 0)
        return (bits & 2**form.digit_bits - 1).astype(small) * signs.astype(small)

    digits = jnp.stack([digit(place * form.digit_bits) for place in range(form.digits)], axis=-1)
    utility = (high.astype(jnp.float32) * 2.0**32 + low.astype(jnp.float32)) * signs
    return Layers(
        (signs != 0).astype(small), utility, digits, places, weight, form.width, form.digit_bits, form.block_cells
    )


def _in_blocks(work: Callable[[jax.Array], Any], layers: Layers, members: jax.Array) -> Any:
    """Apply `work` to as many of `members` at a time as keeps its temporaries small."""
    cells = len(layers.weight) if layers.places is None else layers.digits.size
    block = max(power_of_two(layers.block_cells // max(cells, 1) + 1) // 2, FEWEST_IN_BLOCK)
    if len(members) <= block:
        return work(members)
    padded = jnp.pad(members, ((0, -len(members) % block), (0, 0))).reshape(-1, block, layers.width)
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[: len(members)], lax.map(work, padded))


def _total(values: Any, spread: bool) -> Any:
    return lax.psum(values, ROW_AXIS) if spread else values


def _exact(layers: Layers, members: jax.Array, covered: jax.Array, spread: bool) -> tuple[Wide, jax.Array, jax.Array]:
    """Return each itemset's utility and support, and every item's utility in the rows that it covers."""
    support = jnp.where(covered & members.any(axis=1, keepdims=True), layers.weight, 0).sum(axis=1)
    digits, support = _total((layers.by_item(layers.digits, covered), support), spread)
    powers = [2 ** (layers.digit_bits * place) for place in range(digits.shape[-1])]
    wrapped = lax.bitcast_convert_type(jnp.where(members[..., None], digits, 0).astype(jnp.int32), jnp.uint32)
    low = (wrapped * np.array([power % 2**32 for power in powers], np.uint32)).sum(axis=(1, 2), dtype=jnp.uint32)
    shares = sum(digits[..., place] * np.float32(power) for place, power in enumerate(powers))
    high = jnp.round((jnp.where(members, shares, 0).sum(axis=1) - low.astype(jnp.float32)) / 2.0**32).astype(jnp.int32)
    return Wide(high, low), support, shares  # type: ignore[return-value]


@jax.jit(static_argnums=2)
def utilities(layers: Layers, members: jax.Array, spread: bool = False) -> tuple[Wide, jax.Array]:
    """Return the exact utility and the support of itemsets, `(itemsets, items)`; if `spread`, over all devices."""

    def work(members: jax.Array) -> tuple[Wide, jax.Array]:
        covered = layers.by_row(layers.has, members) == members.sum(axis=1, keepdims=True)
        return _exact(layers, members, covered, spread)[:2]

    return _in_blocks(work, layers, members)


@jax.jit(static_argnums=3)
def with_neighbours(
    layers: Layers, members: jax.Array, turnover: jax.Array, spread: bool = False
) -> tuple[Wide, jax.Array, jax.Array]:
    """Return what `utilities` does, and `(itemsets, items)`: about the utility with each item added or taken out.

    `turnover` is the sum of the sizes of each item's utilities, on all devices.
    """

    def work(members: jax.Array) -> tuple[Wide, jax.Array, jax.Array]:
        size = members.sum(axis=1, keepdims=True)
        lacking, worth = (
            size - layers.by_row(layers.has, members).astype(jnp.int32),
            layers.by_row(layers.utility, members),
        )
        # In a unit so coarse that the sums are exact, no way of sharing out the rows can change an estimate.
        shift = jnp.maximum(jnp.frexp(jnp.where(members, turnover, 0).max(axis=1, keepdims=True) * size)[1] - 23, 0)
        unit, inverse = (lax.bitcast_convert_type((127 + power) << 23, jnp.float32) for power in (shift, -shift))
        worth = lax.round(worth * inverse, lax.RoundingMethod.TO_NEAREST_EVEN)
        own, near = (jnp.where(lacking == count, worth, 0) for count in (0, 1))
        parts = (
            layers.by_item(layers.has, own),
            layers.by_item(layers.has, near),
            (own + near).sum(axis=1, keepdims=True),
        )
        holding, near_holding, everywhere = _total(parts, spread)
        utility, support, share = _exact(layers, members, lacking == 0, spread)
        # Without an item, the itemset also gains the rows that lacked only that one.
        return utility, support, jnp.where(members, (everywhere - near_holding) * unit - share, holding * unit + share)

    return _in_blocks(work, layers, members)
