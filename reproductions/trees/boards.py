"""Whether the search finds a chess board's own tree: its leaves, and its accuracy on a million fresh rows."""

import jax
import numpy as np

import gpuevo
from gpuevo import trees
from gpuevo.datasets.generated import board
from reproductions.records import arguments, record

CASES = {
    "3x3": (trees.GDT(), 1_000_000, 3, 0),
    "3x3-paper": (trees.GDT.paper(), 1_000_000, 3, 0),
    "4x4-noise": (trees.GDT(), 100_000, 4, 8),
}


def main() -> None:
    parser = arguments(__doc__, "trees_boards", list(CASES))
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    for name in options.only:
        algorithm, rows, *shape = CASES[name]
        (X, y), (fresh, truth) = board(rows, *shape, seed=0), board(1_000_000, *shape, seed=1)
        data, schema = trees.prepare(X, y)
        results = [gpuevo.evolve(jax.random.key(seed), algorithm, data, 1000) for seed in range(options.seeds)]
        found = [algorithm.decode(result.state, schema) for result in results]
        figures = {
            "rows": rows,
            "leaves_by_seed": [tree.n_leaves for tree in found],
            "fresh_accuracy": [float(np.mean(tree.predict(fresh) == truth)) for tree in found],
            "refined_fresh_accuracy": [float(np.mean(tree.refine(X, y).predict(fresh) == truth)) for tree in found],
        }
        record(options.output, name, figures)


if __name__ == "__main__":
    main()
