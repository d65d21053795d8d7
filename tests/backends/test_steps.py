import jax
import jax.numpy as jnp
import numpy as np
import pytest

from nullcline.backends.jax.interval import FIXED, Solver
from nullcline.backends.jax.steps import (
    DORMAND_PRINCE,
    DORMAND_PRINCE_PAIR,
    RADAU,
    advance,
    advance_with_derivatives,
    stages,
)

pytestmark = pytest.mark.usefixtures("float64")
both = pytest.mark.parametrize("tableau", [DORMAND_PRINCE, RADAU], ids=["explicit", "implicit"])


TABLEAUS = {**FIXED, "explicit": DORMAND_PRINCE, "pair": DORMAND_PRINCE_PAIR, "implicit": RADAU}


@pytest.mark.parametrize("tableau", TABLEAUS.values(), ids=TABLEAUS)
def test_error_falls_with_the_declared_order(tableau):
    # x' = cos(t)·x has the solution exp(sin t).
    @jax.jit
    def step(x, t, h):
        return stages(tableau, lambda share, x: jnp.cos(t + share * h) * x, x, h).end

    errors = []
    for count in (10, 20):
        x = jnp.ones(1)
        for index in range(count):
            x = step(x, 2 * index / count, 2 / count)
        errors.append(abs(float(x[0]) - np.exp(np.sin(2))))
    assert np.log2(errors[0] / errors[1]) == pytest.approx(tableau.order, abs=0.4)


def test_the_embedded_estimate_is_the_local_error_of_one_order_less():
    def estimate(h):
        return stages(DORMAND_PRINCE_PAIR, lambda _, x: x, jnp.ones(1), h).error[0]

    assert np.log2(estimate(0.04) / estimate(0.02)) == pytest.approx(5, abs=0.1)


@both
def test_derivatives_match_finite_differences(tableau):
    def rates(share, x, theta):
        return jnp.array([theta[0] * x[1] + share, -jnp.sin(x[0]) - theta[1] * x[1] ** 3])

    point = np.array([0.7, -0.4, 1.3, 0.5])
    step = jax.jit(lambda at: advance(tableau, rates, at[:2], 0.3, at[2:]))
    expected = np.transpose([(step(point + e) - step(point - e)) / 2e-6 for e in 1e-6 * np.eye(4)])
    _, *found = jax.jit(lambda at: advance_with_derivatives(tableau, rates, at[:2], 0.3, at[2:]))(
        point
    )
    np.testing.assert_allclose(np.hstack(found), expected, atol=1e-8)


@pytest.mark.parametrize("name", ["adaptive", "stiff"])
def test_adaptive_solvers_are_of_order_five(name):
    # A loose tolerance makes one step, whose error is one order higher than a whole solve's.
    @jax.jit
    def error(h):
        solver = Solver(name, rtol=1e-3, atol=1e-3)
        return jnp.abs(solver.cross(lambda _, x: h * x, jnp.ones(1))[0] - jnp.exp(h))

    assert np.log2(error(0.04) / error(0.02)) == pytest.approx(6, abs=0.4)


def test_the_implicit_step_damps_a_stiff_decay():
    end = advance(RADAU, lambda _, x, __: -1e8 * (x - 2), jnp.zeros(1), 1.0, jnp.zeros(0))
    assert float(end[0]) == pytest.approx(2, abs=1e-6)
