"""`TreeClassifier`."""

from typing import Any, ClassVar

from gpuevo import trees
from gpuevo.app.estimators.base import EvolvedClassifier
from gpuevo.bitmaps.tally import Fitness
from gpuevo.engine.files import PathName
from gpuevo.engine.memory import MemoryBudget
from gpuevo.engine.sharding import Devices
from gpuevo.tables.encoding import ClassWeight, ColumnNames
from gpuevo.tables.frames import Frame
from gpuevo.trees.refining import refine


class TreeClassifier(EvolvedClassifier):
    """A decision tree induced globally by evolution, not greedily. `print` shows the fitted tree.

    Args:
        max_depth: The most tests on a path, up to 12.
        alpha: What a node costs, in accuracy. By default it is chosen by cross-validation. The final tree is
            evolved on every row either way.
        min_samples_leaf: The fewest training rows in a leaf.
        class_weight: `"balanced"`, or a dict from label to weight.
        categorical: Names or positions of columns of numbers that are to be read as unordered.
        fitness: `(Tally) -> number`, to maximise in place of `accuracy - alpha * (nodes - 1)`.
        population: The number of trees.
        generations: Run exactly this many, unless `patience` or `time_limit` is given too. By default up to
            1,000 run, with a patience that grows with the table.
        patience: Stop after this many generations without a fitter tree.
        time_limit: The most seconds to search, preparing and compiling aside.
        memory_budget: The most device memory to take, in bytes or as text like `"2GB"`.
        devices: Shard the rows over `"all"` devices, so many, or those listed. The model is the same.
        checkpoint: A file in which to keep the search, and from which the same fit goes on if it is there.
        progress: Show progress on standard error.
        random_state: The seed.

    Attributes:
        tree_: The `trees.Tree`.
        n_leaves_: Its number of leaves.
        alpha_: The `alpha` that was given or chosen.
        history_: The best fitness in each generation of the final run.
        stopped_by_: `"generations"`, `"patience"`, `"time_limit"` or `"interrupt"`.

    Examples:
        >>> import pandas as pd, gpuevo
        >>> X = pd.DataFrame({"age": [21, 25, 30, 52, 60, 71]})
        >>> y = ["no", "no", "no", "yes", "yes", "yes"]
        >>> model = gpuevo.TreeClassifier(max_depth=3, population=16, random_state=0).fit(X, y)
        >>> model.predict(pd.DataFrame({"age": [18, 80]})).tolist()
        ['no', 'yes']
        >>> print(model)
        all rows  [no: 3, yes: 3]
        |-- age <= 40 -> no  [no: 3, yes: 0]
        `-- age > 40 -> yes  [no: 0, yes: 3]
    """

    tree_: trees.Tree
    CHECKPOINT_NAME: ClassVar = "TreeClassifier"
    _prepare = staticmethod(trees.prepare)
    _model_attribute = "tree_"

    def __init__(
        self,
        *,
        max_depth: int = 6,
        alpha: float | None = None,
        min_samples_leaf: int = 1,
        class_weight: ClassWeight = None,
        categorical: ColumnNames = None,
        fitness: Fitness | None = None,
        population: int = 64,
        generations: int | None = None,
        patience: int | None = None,
        time_limit: float | None = None,
        memory_budget: MemoryBudget = None,
        devices: Devices = None,
        checkpoint: PathName | None = None,
        progress: bool = False,
        random_state: Any = None,
    ) -> None:
        self.max_depth = max_depth
        self.alpha = alpha
        self.min_samples_leaf = min_samples_leaf
        self.class_weight = class_weight
        self.categorical = categorical
        self.fitness = fitness
        self.population = population
        self.generations = generations
        self.patience = patience
        self.time_limit = time_limit
        self.memory_budget = memory_budget
        self.devices = devices
        self.checkpoint = checkpoint
        self.progress = progress
        self.random_state = random_state

    @property
    def n_leaves_(self) -> int:
        return self._model.n_leaves

    def plot(self, ax: Any = None) -> Any:
        """Draw the tree.

        Args:
            ax: The matplotlib axes to draw on; by default a new figure of a fitting size.

        Returns:
            The axes.
        """
        from gpuevo.trees.plotting import plot_tree

        return plot_tree(self._model, ax)

    def to_graphviz(self) -> str:
        """Export the tree as a drawing.

        Returns:
            Source in Graphviz's DOT language.
        """
        return self._model.to_graphviz()

    def _algorithm(self, rows: int, **settings: Any) -> trees.GDT:
        return trees.GDT(max_depth=self.max_depth, min_samples_leaf=self.min_samples_leaf, **settings)

    def _sizes(self) -> dict[str, int]:
        return {"n_leaves": self.n_leaves_, "depth": self.tree_.depth}

    def _refined(self, model: trees.Tree, frame: Frame, y: Any) -> trees.Tree:
        # Moving a threshold serves accuracy, which a user's fitness may not want.
        return refine(model, frame, y, self.min_samples_leaf, move=self.fitness is None)
