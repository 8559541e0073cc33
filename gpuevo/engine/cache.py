"""`enable_cache`: keeping programs between processes."""

import contextlib
import glob
import os
import re
import warnings
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

from gpuevo.engine import traces
from gpuevo.engine.files import PathName

MAX_CACHE_BYTES = 2**30
MIN_COMPILE_SECONDS = 0.01  # a program that compiles sooner takes as long to load
JAX_MIN_COMPILE_SECONDS = 1.0  # its default; any other value is the user's choice
UNREADABLE_ENTRY = r"Error reading persistent compilation cache entry for '(.+?)'"  # JAX's warning, with the program
UNWRITABLE_ENTRY = "Error writing persistent compilation cache entry"


def enable_cache(folder: PathName | None = None) -> None:
    """Keep traced and compiled programs between processes, as the commands do. This changes JAX's settings.

    A later process then starts a search on data of about the same size in a second or so. The folder holds code that
    will be run, so nobody else should be able to write to it.

    Args:
        folder: Where to keep them. By default that is JAX's cache folder, if one is set, as by
            `JAX_COMPILATION_CACHE_DIR`. Otherwise it is `~/.cache/gpuevo`, which alone is trimmed, to 1 GiB.
    """
    if folder is not None:
        if not isinstance(folder, str | os.PathLike) or not folder or "://" in str(folder):
            raise ValueError(f"folder must be the path of a local folder, not {folder!r}")
        Path(folder).expanduser().mkdir(parents=True, exist_ok=True)
        _use_folder(Path(folder).expanduser().resolve())
    elif jax.config.values["jax_compilation_cache_dir"] is None:
        with contextlib.suppress(OSError, RuntimeError):  # no home, or one that cannot be written
            cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpuevo"
            cache.mkdir(parents=True, exist_ok=True)
            if os.access(cache, os.W_OK):
                _use_folder(cache)
                trim_cache(cache, MAX_CACHE_BYTES)
    if jax.config.values["jax_persistent_cache_min_compile_time_secs"] == JAX_MIN_COMPILE_SECONDS:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", MIN_COMPILE_SECONDS)
    if (used := jax.config.values["jax_compilation_cache_dir"]) and "://" not in used:  # JAX takes URLs too
        _handle_failing_entries(Path(used))
        keeps_traces = jax.config.values["jax_enable_compilation_cache"] and os.environ.get("GPUEVO_KEEP_TRACES") != "0"
        traces.keep_traces_in(Path(used) if keeps_traces else None)


def _use_folder(folder: Path) -> None:
    jax.config.update("jax_compilation_cache_dir", str(folder))
    compilation_cache.reset_cache()  # JAX looks at the setting only once


def trim_cache(cache: Path, max_bytes: int) -> None:
    """Remove the programs that were used longest ago, until the rest fit.

    JAX's own limit fails on entries that were written without it, and leaves out the GPU's tuning results.
    """
    # Downloaded data sets lie here too, and stay.
    entries = [*cache.glob("*-cache"), *cache.glob(f"*{traces.SUFFIX}"), *cache.glob("xla_*/**/*")]
    files = [(file.stat(), file) for file in entries if file.is_file()]
    for status, file in sorted(files, key=lambda each: max(each[0].st_atime, each[0].st_mtime), reverse=True):
        max_bytes -= status.st_size
        if max_bytes < 0:
            file.unlink(missing_ok=True)


def _handle_failing_entries(cache: Path) -> None:
    """Act on JAX's warnings, of which it gives one for each program.

    If it cannot read an entry, that is removed: it then compiles, but would never overwrite the file. If the folder
    itself fails, the user is told once.
    """
    show, told = warnings.showwarning, False

    def handle_or_show(message: Any, *details: Any, **more: Any) -> None:
        nonlocal told
        unreadable, unwritable = re.match(UNREADABLE_ENTRY, str(message)), re.match(UNWRITABLE_ENTRY, str(message))
        if unreadable and os.access(cache, os.W_OK) and cache.is_dir():
            for entry in cache.glob(f"{glob.escape(unreadable[1])}-*-cache"):
                with contextlib.suppress(OSError):
                    entry.unlink()
        elif not unreadable and not unwritable:
            show(message, *details, **more)
        elif not told:
            told = True
            show(UserWarning(f"cannot write to {cache}, so the next run will compile again"), *details, **more)

    warnings.filterwarnings("always", UNREADABLE_ENTRY)
    warnings.showwarning = handle_or_show
