"""What the papers' experiments share: seeds, compiling side by side, short timings, and baselines in C."""

import ctypes
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

Case = TypeVar("Case")
T = TypeVar("T")
BURST_SECONDS = 0.05


def seed_keys(seeds: int) -> jax.Array:
    """Return the keys of seeds 0, 1, ..., for `vmap`."""
    return jax.vmap(jax.random.key)(jnp.arange(seeds))


def listed(values: Any, digits: int = 4) -> Any:
    """Return an array as nested lists of short numbers, for a result file."""
    return np.asarray(values, np.float64).round(digits).tolist()


def in_threads(work: Callable[[Case], T], cases: Iterable[Case]) -> dict[Case, T]:
    """Return `work` for each case, done side by side, as compiling is most of it. Time nothing in there."""
    cases = list(cases)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return dict(zip(cases, pool.map(work, cases), strict=True))


def compiled(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return `function` compiled for `arguments`, without running it."""
    return jax.jit(function).lower(*arguments).compile()


def milliseconds(program: Callable[..., Any], *arguments: Any) -> float:
    """Return what a call takes when calls follow each other without waiting: the median of three bursts."""

    def burst(calls: int) -> float:
        began = time.perf_counter()
        for _ in range(calls - 1):
            program(*arguments)
        jax.block_until_ready(program(*arguments))
        return (time.perf_counter() - began) / calls

    burst(1)
    calls = max(int(BURST_SECONDS / burst(1)), 1)
    return float(f"{1000 * statistics.median(burst(calls) for _ in range(3)):.4g}")


def in_c(source: str) -> Callable[..., float]:
    """Compile `source` with `cc -O3`, and return `call(name, *arguments) -> seconds`.

    Arrays are passed as pointers, and whole numbers as `long`.
    """
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "baseline.so"))
        command = ["cc", "-O3", "-march=native", "-shared", "-fPIC", "-xc", "-", "-o", path]
        subprocess.run(command, input=source, text=True, check=True)
        library = ctypes.CDLL(path)

    def call(name: str, *arguments: np.ndarray | int) -> float:
        if not all(isinstance(each, int) or each.flags.c_contiguous for each in arguments):
            raise ValueError("C reads only contiguous arrays")
        given = [ctypes.c_long(each) if isinstance(each, int) else each.ctypes._as_parameter_ for each in arguments]
        function, began = library[name], time.perf_counter()
        function(*given)
        return time.perf_counter() - began

    return call
