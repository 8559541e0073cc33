from . import datasets as datasets
from . import itemsets as itemsets
from . import patterns as patterns
from . import rules as rules
from . import trees as trees
from .app.estimators.rules import RuleClassifier as RuleClassifier
from .app.estimators.tree import TreeClassifier as TreeClassifier
from .app.mining.itemsets import mine_itemsets as mine_itemsets
from .app.mining.patterns import mine_patterns as mine_patterns
from .app.mining.patterns import score_pattern as score_pattern
from .app.saving.files import load as load
from .app.saving.files import save as save
from .bitmaps.tally import Tally as Tally
from .engine.evolve import evolve as evolve
from .engine.evolve import subset as subset
from .engine.islands import Islands as Islands
from .engine.result import Metrics as Metrics
from .engine.result import Result as Result
from .engine.run import run as run
from .engine.selection import linear_ranking as linear_ranking
from .engine.selection import roulette as roulette
from .engine.selection import tournament as tournament
from .io.panel import read_panel as read_panel
from .io.table import read_table as read_table
from .io.transactions import read_transactions as read_transactions

__version__: str
