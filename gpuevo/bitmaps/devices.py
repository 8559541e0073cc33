"""Devices: the mesh that rows are spread over, and how much memory may be used."""

import numbers
import os
import re
from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

AXIS = "rows"
ACCELERATOR_SHARE = 0.4
HOST_SHARE = 1 / 16
WORKING_SHARE = 0.1  # of the budget, left to the search's own arrays
ASSUMED_MEMORY = 2**33  # where the system does not say

MemoryBudget = int | float | str | None


def own_mesh(mesh: Mesh | None) -> Mesh | None:
    """Return the user's one-axis mesh under our axis name and type, so that neither matters."""
    if mesh is None:
        return None
    if not isinstance(mesh, Mesh) or len(mesh.axis_names) != 1:
        raise ValueError(f"mesh must be a jax.sharding.Mesh with one axis, not {mesh!r}")
    return Mesh(mesh.devices, (AXIS,), axis_types=(AxisType.Auto,))


def by_rows(dimensions: int) -> PartitionSpec:
    """Return the spec of an array whose last axis runs along the rows."""
    return PartitionSpec(*[None] * (dimensions - 1), AXIS)


def place(array: Any, mesh: Mesh | None, split: bool = False) -> Any:
    """Put host arrays on the device; on a mesh, whole on each device or `split` along the last axis."""
    if mesh is None:
        return jax.device_put(array)
    return jax.device_put(array, NamedSharding(mesh, by_rows(array.ndim) if split else PartitionSpec()))


def on_each_device(work: Callable[..., Any], mesh: Mesh | None, inputs: Any, output: Any) -> Callable[..., Any]:
    """Return `work`, run by each device on its own share. Left to itself, XLA would gather the index."""
    if mesh is None:
        return work
    return jax.shard_map(work, mesh=mesh, in_specs=inputs, out_specs=output, check_vma=False)


def budget_bytes(memory_budget: MemoryBudget, mesh: Mesh | None = None) -> int:
    """Return the budget in bytes. The default is a fixed share of one device's total memory, whatever the mesh."""
    if memory_budget is None:
        device = jax.local_devices()[0]
        if device.platform != "cpu" and (limit := (device.memory_stats() or {}).get("bytes_limit")):
            return int(limit * ACCELERATOR_SHARE)
        known = hasattr(os, "sysconf") and "SC_PHYS_PAGES" in os.sysconf_names
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if known else ASSUMED_MEMORY
        return int(total * HOST_SHARE)
    size: Any = memory_budget
    if isinstance(size, str) and (parts := re.fullmatch(r"(\d+\.?\d*) *([kmgt]?)(i?)b?", size.strip().lower())):
        size = float(parts[1]) * (1024 if parts[3] else 1000) ** " kmgt".index(parts[2] or " ")
    if isinstance(size, bool) or not isinstance(size, numbers.Real) or not 1 <= float(size) < 2**62:
        raise ValueError(f"memory_budget must be a number of bytes or a size like '2GB', not {memory_budget!r}")
    return int(float(size))


def shown_bytes(count: int) -> str:
    """Return a size, rounded up, in a form that `memory_budget` accepts."""
    unit, name = next(pair for pair in ((10**9, "GB"), (10**6, "MB"), (10**3, "kB"), (1, "B")) if count >= pair[0])
    return f"{-(-count * 10 // unit) / 10:g}{name}"
