from dataclasses import replace

import numpy as np
import pytest
from inference.tank import estimate_on, noisy
from numpy.testing import assert_allclose

from nullcline.backends.native.products import growth_factors
from nullcline.backends.segments import Segments
from nullcline.inference.correlation import autocorrelation
from nullcline.inference.estimate import EXACT
from nullcline.inference.objective import inverse_factor
from nullcline.inference.shooting import Condensed, Shooting
from nullcline.inference.step_counts import plan_steps


def test_the_inverse_factor_inverts_a_badly_scaled_matrix():
    root = np.random.default_rng(0).normal(size=(9, 5)) * 10.0 ** np.arange(-8, 10, 4)
    factor, volume = inverse_factor(root.T @ root)
    assert_allclose((root @ factor).T @ (root @ factor), np.eye(5), atol=1e-10)
    assert volume == pytest.approx(np.linalg.slogdet(root.T @ root)[1])


def test_a_direction_without_curvature_is_very_wide_but_finite():
    factor, volume = inverse_factor(np.array([[1.0, 1, 0], [1, 1, 0], [0, 0, 4]]))
    assert np.isfinite(volume) and 1e6 < np.linalg.norm([1, -1, 0] @ factor) < 1e9
    assert_allclose(np.linalg.norm([[1, 1, 0], [0, 0, 1]] @ factor, axis=1), [1, 0.5])


@pytest.mark.parametrize("lags", [1, 2, 30])
def test_autocorrelation_counts_the_pairs_within_each_run(lags):
    run = np.repeat([3, 4, 9], [17, 1, 23])
    values = np.random.default_rng(0).normal(size=len(run))
    pairs = np.outer(values, values) * (run[:, None] == run)
    expected = np.array([np.trace(pairs, lag) for lag in range(lags + 1)])
    assert_allclose(autocorrelation(values, run, lags), expected / expected[0], atol=1e-12)


def test_growth_factors_multiply_to_the_size_of_each_run_s_product():
    matrices = np.random.default_rng(0).normal(size=(10, 3, 3))
    found = growth_factors(matrices, np.isin(np.arange(10), [0, 6]))
    for run in (slice(0, 6), slice(6, 10)):
        product = np.linalg.multi_dot(matrices[run][:0:-1])
        assert found[run].prod() == pytest.approx(np.abs(product).max())


def test_one_long_interval_alone_gets_many_steps_and_they_are_enough():
    data = noisy(0.1)
    data = replace(data, times=data.times / 100 + 9.0 * (np.arange(len(data)) >= 20))
    estimate = estimate_on(data).with_process(level=EXACT)
    estimate = estimate.with_solver(counts=np.ones(len(data), int), most_steps=512)
    counts = plan_steps(estimate).solver.counts
    assert np.flatnonzero(counts > 1).tolist() == [20]
    planned, fine = (
        estimate.kernel.defects(Segments(data, each, "explicit"), estimate.nodes)
        for each in (counts, 100 * counts)
    )
    assert np.abs(planned - fine).max() < 1e-3 * estimate.state_noise[0]


def test_the_jacobian_in_all_of_theta_gives_the_same_problem_and_is_kept():
    estimate = estimate_on(noisy(0.1)).with_parameters(free=np.array([True, False, True]))
    problem = Shooting(estimate)
    for wanted in (None, estimate.free):
        observed, flow = problem.derivatives(estimate, wanted)
        before = flow.by_theta.copy()
        found = Condensed(problem, estimate, observed, flow)
        assert_allclose(found.curvature, problem.linearize(estimate).curvature)
        assert_allclose(flow.by_theta, before)
