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
from gpuevo.rules.fitness import undecided
from gpuevo.rules.genome import Genome, conditions, length, splice
from gpuevo.rules.local_search import Place, appraise, climb, surroundings
from gpuevo.rules.seeding import KINDS, sketch

# How often each move is made.
MOVES = {
    "insert": 4.0,  # find a new rule for a random place
    "improve": 4.0,  # find a better rule for an old one's place, or remove it if none pays
    "remove": 0.4,  # remove a rule unseen
    "reorder": 0.5,  # move a rule to another place
    "default": 0.15,  # make the default the majority of the rows that reach it
}
CLIMBS = 4
DRAFTS = 8  # for each climb, which starts from the best of them
WORTH_STEPS = 256
WHOLE_COPIES = 0.1  # of crossovers


@jax.jit
def crossover(key: jax.Array, genome: Genome, other: Genome, table: Table) -> Genome:
    """Take in one of `other`'s rules, at about its place there; now and then, its whole list.

    Whole lists pass only between lists of one default class, so that each default gets its chance.
    """
    draw = uniforms(key, 4)
    source, room = randint(next(draw), length(other)), len(genome.labels)
    place = jnp.where(next(draw) < 0.5, jnp.minimum(source, length(genome)), randint(next(draw), length(genome) + 1))
    child = splice(
        genome, room, jnp.where(length(other) > 0, place, room), other.literals[source], other.labels[source]
    )
    return tree_where((next(draw) < WHOLE_COPIES) & (other.default == genome.default), other, child)


@jax.jit
def mutation(
    key: jax.Array,
    genome: Genome,
    table: Table,
    *,
    survey: jax.Array,
    class_weight: jax.Array,
    price: Rate,
    caution: jax.Array,
    max_conditions: Whole,
    min_support: Whole,
) -> Genome:
    """Make one of the `MOVES`.

    Rules are appraised by `class_weight`, what a row of each class is worth, and `price`, what a condition
    costs. A row put wrong counts `caution` times. `survey` is a uniform number that the population shares; see
    `best_test`.
    """
    draw = uniforms(key, 5)
    rules, room = length(genome), len(genome.labels)
    possible: dict[str, jax.Array | bool] = {"insert": rules < room, "default": caution <= 1}
    move = categorical(next(draw), jnp.stack([share * possible.get(name, rules > 0) for name, share in MOVES.items()]))

    def is_(*names: str) -> jax.Array:
        return is_one_of(move, list(MOVES), names)

    position = randint(next(draw), rules + is_("insert"))
    replacing = ~is_("insert")
    sizes = conditions(table, genome.literals)
    sampled_rows = popcount(table.sample.valid).sum()
    # Whole units keep every sum exact, so that batching cannot change which rule wins.
    worth = class_weight * table.sample_weight / jnp.maximum(table.class_weight, 1e-30)
    unit = jnp.maximum(worth.max(), 1e-30) / WORTH_STEPS
    place = Place(
        *surroundings(table, genome, position, replacing),
        class_weight=jnp.ceil(worth / unit - 0.01),
        price=jnp.round(price / unit),
        most_conditions=max_conditions - sizes.sum() + jnp.where(replacing, sizes[position], 0),
        fewest_rows=jnp.maximum(min_support * (sampled_rows / jnp.maximum(table.class_rows.sum(), 1)) - 0.5, 1),
    )
    searches = jax.vmap(_search, (0, *[None] * 7))
    found = searches(expand_uniform(next(draw), CLIMBS), survey, table, place, genome, position, replacing, caution)
    literals, label, gain = take(found, jnp.argmax(found[2]))

    literals, label = tree_where(
        is_("reorder"), (genome.literals[position], genome.labels[position]), (literals, label)
    )
    # A new rule that falls short by less than a condition's price is offered too; the heat may let it in.
    puts_in = is_("improve") & (gain > 0) | is_("insert") & (gain > -place.price)
    target = jnp.where(is_("reorder"), randint(next(draw), rules), jnp.where(puts_in, position, room))
    child = splice(genome, jnp.where(is_("improve", "remove", "reorder"), position, room), target, literals, label)
    return child._replace(default=jnp.where(is_("default"), majority(table, undecided(table, genome)), genome.default))


def _search(
    uniform: jax.Array,
    survey: jax.Array,
    table: Table,
    place: Place,
    genome: Genome,
    position: jax.Array,
    replacing: jax.Array,
    caution: jax.Array,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Return a rule for `place`, its class and its gain: the best of some drafts, then local search."""
    drawn = expand_uniform(uniform, 7)
    sample = table.sample
    shares = jnp.array(list(KINDS.values()), jnp.float32)
    kind = categorical(drawn[0], jnp.where(replacing, shares[:, 1], shares[:, 0]))
    edits = is_one_of(kind, list(KINDS), ("generalise", "specialise", "shift", "same"))
    base = jnp.where(replacing, position, randint(drawn[1], length(genome)))

    wrong = place.reaching & ~place.right_later
    counts = class_counts(wrong, sample.block_class, table.classes)
    inherits = (edits | is_one_of(kind, list(KINDS), ["recentre"])) & (genome.labels[base] >= 0)
    label = jnp.where(inherits, genome.labels[base], categorical(drawn[2], counts * place.class_weight))
    place = place._replace(class_weight=place.class_weight * jnp.where(jnp.arange(table.classes) == label, 1, caution))
    earlier = jnp.where(jnp.arange(table.classes) < label, counts, 0).sum()
    rows = kth_rows(wrong, earlier + randint(expand_uniform(drawn[3], DRAFTS), counts[label]))

    drafts = jax.vmap(sketch, (0, None, None, None, 0))(
        expand_uniform(drawn[4], DRAFTS), kind, table, genome.literals[base], rows
    )
    found = jax.vmap(appraise, (None, None, 0, None, 0))(table, place, drafts, label, cover(sample, drafts))
    # A draft that does not pay yet is worth a climb if it wins much, and loses little.
    promise = jnp.where(found.gain > 0, found.gain, -(found.won + 4 * found.lost + 1) / jnp.square(found.won))
    draft, appraisal = take((drafts, found), jnp.argmax(promise))
    literals, gain = climb(drawn[5], survey, table, place, draft, label, appraisal)
    return literals, label, gain
