"""From a table to the arrays that rules evolve on."""

from typing import Any

from jax.sharding import Mesh

from gpuevo.bitmaps.preparing import prepare_table
from gpuevo.bitmaps.table import OnShapes, Table
from gpuevo.engine.memory import MemoryBudget
from gpuevo.engine.precision import in_32_bits
from gpuevo.tables.encoding import ClassWeight, ColumnNames
from gpuevo.tables.schema import Schema

ROW_BYTES = 20  # of temporaries in a generation: every list holds the covers of a few rules


@in_32_bits
def prepare(
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    categorical: ColumnNames = None,
    class_weight: ClassWeight = None,
    schema: Schema | None = None,
    memory_budget: MemoryBudget = None,
    mesh: Mesh | None = None,
    pad: bool = True,
    on_shapes: OnShapes | None = None,
) -> tuple[Table, Schema]:
    """Put a table on the device, for rules to evolve on. The data of `trees.prepare` suits rules too, and vice versa.

    Args:
        X: An array or a data frame, as for `trees.prepare`, which describes all these arguments more fully.
        y: One label for each row.
        sample_weight: What each row counts for.
        categorical: Names or positions of columns of numbers that are to be read as unordered.
        class_weight: `"balanced"`, or a dict from label to weight.
        schema: An earlier schema, to encode these rows like those.
        memory_budget: The most device memory to take, in bytes or as text like `"2GB"`.
        mesh: A mesh with one axis, over whose devices the rows are sharded.
        pad: Whether the rows are padded to one of a few sizes, so that other tables share compiled programs.
        on_shapes: Is called with the shapes of `data` before the rows are coded; not with a `mesh`.

    Returns:
        `data`, the rows as bitmaps on the device, and `schema`, their names, thresholds and classes on the host.
    """
    return prepare_table(
        X,
        y,
        sample_weight=sample_weight,
        regression=False,
        categorical=categorical,
        class_weight=class_weight,
        schema=schema,
        memory_budget=memory_budget,
        mesh=mesh,
        pad=pad,
        row_bytes=ROW_BYTES,
        on_shapes=on_shapes,
    )
