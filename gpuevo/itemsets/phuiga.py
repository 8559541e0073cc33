"""`PHUIGA`: evolution of high-utility itemsets."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gpuevo.engine import settings
from gpuevo.engine.fitness import custom_fitness
from gpuevo.engine.pytrees import take, tree_where
from gpuevo.engine.random import split, uniform
from gpuevo.engine.result import Metrics, require_run_of
from gpuevo.engine.selection import tournament
from gpuevo.engine.sizes import ceil_div, power_of_two
from gpuevo.engine.variation import apply_operator
from gpuevo.itemsets import operators
from gpuevo.itemsets.evolution.baskets import Baskets, measure_with_neighbours, require_baskets
from gpuevo.itemsets.evolution.table import ItemsetTable, empty_table, insert, note
from gpuevo.itemsets.genome import Worth, distinct_rows, members_on_host, packed, unpacked
from gpuevo.itemsets.layers import Wide
from gpuevo.itemsets.model import Finds, Itemsets, Schema

NEIGHBOURS_EACH = 16  # the room for one generation's promising neighbours, for each member of the population
ESTIMATE_SLACK = 0.002  # neighbours are scored in floats, which a GPU rounds to 11 bits
FRESH_SHARE = 0.5  # of offspring, which come from a transaction and not from parents
TABLE_WORDS = 2**24
TABLE_ROWS = 2**19


class State(NamedTuple):
    """A population, and the table.

    Attributes:
        population: `(population, items)` booleans.
        worth: What each of them measures.
        table: The itemsets found; in `PHUIGA()`, every itemset seen.
        head: The table's first row whose neighbours are yet to be explored.
        promising: The row after the last that is, or is expected to be, a find.
        found: The number of high-utility itemsets in the table.
        full: Whether the table has no room for another generation. The search then stands still.
    """

    population: jax.Array
    worth: Worth
    table: ItemsetTable
    head: jax.Array
    promising: jax.Array
    found: jax.Array
    full: jax.Array
    least: Wide
    signature: jax.Array


@settings.settings
class PHUIGA:
    """Our best evolutionary search. `PHUIGA.paper()` is the published one.

    Each generation measures itemsets that it has never seen, and with the same matmuls scores every itemset
    one item away. Neighbours that reach the threshold wait their turn in the table, and so does the best step
    up from an itemset that falls short. Offspring fill what room is left.

    Attributes:
        population: The itemsets measured in a generation.
        capacity: The rows of the table, or 0 to fit it to the data.
        crossover_rate: The chance that a child has two parents.
        mutation_rate: The chance that it is mutated.
        fitness: `(Worth) -> number`, by which parents are chosen in place of utility.
        selection: `(key, fitness, count) -> indices`.
        crossover: `(key, itemset, other, data) -> itemset`, on booleans for the items.
        mutation: `(key, itemset, data) -> itemset`.
    """

    population: int = settings.size(512, low=2)
    capacity: int = settings.size(0, low=0, high=2**26)
    crossover_rate: settings.Rate = settings.rate(0.5, high=1)
    mutation_rate: settings.Rate = settings.rate(0.5, high=1)
    fitness: Callable[[Worth], jax.Array] | None = settings.function()
    selection: Callable[..., jax.Array] | None = settings.function()
    crossover: Callable[..., jax.Array] | None = settings.function()
    mutation: Callable[..., jax.Array] | None = settings.function()

    INDIVIDUAL: ClassVar = ("population", "worth")

    @staticmethod
    def paper(**changes: Any) -> "PHUIGA":
        """Return the algorithm of Jiang et al., with its settings, except for any `changes` to them.

        `improved_start`, `flexible_order` and `re_exploration` switch its three improvements.
        """
        from gpuevo.itemsets.paper.algorithm import PaperPHUIGA

        return PaperPHUIGA(**changes)

    def init(self, key: jax.Array, data: Baskets) -> State:
        """Return an empty table, and parents that are parts of transactions."""
        require_baskets(data)
        population = jax.vmap(operators.from_a_transaction, (0, None))(split(key, self.population), data)
        words = ceil_div(data.width, 32)
        usual = max(min(TABLE_ROWS, power_of_two(TABLE_WORDS // words)), 4 * self._room(data))
        if 0 < self.capacity < self._room(data):
            raise ValueError(f"capacity must be at least {self._room(data)}, which one generation may fill")
        none, zero = jnp.zeros(self.population, jnp.int32), jnp.int32(0)
        worth, table = Worth(none.astype(jnp.float32), none, none), empty_table(self.capacity or usual, words)
        return State(population, worth, table, zero, zero, zero, jnp.bool_(False), data.least, data.signature)

    def step(self, key: jax.Array, state: State, data: Baskets) -> tuple[State, Metrics]:
        """Run one generation."""
        breeding, choosing, seeding = split(key, 3)
        places = jnp.arange(self.population)
        fresh = jax.vmap(operators.from_a_transaction, (0, None))(split(seeding, self.population), data)
        offspring = tree_where(
            uniform(choosing, self.population) < FRESH_SHARE, fresh, self._breed(breeding, state, data, tournament)
        )
        full = self._is_full(state, data)
        needed = (places >= state.table.size - state.head) & offspring.any(axis=1) & ~full
        needed &= offspring.sum(axis=1) <= data.longest
        table, _ = insert(state.table, packed(offspring), needed)

        rows = state.head + places
        waiting = (rows < table.size) & ~full
        members = unpacked(table.itemsets.at[rows].get(mode="clip"), data.width) & waiting[:, None]
        utility, support, neighbours = measure_with_neighbours(data, members)
        worth, is_find = Worth(utility.rounded(), support, members.sum(axis=1)), utility.at_least(data.least)

        sizes = worth.size[:, None] + jnp.where(members, -1, 1)
        neighbours = jnp.where(waiting[:, None] & (sizes > 0) & (sizes <= data.longest), neighbours, -jnp.inf)
        hopeful = neighbours >= data.least.rounded() * (1 - ESTIMATE_SLACK)
        uphill = ~is_find & (neighbours.max(axis=1) > worth.utility * (1 + ESTIMATE_SLACK))
        wanted = hopeful | uphill[:, None] & (jnp.arange(data.width) == neighbours.argmax(axis=1, keepdims=True))
        # An itemset whose neighbours do not all fit keeps its place in the queue.
        room = self._room(data) - self.population
        explored = waiting & (jnp.cumsum(wanted.sum(axis=1)) <= room)
        parents, items = jnp.nonzero(wanted & explored[:, None], size=room, fill_value=-1)
        flips = jnp.where(
            jnp.arange(table.itemsets.shape[1]) == items[:, None] >> 5,
            jnp.uint32(1) << (items[:, None] & 31).astype(jnp.uint32),
            0,
        )
        table, added = insert(table, packed(members)[parents] ^ flips, parents >= 0)
        expected = jnp.where((added < table.capacity) & hopeful[parents, items], added + 1, 0).max()

        better = waiting & (self._judge(worth) > self._judge(state.worth)) | waiting & (state.worth.size == 0)
        return self._finish(
            State(
                *tree_where(better, (members, worth), (state.population, state.worth)),
                table=note(table, jnp.where(explored, rows, table.capacity), utility, support),
                head=state.head + explored.sum(dtype=jnp.int32),
                promising=jnp.maximum(state.promising, expected),
                found=state.found + (is_find & explored).sum(dtype=jnp.int32),
                full=full,
                least=data.least,
                signature=state.signature,
            )
        )

    def decode(self, state: State, schema: Schema) -> Itemsets:
        """Return the high-utility itemsets in the table. Evolution never proves that they are all."""
        require_run_of(state, schema)
        words, utility, support = measured_itemsets(state)
        kept = utility >= state.least.on_host()
        lengths, items = members_on_host(words[kept])
        finds = Finds(lengths, schema.originals[items], utility[kept], support[kept])
        note = "the table is full; raise capacity, or use mine_itemsets" if state.full else "found by evolution"
        return Itemsets.of(finds, schema.transactions, False, note, int(utility.max(initial=0)))

    def standing(self, state: State) -> jax.Array:
        """Return the population's fitness, by which `Islands` chooses migrants."""
        return self._judge(state.worth)

    def united(self, islands: State) -> State:
        """Return, for `decode`, one state whose table holds what any of the `islands` has measured."""
        states = [take(islands, place) for place in jnp.arange(len(islands.head))]
        words, utility, support = map(np.concatenate, zip(*map(measured_itemsets, states), strict=True))
        kept: Any = distinct_rows(words)
        worth: Any = Wide((utility[kept] >> 32).astype(np.int32), utility[kept].astype(np.uint32))
        table = states[0].table._replace(itemsets=words[kept], utility=worth, support=support[kept])
        return states[0]._replace(table=table, head=jnp.int32(len(kept)), full=islands.full.any())

    def _room(self, data: Baskets) -> int:
        """Return the most rows that one generation adds to the table."""
        return self.population + max(min(NEIGHBOURS_EACH, data.width) * self.population, data.width)

    def _is_full(self, state: State, data: Baskets) -> jax.Array:
        return state.table.size + self._room(data) > state.table.capacity

    def _judge(self, worth: Worth) -> jax.Array:
        if self.fitness is None:
            return worth.utility
        return jax.vmap(lambda each: custom_fitness(self.fitness, each))(worth)  # type: ignore[arg-type]

    def _breed(self, key: jax.Array, state: State, data: Baskets, selection: Callable[..., jax.Array]) -> jax.Array:
        """Return a population of children: selection, crossover and mutation."""
        selecting, choosing, crossing, mutating = split(key, 4)
        chosen = (self.selection or selection)(selecting, self._judge(state.worth), 2 * self.population)
        parents, mates = state.population[chosen.reshape(2, -1)]
        chance = uniform(choosing, 2, self.population)

        def vary(operator: Any, key: jax.Array, *given: jax.Array) -> jax.Array:
            return apply_operator(
                operator,
                None,
                lambda child, _: child.astype(bool) & (jnp.arange(data.width) < data.items),
                key,
                data,
                *given,
            )

        crossed = vary(self.crossover or operators.crossover, crossing, parents, mates)
        children = tree_where(chance[0] < self.crossover_rate, crossed, parents)
        return tree_where(
            chance[1] < self.mutation_rate, vary(self.mutation or operators.mutation, mutating, children), children
        )

    def _finish(self, state: State) -> tuple[State, Metrics]:
        fitness = self._judge(state.worth)
        return state, Metrics(fitness.max(), fitness.mean(), state.found)


def measured_itemsets(state: State) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the packed itemsets of the table that have been measured, their utilities and their supports."""
    table, head = state.table, int(state.head)
    return np.asarray(table.itemsets)[:head], table.utility.on_host()[:head], np.asarray(table.support)[:head]


@jax.jit
def queue(state: State, itemsets: jax.Array) -> State:
    """Return `state` with packed `itemsets`, less any empty ones, waiting to be explored."""
    table, _ = insert(state.table, itemsets, itemsets.any(axis=1))
    return state._replace(table=table, promising=table.size)
