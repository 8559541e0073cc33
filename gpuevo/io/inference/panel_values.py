"""Converting a panel's value columns to float64 or Boolean."""

import numbers
from decimal import Decimal

import numpy as np
import pandas as pd

from gpuevo.io.frames import arrow_text, is_text, mask_missing
from gpuevo.io.inference.cells import DECIMAL_ADVICE, MISSING_NUMBERS
from gpuevo.io.inference.numbers import looks_like_numbers, parse_numbers
from gpuevo.io.inference.panel_keys import Columns
from gpuevo.io.inference.prices import price_columns


def value_columns(columns: Columns, decimal: str | None) -> Columns:
    """Return the columns that hold numbers or Booleans, and the prices that are still text like `$1.50` or `39M`."""
    values = {name: converted for name, column in columns.items() if (converted := _as_values(column)) is not None}
    for name in price_columns(columns).values():
        if name not in values and _is_mostly_numbers(columns[name]):
            values[name] = _parse_prices(columns[name], name, decimal)
    return values


def _as_values(column: pd.Series) -> pd.Series | None:
    """Return a column as float64 or Boolean; `None` if it is neither."""
    if column.dtype.kind == "O":
        if is_text(column):
            return None
        if not all(isinstance(value, numbers.Real | Decimal | np.bool_) for value in column.dropna().astype(object)):
            return None
        column = column.astype(object).where(column.notna(), np.nan).infer_objects()
    elif column.dtype.kind not in "iufb":
        return None
    if column.dtype.kind == "b" and not column.hasnans:
        return column.astype(bool)
    if isinstance(column.dtype, np.dtype):
        return column.astype(np.float64)
    return pd.Series(column.to_numpy(np.float64, na_value=np.nan))


def _is_mostly_numbers(column: pd.Series) -> bool:
    if not is_text(column):
        return False
    numeric = looks_like_numbers(mask_missing(arrow_text(column), MISSING_NUMBERS).drop_null())
    return 2 * int(np.count_nonzero(numeric)) > len(numeric)


def _parse_prices(column: pd.Series, name: str, decimal: str | None) -> pd.Series:
    text = mask_missing(arrow_text(column), MISSING_NUMBERS)
    candidates = parse_numbers(text, decimal, prices=True)
    if len(candidates) == 1:
        return pd.Series(np.asarray(next(iter(candidates.values())), np.float64))
    if (bad := np.flatnonzero(~np.asarray(looks_like_numbers(text).fill_null(True)))).size:
        cell = text[bad[0]].as_py()[:40]
        raise ValueError(f"{cell!r} in column {name!r}, row {bad[0] + 1:,}, is not a number; correct it or empty it")
    raise ValueError(f"the numbers in column {name!r} are not all written in one clear way; {DECIMAL_ADVICE}")
