"""Two evaluators of postfix programs: the paper's stack, and the same with its top kept in registers.

Truth is 1 and 0. A row on which any operand is missing or infinite, as after a division by zero, does not match.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gpuevo.engine.pytrees import take
from gpuevo.engine.sharding import sum_over_devices
from gpuevo.engine.sizes import ceil_div, round_up
from gpuevo.patterns.device.series import Rows, Sample, Series
from gpuevo.patterns.evidence import Evidence, plain_evidence
from gpuevo.patterns.paper.postfix import ADD, MOST_NODES, NOT, PADDING, TERM, Program, running_sum, subtree_starts

REGISTERS = 4
FUSED = 7  # operators in one pass; the time that XLA takes to compile grows steeply with more

# In the order of `SYMBOLS`, from `ADD` on. `not` is given its operand twice.
OPERATIONS: tuple[Callable[[Any, Any], jax.Array], ...] = (
    *(jnp.add, jnp.subtract, jnp.multiply, jnp.divide),
    *(jnp.less, jnp.less_equal, jnp.greater, jnp.greater_equal, jnp.equal),
    *(jnp.minimum, jnp.maximum, lambda _, right: 1 - right),
)


def on_a_stack(rows: Rows | Sample, program: Program, views: int) -> jax.Array:
    """Section 3.3: return which positions match, node by node, with a stack of whole columns in memory."""
    arity, height, positions = program.arity, program.height, len(rows.outcome)

    def operate(operation: Any, node: Program, left: jax.Array, right: jax.Array) -> jax.Array:
        return jnp.where(jnp.isfinite(left) & jnp.isfinite(right), operation(left, right).astype(jnp.float32), jnp.nan)

    def leaf(node: Program, *_: jax.Array) -> jax.Array:
        return jnp.where(node.symbol == TERM, rows.term(node.column * views + node.view, node.lag), node.constant)

    kinds: list[Any] = [leaf, *(functools.partial(operate, operation) for operation in OPERATIONS)]

    def visit(place: jax.Array, stack: jax.Array) -> jax.Array:
        node, top = take(program, place), height[place] - 1
        operands = stack[top], stack[top + arity[place] // 2]
        return stack.at[top].set(lax.switch(node.symbol - TERM, kinds, node, *operands))

    return lax.fori_loop(0, program.size, visit, jnp.empty((MOST_NODES // 2 + 1, positions), jnp.float32))[0] == 1


def _instructions(program: Program, views: int) -> tuple[Any, jax.Array, jax.Array]:
    """Return each operator with its two operands, leaves folded in; their number; and whether the registers do."""
    places, slots = np.arange(MOST_NODES), np.arange(round_up(MOST_NODES, FUSED))
    right = np.maximum(places - 1, 0)
    left = jnp.where(program.symbol == NOT, right, subtree_starts(program)[right] - 1)
    rank = running_sum((program.arity > 0).astype(jnp.int32))
    at = jnp.minimum((rank <= slots[:, None]).sum(axis=1), MOST_NODES - 1)
    symbol = jnp.where(slots < rank[-1], program.symbol[at], PADDING)
    operands = take(program, jnp.stack([left[at], jnp.maximum(at - 1, 0)], axis=1))
    stacked = (operands.symbol >= ADD) | (symbol == PADDING)[:, None]  # padding hands the top on unchanged
    is_term = (operands.symbol == TERM) & ~stacked
    # Every slot loads. Those that need nothing all read one column, which then stays in the cache.
    feature, lag = jnp.where(is_term, operands.column * views + operands.view, 0), jnp.where(is_term, operands.lag, 0)
    popped = jnp.where((symbol == NOT) | (symbol == PADDING), stacked[:, 1], stacked.sum(axis=1))
    instructions = symbol, popped, stacked, is_term, feature, lag, operands.constant
    return instructions, rank[-1], running_sum(1 - popped).max() <= REGISTERS


def in_registers(rows: Rows, instructions: Any, count: jax.Array) -> jax.Array:
    """Return which positions match. Each pass over the rows applies several operators, chosen by `where`."""

    def one_pass(number: jax.Array, stack: list[jax.Array]) -> list[jax.Array]:
        some = [lax.dynamic_slice_in_dim(part, number * FUSED, FUSED) for part in instructions]
        for symbol, popped, stacked, is_term, feature, lag, constant in zip(
            *lax.optimization_barrier(some), strict=True
        ):
            left, right = (
                jnp.where(is_term[side], rows.term(feature[side], lag[side]), constant[side]) for side in (0, 1)
            )
            left = jnp.where(stacked[0], jnp.where(popped == 2, stack[1], stack[0]), left)
            right = value = jnp.where(stacked[1], stack[0], right)
            for each, operation in enumerate(OPERATIONS, ADD):
                value = jnp.where(symbol == each, operation(left, right).astype(jnp.float32), value)
            moves = zip(stack, stack[1:], [*stack[2:], stack[-1]], strict=False)
            rest = [jnp.where(popped == 0, up, jnp.where(popped == 1, same, down)) for up, same, down in moves]
            stack = [value + left * 0 + right * 0, *rest]  # NaN if an operand is not finite
        return stack

    # Most programs need only the first pass, which apart from the loop has no registers to read.
    first = lax.optimization_barrier(one_pass(jnp.int32(0), [jnp.zeros_like(rows.outcome)] * REGISTERS))
    return lax.fori_loop(1, ceil_div(count, FUSED), one_pass, first)[0] == 1


def _summed(hit: jax.Array, rows: Rows) -> tuple[jax.Array, jax.Array]:
    hit &= ~jnp.isnan(rows.outcome)
    # One reduction, not two: each would work the whole pattern out for itself.
    parts = hit.astype(jnp.int32).reshape(-1, 4096), jnp.where(hit, rows.outcome, 0).reshape(-1, 4096)
    blocks = lax.reduce(parts, (np.int32(0), np.float32(0)), lambda a, b: (a[0] + b[0], a[1] + b[1]), (1,))
    return blocks[0].sum(), blocks[1].sum()


def stack_form(rows: Rows, program: Program, views: int) -> tuple[jax.Array, jax.Array]:
    """Return the number of matches and the sum of their outcomes, by the stack in memory."""
    return _summed(on_a_stack(rows, program, views), rows)


def register_form(rows: Rows, program: Program, views: int) -> tuple[jax.Array, jax.Array]:
    """Return the same in a few fused passes. The rare program that does not fit the registers takes the stack."""
    instructions, count, fits = _instructions(program, views)
    fused = functools.partial(in_registers, rows, instructions, count)
    return _summed(lax.cond(fits, fused, lambda: on_a_stack(rows, program, views)), rows)


@jax.jit(static_argnames="form")
def evaluate(data: Series, program: Program, form: Any = None) -> Evidence:
    """Return one program's evidence, from an exact pass over all rows, in the platform's own `form`."""
    on_cpu, elsewhere = (functools.partial(form or own, views=data.views) for own in (stack_form, register_form))

    def local(rows: Rows, program: Program) -> tuple[jax.Array, jax.Array]:
        return lax.platform_dependent(rows, program, cpu=on_cpu, default=elsewhere)

    # Batched as it stands, every program would run every kernel.
    count = jax.custom_batching.sequential_vmap(lambda rows, program: sum_over_devices(local, data.mesh, rows, program))
    matches, total = count(data.rows, program)
    return plain_evidence(data, matches, total, program.size)


def on_sample(data: Series, program: Program) -> jax.Array:
    """Return which of the sampled rows match."""
    matched = jax.custom_batching.sequential_vmap(lambda sample, program: on_a_stack(sample, program, data.views))
    return matched(data.sample, program) & ~jnp.isnan(data.sample.outcome)
