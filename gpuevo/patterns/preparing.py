"""From a panel to the arrays that patterns evolve on."""

import dataclasses
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from gpuevo.engine.checks import check_whole
from gpuevo.engine.hosts import failing_together, gather_from_hosts
from gpuevo.engine.memory import MemoryBudget, budget_bytes, format_bytes
from gpuevo.engine.sharding import rows_mesh
from gpuevo.patterns.device.building import FEWEST_POSITIONS, build_series, plan, sample_size
from gpuevo.patterns.device.series import Series
from gpuevo.patterns.panel import Panel, as_panel
from gpuevo.patterns.question import ask
from gpuevo.patterns.schema import Schema, unit_numbers

USUAL_WINDOWS = (5, 10, 20, 60)
USUAL_LAG = 20
WORKING_BYTES = 192  # for each position: a batch of masks with their cells, the deepest stack, or one column's windows
LONGEST_LAG, LONGEST_WINDOW = 1000, 100_000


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
    windows: Iterable[int] = USUAL_WINDOWS,
    max_lag: int = USUAL_LAG,
    schema: Schema | None = None,
    memory_budget: MemoryBudget = None,
    mesh: Mesh | None = None,
) -> tuple[Series, Schema]:
    """Return `data`, the series and their windows on the device, and `schema`, what their terms are called.

    Every row is used. To test out of sample, pass only the training period, or call `mine_patterns`.

    Args:
        panel: A frame like those of `read_panel`.
        horizon: How many rows ahead the outcome lies.
        target: `"ratio(COLUMN)"`, `"difference(COLUMN)"` or an event like `"pm25 > 150"`. By default the
            ratio of `close`, as in the paper.
        where: A pattern that a row must match to count at all.
        direction: `"up"` to seek high outcomes, or `"down"` for low ones.
        entry: Measure from today's `"close"`, or from the `"next_open"`.
        cost: What acting on a match takes from its outcome.
        units: A dict from column to unit. `PatternGP()` combines only columns of one unit. By default `open`,
            `high`, `low` and `close` are `"price"`, and every other column has a unit of its own.
        windows: The lengths of the windows that the search may use.
        max_lag: The most rows that it may look back, beyond a window.
        schema: An earlier schema, which then decides all of the above.
        memory_budget: The most device memory to take, in bytes or as text like `"2GB"`. Windows are left out
            to fit it. The default is a fixed share of one device's memory.
        mesh: A mesh with one axis, over whose devices the series are spread.
    """
    mesh = rows_mesh(mesh)
    with failing_together(mesh):
        arrays = as_panel(panel)
        if schema is not None and not isinstance(schema, Schema):
            raise ValueError(f"schema must be one that patterns.prepare returned, not a {type(schema).__name__}")
        question = schema.question if schema else ask(arrays, target, horizon, where, direction, entry, cost)
        outcomes = question.eligible_outcomes(arrays)
        for name in schema.columns if schema else ():
            arrays.column(name)
    if not (eligible := sum(gather_from_hosts(mesh, int((~np.isnan(outcomes)).sum())))):
        raise ValueError(f"no row has an outcome: {question}; is the horizon longer than every series?")

    fixed = schema is not None
    if schema is None:
        if isinstance(windows, str) or not isinstance(windows, Iterable):
            raise ValueError(f"windows must be numbers of rows, like (5, 20), not {windows!r}")
        lengths = tuple(sorted({check_whole("a window", length, 2, LONGEST_WINDOW) for length in windows}))
        columns, booleans = _varying(arrays, mesh)
        numbers, max_lag = unit_numbers(columns, arrays.columns, units), check_whole("max_lag", max_lag, 0, LONGEST_LAG)
        schema = Schema(columns, numbers, booleans, lengths, max_lag, question)
    if len(set(gather_from_hosts(mesh, schema.signature))) > 1:
        raise ValueError("the processes' panels have different columns, or were prepared with different arguments")
    laid_out = plan(arrays, question.horizon, schema.max_lag, mesh)
    positions = sum(gather_from_hosts(mesh, int(laid_out.spans.sum())))
    budget = budget_bytes(memory_budget, mesh)
    schema = _within_budget(schema, positions, eligible, budget, fixed)
    with jax.set_mesh(None):
        return build_series(arrays, outcomes, schema, laid_out, budget, mesh), schema


def _varying(panel: Panel, mesh: Mesh | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the columns that are not constant, and those of them that are Boolean."""
    own = {
        name: (np.fmin.reduce(values), np.fmax.reduce(values), name in panel.booleans)
        for name, values in panel.columns.items()
    }
    hosts = gather_from_hosts(mesh, own)
    facts = {name: np.array([host[name] for host in hosts if name in host]).T for name in own}
    columns = tuple(name for name, (low, high, _) in facts.items() if np.fmin.reduce(low) < np.fmax.reduce(high))
    if not columns:
        raise ValueError("no column of the panel varies, so there is nothing to build a pattern from")
    return columns, tuple(name for name in columns if facts[name][2].all())


def _within_budget(schema: Schema, positions: int, eligible: int, budget: int, fixed: bool) -> Schema:
    """Return `schema` with as many of its windows as fit, evenly spread; or refuse. The mesh plays no part."""

    def needed(schema: Schema) -> int:
        features = len(schema.columns) * schema.views
        padded = positions + positions // 32 + FEWEST_POSITIONS
        sample = features * (schema.max_lag + 1) * sample_size(eligible)
        return (4 * (features + 3) + WORKING_BYTES) * padded + 4 * sample + WORKING_BYTES * 2**17

    windows, fitted = schema.windows, schema
    while needed(fitted) > budget and fitted.windows and not fixed:
        kept = len(fitted.windows) - 1
        places = ((np.arange(kept) + 0.5) * len(windows) / max(kept, 1)).astype(int)
        fitted = dataclasses.replace(schema, windows=tuple(windows[place] for place in places))
    if needed(fitted) > budget:
        raise ValueError(
            f"this panel needs a memory_budget of at least {format_bytes(needed(fitted))}, and it is "
            f"{format_bytes(budget, up=False)}; raise it, or use fewer rows or columns, or a lower max_lag"
        )
    if fitted != schema:
        kept_text = f"only the windows {list(fitted.windows)} are" if fitted.windows else "no window is"
        message = f"{kept_text} searched, to fit memory_budget; all would need {format_bytes(needed(schema))}"
        warnings.warn(message, stacklevel=3)
    return fitted
