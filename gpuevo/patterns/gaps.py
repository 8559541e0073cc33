"""Long gaps within a series: warning of them, and ending the series there."""

import dataclasses
import datetime
import numbers
import warnings
from typing import Any

import numpy as np

from gpuevo.patterns.panel import Panel, format_date
from gpuevo.text import format_count, format_number

LONG_GAP = 20  # usual steps
MAX_HOLIDAY = np.timedelta64(7, "D")  # a shorter gap that all series share is a night or a weekend
NAMED_GAPS = 3  # in a warning
DAY = np.timedelta64(1, "D")

Gap = np.timedelta64 | int  # a duration between dates, or a number of steps


def checked_gap(panel: Panel, max_gap: Any) -> Gap | None:
    """Return the user's `max_gap`, which is in days if it is a number and the panel has dates."""
    if max_gap is None:
        return None
    try:
        gap = _as_gap(max_gap, panel.has_dates)
    except (ValueError, OverflowError, TypeError):
        gap = None
    if gap is None or not gap > 0 * gap:
        wanted = "a number of days, or a duration like '6h'" if panel.has_dates else "a number of steps"
        raise ValueError(f"max_gap must be {wanted}, above 0, not {max_gap!r}")
    return gap


def _as_gap(given: Any, has_dates: bool) -> Gap | None:
    if isinstance(given, str) and given.replace(".", "", 1).isdigit():
        given = float(given)
    if isinstance(given, numbers.Real) and not isinstance(given, bool | np.timedelta64):
        return np.timedelta64(datetime.timedelta(float(given))) if has_dates else int(float(given))
    if not has_dates or not isinstance(given, str | datetime.timedelta | np.timedelta64):
        return None
    import pandas as pd

    return np.timedelta64(pd.Timedelta(given.replace("d", "D") if str(given).endswith("d") else given).to_pytimedelta())  # type: ignore[union-attr]


def format_gap(gap: Gap) -> str:
    """Return a gap in words."""
    if not isinstance(gap, np.timedelta64):
        return f"{gap:,} steps"
    days = gap / DAY
    return f"{format_number(round(days, 2))} days" if days > 1 else f"{format_number(round(24 * days, 4))} hours"


def cut_at_gaps(panel: Panel, max_gap: Gap | None) -> Panel:
    """Return `panel` with a new series, of the same name, after each gap of more than `max_gap`."""
    if max_gap is None:
        return panel
    if isinstance(max_gap, np.timedelta64) != panel.has_dates:
        raise ValueError(f"max_gap is {format_gap(max_gap)}, but this panel counts time in another way")
    starts = np.union1d(panel.starts, np.flatnonzero(np.diff(panel.dates) > max_gap) + 1)
    return dataclasses.replace(panel, starts=starts, names=tuple(panel.names[at] for at in panel.series[starts[:-1]]))


def warn_of_gaps(panel: Panel, stacklevel: int) -> None:
    """Warn of gaps that lags, windows and the horizon would cross as if they were one step."""
    after = np.flatnonzero(panel.age > 0)
    gaps = panel.dates[after] - panel.dates[after - 1]
    if not len(gaps):
        return
    usual = np.sort(gaps[:: len(gaps) // 10_000 + 1])
    is_long = gaps > LONG_GAP * usual[len(usual) // 2]
    after, gaps = after[is_long], gaps[is_long]
    if panel.has_dates:
        is_long = (gaps > MAX_HOLIDAY) | (panel.day[after] - panel.day[after - 1] > LONG_GAP)
        after, gaps = after[is_long], gaps[is_long]
    if len(gaps):
        named = ", ".join(
            f"{str(panel.names[panel.series[row]])!r} from {' to '.join(map(format_date, panel.dates[[row - 1, row]]))}"
            for row in after[np.argsort(-gaps, kind="stable")[:NAMED_GAPS]]
        )
        warnings.warn(
            f"lags, windows and the horizon cross a long gap as one row: {named} "
            f"({format_count(len(gaps), 'such gap')} in all); "
            "--max-gap (max_gap=) ends a series at a longer gap than it is given",
            stacklevel=stacklevel + 1,
        )
