import contextlib
import threading
from typing import NamedTuple

import jax
import pytest
from samples import KEY, assert_same, prepare_table

import gpuevo
from gpuevo import trees
from gpuevo.engine import compiling, traces
from gpuevo.engine.checkpoints.checkpoint import Checkpoint
from gpuevo.engine.driver import Pace
from gpuevo.engine.search import searching


def test_independent_runs_are_under_way_together_and_come_back_in_order():
    meeting = threading.Barrier(3)

    def work(number):
        meeting.wait(timeout=60)
        return number, traces._in_use.get()

    with searching(None, False) as search:
        assert search.side_by_side(work, 3, 3) == [(0, True), (1, True), (2, True)]


@pytest.mark.parametrize("obstacle", ["time limit", "checkpoint", "setting", "one thread"])
def test_runs_take_turns_where_threads_would_change_them(obstacle, tmp_path):
    checkpoint = Checkpoint(tmp_path / "run.ckpt") if obstacle == "checkpoint" else None
    setting = jax.default_matmul_precision("highest") if obstacle == "setting" else contextlib.nullcontext()
    with setting, searching(100 if obstacle == "time limit" else None, False, checkpoint) as search:
        threads = search.side_by_side(lambda _: threading.current_thread(), 2, 1 if obstacle == "one thread" else 2)
        assert list(threads) == [threading.current_thread()] * 2


@pytest.mark.parametrize(
    ("pace", "seconds_left", "expected"),
    [(Pace(), 9, 1), (Pace(1, 1e-6), 9, 8), (Pace(100, 0.4), 9, 50), (Pace(100, 0.4), 0.1, 25), (Pace(400, 0), 9, 512)],
)
def test_a_chunk_fits_its_time_and_grows_by_degrees(pace, seconds_left, expected):
    assert pace.next_chunk(seconds_left) == expected


def test_a_run_after_ctrl_c_has_one_generation_however_fast_the_last_was(press_ctrl_c):
    class Counter(NamedTuple):
        def init(self, key, data):
            return data

        def step(self, key, state, data):
            return state + 1, gpuevo.Metrics(state, state, state)

    with searching(None, False) as search:
        assert search.run("first", KEY, Counter(), 0.0, 500).generation == 500
        press_ctrl_c()
        assert search.run("second", KEY, Counter(), 0.0, 500).generation == 1


def test_a_search_puts_back_the_setting_for_source_locations():
    before = jax.config.values[compiling.LOCATION_FRAMES]
    with pytest.raises(ZeroDivisionError), searching(None, False):
        assert jax.config.values[compiling.LOCATION_FRAMES] == 0 != before
        raise ZeroDivisionError
    assert jax.config.values[compiling.LOCATION_FRAMES] == before


def test_the_users_own_flags_hold_on_a_gpu(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_enable_command_buffer=")
    assert compiling.compiler_options() == {"xla_gpu_graph_min_graph_size": 1}


def test_programs_compiled_together_with_a_gpus_options_serve_the_runs_and_change_nothing(monkeypatch, compilations):
    monkeypatch.setattr(traces, "compiler_options", lambda: compiling.GPU_OPTIONS)  # a CPU checks them too
    (data, _), algorithm = prepare_table(trees), trees.GDT(population=8, max_depth=3)
    with searching(None, False) as search:
        search.compile(algorithm, data)
        compiled = len(compilations)
        first = search.run("first", KEY, algorithm, data, 20)
        second = search.run("second", KEY, algorithm, data, 20, resume=first)
        assert len(compilations) == compiled
    assert_same(second.state, gpuevo.evolve(KEY, algorithm, data, 40).state)


def test_a_population_that_does_not_fit_is_refused_before_its_loop_is_compiled(compilations):
    data, _ = prepare_table(trees, memory_budget="20MB")
    with searching(None, False) as search, pytest.raises(ValueError, match="memory_budget"):
        search.compile(trees.GDT(population=20_000), data)
    assert not [name for name in compilations if "_chunk" in name]
