"""The loop behind `run`: generations in compiled chunks, between which the host checks the limits and saves."""

import math
import time
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh

from gpuevo.engine.checkpoints.checkpoint import Checkpoint
from gpuevo.engine.checks import UNLIMITED, check_real, check_whole
from gpuevo.engine.compiling import without_source_locations
from gpuevo.engine.evolve import Observe, observed_step, start, state_shapes
from gpuevo.engine.hosts import gather_from_hosts, spans_hosts
from gpuevo.engine.interrupts import Interrupt
from gpuevo.engine.memory import require_room
from gpuevo.engine.protocols import Algorithm
from gpuevo.engine.result import Result
from gpuevo.engine.sharding import find_mesh, gathered, on_mesh, replicate
from gpuevo.engine.static import as_pytree
from gpuevo.engine.traces import KeptJit

LONGEST_CHUNK = 512  # generations: the room for one chunk's history
CHUNK_SECONDS = 0.2  # short enough for Ctrl-C to feel prompt
CHUNK_GROWTH = 8  # the most by which a chunk outgrows the last, whose time may have been unusually short

Reason = Literal["generations", "patience", "time_limit", "interrupt"]


class Limits(NamedTuple):
    """When a run ends."""

    generations: int
    seconds: float
    patience: int

    @staticmethod
    def checked(generations: int | None, time_limit: float | None, patience: int | None) -> "Limits":
        """Return the limits for a user's arguments, where `None` is no limit."""
        return Limits(
            UNLIMITED if generations is None else check_whole("generations", generations),
            math.inf if time_limit is None else check_real("time_limit", time_limit),
            UNLIMITED if patience is None else check_whole("patience", patience, 1),
        )


class Pace(NamedTuple):
    """How long some generations took."""

    generations: int = 0
    seconds: float = 0.0

    def next_chunk(self, seconds_left: float) -> int:
        """Return how many generations the next chunk has."""
        fitting = self.generations * min(CHUNK_SECONDS, seconds_left) / max(self.seconds, 1e-9)
        return max(int(min(fitting, CHUNK_GROWTH * self.generations, LONGEST_CHUNK)), 1)


class Outcome(NamedTuple):
    """A result, why the run ended, the seconds that its generations took without compiling, and its last pace."""

    result: Result
    reason: Reason
    seconds: float
    pace: Pace


class _Carry(NamedTuple):
    """What one chunk hands to the next. The names of its fields are part of the checkpoint format."""

    state: Any
    generation: jax.Array
    record: jax.Array  # the highest `progress` so far
    waited: jax.Array  # generations since it was set

    @staticmethod
    def first(state: Any, generation: jax.Array) -> "_Carry":
        return _Carry(state, generation, *jax.device_put((np.float32(-np.inf), np.int32(0))))


class _HostStatus(NamedTuple):
    """What one process knows after a chunk."""

    seconds: float
    save_due: bool
    interrupted: bool
    terminated: bool


def drive(
    key: jax.Array,
    algorithm: Algorithm,
    data: Any,
    limits: Limits,
    resume: Result | None,
    advance: Callable[[int, float], None],
    interrupted: Interrupt,
    checkpoint: Checkpoint | None = None,
    label: str = "run",
    initial: Any = None,
    observe: Observe | None = None,
    pace: Pace | None = None,
) -> Outcome:
    """Run until the first of `limits` is met. Calls `advance(generations, progress)` after each chunk.

    Where several runs share a checkpoint, it holds the latest of them, under that one's `label`. The `pace`
    of a similar run spares this one its first, short chunks.
    """
    algorithm = as_pytree(algorithm)
    with on_mesh(mesh := find_mesh(data, algorithm)), without_source_locations():
        loop = _Loop(key, algorithm, data, mesh, limits, resume, initial, observe)
        if checkpoint is not None:
            if checkpoint.entries.get("label") == label:
                loop.restore(checkpoint)
                advance(loop.done, float(loop.carry.record))
            checkpoint.announce_resume(int(loop.carry.generation))

        if pace is None or _agreed_status(mesh, 0.0, checkpoint, interrupted).interrupted:
            pace = Pace()  # of one generation
        began, seconds, reason = time.perf_counter(), 0.0, None
        while reason is None:
            if ran := loop.run_chunk(pace.next_chunk(limits.seconds - seconds)):
                advance(ran, float(loop.carry.record))
            status = _agreed_status(mesh, time.perf_counter() - began, checkpoint, interrupted)
            reason = loop.reason_to_stop(status)
            if checkpoint is not None and (status.save_due or reason):
                loop.store(checkpoint, label)
                if reason in ("interrupt", "time_limit"):
                    checkpoint.save_and_stop()
                    interrupted.exit_if_terminated()
                elif status.save_due:
                    checkpoint.save()
            pace, seconds = Pace(ran, status.seconds - seconds), status.seconds
    history, observed = jax.device_put(loop.history())
    return Outcome(Result(loop.carry.state, history, loop.carry.generation, observed), reason, seconds, pace)


def lower_loop(algorithm: Algorithm, data: Any) -> jax.stages.Lowered | None:
    """Return the loop of a run on one device, ready to compile. The large arrays of `data` may be only shapes."""
    key, algorithm = jax.random.key(0), as_pytree(algorithm)
    if find_mesh(data, algorithm) is not None or jax.config.values["jax_disable_jit"]:
        return None
    require_room(shapes := state_shapes(key, algorithm, data), data)
    return _lower_chunk(key, algorithm, data, _Carry.first(shapes, jnp.int32(0)), np.int32(0), np.int32(0), None)


def _agreed_status(
    mesh: Mesh | None, seconds: float, checkpoint: Checkpoint | None, interrupted: Interrupt
) -> _HostStatus:
    """Return the first process's clock, and any process's signals: all must stop, and save, after the same chunk."""
    own = _HostStatus(
        seconds, checkpoint is not None and checkpoint.is_due, interrupted.is_set(), interrupted.terminated
    )
    everyone = gather_from_hosts(mesh, own)
    interrupted.terminated |= any(each.terminated for each in everyone)
    return everyone[0]._replace(interrupted=any(each.interrupted for each in everyone))


class _Loop:
    """A run in progress: its carry on the device, and its history on the host."""

    def __init__(
        self,
        key: jax.Array,
        algorithm: Algorithm,
        data: Any,
        mesh: Mesh | None,
        limits: Limits,
        resume: Result | None,
        initial: Any,
        observe: Observe | None,
    ) -> None:
        if mesh is not None and find_mesh(data) is None:
            data = replicate(data, mesh)  # once, and not for every chunk
        self._arguments, self._mesh, self._limits = (key, algorithm, data), mesh, limits
        first = start(key, algorithm, data, resume, initial)
        self.carry = self._placed(_Carry.first(*first))
        self.done, self._observe = 0, observe
        self._histories: list[Any] = []
        self.run_chunk(0)  # compiles, before the clock starts

    def run_chunk(self, steps: int) -> int:
        """Run at most `steps` generations, and return how many ran."""
        steps = min(steps, self._limits.generations - self.done)
        limits = np.int32(steps), np.int32(self._limits.patience)
        carry, history, ran = _chunk(*self._arguments, self.carry, *limits, self._observe)
        self.carry = self._placed(carry)
        ran, history = jax.device_get((ran, gathered(history, self._mesh)))
        self._histories.append(jax.tree.map(lambda series: series[:ran], history))
        self.done += int(ran)
        return int(ran)

    def history(self) -> Any:
        """Return the metrics of every generation so far, and what was observed."""
        self._histories = [jax.tree.map(lambda *series: np.concatenate(series), *self._histories)]
        return self._histories[0]

    def reason_to_stop(self, status: _HostStatus) -> Reason | None:
        if status.interrupted:
            return "interrupt"
        if self.done == self._limits.generations:
            return "generations"
        if int(self.carry.waited) >= self._limits.patience:
            return "patience"
        return "time_limit" if status.seconds >= self._limits.seconds else None

    def store(self, checkpoint: Checkpoint, label: str) -> None:
        checkpoint.entries["label"] = label
        checkpoint.store("run", (self.carry, *self.history()))

    def restore(self, checkpoint: Checkpoint) -> None:
        stored, history, observed = checkpoint.restore("run", (self.carry, *self.history()))
        self._histories, self.done = [(history, observed)], len(jax.tree.leaves(history)[0])
        if self.done > (most := self._limits.generations):
            raise checkpoint.error(f"is at generation {self.done}, beyond the {most} that are asked for")
        if self._mesh is None or spans_hosts(self._mesh):
            self.carry = self._placed(jax.device_put(stored))
        else:
            self.carry = jax.device_put(stored, jax.tree.map(lambda leaf: leaf.sharding, self.carry))

    def _placed(self, carry: _Carry) -> _Carry:
        """Put `carry` on the mesh, so that each chunk meets the same program.

        Islands stay sharded within a process. Over several they are gathered, for a checkpoint and for `decode`.
        """
        if (mesh := self._mesh) is None or spans_hosts(mesh):
            return carry if mesh is None else replicate(carry, mesh)

        def is_sharded(leaf: Any) -> bool:
            return find_mesh(getattr(leaf, "sharding", None)) == mesh and not leaf.is_fully_replicated

        return jax.tree.map(lambda leaf: leaf if is_sharded(leaf) else replicate(leaf, mesh), carry)


@KeptJit
def _chunk(
    key: jax.Array, algorithm: Algorithm, data: Any, carry: _Carry, steps: jax.Array, patience: jax.Array, observe: Any
) -> tuple[_Carry, Any, jax.Array]:
    """Run up to `steps` generations. Patience is tested here, so the chunks cannot move a run's end."""
    # Jitted so that the shapes and the loop share one trace of the step.
    step = jax.jit(lambda number, state: observed_step(key, algorithm, data, observe, number, state))
    shapes = jax.eval_shape(step, carry.generation, carry.state)[1]
    history = jax.tree.map(lambda metric: jnp.zeros((LONGEST_CHUNK, *metric.shape), metric.dtype), shapes)

    def generation(loop: tuple[_Carry, Any, jax.Array]) -> tuple[_Carry, Any, jax.Array]:
        carry, history, done = loop
        state, (metrics, observed) = step(carry.generation + 1, carry.state)
        progress = jnp.float32(metrics["progress"] if isinstance(metrics, dict) else metrics.progress)
        waited = jnp.where(progress > carry.record, 0, carry.waited + 1)
        history = jax.tree.map(lambda series, metric: series.at[done].set(metric), history, (metrics, observed))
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


_lower_chunk = _chunk.lower  # named apart, since tests put a plain function in `_chunk`'s place
