"""Proposals that are fitted on the sample: a new condition, and better constants. All rows then judge them."""

import jax
import jax.numpy as jnp
from jax import lax

from gpuevo.engine.pytrees import take
from gpuevo.engine.random import expand_uniform, uniforms
from gpuevo.patterns import operators
from gpuevo.patterns.device.series import PERIODS, Series
from gpuevo.patterns.device.typed import on_sample
from gpuevo.patterns.evidence import Evidence, Fitness, plain_evidence
from gpuevo.patterns.genome import ABSENT, Genome, nodes

CANDIDATES, CUTS = 8, 6
TUNING_STEPS = 6
LEARNING_RATE = 0.12  # at first, in standard deviations of a condition's left side
SOFTNESS = 0.15  # the width of the smoothed step, in the same


def _estimate(data: Series, matches: jax.Array, total: jax.Array, size: jax.Array) -> Evidence:
    """Return what all rows would show, going by so many sampled `matches` and their `total` excess."""
    rows = data.eligible.rows[:PERIODS].sum()
    stands_for = rows / jnp.maximum((~jnp.isnan(data.sample.outcome)).sum(), 1)
    baseline = data.eligible.outcomes[:PERIODS].sum() / jnp.maximum(rows, 1)
    evidence = plain_evidence(data, matches * stands_for, (total + matches * baseline) * stands_for, size)
    return evidence._replace(error=data.deviation / jnp.sqrt(jnp.maximum(matches, 1)))


def _excess(data: Series) -> jax.Array:
    return jnp.nan_to_num(data.sample.outcome - jnp.nanmean(data.sample.outcome))


def grow(key: jax.Array, genome: Genome, data: Series, fitness: Fitness) -> Genome:
    """Add, or put in place of one, the best of several random conditions, each at its best cut."""
    draw = uniforms(key, 3)
    rest, slot, clause = operators.room_for_one(next(draw), genome, next(draw) < 0.35)
    matched = jnp.where(rest.used.any(), on_sample(data, rest), ~jnp.isnan(data.sample.outcome))
    weights = jnp.stack([matched, matched * _excess(data)], axis=1)

    def candidate(uniform: jax.Array) -> tuple[Genome, jax.Array]:
        drawn = expand_uniform(uniform, 3)
        condition = operators.readable(operators.random_condition(drawn[0], data), drawn[1], data)
        ordered, values = operators.glance(condition, data), operators.sampled_values(condition, data)
        shares = (1 - jnp.cos(jnp.pi * (jnp.arange(CUTS) + 0.25 + drawn[2] / 2) / CUTS)) / 2  # closer in the tails
        cuts = operators.rounded(operators.quantile(ordered, shares), operators.scale(ordered))
        passing = jnp.concatenate([values < cuts[:, None], values > cuts[:, None]])
        matches, total = jnp.dot(passing.astype(jnp.float32), weights, precision="highest").T
        size = nodes(rest) + 2 * (condition.column != ABSENT).sum() + 2
        scores = jax.vmap(lambda count, excess: fitness(_estimate(data, count, excess, size)))(matches, total)
        best = scores.argmax()
        return condition._replace(above=best >= CUTS, constant=cuts[best % CUTS], clause=clause), scores[best]

    conditions, scores = jax.vmap(candidate)(expand_uniform(next(draw), CANDIDATES))
    return operators.put(rest, slot, take(conditions, scores.argmax()))


def tune(genome: Genome, data: Series, fitness: Fitness) -> Genome:
    """Move all the constants at once, by Adam, up the fitness of a match in which each comparison is a soft step."""
    import optax  # it takes half a second, which predicting should not wait for

    scales = jax.vmap(lambda condition: operators.scale(operators.glance(condition, data)))(genome)
    values = jax.vmap(operators.sampled_values, (0, None))(genome, data)
    known = ~(jnp.isnan(values) & genome.used[:, None]).any(axis=0) & ~jnp.isnan(data.sample.outcome)
    signs, excess = jnp.where(genome.above, 1, -1), _excess(data)
    margins = jnp.clip(jnp.nan_to_num((values - genome.constant[:, None]) / scales[:, None]), -1e3, 1e3)
    together = genome.used & (genome.clause == genome.clause[:, None])
    leads = genome.used & ~(together & jnp.tri(len(signs), k=-1, dtype=bool)).any(axis=1)

    def loss(shifts: jax.Array) -> jax.Array:
        slope = (margins - shifts[:, None]) * (signs / SOFTNESS)[:, None]
        failing = 0.5 - 0.5 * slope * lax.rsqrt(1 + slope * slope)
        matched = known.astype(jnp.float32)
        for slot, lead in enumerate(leads):
            none = failing[slot]
            for other in range(slot + 1, len(leads)):
                none = none * jnp.where(together[slot, other], failing[other], 1)
            matched = matched * jnp.where(lead, 1 - none, 1)
        return -fitness(_estimate(data, matched.sum(), (matched * excess).sum(), nodes(genome)))

    adam = optax.adam(optax.linear_schedule(LEARNING_RATE, 0, TUNING_STEPS), b1=0.5, eps=1e-20)

    def descend(_: int, carry: tuple[jax.Array, optax.OptState]) -> tuple[jax.Array, optax.OptState]:
        updates, memory = adam.update(jnp.nan_to_num(jax.grad(loss)(carry[0])), carry[1])
        return carry[0] + updates, memory

    start = jnp.zeros(len(signs))
    shifts, _ = lax.fori_loop(0, TUNING_STEPS, descend, (start, adam.init(start)))
    return genome._replace(constant=operators.rounded(genome.constant + shifts * scales, scales))
