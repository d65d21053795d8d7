import numpy as np
import pytest
from samples import solve, stored

import nullcline as nc
from nullcline.backends.intervals import Intervals
from nullcline.backends.kernel import Kernel
from nullcline.backends.points import Points
from nullcline.backends.segments import Segments
from nullcline.backends.tableaus import ORDER
from nullcline.data.column_roles import Roles
from nullcline.data.dataset import Data
from nullcline.language.ode_parser import parse
from nullcline.language.resolver import rebuild
from nullcline.language.tree import Name
from nullcline.models.domain import Domain
from nullcline.models.equations import Equations
from nullcline.systems.written import from_text

PENDULUM = "x' = v; v' = -k*sin(x) - c*v + u*t"
NONE = np.zeros((0, 0))


def pendulum(more="", observed=("x",)):
    system = rebuild(PENDULUM + more, {name: Name(name) for name in observed}, ["u"], "t")
    return Equations.of(system, np.array([{"k": 2.0, "c": 0.3}[n] for n in system.parameters]))


def points(count=5, states=2, inputs=1):
    rng = np.random.default_rng(0)
    return Points(rng.random(count), rng.normal(size=(count, states)), rng.random((count, inputs)))


def rows(times, run=None, inputs=NONE):
    times = np.asarray(times, float)
    run = np.zeros(len(times), int) if run is None else np.asarray(run)
    blank, given = np.full((len(times), 1), np.nan), np.reshape(inputs, (len(times), -1))
    return Data(Roles("t", None, ("x",)), times, run, blank, given, np.arange(len(times)))


def differences(function, at):
    steps = 1e-6 * np.eye(len(at))
    return np.stack([(function(at + e) - function(at - e)) / 2e-6 for e in steps], axis=-1)


@pytest.mark.parametrize("count", [0, 1, 70, 5000])
def test_rates_and_jacobians_at_any_number_of_points(count):
    kernel, at = Kernel(pendulum()), points(count)
    (x, v), u = at.states.T, at.inputs[:, 0]
    expected = np.column_stack([v, -2 * np.sin(x) - 0.3 * v + u * at.times])
    np.testing.assert_allclose(kernel.rates(at), expected, rtol=1e-13, atol=1e-14)
    np.testing.assert_allclose(kernel.jacobians(at)[:, 1, 0], -2 * np.cos(x), rtol=1e-13)


def test_columns_that_are_states_have_no_jacobian_in_theta():
    at = points()
    found = Kernel(pendulum(observed=("v",))).observe(at, derivatives=True)
    np.testing.assert_array_equal(found.values, at.states[:, 1:])
    np.testing.assert_array_equal(found.by_state, np.tile([0, 1], (5, 1, 1)))
    assert found.by_theta is None


def test_observations_hold_the_columns_and_then_the_errors_of_stated_starts():
    model, at = pendulum("; y = k*x^2; v(0) = c", ("y",)), points()
    kernel, (x, v) = Kernel(model), at.states.T
    found, k, c = kernel.observe(at, True), *map(model.parameter_names.index, "kc")
    np.testing.assert_allclose(found.values, np.column_stack([2 * x**2, v - 0.3]))
    np.testing.assert_allclose(found.by_state[:, 0, 0], 4 * x)
    np.testing.assert_allclose(found.by_theta[:, 0, k], x**2)
    np.testing.assert_allclose(found.by_theta[:, 1, c], -1)
    np.testing.assert_allclose(kernel.columns(at), found.values[:, :1])


def test_expressions_are_evaluated_in_the_names_of_the_model():
    at, expressions = points(), [each.value for each in parse("a = k*x + u; b = 3")]
    expected = np.column_stack([2 * at.states[:, 0] + at.inputs[:, 0], np.full(5, 3)])
    np.testing.assert_allclose(Kernel(pendulum()).evaluate(expressions, at), expected)


def test_nets_with_the_same_arguments_are_told_apart():
    system = rebuild("x' = net(x) + x*net(x)", {"x": Name("x")}, [])
    scaling = (np.array([[0.0, 0.0], [1.0, 1.0]]),) * 2
    model = Equations.of(system, np.random.default_rng(0).normal(size=62), net_scaling=scaling)
    kernel, at = Kernel(model), points(5, 1, 0)
    first, second = (kernel.evaluate([call], at) for call in system.nets)
    np.testing.assert_allclose(first + at.states * second, kernel.rates(at))


def test_a_lyapunov_function_falls_along_the_field():
    model = stored("stable").model
    kernel, at = Kernel(model), points(20, len(model.states), 0)
    later = at._replace(states=at.states + 1e-6 * kernel.rates(at))
    assert (kernel.energy(later) < kernel.energy(at)).all()
    with pytest.raises(nc.NullclineError, match="a learned energy"):
        Kernel(pendulum()).energy(points())


def test_process_noise_and_the_step_that_resolves_it():
    model = from_text("x' = -a*x + s*x*dW; y' = x - y", {"a": 3, "s": 0.5})
    kernel, at = Kernel(model), points(9, 2, 0)
    squares = at.states[:, 0] ** 2
    expected = 0.25 * squares[:, None, None] * np.diag([1, 0])
    np.testing.assert_allclose(kernel.process_covariance(at), expected)
    mean, slopes = kernel.mean_process_variance(at)
    np.testing.assert_allclose(mean, [0.25 * squares.mean(), 0])
    np.testing.assert_allclose(slopes, [[0, squares.mean()], [0, 0]])
    assert kernel.path_step(at) == pytest.approx(0.15 / 3)
    assert Kernel(model.replace(theta=np.array([3, 2.0]))).path_step(at) == 0.02 / 4


@pytest.mark.parametrize("scheme", ["explicit", "implicit", "trapezoid"])
def test_the_jacobians_of_defects_match_finite_differences(scheme):
    model, nodes = pendulum(), points().states
    data = rows([0, 0.3, 0.7, 0, 0.5], [0, 0, 0, 1, 1], [1, 2, 0, 1, 3])
    segments = Segments(data, np.array([1, 3, 1, 1, 2]), scheme)
    kernel = Kernel(model)
    found = kernel.linearize(segments, nodes)
    np.testing.assert_allclose(found.values, kernel.defects(segments, nodes), atol=1e-12)
    assert not any(each[data.first].any() for each in found[:4]) and found.far is None
    assert all(each.flags.writeable for each in found[:4])
    by_nodes = differences(lambda at: kernel.defects(segments, at.reshape(5, 2)), nodes.ravel())
    for row in (1, 2, 4):
        both = np.hstack([found.before[row], found.after[row]])
        np.testing.assert_allclose(both, by_nodes[row, :, 2 * row - 2 : 2 * row + 2], atol=1e-7)
    by_theta = differences(
        lambda at: Kernel(model.replace(theta=at)).defects(segments, nodes), model.theta
    )
    np.testing.assert_allclose(found.by_theta, by_theta, atol=1e-7)


@pytest.mark.parametrize("solver", ["adaptive", "stiff", "rk4", "symplectic"])
def test_a_simulation_follows_the_inputs(solver):
    times = np.linspace(0, 3, 70)
    data, starts = rows(times, inputs=2 * times), np.full((70, 2), np.nan)
    starts[0] = 1, 0
    found = Kernel(pendulum()).simulate(data, starts, np.ones(2), solver, 0.01)
    expected = solve(lambda t, x: [x[1], -2 * np.sin(x[0]) - 0.3 * x[1] + 2 * t * t], [1, 0], times)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_run_is_nan_without_a_start_and_after_a_blow_up():
    data = rows([0, 0.5, 1.5, 2, 0, 1, 0, 1], [0, 0, 0, 0, 1, 1, 2, 2])
    starts = np.full((8, 1), np.nan)
    starts[[0, 4], 0] = 1, -1
    found = Kernel(from_text("x' = x^2", {})).simulate(data, starts, np.ones(1), "adaptive")
    expected = [1, 2, np.nan, np.nan, -1, -0.5, np.nan, np.nan]
    np.testing.assert_allclose(found[:, 0], expected, rtol=1e-7)


def test_other_values_and_another_domain_are_not_traced_again(monkeypatch):
    def use(model):
        kernel, data = Kernel(model), rows([0, 1], inputs=[0, 1])
        kernel.rates(points())
        kernel.linearize(Segments(data, np.ones(2, int), "explicit"), np.ones((2, 2)))
        kernel.simulate(data, np.ones((2, 2)), np.ones(2), "adaptive")

    use(pendulum("; unused = 1"))
    monkeypatch.setattr(Equations, "rates", None)
    domain = Domain.box(("x", "v", "u"), np.zeros(3), np.ones(3))
    use(pendulum("; unused = 1").replace(theta=np.ones(2), domain=domain))
    with pytest.raises(TypeError):
        use(pendulum("; unused = 2"))


def slope(error, counts=(8, 16)):
    return np.log2(error(counts[0]) / error(counts[1]))


# x' = −t·x² has the solution 2/(4 + t²).
NONLINEAR, EXACT = "x' = -t*x^2", 0.25


@pytest.mark.parametrize("scheme", ["explicit", "implicit"])
def test_defects_fall_with_the_declared_order(scheme):
    kernel, nodes = Kernel(from_text(NONLINEAR, {})), np.array([[0.5], [EXACT]])

    def error(count):
        return kernel.defects(Segments(rows([0, 2]), np.full(2, count), scheme), nodes)[1, 0]

    assert slope(error, (32, 64)) == pytest.approx(ORDER, abs=0.4)


def test_trapezoid_defects_add_up_to_second_order():
    def error(count):
        data = rows(np.linspace(0, 2, count + 1))
        segments, nodes = (
            Segments(data, np.ones(count + 1), "trapezoid"),
            2 / (4 + data.times**2),
        )
        return abs(Kernel(from_text(NONLINEAR, {})).defects(segments, nodes[:, None])).sum()

    assert slope(error, (16, 32)) == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(("solver", "order"), [("euler", 1), ("rk4", 4), ("symplectic", 6)])
def test_fixed_solvers_simulate_with_their_orders(solver, order):
    kernel, starts = Kernel(from_text(NONLINEAR, {})), np.array([[0.5], [np.nan]])

    def error(count):
        return kernel.simulate(rows([0, 2]), starts, np.ones(1), solver, 2 / count)[1, 0] - EXACT

    assert slope(error, (16, 32)) == pytest.approx(order, abs=0.3)


def test_the_mean_of_random_paths_is_of_second_order():
    # The noise drives y alone, so x is its own mean.
    kernel = Kernel(from_text(NONLINEAR + "; y' = dW", {}))

    def error(count):
        interval = Intervals(*np.array([[0.0], [2], [count]]), *np.zeros((2, 1, 0)))
        states, rng = np.full((4000, 2), 0.5), np.random.default_rng(0)
        (found,) = kernel.random_paths(states, np.full((1, 4000, 2), np.nan), interval, rng)
        assert found[:, 1].var() == pytest.approx(2, rel=0.1)
        return found[0, 0] - EXACT

    assert slope(error, (32, 64)) == pytest.approx(2, abs=0.2)


def test_a_map_takes_its_own_steps_everywhere():
    model, none = stored("map").model, np.zeros(0)
    kernel, start = Kernel(model), np.array([1, 0.5])

    def thrice(x):
        for _ in range(3):
            x = model.advance(x, none, none)
        return x

    end, jacobian, length = thrice(start), differences(thrice, start), 3 * model.interval
    data, nodes = rows([0, length]), np.array([start, [np.nan] * 2])
    np.testing.assert_allclose(kernel.simulate(data, nodes, np.ones(2), "adaptive")[1], end)
    found = kernel.linearize(Segments(data, np.ones(2), "explicit"), np.nan_to_num(nodes))
    np.testing.assert_allclose(-found.values[1], end)
    np.testing.assert_allclose(-found.before[1], jacobian, atol=1e-7)
    at = Points(np.zeros(1), start[None], none[None])
    np.testing.assert_allclose(kernel.orbits(at, length, 2, 1e3)[0], [end, thrice(end)])
    carried = kernel.tangents(at, np.eye(2), length, 1)
    np.testing.assert_allclose(carried.frame @ carried.triangle, jacobian, atol=1e-7)


def test_orbits_end_at_the_limit_and_tangents_grow_by_the_eigenvalues():
    kernel = Kernel(from_text("x' = x; y' = -2*y", {}))
    at = Points(np.zeros(1), np.ones((1, 2)), np.zeros((1, 0)))
    expected = [np.exp([1, -2]), np.exp([2, -4]), [np.nan] * 2]
    np.testing.assert_allclose(kernel.orbits(at, 1, 3, 10)[0], expected, rtol=1e-6)
    np.testing.assert_allclose(kernel.tangents(at, np.eye(2), 0.5, 6).growth, [3, -6], rtol=1e-6)
