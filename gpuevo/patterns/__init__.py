"""Time-series patterns: the genetic programming of Ha and Moon (2015), our own, and tests out of sample."""

from gpuevo.patterns.evidence import Evidence
from gpuevo.patterns.genome import Genome
from gpuevo.patterns.model import Finding, Patterns
from gpuevo.patterns.parsing import parse
from gpuevo.patterns.pattern_gp import PatternGP
from gpuevo.patterns.preparing import prepare
from gpuevo.patterns.statistics import Score

__all__ = ["Evidence", "Finding", "Genome", "PatternGP", "Patterns", "Score", "parse", "prepare"]
