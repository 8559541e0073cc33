"""Exact search of one dense projection, as a loop on the device.

The loop takes a batch of prefixes from a stack. One matmul of their covers by all pairs of items then gives,
for every item z that could be added, each other item's share of the utility: all that EFIM's bounds need.
Those sums are rounded up, so they prune nothing that they should not; what passes is then measured exactly.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gpuevo.bitmaps.layout import power_of_two, round_up
from gpuevo.itemsets.baskets import LARGEST_TOTAL, Baskets, Wide, build_baskets, measure
from gpuevo.itemsets.collecting import Collector
from gpuevo.itemsets.genome import members_on_host, packed, unpacked
from gpuevo.itemsets.model import Finds
from gpuevo.itemsets.projections import Projections

MOST_ITEMS = 128
FEWEST_ENTRIES = 2**12  # a smaller projection is done on the host before a program for it has compiled
LEAST_DENSITY = 0.15
STACK_BATCHES = 8  # the stack has room for the children of this many batches
FLOPS_A_CALL = 2e13  # the host looks at the clock and the threshold this often
MEASURED_AT_ONCE = 2**12


class Problem(NamedTuple):
    """A projection on the device. Its prefix is one more item, which every row holds."""

    baskets: Baskets
    prefix: jax.Array  # (items,)
    lacks: jax.Array  # (items, rows)
    pairs: jax.Array  # (rows, items * (items + 1)): where a row holds z, each item's utility, then its weight
    scales: tuple[float, ...]  # what utilities and weights were multiplied by


class Frontier(NamedTuple):
    stack: jax.Array  # (room, 2, words): prefixes, and the items that each may still take
    top: jax.Array


def batch_size(rows: int, items: int, budget: int) -> int:
    """Return how many prefixes to expand at once, or 0 if the projection does not fit the budget."""
    width = round_up(items + 1, 8)
    fixed = 1.1 * (rows + 128) * width * (2 * width + 64) + 12 * MEASURED_AT_ONCE * min(rows + 128, 2**13)
    each = 8 * (rows + 128) + width * (12 * width + (3 * STACK_BATCHES + 24) * (width // 8 + 12))
    return 0 if budget - fixed < 64 * each else min(power_of_two(int((budget - fixed) // each) + 1) // 2, 8192)


def suits(whole: Projections, items: int, budget: int) -> bool:
    """Whether one projection, of `items` items, is better searched here than split further."""
    rows, entries = len(whole.node), len(whole.item)
    return bool(
        items < MOST_ITEMS
        and entries >= max(FEWEST_ENTRIES, LEAST_DENSITY * rows * items)
        and min(whole.units.min(), whole.base.min()) >= 0
        and whole.units.sum() + whole.base.sum() < LARGEST_TOTAL
        and batch_size(rows, items, budget)
    )


def build_problem(whole: Projections, items: int) -> Problem:
    """Put one projection, whose items are numbered from 0, on the device."""
    rows = np.arange(len(whole.node))
    entries = (
        np.append(old, new) for old, new in zip(whole[4:], (rows, np.full(len(rows), items), whole.base), strict=True)
    )
    baskets = build_baskets(Projections(*whole[:4], *entries), items + 1, 1, 2**62, dense=True)
    scales = tuple(
        2.0 ** (14 - int(top).bit_length()) for top in (max(whole.units.max(), whole.base.max()), whole.weight.max())
    )
    kind = jnp.float32 if jax.default_backend() == "cpu" else jnp.float16
    lacks, pairs = _pairs(baskets, scales, kind)
    return Problem(baskets, jnp.asarray(np.arange(baskets.width) == items), lacks, pairs, scales)


@functools.partial(jax.jit, static_argnums=2)
def _pairs(baskets: Baskets, scales: tuple[float, ...], kind: Any) -> tuple[jax.Array, jax.Array]:
    values = jnp.concatenate([baskets.utility * scales[0], baskets.weight[:, None] * scales[1]], axis=1)
    # Raised by more than float16 rounds away, and kept above the numbers that a GPU may flush to zero.
    values = jnp.where(values > 0, jnp.maximum(values * (1 + 2**-11 + 2**-20), 2**-14), 0).astype(kind)
    pairs = jnp.where(baskets.has[:, :, None] > 0, values[:, None, :], 0)
    return (baskets.has == 0).T.astype(kind), pairs.reshape(len(values), -1)


@functools.partial(jax.jit, static_argnames="batch")
def _start(prefix: jax.Array, items: jax.Array, batch: int) -> Frontier:
    width = len(prefix)
    node = packed(jnp.stack([prefix, jnp.arange(width) < items]))
    room = STACK_BATCHES * batch * width + width**2
    return Frontier(jnp.zeros((room, *node.shape), jnp.uint32).at[0].set(node), jnp.int32(1))


@functools.partial(jax.jit, static_argnames="batch", donate_argnames="frontier")
def _advance(
    problem: Problem, frontier: Frontier, floors: jax.Array, longest: jax.Array, steps: jax.Array, batch: int
) -> tuple[Frontier, jax.Array, jax.Array]:
    """Expand up to `steps` batches. Return the frontier, the itemsets that may be finds, and their number."""
    width, room = len(problem.prefix), len(frontier.stack)
    itself, later = np.eye(width, dtype=bool), np.triu(np.ones((width, width), bool), 1)
    least, least_support = floors
    most_out = round_up(4 * batch * width, MEASURED_AT_ONCE)

    def expand(carry: tuple) -> tuple:
        (stack, top), out, count, step = carry
        # Near the end of the stack fewer are taken, down to a plain depth-first search, which always fits.
        taken = jnp.clip((room - width**2 - top) // width, 1, jnp.minimum(batch, top))
        nodes = stack.at[top - taken + jnp.arange(batch)].get(mode="clip")
        prefix, allowed = unpacked(nodes, width).swapaxes(0, 1)
        allowed &= (jnp.arange(batch) < taken)[:, None]

        kind = problem.pairs.dtype
        covers = (jnp.dot(prefix.astype(kind), problem.lacks) == 0).astype(kind)
        shares = jnp.dot(covers, problem.pairs, preferred_element_type=jnp.float32).reshape(batch, width, width + 1)

        def total(counted: jax.Array) -> jax.Array:
            return jnp.where(counted, shares[..., :width], 0).sum(axis=2)

        value = total(prefix[:, None] | itself)
        allowed &= shares[..., width] >= least_support
        for _ in range(2):  # dropping items lowers the others' bounds
            allowed &= total((prefix | allowed)[:, None]) >= least
        following = allowed[:, None] & later
        reported = allowed & (value >= least)
        pushed = allowed & (value + total(following) >= least) & following.any(axis=2)
        pushed &= prefix.sum(axis=1, keepdims=True) < longest

        extended = nodes[:, None, 0] | packed(jnp.asarray(itself))
        children = jnp.stack([extended, packed(allowed)[:, None] & packed(jnp.asarray(later))], axis=2)
        stack, top = _append(stack, top - taken, children, pushed)
        out, count = _append(out, count, extended, reported)
        return Frontier(stack, top), out, count, step + 1

    def going(carry: tuple) -> jax.Array:
        return (carry[0].top > 0) & (carry[2] + batch * width <= most_out) & (carry[3] < steps)

    out = jnp.zeros((most_out, frontier.stack.shape[2]), jnp.uint32)
    return lax.while_loop(going, expand, (frontier, out, jnp.int32(0), jnp.int32(0)))[:3]


def _append(array: jax.Array, size: jax.Array, values: jax.Array, chosen: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Write the `chosen`, `(batch, items)`, of `values` to `array` from `size` on. Return it and its new size."""
    counts = chosen.sum(axis=1, dtype=jnp.int32)
    before = jnp.dot(chosen.astype(jnp.float32), np.triu(np.ones((chosen.shape[1],) * 2, np.float32), 1))
    places = (size + jnp.cumsum(counts) - counts)[:, None] + before.astype(jnp.int32)
    return array.at[jnp.where(chosen, places, len(array))].set(values, mode="drop"), size + counts.sum()


@jax.jit
def _measure_all(baskets: Baskets, out: jax.Array, count: jax.Array) -> jax.Array:
    """Return the first `count` itemsets of `out`, each followed by its utility's two words and its support."""

    def measure_next(number: jax.Array, rows: jax.Array) -> jax.Array:
        words = lax.dynamic_slice_in_dim(out, number * MEASURED_AT_ONCE, MEASURED_AT_ONCE)
        utility, support = measure(baskets, unpacked(words, baskets.width))
        measured = jnp.column_stack([words, *(part.astype(jnp.uint32) for part in (*utility, support))])
        return lax.dynamic_update_slice_in_dim(rows, measured, number * MEASURED_AT_ONCE, axis=0)

    rows = jnp.zeros((len(out), out.shape[1] + 3), jnp.uint32)
    return lax.fori_loop(0, -(-count // MEASURED_AT_ONCE), measure_next, rows)


@functools.partial(jax.jit, static_argnums=1)
def _first(rows: jax.Array, count: int) -> jax.Array:
    return rows[:count]


def search(problem: Problem, prefix: np.ndarray, items: np.ndarray, found: Collector, budget: int) -> Iterator[None]:
    """Give `found` every itemset that extends `prefix` by some of `items`, yielding now and then."""
    rows = len(problem.pairs)
    batch = batch_size(rows, len(items), budget) or 64
    slack = 1 - (rows + 2 * MOST_ITEMS) * 2.0**-23  # the most that a float32 sum of so many terms can lose
    frontier, steps = _start(problem.prefix, np.int32(len(items)), batch), 16
    longest = np.int32(max(found.wanted.max_length - len(prefix), 0))
    while int(frontier.top):
        floors = np.float32(slack * np.multiply((found.least, found.wanted.min_support), problem.scales))
        frontier, out, count = _advance(problem, frontier, floors, longest, np.int32(steps), batch)
        measured = np.asarray(_first(_measure_all(problem.baskets, out, count), power_of_two(int(count), 2**14)))
        measured = measured[: int(count)]
        units = Wide(measured[:, -3], measured[:, -2]).on_host()  # type: ignore[arg-type]
        kept = np.flatnonzero(units >= found.least)
        found.add(units[kept], functools.partial(_decode, measured, units, kept, prefix, items))
        # A threshold that rises is of use only if the loop hears of it soon.
        steps = max(
            min(int(FLOPS_A_CALL / (2 * batch * problem.pairs.size)), 4 * steps if found.most < np.inf else 512), 1
        )
        yield


def _decode(measured: np.ndarray, units: np.ndarray, kept: np.ndarray, prefix: np.ndarray, items: np.ndarray) -> Finds:
    lengths, members = members_on_host(measured[kept, :-3])
    # The item that stands for the prefix is the last of every itemset.
    repeats = np.where(members == len(items), len(prefix), 1)
    members = np.repeat(np.append(items, -1).astype(np.int32)[members], repeats)
    members[members < 0] = np.tile(prefix, len(lengths))
    return Finds(lengths + len(prefix) - 1, members, units[kept], measured[kept, -1].astype(np.int64))
