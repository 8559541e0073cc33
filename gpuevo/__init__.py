"""Evolutionary data mining in JAX: models that a person can read.

Everything is imported when it is first used, so that `import gpuevo` is quick and research code never loads
pandas, scikit-learn or matplotlib.
"""

from typing import TYPE_CHECKING

from gpuevo.engine.lazy import lazily

__version__ = "0.1.0"

if TYPE_CHECKING:
    from gpuevo import datasets, itemsets, patterns, rules, trees
    from gpuevo.app.mining_itemsets import mine_itemsets
    from gpuevo.app.mining_patterns import mine_patterns, score_pattern
    from gpuevo.app.rule_classifier import RuleClassifier
    from gpuevo.app.saving.files import load, save
    from gpuevo.app.tree_classifier import TreeClassifier
    from gpuevo.bitmaps.tally import Tally
    from gpuevo.engine.evolve import evolve, subset
    from gpuevo.engine.islands import Islands
    from gpuevo.engine.result import Metrics, Result
    from gpuevo.engine.run import run
    from gpuevo.engine.selection import linear_ranking, roulette, tournament
    from gpuevo.io.panel import read_panel
    from gpuevo.io.table import read_table
    from gpuevo.io.transactions import read_transactions

__all__ = [
    "Islands",
    "Metrics",
    "Result",
    "RuleClassifier",
    "Tally",
    "TreeClassifier",
    "datasets",
    "evolve",
    "itemsets",
    "linear_ranking",
    "load",
    "mine_itemsets",
    "mine_patterns",
    "patterns",
    "read_panel",
    "read_table",
    "read_transactions",
    "roulette",
    "rules",
    "run",
    "save",
    "score_pattern",
    "subset",
    "tournament",
    "trees",
]

_HOMES = {
    **dict.fromkeys(("datasets", "itemsets", "patterns", "rules", "trees"), ()),
    "app.mining_itemsets": ("mine_itemsets",),
    "app.mining_patterns": ("mine_patterns", "score_pattern"),
    "app.rule_classifier": ("RuleClassifier",),
    "app.saving.files": ("load", "save"),
    "app.tree_classifier": ("TreeClassifier",),
    "bitmaps.tally": ("Tally",),
    "engine.evolve": ("evolve", "subset"),
    "engine.islands": ("Islands",),
    "engine.result": ("Metrics", "Result"),
    "engine.run": ("run",),
    "engine.selection": ("linear_ranking", "roulette", "tournament"),
    "io.panel": ("read_panel",),
    "io.table": ("read_table",),
    "io.transactions": ("read_transactions",),
}
__getattr__ = lazily(__name__, _HOMES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
