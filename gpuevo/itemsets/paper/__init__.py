"""The algorithm of Jiang et al. (2024), as published."""

from gpuevo.itemsets.paper.algorithm import PaperPHUIGA

__all__ = ["PaperPHUIGA"]
