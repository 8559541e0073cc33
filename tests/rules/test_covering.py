import dataclasses
import io
import itertools
import re

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from samples import KEY, STEPS, mixed_table

import gpuevo
from gpuevo import rules

X, y = mixed_table()


def test_the_decoded_list_is_what_the_device_judged():
    data, schema = rules.prepare(X, y)
    algorithm = rules.Covering(alpha=0.004)
    result = gpuevo.evolve(KEY, algorithm, data, STEPS)
    model = algorithm.decode(result.state, schema)
    assert result.history.best_fitness[-1] == pytest.approx(np.mean(model.predict(X) == y) - 0.004 * model.n_conditions)
    assert (np.diff(result.history.best_fitness) >= 0).all()
    fresh, truth = mixed_table(1)
    score = algorithm.score(result.state, rules.prepare(fresh, truth, schema=schema)[0])
    assert score == pytest.approx(np.mean(model.predict(fresh) == truth))


def test_limits_hold_and_take_hold_on_resuming():
    data, schema = rules.prepare(X, y)
    free = rules.Covering(alpha=0)
    first = gpuevo.run(KEY, free, data, 150)
    assert free.decode(first.state, schema).n_conditions > 12
    for resume in (None, first):
        limited = dataclasses.replace(free, max_conditions=7, min_support=30)
        model = limited.decode(gpuevo.run(KEY, limited, data, STEPS, resume=resume).state, schema)
        assert 0 < model.n_conditions <= 7
        assert min(rule.support for rule in model[:-1]) >= 30


def test_the_short_list_may_describe_the_majority():
    boards = np.array(list(itertools.product([False, True], repeat=9)))
    wins = (
        boards.reshape(-1, 3, 3).all(axis=2).any(axis=1) | boards[:, [0, 3]].all(axis=1) | boards[:, [4, 7]].all(axis=1)
    )
    assert wins.mean() > 0.5
    model = gpuevo.RuleClassifier(alpha=0.001, random_state=0).fit(boards, wins)
    assert model.score(boards, wins) == 1
    assert model.n_conditions_ <= 13
    assert not model.classes_[model.rules_[-1].label]


def test_a_range_and_a_set_are_one_condition_each_and_the_text_is_the_model():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"age": rng.integers(18, 70, 900), "job": rng.choice(list("abcdef"), 900), "luck": rng.random(900)}
    )
    target = np.where(frame.age.between(31, 45) & frame.job.isin(["b", "e"]), "yes", "no")
    model = gpuevo.RuleClassifier(random_state=0).fit(frame, target)
    rule, support = "1. if 30 < age <= 45 and job in {b, e} then yes", np.sum(target == "yes")
    assert str(model).splitlines()[0] == f"{rule}  [support {support}, precision 100.0%]"
    assert model.n_conditions_ == 2
    np.testing.assert_array_equal(model.explain(frame), np.where(target == "yes", rule, "2. otherwise no"))
    assert model.rules_.to_frame().loc[2].tolist() == ["otherwise", "no", 0, 900 - support, 1.0]

    ax = model.plot(frame[:100], target[:100])
    ax.figure.savefig(io.BytesIO(), format="png")
    plt.close(ax.figure)
    assert ax.lines[0].get_xydata() == pytest.approx(np.array([[0, 1 - support / 900], [2, 1]]))
    assert ax.lines[1].get_ydata()[0] == pytest.approx(np.mean(target[:100] == "no"))


def test_local_search_obeys_the_users_fitness():
    def f1(tally):
        hits = tally.confusion[1, 1]
        return 2 * hits / (tally.confusion[1].sum() + tally.confusion[:, 1].sum()) - 0.03 * tally.size

    rng = np.random.default_rng(0)
    values = rng.integers(10, size=(1000, 3))
    rare = (values[:, 1] > 7) & (rng.random(1000) < 0.35)  # accuracy is best with no rule at all
    model = gpuevo.RuleClassifier(fitness=f1, random_state=0).fit(values, rare)
    np.testing.assert_array_equal(model.predict(values), values[:, 1] > 7)


def test_the_users_operators_are_repaired_and_recounted():
    def append_junk(key, genome, data):
        literal = gpuevo.roulette(key, jnp.ones(3000), 1)[0] - 100
        return genome._replace(
            literals=genome.literals.at[-1, 0].set(literal), labels=genome.labels.at[-1].set(literal % 9)
        )

    data, schema = rules.prepare(X, y)
    algorithm = rules.Covering(mutation=append_junk, crossover=lambda key, genome, other, data: other)
    result = gpuevo.evolve(KEY, algorithm, data, 200)
    model = algorithm.decode(result.state, schema)
    assert {len(rule.conditions) for rule in model[:-1]} == {1}
    assert [rule.support for rule in model] == np.bincount(model.apply(X), minlength=len(model)).tolist()
    assert not re.search(r"\band\b", str(model))
