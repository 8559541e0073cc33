"""Held-out loss at 8, 16, 32 and 64 leaves on the real tables, beside CART's and boosting's."""

from typing import Any

import numpy as np

import gpuevo
from reproductions.public_data import CLASSIFICATION, REGRESSION
from reproductions.records import arguments, record, timed
from reproductions.trees import peers

SIZES = [8, 16, 32, 64]
CART_SIZES = sorted({round(2 ** (step / 4)) for step in range(4, 37)})  # 2 to 512


def leaves_needed(cart: dict[int, float], loss: float) -> float | None:
    """Return the leaves, interpolated on a log scale, with which CART first reaches `loss`; `None` if it never does."""
    sizes, losses = np.log(list(cart)), np.minimum.accumulate(list(cart.values()))
    if losses[-1] > loss:
        return None
    first = max(int(np.argmax(losses <= loss)), 1)
    return round(float(np.exp(np.interp(loss, losses[[first, first - 1]], sizes[[first, first - 1]]))), 1)


def compare(name: str, splits: int) -> dict[str, Any]:
    loss = peers.loss_of(name)
    kind = gpuevo.TreeClassifier if loss == "log_loss" else gpuevo.TreeRegressor
    ours, cart, boosting, seconds = [], [], [], []
    for seed in range(splits):
        training, test = peers.split(name, seed)
        model = kind(loss=loss, max_leaf_nodes=max(SIZES), random_state=seed)
        seconds.append(timed(model.fit, training.X, training.y, training.weights)[1])
        ours.append([peers.held_out_loss(loss, test, peers.predictions(model.with_size(n), test.X)) for n in SIZES])
        by_size = peers.cart_by_size(loss, training, test, CART_SIZES)
        cart.append({size: peers.held_out_loss(loss, test, each) for size, each in by_size.items()})
        boosting.append(peers.held_out_loss(loss, test, peers.boosting(loss, training, test)))
    curve = {size: float(np.mean([each[size] for each in cart])) for size in min(cart, key=len)}
    means = np.mean(ours, axis=0).tolist()
    return {
        "loss": loss,
        "sizes": SIZES,
        "ours": means,
        "cart": [curve[size] for size in SIZES],
        "cart_lowest_at": min(curve, key=curve.__getitem__),
        "cart_lowest": min(curve.values()),
        "cart_leaves_needed": [leaves_needed(curve, each) for each in means],
        "boosting": float(np.mean(boosting)),
        "fit_seconds": seconds,
    }


def main() -> None:
    parser = arguments(__doc__, "trees_sizes", CLASSIFICATION + REGRESSION)
    parser.add_argument("--splits", type=int, default=3)
    options = parser.parse_args()
    for name in options.only:
        record(options.output, name, compare(name, options.splits))


if __name__ == "__main__":
    main()
