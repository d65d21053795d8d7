import numpy as np
import pytest

from nullcline.inference.optimize.levenberg import Quadratic, minimize
from nullcline.inference.optimize.subsets import Regression


class Rosenbrock:
    """Undefined for x < -2, and bounded above by `high`."""

    def __init__(self, high=np.inf):
        self.high = np.array([high, np.inf])

    def residuals(self, p):
        return np.array([10 * (p[1] - p[0] ** 2), 1 - p[0]]) * (np.nan if p[0] < -2 else 1)

    def expand(self, p):
        r, slopes = self.residuals(p), np.array([[-20 * p[0], 10], [-1, 0]])

        def move(step, share, solve):
            return p + share * step, np.sum(self.residuals(p + share * step) ** 2)

        curvature, room = slopes.T @ slopes, (np.full(2, -np.inf), self.high - p)
        return Quadratic(r @ r, r @ r, slopes.T @ r, curvature, move, room, np.diag(curvature))


@pytest.mark.parametrize(("high", "expected"), [(np.inf, [1, 1]), (0.5, [0.5, 0.25])])
def test_levenberg_marquardt_finds_the_minimum_within_bounds(high, expected):
    result = minimize(Rosenbrock(high), np.array([-1.2, 1.0]), iterations=100, tolerance=1e-14)
    assert result.converged
    np.testing.assert_allclose(result.point, expected, atol=1e-6)


def test_running_out_of_iterations_is_not_convergence():
    assert not minimize(
        Rosenbrock(), np.array([-1.2, 1.0]), iterations=2, tolerance=1e-14
    ).converged


def test_the_beam_finds_a_pair_that_greedy_selection_misses():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(60, 8))
    target = design[:, 2] - design[:, 5]
    design[:, 0] = target + 0.3 * rng.normal(size=60)
    regression = Regression(design, target + 1e-3 * rng.normal(size=60), np.full(8, 9.0), 60, 0)
    best = regression.search([], list(range(8)), 2)[0]
    assert best == [2, 5]
    np.testing.assert_allclose(regression.solve(best)[0], [1, -1], atol=1e-3)
