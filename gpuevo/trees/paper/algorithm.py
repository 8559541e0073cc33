"""`GDT.paper()`: the algorithm of Jurczuk, Czajkowski and Kretowski (2016), sections 3 and 4."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from gpuevo.bitmaps.table import Table, require_table
from gpuevo.bitmaps.tally import Fitness
from gpuevo.engine import settings
from gpuevo.engine.pytrees import take, tree_where
from gpuevo.engine.random import randint, split, uniform
from gpuevo.engine.result import Metrics
from gpuevo.engine.selection import linear_ranking
from gpuevo.engine.survival import keep_elite
from gpuevo.trees.base import MAX_DEPTH, State, TreeSearch
from gpuevo.trees.fitness import recount
from gpuevo.trees.genome import Genome
from gpuevo.trees.paper import operators


@settings.settings
class PaperGDT(TreeSearch):
    """A generational search with linear ranking and one elite. The settings mean what those of `GDT` do."""

    population: int = settings.size(64, low=2)
    max_depth: int = settings.size(8, high=MAX_DEPTH)
    alpha: settings.Rate = settings.rate(0.001)
    min_samples_leaf: settings.Whole = settings.whole(1)
    crossover_rate: settings.Rate = settings.rate(0.2, high=1)
    mutation_rate: settings.Rate = settings.rate(0.8, high=1)
    fitness: Fitness | None = settings.function()
    selection: Callable[..., jax.Array] | None = settings.function()
    crossover: Callable[..., Genome] | None = settings.function()
    mutation: Callable[..., Genome] | None = settings.function()

    CHECKPOINT_NAME: ClassVar = "PaperGDT"
    IGNORED: ClassVar = {"temperature": 0, "cooling": 125}

    @staticmethod
    def paper(**changes: Any) -> "PaperGDT":
        """Return what `GDT.paper` does."""
        return PaperGDT(**changes)

    def init(self, key: jax.Array, data: Table) -> State:
        """Return trees grown from dipoles on subsamples, then pruned by their fitness on all rows."""
        require_table(data)
        keys = jax.random.split(key, self.population)
        tests = jax.vmap(lambda key: operators.grow(key, data, self.max_depth))(keys)
        return State(*self._pruned(data, recount(data, tests)), jnp.int32(0), data.signature)

    def step(self, key: jax.Array, state: State, data: Table) -> tuple[State, Metrics]:
        """Run one generation, in the order of Listing 1: select, mutate, count, cross, count."""
        selecting, choosing, mutating, crossing = split(key, 4)
        fitness = self._fitness(data, state.genomes)
        parents = take(state.genomes, (self.selection or linear_ranking)(selecting, fitness, self.population))
        mutation_draws, crossover_draws, variant_draws = uniform(choosing, 3, self.population)

        mutated = self._apply(self.mutation, operators.mutation, mutating, data, parents)
        mutants = recount(data, tree_where(mutation_draws < self.mutation_rate, mutated, parents.tests), parents)

        # Selection leaves the trees in random order, so neighbours are random pairs.
        indices = jnp.arange(self.population)
        partners = jnp.minimum(indices ^ 1, self.population - 1)
        crosses = (crossover_draws[indices // 2] < self.crossover_rate) & (partners != indices)
        crossed = self._cross(crossing, data, mutants, partners, variant_draws)
        children = self._admissible(recount(data, tree_where(crosses, crossed, mutants.tests), mutants))

        genomes = keep_elite(state.genomes, fitness, children)
        return self._finish(genomes, self._fitness(data, genomes), state)

    def _cross(
        self, key: jax.Array, data: Table, genomes: Genome, partners: jax.Array, uniforms: jax.Array
    ) -> jax.Array:
        if self.crossover is not None:
            return self._apply(self.crossover, None, key, data, genomes, take(genomes, partners))
        pairs = take(genomes, jnp.stack([jnp.arange(0, self.population, 2), partners[::2]], axis=1))
        variants = randint(uniforms[::2], len(operators.CROSSOVERS))
        keys = split(key, len(variants))
        children = jax.vmap(operators.crossover, (0, 0, None, 0))(keys, pairs, data, variants).tests
        return children.reshape(2 * len(variants), -1)[: self.population]
