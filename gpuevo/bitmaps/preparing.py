"""The steps from a table to `Table`, which trees and rules share."""

import functools
from collections.abc import Callable
from typing import Any

from jax.sharding import Mesh

from gpuevo.bitmaps.building import build_table, capacity
from gpuevo.bitmaps.table import Table
from gpuevo.engine.hosts import failing_together, gather_from_hosts, host_number
from gpuevo.engine.memory import MemoryBudget, budget_bytes
from gpuevo.engine.sharding import rows_mesh


def prepare_table(
    encode: Callable[..., Any], row_bytes: int, memory_budget: MemoryBudget, mesh: Mesh | None
) -> tuple[Table, Any]:
    """Return the table and its schema. `encode` is `tables.encoding.encode`, given the user's arguments."""
    mesh = rows_mesh(mesh)
    hosts = host_number(mesh), functools.partial(gather_from_hosts, mesh), functools.partial(failing_together, mesh)
    budget = budget_bytes(memory_budget, mesh)
    encoded, schema = encode(functools.partial(capacity, budget, row_bytes), *hosts)
    return build_table(encoded, budget, mesh), schema
