"""Inputs that act late, against quadrature."""

from dataclasses import replace

import numpy as np
import pytest
from backends.delayed import equations, simulated
from scipy.integrate import quad

from nullcline.backends.kernel import Kernel
from nullcline.backends.segments import Segments
from nullcline.data.column_roles import Roles
from nullcline.data.dataset import Data, interpolate
from nullcline.data.lags import likely_dead_times
from nullcline.inference.dead_times import search_dead_times, with_dead_times_fitted
from nullcline.inference.estimate import TIGHT, Estimate, observe_rows
from nullcline.models.dead_times import DeadTimes, with_dead_times
from nullcline.output.export.module import numpy_module

HOLDS = pytest.mark.parametrize("hold", ["step", "linear"])


def lag(delay, text="x' = u(t - d) - k*x"):
    return equations(text, d=delay, k=0.7)


def two_runs(hold, rows=9):
    rng = np.random.default_rng(0)
    times = np.r_[np.sort(rng.uniform(0, 4, rows)), 3 + np.sort(rng.uniform(0, 4, rows))]
    run, inputs = np.repeat([0, 1], rows), rng.normal(size=(2 * rows, 1))
    roles = Roles("t", "run", ("x",), ("u",), hold)
    return Data(roles, times, run, 0 * inputs, inputs, np.arange(2 * rows))


def input_of(data, run):
    given = data.times[run], data.inputs[run], data.roles.hold
    return lambda t: interpolate(np.array([t]), *given).item()


def response(data, delay):
    """Of `lag`, from zero."""
    found = []
    for run in data.runs:
        times, u = data.times[run], input_of(data, run)
        for end in times:
            corners = [each for each in times + delay if times[0] < each < end]
            kernel = lambda s, u=u, end=end: np.exp(0.7 * (s - end)) * u(s - delay)  # noqa: E731
            found.append(quad(kernel, times[0], end, points=corners or None)[0])
    return np.array(found)[:, None]


def from_zero(model, data):
    return simulated(model, data, 0.0)


def segments_of(data):
    return Segments(data, np.full(len(data), 12), "explicit")


@HOLDS
@pytest.mark.parametrize("delay", [0.0, 0.05, 1.3, 9.0])
def test_a_simulation_is_exact(hold, delay):
    data = two_runs(hold)
    assert from_zero(lag(delay), data) == pytest.approx(response(data, delay), abs=1e-9)


@HOLDS
def test_any_choice_of_rows_sees_the_earlier_inputs(hold):
    data = two_runs(hold)
    nodes, kept = from_zero(lag(1.3), data), np.arange(len(data)) % 9 > 3
    for part in (data.keep(kept), data.take(slice(1, None, 3)), data.cut(np.roll(kept, 2))):
        defects = Kernel(lag(1.3)).defects(segments_of(part), nodes[part.rows])
        assert np.abs(defects).max() < 1e-7


@HOLDS
@pytest.mark.parametrize("scheme", ["explicit", "implicit", "trapezoid"])
@pytest.mark.parametrize("rate", ["u(t - d/k) - k*x^3", "u*u(t - d) - k*(u(t - 2*d) > 0)*x"])
def test_the_jacobians_are_those_of_the_defects(hold, scheme, rate):
    data, model = two_runs(hold), lag(0.61, f"x' = {rate}")
    between, nodes = replace(segments_of(data), scheme=scheme), data.inputs[::-1] / 2
    found = Kernel(model).linearize(between, nodes)
    for index, step in enumerate(1e-5 * np.eye(2)):
        up, down = (
            Kernel(model.replace(theta=model.theta + each)).defects(between, nodes)
            for each in (step, -step)
        )
        assert found.by_theta[:, :, index] == pytest.approx((up - down) / 2e-5, abs=2e-3)
    change = (Kernel(model).defects(between, nodes + 1e-6) - found.values) / 1e-6
    assert (found.before + found.after)[:, 0] == pytest.approx(change, abs=2e-3)


def test_whole_rows_of_a_held_input_meet_the_rows_despite_rounding():
    data = replace(two_runs("step"), times=np.tile(0.1 * np.arange(9), 2))
    model = equations("x' = -x; y = u(t - 0.3)", "y")
    expected = data.inputs[np.maximum(data.rows - 3, data.run_begin)]
    assert np.array_equal(observe_rows(model, data, data.inputs).values, expected)
    assert np.array_equal(data.delayed([0.3]).inputs, expected)


def test_a_column_that_shows_a_delayed_input_has_a_slope_in_the_delay():
    data, model = two_runs("linear"), equations("x' = -x; y = x + u(t - d)", "y", d=0.4)
    found = observe_rows(model, data, data.inputs, derivatives=True)
    later = observe_rows(model.replace(theta=model.theta + 1e-7), data, data.inputs).values
    assert np.abs(found.by_theta).max() > 1
    assert found.by_theta[:, :, 0] == pytest.approx((later - found.values) / 1e-7, abs=1e-4)


def test_a_delay_that_parameters_make_negative_is_undefined():
    model = equations("x' = u(t - (a - b))", a=1, b=2)
    assert np.isnan(from_zero(model, two_runs("step"))[1:9]).all()


@HOLDS
def test_any_model_takes_dead_times(hold):
    data, plain = two_runs(hold), equations("x' = u - k*x", k=0.7)
    written, wrapped = with_dead_times(plain, [1.3]), DeadTimes.of(plain, [1.3])
    assert "u(t - u_delay)" in written.text()
    assert "u(t - 1.3)" in wrapped.text()
    expected = from_zero(lag(1.3), data)
    for model in (written, wrapped, DeadTimes.restore(*wrapped.describe())):
        assert from_zero(model, data) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("model", [lag(1.3), DeadTimes.of(equations("x' = u - k*x", k=0.7), [1.3])])
def test_exported_code_asks_for_the_earlier_input(model):
    module = {}
    exec(numpy_module(model), module)
    assert module["rhs"](2.0, [1.0], np.sin) == pytest.approx(np.sin(0.7) - 0.7)
    assert module["rhs"](2.0, [1.0], {"u": 3.0}) == pytest.approx(2.3)


def test_exported_code_sets_out_from_rest_under_its_stated_input():
    module, model = {}, lag(1.3, "x' = u(t - d) - k*x; x(start) = steady(u = 1.4)")
    exec(numpy_module(model), module)
    found = module["simulate"]({}, [0, 1], lambda t: 1.4 * (t < 0))["x"]
    assert found == pytest.approx([2, 2])


def excited(delay, rows=400):
    rng = np.random.default_rng(1)
    inputs, roles = rng.choice([-1.0, 1.0], (rows, 1)), Roles("t", None, ("x",), ("u",), "step")
    data = Data(roles, 0.5 * np.arange(rows), np.zeros(rows, int), inputs, inputs, np.arange(rows))
    return replace(data, measured=from_zero(lag(delay), data) + 0.02 * rng.normal(size=(rows, 1)))


@pytest.mark.parametrize("delay", [0.0, 1.5, 41.0])
def test_the_data_alone_show_a_dead_time_of_whole_rows(delay):
    assert any(each == pytest.approx([delay]) for each in likely_dead_times(excited(delay))[:2])


def test_the_search_finds_a_dead_time_that_is_far_from_its_start():
    data, plain = excited(20.2), equations("x' = b*u - k*x", b=0.8, k=0.5)
    start = Estimate.begin(data.delayed([2.0]), plain, data.measured, data.scales)
    start = with_dead_times_fitted(start, data, [2.0]).with_process(level=TIGHT)
    found = search_dead_times(start.with_observation(sigma=np.array([0.02]))).model
    values = dict(zip(found.parameter_names, found.theta, strict=True))
    assert values == pytest.approx({"b": 1.0, "u_delay": 20.2, "k": 0.7}, abs=0.02)
