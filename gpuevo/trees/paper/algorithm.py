"""`GDT.paper()`: the algorithm of Jurczuk, Czajkowski and Kretowski (2016), sections 3 and 4."""

import jax
import jax.numpy as jnp

from gpuevo.bitmaps.table import Table, require_table
from gpuevo.engine import settings
from gpuevo.engine.pytrees import take, tree_where
from gpuevo.engine.random import randint, split, uniform
from gpuevo.engine.result import Metrics
from gpuevo.engine.selection import linear_ranking
from gpuevo.engine.survival import keep_elite
from gpuevo.trees.fitness import recount
from gpuevo.trees.gdt import GDT, State
from gpuevo.trees.genome import Genome
from gpuevo.trees.paper import operators


@settings.settings
class PaperGDT(GDT):
    """A generational search with linear ranking and one elite. It has no use for a temperature."""

    crossover_rate: settings.Rate = settings.rate(0.2, high=1)
    mutation_rate: settings.Rate = settings.rate(0.8, high=1)
    temperature: settings.Rate = settings.rate(0, high=0)

    def init(self, key: jax.Array, data: Table) -> State:
        """Return trees grown from dipoles on subsamples, then pruned by their fitness on all rows."""
        require_table(data)
        keys = jax.random.split(key, self.population)
        tests = jax.vmap(lambda key: operators.grow(key, data, self.max_depth))(keys)
        return State(*self._pruned(data, recount(data, tests)), jnp.int32(0), data.signature)

    def step(self, key: jax.Array, state: State, data: Table) -> tuple[State, Metrics]:
        """Run one generation, in the order of Listing 1: select, mutate, count, cross, count."""
        selecting, choosing, mutating, crossing = split(key, 4)
        fitness = self._judge(data, state.genomes)
        parents = take(state.genomes, (self.selection or linear_ranking)(selecting, fitness, self.population))
        chance = uniform(choosing, 3, self.population)

        mutated = self._vary(self.mutation, operators.mutation, mutating, data, parents)
        mutants = recount(data, tree_where(chance[0] < self.mutation_rate, mutated, parents.tests), parents)

        # Selection leaves the trees in random order, so neighbours are random pairs.
        places = jnp.arange(self.population)
        partners = jnp.minimum(places ^ 1, self.population - 1)
        crosses = (chance[1, places // 2] < self.crossover_rate) & (partners != places)
        crossed = self._cross(crossing, data, mutants, partners, chance[2])
        children = self._admissible(recount(data, tree_where(crosses, crossed, mutants.tests), mutants))

        genomes = keep_elite(state.genomes, fitness, children)
        return self._finish(genomes, self._judge(data, genomes), state)

    def _cross(
        self, key: jax.Array, data: Table, genomes: Genome, partners: jax.Array, uniforms: jax.Array
    ) -> jax.Array:
        if self.crossover is not None:
            return self._vary(self.crossover, None, key, data, genomes, take(genomes, partners))
        pairs = take(genomes, jnp.stack([jnp.arange(0, self.population, 2), partners[::2]], axis=1))
        variants = randint(uniforms[::2], len(operators.CROSSOVERS))
        keys = split(key, len(variants))
        children = jax.vmap(operators.crossover, (0, 0, None, 0))(keys, pairs, data, variants).tests
        return children.reshape(2 * len(variants), -1)[: self.population]
