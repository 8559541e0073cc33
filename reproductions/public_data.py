"""The public data sets that benchmarks and tests read. They are not part of the repository."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

# The tables of `baselines.csv`: the file, the position of the class, and how to read it.
TABLES: dict[str, tuple[str, int, dict[str, Any]]] = {
    "hcv": ("HCV-Egy-Data.csv", -1, {"header": 0}),
    "covid": ("Corona", -1, {}),
    "breast-cancer": ("breast-cancer-wisconsin.data", -1, {"usecols": range(1, 11)}),
    "crx": ("crx.data", -1, {}),
    "german": ("german.data", -1, {"sep": " "}),
    "tic-tac-toe": ("tic-tac-toe.data", -1, {}),
    "mushroom": ("agaricus-lepiota.data.gz", 0, {}),
    "adult": ("adult.data.gz", -1, {}),
    "poker-25k": ("poker-hand-training-true.data.gz", -1, {}),
}


DATABASES = {
    "chess": "chess_utility_spmf",
    "mushroom": "mushroom_utility_SPMF",
    "connect": "connect_utility_spmf",
    "ecommerce": "ecommerce_utility_no_timestamps",
    "retail": "retail_utility_spmf",
    "bms": "BMS_utility_spmf",
}


def data_file(name: str) -> Path:
    """Return the path of `name` under GPUEVO_DATA, which defaults to `../shared/data`."""
    path = Path(os.environ.get("GPUEVO_DATA", Path(__file__).parents[2] / "shared" / "data")) / name
    if not path.exists():
        raise FileNotFoundError(f"{name} is not there; set GPUEVO_DATA to the folder of public data sets")
    return path


def database_file(name: str) -> Path:
    """Return the path of one of the utility databases of `exact_counts.csv`."""
    return data_file(f"transactions/{DATABASES.get(name, name)}.txt.xz")


def exact_counts() -> dict[str, Any]:
    """Return the rows of `exact_counts.csv`, under names like `chess-560000`."""
    rows = pd.read_csv(data_file("transactions/exact_counts.csv")).itertuples()
    return {f"{row.dataset}-{row.min_utility}": row for row in rows}


def numeric_table(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """Return one of the tables of `optimal_trees.csv`."""
    frame = pd.read_csv(data_file(f"numeric/{name}.csv.gz"))
    return frame.iloc[:, :-1], frame.iloc[:, -1]


def mixed_table(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """Return one of the `TABLES`."""
    file, target, options = TABLES[name]

    def read(file: str) -> pd.DataFrame:
        settings = {"header": None, "na_values": "?", "skipinitialspace": True, **options}
        return pd.read_csv(data_file(f"tables/{file}"), **settings)

    if name == "covid":
        parts = [[read(f"{file}{kind}{part}Set.csv") for kind in ("", "Class")] for part in ("Training", "Testing")]
        frame = pd.concat([pd.concat(part, axis=1, ignore_index=True) for part in parts], ignore_index=True)
    else:
        frame = read(file)
    frame.columns = [f"c{label}" if isinstance(label, int) else label.strip() for label in frame.columns]
    return frame.drop(columns=frame.columns[target]), frame.iloc[:, target]
