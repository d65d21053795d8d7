import json
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import sympy
from samples import HOSTILE, STORED, run, stored

import nullcline as nc
from nullcline.language.printer import quote
from nullcline.output.export import export
from nullcline.systems.written import from_text

pytestmark = pytest.mark.filterwarnings("ignore:outside-data")
TIMES = np.arange(9) / 4


def without_jax(fit, folder, expression):
    """Its value in a process that can import neither JAX nor nullcline."""
    (folder / "model.py").write_text(fit.export("python"))
    program = f"""
import json, sys
sys.modules["jax"] = sys.modules["nullcline"] = None
import numpy as np
from scipy.integrate import solve_ivp
from model import *
print(json.dumps(np.asarray({expression}).tolist()))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=folder, capture_output=True)
    assert not done.stderr
    return np.array(json.loads(done.stdout))


def middle(fit):
    domain = fit.model.domain
    return np.split(0.4 * domain.low + 0.6 * domain.high, [len(fit.model.states)])


def check_path(fit, folder):
    start, inputs = (each.tolist() for each in middle(fit))
    options = f"args=({inputs},), rtol=1e-11, atol=1e-11"
    call = f"solve_ivp(rhs, (0, 2), {start}, 'DOP853', {TIMES.tolist()}, {options}).y.T"
    given = (
        dict(zip(*each, strict=True))
        for each in ((fit.model.states, start), (fit.model.inputs, inputs))
    )
    expected = fit.simulate(next(given), TIMES, next(given)).iloc[:, 1 : 1 + len(start)]
    np.testing.assert_allclose(without_jax(fit, folder, call), expected, atol=1e-6, rtol=1e-8)


@pytest.mark.parametrize(
    "kind", ["sparse", "neural", "typed", "grey", "hamiltonian", "stable", "video"]
)
def test_the_module_agrees_with_simulate(kind, tmp_path):
    check_path(stored(kind), tmp_path)


def test_a_map_a_field_and_a_grid(tmp_path):
    expected = stored("map").simulate({"x": 1, "y": 0.5}, [0, 0.25]).iloc[1, 1:]
    np.testing.assert_allclose(
        without_jax(stored("map"), tmp_path, "advance(0, [1, 0.5])"), expected
    )
    expected = stored("field").predict(pd.DataFrame({"t": [0.3], "x": [0.6]})).u
    np.testing.assert_allclose(without_jax(stored("field"), tmp_path, "field(0.3, 0.6)"), expected)
    shares = (grid := stored("markov")).model.occupancy
    np.testing.assert_allclose(
        without_jax(grid, tmp_path, f"advance({shares.tolist()})"), grid.model.matrix @ shares
    )


@pytest.mark.parametrize("kind", ["sde", "noisy"])
def test_drift_and_diffusion(kind, tmp_path, float64):
    fit, at = stored(kind), (0.0, np.array([0.7]), np.zeros(0))
    found = without_jax(fit, tmp_path, "[rhs(0, [0.7])[0], diffusion(0, [0.7])[0, 0]]")
    np.testing.assert_allclose(found, [fit.model.rates(*at)[0], fit.model.diffusion(*at)[0, 0]])


def test_sympy_and_latex():
    fit, t = stored("typed"), sympy.Symbol("t")
    rate = fit.to_sympy()[0]
    S, infected = sympy.Function("S")(t), sympy.Function("I")(t)
    assert rate.lhs == S.diff(t)
    assert float(rate.rhs.subs({S: 500, infected: 10})) == pytest.approx(
        -5 * fit.parameters.value.beta
    )
    text = run("export", STORED / "format2-typed.ncl", "--to", "latex").stdout
    assert r"S'&=\frac{-{\beta}\,S\,I}{N}\\" in text.replace(" ", "")
    with pytest.raises(nc.NullclineError, match="no network"):
        stored("neural").to_sympy()


def test_names_stay_text(tmp_path):
    t = np.arange(20) / 5
    table = pd.DataFrame(
        {"t": t} | {name: np.exp(-t * (at + 1) / 4) for at, name in enumerate(HOSTILE)}
    )
    fit = nc.fit(table, "\n".join(f"{quote(n)}' = -{quote('k' + n)}*{quote(n)}" for n in HOSTILE))
    check_path(fit, tmp_path)
    assert without_jax(fit, tmp_path, "STATES").tolist() == HOSTILE
    (tmp_path / "symbols.py").write_text(
        fit.export("sympy") + "print(ascii([e.lhs.expr.name for e in equations]))"
    )
    assert subprocess.check_output(
        [sys.executable, tmp_path / "symbols.py"], text=True
    ).strip() == ascii(HOSTILE)
    assert r"\$x\textasciicircum{}\$" in fit.export("latex") and "\x1b" not in fit.export("latex")


def test_a_state_may_have_a_name_that_the_module_uses(tmp_path):
    model = from_text("float' = -np; np' = 2*float", {})
    fit = SimpleNamespace(export=partial(export, model))
    assert without_jax(fit, tmp_path, "rhs(0, [1, 3])").tolist() == [-3, 2]
