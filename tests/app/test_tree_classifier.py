import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import gpuevo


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
