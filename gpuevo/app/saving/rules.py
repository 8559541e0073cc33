"""The kind `rules`."""

from typing import Any

import numpy as np

from gpuevo.app.saving.estimators import describe_estimator, fitted_model, restore_estimator
from gpuevo.app.saving.parts import Part
from gpuevo.app.saving.schemas import MEMBERS, SavedSchema, describe_condition, describe_schema
from gpuevo.app.saving.values import value_entry
from gpuevo.rules.model import Rule, RuleList

MOST_RULES = 10_000
MOST_CONDITIONS = 500  # in one rule


def describe(model: Any) -> dict[str, Any]:
    rules = model if isinstance(model, RuleList) else fitted_model(model)
    entries = [
        {
            "if": [describe_condition(condition) for condition in rule.conditions],
            "class": value_entry(rules.schema.classes[rule.label]),
            "counts": np.asarray(rule.counts).tolist(),
        }
        for rule in rules
    ]
    members = describe_schema(rules.schema, rules.used_columns) | {"rules": entries}
    return members if rules is model else members | {"estimator": describe_estimator(model, "RuleClassifier")}


def restore(document: Part, bare: bool) -> Any:
    saved = SavedSchema(document.only(*MEMBERS, "rules", "estimator"))
    parts, rules = list(document["rules"].each(1, MOST_RULES)), []
    for part in parts:
        tests = part.only("if", "class", "counts")["if"]
        conditions = tuple(map(saved.condition, tests.each(0, MOST_CONDITIONS)))
        if bool(conditions) == (part is parts[-1]):
            tests.must("be empty in the last rule, and only there")
        if len({condition.column for condition in conditions}) < len(conditions):
            tests.must("have at most one condition on each column")
        rules.append(Rule(conditions, saved.label(part["class"]), saved.counts(part["counts"])))
    return restore_estimator(document, RuleList(tuple(rules), saved.schema), "RuleClassifier", bare)
