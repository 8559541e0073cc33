"""`RuleClassifier()` beside RIPPER and a greedy beam search on public tables. Size is conditions."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

import gpuevo
from reproductions.comparing import compare
from reproductions.public_data import TABLES, mixed_table
from reproductions.records import arguments, record
from reproductions.rules.beam import beam_search


def evolved(X: pd.DataFrame, y: pd.Series, seed: int) -> tuple[Any, int]:
    model = gpuevo.RuleClassifier(random_state=seed).fit(X, y)
    return model.predict, model.n_conditions_


def ripper(X: pd.DataFrame, y: pd.Series, seed: int) -> tuple[Any, int]:
    """wittgenstein's RIPPER with its defaults: each class against the rest, the rarest first."""
    from wittgenstein import RIPPER

    def plain(rows: pd.DataFrame) -> pd.DataFrame:
        text = rows.select_dtypes(exclude="number").columns
        return rows.fillna({name: "?" if name in text else X[name].median() for name in rows}).astype(
            dict.fromkeys(text, object)
        )

    *rarer, default = y.value_counts(ascending=True).index
    models = {label: RIPPER(random_state=seed) for label in rarer}
    with warnings.catch_warnings(action="ignore"):
        for label, model in models.items():
            model.fit(plain(X), (y == label).to_numpy(), pos_class=True)

    def predict(rows: pd.DataFrame) -> np.ndarray:
        answers = np.full(len(rows), default, object)
        with warnings.catch_warnings(action="ignore"):
            for label, model in reversed(models.items()):
                if model.ruleset_.rules:
                    answers[np.array(model.predict(plain(rows)), bool)] = label
        return answers

    return predict, sum(model.ruleset_.count_conds() for model in models.values())


LEARNERS = {"gpuevo": evolved, "ripper": ripper, "beam": beam_search}


def main() -> None:
    parser = arguments(__doc__, "rules_tables", [name for name in TABLES if name != "covid"])
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    parser.add_argument("--splits", type=int, help="by default 3, or 10 for a table under 2,000 rows")
    options = parser.parse_args()
    for name in options.only:
        X, y = mixed_table(name)
        splits = options.splits or (10 if len(y) < 2000 else 3)
        record(options.output, name, compare({each: LEARNERS[each] for each in options.learners}, X, y, splits))


if __name__ == "__main__":
    main()
