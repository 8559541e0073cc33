"""Patterns as Python source that needs only NumPy and pandas."""

import numpy as np

from gpuevo.patterns.exports import Export
from gpuevo.patterns.language import Binary, Column, Constant, Expression, Lag, Rank, Unary, Window
from gpuevo.text import python_value

HEADER = '''"""Patterns found by gpuevo."""

import numpy as np
import pandas as pd


def predict(panel, series="series", date="date"):
    """Return which rows match. `panel` has a row for each series and date, in any order, and may be one series."""
    rows = panel.reset_index(drop=True)
    if pd.api.types.infer_dtype(rows[date]) == "string":  # other spellings raise: parse those first
        rows[date] = pd.to_datetime(rows[date], format="ISO8601", utc=True)
    rows = rows.sort_values(date, kind="stable")
    groups = rows.groupby(series).ngroup() if series in rows else pd.Series(0, rows.index)
    if rows.groupby([groups, date]).size().max() > 1:
        raise ValueError("a series has a date twice; give the name of the column of series as series=")
'''
CUT = """    parts = (rows[date].groupby(groups).diff() > {}).groupby(groups).cumsum()
    groups = rows.groupby([groups, parts]).ngroup()
"""
HELPERS = """
    def number(values):
        return pd.Series(values, rows.index).astype(float).replace([np.inf, -np.inf], np.nan)

    def window(values, length, kind):
        return values.groupby(groups).rolling(length).agg(kind).droplevel(0).reindex(rows.index)

    def truth(holds, *terms):
        return number(holds).where(pd.concat(terms, axis=1).notna().all(axis=1))

"""


def to_python(export: Export, alone: bool) -> str:
    """Return a module whose `predict` gives a column for each pattern; or, if `alone`, the one's series."""
    patterns, max_gap, _ = export
    names: dict[Expression, str] = {}
    lines = []
    for part in (part for pattern in patterns.values() for part in pattern.walk()):
        if part not in names:
            names[part] = f"x{len(names) + 1}"
            lines.append(f"{names[part]} = {_step(part, [names[each] for each in part.operands], export)}")
    columns = ", ".join(f"{name!r}: {names[pattern]} == 1" for name, pattern in patterns.items())
    lines.append(f"matches = pd.DataFrame({{{columns}}}, rows.index).sort_index().set_axis(panel.index)")
    lines.append("return matches.iloc[:, 0]" if alone else "return matches")
    gap = (
        f"pd.Timedelta(seconds={max_gap / np.timedelta64(1, 's')})" if isinstance(max_gap, np.timedelta64) else max_gap
    )
    comments = "".join(f"# {name}: {pattern}\n" for name, pattern in patterns.items())
    header = HEADER.replace("\ndef predict", f"\n{comments}def predict")
    return header + ("" if gap is None else CUT.format(gap)) + HELPERS + "".join(f"    {line}\n" for line in lines)


def _step(part: Expression, operands: list[str], export: Export) -> str:
    """Return the source of one node. A condition is 1 or 0, or NaN where any of its terms is missing."""
    match part, operands:
        case Constant(value), _:
            return f"number({python_value(value, set())})"
        case Column(name), _:
            codes = ", ".join(python_value(code, set()) for code in export.missing_codes(name))
            return f"number(rows[{name!a}]){f'.replace([{codes}], np.nan)' if codes else ''}"
        case Lag(_, rows), [operand]:
            return f"{operand}.groupby(groups).shift({rows})"
        case Window(kind, _, rows), [operand]:
            return f"window({operand}, {rows}, {kind!r})"
        case Rank(), [operand]:
            return f"{operand}.groupby(rows[date]).rank(pct=True)"
        case Unary(operator), [operand]:
            return f"1 - {operand}" if operator == "not" else f"-{operand}"
        case Binary("and" | "or" as operator), [left, right]:
            return f"np.{'minimum' if operator == 'and' else 'maximum'}({left}, {right})"
        case Binary(operator), [left, right]:
            return (
                f"truth({left} {operator} {right}, {left}, {right})"
                if part.is_condition
                else f"number({left} {operator} {right})"
            )
    raise TypeError(f"{part!r} is not an expression")
