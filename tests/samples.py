"""Tables and checks that several test files use. Small tables all share one compiled shape."""

import functools
import itertools
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pandas as pd
import pytest

from gpuevo import itemsets, patterns, rules, trees
from gpuevo.bitmaps import preparing
from gpuevo.bitmaps.budget import Room
from gpuevo.datasets import generated
from reproductions import public_data

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
SAVED_MODELS = {
    **{kind: FIXTURES / f"{kind}_v1.json" for kind in ("tree", "rules", "itemsets", "patterns")},
    **{kind: FIXTURES / f"{kind}_v2.json" for kind in ("weighted_tree", "weighted_rules", "regression_tree")},
    **{kind: FIXTURES / f"{kind}_v2.json" for kind in ("scorecard", "regression_scorecard")},
}
KEY = jax.random.key(0)
STEPS = 60
EXHAUSTIVE = bool(os.environ.get("GPUEVO_EXHAUSTIVE"))  # run every algorithm on every mesh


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


def encode(X, y, categorical=None, class_weight=None, schema=None, capacity=4096, **options):
    """What `prepare` would put on the device, and the schema, with room for `capacity` tests."""
    with (
        mock.patch.object(preparing, "index_room", lambda *_: Room(capacity, True)),
        mock.patch.object(preparing, "build_table", lambda encoded, *_: encoded),
    ):
        return trees.prepare(X, y, categorical=categorical, class_weight=class_weight, schema=schema, **options)


def noise_table(rows=600):
    rng = np.random.default_rng(5)
    return rng.random((rows, 8)), rng.integers(2, size=rows)


def random_baskets(seed, rows=30, items=7, density=0.5, values=range(1, 20)):
    """Transactions as dicts, none of them empty."""
    rng = np.random.default_rng(seed)
    held = (rng.random((rows, items)) < density) | (np.arange(items) == rng.integers(items, size=(rows, 1)))
    return [{int(item): values[rng.integers(len(values))] for item in np.flatnonzero(row)} for row in held]


def some_threshold(measures, seed):
    """An itemset's own utility, so that the threshold is met exactly."""
    utilities = sorted(utility for utility, _ in measures.values() if utility > 0) or [1]
    return utilities[seed % len(utilities)]


def small_panel(seed=0, planted="close / close[-2] < 0.985 and volume / mean(volume, 5) > 1.2"):
    """Small panels with these columns all share one compiled shape."""
    return generated.panel(12, 600, planted=planted, effect=0.05, horizon=4, seed=seed)


def prepare_panel(**options):
    return patterns.prepare(small_panel().query("date < '2001-08-13'"), horizon=4, **options)


def prepare_table(family, **options):
    X, y = mixed_table()
    y.iloc[:2] = "rare"  # fewer rows than a mesh has devices
    return family.prepare(X, y, **options)


def prepare_numbers(prepare=trees.prepare, **options):
    X, rng = mixed_table()[0], np.random.default_rng(0)
    return prepare(X, X.real + X.flag, sample_weight=rng.lognormal(size=len(X)), **options)


def prepare_baskets(**options):
    return itemsets.prepare(random_baskets(0, rows=100, items=16, density=0.7), min_utility=1000, **options)


# name: (how to prepare data, the algorithm, one of its rates)
RELEASED_CASES = {
    "GDT": (functools.partial(prepare_table, trees), trees.GDT(population=16, max_depth=3), "alpha"),
    "GDT.paper": (functools.partial(prepare_table, trees), trees.GDT.paper(population=16, max_depth=3), "alpha"),
    "Covering": (functools.partial(prepare_table, rules), rules.Covering(), "alpha"),
    "PGA.paper": (functools.partial(prepare_table, rules), rules.PGA.paper(), "mutation_rate"),
    "PHUIGA": (prepare_baskets, itemsets.PHUIGA(population=16, capacity=4096), "mutation_rate"),
    "PHUIGA.paper": (prepare_baskets, itemsets.PHUIGA.paper(population=16, capacity=4096), "mutation_rate"),
    "PatternGP": (prepare_panel, patterns.PatternGP(population=16), "alpha"),
    "PatternGP.paper": (
        prepare_panel,
        patterns.PatternGP.paper(population=16, max_local_evaluations=12),
        "mutation_rate",
    ),
}
CASES = RELEASED_CASES | {
    "GDT on weighted numbers": (prepare_numbers, trees.GDT(population=16, max_depth=3, capacity=8), "alpha"),
    "RuleSum": (lambda **options: rules.prepare_scorecard(*mixed_table(), **options), rules.RuleSum(), "alpha"),
    "RuleSum on weighted numbers": (
        functools.partial(prepare_numbers, rules.prepare_scorecard),
        rules.RuleSum(),
        "alpha",
    ),
}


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


def one_quick(first, *others):
    """Return a test's parameters, of which all but the `first` are marked as slow."""
    return [first, *(pytest.param(each, marks=pytest.mark.slow) for each in others)]


def require_devices(count):
    """Return so many devices, or skip. The CPU is split into eight, but a GPU is one."""
    if jax.device_count() < count:
        pytest.skip(f"it needs {count} devices; with JAX_PLATFORMS=cpu there are eight")
    return jax.devices()[:count]


def public(load, *name):
    try:
        return getattr(public_data, load)(*name)
    except FileNotFoundError as error:
        pytest.skip(str(error))


def assert_same(first, second, rtol=1e-5, atol=1e-6):
    """Integers must be equal bit for bit, and floats to a tolerance."""
    assert jax.tree.structure(first) == jax.tree.structure(second)
    for one, other in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        if np.asarray(one).dtype.kind == "f":
            np.testing.assert_allclose(one, other, rtol=rtol, atol=atol)
        else:
            np.testing.assert_array_equal(one, other)


def start_python(*arguments, **environment):
    """Start Python in a new process."""
    folders = filter(None, [str(ROOT), str(ROOT / "tests"), os.environ.get("PYTHONPATH")])
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(folders), **environment}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, *map(str, arguments)], text=True, env=environment, **pipes)


def python(*arguments, **environment):
    """Run Python in a new process."""
    with start_python(*arguments, **environment) as process:
        out, err = process.communicate()
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def wait_for(condition, processes):
    while not condition():
        for process in processes:
            assert process.poll() is None, process.communicate()
        time.sleep(0.005)
