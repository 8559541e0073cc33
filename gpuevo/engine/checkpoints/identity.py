"""The identity of a run: its settings as JSON, and checksums of its data. A checkpoint serves only the same run."""

import dataclasses
import functools
import inspect
import zlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from gpuevo.engine.protocols import Algorithm, SupportsFingerprint, implements
from gpuevo.engine.static import Static


def to_json(value: Any, depth: int = 0) -> Any:
    """Return a setting as JSON that is the same in every process. A function is known by its text and what it holds."""
    if isinstance(value, functools.partial):
        return [to_json(value.func), *map(to_json, value.args), *sorted(to_json(value.keywords).items())]
    if inspect.isroutine(value) or inspect.isclass(value) or hasattr(value, "__wrapped__"):
        name, function = getattr(value, "__qualname__", type(value).__name__), inspect.unwrap(value)
        # The library's own go by name alone, so that a later release opens the file.
        if not inspect.isfunction(function) or (function.__module__ or "").startswith("gpuevo.") or depth > 3:
            return name
        captured = (
            [cell.cell_contents for cell in function.__closure__ or ()],
            function.__defaults__,
            function.__kwdefaults__,
        )
        return f"{name} with the checksum {zlib.crc32(ascii([_code(function), to_json(captured, depth + 1)]).encode())}"
    if isinstance(value, Mapping):
        return {str(name): to_json(each, depth) for name, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = [to_json(each, depth) for each in value]
        return items if isinstance(value, list | tuple) else sorted(items, key=repr)
    if hasattr(value, "__array__") and np.asarray(array := on_host(value)).dtype.kind != "O":
        return to_json(array.tolist()) if array.size <= 16 else f"an array with the checksum {_checksum(array)}"
    if value is None or isinstance(value, str | bool | int):
        return value
    if isinstance(value, float):
        return float(f"{value:.7g}") if np.isfinite(value) else str(value)  # rates are float32
    return type(value).__name__ if " at 0x" in repr(value) else repr(value)


def checkpoint_name(searcher: object) -> str:
    """Return the name by which a checkpoint knows the class of an algorithm or an estimator.

    The library's classes spell theirs out, so that renaming one orphans no checkpoint. A subclass has its own.
    """
    return vars(type(searcher)).get("CHECKPOINT_NAME", type(searcher).__name__)


def settings_of(algorithm: Any, prefix: str = "") -> dict[str, Any]:
    """Return an algorithm's kind and each of its settings, by name. Where it runs is no setting."""
    algorithm = algorithm.algorithm if isinstance(algorithm, Static) else algorithm
    if dataclasses.is_dataclass(algorithm):
        fields = {field.name: getattr(algorithm, field.name) for field in dataclasses.fields(algorithm)}
    else:
        fields = algorithm._asdict() if hasattr(algorithm, "_asdict") else getattr(algorithm, "__dict__", {})
    settings = {f"{prefix}algorithm": checkpoint_name(algorithm)}
    for name, value in fields.items():
        if implements(value, Algorithm):
            settings |= settings_of(value, f"{prefix}{name}.")
        elif name != "mesh":
            settings[prefix + name] = to_json(value)
    return settings


def fingerprint(data: Any) -> list[int]:
    """Return checksums of the data. Prepared data works out its own, which do not depend on the mesh."""
    if implements(data, SupportsFingerprint):
        return data.fingerprint()
    return [_checksum(on_host(leaf)) for leaf in jax.tree.leaves(data)]


def _code(function: Any) -> Any:
    """Return a function's text, which outlasts an upgrade of Python; or if it was typed at a prompt, its code."""
    try:
        return inspect.getsource(function)
    except OSError:
        code = function.__code__
        return code.co_code, code.co_names, [to_json(constant) for constant in code.co_consts]


def on_host(value: Any) -> np.ndarray:
    """Return a value as a NumPy array; for a random key, its words."""
    is_key = isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(value) if is_key else value)


def _checksum(array: np.ndarray) -> int:
    return zlib.crc32(array.tobytes())
