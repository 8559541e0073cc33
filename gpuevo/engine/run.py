"""`run`: the same generations as `evolve`, driven from the host so that they can stop early."""

import time
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh

from gpuevo.engine.checkpoints import Checkpoint
from gpuevo.engine.evolve import as_pytree, mesh_for, on_mesh, start
from gpuevo.engine.files import PathName
from gpuevo.engine.hosts import from_every_host, replicated, spans_hosts
from gpuevo.engine.identity import described, fingerprint, settings_of
from gpuevo.engine.interrupts import Interrupt, interrupts
from gpuevo.engine.progress import progress_bar
from gpuevo.engine.result import Algorithm, Result
from gpuevo.engine.settings import UNLIMITED, check_real, check_whole

LONGEST_CHUNK = 512
CHUNK_SECONDS = 0.2

Reason = Literal["generations", "patience", "time_limit", "interrupt"]


class Limits(NamedTuple):
    generations: int | None
    seconds: float | None
    patience: int | None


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
    checkpoint: PathName | None = None,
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
        checkpoint: A file in which to keep the run every few seconds, and at Ctrl-C, SIGTERM and the end. If it
            is there, the run goes on from it: `generations` counts those that it holds, and `time_limit` does not.
    """
    if generations is None and time_limit is None and patience is None:
        raise ValueError("run would never end: give generations, time_limit or patience")
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((key, algorithm, data, resume))):
        raise ValueError("run drives the device from the host; under jit or vmap, use evolve")
    saved = None if checkpoint is None else Checkpoint(checkpoint, getattr(data, "mesh", None))
    if saved is not None:
        earlier = getattr(resume, "generation", None)
        saved.require_settings(
            settings_of(algorithm) | described({"key": key, "patience": patience, "resume": earlier})
        )
        saved.require_data(fingerprint(data))
    with interrupts(saved is not None) as interrupted, progress_bar("evolving", generations, progress) as advance:
        limits = Limits(generations, time_limit, patience)
        result = drive(key, algorithm, data, limits, resume, advance, interrupted, saved).result
        if saved is not None:
            saved.save()
        return result


def drive(
    key: jax.Array,
    algorithm: Algorithm,
    data: Any,
    limits: Limits,
    resume: Result | None,
    advance: Callable[[int, float], None],
    interrupted: Interrupt,
    saved: Checkpoint | None = None,
    label: str = "run",
) -> Outcome:
    """The loop behind `run`. Calls `advance(generations, progress)` after each chunk.

    Where several runs share the checkpoint `saved`, it holds the latest of them, under that one's `label`.
    """
    most = UNLIMITED if limits.generations is None else check_whole("generations", limits.generations)
    allowed = np.inf if limits.seconds is None else check_real("time_limit", limits.seconds)
    wait = np.int32(UNLIMITED if limits.patience is None else check_whole("patience", limits.patience, 1))
    algorithm = as_pytree(algorithm)
    mesh = mesh_for(algorithm, data)
    with on_mesh(mesh):
        if mesh is not None and getattr(data, "mesh", None) is None:
            data = replicated(data, mesh)  # once, and not for every chunk
        carry = _beside(_Carry(*start(key, algorithm, data, resume), jnp.float32(-jnp.inf), jnp.int32(0)), mesh)
        pieces, done = [], 0

        def advance_by(steps: int) -> int:
            nonlocal carry, done
            carry, history, ran = _chunk(key, algorithm, data, carry, np.int32(steps), wait)
            carry, ran = _beside(carry, mesh), int(ran)
            pieces.append(jax.tree.map(lambda series: np.asarray(series)[:ran], history))
            done += ran
            if steps:
                advance(ran, float(carry.record))
            return ran

        def history() -> Any:
            pieces[:] = [jax.tree.map(lambda *series: np.concatenate(series), *pieces)]
            return pieces[0]

        advance_by(0)  # compiles, before the clock starts
        if saved is not None and saved.notes.get("label") == label:
            stored, pieces[0] = saved.recall("run", (carry, history()))
            carry = _like(stored, carry, mesh)
            if (done := len(jax.tree.leaves(pieces[0])[0])) > most:
                raise saved.refusal(f"is at generation {done}, beyond the {most} that are asked for")
            advance(done, float(carry.record))
        if saved is not None:
            saved.announce(int(carry.generation))

        began, seconds, steps, reason = time.perf_counter(), 0.0, 1, None
        while reason is None:
            ran = advance_by(min(steps, most - done))
            before, seconds = seconds, time.perf_counter() - began
            # Processes that share a run must stop, and save, after the same chunk.
            own = before, seconds, saved is not None and saved.due, interrupted.is_set(), interrupted.fatal
            (before, seconds, due, _, _), *_ = everyone = from_every_host(mesh, own)
            stopped = any(each[3] for each in everyone)
            interrupted.fatal |= any(each[4] for each in everyone)
            endings: dict[Reason, bool] = {
                "interrupt": stopped,
                "generations": done == most,
                "patience": bool(int(carry.waited) >= wait),
                "time_limit": seconds >= allowed,
            }
            reason = next((name for name, met in endings.items() if met), None)
            if saved is not None and (due or reason):
                saved.notes["label"] = label
                saved.keep("run", (carry, history()))
                if due or reason in ("interrupt", "time_limit"):
                    saved.save()
                if stopped:
                    saved.close()
                    interrupted.obey()
            fitting = min(CHUNK_SECONDS, allowed - seconds) * ran / max(seconds - before, 1e-9)
            steps = int(np.clip(fitting, 1, min(8 * steps, LONGEST_CHUNK)))

    return Outcome(Result(carry.state, jax.device_put(history()), carry.generation), reason, seconds)


def _beside(carry: _Carry, mesh: Mesh | None) -> _Carry:
    """Place `carry` on the devices of `mesh`, so that each chunk meets the same program. Islands stay apart."""
    if mesh is None:
        return carry

    def is_spread(leaf: Any) -> bool:
        return getattr(getattr(leaf, "sharding", None), "mesh", None) == mesh and not leaf.is_fully_replicated

    return jax.tree.map(lambda leaf: leaf if is_spread(leaf) else replicated(leaf, mesh), carry)


def _like(stored: _Carry, carry: _Carry, mesh: Mesh | None) -> _Carry:
    """Return the host's `stored` arrays, placed as those of `carry` are."""
    if mesh is None or spans_hosts(mesh):
        return _beside(jax.device_put(stored), mesh)
    return jax.device_put(stored, jax.tree.map(lambda leaf: leaf.sharding, carry))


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
