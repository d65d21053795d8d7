import jax
import jax.numpy as jnp
import numpy as np
import pytest

import nullcline as nc

pytestmark = pytest.mark.usefixtures("float64")
both = pytest.mark.parametrize("adjoint", [False, True], ids=["backpropagation", "adjoint"])


@both
def test_gradients_match_a_closed_form(adjoint):
    def solved(y0, ts, k):
        return nc.odeint(lambda t, y, k: -k * t * y, y0, ts, k, adjoint)

    def exact(y0, ts, k):
        return y0 * jnp.exp(-k * (ts**2 - ts[0] ** 2) / 2)

    point = 1.5, jnp.array([0.2, 0.9, 0.9, 2.0, 1.4]), 0.7
    weights = jnp.arange(1.0, 6.0) * 1e-12
    found, expected = (
        jax.jit(jax.value_and_grad(lambda *at, path=path: weights @ path(*at), (0, 1, 2)))(*point)
        for path in (solved, exact)
    )
    np.testing.assert_allclose(*map(np.hstack, map(jax.tree.leaves, (found, expected))), rtol=1e-6)


@both
def test_gradients_match_finite_differences_through_pytrees_and_closures(adjoint):
    @jax.jit
    def loss(at):
        def field(t, y, args):
            pull = args["k"] * jnp.sin(y["q"]) ** args["power"]
            return {"q": y["p"], "p": at[3] * jnp.cos(t) - pull}

        start, args = {"q": at[0], "p": at[1]}, {"k": at[2], "power": 1, "note": "text"}
        path = nc.odeint(field, start, at[4:], args, adjoint, solver="rk4", substeps=60)
        return jnp.sum(path["q"] ** 2 + path["p"])

    point = np.array([0.7, -0.4, 1.3, 0.5, 0.1, 1.0, 2.5])
    expected = [(loss(point + e) - loss(point - e)) / 2e-6 for e in 1e-6 * np.eye(7)]
    np.testing.assert_allclose(jax.jit(jax.grad(loss))(point), expected, atol=1e-6)


def test_only_the_adjoint_keeps_its_memory_as_the_steps_grow():
    def memory(adjoint, steps):
        def loss(y):
            return nc.odeint(
                lambda t, y, _: jnp.sin(y), y, [0, 1], None, adjoint, solver="euler", substeps=steps
            ).sum()

        plan = jax.jit(jax.grad(loss)).lower(jnp.ones(50)).compile().memory_analysis()
        return plan.temp_size_in_bytes

    assert memory(True, 10_000) == memory(True, 100) < memory(False, 10_000) / 100


def test_it_follows_the_dtype_and_is_nan_after_a_blow_up():
    path = nc.odeint(lambda t, y, _: y**2, np.float32([1]), [0, 0.5, 2, 3], solver="adaptive")
    assert path.dtype == np.float32
    np.testing.assert_allclose(path[:, 0], [1, 2, np.nan, np.nan], rtol=1e-4)
    with pytest.raises(nc.NullclineError, match="2 rates for 1 states"):
        nc.odeint(lambda t, y, _: jnp.ones(2), [1], [0, 1])
