"""The ranks that a search may use. The host works them out, unless `table_ranks` does."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from jax.sharding import Mesh

from gpuevo.engine.hosts import gather_from_hosts, host_number, spans_hosts
from gpuevo.patterns.language import WINDOWS, Column, Expression, Window
from gpuevo.patterns.matching import evaluate, window_values
from gpuevo.patterns.panel import Panel
from gpuevo.patterns.schema import RANK_COLUMNS, Schema
from gpuevo.patterns.windows import window_summaries
from gpuevo.tables.pieces import THREADS
from gpuevo.text import format_list

MAX_DEFAULT_RANKED = 6  # columns; each takes the memory of three more


def ranked_columns(columns: Sequence[str], units: Sequence[int], booleans: Sequence[str], wanted: Any) -> list[str]:
    """Return the columns that `wanted` names. `True` is one of each unit, which for prices is the close."""
    if isinstance(wanted, bool | np.bool_):
        by_unit: dict[int, str] = {}
        for name, unit in zip(columns, units, strict=True):
            if name not in booleans and (unit not in by_unit or name.lower() == "close"):
                by_unit[unit] = name
        return list(by_unit.values())[:MAX_DEFAULT_RANKED] if wanted else []
    names = list(dict.fromkeys(wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]))
    if unknown := [name for name in names if name not in columns]:
        raise ValueError(f"ranks names {unknown[0]!r}, but the columns that can be searched are {format_list(columns)}")
    return names


def joined(panel: Panel, mesh: Mesh | None) -> tuple[Panel, slice]:
    """Return the series of all processes as one panel, and where the rows of this one's lie in it."""
    if not spans_hosts(mesh):
        return panel, slice(None)
    columns, dates, names, starts = zip(
        *gather_from_hosts(mesh, (dict(panel.columns), panel.dates, panel.names, panel.starts)), strict=True
    )
    firsts, host = np.cumsum([0, *map(len, dates)]), host_number(mesh)
    shared = {
        name: np.concatenate([own[name] for own in columns])
        for name in panel.columns
        if all(name in own for own in columns)
    }
    all_starts = np.concatenate([[0], *(own[1:] + first for own, first in zip(starts, firsts, strict=False))])
    whole = Panel(shared, np.concatenate(dates), sum(names, ()), all_starts, np.arange(firsts[-1]))
    return whole, slice(firsts[host], firsts[host + 1])


def host_threads() -> ThreadPoolExecutor:
    """Return a pool for work on whole columns, during which NumPy lets go of Python's lock."""
    return ThreadPoolExecutor(THREADS)


def rank_columns(panel: Panel, own: slice, schema: Schema) -> list[np.ndarray]:
    """Return the device's columns of ranks on the `own` rows: `(rows,)` if its views are windows, or else all views."""
    if not schema.ranked:
        return []
    _ = panel.cross_sections, panel.age  # before the threads, which would each work them out
    with host_threads() as pool:
        return [each for number in range(len(schema.ranked)) for each in _ranks_of(number, panel, own, schema, pool)]


def _ranks_of(number: int, panel: Panel, own: slice, schema: Schema, pool: ThreadPoolExecutor) -> list[np.ndarray]:
    column, first = Column(schema.ranked[number][0]), len(schema.columns) + RANK_COLUMNS * number
    known: dict[Expression, np.ndarray] = {column: evaluate(column, panel)}
    for rows, summary in zip(schema.windows, window_summaries(known[column], schema.windows), strict=True):
        known |= {Window(kind, column, rows): window_values(summary, kind, rows, panel) for kind in WINDOWS}
    (plain, *_), changes, ratios = schema.features[first : first + RANK_COLUMNS]
    distinct = list(dict.fromkeys([plain, *changes, *ratios]))
    ranks = dict(
        zip(
            distinct, pool.map(lambda rank: evaluate(rank, panel, known)[own].astype(np.float32), distinct), strict=True
        )
    )
    return [ranks[plain], *(np.stack([ranks[view] for view in views]) for views in (changes, ratios))]
