"""A last pruning of a finished list on the raw rows, and shorter thresholds."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from gpuevo.rules.model import Rule, RuleList
from gpuevo.rules.simplifying import Conditions, loosened
from gpuevo.tables.conditions import Among, Condition, Range
from gpuevo.tables.pieces import in_threads
from gpuevo.tables.targets import read_weights
from gpuevo.tables.thresholds import short_threshold


def fewest_digits(low: float, high: float) -> float:
    """Return a short threshold between two values. Only between neighbouring whole numbers is it one of them."""
    return low if low.is_integer() and high == low + 1 else float(short_threshold(np.array(low), np.array(high)))


def refine(rules: RuleList, X: Any, y: Any, sample_weight: Any = None) -> RuleList:
    """Return `rules` without whatever decides no training row's class, and with the shortest thresholds.

    Every training row keeps its prediction, so the confusion matrix stays and the size can only fall.
    """
    schema = rules.schema
    values, length = schema.values(X, (condition.column for rule in rules for condition in rule.conditions))
    labels, weights = schema.labels(y, length), read_weights(sample_weight, length)
    pruned: list[tuple[Conditions, int]] = [(rule.conditions, rule.label) for rule in rules]

    def holds(condition: Condition) -> np.ndarray:
        return condition.holds(values[condition.column])

    # From the last rule up: a rule goes if the rules after it give all of its rows the same class.
    everything = np.ones(length, bool) if weights is None else weights > 0
    covers = list(in_threads(lambda rule: _all_of(map(holds, rule[0]), everything), pruned[:-1], length))
    reaching = _reaching(covers, everything)
    later = np.full(length, pruned[-1][1], labels.dtype)
    for index in reversed(range(len(covers))):
        if (covers[index] & reaching[index] & (later != pruned[index][1])).any():
            # Sets the covered rows to the rule's label, nine times as fast as `putmask`.
            later ^= (later ^ labels.dtype.type(pruned[index][1])) * covers[index]
        else:
            del pruned[index], covers[index]
    reaching = _reaching(covers, everything)

    def simplified(index: int) -> Rule:
        (conditions, label), left = pruned[index], reaching[index]
        kept = {condition: holds(condition) for condition in conditions}
        for condition in conditions:
            del kept[condition]
            deciding = values[condition.column].compress(_all_of(kept.values(), left))
            if simplest := _simplest(condition, deciding, bool(kept)):
                kept[simplest] = holds(simplest)
        decided, classes = np.flatnonzero(_all_of(kept.values(), left)), len(schema.classes)
        sums = None if weights is None else np.bincount(labels[decided], weights[decided], classes)
        in_order = tuple(sorted(kept, key=lambda each: each.column))
        return Rule(in_order, label, np.bincount(labels[decided], minlength=classes), sums)

    return RuleList(tuple(in_threads(simplified, range(len(pruned)), length)), schema)


def _all_of(masks: Iterable[np.ndarray], among: np.ndarray) -> np.ndarray:
    return functools.reduce(np.logical_and, masks, among)


def _reaching(covers: list[np.ndarray], rows: np.ndarray) -> list[np.ndarray]:
    """Return which of `rows` reach each rule, and at last the default."""
    return list(itertools.accumulate(covers, lambda left, cover: left & ~cover, initial=rows))


def _simplest(condition: Condition, values: np.ndarray, allow_none: bool) -> Condition | None:
    """Return the simplest condition that passes the same of `values`."""
    passing = condition.holds(values)
    if allow_none and passing.all():
        return None
    for simpler in loosened(condition)[1:]:
        if simpler is not None and (simpler.holds(values) == passing).all():
            condition = simpler
            break
    if isinstance(condition, Among):
        present = condition.codes & set(np.flatnonzero(np.bincount(values)).tolist())
        return dataclasses.replace(condition, codes=present) if present else condition
    return condition if condition.empty else _shortened(condition, values)


def _shortened(condition: Range, values: np.ndarray) -> Range:
    def shorter(bound: float | None) -> float | None:
        if bound is None:
            return None
        lower, upper = values.compress(values <= np.float64(bound)), values.compress(values > np.float64(bound))
        if not len(lower) or not len(upper):
            return bound
        return fewest_digits(float(lower.max()), float(upper.min()))

    return dataclasses.replace(condition, low=shorter(condition.low), high=shorter(condition.high))
