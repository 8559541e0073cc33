"""Checks on a table before a model is fitted: identifiers, dates, target leakage and inconsistent spellings."""

import itertools
import re
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpuevo.io.frames import arrow_text, is_text
from gpuevo.io.inference.numbers import looks_like_numbers
from gpuevo.io.names import find_columns, spelling_warnings
from gpuevo.tables.frames import as_labels, numeric_arrays
from gpuevo.tables.pieces import in_threads
from gpuevo.tables.targets import read_numbers, read_weights
from gpuevo.text import format_list, format_rounded, format_text

MAX_CHECKED_ROWS = 100_000  # the checks run on at most so many, so that they stay quick beside the search
MIN_ROWS = 20  # with fewer, any column may be all distinct, or separate the classes by chance
MOSTLY_DISTINCT = 0.9  # the share of distinct values from which a column may be an identifier
NAMED_ID_DISTINCT = 0.5  # the same, for a column that is named like one
MAX_NON_NUMERIC = 0.2  # the share of cells below which words among numbers are taken for mistakes
MOSTLY_CONSECUTIVE = 0.9  # the share of steps of 1 in a row counter, which deleted rows interrupt
MOSTLY_RISING = 0.75  # the share of steps that do not fall, in serial numbers
MIN_SERIAL_NUMBER = 10_000  # smaller numbers that rise may be years or measurements
LEAKAGE_ERRORS = 0.01  # as a share of the majority class's errors; a column that alone makes no more leaks the target
MAX_LISTED = 5  # classes or columns in one message
MAX_LISTED_WARNINGS = 3
IDENTIFIER_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid|guid|key)$|^id[\W_])|[a-z]I[dD]$|(?i:^(?:row|case|record)id$)")
# These also name quantities, like a body mass index, so the values must count the rows as well.
COUNTER_NAME = re.compile(r"(?i)(?:^|[\W_])(?:no|nr|num|number|index|idx|row)\.?$|^#$|RowNumber")


class Task(NamedTuple):
    """What to predict from what, and what to tell the user about it.

    Attributes:
        X: The feature columns of the rows that have a label.
        y: The target column of those rows.
        file_rows: Their numbers in the file, from 1.
        classes: The distinct values of `y`; none if it is a quantity.
        labels: Each row's index into `classes`, or 0.
        weights: The column of weights, as numbers.
        categorical: The features that the user declared categorical.
        left_out: Each column that is not a feature or the target, with the reason.
        warnings: What the checks found.
        summary: A few lines that describe the task.
        file_columns: The names of all the file's columns, in order.
    """

    X: pd.DataFrame
    y: pd.Series
    file_rows: np.ndarray
    classes: np.ndarray
    labels: np.ndarray
    weights: pd.Series | None
    categorical: list[str]
    left_out: dict[str, str]
    warnings: list[str]
    summary: list[str]
    file_columns: list[str]

    def warn(self) -> None:
        """Issue the warnings."""
        for message in self.warnings:
            warnings.warn(message, stacklevel=2)


class _Exclusion(NamedTuple):
    """Why a column is no feature: briefly for the summary, and with the remedy for a warning."""

    reason: str
    advice: str


_IDENTIFIER = _Exclusion("identifier", "which looks like an identifier; --keep uses it anyway")
_DATES = _Exclusion("dates", "which holds dates; --categorical uses them as categories, or turn them into numbers")
_ROW_NUMBERS = _Exclusion("row numbers", "the first, which has no name and is taken for row numbers; --keep 0 uses it")


def build_task(
    frame: pd.DataFrame,
    target: str,
    drop: Sequence[str],
    categorical: Sequence[str],
    keep: Sequence[str],
    weight: str | None = None,
    is_quantity: Callable[[pd.Series], bool] = lambda y: False,
) -> Task:
    """Select the rows and features of `frame` to fit on.

    `is_quantity` says whether the target is to be predicted as a number. The other arguments are the flags of those
    names.
    """
    target, weight = (
        _find_one(frame, target, "--target"),
        None if weight is None else _find_one(frame, weight, "--weight"),
    )
    if weight == target:
        raise ValueError(f"--weight and --target both name {target!r}")
    drop, categorical, keep = (
        [name for name in find_columns(frame.columns, names, flag) if name not in (target, weight)]
        for flag, names in (("--drop", drop), ("--categorical", categorical), ("--keep", keep))
    )
    rows, y = _labelled_rows(frame, target)
    file_rows = np.flatnonzero(frame[target].notna()) + 1
    if is_quantity(y):
        y = pd.Series(read_numbers(y, len(y), f"the target {target!r}", file_rows), y.index, name=target)
        classes, labels = np.empty(0), np.zeros(len(y), np.uint8)
    else:
        classes, labels = as_labels(y, len(y), f"the target {target!r}")
    weights = None
    if weight is not None:
        values = read_weights(rows[weight], len(y), f"the weight {weight!r}", file_rows)
        weights = pd.Series(values, y.index, name=weight)
        rows = rows.drop(columns=weight)
    sampled = _sample_indices(len(rows))
    sample = rows.iloc[sampled]

    exclusions = _find_exclusions(rows, sample, exempt={target, *drop, *categorical, *keep})
    left_out = dict.fromkeys(drop, "--drop") | {name: each.reason for name, each in exclusions.items()}
    messages = [f"left out column {name!r}, {each.advice}" for name, each in exclusions.items()]
    X = rows.drop(columns=[target, *left_out])
    categorical = [name for name in categorical if name not in left_out]
    task = Task(X, y, file_rows, classes, labels, weights, categorical, left_out, messages, [], list(frame.columns))
    _check_learnable(task)

    # A column that gives a quantity away also gives away which tenth of the rows it is in.
    checked = labels[sampled] if len(classes) else pd.qcut(y.iloc[sampled].rank(), 10, labels=False, duplicates="drop")
    checked = np.nan_to_num(np.asarray(checked)).astype(np.intp)
    messages += _leakage_warnings(sample, [name for name in X.columns.tolist() if name not in keep], checked, target)
    messages += spelling_warnings(classes.tolist(), f"the target {target!r}")
    messages += _category_warnings(sample, X.columns)
    return task._replace(warnings=messages, summary=_summary(task, len(frame), frame.attrs.get("notes", [])))


def _find_one(frame: pd.DataFrame, wanted: str, flag: str) -> str:
    if len(names := find_columns(frame.columns, [wanted], flag)) > 1:
        raise ValueError(f"{flag}: give one column, not {format_list(names)}")
    return names[0]


def _labelled_rows(frame: pd.DataFrame, target: str) -> tuple[pd.DataFrame, pd.Series]:
    """Return the rows that have a value for `target`, and those values."""
    has_label = frame[target].notna()
    rows = frame if has_label.all() else frame[has_label]
    if len(rows) == 0:
        raise ValueError(f"the table has no rows{f' with a value for {target!r}' if len(frame) else ''}")
    y = rows[target]
    if y.dtype.kind == "f" and ((y % 1 == 0) & (y.abs() < 2**53)).all():
        y = y.astype("int64")  # integers that were read as floats because some are missing
    return rows, y


def _sample_indices(rows: int) -> np.ndarray:
    if rows <= MAX_CHECKED_ROWS:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, MAX_CHECKED_ROWS, replace=False))


def _check_learnable(task: Task) -> None:
    """Raise a ValueError if the task has no feature, only one class, or a feature that holds dates."""
    X, target = task.X, task.y.name
    if X.shape[1] == 0:
        problem = f"the table has no column to predict {target!r} from"
        raise ValueError("; ".join([problem, *task.warnings[:MAX_LISTED_WARNINGS]]))
    if len(task.classes) == 1:
        only = format_list(task.classes.tolist())
        raise ValueError(f"the target {target!r} has only one class, {only}; two are needed")
    if dates := [name for name, dtype in X.dtypes.items() if dtype.kind in "mM" and name not in task.categorical]:
        raise ValueError(f"--keep: {format_list(dates)} holds dates, which can be used only with --categorical")


def _find_exclusions(rows: pd.DataFrame, sample: pd.DataFrame, exempt: set[str]) -> dict[str, _Exclusion]:
    """Return the columns that should not be features, apart from the `exempt` ones."""
    numbers = numeric_arrays(sample)
    # Numbers can identify rows only by their name, or in the first column.
    suspects = (
        (position, name)
        for position, name in enumerate(rows.columns.tolist())
        if name not in numbers or position == 0 or IDENTIFIER_NAME.search(name) or COUNTER_NAME.search(name)
    )
    return {
        name: exclusion
        for position, name in suspects
        if name not in exempt and (exclusion := _exclusion(name, sample[name], rows[name], first=position == 0))
    }


def _exclusion(name: str, sample: pd.Series, column: pd.Series, first: bool) -> _Exclusion | None:
    """Return why a column should not be a feature, if there is a reason. `first` is whether it leads the table."""
    if first and name in ("", "Unnamed: 0"):
        return _ROW_NUMBERS
    values = sample.dropna()
    if _holds_dates(values):
        return _DATES
    text = is_text(values)
    if len(values) < 2 or not (text or _holds_integers(values)):
        return None
    distinct, enough_rows = values.nunique() / len(values), len(values) >= MIN_ROWS
    if IDENTIFIER_NAME.search(name) and distinct > (NAMED_ID_DISTINCT if enough_rows else MOSTLY_DISTINCT):
        return _IDENTIFIER
    if distinct < MOSTLY_DISTINCT or not enough_rows:
        return None
    if text:
        return _words_among_numbers(values) or _IDENTIFIER
    return _IDENTIFIER if _numbers_the_rows(name, values, column, first) else None


def _holds_dates(values: pd.Series) -> bool:
    if values.dtype.kind in "mM" or pd.api.types.infer_dtype(values) in ("date", "datetime", "time"):
        return True
    iso_date = r"\d{4}-\d\d-\d\d(?:$|[ T]\d\d:)"
    return len(values) > 1 and is_text(values) and bool(values.astype(str).str.match(iso_date).all())


def _holds_integers(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf" and bool((values % 1 == 0).all())


def _words_among_numbers(values: pd.Series) -> _Exclusion | None:
    """Return an exclusion if a column is text only because a few of its cells are not numbers."""
    words = values[~np.asarray(looks_like_numbers(arrow_text(values)).fill_null(False))]
    if not 0 < len(words) / len(values) < MAX_NON_NUMERIC:
        return None
    examples = format_list(words.unique().tolist(), 3)
    return _Exclusion("not all numbers", f"which would be numbers but for {examples}; correct or empty those cells")


def _numbers_the_rows(name: str, values: pd.Series, column: pd.Series, first: bool) -> bool:
    """Whether a column of mostly distinct integers is a row counter or holds serial numbers."""
    steps = np.diff(column.dropna().to_numpy(np.float64))
    consecutive = (steps == 1).mean() > MOSTLY_CONSECUTIVE
    if not first:
        return bool(consecutive and COUNTER_NAME.search(name))
    if consecutive and not 1 < values.min() < MIN_SERIAL_NUMBER:
        return True
    # Without a header, long numbers that lead each row and mostly rise are serial numbers.
    return bool(name == "x0" and values.median() >= MIN_SERIAL_NUMBER and (steps >= 0).mean() > MOSTLY_RISING)


def _leakage_warnings(sample: pd.DataFrame, names: list[str], labels: np.ndarray, target: str) -> list[str]:
    baseline_errors, numbers = len(labels) - np.bincount(labels).max(), numeric_arrays(sample)
    if baseline_errors < MIN_ROWS / 2:
        return []
    allowed = LEAKAGE_ERRORS * baseline_errors
    columns = (numbers[name] if name in numbers else sample[name] for name in names)
    leaking = in_threads(lambda column: _leaks_target(column, labels, allowed), columns, len(labels))
    if not (leaks := list(itertools.compress(names, leaking))):
        return []
    subject = "column" if len(leaks) == 1 else "each of"
    return [
        f"{subject} {format_list(leaks, MAX_LISTED)} alone predicts {target!r} almost perfectly (target leakage?); "
        "if it is known only after the fact, leave it out with --drop"
    ]


def _leaks_target(column: np.ndarray | pd.Series, labels: np.ndarray, allowed: float) -> bool:
    """Whether a one-rule classifier, with a class for each value or interval, makes no more errors than `allowed`."""
    classes, ordered = int(labels.max()) + 1, isinstance(column, np.ndarray)
    if isinstance(column, np.ndarray):
        codes = np.unique(column, return_inverse=True)[1]
    else:
        try:
            codes = column.factorize()[0] + 1
        except (TypeError, NotImplementedError):  # nested values, which fitting refuses by name
            return False
    pairs, counts = np.unique(codes * classes + labels, return_counts=True)
    by_count = np.lexsort((counts, pairs // classes))
    majority = by_count[np.append(np.diff(pairs[by_count] // classes) > 0, True)]  # each value's most frequent class
    errors = len(labels) - counts[majority].sum()
    # A penalty for overfitting: a value seen once fits any label, and so would a threshold between every two values.
    penalty = int(np.count_nonzero(counts[majority] == 1))
    if ordered:
        thresholds = int(np.count_nonzero(np.diff(pairs[majority] % classes)))
        penalty = min(penalty, max(thresholds - classes + 1, 0))
    return bool(errors + penalty <= allowed)


def _category_warnings(sample: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """Return warnings for the first few columns of text that spell one value in two ways."""
    kinds = dict(zip(sample.columns.tolist(), (dtype.kind for dtype in sample.dtypes), strict=True))
    texts = [name for name in list(names) if kinds[name] not in "iufb" and is_text(sample[name])]
    messages = [each for name in texts for each in spelling_warnings(sample[name].unique(), f"column {name!r}")]
    return messages[:MAX_LISTED_WARNINGS]


def _summary(task: Task, rows: int, notes: list[str]) -> list[str]:
    """Return a line on the features, one on the target, and one on what was left out or inferred, if anything was."""
    lines = [_describe_features(task), _describe_classes(task) if len(task.classes) else _describe_quantity(task)]
    if task.weights is not None:
        lines[-1] += f"; rows are weighted by {format_text(task.weights.name)}"
    if left_out := _list_left_out(task, rows):
        notes = [f"left out {', '.join(left_out)}", *notes]
    return [*lines, "; ".join(notes)] if notes else lines


def _describe_features(task: Task) -> str:
    X = task.X
    numeric = sum(dtype.kind in "iuf" for dtype in X.drop(columns=task.categorical).dtypes)
    kinds = {"numeric": numeric, "categorical": X.shape[1] - numeric}
    line = f"{_plural(len(X), 'row')}; {_plural(X.shape[1], 'column')}: "
    line += ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    if incomplete := int(X.isna().any(axis=1).sum()):
        line += f"; missing values in {_plural(incomplete, 'row')}"
    return line


def _describe_classes(task: Task) -> str:
    sizes, names = np.bincount(task.labels), task.classes.tolist()
    largest = np.argsort(-sizes, kind="stable")[:MAX_LISTED]
    classes = ", ".join(f"{format_text(names[label])[:40]} ({sizes[label]:,})" for label in largest)
    if len(sizes) > MAX_LISTED:
        classes += f" and {len(sizes) - MAX_LISTED:,} more"
    return f"{format_text(task.y.name)} has {len(sizes):,} classes: {classes}"


def _describe_quantity(task: Task) -> str:
    low, high, mean = (format_rounded(each, task.y.std(ddof=0)) for each in (task.y.min(), task.y.max(), task.y.mean()))
    return f"{format_text(task.y.name)} is a number, from {low} to {high}, with a mean of {mean}"


def _list_left_out(task: Task, rows: int) -> list[str]:
    items = []
    if rows > len(task.X):
        items.append(f"{_plural(rows - len(task.X), 'row')} with no {format_text(task.y.name)}")
    items += [f"{format_text(name)} ({reason})" for name, reason in list(task.left_out.items())[:MAX_LISTED]]
    if len(task.left_out) > MAX_LISTED:
        items.append(f"{len(task.left_out) - MAX_LISTED:,} more columns")
    return items


def _plural(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
