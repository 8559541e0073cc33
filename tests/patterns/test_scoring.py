import numpy as np
import pandas as pd
import pytest
from samples import ROOT, public, small_panel
from scipy.signal import lfilter

import gpuevo
from gpuevo.datasets import generated
from gpuevo.patterns.statistics import significant

PANEL = small_panel()
UP = "close > open"


def test_every_reference_pattern():
    panel = gpuevo.read_panel(public("data_file", "series/korea_daily_2000_2014.csv.xz"))
    for row in pd.read_csv(public("data_file", "series/reference_patterns.csv")).itertuples():
        score = gpuevo.score_pattern(row.pattern, panel)
        assert (str(score.pattern), score.eligible) == (row.pattern, row.eligible)
        assert row.matches_min <= score.matches <= row.matches_max
        assert score.mean == pytest.approx(row.mean_ratio, abs=1e-5)
        if row.name in ("paper", "crash"):
            assert gpuevo.score_pattern(row.pattern, panel, entry="next_open").mean == pytest.approx(row.mean_next_open)
            assert score.overall.t == pytest.approx(row.t_date_nw20, abs=0.3)


@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        ({}, lambda later, now: later.close / now.close),
        (
            {"target": "ratio(volume)", "where": "volume > 5e4"},
            lambda later, now: (later.volume / now.volume)[now.volume > 5e4],
        ),
        ({"target": "difference"}, lambda later, now: later.close - now.close),
        ({"target": "close > 1.01 * open"}, lambda later, now: (later.close > 1.01 * later.open)[later.close.notna()]),
        ({"entry": "next_open"}, lambda later, now: later.close / now.groupby("series").open.shift(-1)),
        ({"cost": 0.01}, lambda later, now: later.close / now.close - 0.01),
        ({"cost": 0.01, "direction": "down"}, lambda later, now: later.close / now.close + 0.01),
    ],
)
def test_each_kind_of_outcome_and_the_gap_between_the_periods(options, outcome):
    later = PANEL.groupby("series").shift(-3)
    values = outcome(later, PANEL).reindex(PANEL.index).astype(float)[PANEL.close > PANEL.open].dropna()
    score = gpuevo.score_pattern(UP, PANEL.sample(frac=1, random_state=0), horizon=3, test_from="2001-06-02", **options)
    parts = values, values[later.date < "2001-06-02"], values[PANEL.date >= "2001-06-02"]
    for found, part in zip((score.overall, score.train, score.test), parts, strict=True):
        assert (found.matches, found.mean) == (len(part), pytest.approx(part.mean()))
    assert score.train.matches + score.test.matches < score.matches


def test_t_is_calibrated_where_matches_share_dates_and_overlap():
    """Falls are mostly the market's, and last for days: taken as independent rows, t would vary four times as much."""
    panels = (generated.panel(30, 800, seed=seed) for seed in range(40))
    scores = [gpuevo.score_pattern("close / close[-10] < 0.95", panel).overall.t for panel in panels]
    assert 0.7 < np.std(scores) < 1.35


def test_t_is_calibrated_where_series_move_slowly():
    def t(seed):
        x, y = lfilter([1], [1, -0.97], np.random.default_rng(seed).normal(size=(2, 3000)))
        panel = pd.DataFrame({"date": np.arange(3000), "x": x, "y": y})
        return gpuevo.score_pattern("x > 0", panel, target="y > 0", horizon=1).overall.t

    assert 0.8 < np.std([t(seed) for seed in range(100)]) < 1.25


def test_a_term_that_is_seldom_there_is_compared_with_all_rows():
    rises = PANEL.groupby("series").close.shift(-10) > 1.05 * PANEL.close
    score = gpuevo.score_pattern("news > -9", PANEL.assign(news=PANEL.volume.where(rises)))
    assert (score.significant, score.eligible) == (True, score.matches)


def test_rounding_is_no_evidence():
    steady = PANEL.assign(close=100 * 1.01 ** PANEL.groupby("series").cumcount())
    assert gpuevo.score_pattern("volume > volume[-1]", steady).test.t == 0


def test_the_baseline_is_the_periods_own_and_one_episode_is_no_evidence():
    rising = PANEL.assign(close=PANEL.close * 1.01 ** PANEL.groupby("series").cumcount())
    assert gpuevo.score_pattern("close > 0", rising).test.t == 0
    burst = PANEL.assign(
        signal=PANEL.date == "2002-01-07", close=PANEL.close * np.where(PANEL.date > "2002-01-07", 2, 1)
    )
    score = gpuevo.score_pattern("signal", burst)
    assert score.test.mean > 1.9
    assert not score.significant
    assert "too bunched" in str(score)


def test_significance_allows_for_the_number_of_patterns():
    assert significant([0.02]) == [True]
    assert significant([0.02, 0.02]) == [False, False]
    assert significant([0.5, 0.012, 0.001]) == [False, True, True]


def test_which_series_match_on_their_last_row():
    last = PANEL.groupby("series").tail(1)
    score = gpuevo.score_pattern(UP, PANEL)
    assert score.matching_now == tuple(last.series[last.close > last.open])
    shuffled = PANEL.sample(frac=1, random_state=0)
    np.testing.assert_array_equal(score.predict(shuffled), shuffled.close > shuffled.open)


def test_patterns_saved_in_version_1_open_whole(tmp_path):
    found = gpuevo.load(ROOT / "tests" / "fixtures" / "patterns_v1.json")
    again = gpuevo.score_pattern(found[0].pattern, PANEL.round({"close": 3}), horizon=4, where=found.question.where)
    assert (found[0].train.matches, found[0].test.t) == (again.train.matches, pytest.approx(again.test.t))
    np.testing.assert_allclose(found[0].paths, again.paths)
    assert str(found).startswith("2 of 2 hold in the test period, from 2001-08-13")
    gpuevo.save(again, tmp_path / "one.json")
    assert str(gpuevo.load(tmp_path / "one.json")) == str(again)


def test_the_plot_ends_at_each_periods_mean():
    score = gpuevo.score_pattern("`$x^$` > open", PANEL.assign(**{"$x^$": PANEL.close}))
    axes = score.plot()
    axes[0].figure.canvas.draw()
    for ax, period in zip(axes, (score.train, score.test), strict=True):
        assert [line.get_ydata()[-1] + 1 for line in ax.lines] == pytest.approx([period.mean, period.baseline])


@pytest.mark.parametrize(
    ("pattern", "options", "message"),
    [
        ("clse > 1", {}, "no column 'clse'; did you mean 'close'"),
        ("volume and close > 1", {}, "volume holds numbers"),
        (UP, {"test_from": "1990-01-01"}, "runs from 2000-01-03"),
        (UP, {"test_from": "03/04/2001"}, "must be written like"),
        (UP, {"target": "close - open"}, r"use target='difference\(close - open\)'"),
        (UP, {"target": "volume > 3", "entry": "next_open"}, "needs a ratio or difference of close"),
        (UP, {"direction": "sideways"}, "'up' or 'down'"),
        (UP, {"horizon": 5000}, "no row has an outcome"),
        (UP, {"horizon": 0}, "horizon must be"),
    ],
)
def test_bad_input(pattern, options, message):
    with pytest.raises(ValueError, match=message):
        gpuevo.score_pattern(pattern, PANEL, **options)
