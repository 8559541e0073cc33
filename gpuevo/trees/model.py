"""The decoded tree. It predicts and prints with NumPy alone."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gpuevo.tables.columns import CategoricalColumn
from gpuevo.tables.conditions import Among, Condition, both, narrowed
from gpuevo.tables.schema import Schema
from gpuevo.text import format_text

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
        """The number of leaves."""
        return len(self.conditions) + 1

    @property
    def depth(self) -> int:
        """The most tests on a path."""
        return (max(self.counts) + 1).bit_length() - 1

    @property
    def used_columns(self) -> list[int]:
        """The positions of the columns that it tests."""
        return sorted({condition.column for condition in self.conditions.values()})

    @functools.cached_property
    def branches(self) -> dict[int, Condition]:
        """For each node but the root, what a row at its parent must meet to reach it.

        Categories and missing values that cannot reach the parent are left out.
        """
        branches = {}
        for node, condition in self.conditions.items():
            known = self.path(node).get(condition.column)
            for child, side in ((2 * node + 1, condition), (2 * node + 2, condition.negated())):
                branches[child] = narrowed(side, known) if known else side
        return branches

    def branch_text(self, node: int) -> str:
        """Return the branch that leads to `node`, as it is printed."""
        return self._worded(self.branches[node])

    def path(self, node: int) -> dict[int, Condition]:
        """Return what a row must meet to reach `node`: one condition for each column, by the column's position."""
        if node == 0:
            return {}
        parent = (node - 1) // 2
        met, last = self.path(parent), self.conditions[parent] if node % 2 else self.conditions[parent].negated()
        return met | {last.column: both(met.get(last.column, last), last)}

    def label(self, node: int) -> Any:
        """Return the class that is heaviest at `node`."""
        return self.schema.classes[self.schema.shares(self.counts[node]).argmax()]

    def walk(self, node: int = 0) -> Iterator[int]:
        """Yield the nodes' numbers, each before its left and then its right subtree."""
        yield node
        if node in self.conditions:
            yield from self.walk(2 * node + 1)
            yield from self.walk(2 * node + 2)

    def apply(self, X: Any) -> np.ndarray:
        """Return the number of the leaf that each row reaches."""
        values, rows = self.schema.values(X, self.used_columns)
        return route(self.conditions, values, np.arange(rows))

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class."""
        return self.schema.classes[self._leaf_shares().argmax(axis=1)][self._leaf_places(X)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return `(rows, classes)`: the classes' shares, by weight, of the training rows in each row's leaf."""
        return self._leaf_shares()[self._leaf_places(X)]

    def explain(self, X: Any) -> np.ndarray:
        """Return, for each row, the path that decides it as text, with the leaf's number as `apply` gives it."""
        texts = []
        for leaf in self.leaves:
            tests, label = " and ".join(map(self._worded, self.path(leaf).values())), format_text(self.label(leaf))
            texts.append(f"leaf {leaf}: if {tests} then {label}" if tests else f"leaf {leaf}: always {label}")
        return np.array(texts, object)[self._leaf_places(X)]

    def refine(self, X: Any, y: Any, *, min_samples_leaf: int = 1) -> "Tree":
        """Return the tree with its thresholds tuned on the raw training rows; it makes no more errors there.

        The search cuts only at the index's thresholds, which may be thinned. This moves each to the best gap
        between values nearby, and to the middle of that gap. A loaded tree has no index, and looks at every gap.
        """
        from gpuevo.trees.refining import refine

        return refine(self, X, y, min_samples_leaf, move=True)

    def to_sql(self) -> str:
        """Return a `CASE` expression of standard SQL that gives each row's class. NULL is a missing value."""
        from gpuevo.trees.exporting import to_sql

        return to_sql(self)

    def to_python(self, name: str = "predict") -> str:
        """Return the source of a function that gives one row's class, and does not need gpuevo."""
        from gpuevo.trees.exporting import to_python

        return to_python(self, name)

    def to_graphviz(self) -> str:
        """Return a drawing of the tree in Graphviz's DOT language."""
        from gpuevo.trees.exporting import to_graphviz

        return to_graphviz(self)

    def _leaf_shares(self) -> np.ndarray:
        return self.schema.shares(np.array([self.counts[leaf] for leaf in self.leaves]))

    def _leaf_places(self, X: Any) -> np.ndarray:
        """Return the place among `leaves` of the leaf that each row reaches."""
        places = np.zeros(max(self.counts) + 1, np.intp)
        places[self.leaves] = np.arange(self.n_leaves)
        return places[self.apply(X)]

    def _worded(self, condition: Condition) -> str:
        column = self.schema.columns[condition.column]
        if isinstance(column, CategoricalColumn) and isinstance(condition, Among):
            condition = column.worded(condition)
        return str(condition)

    def __str__(self) -> str:
        def lines(node: int, text: str, lead: str, indent: str) -> Iterator[str]:
            counts = self.schema.shown_counts(self.counts[node])
            if node not in self.conditions:
                yield f"{lead}{text} -> {format_text(self.label(node))}  [{counts}]"
                return
            yield f"{lead}{text}  [{counts}]" if node == 0 else lead + text
            yield from lines(2 * node + 1, self.branch_text(2 * node + 1), indent + "|-- ", indent + "|   ")
            yield from lines(2 * node + 2, self.branch_text(2 * node + 2), indent + "`-- ", indent + "    ")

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
