"""The kind `tree`."""

from typing import Any

import numpy as np
from msgspec import UNSET, UnsetType, field

from gpuevo.app.saving.conditions import ConditionEntry, ConditionReader, condition_to_json
from gpuevo.app.saving.schemas import ClassReader, SchemaDocument, schema_from_json, schema_to_json
from gpuevo.app.saving.validation import Count, Entry, Value
from gpuevo.app.values import encode_value
from gpuevo.tables.conditions import Condition, Range
from gpuevo.trees.model import Tree

MAX_SAVED_DEPTH = 14  # the nodes' indices fit 16 bits


class NodeEntry(Entry):
    """An inner node (`if`, `then`, `else`) or a leaf (`class`, `counts`). msgspec has no union of untagged objects."""

    condition: ConditionEntry | UnsetType = field(default=UNSET, name="if")
    left: "NodeEntry | UnsetType" = field(default=UNSET, name="then")
    right: "NodeEntry | UnsetType" = field(default=UNSET, name="else")
    label: Value | UnsetType = field(default=UNSET, name="class")
    counts: list[Count] | UnsetType = UNSET


class TreeDocument(SchemaDocument):
    """The members of a file that holds a tree."""

    tree: NodeEntry


def estimator_class() -> type:
    """Import and return the estimator of this kind."""
    from gpuevo.app.estimators.tree import TreeClassifier

    return TreeClassifier


def to_json(tree: Tree) -> dict[str, Any]:
    """Return a `TreeDocument`'s members."""

    def subtree(node: int) -> dict[str, Any]:
        if node not in tree.conditions:
            return {"class": encode_value(tree.label(node)), "counts": np.asarray(tree.counts[node]).tolist()}
        condition = condition_to_json(tree.conditions[node])
        return {"if": condition, "then": subtree(2 * node + 1), "else": subtree(2 * node + 2)}

    return schema_to_json(tree.schema, tree.used_columns) | {"tree": subtree(0)}


def from_json(document: TreeDocument) -> Tree:
    """Return the tree. An inner node's counts are the sum of its children's."""
    schema = schema_from_json(document)
    classes, reader = ClassReader(document.classes), ConditionReader(schema.columns)
    conditions: dict[int, Condition] = {}
    counts: dict[int, np.ndarray] = {}

    def visit(entry: NodeEntry, node: int, depth: int, path: str) -> np.ndarray:
        match entry.condition, entry.left, entry.right, entry.label, entry.counts:
            case UnsetType(), UnsetType(), UnsetType(), Value() as label, list() as leaf_counts:
                counts[node] = classes.counts(leaf_counts, f"{path}.counts")
                if classes.index(label, f"{path}.class") != schema.shares(counts[node]).argmax():
                    raise ValueError(f"{path}.class must be the class with the largest weighted count")
            case ConditionEntry() as test, NodeEntry() as left, NodeEntry() as right, UnsetType(), UnsetType():
                if depth == MAX_SAVED_DEPTH:
                    raise ValueError(f"the tree is deeper than the limit of {MAX_SAVED_DEPTH} tests on a path")
                conditions[node] = reader.condition(test, f"{path}.if")
                if isinstance(conditions[node], Range) and (test.above is not UNSET or test.not_in is not UNSET):
                    raise ValueError(f"{path}.if must test a number by 'at_most' alone, or by 'in'")
                left_counts = visit(left, 2 * node + 1, depth + 1, f"{path}.then")
                counts[node] = left_counts + visit(right, 2 * node + 2, depth + 1, f"{path}.else")
            case _:
                raise ValueError(f"{path} must have either 'if', 'then' and 'else', or 'class' and 'counts'")
        return counts[node]

    visit(document.tree, 0, 0, "tree")
    return Tree(dict(sorted(conditions.items())), dict(sorted(counts.items())), schema)
