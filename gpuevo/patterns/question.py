"""The prediction target: which outcome, on which rows, and how far ahead."""

import dataclasses
import re
from typing import Any

import numpy as np

from gpuevo.engine.checks import check_real, check_whole
from gpuevo.patterns.language import Column, Expression
from gpuevo.patterns.matching import evaluate, truth_values
from gpuevo.patterns.panel import Panel, is_boolean
from gpuevo.patterns.parsing import MAX_SPAN, parse, parse_expression
from gpuevo.patterns.windows import shifted

MEASURES = ("ratio", "difference", "event")
TARGET_FORMS = "'ratio(COLUMN)', 'difference(COLUMN)' or an event like 'pm25 > 150'"


@dataclasses.dataclass(frozen=True)
class Question:
    """A row's outcome is the `measure` of `subject` after `horizon` rows of its series.

    Attributes:
        measure: One of `MEASURES`.
        subject: The number whose change is measured, or the condition that is the event.
        horizon: How many rows ahead the outcome lies.
        where: The condition that a row must meet to be eligible.
        direction: Whether high outcomes are sought (`"up"`) or low ones (`"down"`).
        entry: What a ratio or difference starts from: the subject today (`"close"`), or the `"next_open"`.
        cost: The transaction cost, charged to each match's outcome. The baseline pays nothing.
    """

    measure: str
    subject: Expression
    horizon: int
    where: Expression | None
    direction: str
    entry: str
    cost: float

    def __post_init__(self) -> None:
        check_whole("horizon", self.horizon, 1, MAX_SPAN)
        check_real("cost", self.cost)
        choices = {"measure": MEASURES, "direction": ("up", "down"), "entry": ("close", "next_open")}
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} must be {' or '.join(map(repr, allowed))}, not {getattr(self, name)!r}")
        if self.entry == "next_open" and (self.measure == "event" or str(self.subject).lower() != "close"):
            raise ValueError("entry='next_open' needs a ratio or difference of close as the target")

    @property
    def sign(self) -> int:
        """1 or -1: the factor that makes a higher outcome the better one."""
        return 1 if self.direction == "up" else -1

    def eligible(self, panel: Panel) -> np.ndarray:
        """Return which rows meet `where`."""
        return np.ones(len(panel), bool) if self.where is None else truth_values(self.where, panel) == 1

    def outcomes(self, panel: Panel, after: int | None = None) -> np.ndarray:
        """Return each row's outcome, before costs, at the horizon or `after` so many rows; NaN if it has none."""
        after = self.horizon if after is None else after
        now = (truth_values if self.measure == "event" else evaluate)(self.subject, panel)
        later = np.where(panel.remaining >= after, shifted(now, -after), np.nan)
        if self.measure == "event":
            return later
        start = shifted(panel.column("open"), -1) if self.entry == "next_open" and after else now
        with np.errstate(all="ignore"):
            # Data providers write zero for a missing price.
            ratio = self.measure == "ratio"
            change = np.where((start > 0) & (later > 0), later / start, np.nan) if ratio else later - start
        return np.where(np.isfinite(change), change, np.nan)

    def eligible_outcomes(self, panel: Panel) -> np.ndarray:
        """Return each row's outcome at the horizon; NaN if it has none, or does not meet `where`."""
        return np.where(self.eligible(panel), self.outcomes(panel), np.nan)

    def __str__(self) -> str:
        text = f"{self.subject}" if self.measure == "event" else f"the {self.measure} of {self.subject}"
        text += f" after {self.horizon} {'rows' if self.horizon > 1 else 'row'}"
        if self.entry == "next_open":
            text += ", from the next open"
        if self.where is not None:
            text += f", where {self.where}"
        if self.cost:
            text += f", at a cost of {self.cost:g}"
        return text


def require_outcomes(question: Question, eligible: int) -> None:
    """Refuse a panel in which no row is `eligible`."""
    if not eligible:
        raise ValueError(f"no row has an outcome: {question}; is the horizon longer than every series?")


def make_question(
    panel: Panel, target: Any, horizon: int, where: Any, direction: str, entry: str, cost: float
) -> Question:
    """Check the user's arguments against `panel`, and return the `Question` that they describe."""
    if target is None or (target in ("ratio", "difference") and target not in panel.columns):
        if "close" not in map(str.lower, panel.columns):
            raise ValueError(f"the panel has no column 'close', so give a target: {TARGET_FORMS}")
        measure, subject = target or "ratio", parse_expression("close")
    elif isinstance(target, str) and (parts := re.fullmatch(r"\s*(ratio|difference)\s*\((.*)\)\s*", target, re.DOTALL)):
        measure, subject = parts[1], _column_or_expression(parts[2], panel)
    else:
        subject = _column_or_expression(target, panel)
        measure = "event" if subject.is_condition or is_boolean(evaluate(subject, panel)) else "ratio"
    if measure == "ratio" and (evaluate(subject, panel) < 0).any():
        raise ValueError(f"{subject} goes below zero, so its ratio means nothing; use target='difference({subject})'")
    horizon, cost = check_whole("horizon", horizon, 1, MAX_SPAN), check_real("cost", cost)
    return Question(measure, subject, horizon, None if where is None else parse(where), direction, entry, cost)


def _column_or_expression(text: Any, panel: Panel) -> Expression:
    return Column(text) if isinstance(text, str) and text in panel.columns else parse_expression(text)
