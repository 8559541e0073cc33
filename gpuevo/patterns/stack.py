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

from gpuevo.engine.selection import take
from gpuevo.patterns.evidence import Evidence, plain_evidence
from gpuevo.patterns.postfix import ADD, MOST_NODES, NOT, TERM, Program, running_sum, subtree_starts
from gpuevo.patterns.series import Rows, Sample, Series, over_devices

REGISTERS = 4
UNROLLED = (7, 15, 23, 31)  # operators; a program runs in the first kernel that holds it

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

    kinds = [leaf, *(functools.partial(operate, operation) for operation in OPERATIONS)]

    def visit(place: jax.Array, stack: jax.Array) -> jax.Array:
        node, top = take(program, place), height[place] - 1
        operands = stack[top], stack[top + arity[place] // 2]
        return stack.at[top].set(lax.switch(node.symbol - TERM, kinds, node, *operands))

    return lax.fori_loop(0, program.size, visit, jnp.empty((MOST_NODES // 2 + 1, positions), jnp.float32))[0] == 1


def _instructions(program: Program, views: int) -> tuple[Any, jax.Array]:
    """Return each operator with its two operands, leaves folded in, and the number of the kernel that holds them."""
    places, operates = np.arange(MOST_NODES), program.arity > 0
    right = np.maximum(places - 1, 0)
    left = jnp.where(program.symbol == NOT, right, subtree_starts(program)[right] - 1)
    rank = running_sum(operates.astype(jnp.int32))
    at = jnp.minimum((rank <= np.arange(UNROLLED[-1])[:, None]).sum(axis=1), MOST_NODES - 1)
    symbol = jnp.where(np.arange(UNROLLED[-1]) < rank[-1], program.symbol[at], 0)
    operands = take(program, jnp.stack([left[at], jnp.maximum(at - 1, 0)], axis=1))
    stacked, is_term = (
        (operands.symbol >= ADD) | (symbol == 0)[:, None],
        (operands.symbol == TERM) & (symbol > 0)[:, None],
    )
    # Every slot loads. Those that need nothing all read one column, which then stays in the cache.
    feature, lag = jnp.where(is_term, operands.column * views + operands.view, 0), jnp.where(is_term, operands.lag, 0)
    popped = jnp.where(symbol >= NOT, stacked[:, 1], jnp.where(symbol == 0, 1, stacked.sum(axis=1)))
    too_deep = running_sum(1 - popped).max() > REGISTERS
    kernel = jnp.where(too_deep, len(UNROLLED), (rank[-1] > np.array(UNROLLED)).sum())
    return (symbol, popped, stacked, is_term, feature, lag, operands.constant), kernel


def _unrolled(length: int, rows: Rows, instructions: Any) -> jax.Array:
    stack, known = [jnp.zeros_like(rows.outcome)] * REGISTERS, jnp.zeros_like(rows.outcome)
    for step in range(length):
        symbol, popped, stacked, is_term, feature, lag, constant = (part[step] for part in instructions)
        left, right = (jnp.where(is_term[side], rows.term(feature[side], lag[side]), constant[side]) for side in (0, 1))
        left = jnp.where(stacked[0], jnp.where(popped == 2, stack[1], stack[0]), left)
        right = jnp.where(stacked[1], stack[0], right)
        known += left * 0 + right * 0  # NaN from the first operand that is not finite
        value = right
        for number, operation in enumerate(OPERATIONS, ADD):
            value = jnp.where(symbol == number, operation(left, right).astype(jnp.float32), value)
        below = [*stack[2:], stack[-1]]
        rest = zip(stack, stack[1:], below, strict=False)
        stack = [value, *(jnp.where(popped == 0, up, jnp.where(popped == 1, same, down)) for up, same, down in rest)]
    return stack[0] + known == 1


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
    """Return the same in one fused pass. The rare program that does not fit the registers takes the stack."""
    instructions, kernel = _instructions(program, views)
    kernels = [lambda length=length: _summed(_unrolled(length, rows, instructions), rows) for length in UNROLLED]
    return lax.switch(kernel, [*kernels, lambda: stack_form(rows, program, views)])


@jax.jit(static_argnames="form")
def evaluate(data: Series, program: Program, form: Any = None) -> Evidence:
    """Return one program's evidence, from an exact pass over all rows, in the platform's own `form`."""
    on_cpu, elsewhere = (functools.partial(form or own, views=data.views) for own in (stack_form, register_form))

    def local(rows: Rows, program: Program) -> tuple[jax.Array, jax.Array]:
        return lax.platform_dependent(rows, program, cpu=on_cpu, default=elsewhere)

    # Batched as it stands, every program would run every kernel.
    count = jax.custom_batching.sequential_vmap(lambda rows, program: over_devices(local, data.mesh, rows, program))
    return plain_evidence(data, *count(data.rows, program), program.size)


def on_sample(data: Series, program: Program) -> jax.Array:
    """Return which of the sampled rows match."""
    matched = jax.custom_batching.sequential_vmap(lambda sample, program: on_a_stack(sample, program, data.views))
    return matched(data.sample, program) & ~jnp.isnan(data.sample.outcome)
