import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pattern_reference import PANEL, conditions, reference

from gpuevo import patterns
from gpuevo.patterns.language import Binary, Column, Constant
from gpuevo.patterns.matching import evaluate, truth_values
from gpuevo.patterns.panel import as_panel
from gpuevo.patterns.parsing import MAX_NESTING
from gpuevo.patterns.simplifying import simplify
from gpuevo.patterns.windows import window_summaries

ARRAYS = as_panel(PANEL)


@settings(max_examples=150)
@given(conditions(anything=True))
def test_printing_then_parsing_gives_the_same_pattern(pattern):
    again = patterns.parse(str(pattern))
    assert patterns.parse(str(again)) == again
    np.testing.assert_array_equal(truth_values(again, ARRAYS), truth_values(pattern, ARRAYS))


@given(st.text())
def test_a_column_may_have_any_name(name):
    pattern = Binary(">", Column(name), Constant(-1.5))
    assert patterns.parse(str(pattern)) == pattern
    assert str(pattern).isprintable()


@settings(max_examples=60)
@given(conditions(anything=True))
def test_the_host_evaluator_equals_pandas(pattern):
    expected, tied = reference(pattern)
    np.testing.assert_array_equal(truth_values(pattern, ARRAYS)[~tied], expected[~tied])


@settings(max_examples=100)
@given(conditions(anything=True), conditions(anything=True), st.sampled_from(["and", "or"]))
def test_simplifying_changes_no_row(one, other, joint):
    pattern = Binary(joint, Binary(joint, one, other), one)
    np.testing.assert_array_equal(truth_values(simplify(pattern, ["flag"]), ARRAYS), truth_values(pattern, ARRAYS))


@pytest.mark.parametrize(
    ("text", "shorter"),
    [
        ("a > 1 and b < 2 and a > 3", "b < 2 and a > 3"),
        ("a > 1 or a > 3", "a > 1"),
        ("not not a - b > 0", "a > b"),
        ("not a < b", "a >= b"),
        ("flag[-1] > 0 and flag < 1", "flag[-1] and not flag"),
    ],
)
def test_simplifying_shortens(text, shorter):
    assert str(simplify(patterns.parse(text), ["flag"])) == shorter


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("close[1] > 2", r"character 6: \[1\] would look ahead.*close<HERE>\[1\]"),
        ("mean(close, 5)[+2] > 2", "character 16: expected a number of rows back"),
        ("close > open &", "character 14: write and"),
        ("close = 1", "write =="),
        ("a < b < c", "character 7: comparisons do not chain"),
        ("(a > b) + 1 > 0", "takes numbers"),
        ("a > b and 3", "takes conditions"),
        ("median(a, 3) > 1", "the functions are mean, std, min, max"),
        ("std(a, 1) > 1", "from 2 to"),
        ("mean(a, 2.5) > 1", "whole number"),
        ("Adj Close > 1", "backticks"),
        ("a + b", "a number, not a condition"),
        ("a > 1e999", "too large"),
        ("", "expected a column"),
        ("__import__('os').system('true')", "character 12"),
        ("(" * 5000 + "a", "2,000 names"),
        ("(" * 300 + "a" + ")" * 300, "nested"),
        ("not " * (MAX_NESTING + 1) + "a", "nested"),
        ("a" + " + a" * (MAX_NESTING + 1) + " > 0", "nested"),
    ],
    ids=lambda text: text[:20],
)
def test_an_error_gives_its_position(text, message):
    with pytest.raises(ValueError, match=message):
        patterns.parse(text)


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*"ab()[]-+*/<>=,.`\\ 15e", " and ", " or ", "not ", "mean(", "[-2]", "²", "é"])))
def test_any_text_is_refused_or_read_back(pieces):
    try:
        pattern = patterns.parse("".join(pieces))
    except ValueError:
        return
    assert patterns.parse(str(pattern)) == pattern


@pytest.mark.parametrize("text", ["a / (a - a) > 0 or a > -99", "not a / 0 > 1", "1 / (1 / (a - a)) == 0"])
def test_a_division_by_zero_never_matches(text):
    assert np.isnan(truth_values(patterns.parse(text), ARRAYS)).all()


def test_nothing_crosses_from_one_series_into_the_next():
    panel = as_panel(pd.DataFrame({"series": list("xxxyyy"), "date": [1, 2, 3] * 2, "v": [1.0, 2, 3, 4, 5, 6]}))
    for text, expected in {"v[-2]": [1, 4], "mean(v, 3)": [2, 5], "max(v[-1], 2)": [2, 5]}.items():
        values = evaluate(patterns.parse(f"{text} > 0").left, panel)
        np.testing.assert_array_equal(values, [np.nan, np.nan, expected[0], np.nan, np.nan, expected[1]])


def test_windows_neither_drift_nor_lose_a_small_variance():
    values = np.concatenate([np.full(50, 1e15), 1e9 + np.arange(100) % 2, np.full(30, 0.1)])
    (summary,) = window_summaries(values, [20])
    assert summary.of_kind("mean", 20)[-1] == 0.1
    assert summary.of_kind("std", 20)[-1] == 0
    assert summary.of_kind("std", 20)[140] == pytest.approx(np.std(np.arange(20) % 2, ddof=1), rel=1e-6)
