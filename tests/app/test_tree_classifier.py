import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from samples import mixed_table
from sklearn.metrics import log_loss

import gpuevo
from gpuevo.datasets.generated import board


@pytest.fixture(scope="module")
def model():
    X = pd.DataFrame({"age $^$": [20, 30, 50, 60] * 10, "pet": ["cat"] * 12 + ["dog"] * 28})
    y = np.where(X.pet == "dog", "no", np.where(X["age $^$"] > 40, "yes", "maybe"))
    return gpuevo.TreeClassifier(population=16, max_depth=3, alpha=0.01, random_state=0).fit(X, y)


def test_it_prints_names_and_class_counts(model):
    lines = str(model).splitlines()
    assert lines[0] == "all rows  [maybe: 6, no: 28, yes: 6]"
    assert sum("age $^$ <= 40 -> maybe  [maybe: 6, no: 0, yes: 0]" in line for line in lines) == 1
    assert len(lines) == 5
    assert model.n_leaves_ == 3


def test_it_draws_every_node_with_names_as_plain_text(model):
    ax = model.plot()
    ax.figure.savefig(io.BytesIO(), format="png")
    texts = [text.get_text() for text in ax.texts]
    plt.close(ax.figure)
    assert "age $^$ <= 40" in texts
    assert "no\n100% of 28" in texts


def test_integers_that_float32_would_merge_stay_apart():
    X, y = 2**30 + np.arange(20)[:, None], np.arange(20) > 6
    model = gpuevo.TreeClassifier(population=16, max_depth=3, alpha=0.01, random_state=0).fit(X, y)
    assert (model.predict(X) == y).all()


def small(**options):
    return gpuevo.TreeClassifier(**{"population": 16, "max_depth": 3, "random_state": 0, **options})


@pytest.fixture(scope="module")
def risks():
    """A class that is nowhere the majority."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"grade": rng.integers(3, size=1000), "noise": rng.random(1000)})
    return X, rng.random(1000) < np.array([0.01, 0.12, 0.4])[X.grade]


def test_the_default_ranks_risks_that_misclassification_cannot_tell_apart(risks):
    X, y = risks
    model = small().fit(X, y)
    assert (model.tree_.loss, model.n_leaves_, model.feature_importances_.tolist()) == ("log_loss", 3, [1, 0])
    leaves = pd.Series(y).groupby(X.grade).agg(["sum", "size"])
    smoothed = (leaves["sum"] + y.mean()) / (leaves["size"] + 1)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], smoothed[X.grade])
    by_errors = small(alpha=0.005).fit(X, y)
    assert (by_errors.tree_.loss, by_errors.n_leaves_) == ("misclassification", 1)


def test_a_leaf_is_drawn_and_listed_with_its_observed_rate(risks):
    X, y = risks
    model = small(alpha=0.01, class_weight="balanced").fit(X, y)
    rows, rate = (X.grade == 2).sum(), y[X.grade == 2].mean()
    weighted = rate / y.mean() / (rate / y.mean() + (1 - rate) / (1 - y.mean()))
    assert f"True\n{rate:.0%} of {rows}\nweighted: {weighted:.0%}" in [text.get_text() for text in model.plot().texts]
    plt.close("all")
    leaf = model.tree_.to_frame().loc[model.apply(X[X.grade == 2])[0]]
    assert (leaf.rule, leaf.prediction, leaf.support, leaf.precision) == ("grade > 1.5", True, rows, rate)


def test_any_size_comes_from_one_search_and_from_its_saved_file(tmp_path, compilations):
    X, y = mixed_table()
    model = small(max_leaf_nodes=6).fit(X, y)
    gpuevo.save(model, tmp_path / "model.json")
    compilations.clear()
    loaded, front, text = gpuevo.load(tmp_path / "model.json"), model.front_, str(model)
    pd.testing.assert_frame_equal(loaded.front_, front)
    assert front.n_leaves.tolist() == [1, 2, 3, 4, 5, 6]
    assert front.cv_loss[3] < 0.6 * front.cv_loss[0]
    for size, loss in zip(front.n_leaves, front.training_loss, strict=True):
        other = model.with_size(size)
        assert (other.n_leaves_, str(other)) == (size, str(loaded.with_size(size)))
        assert log_loss(y, other.predict_proba(X)) == pytest.approx(loss)
    assert (str(model), compilations) == (text, [])
    ax = model.with_size(2).plot_front()
    assert [text.get_text() for text in ax.get_legend().texts] == ["training rows", "cross-validated", "chosen: 2"]
    plt.close(ax.figure)
    with pytest.raises(ValueError, match="max_leaf_nodes must be"):
        model.with_size(0)


def test_a_noiseless_board_gets_the_fewest_leaves():
    X, y = board(1000, side=2, noise_columns=4)
    model = small().fit(X, y)
    assert (model.n_leaves_, model.score(X, y)) == (4, 1)


@pytest.mark.slow
def test_the_default_depth_does_not_bind_before_the_size():
    X = np.eye(12).repeat(20, axis=0)
    model = gpuevo.TreeClassifier(population=16, random_state=0).fit(X, X.argmax(axis=1))
    assert (model.n_leaves_, model.tree_.depth, model.score(X, X.argmax(axis=1))) == (12, 11, 1)


@pytest.mark.slow
def test_one_column_among_thousands_is_found():
    X = np.random.default_rng(0).random((70, 5000))
    model = small().fit(X, X[:, 1234] > 0.5)
    assert (model.n_leaves_, model.tree_.used_columns) == (2, [1234])
