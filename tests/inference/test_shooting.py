import numpy as np
import pytest
from inference.tank import START, THETA, TIMES, driven, estimate_on, noisy, path
from numpy.testing import assert_allclose
from scipy import optimize, signal, stats

from nullcline.inference.evidence import best_sigma
from nullcline.inference.hyperparameters import refine
from nullcline.inference.shooting import Condensed, Shooting, descend, shooting_posterior
from nullcline.inference.uncertainty import Uncertainty

pytestmark = pytest.mark.usefixtures("float64")
# With k = 1 the path is linear in a, b and the start.
DESIGN = np.column_stack([path(TIMES, (1, a, b), start) for a, b, start in np.eye(3)])


def fitted(estimate):
    return refine(estimate, rounds=10, iterations=30, tolerance=1e-6, steady=1e-4)


def with_known_rate(data, **options):
    return estimate_on(data, **options).with_parameters(free=np.array([False, True, True]))


def half_widths(estimate):
    return Uncertainty.of(estimate).with_posterior(shooting_posterior(estimate)).half_widths


def test_on_the_solution_the_cost_is_the_sum_of_squares_of_the_measured_cells():
    data = noisy(0.1).blank(np.arange(40) % 7 == 3)
    expected = np.nansum((data.measured[:, 0] - path()) ** 2) / 0.1**2
    assert Condensed.at(estimate_on(data)).cost == pytest.approx(expected, rel=1e-4)


def test_a_defect_is_a_node_less_the_flow_from_the_one_before():
    data = noisy(0.1)
    nodes = data.measured[:, 0]
    estimate = estimate_on(data, nodes=nodes)
    # The solution is linear, so a departure from it decays by itself.
    away = nodes - path()
    expected = np.r_[0, away[1:] - away[:-1] * np.exp(-np.diff(TIMES))]
    misfits, defects = Shooting(estimate).residuals(estimate)
    assert not misfits.any()
    assert_allclose(0.1 * defects[:, 0], expected, atol=1e-7)


@pytest.mark.parametrize("noise", ["additive", "log"])
def test_the_gradient_is_that_of_the_cost_with_the_start_at_its_best(noise):
    data, theta = noisy(0.1), 1.1 * THETA
    scale = np.log if noise == "log" else np.asarray

    def profile(theta):
        def cost(start):
            errors = scale(path(TIMES, theta, start)) - scale(data.measured[:, 0])
            return np.sum(errors**2) / 0.1**2

        return optimize.minimize_scalar(cost, (3, 5), tol=1e-12)

    nodes = path(TIMES, theta, profile(theta).x)
    found = Condensed.at(estimate_on(data, theta, noise=noise, nodes=nodes)).quadratic()
    slopes = [(profile(theta + e).fun - profile(theta - e).fun) / 2e-5 for e in 1e-5 * np.eye(3)]
    assert found.reduced == pytest.approx(profile(theta).fun, rel=1e-4)
    assert_allclose(2 * found.gradient, slopes, rtol=1e-3)


def test_a_linear_problem_has_the_posterior_of_ordinary_least_squares():
    data = noisy(0.1)
    values, (squares,), *_ = np.linalg.lstsq(DESIGN, data.measured[:, 0])
    covariance = squares / 37 * np.linalg.inv(DESIGN.T @ DESIGN)
    estimate = fitted(with_known_rate(data, theta=[1, 0, 0], sigma=1.0))
    posterior = shooting_posterior(estimate)
    factor = posterior.covariance_factor
    assert estimate.converged
    assert_allclose(np.r_[estimate.model.theta, estimate.nodes[0]], [1, *values], rtol=1e-4)
    assert estimate.sigma[0] == pytest.approx(np.sqrt(squares / 37), rel=1e-4)
    assert posterior.freedom == pytest.approx(37)
    assert posterior.quantile == pytest.approx(stats.t(37).ppf(0.975))
    assert_allclose(factor @ factor.T, np.pad(covariance[:2, :2], (1, 0)), rtol=1e-4)


def test_with_a_prior_it_is_ridge_regression():
    data, precision = noisy(0.1), np.array([300.0, 3000.0, 0.0])
    covariance = np.linalg.inv(DESIGN.T @ DESIGN / 0.1**2 + np.diag(precision))
    values = covariance @ DESIGN.T @ data.measured[:, 0] / 0.1**2
    start = with_known_rate(data).with_parameters(precision=np.roll(precision, 1))
    estimate, _ = descend(start, 30, 1e-8)
    determined = 1 - precision * np.diag(covariance)
    assert_allclose(estimate.model.theta[1:], values[:2], rtol=1e-4)
    assert_allclose(shooting_posterior(estimate).determined, determined[:2], rtol=1e-4)


@pytest.mark.parametrize("noise", ["additive", "log"])
def test_a_nonlinear_fit_is_that_of_scipy(noise):
    data, scale = noisy(0.1), np.log if noise == "log" else np.asarray
    values, covariance = optimize.curve_fit(
        lambda t, *each: scale(path(t, each[:3], each[3])),
        TIMES,
        scale(data.measured[:, 0]),
        [*THETA, START],
    )
    estimate = fitted(estimate_on(data, 1.5 * THETA, noise=noise))
    errors = np.sqrt(np.diag(covariance))[:3]
    assert_allclose(estimate.model.theta, values[:3], rtol=1e-3)
    assert_allclose(half_widths(estimate), stats.t(36).ppf(0.975) * errors, rtol=2e-3)


@pytest.mark.parametrize("assumed", [0.01, 1.0])
def test_the_noise_estimate_does_not_depend_on_the_noise_that_was_assumed(assumed):
    data = noisy(0.1)
    (squares,) = np.linalg.lstsq(DESIGN, data.measured[:, 0])[1]
    estimate, _ = descend(with_known_rate(data, sigma=assumed), 30, 1e-8)
    found = best_sigma(shooting_posterior(estimate))
    assert found[0] == pytest.approx(np.sqrt(squares / 37), rel=1e-4)


def test_exact_data_leave_the_noise_at_its_floor():
    estimate = fitted(estimate_on(driven(path()), 1.2 * THETA))
    assert_allclose(estimate.model.theta, THETA, rtol=1e-5)
    assert_allclose(estimate.sigma, estimate.observation.floor)


def test_a_parameter_stops_on_its_bound():
    start = estimate_on(noisy(0.1), [0.5, 0.5, 0.4])
    estimate = fitted(start.with_parameters(high=np.array([0.8, np.inf, np.inf])))
    assert estimate.converged
    assert estimate.model.theta[0] == 0.8


def test_a_point_that_overflows_is_not_expanded():
    estimate = estimate_on(noisy(0.1), [-1e80, 0, 0])
    assert Shooting(estimate).expand(estimate) is None
    assert Condensed.at(estimate).cost == np.inf


def test_correlated_errors_widen_the_intervals_toward_their_true_size():
    times, keep = np.linspace(0, 6, 400), 0.7
    errors = signal.lfilter([1], [1, -keep], np.random.default_rng(0).normal(0, 0.05, 400))
    posterior = shooting_posterior(fitted(with_known_rate(driven(path(times) + errors, times))))
    widened, plain = (np.linalg.norm(f, axis=1) for f in (posterior.widened, posterior.factor))
    # For effects that are smooth beside the errors' memory.
    assert_allclose(widened / plain, np.sqrt((1 + keep) / (1 - keep)), rtol=0.2)


def test_95_percent_intervals_cover_the_truth_that_often():
    # So few rows that the normal quantile, or a noise that ignores the parameters, would fail.
    times, fits = np.linspace(0, 6, 9), 400
    covered = np.zeros(3)
    for seed in range(fits):
        start = estimate_on(noisy(0.05, seed, times), 1.1 * THETA)
        estimate = refine(start, rounds=3, tolerance=1e-3, steady=0.01)
        covered += np.abs(estimate.model.theta - THETA) < half_widths(estimate)
    least, most = stats.binom(fits, 0.95).interval(0.99)
    assert np.all((least <= covered) & (covered <= most)), covered / fits
