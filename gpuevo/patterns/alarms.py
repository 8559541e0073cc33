"""A pattern as a warning of an event: precision, recall, lead time and false alarms."""

import math
from typing import NamedTuple

import numpy as np

from gpuevo.patterns.matching import truth_values
from gpuevo.patterns.panel import Panel
from gpuevo.patterns.question import Question


class Detection(NamedTuple):
    """How well a pattern warns. An *alarm* is an unbroken run of matches, and is false if no event follows any of them.

    Attributes:
        matches: The rows that match.
        events: The rows that the event follows, one horizon later.
        precision: The share of the matches that it follows.
        recall: The share of those rows that match.
        f1: The harmonic mean of the two.
        lead_time: The mean number of rows by which the first true alarm comes before the event begins; negative
            if it comes after.
        alarms: The alarms.
        false_alarms: Those that are false.
    """

    matches: int
    events: int
    precision: float
    recall: float
    f1: float
    lead_time: float
    alarms: int
    false_alarms: int


def overall_detection(matched: np.ndarray, rows: np.ndarray, panel: Panel, question: Question) -> Detection:
    """Return the figures of all the `rows`, which are indices of some that have an outcome."""
    return detections(matched, rows, np.zeros(len(panel), np.int32), panel, question)[0]


def detections(
    matched: np.ndarray, rows: np.ndarray, groups: np.ndarray, panel: Panel, question: Question
) -> list[Detection]:
    """Return the figures of each of `groups`, which has a number for every row. "down" seeks the event's absence."""
    occurs = truth_values(question.subject, panel) == (question.direction == "up")
    matches, events = rows[matched[rows]], rows[occurs[rows + question.horizon]]
    is_hit = occurs[matches + question.horizon]
    firsts = np.flatnonzero((np.diff(matches, prepend=-2) > 1) | (panel.age[matches] == 0))
    is_true, raised = np.logical_or.reduceat(is_hit, firsts), matches[firsts]

    # A true alarm warns of the spell of the event that its first hit lies in. A late one's lead is negative.
    first_hits = matches[is_hit][np.searchsorted(matches[is_hit], raised[is_true])] + question.horizon
    onsets = np.flatnonzero(occurs & ((panel.age == 0) | ~np.roll(occurs, 1)))
    warned, earliest = np.unique(onsets[np.searchsorted(onsets, first_hits, "right") - 1], return_index=True)
    leads = warned - raised[is_true][earliest]

    def by_group(indices: np.ndarray, weights: np.ndarray | None = None) -> list[int]:
        return np.bincount(groups[indices], weights, groups[-1] + 1).astype(int).tolist()

    counts = (
        *map(by_group, (matches, events, matches[is_hit], warned, raised, raised[~is_true])),
        by_group(warned, leads),
    )
    return [
        Detection(
            own,
            due,
            _share(hits, own),
            _share(hits, due),
            _share(2 * hits, own + due),
            _share(lead, spells),
            alarms,
            false,
        )
        for own, due, hits, spells, alarms, false, lead in zip(*counts, strict=True)
    ]


def _share(part: int, whole: int) -> float:
    return part / whole if whole else math.nan
