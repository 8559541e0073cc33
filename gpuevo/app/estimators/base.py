"""What the estimators share: scikit-learn's contract, the limits of a search, and the choice of `alpha`."""

import dataclasses
import functools
import inspect
import numbers
import warnings
from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted, check_random_state

from gpuevo.app.estimators.cross_validation import FIRST_FOLD, TIME_SHARE, choose_alpha
from gpuevo.app.estimators.stored_schemas import restore_schema, store_schema
from gpuevo.bitmaps.table import Table
from gpuevo.engine.checkpoints.checkpoint import Checkpoint, open_checkpoint
from gpuevo.engine.checkpoints.identity import checkpoint_name, to_json
from gpuevo.engine.checks import check_whole
from gpuevo.engine.search import searching
from gpuevo.engine.sharding import mesh_of_devices
from gpuevo.tables.encoding import class_weights
from gpuevo.tables.frames import Frame, as_frame, as_labels
from gpuevo.tables.schema import Schema

GENERATIONS = 1000  # at most, by default
PATIENCE = (30, 500)  # the default is half the rows, within these bounds: a tiny table is soon searched
PATH_PARTS = 6  # a fold's generations at one alpha are the patience divided by this
# A run that resumes may change these parameters.
FREE_TO_CHANGE = ("checkpoint", "devices", "generations", "memory_budget", "progress", "time_limit")


class EvolvedClassifier(ClassifierMixin, BaseEstimator):
    """The base of the estimators. A subclass gives its family's `prepare`, its algorithm and its model."""

    _prepare: Callable[..., tuple[Table, Schema]]
    _model_attribute: str

    def _algorithm(self, rows: int, **settings: Any) -> Any:
        raise NotImplementedError

    def _refined(self, model: Any, frame: Frame, y: Any) -> Any:
        """Return the decoded `model`, with its thresholds tuned on the raw values."""
        raise NotImplementedError

    def _sizes(self) -> dict[str, int]:
        """Return the fitted model's measures of size, for a report."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        """Evolve a model. Ctrl-C ends the search and keeps the best model so far.

        Args:
            X: An array or a data frame. Columns may hold numbers, text or booleans, and have missing values.
            y: One label for each row.

        Returns:
            The fitted estimator.
        """
        return self._fit(X, y)

    def _fit(self, X: Any, y: Any, on_start: Callable[[], None] | None = None) -> Self:
        """Fit, and call `on_start` once the input has passed its checks."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        if (y.shape if hasattr(y, "shape") else np.asarray(y).shape)[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected; it is read as one."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        frame, seed = as_frame(X), self._seed()
        generations, patience, cooling = self._limits(frame.rows)
        given = {} if self.alpha is None else {"alpha": self.alpha}
        algorithm = self._algorithm(
            frame.rows, population=self.population, fitness=self.fitness, cooling=cooling, **given
        )
        checkpoint = self._open_checkpoint(patience, cooling)
        if checkpoint is not None:
            seed = checkpoint.entries.setdefault("seed", seed)  # one that was drawn at random holds too
        data, schema = self._prepared(frame, y, checkpoint)

        with searching(self.time_limit, self.progress, checkpoint, on_start) as search:
            start, alpha = None, self.alpha
            if alpha is None and self.fitness is None:
                labels, each = as_labels(y, frame.rows)[1], max(cooling // PATH_PARTS, 1)
                alpha = search.cached("alpha", lambda: choose_alpha(search, seed, algorithm, data, labels, each))
                algorithm = dataclasses.replace(algorithm, alpha=alpha)
                # With no time for a run of its own, the answer grows out of a fold's.
                start = search.stored_result(FIRST_FOLD, algorithm, data) if search.must_stop(TIME_SHARE) else None
            with search.stage("evolving", generations):
                result = search.run("final", jax.random.key(seed), algorithm, data, generations, patience, start)

        model = self._refined(algorithm.decode(result.state, schema), frame, y)
        self._adopt(model, bool(frame.labels and all(isinstance(label, str) for label in frame.labels)))
        self.alpha_ = None if alpha is None else float(alpha)
        self.history_ = np.asarray(result.history.best_fitness)
        self.stopped_by_ = search.reason
        return self

    def _open_checkpoint(self, patience: int | None, cooling: int) -> Checkpoint | None:
        settings = {name: value for name, value in self.get_params().items() if name not in FREE_TO_CHANGE}
        settings |= {"patience": patience, "cooling (from generations)": cooling}
        return open_checkpoint(self.checkpoint, checkpoint_name(self), **settings)

    def _prepared(self, frame: Frame, y: Any, checkpoint: Checkpoint | None) -> tuple[Table, Schema]:
        """Prepare the table; with the checkpoint's thresholds, if there is one."""
        prepare = functools.partial(
            self._prepare, frame, y, memory_budget=self.memory_budget, mesh=mesh_of_devices(self.devices)
        )
        if checkpoint is None or not checkpoint.resumed:
            data, schema = prepare(categorical=self.categorical, class_weight=self.class_weight)
        else:
            classes, labels = as_labels(y, frame.rows)
            checkpoint.require_data(to_json([frame.rows, frame.names, classes.tolist()]), "shape")
            schema = restore_schema(
                checkpoint, classes, class_weights(self.class_weight, classes, np.bincount(labels)), bool(frame.labels)
            )
            data, schema = prepare(schema=schema)
        if checkpoint is not None:
            checkpoint.require_data(to_json([frame.rows, frame.names, schema.classes.tolist()]), "shape")
            checkpoint.require_data(data.fingerprint())
            store_schema(checkpoint, schema)
        return data, schema

    def _adopt(self, model: Any, has_feature_names: bool) -> None:
        """Take a fitted or loaded `model`, and set the attributes that follow from it."""
        setattr(self, self._model_attribute, model)
        self.classes_ = model.schema.classes
        self.n_features_in_ = len(model.schema.columns)
        if has_feature_names:
            self.feature_names_in_ = np.array(model.schema.names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def predict(self, X: Any) -> np.ndarray:
        """Classify rows.

        Args:
            X: A frame with the columns that the model tests, or an array laid out as in training.

        Returns:
            `(rows,)` class labels.
        """
        return self._model.predict(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Estimate class probabilities.

        Args:
            X: A frame with the columns that the model tests, or an array laid out as in training.

        Returns:
            `(rows, classes)` probabilities, in the order of `classes_`.
        """
        return self._model.predict_proba(X)

    def explain(self, X: Any) -> np.ndarray:
        """Give the reason for each prediction.

        Args:
            X: A frame with the columns that the model tests, or an array laid out as in training.

        Returns:
            `(rows,)` texts: the rule, or the path to a leaf, that decides each row.
        """
        return self._model.explain(X)

    def to_sql(self) -> str:
        """Export the model as SQL. NULL is a missing value.

        Returns:
            A `CASE` expression of standard SQL that gives each row's class.
        """
        return self._model.to_sql()

    def to_python(self, name: str = "predict") -> str:
        """Export the model as Python that does not need gpuevo.

        Args:
            name: The name of the function.

        Returns:
            The source of a function that gives one row's class.
        """
        return self._model.to_python(name)

    @property
    def _model(self) -> Any:
        check_is_fitted(self)
        return getattr(self, self._model_attribute)

    def _seed(self) -> int:
        if isinstance(self.random_state, numbers.Integral):
            return check_whole("random_state", self.random_state, 0, 2**32 - 1)
        if isinstance(self.random_state, np.random.Generator):
            return int(self.random_state.integers(2**31))
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _limits(self, rows: int) -> tuple[int, int | None, int]:
        """Return the most generations, the patience, and the generations of one cooling."""
        patience = None if self.patience is None else check_whole("patience", self.patience, 1)
        usual = int(np.clip(rows // 2, *PATIENCE))
        if self.generations is None:
            return GENERATIONS, patience or usual, min(patience or usual, usual)
        generations = check_whole("generations", self.generations, 1)
        return generations, patience, min(patience or generations, generations, GENERATIONS)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickle. A parameter that was added after the pickle was written gets its default."""
        defaults = {
            name: parameter.default
            for cls in reversed(type(self).__mro__)
            for name, parameter in inspect.signature(cls.__init__).parameters.items()  # type: ignore[misc]
            if parameter.default is not parameter.empty and cls.__module__.startswith("gpuevo.")
        }
        super().__setstate__(defaults | state)

    def __str__(self) -> str:
        return str(self._model) if hasattr(self, self._model_attribute) else repr(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
