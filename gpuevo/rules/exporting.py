"""A rule list as SQL and as Python."""

from collections.abc import Sequence

from gpuevo.rules.rule import Rule
from gpuevo.tables.exporting import INDENT, PythonFunction, sql_condition
from gpuevo.tables.schema import Schema
from gpuevo.text import sql_value


def to_sql(rules: Sequence[Rule], schema: Schema) -> str:
    """Return a `CASE` expression with one arm for each rule."""
    labels = [sql_value(schema.classes[rule.label]) for rule in rules]
    tests = [" AND ".join(sql_condition(each, schema) for each in rule.conditions) for rule in rules[:-1]]
    arms = [f"  WHEN {test} THEN {label}" for test, label in zip(tests, labels, strict=False)]
    return "\n".join(["CASE", *arms, f"  ELSE {labels[-1]}", "END"]) if arms else labels[-1]


def to_python(rules: Sequence[Rule], schema: Schema, name: str) -> str:
    """Return the source of a function called `name`."""
    function, lines = PythonFunction(name, schema), []
    for rule in rules:
        answer = f"return {function.value(schema.classes[rule.label])}"
        test = " and ".join(map(function.condition, rule.conditions))
        lines += [f"if {test}:", INDENT + answer] if test else [answer]
    return function.source(lines)
