"""The Pareto front of size and loss: the best tree of each size, among the prunings of what a search found."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuevo.tables.conditions import Among
from gpuevo.tables.objectives import Objective
from gpuevo.trees.fitting import AnyTree, node_losses, total_weight
from gpuevo.trees.structure import LISTED_PRICE, TreeStructure

ROUNDING = 1e-9  # of a single leaf's loss: a larger tree must gain more to be on the front


class Prunings:
    """The best pruning of one tree at every size, by dynamic programming (Bohanec and Bratko, 1994).

    Attributes:
        losses: The lowest loss with 1, 2, ... leaves.
    """

    def __init__(self, node_losses: Mapping[int, float]) -> None:
        """`node_losses` says what each node would lose as a leaf."""
        best: dict[int, np.ndarray] = {}
        self._left_sizes: dict[int, np.ndarray] = {}
        for node in sorted(node_losses, reverse=True):
            if 2 * node + 1 not in node_losses:
                best[node] = np.array([node_losses[node]])
                continue
            left, right = best.pop(2 * node + 1), best.pop(2 * node + 2)
            best[node] = losses = np.append(node_losses[node], np.full(len(left) + len(right) - 1, np.inf))
            self._left_sizes[node] = sizes = np.ones(len(losses), int)
            for size, loss in enumerate(left, 1):
                wins = loss + right < losses[size : size + len(right)]
                losses[size : size + len(right)][wins] = loss + right[wins]
                sizes[size : size + len(right)][wins] = size
        self.losses = best[0]

    def leaves(self, size: int, node: int = 0) -> list[int]:
        """Return the nodes that are the leaves of the best pruning with so many."""
        if size == 1:
            return [node]
        left = int(self._left_sizes[node][size - 1])
        return self.leaves(left, 2 * node + 1) + self.leaves(size - left, 2 * node + 2)


def pruned_to(tree: AnyTree, leaves: Sequence[int]) -> AnyTree:
    """Return `tree` cut off at `leaves`."""
    kept = {((leaf + 1) >> up) - 1 for leaf in leaves for up in range((leaf + 1).bit_length())}

    def of_kept(by_node: Any) -> Any:
        return None if by_node is None else {node: each for node, each in by_node.items() if node in kept}

    return dataclasses.replace(
        tree,
        conditions={node: each for node, each in tree.conditions.items() if 2 * node + 1 in kept},
        counts=of_kept(tree.counts),
        statistics=of_kept(tree.statistics),
        values=of_kept(tree.values),
    )


def priced_nodes(tree: TreeStructure) -> float:
    """Return the nodes that `alpha` is paid for: all but the first, and a part of one for each category listed."""
    listed = sum(len(each.codes) - 1 for each in tree.conditions.values() if isinstance(each, Among))
    return 2 * (len(tree.conditions) + LISTED_PRICE * listed)


class Point(NamedTuple):
    """One size on a front: its mean loss on the training rows, and which of the trees it is a pruning of."""

    loss: float
    source: int


class Front:
    """The best tree of each size that loses less than every smaller one.

    Attributes:
        trees: The trees that it is pruned from.
        points: By number of leaves, in rising order.
        cross_validated: The mean held-out loss, at the sizes that cross-validation reached.
    """

    def __init__(self, trees: Sequence[Any], objective: Objective, cross_validated: Mapping[int, float]) -> None:
        prunings = [Prunings(node_losses(tree, objective)) for tree in trees]
        weight, rounding = total_weight(trees[0]), ROUNDING * abs(prunings[0].losses[0])
        points, lowest = {}, np.inf
        for size in range(1, max(tree.n_leaves for tree in trees) + 1):
            losses = np.array([each.losses[size - 1] if size <= len(each.losses) else np.inf for each in prunings])
            source = int(np.argmax(losses <= losses.min() + rounding))  # of equals, the first
            if losses[source] < lowest - rounding or size == 1:
                lowest = losses[source]
                points[size] = Point(0.0 if abs(lowest) <= rounding else float(lowest) / weight, source)
        used = sorted({point.source for point in points.values()})
        self.trees, self._prunings = tuple(trees[each] for each in used), [prunings[each] for each in used]
        self.points = {size: point._replace(source=used.index(point.source)) for size, point in points.items()}
        self.cross_validated = dict(cross_validated)

    def tree(self, max_leaves: int) -> Any:
        """Return the best tree with at most so many leaves."""
        size = max(size for size in self.points if size <= max_leaves)
        source = self.points[size].source
        return pruned_to(self.trees[source], self._prunings[source].leaves(size))

    def fittest(self, node_price: float) -> Any:
        """Return the tree whose mean loss and size cost least together."""
        costs = {size: point.loss + node_price * 2 * (size - 1) for size, point in self.points.items()}
        best, lowest = None, np.inf
        for size in sorted(costs, key=costs.__getitem__):  # listed categories only add to these costs
            if best is not None and costs[size] >= lowest:
                break
            tree = self.tree(size)
            if (cost := self.points[size].loss + node_price * priced_nodes(tree)) < lowest or best is None:
                best, lowest = tree, cost
        return best

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with a row for each size."""
        import pandas as pd  # only here, so that the family runs without it

        columns = {
            "n_leaves": list(self.points),
            "training_loss": [point.loss for point in self.points.values()],
            "cv_loss": [self.cross_validated.get(size, np.nan) for size in self.points],
        }
        return pd.DataFrame(columns)
