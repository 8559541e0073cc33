"""Reading Parquet, whose columns have their types already."""

import pandas as pd
import pyarrow as pa

from gpuevo.io import limits
from gpuevo.io.limits import Bytes
from gpuevo.io.names import check_distinct


def read_parquet(data: Bytes) -> pd.DataFrame:
    """Return the table in a Parquet file. An index that pandas saved with a name becomes a column."""
    from pyarrow import parquet

    file = parquet.ParquetFile(pa.BufferReader(data))
    about = file.metadata
    limits.check_columns(about.num_columns)
    groups = [about.row_group(place) for place in range(about.num_row_groups)]
    # A run of equal values takes next to nothing in the file, so each cell counts for what it would take as CSV.
    as_text = 2 * about.num_columns * max(about.num_rows, sum(group.num_rows for group in groups))
    limits.check_size(max(as_text, sum(group.total_byte_size for group in groups)), len(data))
    table = file.read()
    table.validate(full=True)
    check_distinct(table.column_names)
    try:
        frame = table.to_pandas()
    except (ValueError, TypeError, LookupError, AttributeError, SyntaxError):  # pandas' own metadata is damaged
        frame = table.replace_schema_metadata().to_pandas()
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = (frame.reset_index(named) if named else frame).reset_index(drop=True)
    frame.columns = [(" ".join(map(str, name)) if isinstance(name, tuple) else str(name)).strip() for name in frame]
    check_distinct(frame.columns)
    return frame
