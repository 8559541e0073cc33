"""Fronts and refining, on the host."""

import itertools

import numpy as np
import pandas as pd
import pytest
from random_models import random_tree, schema_of
from samples import mixed_table

from gpuevo.tables.conditions import Among, Range
from gpuevo.tables.objectives import LogLoss
from gpuevo.trees import Tree, refining
from gpuevo.trees.fitting import node_losses, total_weight
from gpuevo.trees.front import Front, priced_nodes

X, y = mixed_table()
SCHEMA = schema_of(X, y)


def every_pruning(tree, losses, node=0):
    """The leaves and the loss of each."""
    yield 1, losses[node]
    if node in tree.conditions:
        sides = (every_pruning(tree, losses, 2 * node + side) for side in (1, 2))
        yield from ((left[0] + right[0], left[1] + right[1]) for left, right in itertools.product(*sides))


@pytest.mark.parametrize("seed", range(5))
def test_a_front_has_the_best_of_all_prunings_at_each_size(seed):
    found = [random_tree(3 * seed + each, SCHEMA).refine(X, y, loss="log_loss") for each in range(3)]
    prunings = [each for tree in found for each in every_pruning(tree, node_losses(tree, LogLoss()))]
    front = Front(found, LogLoss(), {})
    for size in range(1, 18):
        tree = front.tree(size)
        own = -np.log(tree.predict_proba(X)[np.arange(len(y)), SCHEMA.labels(y, len(y))]).mean()
        assert tree.n_leaves <= size
        assert own == pytest.approx(min(loss for leaves, loss in prunings if leaves <= size) / total_weight(tree))
        assert own == pytest.approx(front.points[tree.n_leaves].loss)
    costs = [point.loss + 0.004 * priced_nodes(front.tree(size)) for size, point in front.points.items()]
    assert front.fittest(0.004).n_leaves == list(front.points)[np.argmin(costs)]


def test_a_category_stays_in_a_set_only_if_it_gains_its_price():
    countries = pd.DataFrame({"country": ["a"] * 50 + ["b"] * 40 + ["c"] + ["d", "e", "f", "g"] * 15})
    labels = (countries.country < "d").to_numpy()
    schema = schema_of(countries, labels)
    categories = schema.columns[0].categories
    listed = Among(0, "country", categories, frozenset(categories.index(each) + 1 for each in "abc"))
    tree = Tree({0: listed}, dict.fromkeys(range(3), np.ones(2, int)), schema)
    assert priced_nodes(tree) == 3
    raw = refining.RawRows(schema, countries, labels, None, [0])
    for price, text in ((0, "country in {a, b, c}"), (10, "country in {a, b}")):
        assert str(refining.refine(tree, raw, LogLoss(), 1, 1, price).conditions[0]) == text


def test_without_its_sliver_a_tree_is_tuned_to_the_true_threshold():
    numbers = np.arange(1000.0)[:, None]
    labels = (numbers[:, 0] > 303) & (numbers[:, 0] <= 700)
    schema = schema_of(numbers, numbers[:, 0] % 2 == 0)  # every gap is a threshold
    conditions = {node: Range(0, "x0", None, high) for node, high in {0: 301.5, 2: 303.5, 6: 700.5}.items()}
    counts = dict.fromkeys([0, 1, 2, 5, 6, 13, 14], np.ones(2, int))
    tree = Tree(conditions, counts, schema).refine(numbers, labels)
    plainer = refining.without_slivers(tree).refine(numbers, labels)
    assert (tree.n_leaves, plainer.n_leaves) == (4, 3)
    assert (plainer.predict(numbers) == labels).all()
