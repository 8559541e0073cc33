"""Laying a panel out on the devices. A series is never split, and windows are computed once, there."""

import functools
import itertools
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from gpuevo.engine.hosts import gather_from_hosts, host_number
from gpuevo.engine.sharding import from_shards, local_devices, replicate
from gpuevo.engine.sizes import ceil_div, power_of_two, power_of_two_below, round_up
from gpuevo.patterns.device.ranks import host_threads
from gpuevo.patterns.device.series import GROUPS, PERIODS, TILE, Rows, Sample, Series, eligible_statistics
from gpuevo.patterns.device.table import Shard, build_table, sampled_terms
from gpuevo.patterns.panel import Panel
from gpuevo.patterns.schema import Schema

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
    ranks: Sequence[np.ndarray] | None,
    schema: Schema,
    layout: Layout,
    budget: int,
    mesh: Mesh | None,
) -> Series:
    """Put `panel` on the devices, with each row's outcome, or NaN where it is not eligible.

    `ranks` has each further column of the device: its values, `(rows,)`, or those of all its views. If it is `None`,
    the one device works them out.
    """
    with host_threads() as pool:  # they work while the device's programs compile
        checksums = pool.map(functools.partial(_checksum, panel), schema.columns)
        outcomes = schema.question.sign * outcomes
        eligible = np.flatnonzero(~np.isnan(outcomes))
        local = len(eligible), outcomes[eligible].sum(), outcomes[eligible].min(initial=0)
        counts, totals, minima = zip(*gather_from_hosts(mesh, local), strict=True)
        centre = np.float32(sum(totals) / sum(counts))
        centred = (outcomes - centre).astype(np.float32)

        size = sample_size(sum(counts))
        slots, sampled = _draw_sample(eligible, counts, size, mesh)
        shards, samples = _shards(panel, layout, mesh), []

        def build(number: int, device: Any) -> Rows:
            shard = shards[number]
            by_row = pool.submit(_by_row, shard, panel, layout, centred)
            table = build_table(shard, panel, ranks, schema, device, pool)
            own = np.flatnonzero((sampled >= shard.rows.start) & (sampled < shard.rows.stop))
            positions = np.full(size, layout.lead - 1, np.int32)  # where every term is missing
            positions[: len(own)] = shard.positions[sampled[own] - shard.rows.start]
            samples.append((own, sampled_terms(table, jax.device_put(positions, device), schema.max_lag)))
            return Rows(table, *by_row.result())

        rows, checksum = from_shards(mesh, build), sum(checksums)
    local_sample = centred[sampled], layout.first_row + panel.origin[sampled]
    replicated = {
        "sample": _gather_sample(slots, samples, local_sample, size, mesh),
        "units": np.array(list(map(schema.unit, range(schema.width))), np.int32),
        "kinds": np.array(schema.kinds, np.int32) if any(schema.kinds) else None,
        "centre": centre,
        "cost": np.float32(schema.question.cost),
        "worst": np.float32(min(minima) - schema.question.cost * (min(minima) < 0)),
        "budget": np.float32(budget),
        "length": np.int32(layout.rows),
        "signature": np.uint32(schema.signature),
        "checksum": np.uint32(sum(gather_from_hosts(mesh, checksum)) % 2**32),
    }
    is_event = schema.question.measure == "event"
    # That machines all fail late is no reason to doubt a warning.
    static = {"mesh": mesh, "is_event": is_event, "by_period": not schema.question.counts_ages(panel)}
    return Series(rows=rows, **static, **replicate(replicated, mesh), **eligible_statistics(rows, mesh))  # type: ignore[arg-type]


def _shards(panel: Panel, layout: Layout, mesh: Mesh | None) -> list[Shard]:
    """Give each device whole series, with about as many positions as the others."""
    ends = np.append(0, layout.spans.cumsum())
    quotas = np.linspace(0, ends[-1], len(local_devices(mesh)) + 1)
    bounds = np.searchsorted((ends[:-1] + ends[1:]) / 2, quotas)
    needed = max(gather_from_hosts(mesh, int(np.diff(ends[bounds]).max())))
    length, shards = layout.lead + round_up(needed, max(TILE, power_of_two(needed) // SIZE_STEPS)), []
    for first, last in itertools.pairwise(bounds):
        rows, is_row = slice(panel.starts[first], panel.starts[last]), np.zeros(length, bool)
        positions = (ends[:-1] + layout.offsets + (layout.lead - ends[first]))[panel.series[rows]] + panel.age[rows]
        is_row[positions] = True
        shards.append(Shard(rows, positions, is_row))
    return shards


def _by_row(shard: Shard, panel: Panel, layout: Layout, outcomes: np.ndarray) -> tuple[Any, Any, Any]:
    """Return the fields of `Rows` that follow its values."""

    def padded(values: np.ndarray, padding: float, dtype: type) -> np.ndarray:
        return shard.padded(values, padding, dtype)[layout.lead :]

    def per_cell(values: np.ndarray) -> np.ndarray:
        """Return the value in the middle of each cell, or its highest if the middle is padding."""
        cells = padded(values, -1, np.int32).reshape(-1, layout.cell)
        middle = cells[:, layout.cell // 2]
        return np.maximum(np.where(middle < 0, cells.max(axis=1), middle), 0)

    clusters = per_cell(layout.day) // layout.period, PERIODS + (per_cell(panel.series) + layout.first_series) % GROUPS
    origin = padded(layout.first_row + panel.origin, -1, np.int32)
    return padded(outcomes, np.nan, np.float32), origin, np.stack(clusters)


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


def _gather_sample(
    slots: np.ndarray,
    shards: Sequence[tuple[np.ndarray, jax.Array]],
    local: Sequence[np.ndarray],
    size: int,
    mesh: Mesh | None,
) -> Sample:
    """Return the whole sample, from the `slots` that each process fills.

    Each of its `shards` gives which of those it holds, and their terms. `local` is their outcomes and origins.
    """
    fields: Any = np.full(size, np.nan, np.float32), np.full(size, -1, np.int32)
    for host_slots, host_fields in gather_from_hosts(mesh, (slots, local)):
        for whole, part in zip(fields, host_fields, strict=True):
            whole[host_slots] = part
    (_, values), *_ = shards
    if mesh is not None:
        values = np.full(values.shape, np.nan, np.float32)  # type: ignore[assignment]
        parts = [(slots[own], np.asarray(terms)[..., : len(own)]) for own, terms in shards]
        for filled, terms in itertools.chain(*gather_from_hosts(mesh, parts)):
            values[..., filled] = terms
    return Sample(values, *fields)


def _checksum(panel: Panel, name: str) -> int:
    # NaN has many bit patterns, so one number stands in for them all.
    return zlib.crc32(np.where(np.isnan(values := panel.column(name)), np.pi, values).data)
