"""A prepared table on the device."""

import dataclasses
import zlib
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from gpuevo.bitmaps.packing import pack, popcount, unpack
from gpuevo.engine.evolve import checked_mask
from gpuevo.engine.fitness import rounded_product
from gpuevo.engine.fusion import fused_sum, fused_sums
from gpuevo.engine.precision import traced_in_32_bits
from gpuevo.engine.random import mix_bits
from gpuevo.engine.sharding import on_each_device, rows_spec, sum_over_devices
from gpuevo.tables.columns import GRID
from gpuevo.tables.targets import STATISTICS, WEIGHT

LONG_BLOCK, FEW_COLUMNS = 128, 8  # words, and columns of the counts: where a CPU changes its way of counting

Target = Literal["classes", "weighted classes", "number"]
OnShapes = Callable[["Table"], object]  # is given a table before its rows are in it


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Rows:
    """Rows in class-padded blocks. On a mesh, the last axis of each array is split between the devices."""

    index: jax.Array  # (tests, words): the rows that pass each test
    valid: jax.Array  # (words,): the positions that hold a row of the current subset
    block_class: jax.Array  # (blocks,)
    origin: jax.Array  # (32 * words,): the table's row at each position, or -1
    block_sums: jax.Array | None = None  # (columns, blocks): what a row adds to the counts; see `quantizing`

    @property
    def word_class(self) -> jax.Array:
        return jnp.repeat(self.block_class, len(self.valid) // len(self.block_class))

    def counts(self, cover: jax.Array, columns: int) -> jax.Array:
        """Return the counts, `(..., columns)`, of the rows in bitmaps of shape `(..., words)`."""
        return cover_totals(cover, self.block_class, self.block_sums, columns)

    def of_words(self, by_class: jax.Array) -> jax.Array:
        """Return, `(..., words)`, the value of each word's class, from `(..., classes)`."""
        return jnp.repeat(by_class[..., self.block_class], len(self.valid) // len(self.block_class), axis=-1)


class Tests(NamedTuple):
    """The candidate tests. A column's are numbered in a row, and neighbours pass nearly the same rows."""

    columns: jax.Array  # (): how many columns have tests
    first: jax.Array  # (padded columns + 1,): each column's first test
    column: jax.Array  # (tests,)
    boundaries: jax.Array  # (tests,): the tests that lie between classes, then padding
    boundaries_before: jax.Array  # (tests + 1,): how many of those have a lower number
    grid_steps: jax.Array  # (tests,): how often a test stands in `grid`, which is too large to keep on wide tables
    grid_sign: jax.Array  # (padded columns,): 1 for an ordered column, -1 for an unordered one, 0 for padding
    listed: jax.Array  # (tests,): the categories that a test lists after its first

    @property
    def grid(self) -> jax.Array:
        """The tests at even steps over each column's range, `(padded columns, GRID)`; negative if it is unordered."""
        ends = jnp.cumsum(self.grid_steps, dtype=jnp.int32)
        cells = jnp.arange(len(self.grid_sign) * GRID, dtype=jnp.int32).reshape(-1, GRID)
        return jnp.searchsorted(ends, cells, "right") * self.grid_sign[:, None]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Table:
    """What `trees.prepare` and `rules.prepare` return as `data`: arrays only.

    Algorithms reach the rows through `counting.count`, which sees all of them, and through `sampling`, which
    sees a bounded sample that every device holds whole. A small table is its own sample.

    Counts have a column for each class. With weights or a numeric target they have the columns that `quantizing`
    describes, and so do `class_rows` and `class_weight`.
    """

    rows: Rows
    sampled: Rows | None  # `None` where it would equal `rows`
    entries: jax.Array  # (padded columns, sampled positions): see `NumericColumn.entries`
    tests: Tests
    class_rows: jax.Array  # (padded classes,): rows of each class in the current subset
    class_weight: jax.Array  # (padded classes,)
    sampled_class_weight: jax.Array  # (padded classes,): the weight that one sampled row stands for
    budget: jax.Array  # (): the memory budget, as float32
    length: jax.Array  # (): rows in the table as it was prepared
    signature: jax.Array  # (): the schema's
    checksum: jax.Array  # (): of every row's number, class and codes
    mesh: Mesh | None = dataclasses.field(metadata={"static": True})
    huge: bool = dataclasses.field(metadata={"static": True})  # counting costs more than all else in a generation
    target: Target = dataclasses.field(default="classes", metadata={"static": True})
    accelerated: bool = dataclasses.field(default=False, metadata={"static": True})  # whether it is not on a CPU
    negative: Any = False  # (): whether a numeric target is anywhere below zero
    outputs: int | None = dataclasses.field(default=None, metadata={"static": True})  # a scorecard's scores for a row

    @property
    def sample(self) -> Rows:
        return self.rows if self.sampled is None else self.sampled

    @property
    def classes(self) -> int:
        """The number of classes, with the padding; a padded class has no rows."""
        return len(self.class_rows)

    @property
    def total_weight(self) -> jax.Array:
        weights = self.class_rows * self.class_weight
        return jnp.maximum(weights[WEIGHT] if self.target == "number" else weights.sum(), jnp.finfo(jnp.float32).tiny)

    def rows_in(self, counts: jax.Array) -> jax.Array:
        """Return how many rows lie behind counts of shape `(..., classes)`."""
        return counts[..., 0 if self.target == "classes" else self._statistics :].sum(axis=-1)

    def statistics(self, counts: jax.Array) -> jax.Array:
        """Return the weighted sums that an objective reads, from counts of shape `(..., classes)`."""
        return rounded_product(counts[..., : self._statistics], self.class_weight[: self._statistics])

    def word_statistics(self) -> jax.Array:
        """Return, `(k, words)`, the statistics that one row of each word of the sample stands for."""
        sample = self.sample
        if sample.block_sums is None:
            return jnp.where(
                sample.word_class == jnp.arange(self.classes)[:, None], self.sampled_class_weight[:, None], 0
            )
        return jnp.repeat(self.statistics(sample.block_sums.T).T, len(sample.valid) // len(sample.block_class), axis=1)

    def sample_counts(self, cover: jax.Array) -> jax.Array:
        """Estimate the table's counts from bitmaps, `(..., words)`, of sampled rows. A small table's are exact."""
        return self.from_sample(self.sample.counts(cover, self.classes))

    def from_sample(self, counts: jax.Array) -> jax.Array:
        """Scale counts of the sample up to the table."""
        if self.sampled is None or self.target != "classes":  # a sampled row's sums stand for others' already
            return counts
        expansion = self.class_rows / jnp.maximum(self.sample.counts(self.sample.valid, self.classes), 1)
        return jnp.round(counts * expansion).astype(jnp.int32)

    @property
    def expected_conjunctions(self) -> int:
        """About how many leaves a generation of trees counts."""
        return 128 if self.huge else 4096

    @property
    def _statistics(self) -> int:
        return {"classes": self.classes, "weighted classes": self.classes // 2, "number": STATISTICS}[self.target]

    def estimate(self) -> "Table":
        """Return the sample as a table, weighted so that shares of it estimate shares of this one."""
        class_rows = self.sample.counts(self.sample.valid, self.classes)
        return dataclasses.replace(
            self, rows=self.sample, class_rows=class_rows, class_weight=self.sampled_class_weight, mesh=None, huge=False
        )

    def fingerprint(self) -> list[int]:
        """Return checksums by which a checkpoint knows its data, whatever the mesh."""
        weights = zlib.crc32(np.asarray(self.class_weight).tobytes())
        return [int(self.signature), int(self.checksum), weights, int(_valid_checksum(self.rows, self.mesh))]

    @traced_in_32_bits
    def subset(self, mask: Any) -> "Table":
        """Return the table with only the rows where `mask` is true."""
        mask = checked_mask(mask, self.length)
        # Under `jit` the length cannot be checked above; a wrong one then makes every fitness and score NaN.
        weight = jnp.where(self.length == len(mask), self.class_weight, jnp.nan)
        if isinstance(mask, np.ndarray):  # so that its length is no part of a program's shapes
            mask = np.pad(mask, (0, max(len(self.rows.origin) - len(mask), 0)))
        valid, class_rows = _keep(self.rows, mask, self.classes, self.mesh)
        sampled = self.sampled
        if sampled is not None:
            sampled = dataclasses.replace(sampled, valid=_keep(sampled, mask, self.classes, None)[0])
        rows = dataclasses.replace(self.rows, valid=valid)
        return dataclasses.replace(self, rows=rows, sampled=sampled, class_rows=class_rows, class_weight=weight)


def cover_totals(cover: jax.Array, block_class: jax.Array, block_sums: jax.Array | None, columns: int) -> jax.Array:
    """Return the counts, `(..., columns)`, of the rows in bitmaps of shape `(..., words)`."""
    sums = (block_class == jnp.arange(columns)[:, None]).astype(jnp.int32) if block_sums is None else block_sums
    block = cover.shape[-1] // len(block_class)

    def by_block(cover: jax.Array) -> jax.Array:
        return popcount(cover).reshape(*cover.shape[:-1], -1, block)

    def on_cpu(cover: jax.Array, sums: jax.Array) -> jax.Array:
        """A CPU vectorises only long sums, and multiplies integer matrices far faster than it reduces them."""
        if block >= LONG_BLOCK:
            return fused_sum(by_block(cover)) @ sums.T
        if columns > FEW_COLUMNS:
            return by_block(cover).sum(axis=-1) @ sums.T
        by_word = lax.optimization_barrier(jnp.repeat(sums, block, axis=1))
        return jnp.stack(fused_sums(*(popcount(cover) * each for each in by_word)), axis=-1)

    return lax.platform_dependent(
        cover, sums, cpu=on_cpu, default=lambda cover, sums: (by_block(cover).sum(axis=-1)[..., None, :] * sums).sum(-1)
    )


def class_counts(cover: jax.Array, block_class: jax.Array, classes: int) -> jax.Array:
    """Return the rows of each class, `(..., classes)`, in bitmaps of shape `(..., words)`, whatever their weights."""
    return cover_totals(cover, block_class, None, classes)


@jax.jit(static_argnums=(2, 3))
def _keep(rows: Rows, mask: jax.Array, classes: int, mesh: Mesh | None) -> tuple[jax.Array, jax.Array]:
    """Return the new validity mask and class counts; not a whole `Rows`, or `jit` would copy the index."""

    def narrow(valid: jax.Array, origin: jax.Array, mask: jax.Array) -> jax.Array:
        return valid & pack(mask.at[origin].get(mode="fill", fill_value=False))

    inputs = (rows_spec(1), rows_spec(1), PartitionSpec())
    valid = on_each_device(narrow, mesh, inputs, rows_spec(1))(rows.valid, rows.origin, mask)
    return valid, rows.counts(valid, classes)


@jax.jit(static_argnums=1)
def _valid_checksum(rows: Rows, mesh: Mesh | None) -> jax.Array:
    return sum_over_devices(
        lambda own: mix_bits(own.origin.astype(jnp.uint32) + 1).sum(where=unpack(own.valid)), mesh, rows
    )


def require_table(data: Any, *targets: Target) -> None:
    """Refuse anything but a prepared table, and name the usual mistake. With `targets`, it must have one of those."""
    if not isinstance(data, Table):
        raise ValueError(f"data must be the first of the two things that prepare returns, not a {type(data).__name__}")
    if targets and data.target not in targets:
        given = "a numeric target" if data.target == "number" else "sample_weight"
        raise ValueError(f"this algorithm cannot use a table that was prepared with {given}")
