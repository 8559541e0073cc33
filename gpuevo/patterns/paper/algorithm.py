"""`PatternGP.paper()`: the steady-state genetic programming of Ha and Moon (2015), section 4."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from gpuevo.bitmaps.packing import pack
from gpuevo.engine import settings
from gpuevo.engine.pytrees import take, tree_where
from gpuevo.engine.random import split, uniform
from gpuevo.engine.result import Metrics
from gpuevo.engine.selection import tournament
from gpuevo.engine.variation import require_like
from gpuevo.patterns.device.series import Series, require_series
from gpuevo.patterns.evidence import Evidence, attractiveness
from gpuevo.patterns.language import Expression
from gpuevo.patterns.paper import operators, stack
from gpuevo.patterns.paper.postfix import Program, decode_program, is_well_formed
from gpuevo.patterns.pattern_gp import PatternGP, State
from gpuevo.patterns.schema import Schema


@settings.settings
class PaperPatternGP(PatternGP):
    """One child a generation, of two parents chosen by tournament. After local search, it replaces the worst.

    `tuning` switches the local search. Size is free and units are ignored, as in the paper, unless `alpha` is set:
    here it is what a node costs in mean outcome.
    """

    population: int = settings.size(500, low=2)
    alpha: settings.Rate = settings.rate(0.0)
    crossover_rate: settings.Rate = settings.rate(0.9, high=1)
    mutation_rate: settings.Rate = settings.rate(0.3, high=1)

    def init(self, key: jax.Array, data: Series) -> State:
        """Return random trees of depth 3, evaluated."""
        require_series(data)
        programs = jax.vmap(lambda drawn: operators.random_tree(drawn, True, data))(uniform(key, self.population))
        evidence, sketches = self._measure(data, programs)
        waited, evaluations = jnp.zeros(self.population, jnp.int32), jnp.int32(self.population)
        fitness = self._judge(evidence, data)
        return State(programs, evidence, fitness, sketches, waited, evaluations, data.contents, data.signature)

    def step(self, key: jax.Array, state: State, data: Series) -> tuple[State, Metrics]:
        """Run one generation."""
        selecting, choosing, crossing, mutating = split(key, 4)
        fitness, chance = self._judge(state.evidence, data), uniform(choosing, 2)
        parent, mate = (take(state.genomes, place) for place in (self.selection or tournament)(selecting, fitness, 2))

        def vary(theirs: Any, ours: Any, key: jax.Array, *parents: Program) -> Program:
            if theirs is None:
                return ours(key, *parents, data)
            child = require_like(theirs(key, *parents, data), parents[0])
            child = jax.tree.map(lambda made, like: made.astype(like.dtype), child, parents[0])
            highest = {"column": data.columns - 1, "view": data.views - 1, "lag": data.max_lag}
            child = child._replace(**{name: jnp.clip(getattr(child, name), 0, top) for name, top in highest.items()})
            return tree_where(is_well_formed(child) & jnp.isfinite(child.constant).all(), child, parents[0])

        crossed = vary(self.crossover, operators.crossover, crossing, parent, mate)
        child = tree_where(chance[0] < self.crossover_rate, crossed, parent)
        mutated = vary(self.mutation, operators.mutation, mutating, child)
        child = tree_where(chance[1] < self.mutation_rate, mutated, child)

        evaluate = functools.partial(stack.evaluate, data)
        if self.tuning:
            child, evidence, count = operators.local_search(child, data, evaluate, self._fitness(data))
        else:
            evidence, count = evaluate(child), jnp.int32(1)
        (judged,) = self._judge(jax.tree.map(lambda figure: figure[None], evidence), data)
        newcomer = child, evidence, judged, pack(stack.on_sample(data, child))
        population = state.genomes, state.evidence, fitness, state.sketches
        kept: tuple[Any, Any, Any, Any] = jax.tree.map(
            lambda old, new: old.at[fitness.argmin()].set(new), population, newcomer
        )
        return self._finish(State(*kept, state.waited, state.evaluations + count, data.contents, state.signature))

    def _pattern(self, genome: Program, schema: Schema) -> Expression:
        return decode_program(genome, schema)

    def _measure(self, data: Series, genomes: Program) -> tuple[Evidence, jax.Array]:
        return lax.map(lambda program: (stack.evaluate(data, program), pack(stack.on_sample(data, program))), genomes)

    def _own_fitness(self, evidence: Evidence, data: Series) -> jax.Array:
        return attractiveness(evidence, self.min_matches, data.worst) - self.alpha * evidence.size
