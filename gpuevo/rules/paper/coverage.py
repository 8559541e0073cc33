"""Section 4.2 of Beheshti Roui et al., as written: the coverage tensor and what is reduced from it.

It takes rules x rows x attributes of memory. `PGA` gets the same numbers from bitmaps, and is tested against it.
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp

AT_MOST, AT_LEAST, BETWEEN = range(3)


class Michigan(NamedTuple):
    """Rules in the encoding of section 4.1. Each array is `(..., attributes)`."""

    active: jax.Array  # RA
    operator: jax.Array  # RC: x <= LV, x >= UV, or LV <= x <= UV
    lower: jax.Array  # LV
    upper: jax.Array  # UV


class Confusion(NamedTuple):
    """One rule's counts (equations 9 to 12) and its active conditions: what a fitness function is given."""

    true_positives: jax.Array
    false_positives: jax.Array
    true_negatives: jax.Array
    false_negatives: jax.Array
    size: jax.Array


def coverage_tensor(rules: Michigan, X: jax.Array) -> jax.Array:
    """Evaluate each condition of each rule on each row: equation 1. An inactive condition always holds.

    Args:
        rules: `(active, operator, lower, upper)`, each `(rules, attributes)`, with bounds in the units of `X`.
            `PGA.encoding` gives a population in this form. Operator 0 is `x <= lower`, 1 is `x >= upper`, and 2 is
            `lower <= x <= upper`.
        X: `(rows, attributes)`.

    Returns:
        `(rules, rows, attributes)` booleans.

    Examples:
        >>> from gpuevo.rules import coverage_tensor
        >>> between_2_and_4 = [[True]], [[2]], [[2.0]], [[4.0]]
        >>> coverage_tensor(between_2_and_4, [[1.0], [3.0], [5.0]]).tolist()
        [[[False], [True], [False]]]
    """
    genes, X = [jnp.asarray(gene) for gene in rules], jnp.asarray(X)
    chex.assert_rank([*genes, X], 2, exception_type=ValueError)
    chex.assert_equal_shape([*genes, X], dims=1, exception_type=ValueError)
    active, operator, lower, upper = (gene[:, None, :] for gene in genes)
    holds = jnp.select(
        [operator == AT_MOST, operator == AT_LEAST], [lower >= X, upper <= X], (lower <= X) & (upper >= X)
    )
    return holds | ~active


def confusion(coverage: jax.Array, rules: Michigan, own: jax.Array) -> Confusion:
    """Reduce a coverage tensor (equations 2 and 5 to 12). `own`, `(rules, rows)`, marks each rule's class."""
    matches = coverage.sum(axis=2) == coverage.shape[2]
    cells = (matches & own, matches & ~own, ~matches & ~own, ~matches & own)
    return Confusion(*(cell.sum(axis=1) for cell in cells), size=rules.active.sum(axis=1))  # type: ignore[misc]


def average_coverage(coverage: jax.Array, own: jax.Array) -> jax.Array:
    """Return the share of its own class's rows that each condition holds for: equation 16."""
    return (coverage & own[:, :, None]).sum(axis=1) / jnp.maximum(own.sum(axis=1, keepdims=True), 1)


def precision_times_recall(counts: Confusion) -> jax.Array:
    """Equations 13 to 15. A rule that matches no row scores 0."""
    hits = counts.true_positives
    return hits / jnp.maximum(hits + counts.false_positives, 1) * (hits / jnp.maximum(hits + counts.false_negatives, 1))
