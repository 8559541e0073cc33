"""The columns that `gpuevo predict` writes, from a saved model and a file of rows."""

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
from gpuevo.io.inference.cells import ALWAYS_MISSING, MISSING_IN_TEXT, MISSING_NUMBERS, require_numbers
from gpuevo.io.names import find_column, matching_columns
from gpuevo.io.table import read_for_prediction
from gpuevo.patterns.model import Finding, Patterns
from gpuevo.rules.model import RuleList
from gpuevo.tables.columns import CategoricalColumn, Column
from gpuevo.tables.frames import Factors, as_numbers, factorize
from gpuevo.tables.schema import Schema
from gpuevo.tables.spellings import find_categories
from gpuevo.text import format_list
from gpuevo.trees.model import Tree


class Request(NamedTuple):
    """The command's arguments. `reading` holds the options for the file's reader."""

    file: Path
    reading: dict[str, Any]
    identifier: str | None
    explain: bool
    proba: bool


def classify_rows(model: Tree | RuleList, request: Request) -> Columns:
    """Return the result's columns for a tree or a rule list."""
    schema, used = model.schema, model.used_columns
    for flag in ("date", "series", "adjusted"):
        if request.reading.pop(flag, None) is not None:
            raise ValueError(f"--{flag} is for patterns in time series, and this model is for tables")
    text_columns = [schema.columns[index].name for index in used if _is_text(schema.columns[index])]
    id_columns = [] if request.identifier is None else [request.identifier]

    def locate(frame: pd.DataFrame) -> tuple[list[Any], list[tuple[Column, Any]], str | None]:
        identifiers = [find_column(frame.columns, name, "--id") for name in id_columns]
        return identifiers, *_match_columns(schema, used, frame, identifiers, request.file)

    def find_text(frame: pd.DataFrame) -> list[Any]:
        identifiers, sources, _ = locate(frame)
        return [*identifiers, *(name for column, name in sources if _is_text(column))]

    frame = read_for_prediction(request.file, [*text_columns, *id_columns], find_text, **request.reading)
    identifiers, sources, notice = locate(frame)
    if notice:
        print_status(notice)
    tested = {column.name: _as_training_type(frame[name], column, frame.attrs["decimal"]) for column, name in sources}
    X = pd.DataFrame(tested, copy=False) if tested else frame
    model = dataclasses.replace(model, schema=dataclasses.replace(schema, named=True))  # X now has the model's names

    # Rows that one leaf or rule decides share every result, so only the first of them is predicted.
    _, first_rows, indices = np.unique(model.apply(X), return_index=True, return_inverse=True)
    representatives = X.iloc[first_rows]
    results = {"prediction": list(model.predict(representatives))}
    if request.proba:
        names = _deduplicate([f"probability_{label}" for label in schema.classes])
        results |= dict(zip(names, model.predict_proba(representatives).T.tolist(), strict=True))
    if request.explain:
        results["explanation"] = model.explain(representatives).tolist()
    copied = {_deduplicate([*results, str(name)])[-1]: _identifier_column(frame[name]) for name in identifiers}
    return copied | {name: Factors(values, indices) for name, values in results.items()}


def match_rows(model: Patterns | Finding, request: Request) -> Columns:
    """Return the result's columns for patterns: each row's series and date, and whether it matches each."""
    from gpuevo.io.panel import read_in_file_order

    if request.proba:
        raise ValueError("--proba is for trees and rules; a pattern matches or does not")
    found = Patterns((model,), model.question) if isinstance(model, Finding) else model
    panel, identifiers = read_in_file_order(request.file, request.identifier, **request.reading)
    matched, dates = found.predict(panel), factorize(panel["date"].to_numpy(), "date")
    days = dates.values if panel["date"].dtype.kind != "M" else pd.DatetimeIndex(dates.values).astype(str).tolist()
    results = {"series": factorize(panel["series"], "series"), "date": Factors(days, dates.indices)}
    flags: dict[str, Any] = {"prediction": matched.any(axis=1)}
    flags |= {f"pattern_{number}": matches for number, matches in enumerate(matched.T, 1)}
    results |= {name: Factors([False, True], each.astype(np.int8)) for name, each in flags.items()}
    if request.explain:
        texts = [f"{number}. {finding.pattern}" for number, finding in enumerate(found, 1)]
        first_match = np.column_stack([matched, np.ones(len(panel), bool)]).argmax(axis=1)
        results["explanation"] = Factors([*texts, ""], first_match)
    return {_deduplicate([*results, str(each.name)])[-1]: _identifier_column(each) for each in identifiers} | results


# For each kind of saved model that predicts, the function that reads the file and gives the result's columns.
PREDICTORS: dict[str, Callable[[Any, Request], Columns]] = {
    "tree": classify_rows,
    "rules": classify_rows,
    "patterns": match_rows,
}


def _is_text(column: Column) -> bool:
    """Whether a column is read as text, with no type inference. Dates are not, since the reader normalizes them."""
    categories = column.categories if isinstance(column, CategoricalColumn) else ()
    return any(isinstance(each, str) and not re.match(r"\d{4}-\d\d-\d\d", each) for each in categories)


def _match_columns(
    schema: Schema, used: list[int], frame: pd.DataFrame, identifiers: list[Any], file: Path
) -> tuple[list[tuple[Column, Any]], str | None]:
    """Return each column that the model tests, with the name of the file's column that holds it, and any notice."""
    names, width = list(frame.columns), len(schema.columns)
    columns, present = [schema.columns[index] for index in used], set(names)
    ordered = names if len(names) == width else [name for name in names if name not in identifiers]
    by_position = [(schema.columns[index], ordered[index]) for index in used] if len(ordered) == width else None
    if used and not frame.attrs["has_header"]:  # its names are then only positions, which a dropped column would shift
        prefix, expected = f"{file} has no header", format_list(schema.names, 3)
        if by_position is not None:
            aside = "" if ordered is names else ", --id aside,"
            return by_position, f"{prefix}, so its columns{aside} are matched by position with the model's {expected}"
        if len(names) > width and present.issuperset(schema.names):
            notice = f"{prefix}, so its columns are matched by name, as x0, x1, ... of a file laid out as in training"
            return [(column, column.name) for column in columns], notice
        raise ValueError(
            f"{prefix}, and its {len(names):,} columns cannot be matched with the model's {width:,}; "
            f"give just those, in order, or add a header that names them: {expected}"
        )
    found = {each.name: [each.name] if each.name in present else matching_columns(names, each.name) for each in columns}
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


def _as_training_type(cells: pd.Series, column: Column, decimal: str | None) -> Any:
    """Convert a file's column to its type in training, whatever type the reader inferred."""
    description = f"column {cells.name!r}"
    if isinstance(column, CategoricalColumn):
        return _as_categories(factorize(cells, description), column, description)
    if not isinstance(converted := as_numbers(cells, description), Factors):
        return converted
    numbers = require_numbers(arrow_text(cells.astype("string")), decimal, f"{description} held numbers in training")
    return np.asarray(numbers.to_numpy(zero_copy_only=False), np.float64)


def _as_categories(factors: Factors, column: CategoricalColumn, description: str) -> pd.Categorical:
    """Encode values as the training categories, with one extra category for all unseen values."""
    found, unseen = find_categories(factors.values, column.categories), len(column.categories)
    missing_markers = set(ALWAYS_MISSING + MISSING_IN_TEXT if _is_text(column) else MISSING_NUMBERS)
    # In pandas, the code -1 is a missing value.
    fallbacks = (-1 if value in missing_markers else unseen for value in factors.values)
    codes = [fallback if code is None else code for code, fallback in zip(found, fallbacks, strict=True)]
    row_codes = np.array([*codes, -1])[factors.indices]
    if new := [value for value, code in zip(factors.values, codes, strict=True) if code == unseen]:
        count = np.count_nonzero(row_codes == unseen)
        share = f"{count:,} of {len(row_codes):,} rows"
        message = f"{description} has a value that training never saw in {share}: {format_list(new, 3)}"
        warnings.warn(message, stacklevel=1)
    categories = np.fromiter([*column.categories, object()], object)
    return pd.Categorical.from_codes(row_codes, pd.Index(categories, object, tupleize_cols=False))


def _identifier_column(cells: pd.Series) -> Factors:
    """Return the `--id` column, to be copied to the result unchanged."""
    if cells.dtype.kind == "f":
        cells = cells.convert_dtypes()  # a missing value turns a Parquet column of integers into floats
    return Factors(cells.tolist(), np.where(cells.isna(), -1, np.arange(len(cells))))


def _deduplicate(names: list[str]) -> list[str]:
    """Return `names`, with an underscore after each duplicate."""
    seen: dict[str, None] = {}
    for name in names:
        while name in seen:
            name += "_"
        seen[name] = None
    return list(seen)
