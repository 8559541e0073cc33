import dataclasses
import pickle

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from samples import mixed_table
from sklearn.metrics import mean_squared_error

import gpuevo

X = mixed_table()[0]
rng = np.random.default_rng(1)
SIGNAL = (2.0 * (X.ties > 1) + 3 * X.colour.isin(["red", "blue"])).to_numpy()
y = SIGNAL + rng.normal(0, 0.3, len(X))


def small(**options):
    return gpuevo.TreeRegressor(**{"population": 16, "max_depth": 3, "random_state": 0, **options})


@pytest.fixture(scope="module")
def model():
    return small().fit(X, y)


def test_it_finds_the_steps_and_leaves_the_noise(model):
    assert model.n_leaves_ == 4
    assert np.abs(model.predict(X) - SIGNAL).max() < 0.15
    assert model.feature_importances_ == pytest.approx([0, 0.3, 0, 0.7, 0, 0, 0, 0], abs=0.06)
    assert model.front_.training_loss[3] == pytest.approx(mean_squared_error(y, model.predict(X)))
    assert small().fit(X, y - SIGNAL).n_leaves_ == 1


@pytest.mark.parametrize("target", [y + 1e12, y * 1e-20, y * 1e30, np.exp(3 * y)], ids=["far", "tiny", "huge", "tail"])
@pytest.mark.parametrize("weights", [None, rng.lognormal(size=len(y))], ids=["plain", "weighted"])
def test_a_leaf_is_the_mean_of_its_raw_rows(target, weights):
    model = small(alpha=0.01, generations=30).fit(X, target, weights)
    reached = model.apply(X)
    assert model.n_leaves_ > 1
    for leaf in model.tree_.leaves:
        own = reached == leaf
        mean = np.average(target, weights=own if weights is None else own * weights)
        np.testing.assert_allclose(model.predict(X[own]), mean, rtol=1e-13)


def test_it_prints_explains_draws_and_is_stored(model, tmp_path):
    gpuevo.save(model, tmp_path / "model.json")
    for copy in (gpuevo.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert (type(copy), copy.get_params(), str(copy)) == (type(model), model.get_params(), str(model))
        np.testing.assert_array_equal(copy.predict(X), model.predict(X))
        pd.testing.assert_frame_equal(copy.front_, model.front_)
    leaf = model.tree_.to_frame().loc[model.apply(X)[0]]
    assert (leaf.prediction, leaf.support) == (model.predict(X)[0], np.sum(model.apply(X) == leaf.name))
    value = model.explain(X)[0].removeprefix(f"leaf {leaf.name}: if {leaf.rule} then ")
    assert float(value) == pytest.approx(leaf.prediction, abs=0.01)
    assert f"-> {value}  [rows: {leaf.support}]" in str(model)
    assert f"{value}\n{leaf.support} rows" in [text.get_text() for text in model.plot().texts]
    assert value in model.to_graphviz()
    plt.close("all")


def test_a_constant_target_and_a_single_row_give_one_leaf():
    assert str(small().fit(X, np.full(len(X), 0.1))) == "all rows -> 0.1  [rows: 400]"
    assert small().fit(X[:1], [2.5]).predict(X[:2]).tolist() == [2.5, 2.5]


def test_poisson_rates_are_events_over_exposure_and_never_zero():
    exposure = rng.uniform(0.1, 2, len(X))
    events = rng.poisson(exposure * (SIGNAL + 0.5))
    model = small(loss="poisson").fit(X, events / exposure, exposure)
    leaves = pd.DataFrame({"events": events, "exposure": exposure}).groupby(model.apply(X)).transform("sum")
    np.testing.assert_allclose(model.predict(X), leaves.events / leaves.exposure)
    assert np.abs(model.predict(X) - SIGNAL - 0.5).mean() < 0.4
    assert small(loss="poisson", alpha=0).fit(X, SIGNAL, exposure).predict(X).min() > 0


@dataclasses.dataclass(frozen=True)
class Ridge:
    """Squared error, with each leaf's value shrunk toward zero."""

    penalty: float

    def value(self, stats):
        return stats[..., 1] / (stats[..., 0] + self.penalty)

    def loss(self, stats):
        return -jnp.square(stats[..., 1]) / (stats[..., 0] + self.penalty)


def test_an_objective_of_ones_own_chooses_the_tree_and_its_values(tmp_path):
    model = small(loss=Ridge(20.0)).fit(X, y)
    leaves = pd.Series(y).groupby(model.apply(X))
    np.testing.assert_allclose(model.predict(X), leaves.transform("sum") / (leaves.transform("size") + 20))
    assert set(model.tree_.used_columns) == {1, 3}
    with pytest.warns(UserWarning, match="loss is not saved"):
        gpuevo.save(model, tmp_path / "model.json")
    np.testing.assert_array_equal(gpuevo.load(tmp_path / "model.json").predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("loss", "target", "weights", "message"),
    [
        ("squared_error", [1, np.nan, 2], None, r"y is missing \(NaN\) in 1 of 3 rows, first at position 1"),
        ("squared_error", [1, np.inf, 2], None, "y is infinite"),
        ("squared_error", ["a", "b", "c"], None, "y must hold numbers"),
        ("squared_error", [1, 2, 3], [0, 0, 0], "every sample weight is zero"),
        ("squared_error", [1, 2, 3], [1, -1, 1], "sample_weight is negative"),
        ("poisson", [1, -2, 3], None, "y is negative"),
        ("poisson", [0, 0, 3], [1, 1, 0], "at least one event"),
        ("log_loss", [1, 2, 3], None, "loss must be one of 'squared_error', 'poisson'"),
    ],
)
def test_bad_targets_and_weights_are_refused(loss, target, weights, message):
    with pytest.raises(ValueError, match=message):
        small(loss=loss).fit([[1], [2], [3]], target, weights)
