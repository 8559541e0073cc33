"""From a table to the arrays that rules evolve on."""

import functools
from typing import Any

from jax.sharding import Mesh

from gpuevo.bitmaps.devices import MemoryBudget
from gpuevo.bitmaps.index import build_table, capacity
from gpuevo.bitmaps.table import Table
from gpuevo.tables.encoding import ClassWeight, ColumnNames, encode
from gpuevo.tables.schema import Schema


def prepare(
    X: Any,
    y: Any,
    *,
    categorical: ColumnNames = None,
    class_weight: ClassWeight = None,
    schema: Schema | None = None,
    memory_budget: MemoryBudget = None,
    mesh: Mesh | None = None,
) -> tuple[Table, Schema]:
    """Return `data` and `schema`. The arguments are those of `trees.prepare`, and either's data suits both."""
    fits = functools.partial(capacity, memory_budget)
    encoded, schema = encode(X, y, categorical, class_weight, schema, fits)
    return build_table(encoded, mesh), schema
