"""Memory maps and Parquet files are read in pieces, and give what the table in memory gives."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from samples import KEY, assert_same, encode, mixed_table

import gpuevo
from gpuevo import trees
from gpuevo.bitmaps.counting import count
from gpuevo.tables import candidates, pieces
from gpuevo.tables.columns import CategoricalColumn


@pytest.fixture
def small_pieces(monkeypatch):
    def shrink(rows, studied):
        monkeypatch.setattr(pieces, "PIECE_ROWS", rows)
        monkeypatch.setattr(candidates, "PIECE_ROWS", rows)
        monkeypatch.setattr(candidates, "SUBSAMPLE_ROWS", studied)

    return shrink


def test_parquet_in_pieces_equals_the_frame(tmp_path, small_pieces):
    X, y = mixed_table()
    X.loc[:150, "colour"] = None  # whole pieces that do not show the column's kind
    X.assign(label=y).set_axis(range(5, 805, 2)).to_parquet(tmp_path / "table", row_group_size=90, index=True)
    expected, schema = trees.prepare(X, y)
    small_pieces(64, 1000)
    data, found = trees.prepare(tmp_path / "table", "label")
    assert (found.names, found.signature) == (schema.names, schema.signature)
    assert_same(data, expected)
    with pytest.raises(ValueError, match="no column 'lable'"):
        trees.prepare(tmp_path / "table", "lable")


def test_what_the_studied_rows_miss_is_still_known(small_pieces):
    small_pieces(256, 50)
    X = pd.DataFrame({"number": np.append(np.arange(1999.0), np.nan), "text": ["usual"] * 1999 + ["rare"]})
    X["late"] = pd.Series([1] * 1999 + ["word"], dtype=object)
    number, text, late = encode(X, np.arange(2000) % 2, None, None, None, 999)[1].columns
    assert (number.fill, text.categories, type(late)) == (None, ("usual", "rare"), CategoricalColumn)


def test_a_memory_map_is_never_copied_whole(tmp_path, small_pieces, monkeypatch):
    small_pieces(2**13, 2**13)
    monkeypatch.setattr(pieces, "THREADS", 2)
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float64, (2**19, 8))
    X[:] = np.random.default_rng(0).integers(9, size=X.shape)
    y = (X[:, 3] > 4).astype(np.uint8)
    trees.prepare(X, y)  # compiles
    tracemalloc.start()
    data, schema = trees.prepare(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 3
    assert str(schema.condition(29)) == "x3 <= 4.5"
    assert count(data, np.array([[58]]), np.ones(1, bool))[0].tolist() == [(y == 0).sum(), 0, 0, 0]


def test_a_population_that_cannot_fit_is_refused_before_it_is_made():
    with pytest.raises(ValueError, match=r"needs a memory_budget of over .*GB.*fewer or smaller"):
        gpuevo.evolve(KEY, trees.GDT(population=10**6, max_depth=12), trees.prepare(*mixed_table())[0], 1)
