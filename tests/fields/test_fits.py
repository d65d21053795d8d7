"""Small networks on equations with closed-form solutions."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from samples import codes, drifting, rmse, scattered

import nullcline as nc

SMALL = {"width": 8, "depth": 2, "points": 500, "steps": 150}
QUICK = nc.Continuous(**SMALL)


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
