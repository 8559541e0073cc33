"""Several processes that each hold some rows. With one process, everything here is the identity."""

import contextlib
import pickle
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from gpuevo.bitmaps.devices import by_rows

T = TypeVar("T")


def spans_hosts(mesh: Mesh | None) -> bool:
    return mesh is not None and mesh.is_multi_process


def own_devices(mesh: Mesh | None) -> list[Any]:
    """Return this process's devices in the mesh's order. `None` stands for the default one."""
    return [None] if mesh is None else [each for each in mesh.devices.flat if each.process_index == jax.process_index()]


def host_number(mesh: Mesh | None) -> int:
    return jax.process_index() if spans_hosts(mesh) else 0


def from_every_host(mesh: Mesh | None, summary: T) -> list[T]:
    """Return every process's `summary`, in their order. All must call it, and it must be small."""
    if not spans_hosts(mesh):
        return [summary]
    from jax.experimental.multihost_utils import process_allgather

    # Pickled only between the processes of one job, which trust each other with their memory already.
    own = np.frombuffer(pickle.dumps(summary), np.uint8)
    lengths = process_allgather(np.int32(len(own)))
    everyone = process_allgather(np.pad(own, (0, int(lengths.max()) - len(own))))
    return [pickle.loads(padded[:length].tobytes()) for padded, length in zip(everyone, lengths, strict=True)]


@contextlib.contextmanager
def failing_together(mesh: Mesh | None) -> Iterator[None]:
    """Raise in every process what bad input raises in one, so that the others do not wait for it."""
    problem = None
    try:
        yield
    except ValueError as error:
        if not spans_hosts(mesh):
            raise
        problem = str(error)
    for host, found in enumerate(from_every_host(mesh, problem)):
        if found is not None:
            raise ValueError(f"process {host}: {found}")


def from_shares(mesh: Mesh | None, share: Callable[[int, Any], Any]) -> Any:
    """Return arrays split along their last axes, from `share(number, device)` for each of this process's devices.

    Shares are made one at a time, so neither the host nor any device ever holds the whole.
    """
    shares = [jax.device_put(share(number, device), device) for number, device in enumerate(own_devices(mesh))]
    if mesh is None:
        return shares[0]

    def whole(*pieces: jax.Array) -> jax.Array:
        shape = (*pieces[0].shape[:-1], pieces[0].shape[-1] * mesh.size)
        return jax.make_array_from_single_device_arrays(shape, NamedSharding(mesh, by_rows(len(shape))), list(pieces))

    return jax.tree.map(whole, *shares)
