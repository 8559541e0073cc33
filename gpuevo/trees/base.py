"""What `GDT` and the paper's algorithm share: their state, and the metrics of a generation."""

from typing import Any, NamedTuple

import jax

from gpuevo.engine.result import Metrics

MAX_DEPTH = 12  # of a heap, which has 2 ** (depth + 1) - 1 slots


class State(NamedTuple):
    """A population of trees. `fitness` is for `decode` and for you: each step works it out from the counts."""

    genomes: Any  # a `Genome`, or `Leaves` in a `GDT` that has a `capacity`
    fitness: jax.Array
    age: jax.Array
    signature: jax.Array


def next_state(before: State, genomes: Any, fitness: jax.Array) -> tuple[State, Metrics]:
    """Return what a step does, given the new population."""
    metrics = Metrics(fitness.max(), fitness.mean(), fitness.max())
    return State(genomes, fitness, before.age + 1, before.signature), metrics
