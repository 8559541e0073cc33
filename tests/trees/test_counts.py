"""Edits, counts and pruning, against plain versions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nested_trees import SLOTS, flat, nested, random_tree
from samples import mixed_table

from gpuevo import trees
from gpuevo.tables.objectives import Misclassification
from gpuevo.trees import ABSENT, LEAF, genome
from gpuevo.trees.decoding import decode_heap
from gpuevo.trees.paper.fitness import penalized_accuracy, prune, recount, tally_tree
from gpuevo.trees.reference import count_by_routing

seeds = st.integers(0, 10_000)
recount, prune = jax.jit(recount), jax.jit(prune)


@given(seeds, st.booleans())
def test_edits_equal_those_of_nested_trees(seed, swap):
    rng = np.random.default_rng(seed)
    tree, donor = random_tree(rng), random_tree(rng)
    node, source = rng.choice(np.flatnonzero(tree != ABSENT)), rng.choice(np.flatnonzero(donor >= 0))
    test, left, right = nested(donor, source)
    branch = (test, right, left) if swap else (test, left, right)
    np.testing.assert_array_equal(genome.graft(tree, node, donor, source, swap), flat(nested(tree, 0, {node: branch})))
    np.testing.assert_array_equal(genome.cut(jnp.array(tree), node), flat(nested(tree, 0, {node: None})))
    retested = (500, *(nested(tree, node) or (0, None, None))[1:])
    np.testing.assert_array_equal(genome.set_test(tree, node, 500), flat(nested(tree, 0, {node: retested})))
    junk = rng.integers(-3, 9, SLOTS).astype(np.int32)
    np.testing.assert_array_equal(genome.repair(junk), flat(nested(np.where(np.arange(SLOTS) < 15, junk, LEAF))))


@pytest.mark.filterwarnings("ignore:column 'town' is read as categories")  # in a few rows, towns look like ids
@given(seeds, st.integers(5, 1000), st.integers(2, 4))
def test_whole_and_partial_counts_equal_routing_each_row(seed, rows, classes):
    rng = np.random.default_rng(seed)
    X, y = mixed_table(seed, rows, classes)
    data, schema = trees.prepare(X, y)
    before = np.stack([random_tree(rng, schema.first_tests[-1]) for _ in range(4)])
    nodes = [rng.choice(np.flatnonzero(tree != ABSENT)) for tree in before]
    after = np.stack([genome.graft(tree, node, before[0], 0) for tree, node in zip(before, nodes, strict=True)])
    parents = recount(data, before)
    for counted in (parents, recount(data, after, parents)):
        for tests, counts in zip(*jax.device_get(counted), strict=True):
            np.testing.assert_array_equal(counts[:, :classes], count_by_routing(tests, schema, X, y))
            assert not counts[:, classes:].any()
            reached = decode_heap(trees.Genome(tests, counts), schema, Misclassification()).apply(X)
            np.testing.assert_array_equal(np.bincount(reached, minlength=SLOTS), counts.sum(axis=1) * (tests == LEAF))


def test_unchanged_nodes_are_not_counted_again():
    data, _ = trees.prepare(*mixed_table())
    before = np.stack([flat((200, (100, None, None), (300, None, None)))] * 4)
    parents = recount(data, before)
    marked = parents._replace(counts=parents.counts.at[:, [3, 5], 0].add(1))
    after = recount(data, np.where(before == 300, 301, before), marked)
    assert after.counts[0, 3, 0] == marked.counts[0, 3, 0]
    assert after.counts[0, 5, 0] == recount(data, after.tests).counts[0, 5, 0]


def test_many_classes_and_rows_unlike_the_training_rows():
    X, _ = mixed_table(rows=3000)
    rng = np.random.default_rng(0)
    y = rng.integers(37, size=3000)
    _, schema = trees.prepare(X, y)
    strange = X.assign(real=X.real.where(y % 2 == 0), town=X.town.where(y % 3 > 0, "new"), ties=X.ties + 0.5)
    strange = strange.assign(gaps=X.gaps.where(y % 5 > 0, np.inf), flag=X.flag.astype(object).where(y % 7 > 0))
    data, _ = trees.prepare(strange[strange.columns[::-1]], y, schema=schema)
    firsts = schema.first_tests
    tests = np.stack([random_tree(rng) for _ in range(20)])
    columns = rng.choice([0, 1, 2, 3, 4, 5, 7], tests.shape)
    tests = np.where(tests >= 0, rng.integers(firsts[columns], firsts[columns + 1]), tests).astype(np.int32)
    for tree, counts in zip(tests, np.asarray(recount(data, tests).counts), strict=True):
        np.testing.assert_array_equal(counts[:, :37], count_by_routing(tree, schema, strange, y))


@given(seeds, st.sampled_from([0.0, 0.002, 0.02]), st.sampled_from([1, 20]))
def test_pruning_finds_the_best_of_all_prunings(seed, alpha, smallest):
    weights = np.array([1, 2.5, 0.5, 0])
    data, schema = trees.prepare(*mixed_table(seed), class_weight={"class 1": 2.5, "class 2": 0.5})
    rng = np.random.default_rng(seed)
    counted = jax.tree.map(
        lambda leaf: leaf[0], recount(data, np.stack([random_tree(rng, schema.first_tests[-1])] * 4))
    )
    tests, counts = jax.device_get(counted)

    def prunings(node):
        """The fitness that each pruning of a subtree adds."""
        yield (counts[node] * weights).max() / (counts[0] @ weights) - alpha
        if tests[node] >= 0 and counts[2 * node + 1 : 2 * node + 3].sum(axis=1).min() >= smallest:
            yield from (a + b - alpha for a in prunings(2 * node + 1) for b in prunings(2 * node + 2))

    pruned = prune(data, counted, alpha, smallest)
    assert penalized_accuracy(tally_tree(data, pruned), alpha) == pytest.approx(max(prunings(0)) + alpha, abs=1e-6)
    assert pruned.counts.sum(axis=1)[pruned.tests == LEAF].min() >= smallest
