"""What `GDT` and the paper's algorithm share: their state, and how trees are evaluated, pruned and decoded."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from gpuevo.bitmaps.table import Table, require_table
from gpuevo.bitmaps.tally import ClassifierSearch, Fitness, Tally, majority
from gpuevo.engine import settings
from gpuevo.engine.fitness import custom_fitness
from gpuevo.engine.pytrees import take, tree_where
from gpuevo.engine.result import Metrics, require_run_of
from gpuevo.engine.variation import apply_operator
from gpuevo.tables.schema import Schema
from gpuevo.trees.fitness import drop_small_leaves, penalized_accuracy, prune, recount, tally_tree
from gpuevo.trees.genome import Genome, repair
from gpuevo.trees.model import Tree, decode_tree

MAX_DEPTH = 12  # a genome has 2 ** (depth + 1) - 1 slots


class State(NamedTuple):
    """A population of trees. `fitness` is for `decode` and for you: each step works it out from the counts."""

    genomes: Genome
    fitness: jax.Array
    age: jax.Array
    signature: jax.Array


class TreeSearch(ClassifierSearch):
    """The base of the searches for trees. A subclass declares these settings, and defines `init` and `step`."""

    population: int
    max_depth: int
    alpha: settings.Rate
    min_samples_leaf: settings.Whole
    fitness: Fitness | None

    def recount(self, state: State, data: Table) -> State:
        """Count the population again, as a resumed run must.

        Args:
            state: The state of an earlier run.
            data: The data to go on with.

        Returns:
            `state` with the counts and fitness of `data`.
        """
        require_table(data)
        expected = (self.population, 2 ** (self.max_depth + 1) - 1)
        if not isinstance(state, State) or state.genomes.tests.shape != expected:
            raise ValueError("the run to resume has another algorithm, population or max_depth")
        genomes = self._admissible(recount(data, state.genomes.tests))
        return State(genomes, self._fitness(data, genomes), state.age, state.signature)

    def decode(self, state: State, schema: Schema) -> Tree:
        """Turn the fittest genome into a model.

        Args:
            state: The state of a run.
            schema: The schema that `prepare` returned.

        Returns:
            The fittest tree.
        """
        require_run_of(state, schema)
        genomes, fitness, *_ = jax.device_get(state)
        best = fitness.argmax()
        return decode_tree(genomes.tests[best], genomes.counts[best], schema)

    def _fitness(self, data: Table, genomes: Genome) -> jax.Array:
        tallies = jax.vmap(tally_tree, (None, 0))(data, genomes)
        if self.fitness is None:
            return penalized_accuracy(tallies, self.alpha)
        return jax.vmap(lambda tallied: custom_fitness(self.fitness, tallied))(tallies)  # type: ignore[arg-type]

    def _admissible(self, genomes: Genome) -> Genome:
        return jax.vmap(drop_small_leaves, (0, None))(genomes, self.min_samples_leaf)

    def _pruned(self, data: Table, genomes: Genome) -> tuple[Genome, jax.Array]:
        """Return the trees, pruned, and their fitness. Under a custom fitness, a tree stays whole if that is fitter."""
        pruned = jax.vmap(prune, (None, 0, None, None))(data, genomes, self.alpha, self.min_samples_leaf)
        fitness = self._fitness(data, pruned)
        if self.fitness is None:
            return pruned, fitness
        whole = self._admissible(genomes)
        whole_fitness = self._fitness(data, whole)
        return tree_where(fitness >= whole_fitness, (pruned, fitness), (whole, whole_fitness))

    def _apply(self, custom: Any, default: Any, key: jax.Array, data: Table, *parents: Genome) -> jax.Array:
        """Return the children's tests, from the user's operator if there is one. Its trees are repaired."""

        def repaired(child: Genome, _: Genome) -> Genome:
            return child._replace(tests=repair(jnp.minimum(child.tests.astype(jnp.int32), data.tests.first[-1] - 1)))

        return apply_operator(custom, default, repaired, key, data, *parents).tests

    def _finish(self, genomes: Genome, fitness: jax.Array, before: State) -> tuple[State, Metrics]:
        metrics = Metrics(fitness.max(), fitness.mean(), fitness.max())
        return State(genomes, fitness, before.age + 1, before.signature), metrics

    @staticmethod
    @jax.jit
    def _tally_best(state: State, data: Table) -> Tally:
        best = take(state.genomes, state.fitness.argmax())
        counted = take(recount(data, best.tests[None]), jnp.int32(0))
        return tally_tree(data, counted, majority(data, best.counts))
