"""The kind `rules`."""

from typing import Annotated, Any

import numpy as np
from msgspec import UNSET, Meta, UnsetType, field

from gpuevo.app.saving.conditions import ConditionEntry, ConditionReader, condition_to_json
from gpuevo.app.saving.schemas import ClassReader, SchemaDocument, schema_from_json, schema_to_json
from gpuevo.app.saving.validation import Count, Entry, Value, Weight
from gpuevo.app.values import encode_value
from gpuevo.rules.model import Rule, RuleList

# These limits bound the time that loading, printing and predicting take.
MAX_SAVED_RULES = 10_000
MAX_SAVED_CONDITIONS = 500  # in one rule


class RuleEntry(Entry):
    """A conjunction of conditions, its class, and the training rows of each class that it decides."""

    conditions: Annotated[list[ConditionEntry], Meta(max_length=MAX_SAVED_CONDITIONS)] = field(name="if")
    label: Value = field(name="class")
    counts: list[Count]
    weights: list[Weight] | UnsetType = UNSET


class RulesDocument(SchemaDocument):
    """The members of a file that holds a rule list. The last rule is the default."""

    rules: Annotated[list[RuleEntry], Meta(min_length=1, max_length=MAX_SAVED_RULES)]


def estimator_class() -> type:
    """Import and return the estimator of this kind."""
    from gpuevo.app.estimators.rules import RuleClassifier

    return RuleClassifier


def to_json(rules: RuleList) -> dict[str, Any]:
    """Return a `RulesDocument`'s members."""
    entries = [
        {
            "if": [condition_to_json(condition) for condition in rule.conditions],
            "class": encode_value(rules.schema.classes[rule.label]),
            "counts": np.asarray(rule.counts).tolist(),
        }
        | ({} if rule.weights is None else {"weights": rule.weights.tolist()})
        for rule in rules
    ]
    return schema_to_json(rules.schema, rules.used_columns) | {"rules": entries}


def from_json(document: RulesDocument) -> RuleList:
    """Return the rule list."""
    schema = schema_from_json(document)
    classes, reader = ClassReader(document.classes), ConditionReader(schema.columns)
    rules = []
    for index, entry in enumerate(document.rules):
        path, is_default = f"rules[{index}]", index == len(document.rules) - 1
        conditions = tuple(reader.condition(each, f"{path}.if[{at}]") for at, each in enumerate(entry.conditions))
        if bool(conditions) == is_default:
            raise ValueError(f"{path}.if must be empty in the last rule, and only there")
        if len({condition.column for condition in conditions}) < len(conditions):
            raise ValueError(f"{path}.if must have at most one condition on each column")
        label = classes.index(entry.label, f"{path}.class")
        weights = None if entry.weights is UNSET else classes.weights(entry.weights, f"{path}.weights")
        rules.append(Rule(conditions, label, classes.counts(entry.counts, f"{path}.counts"), weights))
    return RuleList(tuple(rules), schema)
