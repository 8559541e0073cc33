"""`GDT`: evolutionary induction of whole decision trees."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, cast

import jax
import jax.numpy as jnp

from gpuevo.bitmaps.table import Table, require_table
from gpuevo.bitmaps.tally import Fitness, upper_confidence_bound
from gpuevo.engine import settings
from gpuevo.engine.pytrees import take, tree_where
from gpuevo.engine.random import split, uniform
from gpuevo.engine.result import Metrics
from gpuevo.engine.selection import linear_ranking
from gpuevo.engine.survival import acceptance_threshold, annealed_temperature
from gpuevo.trees import operators
from gpuevo.trees.base import MAX_DEPTH, State, TreeSearch
from gpuevo.trees.fitness import penalized_accuracy, prune, recount, tally_tree
from gpuevo.trees.genome import Genome, single_leaf
from gpuevo.trees.paper.algorithm import PaperGDT


@settings.settings
class GDT(TreeSearch):
    """Evolutionary induction of whole decision trees: our own search. `GDT.paper()` is the published one.

    Every tree has one child a generation, by crossover or else by mutation, and competes only with that child
    (crowding), under simulated annealing. Moves are proposed on a sample and evaluated on all rows.

    Args:
        population: The number of trees.
        max_depth: The most tests on a path, up to 12.
        alpha: What a node costs, in accuracy. Fitness is `accuracy - alpha * (nodes - 1)`.
        min_samples_leaf: The fewest rows in a leaf.
        crossover_rate: The chance that a child comes from crossover.
        mutation_rate: The chance that any other child is mutated.
        temperature: How much less fit, on average, a child may be and still replace its parent.
        cooling: The generations over which that allowance falls to zero, before it starts again.
        fitness: `(Tally) -> number`, in place of the formula above.
        selection: `(key, fitness, count) -> indices`, which chooses the mates.
        crossover: `(key, genome, other, data) -> genome`.
        mutation: `(key, genome, data) -> genome`.
    """

    population: int = settings.size(64, low=2)
    max_depth: int = settings.size(8, high=MAX_DEPTH)
    alpha: settings.Rate = settings.rate(0.001)
    min_samples_leaf: settings.Whole = settings.whole(1)
    crossover_rate: settings.Rate = settings.rate(0.12, high=1)
    mutation_rate: settings.Rate = settings.rate(1.0, high=1)
    temperature: settings.Rate = settings.rate(0.0002)
    cooling: settings.Whole = settings.whole(125)
    fitness: Fitness | None = settings.function()
    selection: Callable[..., jax.Array] | None = settings.function()
    crossover: Callable[..., Genome] | None = settings.function()
    mutation: Callable[..., Genome] | None = settings.function()

    CHECKPOINT_NAME: ClassVar = "GDT"

    @staticmethod
    def paper(**changes: Any) -> "GDT":
        """The algorithm of Jurczuk, Czajkowski and Kretowski (2016), with the paper's defaults.

        Args:
            **changes: Settings of `GDT`. `temperature` and `cooling` have no meaning here, and warn.

        Returns:
            An algorithm with the methods of `GDT`.

        Examples:
            >>> from gpuevo.trees import GDT
            >>> print(GDT.paper(max_depth=4).crossover_rate)
            0.2
        """
        return cast("GDT", PaperGDT(**changes))

    def init(self, key: jax.Array, data: Table) -> State:
        """Start from a population of single leaves.

        Args:
            key: A random key.
            data: What `prepare` returned.

        Returns:
            The first state.
        """
        require_table(data)
        tests = jnp.tile(single_leaf(self.max_depth), (self.population, 1))
        counts = jnp.zeros((*tests.shape, data.classes), jnp.int32).at[:, 0].set(data.class_rows)
        genomes = Genome(tests, counts)
        return State(genomes, self._fitness(data, genomes), jnp.int32(0), data.signature)

    def step(self, key: jax.Array, state: State, data: Table) -> tuple[State, Metrics]:
        """Run one generation.

        Args:
            key: A random key.
            state: The state so far.
            data: What `prepare` returned.

        Returns:
            The next state, and this generation's metrics.
        """
        mating, choosing, surviving, crossing, mutating = split(key, 5)
        parents, fitness = state.genomes, self._fitness(data, state.genomes)
        mates = take(parents, (self.selection or linear_ranking)(mating, fitness, self.population))
        crossover_draws, mutation_draws, shared_draws = uniform(choosing, 3, self.population)

        crossed = self._apply(self.crossover, operators.crossover, crossing, data, parents, mates)
        mutated = self._apply(
            self.mutation, functools.partial(operators.mutation, screening=shared_draws[0]), mutating, data, parents
        )
        tests = tree_where(mutation_draws < self.mutation_rate, mutated, parents.tests)
        tests = tree_where(crossover_draws < self.crossover_rate, crossed, tests)

        temperature = annealed_temperature(self.temperature, self.cooling, state.age)
        threshold = acceptance_threshold(surviving, fitness, temperature)
        if data.huge and self.fitness is None:
            tests = tree_where(self._optimistic_fitness(data.estimate(), tests) >= threshold, tests, parents.tests)
        children, child_fitness = self._pruned(data, recount(data, tests, parents))
        survivors = tree_where(child_fitness >= threshold, (children, child_fitness), (parents, fitness))
        return self._finish(*survivors, state)

    def _optimistic_fitness(self, sample: Table, tests: jax.Array) -> jax.Array:
        """Return an upper confidence bound on each tree's fitness, from the sample. Most children need no more."""
        pruned = jax.vmap(prune, (None, 0, None, None))(sample, recount(sample, tests), self.alpha, 1)
        tallies = jax.vmap(tally_tree, (None, 0))(sample, pruned)
        optimistic = tallies._replace(accuracy=upper_confidence_bound(sample, tallies.accuracy))
        return penalized_accuracy(optimistic, self.alpha)


GDT.register(PaperGDT)  # `isinstance(GDT.paper(), GDT)`, though neither inherits from the other
