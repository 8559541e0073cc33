import numpy as np
import pandas as pd
import pytest
from samples import mixed_table

from gpuevo.app.cli.column_checks import build_task

X, Y = mixed_table()
TABLE = X.assign(label=Y)
RNG = np.random.default_rng(1)
ROWS = np.arange(len(TABLE))


def led_by(name, values):
    return pd.concat([pd.DataFrame({name: values}), TABLE], axis=1)


def test_the_summary_counts_rows_columns_and_classes():
    frame = pd.DataFrame({"a": [1, 2, None, 4], "b": list("xyxy"), "c": [1, 1, 2, 2], "d": 0, "Kind": [1, 1, 2, None]})
    frame.attrs["notes"] = ["the decimal mark is a comma"]
    task = build_task(frame, " kind", drop=["D"], categorical=["2"], keep=[])
    assert task.summary == [
        "3 rows; 3 columns: 1 numeric, 2 categorical; missing values in 1 row",
        "Kind has 2 classes: 1 (2), 2 (1)",
        "left out 1 row with no Kind, d (--drop); the decimal mark is a comma",
    ]
    assert (list(task.X), task.categorical, task.warnings) == (["a", "b", "c"], ["c"], [])


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("", ROWS * 2, "row numbers"),
        ("PassengerId", RNG.permutation(ROWS), "identifier"),
        ("customer_id", ROWS * 3 // 4, "identifier"),
        ("case", ROWS + 1, "identifier"),
        ("x0", 10**6 + np.cumsum(RNG.integers(-5, 500, len(ROWS))), "identifier"),
        ("email", [f"user{row}@example.org" for row in ROWS], "identifier"),
        ("joined", [f"2020-01-{row % 28 + 1:02}" for row in ROWS], "dates"),
        ("joined", pd.to_datetime(ROWS % 5, unit="D"), "dates"),
        ("income", ["unknown", *map(str, RNG.random(len(ROWS) - 1))], "not all numbers"),
    ],
)
def test_a_column_that_no_model_should_test_is_left_out_unless_asked_for(name, values, reason):
    task = build_task(led_by(name, values), "label", [], [], [])
    assert (task.left_out, list(task.X)) == ({name: reason}, list(X))
    assert [message.startswith(f"left out column {name!r}") for message in task.warnings] == [True]
    assert name in build_task(led_by(name, values), "label", [], ["0"], []).X
    assert build_task(led_by(name, values), "label", ["0"], [], []).warnings == []
    if reason != "dates":
        assert name in build_task(led_by(name, values), "label", [], [], ["0"]).X


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("salary", RNG.integers(10**4, 10**6, len(ROWS))),
        ("x0", RNG.integers(10**4, 10**6, len(ROWS))),
        ("paid", RNG.permutation(ROWS)),
        ("store_id", ROWS % 12),
        ("year", ROWS + 1600),
    ],
)
def test_an_ordinary_column_is_used_without_a_warning(name, values):
    task = build_task(led_by(name, values), "label", [], [], [])
    assert (task.left_out, task.warnings) == ({}, [])


CODES = Y.factorize()[0]


@pytest.mark.parametrize(
    ("values", "leaks"),
    [
        (Y.str.upper(), True),
        (CODES + RNG.random(len(ROWS)), True),
        (np.where(CODES == 0, np.nan, CODES + RNG.random(len(ROWS))), True),
        (np.where(RNG.random(len(ROWS)) < 0.1, 0, CODES), False),
        (CODES + 1.3 * RNG.random(len(ROWS)), False),
    ],
)
def test_a_column_that_leaks_the_target_is_warned_of(values, leaks):
    task = build_task(led_by("outcome", values), "label", [], [], [])
    assert ["'outcome' alone predicts 'label' almost perfectly" in message for message in task.warnings] == (
        [True] if leaks else []
    )
    assert "outcome" in task.X


def test_values_typed_in_two_ways_are_warned_of():
    frame = pd.DataFrame({"colour": ["red", "Red.", "red"], "label": ["yes", "no", "YES"]})
    first, second = build_task(frame, "label", [], [], []).warnings
    assert "both 'YES' and 'yes'" in first
    assert "both 'red' and 'Red.'" in second
