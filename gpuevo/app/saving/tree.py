"""The kind `tree`."""

from typing import Any

import numpy as np

from gpuevo.app.saving.estimators import describe_estimator, fitted_model, restore_estimator
from gpuevo.app.saving.parts import Part
from gpuevo.app.saving.schemas import MEMBERS, SavedSchema, describe_condition, describe_schema
from gpuevo.app.saving.values import value_entry
from gpuevo.tables.conditions import Condition, Range
from gpuevo.trees.model import Tree

DEEPEST = 14  # the nodes' numbers fit 16 bits


def describe(model: Any) -> dict[str, Any]:
    tree = model if isinstance(model, Tree) else fitted_model(model)

    def entry(node: int) -> dict[str, Any]:
        if node not in tree.conditions:
            return {"class": value_entry(tree.label(node)), "counts": np.asarray(tree.counts[node]).tolist()}
        test = describe_condition(tree.conditions[node])
        return {"if": test, "then": entry(2 * node + 1), "else": entry(2 * node + 2)}

    members = describe_schema(tree.schema, tree.used_columns) | {"tree": entry(0)}
    return members if tree is model else members | {"estimator": describe_estimator(model, "TreeClassifier")}


def restore(document: Part, bare: bool) -> Any:
    saved = SavedSchema(document.only(*MEMBERS, "tree", "estimator"))
    conditions: dict[int, Condition] = {}
    counts: dict[int, np.ndarray] = {}

    def visit(part: Part, node: int, depth: int) -> np.ndarray:
        if "if" not in part:
            counts[node] = saved.counts(part.only("class", "counts")["counts"])
            if saved.label(part["class"]) != saved.schema.shares(counts[node]).argmax():
                part["class"].must("be the heaviest class in the leaf's counts")
            return counts[node]
        if depth == DEEPEST:
            raise ValueError(f"the tree is deeper than the limit of {DEEPEST} tests on a path")
        condition = conditions[node] = saved.condition(part.only("if", "then", "else")["if"])
        if isinstance(condition, Range) and ("above" in part["if"] or "not_in" in part["if"]):
            part["if"].must("test a number by 'at_most' alone, or by 'in'")
        counts[node] = visit(part["then"], 2 * node + 1, depth + 1) + visit(part["else"], 2 * node + 2, depth + 1)
        return counts[node]

    visit(document["tree"], 0, 0)
    tree = Tree(dict(sorted(conditions.items())), dict(sorted(counts.items())), saved.schema)
    return restore_estimator(document, tree, "TreeClassifier", bare)
