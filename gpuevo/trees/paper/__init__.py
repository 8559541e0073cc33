"""The algorithm of Jurczuk, Czajkowski and Kretowski (2016), as published."""

from gpuevo.trees.paper.algorithm import PaperGDT

__all__ = ["PaperGDT"]
