"""Several runs that share one clock, one Ctrl-C, one checkpoint and one way of showing progress."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from gpuevo.app.console import search_begins
from gpuevo.engine.checkpoints import Checkpoint
from gpuevo.engine.files import PathName
from gpuevo.engine.identity import described
from gpuevo.engine.interrupts import Interrupt, interrupts
from gpuevo.engine.progress import progress_bar
from gpuevo.engine.result import Result
from gpuevo.engine.run import Limits, Reason, drive
from gpuevo.engine.settings import check_real


@dataclasses.dataclass
class Search:
    """The runs behind one answer.

    A search that resumes is played again from its start: what it had settled comes out of the checkpoint at once,
    and the first run that it reaches is the one that was under way.

    Attributes:
        seconds: What the runs' generations have taken so far, without compiling.
        reason: Why the latest ended.
    """

    time_limit: float
    progress: bool
    interrupted: Interrupt
    saved: Checkpoint | None = None
    seconds: float = 0.0
    reason: Reason = "generations"
    _advance: Callable[[int, float], None] = lambda generations, progress: None
    _lines: dict[str, Result] = dataclasses.field(default_factory=dict)

    @contextlib.contextmanager
    def stage(self, label: str, generations: int | None) -> Iterator[None]:
        """Show one progress bar for the runs made inside."""
        with progress_bar(label, generations, self.progress) as self._advance:
            yield

    def run(
        self,
        label: str,
        key: jax.Array,
        algorithm: Any,
        data: Any,
        generations: int | None,
        patience: int | None = None,
        resume: Result | None = None,
    ) -> Result:
        """Run within the time that is left. No two runs of a search have the same `label`."""
        limits = Limits(
            generations, None if self.time_limit == math.inf else max(self.time_limit - self.seconds, 0), patience
        )
        outcome = drive(key, algorithm, data, limits, resume, self._advance, self.interrupted, self.saved, label)
        self.seconds += outcome.seconds
        self.reason = outcome.reason
        if self.reason == "time_limit" and self.saved is not None:
            self.saved.close()
        return outcome.result

    def settled(self, name: str, work: Callable[[], Any]) -> Any:
        """Return what `work` returns, which is JSON, unless the checkpoint has it already."""
        if self.saved is None:
            return work()
        if name not in self.saved.notes:
            answer = work()
            self.saved.notes[name] = answer
        return self.saved.notes[name]

    def remember(self, line: str, result: Result) -> None:
        """Keep the end of a run that a later one is to go on from."""
        self._lines[line] = result
        if self.saved is not None:
            self.saved.keep(line, {"state": result.state, "generation": result.generation})

    def remembered(self, line: str, algorithm: Any, data: Any) -> Result | None:
        """Return what was last kept as `line`, here or before the checkpoint was written."""
        if line not in self._lines and self.saved is not None and f"{line}/generation" in self.saved.notes:
            like = {"state": jax.eval_shape(algorithm.init, jax.random.key(0), data), "generation": np.int32(0)}
            self._lines[line] = Result(history=None, **jax.device_put(self.saved.recall(line, like)))
        return self._lines.get(line)

    def spent(self, share: float) -> bool:
        """Whether Ctrl-C was pressed, or that share of the time limit has gone."""
        spent = self.interrupted.is_set() or self.seconds >= share * self.time_limit
        if spent and self.saved is not None:  # what the caller does next, no unbroken run would
            self.saved.save()
            self.saved.close()
        return spent


def open_checkpoint(path: PathName | None, task: str, **settings: Any) -> Checkpoint | None:
    """Return the checkpoint at `path`, if there is to be one, once it is known to be of this task and its settings."""
    if path is None:
        return None
    saved = Checkpoint(path)
    saved.require_settings({"the task": task, **described(settings)})
    return saved


@contextlib.contextmanager
def searching(time_limit: float | None, progress: bool, saved: Checkpoint | None = None) -> Iterator[Search]:
    """Yield a new `Search`. Inside, the first Ctrl-C ends its runs and raises nothing."""
    limit = math.inf if time_limit is None else check_real("time_limit", time_limit)
    search_begins()
    with interrupts(saved is not None) as interrupted:
        yield Search(limit, progress, interrupted, saved)
        if saved is not None:
            saved.save()
