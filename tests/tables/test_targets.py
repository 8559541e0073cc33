"""Objectives, numeric targets and weights, on the host."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from gpuevo.tables import objectives, strata, targets

rng = np.random.default_rng(0)
WEIGHTS, LABELS, COUNTS = rng.lognormal(size=200), rng.integers(3, size=200), rng.poisson(2, 200).astype(float)


@pytest.mark.parametrize("padding", [0, 9])
@pytest.mark.parametrize(
    ("name", "of_row"),
    [
        ("misclassification", lambda shares: shares.argmax() != LABELS),
        ("log_loss", lambda shares: -np.log(shares[LABELS])),
        ("brier", lambda shares: ((np.eye(len(shares))[LABELS] - shares) ** 2).sum(axis=1)),
    ],
)
def test_a_leaf_of_classes_loses_what_its_rows_do(name, of_row, padding):
    objective, stats = objectives.BUILT_IN[name], np.bincount(LABELS, WEIGHTS, 3 + padding)
    np.testing.assert_allclose(objective.value(stats), stats / stats.sum())
    assert objective.loss(stats) == pytest.approx(WEIGHTS @ of_row(objective.value(stats)))
    assert objective.loss(0 * stats) == 0


@pytest.mark.parametrize(
    ("name", "measure", "offset"),
    [
        ("squared_error", metrics.mean_squared_error, 0),
        ("squared_error", metrics.mean_squared_error, 1e9),
        ("poisson", metrics.mean_poisson_deviance, 0),
    ],
)
def test_a_leaf_of_numbers_loses_what_its_rows_do(name, measure, offset):
    y, leaf = COUNTS + offset, COUNTS + LABELS > 3
    by_row = np.column_stack(list(targets.row_statistics(y, WEIGHTS, np.average(y, weights=WEIGHTS))))
    objective, stats, mean = objectives.BUILT_IN[name], by_row[leaf].sum(axis=0), np.average(y, weights=WEIGHTS * leaf)
    assert objective.value(stats) == pytest.approx(mean, rel=1e-14)
    assert objective.loss(stats) / stats[0] == pytest.approx(measure(y, 0 * y + mean, sample_weight=WEIGHTS * leaf))
    assert objective.loss(0 * stats) == 0


def test_a_poisson_leaf_needs_an_event():
    stats = np.column_stack(list(targets.row_statistics(COUNTS, None, COUNTS.mean())))[COUNTS == 0].sum(axis=0)
    assert objectives.Poisson().loss(stats) == np.inf


@pytest.mark.parametrize(("loss", "numeric"), [("poisson", False), ("log_loss", True), ("gini", False), (len, True)])
def test_a_loss_that_does_not_suit_the_target_is_refused(loss, numeric):
    with pytest.raises(ValueError, match=f"loss must be one of '{'squared' if numeric else 'misclassification'}"):
        objectives.objective_for(loss, numeric)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, np.nan, 1], r"sample_weight is missing \(NaN\) in 1 of 3 rows, first at position 1"),
        ([1, None, 1], "is missing"),
        (pd.array([1, 1, None], "Int64"), "is missing .* position 2"),
        ([1, np.inf, 1], "is infinite"),
        ([1, 1e200, 1], "is beyond 1e"),
        ([1, -1, -2], "is negative in 2 of 3 rows"),
        (["a", "b", "c"], "must hold numbers, but holds 'a'"),
        ([1, 2], "one number for each of the 3 rows"),
    ],
)
def test_bad_weights_are_located(weights, message):
    with pytest.raises(ValueError, match=message):
        targets.read_weights(weights, 3)


@pytest.mark.parametrize(
    ("y", "numeric"),
    [
        ([1, 2, 3], False),
        ([1.0, 2.0, np.nan], False),
        ([1, 2.5], True),
        (np.arange(1001), True),
        (np.arange(1000) * 7, False),
        (["1.5", "2"], False),
        (np.array([Decimal("1.5"), Decimal(2)]), False),
        (np.array([1, 2.5], object), True),
        (pd.Series([0.5, 1.5], dtype="category"), False),
    ],
)
def test_what_is_taken_for_a_number(y, numeric):
    assert targets.looks_numeric(y) == numeric


@pytest.mark.parametrize("draw", [rng.normal(size=20_000), rng.pareto(1.1, 20_000), rng.lognormal(0, 3, 20_000)])
def test_strata_keep_nearly_all_of_the_variance(draw):
    cells = strata.choose_binning(draw, None, 0).cells(draw, None)
    means = np.bincount(cells, draw) / np.bincount(cells)
    assert len(means) <= strata.TARGET_BINS
    assert np.mean((draw - means[cells]) ** 2) < 1e-4 * draw.var()


def test_rows_without_weight_share_no_stratum_with_others():
    weights = np.where(rng.random(5000) < 0.001, 0, rng.random(5000))
    cells = strata.choose_binning(np.zeros(5000, int), weights, 2).cells(np.zeros(5000, int), weights)
    np.testing.assert_array_equal(cells == 0, weights == 0)
