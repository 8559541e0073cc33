"""Hill climbing to the best rule for one position in a list. It runs on the sample, and only proposes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from gpuevo.bitmaps.counting import cover
from gpuevo.bitmaps.ordered import GROUP, first_matches, fold_covers
from gpuevo.bitmaps.packing import everywhere, popcount
from gpuevo.bitmaps.sampling import sample_bitmaps
from gpuevo.bitmaps.splitting import SplitTarget, best_test
from gpuevo.bitmaps.table import Table
from gpuevo.engine.fitness import rounded_product
from gpuevo.engine.fusion import fused_sum
from gpuevo.engine.pytrees import tree_where
from gpuevo.engine.random import categorical, expand_uniform
from gpuevo.rules.genome import Genome, conditions, length

STEPS = 4  # of one climb
ADDING_SHARE = 0.35  # how often a rule that already pays is offered one more test
NEARBY_SHARE = 0.6  # how often a test is replaced from its own column
SECOND_BOUND = 0.25  # of a condition's price: free second bounds would fit noise


class RuleContext(NamedTuple):
    """A position in a list: the rows that a rule there would see, and the limits and costs that it is under."""

    reaching: jax.Array  # (words,): sampled rows that no earlier rule takes
    correct_later: jax.Array  # (words,): those of them that the later rules and the default get right
    class_weight: jax.Array  # (classes,): the weight of a sampled row, as an integer
    price: jax.Array  # of a condition
    max_conditions: jax.Array
    min_rows: jax.Array  # of the sample


class RuleGain(NamedTuple):
    """The weight of the rows that a rule would fix and would break, and its net gain after its cost."""

    fixed: jax.Array
    broken: jax.Array
    gain: jax.Array


def context_rows(
    table: Table, genome: Genome, position: jax.Array, replacing: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Return `reaching` and `correct_later` for a rule put in at `position`, before or `replacing` the one there."""
    sample = table.sample
    word_class = sample.word_class

    def visit(carry: tuple[jax.Array, ...], first: jax.Array, covers: jax.Array) -> tuple[jax.Array, ...]:
        left, earlier, right = carry
        positions = (first + jnp.arange(GROUP))[:, None]
        taken, left = first_matches(left, jnp.where(replacing & (positions == position), 0, covers))
        correct = word_class == lax.dynamic_slice_in_dim(genome.labels, first, GROUP)[:, None]
        # The rows taken are disjoint, so their sum is their union.
        earlier += jnp.where(positions < position, taken, 0).sum(axis=0, dtype=jnp.uint32)
        return left, earlier, right + jnp.where(correct, taken, 0).sum(axis=0, dtype=jnp.uint32)

    nothing = jnp.zeros_like(sample.valid)
    start: tuple[jax.Array, ...] = sample.valid, nothing, nothing
    left, earlier, right = fold_covers(sample, genome.literals, length(genome), visit, start)
    return sample.valid & ~earlier, (right | left & everywhere(word_class == genome.default)) & ~earlier


def affected_rows(table: Table, context: RuleContext, label: jax.Array) -> jax.Array:
    """Return the sampled rows that a rule for `label` would fix or break by taking them."""
    return context.reaching & (everywhere(table.sample.word_class == label) ^ context.correct_later)


def rule_gain(
    table: Table, context: RuleContext, literals: jax.Array, label: jax.Array, covered: jax.Array
) -> RuleGain:
    """Evaluate one rule, which covers the sampled rows `covered`. It has no gain if it breaks a limit."""
    sample = table.sample
    counts = sample.counts(covered & affected_rows(table, context, label), table.classes)
    own = jnp.arange(table.classes) == label
    fixed, broken = (jnp.where(side, counts * context.class_weight, 0).sum() for side in (own, ~own))
    used = conditions(table, literals)
    cost = context.price * (used + SECOND_BOUND * ((literals > 0).sum() - used))
    support = fused_sum(popcount(covered & context.reaching))
    allowed = (used > 0) & (used <= context.max_conditions) & (support >= context.min_rows)
    return RuleGain(fixed, broken, jnp.where(allowed, fixed - broken - cost, -jnp.inf))


def hill_climb(
    uniform: jax.Array,
    screening: jax.Array,
    table: Table,
    context: RuleContext,
    literals: jax.Array,
    label: jax.Array,
    start: RuleGain,
) -> tuple[jax.Array, jax.Array]:
    """Return the best rule met in a few steps from `literals`, and its gain.

    A step takes one slot and gives it its best test, or empties it: it specialises, shifts or generalises.
    While the rule still breaks more rows than it fixes, steps add the test that best separates the two kinds of row.
    """
    sample = table.sample
    affected, own_rows = affected_rows(table, context, label), everywhere(sample.word_class == label)
    own_class, slots = jnp.arange(table.classes) == label, jnp.arange(len(literals))

    def step(carry: tuple, uniforms: tuple) -> tuple[tuple, None]:
        (literals, now, best), (own_draw, shared_draw) = carry, uniforms
        slot_draw, adding_draw, test_draw, nearby_draw = expand_uniform(own_draw, 4)
        used = literals > 0
        growing = (now.fixed <= now.broken) & ~used.all()
        adding = (growing | (adding_draw < ADDING_SHARE) | ~used.any()) & ~used.all()
        slot = categorical(slot_draw, jnp.where(adding, ~used, used))
        others = cover(sample, jnp.where(slots == slot, 0, literals))
        tilt = jnp.where(growing & own_class, now.broken / jnp.maximum(now.fixed, 1), 1)
        target = lax.optimization_barrier(
            SplitTarget(affected & others, own_rows, context.class_weight * tilt, jnp.bool_(True))
        )
        near = jnp.where(used[slot] & (nearby_draw < NEARBY_SHARE), literals[slot] >> 1, -1)
        test = best_test(test_draw, shared_draw, table, target, near)

        passing = sample_bitmaps(table, test)
        options = jnp.where(slots == slot, jnp.stack([2 * test, 2 * test + 1, 0])[:, None], literals)
        covers = jnp.stack([others & passing, others & ~passing, others])
        found = jax.vmap(rule_gain, (None, None, 0, None, 0))(table, context, options, label, covers)
        chosen = jnp.argmax(
            jnp.where(
                growing,
                rounded_product(found.fixed, jnp.maximum(now.broken, 1))
                - rounded_product(found.broken, jnp.maximum(now.fixed, 1)),
                found.gain,
            )
        )
        option, outcome = jax.tree.map(lambda leaf: leaf[chosen], (options, found))
        literals, now = tree_where(growing | (outcome.gain >= now.gain), (option, outcome), (literals, now))
        return (literals, now, tree_where(now.gain >= best[1], (literals, now.gain), best)), None

    # Kept apart, so that `vmap` leaves the screening shared.
    uniforms = expand_uniform(uniform, STEPS), expand_uniform(screening, STEPS)
    return lax.scan(step, (literals, start, (literals, start.gain)), uniforms)[0][2]
