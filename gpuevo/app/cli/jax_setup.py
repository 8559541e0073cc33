"""The JAX settings that commands use. The library itself changes none."""

import contextlib
import os
from pathlib import Path


def set_up_jax() -> None:
    """Keep compiled programs between commands, and take device memory only as needed. Call before using JAX."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with contextlib.suppress(OSError, RuntimeError):  # no home, or one that cannot be written
            cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpuevo"
            cache.mkdir(parents=True, exist_ok=True)
            if os.access(cache, os.W_OK):
                jax.config.update("jax_compilation_cache_dir", str(cache))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
