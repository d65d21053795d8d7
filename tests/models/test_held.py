"""Wide networks of a few states, of whose weights only some are fitted."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import sample

import nullcline as nc
from nullcline.backends.kernel import Kernel
from nullcline.backends.segments import Segments
from nullcline.data.column_roles import Roles
from nullcline.data.dataset import Data
from nullcline.models.held import Held, HeldPerceptron
from nullcline.models.network import Network
from nullcline.models.perceptron import Perceptron


@pytest.mark.parametrize(
    ("shapes", "lengths"),
    [
        ([(64, 2), (64, 1), (64, 64), (64, 1), (2, 64), (2, 1)], (64, 64, 0, 64, 64, 2)),
        ([(2000, 3), (2, 2001)], (240, 240)),
        ([(100, 100), (1, 1)], (2, 1)),
        ([(500, 500)], (1,)),
    ],
)
def test_thin_matrices_are_fitted_first(shapes, lengths):
    values = np.random.default_rng(0).normal(size=np.prod(shapes, axis=1).sum())
    held = Held.of(shapes, values)
    assert held.lengths == lengths
    whole = np.concatenate(held.matrices(-values[held.fitted]), axis=None)
    assert_array_equal(whole, np.where(held.fitted, -values, values))


def networks():
    """The same field, with every weight in theta and with some held."""
    rng, net, names = np.random.default_rng(0), Perceptron((2, 4, 4, 2)), ("x", "v")
    theta = rng.normal(size=6 + len(net)) / 2
    whole = Network(theta, names, names, (), np.zeros(2), np.ones(2), np.ones(2), net, False)
    held = Held(net.shapes, (3, 0, 2), theta[6:])
    fitted = np.r_[np.ones(6, dtype=bool), held.fitted]
    return (
        whole,
        whole.replace(theta=theta[fitted], net=HeldPerceptron(net.sizes, held=held)),
        fitted,
    )


def test_defects_and_their_jacobians_are_those_of_the_whole_network():
    (whole, part, fitted), rows = networks(), np.arange(12)
    nodes = np.random.default_rng(1).normal(size=(12, 2))
    roles = Roles("t", "run", whole.states, (), "linear", None)
    data = Data(roles, 0.3 * (rows % 6), rows // 6, nodes, np.zeros((12, 0)), rows)
    segments = Segments(data, 1 + rows % 3, "explicit")
    expected = Kernel(whole).linearize(segments, nodes, fitted)
    for found, right in zip(Kernel(part).linearize(segments, nodes)[:4], expected[:4], strict=True):
        assert_allclose(found, right, atol=1e-12)
    assert_allclose(Kernel(part).defects(segments, nodes), expected.values, atol=1e-12)


def test_a_file_has_the_held_weights_too():
    whole, part, _ = networks()
    header, arrays = part.describe()
    point = 0.0, np.array([0.3, -0.7]), np.zeros(0)
    assert_allclose(Network.restore(header, arrays).rates(*point), whole.rates(*point))
    with pytest.raises(ValueError, match="held weights"):
        Network.restore(header, arrays | {"first_weights": np.zeros(3)})


class Wide(eqx.Module):
    net: eqx.nn.MLP

    def __call__(self, t, x, u):
        return self.net(x)


def test_a_module_of_two_wide_layers_is_fitted_and_saved(tmp_path):
    first, other = (Wide(eqx.nn.MLP(1, 1, 64, 2, jnp.tanh, key=jax.random.key(n))) for n in (0, 1))
    table = sample(
        lambda _, x: np.sin(x), [[0.2], [-0.2], [0.1], [-0.3]], np.arange(20) / 4, "x", 0.01
    )
    fit = nc.fit(table, nc.Custom(first))
    assert fit.verdict == "good" and "of its 4,353 weights" in fit.summary()
    fit.save(tmp_path / "wide.ncl")
    module = nc.load(tmp_path / "wide.ncl", like=other).model.module
    assert float(module(0, jnp.array([1.0]), None)[0]) == pytest.approx(np.sin(1), abs=0.03)
