"""Fitting a finished tree to the raw rows: exact leaves, tuned thresholds, and sets that earn their size."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from gpuevo.tables import targets
from gpuevo.tables.columns import NumericColumn
from gpuevo.tables.conditions import Among, Range
from gpuevo.tables.objectives import ClassObjective, NumberObjective, Objective, name_of
from gpuevo.tables.schema import Schema
from gpuevo.tables.thresholds import short_threshold
from gpuevo.trees.fitting import AnyTree, leaf_losses, losses_by_class, weighted, with_leaves
from gpuevo.trees.structure import TreeStructure, route

PASSES = 6  # over the whole tree, at most: moving one threshold can unsettle another
REACH = 4  # the index's thresholds on either side that bound one move
SLIVER = 0.01  # of its parent's rows, below which a leaf may only make up for a threshold that the index lacks
ROUNDING = 1e-12  # a gain below this share of a single leaf's loss may be float64's doing


class RawRows:
    """A table's columns, targets and weights on the host. Rows without weight are left out."""

    def __init__(self, schema: Schema, X: Any, y: Any, sample_weight: Any, columns: Iterable[int]) -> None:
        self.schema = schema
        self.values, length = schema.values(X, columns)
        self.weights = targets.read_weights(sample_weight, length)
        self.rows = np.arange(length) if self.weights is None else np.flatnonzero(self.weights)
        targets.require_some_weight(len(self.rows))
        if schema.numeric_target:
            self.target = targets.read_numbers(y, length)
            centre = float(np.average(self.target, weights=self.weights))
            self._statistics = list(targets.row_statistics(self.target, self.weights, centre))
        else:
            self.target = schema.labels(y, length)
        given = np.ones(1) if self.weights is None else self.weights[self.rows]
        self.row_weight = targets.row_weight(float(given.min()), float(given.mean()))

    def totals(self, rows: np.ndarray, groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the counts and the weighted sums of `count` groups, given each of `rows`' group."""
        if self.schema.numeric_target:
            sums = np.column_stack([np.bincount(groups, each[rows], count) for each in self._statistics])
            return np.bincount(groups, minlength=count)[:, None], sums
        classes = len(self.schema.classes)
        cells = groups * classes + self.target[rows]
        counts = np.bincount(cells, minlength=count * classes).reshape(count, classes)
        if self.weights is None:
            return counts, counts.astype(np.float64)
        return counts, np.bincount(cells, self.weights[rows], count * classes).reshape(count, classes)


def refine(
    tree: AnyTree,
    raw: RawRows,
    objective: Objective,
    min_samples_leaf: int,
    passes: int,
    category_price: float = 0.0,
    counted: bool = False,
) -> AnyTree:
    """Return `tree` with exact leaves, and each threshold in the middle of its gap.

    Each of at most so many `passes` moves thresholds to better gaps nearby, and drops the listed categories that gain
    no more than `category_price`. Without any, no row changes its leaf, so any fitness stays as it was.
    A tree that was `counted` on these very rows need not be counted again first.
    """
    plain = raw.weights is None and not tree.schema.numeric_target
    tuner = _Tuner(tree, raw, objective, min_samples_leaf, category_price)
    if passes:
        tuner.tune(passes, counted and plain)
    else:
        tuner.visit(0, raw.rows, tune=False)
    leaves = tuner.leaves.tolist()
    # Afresh, without the rounding of what the moves added and took away.
    totals = (raw.totals(rows, np.zeros(len(rows), np.intp), 1) for rows in map(tuner.leaf_rows.__getitem__, leaves))
    counts, sums = map(np.concatenate, zip(*totals, strict=True))
    tree = dataclasses.replace(tree, conditions=tuner.centred)
    return with_leaves(tree, leaves, counts, None if plain else sums, objective, raw.row_weight)


def without_slivers(tree: AnyTree) -> AnyTree:
    """Return `tree` with each sliver's sibling in its parent's place. `refine` must then count it again."""
    sources = {}

    def place(node: int, source: int) -> None:
        sources[node] = source
        if source not in tree.conditions:
            return
        small, large = sorted((2 * source + 1, 2 * source + 2), key=lambda child: tree.counts[child].sum())
        if tree.counts[small].sum() < SLIVER * tree.counts[source].sum():
            place(node, large)
        else:
            place(2 * node + 1, 2 * source + 1)
            place(2 * node + 2, 2 * source + 2)

    def moved(by_node: Any) -> Any:
        return by_node and {node: by_node[source] for node, source in sources.items() if source in by_node}

    place(0, 0)
    parts = ("conditions", "counts", "statistics", "values")
    return dataclasses.replace(tree, **{part: moved(getattr(tree, part)) for part in parts})


class _Tuner:
    """A tree's conditions while they are tuned, and the totals of its leaves.

    Attributes:
        centred: The conditions after the latest pass, with each threshold in the middle of its gap.
        leaf_rows: The rows of each leaf after that pass.
    """

    def __init__(
        self, tree: TreeStructure, raw: RawRows, objective: Objective, min_samples_leaf: int, category_price: float
    ) -> None:
        self.conditions, self.centred, self.leaves = dict(tree.conditions), dict(tree.conditions), np.sort(tree.leaves)
        self.leaf_rows: dict[int, np.ndarray] = {}
        self._raw, self._objective, self._least, self._price = raw, objective, min_samples_leaf, category_price
        self._counts = np.array([tree.counts[leaf] for leaf in self.leaves.tolist()])
        self._sums = self._predicting = np.array([tree.sums(leaf) for leaf in self.leaves.tolist()])
        self._rounding = 0.0

    def tune(self, passes: int, counted: bool) -> None:
        """Tune every condition for what the leaves predicted before, until none changes or the `passes` are over."""
        if not counted:
            self._counts, self._sums = self.totals(0, self._raw.rows)
        self._rounding = ROUNDING * abs(self._loss(self._sums.sum(axis=0, keepdims=True)))
        for _ in range(passes):
            before = dict(self.conditions)
            self.visit(0, self._raw.rows, tune=True)
            self._predicting = self._sums
            if self.conditions == before:
                break

    def totals(self, node: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what `rows` add to each leaf if they set out from `node`."""
        return self._raw.totals(rows, self._reached(node, rows), len(self.leaves))

    def visit(self, node: int, rows: np.ndarray, tune: bool) -> None:
        """Make a pass from `node` down. Its `rows` are settled, since the conditions above it have had their turn."""
        if (condition := self.conditions.get(node)) is None:
            self.leaf_rows[node] = rows
            return
        values = self._raw.values[condition.column][rows]
        if isinstance(condition, Among):
            if tune:
                self._shorten(node, condition, rows, values)
            self.centred[node] = self.conditions[node]
        elif not condition.empty:
            near = self._near(condition, values)
            if tune and name_of(self._objective) is not None:
                condition = self.conditions[node] = self._moved(node, condition, rows[near], values[near])
            self.centred[node] = _centred(condition, values[near]) or _centred(condition, values) or condition
        left = self.conditions[node].holds(values)
        self.visit(2 * node + 1, rows.compress(left), tune)
        self.visit(2 * node + 2, rows.compress(~left), tune)

    def _near(self, condition: Range, values: np.ndarray) -> np.ndarray:
        """Return which `values` lie within `REACH` of the threshold."""
        column = self._raw.schema.columns[condition.column]
        assert isinstance(column, NumericColumn) and condition.high is not None
        index, last = int(np.searchsorted(column.thresholds, condition.high)), len(column.thresholds) - 1
        low = float(column.thresholds[index - REACH]) if index >= REACH else -np.inf
        high = float(column.thresholds[index + REACH]) if index + REACH <= last else np.inf
        return np.flatnonzero(dataclasses.replace(condition, low=low, high=high, missing=None).holds(values))

    def _reached(self, node: int, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.leaves, route(self.conditions, self._raw.values, rows, node))

    def _loss(self, sums: np.ndarray) -> float:
        return float(leaf_losses(self._objective, self._raw.schema, sums).sum())

    def _reroute(self, rows: np.ndarray, source: int, target: int, allowance: float) -> bool:
        """Move `rows` from `source` to `target`, unless the loss rises by `allowance` or a leaf gets too small."""
        (fewer, less), (added, more) = self.totals(source, rows), self.totals(target, rows)
        counts, sums = self._counts - fewer + added, self._sums - less + more
        sums[np.abs(sums) <= ROUNDING * np.abs(less)] = 0  # what is all taken away leaves no remainder
        shrunk = fewer.any(axis=1)
        rise = self._loss(sums) - self._loss(self._sums)
        if (counts[shrunk].sum(axis=1) < self._least).any() or not rise < allowance:
            return False
        self._counts, self._sums = counts, sums
        return True

    def _moved(self, node: int, condition: Range, rows: np.ndarray, values: np.ndarray) -> Range:
        """Move a threshold to the gap among these `rows` that loses least, given what the two subtrees predict."""
        order = np.argsort(values)
        moved, ordered = rows[order], values[order].astype(np.float64)
        if not len(gaps := np.flatnonzero(ordered[1:] != ordered[:-1]) + 1):
            return condition
        running = np.append(0, np.cumsum(self._row_losses(2 * node + 1, moved) - self._row_losses(2 * node + 2, moved)))
        now, best = int(np.count_nonzero(condition.holds(ordered))), int(gaps[running[gaps].argmin()])
        source, target = (2 * node + side for side in ((1, 2) if best < now else (2, 1)))
        if running[best] < running[now] and self._reroute(
            moved[min(now, best) : max(now, best)], source, target, -self._rounding
        ):
            return dataclasses.replace(condition, high=float(short_threshold(ordered[best - 1], ordered[best])))
        return condition

    def _row_losses(self, node: int, rows: np.ndarray) -> np.ndarray:
        """Return what each of `rows` loses under `node`, but for a constant of its own."""
        raw, name, leaves = self._raw, name_of(self._objective), self._reached(node, rows)
        target, weights = raw.target[rows], 1.0 if raw.weights is None else raw.weights[rows]
        if not raw.schema.numeric_target:
            shares = ClassObjective().value(weighted(raw.schema, self._predicting))
            return weights * raw.schema.class_weight[target] * losses_by_class(name, shares)[leaves, target]
        mean = NumberObjective().value(self._predicting)[leaves]
        return weights * (mean - target * np.log(mean.clip(1e-300)) if name == "poisson" else (target - mean) ** 2)

    def _shorten(self, node: int, condition: Among, rows: np.ndarray, codes: np.ndarray) -> None:
        """Drop from a set, the rarest first, the categories that do not gain their price."""
        if len(condition.codes) < 2 or condition.inverted:
            return
        sizes = np.bincount(codes, minlength=max(condition.codes) + 1)
        for code in sorted(condition.codes, key=lambda code: sizes[code])[:-1]:
            if self._reroute(rows[codes == code], 2 * node + 1, 2 * node + 2, self._price + self._rounding + 1e-300):
                self.conditions[node] = condition = dataclasses.replace(condition, codes=condition.codes - {code})


def _centred(condition: Range, values: np.ndarray) -> Range | None:
    """Return `condition` with its threshold in the middle of its gap, if there are `values` on both sides."""
    threshold = np.float64(condition.high)
    lower, upper = values.compress(values <= threshold), values.compress(values > threshold)
    if not len(lower) or not len(upper):
        return None
    return dataclasses.replace(condition, high=float(short_threshold(lower.max(), upper.min())))
