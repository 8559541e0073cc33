"""What saved trees and rule lists share: columns, classes and conditions."""

import re
from typing import Any

import numpy as np

from gpuevo.app.saving.parts import Part, float32_entries, number_entry
from gpuevo.app.saving.values import distinct_values, identity, read_value, value_entry
from gpuevo.tables.columns import MOST_CODES, CategoricalColumn, Column, NumericColumn
from gpuevo.tables.conditions import MISSING, Among, Condition, Range
from gpuevo.tables.schema import Schema
from gpuevo.text import python_scalar

MEMBERS = ("classes", "class_type", "class_weights", "match_by", "columns")
MOST_COLUMNS = 100_000
MOST_CLASSES = 65_536
MOST_CLASS_LETTERS = 2**24  # NumPy pads each text to the longest

_CLASS_TYPE = re.compile(
    r"object|str|bytes|bool|u?int(8|16|32|64)|float(16|32|64)|(datetime|timedelta)64\[(Y|M|W|D|h|m|s|ms|us|ns)\]"
)
_CLASS_VALUES: dict[str, list[type]] = {  # by NumPy's kind, whole numbers aside
    "U": [str],
    "S": [bytes],
    "b": [bool],
    "f": [int, float],
    "M": [np.datetime64],
    "m": [np.timedelta64],
}


def describe_schema(schema: Schema, used: list[int]) -> dict[str, Any]:
    """Return the members for a schema, with no candidate tests, and no values from columns that are not `used`."""
    dtype, tested = schema.classes.dtype, set(used)
    return {
        "classes": [value_entry(label) for label in schema.classes],
        "class_type": {"U": "str", "S": "bytes", "T": "object"}.get(dtype.kind, dtype.name),
        "class_weights": float32_entries(schema.class_weight),
        "match_by": "name" if schema.named else "position",
        "columns": [_describe_column(column, place in tested) for place, column in enumerate(schema.columns)],
    }


def _describe_column(column: Column, used: bool) -> dict[str, Any]:
    numeric = isinstance(column, NumericColumn)
    entry: dict[str, Any] = {"name": column.name, "type": "number" if numeric else "category"}
    if used and isinstance(column, CategoricalColumn):
        try:
            entry["categories"] = [value_entry(each) for each in column.categories] + [None] * column.has_missing
        except ValueError as error:
            raise ValueError(f"in column {column.name!r}, {error}") from None
    if used and isinstance(column, NumericColumn) and column.fill is not None:
        entry["missing_as"] = number_entry(column.fill)
    return entry


def describe_condition(condition: Condition) -> dict[str, Any]:
    entry: dict[str, Any] = {"column": condition.name}
    if isinstance(condition, Among):
        members = [value_entry(condition.categories[code - 1]) for code in sorted(condition.codes - {MISSING})]
        return entry | {"not_in" if condition.inverted else "in": members + [None] * (MISSING in condition.codes)}
    if condition.empty and condition.missing:
        return entry | {"in": [None]}
    if condition.low is None and condition.high is None and not condition.missing:
        return entry | {"not_in": [None]}
    bounds = {"above": condition.low, "at_most": condition.high}
    entry |= {name: number_entry(bound) for name, bound in bounds.items() if bound is not None}
    return entry | ({"or_missing": True} if condition.missing else {})


class SavedSchema:
    """A file's schema, which reads the conditions and classes that refer to it."""

    def __init__(self, document: Part) -> None:
        classes = distinct_values(document["classes"], 1, MOST_CLASSES)
        self._labels = {key: place for place, key in enumerate(classes)}
        weights = [each.number(0, 1e20) for each in document["class_weights"].each(len(classes), len(classes))]
        if document["match_by"].value not in ("name", "position"):
            document["match_by"].must("be 'name' or 'position'")
        self._places: dict[str, int] = {}
        self._codes: dict[str, dict[str, int]] = {}
        self.schema = Schema(
            columns=tuple(map(self._column, document["columns"].each(1, MOST_COLUMNS))),
            classes=_class_array(list(classes.values()), document["class_type"]),
            class_weight=np.array(weights, np.float32),
            named=document["match_by"].value == "name",
            searchable=False,
        )

    def _column(self, part: Part) -> Column:
        if (name := part["name"].text()) in self._places:
            part["name"].must("differ from the names before it")
        self._places[name] = len(self._places)
        if part["type"].value == "number":
            fill = part["missing_as"].number() if "missing_as" in part.only("name", "type", "missing_as") else None
            return NumericColumn(name, np.empty(0), np.empty(0, bool), fill)
        if part["type"].value != "category":
            part["type"].must("be 'number' or 'category'")
        listed = part.only("name", "type", "categories").value.get("categories", [])
        has_missing = isinstance(listed, list) and listed[-1:] == [None]
        categories = distinct_values(Part(listed[:-1] if has_missing else listed, part, "categories"), 0, MOST_CODES)
        self._codes[name] = {key: code for code, key in enumerate([identity(None), *categories])}
        return CategoricalColumn(name, tuple(categories.values()), has_missing, np.empty(0, np.int64))

    def label(self, part: Part) -> int:
        """Return the place of a class."""
        place = self._labels.get(identity(read_value(part)))
        return part.must("be one of the classes") if place is None else place

    def counts(self, part: Part) -> np.ndarray:
        return part.counts(len(self._labels))

    def condition(self, part: Part) -> Condition:
        if (place := self._places.get(part["column"].text())) is None:
            part["column"].must("be the name of one of the columns")
        column, inverted = self.schema.columns[place], "not_in" in part
        if isinstance(column, NumericColumn) and not inverted and "in" not in part:
            return _bounded(part, place, column)
        key = "not_in" if inverted else "in"
        members = part.only("column", key)[key]
        if isinstance(column, NumericColumn):
            if members.value != [None] or column.fill is not None:
                members.must("be [null], on a column of numbers that has no 'missing_as'")
            only_missing = Range(place, column.name, 0.0, 0.0, missing=True)
            return only_missing.negated() if inverted else only_missing
        codes = set()
        for member in members.each(1, MOST_CODES + 1):
            value = None if member.value is None else read_value(member)
            if (code := self._codes[column.name].get(identity(value))) is None:
                member.must("be null or one of the column's categories")
            codes.add(code)
        return Among(place, column.name, column.categories, frozenset(codes), inverted)


def _bounded(part: Part, place: int, column: NumericColumn) -> Range:
    part.only("column", "above", "at_most", *(["or_missing"] if column.fill is None else []))
    low, high = (part[name].number() if name in part else None for name in ("above", "at_most"))
    missing = None if column.fill is not None else "or_missing" in part and part["or_missing"].flag()
    condition = Range(place, column.name, low, high, missing)
    if condition.empty or (low is None and high is None):
        part.must("have 'above', 'at_most', or both in rising order")
    return condition


def _class_array(labels: list[Any], kind: Part) -> np.ndarray:
    if not _CLASS_TYPE.fullmatch(kind.text()):
        kind.must("be a type like 'object', 'str' or 'int64'")
    dtype = np.dtype(kind.value)
    if dtype.kind == "O":
        return np.fromiter(labels, object, len(labels))
    if not all(type(label) in _CLASS_VALUES.get(dtype.kind, [int]) for label in labels):
        kind.must("be the type of every class")
    if dtype.kind in "US" and len(labels) * max(map(len, labels)) > MOST_CLASS_LETTERS:
        raise ValueError(f"the classes, each as long as the longest, pass the limit of {MOST_CLASS_LETTERS:,} letters")
    try:
        with np.errstate(over="ignore"):
            classes = np.array(labels, dtype)
        exact = [python_scalar(label) for label in classes] == labels and len(np.unique(classes)) == len(labels)
    except (OverflowError, TypeError):
        exact = False
    return classes if exact else kind.must("be a type that holds every class exactly, and keeps them apart")
