"""The decoded tree. It predicts and prints with NumPy alone."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gpuevo.tables.conditions import Condition, shown
from gpuevo.tables.schema import Schema

Values = Mapping[int, np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class Tree:
    """A decision tree. Node i has its children at 2i + 1, for rows that meet its condition, and at 2i + 2.

    Attributes:
        conditions: The condition of each inner node.
        counts: For every node, the training rows of each class that reach it.
        schema: The columns and classes of the training table.
    """

    conditions: Mapping[int, Condition]
    counts: Mapping[int, np.ndarray]
    schema: Schema

    @property
    def leaves(self) -> list[int]:
        """The leaves' numbers, from left to right."""
        return [node for node in self.walk() if node not in self.conditions]

    @property
    def n_leaves(self) -> int:
        return len(self.conditions) + 1

    @property
    def depth(self) -> int:
        """The most tests on a path."""
        return (max(self.counts) + 1).bit_length() - 1

    def walk(self, node: int = 0) -> Iterator[int]:
        """Yield the nodes' numbers, each before its left and then its right subtree."""
        yield node
        if node in self.conditions:
            yield from self.walk(2 * node + 1)
            yield from self.walk(2 * node + 2)

    def apply(self, X: Any) -> np.ndarray:
        """Return the number of the leaf that each row reaches."""
        values, rows = self.schema.values(X, (condition.column for condition in self.conditions.values()))
        return route(self.conditions, values, np.arange(rows))

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class."""
        return self.schema.classes[node_shares(self).argmax(axis=1)[self.apply(X)]]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return `(rows, classes)`: the classes' shares, by weight, of the training rows in each row's leaf."""
        return node_shares(self)[self.apply(X)]

    def refine(self, X: Any, y: Any, *, min_samples_leaf: int = 1) -> "Tree":
        """Return the tree with its thresholds tuned on the raw training rows; it makes no more errors there.

        The search cuts only at the index's thresholds, which may be thinned. This moves each to the best gap
        between values nearby, and to the middle of that gap.
        """
        from gpuevo.trees.refining import refine

        return refine(self, X, y, min_samples_leaf, move=True)

    def __str__(self) -> str:
        labels = node_shares(self).argmax(axis=1)

        def lines(node: int, text: str, lead: str, indent: str) -> Iterator[str]:
            counts = self.schema.shown_counts(self.counts[node])
            if node not in self.conditions:
                yield f"{lead}{text} -> {shown(self.schema.classes[labels[node]])}  [{counts}]"
                return
            yield f"{lead}{text}  [{counts}]" if node == 0 else lead + text
            condition = self.conditions[node]
            yield from lines(2 * node + 1, str(condition), indent + "|-- ", indent + "|   ")
            yield from lines(2 * node + 2, str(condition.negated()), indent + "`-- ", indent + "    ")

        return "\n".join(lines(0, "all rows", "", ""))

    __repr__ = __str__


def node_shares(tree: Tree) -> np.ndarray:
    """Return the class probabilities of every node, in an array indexed by node number."""
    counts = np.zeros((max(tree.counts) + 1, len(tree.schema.classes)), np.int64)
    counts[list(tree.counts)] = list(tree.counts.values())
    return tree.schema.shares(counts)


def route(conditions: Mapping[int, Condition], values: Values, rows: np.ndarray, node: int = 0) -> np.ndarray:
    """Return the leaf that each of `rows` reaches from `node`."""
    reached = np.full(len(rows), node, np.int16)
    if node in conditions and len(rows):
        left = conditions[node].holds(values[conditions[node].column][rows])
        reached[left] = route(conditions, values, rows[left], 2 * node + 1)
        reached[~left] = route(conditions, values, rows[~left], 2 * node + 2)
    return reached


def decode_tree(tests: Any, counts: Any, schema: Schema) -> Tree:
    """Return the tree that one genome's arrays stand for."""
    inner = np.flatnonzero(tests >= 0).tolist()
    nodes = sorted([0] + [2 * node + side for node in inner for side in (1, 2)])
    return Tree(
        conditions={node: schema.condition(int(tests[node])) for node in inner},
        counts={node: counts[node, : len(schema.classes)].astype(np.int64) for node in nodes},
        schema=schema,
    )
