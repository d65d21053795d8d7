import jax
import numpy as np
import pytest

import nullcline as nc
from nullcline.api.preparing import prepare
from nullcline.families.fields.constraints import conditions_of, equations_of, uniform
from nullcline.families.fields.stages import Stages
from nullcline.families.fields.start import new_field
from nullcline.models.taylor import with_lower_orders
from nullcline.spec.options import Options

pytestmark = pytest.mark.usefixtures("float64")
TEXT = """u_t = u*v_x + u_xy; 2*v_t + u_t = v_y; t < 2; u(0, x, y) = x; v(0, x, y) = 3*y
u(t, 0, y) = u(t, 3, y); v(t, 0, y) = v(t, 3, y); u_x(t, x, 1) = u(t, x, 5)^2; v(t, x, 1) = 0"""


@pytest.fixture
def model():
    request = prepare(None, TEXT, Options(space="x,y", method=nc.Continuous(3, 2)))
    model = new_field(request.family.problem, request.data, np.random.default_rng(0))
    return model.replace(theta=np.random.default_rng(0).normal(size=len(model.theta)))


def test_taylor_coefficients_are_the_derivatives(model):
    orders, point = with_lower_orders({(1, 2, 1), (0, 4, 0)}), np.array([0.3, 1.1, 2.0])
    found, _ = jax.jit(lambda at: model.derivatives(at, orders))(point[None])
    for wanted in [(1, 2, 1), (0, 4, 0), (1, 0, 0)]:

        def function(at):
            return model.derivatives(at[None], orders[:1])[0][0, 0]

        for side in np.repeat(range(3), wanted):

            def function(at, inner=function, side=side):
                return jax.jvp(inner, (at,), (np.eye(3)[side],))[1]

        np.testing.assert_allclose(found[orders.index(wanted), 0], jax.jit(function)(point))


def test_jacobians_match_finite_differences(model):
    rng = np.random.default_rng(1)
    sites, step = uniform(model, 5, rng), 1e-6 * rng.normal(size=len(model.theta))
    for constraint in (
        equations_of(model.system),
        conditions_of(model)[2],
        Stages(np.array([0, 0.5, 2]), 9),
    ):
        up, down = (
            constraint.residuals(model.replace(theta=model.theta + s), sites) for s in (step, -step)
        )
        np.testing.assert_allclose(
            constraint.linearize(model, sites).by_theta @ step, (up - down) / 2, atol=1e-11
        )
