"""The operators of Ha and Moon, section 4, on postfix programs."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gpuevo.engine.pytrees import take, tree_where
from gpuevo.engine.random import categorical, expand_uniform, log_uniform_step, randint, uniforms
from gpuevo.patterns.device.series import Series
from gpuevo.patterns.evidence import Evidence, Fitness
from gpuevo.patterns.language import WINDOWS
from gpuevo.patterns.paper.postfix import (
    ADD,
    AND,
    CONSTANT,
    LESS,
    MOST_NODES,
    NOT,
    PADDING,
    TERM,
    Program,
    running_sum,
    subtree_starts,
)

DEPTH = 3
FACTORS = np.array([1.1, 1 / 1.1, 1.01, 1 / 1.01], np.float32)  # the steps of a real constant
PLACES = np.arange(MOST_NODES)


def _postfix_order(node: int = 0, depth: int = 0) -> list[int]:
    below_it = [] if depth == DEPTH else [n for side in (1, 2) for n in _postfix_order(2 * node + side, depth + 1)]
    return [*below_it, node]


def random_tree(uniform: jax.Array, condition: jax.Array | bool, data: Series) -> Program:
    """Return a random tree of at most `DEPTH` levels under its root: a `condition`, or else a number."""
    slots = 2 ** (DEPTH + 1) - 1
    shape, choice, column, view, lag, value = expand_uniform(uniform, 6 * slots).reshape(6, slots)
    wanted, levels = jnp.where(condition, 2, 1)[None], []  # 0: no node here; 1: a number; 2: a condition
    for depth in range(DEPTH + 1):
        chance, which = (drawn[2**depth - 1 : 2 ** (depth + 1) - 1] for drawn in (shape, choice))
        logic = jnp.where(which < 0.6, AND, jnp.where(which < 0.85, AND + 1, NOT))
        comparison = LESS + (which * 4.2).astype(jnp.int32)  # `==` is seldom of use on real numbers
        truth = jnp.where((depth < DEPTH - 1) & (chance < (0.7, 0.25, 0, 0)[depth]), logic, comparison)
        number = jnp.where(
            (depth < DEPTH) & (chance < 0.45), ADD + randint(which, 4), jnp.where(which < 0.3, CONSTANT, TERM)
        )
        levels.append(symbol := jnp.where(wanted == 2, truth, jnp.where(wanted == 1, number, PADDING)))
        operand = (symbol >= ADD).astype(jnp.int32) + (symbol >= AND)
        wanted = jnp.stack([jnp.where(symbol == NOT, 0, operand), operand], axis=1).reshape(-1)

    column, view = randint(column, data.columns), randint(jnp.maximum(2 * view - 1, 0), data.views)
    lag = jnp.where(lag < 0.5, 0, jnp.minimum(log_uniform_step(2 * lag - 1, data.max_lag), data.max_lag))  # type: ignore[arg-type]
    # A constant is as often a factor near 1 as a value that some column takes.
    seen = data.sample.values[column * data.views, 0, randint(value, 32)]
    constant = jnp.where((value < 0.5) | ~jnp.isfinite(seen), 0.5 + 2 * (value % 0.5), seen)
    tree = take(Program(jnp.concatenate(levels), column, view, lag, constant), np.array(_postfix_order()))  # type: ignore[arg-type]
    rank = running_sum((tree.symbol != PADDING).astype(jnp.int32))
    packed = take(tree, jnp.minimum((rank <= PLACES[:, None]).sum(axis=1), slots - 1))
    return packed._replace(symbol=jnp.where(rank[-1] > PLACES, packed.symbol, PADDING))


def _grafted(program: Program, end: jax.Array, donor: Program, donor_end: jax.Array) -> Program:
    """Return `program` with the subtree that ends at `end` replaced by the donor's, unless that is too large."""
    start, donor_start = subtree_starts(program)[end], subtree_starts(donor)[donor_end]
    stop = start + donor_end + 1 - donor_start
    size = program.size + stop - end - 1
    own = take(program, jnp.clip(jnp.where(start > PLACES, PLACES, PLACES - stop + end + 1), 0, MOST_NODES - 1))
    given = take(donor, jnp.clip(PLACES - start + donor_start, 0, MOST_NODES - 1))
    child = tree_where((start <= PLACES) & (stop > PLACES), given, own)
    return tree_where(
        size <= MOST_NODES, child._replace(symbol=jnp.where(size > PLACES, child.symbol, PADDING)), program
    )


def crossover(key: jax.Array, program: Program, other: Program, data: Series) -> Program:
    """Replace a random subtree by a random one of `other` of the same type, among those that fit."""
    draw = uniforms(key, 2)
    end = categorical(next(draw), program.symbol != PADDING)
    room = MOST_NODES - program.size + end + 1 - subtree_starts(program)[end]
    alike = (other.symbol != PADDING) & ((other.symbol >= LESS) == (program.symbol[end] >= LESS))
    fitting = alike & (PLACES + 1 - subtree_starts(other) <= room)
    return tree_where(fitting.any(), _grafted(program, end, other, categorical(next(draw), fitting)), program)


def mutation(key: jax.Array, program: Program, data: Series) -> Program:
    """Replace a random subtree by a newly made one."""
    draw = uniforms(key, 2)
    end = categorical(next(draw), program.symbol != PADDING)
    fresh = random_tree(next(draw), program.symbol[end] >= LESS, data)
    return _grafted(program, end, fresh, fresh.size - 1)


def _steps(program: Program, data: Series) -> tuple[Program, jax.Array]:
    """Return each node's four neighbours, `(MOST_NODES, 4)`, and which of them exist.

    A real constant is scaled up and down, coarsely and finely. A lag moves by a row, and a window by a length.
    """
    lengths, node = max(data.views // len(WINDOWS), 1), jax.tree.map(lambda part: part[:, None], program)
    lags, sizes = np.array([1, -1, 0, 0]), np.array([0, 0, 1, -1])
    lag, size = node.lag + lags, (node.view - 1) % lengths + sizes
    moves = jnp.where(lags != 0, (lag >= 0) & (lag <= data.max_lag), (node.view > 0) & (size >= 0) & (size < lengths))
    stepped = Program(node.symbol, node.column, node.view + sizes, lag, node.constant * FACTORS)
    exists = (node.symbol == CONSTANT) | (node.symbol == TERM) & moves
    return Program(*(jnp.broadcast_to(part, exists.shape) for part in stepped)), exists


def local_search(
    program: Program, data: Series, evaluate: Callable[[Program], Evidence], fitness: Fitness
) -> tuple[Program, Evidence, jax.Array]:
    """Step each node's constants in turn, for as long as any step improves. Also return the evaluations made.

    A step that improves is tried again at once. The loop's first turn evaluates `program` itself.
    """
    numbers = np.arange(4 * MOST_NODES)

    def next_step(program: Program, since: jax.Array, failed: jax.Array) -> tuple[Program, jax.Array]:
        stepped, exists = jax.tree.map(lambda part: part.reshape(-1), _steps(program, data))
        turns = (numbers - since) % len(numbers)
        turn = jnp.where(exists & (turns > failed), turns, len(numbers)).min()
        number = (since + turn) % len(numbers)
        return tree_where(number // 4 == PLACES, jax.tree.map(lambda part: part[number][None], stepped), program), turn

    def attempt(carry: tuple) -> tuple:
        best, evidence, candidate, since, turn, count = carry
        found = evaluate(candidate)
        better = (count == 0) | (fitness(found) > fitness(evidence))
        best, evidence = tree_where(better, (candidate, found), (best, evidence))
        since = jnp.where(better, (since + turn) % len(numbers), since)
        candidate, turn = next_step(best, since, jnp.where(better, -1, turn))
        return best, evidence, candidate, since, turn, count + 1

    nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(evaluate, program))
    start = program, nothing, program, jnp.int32(0), jnp.int32(0), jnp.int32(0)
    best, evidence, *_, count = lax.while_loop(lambda carry: carry[4] < len(numbers), attempt, start)
    return best, evidence, count
