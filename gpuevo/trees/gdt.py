"""`GDT`: evolutionary induction of whole decision trees."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from gpuevo.bitmaps.table import Table, require_table
from gpuevo.bitmaps.tally import Fitness, Tally, Tallying, highest_plausible, majority
from gpuevo.engine import settings
from gpuevo.engine.fitness import custom_fitness
from gpuevo.engine.pytrees import take, tree_where
from gpuevo.engine.random import split, uniform
from gpuevo.engine.result import Metrics, require_run_of
from gpuevo.engine.selection import linear_ranking
from gpuevo.engine.survival import acceptance_threshold, annealed_temperature
from gpuevo.engine.variation import apply_operator
from gpuevo.tables.schema import Schema
from gpuevo.trees import operators
from gpuevo.trees.fitness import accuracy_less_size, drop_small_leaves, prune, recount, tally_tree
from gpuevo.trees.genome import Genome, repair, single_leaf
from gpuevo.trees.model import Tree, decode_tree

DEEPEST = 12


class State(NamedTuple):
    """A population of trees. `fitness` is for `decode` and for you: each step works it out from the counts."""

    genomes: Genome
    fitness: jax.Array
    age: jax.Array
    signature: jax.Array


@settings.settings
class GDT(Tallying):
    """Our best search for trees. `GDT.paper()` is the published one.

    Every tree has one child a generation, by crossover or else by mutation, and competes only with that
    child. Moves are proposed on a sample and judged on all rows.

    Attributes:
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
    max_depth: int = settings.size(8, high=DEEPEST)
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

    @staticmethod
    def paper(**changes: Any) -> "GDT":
        """Return the algorithm of Jurczuk et al., with its defaults, except for any `changes` to them."""
        from gpuevo.trees.paper.algorithm import PaperGDT

        return PaperGDT(**changes)

    def init(self, key: jax.Array, data: Table) -> State:
        """Return a population of single leaves."""
        require_table(data)
        tests = jnp.tile(single_leaf(self.max_depth), (self.population, 1))
        counts = jnp.zeros((*tests.shape, data.classes), jnp.int32).at[:, 0].set(data.class_rows)
        genomes = Genome(tests, counts)
        return State(genomes, self._judge(data, genomes), jnp.int32(0), data.signature)

    def step(self, key: jax.Array, state: State, data: Table) -> tuple[State, Metrics]:
        """Run one generation."""
        mating, choosing, surviving, crossing, mutating = split(key, 5)
        parents, fitness = state.genomes, self._judge(data, state.genomes)
        mates = take(parents, (self.selection or linear_ranking)(mating, fitness, self.population))
        chance = uniform(choosing, 3, self.population)

        crossed = self._vary(self.crossover, operators.crossover, crossing, data, parents, mates)
        mutated = self._vary(
            self.mutation, functools.partial(operators.mutation, survey=chance[2, 0]), mutating, data, parents
        )
        tests = tree_where(chance[1] < self.mutation_rate, mutated, parents.tests)
        tests = tree_where(chance[0] < self.crossover_rate, crossed, tests)

        bar = acceptance_threshold(surviving, fitness, annealed_temperature(self.temperature, self.cooling, state.age))
        if data.huge and self.fitness is None:
            tests = tree_where(self._at_best(data.estimate(), tests) >= bar, tests, parents.tests)
        children, child_fitness = self._pruned(data, recount(data, tests, parents))
        return self._finish(*tree_where(child_fitness >= bar, (children, child_fitness), (parents, fitness)), state)

    def recount(self, state: State, data: Table) -> State:
        """Return `state` with its counts taken afresh from `data`."""
        require_table(data)
        expected = (self.population, 2 ** (self.max_depth + 1) - 1)
        if not isinstance(state, State) or state.genomes.tests.shape != expected:
            raise ValueError("the run to resume has another algorithm, population or max_depth")
        genomes = self._admissible(recount(data, state.genomes.tests))
        return State(genomes, self._judge(data, genomes), state.age, state.signature)

    def decode(self, state: State, schema: Schema) -> Tree:
        """Return the fittest tree."""
        require_run_of(state, schema)
        genomes, fitness, *_ = jax.device_get(state)
        best = fitness.argmax()
        return decode_tree(genomes.tests[best], genomes.counts[best], schema)

    def _judge(self, data: Table, genomes: Genome) -> jax.Array:
        tallies = jax.vmap(tally_tree, (None, 0))(data, genomes)
        if self.fitness is None:
            return accuracy_less_size(tallies, self.alpha)
        return jax.vmap(lambda tallied: custom_fitness(self.fitness, tallied))(tallies)  # type: ignore[arg-type]

    def _at_best(self, sample: Table, tests: jax.Array) -> jax.Array:
        """Return how fit each tree could be, going by the sample. Most children need no further count."""
        pruned = jax.vmap(prune, (None, 0, None, None))(sample, recount(sample, tests), self.alpha, 1)
        tallies = jax.vmap(tally_tree, (None, 0))(sample, pruned)
        return accuracy_less_size(tallies._replace(accuracy=highest_plausible(sample, tallies.accuracy)), self.alpha)

    def _admissible(self, genomes: Genome) -> Genome:
        return jax.vmap(drop_small_leaves, (0, None))(genomes, self.min_samples_leaf)

    def _pruned(self, data: Table, genomes: Genome) -> tuple[Genome, jax.Array]:
        """Return the trees, pruned, and their fitness. A user's fitness may turn the pruning down."""
        pruned = jax.vmap(prune, (None, 0, None, None))(data, genomes, self.alpha, self.min_samples_leaf)
        fitness = self._judge(data, pruned)
        if self.fitness is None:
            return pruned, fitness
        whole = self._admissible(genomes)
        whole_fitness = self._judge(data, whole)
        return tree_where(fitness >= whole_fitness, (pruned, fitness), (whole, whole_fitness))

    def _vary(self, theirs: Any, ours: Any, key: jax.Array, data: Table, *parents: Genome) -> jax.Array:
        """Return the children's tests, from the user's operator if there is one. Its trees are repaired."""

        def repaired(child: Genome, _: Genome) -> Genome:
            return child._replace(tests=repair(jnp.minimum(child.tests.astype(jnp.int32), data.tests.first[-1] - 1)))

        return apply_operator(theirs, ours, repaired, key, data, *parents).tests

    def _finish(self, genomes: Genome, fitness: jax.Array, before: State) -> tuple[State, Metrics]:
        return State(genomes, fitness, before.age + 1, before.signature), Metrics(
            fitness.max(), fitness.mean(), fitness.max()
        )

    @staticmethod
    @jax.jit
    def _tally_best(state: State, data: Table) -> Tally:
        best = take(state.genomes, state.fitness.argmax())
        counted = take(recount(data, best.tests[None]), jnp.int32(0))
        return tally_tree(data, counted, majority(data, best.counts))
