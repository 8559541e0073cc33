"""The paper's genome: an expression tree in postfix order, in arrays of a fixed length (section 3.3.1)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gpuevo.patterns.genome import shortest
from gpuevo.patterns.language import Binary, Constant, Expression, Unary
from gpuevo.patterns.schema import Schema

MOST_NODES = 63
SYMBOLS = ("", "constant", "term", "+", "-", "*", "/", "<", "<=", ">", ">=", "==", "and", "or", "not")
PADDING, CONSTANT, TERM, ADD, LESS, AND, NOT = (
    SYMBOLS.index(s) for s in ("", "constant", "term", "+", "<", "and", "not")
)


class Program(NamedTuple):
    """One pattern. Each array has `MOST_NODES` places, and padding stands last.

    Attributes:
        symbol: Each node's place in `SYMBOLS`. Those from `LESS` on are true or false; the rest are numbers.
        column: For a term, as in `Schema.term`; so are `view` and `lag`.
        constant: For a constant.
    """

    symbol: jax.Array
    column: jax.Array
    view: jax.Array
    lag: jax.Array
    constant: jax.Array

    @property
    def size(self) -> jax.Array:
        return (self.symbol != PADDING).sum(axis=-1)

    @property
    def arity(self) -> jax.Array:
        return 2 * (self.symbol >= ADD) - (self.symbol == NOT)

    @property
    def height(self) -> jax.Array:
        """How many values are on the stack after each node."""
        return running_sum(jnp.where(self.symbol == PADDING, 0, 1 - self.arity))


def running_sum(values: jax.Array) -> jax.Array:
    """Return the cumulative sums of a short array, in a form that fuses with its neighbours."""
    return jnp.where(np.tri(len(values), dtype=bool), values, 0).sum(axis=1)


def subtree_starts(program: Program) -> jax.Array:
    """Return the first place of the subtree that ends at each place."""
    height, places = program.height, np.arange(len(program.symbol))
    return jnp.where((places < places[:, None]) & (height < height[:, None]), places + 1, 0).max(axis=1)


def is_well_formed(program: Program) -> jax.Array:
    """Whether `program` is one condition, in which every operator has operands of its own kind."""
    symbol, places = program.symbol, np.arange(len(program.symbol))
    used, truthful = places < program.size, symbol >= LESS
    right, left = jnp.roll(truthful, 1), truthful[jnp.roll(subtree_starts(program), 1) - 1]
    typed = ((program.arity < 1) | (right == (symbol >= AND))) & ((program.arity < 2) | (left == (symbol >= AND)))
    each = (symbol > PADDING) & (symbol <= NOT) & (program.height >= 1) & typed
    return (each | ~used).all() & (program.height[-1] == 1) & truthful[program.size - 1]


def encode_program(pattern: Expression, schema: Schema) -> Program:
    """Return the host arrays of a pattern whose terms are among the schema's."""

    def nodes(part: Expression, condition: bool) -> list[tuple[float, ...]]:
        match part:
            case Constant(value):
                return [(CONSTANT, 0, 0, 0, value)]
            case Unary("negative", operand):
                return nodes(Binary("-", Constant(0), operand), False)
            case Unary(operator, _) | Binary(operator, _, _):
                symbol = SYMBOLS.index(operator)
                return [*(node for each in part.operands for node in nodes(each, symbol >= AND)), (symbol, 0, 0, 0, 0)]
        return nodes(Binary(">", part, Constant(0.5)), True) if condition else [(TERM, *schema.numbers(part), 0)]

    if len(rows := nodes(pattern, True)) > MOST_NODES:
        raise ValueError(f"a program holds {MOST_NODES} nodes, and this pattern has {len(rows)}")
    *whole, constant = np.pad(rows, ((0, MOST_NODES - len(rows)), (0, 0))).T
    return Program(*(part.astype(np.int32) for part in whole), constant.astype(np.float32))  # type: ignore[call-arg]


def decode_program(program: Program, schema: Schema) -> Expression:
    """The inverse of `encode_program`."""
    stack: list[Expression] = []
    for symbol, column, view, lag, constant in zip(*(np.asarray(part).tolist() for part in program), strict=True):
        if symbol == NOT:
            stack.append(Unary("not", stack.pop()))
        elif symbol >= ADD:
            stack.append(Binary(SYMBOLS[symbol], stack.pop(-2), stack.pop()))
        elif symbol != PADDING:
            stack.append(schema.term(column, view, lag) if symbol == TERM else Constant(shortest(constant)))
    return stack[0]
