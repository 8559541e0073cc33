"""`Islands`: several populations of one algorithm, which pass their best round a ring."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AxisType, Mesh, PartitionSpec

from gpuevo.engine import settings
from gpuevo.engine.draws import split
from gpuevo.engine.evolve import as_pytree, mesh_for, on_mesh

AXIS = "islands"


class State(NamedTuple):
    """Every island's state, along a new first axis, and the generations since they began."""

    islands: Any
    age: jax.Array

    @property
    def signature(self) -> jax.Array:
        return self.islands.signature[..., 0]


def _own_mesh(name: str, mesh: Any) -> Mesh | None:
    if mesh is not None and (not isinstance(mesh, Mesh) or len(mesh.axis_names) != 1 or mesh.is_multi_process):
        raise ValueError(f"{name} must be a jax.sharding.Mesh of this process's devices, with one axis, not {mesh!r}")
    return mesh and Mesh(mesh.devices, (AXIS,), axis_types=(AxisType.Auto,))


@settings.settings
class Islands:
    """An algorithm made of `count` copies of another, each with a whole population of its own.

    Every so many generations, each island's fittest take the places of the next island's least fit. An algorithm
    of your own needs a named tuple or a dataclass for its state, with a `fitness` among its fields.

    Attributes:
        algorithm: What runs on each island.
        count: The number of islands.
        every: The generations between migrations.
        migrants: How many leave each island.
        mesh: A mesh with one axis, over whose devices the islands are spread. Each then holds all the data, so
            prepare that without a mesh. The run is the same either way.
    """

    algorithm: Any = dataclasses.field(kw_only=False, metadata={"convert": lambda _, given: as_pytree(given)})
    count: int = settings.size(4)
    every: settings.Whole = settings.whole(5)
    migrants: int = settings.size(1, low=0)
    mesh: Mesh | None = dataclasses.field(default=None, metadata={"static": True, "convert": _own_mesh})

    def init(self, key: jax.Array, data: Any) -> State:
        """Return islands that each start from a key of their own."""
        settings.require_single_rates(self.algorithm)
        islands = self._on_each(lambda algorithm, data, key: algorithm.init(key, data), data, split(key, self.count))
        if self.migrants >= (population := jax.eval_shape(jax.vmap(self._standing), islands).shape[-1]):
            raise ValueError(f"migrants must be fewer than the population of an island, which is {population}")
        return State(islands, jnp.int32(0))

    def step(self, key: jax.Array, state: State, data: Any) -> tuple[State, Any]:
        """Run one generation on every island. Each metric is the islands' highest, except `mean_fitness`."""
        keys = split(key, self.count)
        islands, metrics = self._on_each(
            lambda algorithm, data, *own: algorithm.step(*own, data), data, keys, state.islands
        )
        if self.migrants and self.count > 1:
            # Only what moves goes through the `cond`, which would copy the rest.
            due, standing = (state.age + 1) % self.every == 0, jax.vmap(self._standing)(islands)
            moved = lax.cond(due, self._migrated, lambda same, _: same, self._individuals(islands), standing)
            islands = _replaced(islands, moved)

        def overall(path: Any, values: jax.Array) -> jax.Array:
            return values.mean(axis=0) if "mean_fitness" in jax.tree_util.keystr(path) else values.max(axis=0)

        return State(islands, state.age + 1), jax.tree.map_with_path(overall, metrics)

    def recount(self, state: State, data: Any) -> State:
        """Return `state` with each island's counts taken afresh from `data`."""
        if not isinstance(state, State) or len(jax.tree.leaves(state.islands)[0]) != self.count:
            raise ValueError("the run to resume has another algorithm, or another count of islands")
        if not hasattr(self.algorithm, "recount"):
            return state
        return state._replace(
            islands=self._on_each(lambda each, data, own: each.recount(own, data), data, state.islands)
        )

    def score(self, state: State, data: Any) -> jax.Array:
        """Return the algorithm's `score` for all the islands' individuals together."""
        with on_mesh(mesh_for(self, data)):
            return self.algorithm.score(self._united(state), data)

    def decode(self, state: State, schema: Any) -> Any:
        """Return what the algorithm decodes from all the islands' individuals together."""
        return self.algorithm.decode(self._united(jax.device_get(state)), schema)

    def _on_each(self, work: Any, data: Any, *own: Any) -> Any:
        """Return `work(algorithm, data, *own)` for every island."""
        each = jax.vmap(work, (None, None, *[0] * len(own)))
        if self.mesh is not None:
            if getattr(data, "mesh", None) is not None:
                raise ValueError("spread either the rows or the islands over a mesh, not both")
            if self.count % self.mesh.size:
                raise ValueError(f"count must be a multiple of the mesh's {self.mesh.size} devices, not {self.count}")
            specs = (PartitionSpec(), PartitionSpec(), *[PartitionSpec(AXIS)] * len(own))
            each = jax.shard_map(each, mesh=self.mesh, in_specs=specs, out_specs=PartitionSpec(AXIS), check_vma=False)
        return each(self.algorithm, data, *own)

    def _standing(self, island: Any) -> jax.Array:
        """Return one island's fitness. Its last axis runs over the individuals."""
        if hasattr(self.algorithm, "standing"):
            return self.algorithm.standing(island)
        if not hasattr(island, "fitness"):
            raise ValueError("Islands needs a state with a field called fitness, which says who is to migrate")
        return island.fitness

    def _individuals(self, islands: Any) -> dict[str, Any]:
        """Return the fields that travel with an individual: those named so, or else all that are shaped so."""
        fields = islands._asdict() if hasattr(islands, "_asdict") else vars(islands)
        if hasattr(self.algorithm, "INDIVIDUAL"):
            return {name: fields[name] for name in self.algorithm.INDIVIDUAL}
        shape = islands.fitness.shape
        shaped = {
            name: [leaf.shape[: len(shape)] == shape for leaf in jax.tree.leaves(fields[name])] for name in fields
        }
        return {name: fields[name] for name in fields if shaped[name] and all(shaped[name])}

    def _migrated(self, individuals: Any, standing: jax.Array) -> Any:
        order, axis = jnp.argsort(-standing, axis=-1), standing.ndim - 1

        def moved(leaf: jax.Array) -> jax.Array:
            ranked = order.reshape(*order.shape, *[1] * (leaf.ndim - order.ndim))
            best, worst = jnp.split(ranked, [self.migrants, order.shape[-1] - self.migrants], axis)[::2]
            arriving = jnp.roll(jnp.take_along_axis(leaf, best, axis), 1, axis=0)
            return jnp.put_along_axis(leaf, jnp.broadcast_to(worst, arriving.shape), arriving, axis, inplace=False)

        return jax.tree.map(moved, individuals)

    def _united(self, state: State) -> Any:
        """Return one state that holds every island's individuals."""
        if not isinstance(state, State):
            raise ValueError(f"expected the state of a run of Islands, not a {type(state).__name__}")
        if np.ndim(state.age):
            raise ValueError(f"this state is a batch of {len(state.age)} runs; take one of them, as in runs[0].state")
        if hasattr(self.algorithm, "united"):
            return self.algorithm.united(state.islands)
        axis = state.islands.fitness.ndim - 2
        everyone = jax.tree.map(lambda leaf: jnp.concatenate(list(leaf), axis), self._individuals(state.islands))
        return _replaced(jax.tree.map(lambda leaf: leaf[0], state.islands), everyone)


def _replaced(state: Any, fields: dict[str, Any]) -> Any:
    return state._replace(**fields) if hasattr(state, "_replace") else dataclasses.replace(state, **fields)
