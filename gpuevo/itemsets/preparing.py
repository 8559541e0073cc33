"""From transactions to the arrays that itemsets evolve on."""

import dataclasses
from typing import Any

import numpy as np
from jax.sharding import Mesh

from gpuevo.engine.hosts import failing_together, gather_from_hosts, spans_hosts
from gpuevo.engine.memory import MemoryBudget, budget_bytes
from gpuevo.engine.sharding import rows_mesh
from gpuevo.itemsets.evolution.baskets import Baskets
from gpuevo.itemsets.evolution.building import build_baskets, promising_items
from gpuevo.itemsets.model import Schema
from gpuevo.itemsets.transactions import Transactions, as_transactions, check_total, least_units
from gpuevo.tables.frames import argsort_values


def prepare(
    transactions: Any,
    *,
    min_utility: float | None = None,
    min_share: float | None = None,
    schema: Schema | None = None,
    memory_budget: MemoryBudget = None,
    mesh: Mesh | None = None,
) -> tuple[Baskets, Schema]:
    """Return `data`, the transactions on the device, and `schema`, the items' names.

    Items whose transaction-weighted utility is below the threshold are left out, as no find can hold them.

    Args:
        transactions: What `read_transactions` returned, or a list of dicts from item to utility.
        min_utility: The least that an itemset must be worth.
        min_share: The same, as a share of the total utility.
        schema: An earlier schema, whose items, numbered alike, are then the only ones. Its threshold is the default.
        memory_budget: The most device memory to take, the table of itemsets aside, in bytes or as text like `"2GB"`.
        mesh: A mesh with one axis, over whose devices the transactions are spread. If it spans processes, each
            gives only its own.
    """
    mesh = rows_mesh(mesh)
    with failing_together(mesh):
        transactions = as_transactions(transactions)
        if schema is not None and not isinstance(schema, Schema):
            raise ValueError(f"schema must be one that itemsets.prepare returned, not a {type(schema).__name__}")
    if schema is not None and min_utility is None and min_share is None:
        min_utility = schema.min_utility
    known = [] if schema is None else [schema.transactions.names[item] for item in schema.originals]
    if schema is not None or spans_hosts(mesh):
        transactions = _in_common_terms(transactions, known, mesh)
    least = least_units(
        transactions, min_utility, min_share, sum(gather_from_hosts(mesh, int(transactions.units.sum())))
    )
    if len(set(gather_from_hosts(mesh, (least, *known)))) > 1:
        raise ValueError("the processes must give the same threshold and the same schema")
    if schema is None:
        originals = promising_items(transactions, least, 1, mesh)
    else:
        places = {name: place for place, name in enumerate(transactions.names)}
        originals = np.array([places[name] for name in known], int)
    data = build_baskets(transactions, originals, least, budget_bytes(memory_budget, mesh), mesh)
    return data, Schema(transactions, originals.astype(np.int32), int(data.signature), least)


def _in_common_terms(own: Transactions, known: list[Any], mesh: Mesh | None) -> Transactions:
    """Return `own` with the item numbers and the decimals that all processes share. They include the `known`."""
    named, ids, decimals = zip(*gather_from_hosts(mesh, (list(own.names), own.ids, own.decimals)), strict=True)
    names = list(dict.fromkeys(name for each in (*named, known) for name in each))
    numbered = {
        name: number for each in zip(named, ids, strict=True) if each[1] for name, number in zip(*each, strict=True)
    }
    # Items from SPMF's files go by their numbers there, as they do in one process.
    keys = [numbered[name] for name in names] if len(numbered) == len(names) else None
    order = argsort_values(keys or names)
    places = {names[place]: number for number, place in enumerate(order)}
    scale = 10 ** (max(decimals) - own.decimals)
    check_total(sum(gather_from_hosts(mesh, np.abs(own.units.astype(np.float64)).sum() * scale)))
    items = np.array([places[name] for name in own.names], np.int32)[own.items]
    entries = np.lexsort((items, own.rows))
    common: Any = {"names": list(places), "decimals": max(decimals), "ids": keys and [keys[place] for place in order]}
    return dataclasses.replace(own, items=items[entries], units=own.units[entries] * scale, **common)
