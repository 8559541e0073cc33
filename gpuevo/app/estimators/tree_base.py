"""What `TreeClassifier` and `TreeRegressor` share: their search, its front, and what can be asked of a fitted tree."""

import copy
from typing import Any, Self

import numpy as np

from gpuevo import trees
from gpuevo.app.estimators import tree_search
from gpuevo.app.estimators.base import Effort, EvolvedEstimator, Training
from gpuevo.app.estimators.tree_search import Grown
from gpuevo.engine.checkpoints.checkpoint import Checkpoint
from gpuevo.engine.checkpoints.migrations import ALPHA_PATH
from gpuevo.engine.checks import check_whole
from gpuevo.engine.search import Search
from gpuevo.engine.sizes import power_of_two
from gpuevo.tables.objectives import BUILT_IN, Objective
from gpuevo.trees import refining
from gpuevo.trees.fitting import feature_importances, loss_per_alpha, total_weight
from gpuevo.trees.front import Front
from gpuevo.trees.structure import LISTED_PRICE, MAX_LEAVES, MAX_TREE_DEPTH

DEFAULT_DEPTH = 16
DEFAULT_LEAVES = {2_048: 64, np.inf: 256}  # at most, on up to so many rows
MIN_CAPACITY = 64  # leaves; smaller limits then share one compiled program
VERSION_1_DEPTH = 6  # the default of the fits that version 1 checkpoints hold
TUNED_CELLS = 2**22  # rows x trees, up to which the thresholds of every tree behind the front are tuned
NEARLY_EXACT = 0.01  # of a single leaf's loss; a tree below that may lose nothing once its thresholds are tuned


class TreeEstimator(EvolvedEstimator):
    """The base of the estimators of trees."""

    tree_: Any
    _model_attribute = "tree_"
    _front: Front | None = None  # a tree that was stored without one has only its own prunings

    def _objective(self) -> Objective:
        raise NotImplementedError

    @property
    def n_leaves_(self) -> int:
        return self._model.n_leaves

    @property
    def front_(self) -> Any:
        return self._whole_front().to_frame()

    @property
    def feature_importances_(self) -> np.ndarray:
        return feature_importances(self._model)

    @property
    def capped_by_(self) -> str | None:
        tree = self._model
        numeric, rows = tree.schema.numeric_target, int(tree.counts[0].sum())
        mixed = [
            leaf
            for leaf in tree.leaves
            if (tree.counts[leaf].sum() if numeric else np.count_nonzero(tree.counts[leaf])) > 1
        ]
        depth, leaves = self._caps(rows)
        if mixed and (max(mixed) + 1).bit_length() > depth:
            return "max_depth"
        return "max_leaf_nodes" if mixed and tree.n_leaves >= leaves else None

    def with_size(self, max_leaf_nodes: int) -> Self:
        """Take another tree from the front, without a new search.

        Args:
            max_leaf_nodes: The most leaves.

        Returns:
            A fitted copy of this estimator, with the tree of at most so many leaves that has the lowest training loss.
        """
        size, other = check_whole("max_leaf_nodes", max_leaf_nodes, 1), copy.copy(self)
        other._front = self._whole_front()
        other.tree_ = self.tree_ if size == self.n_leaves_ else other._front.tree(size)
        return other

    def apply(self, X: Any) -> np.ndarray:
        """Route rows to their leaves.

        Args:
            X: A frame with the columns that the model tests, or an array laid out as in training.

        Returns:
            `(rows,)` leaf numbers, as in the index of `tree_.to_frame()`.
        """
        return self._model.apply(X)

    def plot(self, ax: Any = None) -> Any:
        """Draw the tree.

        Args:
            ax: The matplotlib axes to draw on; by default a new figure of a fitting size.

        Returns:
            The axes.
        """
        from gpuevo.trees.plotting import plot_tree

        return plot_tree(self._model, ax)

    def plot_front(self, ax: Any = None) -> Any:
        """Plot loss against size, with this tree's size marked.

        Args:
            ax: The matplotlib axes to draw on; by default a new figure.

        Returns:
            The axes.
        """
        from gpuevo.tables.plotting import plot_front

        return plot_front(self.front_, "leaves", self.n_leaves_, (self.tree_.loss or "loss").replace("_", " "), ax)

    def to_graphviz(self) -> str:
        """Export the tree as a drawing.

        Returns:
            Source in Graphviz's DOT language.
        """
        return self._model.to_graphviz()

    def _whole_front(self) -> Front:
        tree = self._model
        if self._front is not None:
            return self._front
        if tree.loss is None:
            raise AttributeError("a tree that was fitted by an objective of your own is saved without its front")
        return Front([tree], BUILT_IN[tree.loss], {})

    def _sizes(self) -> dict[str, int]:
        return {"n_leaves": self.n_leaves_, "depth": self.tree_.depth}

    def _checkpoint_settings(self, checkpoint: Checkpoint) -> dict[str, Any]:
        settings = super()._checkpoint_settings(checkpoint)
        if ALPHA_PATH in checkpoint.entries:
            settings["loss"] = "misclassification" if self.loss == "auto" else self.loss
            settings["max_depth"] = VERSION_1_DEPTH if self.max_depth is None else self.max_depth
        return settings

    def _algorithm(self, rows: int, checkpoint: Checkpoint | None, **settings: Any) -> trees.GDT:
        settings |= {"min_samples_leaf": self.min_samples_leaf, "fitness": getattr(self, "fitness", None)}
        if checkpoint is not None and ALPHA_PATH in checkpoint.entries:
            return trees.GDT(max_depth=self._checkpoint_settings(checkpoint)["max_depth"], **settings)
        depth, leaves = self._caps(rows)
        capacity = min(power_of_two(leaves, MIN_CAPACITY), 2**depth)
        return trees.GDT(max_depth=depth, max_leaf_nodes=leaves, capacity=capacity, loss=self._objective(), **settings)

    def _caps(self, rows: int) -> tuple[int, int]:
        """Return the most tests on a path, and the most leaves."""
        depth = DEFAULT_DEPTH if self.max_depth is None else check_whole("max_depth", self.max_depth, 1, MAX_TREE_DEPTH)
        if self.max_leaf_nodes is not None:
            leaves = check_whole("max_leaf_nodes", self.max_leaf_nodes, 1, MAX_LEAVES)
        elif self.max_depth is None:
            leaves = next(leaves for most_rows, leaves in DEFAULT_LEAVES.items() if rows <= most_rows)
        else:
            leaves = MAX_LEAVES
        return depth, max(min(leaves, 2**depth, rows), 1)

    def _evolve(self, search: Search, training: Training, algorithm: Any, effort: Effort) -> Grown:
        if algorithm.capacity is None or algorithm.fitness is not None:
            model, alpha, result = super()._evolve(search, training, algorithm, effort)
            return Grown(model, alpha, result, [], {})
        return tree_search.grow(search, training, algorithm, effort, self.alpha, self.max_leaf_nodes is not None)

    def _finish(self, evolved: Grown, training: Training, algorithm: Any) -> Any:
        """Fit the trees that the search kept to the raw rows, set the front, and return its fittest tree."""
        objective = BUILT_IN["misclassification"] if algorithm.capacity is None else self._objective()
        columns = {column for tree in (evolved.model, *evolved.by_size) for column in tree.used_columns}
        raw = refining.RawRows(training.schema, training.frame, training.y, training.weights, columns)
        if evolved.alpha is None or algorithm.fitness is not None:
            # Moving a threshold lowers the loss, which a user's fitness may not want.
            tree = refining.refine(evolved.model, raw, objective, self.min_samples_leaf, 0)
            self._front = Front([tree], objective, {})
            return tree

        node_price = evolved.alpha * loss_per_alpha(evolved.model, objective)
        category_price = 2 * LISTED_PRICE * node_price * total_weight(evolved.model)

        def refined(tree: Any, passes: int, price: float = 0.0, counted: bool = True) -> Any:
            return refining.refine(tree, raw, objective, self.min_samples_leaf, passes, price, counted)

        found = [refined(evolved.model, refining.PASSES, category_price)]
        if training.frame.rows * len(evolved.by_size) <= TUNED_CELLS:
            found += [refined(tree, 1) for tree in evolved.by_size]
        else:  # counts of rows are exact already
            found += [tree if tree.statistics is None else refined(tree, 0) for tree in evolved.by_size]
        # Where thresholds were thinned, a search spends leaves on slivers that tuning would have mended.
        front = Front(found, objective, {})
        exact = [size for size, point in front.points.items() if point.loss < NEARLY_EXACT * front.points[1].loss]
        found += [refined(front.tree(size), refining.PASSES) for size in exact[:1]]
        for tree in [found[0], *found[len(evolved.by_size) + 1 :]]:
            if (plainer := refining.without_slivers(tree)).n_leaves < tree.n_leaves:
                found.append(refined(plainer, refining.PASSES, category_price, counted=False))

        single_leaf = loss_per_alpha(found[0], objective)
        self._front = Front(
            found, objective, {size: loss * single_leaf for size, loss in evolved.cross_validated.items()}
        )
        return self._front.fittest(node_price)
