"""The baseline that evolution must beat: greedy covering by beam search, cut where held-out rows say."""

from typing import Any

import numpy as np
import pandas as pd

WIDTH, LONGEST_RULE, MAX_RULES, QUANTILES, SMOOTHING, PATIENCE = 8, 5, 100, 32, 20, 10


def candidate_tests(X: pd.DataFrame) -> list[tuple[str, str, Any]]:
    tests: list[tuple[str, str, Any]] = []
    for name, column in X.items():
        if column.dtype.kind in "if":
            distinct = np.unique(column.dropna())
            cuts = distinct if len(distinct) <= QUANTILES else np.quantile(distinct, np.linspace(0, 1, QUANTILES))
            cuts = np.union1d(cuts, column.quantile(np.linspace(0, 1, QUANTILES), "lower").dropna())
            tests += [(name, method, cut) for cut in cuts[:-1] for method in ("le", "gt")]
        else:
            tests += [(name, method, value) for value in column.dropna().unique() for method in ("eq", "ne")]
    return tests


def passing(X: pd.DataFrame, tests: list[tuple[str, str, Any]]) -> np.ndarray:
    return np.array([getattr(X[name], method)(value).to_numpy(bool) for name, method, value in tests])


def best_rule(bits: np.ndarray, left: np.ndarray, own: np.ndarray) -> tuple[float, tuple[int, ...]]:
    """Return the rule for the rows `own` with the best smoothed precision on the rows `left`, all packed."""
    prior = np.bitwise_count(left & own).sum() / max(np.bitwise_count(left).sum(), 1)
    beam: list[tuple[tuple[int, ...], np.ndarray]] = [((), left)]
    best: tuple[float, tuple[int, ...]] = (0.0, ())
    for _ in range(LONGEST_RULE):
        covers = np.array([bits & cover for _, cover in beam])
        rows, hits = (np.bitwise_count(each).sum(axis=2) for each in (covers, covers & own))
        quality = (hits + SMOOTHING * prior) / (rows + SMOOTHING)
        quality[rows == np.array([[np.bitwise_count(cover).sum()] for _, cover in beam])] = 0
        _, distinct = np.unique(-quality, return_index=True)
        chosen = [np.unravel_index(place, quality.shape) for place in distinct[:WIDTH]]
        beam = [((*beam[parent][0], int(test)), covers[parent, test]) for parent, test in chosen]
        if quality[chosen[0]] > best[0] + 1e-3:
            best = (float(quality[chosen[0]]), beam[0][0])
    return best


def beam_search(X: pd.DataFrame, y: pd.Series, seed: int) -> tuple[Any, int]:
    """Learn rules against the majority class on four fifths of the rows, and keep the best prefix on the rest."""
    tests = candidate_tests(X)
    classes, labels = np.unique(y, return_inverse=True)
    default, matrix = np.bincount(labels).argmax(), passing(X, tests)
    growing = np.random.default_rng(seed).random(len(y)) < 0.8

    def pack(rows: np.ndarray) -> np.ndarray:
        padded = np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, -len(y) % 64)])
        return np.packbits(padded, axis=-1).view(np.uint64)

    bits, left, predicted = pack(matrix), np.ones(len(y), bool), np.full(len(y), default)
    learnt, scores = [], [np.sum((predicted == labels)[~growing])]
    while len(learnt) < MAX_RULES and len(learnt) - np.argmax(scores) < PATIENCE:
        others = set(labels[left & growing].tolist()) - {default}
        found = [(*best_rule(bits, pack(left & growing), pack(labels == label)), label) for label in others]
        _, rule, label = max(found, default=(0, (), 0))
        if not rule:
            break
        taken = left & matrix[list(rule)].all(axis=0)
        predicted[taken], left = label, left & ~taken
        learnt.append((rule, label))
        scores.append(np.sum((predicted == labels)[~growing]))
    kept = learnt[: np.argmax(scores)]

    def predict(rows: pd.DataFrame) -> np.ndarray:
        answers = np.full(len(rows), default)
        for rule, label in reversed(kept):
            answers[passing(rows, [tests[test] for test in rule]).all(axis=0)] = label
        return classes[answers]

    return predict, sum(len({tests[test][0] for test in rule}) for rule, _ in kept)
