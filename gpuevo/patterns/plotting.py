"""Plotting what follows a pattern's matches."""

import textwrap
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gpuevo.patterns.model import Finding
from gpuevo.text import plot_text


def plot_paths(finding: Finding, axes: Any = None) -> Any:
    """Plot the mean path after a match beside the baseline, in training and in the test. Return the two axes."""
    paths, question = finding.paths, finding.question
    assert paths is not None
    if axes is None:
        figure = plt.figure(figsize=(8, 3.6), layout="constrained")
        axes = figure.subplots(1, 2, sharey=True)
        plot_text(figure.suptitle("", fontsize=10), textwrap.fill(textwrap.shorten(str(finding.pattern), 400), 100))
    if np.size(axes) != 2:
        raise ValueError("axes must be a pair, for the training and the test period")
    verdict = "holds" if finding.significant else "does not hold"
    periods = (
        (f"training: {finding.train.matches:,} matches", paths.train, paths.train_baseline),
        (f"test: {finding.test.matches:,} matches; {verdict}", paths.test, paths.test_baseline),
    )
    for ax, (title, matched, baseline) in zip(axes, periods, strict=True):
        start = question.measure == "ratio"
        ax.plot(paths.steps, matched - start, marker="o", markersize=3, label="after a match")
        ax.plot(paths.steps, baseline - start, color="grey", linestyle="--", label="after any eligible row")
        ax.set_title(title, fontsize=10)
        ax.set_xlabel("rows later")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        if question.measure != "difference":
            ax.yaxis.set_major_formatter(PercentFormatter(1))
    what = "share with" if question.measure == "event" else "mean change in"
    plot_text(
        axes[0].yaxis.label, textwrap.shorten(f"{what} {question.subject}", 50) + ", before costs" * bool(question.cost)
    )
    axes[0].legend(frameon=False)
    return axes
