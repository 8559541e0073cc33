"""Imports point one way, and heavy libraries load only where they are needed."""

import ast

import pytest
from samples import ROOT, python

import gpuevo

LAYERS = [{"app"}, {"io"}, {"trees", "rules", "itemsets", "patterns"}, {"tables"}, {"bitmaps"}, {"engine"}]
DEPTH = {package: depth for depth, layer in enumerate(LAYERS) for package in layer}
HEAVY = {"pandas", "sklearn", "matplotlib", "pyarrow"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("package", sorted(path.parent.name for path in ROOT.glob("gpuevo/*/__init__.py")))
def test_imports_point_down(package):
    for path in (ROOT / "gpuevo" / package).rglob("*.py"):
        for library, *inside in imports(path):
            if library == "gpuevo" and package != "app":
                assert inside[0] == package or DEPTH[inside[0]] > DEPTH[package], f"{path} imports {inside[0]}"
            assert package in ("app", "io") or library not in HEAVY, f"{path} imports {library}"
            assert package != "tables" or (library != "jax" and inside[:1] not in (["bitmaps"], ["engine"]))


def test_importing_loads_nothing_heavy_and_changes_no_setting():
    script = f"""
import sys, gpuevo, gpuevo.app.cli
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
gpuevo.evolve, gpuevo.run, gpuevo.trees.prepare([[0], [1]], [0, 1])
assert not {HEAVY} & set(sys.modules)
assert all(jax.config.values[name] == value for name, value in before.items())
"""
    done = python("-W", "error", "-c", script)
    assert done.returncode == 0, done.stderr


def test_every_public_name_exists_and_is_documented():
    assert all(getattr(gpuevo, name).__doc__ for name in gpuevo.__all__)
    for family in (gpuevo.trees, gpuevo.rules, gpuevo.itemsets, gpuevo.patterns, gpuevo.datasets):
        assert all(getattr(family, name).__doc__ for name in family.__all__)
    with pytest.raises(AttributeError):
        _ = gpuevo.no_such_name
