"""The crossover and mutation of `Covering()`. Each makes one child, and leaves its counts to the library."""

import jax
import jax.numpy as jnp

from gpuevo.bitmaps.counting import cover
from gpuevo.bitmaps.packing import popcount
from gpuevo.bitmaps.sampling import kth_rows
from gpuevo.bitmaps.table import Table, class_counts
from gpuevo.bitmaps.tally import majority
from gpuevo.engine.pytrees import take, tree_where
from gpuevo.engine.random import categorical, expand_uniform, is_one_of, randint, uniforms
from gpuevo.engine.settings import Rate, Whole
from gpuevo.rules.fitness import default_counts
from gpuevo.rules.genome import Genome, conditions, length, splice
from gpuevo.rules.local_search import RuleContext, context_rows, hill_climb, rule_gain
from gpuevo.rules.seeding import KINDS, seed_rule

# How often each move is made.
MOVES = {
    "insert": 4.0,  # find a new rule for a random position
    "improve": 4.0,  # find a better rule for an old one's position, or remove it if none pays
    "remove": 0.4,  # remove a random rule
    "reorder": 0.5,  # move a rule to another position
    "default": 0.15,  # make the default the majority of the rows that reach it
}
CLIMBS = 4  # independent hill climbs, of which the best is offered
SEEDS = 8  # for each climb, which starts from the best of them
ROW_WEIGHT_STEPS = 256  # row weights are rounded to integers up to this
WHOLE_COPIES = 0.1  # of crossovers


@jax.jit
def crossover(key: jax.Array, genome: Genome, other: Genome, table: Table) -> Genome:
    """Take in one of `other`'s rules, at about its position there; now and then, its whole list.

    Whole lists pass only between lists of one default class, so that each default gets its chance.
    """
    draw = uniforms(key, 4)
    source, room = randint(next(draw), length(other)), len(genome.labels)
    position = jnp.where(next(draw) < 0.5, jnp.minimum(source, length(genome)), randint(next(draw), length(genome) + 1))
    child = splice(
        genome, room, jnp.where(length(other) > 0, position, room), other.literals[source], other.labels[source]
    )
    return tree_where((next(draw) < WHOLE_COPIES) & (other.default == genome.default), other, child)


@jax.jit
def mutation(
    key: jax.Array,
    genome: Genome,
    table: Table,
    *,
    screening: jax.Array,
    class_weight: jax.Array,
    price: Rate,
    error_penalty: jax.Array,
    max_conditions: Whole,
    min_support: Whole,
) -> Genome:
    """Make one of the `MOVES`.

    Rules are evaluated by `class_weight`, what a row of each class is worth, and `price`, what a condition
    costs. A row that a rule breaks counts `error_penalty` times. `screening` is a uniform number that the
    population shares; see `best_test`.
    """
    draw = uniforms(key, 5)
    rules, room = length(genome), len(genome.labels)
    possible: dict[str, jax.Array | bool] = {"insert": rules < room, "default": error_penalty <= 1}
    move = categorical(next(draw), jnp.stack([share * possible.get(name, rules > 0) for name, share in MOVES.items()]))

    def is_(*names: str) -> jax.Array:
        return is_one_of(move, list(MOVES), names)

    position = randint(next(draw), rules + is_("insert"))
    replacing = ~is_("insert")
    sizes = conditions(table, genome.literals)
    sampled_rows = popcount(table.sample.valid).sum()
    # Integer weights keep every sum exact, so that batching cannot change which rule wins.
    # A padded class is divided by 1: XLA joins this quotient with the next, and two tiny divisors would underflow.
    row_weight = class_weight * table.sampled_class_weight / jnp.where(table.class_weight > 0, table.class_weight, 1)
    unit = jnp.maximum(row_weight.max(), 1e-30) / ROW_WEIGHT_STEPS
    context = RuleContext(
        *context_rows(table, genome, position, replacing),
        class_weight=jnp.ceil(row_weight / unit - 0.01),
        price=jnp.round(price / unit),
        max_conditions=max_conditions - sizes.sum() + jnp.where(replacing, sizes[position], 0),
        min_rows=jnp.maximum(min_support * (sampled_rows / jnp.maximum(table.rows_in(table.class_rows), 1)) - 0.5, 1),
    )
    searches = jax.vmap(_search, (0, *[None] * 7))
    found = searches(
        expand_uniform(next(draw), CLIMBS), screening, table, context, genome, position, replacing, error_penalty
    )
    literals, label, gain = take(found, jnp.argmax(found[2]))

    literals, label = tree_where(
        is_("reorder"), (genome.literals[position], genome.labels[position]), (literals, label)
    )
    # A new rule that falls short by less than a condition's price is offered too; annealing may accept it.
    puts_in = is_("improve") & (gain > 0) | is_("insert") & (gain > -context.price)
    target = jnp.where(is_("reorder"), randint(next(draw), rules), jnp.where(puts_in, position, room))
    child = splice(genome, jnp.where(is_("improve", "remove", "reorder"), position, room), target, literals, label)
    return child._replace(
        default=jnp.where(is_("default"), majority(table, default_counts(table, genome)), genome.default)
    )


def _search(
    uniform: jax.Array,
    screening: jax.Array,
    table: Table,
    context: RuleContext,
    genome: Genome,
    position: jax.Array,
    replacing: jax.Array,
    error_penalty: jax.Array,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Return a rule for `context`, its class and its gain: the best of some random seeds, then hill climbing."""
    kind_draw, base_draw, label_draw, rows_draw, seeds_draw, climb_draw = expand_uniform(uniform, 6)
    sample = table.sample
    shares = jnp.array(list(KINDS.values()), jnp.float32)
    kind = categorical(kind_draw, jnp.where(replacing, shares[:, 1], shares[:, 0]))
    edits = is_one_of(kind, list(KINDS), ("generalise", "specialise", "shift", "same"))
    base = jnp.where(replacing, position, randint(base_draw, length(genome)))

    wrong = context.reaching & ~context.correct_later
    counts = class_counts(wrong, sample.block_class, table.classes)
    weights = sample.counts(wrong, table.classes) * context.class_weight
    inherits = (edits | is_one_of(kind, list(KINDS), ["recentre"])) & (genome.labels[base] >= 0)
    label = jnp.where(inherits, genome.labels[base], categorical(label_draw, weights))
    context = context._replace(
        class_weight=context.class_weight * jnp.where(jnp.arange(table.classes) == label, 1, error_penalty)
    )
    earlier = jnp.where(jnp.arange(table.classes) < label, counts, 0).sum()
    rows = kth_rows(wrong, earlier + randint(expand_uniform(rows_draw, SEEDS), counts[label]))

    seeds = jax.vmap(seed_rule, (0, None, None, None, 0))(
        expand_uniform(seeds_draw, SEEDS), kind, table, genome.literals[base], rows
    )
    found = jax.vmap(rule_gain, (None, None, 0, None, 0))(table, context, seeds, label, cover(sample, seeds))
    # A seed that does not pay yet is worth a climb if it fixes many rows, and breaks few.
    potential = jnp.where(found.gain > 0, found.gain, -(found.fixed + 4 * found.broken + 1) / jnp.square(found.fixed))
    seed, outcome = take((seeds, found), jnp.argmax(potential))
    literals, gain = hill_climb(climb_draw, screening, table, context, seed, label, outcome)
    return literals, label, gain
