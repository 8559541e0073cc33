"""An itemset is a boolean for each item (the paper's encoding vector), and is stored 32 items to a word."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gpuevo.bitmaps.packing import pack, unpack
from gpuevo.engine.sizes import ceil_div


class Worth(NamedTuple):
    """What a fitness function is given. It steers the search; what is reported is still decided by utility."""

    utility: jax.Array  # float32, in units of the last decimal
    support: jax.Array
    size: jax.Array


def packed(members: jax.Array) -> jax.Array:
    return pack(jnp.pad(members, [(0, 0)] * (members.ndim - 1) + [(0, -members.shape[-1] % 32)]))


def unpacked(words: jax.Array, width: int) -> jax.Array:
    return unpack(words)[..., :width]


def members_on_host(words: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return each packed itemset's length, and their items end to end."""
    words = np.ascontiguousarray(words, "<u4")
    step = max(2**19 // words.shape[1], 1)
    bits = (
        np.unpackbits(words[at : at + step].view(np.uint8), axis=1, bitorder="little")
        for at in range(0, len(words), step)
    )
    items = [(np.flatnonzero(piece.view(bool)) % piece.shape[1]).astype(np.int32) for piece in bits]
    return np.bitwise_count(words).sum(axis=1, dtype=np.int32), np.concatenate([np.empty(0, np.int32), *items])


def packed_on_host(lengths: np.ndarray, items: np.ndarray, width: int) -> np.ndarray:
    """The inverse of `members_on_host`."""
    words = np.zeros((len(lengths), ceil_div(width, 32)), np.uint32)
    np.add.at(
        words, (np.repeat(np.arange(len(lengths)), lengths), items >> 5), np.uint32(1) << (items & 31).astype(np.uint32)
    )
    return words


def distinct_rows(words: np.ndarray) -> np.ndarray:
    """Return where each different one of the packed itemsets first stands."""
    return np.unique(np.ascontiguousarray(words).view(f"V{4 * words.shape[1]}").ravel(), return_index=True)[1]
