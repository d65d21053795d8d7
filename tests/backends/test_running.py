"""Threads, the callback to JAX, Ctrl-C, and the cache of machine code."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from samples import stored

from nullcline.backends import flows
from nullcline.backends.kernel import Kernel
from nullcline.backends.native import programs
from nullcline.backends.points import Points
from nullcline.backends.segments import Segments
from nullcline.cache import cached
from nullcline.data.column_roles import Roles
from nullcline.data.dataset import Data
from nullcline.systems.written import from_text

LORENZ = from_text("x' = s*(y - x); y' = x*(28 - z) - y; z' = x*y - 8*z/3", {"s": 10})


def runs(count, samples, step=0.05):
    times, none = np.tile(step * np.arange(samples), count), np.zeros((count * samples, 0))
    run = np.repeat(np.arange(count), samples)
    return Data(Roles("t", "run", ()), times, run, none, none, np.arange(len(times)))


def everything(model, data):
    kernel, size, rng = Kernel(model), len(model.states), np.random.default_rng(0)
    nodes = rng.normal(size=(len(data), size))
    starts, counts = np.where(data.first[:, None], nodes, np.nan), rng.integers(1, 4, len(data))
    at, wanted = Points(data.times, nodes, data.inputs), np.arange(len(model.theta)) % 3 == 0
    yield from kernel.rates_and_jacobians(at)
    for scheme in ("explicit", "implicit", "trapezoid"):
        yield from kernel.linearize(Segments(data, counts, scheme), nodes, wanted)[:4]
    for solver in ("adaptive", "stiff"):
        yield kernel.simulate(data, starts, np.ones(size), solver)
    yield from kernel.tangents(at.take(slice(1)), np.eye(size), 0.1, 3)


@pytest.mark.parametrize("cores", [2, 7])
def test_results_do_not_depend_on_the_number_of_cores(cores, monkeypatch):
    data = runs(70, 9)
    monkeypatch.setattr(programs, "cores", lambda: 1)
    alone = list(everything(LORENZ, data))
    monkeypatch.setattr(programs, "cores", lambda: cores)
    monkeypatch.setattr(programs, "_LEAST_SHARED", 0)
    for found, expected in zip(everything(LORENZ, data), alone, strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("count", [1, 20])
def test_a_compiled_tape_gives_the_same_bits_as_the_interpreter(count, monkeypatch):
    model = from_text("x' = tanh(y) - k*x^3; y' = sin(x)/(2 + exp(y))^0.5", {"k": 0.3})
    interpreted = list(everything(model, runs(count, 9)))
    monkeypatch.setattr(programs, "_HOT_CALLS", -1)
    monkeypatch.setattr(programs, "interpreter", None)
    for found, expected in zip(everything(model, runs(count, 9)), interpreted, strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("solver", ["adaptive", "stiff", "rk4"])
def test_a_run_is_the_same_alone_as_beside_others(solver):
    data, kernel = runs(20, 30), Kernel(LORENZ)
    starts = np.where(data.first[:, None], np.random.default_rng(0).normal(size=(600, 3)), np.nan)
    starts[30] = 1e200
    together = kernel.simulate(data, starts, np.ones(3), solver, 0.01)
    alone = kernel.simulate(runs(1, 30), starts[:30], np.ones(3), solver, 0.01)
    assert np.isfinite(alone).all() and np.isnan(together[59]).all()
    np.testing.assert_array_equal(together[:30], alone)


def test_a_large_network_gives_the_same_through_jax(monkeypatch):
    model, data = stored("neural").model, runs(2, 3)
    traced = list(everything(model, data))
    monkeypatch.setattr(programs, "MOST_TRACED", 0)
    for found, expected in zip(everything(model, data), traced, strict=True):
        np.testing.assert_allclose(found, expected, 1e-7, 1e-8)


def test_long_runs_of_a_wide_network_are_the_same_through_jax(monkeypatch):
    data, kernel = runs(2, 70), Kernel(stored("neural").model)
    starts = np.where(data.first[:, None], [[0.5, 0.2]], np.nan)
    starts[70] = -1, 0
    native = kernel.simulate(data, starts, np.ones(2), "adaptive")
    monkeypatch.setattr(flows, "_WIDE", 0)
    monkeypatch.setattr(flows, "_LEAST_FOR_JAX", 0)
    monkeypatch.setattr(flows, "integrate", None)
    found = kernel.simulate(data, starts, np.ones(2), "adaptive")
    np.testing.assert_allclose(found, native, atol=1e-7)


def test_a_failure_in_a_callback_reaches_the_caller(monkeypatch):
    from nullcline.backends.jax import calling

    monkeypatch.setattr(programs, "MOST_TRACED", 0)
    monkeypatch.setattr(calling.CalledProgram, "_compute", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        next(everything(stored("neural").model, runs(1, 2)))


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_signal_ends_an_endless_solve():
    def interrupt(*_):
        raise TimeoutError

    # Each of these runs takes 100,000 steps, which would be hours in all.
    kernel, count = Kernel(from_text("x' = v; v' = -x", {})), 2 * 10**5
    run, none = np.arange(count) // 2, np.zeros((count, 0))
    data = Data(Roles("t", None, ()), np.arange(count) % 2 * 1e4, run, none, none, run)
    starts = np.where(data.first[:, None], np.ones(2), np.nan)
    before, threads = signal.signal(signal.SIGALRM, interrupt), threading.active_count()
    kernel.simulate(data.take(slice(0, 32, 2)), starts[:32:2], np.ones(2), "stiff")
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        with pytest.raises(TimeoutError):
            kernel.simulate(data, starts, np.ones(2), "stiff")
    finally:
        signal.signal(signal.SIGALRM, before)
    assert threading.active_count() == threads


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("nullcline.cache.user_cache_path", lambda *_, **__: tmp_path / "own")
    return tmp_path / "own"


def test_the_cache_gives_back_what_was_made_for_that_name_and_version(folder):
    assert cached("a", "1", lambda: b"first") == b"first"
    assert cached("a", "1", lambda: b"again") == b"first"
    assert cached("b", "1", lambda: b"other") == b"other"
    assert cached("a", "2", lambda: b"newer") == b"newer"
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize("damage", [lambda b: b[:-1], lambda b: b"", lambda b: b[:-1] + b"!"])
def test_a_damaged_entry_is_made_again(folder, damage):
    cached("a", "1", lambda: b"first")
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cached("a", "1", lambda: b"again") == b"again"
    assert cached("a", "1", lambda: b"third") == b"again"


def test_a_cache_that_cannot_be_used_does_no_harm(folder, monkeypatch):
    folder.write_text("a file in its place")
    assert cached("a", "1", lambda: b"first") == b"first"
    folder.unlink()

    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(os, "fsync", refuse)
    assert cached("a", "1", lambda: b"again") == b"again"
    assert not list(folder.iterdir())


def test_processes_that_fill_one_cache_at_once_agree(tmp_path):
    program = "import nullcline as nc; print(nc.generate('x\\' = -x', start={'x': 1}).x.sum())"
    variables = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    started = [
        subprocess.Popen([sys.executable, "-c", program], env=variables, stdout=subprocess.PIPE)
        for _ in range(2)
    ]
    first, second = (float(each.communicate()[0]) for each in started)
    assert first == second > 1
