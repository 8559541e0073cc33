"""What a user does with a pattern: backtests, alarms and pandas code, each against a plain loop or `predict`."""

import contextlib
import itertools
import pickle
import sqlite3

import numpy as np
import pandas as pd
import pattern_reference
import pytest
from hypothesis import given
from matplotlib.figure import Figure
from pattern_reference import unscored

import gpuevo
from gpuevo.datasets import generated

PATTERN, HORIZON, START = "close < close[-2]", 3, pd.Timestamp("2000-02-14")


def ragged_prices():
    """Series that start late, end early, skip dates, and lack some prices."""
    panel = generated.panel(5, 70)
    rng = np.random.default_rng(0)
    panel[["open", "close"]] = panel[["open", "close"]].mask(rng.random((len(panel), 2)) < 0.05)
    gone = (panel.series == "S1") & (panel.date > "2000-03-01") | (panel.series == "S2") & (panel.date < "2000-02-21")
    return panel[~gone & (rng.random(len(panel)) > 0.1)].reset_index(drop=True)


PRICES = ragged_prices()


def day_by_day(panel, signals, entry, sign, cost):
    """Return the capital after each date, from a book of open positions."""
    rows = {name: own.assign(signal=signals[own.index]).to_dict("records") for name, own in panel.groupby("series")}
    capital, book, curve = 1.0, [], {}
    for date in sorted(set(panel.date[panel.date >= START])):
        for position in book:
            if position["rows"] and position["rows"][0]["date"] == date:
                close = position["rows"].pop(0)["close"]
                price = position["price"] if np.isnan(close) else close
                capital += sign * position["shares"] * (price - position["price"]) - position.pop("cost", 0)
                position["price"] = price
        curve[date], opened = capital, []
        for own in rows.values():
            for at, row in enumerate(own[:-1]):
                price = row["close"] if entry == "close" else own[at + 1]["open"]
                if row["date"] == date and row["signal"] and not np.isnan(price):
                    opened.append({"price": price, "rows": own[at + 1 : at + 1 + HORIZON]})
        stake = capital / HORIZON / max(len(opened), 1)
        book += [each | {"shares": stake / each["price"], "cost": stake * cost} for each in opened]
    return pd.Series(curve)


@pytest.mark.parametrize(("entry", "direction"), list(itertools.product(["close", "next_open"], ["up", "down"])))
@pytest.mark.parametrize("target", ["ratio(close)", "excess(close)"])
def test_a_backtest_equals_a_day_by_day_loop(target, entry, direction):
    options = {"horizon": HORIZON, "entry": entry, "direction": direction, "cost": 0.002, "test_from": START}
    found = gpuevo.score_pattern(PATTERN, PRICES, target=target, **options)
    traded, sign = found.backtest(), 1 if direction == "up" else -1
    curve = day_by_day(PRICES, found.predict(PRICES), entry, sign, 0.002)
    np.testing.assert_array_equal(traded.dates, curve.index)
    np.testing.assert_allclose(traded.curve, curve, 1e-12)
    np.testing.assert_allclose(
        traded.to_frame().baseline, day_by_day(PRICES, np.ones(len(PRICES)), entry, sign, 0), 1e-12
    )
    returns, years = curve.pct_change().dropna(), (curve.index[-1] - curve.index[0]).days / 365.25
    assert traded.sharpe == pytest.approx(returns.mean() / returns.std() * np.sqrt(len(returns) / years))
    assert traded.drawdown == pytest.approx((1 - curve / curve.cummax()).max())
    assert traded.total_return == pytest.approx(curve.iloc[-1] - 1)


def test_a_short_gains_from_a_fall_and_turnover_counts_the_capital():
    falling = pd.DataFrame({"date": range(21), "close": 0.99 ** np.arange(21)})
    traded = gpuevo.score_pattern("close > 0", falling, horizon=1, direction="down", test_from=10).backtest()
    assert (traded.total_return, traded.turnover, traded.trades) == (pytest.approx(1.01**10 - 1), 1, 10)
    assert "+10.46%" in str(traded)
    assert traded.plot(Figure().subplots()).lines[0].get_ydata().tolist() == traded.curve.tolist()


def test_a_value_is_earned_when_its_position_is_closed():
    panel = pd.DataFrame({"date": range(8), "signal": [0, 0, 1, 0, 1, 0, 0, 0], "gain": 0.1})
    traded = gpuevo.score_pattern("signal", panel, target="value(gain)", horizon=2, test_from=2).backtest()
    assert traded.curve == pytest.approx([1, 1, 1.05, 1.05, 1.05**2, 1.05**2])


def test_overlapping_values_do_not_inflate_sharpes_ratio():
    panel = generated.panel(10, 1500)
    panel["close"] *= 1.003 ** panel.groupby("series").cumcount()
    panel["gain"] = panel.groupby("series").close.shift(-5) / panel.close - 1
    priced, valued = (
        gpuevo.score_pattern(PATTERN, panel, horizon=5, target=each).backtest() for each in (None, "value(gain)")
    )
    assert valued.sharpe == pytest.approx(priced.sharpe, rel=0.25)
    with pytest.warns(UserWarning, match="0.02 is 2%"):
        gpuevo.score_pattern(PATTERN, panel.assign(gain=panel.gain + 1), target="value(gain)").backtest()


def test_a_position_that_a_gap_closes_is_counted():
    halted = pd.DataFrame(
        {"date": [0, 1, 2, 3, 15, 16, 17, 18], "close": [100.0] * 4 + [20.0] * 4, "buy": [0, 0, 1] + [0] * 5}
    )
    held, cut = (gpuevo.score_pattern("buy", halted, horizon=2, test_from=2, max_gap=gap).backtest() for gap in (20, 5))
    assert (held.total_return, held.cut_short, cut.total_return, cut.cut_short) == (pytest.approx(-0.4), 0, 0, 1)


def test_a_rank_of_one_series_is_warned_of_and_exported_code_refuses_unnamed_series():
    found = gpuevo.score_pattern("rank(close) > 0.9", PRICES)
    with pytest.warns(UserWarning, match="every rank is 1"):
        found.predict(PRICES[PRICES.series == "S0"])
    renamed = PRICES.rename(columns={"series": "symbol"})
    np.testing.assert_array_equal(exported(found)(renamed, series="symbol"), found.predict(PRICES))
    with pytest.raises(ValueError, match="a date twice"):
        exported(found)(renamed)


def test_a_ruined_short_stays_ruined():
    panel = pd.DataFrame({"date": range(6), "close": [1, 1, 1, 3, 1, 0.1]})
    traded = gpuevo.score_pattern("close > 0", panel, horizon=1, direction="down", test_from=2).backtest()
    assert (traded.curve.tolist(), traded.drawdown) == ([1, 0, 0, 0], 1)


def test_other_periods_and_stored_patterns(tmp_path):
    found = gpuevo.score_pattern(PATTERN, PRICES, horizon=HORIZON, test_from=START)
    assert found.backtest(period="train").dates[-1] < START
    assert found.backtest(period="all").dates[0] == PRICES.date.min()
    gpuevo.save(found, tmp_path / "found.json")
    for stored in (gpuevo.load(tmp_path / "found.json"), pickle.loads(pickle.dumps(found))):
        np.testing.assert_array_equal(stored.backtest(PRICES).curve, found.backtest().curve)
        with pytest.raises(ValueError, match="does not hold its panel"):
            stored.backtest()
    with pytest.raises(ValueError, match="counts time in another way"):
        found.backtest(PRICES.assign(date=PRICES.date.rank(method="dense").astype(int)))
    with pytest.raises(ValueError, match="period must be"):
        found.backtest(period="later")
    with pytest.raises(ValueError, match="alarms are for an event"):
        found.alarms()
    with pytest.raises(ValueError, match="a backtest needs returns"):
        gpuevo.score_pattern(PATTERN, PRICES, target="close > open").backtest()


def test_alarms_by_series(gpuevo_command, tmp_path):
    marks = {
        "a": ("1100011110000000", "0000000000111000"),  # a false alarm, then one five rows before the event
        "b": ("0000000000011100", "0000000001111111"),  # two rows late
        "c": ("1000000000000000", "0000000000000000"),
        "d": ("0000000000000000", "0000100000000000"),
        "training": ("0000000000000000", "0000100000000000"),
    }
    rows = [
        (name, at, int(x), int(y)) for name, both in marks.items() for at, (x, y) in enumerate(zip(*both, strict=True))
    ]
    panel = pd.DataFrame(rows, columns=["series", "date", "alarm", "broken"])
    found = gpuevo.score_pattern("alarm", panel, target="broken", horizon=2, test_series=list("abcd"))
    expected = [
        [6, 3, 1 / 6, 1 / 3, 2 / 9, 5, 2, 1],
        [3, 7, 1, 3 / 7, 3 / 5, -2, 1, 0],
        [1, 0, 0, np.nan, 0, np.nan, 1, 1],
        [0, 1, np.nan, 0, 0, np.nan, 0, 0],
    ]
    assert found.alarms().index.tolist() == list("abcd")
    np.testing.assert_allclose(found.alarms(), expected)
    assert found.detection == pytest.approx((10, 11, 0.4, 4 / 11, 8 / 21, 1.5, 4, 2))
    assert "matches on the last row of: no series" in str(found)
    assert "2.0 rows late" in str(gpuevo.score_pattern("alarm", panel, target="broken", horizon=2, test_series=["b"]))
    ending = gpuevo.score_pattern("alarm", panel[(panel.series != "b") | (panel.date < 13)], target="broken", horizon=2)
    assert ending.matching_now == ("b",)  # steps are ages, so a younger machine is live too
    with pytest.raises(ValueError, match="try period='all'"):
        found.alarms(panel[panel.series == "training"])
    panel.to_csv(tmp_path / "machines.csv", index=False)
    flags = "--score", "alarm", "--target", "broken", "--horizon", 2, "--test-series", "a,b,c,d", "--alarms"
    assert gpuevo_command("patterns", tmp_path / "machines.csv", *flags)[1].splitlines()[-1].split()[:4] == list("d01-")
    assert "precision 40%, recall 36%, F1 0.38; warns 1.5 rows ahead; 2 of 4 alarms are false" in str(found)
    gpuevo.save(found, tmp_path / "found.json")
    assert str(gpuevo.load(tmp_path / "found.json")) == str(found)


def exported(model):
    names = {}
    exec(model.to_python(), names)
    return names["predict"]


@given(pattern_reference.conditions(anything=True))
def test_pandas_code_matches_the_same_rows(pattern):
    shuffled = pattern_reference.PANEL.sample(frac=1, random_state=0)
    found, (_, tied) = unscored(pattern), pattern_reference.reference(pattern)
    matched, certain = exported(found)(shuffled), ~tied[shuffled.index]
    assert matched.index.equals(shuffled.index)
    np.testing.assert_array_equal(matched[certain], found.predict(shuffled)[certain])


def test_the_command_exports_patterns_with_where_and_gaps(gpuevo_command, tmp_path):
    PRICES.to_parquet(prices := tmp_path / "prices")
    flags = "--score", PATTERN, "--score", "rank(volume) > 0.5", "--where", "high > 20", "--max-gap", 3, "--horizon", 2
    status, out, _ = gpuevo_command(
        "patterns", prices, *flags, "--backtest", "--save", model := tmp_path / "found.json"
    )
    assert (status, "Sharpe (a year)" in out) == (0, True)
    names = {}
    exec(gpuevo_command("export", model, "--format", "python")[1], names)
    np.testing.assert_array_equal(names["predict"](PRICES), gpuevo.load(model).predict(PRICES))
    assert "INTERVAL" in gpuevo_command("export", model, "--dialect", "duckdb")[1]
    assert gpuevo_command("export", model, "--returns", "probability")[0] == 2


def test_exports_read_the_training_files_missing_codes_under_the_given_names(gpuevo_command, tmp_path):
    panel = pd.DataFrame({"unit": "a", "cycle": range(40), "Temp": [5, -999, -3, 8] * 10})
    panel.to_csv(tmp_path / "log.csv", index=False)
    names, model = ("--series", "unit", "--date", "cycle"), tmp_path / "cold.json"
    flags = "--score", "Temp < 0", "--target", "difference(Temp)", "--horizon", 1, "--missing", -999, "--save", model
    assert gpuevo_command("patterns", tmp_path / "log.csv", *names, *flags)[0] == 0
    expected = [False, False, True, False] * 10
    assert np.ravel(exported(gpuevo.load(model))(panel, series="unit", date="cycle")).tolist() == expected
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        panel.to_sql("log", database)
        for own in (names, ("--series", "", "--date", "cycle")):
            query = gpuevo_command("export", model, "--dialect", "sqlite", "--table", "log", *own)[1]
            assert [row[-1] for row in sorted(database.execute(query))] == expected
    assert "for patterns in SQL" in gpuevo_command("export", model, "--format", "python", *names)[2]


def test_exported_code_parses_iso_dates_and_refuses_to_sort_others_as_text():
    found = gpuevo.score_pattern("rank(close / close[-2]) < 0.5", PRICES, max_gap=4)
    iso, american = (PRICES.assign(date=PRICES.date.dt.strftime(form)) for form in ("%Y-%m-%d", "%m/%d/%Y"))
    np.testing.assert_array_equal(exported(found)(iso), found.predict(PRICES))
    with pytest.raises(ValueError, match="ISO8601"):
        exported(found)(american)
