"""From transactions to the arrays that itemsets evolve on."""

from typing import Any

import numpy as np

from gpuevo.bitmaps.devices import MemoryBudget, budget_bytes
from gpuevo.itemsets.baskets import Baskets, build_baskets
from gpuevo.itemsets.model import Schema
from gpuevo.itemsets.projections import root
from gpuevo.itemsets.transactions import as_transactions, least_units


def prepare(
    transactions: Any,
    *,
    min_utility: float | None = None,
    min_share: float | None = None,
    memory_budget: MemoryBudget = None,
) -> tuple[Baskets, Schema]:
    """Return `data`, the transactions on the device, and `schema`, the items' names.

    Items whose transaction-weighted utility is below the threshold are left out, as no find can hold them.

    Args:
        transactions: What `read_transactions` returned, or a list of dicts from item to utility.
        min_utility: The least that an itemset must be worth.
        min_share: The same, as a share of the total utility.
        memory_budget: The most device memory for the data, in bytes or as text like `"2GB"`.
    """
    transactions = as_transactions(transactions)
    least = least_units(transactions, min_utility, min_share)
    whole, originals = root(transactions, least)
    data = build_baskets(whole, len(originals), least, budget_bytes(memory_budget))
    return data, Schema(transactions, np.asarray(originals, np.int32), int(data.signature))
