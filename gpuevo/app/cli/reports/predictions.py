"""What `gpuevo predict` does with a model and a file."""

import dataclasses
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuevo.app.cli.console import print_status
from gpuevo.app.cli.output import Columns
from gpuevo.io.frames import arrow_text
from gpuevo.io.inference.cells import ALWAYS_MISSING, MISSING_NUMBERS, MOSTLY_MISSING, as_quantities
from gpuevo.io.names import find_column, matching
from gpuevo.io.table import read_columns
from gpuevo.tables.columns import CategoricalColumn, Column
from gpuevo.tables.frames import Factors, as_numbers, factorize
from gpuevo.tables.schema import Schema
from gpuevo.tables.spellings import find_categories
from gpuevo.text import format_list


class Request(NamedTuple):
    """What the command was asked. `reading` holds the options for the file's reader."""

    file: Path
    reading: dict[str, Any]
    identifier: str | None
    explain: bool
    proba: bool


def classify_rows(model: Any, request: Request) -> Columns:
    """Return the result's columns for a tree or a rule list."""
    schema, used = model.schema, model.used_columns
    for flag in ("date", "series", "adjusted"):
        if request.reading.pop(flag, None) is not None:
            raise ValueError(f"--{flag} is for patterns in time series, and this model is for tables")
    text = [schema.columns[place].name for place in used if _is_text(schema.columns[place])]
    asked = [] if request.identifier is None else [request.identifier]

    def locate(frame: pd.DataFrame) -> tuple[list[Any], list[tuple[Column, Any]], str | None]:
        identifiers = [find_column(frame.columns, name, "--id") for name in asked]
        return identifiers, *_sources(schema, used, frame, identifiers, request.file)

    def find_text(frame: pd.DataFrame) -> list[Any]:
        identifiers, sources, _ = locate(frame)
        return [*identifiers, *(name for column, name in sources if _is_text(column))]

    frame = read_columns(request.file, [*text, *asked], find_text, **request.reading)
    identifiers, sources, remark = locate(frame)
    if remark:
        print_status(remark)
    tested = {column.name: _as_trained(frame[name], column, frame.attrs["decimal"]) for column, name in sources}
    X = pd.DataFrame(tested, copy=False) if tested else frame
    model = dataclasses.replace(model, schema=dataclasses.replace(schema, named=True))  # X now has the model's names

    # Rows that one leaf or rule decides share every result, so the first of them stands for all.
    _, first, places = np.unique(model.apply(X), return_index=True, return_inverse=True)
    examples = X.iloc[first]
    results = {"prediction": list(model.predict(examples))}
    if request.proba:
        names = _distinct([f"probability_{label}" for label in schema.classes])
        results |= dict(zip(names, model.predict_proba(examples).T.tolist(), strict=True))
    if request.explain:
        results["explanation"] = model.explain(examples).tolist()
    carried = {_distinct([*results, str(name)])[-1]: _as_written(frame[name]) for name in identifiers}
    return carried | {name: Factors(values, places) for name, values in results.items()}


def match_rows(found: Any, request: Request) -> Columns:
    """Return the result's columns for patterns: each row's series and date, and whether it matches each."""
    from gpuevo.io.panel import read_in_file_order

    if request.proba:
        raise ValueError("--proba is for trees and rules; a pattern matches or does not")
    panel, identifiers = read_in_file_order(request.file, request.identifier, **request.reading)
    matched, dates = found.predict(panel), factorize(panel["date"].to_numpy(), "date")
    days = dates.values if panel["date"].dtype.kind != "M" else pd.DatetimeIndex(dates.values).astype(str).tolist()
    results = {"series": factorize(panel["series"], "series"), "date": Factors(days, dates.indices)}
    flags = {"prediction": matched.any(axis=1)} | {
        f"pattern_{number}": each for number, each in enumerate(matched.T, 1)
    }
    results |= {name: Factors([False, True], each.astype(np.int8)) for name, each in flags.items()}
    if request.explain:
        texts = [f"{number}. {finding.pattern}" for number, finding in enumerate(found, 1)]
        results["explanation"] = Factors(
            [*texts, ""], np.column_stack([matched, np.ones(len(panel), bool)]).argmax(axis=1)
        )
    return {_distinct([*results, str(each.name)])[-1]: _as_written(each) for each in identifiers} | results


# For each kind of saved model that predicts, the function that reads the file and gives the result's columns.
PREDICTORS: dict[str, Callable[[Any, Request], Columns]] = {
    "tree": classify_rows,
    "rules": classify_rows,
    "patterns": match_rows,
}


def _is_text(column: Column) -> bool:
    """Whether a column is to be read as it is written. Dates are not, since the reader gives them one spelling."""
    categories = column.categories if isinstance(column, CategoricalColumn) else ()
    return any(isinstance(each, str) and not re.match(r"\d{4}-\d\d-\d\d", each) for each in categories)


def _sources(
    schema: Schema, used: list[int], frame: pd.DataFrame, identifiers: list[Any], file: Path
) -> tuple[list[tuple[Column, Any]], str | None]:
    """Return each column that the model tests, with the name of the file's column that holds it, and any remark."""
    names, width = list(frame.columns), len(schema.columns)
    columns, present = [schema.columns[place] for place in used], set(names)
    ordered = names if len(names) == width else [name for name in names if name not in identifiers]
    by_position = [(schema.columns[place], ordered[place]) for place in used] if len(ordered) == width else None
    if used and not frame.attrs["named"]:  # its names are then only positions, which a column less would shift
        lead, wanted = f"{file} has no header", format_list(schema.names, 3)
        if by_position is not None:
            aside = "" if ordered is names else ", --id aside,"
            return by_position, f"{lead}, so its columns{aside} are matched by position with the model's {wanted}"
        if len(names) > width and present.issuperset(schema.names):
            remark = f"{lead}, so its columns are matched by name, as x0, x1, ... of a file laid out as in training"
            return [(column, column.name) for column in columns], remark
        raise ValueError(
            f"{lead}, and its {len(names):,} columns cannot be matched with the model's {width:,}; "
            f"give just those, in order, or add a header that names them: {wanted}"
        )
    found = {each.name: [each.name] if each.name in present else matching(names, each.name) for each in columns}
    if not (absent := [name for name, matches in found.items() if len(matches) != 1]):
        return [(column, found[column.name][0]) for column in columns], None
    if schema.named:
        raise ValueError(
            f"{file} lacks columns that the model tests: {format_list(absent)}; it has {format_list(names)}"
        )
    if by_position is None:
        raise ValueError(
            f"the model was fitted on {width} columns without names, but {file} has {len(ordered)}; "
            f"give those columns in order, or name them {format_list(schema.names, 2)}"
        )
    return by_position, None


def _as_trained(cells: pd.Series, column: Column, decimal: str | None) -> Any:
    """Return a file's column as the kind that training had, whatever the reader took it for."""
    what = f"column {cells.name!r}"
    if isinstance(column, CategoricalColumn):
        return _as_categories(factorize(cells, what), column, what)
    if not isinstance(read := as_numbers(cells, what), Factors):
        return read
    numbers = as_quantities(arrow_text(cells.astype("string")), decimal, f"{what} held numbers in training")
    return np.asarray(numbers.to_numpy(zero_copy_only=False), np.float64)


def _as_categories(read: Factors, column: CategoricalColumn, what: str) -> pd.Categorical:
    """Return the training categories, with one more for all that training never saw."""
    found, unseen = find_categories(read.values, column.categories), len(column.categories)
    marks = set(ALWAYS_MISSING + MOSTLY_MISSING if _is_text(column) else MISSING_NUMBERS)
    others = (-1 if value in marks else unseen for value in read.values)
    codes = [other if place is None else place for place, other in zip(found, others, strict=True)]
    places = np.array([*codes, -1])[read.indices]
    if new := [value for value, code in zip(read.values, codes, strict=True) if code == unseen]:
        count = np.count_nonzero(places == unseen)
        message = (
            f"{what} has a value that training never saw in {count:,} of {len(places):,} rows: {format_list(new, 3)}"
        )
        warnings.warn(message, stacklevel=1)
    categories = np.fromiter([*column.categories, object()], object)
    return pd.Categorical.from_codes(places, pd.Index(categories, object, tupleize_cols=False))


def _as_written(cells: pd.Series) -> Factors:
    if cells.dtype.kind == "f":
        cells = cells.convert_dtypes()  # a gap in a Parquet column turns its whole numbers into floats
    return Factors(cells.tolist(), np.where(cells.isna(), -1, np.arange(len(cells))))


def _distinct(names: list[str]) -> list[str]:
    """Return `names`, with an underscore after each repeat."""
    seen: dict[str, None] = {}
    for name in names:
        while name in seen:
            name += "_"
        seen[name] = None
    return list(seen)
