"""Tables and checks that several test files use. Small tables all share one compiled shape."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

from reproductions import public_data

ROOT = Path(__file__).parents[1]
KEY = jax.random.key(0)
STEPS = 60


def mixed_table(seed=0, rows=400, classes=3):
    """Every kind of column, with ties and gaps, and a label that depends on some of them."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "real": rng.normal(size=rows),
            "ties": rng.integers(5, size=rows),
            "gaps": np.where(rng.random(rows) < 0.2, np.nan, rng.random(rows).round(2)),
            "colour": rng.choice(np.array(["red", "green", "blue", "grey", None]), rows),
            "town": rng.choice([f"town {number}" for number in range(40)], rows),
            "flag": rng.random(rows) < 0.4,
            "constant": 7.0,
            "huge": 2**40 + rng.integers(3, size=rows),
        }
    )
    y = ((X.real > 0.3) + X.colour.isin(["red", "blue"]).astype(int) + (rng.random(rows) < 0.1)) % classes
    y.iloc[:classes] = range(classes)
    return X, y.map(lambda label: f"class {label}")


def noise_table(rows=600):
    rng = np.random.default_rng(5)
    return rng.random((rows, 8)), rng.integers(2, size=rows)


def random_baskets(seed, rows=30, items=7, density=0.5, values=range(1, 20)):
    """Transactions as dicts, none of them empty."""
    rng = np.random.default_rng(seed)
    held = (rng.random((rows, items)) < density) | (np.arange(items) == rng.integers(items, size=(rows, 1)))
    return [{int(item): values[rng.integers(len(values))] for item in np.flatnonzero(row)} for row in held]


def every_itemset(baskets):
    """The utility and support of each itemset that occurs, by brute force."""
    worth = {}
    for basket in baskets:
        for size in range(1, len(basket) + 1):
            for itemset in itertools.combinations(sorted(basket), size):
                utility, support = worth.get(itemset, (0, 0))
                worth[itemset] = utility + sum(basket[item] for item in itemset), support + 1
    return worth


def as_dict(found):
    result = {itemset: (utility, support) for itemset, utility, support in found}
    assert len(result) == len(found), "an itemset is reported twice"
    return result


def public(load, *name):
    try:
        return getattr(public_data, load)(*name)
    except FileNotFoundError as error:
        pytest.skip(str(error))


def assert_same(first, second):
    """Integers must be equal bit for bit, and floats to a tolerance."""
    assert jax.tree.structure(first) == jax.tree.structure(second)
    for one, other in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        if np.asarray(one).dtype.kind == "f":
            np.testing.assert_allclose(one, other, rtol=1e-5, atol=1e-6)
        else:
            np.testing.assert_array_equal(one, other)


def python(*arguments, **environment):
    """Run Python in a new process."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")]), **environment}
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, env=environment)
