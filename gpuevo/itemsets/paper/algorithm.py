"""`PHUIGA.paper()`: the algorithm of Jiang et al. (2024), section 4, with no host in the loop."""

import jax
import jax.numpy as jnp

from gpuevo.engine import settings
from gpuevo.engine.pytrees import take, tree_where
from gpuevo.engine.random import split
from gpuevo.engine.result import Metrics
from gpuevo.engine.selection import roulette
from gpuevo.itemsets import operators
from gpuevo.itemsets.evolution.baskets import Baskets, measure
from gpuevo.itemsets.evolution.table import contains, insert, note
from gpuevo.itemsets.genome import Worth, packed
from gpuevo.itemsets.phuiga import PHUIGA, State


@settings.settings
class PaperPHUIGA(PHUIGA):
    """Roulette selection, and survival of the best different itemsets among parents and children."""

    population: int = settings.size(100, low=2)
    improved_start: bool = settings.switch(True)
    flexible_order: bool = settings.switch(True)
    re_exploration: bool = settings.switch(True)

    def init(self, key: jax.Array, data: Baskets) -> State:
        """Return the first population, checked and measured."""
        starting, checking = split(key, 2)
        start = operators.improved_start if self.improved_start else operators.plain_start
        state = PHUIGA.init(self, key, data)
        population = jax.vmap(start, (0, None))(split(starting, self.population), data)
        state, population, worth = self._evaluate(checking, state, population, data)
        return state._replace(population=population, worth=worth)

    def step(self, key: jax.Array, state: State, data: Baskets) -> tuple[State, Metrics]:
        """Run one generation, in the order of section 4.1."""
        breeding, exploring, checking = split(key, 3)
        children = self._breed(breeding, state, data, roulette)
        if self.re_exploration:
            moved = jax.vmap(operators.re_explore, (0, 0, None))(split(exploring, self.population), children, data)
            children = tree_where(contains(state.table, packed(children)), moved & (data.support > 0), children)
        state, children, worth = self._evaluate(checking, state, children, data)

        pool = jax.tree.map(lambda *both: jnp.concatenate(both), (state.population, state.worth), (children, worth))
        words = packed(pool[0])
        repeated = ((words[:, None] == words).all(axis=2) & jnp.tri(len(words), k=-1, dtype=bool)).any(axis=1)
        elite = take(pool, jnp.lexsort((-self._judge(pool[1]), repeated))[: self.population])
        population, worth = tree_where(state.full, (state.population, state.worth), elite)
        return self._finish(state._replace(population=population, worth=worth))

    def _room(self, data: Baskets) -> int:
        return self.population

    def _evaluate(
        self, key: jax.Array, state: State, itemsets: jax.Array, data: Baskets
    ) -> tuple[State, jax.Array, Worth]:
        """Check `itemsets` by FPEVC, measure them, and put the high-utility ones in the table."""
        itemsets = jax.vmap(lambda key, itemset: operators.fpevc(key, itemset, data, self.flexible_order))(
            split(key, self.population), itemsets
        )
        utility, support = measure(data, itemsets)
        full = self._is_full(state, data)
        table, rows = insert(state.table, packed(itemsets), utility.at_least(data.least) & ~full)
        state = state._replace(
            table=note(table, rows, utility, support), head=table.size, found=table.size, full=full, least=data.least
        )
        return state, itemsets, Worth(utility.rounded(), support, itemsets.sum(axis=1))
