"""Globally induced decision trees (Jurczuk, Czajkowski and Kretowski, 2016)."""

from typing import TYPE_CHECKING

from gpuevo.engine.lazy import lazily
from gpuevo.trees.model import Tree

if TYPE_CHECKING:
    from gpuevo.trees.gdt import GDT
    from gpuevo.trees.genome import ABSENT, LEAF, Genome
    from gpuevo.trees.preparing import prepare

__all__ = ["ABSENT", "GDT", "LEAF", "Genome", "Tree", "prepare"]

# A saved tree predicts without JAX.
__getattr__ = lazily(__name__, {"gdt": ["GDT"], "genome": ["ABSENT", "LEAF", "Genome"], "preparing": ["prepare"]})


def __dir__() -> list[str]:
    return __all__
