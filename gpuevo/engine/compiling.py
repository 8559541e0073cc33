"""How a search's programs are compiled, so that they are ready soon and launch few kernels."""

import contextlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax

LOCATION_FRAMES = "jax_traceback_in_locations_limit"
GPU_OPTIONS = {
    # Loops and branches stay inside one CUDA graph, so the host need not read their conditions.
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUSTOM_CALL,WHILE,CONDITIONAL",
    "xla_gpu_graph_min_graph_size": 1,
}


def compiler_options() -> dict[str, Any]:
    """Return XLA's options for a program on one device. What the user has set in `XLA_FLAGS` holds."""
    given = os.environ.get("XLA_FLAGS", "")
    return {name: value for name, value in GPU_OPTIONS.items() if jax.default_backend() == "gpu" and name not in given}


@contextlib.contextmanager
def without_source_locations() -> Iterator[None]:
    """Leave Python's stack out of the programs that are lowered inside.

    Whenever XLA loads a program on a GPU, it writes out every operation's stack for profilers, which takes seconds.
    """
    frames = jax.config.values[LOCATION_FRAMES]
    jax.config.update(LOCATION_FRAMES, 0)
    try:
        yield
    finally:
        if frames:  # the setting is the whole process's, and another thread's search may have put it back by now
            jax.config.update(LOCATION_FRAMES, frames)


def jax_settings() -> tuple[Any, ...]:
    """Return the settings of JAX in this thread. A program that is traced under others is another program."""
    return jax.config.values, jax.sharding.get_abstract_mesh()


def in_background(work: Callable[..., object], *arguments: Any) -> Future[object]:
    """Start `work` in a thread of its own. XLA cannot be interrupted, so the process waits for it as it exits."""
    pool = ThreadPoolExecutor(1)
    started = pool.submit(work, *arguments)
    pool.shutdown(wait=False)
    return started
