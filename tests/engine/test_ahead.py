import threading

import jax
import numpy as np
import pytest
from samples import KEY, assert_same, mixed_table, prepare_table, python

import gpuevo
from gpuevo import rules, trees
from gpuevo.bitmaps import building
from gpuevo.datasets.generated import planted_tree
from gpuevo.engine import ahead, compiling, traces
from gpuevo.engine.ahead import LoopAhead
from gpuevo.engine.search import searching

ALGORITHM = trees.GDT(population=6, max_depth=2)


def types(table):
    leaves, structure = jax.tree.flatten(table)
    return structure, [(leaf.shape, leaf.dtype, leaf.weak_type) for leaf in leaves]


@pytest.mark.parametrize("rows", [40, 5_000, 40_000])
@pytest.mark.parametrize("target", ["classes", "weighted classes", "number"])
@pytest.mark.parametrize("pad", [True, False])
def test_the_announced_shapes_are_the_tables(rows, target, pad):
    (X, y), announced = planted_tree(rows, 3), []
    weights = np.linspace(1, 2, rows) if target == "weighted classes" else None
    y = y + X[:, 0] if target == "number" else y + (X[:, 0] > 0.9)
    data, _ = trees.prepare(X.round(1), y, sample_weight=weights, pad=pad, on_shapes=announced.append)
    assert data.target == target
    assert list(map(types, announced)) == [types(data)]


def test_a_program_compiled_for_the_shapes_runs_on_the_table():
    programs, run = [], jax.jit(lambda key, data: gpuevo.evolve(key, ALGORITHM, data, 5))
    data, _ = rules.prepare(*mixed_table(), on_shapes=lambda shapes: programs.append(run.lower(KEY, shapes).compile()))
    assert_same(programs[0](KEY, data).state, gpuevo.evolve(KEY, ALGORITHM, data, 5).state)


def test_shapes_need_a_function_and_one_device():
    with pytest.raises(ValueError, match="on_shapes must be a function"):
        prepare_table(trees, on_shapes=True)
    with pytest.raises(ValueError, match="one device"):
        prepare_table(trees, on_shapes=print, mesh=jax.make_mesh((1,), ("card",)))


@pytest.mark.parametrize(
    "estimator",
    [
        gpuevo.TreeClassifier(population=7, max_depth=2, generations=5),
        gpuevo.RuleClassifier(population=3, max_rules=9, alpha=0.05, generations=5),
    ],
)
def test_a_fit_lowers_its_loop_once_and_before_the_rows_are_read(estimator, monkeypatch, compilations):
    monkeypatch.setattr(traces, "compiler_options", lambda: compiling.GPU_OPTIONS)
    lowered, lower_loop, build_rows = threading.Event(), ahead.lower_loop, building.build_rows

    def lower_and_tell(*arguments):
        loop = lower_loop(*arguments)
        lowered.set()
        return loop

    def build_once_lowered(*arguments):
        assert lowered.wait(300)
        return build_rows(*arguments)

    monkeypatch.setattr(ahead, "lower_loop", lower_and_tell)
    monkeypatch.setattr(building, "build_rows", build_once_lowered)
    estimator.fit(*mixed_table())
    assert len([name for name in compilations if "_chunk" in name]) == 1


class Loop:
    compiled = 0

    def compile(self):
        self.compiled += 1


@pytest.mark.parametrize("given_up", [False, True])
def test_nothing_compiles_for_a_fit_that_has_failed_meanwhile(given_up, monkeypatch):
    lowered, may_go_on = Loop(), threading.Event()
    monkeypatch.setattr(ahead, "lower_loop", lambda *_: may_go_on.wait(60) and lowered)
    with LoopAhead() as loop:
        loop.begin(ALGORITHM, None)
        if not given_up:
            may_go_on.set()
            loop.wait()
    may_go_on.set()
    loop.wait()
    assert lowered.compiled == (not given_up)


def test_a_thread_does_not_trace_without_the_callers_settings(monkeypatch):
    lowered = Loop()
    monkeypatch.setattr(ahead, "lower_loop", lambda *_: lowered)
    with LoopAhead() as loop, jax.numpy_rank_promotion("warn"):
        loop.begin(ALGORITHM, None)
        loop.wait()
    assert lowered.compiled == 0


@pytest.mark.parametrize("first", ["compile", "run"])
def test_an_error_in_the_thread_is_met_again_by_the_search(first):
    algorithm = trees.GDT(population=20_000)
    with LoopAhead() as loop:
        data, _ = prepare_table(trees, memory_budget="20MB", on_shapes=lambda shapes: loop.begin(algorithm, shapes))
        with searching(None, False, loop=loop) as search, pytest.raises(ValueError, match="memory_budget"):
            search.compile(algorithm, data) if first == "compile" else search.run("only", KEY, algorithm, data, 1)


def test_a_bad_time_limit_is_refused_before_the_table_is_prepared(monkeypatch):
    monkeypatch.setattr(building, "build_rows", lambda *_: pytest.fail("the rows were coded"))
    with pytest.raises(ValueError, match="time_limit"):
        gpuevo.TreeClassifier(time_limit=-1).fit(*mixed_table())


def test_a_command_that_ctrl_c_aborts_does_not_wait_for_the_compiler():
    script = """
import runpy, time
from gpuevo.bitmaps import building
from gpuevo.engine import ahead

def never_finish(*_):
    time.sleep(120)
    print("the process waited")

def press_ctrl_c(*_):
    raise KeyboardInterrupt

ahead.lower_loop, building.build_rows = never_finish, press_ctrl_c
runpy.run_module("gpuevo", run_name="__main__")
"""
    done = python("-c", script, "demo")
    assert (done.returncode, done.stdout) == (130, "")
