"""What evolution finds in sparse databases, and where exact search takes too long."""

import gpuevo
from reproductions.itemsets.exact import read
from reproductions.public_data import exact_counts
from reproductions.records import arguments, record, timed

CASES = ["foodmart-12011", "foodmart-6005", "ecommerce-994027", "retail-11520", "bms-2268000", "bms-1399300"]


def main() -> None:
    parser = arguments(__doc__, "itemsets_evolution", CASES)
    parser.add_argument("--time-limit", type=float, default=20, help="for each case")
    options = parser.parse_args()
    for name in options.only:
        dataset, threshold = name.split("-")
        transactions, total = read(dataset)[0], getattr(exact_counts().get(name), "hui_count", None)
        settings = {"method": "evolve" if total else "auto", "time_limit": options.time_limit}
        found, seconds = timed(gpuevo.mine_itemsets, transactions, min_utility=int(threshold), **settings)
        figures = {"found": len(found), "of": total, "seconds_with_compiling": seconds, "note": found.note}
        record(options.output, name, figures | settings | {"best_utility": found.best_utility})


if __name__ == "__main__":
    main()
