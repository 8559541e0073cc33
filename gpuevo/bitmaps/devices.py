"""Devices: the mesh that rows are spread over."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from gpuevo.engine.hosts import replicated

AXIS = "rows"

Devices = int | str | Sequence[Any] | None


def own_mesh(mesh: Mesh | None) -> Mesh | None:
    """Return the user's one-axis mesh under our axis name and type, so that neither matters."""
    if mesh is None:
        return None
    if not isinstance(mesh, Mesh) or len(mesh.axis_names) != 1:
        raise ValueError(f"mesh must be a jax.sharding.Mesh with one axis, not {mesh!r}")
    if mesh.is_multi_process and len({each.process_index for each in mesh.devices.flat}) != jax.process_count():
        raise ValueError("a mesh that spans processes must have devices of every one")
    return Mesh(mesh.devices, (AXIS,), axis_types=(AxisType.Auto,))


def mesh_of(devices: Devices) -> Mesh | None:
    """Return the mesh that an estimator's `devices` asks for: `"all"`, so many, those given, or `None` for one."""
    if devices is None:
        return None
    present = jax.local_devices()
    if isinstance(devices, str):
        devices = len(present) if devices == "all" else int(devices) if devices.isdecimal() else devices
    if isinstance(devices, numbers.Integral) and not isinstance(devices, bool) and 1 <= int(devices) <= len(present):
        return Mesh(np.array(present[: int(devices)]), (AXIS,)) if int(devices) > 1 else None
    if isinstance(devices, list | tuple) and 0 < len(devices) == sum(each in devices for each in present):
        return Mesh(np.array(devices), (AXIS,))
    raise ValueError(
        f"devices must be 'all', a number from 1 to {len(present)}, or some of jax.local_devices(), not {devices!r}"
    )


def own_devices(mesh: Mesh | None) -> list[Any]:
    """Return this process's devices in the mesh's order. `None` stands for the default one."""
    return [None] if mesh is None else [each for each in mesh.devices.flat if each.process_index == jax.process_index()]


def by_rows(dimensions: int) -> PartitionSpec:
    """Return the spec of an array whose last axis runs along the rows."""
    return PartitionSpec(*[None] * (dimensions - 1), AXIS)


def place(arrays: Any, mesh: Mesh | None) -> Any:
    """Put host arrays on the device, or whole on each device of a mesh."""
    return jax.device_put(arrays) if mesh is None else replicated(arrays, mesh)


def from_shares(mesh: Mesh | None, share: Callable[[int, Any], Any], axis: int = -1) -> Any:
    """Return arrays split along `axis`, from `share(number, device)` for each of this process's devices.

    Shares are made one at a time, so neither the host nor any device ever holds the whole.
    """
    with jax.set_mesh(None):  # a user's own must not apply to work on one device
        shares = [jax.device_put(share(number, device), device) for number, device in enumerate(own_devices(mesh))]
    if mesh is None:
        return shares[0]

    def whole(*pieces: jax.Array) -> jax.Array:
        shape = list(pieces[0].shape)
        shape[axis] *= mesh.size
        sharding = NamedSharding(mesh, by_rows(axis % len(shape) + 1))
        return jax.make_array_from_single_device_arrays(tuple(shape), sharding, list(pieces))

    return jax.tree.map(whole, *shares)


def on_each_device(work: Callable[..., Any], mesh: Mesh | None, inputs: Any, output: Any) -> Callable[..., Any]:
    """Return `work`, run by each device on its own share. Left to itself, XLA would gather the index."""
    if mesh is None:
        return work
    return jax.shard_map(work, mesh=mesh, in_specs=inputs, out_specs=output, check_vma=False)


def over_devices(work: Callable[..., Any], mesh: Mesh | None, rows: Any, *whole: Any) -> Any:
    """Return `work(rows, *whole)`, summed over the devices' shares of `rows`. Nothing else crosses between them."""

    def local(*arrays: Any) -> Any:
        return work(*arrays) if mesh is None else jax.lax.psum(work(*arrays), AXIS)

    inputs = (jax.tree.map(lambda array: by_rows(array.ndim), rows), *[PartitionSpec()] * len(whole))
    return on_each_device(local, mesh, inputs, PartitionSpec())(rows, *whole)
