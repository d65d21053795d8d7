"""What contractive and diffeomorphic networks promise for any weights."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg

import nullcline as nc
from nullcline.backends.kernel import Kernel
from nullcline.backends.points import Points
from nullcline.families.stable.barrier import Barrier
from nullcline.models.contractive import ContractiveNetwork
from nullcline.models.diffeomorphic import DiffeomorphicNetwork
from nullcline.models.perceptron import Perceptron
from nullcline.output.export import export

SIZE = np.array([2.0, 0.05, 30.0, 1.0])


def contractive(states, activation="tanh"):
    """With one input, and every weight zero."""
    names, net = tuple("xyz"[:states]), Perceptron((states + 1, 5, states), activation)
    theta = np.zeros(states * (states + 2) + len(net) + states**2 + 5)
    size, speed = SIZE[: states + 1], SIZE[:states] * [1, 20, 0.3][:states]
    return ContractiveNetwork(theta, names, names, ("u",), 3 * size, size, speed, net, False)


def damped(model, rng, damping):
    theta = rng.normal(size=len(model.theta))
    theta[-5 - len(model.states) ** 2 :] *= 0.1
    theta[: len(model.linear)] -= damping * np.eye(*model.linear.shapes[0]).ravel()
    return model.replace(theta=theta)


def diffeomorphic(states, activation="tanh"):
    names, zeros = tuple("xyz"[:states]), np.zeros(states + 2 * states**2 + 6 * (2 * states + 1))
    return DiffeomorphicNetwork(
        zeros, names, names, (), zeros, SIZE[:states], 0.7, (6,), activation
    )


def drawn(model, rng, size):
    return model.replace(theta=size * rng.normal(size=len(model.theta)))


def anywhere(model, rng, count=200):
    """From well within the data's box to far outside it."""
    states, seen = len(model.states), len(model.states + model.inputs)
    points = SIZE[:seen] * rng.normal(size=(count, seen)) * 10 ** rng.uniform(-2, 2, (count, 1))
    points += model.centre if model.inputs else model.theta[:states]
    return Points(np.zeros(count), points[:, :states], points[:, states:])


def slowest(model, at):
    """The least rate at which near runs approach, at these points."""
    pulled = model.metric @ Kernel(model).jacobians(at)
    return min(linalg.eigvalsh(-(each + each.T) / 2, model.metric)[0] for each in pulled)


@pytest.mark.parametrize(
    ("states", "activation"), [(1, "tanh"), (2, "sigmoid"), (2, "relu"), (3, "elu"), (3, "tanh")]
)
def test_the_jacobian_contracts_for_any_weights(states, activation):
    rng, zero = np.random.default_rng(0), contractive(states, activation)
    models = [drawn(zero, rng, size) for size in (0, 1e-3, 0.3, 1, 1, 3, 30, 1e3, 1e6)]
    # Random weights are damped generously, so the bound is put to the test by those that are not.
    undamped = [damped(zero, rng, damping) for damping in (10, 30, 100, 300, 3000)]
    assert any(each.damping() == 0 for each in undamped)
    for model in models + undamped:
        rate = model.contraction_rate
        assert rate > 0 and slowest(model, anywhere(model, rng, 40)) >= rate * (1 - 1e-9)


@pytest.mark.parametrize(("activation", "height"), [("tanh", 0.6), ("sigmoid", 2.4)])
def test_the_rate_is_reached_where_a_unit_is_steepest(activation, height):
    """z' = −z + 0.6·z at the centre, in units of 2 a second over a size of 2."""
    zero = contractive(1, activation)
    theta = zero.theta.copy()
    theta[[0, 3, 18, -5]] = -1, 1, height, np.log(0.6) / 2
    model, centre = (
        zero.replace(theta=theta),
        Points(np.zeros(1), np.array([[6.0]]), np.array([[0.15]])),
    )
    assert model.contraction_rate == pytest.approx(0.4) == slowest(model, centre)
    assert model.text(3).endswith("at a rate of at least 0.4")


def test_the_barrier_has_its_gradient_and_is_infinite_where_damping_begins():
    rng = np.random.default_rng(1)
    model = damped(contractive(2), rng, 100)
    barrier, theta = Barrier(model=model, weight=3.0), model.theta
    along = 1e-6 * rng.normal(size=len(theta))
    change = (barrier.penalty(theta + along) - barrier.penalty(theta - along)) / 2
    assert change == pytest.approx(2 * barrier.derivatives(theta)[0] @ along, rel=1e-5)
    assert np.linalg.eigvalsh(barrier.coupling(theta))[0] > -1e-12
    others = [damped(model, rng, damping) for damping in np.geomspace(0.1, 300, 30)]
    outside = [barrier.penalty(each.theta) == np.inf for each in others]
    assert outside == [each.damping() > 0 for each in others] and 0 < sum(outside) < 30


@pytest.mark.parametrize(("states", "activation"), [(1, "tanh"), (2, "sigmoid"), (3, "elu")])
def test_the_map_inverts_and_makes_the_field_linear_and_stable(states, activation):
    rng = np.random.default_rng(0)
    for size in (0.1, 0.5, 1, 1):
        model = drawn(diffeomorphic(states, activation), rng, size)
        at = anywhere(model, rng)
        z, step = model.forward(at.states), 1e-6 * Kernel(model).rates(at)
        np.testing.assert_allclose(model.inverse(z), at.states, rtol=0, atol=1e-9)
        moved = (model.forward(at.states + step) - model.forward(at.states - step)) / 2e-6
        np.testing.assert_allclose(moved, z @ model.matrix.T, rtol=1e-3, atol=1e-5)
        assert not model.forward(model.theta[:states]).any()


@pytest.mark.parametrize("size", [0, 1, 100, 1e5])
def test_no_weights_fold_the_map_or_unsettle_the_field(size):
    rng = np.random.default_rng(0)
    for _ in range(20):
        model = drawn(diffeomorphic(3), rng, size)
        directions, _, moves = model.units()
        assert np.all(np.sum(directions * moves, axis=1) > -0.9901)
        assert np.linalg.eigvals(model.matrix).real.max() < 0


def test_the_map_takes_states_by_name_and_refuses_others():
    model = drawn(diffeomorphic(2), np.random.default_rng(0), 1)
    table = pd.DataFrame({"t": [0, 1, 2], "y": [0.1, 0.2, 0.3], "x": [1, 2, 3]})
    np.testing.assert_array_equal(model.forward(table), model.forward(table[["x", "y"]].to_numpy()))
    np.testing.assert_array_equal(model.forward({"y": 0.1, "x": 1}), model.forward([1, 0.1]))
    for wrong in (table[["t", "y"]], [1, 2, 3], "far"):
        with pytest.raises(nc.NullclineError, match="a number for each of"):
            model.forward(wrong)


@pytest.mark.parametrize("zero", [contractive(2), diffeomorphic(2)], ids=lambda each: each.kind)
def test_the_exported_field_is_the_same(zero):
    rng, module = np.random.default_rng(0), {}
    model = drawn(zero, rng, 1)
    exec(export(model, "python"), module)
    at = anywhere(model, rng, 5)
    found = [module["rhs"](*each) for each in zip(*at, strict=True)]
    np.testing.assert_allclose(found, Kernel(model).rates(at), rtol=1e-9)
