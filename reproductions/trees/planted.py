"""Whether `TreeClassifier()` finds a planted tree: among a million noisy rows, and among 20,000 random columns."""

from typing import Any

import numpy as np

import gpuevo
from gpuevo.datasets.generated import board, planted_tree
from reproductions.records import arguments, record, timed


def one_column_decides(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    X = np.random.default_rng(seed).random((rows, 20_000), np.float32)
    return X, X[:, 12_345] > 0.5


# How to draw rows, and how many to train and to test on.
CASES: dict[str, Any] = {
    "planted-1M": (lambda rows, seed: planted_tree(rows, 28, seed=seed), 1_000_000, 1_000_000),
    "wide": (one_column_decides, 70, 1_000),
    "board-1M": (lambda rows, seed: board(rows, seed=seed), 1_000_000, 1_000_000),
    "board-4x4-noise": (lambda rows, seed: board(rows, 4, 8, seed=seed), 100_000, 1_000_000),
}


def main() -> None:
    parser = arguments(__doc__, "trees_planted", list(CASES))
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    for name in options.only:
        draw, rows, fresh_rows = CASES[name]
        training, fresh = draw(rows, 0), draw(fresh_rows, 1)
        runs = [timed(gpuevo.TreeClassifier(random_state=seed).fit, *training) for seed in range(options.seeds)]
        figures = {
            "leaves_by_seed": [model.n_leaves_ for model, _ in runs],
            "training_accuracy": [model.score(*training) for model, _ in runs],
            "fresh_accuracy": [model.score(*fresh) for model, _ in runs],
            "fit_seconds": [seconds for _, seconds in runs],
        }
        record(options.output, name, figures)


if __name__ == "__main__":
    main()
