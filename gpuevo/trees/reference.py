"""The plain way to count a tree, which tests hold the bitmaps to: route each row, then sum."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gpuevo.tables.schema import Schema
from gpuevo.trees.genome import max_depth


def count_by_routing(tests: np.ndarray, schema: Schema, X: Any, y: Any) -> jax.Array:
    """Return the rows of each class in each node of one tree, `(slots, classes)`, from the raw values."""
    values, rows = schema.values(X, range(len(schema.columns)))
    labels, classes = schema.labels(y, rows).astype(int), len(schema.classes)
    goes_left = np.ones((len(tests), rows), bool)
    for node in np.flatnonzero(tests > 0):
        condition = schema.condition(int(tests[node]))
        goes_left[node] = condition.holds(values[condition.column])

    visits, at = [], np.zeros(rows, int)
    for _ in range(max_depth(tests) + 1):
        visits.append(np.where(at >= 0, at * classes + labels, -1))
        at = np.where((at >= 0) & (tests[at] >= 0), 2 * at + 2 - goes_left[at, np.arange(rows)], -1)
    cells = np.concatenate(visits)
    return jax.ops.segment_sum(jnp.ones(len(cells), jnp.int32), cells, len(tests) * classes).reshape(-1, classes)
