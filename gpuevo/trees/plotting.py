"""Drawing a tree."""

import textwrap
from typing import Any

import matplotlib
import matplotlib.pyplot as plt

from gpuevo.text import format_text, plot_text
from gpuevo.trees.structure import TreeStructure

LINE_WIDTH = 20
LEAF_INCHES, LEVEL_INCHES = 1.45, 1.1


def plot_tree(tree: TreeStructure, ax: Any = None) -> Any:
    """Draw `tree` from the top down, with each leaf coloured by its class, and return the axes."""
    if ax is None:
        size = (LEAF_INCHES * tree.n_leaves + 0.5, LEVEL_INCHES * (tree.depth + 1))
        ax = plt.figure(figsize=size, layout="constrained").subplots()
    inches = ax.get_position().width * ax.figure.get_figwidth()
    text: dict[str, Any] = {"ha": "center", "va": "center"}
    text["fontsize"] = min(9, 11 * inches / (LEAF_INCHES * tree.n_leaves))
    colours = matplotlib.colormaps["tab10"]
    leaf_positions = {leaf: index for index, leaf in enumerate(tree.leaves)}

    def draw(node: int, y: int) -> float:
        if node in leaf_positions:
            shares = tree.schema.shares(tree.counts[node])
            x, label = float(leaf_positions[node]), int(shares.argmax())
            lines = [format_text(tree.schema.classes[label]), f"{shares[label]:.0%} of {tree.counts[node].sum():,}"]
            colour: Any = [0.65 + 0.35 * part for part in colours(label % 10)[:3]]
        else:
            children = [draw(2 * node + side, y - 1) for side in (1, 2)]
            x, lines, colour = sum(children) / 2, [tree.branch_text(2 * node + 1)], "white"
            for child, answer in zip(children, ("yes", "no"), strict=True):
                ax.plot([x, child], [y, y - 1], color="0.6", linewidth=1, zorder=1)
                ax.text((x + child) / 2, y - 0.5, answer, color="0.35", backgroundcolor="white", **text)
        box = {"boxstyle": "round,pad=0.4", "facecolor": colour, "edgecolor": "0.4"}
        plot_text(ax.text(x, y, "", bbox=box, **text), "\n".join(textwrap.fill(line, LINE_WIDTH) for line in lines))
        return x

    draw(0, 0)
    ax.set(xlim=(-0.6, tree.n_leaves - 0.4), ylim=(-tree.depth - 0.5, 0.5))
    ax.set_axis_off()
    return ax
