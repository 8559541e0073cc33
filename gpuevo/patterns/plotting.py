"""Plotting what follows a pattern's matches."""

import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gpuevo.patterns.question import Question
from gpuevo.patterns.statistics import Paths
from gpuevo.text import plot_text

TITLE_LENGTH, TITLE_WIDTH, LABEL_LENGTH = 400, 100, 50  # characters that fit the default figure


def plot_paths(paths: Paths, question: Question, title: str, period_titles: Sequence[str], axes: Any = None) -> Any:
    """Plot the mean path after a match beside the baseline, in training and in the test. Return the two axes."""
    if axes is None:
        figure = plt.figure(figsize=(8, 3.6), layout="constrained")
        axes = figure.subplots(1, 2, sharey=True)
        plot_text(figure.suptitle("", fontsize=10), textwrap.fill(textwrap.shorten(title, TITLE_LENGTH), TITLE_WIDTH))
    if np.size(axes) != 2:
        raise ValueError("axes must be a pair, for the training and the test period")
    no_change = 1 if question.measure == "ratio" else 0
    periods = (paths.train, paths.train_baseline), (paths.test, paths.test_baseline)
    for ax, period_title, (matched, baseline) in zip(axes, period_titles, periods, strict=True):
        ax.plot(paths.steps, matched - no_change, marker="o", markersize=3, label="after a match")
        ax.plot(paths.steps, baseline - no_change, color="grey", linestyle="--", label="after any eligible row")
        ax.set_title(period_title, fontsize=10)
        ax.set_xlabel("rows later")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        if question.measure != "difference":
            ax.yaxis.set_major_formatter(PercentFormatter(1))
    quantity = "share with" if question.measure == "event" else "mean change in"
    label = textwrap.shorten(f"{quantity} {question.subject}", LABEL_LENGTH)
    plot_text(axes[0].yaxis.label, f"{label}, before costs" if question.cost else label)
    axes[0].legend(frameon=False)
    return axes
