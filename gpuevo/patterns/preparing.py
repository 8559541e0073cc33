"""From a panel to the arrays that patterns evolve on."""

import dataclasses
import warnings
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from gpuevo.engine.checks import check_whole
from gpuevo.engine.hosts import failing_together, gather_from_hosts
from gpuevo.engine.memory import MemoryBudget, budget_bytes, format_bytes
from gpuevo.engine.precision import in_32_bits
from gpuevo.engine.sharding import rows_mesh
from gpuevo.patterns.device import table_ranks
from gpuevo.patterns.device.building import build_series, plan_layout, sample_size
from gpuevo.patterns.device.ranks import host_threads, joined, rank_columns, ranked_columns
from gpuevo.patterns.device.series import TILE, Series
from gpuevo.patterns.gaps import cut_at_gaps
from gpuevo.patterns.panel import Panel, as_panel
from gpuevo.patterns.question import Question, excluded_columns, make_question, require_outcomes
from gpuevo.patterns.schema import Schema, unit_indices
from gpuevo.text import format_list

DEFAULT_WINDOWS = (5, 10, 20, 60)
DEFAULT_MAX_LAG = 20
POSITION_BYTES = 192  # for each position: a batch of masks with their cells, the deepest stack, or one column's windows
FIXED_BYTES = POSITION_BYTES * 2**17  # an allowance for whatever does not grow with the panel
MAX_LAG, MAX_WINDOW = 1000, 100_000


@in_32_bits
def prepare(
    panel: Any,
    *,
    horizon: int = 10,
    target: str | None = None,
    where: str | None = None,
    direction: str = "up",
    entry: str = "close",
    cost: float = 0.0,
    units: Mapping[str, Any] | None = None,
    windows: Iterable[int] = DEFAULT_WINDOWS,
    max_lag: int = DEFAULT_MAX_LAG,
    exclude: Collection[str] = (),
    max_gap: Any = None,
    ranks: bool | Collection[str] = False,
    levels: bool = True,
    schema: Schema | None = None,
    memory_budget: MemoryBudget = None,
    mesh: Mesh | None = None,
) -> tuple[Series, Schema]:
    """Put a panel's series and their rolling windows on the device, for `PatternGP` to search.

    Every row is used. To test out of sample, pass only the training period, or call `mine_patterns`.

    Args:
        panel: A frame like those of `read_panel`.
        horizon: How many rows ahead the outcome lies.
        target: As for `mine_patterns`. By default the ratio of `close`, as in the paper.
        where: A pattern that a row must match to be eligible.
        direction: `"up"` to seek high outcomes, or `"down"` for low ones.
        entry: Measure from today's `"close"`, or from the `"next_open"`.
        cost: The transaction cost, charged to each match's outcome.
        units: A dict from column to unit. `PatternGP()` combines only columns of one unit. By default `open`,
            `high`, `low` and `close` are `"price"`, and every other column has a unit of its own.
        windows: The lengths of the windows that the search may use.
        max_lag: The longest lag that it may use, in rows.
        exclude: Columns that only the target or `where` may read.
        max_gap: As for `mine_patterns`.
        ranks: The columns whose ranks are terms too, or `True` for one of each unit. By default none, as in the paper.
        levels: Whether `PatternGP()` may compare a price or a volume with a constant, as the paper's does.
        schema: An earlier schema, which then decides all of the above.
        memory_budget: The most device memory to take, in bytes or as text like `"2GB"`. Windows are left out
            to fit it. The default is a fixed share of one device's memory.
        mesh: A mesh with one axis, over whose devices the series are sharded.

    Returns:
        `data`, the arrays on the device, and `schema`, the names of their terms, which `decode` needs.
    """
    mesh = rows_mesh(mesh)
    with failing_together(mesh):
        arrays = as_panel(panel)
        if schema is not None and not isinstance(schema, Schema):
            raise ValueError(f"schema must be one that patterns.prepare returned, not a {type(schema).__name__}")
        if schema is None:
            question = make_question(arrays, target, horizon, where, direction, entry, cost, max_gap)
        arrays = cut_at_gaps(arrays, (schema.question if schema else question).max_gap)
    fixed = schema is not None
    schema = schema or make_schema(arrays, question, Terms(units, windows, max_lag, exclude, ranks, levels), mesh)
    return put_on_devices(arrays, schema, fixed, memory_budget, mesh)


class Terms(NamedTuple):
    """What a search may build patterns from, as the user gave it to `prepare`."""

    units: Mapping[str, Any] | None
    windows: Iterable[int]
    max_lag: int
    exclude: Any
    ranks: Any
    levels: bool


def make_schema(panel: Panel, question: Question, terms: Terms, mesh: Mesh | None) -> Schema:
    """Check `terms` against the panels of all processes, and return the schema that they describe."""
    with failing_together(mesh):
        if isinstance(terms.windows, str) or not isinstance(terms.windows, Iterable):
            raise ValueError(f"windows must be numbers of rows, like (5, 20), not {terms.windows!r}")
        lengths = tuple(sorted({check_whole("a window", length, 2, MAX_WINDOW) for length in terms.windows}))
        excluded, max_lag = (
            excluded_columns(panel, question, terms.exclude),
            check_whole("max_lag", terms.max_lag, 0, MAX_LAG),
        )
    lowest, booleans = _varying_columns(panel, excluded, mesh)
    columns = tuple(lowest)
    units = unit_indices(columns, panel.columns, terms.units)
    ranked = tuple((name, bool(lowest[name] >= 0)) for name in ranked_columns(columns, units, booleans, terms.ranks))
    return Schema(columns, units, booleans, lengths, max_lag, question, ranked, bool(terms.levels))


def put_on_devices(
    panel: Panel, schema: Schema, fixed: bool, memory_budget: MemoryBudget, mesh: Mesh | None
) -> tuple[Series, Schema]:
    """Return what `prepare` does. Unless `schema` is `fixed`, it loses the terms that do not fit the budget."""
    if len(set(gather_from_hosts(mesh, schema.signature))) > 1:
        raise ValueError("the processes' panels have different columns, or were prepared with different arguments")
    question = schema.question
    everyone, own = joined(panel, mesh) if schema.ranked or question.is_cross_sectional else (panel, slice(None))
    with failing_together(mesh), host_threads() as pool:
        pool.submit(lambda: panel.day)  # for the layout, meanwhile
        outcomes = question.eligible_outcomes(everyone)[own]
        for name in schema.columns:
            panel.column_name(name)  # raises if it is missing
    require_outcomes(question, eligible := sum(gather_from_hosts(mesh, int((~np.isnan(outcomes)).sum()))))
    layout = plan_layout(panel, question.horizon, schema.max_lag, mesh)
    positions = sum(gather_from_hosts(mesh, int(layout.spans.sum())))
    budget = budget_bytes(memory_budget, mesh)
    schema = _within_budget(schema, positions, eligible, budget, fixed)
    ranks = None if schema.ranked and table_ranks.suit(panel, mesh) else rank_columns(everyone, own, schema)
    with jax.set_mesh(None):
        return build_series(panel, outcomes, ranks, schema, layout, budget, mesh), schema


def _varying_columns(panel: Panel, excluded: list[str], mesh: Mesh | None) -> tuple[dict[str, float], tuple[str, ...]]:
    """Return the lowest value of each column that is neither constant nor `excluded`, and those that are Boolean."""
    local = {
        name: (np.fmin.reduce(values), np.fmax.reduce(values), name in panel.booleans)
        for name, values in panel.columns.items()
        if name not in excluded
    }
    hosts = gather_from_hosts(mesh, local)
    ranges = {name: np.array([host[name] for host in hosts if name in host]).T for name in local}
    lowest = {name: np.fmin.reduce(low) for name, (low, _, _) in ranges.items()}
    lowest = {name: low for name, low in lowest.items() if low < np.fmax.reduce(ranges[name][1])}
    if not lowest:
        raise ValueError("no column of the panel varies and may be used, so there is nothing to build a pattern from")
    return lowest, tuple(name for name in lowest if ranges[name][2].all())


def _within_budget(schema: Schema, positions: int, eligible: int, budget: int, fixed: bool) -> Schema:
    """Return `schema` with the ranks and then the windows that fit, evenly spaced; or raise. A mesh plays no part."""

    def bytes_needed(schema: Schema) -> int:
        features = schema.width * schema.views
        padded = positions + positions // 32 + TILE  # the most that `build_series` rounds up to
        sample = features * (schema.max_lag + 1) * sample_size(eligible)
        # Four bytes for each feature, and for each position's outcome, origin and age.
        return (4 * (features + 3) + POSITION_BYTES) * padded + 4 * sample + FIXED_BYTES

    whole, needed = schema, format_bytes(bytes_needed(schema))
    while bytes_needed(schema) > budget and schema.ranked and not fixed:
        schema = dataclasses.replace(schema, ranked=schema.ranked[:-1])
    windows, fitted = schema.windows, schema
    while bytes_needed(fitted) > budget and fitted.windows and not fixed:
        kept = len(fitted.windows) - 1
        indices = ((np.arange(kept) + 0.5) * len(windows) / max(kept, 1)).astype(int)
        fitted = dataclasses.replace(schema, windows=tuple(windows[index] for index in indices))
    if bytes_needed(fitted) > budget:
        raise ValueError(
            f"this panel needs a memory_budget of at least {format_bytes(bytes_needed(fitted))}, and it is "
            f"{format_bytes(budget, up=False)}; raise it, or use fewer rows or columns, or a lower max_lag"
        )
    if left_out := [name for name, _ in whole.ranked[len(schema.ranked) :]]:
        warnings.warn(
            f"the ranks of {format_list(left_out)} are not searched, to fit memory_budget; all would need {needed}",
            stacklevel=4,
        )
    if fitted != schema:
        kept_text = f"only the windows {list(fitted.windows)} are" if fitted.windows else "no window is"
        message = f"{kept_text} searched, to fit memory_budget; all would need {needed}"
        warnings.warn(message, stacklevel=4)
    return fitted
