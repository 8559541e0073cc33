import contextlib
import dataclasses
import signal
import threading
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from samples import KEY, assert_same

import gpuevo
from gpuevo.engine import driver
from gpuevo.engine.driver import Limits
from gpuevo.engine.interrupts import interrupts
from gpuevo.engine.progress import progress_bar


class Climber(NamedTuple):
    """Someone else's algorithm: it climbs to `data` by random steps."""

    stride: float = 1.0

    def init(self, key, data):
        return jax.random.uniform(key)

    def step(self, key, state, data):
        state = jnp.minimum(state + self.stride * jax.random.uniform(key), data)
        return state, gpuevo.Metrics(state, state, state)


def test_generation_g_gets_the_key_folded_with_g():
    draws = [jax.random.uniform(jax.random.fold_in(KEY, generation)) for generation in range(6)]
    result = gpuevo.evolve(KEY, Climber(), 100.0, generations=5)
    np.testing.assert_allclose(result.history.best_fitness, np.cumsum(draws)[1:], rtol=1e-6)


def test_an_object_that_is_no_pytree_runs_and_its_changes_are_seen():
    @dataclasses.dataclass
    class Plain:
        stride: float
        init = Climber.init

        def step(self, key, state, data):
            return state + self.stride, {"best_fitness": state, "progress": state}

    plain = Plain(1.0)
    first = gpuevo.evolve(KEY, plain, None, 4).state
    plain.stride = 2.0
    assert gpuevo.evolve(KEY, plain, None, 4).state == pytest.approx(first + 4)
    assert gpuevo.run(KEY, plain, None, 4, patience=2).state == pytest.approx(first + 4)


@pytest.mark.parametrize("chunk_seconds", [0, 10])
def test_patience_stops_at_the_same_generation_whatever_the_chunks(monkeypatch, chunk_seconds):
    monkeypatch.setattr(driver, "CHUNK_SECONDS", chunk_seconds)
    reached = int(gpuevo.evolve(KEY, Climber(), 20.0, 200).history.progress.argmax()) + 1
    result = gpuevo.run(KEY, Climber(), 20.0, patience=7)
    assert result.generation == reached + 7
    assert_same(result, gpuevo.evolve(KEY, Climber(), 20.0, reached + 7))


def test_run_compiles_once_for_any_limits(compilations):
    gpuevo.run(KEY, Climber(), 1e9, 3)
    compilations.clear()
    result = gpuevo.run(KEY, Climber(2.0), 1e9, 2000, patience=5000, time_limit=1e4)
    assert compilations == []
    assert result.generation == 2000


def drive(limits, advance):
    with interrupts() as interrupted:
        return driver.drive(KEY, Climber(), 1e9, limits, None, advance, interrupted)


def test_a_time_limit_ends_a_run_that_has_no_other_end():
    assert gpuevo.run(KEY, Climber(), 1e9, time_limit=0).generation == 1
    assert drive(Limits.checked(None, 0.05, None), lambda *_: None).reason == "time_limit"


def test_ctrl_c_gives_the_result_so_far(press_ctrl_c):
    outcome = drive(Limits.checked(10**5, None, None), press_ctrl_c)
    assert outcome.reason == "interrupt"
    assert_same(outcome.result, gpuevo.evolve(KEY, Climber(), 1e9, int(outcome.result.generation)))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_progress_goes_to_standard_error(capsys):
    gpuevo.run(KEY, Climber(), 9.0, 50, progress=True)
    captured = capsys.readouterr()
    assert captured.out == ""
    assert "50 generations" in captured.err


@pytest.mark.parametrize("pressed", [False, True])
def test_a_bar_that_is_still_compiling_shows_that_ctrl_c_was_heard(pressed, capsys):
    interrupted = threading.Event()
    with contextlib.suppress(KeyboardInterrupt), progress_bar("evolving", 10, True, interrupted):
        if pressed:
            interrupted.set()
        raise KeyboardInterrupt  # which leaves the bar as it stood
    shown = capsys.readouterr().err
    assert ("Ctrl-C again" in shown, "compiling" in shown) == (pressed, not pressed)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gpuevo.run(KEY, Climber(), 1.0), "never end"),
        (lambda: gpuevo.run(KEY, Climber(), 1.0, patience=0), "patience must be"),
        (lambda: gpuevo.run(KEY, Climber(), 1.0, time_limit=-1), "time_limit must be"),
        (lambda: gpuevo.evolve(KEY, Climber(), 1.0, 2.5), "generations must be"),
        (lambda: gpuevo.evolve(0, Climber(), 1.0, 2), "jax.random.key"),
        (lambda: gpuevo.evolve(KEY, Climber, 1.0, 2), "init and step"),
        (lambda: jax.jit(lambda key: gpuevo.run(key, Climber(), 1.0, 2))(KEY), "use evolve"),
        (lambda: gpuevo.subset([1, 2], [True, False]), "prepare"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_batch_is_indexed_as_an_array_of_runs():
    numbers = jnp.arange(12).reshape(2, 6)
    runs = gpuevo.Result(numbers[..., None] + jnp.zeros(3, int), None, numbers)
    for index in [1, (1, -2), (..., 4), (slice(None), [0, 5]), np.int8(0), jnp.array(1), np.asarray(numbers) > 7]:
        np.testing.assert_array_equal(runs[index].state[..., 2], numbers[index])
    assert jax.jit(lambda index: runs[1, index].generation)(2) == 8
    for index in [(5, 99), (0, 6), (0, 0, 0), np.int64(2), jnp.array(-3), [0, 2]]:
        with pytest.raises(IndexError, match="in a batch of 2 x 6"):
            runs[index]
