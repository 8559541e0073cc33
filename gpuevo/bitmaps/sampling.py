"""The second door to the rows: drawing from the table's sample, which is the same on every device."""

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
    # The bits from 0 up to each place: that row is at the first place where they number more than `within`.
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
    drawn = expand_uniform(uniform, 2)
    first = categorical(drawn[0], weights)
    rest = jnp.where(jnp.arange(len(weights)) == first, 0, weights)
    return first, jnp.where(rest.max() > 0, categorical(drawn[1], rest), first)


def mixed_dipole(uniform: jax.Array, table: Table, cover: jax.Array) -> jax.Array:
    """Return two rows of `cover` of different classes, `(2,)`; of one class, if it holds no more."""
    drawn = expand_uniform(uniform, 3)
    rows, counts = rows_of_each_class(drawn[0], table, cover)
    classes = jnp.stack(two_classes(drawn[1], counts * table.sample_weight))
    return rows[classes, randint(expand_uniform(drawn[2], 2), 2)]


def passes(table: Table, tests: jax.Array, rows: jax.Array) -> jax.Array:
    """Return whether sampled `rows` pass `tests`; the two broadcast."""
    words = table.sample.index[tests, rows >> 5]
    return (words >> (rows & 31).astype(jnp.uint32)) & 1 == 1


def separating_test(uniform: jax.Array, table: Table, dipole: jax.Array, boundaries: bool) -> jax.Array:
    """Return a random test that parts the two rows of `dipole`, or test 0 if they agree in every column.

    With `boundaries`, a threshold is one that lies between classes.
    """
    drawn = expand_uniform(uniform, 2)
    entries = table.entries[:, dipole]
    differ = entries[:, 0] != entries[:, 1]
    first, second = entries[categorical(drawn[0], differ)]
    low, high = jnp.minimum(first, second), jnp.maximum(first, second)
    test = low + randint(drawn[1], high - low)
    if boundaries:
        start, stop = table.tests.boundaries_before[jnp.maximum(jnp.stack([low, high]), 0)]
        test = jnp.where(stop > start, table.tests.boundaries[start + randint(drawn[1], stop - start)], test)
    # A category or a missing value has a test of its own, written `~test`.
    test = jnp.where(first < 0, ~first, jnp.where(second < 0, ~second, test))
    return jnp.where(first != second, test, 0)


def column_range(table: Table, test: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return the first test of `test`'s column, and the first after it."""
    column = table.tests.column[test]
    return table.tests.first[column], table.tests.first[column + 1]


def shifted_test(uniform: jax.Array, table: Table, test: jax.Array, boundaries: bool) -> jax.Array:
    """Return another test of the same column, as often near as far. With `boundaries`, one between classes."""
    drawn = expand_uniform(uniform, 2)
    start, stop = column_range(table, test)
    place = test
    if boundaries:
        start, stop, place = table.tests.boundaries_before[jnp.stack([start, stop, test])]
    step = log_uniform_step(drawn[0], (stop - start) // 3) * jnp.where(drawn[1] < 0.5, -1, 1)
    place = jnp.clip(place + step, start, stop - 1)
    return jnp.where(stop > start, table.tests.boundaries[place], test) if boundaries else place


def random_tests(uniform: jax.Array, table: Table, count: int) -> jax.Array:
    """Return `count` tests, spread evenly over the columns and over each column's tests."""
    columns = table.tests.columns
    drawn = expand_uniform(uniform, count + 1)
    few = columns <= count
    column = jnp.where(few, (jnp.arange(count) + randint(drawn[0], columns)) % columns, randint(drawn[1:], columns))
    turns = ceil_div(count, columns)
    fraction = (jnp.arange(count) // columns + expand_uniform(drawn[0], count)) / turns
    start, stop = table.tests.first[column], table.tests.first[column + 1]
    return start + randint(fraction, stop - start)


def sample_bitmaps(table: Table, tests: jax.Array) -> jax.Array:
    """Return the sampled rows that pass each of `tests`, `(..., words)`."""
    return bitmaps(table.sample.index, tests)
