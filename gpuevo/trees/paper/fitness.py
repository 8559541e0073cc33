"""Counting, pruning and evaluating trees in heaps, by their errors."""

import jax
import jax.numpy as jnp

from gpuevo.bitmaps.counting import count
from gpuevo.bitmaps.table import Table
from gpuevo.bitmaps.tally import Tally, errors, majority, tally
from gpuevo.engine.fitness import rounded_product
from gpuevo.engine.settings import Rate, Whole
from gpuevo.trees.genome import ABSENT, LEAF, Genome, any_above, max_depth, on_level, path

ROUNDING = 4e-7  # a relative gain below this may be float32's doing


@jax.jit
def recount(table: Table, tests: jax.Array, parents: Genome | None = None) -> Genome:
    """Return a population, `(population, slots)`, with its counts.

    Given the `parents` that the trees were made from, only nodes at or under a changed test are counted
    (section 4.2). Only left children are counted at all: a right child has the rest of its parent's rows.
    """
    inner = tests.shape[1] // 2
    changed = tests[:, :inner] >= 0
    if parents is not None:
        differs = tests[:, :inner] != parents.tests[:, :inner]
        changed &= differs | jax.vmap(any_above)(differs)
    # Slot by slot rather than tree by tree, which puts short paths first.
    paths = jax.vmap(path, (0, None), 1)(tests, 2 * jnp.arange(inner) + 1)
    left = count(table, paths, changed.T).swapaxes(0, 1)
    if parents is not None:
        left = jnp.where(changed[..., None], left, parents.counts[:, 1::2])
    return jax.vmap(_with_right_children, (0, 0, None))(tests, left, table.class_rows)


def _with_right_children(tests: jax.Array, left: jax.Array, root: jax.Array) -> Genome:
    levels = [root[None]]
    for depth in range(max_depth(tests)):
        passing = left[on_level(depth)]
        levels.append(jnp.stack([passing, levels[-1] - passing], axis=1).reshape(-1, len(root)))
    return Genome(tests, jnp.where((tests != ABSENT)[:, None], jnp.concatenate(levels), 0))


def _cut_where(genome: Genome, cuts: jax.Array) -> Genome:
    tests = jnp.where(cuts & (genome.tests >= 0), LEAF, genome.tests)
    gone = any_above(tests < 0)
    return Genome(jnp.where(gone, ABSENT, tests), jnp.where(gone[:, None], 0, genome.counts))


def _splits_too_finely(genome: Genome, min_samples_leaf: Whole) -> jax.Array:
    rows = genome.counts.sum(axis=1)
    return jnp.pad(jnp.minimum(rows[1::2], rows[2::2]) < min_samples_leaf, (0, len(rows) // 2 + 1))


@jax.jit
def drop_small_leaves(genome: Genome, min_samples_leaf: Whole) -> Genome:
    """Make a leaf of every node that sends fewer than `min_samples_leaf` rows to one side."""
    return _cut_where(genome, _splits_too_finely(genome, min_samples_leaf))


@jax.jit
def prune(table: Table, genome: Genome, alpha: Rate, min_samples_leaf: Whole) -> Genome:
    """Return the pruning of one tree that is best by equation 1 and has no leaf that is too small."""
    as_leaf = errors(table, genome.counts)
    allowed = (genome.tests >= 0) & ~_splits_too_finely(genome, min_samples_leaf)
    price = 2 * alpha * table.total_weight
    cost = as_leaf[on_level(max_depth(genome.tests))]
    kept = [jnp.zeros(len(cost), bool)]
    for depth in reversed(range(max_depth(genome.tests))):
        here = on_level(depth)
        as_split = cost[0::2] + cost[1::2] + price
        kept.insert(0, allowed[here] & (as_split < as_leaf[here] * (1 - ROUNDING)))
        cost = jnp.where(kept[0], as_split, as_leaf[here])
    return _cut_where(genome, ~jnp.concatenate(kept))


@jax.jit
def tally_tree(table: Table, genome: Genome, labels: jax.Array | None = None) -> Tally:
    """Tally one tree, whose leaves predict `labels`, `(slots,)`, or else their majority."""
    leaves = jnp.where((genome.tests == LEAF)[:, None], genome.counts, 0)
    labels = majority(table, genome.counts) if labels is None else labels
    return tally(table, leaves, labels, (genome.tests != ABSENT).sum())


def penalized_accuracy(tallied: Tally, alpha: Rate) -> jax.Array:
    """Equation 1: accuracy, less `alpha` for each node after the first."""
    return tallied.accuracy - rounded_product(tallied.size - 1, alpha)
