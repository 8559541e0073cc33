"""Programs that are kept between processes: never a stale one, and never a failure for a damaged one."""

import dataclasses
import os
import time

import jax
import numpy as np
import pytest
from samples import KEY, python

import gpuevo
from gpuevo import trees
from gpuevo.engine import traces
from gpuevo.engine.cache import trim_cache
from gpuevo.tables.objectives import LogLoss

FIT = """
import gpuevo, jax
from gpuevo.rules import Covering
traced, step = [], Covering.step
Covering.step = lambda *given: traced.append(1) or step(*given)
gpuevo.enable_cache({folder!r})
X, y = [[row % 7, row % 5] for row in range({rows})], [row % 7 > 2 for row in range({rows})]
print(bool(gpuevo.RuleClassifier(random_state=0, generations=20).fit(X, y).score(X, y) == 1), bool(traced))
"""
PROGRAM = """
import os
del os.environ["JAX_COMPILATION_CACHE_DIR"]
import gpuevo, jax
jax.numpy.zeros(3).sum()  # JAX has then decided to do without a cache
gpuevo.enable_cache()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
print(jax.jit(lambda x: x + 1)(1))
"""
THREE_PROGRAMS = """
import resource, sys
import gpuevo, jax
gpuevo.enable_cache()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
if sys.argv[1] == "full":
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
print(jax.numpy.square(2) + jax.numpy.abs(2))
"""


def test_an_entry_that_was_cut_off_is_written_again(tmp_path):
    def run():
        done = python("-c", PROGRAM, XDG_CACHE_HOME=str(tmp_path), JAX_PLATFORMS="cpu")
        assert (done.stdout, "Error reading" in done.stderr) == ("2\n", False)

    run()
    (entry,) = tmp_path.glob("gpuevo/*-cache")
    entry.write_bytes(entry.read_bytes()[:50])
    run()
    assert entry.stat().st_size > 50


@pytest.mark.parametrize("fault", ["under a file", "full"])
def test_a_failing_folder_gets_one_warning(fault, tmp_path):
    (tmp_path / "file").touch()
    folder = tmp_path / "file" / "cache" if fault == "under a file" else tmp_path / "cache"
    done = python("-c", THREE_PROGRAMS, fault, JAX_COMPILATION_CACHE_DIR=str(folder), JAX_PLATFORMS="cpu")
    assert (done.stdout, done.stderr.count("UserWarning")) == ("6\n", 1)
    assert f"cannot write to {folder}" in done.stderr


def test_the_programs_that_were_used_longest_ago_go_and_data_sets_stay(tmp_path):
    names = ["tables/adult.data", "xla_gpu_tuning/old", "old-trace", "newer-cache", "newest-trace"]
    for age, name in enumerate(names):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(bytes(100))
        os.utime(path, (age, 0))
    trim_cache(tmp_path, 250)
    assert [name for name in names if (tmp_path / name).exists()] == [names[0], *names[3:]]


@pytest.mark.slow
def test_a_second_process_fits_other_rows_without_tracing_or_compiling(tmp_path):
    def run(rows):
        done = python("-c", FIT.format(folder=str(tmp_path / "new"), rows=rows), GPUEVO_KEEP_TRACES="1")
        return done.stdout or done.stderr, sorted(tmp_path.glob("new/*_chunk-*"))

    printed, kept = run(200)
    assert (printed, len([each for each in kept if not each.name.endswith("atime")])) == ("True True\n", 2)
    assert run(190) == ("True False\n", kept)


@pytest.fixture
def in_new_process(tmp_path):
    """A function that calls one function as a new process would, and returns its result and whether it was traced."""
    traced = []

    def scaled(algorithm, values):
        traced.append(1)
        return gpuevo.Metrics(values * algorithm.alpha * algorithm.population, values, None)

    def call(algorithm, values=np.ones(3, np.float32)):  # noqa: B008
        traced.clear()
        with traces.using_kept_traces():
            result = traces.KeptJit(lambda *given: scaled(*given))(algorithm, jax.device_put(values))
        assert type(result) is gpuevo.Metrics
        return result.best_fitness.tolist(), bool(traced)

    traces.keep_traces_in(tmp_path)
    yield call
    traces.keep_traces_in(None)


def test_a_trace_serves_other_rates_but_no_other_sizes_shapes_settings_or_source(in_new_process, monkeypatch):
    algorithm = trees.GDT(population=4, alpha=0.5, loss="log_loss")
    assert in_new_process(algorithm) == ([2] * 3, True)
    assert in_new_process(dataclasses.replace(algorithm, alpha=2)) == ([8] * 3, False)
    assert in_new_process(dataclasses.replace(algorithm, population=6)) == ([3] * 3, True)
    assert in_new_process(dataclasses.replace(algorithm, loss="brier")) == ([2] * 3, True)
    assert in_new_process(algorithm, np.ones(2, np.float32)) == ([2] * 2, True)
    with jax.default_matmul_precision("highest"):
        assert in_new_process(algorithm) == ([2] * 3, True)
    assert in_new_process(algorithm) == ([2] * 3, False)
    monkeypatch.setattr(traces, "_store", traces._store._replace(code="another"))
    assert in_new_process(algorithm) == ([2] * 3, True)


@pytest.mark.parametrize("enabled_again", [False, True])
def test_nothing_is_kept_once_the_source_has_changed_under_a_process(
    in_new_process, tmp_path, monkeypatch, enabled_again
):
    (source := tmp_path / "source").mkdir()
    (source / "search.py").write_text("old = True")
    monkeypatch.setattr(traces, "SOURCE", source)
    monkeypatch.setattr(traces, "LOADED_AT", time.time() + 60)
    traces.keep_traces_in(tmp_path)
    in_new_process(trees.GDT(population=4))
    (source / "search.py").write_text("old = False")
    os.utime(source / "search.py", (0, time.time() + 120))
    if enabled_again:
        traces.keep_traces_in(tmp_path)
    in_new_process(trees.GDT(population=6))
    assert len(list(tmp_path.glob("*-trace"))) == 1


@pytest.mark.parametrize("folder", ["", True, "gs://bucket/cache"])
def test_the_folder_must_be_a_local_path(folder):
    with pytest.raises(ValueError, match="path of a local folder"):
        gpuevo.enable_cache(folder)


class OwnLoss(LogLoss):
    pass


class OwnSearch(trees.GDT):
    pass


@pytest.mark.parametrize(
    "algorithm", [trees.GDT(fitness=lambda tally: tally.accuracy), trees.GDT(loss=OwnLoss()), OwnSearch()]
)
def test_nothing_is_kept_of_a_users_code(in_new_process, tmp_path, algorithm):
    assert [in_new_process(algorithm)[1] for _ in range(2)] == [True, True]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("damage", [lambda stored: stored[:-9], lambda stored: b"", lambda stored: stored[::-1]])
def test_a_damaged_trace_is_written_again(in_new_process, tmp_path, damage):
    expected, _ = in_new_process(trees.GDT())
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [in_new_process(trees.GDT()) for _ in range(2)] == [(expected, True), (expected, False)]


def test_a_folder_that_cannot_be_written_only_costs_time(in_new_process, tmp_path):
    (tmp_path / "file").touch()
    traces.keep_traces_in(tmp_path / "file")
    assert [in_new_process(trees.GDT(population=4, alpha=1)) for _ in range(2)] == [([4] * 3, True)] * 2


@pytest.mark.usefixtures("in_new_process")
def test_what_run_returns_is_free_to_move_to_other_devices(tmp_path):
    data, _ = trees.prepare([[1], [2], [8], [9]], ["low", "low", "high", "high"])
    result = gpuevo.run(KEY, trees.GDT(population=16, max_depth=3), data, 1)
    assert (result.state.fitness.committed, list(tmp_path.iterdir())) == (False, [])
