"""The kinds of model that a file can hold, and how files of older versions are brought up to date."""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

FORMAT = "gpuevo"
VERSION = 1

# Each kind is also the name of its module here. Classes go by name, so that only the kind in use is imported.
KINDS = {
    "tree": ("TreeClassifier", "Tree"),
    "rules": ("RuleClassifier", "RuleList"),
    "itemsets": ("Itemsets",),
    "patterns": ("Patterns", "Finding"),
}

# MIGRATIONS[v] turns the members of a file of version v, not yet checked, into those of version v + 1.
MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {}


def kind_of(model: Any) -> str:
    ours = {each.__name__ for each in type(model).__mro__ if each.__module__.startswith("gpuevo.")}
    for kind, classes in KINDS.items():
        if ours.intersection(classes):
            return kind
    known = ", ".join(name for classes in KINDS.values() for name in classes)
    raise ValueError(f"it is a {type(model).__name__}, and only these can be saved: {known}")


def module_of(kind: str) -> ModuleType:
    return importlib.import_module(f"gpuevo.app.saving.{kind}")
