"""`run`: the same generations as `evolve`, driven from the host so that they can stop early."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from gpuevo.engine.checkpoints.checkpoint import Checkpoint
from gpuevo.engine.checkpoints.identity import fingerprint, settings_of, settings_to_json
from gpuevo.engine.driver import Limits, drive
from gpuevo.engine.evolve import Observe, checked_observe, count_evaluations
from gpuevo.engine.files import PathName
from gpuevo.engine.hosts import gather_from_hosts, spans_hosts
from gpuevo.engine.interrupts import interrupts
from gpuevo.engine.progress import progress_bar
from gpuevo.engine.protocols import Algorithm
from gpuevo.engine.result import Result
from gpuevo.engine.sharding import find_mesh, on_mesh


def run(
    key: jax.Array,
    algorithm: Algorithm,
    data: Any,
    generations: int | None = None,
    *,
    time_limit: float | None = None,
    patience: int | None = None,
    progress: bool = False,
    resume: Result | None = None,
    checkpoint: PathName | None = None,
    initial: Any = None,
    observe: Observe | None = None,
) -> Result:
    """Run until the first limit is met.

    Ctrl-C ends the run and returns the result so far; a second Ctrl-C raises as usual. The step is compiled
    once, whatever the limits. `run` cannot be used under `jit` or `vmap`.

    Args:
        key: A key from `jax.random.key`.
        algorithm: Any object with `init` and `step`.
        data: What the family's `prepare` returned.
        generations: The most generations to run.
        time_limit: The most seconds to run, compiling aside. At least one generation runs.
        patience: Stop after this many generations of this call in a row that do not raise `progress`.
        progress: Show a progress bar on standard error.
        resume: An earlier result to go on from.
        checkpoint: A file in which to keep the run every few seconds, and at Ctrl-C, SIGTERM and the end. If it
            is there, the run goes on from it: `generations` counts those that it holds, and `time_limit` does not.
        initial: Genomes to start from, as for `evolve`.
        observe: `(state, data) -> arrays`, as for `evolve`.

    Returns:
        What `evolve` would return for as many generations as ran.

    Examples:
        >>> import jax, gpuevo
        >>> data, schema = gpuevo.trees.prepare([[1], [2], [8], [9]], ["low", "low", "high", "high"])
        >>> algorithm = gpuevo.trees.GDT(population=16, max_depth=3)
        >>> result = gpuevo.run(jax.random.key(0), algorithm, data, 1000, patience=20)
        >>> int(result.generation) < 1000
        True
    """
    if generations is None and time_limit is None and patience is None:
        raise ValueError("run would never end: give generations, time_limit or patience")
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((key, algorithm, data, resume, initial))):
        raise ValueError("run drives the device from the host; under jit or vmap, use evolve")
    observe = checked_observe(observe)
    arguments = {"key": key, "patience": patience, "resume": getattr(resume, "generation", None), "observe": observe}
    if checkpoint is not None or spans_hosts(find_mesh(algorithm)):
        arguments = settings_of(algorithm) | arguments | {"initial": None if initial is None else fingerprint(initial)}
    _require_one_run(find_mesh(algorithm), arguments, data)
    stored = None if checkpoint is None else Checkpoint(checkpoint, find_mesh(data, algorithm))
    if stored is not None:
        stored.require_settings(arguments)
        stored.require_data(fingerprint(data))
    with (
        interrupts(stored is not None) as interrupted,
        progress_bar("evolving", generations, progress, interrupted) as advance,
    ):
        limits = Limits.checked(generations, time_limit, patience)
        result = drive(
            key, algorithm, data, limits, resume, advance, interrupted, stored, "run", initial, observe
        ).result
        if stored is not None:
            stored.save()
        with on_mesh(find_mesh(data, algorithm)):
            evaluations = count_evaluations(algorithm, result.state, np.asarray(result.generation), data)
        return dataclasses.replace(result, evaluations=evaluations)


def _require_one_run(mesh: Mesh | None, settings: dict[str, Any], data: Any) -> None:
    """Refuse islands whose processes were given different things. JAX would take it on trust that they are equal."""
    if not spans_hosts(mesh):
        return
    own = settings_to_json(settings) | {"data": fingerprint(data)}
    first, *others = gather_from_hosts(mesh, own)
    if differing := [name for name in own if any(other.get(name) != first.get(name) for other in others)]:
        raise ValueError(
            f"every process of Islands needs all the data and the same settings, but {differing[0]} differs"
        )
