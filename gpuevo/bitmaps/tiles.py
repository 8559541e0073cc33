"""Counting a long table a tile at a time, as a CPU does. A tile stays in its cache, and padding is never read."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from gpuevo.bitmaps.packing import extent
from gpuevo.engine.sizes import ceil_div, power_of_two_below

MIN_TILE, MIN_TILES, MAX_TILES = 512, 4, 32  # words in a tile, and tiles in a table that is worth cutting


def tile_count(words: int, blocks: int) -> int:
    """Return into how many equal tiles of whole blocks the rows are cut."""
    tiles = math.gcd(blocks, min(power_of_two_below(words // MIN_TILE) or 1, MAX_TILES))
    return tiles if tiles >= MIN_TILES else 1


def sum_over_tiles(
    count: Callable[[Any, Any], jax.Array], arrays: Any, valid: jax.Array, tiles: int, shape: Any
) -> Any:
    """Return the sum of `count(a tile's first word, its part of arrays)` over the tiles, up to the last `valid` row.

    The last axis of each of `arrays`, a pytree, runs along the rows. The counts have this `shape`.
    """
    if tiles == 1:
        return count(0, arrays)
    words = valid.shape[-1] // tiles

    def add(number: jax.Array, total: jax.Array) -> jax.Array:
        def part(array: jax.Array) -> jax.Array:
            size = array.shape[-1] // tiles
            return lax.dynamic_slice_in_dim(array, number * size, size, array.ndim - 1)

        return total + count(number * words, jax.tree.map(part, arrays))

    return lax.fori_loop(0, ceil_div(extent(valid), words), add, jnp.zeros(shape, jnp.int32))
