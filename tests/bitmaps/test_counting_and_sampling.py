"""Counting and sampling, against the raw rows."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import KEY, mixed_table

import gpuevo
from gpuevo import trees
from gpuevo.bitmaps import sampling
from gpuevo.bitmaps.counting import count
from gpuevo.bitmaps.index import CodedRows, in_batches, shard_shape, whole_blocks
from gpuevo.bitmaps.layout import arrange, block_shape
from gpuevo.bitmaps.packing import pack, unpack
from gpuevo.datasets.generated import board
from gpuevo.engine.random import uniform

X, y = mixed_table()


@pytest.fixture(scope="module")
def prepared():
    return trees.prepare(X, y)


def passing(schema, test, X=X):
    if test == 0:
        return np.ones(len(X), bool)
    condition = schema.condition(test)
    return condition.holds(schema.values(X, [condition.column])[0][condition.column])


def test_every_bitmap_holds_the_rows_that_meet_its_condition(prepared):
    data, schema = prepared
    origin, bits = np.asarray(data.rows.origin), np.asarray(unpack(data.rows.index[: schema.first_tests[-1]]))
    for test, row in enumerate(bits):
        np.testing.assert_array_equal(row[origin >= 0], passing(schema, test)[origin[origin >= 0]])


@given(st.lists(st.integers(0, 3000), min_size=2, max_size=12).filter(sum), st.integers(0, 8))
def test_each_row_stands_once_in_a_block_of_its_class(sizes, pieces):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    origin, block_class = arrange(labels, *block_shape(len(labels), len(sizes), columns=1, pad=True), shuffle=True)
    if pieces:
        shape = shard_shape(len(block_class), len(origin) // 32 // len(block_class), 1)
        rows = [
            [own[labels[own] == label] for label in range(len(sizes))]
            for own in np.array_split(np.arange(len(labels)), pieces)
        ]
        runs = ([CodedRows(each[None].astype(np.uint16), each) for each in piece] for piece in rows)
        batches, classes = zip(*in_batches(whole_blocks(runs, 32 * shape.words), shape, 1), strict=True)
        origin, block_class = np.concatenate([batch.origin for batch in batches]), np.concatenate(classes)
        assert len(batches) <= shape.batches
        np.testing.assert_array_equal(np.concatenate([batch.codes[0] for batch in batches]), np.maximum(origin, 0))
    np.testing.assert_array_equal(np.sort(origin[origin >= 0]), np.arange(len(labels)))
    position_class = np.repeat(block_class, len(origin) // len(block_class))
    np.testing.assert_array_equal(position_class[origin >= 0], labels[origin[origin >= 0]])


def test_counts_under_nested_vmaps_of_subsets_and_conjunctions(prepared):
    data, schema = prepared
    rng = np.random.default_rng(0)
    literals = rng.integers(2 * schema.first_tests[-1], size=(2, 150, 3)) * (rng.random((2, 150, 3)) < 0.7)
    wanted, masks = rng.random((2, 150)) < 0.6, rng.random((3, len(y))) < 0.5
    counted = jax.vmap(lambda mask: jax.vmap(count, (None, 0, 0))(gpuevo.subset(data, mask), literals, wanted))(masks)
    for fold, run, item in np.ndindex(3, 2, 150):
        rows = np.all([passing(schema, each // 2) != each % 2 for each in literals[run, item]], axis=0) & masks[fold]
        expected = [wanted[run, item] * np.sum(y[rows] == label) for label in schema.classes]
        assert np.asarray(counted)[fold, run, item].tolist() == [*expected, 0]


def test_vmap_over_whole_tables(prepared):
    tables = [prepared[0], trees.prepare(*mixed_table(1), schema=prepared[1])[0]]
    literals, wanted = jnp.array([[200], [431]]), jnp.ones(2, bool)
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *tables)
    expected = [count(table, literals, wanted) for table in tables]
    np.testing.assert_array_equal(jax.vmap(count, (0, None, None))(stacked, literals, wanted), expected)


@given(st.integers(0, 999), st.floats(0.02, 1))
def test_kth_row(seed, density):
    bits = np.random.default_rng(seed).random(640) < density
    found = sampling.kth_rows(pack(jnp.asarray(bits)), jnp.arange(640))
    np.testing.assert_array_equal(np.asarray(found)[: bits.sum()], np.flatnonzero(bits))


@pytest.mark.parametrize("boundaries", [False, True])
def test_a_dipole_is_mixed_lies_in_its_node_and_is_parted_by_its_test(prepared, boundaries):
    data, schema = prepared
    node = 250

    def draw(numbers):
        dipole = sampling.mixed_dipole(numbers[0], data, data.sample.index[node] & data.sample.valid)
        return data.sample.origin[dipole], sampling.separating_test(numbers[1], data, dipole, boundaries)

    rows, tests = jax.device_get(jax.jit(jax.vmap(draw))(uniform(KEY, 300, 2)))
    assert passing(schema, node)[rows].all()
    assert (y.to_numpy()[rows[:, 0]] != y.to_numpy()[rows[:, 1]]).all()
    assert all(passing(schema, test)[pair].sum() == 1 for pair, test in zip(rows, tests, strict=True))
    assert np.isin(tests, data.tests.boundaries).all() == boundaries
    assert len({schema.condition(test).name for test in tests}) == 7  # every column but the constant one


@pytest.mark.parametrize("budget", [30_000_000, 60_000_000])
def test_a_large_table_is_thinned_to_its_budget_and_sampled(budget):
    points, colours = board(50_000)
    colours[:3] = 2
    with pytest.warns(UserWarning, match="to fit memory_budget"):
        data, schema = trees.prepare(points, colours, memory_budget=budget)
    assert sum(leaf.nbytes for leaf in jax.tree.leaves(data)) <= budget
    sampled = np.asarray(data.sample.origin)
    assert {0, 1, 2} <= set(sampled.tolist())  # the rare class is there whole
    assert len(set(sampled[sampled >= 0].tolist())) == (sampled >= 0).sum() < 31_000
    rows = passing(schema, 40, points)
    assert (
        count(data, jnp.array([[80]]), jnp.ones(1, bool))[0].tolist()
        == np.bincount(colours[rows], minlength=4).tolist()
    )


@pytest.mark.filterwarnings("ignore:to fit memory_budget")
def test_a_budget_that_is_too_small_names_one_that_will_do():
    with pytest.raises(ValueError, match="need a memory_budget of at least") as refusal:
        trees.prepare(X, y, memory_budget=1000)
    needed = str(refusal.value).split("at least ")[1].split(",")[0]
    assert trees.prepare(X, y, memory_budget=needed)[0].class_rows.sum() == len(y)
    with pytest.raises(ValueError, match="like '2GB'"):
        trees.prepare(X, y, memory_budget="plenty")


@pytest.mark.parametrize("mask", [np.ones(399, bool), np.arange(400)])
def test_a_mask_must_be_one_boolean_a_row(prepared, mask):
    with pytest.raises(ValueError, match="one boolean for each row"):
        gpuevo.subset(prepared[0], mask)


def test_the_grid_lists_each_columns_own(prepared):
    data, schema = prepared
    expected = np.zeros(data.tests.grid.shape, int)
    tested = [column for column in schema.columns if column.test_count]
    for row, column, first in zip(expected, tested, np.unique(schema.first_tests), strict=False):
        row[:] = (first + column.grid()) * (1 if hasattr(column, "thresholds") else -1)
    assert {-1, 0, 1} == set(np.sign(expected[:, 0]))
    np.testing.assert_array_equal(data.tests.grid, expected)


def test_a_short_wide_table_takes_memory_by_its_cells_and_counts_right():
    wide = np.random.default_rng(0).normal(size=(40, 2000))
    labels = wide[:, 1777] > 0
    data, schema = trees.prepare(wide, labels, memory_budget="20MB")
    assert sum(leaf.nbytes for leaf in jax.tree.leaves(data)) < 120 * wide.size
    tests = np.arange(*schema.first_tests[1777:1779])
    expected = [np.bincount(labels[passing(schema, test, wide)], minlength=4) for test in tests]
    assert len(tests) == 39
    np.testing.assert_array_equal(count(data, 2 * tests[:, None], np.ones(39, bool)), expected)
