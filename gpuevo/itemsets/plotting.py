"""Plots of an itemset search."""

import numpy as np
from matplotlib.axes import Axes

FIGURE_INCHES = (6, 3.6)


def plot_timeline(timeline: np.ndarray, complete: bool, ax: Axes | None) -> Axes:
    """Plot `timeline`, which has a row of seconds and the number of itemsets found by then, and return the axes."""
    if ax is None:
        import matplotlib.pyplot as plt  # only here, so that drawing on the caller's axes selects no back end

        ax = plt.figure(figsize=FIGURE_INCHES, layout="constrained").subplots()
    ax.step(*timeline.T, where="post")
    ax.set(xlabel="seconds", ylabel="itemsets found", title="complete" if complete else "may be incomplete")
    return ax
