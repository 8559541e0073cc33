"""The kind `patterns`. A pattern is stored as its text, so loading one is parsing it."""

import re
from typing import Any

import numpy as np

from gpuevo.app.saving.parts import Part, number_entry
from gpuevo.patterns.judging import PATH_STEPS
from gpuevo.patterns.language import Expression
from gpuevo.patterns.model import Finding, Paths, Patterns
from gpuevo.patterns.parsing import parse, parse_expression
from gpuevo.patterns.question import Question
from gpuevo.patterns.statistics import Score

MOST_PATTERNS = 1000
PERIODS = ("overall", "train", "test")
COUNTS = ("eligible", "matches")


def describe(model: Patterns | Finding) -> dict[str, Any]:
    alone = isinstance(model, Finding)
    question, start = model.question, getattr(model, "test_from", None)
    return {
        "question": vars(question)
        | {"subject": str(question.subject), "where": question.where and str(question.where)},
        "test_from": str(start) if isinstance(start, np.datetime64) else None if start is None else int(start),
        "alone": alone,
        "patterns": [_describe_finding(finding) for finding in ([model] if isinstance(model, Finding) else model)],
    }


def _describe_finding(finding: Finding) -> dict[str, Any]:
    def score(period: str) -> dict[str, Any]:
        figures = getattr(finding, period)._asdict()
        return {name: int(figure) if name in COUNTS else number_entry(figure) for name, figure in figures.items()}

    paths = None
    if finding.paths is not None:
        paths = {name: list(map(number_entry, line)) for name, line in finding.paths._asdict().items()}
        paths["steps"] = finding.paths.steps.tolist()
    rest = {"significant": finding.significant, "matching_now": list(finding.matching_now), "paths": paths}
    return {"pattern": str(finding.pattern), **{period: score(period) for period in PERIODS}, **rest}


def restore(document: Part, bare: bool) -> Patterns | Finding:
    alone = document.only("question", "test_from", "alone", "patterns")["alone"].flag()
    question = _question(document["question"])
    findings = tuple(
        _finding(part, question) for part in document["patterns"].each(alone, 1 if alone else MOST_PATTERNS)
    )
    found = Patterns(findings, question, _date(document["test_from"]))
    return findings[0] if alone and not bare else found


def _parsed(part: Part, condition: bool = True) -> Expression:
    text = part.text()
    try:
        return parse(text) if condition else parse_expression(text)
    except ValueError as error:
        raise ValueError(f"in {part}, {error}") from None


def _question(part: Part) -> Question:
    part.only("measure", "subject", "horizon", "where", "direction", "entry", "cost")
    return Question(
        measure=part["measure"].line(),
        subject=_parsed(part["subject"], part["measure"].value == "event"),
        horizon=part["horizon"].whole(1),
        where=None if part["where"].value is None else _parsed(part["where"]),
        direction=part["direction"].line(),
        entry=part["entry"].line(),
        cost=part["cost"].number(0),
    )


def _date(part: Part) -> Any:
    if not isinstance(part.value, str):
        return None if part.value is None else part.whole(-(2**63), 2**63)
    try:
        if re.fullmatch(r"\d{4}(-\d\d(-\d\d(T\d\d(:\d\d(:\d\d(\.\d{1,9})?)?)?)?)?)?", part.value, re.ASCII):
            return np.datetime64(part.value)
    except (ValueError, OverflowError):
        pass
    return part.must("be a date like 2010-01-04, a whole number or null")


def _finding(part: Part, question: Question) -> Finding:
    def score(period: str) -> Score:
        own = part[period].only(*Score._fields)
        figures: Any = (own[name].whole() if name in COUNTS else own[name].number(nan=True) for name in Score._fields)
        return Score(*figures)

    part.only("pattern", *PERIODS, "significant", "matching_now", "paths")
    paths = None
    if (lines := part["paths"]).value is not None:
        steps = [step.whole() for step in lines.only(*Paths._fields)["steps"].each(1, 10 * PATH_STEPS)]
        means = (
            [each.number(nan=True) for each in lines[name].each(len(steps), len(steps))] for name in Paths._fields[1:]
        )
        paths = Paths(np.array(steps), *map(np.array, means))
    overall, train, test = map(score, PERIODS)
    now = tuple(name.text() for name in part["matching_now"].each())
    return Finding(_parsed(part["pattern"]), question, overall, train, test, part["significant"].flag(), now, paths)
