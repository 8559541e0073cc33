"""A decoded tree's leaves and losses, from the sums over its rows."""

import dataclasses
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from gpuevo.engine.sizes import power_of_two
from gpuevo.tables.objectives import BUILT_IN, Objective, name_of
from gpuevo.tables.schema import Schema
from gpuevo.tables.targets import WEIGHT
from gpuevo.trees.structure import TreeStructure, with_ancestors

AnyTree = TypeVar("AnyTree", bound=TreeStructure)

SMOOTHED = ("log_loss", "brier")  # their leaves each get one more row, of the whole table's mix of classes
MIN_PROBABILITY = 1e-12  # which keeps the log-loss of an unsmoothed leaf finite


def with_leaves(
    tree: AnyTree,
    leaves: Sequence[int],
    rows: np.ndarray,
    sums: np.ndarray | None,
    objective: Objective,
    row_weight: float,
) -> AnyTree:
    """Return `tree` with the `rows` and the weighted `sums` of its `leaves`, and the values that `objective` gives."""
    name = name_of(objective)
    tree = dataclasses.replace(
        tree,
        counts=with_ancestors(dict(zip(leaves, rows, strict=True))),
        statistics=None if sums is None else with_ancestors(dict(zip(leaves, sums, strict=True))),
        loss=name,
        smoothing=row_weight * (name in SMOOTHED),
        values=None,
    )
    if name is not None:
        return tree
    stats = weighted(tree.schema, np.array([tree.sums(node) for node in tree.counts]))
    values = np.asarray(objective.value(stats), np.float64)
    if values.shape != stats.shape[: 1 if tree.schema.numeric_target else 2]:
        wanted = "a number" if tree.schema.numeric_target else "a probability of each class"
        raise ValueError(f"an objective's value must return {wanted} for each leaf, not shape {values.shape}")
    return dataclasses.replace(tree, values=dict(zip(tree.counts, values, strict=True)))


def objective_of_tree(tree: TreeStructure, objective: Objective | None) -> Objective:
    """Return `objective`, or if that is `None` the built-in one that `tree` was fitted by."""
    if objective is None and tree.loss is None:
        raise ValueError("this tree was fitted by an objective of your own; pass it as loss")
    return BUILT_IN[tree.loss or ""] if objective is None else objective


def weighted(schema: Schema, sums: np.ndarray) -> np.ndarray:
    """Return the statistics that an objective reads: `sums` with the class weights, if there are classes."""
    return sums if schema.numeric_target else sums * schema.class_weight


def leaf_losses(objective: Objective, schema: Schema, sums: np.ndarray) -> np.ndarray:
    """Return the losses of leaves with `sums`, `(leaves, k)`."""
    stats = weighted(schema, sums)
    if name_of(objective) is None:  # it may run on JAX, which compiles for each new shape
        stats = np.pad(stats, ((0, power_of_two(len(stats), 1024) - len(stats)), (0, 0)))
    return np.asarray(objective.loss(stats), np.float64)[: len(sums)]


def losses_by_class(loss: str | None, probabilities: np.ndarray) -> np.ndarray:
    """Return what a row of each class loses in leaves that give it these `probabilities`, under a built-in `loss`."""
    if loss == "log_loss":
        return -np.log(probabilities.clip(MIN_PROBABILITY))
    if loss == "brier":
        return 1 - 2 * probabilities + np.square(probabilities).sum(axis=-1, keepdims=True)
    return (probabilities.argmax(axis=-1)[..., None] != np.arange(probabilities.shape[-1])).astype(np.float64)


def node_losses(tree: TreeStructure, objective: Objective) -> dict[int, float]:
    """Return what each node's training rows would lose if it were a leaf, with its probabilities smoothed."""
    sums = np.array([tree.sums(node) for node in tree.counts])
    if tree.smoothing and name_of(objective) == tree.loss:
        by_class = losses_by_class(tree.loss, np.array([tree.value(node) for node in tree.counts]))
        losses = (weighted(tree.schema, sums) * by_class).sum(axis=1)
    else:
        losses = leaf_losses(objective, tree.schema, sums)
    return dict(zip(tree.counts, losses.tolist(), strict=True))


def total_weight(tree: TreeStructure) -> float:
    """Return the weight of all training rows."""
    stats = weighted(tree.schema, tree.sums(0))
    return max(float(stats[WEIGHT] if tree.schema.numeric_target else stats.sum()), 1e-300)


def loss_per_alpha(tree: TreeStructure, objective: Objective) -> float:
    """Return the mean loss that a relative loss of 1 stands for; see `Losses`."""
    root = tree.sums(0)[None]
    loss = abs(float(leaf_losses(objective, tree.schema, root)[0]))
    if tree.schema.numeric_target:
        return loss / total_weight(tree)
    return loss / max(float(leaf_losses(BUILT_IN["misclassification"], tree.schema, root)[0]), 1e-300)


def feature_importances(tree: TreeStructure) -> np.ndarray:
    """Return each column's share of what the splits gain. Under misclassification, which is flat, by impurity."""
    impurity = "squared_error" if tree.schema.numeric_target else "brier"
    objective = BUILT_IN[impurity if tree.loss in (None, "misclassification") else tree.loss or ""]
    sums = np.array([tree.sums(node) for node in tree.counts])
    losses = dict(zip(tree.counts, leaf_losses(objective, tree.schema, sums), strict=True))
    gains = np.zeros(len(tree.schema.columns))
    for node, condition in tree.conditions.items():
        gains[condition.column] += max(losses[node] - losses[2 * node + 1] - losses[2 * node + 2], 0)
    return gains / gains.sum() if gains.any() else gains
