"""Several processes that each hold some rows. With one process, everything here is the identity."""

import contextlib
import pickle
from collections.abc import Iterator
from typing import TypeVar

import jax
import numpy as np
from jax.sharding import Mesh

T = TypeVar("T")


def spans_hosts(mesh: Mesh | None) -> bool:
    """Return whether `mesh` has devices of several processes."""
    return mesh is not None and mesh.is_multi_process


def host_number(mesh: Mesh | None) -> int:
    """Return this process's index among those of `mesh`."""
    return jax.process_index() if spans_hosts(mesh) else 0


def gather_from_hosts(mesh: Mesh | None, summary: T) -> list[T]:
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
    for host, found in enumerate(gather_from_hosts(mesh, problem)):
        if found is not None:
            raise ValueError(f"process {host}: {found}")
