"""Hamiltonian, stable, contractive and diffeomorphic models."""

import numpy as np
import pytest
from samples import SWING_STARTS, blanked, codes, rmse, sample, spring

import nullcline as nc

pytestmark = pytest.mark.filterwarnings("ignore:outside-data")
TIMES = np.arange(25) * 0.25


def test_friction_is_found_and_is_never_negative():
    table = sample(spring, SWING_STARTS[:2], TIMES, "xv", 0.005)
    choice = nc.Hamiltonian(width=4, separable=True, friction=True)
    assert nc.fit(table, choice).parameters.value["friction: v"] == pytest.approx(0.3, rel=0.05)
    backwards = nc.fit(table.assign(v=-table.v), choice, direction="backward")
    assert backwards.parameters.value["friction: v"] == 0 and backwards.verdict != "good"


def test_hidden_momenta_of_unequal_masses():
    def coupled(_, x):
        return [x[2], x[3], -2 * x[0] + x[1], (x[0] - 2 * x[1]) / 3]

    table = sample(coupled, [[1, 0, 0, 0.5]], np.arange(120) * 0.25, "xyab", 0.002)[["t", "x", "y"]]
    fit = nc.fit(table[:80], nc.Hamiltonian(width=4, positions=["x", "y"]))
    assert rmse((fit.predict(blanked(table, "xy", 30)) - table)[["x", "y"]][30:]) < 0.03


@pytest.mark.parametrize(
    ("field", "starts", "names"),
    [
        (lambda _, x: [x[1], -x[0]], [[1, 0]], "qp"),
        (lambda _, x: x - x**3, [[-2], [-0.3], [0.4], [1.8]], "x"),
    ],
    ids=["cycle", "two attractors"],
)
def test_stable_does_not_fit_what_never_settles(field, starts, names):
    fit = nc.fit(sample(field, starts, np.arange(40) * 0.4, names, 0.005), nc.Stable(width=6))
    assert fit.verdict == "poor" and "does-not-settle" in codes(fit)


def test_contractive_does_not_fit_two_attractors():
    table = sample(lambda _, x: x - x**3, [[-2], [2], [-1.5], [1.4]], TIMES, "x", 0.005)
    fit = nc.fit(table, nc.Contractive(width=6))
    assert fit.verdict == "poor" and "does-not-contract" in codes(fit)


def test_options_that_would_break_a_guarantee_are_refused():
    with pytest.raises(nc.NullclineError, match="one hidden layer"):
        nc.Contractive(depth=2)
    with pytest.raises(nc.NullclineError, match="relu jumps"):
        nc.Diffeomorphic(activation="relu")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("hamiltonian", {}, "even number"),
        (nc.Hamiltonian(positions=["x", "y"], momenta=["x", "z"]), {}, "named twice"),
        (nc.Hamiltonian(positions=["qq"]), {}, "no column 'qq'"),
        ("hamiltonian", {"states": "x,y", "method": "multi-step"}, "not a hamiltonian"),
        ("stable", {"inputs": "z"}, "no inputs"),
        ("diffeomorphic", {"inputs": "z"}, "A diffeomorphic model .* no inputs"),
        ("contractive", {"hidden": 1}, "no hidden states"),
        ("contractive", {"stochastic": True}, "not a contractive model"),
        ("contractive", {"method": "multi-step"}, "not a contractive"),
        (nc.Stable(equilibrium={"w": 0}), {}, "not a state"),
    ],
)
def test_refusals(model, options, message):
    table = sample(lambda _, x: -x, [[1, 2, 3]], TIMES, "xyz")
    with pytest.raises(nc.NullclineError, match=message):
        nc.fit(table, model, **options)
