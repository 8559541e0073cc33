"""The best test for one node, given the rest of its tree. It is found on the sample, and only proposed."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gpuevo.bitmaps.counting import cover
from gpuevo.bitmaps.packing import everywhere
from gpuevo.bitmaps.sampling import sample_bitmaps, two_classes
from gpuevo.bitmaps.splitting import SplitTarget, best_test
from gpuevo.bitmaps.table import Table, class_counts
from gpuevo.engine.random import expand_uniform
from gpuevo.trees.genome import level, max_depth, path

LOOKAHEAD = 3  # levels of tests read under each child; deeper subtrees are approximated by their majority class
BALANCED_SHARE = 0.3  # how often the two classes at a leaf are weighted to equal totals


def refit(
    uniform: jax.Array,
    screening: jax.Array,
    table: Table,
    tests: jax.Array,
    labels: jax.Array,
    node: jax.Array,
    nearby: jax.Array,
) -> jax.Array:
    """Return a good test for `node`; with `nearby`, one in the column of its present test.

    Over subtrees, whose slots predict `labels`, it sends each row to the side that gets it right. At a leaf,
    or over two leaves, it separates two of the classes there, either way round.
    """
    classes_draw, balance_draw, test_draw = expand_uniform(uniform, 3)
    sample = table.sample
    word_class = sample.word_class
    inside = cover(sample, path(tests, node))

    left, right = _correctly_predicted(table, tests, labels, node)
    children = tests[jnp.minimum(2 * node + jnp.array([1, 2]), len(tests) - 1)]
    over_subtrees = (children.max() >= 0) & (level(node) < max_depth(tests))

    weights = class_counts(inside, sample.block_class, table.classes) * table.sampled_class_weight
    first, second = two_classes(classes_draw, jnp.square(weights / table.total_weight))
    # Where one class swamps the other, no split lowers the errors. Weighing both alike finds one that helps.
    balanced = ~over_subtrees & ~nearby & (balance_draw < BALANCED_SHARE)
    class_weight = table.sampled_class_weight / jnp.where(
        balanced, jnp.maximum(weights, table.sampled_class_weight + 1e-30), 1
    )
    contrasted = (jnp.arange(table.classes) == first) | (jnp.arange(table.classes) == second)
    target = SplitTarget(
        rows=inside
        & jnp.where(over_subtrees, left ^ right, everywhere((word_class == first) | (word_class == second))),
        passing=jnp.where(over_subtrees, left, everywhere(word_class == first)),
        class_weight=jnp.where(over_subtrees | contrasted, class_weight, 0),
        either_way=~over_subtrees,
    )
    return best_test(test_draw, screening, table, lax.optimization_barrier(target), jnp.where(nearby, tests[node], -1))


def _correctly_predicted(table: Table, tests: jax.Array, labels: jax.Array, node: jax.Array) -> jax.Array:
    """Return the sampled rows that each of the two subtrees under `node` would get right, `(2, words)`."""
    levels = min(LOOKAHEAD, max_depth(tests) - 1) + 1
    nearby = np.arange(1, 2 ** (levels + 1) - 1)
    down = np.log2(nearby + 1).astype(int)
    nodes = jnp.minimum((node << down) + nearby, len(tests) - 1)
    tests, labels = tests[nodes, None], labels[nodes, None]
    right = None
    for depth in range(levels, 0, -1):
        here = slice(2**depth - 2, 2 ** (depth + 1) - 2)
        as_leaf = everywhere(table.sample.word_class == labels[here])
        if right is not None:
            passing = sample_bitmaps(table, jnp.maximum(tests[here, 0], 0))
            sides = right.reshape(2**depth, 2, -1)
            as_leaf = jnp.where(tests[here] >= 0, passing & sides[:, 0] | ~passing & sides[:, 1], as_leaf)
        right = as_leaf
    return as_leaf
