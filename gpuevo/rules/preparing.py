"""From a table to the arrays that rules evolve on."""

import functools
from typing import Any

from jax.sharding import Mesh

from gpuevo.bitmaps.preparing import prepare_table
from gpuevo.bitmaps.table import Table
from gpuevo.engine.memory import MemoryBudget
from gpuevo.tables.encoding import ClassWeight, ColumnNames, encode
from gpuevo.tables.schema import Schema

ROW_BYTES = 20  # of temporaries in a generation: every list holds the covers of a few rules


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
    return prepare_table(
        functools.partial(encode, X, y, categorical, class_weight, schema), ROW_BYTES, memory_budget, mesh
    )
