"""Compiling a search's loop ahead of its first run, since XLA does most of that on one core."""

import contextvars
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Self

import jax

from gpuevo.engine.compiling import in_background, jax_settings
from gpuevo.engine.driver import lower_loop
from gpuevo.engine.evolve import start
from gpuevo.engine.protocols import Algorithm
from gpuevo.engine.result import Result
from gpuevo.engine.static import as_pytree
from gpuevo.engine.traces import using_kept_traces


class LoopAhead:
    """The loop of one search, which compiles in a thread.

    As a context, it does not start compiling after its block has ended: the process could not exit until XLA is done.
    """

    def __init__(self) -> None:
        self._tracing: Future[object] | None = None
        self._compiling: Future[object] | None = None
        self._wanted = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._wanted = False

    def begin(self, algorithm: Algorithm, shapes: Any) -> None:
        """Start on the `shapes` of data that is still being prepared, unless other threads lack our settings of JAX."""
        settings = jax_settings()

        def trace() -> None:
            if jax_settings() == settings:
                with using_kept_traces():
                    self._start_compiling(algorithm, shapes)

        self._tracing = in_background(contextvars.copy_context().run, trace)

    def compile_with(self, algorithm: Algorithm, data: Any, use: Callable[[Any], object] | None) -> None:
        """Have the loop compile, and meanwhile what starts and resumes a run, and what `use(state)` calls."""
        _wait_for(self._tracing)
        if self._compiling is None:
            self._start_compiling(algorithm, data)
        if self._compiling is not None:
            key, algorithm = jax.random.key(0), as_pytree(algorithm)
            first, generation = start(key, algorithm, data, resume=None)
            recounted, _ = start(key, algorithm, data, resume=Result(first, None, generation))
            if use is not None:
                use(recounted)
        self.wait()

    def wait(self) -> None:
        """Wait for what has been started."""
        _wait_for(self._tracing)
        _wait_for(self._compiling)

    def _start_compiling(self, algorithm: Algorithm, data: Any) -> None:
        loop = lower_loop(algorithm, data)
        if loop is not None and self._wanted:
            self._compiling = in_background(loop.compile)


def _wait_for(work: Future[object] | None) -> None:
    """Wait, and drop any error: the run meets it again, after the checks that can explain it."""
    if work is not None:
        work.exception()
