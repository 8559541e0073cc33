import functools
import itertools
import json

import jax
import numpy as np
import pandas as pd
import pytest
from samples import KEY, prepare_panel, small_panel

import gpuevo
from gpuevo import patterns
from gpuevo.patterns import local_search
from gpuevo.patterns.device import typed
from gpuevo.patterns.fitness import penalised_edge
from gpuevo.patterns.language import COMPARISONS
from gpuevo.patterns.matching import truth_values
from gpuevo.patterns.panel import as_panel

PANEL = small_panel()
PLANTED = "close / close[-2] < 0.985 and volume / mean(volume, 5) > 1.2"
mine = functools.partial(gpuevo.mine_patterns, horizon=4, population=16, generations=200)
FLAGS = ["--horizon", 4, "--population", 16, "--generations", 200]


@pytest.fixture(scope="module")
def found():
    return mine(PANEL)


def test_a_planted_pattern_is_found_and_holds(found):
    planted, matched = gpuevo.score_pattern(PLANTED, PANEL).predict(PANEL), found.predict(PANEL)
    assert found[0].significant
    assert (planted & matched[:, 0]).sum() > 0.7 * max(planted.sum(), matched[:, 0].sum())
    training = matched[PANEL.date < found.test_from]
    assert len(found) > 1
    assert all(
        (one & other).sum() < 0.55 * min(one.sum(), other.sum()) for one, other in itertools.combinations(training.T, 2)
    )
    frame = found.to_frame()
    assert list(frame) == [
        "pattern",
        "train_matches",
        "train_mean",
        "test_matches",
        "test_mean",
        "test_t",
        "significant",
    ]
    assert frame.test_t.tolist() == [gpuevo.score_pattern(text, PANEL, horizon=4).test.t for text in frame.pattern]


def test_rewriting_the_test_period_changes_no_pattern(found):
    later = PANEL.date >= found.test_from
    rewritten = PANEL.copy()
    # Random walks, on which nothing can hold. Among independent prices, a low one would foretell a rise.
    steps = pd.DataFrame(np.random.default_rng(0).normal(0, 0.2, (later.sum(), 5)))
    rewritten.loc[later, "open":] = 1e6 * np.exp(steps.groupby(PANEL.series[later].to_numpy()).cumsum()).to_numpy()
    again = mine(pd.concat([rewritten, rewritten[later].assign(series="A newcomer").drop_duplicates("date")]))
    pd.testing.assert_frame_equal(again.to_frame().iloc[:, :3], found.to_frame().iloc[:, :3])
    assert str(again).startswith("Nothing holds")


def test_a_price_is_never_compared_with_a_volume_and_decoding_gives_what_was_scored():
    (data, schema), algorithm = prepare_panel(), patterns.PatternGP(population=16)
    arrays = as_panel(PANEL.query("date < '2001-08-13'"))
    for generations in (3, 60):
        ranked = algorithm.ranked(gpuevo.run(KEY, algorithm, data, generations).state, schema)
        assert len(ranked) > 5
        for pattern, evidence, _ in ranked:
            compared = [part.columns for part in pattern.walk() if getattr(part, "operator", "") in COMPARISONS]
            assert all(columns == ["volume"] or "volume" not in columns for columns in compared)
            assert 0 <= (truth_values(pattern, arrays)[arrays.remaining >= 4] == 1).sum() - evidence.matches <= 2


def test_tuning_moves_a_constant_towards_the_truth():
    data, _ = prepare_panel()
    column, view, lag = np.array([[[3, -1, 3, -1], [4, -1, 4, -1]], [[0] * 4, [0, 0, 1, 0]], [[0, 0, 2, 0], [0] * 4]])
    start = patterns.Genome(column, view, lag, np.array([False, True]), np.float32([0.995, 1.05]), np.arange(2))
    fitness = functools.partial(penalised_edge, alpha=0.1, min_matches=30)
    tuned = jax.device_get(jax.jit(local_search.tune, static_argnums=2)(start, data, fitness))
    assert (np.abs(tuned.constant - [0.985, 1.2]) < [0.005, 0.08]).all()
    before, after = fitness(typed.evaluate(data, patterns.Genome(*map(np.stack, zip(start, tuned, strict=True)))))
    assert after > before


def test_direction_min_matches_and_a_subset():
    low = mine(PANEL, direction="down", min_matches=1500)
    assert low[0].train.mean < low[0].train.baseline
    assert low.to_frame().train_matches.min() >= 1500
    (data, _), algorithm = prepare_panel(), patterns.PatternGP(population=16)
    early = (PANEL.query("date < '2001-08-13'").date < "2001-01-01").to_numpy()
    result = gpuevo.run(KEY, algorithm, gpuevo.subset(data, early), 100)
    assert algorithm.score(result.state, gpuevo.subset(data, ~early)) > 0.02
    resumed = gpuevo.run(KEY, algorithm, data, 0, resume=result)
    assert resumed.state.evidence.matches.sum() > 1.3 * result.state.evidence.matches.sum()


def test_only_a_column_of_boolean_type_prints_bare():
    counted = PANEL.assign(open=PANEL.open > 50, high=(PANEL.high > 50) * 1).query("date < '2001-08-13'")
    assert patterns.prepare(counted, horizon=4)[1].booleans == ("open",)


def test_the_users_own_functions_drive_the_search():
    def scale(key, genome, data):
        return genome._replace(constant=genome.constant * jax.random.uniform(key, (4,), minval=0.97, maxval=1.03))

    def a_thousand(evidence):
        return -abs(evidence.matches - 1000.0)

    (data, schema), algorithm = (
        prepare_panel(),
        patterns.PatternGP(population=16, tuning=False, mutation=scale, fitness=a_thousand),
    )
    assert algorithm.decode(gpuevo.run(KEY, algorithm, data, 60).state, schema)[0].matches == pytest.approx(
        1000, abs=10
    )


def test_windows_give_way_to_the_memory_budget():
    with pytest.warns(UserWarning, match=r"only the windows \[.*\] are searched"):
        data, schema = prepare_panel(memory_budget="65MB")
    assert data.sample.values.nbytes + data.rows.values.nbytes < 65e6
    assert 0 < len(schema.windows) < 4
    with pytest.raises(ValueError, match="needs a memory_budget of at least"):
        prepare_panel(memory_budget="1MB")


def test_the_command_mines_saves_plots_and_predicts(found, gpuevo_command, tmp_path):
    shuffled = PANEL.sample(frac=1, random_state=0).assign(row=lambda frame: [f"0{n}" for n in frame.index])
    shuffled.drop(columns="row").to_parquet(tmp_path / "prices")
    shuffled.to_csv(tmp_path / "new.csv", index=False)
    outputs = ["--save", tmp_path / "found.json", "--plot", tmp_path / "path.png"]
    status, out, err = gpuevo_command("patterns", tmp_path / "prices", *FLAGS, *outputs)
    assert (status, out) == (0, f"{found}\n")
    assert err.startswith("7,200 rows in 12 series, from 2000-01-03")
    assert "best so far" not in err
    assert (tmp_path / "path.png").read_bytes().startswith(b"\x89PNG")
    assert str(gpuevo.load(tmp_path / "found.json")) == str(found)
    status, out, _ = gpuevo_command("predict", tmp_path / "found.json", tmp_path / "new.csv", "--id", "row", "--json")
    rows = pd.DataFrame(json.loads(out))
    assert rows.row.tolist() == shuffled.row.tolist()
    assert rows.pattern_1.tolist() == found[0].predict(gpuevo.read_panel(tmp_path / "prices"))[shuffled.index].tolist()


def test_the_command_says_when_the_time_limit_cut_it_short(gpuevo_command, tmp_path):
    PANEL.to_parquet(path := tmp_path / "prices")
    status, out, err = gpuevo_command("patterns", path, *FLAGS, "--time-limit", 0, "--json")
    assert (status, json.loads(out)["stopped_by"]) == (0, "time_limit")
    assert "stopped at the time limit" in err


def test_the_command_scores_the_users_own_and_refuses_in_one_line(gpuevo_command, tmp_path):
    PANEL.to_parquet(path := tmp_path / "prices")
    status, out, _ = gpuevo_command(
        "patterns", path, "--horizon", 4, "--score", PLANTED, "--score", "close < 0", "--json"
    )
    planted, never = json.loads(out)["patterns"]
    assert (status, planted["significant"], never["test_matches"], never["test_mean"]) == (0, True, 0, None)
    for flags in (
        ["--score", "close[2] > 1"],
        ["--units", "tmp=C"],
        ["--plot", "a.txt"],
        ["--save", path],
        ["--windows", "x"],
        ["--target", "clse"],
        ["--horizon", 4, "--time-limit", -1],
        ["--score", "clse > 1"],
    ):
        status, out, err = gpuevo_command("patterns", path, *flags)
        assert (status, out, err.count("\n")) == (2, "", 1)
