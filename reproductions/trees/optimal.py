"""Training loss of `GDT()` at depths 2 and 3, beside the proven optimum and the exact solver's time."""

import statistics

import jax
import numpy as np
import pandas as pd

import gpuevo
from gpuevo import trees
from reproductions.public_data import benchmark_table, data_file, numeric_table
from reproductions.records import arguments, record, timed

# The lowest mean squared errors on any thresholds, by exhaustive search. For airfoil-3, pystreed gives 22.293522.
REGRESSION_OPTIMA = {"airfoil-2": 28.603782, "airfoil-3": 22.291331, "concrete-2": 141.958272}


def regress(case: str, seeds: int) -> dict[str, object]:
    name, depth = case.split("-")
    X, y = benchmark_table(name)
    (data, schema), algorithm = trees.prepare(X, y, regression=True), trees.GDT(max_depth=int(depth), alpha=0)
    results = [gpuevo.evolve(jax.random.key(seed), algorithm, data, 1000) for seed in range(seeds)]
    found = [algorithm.decode(result.state, schema).refine(X, y) for result in results]
    errors = [round(float(np.mean((tree.predict(X) - y) ** 2)), 6) for tree in found]
    return {"rows": len(y), "optimal_squared_error": REGRESSION_OPTIMA[case], "squared_error_by_seed": errors}


def solve_exactly(X: pd.DataFrame, y: pd.Series, depth: int) -> dict[str, float]:
    from pycontree import ConTree

    ranks = X.rank(method="dense").to_numpy()  # the solver merges values that lie very close
    solver, seconds = timed(ConTree(max_depth=depth).fit, ranks, y.to_numpy())
    return {"solver_errors": int((solver.predict(ranks) != y).sum()), "solver_seconds": seconds}


def main() -> None:
    known = pd.read_csv(data_file("numeric/optimal_trees.csv")).query("depth <= 3")
    cases = {f"{row.dataset}-{row.depth}": row for row in known.itertuples()}
    parser = arguments(__doc__, "trees_optimal", [*cases, *REGRESSION_OPTIMA])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--no-solver", action="store_true", help="do not run pycontree")
    options = parser.parse_args()

    for name in options.only:
        if name in REGRESSION_OPTIMA:
            record(options.output, name, regress(name, options.seeds))
            continue
        case = cases[name]
        X, y = numeric_table(case.dataset)
        data, schema = trees.prepare(X, y)
        algorithm = trees.GDT(max_depth=case.depth, alpha=0)
        runs = [timed(gpuevo.evolve, jax.random.key(seed), algorithm, data, 1000) for seed in range(options.seeds)]
        errors = [int(np.sum(algorithm.decode(result.state, schema).predict(X) != y)) for result, _ in runs]
        figures = {
            "rows": len(y),
            "optimal_errors": case.optimal_errors,
            "cart_errors": case.cart_errors,
            "errors_by_seed": errors,
            "median_excess": statistics.median(errors) - case.optimal_errors,
            "first_run_seconds": runs[0][1],
            "seconds": statistics.median(seconds for _, seconds in runs),
        }
        record(options.output, name, figures | ({} if options.no_solver else solve_exactly(X, y, case.depth)))


if __name__ == "__main__":
    main()
