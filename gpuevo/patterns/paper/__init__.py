"""The algorithm of Ha and Moon (2015), as published."""

from gpuevo.patterns.paper.algorithm import PaperPatternGP

__all__ = ["PaperPatternGP"]
