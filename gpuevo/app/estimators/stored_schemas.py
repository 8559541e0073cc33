"""A table's candidate tests in a checkpoint. They follow the memory budget, which may differ where a run resumes."""

from typing import Any

import numpy as np

from gpuevo.app.saving.parts import Part, number_entry
from gpuevo.app.saving.values import read_value, value_entry
from gpuevo.engine.checkpoints.checkpoint import Checkpoint
from gpuevo.tables.columns import CategoricalColumn, Column, NumericColumn
from gpuevo.tables.schema import Schema


def keep_schema(saved: Checkpoint, schema: Schema) -> None:
    """Note the schema's columns. Its classes and their weights follow from the labels."""
    entries = []
    for place, column in enumerate(schema.columns):
        if isinstance(column, NumericColumn):
            entries.append({"name": column.name, "fill": None if column.fill is None else number_entry(column.fill)})
            saved.entries |= {f"thresholds/{place}": column.thresholds, f"boundary/{place}": column.boundary}
        else:
            try:
                categories = [value_entry(category) for category in column.categories]
            except ValueError as error:
                raise ValueError(f"a checkpoint cannot hold column {column.name!r}: {error}") from None
            entries.append({"name": column.name, "categories": categories, "has_missing": column.has_missing})
            saved.entries[f"sets/{place}"] = column.sets
    saved.entries["columns"] = entries


def stored_schema(saved: Checkpoint, classes: np.ndarray, class_weight: np.ndarray, named: bool) -> Schema:
    """The inverse of `keep_schema`."""

    def column(place: int, entry: dict[str, Any]) -> Column:
        if "categories" in entry:
            categories = tuple(read_value(each) for each in Part(entry["categories"]).each())
            return CategoricalColumn(entry["name"], categories, entry["has_missing"], saved.entries[f"sets/{place}"])
        fill = None if entry["fill"] is None else Part(entry["fill"]).number()
        return NumericColumn(
            entry["name"], saved.entries[f"thresholds/{place}"], saved.entries[f"boundary/{place}"], fill
        )

    return Schema(tuple(column(*each) for each in enumerate(saved.entries["columns"])), classes, class_weight, named)
