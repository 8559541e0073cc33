"""The lines in which findings are printed."""

import math
from collections.abc import Sequence
from typing import Any

from gpuevo.patterns.alarms import Detection
from gpuevo.patterns.panel import format_date
from gpuevo.patterns.statistics import Score
from gpuevo.text import format_text

SHOWN_SERIES = 8  # names that fit on a line
MIN_PERCENT = 0.001  # smaller returns are given in basis points
MAX_DECIMALS = 10


def format_outcomes(mean: float, baseline: float, measure: str) -> tuple[str, str]:
    """Return both with digits enough to show two of their difference. Returns are in percent or basis points."""
    values = [each - (measure == "ratio") for each in (mean, baseline)]
    largest, scale, unit, least = max(map(abs, values)), 100, "%", 1 if measure == "event" else 2
    if measure in ("difference", "value"):
        scale, unit, least = 1, "", max(3 - _magnitude(largest), 0)
    elif measure != "event" and largest < MIN_PERCENT:
        scale, unit, least = 10_000, " bp", 1
    decimals = max(min(1 - _magnitude(scale * (values[0] - values[1])), MAX_DECIMALS), least)
    sign = "+" if measure in ("ratio", "excess") else ""
    first, second = (f"{scale * each:{sign}z.{decimals}f}{unit}" for each in values)
    return first, second


def _magnitude(value: float) -> int:
    return math.floor(math.log10(abs(value))) if value and math.isfinite(value) else 0


def score_text(score: Score, measure: str, by_series: bool) -> str:
    """Return one period's figures."""
    if not score.matches:
        return f"no match in {score.eligible:,} eligible rows"
    mean, baseline = format_outcomes(score.mean, score.baseline, measure)
    t = untestable(by_series) if math.isnan(score.t) else f"t = {score.t:.2f}"
    return f"{score.matches:,} matches, mean {mean} against {baseline}, {t}"


def untestable(by_series: bool) -> str:
    """Return why a score has no t."""
    return "in too few series to test" if by_series else "too bunched in time to test"


def verdict(score: Score, significant: bool, with_p: bool = True) -> str:
    """Return whether a test's score holds."""
    if math.isnan(score.t):
        return "not shown to hold"
    return ("holds" if significant else "does not hold") + (f" (p = {score.p:.2g})" if with_p else "")


def detection_text(detection: Detection) -> str:
    """Return how well a pattern that matches warns of its event."""
    shares = f"precision {detection.precision:.0%}"
    if detection.events:
        shares += f", recall {detection.recall:.0%}, F1 {detection.f1:.2f}"
    when = "late" if detection.lead_time < 0 else "ahead"
    lead = "" if math.isnan(detection.lead_time) else f"; warns {abs(detection.lead_time):.1f} rows {when}"
    return f"{shares}{lead}; {detection.false_alarms:,} of {detection.alarms:,} alarms are false"


def live_text(series: Sequence[str], last_date: Any) -> str:
    """Return the `series` that match now. Without a `last_date`, each was judged on its own last row."""
    names = ", ".join(map(format_text, series[:SHOWN_SERIES])) or "no series"
    rest = f" and {len(series) - SHOWN_SERIES:,} more" if len(series) > SHOWN_SERIES else ""
    when = "the last row of" if last_date is None else f"the last date, {format_date(last_date)}"
    return f"matches on {when}: {names}{rest}"
