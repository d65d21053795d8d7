import jax
import jax.numpy as jnp
import numpy as np
import pytest

from nullcline.backends.jax.interval import Solver
from nullcline.backends.jax.steps import stages
from nullcline.backends.tableaus import DORMAND_PRINCE_PAIR, TABLEAUS

pytestmark = pytest.mark.usefixtures("float64")


@pytest.mark.parametrize("name", ["euler", "rk4", "symplectic", "adaptive"])
def test_error_falls_with_the_declared_order(name):
    tableau = TABLEAUS[name]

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


@pytest.mark.parametrize("name", ["adaptive", "stiff"])
def test_adaptive_solvers_are_of_order_five(name):
    # A loose tolerance makes one step, whose error is one order higher than a whole solve's.
    @jax.jit
    def error(h):
        solver = Solver(name, rtol=1e-3, atol=1e-3)
        return jnp.abs(solver.cross(lambda _, x: h * x, jnp.ones(1))[0] - jnp.exp(h))

    assert np.log2(error(0.04) / error(0.02)) == pytest.approx(6, abs=0.4)
