"""The decoded rule list. It predicts and prints with NumPy alone."""

import dataclasses
import importlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gpuevo.rules.simplifying import implies, merged, without_implied
from gpuevo.tables.conditions import Condition
from gpuevo.tables.schema import Schema
from gpuevo.text import format_text


@dataclasses.dataclass(frozen=True, eq=False)
class Rule:
    """One rule. The last of a list has no conditions, and gives the default class.

    Attributes:
        conditions: What a row must meet, one condition a column.
        label: The place of its class in `schema.classes`.
        counts: The training rows of each class that it decides.
    """

    conditions: tuple[Condition, ...]
    label: int
    counts: np.ndarray

    @property
    def support(self) -> int:
        """The training rows that it decides."""
        return int(self.counts.sum())

    @property
    def precision(self) -> float:
        """The share of its rows that are of its class; NaN if it has none."""
        return float(self.counts[self.label] / self.support) if self.support else float("nan")

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions)) or "otherwise"


@dataclasses.dataclass(frozen=True, eq=False)
class RuleList(Sequence[Rule]):
    """Rules in order, ending with the default. The first rule that a row meets decides its class."""

    rules: tuple[Rule, ...]
    schema: Schema

    def __len__(self) -> int:
        return len(self.rules)

    def __getitem__(self, place: Any) -> Any:
        return self.rules[place]

    @property
    def n_conditions(self) -> int:
        """The conditions of all rules together."""
        return sum(len(rule.conditions) for rule in self.rules)

    @property
    def used_columns(self) -> list[int]:
        """The positions of the columns that it tests."""
        return sorted({condition.column for rule in self.rules for condition in rule.conditions})

    def apply(self, X: Any) -> np.ndarray:
        """Return the place in the list, from 0, of the rule that decides each row."""
        values, rows = self.schema.values(X, self.used_columns)
        fired, left = np.full(rows, -1, np.int16), np.arange(rows)
        for place, rule in enumerate(self.rules):
            fired[_meeting(rule.conditions, values, left)] = place
            left = left[fired[left] < 0]
        return fired

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class."""
        return self.schema.classes[[rule.label for rule in self.rules]][self.apply(X)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return `(rows, classes)`: the classes' shares, by weight, of the training rows of each row's rule.

        Where a rule's class is not the largest share, as in a tie, it is raised until it is.
        """
        shares = self.schema.shares(np.array([rule.counts for rule in self.rules]))
        for row, rule in zip(shares, self.rules, strict=True):
            if row.argmax() != rule.label:
                row[rule.label] = row.max() * (1 + 1e-6)
                row /= row.sum()
        return shares[self.apply(X)]

    def explain(self, X: Any) -> np.ndarray:
        """Return, for each row, the rule that decides it as text, with its number in the printed list."""
        texts = [f"{number}. {self._sentence(rule)}" for number, rule in enumerate(self.rules, 1)]
        return np.array(texts, object)[self.apply(X)]

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with a row for each rule, indexed by its number."""
        columns = {
            "rule": [str(rule) for rule in self.rules],
            "prediction": self.schema.classes[[rule.label for rule in self.rules]],
            "conditions": [len(rule.conditions) for rule in self.rules],
            "support": [rule.support for rule in self.rules],
            "precision": [rule.precision for rule in self.rules],
        }
        # Loaded only here, so that the family runs without pandas.
        return importlib.import_module("pandas").DataFrame(columns, range(1, len(self) + 1))

    def to_sql(self) -> str:
        """Return a `CASE` expression of standard SQL that gives each row's class. NULL is a missing value."""
        from gpuevo.rules.exporting import to_sql

        return to_sql(self)

    def to_python(self, name: str = "predict") -> str:
        """Return the source of a function that gives one row's class, and does not need gpuevo."""
        from gpuevo.rules.exporting import to_python

        return to_python(self, name)

    def _sentence(self, rule: Rule) -> str:
        label = format_text(self.schema.classes[rule.label])
        return f"if {rule} then {label}" if rule.conditions else f"otherwise {label}"

    def __str__(self) -> str:
        width = len(str(len(self)))
        return "\n".join(
            f"{number:{width}}. {self._sentence(rule)}  [support {rule.support}"
            + (f", precision {rule.precision:.1%}]" if rule.support else "]")
            for number, rule in enumerate(self.rules, 1)
        )

    __repr__ = __str__


def _meeting(conditions: Iterable[Condition], values: Mapping[int, np.ndarray], rows: np.ndarray) -> np.ndarray:
    """Return those of `rows` that meet every condition."""
    for condition in conditions:
        rows = rows[condition.holds(values[condition.column][rows])]
    return rows


def decode_rules(
    literals: Any, labels: Any, counts: Any, default: Any, rest: Any, schema: Schema, loosen: bool = True
) -> RuleList:
    """Return the list that arrays stand for, simplified without changing any prediction.

    With `loosen`, a rule also loses the conditions that only keep out rows of earlier rules.
    """
    classes = len(schema.classes)
    rules: list[Rule] = []
    for tests, label, decided in zip(literals.tolist(), labels.tolist(), counts.astype(np.int64), strict=True):
        if label < 0 or 1 in tests:  # no rule, or one with the opposite of the test that every row passes
            continue
        asked = [(schema.condition(literal >> 1), literal & 1) for literal in tests if literal]
        conditions = merged(condition.negated() if opposite else condition for condition, opposite in asked)
        earlier = [rule.conditions for rule in rules]
        if conditions is None or any(implies(conditions, rule) for rule in earlier):
            continue
        if not (conditions := without_implied(conditions, earlier) if loosen else conditions):
            return RuleList((*rules, Rule((), label, decided[:classes])), schema)
        rules.append(Rule(conditions, label, decided[:classes]))
    return RuleList((*rules, Rule((), int(default), rest[:classes].astype(np.int64))), schema)
