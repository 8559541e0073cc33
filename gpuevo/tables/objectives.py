"""Objectives: what a leaf predicts and what it loses, from sums over its rows.

The same code runs on NumPy and on JAX arrays.
"""

import dataclasses
import functools
import operator
from typing import Any, ClassVar, Protocol

from gpuevo.tables.targets import CENTRED, DEVIANCE, SQUARES, TOTAL, WEIGHT
from gpuevo.text import format_list

UNROLLED_CLASSES = 8  # up to here a loop over classes fuses into its neighbours, where a reduction would not


class Objective(Protocol):
    """A loss that adds up over leaves: any object with these two methods, written with `jax.numpy`.

    For classes, a leaf's statistics are each class's weight, perhaps followed by zeros. For a number y, with weights w
    and the training rows' mean m, they are the sums of w; w y; w (y - m); w (y - m)**2; and w times Poisson's deviance.
    """

    def value(self, stats: Any) -> Any:
        """Work out what leaves predict.

        Args:
            stats: `(..., k)` statistics.

        Returns:
            `(..., k)` class probabilities, or `(...)` numbers.
        """

    def loss(self, stats: Any) -> Any:
        """Work out what the rows of leaves lose when each predicts its `value`.

        Args:
            stats: `(..., k)` statistics.

        Returns:
            `(...)` total losses. Infinity forbids a leaf.
        """


def is_objective(value: Any) -> bool:
    """Return whether `value` is an object, and not a class, with the methods of an `Objective`."""
    return not isinstance(value, type) and all(callable(getattr(value, name, None)) for name in ("value", "loss"))


def _positive(values: Any) -> Any:
    """Return `values`, raised just above zero, so that an empty leaf can be divided by."""
    return values.clip(1e-30 if values.dtype == "float32" else 1e-200)


def _total(stats: Any) -> Any:
    if stats.shape[-1] > UNROLLED_CLASSES:
        return stats.sum(axis=-1)
    return functools.reduce(operator.add, _columns(stats))


def _largest(stats: Any) -> Any:
    if stats.shape[-1] > UNROLLED_CLASSES:
        return stats.max(axis=-1)
    return functools.reduce(stats.__array_namespace__().maximum, _columns(stats))


def _columns(stats: Any) -> list[Any]:
    return [stats[..., column] for column in range(stats.shape[-1])]


@dataclasses.dataclass(frozen=True)
class ClassObjective:
    """The base of the objectives for classes, whose leaves predict the classes' shares."""

    name: ClassVar[str]

    def value(self, stats: Any) -> Any:
        return stats / _positive(_total(stats))[..., None]


class Misclassification(ClassObjective):
    """The weight of the rows outside a leaf's heaviest class."""

    name = "misclassification"

    def loss(self, stats: Any) -> Any:
        return _total(stats) - _largest(stats)


class LogLoss(ClassObjective):
    """Cross-entropy, in nats."""

    name = "log_loss"

    def loss(self, stats: Any) -> Any:
        xp = stats.__array_namespace__()
        return _total(xp.where(stats > 0, -stats * xp.log(_positive(self.value(stats))), 0))


class Brier(ClassObjective):
    """Brier's score: the squared error of the probabilities, summed over the classes. It is also Gini's impurity."""

    name = "brier"

    def loss(self, stats: Any) -> Any:
        xp = stats.__array_namespace__()
        return _total(xp.where(stats > 0, stats * (1 - self.value(stats)), 0))


@dataclasses.dataclass(frozen=True)
class NumberObjective:
    """The base of the objectives for a number, whose leaves predict its weighted mean."""

    name: ClassVar[str]

    def value(self, stats: Any) -> Any:
        return stats[..., TOTAL] / _positive(stats[..., WEIGHT])


class SquaredError(NumberObjective):
    """The sum of squared errors."""

    name = "squared_error"

    def loss(self, stats: Any) -> Any:
        xp, centred = stats.__array_namespace__(), stats[..., CENTRED]
        explained = centred * (centred / _positive(stats[..., WEIGHT]))
        return stats[..., SQUARES] - xp.where(stats[..., WEIGHT] > 0, explained, 0)


class Poisson(NumberObjective):
    """Poisson's deviance, for counts and rates. A leaf needs an event, since a rate of zero risks an infinite loss."""

    name = "poisson"

    def loss(self, stats: Any) -> Any:
        xp, events, surplus = stats.__array_namespace__(), stats[..., TOTAL], stats[..., CENTRED]
        expected = _positive(events - surplus)  # at the rate of the whole table
        explained = 2 * (events * xp.log(_positive(events / expected)) - surplus)
        return xp.where(events > 0, stats[..., DEVIANCE] - explained, xp.where(stats[..., WEIGHT] > 0, xp.inf, 0))


BUILT_IN: dict[str, Objective] = {
    each.name: each for each in (Misclassification(), LogLoss(), Brier(), SquaredError(), Poisson())
}
Loss = str | Objective


def objective_for(loss: Loss, numeric: bool) -> Objective:
    """Return the objective that `loss` names, or `loss` itself if it is one, for a `numeric` target or for classes."""
    if not isinstance(loss, str | ClassObjective | NumberObjective) and is_objective(loss):
        return loss
    suitable = {name: each for name, each in BUILT_IN.items() if isinstance(each, NumberObjective) == numeric}
    if isinstance(name := getattr(loss, "name", loss), str) and name in suitable:
        return suitable[name] if isinstance(loss, str | type) else loss
    raise ValueError(
        f"loss must be one of {format_list(list(suitable))} for {'a number' if numeric else 'classes'}, "
        f"or an object with value and loss methods, not {name!r}"
    )


def name_of(objective: Objective) -> str | None:
    """Return the name of a built-in objective, or `None` for any other."""
    return next((name for name, each in BUILT_IN.items() if type(each) is type(objective)), None)
