"""The two edits that change a tree's shape: growing a subtree afresh, and rebuilding one from parts of a tree."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from gpuevo.bitmaps.counting import count, cover
from gpuevo.bitmaps.losses import FORBIDDEN
from gpuevo.engine.random import expand_uniform
from gpuevo.trees import leaves
from gpuevo.trees.genome import LEAF, Genome, any_above, level, on_level, path
from gpuevo.trees.leaves import Leaves, depth_of, span, under
from gpuevo.trees.proposals import Context, best_split, split_price

GROWN_LEVELS = 3  # at most, in one regrowth
THINNED_SHARE = 0.3  # of the splits below a regrown node, which see only half of the columns


class Parts(NamedTuple):
    """A new subtree: `test` over the donor's subtrees at `left` and `right`; or if `test` is 0, `left` alone."""

    test: jax.Array
    left: jax.Array
    right: jax.Array


def shifted_paths(node: jax.Array, paths: jax.Array, skipped: jax.Array, width: int) -> jax.Array:
    """Return `paths` without their first `skipped` literals, and with `node` before them, `width` long."""
    positions = jnp.arange(width)
    tails = jnp.take(paths, positions - depth_of(node) + skipped, axis=1, mode="fill", fill_value=0)
    return jnp.where(positions < depth_of(node), jnp.pad(node, (0, width - len(node))), tails)


def regrow(
    uniform: jax.Array,
    context: Context,
    tree: Leaves,
    node: jax.Array,
    levels: jax.Array,
    share: jax.Array,
    price: jax.Array,
) -> Leaves:
    """Replace the subtree at `node` by a greedy one of at most so many `levels`, pruned optimally for `price`.

    Its first test is from a `share` of the columns; see `best_split`.
    """
    table, depth, slots = context.table, len(node), 2 ** (GROWN_LEVELS + 1) - 1
    rows, bottom = cover(table.sample, node), jnp.minimum(levels, depth - depth_of(node))
    draws = expand_uniform(uniform, slots + 1).reshape(2, -1)

    def split(slot: jax.Array, grown: Genome) -> Genome:
        own = rows & cover(table.sample, path(grown.tests, slot))
        columns = jnp.where(slot == 0, share, jnp.where(draws[0, slot] < THINNED_SHARE, 0.5, 1.0))
        counts = grown.counts[slot]
        test, left = best_split(draws[1, slot], context, own, counts, columns, level(slot) + 1 == bottom, price)
        return Genome(
            grown.tests.at[slot].set(jnp.where((test > 0) & (level(slot) < bottom), test, LEAF)),
            lax.dynamic_update_slice_in_dim(grown.counts, jnp.stack([left, counts - left]), 2 * slot + 1, axis=0),
        )

    root = jnp.zeros((slots, table.classes), jnp.int32).at[0].set(table.sample_counts(rows))
    grown = lax.fori_loop(0, (1 << levels) - 1, split, Genome(jnp.full(slots, LEAF, jnp.int32), root))
    subtree = leaves.from_heap(_pruned(context, grown, price), 2**GROWN_LEVELS)
    subtree = subtree._replace(
        paths=shifted_paths(node, subtree.paths, jnp.int32(0), depth), stale=subtree.used & (table.sampled is not None)
    )
    return leaves.spliced(tree, node, subtree)


def _pruned(context: Context, genome: Genome, price: jax.Array) -> Genome:
    """Return the best pruning of a small heap, if a split costs `price`."""
    as_leaf = context.losses.of(genome.counts).astype(jnp.float32)
    prices = split_price(context.table, jnp.maximum(genome.tests, 0), price) + context.losses.tolerance(as_leaf)
    cost, kept = as_leaf[on_level(GROWN_LEVELS)], [jnp.zeros(2**GROWN_LEVELS, bool)]
    for here in map(on_level, reversed(range(GROWN_LEVELS))):
        as_split = cost[0::2] + cost[1::2] + prices[here]
        kept.insert(0, (genome.tests[here] >= 0) & (as_split < as_leaf[here]))
        cost = jnp.where(kept[0], as_split, as_leaf[here])
    tests = jnp.where(jnp.concatenate(kept), genome.tests, LEAF)
    return genome._replace(tests=jnp.where(any_above(tests < 0), leaves.ABSENT, tests))


def rebuild(context: Context, tree: Leaves, node: jax.Array, donor: Leaves, parts: Parts, tiny: jax.Array) -> Leaves:
    """Put `parts` of `donor` at `node`, less the tests that no longer part rows.

    A leaf also goes if it keeps at most the share `tiny` of the rows that it had in the donor, or too few for a leaf.
    """
    table, (room, depth) = context.table, tree.paths.shape

    def side(source: jax.Array, turn: int) -> Leaves:
        first, size = span(under(donor, source))
        part = leaves.gathered(donor, first + jnp.arange(room), jnp.where(turn > (parts.test > 0), 0, size))
        top = leaves.child(jnp.pad(node, (0, 1)), jnp.where(parts.test > 0, 2 * parts.test + turn, 0))
        # What lies more than a level too deep is cut off at once. Below, one level may yet be freed.
        paths = shifted_paths(top, part.paths, depth_of(source), depth + 1)
        fitting = jnp.arange(depth) - depth_of(source) + depth_of(top) <= depth
        return part._replace(paths=paths, stale=part.used & (fitting | (part.paths & 1 == 0)).all(axis=1))

    sides = side(parts.left, 0), side(parts.right, 1)
    paths, before, wanted = (jnp.concatenate(pair) for pair in zip(sides[0][:3], sides[1][:3], strict=True))
    counts = table.from_sample(count(table.estimate(), paths, wanted, table.expected_conjunctions))
    rows = table.rows_in(counts)
    kept = (rows >= context.min_samples_leaf) & (rows > tiny * table.rows_in(before))
    kept &= context.losses.of(counts) < FORBIDDEN
    inexact = (table.sampled is not None) | (wanted & ~kept & (rows > 0)).any()
    subtree = Leaves(paths, counts, wanted & inexact, jnp.int32(2 * room))
    subtree = leaves.without_leaves(subtree, kept & wanted, depth_of(node), room)
    rebuilt = leaves.spliced(tree, node, leaves.truncated(subtree, depth, room))
    return jax.tree.map(
        lambda new, old: jnp.where((subtree.size > 0) & (subtree.size <= room) & (rebuilt.size <= room), new, old),
        rebuilt,
        tree,
    )
