"""Earlier names of modules, kept importable because a pickle stores the module of each class that it holds."""

import importlib.abc
import importlib.machinery
import sys
from types import ModuleType

# A module whose classes a released version could pickle, and the module that offers those classes now.
MOVED = {
    "gpuevo.app.rule_classifier": "gpuevo.app.estimators.rules",
    "gpuevo.app.tree_classifier": "gpuevo.app.estimators.tree",
    "gpuevo.itemsets.baskets": "gpuevo.itemsets.evolution.baskets",
    "gpuevo.itemsets.layers": "gpuevo.itemsets.fitness",
    "gpuevo.itemsets.table": "gpuevo.itemsets.evolution.table",
    "gpuevo.patterns.evidence": "gpuevo.patterns.fitness",
    "gpuevo.patterns.postfix": "gpuevo.patterns.paper.postfix",
    "gpuevo.patterns.series": "gpuevo.patterns.device.series",
    "gpuevo.rules.coverage": "gpuevo.rules.paper.coverage",
    "gpuevo.rules.pga": "gpuevo.rules.paper.algorithm",
}


class _Aliases(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, *_: object, **__: object) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(MOVED[module.__name__])


def install_aliases() -> None:
    """Make importing a key of `MOVED` give the module that it maps to. Nothing is imported until then."""
    sys.meta_path.append(_Aliases())
