"""The ranks of a large panel on one GPU, from the terms that its table holds already.

Each date's values are a line of a matrix, and the lines are sorted. The terms are float32, so two values that differ
only beyond that tie here and not on the host, whose figures are the ones reported.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh

from gpuevo.engine.sizes import power_of_two, round_up
from gpuevo.patterns.language import Binary, Expression, Rank
from gpuevo.patterns.panel import Panel
from gpuevo.patterns.schema import Schema

MIN_ROWS = 2**18  # the host ranks fewer before the program has compiled
MAX_CELLS_PER_ROW = 3  # in the matrix, whose lines are as long as the fullest date's
SIZE_STEPS = 16  # its sides are rounded up to this fraction of a power of two, so that panels share programs
OPERATORS = (None, "-", "/")


def suit(panel: Panel, mesh: Mesh | None) -> bool:
    """Return whether the ranks of `panel` are better worked out here. On a mesh, a date lies on many devices."""
    if mesh is not None or jax.default_backend() == "cpu" or len(panel) < MIN_ROWS:
        return False
    return bool(len(panel.calendar) * np.bincount(panel.day).max() <= MAX_CELLS_PER_ROW * len(panel))


def cross_sections(panel: Panel, positions: np.ndarray) -> np.ndarray:
    """Return the `positions` of each date's rows, as the lines of a matrix that -1 pads."""
    counts = np.bincount(panel.day)
    dates, width = (round_up(int(n), power_of_two(int(n) // SIZE_STEPS)) for n in (len(counts), counts.max()))
    sections = np.full((dates, width), -1, np.int32)
    sections[: len(counts)][np.arange(width) < counts[:, None]] = positions[panel.by_date]
    return sections


def write(
    table: jax.Array, line: int, sections: jax.Array, rank: Expression, schema: Schema
) -> tuple[jax.Array, jax.Array]:
    """Return `table` with the values of `rank` in this `line`, and those values."""
    assert isinstance(rank, Rank)
    term = rank.operand
    operator, *terms = (term.operator, term.left, term.right) if isinstance(term, Binary) else (None, term, term)
    operands = [(column * schema.views + view, lag) for column, view, lag in map(schema.numbers, terms)]
    with jax.enable_x64(True):  # a GPU divides float32 only roughly, which would part equal ratios
        return _write(
            table, np.int32(line), sections, np.array(operands, np.int32), np.int32(OPERATORS.index(operator))
        )


@jax.jit(donate_argnums=0)
def _write(
    table: jax.Array, line: jax.Array, sections: jax.Array, operands: jax.Array, operator: jax.Array
) -> tuple[jax.Array, jax.Array]:
    left, right = (table[feature, sections - lag].astype(jnp.float64) for feature, lag in operands)
    values = lax.select_n(operator, left, left - right, left / right).astype(jnp.float32)
    values = jnp.where(jnp.isfinite(values) & (sections >= 0), values, jnp.inf)
    rising, positions = lax.sort((values, sections), dimension=1, is_stable=False)

    places, width = jnp.arange(1, sections.shape[1] + 1, dtype=jnp.int32), sections.shape[1]
    steps = jnp.pad(rising[:, 1:] != rising[:, :-1], ((0, 0), (1, 1)), constant_values=True)
    first = lax.cummax(jnp.where(steps[:, :-1], places, 0), axis=1)
    last = lax.cummin(jnp.where(steps[:, 1:], places, width), axis=1, reverse=True)
    known = rising < jnp.inf
    ranks = (first + last).astype(jnp.float64) / (2 * known.sum(axis=1, keepdims=True))

    missing = jnp.full(table.shape[1], jnp.nan, jnp.float32)
    values = missing.at[jnp.where(known, positions, len(missing))].set(ranks.astype(jnp.float32), mode="drop")
    return lax.dynamic_update_index_in_dim(table, values, line, axis=0), values
