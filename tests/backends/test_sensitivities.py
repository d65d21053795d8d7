"""Adaptive runs to a time or a root, against closed forms and SciPy."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from nullcline.backends.intervals import Intervals
from nullcline.backends.kernel import Kernel
from nullcline.backends.native.crossing import Control
from nullcline.backends.sensitivities import with_sensitivities
from nullcline.language.parser import parse
from nullcline.systems.written import from_text

both = pytest.mark.parametrize("solver", ["adaptive", "stiff"])
BALL = from_text("h' = v; v' = -g", {"g": 9.8})


def arrive(model, starts, length, solver, *conditions, begin=0.0):
    starts = np.array(starts, float, ndmin=2)
    intervals = Intervals.even(model, np.full(len(starts), begin), length, starts[:, :0])
    expressions = [parse(f"stop = {each}")[0].value for each in conditions]
    return Kernel(model).arrival(intervals, starts, np.ones(starts.shape[1]), solver, expressions)


@both
def test_a_run_stops_at_its_time_with_the_exact_sensitivities(solver):
    found = arrive(from_text("x' = -k*x^2", {"k": 0.5}), [[2], [4]], 3.0, solver, begin=1.0)
    start = np.array([2, 4])
    end = start / (1 + 1.5 * start)
    assert found.times.tolist() == [4, 4] and found.condition.tolist() == [-1, -1]
    np.testing.assert_allclose(found.states[:, 0], end, 1e-8)
    np.testing.assert_allclose(found.by_state[:, 0, 0], (end / start) ** 2, 1e-7)
    np.testing.assert_allclose(found.by_theta[:, 0, 0], -3 * end**2, 1e-7)
    assert not found.time_by_state.any() and not found.time_by_theta.any()


@both
def test_sensitivities_are_resolved_though_the_state_is_at_rest(solver):
    model = from_text("x' = v; v' = -x + a*sin(3*t)", {"a": 0.0})
    found = arrive(model, [0, 0], 10.0, solver)
    turn = [[np.cos(10), np.sin(10)], [-np.sin(10), np.cos(10)]]
    np.testing.assert_allclose(found.by_state[0], turn, atol=1e-6)
    assert found.by_theta[0, 0, 0] == pytest.approx((3 * np.sin(10) - np.sin(30)) / 8, abs=1e-6)


@both
def test_a_run_stops_at_the_first_root_and_its_derivatives_follow_the_root(solver):
    found = arrive(BALL, [[5, 0], [500, 0], [5, 30]], 2.0, solver, "-h", "h - 20")
    time = (2 * 5 / 9.8) ** 0.5
    rising = (30 - (30**2 - 2 * 9.8 * 15) ** 0.5) / 9.8
    assert found.condition.tolist() == [0, -1, 1]
    np.testing.assert_allclose(found.times, [time, 2, rising], 1e-12)
    np.testing.assert_allclose(found.states[0], [0, -9.8 * time], atol=1e-12)
    assert found.states[0, 0] < 0 and found.states[2, 0] > 20
    np.testing.assert_allclose(found.time_by_state[0], [time / 10, 1 / 9.8], 1e-9)
    np.testing.assert_allclose(found.time_by_theta[0], -time / 2 / 9.8, 1e-9)
    np.testing.assert_allclose(found.by_state[0], [[0, 0], [-1 / time, 0]], atol=1e-9)
    np.testing.assert_allclose(found.by_theta[0, :, 0], [0, -time / 2], atol=1e-9)


@both
def test_a_condition_may_hold_the_time_and_parameters(solver):
    found = arrive(from_text("x' = -k*x", {"k": 2.0}), [1], 5.0, solver, "t - 1/k")
    assert found.times.item() == pytest.approx(0.5, rel=1e-13)
    assert found.time_by_theta.item() == pytest.approx(-0.25)
    assert found.by_theta.item() == pytest.approx(0, abs=1e-8)


def test_a_condition_that_begins_true_must_first_turn_false():
    found = arrive(from_text("x' = v; v' = -x", {}), [1, 0], 10.0, "adaptive", "x - 0.5")
    assert found.times.item() == pytest.approx(5 * np.pi / 3, rel=1e-8)


@both
def test_a_run_that_blows_up_is_nan_and_spares_the_others(solver):
    found = arrive(from_text("x' = x^2", {}), [[1], [-1]], 3.0, solver)
    assert all(np.isnan(each[0]).all() for each in (found.times, found.states, found.by_state))
    assert found.states[1, 0] == pytest.approx(-0.25)


def test_robertsons_reactions_and_their_sensitivities_over_ten_decades():
    text = "a' = -p*a + r*b*c; b' = p*a - r*b*c - q*b^2; c' = q*b^2"
    model = from_text(text, {"p": 0.04, "q": 3e7, "r": 1e4})

    def reference(theta):
        def rates(t, x):
            return model.replace(theta=theta).rates(t, x, ())

        return solve_ivp(rates, (0, 1e4), [1, 0, 0], "LSODA", rtol=1e-11, atol=1e-16).y[:, -1]

    intervals = Intervals.even(model, np.zeros(1), 1e4, np.zeros((1, 0)))
    found = Kernel(model).arrival(intervals, np.eye(1, 3), np.array([1, 1e-5, 1]), "stiff")
    np.testing.assert_allclose(found.states[0], reference(model.theta), 1e-7)
    step = 1e-4 * model.theta * [1, -0.5, 0.3]
    change = (reference(model.theta + step) - reference(model.theta - step)) / 2
    np.testing.assert_allclose(found.by_theta[0] @ step, change, 1e-4)


@both
def test_an_adaptive_step_is_of_order_five(solver):
    # A loose tolerance makes one step, whose error is one order higher than a whole solve's.
    model, loose = from_text("x' = x", {}), Control(np.ones(1), tolerance=1e-3)

    def error(length):
        intervals = Intervals.even(model, np.zeros(1), length, np.zeros((1, 0)))
        found = with_sensitivities(model, intervals, np.ones((1, 1)), solver, loose)
        return found.states.item() - np.exp(length)

    assert np.log2(error(0.08) / error(0.04)) == pytest.approx(6, abs=0.3)
