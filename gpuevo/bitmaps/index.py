"""Building `Rows`: one bitmap for each candidate test, a batch of blocks at a time."""

import collections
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
from gpuevo.tables.pieces import in_threads

BATCH_CELLS = 2**26  # rows x columns that are sent to the device at once, on a large table
MIN_BATCHES = 16  # so that one batch's codes are a small part of the memory
BATCH_WORDS = 2**21  # of the index, worked out at once


class CodedRows(NamedTuple):
    """Coded rows in the order of their positions."""

    codes: np.ndarray  # (columns, rows), uint16
    origin: np.ndarray  # (rows,): the table's row, or -1 for padding

    def cut(self, start: int, stop: int | None) -> "CodedRows":
        return CodedRows(self.codes[:, start:stop], self.origin[start:stop])

    def joined(self, other: "CodedRows") -> "CodedRows":
        return CodedRows(np.hstack([self.codes, other.codes]), np.hstack([self.origin, other.origin]))

    def padded(self, length: int) -> "CodedRows":
        extra = (0, length - len(self.origin))
        return CodedRows(np.pad(self.codes, ((0, 0), extra)), np.pad(self.origin, extra, constant_values=-1))


class ShardShape(NamedTuple):
    """One device's shard of the rows: so many batches, of so many blocks, of so many words."""

    batches: int
    blocks: int
    words: int

    @property
    def positions(self) -> int:
        return 32 * self.batches * self.blocks * self.words


class _Run(NamedTuple):
    """Whole blocks of one class, and their place in a batch."""

    positions: slice
    label: int
    rows: CodedRows


def shard_shape(blocks: int, words: int, columns: int) -> ShardShape:
    """Return the shape of a shard that holds at least so many `blocks`."""
    batches = min(max(MIN_BATCHES, 32 * blocks * words * columns // BATCH_CELLS), blocks)
    each = ceil_div(blocks, batches)
    return ShardShape(ceil_div(blocks, each), each, words)


def whole_blocks(pieces: Iterable[list[CodedRows]], length: int) -> Iterator[tuple[int, CodedRows]]:
    """Yield runs of whole blocks of `length` rows, each with its class, from pieces that hold a run of each class."""
    waiting: dict[int, CodedRows] = {}
    for piece in pieces:
        for label, coded in enumerate(piece):
            if label in waiting:
                room = length - len(waiting[label].origin)
                first = waiting.pop(label).joined(coded.cut(0, room))
                if len(first.origin) == length:
                    yield label, first
                coded = coded.cut(room, None) if len(first.origin) == length else first
            if whole := len(coded.origin) // length * length:
                yield label, coded.cut(0, whole)
            if whole < len(coded.origin):
                waiting[label] = CodedRows(*(part.copy() for part in coded.cut(whole, None)))
    for label, coded in waiting.items():
        yield label, coded.padded(length)


def in_batches(
    blocks_by_class: Iterable[tuple[int, CodedRows]], shape: ShardShape, columns: int
) -> Iterator[tuple[CodedRows, np.ndarray]]:
    """Yield batches of `shape.blocks` blocks with their classes. The last is filled up with empty blocks."""
    size, filled = 32 * shape.words * shape.blocks, 0
    runs: list[_Run] = []
    for label, coded in blocks_by_class:
        while len(coded.origin):
            taken = min(len(coded.origin), size - filled)
            runs.append(_Run(slice(filled, filled + taken), label, coded.cut(0, taken)))
            coded, filled = coded.cut(taken, None), (filled + taken) % size
            if not filled:
                yield _batch_of(runs, shape, columns)
                runs = []
    if runs:
        yield _batch_of(runs, shape, columns)


def _batch_of(runs: list[_Run], shape: ShardShape, columns: int) -> tuple[CodedRows, np.ndarray]:
    length = 32 * shape.words
    size, classes = length * shape.blocks, np.zeros(shape.blocks, np.int32)
    batch = CodedRows(np.zeros((columns, size), np.uint16), np.empty(size, np.int32))
    batch.origin[runs[-1].positions.stop :] = -1

    def copy(run: _Run) -> None:
        batch.codes[: len(run.rows.codes), run.positions], batch.origin[run.positions] = run.rows
        classes[run.positions.start // length : run.positions.stop // length] = run.label

    collections.deque(in_threads(copy, runs, size / len(runs)), 0)
    return batch, classes


def build_rows(
    batches: Iterator[tuple[CodedRows, np.ndarray]], shape: ShardShape, specs: np.ndarray, used: int, device: Any
) -> Rows:
    """Return one device's rows, from as many of `batches` as it holds. `specs` describes the tests."""
    sharding = device and jax.sharding.make_single_device_sharding(device)
    rows = jax.jit(empty_rows, static_argnums=(0, 1), out_shardings=sharding)(shape, specs.shape[1])
    sets = bool(specs[3].any())
    on_device = jax.device_put((specs, np.int32(used)), device)
    for number, batch in zip(range(shape.batches), batches, strict=False):
        # Waiting for the batch before keeps a second from piling up on the device, and the host works meanwhile.
        rows = _write_batch(
            jax.block_until_ready(rows), *jax.device_put(batch, device), np.int32(number), *on_device, sets=sets
        )
    return jax.block_until_ready(rows)


def empty_rows(shape: ShardShape, tests: int) -> Rows:
    """Return a shard in which every position is padding."""
    words = shape.positions // 32
    classes, origin = jnp.zeros(shape.batches * shape.blocks, jnp.int32), jnp.full(shape.positions, -1, jnp.int32)
    return Rows(jnp.zeros((tests, words), jnp.uint32), jnp.zeros(words, jnp.uint32), classes, origin)


@functools.partial(jax.jit, donate_argnums=0, static_argnames="sets")
def _write_batch(
    rows: Rows, coded: CodedRows, classes: Any, number: jax.Array, specs: jax.Array, used: jax.Array, sets: bool
) -> Rows:
    """Return `rows` with batch `number` in place: the bitmaps of the first `used` tests, a few at a time."""
    tests, words = specs.shape[1], len(coded.origin) // 32
    group = max(1, min(BATCH_WORDS // words, tests // 64))
    # As (column, bit, word), packing a word reads 32 contiguous streams.
    codes = jnp.asarray(coded.codes).reshape(-1, words, 32).swapaxes(1, 2)

    def fill(step: jax.Array, index: jax.Array) -> jax.Array:
        column, low, high, mask = lax.dynamic_slice_in_dim(specs, step * group, group, axis=1)[..., None]
        bitmaps = jnp.zeros((group, words), jnp.uint32)
        for bit in range(32):
            code = codes[column[:, 0], bit].astype(jnp.uint32)
            passes = (code - low <= high - low).astype(jnp.uint32)  # a code under `low` wraps around
            if sets:
                passes |= (mask >> jnp.minimum(code, 31)) & 1
            bitmaps |= passes << bit
        return lax.dynamic_update_slice(index, bitmaps, (step * group, number * words))

    def put(whole: jax.Array, part: Any) -> jax.Array:
        return lax.dynamic_update_slice_in_dim(whole, part, number * len(part), axis=0)

    index = lax.fori_loop(0, ceil_div(used, group), fill, rows.index)
    valid = put(rows.valid, pack(jnp.asarray(coded.origin) >= 0))
    return Rows(index, valid, put(rows.block_class, classes), put(rows.origin, coded.origin))
