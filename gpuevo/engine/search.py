"""Several runs that share one clock, one Ctrl-C, one checkpoint and one way of showing progress."""

import contextlib
import contextvars
import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np

from gpuevo.engine.ahead import LoopAhead
from gpuevo.engine.checkpoints.checkpoint import Checkpoint
from gpuevo.engine.checks import check_real
from gpuevo.engine.compiling import jax_settings, without_source_locations
from gpuevo.engine.driver import Limits, Pace, Reason, drive
from gpuevo.engine.interrupts import Interrupt, interrupts
from gpuevo.engine.progress import progress_bar
from gpuevo.engine.protocols import Algorithm
from gpuevo.engine.result import Result
from gpuevo.engine.traces import using_kept_traces

T = TypeVar("T")


@dataclasses.dataclass
class Search:
    """The runs behind one answer.

    A search that resumes is replayed from its start: what it had finished comes out of the checkpoint at once, and
    the first run that it reaches is the one that was under way.

    Attributes:
        seconds: What the runs' generations have taken so far, without compiling.
        reason: Why the latest ended.
    """

    time_limit: float
    progress: bool
    interrupted: Interrupt
    checkpoint: Checkpoint | None = None
    loop: LoopAhead = dataclasses.field(default_factory=LoopAhead)
    seconds: float = 0.0
    reason: Reason = "generations"
    _advance: Callable[[int, float], None] = lambda generations, progress: None
    _pace: Pace | None = None
    _results: dict[str, Result] = dataclasses.field(default_factory=dict)

    @contextlib.contextmanager
    def stage(self, label: str, generations: int | None) -> Iterator[None]:
        """Show one progress bar for the runs made inside."""
        with progress_bar(label, generations, self.progress, self.interrupted) as self._advance:
            yield

    def compile(self, algorithm: Algorithm, data: Any, use: Callable[[Any], object] | None = None) -> None:
        """Before the first of several runs, compile their programs side by side with those that `use(state)` calls."""
        if self._pace is None:
            self.loop.compile_with(algorithm, data, use)

    def run(
        self,
        label: str,
        key: jax.Array,
        algorithm: Algorithm,
        data: Any,
        generations: int | None,
        patience: int | None = None,
        resume: Result | None = None,
    ) -> Result:
        """Run within the time that is left. No two runs of a search have the same `label`."""
        limits = Limits.checked(generations, None, patience)._replace(seconds=max(self.time_limit - self.seconds, 0))
        self.loop.wait()
        watchers = self._advance, self.interrupted, self.checkpoint
        outcome = drive(key, algorithm, data, limits, resume, *watchers, label, pace=self._pace)
        self.seconds += outcome.seconds
        self.reason, self._pace = outcome.reason, outcome.pace
        return outcome.result

    def side_by_side(self, work: Callable[[int], T], count: int, threads: int) -> Iterable[T]:
        """Return `work(0)`, `work(1)` and so on, whose runs must not depend on each other, from so many `threads`.

        Runs take turns, each when its result is asked for, if they share a checkpoint or a time limit, or if the caller
        has settings of JAX that other threads lack.
        """
        if min(count, threads) > 1 and self.checkpoint is None and self.time_limit == math.inf:
            with ThreadPoolExecutor(threads) as pool:
                if pool.submit(jax_settings).result() == jax_settings():
                    started = [pool.submit(contextvars.copy_context().run, work, number) for number in range(count)]
                    return [each.result() for each in started]
        return map(work, range(count))

    def cached(self, name: str, compute: Callable[[], Any]) -> Any:
        """Return what `compute` returns, which is JSON, unless the checkpoint has it already."""
        if self.checkpoint is None:
            return compute()
        if name not in self.checkpoint.entries:
            value = compute()  # first, since it may replace the dict of entries
            self.checkpoint.entries[name] = value
        return self.checkpoint.entries[name]

    def store_result(self, name: str, result: Result) -> None:
        """Keep the end of a run that a later one is to resume from."""
        self._results[name] = result
        if self.checkpoint is not None:
            self.checkpoint.store(name, {"state": result.state, "generation": result.generation})

    def stored_result(self, name: str, algorithm: Algorithm, data: Any) -> Result | None:
        """Return what was last stored as `name`, here or before the checkpoint was written."""
        checkpoint = self.checkpoint
        if name not in self._results and checkpoint is not None and f"{name}/generation" in checkpoint.entries:
            like = {"state": jax.eval_shape(algorithm.init, jax.random.key(0), data), "generation": np.int32(0)}
            self._results[name] = Result(history=None, **jax.device_put(checkpoint.restore(name, like)))
        return self._results.get(name)

    def must_stop(self, share: float) -> bool:
        """Return whether Ctrl-C was pressed, or that `share` of the time limit has gone. If so, checkpointing ends."""
        stop = self.interrupted.is_set() or self.seconds >= share * self.time_limit
        if stop and self.checkpoint is not None:
            self.checkpoint.save_and_stop()
        return stop


@contextlib.contextmanager
def searching(
    time_limit: float | None,
    progress: bool,
    checkpoint: Checkpoint | None = None,
    on_start: Callable[[], None] | None = None,
    loop: LoopAhead | None = None,
) -> Iterator[Search]:
    """Yield a new `Search`. Inside, the first Ctrl-C ends its runs and raises nothing.

    `on_start` is called first, once the input has passed every check. Commands describe their input then, so that
    an error is the only line that they write. The `loop` may have begun to compile already.
    """
    limit = math.inf if time_limit is None else check_real("time_limit", time_limit)
    if on_start is not None:
        on_start()
    with interrupts(checkpoint is not None) as interrupted, using_kept_traces(), without_source_locations():
        yield Search(limit, progress, interrupted, checkpoint, loop or LoopAhead())
        if checkpoint is not None:
            checkpoint.save()
