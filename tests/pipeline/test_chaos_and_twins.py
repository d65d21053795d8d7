import numpy as np
import pytest
from inference.tank import series
from scipy.integrate import solve_ivp

from nullcline.families.typed.exchanges import hopeful_exchanges
from nullcline.inference.estimate import EXACT, Estimate
from nullcline.inference.propagation import (
    CHAOS_SHOWS,
    chaos_exponent,
    free_run_deviation,
    lyapunov_exponent,
)
from nullcline.inference.shooting import descend
from nullcline.language.resolver import rebuild
from nullcline.language.tree import Name
from nullcline.models.equations import Equations

pytestmark = pytest.mark.usefixtures("float64")
LORENZ = rebuild(
    "x' = s*(y - x); y' = x*(r - z) - y; z' = x*y - b*z", {c: Name(c) for c in "xyz"}, [], "t"
)
CHAIN = rebuild(
    "A' = -a*A; B' = a*A - b*B; x' = b*B; A(0) = 10; B(0) = 0", {"x": Name("x")}, [], "t"
)


def exact(system, theta, start, times, noise=0.01):
    """With its nodes on the true path."""
    model = Equations.of(system, np.array(theta, dtype=float))
    span = times[[0, -1]]
    path = solve_ivp(
        lambda t, x: model.rates(t, x, np.zeros(0)), span, start, t_eval=times, rtol=1e-7
    )
    nodes = path.y.T
    measured = np.random.default_rng(0).normal(nodes[:, list(model.measured_states)], noise)
    estimate = Estimate.begin(series(measured, times), model, nodes, np.ptp(nodes, axis=0) / 2)
    estimate = estimate.with_observation(sigma=np.full(measured.shape[1], noise))
    return estimate.with_process(level=EXACT).with_solver(counts=np.full(len(times), 4))


@pytest.fixture(scope="module")
def chaos():
    return exact(LORENZ, [10, 28, 8 / 3], [-8, 7, 27], np.linspace(0, 15, 300))


def test_lorenz_is_chaotic(chaos):
    assert chaos_exponent(chaos, 15) == pytest.approx(0.9, abs=0.3)


@pytest.mark.parametrize("r", [2.0, 10.0], ids=["directly", "in a spiral"])
def test_growth_from_a_seed_that_then_settles_is_not_chaos(r):
    times = np.linspace(0, 16 / np.sqrt(r), 100)
    # The equations are Lorenz's, but the run ends just as it comes to rest.
    estimate = exact(LORENZ, [10, r, 8 / 3], [1e-4, 1e-4, 0], times)
    assert lyapunov_exponent(estimate) * times[-1] > CHAOS_SHOWS
    assert chaos_exponent(estimate, times[-1]) is None


def test_one_stretch_does_not_decide_how_uncertain_chaos_is(chaos):
    factor = 1e-3 * np.eye(3)
    usual, whole = (free_run_deviation(chaos, factor, horizon) for horizon in (3.0, np.inf))
    assert np.all(usual < 0.02 * chaos.scales)
    assert np.all(whole > 100 * usual)


def test_rates_that_can_be_exchanged_are_found():
    best, _ = descend(exact(CHAIN, [1.0, 0.3], [10, 0, 0], np.linspace(0, 12, 320)), 10)
    (twin,) = hopeful_exchanges(best)
    assert twin.model.theta == pytest.approx([0.3, 1.0], rel=0.05)


def test_parameters_that_cannot_be_exchanged_are_not(chaos):
    assert hopeful_exchanges(descend(chaos, iterations=10)[0]) == []
