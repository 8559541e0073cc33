from .gdt import GDT as GDT
from .genome import ABSENT as ABSENT
from .genome import LEAF as LEAF
from .genome import Genome as Genome
from .model import Tree as Tree
from .preparing import prepare as prepare
