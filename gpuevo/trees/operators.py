"""The crossover and mutation of `GDT()`. Each makes one child, and leaves its counts to the library."""

import jax
import jax.numpy as jnp

from gpuevo.bitmaps.counting import cover
from gpuevo.bitmaps.sampling import mixed_dipole, separating_test, shifted_test
from gpuevo.bitmaps.table import Table
from gpuevo.bitmaps.tally import errors, majority
from gpuevo.engine.random import categorical, is_one_of, uniforms
from gpuevo.trees.genome import LEAF, Genome, cut, graft, path, set_test, slots
from gpuevo.trees.refitting import refit

# How often each move is made.
MOVES = {
    "prune": 0.3,  # make a node a leaf
    "hoist": 1.0,  # put a child in its parent's place
    "shift": 1.0,  # move a threshold at random
    "nudge": 2.0,  # move a threshold to the best value nearby
    "refit": 1.5,  # give a node the best test for its two subtrees
    "split": 1.5,  # give a leaf its best test
    "slide": 1.5,  # shift a node, and nudge both children
    "retest": 1.5,  # give a node a random test, and refit both children
    "regrow": 2.0,  # give a node a random test, and the best single split on each side: this finds interactions
}
HIGH_REGROWTH = 0.3  # how often regrowing may replace more than one test


@jax.jit
def crossover(key: jax.Array, genome: Genome, other: Genome, table: Table) -> Genome:
    """Replace a subtree by one of `other`'s: as often as not, by the one at the same node."""
    draw = uniforms(key, 3)
    upper = slice(len(genome.tests) // 2)  # the slots that can hold a test
    # The root is chosen only in a single leaf: whole copies would soon leave one tree in every slot.
    node = categorical(next(draw), (genome.tests[upper] >= LEAF) & (slots(genome.tests)[upper] > 0))
    homologous = (next(draw) < 0.5) & (other.tests[node] >= 0)
    source = jnp.where(homologous, node, categorical(next(draw), other.tests[upper] >= 0))
    return genome._replace(tests=graft(genome.tests, node, other.tests, source))


@jax.jit
def mutation(key: jax.Array, genome: Genome, table: Table, *, screening: jax.Array) -> Genome:
    """Make one of the `MOVES`. `screening` is a uniform number that the population shares; see `best_test`."""
    draw = uniforms(key, 8)
    tests = genome.tests
    upper = slice(len(tests) // 2)
    wrong = errors(table, genome.counts[upper])
    inner = tests[upper] >= 0
    can_grow = (tests[upper] == LEAF) & (wrong > 0)
    grandparent = (tests[1::2] >= 0) | (tests[2::2] >= 0)

    possible: dict[str, jax.Array | bool] = {"split": can_grow.any(), "regrow": True}
    move = categorical(next(draw), jnp.stack([share * possible.get(name, inner[0]) for name, share in MOVES.items()]))

    def is_(*names: str) -> jax.Array:
        return is_one_of(move, list(MOVES), names)

    low = can_grow | inner & (~grandparent | (next(draw) < HIGH_REGROWTH))
    node = categorical(next(draw), jnp.where(is_("split"), can_grow * wrong, jnp.where(is_("regrow"), low, inner)))
    dipole = mixed_dipole(next(draw), table, cover(table.sample, path(tests, node)))
    uniform = next(draw)
    test = jnp.where(
        is_("shift", "slide"),
        shifted_test(uniform, table, jnp.maximum(tests[node], 0), boundaries=False),
        separating_test(uniform, table, dipole, boundaries=False),
    )
    child = jnp.where(is_("hoist"), graft(tests, node, tests, 2 * node + 1 + (uniform < 0.5)), tests)
    child = jnp.where(is_("prune", "regrow"), cut(tests, node), child)
    child = jnp.where(is_("shift", "slide", "retest", "regrow"), set_test(child, node, test), child)

    # Under `vmap` every child pays for two refits, so the moves differ only in where those are used.
    both = is_("slide", "retest", "regrow")
    targets = jnp.minimum(jnp.where(both, 2 * node + jnp.array([1, 2]), node), len(tests) - 1)
    found = jax.vmap(refit, (0, None, None, None, None, 0, None))(
        jnp.stack([next(draw), next(draw)]),
        screening,
        table,
        child,
        majority(table, genome.counts),
        targets,
        is_("nudge", "slide"),
    )
    child = jnp.where(both | is_("nudge", "refit", "split"), set_test(child, targets[0], found[0]), child)
    return genome._replace(tests=jnp.where(both, set_test(child, targets[1], found[1]), child))
