"""The papers' pages say what the result files do, and the experiments measure what they claim to."""

import shutil

import jax
import numpy as np
import pytest
from PIL import Image
from samples import KEY, assert_same

import gpuevo
from gpuevo import datasets, rules, trees
from reproductions import measuring, pages
from reproductions.rules import published, setting, stages
from reproductions.trees import baselines, counting

each_family = pytest.mark.parametrize("family", pages.families())
needs_c = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


@each_family
def test_a_page_equals_what_its_results_give(family):
    page = (pages.PAGES / f"{family}.md").read_text("utf-8")
    emptied = pages.MADE.sub(r"<!-- \1 -->stale<!-- end -->", page)
    assert page == pages.remade(family, emptied), "run python -m reproductions.pages"
    for path in pages.PAGES.glob(f"pictures/{family}-*.png"):
        with Image.open(path) as picture:
            assert picture.info["results"] == pages.stamp(family), "run python -m reproductions.pages"
        assert f"(pictures/{path.name})" in page


@each_family
def test_every_picture_is_committed_and_can_be_drawn(family, monkeypatch, tmp_path):
    committed = {path.name for path in pages.PAGES.glob(f"pictures/{family}-*.png")}
    monkeypatch.setattr(pages, "PAGES", tmp_path)
    pages.draw(family)
    assert {path.name for path in tmp_path.glob("pictures/*")} == committed


def test_a_marker_without_a_maker_is_refused():
    page = (pages.PAGES / "trees.md").read_text("utf-8")
    with pytest.raises(ValueError, match="must both have renamed, runs"):
        pages.remade("trees", page.replace("<!-- runs -->", "<!-- renamed -->"))


def test_numbers_are_shown_to_their_significant_digits():
    assert [pages.number(value) for value in (0.0996, 0.003, 9.96, 18_849, 0)] == [
        "0.10",
        "0.0030",
        "10",
        "19,000",
        "0.0",
    ]
    assert (pages.span([0.351, 0.349]), pages.span([9, 16], places=0)) == ("0.35", "9 to 16")


def test_splits_and_folds_keep_the_classes_in_proportion():
    y = np.random.default_rng(0).permutation(np.repeat([3, 5, 8], [100, 20, 1]))
    masks, folds = setting.training_masks(y, 2), setting.fold_masks(y, 10)
    assert [np.unique(y[mask], return_counts=True)[1].tolist() for mask in masks] == [[70, 14, 1]] * 2
    assert (masks[0] != masks[1]).any()
    assert ((~folds).sum(axis=0) == 1).all()
    assert ((~folds)[:, y == 5].sum(axis=1) == 2).all()


def test_a_printed_rule_is_read_as_a_conjunction():
    X = np.array([[8, 0], [7, 0], [74, 0], [73, 1]])
    assert published.matches("0>=8 0<=73 1=0", X).tolist() == [True, False, False, False]


@needs_c
def test_the_serial_stages_count_as_the_tensor_and_the_bitmaps_do():
    X, y = datasets.board(500, noise_columns=2)
    y, (data, schema), algorithm = y.astype(np.int32), rules.prepare(X, y), rules.PGA.paper()
    state = gpuevo.run(KEY, algorithm, data, 0).state
    genes, labels = algorithm.encoding(state, schema)
    _, counts = stages.serially(measuring.in_c(stages.SERIAL), genes, labels, X, y)
    by_tensor = jax.jit(lambda: stages.confusion(stages.reduction(rules.coverage_tensor(genes, X)), genes, labels, y))
    np.testing.assert_array_equal(counts, by_tensor())
    np.testing.assert_array_equal(counts[:, :2].sum(axis=1), state.counts[:2].sum(axis=2).ravel())
    assert len(np.unique(counts[:, 0])) > 10


@needs_c
def test_the_serial_baseline_routes_every_row():
    X, y = datasets.board(500, noise_columns=2)
    routing, node = baselines.Routing(X, y), np.zeros(len(y), int)
    for _ in range(4):
        node = 2 * node + 1 + (X[np.arange(len(y)), routing.columns[3, node]] > routing.thresholds[3, node])
    np.testing.assert_array_equal(routing.serially(3)[0], np.bincount(2 * (node - 15) + y, minlength=32))


def test_a_logged_run_is_the_librarys_and_replays_in_any_chunks():
    data, _ = trees.prepare(*datasets.board(1000))
    algorithm = trees.GDT.paper(population=16, max_depth=3)
    run = jax.jit(counting.logged_run, static_argnums=4)
    (state, partial), (same, whole) = (run(KEY, algorithm, data, recounting, 20) for recounting in (False, True))
    assert_same(state, gpuevo.run(KEY, algorithm, data, 20).state)
    assert_same(state, same)
    assert 0 < counting.counted_nodes(*partial) < counting.counted_nodes(*whole)
    replay = jax.jit(counting.replay, static_argnums=3)
    assert_same(replay(data, *whole, 8), replay(data, *whole, None))
