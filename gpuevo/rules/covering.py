"""`Covering`: evolution of short, ordered rule lists."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from gpuevo.bitmaps.ordered import GROUP
from gpuevo.bitmaps.table import Table, require_table
from gpuevo.bitmaps.tally import Fitness, Tally, Tallying, majority, marginal_worth
from gpuevo.engine import settings
from gpuevo.engine.fitness import custom_fitness, rounded_product
from gpuevo.engine.pytrees import take, tree_where
from gpuevo.engine.random import split, uniform
from gpuevo.engine.result import Metrics, require_run_of
from gpuevo.engine.selection import linear_ranking
from gpuevo.engine.sizes import round_up
from gpuevo.engine.survival import acceptance_threshold, annealed_temperature
from gpuevo.engine.variation import apply_operator
from gpuevo.rules import operators
from gpuevo.rules.fitness import drop_idle_rules, recount, tally_list
from gpuevo.rules.genome import UNUSED, Genome, conditions, keep, length, repair
from gpuevo.rules.model import RuleList, decode_rules
from gpuevo.tables.schema import Schema

CAUTIOUS_GENERATIONS = 70
CAUTION = 16.0


class State(NamedTuple):
    """A population of lists. `fitness` is for `decode` and for you: each step works it out from the counts."""

    genomes: Genome
    fitness: jax.Array
    class_rows: jax.Array
    age: jax.Array
    signature: jax.Array


@settings.settings
class Covering(Tallying):
    """Our best search for a rule list.

    Every list has one child a generation, and competes only with that child. Most children differ in one
    rule, which local search has fitted to its place between the others. Lists start with different default
    classes, since the shortest list may be the one that describes the majority.

    Attributes:
        population: The number of lists.
        max_rules: The most rules in a list.
        rule_length: The most tests in a rule. A range with two bounds takes two.
        alpha: What a condition costs, in accuracy. Fitness is `accuracy - alpha * conditions`.
        max_conditions: The most conditions in a list, or `None` for no limit.
        min_support: The fewest rows that a rule may decide.
        crossover_rate: The chance that a child comes from crossover.
        mutation_rate: The chance that any other child is mutated.
        temperature: How much less fit, on average, a child may be and still replace its parent, in units of
            `alpha`.
        cooling: The generations over which that allowance falls to zero, before it starts again.
        fitness: `(Tally) -> number`, in place of the formula above.
        selection: `(key, fitness, count) -> indices`, which chooses the mates.
        crossover: `(key, genome, other, data) -> genome`.
        mutation: `(key, genome, data) -> genome`.
    """

    population: int = settings.size(8, low=2)
    max_rules: int = settings.size(64, high=1024)
    rule_length: int = settings.size(8, high=32)
    alpha: settings.Rate = settings.rate(0.001)
    max_conditions: Any = settings.limit()
    min_support: settings.Whole = settings.whole(1)
    crossover_rate: settings.Rate = settings.rate(0.12, high=1)
    mutation_rate: settings.Rate = settings.rate(1.0, high=1)
    temperature: settings.Rate = settings.rate(1.0)
    cooling: settings.Whole = settings.whole(1000)
    fitness: Fitness | None = settings.function()
    selection: Callable[..., jax.Array] | None = settings.function()
    crossover: Callable[..., Genome] | None = settings.function()
    mutation: Callable[..., Genome] | None = settings.function()

    def init(self, key: jax.Array, data: Table) -> State:
        """Return empty lists. Every other one has the heaviest class as its default, and the rest take turns."""
        require_table(data)
        weights = data.class_rows * data.class_weight
        places = jnp.arange(self.population)
        ranks = (places % 2) * (1 + places // 2 % jnp.maximum((weights > 0).sum() - 1, 1))
        shape = (self.population, round_up(self.max_rules, GROUP))
        genomes = Genome(
            literals=jnp.zeros((*shape, self.rule_length), jnp.int32),
            labels=jnp.full(shape, UNUSED, jnp.int32),
            default=jnp.argsort(-weights)[ranks].astype(jnp.int32),
            counts=jnp.zeros((*shape, data.classes), jnp.int32),
        )
        return State(genomes, self._judge(data, genomes), data.class_rows, jnp.int32(0), data.signature)

    def step(self, key: jax.Array, state: State, data: Table) -> tuple[State, Metrics]:
        """Run one generation."""
        mating, choosing, surviving, crossing, mutating = split(key, 5)
        parents, fitness = state.genomes, self._judge(data, state.genomes)
        mates = take(parents, (self.selection or linear_ranking)(mating, fitness, self.population))
        chance = uniform(choosing, 3, self.population)

        crossed = self._vary(self.crossover, operators.crossover, crossing, data, parents, mates)
        mutated = self._vary(
            self.mutation, functools.partial(self._mutate, chance[2, 0], state.age), mutating, data, parents
        )
        children = tree_where(chance[1] < self.mutation_rate, mutated, parents)
        children = tree_where(chance[0] < self.crossover_rate, crossed, children)
        children = jax.vmap(lambda child: drop_idle_rules(recount(data, child)))(children)
        child_fitness = self._judge(data, children)

        bar = acceptance_threshold(
            surviving, fitness, annealed_temperature(self.temperature * self.alpha, self.cooling, state.age)
        )
        taken = (child_fitness >= bar) & ~jax.vmap(self._breaking, (None, 0))(data, children).any(axis=1)
        genomes, fitness = tree_where(taken, (children, child_fitness), (parents, fitness))
        metrics = Metrics(fitness.max(), fitness.mean(), fitness.max())
        return State(genomes, fitness, data.class_rows, state.age + 1, state.signature), metrics

    def recount(self, state: State, data: Table) -> State:
        """Return `state` with its counts taken afresh from `data`, less the rules that now break a limit."""
        require_table(data)
        if not isinstance(state, State) or state.genomes.literals.shape != (
            self.population,
            round_up(self.max_rules, GROUP),
            self.rule_length,
        ):
            raise ValueError("the run to resume has another algorithm, population, max_rules or rule_length")

        def afresh(genome: Genome) -> Genome:
            genome = recount(data, genome)
            return drop_idle_rules(recount(data, keep(genome, ~self._breaking(data, genome))))

        genomes = jax.vmap(afresh)(state.genomes)
        return State(genomes, self._judge(data, genomes), data.class_rows, state.age, state.signature)

    def decode(self, state: State, schema: Schema) -> RuleList:
        """Return the fittest list."""
        require_run_of(state, schema)
        genomes, fitness, class_rows, *_ = jax.device_get(state)
        literals, labels, default, counts = take(genomes, fitness.argmax())
        return decode_rules(literals, labels, counts, default, class_rows - counts.sum(axis=0), schema)

    def _fitness(self, tallied: Tally) -> jax.Array:
        if self.fitness is None:
            return tallied.accuracy - rounded_product(tallied.size, self.alpha)
        return custom_fitness(self.fitness, tallied)

    def _judge(self, data: Table, genomes: Genome) -> jax.Array:
        return jax.vmap(lambda genome: self._fitness(tally_list(data, genome)))(genomes)

    def _breaking(self, data: Table, genome: Genome) -> jax.Array:
        """Return which rules decide too few rows, or lie beyond the most rules or conditions."""
        places = jnp.arange(len(genome.labels))
        so_far = jnp.where(places <= places[:, None], conditions(data, genome.literals), 0).sum(axis=1)
        beyond = (so_far > self.max_conditions) | (places >= self.max_rules)
        return (places < length(genome)) & (beyond | (genome.counts.sum(axis=1) < self.min_support))

    def _mutate(self, survey: jax.Array, age: jax.Array, key: jax.Array, genome: Genome, data: Table) -> Genome:
        class_weight, price = data.class_weight / data.total_weight, self.alpha
        if self.fitness is not None:
            class_weight, price = marginal_worth(data, self._fitness, tally_list(data, genome))
        # A list with a rare default would jump at any broad rule for the majority, and never find the pure ones.
        young = (age < CAUTIOUS_GENERATIONS) & (genome.default != majority(data, data.class_rows))
        return operators.mutation(
            key,
            genome,
            data,
            survey=survey,
            class_weight=class_weight,
            price=price,
            caution=jnp.where(young, CAUTION, 1.0),
            max_conditions=self.max_conditions,
            min_support=self.min_support,
        )

    def _vary(self, theirs: Any, ours: Any, key: jax.Array, data: Table, *parents: Genome) -> Genome:
        return apply_operator(
            theirs, ours, lambda child, parent: repair(data, child._replace(counts=parent.counts)), key, data, *parents
        )

    @staticmethod
    @jax.jit
    def _tally_best(state: State, data: Table) -> Tally:
        return tally_list(data, recount(data, take(state.genomes, state.fitness.argmax())))
