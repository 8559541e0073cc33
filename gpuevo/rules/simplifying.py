"""Simplifying rules by logic alone, so that no row, seen or unseen, changes its rule."""

import dataclasses
from collections.abc import Iterable

from gpuevo.tables.conditions import Condition, Range, conjunction

Conditions = tuple[Condition, ...]


def impossible(condition: Condition) -> bool:
    if isinstance(condition, Range):
        return condition.empty and not condition.missing
    return not condition.codes and not condition.inverted


def merged(conditions: Iterable[Condition]) -> Conditions | None:
    """Return one condition for each column, in the columns' order, or `None` if no row can meet them."""
    by_column: dict[int, Condition] = {}
    for condition in conditions:
        by_column[condition.column] = conjunction(by_column.get(condition.column, condition), condition)
    return (
        None if any(map(impossible, by_column.values())) else tuple(by_column[column] for column in sorted(by_column))
    )


def loosened(condition: Condition) -> list[Condition | None]:
    """Return the simpler forms of `condition`: none at all, and for a range with two bounds, each alone."""
    if isinstance(condition, Range) and None not in (condition.low, condition.high) and not condition.empty:
        return [None, dataclasses.replace(condition, low=None), dataclasses.replace(condition, high=None)]
    return [None]


def implies(premises: Conditions, conclusions: Conditions) -> bool:
    return merged(premises + conclusions) == merged(premises)


def without_implied(conditions: Conditions, earlier: list[Conditions]) -> Conditions:
    """Return `conditions` less those that only keep out rows that an `earlier` rule has taken."""
    for condition in conditions:
        others = tuple(other for other in conditions if other.column != condition.column)
        for simpler in loosened(condition):
            # The rows let in: those that fail the condition, or only the bound that `simpler` lacks.
            forms = loosened(condition)[1:]
            let_in = [form.negated() for form in forms if form and form != simpler] or [condition.negated()]
            if all(any(implies((*others, part), rule) for rule in earlier) for part in let_in):
                conditions = merged([*others, *([simpler] if simpler else [])]) or ()
                break
    return conditions
