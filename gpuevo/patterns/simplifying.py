"""Shorter ways to write a pattern, which match the same rows."""

import functools
from collections.abc import Container, Iterator

from gpuevo.patterns.language import COMPARISONS, Binary, Column, Constant, Expression, Lag, Unary

OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


def simplified(pattern: Expression, booleans: Container[str] = ()) -> Expression:
    """Return `pattern` without double negations and repeated or weaker bounds. `booleans` names such columns."""
    match pattern:
        case Unary("not", operand):
            match inner := simplified(operand, booleans):
                case Unary("not", twice):
                    return twice
                case Binary(operator, left, right) if operator in OPPOSITES:
                    return Binary(OPPOSITES[operator], left, right)
            return Unary("not", inner)
        case Binary("and" | "or" as operator, _, _):
            kept: list[Expression] = []
            for part in (
                each for whole in parts(pattern, operator) for each in parts(simplified(whole, booleans), operator)
            ):
                if not any(_absorbs(earlier, part, operator) for earlier in kept):
                    kept = [earlier for earlier in kept if not _absorbs(part, earlier, operator)] + [part]
            return joined(operator, kept)
        case Binary(operator, Binary("-", first, second), Constant(0)) if operator in COMPARISONS:
            return Binary(operator, first, second)
        case Binary(operator, Column(name) | Lag(Column(name), _) as flag, Constant(value)) if name in booleans:
            if operator == ">" and 0 <= value < 1:
                return flag
            if operator == "<" and 0 < value <= 1:
                return Unary("not", flag)
    return pattern


def parts(pattern: Expression, operator: str) -> Iterator[Expression]:
    """Yield what `operator` joins at the top of `pattern`."""
    if isinstance(pattern, Binary) and pattern.operator == operator:
        yield from parts(pattern.left, operator)
        yield from parts(pattern.right, operator)
    else:
        yield pattern


def joined(operator: str, conditions: list[Expression]) -> Expression:
    """The inverse of `parts`."""
    return functools.reduce(lambda left, right: Binary(operator, left, right), conditions)


def _absorbs(one: Expression, other: Expression, operator: str) -> bool:
    """Whether `other` adds nothing beside `one`. Both have the same terms then, so the same rows lack one."""
    match one, other:
        case Binary("<" | ">" as way, left, Constant(bound)), Binary(other_way, other_left, Constant(other_bound)):
            if (way, left) == (other_way, other_left):
                return bound <= other_bound if (way == "<") == (operator == "and") else bound >= other_bound
    return one == other
