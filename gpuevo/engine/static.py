"""Passing an algorithm that is not a pytree to a jitted function."""

import dataclasses
from typing import Any

import jax

from gpuevo.engine import protocols
from gpuevo.engine.protocols import Algorithm, implements, members

_FORWARDED = {
    name
    for protocol in (
        Algorithm,
        protocols.SupportsRecount,
        protocols.SupportsCheck,
        protocols.SupportsDecode,
        protocols.SupportsScore,
        protocols.SupportsStanding,
        protocols.SupportsUnion,
        protocols.NamesIndividualFields,
    )
    for name in members(protocol)
}


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Static:
    """An algorithm held as a constant of the compiled program. Equal `version`s share that program."""

    algorithm: Any
    version: object

    def __hash__(self) -> int:
        return hash(self.version)

    def __getattr__(self, name: str) -> Any:
        if name in _FORWARDED:
            return getattr(self.algorithm, name)
        raise AttributeError(name)


def as_pytree(algorithm: Algorithm) -> Any:
    """Return `algorithm` in a form that can be an argument of a jitted function."""
    if isinstance(algorithm, type) or not implements(algorithm, Algorithm):
        raise ValueError(f"algorithm must be an object with init and step methods, not {algorithm!r}")
    if not jax.tree_util.all_leaves([algorithm]):
        return algorithm
    try:
        by_value = type(algorithm).__hash__ is not object.__hash__ and hash(algorithm) is not None
    except TypeError:
        by_value = False
    # A mutable object may have changed since the last call, so its program is never reused.
    return Static(algorithm, algorithm if by_value else object())
