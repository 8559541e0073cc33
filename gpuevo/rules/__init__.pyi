from .covering import Covering as Covering
from .genome import Genome as Genome
from .model import Rule as Rule
from .model import RuleList as RuleList
from .paper.algorithm import PGA as PGA
from .paper.coverage import coverage_tensor as coverage_tensor
from .preparing import prepare as prepare
