"""`PatternGP`: evolution of patterns that come before an event."""

import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gpuevo.bitmaps.packing import pack, popcount
from gpuevo.engine import settings
from gpuevo.engine.fitness import custom_fitness
from gpuevo.engine.pytrees import take, tree_where
from gpuevo.engine.random import randint, split, uniform
from gpuevo.engine.result import Metrics, require_run_of
from gpuevo.engine.selection import linear_ranking
from gpuevo.engine.sharding import on_mesh
from gpuevo.engine.sizes import ceil_div
from gpuevo.engine.variation import apply_operator
from gpuevo.patterns import local_search, operators
from gpuevo.patterns.device import typed
from gpuevo.patterns.device.series import Series, require_series
from gpuevo.patterns.evidence import Evidence, Fitness, cautious_edge
from gpuevo.patterns.genome import Genome, decode_pattern, empty, repair
from gpuevo.patterns.language import Expression
from gpuevo.patterns.model import Finding, Patterns
from gpuevo.patterns.schema import Schema
from gpuevo.patterns.statistics import Score

DECODED = 5
FITNESS_BITS = 17
OVERLAP = 0.5  # of the rarer pattern's matches, beyond which two patterns are of one niche
NICHES = 6  # no niche keeps more of the population than one part in so many
FOLLOWING = 0.25  # the chance that a child is bred from the best of its parent's niche
STALE = 25  # generations without a gain, after which a pattern that leads no good niche starts afresh
LEADERS = 8  # one part in so many of the population may lead a niche for as long as it likes


class State(NamedTuple):
    """A population of patterns. `fitness` is for `decode` and for you: each step works it out from the evidence.

    Attributes:
        sketches: Which sampled rows each pattern matches, 32 to a word.
        waited: The generations since each last gained.
        evaluations: The exact passes of one pattern over all rows so far.
        contents: The checksum of the rows that the evidence came from.
    """

    genomes: Any
    evidence: Evidence
    fitness: jax.Array
    sketches: jax.Array
    waited: jax.Array
    evaluations: jax.Array
    contents: jax.Array
    signature: jax.Array


@settings.settings
class PatternGP:
    """Our best search for patterns, on the typed evaluator. `PatternGP.paper()` is the published one.

    Every pattern has one child a generation, and gives way to it only if all rows show it to be as fit. A quarter
    of the children gain a condition that was chosen on a sample, and an eighth have their constants tuned there.
    Patterns that match the same rows share a niche of bounded size, so the population holds several findings.

    Attributes:
        population: The number of patterns.
        max_conditions: The most comparisons in a pattern.
        alpha: What a node costs, in standard errors of the pattern's edge.
        min_matches: The fewest rows that a pattern must match.
        crossover_rate: The chance that a child comes from crossover.
        mutation_rate: The chance that any other child is mutated.
        tuning: Whether constants are tuned by gradient, as well as by random steps.
        fitness: `(Evidence) -> number`, in place of the cautious edge.
        selection: `(key, fitness, count) -> indices`, which chooses the mates.
        crossover: `(key, genome, other, data) -> genome`.
        mutation: `(key, genome, data) -> genome`. A pattern that starts afresh still gets its first condition from us.
    """

    population: int = settings.size(64, low=2)
    max_conditions: int = settings.size(4, high=16)
    alpha: settings.Rate = settings.rate(0.1)
    min_matches: settings.Whole = settings.whole(100)
    crossover_rate: settings.Rate = settings.rate(0.15, high=1)
    mutation_rate: settings.Rate = settings.rate(1.0, high=1)
    tuning: bool = settings.switch(True)
    fitness: Fitness | None = settings.function()
    selection: Callable[..., jax.Array] | None = settings.function()
    crossover: Callable[..., Any] | None = settings.function()
    mutation: Callable[..., Any] | None = settings.function()

    INDIVIDUAL: ClassVar = ("genomes", "evidence", "fitness", "sketches", "waited")

    @staticmethod
    def paper(**changes: Any) -> "PatternGP":
        """Return the algorithm of Ha and Moon, with its settings, except for any `changes` to them."""
        from gpuevo.patterns.paper.algorithm import PaperPatternGP

        return PaperPatternGP(**changes)

    def init(self, key: jax.Array, data: Series) -> State:
        """Return empty patterns, which match nothing."""
        require_series(data)
        genomes = jax.vmap(lambda _: empty(self.max_conditions))(jnp.arange(self.population))
        none, zero = jnp.zeros(self.population, jnp.int32), jnp.zeros(self.population, jnp.float32)
        evidence = Evidence(none, zero, zero, zero + data.deviation, zero, none, zero + data.deviation, none)
        sketches = jnp.zeros((self.population, len(data.sample.outcome) // 32), jnp.uint32)
        return State(
            genomes, evidence, self._judge(evidence, data), sketches, none, jnp.int32(0), data.contents, data.signature
        )

    def step(self, key: jax.Array, state: State, data: Series) -> tuple[State, Metrics]:
        """Run one generation."""
        mating, choosing, crossing, mutating, growing = split(key, 5)
        fitness, places = self._judge(state.evidence, data), jnp.arange(self.population)
        chance = uniform(choosing, 3, self.population)
        leader, afresh = self._niches(state, fitness)
        parents = take(state.genomes, jnp.where(chance[0] < FOLLOWING, leader, places))
        parents = parents._replace(column=tree_where(afresh, empty(self.max_conditions).column[None], parents.column))
        mates = take(state.genomes, (self.selection or linear_ranking)(mating, fitness, self.population))

        crossed = self._vary(self.crossover, operators.crossover, crossing, data, parents, mates)
        ours = self._vary(None, operators.mutation, mutating, data, parents)
        mutated = ours if self.mutation is None else self._vary(self.mutation, None, mutating, data, parents)
        children = tree_where(chance[1] < self.mutation_rate, mutated, parents)
        children = tree_where(afresh, ours, tree_where(chance[2] < self.crossover_rate, crossed, children))

        children = self._fitted(growing, data, parents, children, chance[1] < self.mutation_rate)

        evidence, sketches = self._measure(data, children)
        child_fitness = self._judge(evidence, data)
        taken = afresh | (child_fitness >= fitness)
        kept = tree_where(
            taken,
            (children, evidence, child_fitness, sketches),
            (state.genomes, state.evidence, fitness, state.sketches),
        )
        waited = jnp.where(afresh | (child_fitness > fitness), 0, state.waited + 1)
        return self._finish(State(*kept, waited, state.evaluations + self.population, data.contents, state.signature))

    def recount(self, state: State, data: Series) -> State:
        """Return `state` with its evidence taken afresh, unless it came from these very rows."""
        require_series(data)
        expected = jax.eval_shape(self.init, jax.random.key(0), data)
        if not isinstance(state, State) or jax.tree.map(jnp.shape, state.genomes) != jax.tree.map(
            jnp.shape, expected.genomes
        ):
            raise ValueError("the run to resume has another algorithm, population or max_conditions")
        evidence, sketches = self._measure(data, state.genomes)
        # Another program may round the same sums differently, and a resumed run must equal an unbroken one.
        evidence = tree_where(state.contents == data.contents, state.evidence, evidence)
        return state._replace(
            evidence=evidence, fitness=self._judge(evidence, data), sketches=sketches, contents=data.contents
        )

    def score(self, state: State, data: Series) -> jax.Array:
        """Return the fittest pattern's edge on `data`: its matches' mean outcome less all rows'. NaN with no match."""
        require_series(data)
        require_run_of(state, data)
        with on_mesh(data.mesh):
            evidence = self._measure(data, take(state.genomes, state.fitness.argmax()[None]))[0]
            return jnp.where(evidence.matches[0] > 0, evidence.edge[0], jnp.nan)

    def decode(self, state: State, schema: Schema) -> Patterns:
        """Return up to five of the fittest patterns, each of which matches mostly rows that no fitter one does."""
        findings: list[Finding] = []
        covered = np.uint32(0)
        for pattern, evidence, sketch in self.ranked(state, schema):
            if (
                len(findings) < DECODED
                and np.bitwise_count(sketch & covered).sum() <= OVERLAP * np.bitwise_count(sketch).sum()
            ):
                mean, edge, error = (schema.question.sign * float(each) for each in evidence[1:4])
                score = Score(
                    int(evidence.rows), int(evidence.matches), mean, mean - edge, edge / abs(error), *[math.nan] * 2
                )
                findings.append(Finding(pattern, schema.question, score, score))
                covered = covered | sketch
        return Patterns(tuple(findings), schema.question)

    def ranked(self, state: State, schema: Schema) -> list[tuple[Expression, Evidence, Any]]:
        """Return every different pattern with enough matches, the fittest first, with its evidence and sketch."""
        require_run_of(state, schema)
        genomes, evidence, fitness, sketches, *_ = jax.device_get(state)
        different: dict[Expression, tuple[Expression, Evidence, Any]] = {}
        for place in np.argsort(-fitness, kind="stable"):
            if evidence.matches[place] >= np.min(self.min_matches):
                pattern = self._pattern(take(genomes, place), schema)
                different.setdefault(pattern, (pattern, take(evidence, place), sketches[place]))
        return list(different.values())

    def _pattern(self, genome: Any, schema: Schema) -> Expression:
        return decode_pattern(genome, schema)

    def _measure(self, data: Series, genomes: Any) -> tuple[Evidence, jax.Array]:
        return typed.evaluate(data, genomes), pack(jax.vmap(typed.on_sample, (None, 0))(data, genomes))

    def _own_fitness(self, evidence: Evidence, data: Series) -> jax.Array:
        return cautious_edge(evidence, self.alpha, self.min_matches)

    def _fitness(self, data: Series) -> Fitness:
        if (theirs := self.fitness) is None:
            return lambda evidence: self._own_fitness(evidence, data)
        # A user's function need not know of `min_matches`, or of the mean of no rows.
        return lambda evidence: jnp.where(
            evidence.matches >= self.min_matches, custom_fitness(theirs, evidence), -jnp.inf
        )

    def _judge(self, evidence: Evidence, data: Series) -> jax.Array:
        # Rounded, so that patterns with the same matches tie in every compiled program, under `vmap` too.
        fitness = jax.vmap(self._fitness(data))(lax.optimization_barrier(evidence))
        return lax.reduce_precision(fitness, exponent_bits=8, mantissa_bits=FITNESS_BITS)

    def _fitted(self, key: jax.Array, data: Series, parents: Genome, children: Genome, mutates: jax.Array) -> Genome:
        """Return `children`, some grown from their parents and some tuned. That is dear, so their number is fixed."""
        choosing, growing = split(key, 2)
        turns = (jnp.arange(self.population) + randint(uniform(choosing), self.population)) % self.population
        if self.mutation is None:
            chosen = turns[: ceil_div(self.population, 4)]
            grow = functools.partial(local_search.grow, data=data, fitness=self._fitness(data))
            grown = jax.vmap(grow)(split(growing, len(chosen)), take(parents, chosen))
            children = _placed(children, chosen, tree_where(mutates[chosen], grown, take(children, chosen)))
        if self.tuning:
            tune = functools.partial(local_search.tune, data=data, fitness=self._fitness(data))
            children = _placed(children, turns[1::8], jax.vmap(tune)(take(children, turns[1::8])))
        return jax.vmap(repair, (0, None))(children, data)

    def _niches(self, state: State, fitness: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Return the fittest pattern of each one's niche, and whether it is to start afresh."""
        places = jnp.arange(self.population)
        shared = popcount(state.sketches[:, None] & state.sketches).sum(axis=2)
        sizes = jnp.diagonal(shared)
        alike = (shared > OVERLAP * jnp.maximum(sizes, sizes[:, None])) | (places == places[:, None])
        fitter = (fitness > fitness[:, None]) | (fitness == fitness[:, None]) & (places < places[:, None])
        ahead = (alike & fitter).sum(axis=1)
        safe = (ahead == 0) & ((fitter & (ahead == 0)).sum(axis=1) < ceil_div(self.population, LEADERS))
        afresh = (
            (ahead >= ceil_div(self.population, NICHES)) | ~safe & (state.waited >= STALE) | (state.evidence.size == 0)
        )
        return jnp.where(alike, fitter.sum(axis=1), self.population).argmin(axis=1), afresh

    def _vary(self, theirs: Any, ours: Any, key: jax.Array, data: Series, *parents: Any) -> Any:
        return apply_operator(theirs, ours, lambda child, _: repair(child, data), key, data, *parents)

    def _finish(self, state: State) -> tuple[State, Metrics]:
        best = state.fitness.max()
        return state, Metrics(best, state.fitness.mean(where=jnp.isfinite(state.fitness)), best)


def _placed(population: Any, places: jax.Array, newcomers: Any) -> Any:
    return jax.tree.map(lambda old, new: old.at[places].set(new), population, newcomers)
