"""What an algorithm is, and what running one returns."""

import dataclasses
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp


class Metrics(NamedTuple):
    """One generation's figures. Higher is better; early stopping watches `progress`."""

    best_fitness: jax.Array
    mean_fitness: jax.Array
    progress: jax.Array


class Algorithm(Protocol):
    """What `evolve` runs. The methods are pure, and `state` keeps its shapes from step to step.

    An algorithm that caches counts may also define `recount(state, data) -> state`. It is called once when a
    run resumes, because the data may not be the data that the counts came from.
    """

    def init(self, key: jax.Array, data: Any) -> Any: ...

    def step(self, key: jax.Array, state: Any, data: Any) -> tuple[Any, Any]: ...


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Result:
    """The end of a run, or of a batch of runs under `vmap`; `runs[3]` is the fourth of a batch.

    Attributes:
        state: The algorithm's state after the last generation.
        history: The metrics of the generations that this call ran, each of shape `(generations,)`.
        generation: How many generations lie behind `state`, those of resumed runs included.
    """

    state: Any
    history: Any
    generation: jax.Array

    def __getitem__(self, index: Any) -> "Result":
        if self.generation.ndim == 0:
            raise TypeError("this is one run, not a batch; only a result made under jax.vmap can be indexed")
        if isinstance(index, int) and not -len(self.generation) <= index < len(self.generation):
            # JAX would clamp the index, and a loop over the runs would never end.
            raise IndexError(f"there is no run {index} in a batch of {len(self.generation)}")
        return jax.tree.map(lambda leaf: leaf[index], self)


def require_run_of(state: Any, other: Any, islands: bool = False) -> None:
    """Refuse anything but one run's state that was evolved under the schema of `other`, data or a schema.

    The library's states, data and schemas all carry a `signature`. Traced ones cannot be compared.
    """
    if not hasattr(state, "signature"):
        raise ValueError(f"expected a state, such as result.state, not a {type(state).__name__}")
    if hasattr(state, "islands") and not islands:
        raise ValueError("this state is of a run of Islands; give it to the methods of that Islands")
    if not hasattr(other, "signature"):
        raise ValueError(f"expected the data or the schema that prepare returned, not a {type(other).__name__}")
    if state.signature.ndim:
        runs = " x ".join(map(str, state.signature.shape))
        raise ValueError(f"this state is a batch of {runs} runs; take one of them, as in runs[0].state")
    traced = any(isinstance(each.signature, jax.core.Tracer) for each in (state, other))
    if not traced and int(state.signature) != int(other.signature):
        raise ValueError("this state was evolved under another schema; for a table, prepare new rows with its schema=")


def require_like(child: Any, parent: Any) -> Any:
    """Return what a user's operator made, unless it differs from its parent in type or shapes."""
    if jax.tree.map(jnp.shape, child) != jax.tree.map(jnp.shape, parent) or type(child) is not type(parent):
        name = type(parent).__name__
        raise ValueError(f"an operator must return a {name} of its parent's shapes; use its _replace method")
    return child
