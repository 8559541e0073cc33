"""The paper's databases and thresholds (section 5.1), with the true number of itemsets at each."""

import functools
from typing import NamedTuple

import gpuevo
from gpuevo import itemsets
from gpuevo.itemsets.evolution.baskets import Baskets
from reproductions.itemsets.published import TABLE_4
from reproductions.measuring import in_threads
from reproductions.public_data import database_file

GENERATIONS = 200
# The tables need hold only a few thousand high-utility itemsets; `PHUIGA()` also keeps every itemset that it has seen.
ALGORITHMS = {"paper": itemsets.PHUIGA.paper(capacity=2**13), "ours": itemsets.PHUIGA(capacity=2**17)}


class Case(NamedTuple):
    database: str
    min_utility: int


@functools.cache
def transactions(database: str) -> itemsets.Transactions:
    return gpuevo.read_transactions(database_file(database, download=True))


def search_exactly(case: Case) -> int:
    """Return the number of high-utility itemsets."""
    return len(gpuevo.mine_itemsets(transactions(case.database), min_utility=case.min_utility, method="exact"))


@functools.cache
def prepared(case: Case) -> tuple[Baskets, int]:
    """Return `data`, and the number of itemsets to be found in it."""
    return itemsets.prepare(transactions(case.database), min_utility=case.min_utility)[0], search_exactly(case)


def cases(full: bool, selection: slice = slice(None)) -> list[Case]:
    """Return Table 4's thresholds, prepared. `selection` counts from each database's highest."""
    databases = list(TABLE_4) if full else ["chess"]
    chosen = [Case(database, threshold) for database in databases for threshold in list(TABLE_4[database])[selection]]
    in_threads(transactions, databases)
    return list(in_threads(prepared, chosen))
