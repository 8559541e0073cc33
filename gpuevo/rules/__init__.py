"""Classification rules: our rule lists, and the algorithm of Beheshti Roui et al. (2021)."""

from typing import TYPE_CHECKING

from gpuevo.engine.lazy import lazily
from gpuevo.rules.model import Rule, RuleList

if TYPE_CHECKING:
    from gpuevo.rules.coverage import coverage_tensor
    from gpuevo.rules.covering import Covering
    from gpuevo.rules.genome import Genome
    from gpuevo.rules.pga import PGA
    from gpuevo.rules.preparing import prepare

__all__ = ["PGA", "Covering", "Genome", "Rule", "RuleList", "coverage_tensor", "prepare"]

# A saved list predicts without JAX.
__getattr__ = lazily(
    __name__,
    {
        "coverage": ["coverage_tensor"],
        "covering": ["Covering"],
        "genome": ["Genome"],
        "pga": ["PGA"],
        "preparing": ["prepare"],
    },
)


def __dir__() -> list[str]:
    return __all__
