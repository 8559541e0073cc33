"""Tuning a finished tree's thresholds on the raw values."""

import dataclasses
from typing import Any, TypeVar

import numpy as np

from gpuevo.tables.columns import NumericColumn
from gpuevo.tables.conditions import Condition, Range
from gpuevo.tables.thresholds import short_threshold
from gpuevo.trees.structure import TreeStructure, node_shares, route

Tree = TypeVar("Tree", bound=TreeStructure)

PASSES = 6  # over the whole tree, at most: moving one threshold can unsettle another
REACH = 4  # the index's thresholds on either side that bound one move


def refine(tree: Tree, X: Any, y: Any, min_samples_leaf: int, move: bool) -> Tree:
    """Return `tree` with each threshold in the middle of its gap; with `move`, of the best gap nearby.

    Without `move` no row changes its leaf, so any fitness stays as it was.
    """
    schema, conditions = tree.schema, dict(tree.conditions)
    values, length = schema.values(X, (condition.column for condition in conditions.values()))
    labels = schema.labels(y, length)
    predicted = node_shares(tree).argmax(axis=1)
    weights = schema.class_weight.astype(np.float64)

    def best_threshold(node: int, condition: Range, rows: np.ndarray) -> Range:
        """Return the condition that gets most rows right, given the two subtrees."""
        column, present = schema.columns[condition.column], values[condition.column][rows]
        assert isinstance(column, NumericColumn) and condition.high is not None
        grid = np.concatenate([[-np.inf], column.thresholds, [np.inf]])
        index = int(np.searchsorted(grid, condition.high))
        near = (present > grid[max(index - REACH, 0)]) & (present <= grid[min(index + REACH, len(grid) - 1)])
        order = np.argsort(present[near])
        moved, ordered = rows[near][order], present[near][order].astype(np.float64)
        left, right = (predicted[route(conditions, values, moved, 2 * node + side)] for side in (1, 2))
        gain = weights[labels[moved]] * ((left == labels[moved]).astype(int) - (right == labels[moved]))
        running = np.append(0, np.cumsum(gain))
        gaps = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
        now = running[np.searchsorted(ordered, condition.high, "right")]
        if not len(gaps) or running[gaps].max() <= now + 1e-9 * weights.max():
            return condition
        best = gaps[running[gaps].argmax()]
        better = dataclasses.replace(condition, high=float(short_threshold(ordered[best - 1], ordered[best])))
        sizes = np.bincount(route({**conditions, node: better}, values, rows, node), minlength=len(predicted))
        leaves = [leaf for leaf in tree.walk(node) if leaf not in conditions]
        return better if sizes[leaves].min() >= min_samples_leaf else condition

    def centred(condition: Range, rows: np.ndarray) -> Range:
        present, threshold = values[condition.column][rows], np.float64(condition.high)
        lower, upper = present[present <= threshold], present[present > threshold]
        if not len(lower) or not len(upper):
            return condition
        return dataclasses.replace(condition, high=float(short_threshold(lower.max(), upper.min())))

    counts = {}

    def visit(node: int, rows: np.ndarray, move: bool) -> None:
        counts[node] = np.bincount(labels[rows], minlength=len(weights))
        if node not in conditions:
            return
        condition: Condition = conditions[node]
        if isinstance(condition, Range) and not condition.empty:
            condition = best_threshold(node, condition, rows) if move else centred(condition, rows)
            conditions[node] = condition
        left = condition.holds(values[condition.column][rows])
        visit(2 * node + 1, rows[left], move)
        visit(2 * node + 2, rows[~left], move)

    for _ in range(PASSES if move else 0):
        before = dict(conditions)
        visit(0, np.arange(length), True)
        if conditions == before:
            break
    visit(0, np.arange(length), False)
    return dataclasses.replace(tree, conditions=conditions, counts=counts)
