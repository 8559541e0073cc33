"""Several runs that share one clock, one Ctrl-C and one way of showing progress."""

import contextlib
import dataclasses
import math
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jax

from gpuevo.engine.progress import progress_bar
from gpuevo.engine.result import Result
from gpuevo.engine.run import Reason, drive, interrupts
from gpuevo.engine.settings import check_real


@dataclasses.dataclass
class Search:
    """The runs behind one answer.

    Attributes:
        seconds: What their generations have taken so far, without compiling.
        reason: Why the latest ended.
    """

    time_limit: float
    progress: bool
    interrupted: threading.Event
    seconds: float = 0.0
    reason: Reason = "generations"
    _advance: Callable[[int, float], None] = lambda generations, progress: None

    @contextlib.contextmanager
    def stage(self, label: str, generations: int | None) -> Iterator[None]:
        """Show one progress bar for the runs made inside."""
        with progress_bar(label, generations, self.progress) as self._advance:
            yield

    def run(
        self,
        key: jax.Array,
        algorithm: Any,
        data: Any,
        generations: int | None,
        patience: int | None = None,
        resume: Result | None = None,
    ) -> Result:
        """Run within the time that is left."""
        left = None if self.time_limit == math.inf else max(self.time_limit - self.seconds, 0)
        outcome = drive(key, algorithm, data, generations, left, patience, resume, self._advance, self.interrupted)
        self.seconds += outcome.seconds
        self.reason = outcome.reason
        return outcome.result

    def spent(self, share: float) -> bool:
        """Whether Ctrl-C was pressed, or that share of the time limit has gone."""
        return self.interrupted.is_set() or self.seconds >= share * self.time_limit


@contextlib.contextmanager
def searching(time_limit: float | None, progress: bool) -> Iterator[Search]:
    """Yield a new `Search`. Inside, the first Ctrl-C ends its runs and raises nothing."""
    limit = math.inf if time_limit is None else check_real("time_limit", time_limit)
    with interrupts() as interrupted:
        yield Search(limit, progress, interrupted)
