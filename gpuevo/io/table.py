"""Reading a table from a file."""

import lzma
import os
import warnings
import zipfile
import zlib
from pathlib import Path

import pandas as pd
import pyarrow as pa


def read_table(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Return the table in a Parquet file, or in a UTF-8 CSV file with a header, compressed or not.

    An empty cell is a missing value. So is `NA`, `NaN`, `null` or `?` in a column of numbers; in a column of
    text those are text.
    """
    path = Path(path)
    try:
        with path.open("rb") as file:
            is_parquet = path.is_file() and file.read(4) == b"PAR1"
        frame = pd.read_parquet(path) if is_parquet else _read_csv(path)
    except pd.errors.EmptyDataError:
        raise ValueError(f"{path} is empty: it has no header and no rows") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path} is neither Parquet nor text in UTF-8; save it as one of those") from None
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise ValueError(f"{path} is not a table with as many commas on each line as in its header: {error}") from None
    except (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, pa.ArrowException) as error:
        raise ValueError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    return frame.rename(columns=str)


def _read_csv(path: Path) -> pd.DataFrame:
    with warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)  # it would drop the cells beyond the header
        frame = pd.read_csv(
            path, index_col=False, keep_default_na=False, na_values=[""], float_precision="round_trip", low_memory=False
        )
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        marked = frame[name].astype(str).str.strip().str.lower().isin(["na", "n/a", "nan", "null", "?"])
        if marked.any() and not marked.all():
            try:
                frame[name] = frame[name].mask(marked).astype(float)
            except ValueError:
                continue
    return frame
