"""One device's table of terms: each column with its windows, and then the ranks."""

import functools
import itertools
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gpuevo.patterns.device import table_ranks
from gpuevo.patterns.language import WINDOWS
from gpuevo.patterns.panel import Panel
from gpuevo.patterns.schema import ColumnKind, Schema
from gpuevo.patterns.windows import window_summaries


class Shard(NamedTuple):
    """Where a device's rows lie in the lines of its table."""

    rows: slice  # of the panel
    positions: np.ndarray  # (its rows,), counting the lead
    is_row: np.ndarray  # (lead + positions,): false for padding

    def padded(self, values: np.ndarray, padding: float = np.nan, dtype: type = np.float32) -> np.ndarray:
        """Return `values`, `(..., the panel's rows)`, as lines of the table."""
        padded: np.ndarray = np.full((*values.shape[:-1], len(self.is_row)), padding, dtype)
        with np.errstate(over="ignore"):
            for line, source in zip(np.atleast_2d(padded), np.atleast_2d(values), strict=True):
                line[self.is_row] = source[self.rows]
        return padded


def build_table(
    shard: Shard, panel: Panel, ranks: Sequence[np.ndarray] | None, schema: Schema, device: Any, pool: Executor
) -> jax.Array:
    """Return the `values` of `Rows`. `ranks` is as for `build_series`."""
    columns = pool.map(shard.padded, [panel.columns[panel.column_name(name)] for name in schema.columns])
    sections = pool.submit(table_ranks.cross_sections, panel, shard.positions) if ranks is None else None
    age = jax.device_put(shard.padded(panel.age, -1, np.int32), device)
    table = jnp.zeros((schema.width * schema.views, len(age)), jnp.float32, device=device)
    for column, values in enumerate(itertools.chain(columns, map(shard.padded, ranks or ()))):
        table = _write_views(table, np.int32(column), jax.device_put(values, device), age, schema.windows)
        table.block_until_ready()  # or the device would hold all the columns that wait
    if sections is not None:
        positions = jax.device_put(sections.result(), device)
        for column in range(len(schema.columns), schema.width):
            is_plain = schema.kinds[column] == ColumnKind.RANK  # its views are windows of its first
            for view, rank in enumerate(schema.features[column][: 1 if is_plain else None]):
                table, line = table_ranks.write(table, column * schema.views + view, positions, rank, schema)
            if is_plain:
                table = _write_views(table, np.int32(column), line, age, schema.windows)
    return table


@jax.jit(static_argnums=2)
def sampled_terms(table: jax.Array, positions: jax.Array, max_lag: int) -> jax.Array:
    """Return the `values` of a `Sample` of these `positions`."""
    return table[:, positions - jnp.arange(max_lag + 1)[:, None]]


@functools.partial(jax.jit, donate_argnums=0, static_argnames="windows")
def _write_views(
    table: jax.Array, column: jax.Array, values: jax.Array, age: jax.Array, windows: tuple[int, ...]
) -> jax.Array:
    """Write a padded column and its windows, or its given views, into `table`."""
    stacked = values if values.ndim == 2 else _with_windows(values, age, windows)
    stacked = jnp.where(jnp.isfinite(stacked), stacked, jnp.nan)  # what float32 cannot hold counts as missing
    return lax.dynamic_update_slice_in_dim(table, stacked, column * len(stacked), axis=0)


def _with_windows(values: jax.Array, age: jax.Array, windows: tuple[int, ...]) -> jax.Array:
    # Without the barrier XLA recomputes each step of the doubling for both of its uses.
    summaries = list(zip(window_summaries(values, windows, lax.optimization_barrier), windows, strict=True))
    views = (
        jnp.where(age >= rows - 1, each.of_kind(kind, rows), jnp.nan) for kind in WINDOWS for each, rows in summaries
    )
    return jnp.stack([values, *views])
