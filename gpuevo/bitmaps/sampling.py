"""Random rows and tests, drawn from the table's sample, which is the same on every device."""

import jax
import jax.numpy as jnp

from gpuevo.bitmaps.counting import bitmaps
from gpuevo.bitmaps.packing import popcount
from gpuevo.bitmaps.table import Table, class_counts
from gpuevo.engine.random import categorical, expand_uniform, log_uniform_step, randint
from gpuevo.engine.sizes import ceil_div


def kth_rows(cover: jax.Array, ranks: jax.Array) -> jax.Array:
    """Return the position of the k-th row of `cover`, `(words,)`, for each k in `ranks`, counted from 0."""
    sizes = popcount(cover)
    running = jnp.cumsum(sizes)
    word = jnp.minimum((running <= ranks[..., None]).sum(axis=-1), len(cover) - 1)
    within = ranks - (running - sizes)[word]
    # The bits from 0 up to each position: that row is at the first where they number more than `within`.
    low_bits = cover[word][..., None] << jnp.arange(31, -1, -1, dtype=jnp.uint32)
    return 32 * word + jnp.minimum((popcount(low_bits) <= within[..., None]).sum(axis=-1), 31)


def rows_of_each_class(uniform: jax.Array, table: Table, cover: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return two random rows of each class in `cover`, `(classes, 2)`, and its class counts.

    The rows are positions in the sample, and mean nothing for a class whose count is zero.
    """
    counts = class_counts(cover, table.sample.block_class, table.classes)
    within = randint(expand_uniform(uniform, 2 * table.classes).reshape(-1, 2), counts[:, None])
    before = jnp.where(jnp.tri(table.classes, k=-1, dtype=bool), counts, 0).sum(axis=1)
    return kth_rows(cover, before[:, None] + within), counts


def two_classes(uniform: jax.Array, weights: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return two classes drawn by `weights` without replacement; the same twice if only one has weight."""
    first_draw, second_draw = expand_uniform(uniform, 2)
    first = categorical(first_draw, weights)
    rest = jnp.where(jnp.arange(len(weights)) == first, 0, weights)
    return first, jnp.where(rest.max() > 0, categorical(second_draw, rest), first)


def mixed_dipole(uniform: jax.Array, table: Table, cover: jax.Array) -> jax.Array:
    """Return a mixed dipole: two rows of `cover` of different classes, `(2,)`, if it holds two classes."""
    rows_draw, classes_draw, choice_draw = expand_uniform(uniform, 3)
    rows, counts = rows_of_each_class(rows_draw, table, cover)
    classes = jnp.stack(two_classes(classes_draw, counts * table.sampled_class_weight))
    return rows[classes, randint(expand_uniform(choice_draw, 2), 2)]


def passes(table: Table, tests: jax.Array, rows: jax.Array) -> jax.Array:
    """Return whether sampled `rows` pass `tests`; the two broadcast."""
    words = table.sample.index[tests, rows >> 5]
    return (words >> (rows & 31).astype(jnp.uint32)) & 1 == 1


def separating_test(uniform: jax.Array, table: Table, dipole: jax.Array, boundaries: bool) -> jax.Array:
    """Return a random test that separates the two rows of `dipole`, or test 0 if they agree in every column.

    With `boundaries`, a threshold is one that lies between classes.
    """
    column_draw, test_draw = expand_uniform(uniform, 2)
    entries = table.entries[:, dipole]
    differ = entries[:, 0] != entries[:, 1]
    first, second = entries[categorical(column_draw, differ)]
    low, high = jnp.minimum(first, second), jnp.maximum(first, second)
    test = low + randint(test_draw, high - low)
    if boundaries:
        start, stop = table.tests.boundaries_before[jnp.maximum(jnp.stack([low, high]), 0)]
        test = jnp.where(stop > start, table.tests.boundaries[start + randint(test_draw, stop - start)], test)
    # A category or a missing value has a test of its own, written `~test`.
    test = jnp.where(first < 0, ~first, jnp.where(second < 0, ~second, test))
    return jnp.where(first != second, test, 0)


def column_range(table: Table, test: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return the first test of `test`'s column, and the first after it."""
    column = table.tests.column[test]
    return table.tests.first[column], table.tests.first[column + 1]


def shifted_test(uniform: jax.Array, table: Table, test: jax.Array, boundaries: bool) -> jax.Array:
    """Return another test of the same column, at a log-uniform distance. With `boundaries`, one between classes."""
    length_draw, direction_draw = expand_uniform(uniform, 2)
    start, stop = column_range(table, test)
    index = test
    if boundaries:
        start, stop, index = table.tests.boundaries_before[jnp.stack([start, stop, test])]
    step = log_uniform_step(length_draw, (stop - start) // 3) * jnp.where(direction_draw < 0.5, -1, 1)
    index = jnp.clip(index + step, start, stop - 1)
    return jnp.where(stop > start, table.tests.boundaries[index], test) if boundaries else index


def random_tests(uniform: jax.Array, table: Table, count: int) -> jax.Array:
    """Return `count` tests, stratified over the columns and over each column's tests."""
    columns = table.tests.columns
    draws = expand_uniform(uniform, count + 1)
    offset_draw, column_draws = draws[0], draws[1:]
    few = columns <= count
    column = jnp.where(
        few, (jnp.arange(count) + randint(offset_draw, columns)) % columns, randint(column_draws, columns)
    )
    per_column = ceil_div(count, columns)
    fraction = (jnp.arange(count) // columns + expand_uniform(offset_draw, count)) / per_column
    start, stop = table.tests.first[column], table.tests.first[column + 1]
    return start + randint(fraction, stop - start)


def sample_bitmaps(table: Table, tests: jax.Array) -> jax.Array:
    """Return the sampled rows that pass each of `tests`, `(..., words)`."""
    return bitmaps(table.sample.index, tests)
