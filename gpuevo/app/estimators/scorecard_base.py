"""What `ScorecardClassifier` and `ScorecardRegressor` share: their search, its front, and a fitted card's uses."""

import copy
import dataclasses
import math
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from gpuevo import rules
from gpuevo.app.estimators import scorecard_search
from gpuevo.app.estimators.base import Effort, EvolvedEstimator, Training
from gpuevo.app.estimators.scorecard_search import Grown
from gpuevo.engine.checkpoints.checkpoint import Checkpoint
from gpuevo.engine.checks import check_whole
from gpuevo.engine.search import Search
from gpuevo.rules.cards.constraints import directions_of
from gpuevo.rules.cards.fitting import Draft, Fitted, fit_card
from gpuevo.rules.cards.front import CardFront
from gpuevo.rules.cards.raw_rows import RawRows
from gpuevo.rules.cards.rewriting import fit_simplified
from gpuevo.rules.cards.tuning import Tuner
from gpuevo.tables.frames import Frame
from gpuevo.tables.pieces import in_threads, read_labels
from gpuevo.tables.targets import read_numbers, require_some_weight

DEFAULT_CONDITIONS, MAX_CONDITIONS = 60, 250
NEARLY_FULL = 0.95  # of the limit, at which a further rule of several conditions has no room
MIN_RULES = 63  # that the search has room for; smaller limits then share one compiled program
SEARCHED_ROWS = 200_000  # at most; the points are then fitted on all
RARE_SHARE = 0.5  # of those are set aside for the classes in equal parts, so that a rare one keeps its rows
SUPPORT_SHARE, MAX_DEFAULT_SUPPORT = 0.05, 10  # a rule holds for at least that share of the rows, or so many
BROOD_CELLS = 2**16  # rows x outputs, beyond which further children are no longer nearly free on an accelerator
PRUNED_CELLS = 2**19  # rows x outputs, up to which the sizes between the search's limits are filled in by pruning


class CardTraining(NamedTuple):
    """The rows that are searched, on the device and on the host, and all rows."""

    searched: Training
    sample: RawRows
    whole: RawRows


class ScorecardEstimator(EvolvedEstimator):
    """The base of the estimators of scorecards."""

    scorecard_: Any
    _model_attribute = "scorecard_"
    _default_generations, _default_patience = 200, (30, 100)
    _rows_per_patience = 100  # on few rows, a longer search would only fit more noise
    _front: CardFront

    def _loss(self) -> str:
        raise NotImplementedError

    @property
    def n_conditions_(self) -> int:
        return self._model.n_conditions

    @property
    def front_(self) -> Any:
        return self._fitted_front().to_frame()

    @property
    def capped_by_(self) -> str | None:
        most = DEFAULT_CONDITIONS if self.max_conditions is None else self.max_conditions
        return "max_conditions" if self.n_conditions_ >= NEARLY_FULL * most else None

    def with_size(self, max_conditions: int) -> Self:
        """Take another card from the front, without a new search.

        Args:
            max_conditions: The most conditions.

        Returns:
            A fitted copy of this estimator, with the card of at most so many that has the lowest training loss.
        """
        other = copy.copy(self)
        other.scorecard_ = self._fitted_front().card(check_whole("max_conditions", max_conditions))
        return other

    def contributions(self, X: Any) -> np.ndarray:
        """Give each rule's points for each row. With `scorecard_.base.points` they add up to the row's score.

        Args:
            X: A frame with the columns that the model tests, or an array laid out as in training.

        Returns:
            `(rows, rules)` points in the order of the printed card, zero where a rule does not hold; with more than two
            classes `(rows, rules, classes)`.
        """
        return self._model.contributions(X)

    def explain(self, X: Any, reasons: int = 3, direction: int = 0) -> np.ndarray:
        """Give the reasons for each prediction.

        Args:
            X: A frame with the columns that the model tests, or an array laid out as in training.
            reasons: The most rules to name for a row.
            direction: 1 for only the rules that raise the score, as for a declined loan; -1 for those that lower it.

        Returns:
            `(rows,)` texts: the rules that add or take away most, with their points.
        """
        return self._model.explain(X, reasons, direction)

    def plot(self, ax: Any = None) -> Any:
        """Draw the card, with a bar for each rule's points.

        Args:
            ax: The matplotlib axes to draw on; by default a new figure of a fitting size.

        Returns:
            The axes.
        """
        from gpuevo.rules.cards.plotting import plot_card

        return plot_card(self._model, ax)

    def plot_calibration(self, X: Any, y: Any, sample_weight: Any = None, ax: Any = None) -> Any:
        """Plot what happened against what was predicted, in ten groups of rows, with 95% intervals.

        Args:
            X: Rows that the card was not fitted on.
            y: Their labels or numbers.
            sample_weight: What each row counts for.
            ax: The matplotlib axes to draw on; by default a new figure.

        Returns:
            The axes.
        """
        from gpuevo.rules.cards.plotting import plot_calibration

        return plot_calibration(self._model, X, y, sample_weight, ax)

    def plot_front(self, ax: Any = None) -> Any:
        """Plot loss against size, with this card's size marked.

        Args:
            ax: The matplotlib axes to draw on; by default a new figure.

        Returns:
            The axes.
        """
        from gpuevo.tables.plotting import plot_front

        return plot_front(self.front_, "conditions", self.n_conditions_, self.scorecard_.loss.replace("_", " "), ax)

    def _fitted_front(self) -> CardFront:
        check_is_fitted(self)
        return self._front

    def _sizes(self) -> dict[str, int]:
        return {"n_rules": len(self.scorecard_), "n_conditions": self.n_conditions_}

    def _min_support(self, rows: int) -> int:
        support: Any = self.min_support
        if support is None:
            return int(np.clip(SUPPORT_SHARE * rows, 1, MAX_DEFAULT_SUPPORT))
        if isinstance(support, float | np.floating) and (0 < support < 1 or support.is_integer()):
            support = math.ceil(support * rows if support < 1 else support)
        return check_whole("min_support", support, 1)

    def _algorithm(self, rows: int, checkpoint: Checkpoint | None, **settings: Any) -> rules.RuleSum:
        most = DEFAULT_CONDITIONS if self.max_conditions is None else self.max_conditions
        most, support = check_whole("max_conditions", most, 0, MAX_CONDITIONS), self._min_support(rows)
        if rows > SEARCHED_ROWS:
            support = max(math.ceil(support * SEARCHED_ROWS / rows), min(support, MAX_DEFAULT_SUPPORT))
        loss = "poisson" if self._loss() == "poisson" else None  # the defaults then share a compiled program
        return rules.RuleSum(
            loss=loss, max_conditions=most, max_rules=max(most, MIN_RULES), min_support=support, **settings
        )

    def _prepared(
        self, frame: Frame, y: Any, weights: np.ndarray | None, checkpoint: Checkpoint | None, on_shapes: Any = None
    ) -> Any:
        """Prepare the rows that are searched. `on_shapes` is of no use, since the algorithm depends on the schema."""
        if frame.rows <= SEARCHED_ROWS:
            searched = super()._prepared(frame, y, weights, checkpoint)
            whole = sample = RawRows(searched.schema, frame, y, weights, self._loss())
        else:
            self._table_options(y, frame.rows, weights)  # checks the target of all rows
            chosen, sampled_y, sampled_weights = _sample(y, frame.rows, weights, self._loss() != "log_loss")
            searched = super()._prepared(frame.take(chosen), sampled_y, sampled_weights, checkpoint)
            sample = RawRows(searched.schema, *searched[:3], self._loss())
            whole = RawRows(searched.schema, frame, y, weights, self._loss())
        directions_of(searched.schema, self.monotonic_cst)  # refused before the search starts
        return CardTraining(searched, sample, whole)

    def _evolve(self, search: Search, training: Any, algorithm: Any, effort: Effort) -> Grown:
        searched, sample, _ = training
        algorithm = dataclasses.replace(algorithm, monotonic=rules.monotonic_tests(searched.schema, self.monotonic_cst))
        if sample.target.size > BROOD_CELLS:
            algorithm = dataclasses.replace(algorithm, brood=1)
        whole_front = self.max_conditions is not None
        with _one_blas_thread():
            return scorecard_search.grow(search, searched, sample, algorithm, effort, self.alpha, whole_front)

    def _finish(self, evolved: Grown, training: Any, algorithm: Any) -> Any:
        """Fit the cards that the search kept to the raw rows, set the front, and return its fittest card."""
        _, sample, whole = training
        base_alone = dataclasses.replace(evolved.model, rules=())
        distinct = {
            tuple(rule.conditions for rule in card): card for card in (base_alone, *evolved.by_size, evolved.model)
        }
        found = sorted(distinct.values(), key=lambda card: card.n_conditions)
        for rows in (sample, whole):
            rows.read([column for card in found for column in card.used_columns])
        tuner = Tuner(sample, int(algorithm.min_support))
        limits = self._min_support(len(whole)), directions_of(whole.schema, self.monotonic_cst)
        mean_loss = sample.link.factor / sample.relative / len(sample)  # for a relative loss of 1

        def fit(draft: Draft) -> Fitted:
            return fit_card(draft, whole, *limits)

        def with_prunings(index: int) -> list[Fitted]:
            """Fit a card, and what is left as its weakest rules go, down to the size of the card before it."""
            fitted = [fit_simplified(tuner.tuned(Draft.of(found[index], sample)), fit, evolved.alpha * mean_loss)]
            while whole.target.size <= PRUNED_CELLS and (pruned := fitted[-1].pruned) is not None:
                if sum(map(len, pruned.rules)) <= found[max(index - 1, 0)].n_conditions:
                    break
                fitted.append(fit(pruned))
            return fitted

        with _one_blas_thread():
            fitted = [each[:2] for own in in_threads(with_prunings, range(len(found))[::-1]) for each in own]
        self._front = CardFront(fitted, {size: loss * mean_loss for size, loss in evolved.cross_validated.items()})
        return self._front.fittest(evolved.alpha * mean_loss)


def _one_blas_thread() -> threadpool_limits:
    """A card's matrices are too small to share out. BLAS's threads would spin, and on a busy machine stall the fit."""
    return threadpool_limits(1, "blas")


def _sample(y: Any, rows: int, weights: np.ndarray | None, numeric: bool) -> tuple[np.ndarray, Any, np.ndarray | None]:
    """Return about `SEARCHED_ROWS` random rows, their targets, and weights that keep each class's share."""
    if weights is not None:
        require_some_weight(weights.sum())
    classes, labels = (np.zeros(1), np.zeros(rows, np.uint8)) if numeric else read_labels(y, rows)
    rng, chosen, sampled_weights = np.random.default_rng(0), [], []
    weighed = np.ones(rows, bool) if weights is None else weights > 0
    share, least = SEARCHED_ROWS / np.count_nonzero(weighed), RARE_SHARE * SEARCHED_ROWS / len(classes)
    for label in range(len(classes)):
        members = np.flatnonzero(weighed & (labels == label))
        members = members if len(members) else np.flatnonzero(labels == label)[:1]  # the schema needs every class
        chosen.append(own := rng.choice(members, min(math.ceil(max(share * len(members), least)), len(members)), False))
        given, total = (np.ones(len(own)), len(members)) if weights is None else (weights[own], weights[members].sum())
        sampled_weights.append(given * total / (given.sum() or 1))
    order = np.argsort(taken := np.concatenate(chosen))
    taken, expansion = taken[order], np.concatenate(sampled_weights)[order]
    target = read_numbers(y, rows)[taken] if numeric else classes[labels[taken]]
    return taken, target, None if np.ptp(expansion) < 0.01 * expansion[0] else expansion
