"""Variation of typed patterns. Each operator works on one genome, and keeps each condition within one unit."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from gpuevo.engine.pytrees import take, tree_where
from gpuevo.engine.random import categorical, expand_uniform, log_uniform_step, randint, uniforms
from gpuevo.patterns.device.series import Series
from gpuevo.patterns.genome import ABSENT, Genome, fraction
from gpuevo.patterns.language import WINDOWS

GLANCE = 256  # sampled rows from which a condition's range is judged
DIGITS = 20  # a constant is rounded to a power of ten that is at most its condition's spread over this
UNITS = (10.0 ** np.arange(-30, 31)).astype(np.float32)

# Which of a, b, c and d a new condition has, and how often: a; a - b; a / c; (a - b) / c; (a - b) / (c - d).
FORMS = np.array([[1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 1, 0], [1, 1, 1, 1]], bool)
FORM_CHANCES = np.array([0.34, 0.14, 0.36, 0.1, 0.06], np.float32)
KIND_CHANCES = np.array([0.55, 0.15, 0.15, 0.15], np.float32)  # of `WINDOWS`
MOVES = {"nudge": 0.28, "retime": 0.2, "redraw": 0.2, "drop": 0.1, "add": 0.1, "replace": 0.08, "widen": 0.04}


def _view(kind: jax.Array | int, window: jax.Array, data: Series) -> jax.Array:
    lengths = data.views // len(WINDOWS)
    return (1 + kind * lengths + randint(window, lengths)) * (lengths > 0)


def random_terms(uniform: jax.Array, column: jax.Array, alone: jax.Array, data: Series) -> tuple[jax.Array, ...]:
    """Return the columns, views and lags of four terms of `column`'s unit. Most are of `column` itself."""
    drawn = expand_uniform(uniform, 24).reshape(6, 4)
    alike = jax.vmap(categorical, (0, None))(drawn[0], data.units == data.units[column])
    columns = jnp.where((drawn[1] < 0.75) | (np.arange(4) == 0), column, alike)
    # Beside others, the first term is most often today's value, and the rest are what it is measured against.
    today = jnp.where(np.arange(4) == 0, jnp.where(alone, 0.2, 0.6), jnp.where(columns == column, 0.04, 0.4))
    shape = (drawn[2] - today) / (1 - today)
    kinds = (drawn[3][:, None] > KIND_CHANCES.cumsum()[:-1]).sum(axis=1)
    views = jnp.where(shape > 0.48, _view(kinds, drawn[4], data), 0)
    lagged = (shape > 0) & ((shape < 0.55) | (views == 0))
    return columns, views, jnp.where(lagged, jnp.minimum(log_uniform_step(drawn[5], data.max_lag), data.max_lag), 0)  # type: ignore[arg-type]


def random_condition(uniform: jax.Array, data: Series) -> Genome:
    """Return the terms of a new condition, as a genome with no axis of conditions. Its constant is yet to be set."""
    drawn = expand_uniform(uniform, 6)
    present = jnp.asarray(FORMS)[categorical(drawn[0], jnp.asarray(FORM_CHANCES))]
    column, view, lag = random_terms(drawn[1], randint(drawn[2], data.columns), present.sum() == 1, data)
    # A difference below the line is most often a window's range.
    ranged = present[3] & (drawn[3] < 0.6) & (np.arange(4) >= 2)
    view = jnp.where(ranged, _view(np.array([0, 0, 3, 2]), drawn[4], data), view)  # type: ignore[arg-type]
    lag = jnp.where(ranged, 0, lag)
    return Genome(jnp.where(present, column, ABSENT), view, lag, drawn[5] < 0.5, jnp.float32(0), jnp.int32(0))


def _fraction(condition: Genome, data: Series, rows: int | None) -> tuple[jax.Array, jax.Array]:
    features = jnp.maximum(condition.column, 0) * data.views + condition.view
    terms = [data.sample.term(features[term], condition.lag[term], rows) for term in range(4)]
    return fraction(condition.column != ABSENT, terms)


def sampled_values(condition: Genome, data: Series, rows: int | None = None) -> jax.Array:
    """Return the left side of one condition on the sample, or on its first `rows`; NaN where it has no value."""
    numerator, denominator = _fraction(condition, data, rows)
    return jnp.where(jnp.isfinite(values := numerator / denominator), values, jnp.nan)


def readable(condition: Genome, uniform: jax.Array, data: Series) -> Genome:
    """Rid a condition of a denominator that goes below zero, or that is often zero and so a condition in disguise.

    A ratio becomes a difference. Any other fraction becomes a z-score, or loses its denominator.
    """
    column, view, lag = condition[:3]
    denominator, order = _fraction(condition, data, GLANCE)[1], np.array([0, 2, 3, 3])
    negative, vanishing = (denominator < 0).any(), (denominator == 0).mean() > 0.02
    difference = jnp.where(np.arange(4) < 2, column[order], ABSENT), view[order], lag[order]
    kept = np.arange(4) < jnp.where(vanishing | (data.views == 1), 2, 3)
    score = jnp.where(kept, column, ABSENT), view.at[2].set(_view(1, uniform, data)), lag.at[2].set(0)
    column, view, lag = tree_where(
        negative | vanishing, tree_where(column[1] == ABSENT, difference, score), (column, view, lag)
    )
    return condition._replace(column=column, view=view, lag=lag)


def glance(condition: Genome, data: Series) -> jax.Array:
    """Return a few values of the condition's left side in rising order, NaN last."""
    return jnp.sort(sampled_values(condition, data, GLANCE))


def quantile(ordered: jax.Array, share: jax.Array) -> jax.Array:
    return jnp.nan_to_num(ordered[randint(share, (ordered == ordered).sum())])


def scale(ordered: jax.Array) -> jax.Array:
    """Return about the standard deviation, unmoved by outliers unless most values are equal."""
    low, lower, upper, high = quantile(ordered, jnp.array([0, 0.25, 0.75, 1]))
    return jnp.where(upper > lower, (upper - lower) / 1.35, jnp.where(high > low, (high - low) / 4, 1))


def rounded(constant: jax.Array, scale: jax.Array) -> jax.Array:
    """Return `constant` with no more digits than matter, so that the pattern is judged as it will be printed."""
    # From a table, since a power is rounded differently in different compiled programs.
    unit = jnp.where(scale[..., None] >= DIGITS * UNITS, UNITS, UNITS[0]).max(axis=-1)
    return jnp.nan_to_num(jnp.round(constant / unit) * unit)


def put(genome: Genome, slot: jax.Array, condition: Genome) -> Genome:
    return tree_where(jnp.arange(len(genome.clause)) == slot, jax.tree.map(lambda part: part[None], condition), genome)


def without(genome: Genome, slot: jax.Array) -> Genome:
    return genome._replace(column=jnp.where(jnp.arange(len(genome.clause))[:, None] == slot, ABSENT, genome.column))


def room_for_one(uniform: jax.Array, genome: Genome, replace: jax.Array) -> tuple[Genome, jax.Array, jax.Array]:
    """Return `genome` with a slot free, that slot, and a free clause. A condition goes if it must, or to `replace`."""
    used = genome.used
    slot = categorical(uniform, jnp.where(used.all() | replace & used.any(), used, ~used))
    rest = without(genome, slot)
    taken = (rest.used[:, None] & (rest.clause[:, None] == jnp.arange(len(used)))).any(axis=0)
    return rest, slot, taken.argmin().astype(jnp.int32)


def crossover(key: jax.Array, genome: Genome, other: Genome, data: Series) -> Genome:
    """Take one condition of `other`, beside the pattern's own or in place of one."""
    draw = uniforms(key, 3)
    rest, slot, clause = room_for_one(next(draw), genome, next(draw) < 0.4)
    return put(rest, slot, take(other, categorical(next(draw), other.used))._replace(clause=clause))


def _retimed(draw: Iterator[jax.Array], condition: Genome, term: jax.Array, data: Series) -> Genome:
    """Move one term's lag, or its window's length, by a step; or all the terms' lags together."""
    way, choice, lengths = jnp.where(next(draw) < 0.5, -1, 1), next(draw), max(data.views // len(WINDOWS), 1)
    view, chosen = condition.view, np.arange(4) == term
    resize = (view[term] > 0) & (choice < 0.6)
    resized = view - (view - 1) % lengths + jnp.clip((view - 1) % lengths + way, 0, lengths - 1)
    lag = jnp.clip(condition.lag + way * log_uniform_step(next(draw), jnp.int32(3)), 0, data.max_lag)
    return condition._replace(
        view=jnp.where(chosen & resize, resized, view),
        lag=jnp.where((chosen | (choice > 0.85)) & ~resize, lag, condition.lag),
    )


def _redrawn(draw: Iterator[jax.Array], condition: Genome, term: jax.Array, data: Series) -> Genome:
    """Draw one term afresh, give it another column of its unit, or change the condition's form."""
    present, choice = condition.column != ABSENT, next(draw)
    column, view, lag = random_terms(next(draw), condition.column[0], present.sum() == 1, data)
    alike = categorical(next(draw), data.units == data.units[condition.column[0]])
    form = jnp.where(choice < 0.25, jnp.asarray(FORMS)[categorical(next(draw), jnp.asarray(FORM_CHANCES))], present)
    chosen = np.arange(4) == term
    # What a term was measured against stays, as a difference turns into a ratio or back.
    order = jnp.where(
        (form.sum() == 2) & (present.sum() == 2) & (form[1] != present[1]), np.array([0, 2, 1, 3]), np.arange(4)
    )
    kept = [part[order] for part in condition[:3]]
    fresh = (kept[0] == ABSENT) | chosen & (choice > 0.5)
    column, view, lag = tree_where(fresh, (column, view, lag), tuple(kept))
    column = jnp.where(chosen & (choice >= 0.25) & (choice <= 0.5), alike, column)
    return condition._replace(column=jnp.where(form, column, ABSENT), view=view, lag=lag)


def mutation(key: jax.Array, genome: Genome, data: Series) -> Genome:
    """Make one of `MOVES`. A condition whose terms change keeps the share of rows that it holds on."""
    draw = uniforms(key, 20)
    chances = jnp.asarray(list(MOVES.values()), jnp.float32) * jnp.where(
        np.array(list(MOVES)) == "drop", genome.used.sum() > 1, 1
    )
    choice = jnp.where(genome.used.any(), categorical(next(draw), chances), list(MOVES).index("add"))
    move = {name: choice == number for number, name in enumerate(MOVES)}

    slot = categorical(next(draw), genome.used)
    old = take(genome, slot)
    term = categorical(next(draw), old.column != ABSENT)
    rest, free, clause = room_for_one(next(draw), genome, move["replace"])
    is_new = move["add"] | move["replace"] | move["widen"]
    fresh = random_condition(next(draw), data)._replace(clause=jnp.where(move["widen"], old.clause, clause))
    changed = tree_where(move["retime"], _retimed(draw, old, term, data), _redrawn(draw, old, term, data))
    condition = readable(tree_where(is_new, fresh, tree_where(move["nudge"], old, changed)), next(draw), data)

    before, ordered = sampled_values(old, data, GLANCE), glance(condition, data)
    share = ((before < old.constant).sum() + (before <= old.constant).sum()) / (
        2 * jnp.maximum((before == before).sum(), 1)
    )
    # A first condition should be choosy, a further one should not empty the pattern, and an alternative should be rare.
    holding = next(draw) * jnp.where(move["widen"], 0.3, jnp.where(rest.used.any(), 1, 0.4))
    share = jnp.where(is_new, jnp.where(condition.above, 1 - holding, holding), share)
    step = scale(ordered) * 10 ** (1.6 * next(draw) - 1.6) * jnp.where(next(draw) < 0.5, -1, 1)
    constant = rounded(jnp.where(move["nudge"], old.constant + step, quantile(ordered, share)), scale(ordered))
    condition = condition._replace(constant=constant)
    return tree_where(
        move["drop"],
        without(genome, slot),
        tree_where(is_new, put(rest, free, condition), put(genome, slot, condition)),
    )
