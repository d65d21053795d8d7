"""Small networks on equations with closed-form solutions."""

import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from samples import codes, reloaded, rmse

import nullcline as nc

SMALL = {"width": 8, "depth": 2, "points": 500, "steps": 150}
QUICK = nc.Continuous(**SMALL)


def drifting(t, x):
    """Solves u_t + 0.7 u_x = 0.05 u_xx."""
    return np.exp(-((x + 0.3 - 0.7 * t) ** 2) / (0.2 * (t + 0.5))) / np.sqrt(t + 0.5)


def scattered(count=400, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    t, x = rng.random(count), rng.uniform(-1, 1, count)
    return pd.DataFrame({"t": t, "x": x, "u": drifting(t, x) + noise * rng.normal(size=count)})


def in_si(table):
    return table.assign(t=3600 * table.t, x=1e-4 * table.x, u=300 + 20 * table.u)


@pytest.fixture(scope="module")
def identified():
    return nc.fit(in_si(scattered(noise=0.01)), "u_t + c*u_x = u_xx/R", space="x", method=QUICK)


def test_coefficients_of_any_size_with_intervals(identified):
    found, true = identified.parameters, [0.7e-4 / 3600, 3600 / 0.05e-8]
    np.testing.assert_allclose(found.value, true, rtol=0.03)
    assert (np.abs(found.value - true) < found.high - found.low).all()
    assert ((found.high - found.low) < 0.1 * found.value).all()
    assert identified.verdict == "good" and identified.noise["u"] == pytest.approx(0.2, rel=0.15)


def test_a_loaded_field_predicts_with_bands(identified, tmp_path):
    loaded, clean, noisy = (
        reloaded(identified, tmp_path),
        *(in_si(scattered(500, n, 1)) for n in (0, 0.01)),
    )
    assert loaded.summary() == identified.summary()
    filled = loaded.predict(clean[["x", "t"]], bands=True)
    assert rmse(filled.u - clean.u) < 0.1
    assert 0.9 < noisy.u.between(filled.u_low, filled.u_high).mean() < 0.99
    assert loaded.score(clean).rmse["u"] == pytest.approx(rmse(filled.u - clean.u))
    with pytest.warns(nc.NullclineWarning, match="outside-data: .* for t from"):
        loaded.predict(pd.DataFrame({"t": [5000], "x": [0]}))
    with pytest.raises(nc.NullclineError, match="Use predict"):
        loaded.simulate({"u": 1}, [0, 1])


def test_the_pictures_show_the_field(identified):
    axes = Figure().subplots(1, 3)
    for draw, ax in zip((nc.plot.field, nc.plot.slices, nc.plot.residual), axes, strict=True):
        draw(identified, ax=ax)
    axes[0].figure.savefig(io.BytesIO())
    expected = 300 + 20 * drifting(*np.meshgrid(np.linspace(0, 1, 256), np.linspace(-1, 1, 256)))
    assert rmse(axes[0].images[0].get_array() - expected) < 0.3


def test_a_wrong_equation_is_not_called_good():
    fit = nc.fit(scattered(noise=0.01), "u_t + c*u_x = -k*u", space="x", method=QUICK)
    assert fit.verdict != "good" and "correlated-residuals" in codes(fit)


def test_a_product_of_coefficients_is_unidentifiable():
    fit = nc.fit(scattered(noise=0.01), "u_t + a*b*u_x = D*u_xx", space="x", method=QUICK)
    assert fit.verdict == "doubtful" and "'a', 'b'" in fit.findings[0].message
    assert np.isinf(fit.parameters.high).tolist() == [True, True, False]


def test_the_command_solves_a_wave_from_its_conditions_alone(tmp_path):
    text = (
        "u_tt = u_xx + 2; u(0, x) = cos(x); u_t(0, x) = 0; u_x(t, 0) = 0; u(t, pi/2) = t^2; t < 1"
    )
    flags = [word for name, value in SMALL.items() for word in (f"--{name}", str(value))]
    command = ["fit", "-m", text, "--space", "x", *flags, "--json", "-o", tmp_path / "wave.ncl"]
    done = subprocess.run([sys.executable, "-m", "nullcline", *command], capture_output=True)
    assert json.loads(done.stdout)["verdict"] == "good"
    found = nc.load(tmp_path / "wave.ncl").predict(scattered()[["t", "x"]].abs())
    assert rmse(found.u - np.cos(found.x) * np.cos(found.t) - found.t**2) < 1e-4


def test_a_steady_field_in_two_dimensions():
    x, y = np.random.default_rng(0).random((2, 300))
    table = pd.DataFrame({"x": x, "y": y, "T": np.exp(x) * np.sin(y / 2) + x * y})
    fit = nc.fit(
        table, "T_xx + k*T_yy + T_xy = s + exp(x)*cos(y/2)/2", space=["x", "y"], method=QUICK
    )
    np.testing.assert_allclose(fit.parameters.value, [4, 1], rtol=2e-3)


def test_discrete_identifies_from_two_snapshots():
    table = scattered(160).assign(t=[0.1, 0.6] * 80)
    table = table.assign(u=drifting(table.t, table.x))
    fit = nc.fit(table, "u_t + c*u_x = D*u_xx", space="x", method=nc.Discrete(**SMALL))
    np.testing.assert_allclose(fit.parameters.value, [0.7, 0.05], rtol=5e-3)


@pytest.mark.parametrize(("q", "factor"), [(1, (1 - 0.75) / (1 + 0.75)), (None, np.exp(-1.5))])
def test_discrete_takes_the_gauss_legendre_step(q, factor):
    """One stage is the implicit midpoint rule, whose answer differs from the exact one."""
    x = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    text = "u_t = 1.5*u_xx; u(t, 0) = u(t, 2*pi); t < 1"
    table = pd.DataFrame({"t": 0, "x": x, "u": np.sin(x)})
    fit = nc.fit(table, text, space="x", method=nc.Discrete(**SMALL, q=q))
    assert rmse(fit.predict(table[["x"]].assign(t=1)).u - factor * table.u) < 1e-3
    assert (fit.verdict, codes(fit)) == (("doubtful", {"too-few-stages"}) if q else ("good", set()))
