"""What a user waits for: whole commands, first with an empty compilation cache and then with a warm one."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd

import gpuevo
from gpuevo.datasets import planted_tree
from reproductions.public_data import data_file, database_file, mixed_table
from reproductions.records import arguments, record

PLANTED_ROWS = 2_000_000
CASES: dict[str, Any] = {
    "help": lambda folder: ["--help"],
    "demo": lambda folder: ["demo"],
    "tree-magic": lambda folder: ["tree", data_file("numeric/magic.csv.gz"), "--target", "class", "--max-depth", 3],
    "tree-2M": lambda folder: ["tree", planted_table(folder, PLANTED_ROWS), "--target", "label"],
    "rules-adult": lambda folder: ["rules", adult_with_a_header(folder), "--target", "income"],
    "itemsets-chess": lambda folder: ["itemsets", database_file("chess"), "--min-utility", 370_000],
    "itemsets-connect": lambda folder: ["itemsets", database_file("connect"), "--min-utility", 15_600_000],
    "patterns-korea": lambda folder: ["patterns", data_file("series/korea_daily_2000_2014.csv.xz")],
    "patterns-us": lambda folder: ["patterns", data_file("series/sp500_members_2013_2018.csv.xz")],
    "itemsets-retail": lambda folder: ["itemsets", database_file("retail"), "--min-utility", 11_520],
    "predict-1M": lambda folder: ["predict", *model_and_rows(folder), "--output", f"{folder}/out.csv"],
}


def adult_with_a_header(folder: str) -> str:
    X, y = mixed_table("adult")
    X.assign(income=y).to_csv(f"{folder}/adult.csv", index=False)
    return f"{folder}/adult.csv"


def planted_table(folder: str, rows: int) -> str:
    X, y = planted_tree(rows, 28)
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_parquet(f"{folder}/planted.parquet")
    return f"{folder}/planted.parquet"


def model_and_rows(folder: str) -> tuple[str, str]:
    """Save a tree, and write a million rows of its ten columns."""
    X, y = planted_tree(1_000_000, 10)
    frame = pd.DataFrame(X.round(3)).add_prefix("x")
    frame.to_csv(f"{folder}/rows.csv", index=False)
    model = gpuevo.TreeClassifier(alpha=0.001, generations=200, random_state=0).fit(frame[:20_000], y[:20_000])
    gpuevo.save(model, f"{folder}/model.json")
    return f"{folder}/model.json", f"{folder}/rows.csv"


def wait_for(words: list[Any], checkout: Path, cache: str) -> tuple[float, float]:
    """Return a command's seconds and its peak memory in GB (on Linux), which is never less than this process's."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "gpuevo", *map(str, words)]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
    _, status, usage = os.wait4(subprocess.Popen(command, cwd=checkout, env=environment).pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return round(time.perf_counter() - began, 2), round(usage.ru_maxrss / 1e6, 2)


def main() -> None:
    parser = arguments(__doc__, "commands", list(CASES))
    parser.add_argument("--beside", type=Path, help="another checkout, whose commands are timed in turn with ours")
    parser.add_argument("--warm-runs", type=int, default=3)
    options = parser.parse_args()
    checkouts = {"": Path(gpuevo.__file__).parents[1]} | ({"beside_": options.beside} if options.beside else {})
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            words, figures = CASES[name](folder), {}
            runs = [
                [wait_for(words, checkout, f"{folder}/{prefix}cache") for prefix, checkout in checkouts.items()]
                for _ in range(1 + options.warm_runs)
            ]
            if name == "tree-2M":
                planted_table(folder, PLANTED_ROWS * 95 // 100)
                figures["warm_with_fewer_rows_seconds"], _ = wait_for(words, checkouts[""], f"{folder}/cache")
        for prefix, ((cold, memory), *warm) in zip(checkouts, zip(*runs, strict=True), strict=True):
            own = {"cold_seconds": cold, "warm_seconds": [seconds for seconds, _ in warm], "peak_gb": memory}
            figures |= {prefix + key: value for key, value in own.items()}
        record(options.output, name, figures)


if __name__ == "__main__":
    main()
