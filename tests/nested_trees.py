"""Trees as nested tuples, `(test, left, right)` or `None`: the plain form that arrays are compared with."""

import numpy as np

from gpuevo.trees import ABSENT, LEAF

DEPTH, SLOTS = 4, 31


def random_tree(rng, tests=99):
    def grow(depth):
        if depth == DEPTH or rng.random() < 0.15 * depth:
            return None
        return (int(rng.integers(1, tests)), grow(depth + 1), grow(depth + 1))

    return flat(grow(0))


def flat(tree, node=0, slots=None):
    """The heap of a nested tree, cut off at the last level."""
    slots = np.full(SLOTS, ABSENT, np.int32) if slots is None else slots
    slots[node] = LEAF if tree is None or node >= SLOTS // 2 else tree[0]
    if slots[node] >= 0:
        flat(tree[1], 2 * node + 1, slots)
        flat(tree[2], 2 * node + 2, slots)
    return slots


def nested(slots, node=0, replaced=None):
    if replaced and node in replaced:
        return replaced[node]
    return None if slots[node] < 0 else (slots[node], *(nested(slots, 2 * node + side, replaced) for side in (1, 2)))


def paths_of(tree, above=()):
    """The literals that lead to each leaf, from left to right."""
    if tree is None:
        return [above]
    return [path for side in (0, 1) for path in paths_of(tree[1 + side], (*above, 2 * int(tree[0]) + side))]


def listed_paths(leaves):
    """The same of `Leaves`, whose entries after the last leaf must be zeros."""
    paths, size = np.asarray(leaves.paths), int(leaves.size)
    assert not paths[size:].any()
    assert not np.asarray(leaves.counts)[size:].any()
    return [tuple(np.trim_zeros(path, "b").tolist()) for path in paths[:size]]
