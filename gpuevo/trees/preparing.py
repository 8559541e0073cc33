"""From a table to the arrays that trees evolve on."""

from typing import Any

from jax.sharding import Mesh

from gpuevo.bitmaps.preparing import prepare_table
from gpuevo.bitmaps.table import OnShapes, Table
from gpuevo.engine.memory import MemoryBudget
from gpuevo.engine.precision import in_32_bits
from gpuevo.tables.encoding import ClassWeight, ColumnNames
from gpuevo.tables.schema import Schema

ROW_BYTES = 1  # of temporaries in a generation


@in_32_bits
def prepare(
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    regression: bool | None = None,
    categorical: ColumnNames = None,
    class_weight: ClassWeight = None,
    schema: Schema | None = None,
    memory_budget: MemoryBudget = None,
    mesh: Mesh | None = None,
    pad: bool = True,
    on_shapes: OnShapes | None = None,
) -> tuple[Table, Schema]:
    """Put a table on the device, for trees to evolve on.

    Args:
        X: An array or a data frame. Text, boolean and pandas categorical columns are unordered; numbers are
            ordered. Any column may have missing values. A memory map, or the path of a Parquet file, is read
            in pieces.
        y: One label or number for each row; with a Parquet file, also the name of its column.
        sample_weight: What each row counts for.
        regression: Whether `y` is a number to predict, and not a class. By default it is if it holds fractions, or
            over 1,000 distinct numbers.
        categorical: Names or positions of columns of numbers that are to be read as unordered.
        class_weight: `"balanced"`, or a dict from label to what a row of that class counts for.
        schema: An earlier schema, to encode these rows like those.
        memory_budget: The most device memory to take, in bytes or as text like `"2GB"`. Thresholds are thinned
            to fit it. The default is a fixed share of one device's memory.
        mesh: A mesh with one axis, over whose devices the rows are sharded. If it spans processes, each gives
            only its own rows, and the table is theirs end to end.
        pad: Whether the rows are padded to one of a few sizes, so that other tables share compiled programs. Without
            it a long search is a little faster, and more thresholds fit the budget.
        on_shapes: Is called before the rows are coded, with `data` whose large arrays are still only shapes. A program
            can be lowered for those, and compile in a thread meanwhile. It does not go with a `mesh`.

    Returns:
        `data`, the rows as bitmaps on the device, and `schema`, their names, thresholds and classes on the host.

    Examples:
        >>> from gpuevo import trees
        >>> data, schema = trees.prepare([[1], [2], [8], [9]], ["low", "low", "high", "high"])
        >>> schema.classes.tolist(), str(schema.condition(2))
        (['high', 'low'], 'x0 <= 5')
    """
    return prepare_table(
        X,
        y,
        sample_weight=sample_weight,
        regression=regression,
        categorical=categorical,
        class_weight=class_weight,
        schema=schema,
        memory_budget=memory_budget,
        mesh=mesh,
        pad=pad,
        row_bytes=ROW_BYTES,
        on_shapes=on_shapes,
    )
