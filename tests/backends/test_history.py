"""Delayed states, against the closed forms of x' = -k*x(t - d)."""

from dataclasses import replace
from math import factorial

import numpy as np
import pytest
from backends.delayed import equations, estimate_of, rows_at, simulated

from nullcline.backends.kernel import Kernel
from nullcline.backends.native.crossing import Control
from nullcline.backends.segments import Segments
from nullcline.inference.estimate import EXACT
from nullcline.inference.propagation import lyapunov_exponent
from nullcline.output.export.mathematics import sympy_equations
from nullcline.output.export.module import numpy_module


def decay(t, delay):
    """Of x' = -x(t - delay), from a history of 1."""
    terms = range(min(int(t / delay) + 2, 60) if delay else 60)
    return sum((-max(t - (n - 1) * delay, 0)) ** n / factorial(n) for n in terms)


@pytest.mark.parametrize("delay", [0.0, 1e-6, 0.013, 0.37, 1.0, 9.0])
@pytest.mark.parametrize("times", [[0, 5.0], np.arange(51) / 10, [0, 0.3, 0.3, 2.2, 4.9]])
def test_a_simulation_is_exact_whatever_the_rows(delay, times):
    data = rows_at(np.array(times) + 100, runs=2)
    expected = [decay(each - 100, delay) for each in data.times]
    found = simulated(equations("x' = -x(t - d)", d=delay), data)
    assert found[:, 0] == pytest.approx(expected, abs=2e-9)


def test_a_late_step_in_an_input_sets_off_kinks_of_its_own():
    times = np.arange(13) / 2
    found = simulated(equations("x' = u(t - 0.2) - x(t - 0.7)"), rows_at(times, times >= 1), 0.0)
    assert found[:, 0] == pytest.approx([1 - decay(max(t - 1.2, 0), 0.7) for t in times], abs=1e-9)


def test_two_delays_of_two_states():
    model = equations(
        "x' = -y(t - 0.3); y' = -x(t - 0.3)*(1 + z(t - 0.11)); z' = -z",
    )
    data = rows_at(np.linspace(0, 3, 4))
    found = simulated(model, data, np.array([1.0, 1.0, 0.0]))
    assert found[:, 1] == pytest.approx([decay(t, 0.3) for t in data.times], abs=1e-9)


def test_a_relay_with_a_delay_swings_as_a_triangle():
    data = rows_at(np.arange(9.0) + np.r_[0, np.full(8, 0.25)])
    found = simulated(equations("x' = -sign(x(t - 1))"), data)
    assert found[1:, 0] == pytest.approx([-0.25, -0.75, 0.25, 0.75] * 2, abs=1e-6)


def test_rows_that_are_set_are_the_history():
    # A cosine solves it.
    model, data = equations("x' = -x(t - d)", d=np.pi / 2), rows_at(np.arange(200) / 20)
    starts = np.where(data.times < 1.7, np.cos(data.times), np.nan)[:, None]
    found = Kernel(model).simulate(data, starts, np.ones(1), "adaptive")
    assert found[:, 0] == pytest.approx(np.cos(data.times), abs=2e-6)


def test_exact_defects_vanish_along_a_solution_and_interpolated_ones_nearly():
    model, data = equations("x' = -x(t - 0.83)"), rows_at(np.arange(60) / 10, runs=2)
    nodes, loose = simulated(model, data), Segments(data, np.ones(120, int), "explicit")
    none = np.zeros(120, bool)
    exact = replace(loose, control=Control(np.ones(1), tolerance=1e-11), bridged=none)
    assert np.abs(Kernel(model).defects(exact, nodes)).max() < 1e-10
    assert np.abs(Kernel(model).defects(loose, nodes)).max() < 1e-4


@pytest.mark.parametrize("scheme", ["explicit", "implicit", "trapezoid"])
@pytest.mark.parametrize("delay", [0.04, 0.77])
def test_the_jacobians_are_those_of_the_defects(scheme, delay):
    rng = np.random.default_rng(0)
    model = equations("x' = y(t - d)*x - k*x(t - 2*d)^2; y' = x*u(t - d)", d=delay, k=0.4)
    data = rows_at(np.sort(rng.uniform(0, 4, 20)), rng.normal(size=40), runs=2)
    between, (nodes, along) = Segments(data, np.full(40, 2), scheme), rng.normal(size=(2, 40, 2))
    found, step = Kernel(model).linearize(between, nodes), np.array([0.3, -0.8])
    moved = Kernel(model.replace(theta=model.theta + 1e-7 * step))
    change = (moved.defects(between, nodes + 1e-7 * along) - found.values) / 1e-7
    links = found.before @ np.roll(along, 1, axis=0)[:, :, None] + found.after @ along[:, :, None]
    far = found.far.slopes @ along[found.far.rows, found.far.states][:, :, None]
    assert (links + far)[:, :, 0] + found.by_theta @ step == pytest.approx(change, abs=1e-3)
    assert np.all(found.far.rows <= np.arange(40)[:, None])


@pytest.mark.parametrize(("delay", "exponent"), [(0.05, -1.0541), (np.pi / 2, 0.0), (2.0, 0.0864)])
def test_paths_part_as_the_leading_root_says(delay, exponent):
    estimate = estimate_of(equations("x' = -x(t - d)", d=delay), rows_at(np.arange(1500) / 10))
    found = lyapunov_exponent(estimate.with_process(level=EXACT))
    assert found == pytest.approx(exponent, abs=0.02)


def test_exported_code_takes_a_constant_history_or_a_function():
    module, times = {}, np.linspace(0, 4, 9)
    exec(numpy_module(equations("x' = u(t - 1) - x(t - d)", d=np.pi / 2)), module)
    found = module["simulate"]({"x": 1.0}, times, [0.0])["x"]
    assert found == pytest.approx([decay(t, np.pi / 2) for t in times], abs=1e-7)
    found = module["simulate"](lambda t: [np.cos(t)], times, lambda t: 1.0 * (t < 0))["x"]
    assert found == pytest.approx(np.cos(times), abs=1e-7)
    with pytest.raises(ValueError, match="call simulate"):
        module["rhs"](0.0, [1.0], [0.0])


def test_sympy_shows_the_earlier_time():
    assert (
        str(sympy_equations(equations("x' = u(t - 1) - x(t - 2)"))[0].rhs) == "u(t - 1) - x(t - 2)"
    )
