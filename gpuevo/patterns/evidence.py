"""What a pattern's fitness is worked out from."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from gpuevo.engine.settings import Rate, Whole
from gpuevo.patterns.device.series import PERIODS, Series, Totals

# The powers of a pattern's share of the rows, and of its reach. A t statistic would take the first at 0.5, and so
# prefer a blurred pattern that also matches the rows around each true match, whose outcomes overlap.
BREADTH, REACH = 0.1, 0.3
CAUTION = 1.0  # standard errors taken off the edge, before the charge for size
FEWEST_GROUPS = 8


class Evidence(NamedTuple):
    """What a fitness function is given. Outcomes are negated for `direction="down"`, so higher is better.

    Attributes:
        matches: The eligible rows that match.
        mean: Their mean outcome, after costs (equation 1).
        edge: That, less the mean outcome of all eligible rows.
        error: The standard error of the edge. In `PatternGP()` it also grows as the edge rests on fewer periods
            or series; `PatternGP.paper()` takes the rows as independent.
        reach: The share of the panel's stretches, each about two horizons of one series, that hold a match. Matches
            in one stretch mostly repeat each other. `PatternGP.paper()` gives what independent rows would reach.
        rows: The eligible rows.
        deviation: The standard deviation of their outcomes.
        size: The pattern's nodes.
    """

    matches: jax.Array
    mean: jax.Array
    edge: jax.Array
    error: jax.Array
    reach: jax.Array
    rows: jax.Array
    deviation: jax.Array
    size: jax.Array


Fitness = Callable[[Evidence], jax.Array]


def plain_evidence(data: Series, matches: jax.Array, total: jax.Array, size: jax.Array) -> Evidence:
    """Return the evidence of so many independent `matches`, whose centred outcomes sum to `total`."""
    rows, some = data.eligible.rows[:PERIODS].sum(), jnp.maximum(matches, 1)
    mean = total / some - data.cost
    edge = mean - data.eligible.outcomes[:PERIODS].sum() / jnp.maximum(rows, 1)
    error, reach = data.deviation / jnp.sqrt(some), -jnp.expm1(-matches / jnp.maximum(data.eligible.cells, 1))
    return Evidence(matches, mean + data.centre, edge, error, reach, rows, data.deviation, size)


def spread_evidence(data: Series, matched: Totals, size: jax.Array) -> Evidence:
    """Return one pattern's evidence from its totals in each period and each group of series.

    Each should bring its share of the edge. The error is how far they stray from that, so an edge that comes from
    one period or one series is never more than one error wide, however many rows it has.
    """
    plain = plain_evidence(data, matched.rows[:PERIODS].sum(), matched.outcomes[:PERIODS].sum(), size)
    rows, every = jnp.maximum(plain.rows, 1), data.eligible
    baseline = every.outcomes[:PERIODS].sum() / rows
    brought = (matched.outcomes - matched.rows * baseline) / jnp.maximum(plain.matches, 1)
    expected = (every.outcomes + every.rows * (plain.edge + data.cost - baseline)) / rows
    strays = jnp.square(brought - expected)
    by_series = jnp.where((every.rows[PERIODS:] > 0).sum() >= FEWEST_GROUPS, strays[PERIODS:].sum(), 0)
    error = jnp.maximum(plain.error, jnp.sqrt(jnp.maximum(strays[:PERIODS].sum(), by_series)))
    return plain._replace(error=error, reach=matched.cells / jnp.maximum(every.cells, 1))


def attractiveness(evidence: Evidence, min_matches: Whole, worst: jax.Array) -> jax.Array:
    """Equation 2: the mean outcome of a pattern that is frequent enough, and otherwise 0, or `worst` if lower."""
    return jnp.where(evidence.matches >= min_matches, evidence.mean, worst)


def cautious_edge(evidence: Evidence, alpha: Rate, min_matches: Whole) -> jax.Array:
    """Return the edge less a number of errors that grows with size, weighed by how widely the pattern matches.

    Where that is negative, patterns are ordered by how many errors they fall short. Too few matches cost dearly,
    but by degrees, so that the search can find its way back.
    """
    matches = jnp.maximum(evidence.matches, 1e-3)
    enough = jnp.where(matches >= min_matches, 1, 0.9 * matches / min_matches)
    surplus = (
        jnp.where(evidence.edge > 0, enough, 1) * evidence.edge - (CAUTION + alpha * evidence.size) * evidence.error
    )
    weight = (matches / jnp.maximum(evidence.rows, 1)) ** BREADTH * evidence.reach**REACH / evidence.deviation
    return jnp.where(surplus > 0, surplus * weight, 1e-3 * (surplus / evidence.error - 10 * (1 - enough)))
