"""The kinds `tree` and `regression_tree`."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import UNSET, Meta, UnsetType, field

from gpuevo.app.saving.conditions import ConditionEntry, ConditionReader, condition_to_json
from gpuevo.app.saving.schemas import ClassReader, ColumnsDocument, SchemaDocument, schema_from_json, schema_to_json
from gpuevo.app.saving.validation import Count, Entry, NumberOrNan, PositiveCount, Sum, Value, Weight, check_length
from gpuevo.app.values import encode_float, encode_value
from gpuevo.tables.conditions import Among, Condition, Range
from gpuevo.tables.objectives import BUILT_IN
from gpuevo.tables.schema import Schema
from gpuevo.tables.targets import STATISTICS, WEIGHT
from gpuevo.trees.front import Front
from gpuevo.trees.model import RegressionTree, Tree, TreeModel
from gpuevo.trees.structure import MAX_LEAVES, MAX_TREE_DEPTH, with_ancestors

MAX_FRONT_TREES = 64
MAX_SAVED_LEAVES = 4 * MAX_LEAVES  # in one tree; finding its front takes their square


class NodeEntry(Entry):
    """An inner node (`if`, `then`, `else`) or a leaf. msgspec has no union of untagged objects."""

    condition: ConditionEntry | UnsetType = field(default=UNSET, name="if")
    left: "NodeEntry | UnsetType" = field(default=UNSET, name="then")
    right: "NodeEntry | UnsetType" = field(default=UNSET, name="else")
    label: Value | UnsetType = field(default=UNSET, name="class")
    counts: list[Count] | UnsetType = UNSET
    weights: list[Weight] | UnsetType = UNSET
    probabilities: list[Weight] | UnsetType = UNSET
    value: Sum | UnsetType = UNSET
    rows: Count | UnsetType = UNSET
    sums: list[Sum] | UnsetType = UNSET

    @property
    def members(self) -> set[str]:
        """The names of the members that the file gives."""
        names = zip(self.__struct_fields__, self.__struct_encode_fields__, strict=True)
        return {written for name, written in names if getattr(self, name) is not UNSET}


class FrontEntry(Entry):
    """The trees that an estimator's front is pruned from, and the held-out loss at some sizes."""

    trees: Annotated[list[NodeEntry], Meta(min_length=1, max_length=MAX_FRONT_TREES)]
    cross_validated: list[tuple[PositiveCount, NumberOrNan]]


class TreeDocument(SchemaDocument):
    """The members of a file that holds a tree for classes."""

    tree: NodeEntry
    loss: Literal["misclassification", "log_loss", "brier"] | None = "misclassification"
    smoothing: Weight = 0.0
    front: FrontEntry | UnsetType = UNSET


class RegressionTreeDocument(ColumnsDocument):
    """The members of a file that holds a tree for a number."""

    tree: NodeEntry
    loss: Literal["squared_error", "poisson"] | None
    front: FrontEntry | UnsetType = UNSET


def classifier_class() -> type:
    """Import and return the estimator of the kind `tree`."""
    from gpuevo.app.estimators.tree import TreeClassifier

    return TreeClassifier


def regressor_class() -> type:
    """Import and return the estimator of the kind `regression_tree`."""
    from gpuevo.app.estimators.tree import TreeRegressor

    return TreeRegressor


def to_json(tree: TreeModel, others: Sequence[TreeModel] = ()) -> dict[str, Any]:
    """Return a document's members. Its columns also serve the `others`, with only the categories that those list."""
    listed: dict[int, set[int]] = collections.defaultdict(set)
    for condition in (condition for other in others for condition in other.conditions.values()):
        listed[condition.column] |= condition.codes if isinstance(condition, Among) else set()
    smoothing = {} if tree.schema.numeric_target else {"smoothing": float(tree.smoothing)}
    return schema_to_json(tree.schema, tree.used_columns, listed) | {
        "loss": tree.loss,
        **smoothing,
        "tree": _subtree(tree, 0),
    }


def estimator_to_json(estimator: Any) -> dict[str, Any]:
    """Return the members for a fitted estimator's tree and front. Only a built-in loss can find the front again."""
    tree, front = estimator.tree_, estimator._front
    if front is None or tree.loss is None:
        return to_json(tree)
    held_out = [[size, encode_float(loss)] for size, loss in front.cross_validated.items()]
    entry = {"trees": [_subtree(each, 0) for each in front.trees], "cross_validated": held_out}
    return to_json(tree, front.trees) | {"front": entry}


def _subtree(tree: TreeModel, node: int) -> dict[str, Any]:
    if node in tree.conditions:
        condition = condition_to_json(tree.conditions[node])
        return {"if": condition, "then": _subtree(tree, 2 * node + 1), "else": _subtree(tree, 2 * node + 2)}
    counts = np.asarray(tree.counts[node]).tolist()
    if tree.schema.numeric_target:
        return {"value": encode_float(tree.label(node)), "rows": counts[0], "sums": tree.sums(node).tolist()}
    leaf = {"class": encode_value(tree.label(node)), "counts": counts}
    if tree.statistics is not None:
        leaf["weights"] = tree.sums(node).tolist()
    if tree.values is not None:
        leaf["probabilities"] = [encode_float(each) for each in tree.value(node).tolist()]
    return leaf


def from_json(document: TreeDocument | RegressionTreeDocument) -> TreeModel:
    """Return the tree. An inner node's counts are the sum of its children's."""
    return _TreeReader(document, schema_from_json(document)).tree(document.tree, "tree")


def front_from_json(document: TreeDocument | RegressionTreeDocument, tree: TreeModel) -> dict[str, Any]:
    """Return the attributes of the estimator of `tree` that the document holds besides."""
    if document.front is UNSET:
        return {}
    if document.loss is None:
        raise ValueError("a front needs a built-in loss")
    reader = _TreeReader(document, tree.schema)
    trees = [reader.tree(each, f"front.trees[{index}]") for index, each in enumerate(document.front.trees)]
    held_out = {size: float(loss) for size, loss in document.front.cross_validated}
    return {"_front": Front(trees, BUILT_IN[document.loss], held_out)}


class _TreeReader:
    """Reads the trees of one document."""

    def __init__(self, document: TreeDocument | RegressionTreeDocument, schema: Schema) -> None:
        self._document, self._schema, self._conditions = document, schema, ConditionReader(schema.columns)
        self._classes = ClassReader(document.classes if isinstance(document, TreeDocument) else [])

    def tree(self, root: NodeEntry, path: str) -> TreeModel:
        conditions: dict[int, Condition] = {}
        leaves: dict[int, tuple[NodeEntry, str]] = {}

        def visit(entry: Any, node: int, path: str) -> None:
            if entry.members != {"if", "then", "else"}:
                leaves[node] = entry, path
                return
            test = entry.condition
            if (node + 1).bit_length() > MAX_TREE_DEPTH:
                raise ValueError(f"the tree is deeper than the limit of {MAX_TREE_DEPTH} tests on a path")
            conditions[node] = self._conditions.condition(test, f"{path}.if")
            if isinstance(conditions[node], Range) and (test.above is not UNSET or test.not_in is not UNSET):
                raise ValueError(f"{path}.if must test a number by 'at_most' alone, or by 'in'")
            visit(entry.left, 2 * node + 1, f"{path}.then")
            visit(entry.right, 2 * node + 2, f"{path}.else")

        visit(root, 0, path)
        if len(leaves) > MAX_SAVED_LEAVES:
            raise ValueError(f"{path} has more than the limit of {MAX_SAVED_LEAVES:,} leaves")
        read = self._regression_tree if self._schema.numeric_target else self._classification_tree
        return read(dict(sorted(conditions.items())), leaves)

    def _classification_tree(self, conditions: Mapping[int, Condition], leaves: Mapping[int, Any]) -> Tree:
        document, classes = self._document, self._classes
        assert isinstance(document, TreeDocument)
        first = next(iter(leaves.values()))[0]
        extras = {"weights"} & first.members | ({"probabilities"} if document.loss is None else set())
        _require_members(leaves, ["class", "counts", *sorted(extras)])

        def by_class(name: str) -> Any:
            if name not in extras:
                return None
            return {
                node: classes.weights(getattr(each, name), f"{path}.{name}") for node, (each, path) in leaves.items()
            }

        counts = {node: classes.counts(entry.counts, f"{path}.counts") for node, (entry, path) in leaves.items()}
        weights = by_class("weights") and with_ancestors(by_class("weights"))
        tree = Tree(conditions, with_ancestors(counts), self._schema, weights, document.loss, document.smoothing)
        tree = dataclasses.replace(tree, values=by_class("probabilities"))
        for node, (entry, path) in leaves.items():
            if classes.index(entry.label, f"{path}.class") != tree.value(node).argmax():
                raise ValueError(f"{path}.class must be the class with the largest weighted count")
        return tree

    def _regression_tree(self, conditions: Mapping[int, Condition], leaves: Mapping[int, Any]) -> RegressionTree:
        _require_members(leaves, ["value", "rows", "sums"])
        for entry, path in leaves.values():
            check_length(entry.sums, STATISTICS, f"{path}.sums")
            if entry.sums[WEIGHT] < 0:
                raise ValueError(f"{path}.sums must start with a weight, which is never negative")
        counts = with_ancestors({node: np.array([entry.rows]) for node, (entry, _) in leaves.items()})
        sums = with_ancestors({node: np.array(entry.sums, np.float64) for node, (entry, _) in leaves.items()})
        tree = RegressionTree(conditions, counts, self._schema, sums, self._document.loss)
        if tree.loss is None:
            return dataclasses.replace(tree, values={node: np.array(each.value) for node, (each, _) in leaves.items()})
        for node, (entry, path) in leaves.items():
            if entry.value != tree.label(node):
                raise ValueError(f"{path}.value must be the second of its sums over the first")
        return tree


def _require_members(leaves: Mapping[int, tuple[NodeEntry, str]], names: list[str]) -> None:
    for entry, path in leaves.values():
        if entry.members != set(names):
            listed = f"{', '.join(map(repr, names[:-1]))} and {names[-1]!r}"
            raise ValueError(f"{path} must have either 'if', 'then' and 'else', or {listed}")
