"""`TreeClassifier()` beside cross-validated CART on nine public tables. Size is leaves."""

import warnings
from typing import Any

import pandas as pd
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

import gpuevo
from reproductions.comparing import compare
from reproductions.public_data import TABLES, mixed_table
from reproductions.records import arguments, record


def evolved(X: pd.DataFrame, y: pd.Series, seed: int) -> tuple[Any, int]:
    model = gpuevo.TreeClassifier(random_state=seed).fit(X, y)
    return model.predict, model.n_leaves_


def cart(X: pd.DataFrame, y: pd.Series, seed: int) -> tuple[Any, int]:
    """CART on one-hot categories, its leaves chosen from 2 to 32 by five-fold cross-validation."""
    dummies = pd.get_dummies(X)
    search = GridSearchCV(
        DecisionTreeClassifier(random_state=seed), {"max_leaf_nodes": [2, 3, 4, 6, 8, 12, 16, 24, 32]}
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        tree = search.fit(dummies, y).best_estimator_
    return lambda rows: tree.predict(
        pd.get_dummies(rows).reindex(columns=dummies.columns, fill_value=0)
    ), tree.get_n_leaves()


def main() -> None:
    parser = arguments(__doc__, "trees_tables", list(TABLES))
    parser.add_argument("--splits", type=int, default=3)
    options = parser.parse_args()
    for name in options.only:
        record(options.output, name, compare({"gpuevo": evolved, "cart": cart}, *mixed_table(name), options.splits))


if __name__ == "__main__":
    main()
