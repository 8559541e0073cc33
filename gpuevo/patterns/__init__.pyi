from .fitness import Evidence as Evidence
from .genome import Genome as Genome
from .model import Finding as Finding
from .model import Patterns as Patterns
from .parsing import parse as parse
from .pattern_gp import PatternGP as PatternGP
from .preparing import prepare as prepare
from .statistics import Score as Score
