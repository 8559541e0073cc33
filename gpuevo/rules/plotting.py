"""Plotting a rule list's accuracy against its size."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gpuevo.rules.model import RuleList


def accuracy_when_cut(rules: RuleList, counts: np.ndarray) -> np.ndarray:
    """Return the accuracy of the first 0, 1, ... rules, given the weight that each rule decides, `(rules, classes)`.

    After a cut, the remaining rows get the class that was heaviest among them in training.
    """
    labels = np.array([rule.label for rule in rules])
    remaining = np.cumsum([rule.sums for rule in reversed(rules)], axis=0)[::-1]
    defaults = np.append(rules.schema.shares(remaining).argmax(axis=1)[:-1], labels[-1])
    positions = np.arange(len(rules))
    right = counts[positions, labels]
    return (np.cumsum(right) - right + np.cumsum(counts[::-1], axis=0)[::-1][positions, defaults]) / counts.sum()


def plot_rules(rules: RuleList, X: Any = None, y: Any = None, ax: Any = None) -> Any:
    """Plot accuracy against the number of conditions, and return the axes. A weighted one is dashed."""
    curves = {"training rows": np.array([rule.counts for rule in rules])}
    if (X is None) != (y is None):
        raise ValueError("give both X and y, or neither")
    if X is not None:
        fired = rules.apply(X)
        curves["given rows"] = np.zeros_like(curves["training rows"])
        np.add.at(curves["given rows"], (fired, rules.schema.labels(y, len(fired))), 1)
    ax = ax or plt.figure(figsize=(6, 3.6), layout="constrained").subplots()
    sizes = np.cumsum([0] + [len(rule.conditions) for rule in rules[:-1]])
    for name, counts in curves.items():
        (line,) = ax.plot(sizes, accuracy_when_cut(rules, counts), marker="o", markersize=4, label=name)
        sums = np.array([rule.sums for rule in rules]) if name == "training rows" else counts
        if not np.array_equal(weights := sums * rules.schema.class_weight, counts):  # what the search maximised
            ax.plot(sizes, accuracy_when_cut(rules, weights), "--", color=line.get_color(), label=f"{name}, weighted")
    ax.set(xlabel="conditions in the first rules", ylabel="accuracy")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False)
    return ax
