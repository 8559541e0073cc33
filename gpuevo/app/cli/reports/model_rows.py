"""Reading a file for a saved model of a table: matching its columns, and giving them their types in training."""

import dataclasses
import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuevo.app.cli.console import print_status
from gpuevo.io.frames import arrow_text
from gpuevo.io.inference.cells import ALWAYS_MISSING, MISSING_IN_TEXT, MISSING_NUMBERS, require_numbers
from gpuevo.io.inference.missing_codes import code_warnings, codes_by_column, without_codes
from gpuevo.io.names import find_column, matching_columns
from gpuevo.io.options import ReadContext
from gpuevo.io.table import read_for_prediction
from gpuevo.rules.cards.model import Card, distinct_rows
from gpuevo.tables.columns import CategoricalColumn, Column
from gpuevo.tables.conventions import differences
from gpuevo.tables.frames import Factors, as_numbers, factorize
from gpuevo.tables.schema import Schema, UnseenCategoryWarning, describe_unseen
from gpuevo.tables.spellings import find_categories
from gpuevo.text import format_list

SUSPICIOUSLY_EMPTY = 20  # rows; in a shorter file, a column may well have no value


class ModelRows(NamedTuple):
    """A file as a model reads it."""

    model: Any  # which matches `X` by name
    X: pd.DataFrame
    frame: pd.DataFrame  # the whole file
    others: list[Any]  # the names in `frame` of the other columns that were asked for, which are read as text
    context: ReadContext  # for `read_numbers_in`


class Groups(NamedTuple):
    """Rows that one leaf, rule or set of a card's rules decides. They share every result, so one stands for all."""

    numbers: np.ndarray  # as a tree's or a list's `apply` gives them
    examples: pd.DataFrame  # one row of each
    of_row: np.ndarray  # indices into `numbers`

    @staticmethod
    def of(model: Any, X: pd.DataFrame) -> "Groups":
        if isinstance(model, Card):
            first_rows, of_row = distinct_rows(model.holds(X))
            return Groups(np.arange(len(first_rows)), X.iloc[first_rows], of_row)
        of_row, numbers = pd.factorize(model.apply(X), sort=True)
        examples = np.empty(len(numbers), np.intp)
        examples[of_row] = np.arange(len(of_row))
        return Groups(numbers, X.iloc[examples], of_row)


def read_model_rows(model: Any, file: Path, reading: dict[str, Any], others: dict[str, str]) -> ModelRows:
    """Read the columns that `model` tests, and the `others` that some flags name."""
    schema, used = model.schema, model.used_columns
    text_columns = [schema.columns[index].name for index in used if _is_text(schema.columns[index])]

    def locate(frame: pd.DataFrame, has_header: bool) -> tuple[list[Any], list[tuple[Column, Any]], str | None]:
        found = [find_column(frame.columns, name, flag) for flag, name in others.items()]
        return found, *_match_columns(schema, used, list(frame.columns), has_header, found, " and ".join(others), file)

    def find_text(frame: pd.DataFrame, has_header: bool) -> list[Any]:
        found, sources, _ = locate(frame, has_header)
        return [*found, *(name for column, name in sources if _is_text(column))]

    usual, copied = schema.conventions, [others["--id"]] if "--id" in others else []
    frame, context = read_for_prediction(file, [*text_columns, *others.values()], find_text, usual, copied, **reading)
    found, sources, notice = locate(frame, context.has_header)
    if notice:
        print_status(notice)
    context.warnings = []  # those so far have been issued
    tested = {column.name: _as_training_type(frame[name], column, context) for column, name in sources}
    numeric = {column.name: name for column, name in sources if not isinstance(column, CategoricalColumn)}
    context.warnings += code_warnings({own: tested[name] for name, own in numeric.items()}, context.missing)
    if usual is not None:
        filled = {name: own for name, own in numeric.items() if not np.isnan(tested[name]).all()}
        as_read = context.conventions._replace(decimal=None) if context.options.decimal else context.conventions
        context.warnings += differences(usual, as_read, filled)
    context.warn()
    context.warnings = []
    for column, name in sources:
        if len(frame) >= SUSPICIOUSLY_EMPTY and pd.isna(tested[column.name]).all():
            message = f"column {name!r} has no value in any of the {len(frame):,} rows, but the model tests it"
            warnings.warn(message, stacklevel=1)
    X = pd.DataFrame(tested, copy=False) if tested else frame
    warnings.simplefilter("ignore", UnseenCategoryWarning)  # they have been named as the file spells them
    by_name = dataclasses.replace(model, schema=dataclasses.replace(schema, named=True, conventions=None))
    return ModelRows(by_name, X, frame, found, context)


def category_codes(values: list[Any], categories: tuple[Any, ...]) -> list[int]:
    """Return each value's index among `categories`: -1 if it marks a missing value, one past the last if new."""
    missing_markers = set(ALWAYS_MISSING + MISSING_IN_TEXT if _holds_text(categories) else MISSING_NUMBERS)
    fallbacks = (-1 if value in missing_markers else len(categories) for value in values)
    found = find_categories(values, categories)
    return [fallback if code is None else code for code, fallback in zip(found, fallbacks, strict=True)]


def _is_text(column: Column) -> bool:
    """Whether a column is read as text, with no type inference. Dates are not, since the reader normalizes them."""
    return isinstance(column, CategoricalColumn) and _holds_text(column.categories)


def _holds_text(categories: tuple[Any, ...]) -> bool:
    return any(isinstance(each, str) and not re.match(r"\d{4}-\d\d-\d\d", each) for each in categories)


def _match_columns(
    schema: Schema, used: list[int], names: list[Any], has_header: bool, identifiers: list[Any], flags: str, file: Path
) -> tuple[list[tuple[Column, Any]], str | None]:
    """Return each column that the model tests, with the name of the file's column that holds it, and any notice."""
    width = len(schema.columns)
    columns, present = [schema.columns[index] for index in used], set(names)
    ordered = names if len(names) == width else [name for name in names if name not in identifiers]
    by_position = [(schema.columns[index], ordered[index]) for index in used] if len(ordered) == width else None
    if used and not has_header:  # its names are then only positions, which a dropped column would shift
        prefix, expected = f"{file} has no header", format_list(schema.names, 3)
        if by_position is not None:
            aside = "" if ordered is names else f", {flags} aside,"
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


def _as_training_type(cells: pd.Series, column: Column, context: ReadContext) -> Any:
    """Convert a file's column to its type in training, whatever type the reader inferred."""
    description = f"column {cells.name!r}"
    if isinstance(column, CategoricalColumn):
        return _as_categories(factorize(cells, description), column, cells.name)
    return read_numbers_in(cells, context, f"{description} held numbers in training")


def read_numbers_in(cells: pd.Series, context: ReadContext, reason: str) -> np.ndarray:
    """Return a file's column as floats, or refuse a cell that is no number for this `reason`."""
    if not isinstance(converted := as_numbers(cells, f"column {cells.name!r}"), Factors):
        return converted
    numbers = require_numbers(arrow_text(cells.astype("string")), str(cells.name), context, reason)
    codes = codes_by_column([cells.name], context.missing).get(cells.name, [])
    return without_codes(pd.Series(numbers.to_numpy(zero_copy_only=False), dtype=np.float64), codes).to_numpy()


def _as_categories(factors: Factors, column: CategoricalColumn, name: Any) -> pd.Categorical:
    """Encode values as the training categories, with one extra category for all unseen values."""
    codes, unseen = category_codes(factors.values, column.categories), len(column.categories)
    row_codes = np.array([*codes, -1])[factors.indices]
    if new := [value for value, code in zip(factors.values, codes, strict=True) if code == unseen]:
        warnings.warn(describe_unseen(name, new, row_codes == unseen), stacklevel=1)
    categories = np.fromiter([*column.categories, object()], object)
    return pd.Categorical.from_codes(row_codes, pd.Index(categories, object, tupleize_cols=False))
