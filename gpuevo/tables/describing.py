"""Choosing each column's candidate tests, from one pass over the table and a bounded sample of its rows."""

import dataclasses
import functools
import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from gpuevo.tables.categories import describe_categories, doubts_about
from gpuevo.tables.columns import MOST_CODES, Column, NumericColumn
from gpuevo.tables.frames import Factors, Frame, as_numbers, factorize, is_declared_categorical
from gpuevo.tables.pieces import PIECE_ROWS, in_pieces, in_threads, piece_rows
from gpuevo.tables.thresholds import STUDIED_ROWS, choose_thresholds


@dataclasses.dataclass
class Survey:
    """What some rows of a column hold.

    Attributes:
        studied: The studied rows among them: numbers, or for text, places among `categories`.
        categories: Their distinct values if they are not all numbers, and otherwise `None`.
        gaps: Whether any of them is missing.
        inexact: Whether any is a whole number that a float cannot hold.
    """

    studied: np.ndarray
    categories: list[Any] | None
    gaps: bool
    inexact: bool = False


def studied_rows(rows: int) -> np.ndarray:
    """Return, in order, the rows that thresholds and sets of categories are chosen from."""
    if rows <= STUDIED_ROWS:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).integers(rows, size=STUDIED_ROWS))


def survey_columns(frame: Frame, places: Sequence[int], as_text: set[int], studied: np.ndarray) -> list[Survey | None]:
    """Survey the columns at `places`. One that holds numbers in some pieces and text in others gives `None`."""

    def survey(task: tuple[int, slice, Any]) -> tuple[int, Survey]:
        place, rows, raw = task
        chosen = studied[slice(*np.searchsorted(studied, [rows.start, rows.stop]))] - rows.start
        read = (factorize if place in as_text else as_numbers)(raw, f"column {frame.names[place]!r}")
        if isinstance(read, Factors):
            return place, Survey(read.indices[chosen], read.values, bool((read.indices < 0).any()))
        whole = getattr(getattr(raw, "dtype", None), "kind", "") in ("i", "u") or "int64" in str(
            getattr(raw, "type", "")
        )
        return place, Survey(
            read[chosen], None, bool(np.isnan(read).any()), whole and bool((np.abs(read) > 2**53).any())
        )

    rows = frame.rows if frame.rows <= PIECE_ROWS else piece_rows(len(places))
    pieces = in_pieces([frame.columns[place] for place in places], frame.rows, rows)
    parts: dict[int, list[Survey | None]] = {place: [] for place in places}
    tasks = ((place, at, raw) for at, raws in pieces for place, raw in zip(places, raws, strict=True))
    for place, part in in_threads(survey, tasks):
        # Categories are joined as they come, or a column of identifiers would be held whole.
        parts[place] = [joined([*parts[place], part])] if part.categories is not None else [*parts[place], part]
    return [joined(parts[place]) for place in places]


def joined(surveys: Sequence[Survey | None]) -> Survey | None:
    """Return the survey of consecutive rows, or `None` if they disagree on whether the column is text."""
    parts = [part for part in surveys if part is not None]
    if len(parts) < len(surveys) or len({part.categories is None for part in parts}) > 1:
        return None
    if len(parts) == 1:
        return parts[0]
    gaps, inexact = any(part.gaps for part in parts), any(part.inexact for part in parts)
    if parts[0].categories is None:
        return Survey(np.concatenate([part.studied for part in parts]), None, gaps, inexact)
    numbers: dict[Any, int] = {}
    studied = []
    for part in parts:
        seen = np.bincount(part.studied + 1, minlength=len(part.categories or ()) + 1)[1:] > 0
        own = [
            numbers.setdefault(value, len(numbers)) if is_seen or len(numbers) < MOST_CODES else -1
            for value, is_seen in zip(part.categories or (), seen.tolist(), strict=True)
        ]
        studied.append(np.array([*own, -1])[part.studied])
    return Survey(np.concatenate(studied), list(numbers), gaps)


def declared_text(frame: Frame, categorical: set[int]) -> set[int]:
    return categorical | {place for place, raw in enumerate(frame.columns) if is_declared_categorical(raw)}


def describe(
    names: Sequence[str], surveys: Sequence[Survey], declared: set[int], labels: np.ndarray, capacity: int
) -> tuple[Column, ...]:
    """Return the columns, with `capacity` tests shared between them as evenly as their needs allow."""
    doubts: list[str] = []

    def study(place: int) -> tuple[Callable[[int], Column], int]:
        """Return a function that describes the column with at most so many tests, and how many it wants."""
        name, survey = names[place], surveys[place]
        if survey.categories is not None:
            # What the studied rows lack is added once each, so that a rare category still has a code.
            lacking = np.setdiff1d(np.arange(-survey.gaps, len(survey.categories)), survey.studied)
            read, classes = (
                Factors(survey.categories, np.append(survey.studied, lacking)),
                np.pad(labels, (0, len(lacking))),
            )
            doubts.extend([] if place in declared else doubts_about(name, read))
            whole = describe_categories(name, read, classes, 2 * MOST_CODES)
            return (
                lambda most: whole if whole.test_count <= most else describe_categories(name, read, classes, most)
            ), whole.test_count
        if survey.inexact:
            doubts.append(f"column {name!r} has whole numbers beyond 2**53, where close ones are taken as equal")
        distinct = len(np.unique(survey.studied[~np.isnan(survey.studied)]))
        wanted = min(MOST_CODES, max(distinct - 1, 0)) * (1 + survey.gaps) + survey.gaps
        return functools.partial(_numeric, name, survey, labels), wanted

    describers, wanted = zip(*in_threads(study, range(len(names))), strict=True)
    most = _fair_share(wanted, capacity)
    if thinned := sum(each > most for each in wanted):
        doubts.append(
            f"to fit memory_budget, {thinned:,} of the {len(names):,} columns keep only {most:,} candidate tests each"
        )
    for doubt in sorted(doubts):
        warnings.warn(doubt, stacklevel=5)
    return tuple(in_threads(lambda described: described(most), describers))


def _numeric(name: str, survey: Survey, labels: np.ndarray, most: int) -> Column:
    if not (present := ~np.isnan(survey.studied)).any():
        return NumericColumn(name, np.empty(0), np.empty(0, bool), None)
    room = min(MOST_CODES, (most - survey.gaps) // (1 + survey.gaps))
    thresholds, boundary, median = choose_thresholds(survey.studied[present], labels[present], room)
    return NumericColumn(name, thresholds, boundary, None if survey.gaps else median)


def _fair_share(wanted: Iterable[int], capacity: int) -> int:
    """Return the highest cap on each of `wanted` that keeps their sum within `capacity`."""
    needs = sorted(wanted)
    for served, need in enumerate(needs):
        if need > (share := math.floor(capacity / (len(needs) - served))):
            return share
        capacity -= need
    return max(needs[-1], 3)
