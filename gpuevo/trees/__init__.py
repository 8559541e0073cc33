"""Globally induced decision trees (Jurczuk, Czajkowski and Kretowski, 2016)."""

from gpuevo.trees.gdt import GDT
from gpuevo.trees.genome import ABSENT, LEAF, Genome
from gpuevo.trees.model import Tree
from gpuevo.trees.preparing import prepare

__all__ = ["ABSENT", "GDT", "LEAF", "Genome", "Tree", "prepare"]
