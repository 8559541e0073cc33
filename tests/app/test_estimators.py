"""What the estimators have in common."""

import functools
import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from samples import mixed_table, noise_table
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import gpuevo
from gpuevo.app.estimators import cross_validation
from gpuevo.engine import search
from gpuevo.engine.driver import drive

# Each estimator, small, with the size of a model that has no condition.
ESTIMATORS = {
    "tree": (lambda **more: gpuevo.TreeClassifier(population=16, max_depth=3, random_state=0, **more), "n_leaves_", 1),
    "scorecard": (functools.partial(gpuevo.ScorecardClassifier, patience=10, random_state=0), "n_conditions_", 0),
    "rules": (lambda **more: gpuevo.RuleClassifier(random_state=0, **more), "n_conditions_", 0),
}


@pytest.fixture(params=ESTIMATORS)
def kind(request):
    return ESTIMATORS[request.param]


@pytest.fixture
def make(kind):
    return kind[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator",
    [
        gpuevo.TreeClassifier(population=16, max_depth=3, random_state=0),
        gpuevo.TreeRegressor(population=16, max_depth=3),
        gpuevo.RuleClassifier(random_state=0),
        gpuevo.ScorecardClassifier(population=2, max_conditions=3, random_state=0),
        gpuevo.ScorecardRegressor(population=2, max_conditions=3),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learns_checks(estimator):
    expected = {"check_sample_weight_equivalence_on_dense_data": "repeated rows give other folds and another search"}
    check_estimator(estimator.set_params(generations=12), on_skip=None, expected_failed_checks=expected)


@pytest.mark.parametrize("name", ["tree", "rules"])
def test_weights_decide_between_rows_that_disagree(name):
    X, y = np.repeat(np.arange(3), 40)[:, None], np.tile([0, 0, 0, 1], 30)
    weights = np.where(y == 1, np.array([0, 1, 9])[X[:, 0]], 1)
    model = ESTIMATORS[name][0](alpha=0.01).fit(X, y, sample_weight=weights)
    assert model.predict([[0], [1], [2]]).tolist() == [0, 0, 1]
    np.testing.assert_allclose(model.predict_proba([[0], [2]]), [[6 / 7, 1 / 7], [0.25, 0.75]])
    assert ("[0: 30, 1: 10]" if hasattr(model, "tree_") else "support 40, precision 25.0%") in str(model)


def test_a_grid_search_compiles_once(make, compilations):
    X, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), make(generations=30, alpha=0.01))
    pipeline.fit(X, y)
    compilations.clear()
    parameter = f"{pipeline.steps[-1][0]}__alpha"
    grid = GridSearchCV(pipeline, {parameter: [0.9, 0.005]}, cv=4, error_score="raise").fit(X, y)
    assert compilations == []
    assert grid.best_params_ == {parameter: 0.005}
    assert grid.best_score_ > 0.88


def test_mixed_columns_are_matched_by_name_and_left_unchanged(make):
    X, y = mixed_table()
    original = X.copy()
    model = pickle.loads(pickle.dumps(make().fit(X, y)))
    pd.testing.assert_frame_equal(X, original)
    fresh, truth = mixed_table(1)
    assert model.score(fresh[fresh.columns[::-1]].assign(extra=1), truth) > 0.85
    assert "colour" in str(model)
    assert "town" not in str(model)
    assert model.feature_names_in_.tolist() == list(X)
    np.testing.assert_array_equal(model.classes_[model.predict_proba(fresh).argmax(axis=1)], model.predict(fresh))


def test_a_first_missing_number_is_the_median_and_a_new_category_is_in_no_set(make):
    X, y = mixed_table()
    model = make(alpha=0.01).fit(X, y)
    np.testing.assert_array_equal(model.predict(X.assign(real=np.nan)), model.predict(X.assign(real=X.real.median())))

    # Only "is red" separates these classes with one test. A new colour is not red, though red is the commonest.
    colours = pd.DataFrame({"colour": ["red"] * 30 + ["green", "grey", "blue", "pink"] * 5})
    model = make(alpha=0.01).fit(colours, colours.colour == "red")
    assert model.predict(pd.DataFrame({"colour": ["red", "green", "mauve"]})).tolist() == [True, False, False]


def test_noise_gets_the_smallest_model(kind):
    make, size, smallest = kind
    assert getattr(make().fit(*noise_table()), size) <= smallest + 1


def test_class_weights_bring_out_a_rare_class(make):
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(800, 1))
    y = (X[:, 0] == 3) & (rng.random(800) < 0.3)
    assert not make(alpha=0.002).fit(X, y).predict(X).any()
    np.testing.assert_array_equal(make(alpha=0.002, class_weight="balanced").fit(X, y).predict(X), X[:, 0] == 3)


def test_the_chosen_alpha_gives_the_same_model_again(make):
    X, y = mixed_table()
    tuned = make().fit(X, y)
    same_loss = {"loss": tuned.tree_.loss} if hasattr(tuned, "tree_") else {}
    assert str(make(alpha=tuned.alpha_, **same_loss).fit(X, y)) == str(tuned)


def test_limits(make):
    X, y = mixed_table()
    assert len(make(alpha=0.01, generations=520, patience=None).fit(X, y).history_) == 520
    assert make(alpha=0.01).fit(X, y).stopped_by_ == "patience"
    assert make(time_limit=0).fit(X, y).stopped_by_ == "time_limit"


def test_ctrl_c_while_choosing_alpha_keeps_a_model(make, monkeypatch, press_ctrl_c):
    runs, numbers = [], itertools.count(1)  # folds may end in several threads at once
    before = 25 if isinstance(make(), gpuevo.ScorecardClassifier) else 5  # a card's first runs have few conditions

    def interrupting(*arguments, **keywords):
        runs.append(outcome := drive(*arguments, **keywords))
        if next(numbers) == before:
            press_ctrl_c()
        return outcome

    monkeypatch.setattr(search, "drive", interrupting)
    X, y = mixed_table()
    model = make().fit(X, y)
    assert model.stopped_by_ == "interrupt"
    assert len(runs) == before + 1
    assert model.score(X, y) > 0.7


def test_agreement_beyond_chance():
    assert cross_validation.agrees_beyond_chance(np.array([[430.0, 60], [130, 80]]))
    assert not cross_validation.agrees_beyond_chance(np.array([[490.0, 0], [210, 0]]))
    assert not cross_validation.agrees_beyond_chance(np.array([[185.0, 165], [165, 185]]))


def test_a_table_too_small_for_folds_is_fitted(make):
    X, y = [[0], [1], [2]], ["a", "b", "c"]
    assert make().fit(X, y).predict(X).tolist() == y
