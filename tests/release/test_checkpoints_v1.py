"""The release's checkpoints give back the population, history and generation that they hold, and go on from there."""

import json
import shutil
import warnings
import zipfile

import jax
import numpy as np
import pytest
import searches
from samples import CASES, FIXTURES, KEY, RELEASED_CASES
from searches import BASKETS, PANEL, TABLE

import gpuevo
from gpuevo.engine import driver, search
from gpuevo.engine.checkpoints import migrations

STORED_GENERATIONS = 7  # in runs_v1


def stored_arrays(path, prefix):
    """Read a checkpoint without gpuevo."""
    with np.load(path) as archive:
        return {name.removeprefix(prefix): archive[name] for name in archive.files if name.startswith(prefix)}


def assert_holds(tree, stored, length=None):
    leaves = {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in jax.tree.leaves_with_path(tree)
    }
    assert stored
    for name, array in stored.items():
        np.testing.assert_array_equal(leaves[name] if length is None else leaves[name][:length], array, name)


def released_run(name):
    """The algorithm and the data of a fixture in runs_v1."""
    if name == "Islands":
        with warnings.catch_warnings(action="ignore"):
            algorithm = gpuevo.trees.GDT.paper(population=16, max_depth=3, cooling=9)
        return gpuevo.Islands(algorithm, count=2, every=3), CASES["GDT"][0]()[0]
    if name.startswith("Pattern"):  # rounded prices are the same on every machine
        return CASES[name][1], gpuevo.patterns.prepare(PANEL.query("date < '2001-08-13'"), horizon=4)[0]
    return CASES[name][1], CASES[name][0]()[0]


@pytest.mark.parametrize("name", [*RELEASED_CASES, "Islands"])
def test_run(name, tmp_path, capsys):
    fixture, (algorithm, data) = FIXTURES / "runs_v1" / f"{name}.checkpoint", released_run(name)
    # Spoil the stored history, which a run that started afresh would otherwise reproduce.
    history = stored_arrays(fixture, "run/1.")
    history["mean_fitness"] = history["mean_fitness"] + 1
    with zipfile.ZipFile(fixture) as source, zipfile.ZipFile(path := tmp_path / "run", "w") as copy:
        for member in source.namelist():
            with copy.open(member, "w") as file:
                if member == "run/1.mean_fitness.npy":
                    np.save(file, history["mean_fitness"])
                else:
                    file.write(source.read(member))

    restored = gpuevo.run(KEY, algorithm, data, STORED_GENERATIONS, checkpoint=path)
    assert capsys.readouterr().err == f"resumed at generation {STORED_GENERATIONS}\n"
    assert restored.generation == STORED_GENERATIONS
    assert_holds(restored.state, stored_arrays(fixture, "run/0.state."))
    assert_holds(restored.history, history)

    continued = gpuevo.run(KEY, algorithm, data, STORED_GENERATIONS + 5, checkpoint=path)
    assert continued.generation == len(continued.history.progress) == STORED_GENERATIONS + 5
    assert_holds(continued.history, history, STORED_GENERATIONS)


@pytest.mark.parametrize("name", ["tree", "rules", "itemsets", "patterns"])
def test_estimators_and_miners(name, tmp_path, monkeypatch, capsys):
    fixture = FIXTURES / f"{name}_v1.checkpoint"
    chunk, drive, carries, outcomes = driver._chunk, search.drive, [], []

    def noting_chunk(key, algorithm, data, carry, steps, *rest):
        if steps:
            carries.append(carry)
        return chunk(key, algorithm, data, carry, steps, *rest)

    monkeypatch.setattr(driver, "_chunk", noting_chunk)
    monkeypatch.setattr(search, "drive", lambda *given, **more: outcomes.append(drive(*given, **more)) or outcomes[-1])
    assert getattr(searches, name)(checkpoint=shutil.copy(fixture, tmp_path))

    carry, history = stored_arrays(fixture, "run/0."), stored_arrays(fixture, "run/1.")
    assert carry["generation"] > 0
    assert capsys.readouterr().err == f"resumed at generation {carry['generation']}\n"
    assert_holds(carries[0], carry)  # the first generation that runs starts from the stored population
    assert_holds(outcomes[0].result.history, history, len(history["progress"]))
    assert outcomes[0].result.generation > carry["generation"]


def test_a_tree_with_default_settings_goes_on_with_the_releases_loss_and_depth(tmp_path, capsys):
    path = shutil.copy(fixture := FIXTURES / "tree_defaults_v1.checkpoint", tmp_path)
    options = {"population": 16, "generations": 60, "random_state": 0, "checkpoint": path}
    with pytest.raises(ValueError, match="other settings: loss was"):
        gpuevo.TreeClassifier(loss="brier", **options).fit(*TABLE)
    model, history = gpuevo.TreeClassifier(**options).fit(*TABLE), stored_arrays(fixture, "run/1.")["best_fitness"]
    assert capsys.readouterr().err == f"resumed at generation {len(history)}\n"
    np.testing.assert_array_equal(model.history_[: len(history)], history)
    assert (len(model.history_), model.tree_.loss) == (60, "misclassification")
    assert model.tree_.depth <= 6


ONE_CELL_CHANGED = TABLE[0].assign(ties=TABLE[0].ties.mask(TABLE[0].index == 7, (TABLE[0].ties + 1) % 5)), TABLE[1]


@pytest.mark.parametrize(
    ("name", "other_data", "other_setting"),
    [
        ("tree", ONE_CELL_CHANGED, {"max_depth": 4}),
        ("rules", (TABLE[0].drop(columns="real"), TABLE[1]), {"min_support": 2}),
        ("itemsets", BASKETS[1:], {"seed": 1}),
        ("patterns", PANEL.assign(volume=PANEL.volume.mask(PANEL.index == 7, 1)), {"cost": 0.01}),
    ],
)
def test_another_search_is_refused(name, other_data, other_setting, tmp_path):
    path = shutil.copy(FIXTURES / f"{name}_v1.checkpoint", tmp_path)
    with pytest.raises(ValueError, match="other data"):
        getattr(searches, name)(other_data, checkpoint=path)
    with pytest.raises(ValueError, match=f"other settings: {next(iter(other_setting))} was"):
        getattr(searches, name)(checkpoint=path, **other_setting)


def test_every_older_version_has_a_migration_and_the_fixtures_are_of_the_first():
    assert sorted(migrations.MIGRATIONS) == list(range(1, migrations.VERSION))
    for path in FIXTURES.rglob("*.checkpoint"):
        with zipfile.ZipFile(path) as archive:
            assert json.loads(archive.read("checkpoint.json"))["version"] == 1


def test_a_tables_signature_does_not_depend_on_how_its_columns_print(monkeypatch):
    _, schema = gpuevo.trees.prepare(*TABLE)
    for column in schema.columns:
        monkeypatch.setattr(type(column), "__repr__", lambda _: "a column with a new field")
    assert gpuevo.trees.prepare(*TABLE)[1].signature == 2513947908
