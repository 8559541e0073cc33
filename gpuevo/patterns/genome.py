"""The typed genome: arithmetic under comparisons under logic, in fixed slots.

Each condition compares `(a - b) / (c - d)` with a constant. Any term but `a` may be absent, which leaves levels,
changes, ratios, z-scores and positions in a range. Conditions of one clause are joined by `or`, and clauses by `and`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gpuevo.patterns.device.series import Series
from gpuevo.patterns.language import Binary, Constant, Expression
from gpuevo.patterns.schema import Schema
from gpuevo.patterns.simplifying import joined, simplified

ABSENT = -1
TIE = 1e-6  # within this, relative to its first term, a condition is taken for a tie and does not hold

Read = Callable[[jax.Array, jax.Array], jax.Array]  # (feature, lag) -> values


class Genome(NamedTuple):
    """One pattern. A condition whose first term is `ABSENT` is unused.

    Attributes:
        column: `(conditions, 4)`: the column of each of a, b, c and d, or `ABSENT`.
        view: `(conditions, 4)`: 0 for the column itself, or one of its windows; see `Schema`.
        lag: `(conditions, 4)`
        above: `(conditions,)`: whether the comparison is `>`, and not `<`.
        constant: `(conditions,)`
        clause: `(conditions,)`: a number below `conditions`.
    """

    column: jax.Array
    view: jax.Array
    lag: jax.Array
    above: jax.Array
    constant: jax.Array
    clause: jax.Array

    @property
    def used(self) -> jax.Array:
        """Which conditions are in use."""
        return self.column[..., 0] != ABSENT


def empty(conditions: int) -> Genome:
    terms, each = jnp.zeros((conditions, 4), jnp.int32), jnp.zeros(conditions, jnp.int32)
    return Genome(terms + ABSENT, terms, terms, each > 0, each.astype(jnp.float32), each)


def nodes(genome: Genome) -> jax.Array:
    """Return the pattern's size: each term comes with an operator, and each condition with a constant."""
    return jnp.maximum(2 * (genome.column != ABSENT).sum() + 2 * genome.used.sum() - 1, 0)


def repair(genome: Genome, data: Series) -> Genome:
    """Return `genome` with every number in range, no term without the one that it needs, and no mixed units."""
    column = jnp.clip(genome.column.astype(jnp.int32), ABSENT, data.columns - 1)
    column = jnp.where((column == ABSENT) | (data.units[column] == data.units[column[:, :1]]), column, column[:, :1])
    present = (column != ABSENT) & (column[:, np.array([0, 0, 0, 2])] != ABSENT) & (column[:, :1] != ABSENT)
    return Genome(
        jnp.where(present, column, ABSENT),
        jnp.where(present, jnp.clip(genome.view.astype(jnp.int32), 0, data.views - 1), 0),
        jnp.where(present, jnp.clip(genome.lag.astype(jnp.int32), 0, data.max_lag), 0),
        genome.above.astype(bool),
        jnp.nan_to_num(genome.constant.astype(jnp.float32)),
        jnp.clip(genome.clause.astype(jnp.int32), 0, len(column) - 1),
    )


def addresses(genome: Genome, views: int) -> tuple[jax.Array, jax.Array]:
    """Return each term's feature and lag. An absent term repeats one that is read anyway, and costs no traffic."""
    present = genome.column != ABSENT
    first = present.reshape(-1).argmax()
    feature = jnp.maximum(genome.column, 0) * views + genome.view
    return jnp.where(present, feature, feature.reshape(-1)[first]), jnp.where(
        present, genome.lag, genome.lag.reshape(-1)[first]
    )


def fraction(present: jax.Array, terms: Any) -> tuple[jax.Array, jax.Array]:
    """Return the numerator and the denominator of a condition, from the values of its four `terms`."""
    a, b, c, d = terms
    return a - jnp.where(present[1], b, 0), jnp.where(present[2], c, 1) - jnp.where(present[3], d, 0)


def verdicts(condition: Genome, terms: Any) -> jax.Array:
    """Return, for each row, a word with the bit of the condition's clause if it holds, and -1 if it lacks a term."""
    numerator, denominator = fraction(condition.column != ABSENT, terms)
    inverse = 1 / denominator
    margin = (numerator * inverse - condition.constant) * jnp.where(condition.above, 1, -1)
    holds = margin > TIE * jnp.abs(terms[0] * inverse)
    verdict = jnp.where(jnp.isfinite(margin), jnp.where(holds, 1 << condition.clause, 0), -1)
    return jnp.where(condition.used, verdict, 0)


def every_clause(genome: Genome) -> jax.Array:
    """Return what the conditions' verdicts add up to on a match. No row matches an empty pattern."""
    bits = (genome.used[:, None] & (genome.clause[:, None] == jnp.arange(len(genome.clause)))).any(axis=0)
    return jnp.where(bits.any(), (bits << jnp.arange(len(bits))).sum(), -2)


def decode_pattern(genome: Genome, schema: Schema) -> Expression:
    """Return the pattern that one genome's host arrays stand for, simplified."""
    clauses: dict[int, list[Expression]] = {}
    for column, view, lag, above, constant, clause in sorted(
        zip(*(np.asarray(part).tolist() for part in genome), strict=True)
    ):
        if column[0] == ABSENT:
            continue
        a, b, c, d = (None if each[0] == ABSENT else schema.term(*each) for each in zip(column, view, lag, strict=True))
        assert a is not None
        left = Binary("-", a, b) if b else a
        left = Binary("/", left, Binary("-", c, d) if d else c) if c else left
        clauses.setdefault(clause, []).append(Binary(">" if above else "<", left, Constant(shortest(constant))))
    return simplified(joined("and", [joined("or", clause) for clause in clauses.values()]), schema.booleans)


def shortest(value: float) -> float:
    """Return the shortest decimal that float32 arithmetic may have meant by `value`."""
    spelled = (float(f"{value:.{digits}g}") for digits in range(1, 10))
    return next(number for number in spelled if abs(number - value) <= 3e-7 * abs(value))
