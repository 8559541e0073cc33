"""A few shapes serve tables of all sizes, and their padding changes no count."""

import math

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuevo
from gpuevo import rules, trees
from gpuevo.bitmaps import layout
from gpuevo.bitmaps.budget import MIN_PADDED_TESTS, index_room
from gpuevo.bitmaps.building import HUGE_WORDS
from gpuevo.bitmaps.counting import count
from gpuevo.bitmaps.ordered import count_in_order
from gpuevo.bitmaps.table import cover_totals
from gpuevo.bitmaps.tiles import tile_count


def table(rows, decimals=1):
    rng = np.random.default_rng(rows)
    X = rng.random((rows, 3)).round(decimals)
    return X, (X[:, 0] + rng.random(rows) > 1.2).astype(int)


def shapes(data):
    return jax.tree.structure(data), tuple(map(np.shape, jax.tree.leaves(data)))


@pytest.mark.parametrize("classes", [2, 3, 10])
def test_twenty_shapes_serve_a_thousand_to_ten_million_rows(classes):
    found = set()
    for rows in np.geomspace(1000, 10**7, 3000).astype(int).tolist():
        room = index_room(30 * 10**9, 1, rows, 28, classes, 85, pad=True)
        blocks, words = layout.block_shape(rows, classes, 28, room.pad)
        assert 32 * blocks * words >= rows + classes * (32 * words - 1)  # however the rows fall into classes
        found.add((blocks, words, room.tests, blocks * words > HUGE_WORDS))
    assert len(found) <= 20


@pytest.mark.parametrize(("rows", "decimals"), [(3000, 9), (3000, 1), (50_000, 2)])
@pytest.mark.parametrize("family", [trees, rules])
def test_a_twentieth_fewer_rows_compile_nothing(compilations, family, rows, decimals):
    def prepared(rows):
        data, _ = family.prepare(*table(rows, decimals))
        return gpuevo.subset(data, np.arange(rows) % 3 > 0)

    first, compiled = prepared(rows), len(compilations)
    assert shapes(prepared(rows * 19 // 20)) == shapes(first)
    assert compilations[compiled:] == []


def test_padding_gives_way_to_thresholds_that_are_scarce():
    for budget in np.geomspace(5e7, 5e9, 30).astype(int).tolist():
        padded, tight = (index_room(budget, 1, 300_000, 10, 2, 31, pad) for pad in (True, False))
        assert (tight.pad, padded == tight) == (False, not padded.pad)
        assert padded.tests >= min(tight.tests, 10 * MIN_PADDED_TESTS)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("pad", [True, False])
def test_counts_in_tiles_equal_those_of_the_raw_rows(pad, weighted):
    X, y = table(70_000)
    data, schema = rules.prepare(X, y, pad=pad, sample_weight=np.full(len(y), 2.0) if weighted else None)
    if pad:
        assert tile_count(len(data.rows.valid), len(data.rows.block_class)) > 1
    rng = np.random.default_rng(0)
    literals = rng.integers(2, 2 * schema.first_tests[-1], size=(8, 2), dtype=np.int32)
    masks = np.stack([rng.random(len(y)) < 0.5, np.arange(len(y)) < 100])
    conditions = [[(schema.condition(each // 2), each % 2) for each in own] for own in literals]
    covers = np.array(
        [np.all([test.holds(X[:, test.column]) != fails for test, fails in own], 0) for own in conditions]
    )

    def counted(mask):
        own = gpuevo.subset(data, mask)
        both = count(own, literals, np.ones(8, bool)), count_in_order(own, literals, np.int32(8))
        return [each[:, own.classes // 2 :][:, :2] if weighted else each[:, :2] for each in both]

    first_to_match = covers & (covers.cumsum(axis=0) == 1)
    for found, rows in zip(jax.jit(jax.vmap(counted))(masks), (covers, first_to_match), strict=True):
        assert found.tolist() == [[np.bincount(y[own & mask], minlength=2).tolist() for own in rows] for mask in masks]


@pytest.mark.parametrize(("block", "columns"), [(1, 4), (16, 4), (16, 12), (128, 4)])
@given(st.integers(0, 99), st.booleans())
def test_each_form_of_the_sums_by_class_equals_a_plain_one(block, columns, seed, summed):
    rng = np.random.default_rng(seed)
    cover, block_class = rng.integers(2**32, size=(3, 5, block), dtype=np.uint32), rng.integers(columns, size=5)
    sums = rng.integers(-99, 99, (columns, 5)) if summed else np.eye(columns, dtype=int)[:, block_class]
    found = jax.jit(cover_totals, static_argnums=3)(
        cover.reshape(3, math.prod(cover.shape[1:])), block_class, sums if summed else None, columns
    )
    np.testing.assert_array_equal(found, np.bitwise_count(cover).sum(axis=2, dtype=int) @ sums.T)
