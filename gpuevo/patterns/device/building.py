"""Laying a panel out on the devices. A series is never split, and windows are worked out once, there."""

import functools
import zlib
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh

from gpuevo.engine.hosts import gather_from_hosts, host_number
from gpuevo.engine.sharding import from_shards, local_devices, replicate
from gpuevo.engine.sizes import ceil_div, power_of_two, round_up
from gpuevo.patterns.device.series import GROUPS, PERIODS, Rows, Sample, Series, survey
from gpuevo.patterns.language import WINDOWS
from gpuevo.patterns.panel import Panel
from gpuevo.patterns.schema import Schema
from gpuevo.patterns.windows import summaries

CELLS = (8, 128)  # the fewest and the most positions in a cell
USUAL_CELLS = 200_000  # beyond so many, cells grow longer than twice the horizon
FEWEST_POSITIONS = 4096
SAMPLED = (1024, 8192)


class Plan(NamedTuple):
    """Sizes that all processes agree on, and where this one's series stand."""

    cell: int
    period: int  # dates
    lead: int
    day: np.ndarray  # each row's place in the calendar of all processes
    offsets: np.ndarray  # each series' first position within its span
    spans: np.ndarray  # each series' positions, padding included
    first_row: int
    first_series: int
    rows: int  # in all processes


def plan(panel: Panel, horizon: int, max_lag: int, mesh: Mesh | None) -> Plan:
    """Choose cells and periods. Series that share their dates get cells that share them too."""
    calendars, rows, series = zip(*gather_from_hosts(mesh, (panel.calendar, len(panel), len(panel.names))), strict=True)
    calendar, host = np.unique(np.concatenate(calendars)), host_number(mesh)
    cell = power_of_two(int(np.clip(max(2 * horizon, sum(rows) / USUAL_CELLS), *CELLS)) + 1) // 2
    period = round_up(max(2 * horizon, ceil_div(len(calendar), PERIODS)), cell)
    day = np.searchsorted(calendar, panel.calendar).astype(np.int32)[panel.day]
    offsets = day[panel.starts[:-1]] % cell
    spans = ceil_div(offsets + np.diff(panel.starts) + max_lag, cell) * cell
    return Plan(
        cell, period, round_up(max_lag + 1, 32), day, offsets, spans, sum(rows[:host]), sum(series[:host]), sum(rows)
    )


def sample_size(eligible: int) -> int:
    return min(power_of_two(eligible, SAMPLED[0]), SAMPLED[1])


def build_series(
    panel: Panel, outcomes: np.ndarray, schema: Schema, where: Plan, budget: int, mesh: Mesh | None
) -> Series:
    """Put `panel` on the devices, with each row's outcome, or NaN where it is not eligible."""
    outcomes = schema.question.sign * outcomes
    known = np.flatnonzero(~np.isnan(outcomes))
    own = len(known), outcomes[known].sum(), outcomes[known].min(initial=0)
    counts, totals, lowest = zip(*gather_from_hosts(mesh, own), strict=True)
    centre = np.float32(sum(totals) / sum(counts))
    centred = (outcomes - centre).astype(np.float32)

    # The sample is drawn by rank among all eligible rows, so it does not depend on who holds them.
    size = sample_size(sum(counts))
    ranks = np.random.default_rng(0).choice(sum(counts), min(size, sum(counts)), replace=False)
    ranks -= sum(counts[: host_number(mesh)])
    slots = np.flatnonzero((ranks >= 0) & (ranks < len(known)))
    sampled = known[ranks[slots]]
    values = np.empty((len(schema.columns), schema.views, schema.max_lag + 1, len(slots)), np.float32)

    ends = np.append(0, where.spans.cumsum())
    shares = np.linspace(0, ends[-1], len(local_devices(mesh)) + 1)
    bounds = np.searchsorted((ends[:-1] + ends[1:]) / 2, shares)
    needed = max(gather_from_hosts(mesh, int(np.diff(ends[bounds]).max())))
    positions = round_up(needed, max(FEWEST_POSITIONS, power_of_two(needed) // 64))

    def share(number: int, device: Any) -> Rows:
        first, last = bounds[number : number + 2]
        rows = slice(panel.starts[first], panel.starts[last])
        at = (ends[:-1] + where.offsets - ends[first])[panel.series[rows]] + panel.age[rows]

        def spread(values: np.ndarray, padding: Any, dtype: type, lead: int = 0) -> np.ndarray:
            laid: np.ndarray = np.full(lead + positions, padding, dtype)
            laid[lead + at] = values[rows]
            return laid

        mine = np.flatnonzero((sampled >= rows.start) & (sampled < rows.stop))
        lagged = where.lead + at[sampled[mine] - rows.start] - np.arange(schema.max_lag + 1)[:, None]
        given = (
            spread(panel.age, -1, np.int32, where.lead),
            np.pad(lagged, ((0, 0), (0, size - len(mine)))).astype(np.int32),
        )
        age, lagged = jax.device_put(given, device)
        table = jnp.zeros((len(schema.columns) * schema.views, len(age)), jnp.float32, device=device)
        for column, name in enumerate(schema.columns):
            with np.errstate(over="ignore"):
                laid = jax.device_put(spread(panel.column(name), np.nan, np.float32, where.lead), device)
            table, views = _with_views(table, np.int32(column), laid, age, lagged, schema.windows)
            values[column][..., slice(None) if len(mine) == len(slots) else mine] = np.asarray(views)[..., : len(mine)]

        def of_cells(values: np.ndarray) -> np.ndarray:
            laid = spread(values, -1, np.int32).reshape(-1, where.cell)
            middle = laid[:, where.cell // 2]
            return np.maximum(np.where(middle < 0, laid.max(axis=1), middle), 0)

        clusters = of_cells(where.day) // where.period, PERIODS + (of_cells(panel.series) + where.first_series) % GROUPS
        arrays: Any = spread(centred, np.nan, np.float32), spread(where.first_row + panel.origin, -1, np.int32)
        return Rows(table, *arrays, np.stack(clusters))  # type: ignore[call-arg]

    rows = from_shards(mesh, share)
    sample: Any = Sample(
        np.full((len(schema.columns) * schema.views, schema.max_lag + 1, size), np.nan, np.float32),  # type: ignore[arg-type]
        np.full(size, np.nan, np.float32),  # type: ignore[arg-type]
        np.full(size, -1, np.int32),  # type: ignore[arg-type]
    )
    own_part = values.reshape(*sample.values.shape[:2], -1), centred[sampled], where.first_row + panel.origin[sampled]
    for their_slots, their_part in gather_from_hosts(mesh, (slots, own_part)):
        for whole, part in zip(sample, their_part, strict=True):
            whole[..., slice(None) if len(their_slots) == size else their_slots] = part
    small = {
        "sample": sample,
        "units": np.array(schema.units, np.int32),
        "centre": centre,
        "cost": np.float32(schema.question.cost),
        "worst": np.float32(min(lowest) - schema.question.cost * (min(lowest) < 0)),
        "budget": np.float32(budget),
        "length": np.int32(where.rows),
        "signature": np.uint32(schema.signature),
        "checksum": np.uint32(sum(gather_from_hosts(mesh, _checksum(panel, schema))) % 2**32),
    }
    return Series(rows=rows, mesh=mesh, **replicate(small, mesh), **survey(rows, mesh))


def _checksum(panel: Panel, schema: Schema) -> int:
    return sum(
        zlib.crc32(np.where(np.isnan(values := panel.column(name)), np.pi, values).data) for name in schema.columns
    )


@functools.partial(jax.jit, donate_argnums=0, static_argnames="windows")
def _with_views(
    table: jax.Array, column: jax.Array, values: jax.Array, age: jax.Array, sampled: jax.Array, windows: tuple[int, ...]
) -> tuple[jax.Array, jax.Array]:
    """Return `table` with a padded column and all its windows in place, and their values at the `sampled` positions."""
    # Without the barrier XLA works each step of the doubling out again for both of its uses.
    found = list(zip(summaries(values, windows, lax.optimization_barrier), windows, strict=True))
    views = (jnp.where(age >= rows - 1, each.of_kind(kind, rows), jnp.nan) for kind in WINDOWS for each, rows in found)
    stacked = jnp.stack([values, *views])
    stacked = jnp.where(jnp.isfinite(stacked), stacked, jnp.nan)  # what float32 cannot hold counts as missing
    return lax.dynamic_update_slice_in_dim(table, stacked, column * len(stacked), axis=0), stacked[:, sampled]
