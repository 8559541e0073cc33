"""The best rule for one place in a list, given the other rules. It is found on the sample, and only proposed."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from gpuevo.bitmaps.counting import cover
from gpuevo.bitmaps.ordered import GROUP, first_matches, fold_covers
from gpuevo.bitmaps.packing import everywhere
from gpuevo.bitmaps.sampling import sample_bitmaps
from gpuevo.bitmaps.splitting import Goal, best_test
from gpuevo.bitmaps.table import Table, class_counts
from gpuevo.engine.fitness import rounded_product
from gpuevo.engine.pytrees import tree_where
from gpuevo.engine.random import categorical, expand_uniform
from gpuevo.rules.genome import Genome, conditions, length

STEPS = 4
SECOND_BOUND = 0.25  # of a condition's price: free second bounds would fit noise


class Place(NamedTuple):
    """A place in a list, and what a rule there must do to be worth having."""

    reaching: jax.Array  # (words,): sampled rows that no earlier rule takes
    right_later: jax.Array  # (words,): those of them that the later rules and the default get right
    class_weight: jax.Array  # (classes,): what a sampled row is worth, in whole units
    price: jax.Array  # of a condition
    most_conditions: jax.Array
    fewest_rows: jax.Array  # of the sample


class Appraisal(NamedTuple):
    """The weight of the rows that a rule would put right and put wrong, and what it adds after its cost."""

    won: jax.Array
    lost: jax.Array
    gain: jax.Array


def surroundings(table: Table, genome: Genome, place: jax.Array, replacing: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return `reaching` and `right_later` for a rule put in at `place`, before or `replacing` the one there."""
    sample = table.sample
    word_class = sample.word_class

    def visit(carry: tuple[jax.Array, ...], first: jax.Array, covers: jax.Array) -> tuple[jax.Array, ...]:
        left, earlier, right = carry
        places = (first + jnp.arange(GROUP))[:, None]
        taken, left = first_matches(left, jnp.where(replacing & (places == place), 0, covers))
        correct = word_class == lax.dynamic_slice_in_dim(genome.labels, first, GROUP)[:, None]
        # The rows taken are disjoint, so their sum is their union.
        earlier += jnp.where(places < place, taken, 0).sum(axis=0, dtype=jnp.uint32)
        return left, earlier, right + jnp.where(correct, taken, 0).sum(axis=0, dtype=jnp.uint32)

    nothing = jnp.zeros_like(sample.valid)
    start: tuple[jax.Array, ...] = sample.valid, nothing, nothing
    left, earlier, right = fold_covers(sample, genome.literals, length(genome), visit, start)
    return sample.valid & ~earlier, (right | left & everywhere(word_class == genome.default)) & ~earlier


def at_stake(table: Table, place: Place, label: jax.Array) -> jax.Array:
    """Return the sampled rows that a rule for `label` would put right or put wrong by taking them."""
    return place.reaching & (everywhere(table.sample.word_class == label) ^ place.right_later)


def appraise(table: Table, place: Place, literals: jax.Array, label: jax.Array, covered: jax.Array) -> Appraisal:
    """Appraise one rule, which covers the sampled rows `covered`. It has no gain if it breaks a limit."""
    sample = table.sample
    counts = class_counts(covered & at_stake(table, place, label), sample.block_class, table.classes)
    own = jnp.arange(table.classes) == label
    won, lost = (jnp.where(side, counts * place.class_weight, 0).sum() for side in (own, ~own))
    used = conditions(table, literals)
    cost = place.price * (used + SECOND_BOUND * ((literals > 0).sum() - used))
    support = lax.population_count(covered & place.reaching).sum()
    allowed = (used > 0) & (used <= place.most_conditions) & (support >= place.fewest_rows)
    return Appraisal(won, lost, jnp.where(allowed, won - lost - cost, -jnp.inf))


def climb(
    uniform: jax.Array,
    survey: jax.Array,
    table: Table,
    place: Place,
    literals: jax.Array,
    label: jax.Array,
    start: Appraisal,
) -> tuple[jax.Array, jax.Array]:
    """Return the best rule met in a few steps from `literals`, and its gain.

    A step takes one slot and gives it its best test, or empties it: it specialises, shifts or generalises.
    While the rule still loses more than it wins, steps add the test that best parts the two kinds of row.
    """
    sample = table.sample
    stake, own_rows = at_stake(table, place, label), everywhere(sample.word_class == label)
    own_class, slots = jnp.arange(table.classes) == label, jnp.arange(len(literals))

    def step(carry: tuple, uniforms: tuple) -> tuple[tuple, None]:
        literals, now, best = carry
        drawn = expand_uniform(uniforms[0], 4)
        used = literals > 0
        growing = (now.won <= now.lost) & ~used.all()
        slot = categorical(drawn[0], jnp.where((growing | (drawn[1] < 0.35) | ~used.any()) & ~used.all(), ~used, used))
        others = cover(sample, jnp.where(slots == slot, 0, literals))
        tilt = jnp.where(growing & own_class, now.lost / jnp.maximum(now.won, 1), 1)
        goal = lax.optimization_barrier(Goal(stake & others, own_rows, place.class_weight * tilt, jnp.bool_(True)))
        test = best_test(
            drawn[2], uniforms[1], table, goal, jnp.where(used[slot] & (drawn[3] < 0.6), literals[slot] >> 1, -1)
        )

        passing = sample_bitmaps(table, test)
        options = jnp.where(slots == slot, jnp.stack([2 * test, 2 * test + 1, 0])[:, None], literals)
        covers = jnp.stack([others & passing, others & ~passing, others])
        found = jax.vmap(appraise, (None, None, 0, None, 0))(table, place, options, label, covers)
        chosen = jnp.argmax(
            jnp.where(
                growing,
                rounded_product(found.won, jnp.maximum(now.lost, 1))
                - rounded_product(found.lost, jnp.maximum(now.won, 1)),
                found.gain,
            )
        )
        option, appraisal = jax.tree.map(lambda leaf: leaf[chosen], (options, found))
        literals, now = tree_where(growing | (appraisal.gain >= now.gain), (option, appraisal), (literals, now))
        return (literals, now, tree_where(now.gain >= best[1], (literals, now.gain), best)), None

    uniforms = (
        expand_uniform(uniform, STEPS),
        expand_uniform(survey, STEPS),
    )  # kept apart, so that `vmap` leaves the survey shared
    return lax.scan(step, (literals, start, (literals, start.gain)), uniforms)[0][2]
