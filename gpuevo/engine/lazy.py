"""Packages that import a module only when one of its names is first used."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any


def lazily(package: str, homes: Mapping[str, Sequence[str]]) -> Callable[[str], Any]:
    """Return a `__getattr__` for `package`. `homes` gives the names in each of its modules; none stands for itself."""

    def attribute(name: str) -> Any:
        for home, names in homes.items():
            if name in (names or [home]):
                module = importlib.import_module(f"{package}.{home}")
                return getattr(module, name) if names else module
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return attribute
