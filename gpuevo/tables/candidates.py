"""Choosing each column's candidate tests, from one pass over the table and a bounded sample of its rows."""

import dataclasses
import functools
import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from gpuevo.tables.categories import categorical_column, category_warnings
from gpuevo.tables.columns import MAX_CODES, Column, NumericColumn
from gpuevo.tables.frames import Factors, Frame, as_numbers, factorize, is_declared_categorical
from gpuevo.tables.pieces import PIECE_ROWS, in_pieces, in_threads, piece_rows
from gpuevo.tables.thresholds import SUBSAMPLE_ROWS, choose_thresholds

MIN_COLUMN_TESTS = 3  # one threshold, with missing values on either side of it, and "is missing"


@dataclasses.dataclass
class ColumnSummary:
    """What some rows of a column hold.

    Attributes:
        subsample: Those of them that are in the subsample: numbers, or for text, indices into `categories`.
        categories: Their distinct values if they are not all numbers, and otherwise `None`.
        has_missing: Whether any of them is missing.
        inexact: Whether any is a whole number that a float cannot hold.
    """

    subsample: np.ndarray
    categories: list[Any] | None
    has_missing: bool
    inexact: bool = False


def subsample_rows(rows: int) -> np.ndarray:
    """Return, in order, the rows that thresholds and sets of categories are chosen from."""
    if rows <= SUBSAMPLE_ROWS:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).integers(rows, size=SUBSAMPLE_ROWS))


def summarize_columns(
    frame: Frame, positions: Sequence[int], as_text: set[int], subsample: np.ndarray
) -> list[ColumnSummary | None]:
    """Summarize the columns at `positions`. One that holds numbers in some pieces and text in others gives `None`."""

    def summarize(task: tuple[int, slice, Any]) -> tuple[int, ColumnSummary]:
        position, rows, raw = task
        chosen = subsample[slice(*subsample.searchsorted([rows.start, rows.stop]))] - rows.start
        values = (factorize if position in as_text else as_numbers)(raw, f"column {frame.names[position]!r}")
        if isinstance(values, Factors):
            return position, ColumnSummary(values.indices[chosen], values.values, bool((values.indices < 0).any()))
        inexact = _holds_integers(raw) and bool((np.abs(values) > 2**53).any())
        return position, ColumnSummary(values[chosen], None, bool(np.isnan(values).any()), inexact)

    rows = frame.rows if frame.rows <= PIECE_ROWS else piece_rows(len(positions))
    pieces = in_pieces([frame.columns[position] for position in positions], frame.rows, rows)
    parts: dict[int, list[ColumnSummary | None]] = {position: [] for position in positions}
    tasks = ((position, at, raw) for at, raws in pieces for position, raw in zip(positions, raws, strict=True))
    for position, part in in_threads(summarize, tasks, rows):
        parts[position].append(part)
        if part.categories is not None:  # merged as they come, or a column of identifiers would be held whole
            parts[position] = [merge_summaries(parts[position])]
    return [merge_summaries(parts[position]) for position in positions]


def _holds_integers(column: Any) -> bool:
    """Whether a column of NumPy, pandas or Arrow has an integer type that may be wider than a float."""
    kind = getattr(getattr(column, "dtype", None), "kind", "")
    return kind in ("i", "u") or "int64" in str(getattr(column, "type", ""))


def merge_summaries(summaries: Sequence[ColumnSummary | None]) -> ColumnSummary | None:
    """Return the summary of consecutive rows, or `None` if they disagree on whether the column is text."""
    parts = [part for part in summaries if part is not None]
    if len(parts) < len(summaries) or len({part.categories is None for part in parts}) > 1:
        return None
    if len(parts) == 1:
        return parts[0]
    has_missing, inexact = any(part.has_missing for part in parts), any(part.inexact for part in parts)
    if parts[0].categories is None:
        return ColumnSummary(np.concatenate([part.subsample for part in parts]), None, has_missing, inexact)
    numbers: dict[Any, int] = {}
    subsample = []
    for part in parts:
        seen = np.bincount(part.subsample + 1, minlength=len(part.categories or ()) + 1)[1:] > 0
        own = [
            numbers.setdefault(value, len(numbers)) if is_seen or len(numbers) < MAX_CODES else -1
            for value, is_seen in zip(part.categories or (), seen.tolist(), strict=True)
        ]
        subsample.append(np.array([*own, -1])[part.subsample])
    return ColumnSummary(np.concatenate(subsample), list(numbers), has_missing)


def declared_categorical(frame: Frame, categorical: set[int]) -> set[int]:
    """Return the positions of the columns that the user, or their own type, declares categorical."""
    return categorical | {position for position, raw in enumerate(frame.columns) if is_declared_categorical(raw)}


def choose_candidates(
    names: Sequence[str],
    summaries: Sequence[ColumnSummary],
    declared: set[int],
    labels: np.ndarray,
    capacity: int,
    max_thresholds: int,
) -> tuple[Column, ...]:
    """Return the columns, with `capacity` tests shared between them as evenly as their needs allow."""
    messages: list[str] = []

    def plan(position: int) -> tuple[Callable[[int], Column], int]:
        """Return a function that builds the column with at most so many tests, and how many it wants."""
        name, summary = names[position], summaries[position]
        if summary.categories is not None:
            # What the subsample lacks is added once each, so that a rare category still has a code.
            absent = np.setdiff1d(np.arange(-summary.has_missing, len(summary.categories)), summary.subsample)
            values = Factors(summary.categories, np.append(summary.subsample, absent))
            classes = np.pad(labels, (0, len(absent)))
            if position not in declared:
                messages.extend(category_warnings(name, values))
            whole = categorical_column(name, values, classes, 2 * MAX_CODES)
            return (
                lambda limit: whole if whole.test_count <= limit else categorical_column(name, values, classes, limit)
            ), whole.test_count
        if summary.inexact:
            messages.append(f"column {name!r} has whole numbers beyond 2**53, where close ones are taken as equal")
        wanted = _count_gaps(summary.subsample, max_thresholds) * (1 + summary.has_missing) + summary.has_missing
        return functools.partial(_numeric_column, name, summary, labels, max_thresholds), wanted

    builders, wanted = zip(*in_threads(plan, range(len(names)), len(labels)), strict=True)
    limit = _fair_share(wanted, capacity)
    if thinned := sum(each > limit for each in wanted):
        messages.append(
            f"to fit memory_budget, {thinned:,} of the {len(names):,} columns keep only {limit:,} candidate tests each"
        )
    for message in sorted(messages):
        warnings.warn(message, stacklevel=5)
    return tuple(in_threads(lambda build: build(limit), builders, len(labels)))


def _count_gaps(values: np.ndarray, most: int) -> int:
    """Return the number of gaps between distinct `values`, up to `most`. A part of them often has so many."""
    for part in (values[: 2 * most], values):
        gaps = len(np.unique(part[~np.isnan(part)])) - 1
        if gaps >= most or len(part) == len(values):
            break
    return min(max(gaps, 0), most)


def _numeric_column(name: str, summary: ColumnSummary, labels: np.ndarray, max_thresholds: int, limit: int) -> Column:
    if not (present := ~np.isnan(summary.subsample)).any():
        return NumericColumn(name, np.empty(0), np.empty(0, bool), None)
    room = min(max_thresholds, (limit - summary.has_missing) // (1 + summary.has_missing))
    rows = slice(None) if present.all() else present
    thresholds, boundary, median, gaps = choose_thresholds(summary.subsample[rows], labels[rows], room)
    return NumericColumn(name, thresholds, boundary, None if summary.has_missing else median, gaps)


def _fair_share(wanted: Iterable[int], capacity: int) -> int:
    """Return the highest cap on each of `wanted` that keeps their sum within `capacity`: the max-min fair share."""
    needs = sorted(wanted)
    for served, need in enumerate(needs):
        if need > (share := math.floor(capacity / (len(needs) - served))):
            return share
        capacity -= need
    return max(needs[-1], MIN_COLUMN_TESTS)
