"""What a classifying command makes of a table before it searches: the rows and columns that it uses, and why."""

import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpuevo.io.frames import arrow_text, is_text
from gpuevo.io.inference.numbers import looks_like_numbers
from gpuevo.io.names import doubt_about_spellings, find_columns
from gpuevo.tables.frames import as_labels, is_declared_categorical
from gpuevo.text import format_list, format_text

STUDIED_ROWS = 100_000
FEWEST_ROWS = 20  # with fewer, any column may be all distinct, or part the classes by luck
MOSTLY_DISTINCT = 0.9
LEAK = 0.01  # of the majority class's errors; a column that alone makes no more gives the target away
SHOWN_CLASSES = 5
IDENTIFIER_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid|guid|key)$|^id[\W_])|[a-z]I[dD]$|(?i:^(?:row|case|record)id$)")
# These also name quantities, like a body mass index, so the values must count the rows as well.
COUNTER_NAME = re.compile(r"(?i)(?:^|[\W_])(?:no|nr|num|number|index|idx|row)\.?$|^#$|RowNumber")


class Task(NamedTuple):
    """The rows that have a label, the columns to predict it from, and a few lines that say so."""

    X: pd.DataFrame
    y: pd.Series
    classes: np.ndarray
    labels: np.ndarray
    categorical: list[str]
    left_out: dict[str, str]  # each column, with the reason
    doubts: list[str]
    summary: list[str]

    def warn(self) -> None:
        for doubt in self.doubts:
            warnings.warn(doubt, stacklevel=2)


def understand(
    frame: pd.DataFrame, target: str, drop: Sequence[str], categorical: Sequence[str], keep: Sequence[str]
) -> Task:
    """Return what is to be learned from `frame`. The other arguments are as the flags of those names give them."""
    if len(targets := find_columns(frame.columns, [target], "--target")) > 1:
        raise ValueError(f"--target: give one column, not {format_list(targets)}")
    target = targets[0]
    dropped, unordered, kept = (
        [name for name in find_columns(frame.columns, names, flag) if name != target]
        for flag, names in (("--drop", drop), ("--categorical", categorical), ("--keep", keep))
    )
    has_label = frame[target].notna()
    rows = frame if has_label.all() else frame[has_label]
    if len(rows) == 0:
        raise ValueError(f"the table has no rows{f' with a value for {target!r}' if len(frame) else ''}")
    y = rows[target]
    if y.dtype.kind == "f" and ((y % 1 == 0) & (y.abs() < 2**53)).all():
        y = y.astype("int64")  # whole numbers that were read as floats because some are missing
    classes, labels = as_labels(y, len(y), f"the target {target!r}")

    studied = np.arange(len(y))
    if len(y) > STUDIED_ROWS:
        studied = np.sort(np.random.default_rng(0).choice(len(y), STUDIED_ROWS, replace=False))
    sample = rows.iloc[studied]
    left_out, doubts = dict.fromkeys(dropped, "--drop"), []
    settled = {target, *dropped, *unordered, *kept}
    for place, name in enumerate(frame.columns):
        if name not in settled and (unfit := _unfit(name, sample[name], rows[name], first=place == 0)):
            left_out[name] = unfit.reason
            doubts.append(f"left out column {name!r}, {unfit.advice}")
    X = rows.drop(columns=[target, *left_out])
    if X.shape[1] == 0:
        raise ValueError("; ".join([f"the table has no column to predict {target!r} from", *doubts[:3]]))
    if len(classes) < 2:
        raise ValueError(f"the target {target!r} has only one class, {format_list(classes.tolist())}; two are needed")

    unordered = [name for name in unordered if name not in left_out]
    if times := [name for name in X.columns if X[name].dtype.kind in "mM" and name not in unordered]:
        raise ValueError(f"--keep: {format_list(times)} holds dates, which can be used only with --categorical")
    if leaks := [name for name in X.columns if name not in kept and _gives_away(sample[name], labels[studied])]:
        doubts.append(
            f"{'column' if len(leaks) == 1 else 'each of'} {format_list(leaks, 5)} alone gives {target!r} away; "
            "if it is known only after the fact, leave it out with --drop"
        )
    doubts += doubt_about_spellings(classes.tolist(), f"the target {target!r}")
    texts = [name for name in X.columns if is_text(sample[name])]
    doubts += [each for name in texts for each in doubt_about_spellings(sample[name].unique(), f"column {name!r}")][:3]
    task = Task(X, y, classes, labels, unordered, left_out, doubts, [])
    return task._replace(summary=_summary(task, len(frame), frame.attrs.get("notes", [])))


class _Unfit(NamedTuple):
    reason: str
    advice: str


def _unfit(name: str, sample: pd.Series, whole: pd.Series, first: bool) -> _Unfit | None:
    """Return why a model should not test a column, if there is a reason."""
    identifier = _Unfit("identifier", "which looks like an identifier; --keep uses it anyway")
    dates = _Unfit("dates", "which holds dates; --categorical uses them as categories, or turn them into numbers")
    if first and name in ("", "Unnamed: 0"):
        return _Unfit("row numbers", "the first, which has no name and is taken for row numbers; --keep 0 uses it")
    values = sample.dropna()
    if values.dtype.kind in "mM" or pd.api.types.infer_dtype(values) in ("date", "datetime", "time"):
        return dates
    text, counts = is_text(values), values.dtype.kind in "iuf" and bool((values % 1 == 0).all())
    if len(values) < 2 or not (text or counts):
        return None
    if text and values.astype(str).str.match(r"\d{4}-\d\d-\d\d(?:$|[ T]\d\d:)").all():
        return dates
    distinct, named = values.nunique() / len(values), bool(IDENTIFIER_NAME.search(name))
    if named and distinct > (0.5 if len(values) >= FEWEST_ROWS else MOSTLY_DISTINCT):
        return identifier
    if distinct < MOSTLY_DISTINCT or len(values) < FEWEST_ROWS:
        return None
    if text:
        words = values[~np.asarray(looks_like_numbers(arrow_text(values)).fill_null(False))]
        if 0 < len(words) < len(values) / 5:
            stray = format_list(words.unique().tolist(), 3)
            return _Unfit("not all numbers", f"which would be numbers but for {stray}; correct or empty those cells")
        return identifier

    steps = np.diff(whole.dropna().to_numpy(np.float64))
    counts_rows = (steps == 1).mean() > MOSTLY_DISTINCT and (first or bool(COUNTER_NAME.search(name)))
    # Without a header, long numbers that lead each row and mostly rise are serial numbers.
    serial = first and name == "x0" and values.median() >= 10_000 and (steps >= 0).mean() > 0.75
    return identifier if (counts_rows and (values.min() <= 1 or not first or values.min() > 9999)) or serial else None


def _gives_away(column: pd.Series, labels: np.ndarray) -> bool:
    """Whether one class for each value, or for each stretch of values, is nearly always right."""
    baseline = len(labels) - np.bincount(labels).max()
    if baseline < FEWEST_ROWS / 2:
        return False
    ordered = column.dtype.kind in "iuf"
    try:
        places = column.factorize(sort=ordered)[0] + 1
    except (TypeError, NotImplementedError):  # nested values, which fitting refuses by name
        return False
    classes = int(labels.max()) + 1
    pairs, rows = np.unique(places * classes + labels, return_counts=True)
    by_size = np.lexsort((rows, pairs // classes))
    largest = by_size[np.append(np.diff(pairs[by_size] // classes) > 0, True)]  # each value's most frequent class
    errors = len(labels) - rows[largest].sum()
    # A value seen once fits any label, and so would a cut between every two values.
    unproven = int(np.count_nonzero(rows[largest] == 1))
    if ordered:
        unproven = min(unproven, max(int(np.count_nonzero(np.diff(pairs[largest] % classes))) - classes + 1, 0))
    return bool(errors + unproven <= LEAK * baseline)


def _summary(task: Task, rows: int, notes: list[str]) -> list[str]:
    """Return a line on the rows and columns, one on the classes, and one on the rest, if there is any."""
    X, target = task.X, format_text(task.y.name)
    numeric = sum(
        X[name].dtype.kind in "iuf" and name not in task.categorical and not is_declared_categorical(X[name])
        for name in X.columns
    )
    kinds = {"numeric": numeric, "categorical": X.shape[1] - numeric}
    table = f"{_counted(len(X), 'row')}; {_counted(X.shape[1], 'column')}: "
    table += ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    if gaps := int(X.isna().any(axis=1).sum()):
        table += f"; missing values in {_counted(gaps, 'row')}"

    sizes, names = np.bincount(task.labels), task.classes.tolist()
    largest = np.argsort(-sizes, kind="stable")[:SHOWN_CLASSES]
    classes = ", ".join(f"{format_text(names[place])[:40]} ({sizes[place]:,})" for place in largest)
    classes += f" and {len(sizes) - SHOWN_CLASSES:,} more" if len(sizes) > SHOWN_CLASSES else ""

    gone = [f"{_counted(rows - len(X), 'row')} with no {target}"] * (rows > len(X))
    gone += [f"{format_text(name)} ({reason})" for name, reason in list(task.left_out.items())[:SHOWN_CLASSES]]
    gone += [f"{len(task.left_out) - SHOWN_CLASSES:,} more columns"] * (len(task.left_out) > SHOWN_CLASSES)
    rest = [f"left out {', '.join(gone)}"] * bool(gone) + notes
    return [table, f"{target} has {len(sizes):,} classes: {classes}", *["; ".join(rest)] * bool(rest)]


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"
