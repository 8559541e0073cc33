"""The nodes of a decoded tree, and the ways through them: what predicting, exporting and plotting build on."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gpuevo.tables.columns import CategoricalColumn
from gpuevo.tables.conditions import Among, Condition, conjunction, simplified_given
from gpuevo.tables.schema import Schema

Values = Mapping[int, np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class TreeStructure:
    """The base of `Tree`, which describes these fields."""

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
                branches[child] = simplified_given(side, known) if known else side
        return branches

    def branch_text(self, node: int) -> str:
        """Describe the branch that leads to a node.

        Args:
            node: The number of a node other than the root.

        Returns:
            Its condition, as it is printed.
        """
        return self._condition_text(self.branches[node])

    def path(self, node: int) -> dict[int, Condition]:
        """Collect what a row must meet to reach a node.

        Args:
            node: The number of a node.

        Returns:
            One condition for each column that is tested on the way, by the column's position.
        """
        if node == 0:
            return {}
        parent = (node - 1) // 2
        met, last = self.path(parent), self.conditions[parent] if node % 2 else self.conditions[parent].negated()
        return met | {last.column: conjunction(met.get(last.column, last), last)}

    def label(self, node: int) -> Any:
        """Find the majority class of a node, by class weight.

        Args:
            node: The number of a node.

        Returns:
            The class's label.
        """
        return self.schema.classes[self.schema.shares(self.counts[node]).argmax()]

    def walk(self, node: int = 0) -> Iterator[int]:
        """Traverse a subtree in preorder.

        Args:
            node: The number of a node, by default the root.

        Yields:
            The nodes' numbers, each before its left and then its right subtree.
        """
        yield node
        if node in self.conditions:
            yield from self.walk(2 * node + 1)
            yield from self.walk(2 * node + 2)

    def _condition_text(self, condition: Condition) -> str:
        column = self.schema.columns[condition.column]
        if isinstance(column, CategoricalColumn) and isinstance(condition, Among):
            condition = column.for_display(condition)
        return str(condition)


def node_shares(tree: TreeStructure) -> np.ndarray:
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
