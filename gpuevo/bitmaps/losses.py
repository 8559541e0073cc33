"""An objective on the device: the losses of leaves as whole numbers, on one scale for every objective."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from gpuevo.bitmaps.table import Table
from gpuevo.engine.fitness import rounded_product
from gpuevo.tables import objectives
from gpuevo.tables.objectives import Misclassification, Objective
from gpuevo.text import format_list

ROOT_BITS = 27  # a single leaf's loss is below 2**27, which leaves room for objectives that a split can raise
FORBIDDEN = 2**30  # the loss of a leaf that its objective rules out
ROUNDING = 1e-6  # a relative gain below this may be float32's doing
NUMBER_SMOOTHING = 1e-4  # rows; it only keeps an empty leaf's value defined


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class StaticObjective:
    """An objective that is no pytree, held as a constant of the compiled program."""

    objective: Any

    def __hash__(self) -> int:
        return hash(type(self.objective))


def as_setting(name: str, loss: Any) -> Any:
    """Return an algorithm's `loss` as a pytree."""
    if loss is None or isinstance(loss, StaticObjective):
        return loss
    if isinstance(loss, str) and loss in objectives.BUILT_IN:
        return StaticObjective(objectives.BUILT_IN[loss])
    if not objectives.is_objective(loss):
        names = format_list(list(objectives.BUILT_IN))
        raise ValueError(f"{name} must be one of {names}, or an object with value and loss methods, not {loss!r}")
    return StaticObjective(loss) if jax.tree_util.all_leaves([loss]) else loss


def objective_of(setting: Any, numeric: bool) -> Objective:
    """Return the objective in what `as_setting` returned. The default suits the target."""
    if setting is None:
        return objectives.BUILT_IN["squared_error" if numeric else "misclassification"]
    objective = setting.objective if isinstance(setting, StaticObjective) else setting
    if isinstance(objective, objectives.NumberObjective) and not numeric:
        raise ValueError(f"{objective.name} is for a number, and the target is a class; prepare with regression=True")
    return objectives.objective_for(objective, numeric)


class Losses(NamedTuple):
    """An objective on one table.

    Relative loss is what a tree loses as a share of what a single leaf does. For classes that share is multiplied by
    the single leaf's error rate, so misclassification's is the error rate, and `alpha` means about the same in each.

    Attributes:
        scale: What the objective's losses are multiplied by. It is a power of two, so whole losses stay exact.
        unit: The relative loss that 1 then stands for.
    """

    table: Table
    objective: Objective
    scale: jax.Array
    unit: jax.Array

    @staticmethod
    def on(table: Table, setting: Any) -> "Losses":
        """Return the losses that an algorithm's `loss` means on `table`."""
        numeric = table.target == "number"
        objective, stats = objective_of(setting, numeric), table.statistics(table.class_rows)
        root = jnp.abs(objective.loss(stats))
        if root.shape != ():
            raise ValueError(f"an objective's loss must return one number for each leaf, not shape {root.shape}")
        root = jnp.where((root > 1e-20) & (root < jnp.inf), root, 1.0)
        scale = jnp.ldexp(jnp.float32(1), ROOT_BITS - jnp.frexp(root)[1])
        baseline = 1.0 if numeric else rounded_product(Misclassification().loss(stats), 1 / table.total_weight)
        # A NaN among the weights, as from a wrong mask, must reach the fitness.
        unit = rounded_product(jnp.maximum(baseline, 1e-12) + 0 * table.total_weight, 1 / (root * scale))
        return Losses(table, objective, scale, unit)

    def of(self, counts: jax.Array) -> jax.Array:
        """Return the int32 losses of leaves with `counts`, `(..., columns)`. Their sums do not depend on the order."""
        losses = self.objective.loss(self.table.statistics(counts)) * self.scale
        return jnp.where(jnp.abs(losses) < FORBIDDEN, jnp.round(losses), FORBIDDEN).astype(jnp.int32)

    def relative(self, losses: jax.Array) -> jax.Array:
        """Return `losses`, as `of` gives them, as relative loss."""
        return rounded_product(losses.astype(jnp.float32), self.unit)

    def tolerance(self, losses: jax.Array) -> jax.Array:
        """Return the gain, in splitting leaves with these `losses`, that may be no more than rounding."""
        # A number's loss is the difference of two sums that may each be as large as the root's.
        return ROUNDING * (jnp.abs(losses) + 2**ROOT_BITS * (self.table.target == "number")) + 2

    def slopes(self, stats: jax.Array) -> jax.Array:
        """Return what one more unit of each statistic would lose in leaves with `stats`, `(leaves, k)`.

        A leaf's value minimises its loss, so by the envelope theorem this gradient, times the statistics of any rows,
        is what those rows lose at that value. Each leaf is first given one average row, as its probabilities are.
        """
        table = self.table
        rows = NUMBER_SMOOTHING if table.target == "number" else 1.0
        prior = rounded_product(
            table.statistics(table.class_rows), rows / jnp.maximum(table.rows_in(table.class_rows), 1)
        )
        slopes = jax.grad(lambda smoothed: self.objective.loss(smoothed).sum())(stats + prior)
        return jnp.nan_to_num(slopes, posinf=0, neginf=0)
