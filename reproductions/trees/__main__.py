"""Reproduce the experiments of Jurczuk et al. (2016). docs/papers/trees.md shows the results."""

from reproductions.records import reproduce
from reproductions.trees import counting, scaling

EXPERIMENTS = {"rows": scaling.rows, "counting": counting.counting, "attributes": scaling.attributes}

if __name__ == "__main__":
    reproduce(__doc__, "trees", EXPERIMENTS)
