"""High-utility itemsets: PHUI-GA (Jiang et al., 2024), our own evolution, and exact search."""

from gpuevo.itemsets.model import Itemsets
from gpuevo.itemsets.phuiga import PHUIGA
from gpuevo.itemsets.preparing import prepare
from gpuevo.itemsets.transactions import Transactions

__all__ = ["PHUIGA", "Itemsets", "Transactions", "prepare"]
