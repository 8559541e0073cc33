"""What the device counts and loses, under each objective and with weights, against the raw rows."""

import jax
import numpy as np
import pytest
from nested_trees import flat, random_tree
from samples import mixed_table

import gpuevo
from gpuevo import trees
from gpuevo.bitmaps.losses import Losses, as_setting
from gpuevo.tables.objectives import BUILT_IN
from gpuevo.trees import evaluation, leaves
from gpuevo.trees.decoding import decode_leaves
from gpuevo.trees.fitting import leaf_losses, loss_per_alpha, total_weight

X, LABELS = mixed_table()
rng = np.random.default_rng(0)
CLASSES, WEIGHTS = LABELS.factorize(sort=True)[0], rng.lognormal(size=len(X))
NUMBERS = CLASSES + rng.normal(size=len(X))


@jax.jit
def counted(data, tests, loss):
    tree = evaluation.recounted(data, leaves.from_tests(tests, data.classes, 16))
    return tree, evaluation.total_loss(Losses.on(data, loss), tree)


def decoded(tests, loss, X, y, **options):
    """The tree as the device counted it, and its relative loss."""
    data, schema = trees.prepare(X, y, regression=loss in ("squared_error", "poisson"), **options)
    tree, relative = jax.device_get(counted(data, tests, as_setting("loss", loss)))
    return decode_leaves(tree.paths[: tree.size], tree.counts, schema, BUILT_IN[loss]), float(relative)


def mean_loss(loss, groups, y, weights):
    """What rows lose on average if each of the `groups` is a leaf."""
    total = 0
    for group in np.unique(groups):
        own, mass = y[groups == group], weights[groups == group]
        mean = np.average(own, weights=mass)
        if loss == "squared_error":
            total += mass @ (own - mean) ** 2
        elif loss == "poisson":
            total += 2 * mass @ (own * np.log(own / mean))
        else:
            shares = np.bincount(own, mass, 3) / mass.sum()
            by_class = {"log_loss": -np.log(shares.clip(1e-99)), "brier": 1 - 2 * shares + shares @ shares}
            total += mass @ by_class.get(loss, np.arange(3) != shares.argmax())[own]
    return total / weights.sum()


@pytest.mark.parametrize(
    ("loss", "y", "weights", "tolerance"),
    [
        ("misclassification", CLASSES, None, 1e-6),
        ("brier", CLASSES, None, 1e-5),
        ("log_loss", CLASSES, None, 1e-5),
        ("log_loss", CLASSES, WEIGHTS, 2e-3),
        ("log_loss", CLASSES, WEIGHTS * 1e-40, 2e-3),
        ("squared_error", NUMBERS, None, 1e-3),
        ("squared_error", NUMBERS + 1e12, None, 1e-3),
        ("squared_error", NUMBERS * 1e-30, None, 1e-3),
        ("squared_error", np.exp(4 * NUMBERS), None, 1e-3),
        ("squared_error", NUMBERS, WEIGHTS, 1e-2),
        ("poisson", np.exp(NUMBERS), WEIGHTS, 1e-2),
    ],
)
def test_relative_loss_is_that_of_the_raw_rows(loss, y, weights, tolerance):
    mass, root = np.ones(len(y)) if weights is None else weights, np.zeros(len(y))
    scale = 1 if y.dtype.kind == "f" else mean_loss("misclassification", root, y, mass)
    for seed in range(3):
        tree, relative = decoded(random_tree(np.random.default_rng(seed), 400), loss, X, y, sample_weight=weights)
        reached = tree.apply(X)
        assert [tree.counts[leaf].sum() for leaf in tree.leaves] == [np.sum(reached == leaf) for leaf in tree.leaves]
        expected = scale * mean_loss(loss, reached, y, mass) / mean_loss(loss, root, y, mass)
        assert relative == pytest.approx(expected, abs=tolerance)

        exact = tree.refine(X, y, sample_weight=weights)
        total = leaf_losses(BUILT_IN[loss], exact.schema, np.array([exact.sums(leaf) for leaf in exact.leaves])).sum()
        assert total / total_weight(exact) == pytest.approx(mean_loss(loss, exact.apply(X), y, mass), rel=1e-4)
        assert total / total_weight(exact) / loss_per_alpha(exact, BUILT_IN[loss]) <= expected * (1 + 1e-4)


@pytest.mark.parametrize(("loss", "y"), [("log_loss", CLASSES), ("squared_error", NUMBERS.round())])
def test_whole_weights_are_repeated_rows(loss, y):
    numbers, repeats = X[["ties", "flag"]], rng.integers(4, size=len(y))
    tests = flat((2, (1, None, None), (5, (3, None, None), None)))
    weighted, relative = decoded(tests, loss, numbers, y, sample_weight=repeats)
    more = numbers.loc[numbers.index.repeat(repeats)], y.repeat(repeats)
    repeated, expected = decoded(tests, loss, *more)
    assert relative == pytest.approx(expected, abs=1e-5)
    refined = weighted.refine(numbers, y, sample_weight=repeats), repeated.refine(*more)
    for one, other in ((weighted, repeated), refined):
        assert one.conditions == other.conditions
        np.testing.assert_allclose(*([each.value(leaf) for leaf in each.leaves] for each in (one, other)), 1e-5)


@pytest.mark.parametrize(
    ("algorithm", "options", "message"),
    [
        (trees.GDT(loss="log_loss"), {"y": NUMBERS}, "loss must be one of 'squared_error', 'poisson' for a number"),
        (trees.GDT(loss="squared_error"), {"y": CLASSES}, "prepare with regression=True"),
        (trees.GDT(loss="poisson"), {"y": NUMBERS}, "never negative"),
        (trees.GDT(fitness=len), {"y": NUMBERS}, "pass an objective as loss"),
        (trees.GDT.paper(), {"y": NUMBERS}, "prepared with a numeric target"),
        (trees.GDT.paper(), {"y": CLASSES, "sample_weight": WEIGHTS}, "prepared with sample_weight"),
    ],
)
def test_an_algorithm_refuses_a_target_that_it_cannot_fit(algorithm, options, message):
    with pytest.raises(ValueError, match=message):
        gpuevo.evolve(jax.random.key(0), algorithm, trees.prepare(X, **options)[0], 1)
