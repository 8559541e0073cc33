"""`run`: the same generations as `evolve`, driven from the host so that they can stop early."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gpuevo.engine.evolve import as_pytree, on_mesh, start
from gpuevo.engine.progress import progress_bar
from gpuevo.engine.result import Algorithm, Result
from gpuevo.engine.settings import UNLIMITED, check_real, check_whole

LONGEST_CHUNK = 512
CHUNK_SECONDS = 0.2

Reason = Literal["generations", "patience", "time_limit", "interrupt"]


class Outcome(NamedTuple):
    """A result, why the run ended, and the seconds that its generations took without compiling."""

    result: Result
    reason: Reason
    seconds: float


class _Carry(NamedTuple):
    state: Any
    generation: jax.Array
    record: jax.Array  # the highest `progress` so far
    waited: jax.Array  # generations since it was set


def run(
    key: jax.Array,
    algorithm: Algorithm,
    data: Any,
    generations: int | None = None,
    *,
    time_limit: float | None = None,
    patience: int | None = None,
    progress: bool = False,
    resume: Result | None = None,
) -> Result:
    """Run until the first limit is met, and return what `evolve` would for that many generations.

    Ctrl-C ends the run and returns the result so far; a second Ctrl-C raises as usual. The step is compiled
    once, whatever the limits. `run` cannot be used under `jit` or `vmap`.

    Args:
        key: A key from `jax.random.key`.
        algorithm: Any object with `init` and `step`.
        data: What the family's `prepare` returned.
        generations: The most generations to run.
        time_limit: The most seconds to run, compiling aside. At least one generation runs.
        patience: Stop after this many generations of this call in a row that do not raise `progress`.
        progress: Show a progress bar on standard error.
        resume: An earlier result to go on from.
    """
    if generations is None and time_limit is None and patience is None:
        raise ValueError("run would never end: give generations, time_limit or patience")
    with progress_bar("evolving", generations, progress) as advance:
        return drive(key, algorithm, data, generations, time_limit, patience, resume, advance).result


def drive(
    key: jax.Array,
    algorithm: Algorithm,
    data: Any,
    generations: int | None = None,
    time_limit: float | None = None,
    patience: int | None = None,
    resume: Result | None = None,
    advance: Callable[[int, float], None] = lambda generations, progress: None,
    interrupted: threading.Event | None = None,
) -> Outcome:
    """The loop behind `run`. Calls `advance(generations, progress)` after each chunk.

    A caller that makes several runs passes the event of its own `interrupts()`, so that none is missed.
    """
    left = UNLIMITED if generations is None else check_whole("generations", generations)
    allowed = np.inf if time_limit is None else check_real("time_limit", time_limit)
    wait = np.int32(UNLIMITED if patience is None else check_whole("patience", patience, 1))
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((key, algorithm, data, resume))):
        raise ValueError("run drives the device from the host; under jit or vmap, use evolve")

    algorithm = as_pytree(algorithm)
    listening = interrupts() if interrupted is None else contextlib.nullcontext(interrupted)
    with listening as interrupted, on_mesh(getattr(data, "mesh", None)):
        carry = _Carry(*start(key, algorithm, data, resume), jnp.float32(-jnp.inf), jnp.int32(0))
        carry = _beside(carry, data)
        pieces = []

        def advance_by(steps: int) -> int:
            nonlocal carry
            carry, history, done = _chunk(key, algorithm, data, carry, np.int32(steps), wait)
            carry, ran = _beside(carry, data), int(done)
            pieces.append(jax.tree.map(lambda series: np.asarray(series)[:ran], history))
            return ran

        advance_by(0)  # compiles, before the clock starts
        began, seconds, steps = time.perf_counter(), 0.0, 1
        reason: Reason | None = None if left else "generations"
        while reason is None:
            ran = advance_by(min(steps, left))
            left -= ran
            before, seconds = seconds, time.perf_counter() - began
            advance(ran, float(carry.record))
            if interrupted.is_set():
                reason = "interrupt"
            elif left == 0:
                reason = "generations"
            elif int(carry.waited) >= wait:
                reason = "patience"
            elif seconds >= allowed:
                reason = "time_limit"
            fitting = min(CHUNK_SECONDS, allowed - seconds) * ran / max(seconds - before, 1e-9)
            steps = int(np.clip(fitting, 1, min(8 * steps, LONGEST_CHUNK)))

    history = jax.tree.map(lambda *series: jax.device_put(np.concatenate(series)), *pieces)
    return Outcome(Result(carry.state, history, carry.generation), reason, seconds)


def _beside(carry: _Carry, data: Any) -> _Carry:
    """Place `carry` on every device of the data's mesh, so that each chunk meets the same program."""
    mesh = getattr(data, "mesh", None)
    return carry if mesh is None else jax.device_put(carry, jax.NamedSharding(mesh, jax.P()))


@jax.jit
def _chunk(
    key: jax.Array, algorithm: Algorithm, data: Any, carry: _Carry, steps: jax.Array, patience: jax.Array
) -> tuple[_Carry, Any, jax.Array]:
    """Run up to `steps` generations. Patience is tested here, so the chunks cannot move a run's end."""
    # Jitted so that the shapes and the loop share one trace of the step.
    step = jax.jit(lambda number, state: algorithm.step(jax.random.fold_in(key, number), state, data))
    shapes = jax.eval_shape(step, carry.generation, carry.state)[1]
    history = jax.tree.map(lambda metric: jnp.zeros((LONGEST_CHUNK, *metric.shape), metric.dtype), shapes)

    def generation(loop: tuple[_Carry, Any, jax.Array]) -> tuple[_Carry, Any, jax.Array]:
        carry, history, done = loop
        state, metrics = step(carry.generation + 1, carry.state)
        progress = jnp.float32(metrics["progress"] if isinstance(metrics, dict) else metrics.progress)
        waited = jnp.where(progress > carry.record, 0, carry.waited + 1)
        history = jax.tree.map(lambda series, metric: series.at[done].set(metric), history, metrics)
        return (
            _Carry(state, carry.generation + 1, jnp.fmax(progress, carry.record), waited),
            history,
            done + 1,
        )

    return lax.while_loop(
        lambda loop: (loop[2] < steps) & (loop[0].waited < patience),
        generation,
        (carry, history, jnp.int32(0)),
    )


@contextlib.contextmanager
def interrupts() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C into an event. Only the main thread gets signals; a user's handler is kept."""
    interrupted = threading.Event()
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield interrupted
        return

    def note(*_: Any) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, note)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
