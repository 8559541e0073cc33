"""The search behind a fitted scorecard: a population is grown through rising limits on its conditions.

Each limit's best card is kept. Cross-validation grows a population on each fold, and chooses `alpha` from what those
cards lose on held-out rows. A final run improves the card that it picks.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from gpuevo.app.estimators.base import Effort, Training
from gpuevo.app.estimators.cross_validation import FIRST_FOLD, TIME_SHARE, on_each_fold, search_threads
from gpuevo.app.estimators.fold_fronts import FoldFronts
from gpuevo.app.estimators.stages import Folds, last_gain, rejuvenated, run_stage, split_into_folds
from gpuevo.engine.pytrees import take
from gpuevo.engine.result import Result
from gpuevo.engine.search import Search
from gpuevo.rules.cards.algorithm import RuleSum
from gpuevo.rules.cards.decoding import decode_card
from gpuevo.rules.cards.raw_rows import RawRows

LIMITS = (1, 2, 3, 4, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 60, 80, 100, 125, 150, 200)  # sizes that people ask for
FOLDS = {10_000: (5, 5), 20_000: (5, 3), np.inf: (5, 2)}  # below so many rows: parts, parts used
GENERATIONS_PER_CONDITION, STAGE_GENERATIONS = 5, (8, 100)  # at one limit, and the bounds on that
# A fold has a share of those, but at least so many: if it fitted less noise than all rows do, alpha would be too low.
FOLD_SHARE, FOLD_GENERATIONS = 0.25, 20
# The bounds on the price of a condition, in negative log-likelihood over `RawRows.noise`. Luck gains about the first.
# What gains the second is real, though one wild held-out row may say otherwise.
LEAST_GAIN, SURE_GAIN = 3.5, 40
EVIDENCE = 2.0  # on that scale, by which the folds' cards must beat the base value on held-out rows
HEAT = 0.5  # a stage's temperature, over what each of the last conditions gained in the stage before
MAX_HEAT_PARTS = 25  # but that gain counts for at most this part of the loss that is left
MAX_PRICE = 1 / 8  # of the base value's loss, or a handful of rows could pay for nothing
LOWEST_ALPHA = 2e-6  # fitness is float32
GROWTH_SHARE = 0.75  # of the time limit, by which growing ends
OVERSHOOT = 1.5  # growing ends at a limit so many times the size that alpha picks
MIN_FINAL_LIMIT = 12  # and not below this: a smaller card may see nothing of an interaction


class Grown(NamedTuple):
    """What the search found: the fields of `Evolved`, the best card at each limit, and held-out relative losses."""

    model: Any
    alpha: float
    result: Result
    by_size: list[Any]
    cross_validated: dict[int, float]


def grow(
    search: Search,
    training: Training,
    rows: RawRows,
    algorithm: RuleSum,
    effort: Effort,
    given_alpha: float | None,
    whole_front: bool,
) -> Grown:
    """Run the whole search. If no `alpha` is given, cross-validation chooses it.

    Growing stops well beyond the size that `alpha` picks, unless the `whole_front` is wanted. Its user has named
    a size that they can read, so a condition then needs only to gain more than luck would.
    """
    growth = _Growth(search, training, rows, algorithm, effort, parsimonious=not whole_front)
    alpha, by_limit = search.cached("alpha", growth.cross_validate) if given_alpha is None else (given_alpha, [])
    found = growth.on_all_rows(alpha, whole_front)
    # With no time to grow on all rows, the answer grows out of a fold's.
    source = min(found, key=lambda name: found[name].cost(alpha), default=FIRST_FOLD)
    stages = list(found.values())
    losses = growth.losses(stages[: list(found).index(source) + 1] if found else [])
    final = growth.at(int(algorithm.max_conditions), losses)
    at_the_limit = bool(found) and found[source].card.n_conditions >= algorithm.max_conditions - 1
    final = dataclasses.replace(final, alpha=alpha, temperature=final.temperature if at_the_limit else HEAT * alpha)
    with search.stage("evolving", effort.generations):
        start = rejuvenated(search.stored_result(source, algorithm, training.data))
        key = jax.random.key(effort.seed)
        result = search.run("final", key, final, training.data, effort.generations, effort.patience, start)
    return Grown(
        final.decode(result.state, training.schema), alpha, result, [each.card for each in stages], dict(by_limit)
    )


class _Found(NamedTuple):
    """The best card of a stage, and its relative loss."""

    card: Any
    loss: float

    @property
    def size(self) -> int:
        return round(sum(rule.priced_size for rule in self.card))

    def cost(self, alpha: float) -> float:
        return self.loss + alpha * self.size


class _Growth:
    """The stages of one fit. What each finds is JSON, so that a checkpoint can hold it."""

    def __init__(
        self, search: Search, training: Training, rows: RawRows, algorithm: RuleSum, effort: Effort, parsimonious: bool
    ) -> None:
        self._search, self._training, self._rows = search, training, rows
        self._algorithm, self._effort, self._parsimonious = algorithm, effort, parsimonious
        most = int(algorithm.max_conditions)
        self._limits = [*(limit for limit in LIMITS if limit < most), most]

    def cross_validate(self) -> list[Any]:
        """Return `alpha`, and pairs of a limit and its held-out relative loss."""
        search, rows = self._search, self._rows
        if (folds := split_into_folds(self._training, self._effort.seed, FOLDS)) is None:
            return [0.1 / len(rows), []]
        fronts = FoldFronts(len(folds.tables))
        found: list[list[_Found]] = [[] for _ in folds.tables]
        held_out: dict[int, list[float]] = {}

        def measured(fold: int, limit: int) -> list[Any]:
            (trained_on, tested_on), name = folds.tables[fold], f"fold {fold}"
            algorithm = self.at(limit, self.losses(found[fold]), folds.training_share)
            generations, seed = self._generations(limit, FOLD_SHARE), self._effort.seed + 1 + fold
            result = run_stage(search, f"{name} at {limit}", name, name, seed, algorithm, trained_on, generations)
            tested = float(algorithm.held_out_loss(result.state, trained_on, tested_on))
            return [_fittest(result), float(np.nan_to_num(tested, nan=1e9, posinf=1e9))]

        threads = search_threads(self._algorithm, self._training.data)
        most_generations = len(found) * sum(self._generations(limit, FOLD_SHARE) for limit in self._limits)
        with search.stage("choosing the size", most_generations):
            first = folds.tables[0]
            search.compile(self._algorithm, first[0], lambda state: self._algorithm.held_out_loss(state, *first))
            for limit in [0, *self._limits]:
                for fold, (arrays, tested) in enumerate(on_each_fold(search, len(found), limit, measured, threads)):
                    found[fold].append(latest := self._decoded(arrays))
                    held_out.setdefault(limit, []).append(tested)
                    fronts.add(fold, [[np.inf, np.inf]] * latest.size + [[latest.loss, tested]])
                if _far_enough(limit, fronts.best_size() - 1):
                    break
                if limit and search.must_stop(TIME_SHARE):
                    break
        by_limit = [[limit, float(np.mean(losses))] for limit, losses in held_out.items()]
        least_loss = np.mean([min(each.loss for each in own) for own in found])
        return [self._chosen_alpha(fronts, folds, float(least_loss)), by_limit]

    def _chosen_alpha(self, fronts: FoldFronts, folds: Folds, least_loss: float) -> float:
        """Return the price that the folds support, or if they found only luck, one that no condition can pay."""
        rows, tested_share = self._rows, len(folds.tables) * (1 - folds.training_share)
        noise = rows.noise(least_loss / rows.relative) * rows.relative
        # A handful of rows cannot give the full evidence even when every prediction is right.
        if tested_share * fronts.gain() <= min(EVIDENCE * noise, MAX_PRICE * rows.base_relative_loss):
            return 1.0
        best = 2 * fronts.best_alpha(folds.training_share)  # those fronts price the two nodes of a split
        return float(f"{max(min(best, SURE_GAIN * noise), self._least_price(least_loss)):.2g}")

    def _least_price(self, loss: float, share: float = 1.0) -> float:
        """Return the least price of a condition on a `share` of the rows, if this relative `loss` is noise.

        It is what luck gains, or for a parsimonious card what the Bayesian information criterion charges, if more.
        """
        rows = self._rows
        counted = len(rows) * min(2 * rows.base_relative_loss, 1)  # with a rare class, only its rows tell much
        gain = max(LEAST_GAIN, np.log1p(counted) / 2) if self._parsimonious else LEAST_GAIN
        price = max(gain * rows.noise(loss / rows.relative) * rows.relative / share, LOWEST_ALPHA)
        return min(price, MAX_PRICE * rows.base_relative_loss)

    def on_all_rows(self, alpha: float, whole_front: bool) -> dict[str, _Found]:
        """Return the best card at each limit, by the name under which its population is stored."""
        search, found = self._search, dict[str, _Found]()

        def grown(name: str, limit: int) -> list[Any]:
            algorithm = self.at(limit, self.losses(list(found.values())))
            algorithm = dataclasses.replace(algorithm, alpha=min(algorithm.alpha, alpha))
            source, data = next(reversed(found), name), self._training.data
            return _fittest(
                run_stage(search, name, source, name, self._effort.seed, algorithm, data, self._generations(limit))
            )

        with search.stage("growing", sum(map(self._generations, self._limits))):
            search.compile(self._algorithm, self._training.data)
            for limit in [0, *self._limits]:
                if search.must_stop(GROWTH_SHARE):
                    break
                name = f"all rows at {limit}"
                found[name] = self._decoded(search.cached(name, functools.partial(grown, name, limit)))
                picked = min(found.values(), key=lambda each: each.cost(alpha)).card.n_conditions
                largest = max(each.card.n_conditions for each in found.values())
                if _far_enough(limit, largest if whole_front else picked):
                    break
        return found

    def losses(self, found: list[_Found]) -> dict[int, float]:
        """Return the relative losses of the base value and of the cards `found` in turn, by their limits."""
        by_limit = zip([0, *self._limits], found, strict=False)
        return {0: self._rows.base_relative_loss} | {limit: each.loss for limit, each in by_limit}

    def at(self, limit: int, losses: dict[int, float], share: float = 1.0) -> RuleSum:
        """Return the algorithm for cards of `limit` conditions on a `share` of the rows, given smaller ones' `losses`.

        What is left of the loss is taken for noise, which sets the least price of a condition, and the ridge.
        """
        rows, loss = self._rows, min(losses.values())
        price = self._least_price(loss, share)
        return dataclasses.replace(
            self._algorithm,
            max_conditions=limit,
            alpha=price,
            ridge=rows.ridge(loss / rows.relative) / rows.row_curvature,
            temperature=HEAT * max(min(last_gain(losses), loss / MAX_HEAT_PARTS), price),
        )

    def _decoded(self, arrays: list[Any]) -> _Found:
        literals, points, counts, loss = arrays
        given = np.array(literals), np.array(points), np.array(counts), loss
        return _Found(decode_card(*given, self._training.schema, self._algorithm.loss), loss)

    def _generations(self, limit: int, share: float = 1.0) -> int:
        """Return how many generations a stage has. The base value alone needs no search."""
        wanted = min(int(np.clip(GENERATIONS_PER_CONDITION * limit, *STAGE_GENERATIONS)), self._effort.cooling)
        return max(int(share * wanted), min(wanted, FOLD_GENERATIONS)) if limit else 1


def _fittest(result: Result) -> list[Any]:
    genomes, losses, fitness, *_ = jax.device_get(result.state)
    genome, loss = take((genomes, losses), fitness.argmax())
    return [*(part.tolist() for part in genome), float(loss)]


def _far_enough(limit: int, best_size: float) -> bool:
    return limit >= max(MIN_FINAL_LIMIT, OVERSHOOT * best_size)
