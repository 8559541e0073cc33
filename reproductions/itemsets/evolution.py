"""Recall of both evolutionary searches against time, on the thresholds of the paper's Table 4 and sparse sets."""

import functools
from typing import Any

import jax
import numpy as np

import gpuevo
from gpuevo import itemsets
from reproductions.itemsets.exact import read
from reproductions.public_data import exact_counts
from reproductions.records import arguments, record, timed

TABLE_4 = {
    **{
        f"chess-{least}": seconds
        for least, seconds in zip(range(600_000, 0, -10_000), (0.32, 0.38, 0.56, 0.79, 1.07), strict=False)
    },
    **{
        f"mushroom-{least}": seconds
        for least, seconds in zip(range(460_000, 0, -10_000), (0.52, 0.7, 1.03, 1.53, 2.58), strict=False)
    },
    **{
        f"connect-{least}": seconds
        for least, seconds in zip(range(16_000_000, 0, -100_000), (3.36, 4.1, 5.0, 6.4, 8.31), strict=False)
    },
}
SPARSE = ["foodmart-12011", "foodmart-6005", "ecommerce-994027", "retail-11520", "bms-2268000"]


def generations_to(progress: np.ndarray, count: float) -> int | None:
    return int(np.argmax(progress >= count)) + 1 if progress[-1] >= count else None


def ours_on_dense(data: Any, total: int, seeds: int) -> dict[str, Any]:
    """Find the generation at which each seed reaches a recall, then time a run of just that length."""
    algorithm = itemsets.PHUIGA()
    figures: dict[str, list] = {"generations_to_all": [], "seconds_to_90": [], "seconds_to_all": []}
    for key in map(jax.random.key, range(seeds)):
        progress = np.asarray(gpuevo.run(key, algorithm, data, 100).history.progress)
        figures["generations_to_all"].append(generations_to(progress, total))
        for name, share in (("seconds_to_90", 0.9), ("seconds_to_all", 1)):
            needed = generations_to(progress, share * total)
            figures[name].append(needed and timed(gpuevo.run, key, algorithm, data, needed)[1])
    return figures


def paper_on_dense(data: Any, total: int, seeds: int) -> dict[str, Any]:
    evolve = functools.partial(
        gpuevo.evolve, algorithm=itemsets.PHUIGA.paper(capacity=2**13), data=data, generations=5000
    )
    progress = np.asarray(jax.vmap(evolve)(jax.random.split(jax.random.key(0), seeds)).history.progress)
    return {
        "recall_at_200": (progress[:, 199] / total).round(3).tolist(),
        "recall_at_5000": (progress[:, -1] / total).round(3).tolist(),
        "generations_to_90": [generations_to(each, 0.9 * total) for each in progress],
    }


def main() -> None:
    parser = arguments(__doc__, "itemsets_evolution", [*TABLE_4, *SPARSE, "bms-1399300"])
    parser.add_argument("--algorithms", nargs="+", choices=["ours", "paper"], default=["ours", "paper"])
    parser.add_argument("--time-limit", type=float, default=20, help="for each sparse set")
    options = parser.parse_args()
    for name in options.only:
        dataset, least = name.split("-")
        transactions, total = read(dataset)[0], getattr(exact_counts().get(name), "hui_count", None)
        if name not in TABLE_4:
            settings = {"method": "evolve" if total else "auto", "time_limit": options.time_limit}
            found, seconds = timed(gpuevo.mine_itemsets, transactions, min_utility=int(least), **settings)
            figures = {"found": len(found), "of": total, "seconds_with_compiling": seconds, "note": found.note}
            record(options.output, name, figures | settings | {"best_utility": found.best_utility})
            continue
        data, _ = itemsets.prepare(transactions, min_utility=int(least))
        if "ours" in options.algorithms:
            record(options.output, name, {"table_4_seconds": TABLE_4[name], **ours_on_dense(data, total, 10)})
        if "paper" in options.algorithms:
            record(options.output, f"{name}-paper", paper_on_dense(data, total, 3))


if __name__ == "__main__":
    main()
