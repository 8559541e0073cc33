"""Laying a panel out on the devices. A series is never split, and windows are computed once, there."""

import functools
import itertools
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh

from gpuevo.engine.hosts import gather_from_hosts, host_number, spans_hosts
from gpuevo.engine.sharding import from_shards, local_devices, replicate
from gpuevo.engine.sizes import ceil_div, power_of_two, power_of_two_below, round_up
from gpuevo.patterns.device.series import GROUPS, PERIODS, TILE, Rows, Sample, Series, eligible_statistics
from gpuevo.patterns.language import WINDOWS
from gpuevo.patterns.panel import Panel
from gpuevo.patterns.schema import Schema
from gpuevo.patterns.windows import window_summaries

CELL_LENGTHS = (8, 128)  # the fewest and the most positions in a cell
TARGET_CELLS = 200_000  # beyond so many, cells grow longer than twice the horizon
MIN_SAMPLE, MAX_SAMPLE = 1024, 8192  # rows
LEAD_ALIGNMENT = 32  # floats, so that an unlagged column starts on a cache line of a GPU
SIZE_STEPS = 64  # a shard's length is rounded up to this fraction of a power of two, so that panels share programs


class Layout(NamedTuple):
    """Sizes that all processes agree on, and the positions of this one's series."""

    cell: int  # positions
    period: int  # dates
    lead: int  # positions of padding before the first series, for its lags
    day: np.ndarray  # each row's index in the calendar of all processes
    offsets: np.ndarray  # each series' first position within its span
    spans: np.ndarray  # each series' positions, padding included
    first_row: int
    first_series: int
    rows: int  # in all processes


def plan_layout(panel: Panel, horizon: int, max_lag: int, mesh: Mesh | None) -> Layout:
    """Choose cells and periods. Series that share their dates get cells that share them too."""
    calendars, rows, series = zip(*gather_from_hosts(mesh, (panel.calendar, len(panel), len(panel.names))), strict=True)
    calendar, host = np.unique(np.concatenate(calendars)), host_number(mesh)
    cell = power_of_two_below(int(np.clip(max(2 * horizon, sum(rows) / TARGET_CELLS), *CELL_LENGTHS)))
    period = round_up(max(2 * horizon, ceil_div(len(calendar), PERIODS)), cell)
    day = np.searchsorted(calendar, panel.calendar).astype(np.int32)[panel.day]
    offsets = day[panel.starts[:-1]] % cell
    spans = ceil_div(offsets + np.diff(panel.starts) + max_lag, cell) * cell
    lead = round_up(max_lag + 1, LEAD_ALIGNMENT)
    return Layout(cell, period, lead, day, offsets, spans, sum(rows[:host]), sum(series[:host]), sum(rows))


def sample_size(eligible: int) -> int:
    """Return the size of the sample: a power of two, so that panels share programs."""
    return min(power_of_two(eligible, MIN_SAMPLE), MAX_SAMPLE)


def build_series(
    panel: Panel,
    outcomes: np.ndarray,
    ranks: Sequence[np.ndarray],
    schema: Schema,
    layout: Layout,
    budget: int,
    mesh: Mesh | None,
) -> Series:
    """Put `panel` on the devices, with each row's outcome, or NaN where it is not eligible.

    `ranks` has each further column of the device: its values, `(rows,)`, or those of all its views.
    """
    outcomes = schema.question.sign * outcomes
    eligible = np.flatnonzero(~np.isnan(outcomes))
    local = len(eligible), outcomes[eligible].sum(), outcomes[eligible].min(initial=0)
    counts, totals, minima = zip(*gather_from_hosts(mesh, local), strict=True)
    centre = np.float32(sum(totals) / sum(counts))
    centred = (outcomes - centre).astype(np.float32)

    size = sample_size(sum(counts))
    slots, sampled = _draw_sample(eligible, counts, size, mesh)
    sampled_values = np.empty((schema.width, schema.views, schema.max_lag + 1, len(slots)), np.float32)

    # Each device takes whole series, with about as many positions as the others.
    ends = np.append(0, layout.spans.cumsum())
    quotas = np.linspace(0, ends[-1], len(local_devices(mesh)) + 1)
    bounds = np.searchsorted((ends[:-1] + ends[1:]) / 2, quotas)
    needed = max(gather_from_hosts(mesh, int(np.diff(ends[bounds]).max())))
    positions = round_up(needed, max(TILE, power_of_two(needed) // SIZE_STEPS))

    def shard(number: int, device: Any) -> Rows:
        first, last = bounds[number : number + 2]
        rows = slice(panel.starts[first], panel.starts[last])
        row_positions = (ends[:-1] + layout.offsets - ends[first])[panel.series[rows]] + panel.age[rows]

        def scatter(values: np.ndarray, padding: Any, dtype: type, lead: int = 0) -> np.ndarray:
            padded: np.ndarray = np.full((*values.shape[:-1], lead + positions), padding, dtype)
            for line, source in zip(np.atleast_2d(padded), np.atleast_2d(values), strict=True):
                line[lead:][row_positions] = source[rows]
            return padded

        in_shard = np.flatnonzero((sampled >= rows.start) & (sampled < rows.stop))
        lagged = layout.lead + row_positions[sampled[in_shard] - rows.start] - np.arange(schema.max_lag + 1)[:, None]
        given = (
            scatter(panel.age, -1, np.int32, layout.lead),
            np.pad(lagged, ((0, 0), (0, size - len(in_shard)))).astype(np.int32),
        )
        age, lagged = jax.device_put(given, device)
        table = jnp.zeros((schema.width * schema.views, len(age)), jnp.float32, device=device)
        for column, values in enumerate(itertools.chain(map(panel.column, schema.columns), ranks)):
            with np.errstate(over="ignore"):
                padded = jax.device_put(scatter(values, np.nan, np.float32, layout.lead), device)
            table, views = _write_views(table, np.int32(column), padded, age, lagged, schema.windows)
            filled = slice(None) if len(in_shard) == len(slots) else in_shard  # a slice copies faster
            sampled_values[column][..., filled] = np.asarray(views)[..., : len(in_shard)]

        def per_cell(values: np.ndarray) -> np.ndarray:
            """Return the value in the middle of each cell, or its highest if the middle is padding."""
            padded = scatter(values, -1, np.int32).reshape(-1, layout.cell)
            middle = padded[:, layout.cell // 2]
            return np.maximum(np.where(middle < 0, padded.max(axis=1), middle), 0)

        clusters = (
            per_cell(layout.day) // layout.period,
            PERIODS + (per_cell(panel.series) + layout.first_series) % GROUPS,
        )
        arrays: Any = scatter(centred, np.nan, np.float32), scatter(layout.first_row + panel.origin, -1, np.int32)
        return Rows(table, *arrays, np.stack(clusters))  # type: ignore[call-arg]

    rows = from_shards(mesh, shard)
    by_feature = sampled_values.reshape(schema.width * schema.views, schema.max_lag + 1, -1)
    local_sample = by_feature, centred[sampled], layout.first_row + panel.origin[sampled]
    replicated = {
        "sample": _gather_sample(slots, local_sample, size, mesh),
        "units": np.array(list(map(schema.unit, range(schema.width))), np.int32),
        "kinds": np.array(schema.kinds, np.int32) if any(schema.kinds) else None,
        "centre": centre,
        "cost": np.float32(schema.question.cost),
        "worst": np.float32(min(minima) - schema.question.cost * (min(minima) < 0)),
        "budget": np.float32(budget),
        "length": np.int32(layout.rows),
        "signature": np.uint32(schema.signature),
        "checksum": np.uint32(sum(gather_from_hosts(mesh, _checksum(panel, schema))) % 2**32),
    }
    is_event = schema.question.measure == "event"
    # That machines all fail late is no reason to doubt a warning.
    static = {"mesh": mesh, "is_event": is_event, "by_period": not schema.question.counts_ages(panel)}
    return Series(rows=rows, **static, **replicate(replicated, mesh), **eligible_statistics(rows, mesh))  # type: ignore[arg-type]


def _draw_sample(
    eligible: np.ndarray, counts: Sequence[int], size: int, mesh: Mesh | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the slots of the sample that this process fills, and the rows that fill them.

    Rows are drawn by their rank among the eligible rows of all processes, so the sample does not depend on the mesh.
    """
    ranks = np.random.default_rng(0).choice(sum(counts), min(size, sum(counts)), replace=False)
    ranks -= sum(counts[: host_number(mesh)])
    slots = np.flatnonzero((ranks >= 0) & (ranks < len(eligible)))
    return slots, eligible[ranks[slots]]


def _gather_sample(slots: np.ndarray, local: Sequence[np.ndarray], size: int, mesh: Mesh | None) -> Sample:
    """Return the whole sample, from each process's `slots` and its `local` values of the fields of `Sample`."""
    if len(slots) == size and not spans_hosts(mesh):
        return Sample(local[0], local[1].astype(np.float32), local[2].astype(np.int32))  # type: ignore[arg-type]
    values = np.full((*local[0].shape[:-1], size), np.nan, np.float32)
    fields: Any = values, np.full(size, np.nan, np.float32), np.full(size, -1, np.int32)
    for host_slots, host_fields in gather_from_hosts(mesh, (slots, local)):
        for whole, part in zip(fields, host_fields, strict=True):
            whole[..., host_slots] = part
    return Sample(*fields)


def _checksum(panel: Panel, schema: Schema) -> int:
    # NaN has many bit patterns, so one number stands in for them all.
    return sum(
        zlib.crc32(np.where(np.isnan(values := panel.column(name)), np.pi, values).data) for name in schema.columns
    )


@functools.partial(jax.jit, donate_argnums=0, static_argnames="windows")
def _write_views(
    table: jax.Array, column: jax.Array, values: jax.Array, age: jax.Array, sampled: jax.Array, windows: tuple[int, ...]
) -> tuple[jax.Array, jax.Array]:
    """Write a padded column and its windows, or its given views, into `table`. Also return them where `sampled`."""
    stacked = values if values.ndim == 2 else _with_windows(values, age, windows)
    stacked = jnp.where(jnp.isfinite(stacked), stacked, jnp.nan)  # what float32 cannot hold counts as missing
    return lax.dynamic_update_slice_in_dim(table, stacked, column * len(stacked), axis=0), stacked[:, sampled]


def _with_windows(values: jax.Array, age: jax.Array, windows: tuple[int, ...]) -> jax.Array:
    # Without the barrier XLA recomputes each step of the doubling for both of its uses.
    summaries = list(zip(window_summaries(values, windows, lax.optimization_barrier), windows, strict=True))
    views = (
        jnp.where(age >= rows - 1, each.of_kind(kind, rows), jnp.nan) for kind in WINDOWS for each, rows in summaries
    )
    return jnp.stack([values, *views])
