"""Traced programs, kept on disk by `jax.export`. JAX's own cache spares a later process compiling, but not tracing.

A trace is reused only if nothing that could change it has changed: the library's source, the versions and settings of
JAX, and the arguments' shapes and static parts. A call that involves a user's code, or a mesh, is traced as usual.
"""

import contextlib
import contextvars
import dataclasses
import functools
import hashlib
import pickle
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jaxlib
import numpy as np

from gpuevo.engine.compiling import LOCATION_FRAMES, compiler_options
from gpuevo.engine.files import atomic_write
from gpuevo.engine.static import Static
from gpuevo.version import LOADED_AT

SOURCE = Path(__file__).parents[1]
SUFFIX = "-trace"
PLAIN_TYPES = (type(None), bool, int, float, str)
IGNORED_SETTINGS = ("jax_compilation_cache", "jax_persistent_cache", LOCATION_FRAMES)  # prefixes; none changes a result


class _Store(NamedTuple):
    """Where traces are kept, and a hash of the code that makes them."""

    folder: Path
    code: str


class _Program(NamedTuple):
    """A trace that is ready to call, from the leaves of the arguments to those of the result."""

    call: Any  # jitted
    shapes: Any  # the result's


class _NotKept(Exception):
    """The arguments are not on one device, or hold code or objects whose changes could go unnoticed."""


_store: _Store | None = None
_in_use = contextvars.ContextVar("in_use", default=False)


def keep_traces_in(folder: Path | None) -> None:
    """Keep the traces of each `KeptJit` in `folder` from now on, or nowhere."""
    global _store
    _store = None if folder is None or (code := _source_hash()) is None else _Store(folder, code)


def _source_hash() -> str | None:
    """Return a hash of the library's source, or `None` if that has changed since it was imported, as by an upgrade."""
    with contextlib.suppress(OSError):
        sources = sorted(SOURCE.rglob("*.py"))
        code = b"".join(source.read_bytes() for source in sources)
        if sources and all(max(each.st_ctime, each.st_mtime) < LOADED_AT for each in map(Path.stat, sources)):
            return hashlib.sha256(code).hexdigest()
    return None


@contextlib.contextmanager
def using_kept_traces() -> Iterator[None]:
    """Let each `KeptJit` inside use the store, and a search's compiler options.

    What an exported program returns is committed to its device, and could not be resumed on a mesh. So this is for
    searches whose arrays never reach the user.
    """
    earlier = _in_use.set(True)
    try:
        yield
    finally:
        _in_use.reset(earlier)


class KeptJit:
    """`jax.jit` for a function of positional arguments, none of them static, whose traces may be kept on disk."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._function, self._jitted = function, jax.jit(function)
        self._programs: dict[Any, _Program | None] = {}

    def __call__(self, *arguments: Any) -> Any:
        if (program := self._program(arguments)) is None:
            return self._unkept(arguments)(*arguments)
        return jax.tree.unflatten(jax.tree.structure(program.shapes), program.call(*jax.tree.leaves(arguments)))

    def lower(self, *arguments: Any) -> jax.stages.Lowered:
        """Return the program that a call would compile. Arrays may be given by their shapes."""
        if (program := self._program(arguments)) is None:
            return self._unkept(arguments).lower(*arguments)
        return program.call.lower(*jax.tree.leaves(arguments))

    def eval_shape(self, *arguments: Any) -> Any:
        """Return the shapes of the result, without running anything."""
        program = self._program(arguments)
        return self._jitted.eval_shape(*arguments) if program is None else program.shapes

    def _unkept(self, arguments: tuple[Any, ...]) -> Any:
        """Return the jitted function: with a search's options, if that runs on one device."""
        with contextlib.suppress(_NotKept):
            if _in_use.get() and (options := compiler_options()) and _only_device(jax.tree.leaves(arguments)):
                return jax.jit(self._function, compiler_options=options)
        return self._jitted

    def _program(self, arguments: tuple[Any, ...]) -> _Program | None:
        """Return the program for these `arguments`, or `None` if it is not to be kept."""
        if (store := _store) is None or not _in_use.get() or jax.config.values["jax_disable_jit"]:
            return None
        leaves, tree = jax.tree.flatten(arguments)
        try:
            device, structure = _only_device(leaves), _spelled_tree(tree)
        except _NotKept:
            return None
        settings = sorted(pair for pair in jax.config.values.items() if not pair[0].startswith(IGNORED_SETTINGS))
        versions = store.code, jax.__version__, jaxlib.__version__, np.__version__, jax.default_backend()
        types = [(each.shape, each.dtype, each.weak_type) for each in map(jax.typeof, leaves)]
        identity = repr((self._function.__module__, versions, settings, structure, types))
        path = store.folder / f"{self._function.__name__}-{hashlib.sha256(identity.encode()).hexdigest()}{SUFFIX}"
        if (path, device) not in self._programs:
            # A new trace is run in its stored form too, so that JAX's cache gets what later processes will look for.
            if not (stored := _read(path)) and (stored := self._traced(leaves, tree)) and _source_hash() == store.code:
                _write(path, stored)
            self._programs[path, device] = self._loaded(stored, device) if stored else None
        return self._programs[path, device]

    def _traced(self, leaves: list[Any], tree: Any) -> bytes:
        """Return the program in its stored form, or nothing if JAX cannot export it."""
        flat = jax.jit(lambda *leaves: jax.tree.leaves(self._jitted(*tree.unflatten(leaves))))
        shapes = self._jitted.eval_shape(*tree.unflatten(leaves))
        try:
            return pickle.dumps((jax.export.export(flat)(*leaves).serialize(), shapes))
        except (ValueError, NotImplementedError):
            return b""

    def _loaded(self, stored: bytes, device: Any) -> _Program:
        exported, shapes = pickle.loads(stored)
        call = functools.partial(jax.export.deserialize(exported).call)
        call.__name__ = self._function.__name__  # type: ignore[attr-defined]
        # Without a sharding, committed and uncommitted arguments would compile apart.
        sharding = jax.sharding.make_single_device_sharding(device)
        return _Program(jax.jit(call, in_shardings=sharding, compiler_options=compiler_options()), shapes)


def _read(path: Path) -> bytes:
    """Return what `_write` stored, or nothing if the file is missing or damaged."""
    try:
        checksum, _, stored = path.read_bytes().partition(b"\n")
    except OSError:
        return b""
    return stored if checksum == hashlib.sha256(stored).hexdigest().encode() else b""


def _write(path: Path, stored: bytes) -> None:
    """Write `stored` after its checksum. A folder that cannot be written only costs time."""
    with contextlib.suppress(OSError, ValueError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(hashlib.sha256(stored).hexdigest().encode() + b"\n" + stored)


def _only_device(leaves: list[Any]) -> Any:
    """Return the one device, of the default kind, that holds the arrays among `leaves`."""
    if not jax.sharding.get_abstract_mesh().empty or any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
        raise _NotKept
    device, *others = {device for leaf in leaves if isinstance(leaf, jax.Array) for device in leaf.devices()}
    if others or device.platform != jax.default_backend():
        raise _NotKept
    return device


@functools.lru_cache(maxsize=256)
def _spelled_tree(tree: Any) -> str:
    """Return a text that tells a pytree's structure from any other, in any process."""
    return "*" if (node := tree.node_data()) is None else f"{_spelled(node)}{list(map(_spelled_tree, tree.children()))}"


def _spelled(value: Any) -> str:
    """Return the same for a node's type and its static parts."""
    if type(value) in PLAIN_TYPES or any(value is container for container in (type(None), tuple, list, dict)):
        return repr(value)
    if type(value) in (tuple, list):
        return f"({', '.join(map(_spelled, value))})"
    if type(value) is Static:
        return _spelled(value.value)
    if isinstance(value, type) and value.__module__.startswith("gpuevo.") and "<locals>" not in value.__qualname__:
        return f"{value.__module__}.{value.__qualname__}"
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _spelled((type(value), sorted(vars(value).items())))
    raise _NotKept
