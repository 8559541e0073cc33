"""A prepared panel on the device: padded series, column by column (the paper's Figure 3)."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from gpuevo.engine.evolve import checked_mask
from gpuevo.engine.random import mix_bits
from gpuevo.engine.sharding import on_each_device, rows_spec, sum_over_devices

PERIODS, GROUPS = 96, 32  # the stretches of time and the sets of series over which evidence should be spread


class Rows(NamedTuple):
    """One device's series, end to end with missing values between them, so that no lag reaches the next.

    Positions come in cells, each of one series and one period.
    """

    values: jax.Array  # (columns * views, lead + positions)
    outcome: jax.Array  # (positions,): signed so that higher is better, less the centre; NaN if not eligible
    origin: jax.Array  # (positions,): the panel's row, or -1
    clusters: jax.Array  # (2, cells): each cell's period, and `PERIODS` + its group

    def term(self, feature: jax.Array, lag: jax.Array, start: Any = 0, length: int | None = None) -> jax.Array:
        """Return a term's values at `length` positions from `start`, or at all. A lag is only an offset."""
        lead = self.values.shape[1] - len(self.outcome)
        corner = feature, lead + start - lag
        return lax.dynamic_slice(self.values, corner, (1, length or len(self.outcome)), allow_negative_indices=False)[0]


class Sample(NamedTuple):
    """Eligible rows in random order, which every device holds whole."""

    values: jax.Array  # (columns * views, max_lag + 1, sampled)
    outcome: jax.Array
    origin: jax.Array

    def term(self, feature: jax.Array, lag: jax.Array, length: int | None = None) -> jax.Array:
        """Return a term's values on the first `length` rows, or on all."""
        size = (1, 1, length or len(self.outcome))
        return lax.dynamic_slice(self.values, (feature, lag, 0), size, allow_negative_indices=False)[0, 0]


class Cells(NamedTuple):
    """Rows and their summed outcomes in each cell."""

    rows: jax.Array
    outcomes: jax.Array


class Totals(NamedTuple):
    """Rows and their summed outcomes in each period and then in each group, and the cells that hold any of them."""

    rows: jax.Array
    outcomes: jax.Array
    cells: jax.Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Series:
    """What `patterns.prepare` returns as `data`: arrays only."""

    rows: Rows
    sample: Sample
    eligible: Totals
    deviation: jax.Array  # (): the standard deviation of the eligible rows' outcomes
    contents: jax.Array  # (): a checksum of which rows are eligible, and of their outcomes
    units: jax.Array  # (columns,)
    centre: jax.Array  # (): what was taken from every outcome, so that float32 sums stay accurate
    cost: jax.Array
    worst: jax.Array  # (): no pattern's mean is lower, and it is not above 0
    budget: jax.Array  # (): the memory budget, as float32
    length: jax.Array  # (): rows in the panel
    signature: jax.Array
    checksum: jax.Array  # (): of the panel's values
    mesh: Mesh | None = dataclasses.field(metadata={"static": True})

    @property
    def columns(self) -> int:
        return len(self.units)

    @property
    def views(self) -> int:
        return len(self.sample.values) // self.columns

    @property
    def max_lag(self) -> int:
        return self.sample.values.shape[1] - 1

    def fingerprint(self) -> list[int]:
        """Return checksums by which a checkpoint knows its data, whatever the mesh."""
        return [int(self.signature), int(self.checksum), int(self.contents)]

    def subset(self, mask: Any) -> "Series":
        """Return the panel with only the rows where `mask` is true eligible. Lags still read the others."""
        mask = checked_mask(mask, self.length)

        def keep(outcome: jax.Array, origin: jax.Array, mask: jax.Array) -> jax.Array:
            return jnp.where(mask.at[origin].get(mode="clip"), outcome, jnp.nan)

        # Under `jit` the length cannot be checked above; a wrong one then leaves no row.
        mask &= self.length == len(mask)
        everywhere = on_each_device(keep, self.mesh, (rows_spec(1), rows_spec(1), PartitionSpec()), rows_spec(1))
        rows = self.rows._replace(outcome=everywhere(self.rows.outcome, self.rows.origin, mask))
        sample = self.sample._replace(outcome=keep(self.sample.outcome, self.sample.origin, mask))
        return dataclasses.replace(self, rows=rows, sample=sample, **survey(rows, self.mesh))


def by_cell(hit: jax.Array, outcome: jax.Array, cell: int) -> Cells:
    """Count and sum the outcomes where `hit`, `(..., positions)`, into `(..., cells)`."""
    hit &= ~jnp.isnan(outcome)
    parts = hit.astype(jnp.int32), jnp.where(hit, outcome, 0)
    return Cells(*(part.reshape(*hit.shape[:-1], -1, cell).sum(axis=-1) for part in parts))


def by_cluster(cells: Cells, rows: Rows) -> Totals:
    """Sum `(patterns, cells)` into `(patterns, PERIODS + GROUPS)`."""

    def scattered(part: jax.Array) -> jax.Array:
        periods, groups = (jax.ops.segment_sum(part.T, each, PERIODS + GROUPS) for each in rows.clusters)
        return (periods + groups).T

    def multiplied(part: jax.Array) -> jax.Array:
        # A GPU scatters slowly, and floats in no fixed order, where the same seed must give the same run.
        member = (rows.clusters[..., None] == jnp.arange(PERIODS + GROUPS)).any(axis=0)
        kind = jnp.float32 if part.dtype == jnp.float32 else jnp.bfloat16  # which holds a cell's count exactly
        summed = jnp.dot(
            part.astype(kind), member.astype(kind), precision="highest", preferred_element_type=jnp.float32
        )
        return summed.astype(part.dtype)

    counting = multiplied if len(rows.outcome) <= 2**24 else scattered  # beyond that, float32 counts inexactly
    counts = lax.platform_dependent(cells.rows, cpu=scattered, default=counting)
    outcomes = lax.platform_dependent(cells.outcomes, cpu=scattered, default=multiplied)
    return Totals(counts, outcomes, (cells.rows > 0).sum(axis=1))


@jax.jit(static_argnums=1)
def survey(rows: Rows, mesh: Mesh | None) -> dict[str, Any]:
    """Return the fields of `Series` that follow from its eligible rows."""

    def local(rows: Rows) -> tuple[Totals, jax.Array, jax.Array]:
        _, outcome, origin, clusters = rows
        known = ~jnp.isnan(outcome)
        totals = by_cluster(by_cell(known[None], outcome, len(outcome) // clusters.shape[1]), rows)
        words = mix_bits(lax.bitcast_convert_type(outcome, jnp.uint32) + mix_bits(origin.astype(jnp.uint32)))
        return Totals(*(part[0] for part in totals)), jnp.nansum(outcome**2), words.sum(where=known)

    eligible, squares, contents = sum_over_devices(local, mesh, rows)
    count = jnp.maximum(eligible.rows[:PERIODS].sum(), 1)
    variance = squares / count - jnp.square(eligible.outcomes[:PERIODS].sum() / count)
    return {"eligible": eligible, "deviation": jnp.sqrt(jnp.maximum(variance, 1e-30)), "contents": contents}


def require_series(data: Any) -> None:
    if not isinstance(data, Series):
        name = type(data).__name__
        raise ValueError(f"data must be the first of the two things that patterns.prepare returns, not a {name}")
