from .model import Itemsets as Itemsets
from .phuiga import PHUIGA as PHUIGA
from .preparing import prepare as prepare
from .transactions import Transactions as Transactions
