"""The decoded tree. It predicts and prints with NumPy alone."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuevo.tables.schema import Schema
from gpuevo.text import format_text
from gpuevo.trees import exporting, refining
from gpuevo.trees.structure import TreeStructure, route


@dataclasses.dataclass(frozen=True, eq=False)
class Tree(TreeStructure):
    """A decision tree. Node i has its children at 2i + 1, for rows that meet its condition, and at 2i + 2.

    Attributes:
        conditions: The condition of each inner node.
        counts: For every node, the training rows of each class that reach it.
        schema: The columns and classes of the training table.
    """

    def apply(self, X: Any) -> np.ndarray:
        """Route rows to their leaves.

        Args:
            X: A frame with the columns that the model tests, or an array laid out as in training.

        Returns:
            `(rows,)` node numbers.
        """
        values, rows = self.schema.values(X, self.used_columns)
        return route(self.conditions, values, np.arange(rows))

    def predict(self, X: Any) -> np.ndarray:
        """Classify rows.

        Args:
            X: A frame with the columns that the model tests, or an array laid out as in training.

        Returns:
            `(rows,)` class labels.
        """
        return self.schema.classes[self._leaf_shares().argmax(axis=1)][self._leaf_indices(X)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Estimate class probabilities.

        Args:
            X: A frame with the columns that the model tests, or an array laid out as in training.

        Returns:
            `(rows, classes)`: the classes' shares, by weight, of the training rows in each row's leaf.
        """
        return self._leaf_shares()[self._leaf_indices(X)]

    def explain(self, X: Any) -> np.ndarray:
        """Give the reason for each prediction.

        Args:
            X: A frame with the columns that the model tests, or an array laid out as in training.

        Returns:
            `(rows,)` texts: the path to each row's leaf, with the leaf's number as `apply` gives it.
        """
        texts = []
        for leaf in self.leaves:
            tests, label = (
                " and ".join(map(self._condition_text, self.path(leaf).values())),
                format_text(self.label(leaf)),
            )
            texts.append(f"leaf {leaf}: if {tests} then {label}" if tests else f"leaf {leaf}: always {label}")
        return np.array(texts, object)[self._leaf_indices(X)]

    def refine(self, X: Any, y: Any, *, min_samples_leaf: int = 1) -> "Tree":
        """Tune the thresholds on the raw training rows.

        The search cuts only at the index's thresholds, which may be thinned. This moves each to the best gap
        between values nearby, and to the middle of that gap. A loaded tree has no index, and looks at every gap.

        Args:
            X: The training rows.
            y: Their labels.
            min_samples_leaf: The fewest rows that a move may leave in a leaf.

        Returns:
            A new tree of the same shape, which makes no more errors on these rows.
        """
        return refining.refine(self, X, y, min_samples_leaf, move=True)

    def to_sql(self) -> str:
        """Export the model as SQL. NULL is a missing value.

        Returns:
            A `CASE` expression of standard SQL that gives each row's class.
        """
        return exporting.to_sql(self)

    def to_python(self, name: str = "predict") -> str:
        """Export the model as Python that does not need gpuevo.

        Args:
            name: The name of the function.

        Returns:
            The source of a function that gives one row's class.
        """
        return exporting.to_python(self, name)

    def to_graphviz(self) -> str:
        """Export the tree as a drawing.

        Returns:
            Source in Graphviz's DOT language.
        """
        return exporting.to_graphviz(self)

    def _leaf_shares(self) -> np.ndarray:
        return self.schema.shares(np.array([self.counts[leaf] for leaf in self.leaves]))

    def _leaf_indices(self, X: Any) -> np.ndarray:
        """Return the index into `leaves` of the leaf that each row reaches."""
        indices = np.zeros(max(self.counts) + 1, np.intp)
        indices[self.leaves] = np.arange(self.n_leaves)
        return indices[self.apply(X)]

    def __str__(self) -> str:
        def lines(node: int, text: str, lead: str, indent: str) -> Iterator[str]:
            counts = self.schema.format_counts(self.counts[node])
            if node not in self.conditions:
                yield f"{lead}{text} -> {format_text(self.label(node))}  [{counts}]"
                return
            yield f"{lead}{text}  [{counts}]" if node == 0 else lead + text
            yield from lines(2 * node + 1, self.branch_text(2 * node + 1), indent + "|-- ", indent + "|   ")
            yield from lines(2 * node + 2, self.branch_text(2 * node + 2), indent + "`-- ", indent + "    ")

        return "\n".join(lines(0, "all rows", "", ""))

    __repr__ = __str__


def decode_tree(tests: Any, counts: Any, schema: Schema) -> Tree:
    """Return the tree that one genome's arrays stand for."""
    inner = np.flatnonzero(tests >= 0).tolist()
    nodes = sorted([0] + [2 * node + side for node in inner for side in (1, 2)])
    return Tree(
        conditions={node: schema.condition(int(tests[node])) for node in inner},
        counts={node: counts[node, : len(schema.classes)].astype(np.int64) for node in nodes},
        schema=schema,
    )
