"""Candidate tests for a categorical column."""

import itertools
import re

import numpy as np

from gpuevo.tables.columns import MAX_CODES, SET_CODES, CategoricalColumn
from gpuevo.tables.frames import Factors, argsort_values
from gpuevo.text import format_list

EXHAUSTIVE_CATEGORIES = 8  # categories; every subset is a candidate up to here, where there are 127 splits
ORDERING_CLASSES = 8  # the most frequent classes, each of which orders the categories once
SMOOTHING_ROWS = 10  # pseudo-counts that pull a rare category's class share toward the column's
FEW_CATEGORIES = 20  # up to here a column of text is taken for categories without a warning


def categorical_column(name: str, factors: Factors, labels: np.ndarray, limit: int) -> CategoricalColumn:
    """Return the column with at most `limit` tests: single categories by frequency, then sets."""
    rows = np.bincount(factors.indices + 1, minlength=len(factors.values) + 1)
    has_missing = bool(rows[0])
    order = sorted(argsort_values(factors.values), key=lambda index: -rows[index + 1])
    order = [index for index in order if rows[index + 1]][: min(MAX_CODES, max(limit - has_missing, 1))]

    code_of = np.full(len(rows), SET_CODES)
    code_of[np.array([-1, *order[: SET_CODES - 1]]) + 1] = np.arange(min(len(order) + 1, SET_CODES))
    members = list(range(1 - has_missing, min(len(order) + 1, SET_CODES)))
    if len(members) <= EXHAUSTIVE_CATEGORIES:
        sizes = range(2, len(members) // 2 + 1)
        sets = [chosen for size in sizes for chosen in itertools.combinations(members, size)]
    else:
        sets = _sets_by_class_share(members, code_of[factors.indices + 1], labels)
    masks = list(dict.fromkeys(sum(1 << int(code) for code in chosen) for chosen in sets))
    room = max(limit - has_missing - len(order), 0)
    categories = tuple(factors.values[index] for index in order)
    return CategoricalColumn(name, categories, has_missing, np.array(masks[:room], np.int64))


def category_warnings(name: str, factors: Factors) -> list[str]:
    """Return a warning if a column of text is unlikely to be meant as categories."""
    if len(factors.values) <= FEW_CATEGORIES:
        return []
    words = [value for value in factors.values if not re.fullmatch(r" *[-+]?[\d.]+([eE][-+]?\d+)? *", str(value))]
    if 0 < len(words) < len(factors.values) / 5:
        return [f"column {name!r} is read as categories, not numbers, because it holds {format_list(words, 3)}"]
    if len(factors.values) > len(factors.indices) / 2:
        return [
            f"column {name!r} is read as categories, but most of its values differ; drop it if it is an id or a date"
        ]
    return []


def _sets_by_class_share(members: list[int], codes: np.ndarray, labels: np.ndarray) -> list[tuple[int, ...]]:
    """Order the categories by their share of a class, or their mean, and return the runs at either end of that order.

    Floats as `labels` are a numeric target. For that or two classes, and all rows, the best split is one of these
    (Breiman's theorem).
    """
    sets = []
    rows = np.bincount(codes, minlength=SET_CODES + 1)
    if labels.dtype.kind == "f":
        responses = [labels]
    else:
        responses = [labels == label for label in np.argsort(-np.bincount(labels), kind="stable")[:ORDERING_CLASSES]]
    for response in responses:
        own = np.bincount(codes, response, SET_CODES + 1)
        share = (own + SMOOTHING_ROWS * own.sum() / rows.sum()) / (rows + SMOOTHING_ROWS)
        order = sorted(members, key=share.__getitem__)
        sizes = range(2, len(order) // 2 + 1)
        sets += [tuple(order[:size]) for size in sizes] + [tuple(order[-size:]) for size in reversed(sizes)]
    return sets
