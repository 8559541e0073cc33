"""Islands beside one population of their total size, at equal evaluations, over 20 seeds."""

import dataclasses
from typing import Any

import jax
import numpy as np

import gpuevo
from gpuevo import itemsets, patterns, rules, trees
from reproductions.records import arguments, record
from reproductions.scaling.jobs import prepared

SEEDS, NEVER = 20, 10**9
# The algorithm, its generations, and the rows and columns of its job.
CASES: dict[str, Any] = {
    "trees": (trees.GDT(max_depth=6), 400, 4000, 10),
    "trees-paper": (trees.GDT.paper(max_depth=6), 400, 4000, 10),
    "rules": (rules.Covering(population=16, cooling=200), 200, 2000, 10),
    "itemsets-paper": (itemsets.PHUIGA.paper(population=96, capacity=2**13), 200, 500, 40),
    "patterns": (patterns.PatternGP(), 60, 4000, 8),
}


def compare(name: str) -> dict[str, Any]:
    """Return the mean and the standard error of the final best fitness; for itemsets, of the number found."""
    algorithm, generations, rows, columns = CASES[name]
    data, schema = prepared(name.split("-")[0], rows, columns, share=0.11)

    def final(algorithm: Any) -> list[float]:
        runs = [gpuevo.run(jax.random.key(seed), algorithm, data, generations) for seed in range(SEEDS)]
        counted = name.startswith("itemsets")
        ends = [
            len(algorithm.decode(run.state, schema)) if counted else float(run.history.best_fitness[-1]) for run in runs
        ]
        return [round(float(np.mean(ends)), 5), round(float(np.std(ends, ddof=1) / SEEDS**0.5), 5)]

    figures = {"generations": generations, "population": algorithm.population, "one": final(algorithm)}
    for count in (2, 4):
        each = dataclasses.replace(algorithm, population=algorithm.population // count)
        for every in (5, 25, 100, NEVER)[: 4 if count == 4 else 3]:
            figures[f"{count} every {every if every < NEVER else 'never'}"] = final(
                gpuevo.Islands(each, count=count, every=every, migrants=1)
            )
    return figures


def main() -> None:
    options = arguments(__doc__, "scaling_islands", list(CASES)).parse_args()
    for name in options.only:
        record(options.output, name, compare(name))


if __name__ == "__main__":
    main()
