"""The ranks that a GPU works out, run on whatever device there is, against the host's."""

from unittest import mock

import jax
import numpy as np
import pandas as pd
import pytest

from gpuevo import patterns
from gpuevo.patterns.device import table_ranks
from gpuevo.patterns.matching import evaluate
from gpuevo.patterns.panel import as_panel


def ragged_panel():
    """Series that start, end and pause at different dates, with missing values, zeros and many ties."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"series": np.repeat(np.arange(37), 90), "date": np.tile(np.arange(90), 37)})
    frame["close"] = rng.integers(1, 12, len(frame)).astype(float)
    frame["volume"] = np.where(rng.random(len(frame)) < 0.03, np.nan, rng.integers(0, 4, len(frame)))
    frame["flow"] = rng.normal(size=len(frame)).astype(np.float32)
    return frame[(frame.date >= frame.series) & (frame.date < 90 - frame.series % 9) & (rng.random(len(frame)) > 0.02)]


def test_the_devices_ranks_equal_the_hosts(monkeypatch):
    panel, options = as_panel(ragged_panel()), {"horizon": 2, "ranks": True, "windows": (2, 4), "max_lag": 6}
    expected, schema = patterns.prepare(panel, **options)
    monkeypatch.setattr(table_ranks, "suit", lambda *_: True)
    data, _ = patterns.prepare(panel, **options)
    assert [as_ratio for _, as_ratio in schema.ranked] == [True, True, False]
    terms, origin = [term for views in schema.features for term in views], np.asarray(data.rows.origin)
    for term, line, host_line in zip(terms, *jax.device_get([data.rows.values, expected.rows.values]), strict=True):
        assert (np.isnan(line) == np.isnan(host_line)).all(), term
        if str(term).startswith("rank(std("):  # a square root's rounding parts ties, each time in another way
            by_date = pd.Series(evaluate(term.operand, panel).round(5)).groupby(panel.day)
            low, high = (by_date.rank(method, pct=True) for method in ("min", "max"))
            ranks = line[-len(origin) :][origin >= 0]
            assert not ((ranks < low - 1e-6) | (ranks > high + 1e-6)).any(), term
        else:
            np.testing.assert_array_equal(line, host_line, str(term))
    assert data.fingerprint() == expected.fingerprint()


@pytest.mark.parametrize(("shared_dates", "suits"), [(True, True), (False, False)])
def test_a_panel_whose_dates_differ_widely_in_size_is_left_to_the_host(monkeypatch, shared_dates, suits):
    monkeypatch.setattr(table_ranks, "jax", mock.Mock(default_backend=lambda: "gpu"))
    monkeypatch.setattr(table_ranks, "MIN_ROWS", 1)
    frame = ragged_panel()
    own_dates = np.where(frame.date == 50, 0, 1000 * frame.series + frame.date + 1)
    assert table_ranks.suit(as_panel(frame if shared_dates else frame.assign(date=own_dates)), None) == suits
