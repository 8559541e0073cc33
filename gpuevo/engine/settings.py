"""Algorithms as frozen pytrees: sizes are static, rates are traced, functions are `Partial`s."""

import dataclasses
import functools
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np

from gpuevo.engine.checks import UNLIMITED, check_real, check_whole

T = TypeVar("T")
Rate = float | np.floating | jax.Array
Whole = int | np.integer | jax.Array


def _traced(check: Callable[[str, Any], Any], dtype: Any) -> Callable[[str, Any], Any]:
    # One dtype for every spelling of a number, or `alpha=0` and `alpha=0.1` would compile apart.
    def convert(name: str, value: Any) -> Any:
        if isinstance(value, jax.Array):
            return jnp.asarray(value, dtype)
        if isinstance(value, np.ndarray):
            return np.reshape([check(name, item) for item in value.flat], value.shape).astype(dtype)
        return dtype(check(name, value))

    return convert


def size(default: int, low: int = 1, high: int = UNLIMITED) -> Any:
    """A field that decides a shape. Changing it compiles again."""
    metadata = {"static": True, "convert": lambda name, value: check_whole(name, value, low, high)}
    return dataclasses.field(default=default, metadata=metadata)


def optional_size(low: int = 1, high: int = UNLIMITED) -> Any:
    """A field that decides a shape, unless it is left at `None`."""
    metadata = {
        "static": True,
        "convert": lambda name, value: None if value is None else check_whole(name, value, low, high),
    }
    return dataclasses.field(default=None, metadata=metadata)


def switch(default: bool) -> Any:
    """A field that decides which code runs. Changing it compiles again."""
    return dataclasses.field(default=default, metadata={"static": True, "convert": lambda _, on: bool(on)})


def rate(default: float, high: float = math.inf) -> Any:
    """A traced float32 field, from 0 to `high`."""
    convert = _traced(lambda name, value: check_real(name, value, 0, high), np.float32)
    return dataclasses.field(default=default, metadata={"convert": convert})


def whole(default: int, low: int = 1) -> Any:
    """A traced int32 field."""
    convert = _traced(lambda name, value: check_whole(name, value, low), np.int32)
    return dataclasses.field(default=default, metadata={"convert": convert})


def limit(low: int = 0) -> Any:
    """A traced int32 field, where `None` stands for no limit."""
    convert = _traced(lambda name, value: check_whole(name, value, low), np.int32)
    metadata = {"convert": lambda name, value: convert(name, UNLIMITED if value is None else value)}
    return dataclasses.field(default=None, metadata=metadata)


def function() -> Any:
    """A field for the user's own pure function; `None` stands for the algorithm's."""

    def convert(name: str, value: Any) -> Any:
        if value is None or isinstance(value, jax.tree_util.Partial) or (callable(value) and _is_settings(value)):
            return value
        if not callable(value):
            raise ValueError(f"{name} must be a function, not {value!r}")
        return jax.tree_util.Partial(value)

    return dataclasses.field(default=None, metadata={"convert": convert})


@dataclass_transform(frozen_default=True, kw_only_default=True)
def settings(cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass and a pytree, whose constructor checks the fields declared above.

    A class variable `IGNORED` maps the names of settings that the class has no use for to the values that they
    read as. Giving one of them warns. A method `check_settings` refuses settings that do not go together.
    """

    cls.__post_init__ = _convert_fields  # type: ignore[attr-defined]
    fields = dataclasses.fields(dataclasses.dataclass(frozen=True, kw_only=True)(cls))  # type: ignore[arg-type]
    if ignored := vars(cls).get("IGNORED"):
        _accept_ignored(cls, ignored)
    static = [field.name for field in fields if field.metadata.get("static")]
    traced = [field.name for field in fields if field.name not in static]

    def flatten(self: T) -> tuple[list[Any], tuple[Any, ...]]:
        leaves = [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in traced]
        return leaves, tuple(getattr(self, name) for name in static)

    def unflatten(sizes: tuple[Any, ...], leaves: Any) -> T:
        # JAX rebuilds pytrees around placeholders and axis numbers, so the checks must not run here.
        self = object.__new__(cls)
        vars(self).update(zip(static + traced, (*sizes, *leaves), strict=True))
        return self

    jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)
    return cls


def _is_settings(value: Any) -> bool:
    return getattr(type(value), "__post_init__", None) is _convert_fields


def _convert_fields(self: Any) -> None:
    for field in dataclasses.fields(self):
        object.__setattr__(self, field.name, field.metadata["convert"](field.name, getattr(self, field.name)))
    if hasattr(self, "check_settings"):
        self.check_settings()


def _accept_ignored(cls: Any, ignored: Mapping[str, Any]) -> None:
    construct = cls.__init__

    @functools.wraps(construct)
    def construct_without_ignored(self: Any, **given: Any) -> None:
        for name in sorted(given.keys() & ignored.keys()):
            warnings.warn(f"{name} is ignored: the paper's algorithm has no such setting", stacklevel=3)
        construct(self, **{name: value for name, value in given.items() if name not in ignored})

    cls.__init__ = construct_without_ignored
    for name, value in ignored.items():
        setattr(cls, name, value)


def require_single_rates(algorithm: Any) -> None:
    """Refuse one of our algorithms whose rates are arrays: those are for `vmap` to take apart."""
    for field in dataclasses.fields(algorithm) if dataclasses.is_dataclass(algorithm) else ():
        if "convert" in field.metadata and getattr(getattr(algorithm, field.name), "ndim", 0) > 0:
            raise ValueError(f"{field.name} must be one number; to sweep it, put evolve under jax.vmap")
