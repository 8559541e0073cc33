"""What a program waits for: whole calls in one process, of which the first compiles. Give each case a process."""

import functools
from collections.abc import Callable

import gpuevo
from gpuevo.datasets import planted_tree
from reproductions.public_data import database_file
from reproductions.records import arguments, record, timed


def fitting(estimator: type, rows: int) -> Callable[[], object]:
    X, y = planted_tree(rows, 28)
    return lambda: estimator(random_state=0).fit(X, y).score(X[:1000], y[:1000])


def mining(_: int) -> Callable[[], object]:
    transactions = gpuevo.read_transactions(database_file("chess"))
    return lambda: len(gpuevo.mine_itemsets(transactions, min_utility=370_000))


CASES = {
    "tree": functools.partial(fitting, gpuevo.TreeClassifier),
    "rules": functools.partial(fitting, gpuevo.RuleClassifier),
    "itemsets-chess": mining,
}


def main() -> None:
    parser = arguments(__doc__, "calls", list(CASES))
    parser.add_argument("--rows", type=int, default=2_000_000, help="of the planted table, which has 28 columns")
    parser.add_argument("--calls", type=int, default=3)
    options = parser.parse_args()
    for name in options.only:
        call = CASES[name](options.rows)
        record(options.output, name, {"seconds": [timed(call)[1] for _ in range(options.calls)]})


if __name__ == "__main__":
    main()
