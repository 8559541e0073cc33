"""Algebraic simplification of patterns, which never changes the rows that they match."""

import functools
from collections.abc import Container, Iterator

from gpuevo.patterns.language import COMPARISONS, Binary, Column, Constant, Expression, Lag, Unary

NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


def simplify(pattern: Expression, booleans: Container[str] = ()) -> Expression:
    """Remove double negations, and repeated or subsumed bounds. `booleans` names the Boolean columns."""
    match pattern:
        case Unary("not", operand):
            match inner := simplify(operand, booleans):
                case Unary("not", affirmed):
                    return affirmed
                case Binary(operator, left, right) if operator in NEGATED:
                    return Binary(NEGATED[operator], left, right)
            return Unary("not", inner)
        case Binary("and" | "or" as operator, _, _):
            operands = [simplify(operand, booleans) for operand in flatten(pattern, operator)]
            conditions = [condition for operand in operands for condition in flatten(operand, operator)]
            return join(operator, _without_subsumed(conditions, operator))
        case Binary(operator, Binary("-", first, second), Constant(0)) if operator in COMPARISONS:
            return Binary(operator, first, second)
        case Binary(operator, Column(name) | Lag(Column(name), _) as flag, Constant(value)) if name in booleans:
            if operator == ">" and 0 <= value < 1:
                return flag
            if operator == "<" and 0 < value <= 1:
                return Unary("not", flag)
    return pattern


def flatten(pattern: Expression, operator: str) -> Iterator[Expression]:
    """Yield the operands of the chain of `operator` at the root of `pattern`."""
    if isinstance(pattern, Binary) and pattern.operator == operator:
        yield from flatten(pattern.left, operator)
        yield from flatten(pattern.right, operator)
    else:
        yield pattern


def join(operator: str, conditions: list[Expression]) -> Expression:
    """The inverse of `flatten`."""
    return functools.reduce(lambda left, right: Binary(operator, left, right), conditions)


def _without_subsumed(conditions: list[Expression], operator: str) -> list[Expression]:
    kept: list[Expression] = []
    for condition in conditions:
        if not any(_subsumes(earlier, condition, operator) for earlier in kept):
            kept = [earlier for earlier in kept if not _subsumes(condition, earlier, operator)] + [condition]
    return kept


def _subsumes(one: Expression, other: Expression, operator: str) -> bool:
    """Whether `other` is redundant beside `one`. Both then have the same terms, so the same missing rows."""
    match one, other:
        case Binary("<" | ">" as operation, left, Constant(bound)), Binary(
            other_operation, other_left, Constant(limit)
        ):
            if (operation, left) == (other_operation, other_left):
                return bound <= limit if (operation == "<") == (operator == "and") else bound >= limit
    return one == other
