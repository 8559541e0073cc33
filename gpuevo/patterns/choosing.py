"""Choosing what to report, from the training rows alone: short patterns that match different rows."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gpuevo.patterns.evidence import Evidence
from gpuevo.patterns.language import Expression
from gpuevo.patterns.matching import truth
from gpuevo.patterns.panel import Panel
from gpuevo.patterns.pattern_gp import OVERLAP
from gpuevo.patterns.question import Question
from gpuevo.patterns.simplifying import joined, parts

HOPELESS_OVERLAP = 0.8  # on the sample, beyond which all rows need not be looked at


def different_patterns(
    ranked: Iterable[tuple[Expression, Evidence, Any]], panel: Panel, question: Question, least: int, most: int
) -> list[Expression]:
    """Return the first `most` of `ranked` that beat the baseline on `least` rows, and match different ones."""
    eligible = ~np.isnan(question.eligible_outcomes(panel))
    chosen: list[Expression] = []
    theirs: list[np.ndarray] = []
    covered, sketched = np.zeros(len(panel), bool), np.uint32(0)
    for pattern, evidence, sketch in ranked:
        sampled, known = np.bitwise_count(sketch).sum(), np.bitwise_count(sketch & sketched).sum()
        if len(chosen) == most or evidence.edge <= 0 or known > HOPELESS_OVERLAP * sampled + 4:
            continue
        matched = eligible & (truth(pattern, panel) == 1)
        swallows = any((matched & earlier).sum() > OVERLAP * earlier.sum() for earlier in theirs)
        if matched.sum() >= least and (matched & covered).sum() <= OVERLAP * matched.sum() and not swallows:
            theirs.append(matched)
            chosen.append(_without_idle_conditions(pattern, panel, eligible, matched))
            covered, sketched = covered | matched, sketched | sketch
    return chosen


def _without_idle_conditions(
    pattern: Expression, panel: Panel, eligible: np.ndarray, matched: np.ndarray
) -> Expression:
    for shorter in _one_condition_fewer(pattern):
        if np.array_equal(eligible & (truth(shorter, panel) == 1), matched):
            return _without_idle_conditions(shorter, panel, eligible, matched)
    return pattern


def _one_condition_fewer(pattern: Expression) -> Iterator[Expression]:
    clauses = [list(parts(clause, "or")) for clause in parts(pattern, "and")]
    for left_out in [condition for clause in clauses for condition in clause]:
        kept = [[condition for condition in clause if condition is not left_out] for clause in clauses]
        if any(kept):
            yield joined("and", [joined("or", clause) for clause in kept if clause])
