"""The device's loop over the prefixes of dense projections.

It takes a batch of prefixes from a stack. One matmul of their covers by all pairs of items then gives, for every item z
that could be added, each other item's share of the utility: all that EFIM's bounds need. Positive utilities are rounded
up and negative ones towards zero, so nothing is pruned that should not be. The candidates are then measured exactly.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from gpuevo.engine.sizes import ceil_div, round_up
from gpuevo.itemsets.fitness import UtilityMatrix, utilities
from gpuevo.itemsets.genome import packed, unpacked

MAX_WIDTH = 128  # the items, and one for the prefix; the matmul grows with the square
STACK_BATCHES = 8  # the stack has room for the children of this many batches
LAST_ITEMS = 16  # a node that may take only these is a late one
EARLY_BATCH_DIVISOR = 8  # the batch of early nodes, whose matmul is wider, is this many times smaller
MEASURED_AT_ONCE = 2**12  # candidates
FLOAT16_EXPONENT = 14  # float16's normal numbers include those from 2**-14 to 2**14


class DenseProjection(NamedTuple):
    """A projection in the loop's form. Item 0 stands for its prefix, which every row holds."""

    lacks: jax.Array  # (width, rows)
    pairs: jax.Array  # (rows, width * (width + 1)): where a row holds z, each item's positive utility, then its weight
    last_pairs: jax.Array  # the same for the LAST_ITEMS alone
    gains_and_losses: jax.Array | None  # (2, width, rows): positive and negative utilities' sizes, if any is negative


class Stack(NamedTuple):
    """A stack of fixed capacity, whose first `size` rows are in use."""

    rows: jax.Array
    size: jax.Array


class Frontier(NamedTuple):
    """Two stacks of `(2, words)` nodes: a prefix, and the items that it may still take.

    Most nodes lie so deep that only the last few items are left to them. Apart, they need a far smaller matmul.
    """

    early: Stack
    late: Stack


class _Carry(NamedTuple):
    frontier: Frontier
    candidates: Stack  # the itemsets whose rounded-up utility reaches the threshold
    step: jax.Array


def slack(rows: int) -> float:
    """Return the least share of its value that a float32 sum over `rows` and then over the items keeps."""
    return max(1 - (rows + 2 * MAX_WIDTH) * 2.0**-23, 0)


@jax.jit(static_argnums=(2, 3))
def build_dense(matrix: UtilityMatrix, scales: np.ndarray, has_losses: bool, dtype: DTypeLike) -> DenseProjection:
    """Return `matrix` in the loop's form, with its utilities and its weights multiplied by their `scales`."""
    values = jnp.concatenate([matrix.utility * scales[0], matrix.weight[:, None] * scales[1]], axis=1)
    # Raised by more than float16 rounds away, and kept above the numbers that a GPU may flush to zero.
    gains = jnp.where(values > 0, jnp.maximum(values * (1 + 2**-11 + 2**-20), 2**-FLOAT16_EXPONENT), 0).astype(dtype)
    pairs = jnp.where(matrix.has[:, :, None] > 0, gains[:, None, :], 0)
    return DenseProjection(
        (matrix.has == 0).T.astype(dtype),
        pairs.reshape(len(values), -1),
        pairs[:, -LAST_ITEMS:].reshape(len(values), -1),
        jnp.stack([gains.T, _rounded_down(-values.T, dtype)])[:, :-1] if has_losses else None,
    )


def _rounded_down(values: jax.Array, dtype: DTypeLike) -> jax.Array:
    """Return `values` in `dtype`, lowered by more than float16 rounds up, and 0 where they are tiny or negative."""
    return jnp.where(values >= 2 ** (1 - FLOAT16_EXPONENT), values * (1 - 2**-10), 0).astype(dtype)


@jax.jit(static_argnames="batch")
def first_frontier(roots: jax.Array, count: jax.Array, batch: int) -> Frontier:
    """Return the frontier of the first `count` of `roots`, which are booleans, `(nodes, 2, width)`."""
    nodes, width = packed(roots), roots.shape[2]
    room = max(STACK_BATCHES * batch * width // 2, len(roots)) + width**2 + batch
    rows = jnp.zeros((room, *nodes.shape[1:]), jnp.uint32)
    return Frontier(Stack(rows.at[: len(roots)].set(nodes), count), Stack(rows, jnp.int32(0)))


def _pop(stack: Stack, batch: int, width: int) -> tuple[Stack, jax.Array]:
    """Take up to `batch` nodes; the rest of the batch may take no item.

    Near the end of the stack fewer are taken, down to a plain depth-first search, which always fits.
    """
    taken = jnp.minimum(
        jnp.maximum((len(stack.rows) - width**2 - stack.size) // width, 1), jnp.minimum(batch, stack.size)
    )
    nodes = stack.rows.at[stack.size - taken + jnp.arange(batch)].get(mode="clip")
    return stack._replace(size=stack.size - taken), jnp.where((jnp.arange(batch) < taken)[:, None, None], nodes, 0)


def _push(stack: Stack, values: jax.Array, chosen: jax.Array) -> Stack:
    """Append the `chosen`, `(batch, items)`, of `values`."""
    counts = chosen.sum(axis=1, dtype=jnp.int32)
    before = jnp.dot(chosen.astype(jnp.float32), np.triu(np.ones((chosen.shape[1],) * 2, np.float32), 1))
    indices = (stack.size + jnp.cumsum(counts) - counts)[:, None] + before.astype(jnp.int32)
    rows = stack.rows.at[jnp.where(chosen, indices, len(stack.rows))].set(values, mode="drop")
    return Stack(rows, stack.size + counts.sum())


def _losses(dense: DenseProjection, prefix: jax.Array, covers: jax.Array, first: int) -> tuple[jax.Array, jax.Array]:
    """Return what negative utilities take, at least, from the bounds and from the utility of each child by a z."""
    if dense.gains_and_losses is None:
        return jnp.float32(0), jnp.float32(0)
    dtype, (gains, losses) = dense.lacks.dtype, dense.gains_and_losses

    def dot(left: jax.Array, right: jax.Array) -> jax.Array:
        return jnp.dot(left.astype(dtype), right, preferred_element_type=jnp.float32)

    def over_covers(by_row: jax.Array) -> jax.Array:
        fitting = _rounded_down(by_row / MAX_WIDTH, dtype)  # a row's sum could overflow float16
        return MAX_WIDTH * dot(covers * fitting, 1 - dense.lacks[first:].T)

    loss, margin = dot(prefix, losses), slack(covers.shape[1]) ** 2
    # A longer itemset may not cover a row, so a bound cannot count on losing more there than it gains.
    from_bounds = over_covers(jnp.minimum(loss, dot(prefix, gains)))
    return margin * from_bounds, margin * (over_covers(loss) + dot(covers, losses[first:].T))


def _expand(
    nodes: jax.Array, dense: DenseProjection, pairs: jax.Array, thresholds: jax.Array, max_added: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Return each node's children by the items z that `pairs` covers, which are candidates, and which to expand."""
    lacks, width, (min_utility, min_support) = dense.lacks, len(dense.lacks), thresholds
    first = width - pairs.shape[1] // (width + 1)
    itself, later = np.eye(width, dtype=bool)[first:], np.triu(np.ones((width, width), bool), 1)[first:]
    prefix, allowed = unpacked(nodes, width).swapaxes(0, 1)
    covers = (jnp.dot(prefix.astype(lacks.dtype), lacks) == 0).astype(lacks.dtype)
    shares = jnp.dot(covers, pairs, preferred_element_type=jnp.float32).reshape(len(nodes), -1, width + 1)
    from_bounds, from_utility = _losses(dense, prefix, covers, first)

    def total(counted: jax.Array) -> jax.Array:
        return jnp.where(counted, shares[..., :width], 0).sum(axis=2)

    def restricted(allowed: jax.Array, kept: jax.Array) -> jax.Array:
        return allowed & jnp.pad(kept, ((0, 0), (first, 0)))

    utility = total(prefix[:, None] | itself)
    allowed = restricted(allowed, shares[..., width] >= min_support)
    for _ in range(2):  # EFIM's local utility; dropping items lowers the others'
        allowed = restricted(allowed, total((prefix | allowed)[:, None]) - from_bounds >= min_utility)
    following = allowed[:, None] & later
    subtree_utility = utility + total(following) - from_bounds
    promising = (subtree_utility >= min_utility) & following.any(axis=2) & (prefix.sum(axis=1)[:, None] < max_added)
    extended = nodes[:, None, 0] | packed(jnp.asarray(itself))
    children = jnp.stack([extended, packed(allowed)[:, None] & packed(jnp.asarray(later))], axis=2)
    return children, allowed[:, first:] & (utility - from_utility >= min_utility), allowed[:, first:] & promising


@jax.jit(static_argnames="batch", donate_argnames="frontier")
def advance(
    dense: DenseProjection,
    frontier: Frontier,
    thresholds: jax.Array,
    max_added: jax.Array,
    steps: jax.Array,
    batch: int,
) -> tuple[Frontier, Stack, jax.Array]:
    """Expand up to `steps` batches, and return the frontier, the candidates and how many batches it took."""
    width, words = len(dense.lacks), frontier.late.rows.shape[2]
    max_candidates = round_up(4 * batch * width, MEASURED_AT_ONCE)
    not_last = packed(jnp.arange(width) < width - LAST_ITEMS)

    def expand_early(carry: _Carry) -> _Carry:
        (early, late), candidates, step = carry
        early, nodes = _pop(early, max(batch // EARLY_BATCH_DIVISOR, 1), width)
        children, reported, pushed = _expand(nodes, dense, dense.pairs, thresholds, max_added)
        is_early = (children[:, :, 1] & not_last).any(axis=2)
        frontier = Frontier(_push(early, children, pushed & is_early), _push(late, children, pushed & ~is_early))
        return _Carry(frontier, _push(candidates, children[:, :, 0], reported), step + 1)

    def expand_late(carry: _Carry) -> _Carry:
        (early, late), candidates, step = carry
        late, nodes = _pop(late, batch, width)
        children, reported, pushed = _expand(nodes, dense, dense.last_pairs, thresholds, max_added)
        frontier = Frontier(early, _push(late, children, pushed))
        return _Carry(frontier, _push(candidates, children[:, :, 0], reported), step + 1)

    def continues(carry: _Carry) -> jax.Array:
        (early, late), candidates, step = carry
        return (early.size + late.size > 0) & (candidates.size + batch * width <= max_candidates) & (step < steps)

    def late_is_due(carry: _Carry) -> jax.Array:
        return (carry.frontier.late.size >= batch) | (carry.frontier.early.size == 0)

    def alternate(carry: _Carry) -> _Carry:
        carry = lax.while_loop(lambda carry: continues(carry) & ~late_is_due(carry), expand_early, carry)
        return lax.while_loop(lambda carry: continues(carry) & late_is_due(carry), expand_late, carry)

    empty = Stack(jnp.zeros((max_candidates, words), jnp.uint32), jnp.int32(0))
    return lax.while_loop(continues, alternate, _Carry(frontier, empty, jnp.int32(0)))


@jax.jit
def measure_all(matrix: UtilityMatrix, candidates: Stack) -> jax.Array:
    """Return a row for each candidate: its words, its utility's two words, and its support."""

    def measure_block(block: jax.Array, rows: jax.Array) -> jax.Array:
        words = lax.dynamic_slice_in_dim(candidates.rows, block * MEASURED_AT_ONCE, MEASURED_AT_ONCE)
        utility, support = utilities(matrix, unpacked(words, matrix.width))
        measured = jnp.column_stack([words, *(part.astype(jnp.uint32) for part in (*utility, support))])
        return lax.dynamic_update_slice_in_dim(rows, measured, block * MEASURED_AT_ONCE, axis=0)

    rows = jnp.zeros((len(candidates.rows), candidates.rows.shape[1] + 3), jnp.uint32)
    return lax.fori_loop(0, ceil_div(candidates.size, MEASURED_AT_ONCE), measure_block, rows)
