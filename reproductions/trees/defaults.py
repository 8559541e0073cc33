"""Held-out AUC and leaves of `TreeClassifier()` on the binary tables, beside cross-validated CART and boosting."""

from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

import gpuevo
from reproductions.public_data import BINARY
from reproductions.records import arguments, record, timed
from reproductions.trees import peers

CART_SIZES = sorted({round(2 ** (step / 2)) for step in range(2, 23)})  # 2 to 2,048


def cross_validated_cart(training: peers.Rows, test: peers.Rows, seed: int) -> tuple[float, int]:
    """Return the AUC and the leaves of CART, whose size five folds choose by AUC."""
    scores = []
    for parts in StratifiedKFold(5, shuffle=True, random_state=seed).split(training.y, training.y):
        fitted, held_out = (training._replace(numbers=training.numbers[rows], y=training.y[rows]) for rows in parts)
        by_size = peers.cart_by_size("log_loss", fitted, held_out, CART_SIZES)
        scores.append({size: roc_auc_score(held_out.y, each[:, 1]) for size, each in by_size.items()})
    size = max(min(scores, key=len), key=lambda size: sum(each[size] for each in scores))
    return roc_auc_score(test.y, peers.cart_by_size("log_loss", training, test, [size])[size][:, 1]), size


def compare(name: str, splits: int) -> dict[str, Any]:
    runs = []
    for seed in range(splits):
        training, test = peers.split(name, seed)
        model, seconds = timed(gpuevo.TreeClassifier(random_state=seed).fit, training.X, training.y)
        ours = roc_auc_score(test.y, model.predict_proba(test.X)[:, 1]), model.n_leaves_
        boosting = roc_auc_score(test.y, peers.boosting("log_loss", training, test)[:, 1])
        runs.append([*ours, *cross_validated_cart(training, test, seed), boosting, seconds])
    names = "auc", "leaves", "cart_auc", "cart_leaves", "boosting_auc"
    means = dict(zip(names, np.mean(runs, axis=0).round(4).tolist(), strict=False))
    return means | {"fit_seconds": [run[-1] for run in runs]}


def main() -> None:
    parser = arguments(__doc__, "trees_defaults", BINARY)
    parser.add_argument("--splits", type=int, default=3)
    options = parser.parse_args()
    for name in options.only:
        record(options.output, name, compare(name, options.splits))


if __name__ == "__main__":
    main()
