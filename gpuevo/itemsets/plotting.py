"""Plots of itemsets, and of their search."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from gpuevo.itemsets.arrays import ItemsetArrays
from gpuevo.itemsets.naming import format_itemset
from gpuevo.text import plot_text

FIGURE_INCHES = (6, 3.6)
ROW_INCHES, COLUMN_INCHES, LETTER_INCHES = 0.2, 0.3, 0.07
UTILITY_INCHES, LIFT_INCHES, MARGIN_INCHES = 1.6, 1.2, 1.0
MAX_PLOTTED_ITEMS = 50  # the most shared ones; of more, those that are in every itemset give way first
MAX_LABEL_LENGTH, MAX_ITEMSET_LENGTH = 60, 130  # characters


def plot_timeline(timeline: np.ndarray, complete: bool, ax: Axes | None) -> Axes:
    """Plot `timeline`, which has a row of seconds and the number of itemsets found by then, and return the axes."""
    ax = new_figure().subplots() if ax is None else ax
    ax.step(*timeline.T, where="post")
    ax.set(xlabel="seconds", ylabel="itemsets found", title="complete" if complete else "may be incomplete")
    return ax


def new_figure() -> Figure:
    """Return a figure that pyplot shows."""
    import matplotlib.pyplot as plt  # only here, so that drawing on the caller's axes selects no back end

    return plt.figure(figsize=FIGURE_INCHES, layout="constrained")


def plot_best(
    itemsets: ItemsetArrays, utility: np.ndarray, lift: np.ndarray, labels: Sequence[str], figure: Figure
) -> Figure:
    """Draw an UpSet plot: a column for each itemset, with its utility, its lift, and a dot for each of its items."""
    items, firsts, uses = np.unique(itemsets.items, return_index=True, return_counts=True)
    gives_way = (uses == itemsets.size) & (len(items) > MAX_PLOTTED_ITEMS)
    by_sharing = np.lexsort((firsts, -uses, gives_way))[:MAX_PLOTTED_ITEMS]
    row_of = dict(zip(items[by_sharing].tolist(), range(len(by_sharing)), strict=True))
    names, ranks = [_shortened(labels[item]) for item in row_of], np.arange(1, itemsets.size + 1)
    heights = UTILITY_INCHES, LIFT_INCHES, ROW_INCHES * (len(names) + 1)
    width = LETTER_INCHES * max(map(len, names)) + COLUMN_INCHES * itemsets.size + MARGIN_INCHES
    figure.set_size_inches(max(width, FIGURE_INCHES[0]), sum(heights) + MARGIN_INCHES)
    by_utility, by_lift, by_item = figure.subplots(3, sharex=True, height_ratios=heights)

    by_utility.bar(ranks, utility)
    by_utility.set_ylabel("utility")
    by_utility.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    # A long itemset's lift is beyond what a logarithmic axis can take, so the exponent is plotted.
    by_lift.axhline(0, color="0.6", linewidth=1)
    by_lift.plot(ranks, np.log10(np.maximum(lift, np.finfo(float).tiny)), "o", color="C1")
    by_lift.set_ylabel("lift" if np.isfinite(lift).all() else "lift (some\nover 1e+308)")
    by_lift.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    by_lift.yaxis.set_major_formatter(lambda power, _: f"{10**power:.3g}" if abs(power) < 3 else f"$10^{{{power:g}}}$")

    for rank, own in zip(ranks, np.split(itemsets.items, itemsets.starts()[1:]), strict=True):
        rows = sorted(row_of[item] for item in own.tolist() if item in row_of)
        by_item.plot([rank] * len(rows), rows, "o-", color="0.2", markersize=5, linewidth=1)
    _label_rows(by_item, names)
    hidden = f"; {len(items) - len(names):,} more items are not shown" if len(items) > len(names) else ""
    by_item.set(xticks=ranks, xlabel=f"itemsets, best first{hidden}", ylim=(len(names) - 0.3, -0.7))
    by_item.tick_params(axis="x", labelsize=8)
    by_item.grid(axis="y", color="0.92")
    return figure


def plot_comparison(
    shares: np.ndarray, itemsets: Sequence[Sequence[str]], groups: Sequence[str], figure: Figure
) -> Figure:
    """Draw `shares`, `(itemsets, groups)`, as a heat map. An itemset is given as its items' labels."""
    names = [format_itemset(list(map(_shortened, labels)), MAX_ITEMSET_LENGTH) for labels in itemsets]
    columns = list(map(_shortened, groups))
    width = LETTER_INCHES * max(map(len, names)) + COLUMN_INCHES * len(groups) + 2 * MARGIN_INCHES
    figure.set_size_inches(width, ROW_INCHES * len(names) + LETTER_INCHES * max(map(len, columns)) + 2 * MARGIN_INCHES)
    ax = figure.subplots()
    figure.colorbar(ax.imshow(100 * shares, cmap="Blues", aspect="auto"), label="% of the group's utility")
    _label_rows(ax, names)
    ax.set_xticks(range(len(groups)))
    for artist, text in zip(ax.set_xticklabels(columns, rotation=90, fontsize=8), columns, strict=True):
        plot_text(artist, text)
    return figure


def _label_rows(ax: Axes, names: Sequence[str]) -> None:
    ax.set_yticks(range(len(names)))
    for artist, text in zip(ax.set_yticklabels(names, fontsize=8), names, strict=True):
        plot_text(artist, text)


def _shortened(label: str) -> str:
    return label if len(label) <= MAX_LABEL_LENGTH else f"{label[: MAX_LABEL_LENGTH - 13]}…{label[-12:]}"
