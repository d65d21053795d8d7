"""The user's own Equinox module."""

import pickle

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from samples import sample

import nullcline as nc
from nullcline.backends.jax.calling import CalledProgram
from nullcline.backends.jax.modules import ModuleForm
from nullcline.backends.native.mapping import evaluate
from nullcline.backends.native.programs import Function, program_of
from nullcline.models.custom import CustomField


class Spring(eqx.Module):
    """A known form, with a network for the force."""

    damping: jax.Array
    force: eqx.nn.MLP

    def __call__(self, t, x, u):
        return jnp.array([x[1], self.force(x[:1])[0] - self.damping * x[1]])


def spring(width=6, activation=jnp.tanh):
    return Spring(jnp.array(1.0), eqx.nn.MLP(1, 1, width, 1, activation, key=jax.random.key(0)))


class Formula(eqx.Module):
    weights: jax.Array
    compute: object = eqx.field(static=True)

    def __call__(self, t, x, u):
        return self.compute(self.weights, t, x, u)


def formula(compute):
    return Formula(jnp.array([[0.5, -1.0], [2.0, 0.25]]), compute)


def pendulum(_, x):
    return [x[1], -np.sin(x[0]) - 0.2 * x[1]]


@pytest.fixture(scope="module")
def table():
    return sample(pendulum, [[2, 0], [-2, 0.5], [1, 1], [0, -1.5]], np.arange(40) * 0.3, "xv", 0.01)


@pytest.fixture(scope="module")
def fit(table):
    return nc.fit(table, nc.Custom(spring()))


def test_a_module_is_fitted_judged_and_analysed(fit):
    assert fit.verdict == "good" and "Spring" in fit.summary() and not fit.model.sees_time
    module = fit.model.module
    assert float(module.damping) == pytest.approx(0.2, abs=0.01)
    assert float(module.force(jnp.array([1.5]))[0]) == pytest.approx(-np.sin(1.5), abs=0.02)
    rest = nc.equilibria(fit).query("supported")
    assert np.abs(rest[["x", "v"]].to_numpy()).max() < 0.02 and "stable" in rest.kind.item()


def test_a_module_that_cannot_make_the_data_is_not_good(table):
    assert nc.fit(table, nc.Custom(formula(lambda w, t, x, u: w[0] * x))).verdict == "poor"


def test_a_module_may_have_a_hidden_state(table):
    fit = nc.fit(table.drop(columns="v"), nc.Custom(spring()), hidden=1)
    assert fit.verdict == "good"
    assert float(fit.model.module.damping) == pytest.approx(0.2, abs=0.01)


def test_a_hidden_state_that_the_module_cannot_move_is_tried_from_two_starts(table):
    stuck = nc.Custom(formula(lambda w, t, x, u: w[0] * x))
    fit = nc.fit(table.drop(columns="v"), stuck, hidden=1)
    assert fit.verdict == "poor" and "from a polynomial" in fit.summary()


def test_its_file_holds_weights_and_needs_the_same_module(fit, tmp_path):
    fit.save(path := tmp_path / "spring.ncl")
    again, start = nc.load(path, like=spring()), {"x": 1, "v": 0}
    assert again.simulate(start, [0, 3]).equals(fit.simulate(start, [0, 3]))
    assert again.summary() == fit.summary()
    for like, message in [
        (None, r"like=module.*damping of shape \(\), force.layers\[0\].weight of shape \(6, 1\)"),
        (spring(width=7), r"but like has .* shape \(7, 1\)"),
        (spring(activation=jax.nn.softplus), "other rates"),
        ("spring", "must be an Equinox module"),
    ]:
        with pytest.raises(nc.NullclineError, match=message):
            nc.load(path, like=like)
    with pytest.raises(nc.NullclineError, match=r"fit\.model\.module"):
        fit.export()


def test_another_model_takes_no_module(typed_fit, tmp_path):
    typed_fit.save(path := tmp_path / "typed.ncl")
    with pytest.raises(nc.NullclineError, match="Drop like"):
        nc.load(path, like=spring())


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (lambda w, t, x, u: x[:1], r"one array of 2 rates.*is \(1,\)"),
        (lambda w, t, x, u: (x[0], x[1]), r"one array of 2 rates.*\(\) and \(\)"),
        (lambda w, t, x, u: jnp.ones((2, 3)) @ x, r"fails when it is called.*shape \(2,\)"),
        (lambda w, t, x, u: x * u[0], r"fails when it is called.*u of shape \(0,\)"),
        (lambda w, t, x, u: jnp.log(x), "not finite"),
    ],
)
def test_a_module_of_the_wrong_shape_is_refused(table, compute, message):
    with pytest.raises(nc.NullclineError, match=message):
        nc.fit(table, nc.Custom(formula(compute)))


def test_what_has_no_weights_is_refused():
    with pytest.raises(nc.NullclineError, match="must be an Equinox module"):
        nc.Custom(lambda t, x, u: x)
    with pytest.raises(nc.NullclineError, match="real weights"):
        nc.Custom(Formula(1.0, None))


def test_a_module_can_be_sent_to_a_worker():
    family = pickle.loads(pickle.dumps(nc.Custom(eqx.nn.Linear(2, 2, key=jax.random.key(0)))))
    assert family.form.leaves == (("weight", (2, 2)), ("bias", (2,)))


def looped(w, t, x, u):
    return jax.lax.fori_loop(0, 3, lambda _, z: jnp.tanh(w @ z), x) * u


COMPUTED = {
    "layers": lambda w, t, x, u: w.T @ jax.nn.gelu(w @ x) + jax.nn.elu(x) * jax.nn.silu(x[::-1]),
    "kinks": lambda w, t, x, u: jax.nn.relu(x) + jnp.where(x > u, w[0], jax.nn.softplus(abs(x))),
    "moves": lambda w, t, x, u: jnp.roll(x, 1).at[0].set(t) * w[jnp.array([1, 0]), 0] ** 3,
    "sums": lambda w, t, x, u: jnp.concatenate([x, u]).mean() / jnp.linalg.norm(w * x, axis=1),
    "a loop": looped,
}


@pytest.mark.parametrize("name", COMPUTED)
def test_a_module_gives_its_own_rates_and_derivatives_in_the_kernel(name, float64):
    module, points = formula(COMPUTED[name]), np.random.default_rng(0).normal(size=(5, 4))
    form = ModuleForm(module)
    assert form.uses_time(2, 1) == (name == "moves")
    model = CustomField(form.theta, ("x", "y"), ("x", "y"), ("u",), form, False)
    function = Function(lambda model, x, t, u: model.rates(t, x, u), ((2,), (), (1,)))
    program = program_of(function, model, "all")
    assert isinstance(program, CalledProgram) == (name == "a loop")

    def own(x, w, t, u):
        return COMPUTED[name](w.reshape(2, 2), t, x, u)

    arguments, axes = (points[:, :2], form.theta, points[:, 2], points[:, 3:]), (0, None, 0, 0)
    both = jax.jit(jax.vmap(lambda *at: (own(*at), *jax.jacfwd(own, (0, 1))(*at)), axes))
    for found, expected in zip(evaluate(program, points), both(*arguments), strict=True):
        np.testing.assert_allclose(found, expected, 1e-11, 1e-13)
