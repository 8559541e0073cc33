"""A last pruning of a finished list on the raw rows, and shorter thresholds."""

import dataclasses
import math
from typing import Any

import numpy as np

from gpuevo.rules.model import Rule, RuleList, meeting
from gpuevo.rules.simplifying import Conditions, loosened
from gpuevo.tables.conditions import Among, Condition, Range
from gpuevo.tables.frames import as_labels


def fewest_digits(low: float, high: float) -> float:
    """Return the number with fewest digits in `low <= t < high`; of several, the nearest to the middle."""
    middle = low / 2 + high / 2
    if not math.isfinite(middle):
        return low
    for places in range(-math.floor(math.log10(max(abs(low), abs(high)))) - 1, 330):
        if low <= (rounded := round(middle, places)) < high:
            return rounded + 0.0
        if round(low, places) == low:
            return low
    return low


def refine(rules: RuleList, X: Any, y: Any) -> RuleList:
    """Return `rules` without whatever decides no training row's class, and with the shortest thresholds.

    Every training row keeps its prediction, so the confusion matrix stays and the size can only fall.
    """
    schema = rules.schema
    values, length = schema.values(X, (condition.column for rule in rules for condition in rule.conditions))
    classes, labels = as_labels(y, length)
    labels = schema.label_places(classes)[labels]
    draft: list[tuple[Conditions, int]] = [(rule.conditions, rule.label) for rule in rules]

    def deciding(rows: np.ndarray, first: int) -> np.ndarray:
        """Return the rule, from `first` on, that decides each of `rows`."""
        fired = np.empty(length, np.int16)
        for place in reversed(range(first, len(draft))):
            fired[meeting(draft[place][0], values, rows)] = place
        return fired[rows]

    fired = rules.apply(X)
    for place in reversed(range(len(draft) - 1)):
        own = np.flatnonzero(fired == place)
        heirs = deciding(own, place + 1)
        if all(draft[heir][1] == draft[place][1] for heir in np.unique(heirs)):
            fired[own] = heirs
            fired[fired > place] -= 1
            del draft[place]

    for place, (conditions, label) in enumerate(draft[:-1]):
        reaching = np.flatnonzero(fired >= place)
        for condition in conditions:
            others = tuple(other for other in draft[place][0] if other.column != condition.column)
            rows = meeting(others, values, reaching)
            kept = _simplest(condition, values[condition.column][rows], allow_none=bool(others))
            draft[place] = (tuple(sorted([*others, *([kept] if kept else [])], key=lambda each: each.column)), label)

    width = len(schema.classes)
    counts = np.bincount(fired.astype(np.intp) * width + labels, minlength=len(draft) * width).reshape(-1, width)
    return RuleList(tuple(Rule(*rule, decided) for rule, decided in zip(draft, counts, strict=True)), schema)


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
        present = condition.codes & set(np.unique(values).tolist())
        return dataclasses.replace(condition, codes=present) if present else condition
    return condition if condition.empty else _shortened(condition, values)


def _shortened(condition: Range, values: np.ndarray) -> Range:
    def shorter(bound: float | None) -> float | None:
        if bound is None:
            return None
        lower, upper = values[values <= np.float64(bound)], values[values > np.float64(bound)]
        if not len(lower) or not len(upper) or np.isneginf(lower.max()):
            return bound
        return fewest_digits(float(lower.max()), float(upper.min()))

    return dataclasses.replace(condition, low=shorter(condition.low), high=shorter(condition.high))
