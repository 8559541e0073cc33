"""Redundancy reduction: choosing short patterns that match different rows, from the training rows alone."""

from collections.abc import Iterable, Iterator

import numpy as np

from gpuevo.patterns.base import MAX_OVERLAP, Ranked
from gpuevo.patterns.language import Expression
from gpuevo.patterns.matching import truth_values
from gpuevo.patterns.panel import Panel
from gpuevo.patterns.question import Question
from gpuevo.patterns.simplifying import flatten, join

# A pattern whose overlap on the sample exceeds this share, by more than a few rows, is dropped without an exact pass.
SCREENING_OVERLAP, SCREENING_SLACK = 0.8, 4


def non_redundant_patterns(
    ranked: Iterable[Ranked], panel: Panel, question: Question, min_matches: int, max_patterns: int
) -> list[Expression]:
    """Greedily choose, from `ranked`, patterns that beat the baseline and overlap little with those before them."""
    eligible = ~np.isnan(question.eligible_outcomes(panel))
    chosen: list[Expression] = []
    covers: list[np.ndarray] = []
    covered, covered_sketch = np.zeros(len(panel), bool), np.zeros((), np.uint32)
    for pattern, evidence, sketch in ranked:
        if len(chosen) == max_patterns:
            break
        sampled, shared = np.bitwise_count(sketch).sum(), np.bitwise_count(sketch & covered_sketch).sum()
        if evidence.edge <= 0 or shared > SCREENING_OVERLAP * sampled + SCREENING_SLACK:
            continue
        cover = eligible & (truth_values(pattern, panel) == 1)
        subsumes = any((cover & earlier).sum() > MAX_OVERLAP * earlier.sum() for earlier in covers)
        if cover.sum() >= min_matches and (cover & covered).sum() <= MAX_OVERLAP * cover.sum() and not subsumes:
            covers.append(cover)
            chosen.append(_prune(pattern, panel, eligible, cover))
            covered, covered_sketch = covered | cover, covered_sketch | sketch
    return chosen


def _prune(pattern: Expression, panel: Panel, eligible: np.ndarray, cover: np.ndarray) -> Expression:
    """Remove conditions for as long as the pattern's `cover` stays the same."""
    for shorter in _one_condition_fewer(pattern):
        if np.array_equal(eligible & (truth_values(shorter, panel) == 1), cover):
            return _prune(shorter, panel, eligible, cover)
    return pattern


def _one_condition_fewer(pattern: Expression) -> Iterator[Expression]:
    clauses = [list(flatten(clause, "or")) for clause in flatten(pattern, "and")]
    for left_out in [condition for clause in clauses for condition in clause]:
        kept = [[condition for condition in clause if condition is not left_out] for clause in clauses]
        if any(kept):
            yield join("and", [join("or", clause) for clause in kept if clause])
