import json
import subprocess
import sys
from dataclasses import dataclass, field

import jax
import numpy as np
import pytest
import safetensors
from samples import STORED, stored

import nullcline as nc
from nullcline.backends.kernel import Kernel
from nullcline.backends.points import Points
from nullcline.models import kinds
from nullcline.models.arrays import namespace
from nullcline.models.autoencoder import PerceptronFrames
from nullcline.models.domain import Domain
from nullcline.models.kinds import model_class
from nullcline.models.perceptron import Perceptron
from nullcline.models.schema import as_value
from nullcline.output.export import export
from nullcline.systems.written import from_text

PROPERTIES = ("has_network", "symbolic", "lists_values", "conservative")
KINDS = {
    "typed": ("deterministic", {"symbolic", "lists_values"}),
    "grey": ("deterministic", {"has_network", "symbolic", "lists_values"}),
    "sde": ("stochastic", {"symbolic", "lists_values"}),
    "neural": ("deterministic", {"has_network"}),
    "map": ("deterministic", {"has_network"}),
    "hamiltonian": ("deterministic", {"has_network", "conservative"}),
    "stable": ("deterministic", {"has_network"}),
    "noisy": ("stochastic", {"has_network"}),
    "markov": ("chain", set()),
    "field": ("field", {"has_network", "symbolic", "lists_values"}),
}


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_says_what_it_is(name):
    model = stored(name).model
    assert (model.dynamics, {each for each in PROPERTIES if getattr(model, each)}) == KINDS[name]
    assert model_class(model.kind) is type(model)


def test_an_unknown_kind_is_refused_by_name():
    with pytest.raises(nc.NullclineError, match="kind 'other'"):
        model_class("other")


def test_models_are_used_without_jax():
    program = """
import pkgutil, sys, importlib, numpy as np
sys.modules["jax"] = sys.modules["equinox"] = None
import nullcline.models as models
for each in pkgutil.iter_modules(models.__path__, "nullcline.models."):
    importlib.import_module(each.name)
from nullcline.systems import lorenz
print(lorenz().rates(0.0, np.ones(3), np.zeros(0))[1])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "26.0"


def held_in(name, part):
    with safetensors.safe_open(STORED / f"format2-{name}.ncl", "numpy") as file:
        keys = [key for key in list(file.keys()) if key.startswith(f"{part}.")]
        arrays = {key.partition(".")[2]: file.get_tensor(key) for key in keys}
        return json.loads(file.metadata()["nullcline"][64:])[part], arrays


@pytest.mark.parametrize(
    ("name", "part"),
    [*((name, "model") for name in KINDS), ("map", "domain"), ("video", "autoencoder")],
)
def test_a_description_is_what_a_release_wrote(name, part):
    header, arrays = held_in(name, part)
    other = {"domain": Domain, "autoencoder": PerceptronFrames}
    kind = other.get(part) or type(stored(name).model)
    described, values = kind.restore(header, arrays).describe()
    assert json.loads(json.dumps(described)) == header
    np.testing.assert_equal(values, arrays)


@pytest.mark.parametrize("wrong", [{"layers": "10"}, {"friction": None}, {"states": [1, 2]}])
def test_a_header_of_the_wrong_types_is_not_restored(wrong):
    header, arrays = held_in("hamiltonian", "model")
    with pytest.raises(TypeError):
        model_class("hamiltonian").restore(header | wrong, arrays)


def some_points(model):
    found = model.domain.sample(6, np.random.default_rng(0))
    return Points(np.zeros(6), *np.split(found, [len(model.states)], axis=1))


@pytest.mark.parametrize("name", [name for name in KINDS if name not in ("map", "markov", "field")])
def test_numpy_and_jax_give_the_same_rates(name):
    model = stored(name).model
    at = some_points(model)
    found = [model.rates(*point) for point in zip(*at, strict=True)]
    assert {type(each) for each in found} == {np.ndarray}
    np.testing.assert_allclose(found, Kernel(model).rates(at), rtol=1e-9)


@pytest.mark.parametrize("activation", ["tanh", "elu", "relu", "sigmoid"])
def test_backpropagation_matches_automatic_differentiation(activation, float64):
    net, rng = Perceptron((3, 5, 4, 1), activation), np.random.default_rng(0)
    weights, z = rng.normal(size=len(net)), rng.normal(size=(4, 3))
    expected = jax.jit(jax.grad(lambda z: net(weights, z)[0]))(z[0])
    np.testing.assert_allclose(net.gradient(weights, z[0]), expected)
    np.testing.assert_allclose(net(weights, z), [net(weights, each) for each in z])


@pytest.mark.parametrize("name", ["hamiltonian", "video"])
def test_a_hamiltonian_field_is_the_turned_gradient_of_its_energy(name, float64):
    model = stored(name).model
    model = model.replace(theta=np.random.default_rng(0).normal(size=len(model.theta)))
    at = some_points(model)
    by_q, by_p = jax.jit(jax.vmap(jax.grad(model.energy)))(at.states, at.inputs).T
    np.testing.assert_allclose(Kernel(model).rates(at), np.column_stack([by_p, -by_q]))


def test_a_stable_field_uses_the_gradient_of_its_lyapunov_function(float64):
    model, z = stored("stable").model, np.array([0.3, -0.8])
    expected = jax.jit(jax.grad(lambda z: model._lyapunov(z)[0]))(z)
    np.testing.assert_allclose(model._lyapunov(z)[1], expected)


def test_the_diffusion_has_a_column_for_each_source_of_noise():
    text = "shared = 2*dW; x' = 1e20 - shared*x + dW/y; y' = -(y*dW - 3*shared); z' = x"
    model = from_text(text, {})
    found = model.diffusion(0.0, np.array([5.0, 4, 1]), np.zeros(0))
    expected = {"shared": [-10, 6, 0], "x'": [0.25, 0, 0], "y'": [0, -4, 0]}
    assert dict(zip(model.system.driven, found.T.tolist(), strict=True)) == expected


def test_a_model_from_outside_the_package(monkeypatch):
    monkeypatch.setattr(kinds, "_CLASSES", {})

    @kinds.register
    @dataclass(frozen=True, eq=False)
    class Toy(nc.Model):
        kind = "toy"
        power: int = field(default=1, metadata=as_value("exponent", int))

        def rates(self, t, x, u):
            return self.theta * namespace(x).sin(x) ** self.power

    model = Toy(np.array([-2.0]), ("x",), ("x",), ())
    header, arrays = model.replace(power=3).describe()
    assert header["exponent"] == Toy.restore(header, arrays).power == 3
    model = model_class("toy").restore(*model.describe())
    found = nc.equilibria(model, box={"x": (-1, 1)})
    assert (found.x.tolist(), found.eigenvalues[0].tolist()) == ([0], [-2])
    with pytest.raises(nc.NullclineError, match="'toy' model does not have"):
        export(model, "python")
