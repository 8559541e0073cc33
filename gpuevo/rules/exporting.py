"""A rule list as SQL and as Python."""

from gpuevo.rules.model import RuleList
from gpuevo.tables.code import INDENT, PythonFunction, sql_condition
from gpuevo.text import sql_value


def to_sql(rules: RuleList) -> str:
    labels = [sql_value(rules.schema.classes[rule.label]) for rule in rules]
    tests = [" AND ".join(sql_condition(each, rules.schema) for each in rule.conditions) for rule in rules[:-1]]
    arms = [f"  WHEN {test} THEN {label}" for test, label in zip(tests, labels, strict=False)]
    return "\n".join(["CASE", *arms, f"  ELSE {labels[-1]}", "END"]) if arms else labels[-1]


def to_python(rules: RuleList, name: str) -> str:
    function, lines = PythonFunction(name, rules.schema), []
    for rule in rules:
        answer = f"return {function.value(rules.schema.classes[rule.label])}"
        test = " and ".join(map(function.condition, rule.conditions))
        lines += [f"if {test}:", INDENT + answer] if test else [answer]
    return function.source(lines)
