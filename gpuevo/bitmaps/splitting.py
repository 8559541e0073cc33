"""Finding, on the sample, a test that passes some rows and fails others."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from gpuevo.bitmaps.packing import popcount
from gpuevo.bitmaps.sampling import column_range, random_tests, sample_bitmaps
from gpuevo.bitmaps.table import Table
from gpuevo.engine.random import categorical, expand_uniform, log_uniform_step, randint

SURVEYED_TESTS = 128
SURVEYED_WORDS = 64
NEIGHBOURS = 16
WEIGHT_STEPS = 1024


class Goal(NamedTuple):
    """Of the sampled `rows`, those in `passing` should pass and the rest fail, or `either_way` round."""

    rows: jax.Array  # (words,)
    passing: jax.Array  # (words,)
    class_weight: jax.Array  # (classes,)
    either_way: jax.Array


def best_test(uniform: jax.Array, survey: jax.Array, table: Table, goal: Goal, near: jax.Array) -> jax.Array:
    """Return a test that does well by `goal`: around the test `near`, or anywhere if that is negative.

    Tests from all columns are surveyed on part of the sample, and the winner's neighbours are compared on all
    of it. `survey` is the uniform number that decides the tests surveyed: a population shares it, so that
    they are read once.
    """
    drawn = expand_uniform(uniform, 4)
    # Whole weights keep the sums exact, so that batching cannot change which test wins.
    weights = jnp.ceil(goal.class_weight / jnp.maximum(goal.class_weight.max(), 1e-30) * WEIGHT_STEPS - 0.01)
    weights = weights.astype(jnp.int32)[table.sample.word_class]

    def choose(uniform: jax.Array, tests: jax.Array, passing: jax.Array, words: jax.Array | slice) -> jax.Array:
        rows, weight = goal.rows[words], weights[words]
        missed = (popcount((passing ^ goal.passing[words]) & rows) * weight).sum(axis=1)
        missed = jnp.where(goal.either_way, jnp.minimum(missed, (popcount(rows) * weight).sum() - missed), missed)
        return tests[categorical(uniform, missed == missed.min())]

    total = len(weights)
    surveyed = min(SURVEYED_WORDS, total)
    words = (jnp.arange(surveyed) * total + randint(expand_uniform(survey, 1), total)) // surveyed
    tests = random_tests(survey, table, SURVEYED_TESTS)
    passing = lax.optimization_barrier(table.sample.index[tests[:, None], words])
    centre = jnp.where(near >= 0, near, choose(drawn[0], tests, passing, words))

    start, stop = column_range(table, centre)
    widest = (stop - start) // (2 * NEIGHBOURS)
    # The survey is coarse, so its winner is followed by one of the wider strides.
    stride = log_uniform_step(jnp.where(near >= 0, drawn[1], 0.7 + 0.3 * drawn[1]), widest)
    offsets = jnp.arange(NEIGHBOURS) - NEIGHBOURS // 2
    jitter = jnp.where(offsets == 0, 0, randint(expand_uniform(drawn[2], NEIGHBOURS), stride) - stride // 2)
    tests = jnp.clip(centre + offsets * stride + jitter, start, stop - 1)
    return choose(drawn[3], tests, sample_bitmaps(table, tests), slice(None))
