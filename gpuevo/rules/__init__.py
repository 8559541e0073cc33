"""Classification rules: our rule lists, and the algorithm of Beheshti Roui et al. (2021)."""

from gpuevo.rules.coverage import coverage_tensor
from gpuevo.rules.covering import Covering
from gpuevo.rules.genome import Genome
from gpuevo.rules.model import Rule, RuleList
from gpuevo.rules.pga import PGA
from gpuevo.rules.preparing import prepare

__all__ = ["PGA", "Covering", "Genome", "Rule", "RuleList", "coverage_tensor", "prepare"]
