"""`evolve`: a whole run as one `lax.scan`."""

import contextlib
import dataclasses
import functools
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gpuevo.engine.memory import require_room
from gpuevo.engine.result import Algorithm, Result, require_run_of
from gpuevo.engine.settings import check_whole, require_single_rates

Data = TypeVar("Data")


def evolve(
    key: jax.Array, algorithm: Algorithm, data: Any, generations: int, *, resume: Result | None = None
) -> Result:
    """Run `generations` generations on the device. Works under `jit` and `vmap`.

    `init` gets `fold_in(key, 0)` and generation g gets `fold_in(key, g)`, so with the same key two runs of
    500 equal one of 1,000.

    Args:
        key: A key from `jax.random.key`.
        algorithm: Any object with `init` and `step`, such as `trees.GDT()`.
        data: What the family's `prepare` returned.
        generations: How many to run. It is the length of the history, so a new number compiles again.
        resume: An earlier result to go on from. Rates, functions and data may differ from that run's.
    """
    generations = check_whole("generations", generations)
    algorithm = as_pytree(algorithm)
    with on_mesh(mesh_for(algorithm, data)):
        state, generation = start(key, algorithm, data, resume)
        return _scan(key, algorithm, data, state, generation, generations)


def subset(data: Data, mask: Any) -> Data:
    """Return `data` with only the rows where `mask`, of shape `(rows,)`, is true. Shapes do not change."""
    if not hasattr(data, "subset"):
        raise ValueError(f"subset needs the data that prepare returned, not a {type(data).__name__}")
    with on_mesh(getattr(data, "mesh", None)):
        return data.subset(mask)


def checked_mask(mask: Any, length: jax.Array) -> jax.Array:
    """Return `mask` if it holds a boolean for each of `length` rows. A traced length cannot be compared."""
    mask, rows = jnp.asarray(mask), None if isinstance(length, jax.core.Tracer) else int(length)
    if mask.dtype != bool or mask.ndim != 1 or rows not in (None, len(mask)):
        raise ValueError(
            f"mask must hold one boolean for each row that was prepared ({rows or 'all of them'}), "
            f"but is {mask.dtype} of shape {mask.shape}"
        )
    return mask


def mesh_for(algorithm: Any, data: Any) -> Any:
    """Return the mesh that the rows or the islands are spread over, if any."""
    meshes = (getattr(each, "mesh", None) for each in (data, algorithm))
    return next((mesh for mesh in meshes if isinstance(mesh, jax.sharding.Mesh)), None)


def on_mesh(mesh: Any) -> contextlib.AbstractContextManager:
    """Return a context in which the data's own mesh applies, whatever mesh the user has set."""
    if mesh is None or jax.sharding.get_abstract_mesh().empty:
        return contextlib.nullcontext()
    return jax.sharding.use_abstract_mesh(mesh.abstract_mesh)


def start(key: jax.Array, algorithm: Algorithm, data: Any, resume: Result | None) -> tuple[Any, jax.Array]:
    """Return the state and the generation that a run starts from."""
    if not hasattr(key, "dtype") or isinstance(key, np.number):
        raise ValueError(f"key must come from jax.random.key(seed), not be {key!r}")
    require_single_rates(algorithm)
    if resume is None:
        require_room(_init.eval_shape(key, algorithm, data), data)
        return _init(key, algorithm, data), jnp.int32(0)
    if not isinstance(resume, Result):
        raise ValueError(f"resume must be what evolve or run returned, not a {type(resume).__name__}")
    if jnp.ndim(resume.generation):
        raise ValueError("resume is a batch of runs; pass one of them, or resume under jax.vmap")
    if hasattr(resume.state, "signature"):
        require_run_of(resume.state, data, islands=hasattr(algorithm, "migrants"))
    if hasattr(algorithm, "recount"):
        return _recount(algorithm, resume.state, data), resume.generation
    return resume.state, resume.generation


# `init` compiles apart from the loop, so that another number of generations reuses it.
@jax.jit
def _init(key: jax.Array, algorithm: Algorithm, data: Any) -> Any:
    return algorithm.init(jax.random.fold_in(key, 0), data)


@jax.jit
def _recount(algorithm: Any, state: Any, data: Any) -> Any:
    return algorithm.recount(state, data)


@functools.partial(jax.jit, static_argnames="generations")
def _scan(key: jax.Array, algorithm: Algorithm, data: Any, state: Any, done: jax.Array, generations: int) -> Result:
    def generation(state: Any, number: jax.Array) -> tuple[Any, Any]:
        return algorithm.step(jax.random.fold_in(key, number), state, data)

    state, history = lax.scan(generation, state, done + jnp.arange(1, generations + 1, dtype=jnp.int32))
    return Result(state, history, done + generations)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Static:
    """An algorithm that is no pytree, held as a constant of the compiled program."""

    algorithm: Any
    version: object

    def __hash__(self) -> int:
        return hash(self.version)

    def __getattr__(self, name: str) -> Any:
        if name in ("init", "step", "recount", "decode", "score", "standing", "united", "INDIVIDUAL"):
            return getattr(self.algorithm, name)
        raise AttributeError(name)


def as_pytree(algorithm: Algorithm) -> Any:
    """Return `algorithm` in a form that can be an argument of a jitted function."""
    if isinstance(algorithm, type) or not (hasattr(algorithm, "init") and hasattr(algorithm, "step")):
        raise ValueError(f"algorithm must be an object with init and step methods, not {algorithm!r}")
    if not jax.tree_util.all_leaves([algorithm]):
        return algorithm
    try:
        by_value = type(algorithm).__hash__ is not object.__hash__ and hash(algorithm) is not None
    except TypeError:
        by_value = False
    # A mutable object may have changed since the last call, so its program is never reused.
    return Static(algorithm, algorithm if by_value else object())
