"""What the estimators share: scikit-learn's contract, the limits of a search, and the choice of `alpha`."""

import contextlib
import dataclasses
import functools
import inspect
import numbers
import os
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import joblib
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted, check_random_state

from gpuevo.app.estimators.cross_validation import FIRST_FOLD, TIME_SHARE, choose_alpha
from gpuevo.app.estimators.stored_schemas import restore_schema, store_schema
from gpuevo.bitmaps.table import OnShapes, Table
from gpuevo.engine.ahead import LoopAhead
from gpuevo.engine.checkpoints.archive import CheckpointError
from gpuevo.engine.checkpoints.checkpoint import Checkpoint, is_written
from gpuevo.engine.checkpoints.identity import checkpoint_name, settings_to_json, to_json
from gpuevo.engine.checks import check_real, check_whole
from gpuevo.engine.compiling import without_source_locations
from gpuevo.engine.files import PathName
from gpuevo.engine.precision import in_32_bits
from gpuevo.engine.result import Result
from gpuevo.engine.search import Search, searching
from gpuevo.engine.sharding import mesh_of_devices
from gpuevo.tables.encoding import class_weights
from gpuevo.tables.frames import Frame, as_frame, as_labels
from gpuevo.tables.schema import Schema
from gpuevo.tables.targets import read_weights

PATH_PARTS = 6  # a fold's generations at one alpha are the patience divided by this
# A run that resumes may change these parameters.
FREE_TO_CHANGE = ("checkpoint", "devices", "generations", "memory_budget", "progress", "time_limit")
COOLING = "cooling (from generations)"  # its name in checkpoints


class Training(NamedTuple):
    """The rows of one fit: as the user gave them, and on the device."""

    frame: Frame
    y: Any
    weights: np.ndarray | None
    data: Table
    schema: Schema


class Effort(NamedTuple):
    """A fit's seed, and how long its final run is."""

    seed: int
    generations: int
    patience: int | None
    cooling: int


class Evolved(NamedTuple):
    """What a search hands to `_finish`."""

    model: Any  # decoded, and not yet refined
    alpha: float | None
    result: Result


class EvolvedEstimator(BaseEstimator):
    """The base of the estimators. A subclass gives its family's `prepare`, its algorithm and its model."""

    _prepare: Callable[..., tuple[Table, Schema]]
    _model_attribute: str
    _default_generations = 1000  # at most
    _default_patience = (30, 500)  # within these bounds, it grows with the rows: a tiny table is soon searched
    _rows_per_patience = 2
    _shared_checkpoint: PathName | None = None  # the one that came with a clone

    def _algorithm(self, rows: int, checkpoint: Checkpoint | None, **settings: Any) -> Any:
        raise NotImplementedError

    def _finish(self, evolved: Any, training: Training, algorithm: Any) -> Any:
        """Return the model, fitted to the raw rows."""
        raise NotImplementedError

    def _sizes(self) -> dict[str, int]:
        """Return the fitted model's measures of size, for a report."""
        raise NotImplementedError

    @property
    def capped_by_(self) -> str | None:
        """The parameter whose limit the fitted model reaches while it still errs, if there is one."""
        raise NotImplementedError

    def _table_options(self, y: Any, rows: int, weights: np.ndarray | None) -> dict[str, Any]:
        """Return the arguments by which `prepare` reads the target."""
        raise NotImplementedError

    def _classes(self, y: Any, rows: int, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the schema's classes and their weights."""
        return np.empty(0), np.empty(0, np.float32)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Evolve a model. Ctrl-C ends the search and keeps the best model so far.

        Args:
            X: An array or a data frame. Columns may hold numbers, text or booleans, and have missing values.
            y: What to predict for each row.
            sample_weight: What each row counts for. A row of weight 0 is ignored.

        Returns:
            The fitted estimator.
        """
        return self._fit(X, y, sample_weight)

    @in_32_bits
    def _fit(self, X: Any, y: Any, sample_weight: Any = None, on_start: Callable[[], None] | None = None) -> Self:
        """Fit, and call `on_start` once the input has passed its checks."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        if (y.shape if hasattr(y, "shape") else np.asarray(y).shape)[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected; it is read as one."
            warnings.warn(message, DataConversionWarning, stacklevel=4)
        if self.time_limit is not None:
            check_real("time_limit", self.time_limit)  # before anything compiles
        frame = as_frame(X)
        given = frame, y, read_weights(sample_weight, frame.rows), self._seed()
        with without_source_locations(), LoopAhead() as loop:
            start, started = functools.partial(self._start, *given, loop), None
            if self.checkpoint is None or self.checkpoint != self._shared_checkpoint:
                started = start(self.checkpoint)
            elif is_written(self.checkpoint):  # it may be this very fit's
                with contextlib.suppress(CheckpointError):
                    started = start(self.checkpoint)
            checkpoint, training, algorithm, effort = started or start(self._own_checkpoint(X, *given[1:3]))

            with searching(self.time_limit, self.progress, checkpoint, on_start, loop) as search:
                evolved = self._evolve(search, training, algorithm, effort)

        model = self._finish(evolved, training, algorithm)
        self._adopt(model, bool(frame.labels and all(isinstance(label, str) for label in frame.labels)))
        self.alpha_ = None if evolved.alpha is None else float(evolved.alpha)
        self.history_ = np.asarray(evolved.result.history.best_fitness)
        self.stopped_by_ = search.reason
        if self.capped_by_ == "max_rules":  # a limit of the search's room, where the others are a choice of size
            message = (
                f"the list reaches the limit of {self.max_rules} rules; raise --max-rules (max_rules=) for a better one"
            )
            warnings.warn(message, stacklevel=4)
        return self

    def _start(
        self, frame: Frame, y: Any, weights: np.ndarray | None, seed: int, loop: LoopAhead, path: PathName | None
    ) -> tuple[Checkpoint | None, Training, Any, Effort]:
        """Open the checkpoint at `path`, if there is to be one, and prepare the search while its `loop` compiles."""
        generations, patience, cooling = self._limits(frame.rows)
        checkpoint = None if path is None else Checkpoint(path)
        if checkpoint is not None:
            settings = self._checkpoint_settings(checkpoint) | {"patience": patience, COOLING: cooling}
            derived = [COOLING, "patience"] if self.patience is None else [COOLING]
            checkpoint.require_settings({"the task": checkpoint_name(self), **settings}, derived)
            cooling = checkpoint.entries["settings"][COOLING]
            seed = checkpoint.entries.setdefault("seed", seed)  # one that was drawn at random holds too
        given = {} if self.alpha is None else {"alpha": self.alpha}
        algorithm = self._algorithm(frame.rows, checkpoint, population=self.population, cooling=cooling, **given)
        training = self._prepared(frame, y, weights, checkpoint, functools.partial(loop.begin, algorithm))
        return checkpoint, training, algorithm, Effort(seed, generations, patience, cooling)

    def _own_checkpoint(self, *data: Any) -> str:
        """Return the file of one of several clones, which is named after its data and its settings."""
        settings = {name: value for name, value in self.get_params(deep=False).items() if name not in FREE_TO_CHANGE}
        identity = joblib.hash([checkpoint_name(self), settings_to_json(settings), data], coerce_mmap=True)
        return f"{os.fspath(self.checkpoint)}.{identity[:12]}"

    def __sklearn_clone__(self) -> Self:
        """Clone as scikit-learn does. Clones are given other folds and settings, so each needs its own checkpoint."""
        other = super().__sklearn_clone__()
        if isinstance(self.checkpoint, str | os.PathLike):
            other._shared_checkpoint = self.checkpoint
        return other

    def _evolve(self, search: Search, training: Training, algorithm: Any, effort: Effort) -> Any:
        """Choose `alpha` by accuracy, unless it or a fitness is given, and then run on all rows."""
        start, alpha, data = None, self.alpha, training.data
        if alpha is None and algorithm.fitness is None:
            labels, each = as_labels(training.y, training.frame.rows)[1], max(effort.cooling // PATH_PARTS, 1)
            arguments = search, effort.seed, algorithm, data, labels, training.weights, each
            alpha = search.cached("alpha", lambda: choose_alpha(*arguments))
            algorithm = dataclasses.replace(algorithm, alpha=alpha)
            # With no time for a run of its own, the answer grows out of a fold's.
            start = search.stored_result(FIRST_FOLD, algorithm, data) if search.must_stop(TIME_SHARE) else None
        with search.stage("evolving", effort.generations):
            key = jax.random.key(effort.seed)
            result = search.run("final", key, algorithm, data, effort.generations, effort.patience, start)
        return Evolved(algorithm.decode(result.state, training.schema), alpha, result)

    def _checkpoint_settings(self, checkpoint: Checkpoint) -> dict[str, Any]:
        """Return the parameters that a fit must share with the one that wrote `checkpoint`."""
        return {name: value for name, value in self.get_params(deep=False).items() if name not in FREE_TO_CHANGE}

    def _prepared(
        self,
        frame: Frame,
        y: Any,
        weights: np.ndarray | None,
        checkpoint: Checkpoint | None,
        on_shapes: OnShapes | None = None,
    ) -> Training:
        """Prepare the table; with the checkpoint's thresholds, if there is one."""
        mesh = mesh_of_devices(self.devices)
        prepare = functools.partial(
            self._prepare, frame, y, sample_weight=weights, memory_budget=self.memory_budget, mesh=mesh
        )
        options = self._table_options(y, frame.rows, weights)
        if checkpoint is None or not checkpoint.resumed:  # nothing compiles for data that a checkpoint may yet refuse
            if on_shapes is not None and mesh is None:
                options["on_shapes"] = on_shapes
            data, schema = prepare(categorical=self.categorical, **options)
        else:
            classes, class_weight = self._classes(y, frame.rows, weights)
            checkpoint.require_data(to_json([frame.rows, frame.names, classes.tolist()]), "shape")
            data, schema = prepare(schema=restore_schema(checkpoint, classes, class_weight, bool(frame.labels)))
        if checkpoint is not None:
            checkpoint.require_data(to_json([frame.rows, frame.names, schema.classes.tolist()]), "shape")
            checkpoint.require_data(data.fingerprint())
            store_schema(checkpoint, schema)
        return Training(frame, y, weights, data, dataclasses.replace(schema, conventions=frame.conventions))

    def _adopt(self, model: Any, has_feature_names: bool) -> None:
        """Take a fitted or loaded `model`, and set the attributes that follow from it."""
        setattr(self, self._model_attribute, model)
        if not model.schema.numeric_target:
            self.classes_ = model.schema.classes
        self.n_features_in_ = len(model.schema.columns)
        if has_feature_names:
            self.feature_names_in_ = np.array(model.schema.names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's class or number.

        Args:
            X: A frame with the columns that the model tests, or an array laid out as in training.

        Returns:
            `(rows,)` predictions.
        """
        return self._model.predict(X)

    def explain(self, X: Any) -> np.ndarray:
        """Give the reason for each prediction.

        Args:
            X: A frame with the columns that the model tests, or an array laid out as in training.

        Returns:
            `(rows,)` texts: the rule, or the path to a leaf, that decides each row.
        """
        return self._model.explain(X)

    def to_sql(self, dialect: str | None = None, returns: str = "prediction") -> str:
        """Export the model as SQL. NULL is a missing value.

        Args:
            dialect: A database as sqlglot names it, such as `"postgres"` or `"bigquery"`. By default standard SQL.
            returns: `"prediction"`; `"explanation"`, the text that `explain` gives; or `"probability"`, which with two
                classes is the second's, and with more is a list of named columns.

        Returns:
            What goes after `SELECT`.
        """
        return self._model.to_sql(dialect, returns)

    def to_python(self, name: str = "predict") -> str:
        """Export the model as Python that does not need gpuevo.

        Args:
            name: The name of the function.

        Returns:
            The source of a function that gives one row's prediction.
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
        usual = int(np.clip(rows // self._rows_per_patience, *self._default_patience))
        if self.generations is None:
            return self._default_generations, patience or usual, min(patience or usual, usual)
        generations = check_whole("generations", self.generations, 1)
        return generations, patience, min(patience or generations, generations, self._default_generations)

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


class EvolvedClassifier(ClassifierMixin, EvolvedEstimator):
    """The base of the estimators that predict classes."""

    def predict_proba(self, X: Any) -> np.ndarray:
        """Estimate class probabilities.

        Args:
            X: A frame with the columns that the model tests, or an array laid out as in training.

        Returns:
            `(rows, classes)` probabilities, in the order of `classes_`.
        """
        return self._model.predict_proba(X)

    def _table_options(self, y: Any, rows: int, weights: np.ndarray | None) -> dict[str, Any]:
        return {"class_weight": self.class_weight}

    def _classes(self, y: Any, rows: int, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        classes, labels = as_labels(y, rows)
        return classes, class_weights(self.class_weight, classes, np.bincount(labels, weights))
