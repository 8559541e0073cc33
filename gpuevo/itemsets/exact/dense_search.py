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

from gpuevo.engine.sizes import ceil_div, power_of_two, round_up
from gpuevo.itemsets.collecting import Collector
from gpuevo.itemsets.genome import members_on_host, packed, unpacked
from gpuevo.itemsets.layers import LARGEST_TOTAL, Form, Layers, Wide, build_layers, digit_form, padded_rows, utilities
from gpuevo.itemsets.model import Finds
from gpuevo.itemsets.projections import Projections

MOST_ITEMS = 128
FEWEST_ENTRIES = 2**12  # a smaller projection is done on the host before a program for it has compiled
LEAST_DENSITY = 0.15
STACK_BATCHES = 8  # the stack has room for the children of this many batches
FLOPS_A_CALL = 5e13  # the host looks at the clock and the threshold this often
LAST_ITEMS = 16
EARLY_SHARE = 8  # the batch of early nodes is this many times smaller
MEASURED_AT_ONCE = 2**12


class Problem(NamedTuple):
    """A projection on the device. Item 0 stands for its prefix, which every row holds; padding follows."""

    layers: Layers
    lacks: jax.Array  # (width, rows)
    pairs: jax.Array  # (rows, width * (width + 1)): where a row holds z, each item's utility, then its weight
    last_pairs: jax.Array  # the same for the LAST_ITEMS alone
    scales: tuple[float, ...]  # what utilities and weights were multiplied by


class Pile(NamedTuple):
    rows: jax.Array
    size: jax.Array


class Frontier(NamedTuple):
    """Two stacks of `(2, words)` nodes: a prefix, and the items that it may still take.

    Most nodes lie so deep that only the last few items are left to them. Apart, they need a far smaller matmul.
    """

    early: Pile
    late: Pile


def _width(items: int) -> int:
    return round_up(items + 1, 8)


def batch_size(rows: int, items: int, budget: int) -> int:
    """Return how many prefixes to expand at once, or 0 if the projection does not fit the budget."""
    width = _width(items)
    fixed = 1.1 * (rows + 128) * width * (2 * width + 2 * LAST_ITEMS + 64) + 12 * MEASURED_AT_ONCE * min(
        rows + 128, 2**13
    )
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
    rows, width = np.arange(len(whole.node)), _width(items)
    whole = whole._replace(
        row=np.append(whole.row, rows),
        item=np.append(whole.item + (width - items), np.zeros_like(rows)),
        units=np.append(whole.units, whole.base),
    )
    layers = build_layers(
        whole, Form(padded_rows(len(rows)), width, None, *digit_form(len(rows), int(whole.units.max())))
    )
    scales = tuple(2.0 ** (14 - int(values.max()).bit_length()) for values in (whole.units, whole.weight))
    lacks, pairs, last_pairs = _pairs(layers, scales, jnp.float32 if jax.default_backend() == "cpu" else jnp.float16)
    return Problem(layers, lacks, pairs, last_pairs, scales)


@functools.partial(jax.jit, static_argnums=2)
def _pairs(layers: Layers, scales: tuple[float, ...], kind: Any) -> tuple[jax.Array, jax.Array, jax.Array]:
    values = jnp.concatenate([layers.utility * scales[0], layers.weight[:, None] * scales[1]], axis=1)
    # Raised by more than float16 rounds away, and kept above the numbers that a GPU may flush to zero.
    values = jnp.where(values > 0, jnp.maximum(values * (1 + 2**-11 + 2**-20), 2**-14), 0).astype(kind)
    pairs = jnp.where(layers.has[:, :, None] > 0, values[:, None, :], 0)
    return (
        (layers.has == 0).T.astype(kind),
        pairs.reshape(len(values), -1),
        pairs[:, -LAST_ITEMS:].reshape(len(values), -1),
    )


@functools.partial(jax.jit, static_argnames=("width", "batch"))
def _start(items: jax.Array, width: int, batch: int) -> Frontier:
    node = packed(jnp.stack([jnp.arange(width) == 0, jnp.arange(width) >= width - items]))
    stack = jnp.zeros((STACK_BATCHES * batch * width // 2 + width**2 + batch, *node.shape), jnp.uint32)
    return Frontier(Pile(stack.at[0].set(node), jnp.int32(1)), Pile(stack, jnp.int32(0)))


def _pop(stack: Pile, batch: int, width: int) -> tuple[Pile, jax.Array]:
    """Take up to `batch` nodes; the rest of the batch may take no item.

    Near the end of the stack fewer are taken, down to a plain depth-first search, which always fits.
    """
    taken = jnp.minimum(
        jnp.maximum((len(stack.rows) - width**2 - stack.size) // width, 1), jnp.minimum(batch, stack.size)
    )
    nodes = stack.rows.at[stack.size - taken + jnp.arange(batch)].get(mode="clip")
    return stack._replace(size=stack.size - taken), jnp.where((jnp.arange(batch) < taken)[:, None, None], nodes, 0)


def _push(pile: Pile, values: jax.Array, chosen: jax.Array) -> Pile:
    """Append the `chosen`, `(batch, items)`, of `values`."""
    counts = chosen.sum(axis=1, dtype=jnp.int32)
    before = jnp.dot(chosen.astype(jnp.float32), np.triu(np.ones((chosen.shape[1],) * 2, np.float32), 1))
    places = (pile.size + jnp.cumsum(counts) - counts)[:, None] + before.astype(jnp.int32)
    rows = pile.rows.at[jnp.where(chosen, places, len(pile.rows))].set(values, mode="drop")
    return Pile(rows, pile.size + counts.sum())


def _expand(
    nodes: jax.Array, lacks: jax.Array, pairs: jax.Array, floors: jax.Array, longest: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Return each node's children by the items z that `pairs` covers, which may be finds, and which lead on."""
    width, (least, least_support) = len(lacks), floors
    first = width - pairs.shape[1] // (width + 1)
    itself, later = np.eye(width, dtype=bool)[first:], np.triu(np.ones((width, width), bool), 1)[first:]
    prefix, allowed = unpacked(nodes, width).swapaxes(0, 1)
    covers = (jnp.dot(prefix.astype(lacks.dtype), lacks) == 0).astype(lacks.dtype)
    shares = jnp.dot(covers, pairs, preferred_element_type=jnp.float32).reshape(len(nodes), -1, width + 1)

    def total(counted: jax.Array) -> jax.Array:
        return jnp.where(counted, shares[..., :width], 0).sum(axis=2)

    def narrowed(allowed: jax.Array, kept: jax.Array) -> jax.Array:
        return allowed & jnp.pad(kept, ((0, 0), (first, 0)))

    value = total(prefix[:, None] | itself)
    allowed = narrowed(allowed, shares[..., width] >= least_support)
    for _ in range(2):  # dropping items lowers the others' bounds
        allowed = narrowed(allowed, total((prefix | allowed)[:, None]) >= least)
    following = allowed[:, None] & later
    leads_on = (value + total(following) >= least) & following.any(axis=2) & (prefix.sum(axis=1)[:, None] < longest)
    extended = nodes[:, None, 0] | packed(jnp.asarray(itself))
    children = jnp.stack([extended, packed(allowed)[:, None] & packed(jnp.asarray(later))], axis=2)
    return children, allowed[:, first:] & (value >= least), allowed[:, first:] & leads_on


@functools.partial(jax.jit, static_argnames="batch", donate_argnames="frontier")
def _advance(
    problem: Problem, frontier: Frontier, floors: jax.Array, longest: jax.Array, steps: jax.Array, batch: int
) -> tuple[Frontier, Pile]:
    """Expand up to `steps` batches. Return the frontier, and the itemsets that may be finds."""
    width, words = len(problem.lacks), frontier.late.rows.shape[2]
    most_out = round_up(4 * batch * width, MEASURED_AT_ONCE)
    not_last = packed(jnp.arange(width) < width - LAST_ITEMS)

    def expand_early(carry: tuple) -> tuple:
        (early, late), out, step = carry
        early, nodes = _pop(early, max(batch // EARLY_SHARE, 1), width)
        children, reported, pushed = _expand(nodes, problem.lacks, problem.pairs, floors, longest)
        is_early = (children[:, :, 1] & not_last).any(axis=2)
        frontier = Frontier(_push(early, children, pushed & is_early), _push(late, children, pushed & ~is_early))
        return frontier, _push(out, children[:, :, 0], reported), step + 1

    def expand_late(carry: tuple) -> tuple:
        (early, late), out, step = carry
        late, nodes = _pop(late, batch, width)
        children, reported, pushed = _expand(nodes, problem.lacks, problem.last_pairs, floors, longest)
        return Frontier(early, _push(late, children, pushed)), _push(out, children[:, :, 0], reported), step + 1

    def going(carry: tuple) -> jax.Array:
        (early, late), out, step = carry
        return (early.size + late.size > 0) & (out.size + batch * width <= most_out) & (step < steps)

    def late_is_due(carry: tuple) -> jax.Array:
        return (carry[0].late.size >= batch) | (carry[0].early.size == 0)

    def in_turn(carry: tuple) -> tuple:
        carry = lax.while_loop(lambda carry: going(carry) & ~late_is_due(carry), expand_early, carry)
        return lax.while_loop(lambda carry: going(carry) & late_is_due(carry), expand_late, carry)

    out = Pile(jnp.zeros((most_out, words), jnp.uint32), jnp.int32(0))
    return lax.while_loop(going, in_turn, (frontier, out, jnp.int32(0)))[:2]


@jax.jit
def _measure_all(layers: Layers, out: jax.Array, count: jax.Array) -> jax.Array:
    """Return the first `count` itemsets of `out`, each followed by its utility's two words and its support."""

    def measure_next(number: jax.Array, rows: jax.Array) -> jax.Array:
        words = lax.dynamic_slice_in_dim(out, number * MEASURED_AT_ONCE, MEASURED_AT_ONCE)
        utility, support = utilities(layers, unpacked(words, layers.width))
        measured = jnp.column_stack([words, *(part.astype(jnp.uint32) for part in (*utility, support))])
        return lax.dynamic_update_slice_in_dim(rows, measured, number * MEASURED_AT_ONCE, axis=0)

    rows = jnp.zeros((len(out), out.shape[1] + 3), jnp.uint32)
    return lax.fori_loop(0, ceil_div(count, MEASURED_AT_ONCE), measure_next, rows)


@functools.partial(jax.jit, static_argnums=1)
def _first(rows: jax.Array, count: int) -> jax.Array:
    return rows[:count]


def search(problem: Problem, prefix: np.ndarray, items: np.ndarray, found: Collector, budget: int) -> Iterator[None]:
    """Give `found` every itemset that extends `prefix` by some of `items`, yielding now and then."""
    rows = len(problem.pairs)
    batch = batch_size(rows, len(items), budget) or 64
    slack = 1 - (rows + 2 * MOST_ITEMS) * 2.0**-23  # the most that a float32 sum of so many terms can lose
    width = len(problem.lacks)
    frontier, steps = _start(np.int32(len(items)), width, batch), 16 if found.most < np.inf else 128
    longest = np.int32(max(found.wanted.max_length - len(prefix), 0))
    numbers = np.pad(items, (width - len(items), 0), constant_values=-1).astype(np.int32)
    yield
    while any(jax.device_get([frontier.early.size, frontier.late.size])):
        floors = np.float32(slack * np.multiply((found.least, found.wanted.min_support), problem.scales))
        frontier, (out, count) = _advance(problem, frontier, floors, longest, np.int32(steps), batch)
        measured = np.asarray(_first(_measure_all(problem.layers, out, count), power_of_two(int(count), 2**14)))
        measured = measured[: int(count)]
        units = Wide(measured[:, -3], measured[:, -2]).on_host()  # type: ignore[arg-type]
        kept = np.flatnonzero(units >= found.least)
        entries = int(np.bitwise_count(measured[:, :-3]).sum()) + len(measured) * (len(prefix) - 1)
        found.add(units[kept], entries, functools.partial(_decode, measured, units, kept, prefix, numbers))
        # A threshold that rises is of use only if the loop hears of it soon.
        steps = max(
            min(int(FLOPS_A_CALL / (2 * batch * problem.last_pairs.size)), 4 * steps if found.most < np.inf else 512), 1
        )
        yield


def _decode(measured: np.ndarray, units: np.ndarray, kept: np.ndarray, prefix: np.ndarray, items: np.ndarray) -> Finds:
    lengths, members = members_on_host(measured[kept, :-3])
    members = np.repeat(items[members], np.where(members == 0, len(prefix), 1))
    members[members < 0] = np.tile(prefix, len(lengths))
    return Finds(lengths + len(prefix) - 1, members, units[kept], measured[kept, -1].astype(np.int64))
