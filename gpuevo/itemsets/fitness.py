"""The utility and support of itemsets, by matmuls with a utility matrix on one device.

Sums are exact in 32 bits. Utilities are cut into digits so small that no item's sum of one digit can pass
2**24, where float32 is exact, and a matmul sums each. The digits' sums are then combined into two words.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from gpuevo.engine.sharding import ROW_AXIS
from gpuevo.engine.sizes import ceil_div, power_of_two, power_of_two_below, round_up
from gpuevo.itemsets.exact.projections import Projections

Measured = TypeVar("Measured")

LARGEST_DEVICE_TOTAL = 2**50  # up to here a float32 sum is near enough to settle the high word
BLOCK_CELLS = 2**26  # rows or entries x itemsets that are worked on at once, at most
CELL_BYTES = 24  # of temporaries for each
MIN_BLOCK_ITEMSETS = 8  # a block is never smaller, so the memory budget must hold this many
FLOAT32_BITS = 24  # float32 is exact for integers of this many bits
BFLOAT16_BITS = 8  # and bfloat16 for these
FLOAT32_BIAS = 127  # of its exponent


class ItemsetMeasures(NamedTuple):
    """What a fitness function is given. It steers the search; what is reported is still decided by utility.

    Attributes:
        utility: The itemset's utility as float32, in units of the last decimal.
        support: The number of transactions that hold it.
        size: The number of its items.
    """

    utility: jax.Array
    support: jax.Array
    size: jax.Array


class TwoWordInt(NamedTuple):
    """64-bit integers as two 32-bit words: `high * 2**32 + low`."""

    high: jax.Array  # int32
    low: jax.Array  # uint32

    @staticmethod
    def of(value: int) -> "TwoWordInt":
        """Return `value` on the device."""
        return TwoWordInt(*jax.device_put((np.int32(value >> 32), np.uint32(value % 2**32))))

    def rounded(self) -> jax.Array:
        """Return the values as float32."""
        signed = lax.bitcast_convert_type(self.low, jnp.int32)  # so that a small negative number survives
        return (self.high + (signed < 0)).astype(jnp.float32) * 2.0**32 + signed.astype(jnp.float32)

    def at_least(self, other: "TwoWordInt") -> jax.Array:
        """Return `self >= other`, exactly."""
        return (self.high > other.high) | (self.high == other.high) & (self.low >= other.low)

    def on_host(self) -> np.ndarray:
        """Return the values as int64."""
        return (np.asarray(self.high).astype(np.int64) << 32) + np.asarray(self.low)


class MatrixShape(NamedTuple):
    """The static sizes of a `UtilityMatrix`. `entries` is `None` where it is dense."""

    rows: int
    width: int
    entries: int | None
    digit_bits: int
    digits: int
    block_cells: int = BLOCK_CELLS


def padded_rows(rows: int) -> int:
    """Round up by at most an eighth, or to a multiple of 128, so that similar databases share a program."""
    return round_up(max(rows, 1), max(128, power_of_two(rows) // 16))


def digit_sizes(max_item_rows: int, max_utility: int) -> tuple[int, int]:
    """Return the bits in a digit and the number of digits, such that each item's sum of one digit is exact."""
    bits = min(max(FLOAT32_BITS - max_item_rows.bit_length(), 1), BFLOAT16_BITS)
    return bits, ceil_div(max(max_utility.bit_length(), 1), bits)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class UtilityMatrix:
    """Each item's utility in each row. Dense values are `(rows, items)`; sparse ones are `(entries,)`, in COO form."""

    has: jax.Array  # 1 where the row holds the item
    utility: jax.Array  # float32, for estimates
    digits: jax.Array  # the utilities' digits, on one more axis
    places: tuple[jax.Array, jax.Array] | None  # if sparse, each entry's row and item
    weight: jax.Array  # (rows,): the transactions in each row
    width: int = dataclasses.field(metadata={"static": True})
    digit_bits: int = dataclasses.field(metadata={"static": True})
    block_cells: int = dataclasses.field(metadata={"static": True})

    def by_row(self, values: jax.Array, members: jax.Array) -> jax.Array:
        """Return `(itemsets, rows)`: `values` summed over each itemset's `members`, `(itemsets, items)`."""
        if self.places is None:
            # bfloat16 counts exactly up to 256, and halves what is written.
            dtype = values.dtype if self.width <= 2**BFLOAT16_BITS else jnp.float32
            return jnp.dot(
                members.astype(values.dtype), values.T, precision=_exact(values.dtype), preferred_element_type=dtype
            )
        rows, items = self.places
        terms = jnp.where(members.T[items], values[:, None].astype(jnp.float32), 0)
        return jax.ops.segment_sum(terms, rows, len(self.weight), indices_are_sorted=True).T

    def by_item(self, values: jax.Array, factors: jax.Array) -> jax.Array:
        """Return `(itemsets, items, ...)`: `values` summed over the rows, times `factors`, `(itemsets, rows)`."""
        if self.places is None:
            dtype = values.dtype if factors.dtype == bool else jnp.float32
            factors, values = factors.astype(dtype), values.astype(dtype)
            return jnp.tensordot(factors, values, 1, precision=_exact(dtype), preferred_element_type=jnp.float32)
        rows, items = self.places
        terms = jnp.einsum(
            "eb,e...->e...b", factors.T[rows].astype(jnp.float32), values.astype(jnp.float32), precision="highest"
        )
        return jnp.moveaxis(jax.ops.segment_sum(terms, items, self.width), -1, 0)


Layers, Wide = UtilityMatrix, TwoWordInt  # their names in pickles


def _exact(dtype: DTypeLike) -> str | None:
    """Return the precision at which a matmul keeps every bit: by default, a GPU rounds float32 to TF32's 11."""
    return "highest" if dtype == jnp.float32 else None


def build_matrix(database: Projections, shape: MatrixShape, device: jax.Device | None = None) -> UtilityMatrix:
    """Put one projection on a device. The host sends only signs and magnitudes, and the device cuts the digits."""
    cells = slice(len(database.units)) if shape.entries else database.row * np.int64(shape.width) + database.item

    def scattered(values: np.ndarray | int, dtype: DTypeLike, padding: int = 0) -> np.ndarray:
        flat = np.full(shape.entries or shape.rows * shape.width, padding, dtype)
        flat[cells] = values
        return flat if shape.entries else flat.reshape(shape.rows, shape.width)

    negative = database.units.min(initial=0) < 0
    magnitudes, bits = np.abs(database.units) if negative else database.units, shape.digit_bits * shape.digits
    words = [scattered(magnitudes, np.min_scalar_type(2 ** min(bits, 32) - 1))]
    if bits > 32:
        words.append(scattered(magnitudes >> 32, np.uint32))
    signs = scattered(np.where(database.units < 0, -1, 1) if negative else 1, np.int8)
    coordinates = None
    if shape.entries:
        coordinates = scattered(database.row, np.int32, shape.rows - 1), scattered(database.item, np.int32)
    weight = np.pad(database.weight, (0, shape.rows - len(database.weight))).astype(np.int32)
    dtype = jnp.float32 if jax.default_backend() == "cpu" else jnp.bfloat16
    return _assemble(*jax.device_put((signs, words, coordinates, weight), device), shape, dtype)


@jax.jit(static_argnums=(4, 5))
def _assemble(
    signs: jax.Array,
    words: list[jax.Array],
    coordinates: tuple[jax.Array, jax.Array] | None,
    weight: jax.Array,
    shape: MatrixShape,
    dtype: DTypeLike,
) -> UtilityMatrix:
    low, high = (word.astype(jnp.uint32) for word in (*words, jnp.uint32(0))[:2])

    def digit(shift: int) -> jax.Array:
        bits = high >> shift - 32 if shift >= 32 else low >> shift | (high << 32 - shift if shift else 0)
        return (bits & 2**shape.digit_bits - 1).astype(dtype) * signs.astype(dtype)

    digits = jnp.stack([digit(index * shape.digit_bits) for index in range(shape.digits)], axis=-1)
    utility = (high.astype(jnp.float32) * 2.0**32 + low.astype(jnp.float32)) * signs
    has = (signs != 0).astype(dtype)
    return UtilityMatrix(has, utility, digits, coordinates, weight, shape.width, shape.digit_bits, shape.block_cells)


def in_blocks(measure: Callable[..., Measured], matrix: UtilityMatrix, *itemsets: jax.Array) -> Measured:
    """Apply `measure` to as many rows of the arrays `itemsets` at a time as keeps its temporaries small."""
    cells, count = len(matrix.weight) if matrix.places is None else matrix.digits.size, len(itemsets[0])
    block = max(power_of_two_below(matrix.block_cells // max(cells, 1)), MIN_BLOCK_ITEMSETS)
    if count <= block:
        return measure(*itemsets)
    padded = [jnp.pad(each, ((0, -count % block), (0, 0))).reshape(-1, block, each.shape[1]) for each in itemsets]
    measured = lax.map(lambda own: measure(*own), padded)
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[:count], measured)


def _sum_over_devices(values: tuple[jax.Array, ...], sharded: bool) -> tuple[jax.Array, ...]:
    return lax.psum(values, ROW_AXIS) if sharded else values


def exact_measures(
    matrix: UtilityMatrix, members: jax.Array, covered: jax.Array, sharded: bool, digits: jax.Array | None = None
) -> tuple[TwoWordInt, jax.Array, jax.Array]:
    """Return each itemset's utility and support, and every item's utility in the rows that it covers.

    `digits` are the sums of each item's digits over those rows, if they are known.
    """
    support = jnp.where(covered & members.any(axis=1, keepdims=True), matrix.weight, 0).sum(axis=1)
    digits = matrix.by_item(matrix.digits, covered) if digits is None else digits
    digits, support = _sum_over_devices((digits, support), sharded)
    powers = [2 ** (matrix.digit_bits * index) for index in range(digits.shape[-1])]
    wrapped = lax.bitcast_convert_type(jnp.where(members[..., None], digits, 0).astype(jnp.int32), jnp.uint32)
    low = (wrapped * np.array([power % 2**32 for power in powers], np.uint32)).sum(axis=(1, 2), dtype=jnp.uint32)
    shares = sum(digits[..., index] * np.float32(power) for index, power in enumerate(powers))
    high = jnp.round((jnp.where(members, shares, 0).sum(axis=1) - low.astype(jnp.float32)) / 2.0**32).astype(jnp.int32)
    return TwoWordInt(high, low), support, shares  # type: ignore[return-value]


@jax.jit(static_argnums=2)
def utilities(matrix: UtilityMatrix, members: jax.Array, sharded: bool = False) -> tuple[TwoWordInt, jax.Array]:
    """Return the exact utility and the support of itemsets, `(itemsets, items)`; if `sharded`, over all devices."""

    def measure(members: jax.Array) -> tuple[TwoWordInt, jax.Array]:
        covered = matrix.by_row(matrix.has, members) == members.sum(axis=1, keepdims=True)
        utility, support, _ = exact_measures(matrix, members, covered, sharded)
        return utility, support

    return in_blocks(measure, matrix, members)


@jax.jit(static_argnums=3)
def with_neighbours(
    matrix: UtilityMatrix, members: jax.Array, magnitudes: jax.Array, sharded: bool = False
) -> tuple[TwoWordInt, jax.Array, jax.Array]:
    """Return what `utilities` does, and `(itemsets, items)`: the estimated utility with each item added or removed.

    `magnitudes` is the sum of each item's absolute utilities, on all devices.
    """

    def measure(members: jax.Array) -> tuple[TwoWordInt, jax.Array, jax.Array]:
        size = members.sum(axis=1, keepdims=True)
        missing = size - matrix.by_row(matrix.has, members).astype(jnp.int32)
        row_utility = matrix.by_row(matrix.utility, members)
        # In a unit so coarse that the sums are exact, no way of sharding the rows can change an estimate.
        _, exponent = jnp.frexp(jnp.where(members, magnitudes, 0).max(axis=1, keepdims=True) * size)
        shift = jnp.maximum(exponent - (FLOAT32_BITS - 1), 0)
        unit, inverse = _exact_power_of_two(shift), _exact_power_of_two(-shift)
        row_utility = lax.round(row_utility * inverse, lax.RoundingMethod.TO_NEAREST_EVEN)
        covered, one_short = (jnp.where(missing == count, row_utility, 0) for count in (0, 1))
        partial_sums = (
            matrix.by_item(matrix.has, covered),
            matrix.by_item(matrix.has, one_short),
            (covered + one_short).sum(axis=1, keepdims=True),
        )
        covered_with_item, one_short_with_item, total = _sum_over_devices(partial_sums, sharded)
        utility, support, share = exact_measures(matrix, members, missing == 0, sharded)
        # Without an item, the itemset also gains the rows that lacked only that one.
        removed, added = (total - one_short_with_item) * unit - share, covered_with_item * unit + share
        return utility, support, jnp.where(members, removed, added)

    return in_blocks(measure, matrix, members)


def _exact_power_of_two(exponent: jax.Array) -> jax.Array:
    """Return `2.0 ** exponent`, built from its bits so that nothing rounds."""
    return lax.bitcast_convert_type((FLOAT32_BIAS + exponent) << (FLOAT32_BITS - 1), jnp.float32)
