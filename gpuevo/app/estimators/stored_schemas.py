"""A table's candidate tests in a checkpoint. They depend on the memory budget, which may differ on resuming."""

from typing import Any

import numpy as np

from gpuevo.app.values import decode_value, encode_float, encode_value
from gpuevo.engine.checkpoints.checkpoint import Checkpoint
from gpuevo.tables.columns import CategoricalColumn, Column, NumericColumn
from gpuevo.tables.schema import Schema


def store_schema(checkpoint: Checkpoint, schema: Schema) -> None:
    """Store the schema's columns in the checkpoint. Its classes and their weights follow from the labels."""
    entries: list[dict[str, Any]] = []
    for index, column in enumerate(schema.columns):
        if isinstance(column, NumericColumn):
            entries.append({"name": column.name, "fill": None if column.fill is None else encode_float(column.fill)})
            checkpoint.entries |= {f"thresholds/{index}": column.thresholds, f"boundary/{index}": column.boundary}
        else:
            try:
                categories = [encode_value(category) for category in column.categories]
            except ValueError as error:
                raise ValueError(f"a checkpoint cannot hold column {column.name!r}: {error}") from None
            entries.append({"name": column.name, "categories": categories, "has_missing": column.has_missing})
            checkpoint.entries[f"sets/{index}"] = column.sets
    checkpoint.entries["columns"] = entries


def restore_schema(checkpoint: Checkpoint, classes: np.ndarray, class_weight: np.ndarray, named: bool) -> Schema:
    """Return the schema whose columns `store_schema` stored."""
    stored = checkpoint.entries

    def column(index: int, entry: dict[str, Any]) -> Column:
        if "categories" in entry:
            categories = tuple(map(decode_value, entry["categories"]))
            return CategoricalColumn(entry["name"], categories, entry["has_missing"], stored[f"sets/{index}"])
        fill = None if entry["fill"] is None else float(decode_value(entry["fill"]))
        return NumericColumn(entry["name"], stored[f"thresholds/{index}"], stored[f"boundary/{index}"], fill)

    return Schema(tuple(column(*each) for each in enumerate(stored["columns"])), classes, class_weight, named)
