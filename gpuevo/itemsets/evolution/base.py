"""What `PHUIGA` and `PaperPHUIGA` share: their state, breeding, decoding, and what `Islands` asks for."""

import abc
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gpuevo.engine.fitness import custom_fitness
from gpuevo.engine.pytrees import take, tree_where
from gpuevo.engine.random import split, uniform
from gpuevo.engine.result import Metrics, require_run_of
from gpuevo.engine.settings import Rate
from gpuevo.engine.sizes import ceil_div, power_of_two
from gpuevo.engine.variation import Operator, apply_operator
from gpuevo.itemsets import operators
from gpuevo.itemsets.evolution.baskets import Baskets
from gpuevo.itemsets.evolution.table import ItemsetTable, empty_table
from gpuevo.itemsets.fitness import ItemsetMeasures, TwoWordInt
from gpuevo.itemsets.genome import PackedItemsets, merge_packed
from gpuevo.itemsets.model import Itemsets, Schema

MAX_CAPACITY = 2**26  # rows of the table, whose hash index then takes a gigabyte
TABLE_ROWS = 2**19  # the default capacity
TABLE_WORDS = 2**24  # of its itemsets: where there are many items, the default has fewer rows
MIN_TABLE_GENERATIONS = 4  # but it holds what this many generations can add


class State(NamedTuple):
    """A population, and the table of itemsets. The fields are part of the checkpoint format.

    Attributes:
        population: `(population, items)` booleans.
        worth: The utility, support and size of each.
        table: The high-utility itemsets found; in `PHUIGA()`, every itemset seen.
        head: The head of the queue: the table's first row whose neighbours are yet to be explored.
        promising: The row after the last that reaches the threshold, or is estimated to.
        found: The number of high-utility itemsets in the table.
        full: Whether the table has no room for another generation. The search then stands still.
        least: The threshold, in units of the last decimal.
        signature: The checksum of the data.
    """

    population: jax.Array
    worth: ItemsetMeasures
    table: ItemsetTable
    head: jax.Array
    promising: jax.Array
    found: jax.Array
    full: jax.Array
    least: TwoWordInt
    signature: jax.Array


def measured_itemsets(state: State) -> PackedItemsets:
    """Return the itemsets of the table that have been measured."""
    table, head = state.table, int(state.head)
    words, support = np.asarray(table.itemsets), np.asarray(table.support)
    return PackedItemsets(words[:head], table.utility.on_host()[:head], support[:head])


class ItemsetGA(abc.ABC):
    """A genetic algorithm that collects itemsets in a table. A subclass declares these attributes as its settings."""

    population: int
    capacity: int
    crossover_rate: Rate
    mutation_rate: Rate
    fitness: Callable[[ItemsetMeasures], jax.Array] | None
    selection: Callable[..., jax.Array] | None
    crossover: Callable[..., jax.Array] | None
    mutation: Callable[..., jax.Array] | None

    INDIVIDUAL: ClassVar = ("population", "worth")

    def decode(self, state: State, schema: Schema) -> Itemsets:
        """Read the high-utility itemsets out of the table.

        Args:
            state: The state of one run.
            schema: The schema that `itemsets.prepare` returned.

        Returns:
            The itemsets, best first. They are never called complete, since evolution proves nothing.
        """
        require_run_of(state, schema)
        measured = measured_itemsets(state)
        found = measured.take(measured.units >= state.least.on_host()).unpack(schema.originals)
        note = "the table is full; raise capacity, or use mine_itemsets" if state.full else "found by evolution"
        return Itemsets.of(found, schema.transactions, False, note, int(measured.units.max(initial=0)))

    def standing(self, state: State) -> jax.Array:
        """Give `Islands` the fitness by which it chooses migrants.

        Args:
            state: The state of one island.

        Returns:
            The population's fitness, `(population,)`.
        """
        return self._fitness(state.worth)

    def united(self, islands: State) -> State:
        """Merge the states of `Islands`, for `decode`.

        Args:
            islands: The islands' states, stacked along their first axis.

        Returns:
            One state, whose table holds what any island has measured.
        """
        states = [take(islands, index) for index in jnp.arange(len(islands.head))]
        words, units, support = merge_packed(*map(measured_itemsets, states))
        utility = TwoWordInt((units >> 32).astype(np.int32), units.astype(np.uint32))  # type: ignore[arg-type]
        table = states[0].table._replace(itemsets=words, utility=utility, support=support)  # type: ignore[arg-type]
        return states[0]._replace(table=table, head=jnp.int32(len(words)), full=islands.full.any())

    @abc.abstractmethod
    def _rows_per_generation(self, data: Baskets) -> int:
        """Return the most rows that one generation adds to the table."""

    def _empty_state(self, population: jax.Array, data: Baskets) -> State:
        """Return a state with an empty table, and a `population` that is not measured yet."""
        words, added_rows = ceil_div(data.width, 32), self._rows_per_generation(data)
        if 0 < self.capacity < added_rows:
            raise ValueError(f"capacity must be at least {added_rows}, which one generation may fill")
        default = max(min(TABLE_ROWS, power_of_two(TABLE_WORDS // words)), MIN_TABLE_GENERATIONS * added_rows)
        zeros, zero = jnp.zeros(self.population, jnp.int32), jnp.int32(0)
        measures = ItemsetMeasures(zeros.astype(jnp.float32), zeros, zeros)
        table = empty_table(self.capacity or default, words)
        return State(population, measures, table, zero, zero, zero, jnp.bool_(False), data.least, data.signature)

    def _is_full(self, state: State, data: Baskets) -> jax.Array:
        return state.table.size + self._rows_per_generation(data) > state.table.capacity

    def _fitness(self, measures: ItemsetMeasures) -> jax.Array:
        if (fitness := self.fitness) is None:
            return measures.utility
        return jax.vmap(lambda each: custom_fitness(fitness, each))(measures)

    def _breed(self, key: jax.Array, state: State, data: Baskets, selection: Callable[..., jax.Array]) -> jax.Array:
        """Return a population of children: selection, crossover and mutation."""
        selecting, choosing, crossing, mutating = split(key, 4)
        chosen = (self.selection or selection)(selecting, self._fitness(state.worth), 2 * self.population)
        parents, mates = state.population[chosen.reshape(2, -1)]
        crossover_draw, mutation_draw = uniform(choosing, 2, self.population)

        def without_padding(child: jax.Array, _: jax.Array) -> jax.Array:
            return child.astype(bool) & (jnp.arange(data.width) < data.items)

        def vary(operator: Operator, key: jax.Array, *parents: jax.Array) -> jax.Array:
            return apply_operator(operator, None, without_padding, key, data, *parents)

        crossed = vary(self.crossover or operators.crossover, crossing, parents, mates)
        children = tree_where(crossover_draw < self.crossover_rate, crossed, parents)
        mutated = vary(self.mutation or operators.mutation, mutating, children)
        return tree_where(mutation_draw < self.mutation_rate, mutated, children)

    def _with_metrics(self, state: State) -> tuple[State, Metrics]:
        fitness = self._fitness(state.worth)
        return state, Metrics(fitness.max(), fitness.mean(), state.found)
