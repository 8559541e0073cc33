"""`evolve`: a whole run as one `lax.scan`."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gpuevo.engine.checks import check_whole
from gpuevo.engine.compiling import without_source_locations
from gpuevo.engine.memory import require_room
from gpuevo.engine.population import require_genomes, require_init_from
from gpuevo.engine.protocols import (
    Algorithm,
    CountsEvaluations,
    HasIslands,
    HasSignature,
    SupportsCheck,
    SupportsRecount,
    SupportsSubset,
    implements,
)
from gpuevo.engine.result import Result, require_run_of
from gpuevo.engine.settings import as_function, require_single_rates
from gpuevo.engine.sharding import find_mesh, gathered, on_mesh
from gpuevo.engine.static import as_pytree
from gpuevo.engine.traces import KeptJit

Data = TypeVar("Data")
Observe = Callable[[Any, Any], Any]  # (state, data) -> a pytree of arrays


def evolve(
    key: jax.Array,
    algorithm: Algorithm,
    data: Any,
    generations: int,
    *,
    resume: Result | None = None,
    initial: Any = None,
    observe: Observe | None = None,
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
        initial: Genomes to start from: one, a list or a batch. Too few are repeated; of too many, the fittest start.
        observe: `(state, data) -> arrays`, which is called after each generation. See `Result.observed`.

    Returns:
        The last state, and the metrics of each generation.

    Examples:
        >>> import jax, gpuevo
        >>> data, schema = gpuevo.trees.prepare([[1], [2], [8], [9]], ["low", "low", "high", "high"])
        >>> algorithm = gpuevo.trees.GDT(population=16, max_depth=3)
        >>> result = gpuevo.evolve(jax.random.key(0), algorithm, data, 60)
        >>> result.history.best_fitness.shape
        (60,)
        >>> algorithm.decode(result.state, schema).predict([[0], [10]]).tolist()
        ['low', 'high']
    """
    generations = check_whole("generations", generations)
    algorithm = as_pytree(algorithm)
    with on_mesh(find_mesh(algorithm, data)), without_source_locations():
        state, generation = start(key, algorithm, data, resume, initial)
        result = _scan(key, algorithm, data, state, generation, generations, checked_observe(observe))
        return gathered(result, find_mesh(algorithm))


def subset(data: Data, mask: Any) -> Data:
    """Mask the rows of prepared data. Shapes do not change, so folds share one compiled program.

    Args:
        data: What `trees.prepare`, `rules.prepare` or `patterns.prepare` returned.
        mask: `(rows,)` booleans, in the order of the rows that were prepared.

    Returns:
        `data` with only the rows where `mask` is true.

    Examples:
        >>> import gpuevo
        >>> data, _ = gpuevo.trees.prepare([[1], [2], [8], [9]], [0, 0, 1, 1])
        >>> int(gpuevo.subset(data, [True, False, True, True]).class_rows.sum())
        3
    """
    if not implements(data, SupportsSubset):
        raise ValueError(f"subset needs the data that prepare returned, not a {type(data).__name__}")
    with on_mesh(find_mesh(data)):
        return data.subset(mask)


def checked_mask(mask: Any, length: jax.Array) -> Any:
    """Return `mask` if it holds a boolean for each of `length` rows. A traced length cannot be compared."""
    mask = np.asarray(mask) if isinstance(mask, np.ndarray) else jnp.asarray(mask)
    rows = None if isinstance(length, jax.core.Tracer) else int(length)
    if mask.dtype != bool or mask.ndim != 1 or rows not in (None, len(mask)):
        raise ValueError(
            f"mask must hold one boolean for each row that was prepared ({rows or 'all of them'}), "
            f"but is {mask.dtype} of shape {mask.shape}"
        )
    return mask


def checked_observe(observe: Observe | None) -> Observe | None:
    """Return `observe` in a form that can be an argument of a jitted function."""
    return None if observe is None else as_function("observe", observe)


def count_evaluations(algorithm: Algorithm, state: Any, generation: Any, data: Any) -> jax.Array | None:
    """Return `Result.evaluations`. It is float32, since a long run passes the largest int32."""
    if not implements(algorithm, CountsEvaluations):
        return None
    count = algorithm.count_evaluations(state, generation.astype(np.float32), data)
    return None if count is None else jnp.asarray(count, jnp.float32)


def start(
    key: jax.Array, algorithm: Algorithm, data: Any, resume: Result | None, initial: Any = None
) -> tuple[Any, jax.Array]:
    """Return the state and the generation that a run starts from."""
    if not isinstance(key, jax.Array | np.ndarray):
        raise ValueError(f"key must come from jax.random.key(seed), not be {key!r}")
    require_single_rates(algorithm)
    if implements(algorithm, SupportsCheck):
        algorithm.check(data)
    if initial is not None:
        if resume is not None:
            raise ValueError("give either initial or resume: a resumed run has its population already")
        require_init_from(algorithm)
        require_genomes(initial, data)
    if resume is None:
        require_room(state_shapes(key, algorithm, data, initial), data)
        return _init(key, algorithm, data, initial), jnp.int32(0)
    if not isinstance(resume, Result):
        raise ValueError(f"resume must be what evolve or run returned, not a {type(resume).__name__}")
    if jnp.ndim(resume.generation):
        raise ValueError("resume is a batch of runs; pass one of them, or resume under jax.vmap")
    if implements(resume.state, HasSignature):
        require_run_of(resume.state, data, islands=implements(algorithm, HasIslands))
    if implements(algorithm, SupportsRecount):
        return _recount(algorithm, resume.state, data), resume.generation
    return resume.state, resume.generation


def state_shapes(key: jax.Array, algorithm: Algorithm, data: Any, initial: Any = None) -> Any:
    """Return the shapes of a run's state, without compiling anything."""
    return _init.eval_shape(key, algorithm, data, initial)


# `init` compiles apart from the loop, so that another number of generations reuses it.
@KeptJit
def _init(key: jax.Array, algorithm: Any, data: Any, initial: Any) -> Any:
    key = jax.random.fold_in(key, 0)
    return algorithm.init(key, data) if initial is None else algorithm.init_from(key, initial, data)


@KeptJit
def _recount(algorithm: SupportsRecount, state: Any, data: Any) -> Any:
    return algorithm.recount(state, data)


@functools.partial(jax.jit, static_argnames="generations")
def _scan(
    key: jax.Array, algorithm: Algorithm, data: Any, state: Any, done: jax.Array, generations: int, observe: Any
) -> Result:
    def generation(state: Any, number: jax.Array) -> tuple[Any, Any]:
        return observed_step(key, algorithm, data, observe, number, state)

    state, (history, observed) = lax.scan(generation, state, done + jnp.arange(1, generations + 1, dtype=jnp.int32))
    done += generations
    return Result(state, history, done, observed, count_evaluations(algorithm, state, done, data))


def observed_step(
    key: jax.Array, algorithm: Algorithm, data: Any, observe: Observe | None, number: jax.Array, state: Any
) -> tuple[Any, tuple[Any, Any]]:
    """Run generation `number` of the run of `key`. Return the next state, with its metrics and what is observed."""
    state, metrics = algorithm.step(jax.random.fold_in(key, number), state, data)
    return state, (metrics, None if observe is None else observe(state, data))
