"""Building `Rows`: one bitmap for each candidate test, a batch of blocks at a time."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gpuevo.bitmaps.packing import pack
from gpuevo.bitmaps.table import Rows
from gpuevo.engine.sizes import ceil_div

BATCH_CELLS = 2**26  # rows x columns that are sent to the device at once, on a large table
FEWEST_BATCHES = 16
BATCH_WORDS = 2**21  # of the index, worked out at once


class Run(NamedTuple):
    """Coded rows in the order of their positions."""

    codes: np.ndarray  # (columns, rows), uint16
    origin: np.ndarray  # (rows,): the table's row, or -1 for padding

    def cut(self, start: int, stop: int | None) -> "Run":
        return Run(self.codes[:, start:stop], self.origin[start:stop])


class Shape(NamedTuple):
    """One device's share of the rows: so many batches, of so many blocks, of so many words."""

    batches: int
    blocks: int
    words: int

    @property
    def positions(self) -> int:
        return 32 * self.batches * self.blocks * self.words


def share_shape(blocks: int, words: int, columns: int) -> Shape:
    """Return the shape of a share that holds at least so many `blocks`."""
    batches = min(max(FEWEST_BATCHES, 32 * blocks * words * columns // BATCH_CELLS), blocks)
    each = ceil_div(blocks, batches)
    return Shape(ceil_div(blocks, each), each, words)


def whole_blocks(pieces: Iterable[list[Run]], length: int) -> Iterator[tuple[int, Run]]:
    """Yield runs of whole blocks of `length` rows, each with its class, from pieces that hold a run of each class."""
    waiting: dict[int, Run] = {}
    for piece in pieces:
        for label, run in enumerate(piece):
            if label in waiting:
                room = length - len(waiting[label].origin)
                first = Run(
                    *(
                        np.concatenate(parts, axis=-1)
                        for parts in zip(waiting.pop(label), run.cut(0, room), strict=True)
                    )
                )
                if len(first.origin) == length:
                    yield label, first
                run = run.cut(room, None) if len(first.origin) == length else first
            if whole := len(run.origin) // length * length:
                yield label, run.cut(0, whole)
            if whole < len(run.origin):
                waiting[label] = Run(*(part.copy() for part in run.cut(whole, None)))
    for label, run in waiting.items():
        missing = length - len(run.origin)
        yield (
            label,
            Run(np.pad(run.codes, ((0, 0), (0, missing))), np.pad(run.origin, (0, missing), constant_values=-1)),
        )


def in_batches(runs: Iterable[tuple[int, Run]], shape: Shape, columns: int) -> Iterator[tuple[Run, np.ndarray]]:
    """Yield batches of `shape.blocks` blocks with their classes. The last is filled up with empty blocks."""
    length, filled = 32 * shape.words, 0
    size = length * shape.blocks
    for label, run in runs:
        while len(run.origin):
            if not filled:
                batch = Run(np.zeros((columns, size), np.uint16), np.full(size, -1, np.int32))
                classes = np.zeros(shape.blocks, np.int32)
            taken = min(len(run.origin), size - filled)
            batch.codes[: len(run.codes), filled : filled + taken], batch.origin[filled : filled + taken] = run.cut(
                0, taken
            )
            classes[filled // length : (filled + taken) // length] = label
            run, filled = run.cut(taken, None), (filled + taken) % size
            if not filled:
                yield batch, classes
    if filled:
        yield batch, classes


def build_rows(
    batches: Iterator[tuple[Run, np.ndarray]], shape: Shape, specs: np.ndarray, used: int, device: Any
) -> Rows:
    """Return one device's rows, from as many of `batches` as it holds. `specs` describes the tests."""
    rows = jax.jit(_empty, static_argnums=(0, 1), out_shardings=device and jax.sharding.SingleDeviceSharding(device))(
        shape, specs.shape[1]
    )
    sets = bool(specs[3].any())
    on_device = jax.device_put((specs, np.int32(used)), device)
    for number, batch in zip(range(shape.batches), batches, strict=False):
        # Waiting for the batch before keeps a second from piling up on the device, and the host works meanwhile.
        rows = _written(
            jax.block_until_ready(rows), *jax.device_put(batch, device), np.int32(number), *on_device, sets=sets
        )
    return jax.block_until_ready(rows)


def _empty(shape: Shape, tests: int) -> Rows:
    words = shape.positions // 32
    classes, origin = jnp.zeros(shape.batches * shape.blocks, jnp.int32), jnp.full(shape.positions, -1, jnp.int32)
    return Rows(jnp.zeros((tests, words), jnp.uint32), jnp.zeros(words, jnp.uint32), classes, origin)


@functools.partial(jax.jit, donate_argnums=0, static_argnames="sets")
def _written(
    rows: Rows, run: Run, classes: Any, number: jax.Array, specs: jax.Array, used: jax.Array, sets: bool
) -> Rows:
    """Return `rows` with batch `number` in place: the bitmaps of the first `used` tests, a few at a time."""
    tests, words = specs.shape[1], len(run.origin) // 32
    some = max(1, min(BATCH_WORDS // words, tests // 64))
    # As (column, bit, word), packing a word reads 32 contiguous streams.
    codes = jnp.asarray(run.codes).reshape(-1, words, 32).swapaxes(1, 2)

    def fill(turn: jax.Array, index: jax.Array) -> jax.Array:
        column, low, high, mask = lax.dynamic_slice_in_dim(specs, turn * some, some, axis=1)[..., None]
        bitmaps = jnp.zeros((some, words), jnp.uint32)
        for bit in range(32):
            code = codes[column[:, 0], bit].astype(jnp.uint32)
            passes = (code - low <= high - low).astype(jnp.uint32)  # a code under `low` wraps around
            if sets:
                passes |= (mask >> jnp.minimum(code, 31)) & 1
            bitmaps |= passes << bit
        return lax.dynamic_update_slice(index, bitmaps, (turn * some, number * words))

    def put(whole: jax.Array, part: Any) -> jax.Array:
        return lax.dynamic_update_slice_in_dim(whole, part, number * len(part), axis=0)

    index = lax.fori_loop(0, ceil_div(used, some), fill, rows.index)
    valid = put(rows.valid, pack(jnp.asarray(run.origin) >= 0))
    return Rows(index, valid, put(rows.block_class, classes), put(rows.origin, run.origin))
