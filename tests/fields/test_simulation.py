"""Fields that run on from a snapshot, against closed forms."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fields.test_discovery import merging_fronts, table

import nullcline as nc
from nullcline.cli.commands import app
from nullcline.language.field_system import resolve_field

X = np.linspace(0, 1, 41)


@pytest.fixture(scope="module")
def burgers():
    return nc.fit(table(merging_fronts), space="x")


def stating(fit, text, space=("x",), fields=("u",)):
    """A fit that has these equations, and no noise."""
    system, ones = resolve_field(text, ("t", *space), fields), np.ones(len(fields))
    model = fit.model.replace(
        theta=np.zeros(0),
        system=system,
        states=fields,
        outputs=fields,
        measured=tuple(range(len(fields))),
        size=ones,
        lengths=np.zeros(1 + len(space)),
    )
    observation = replace(fit.record.uncertainty.observation, sigma=0 * ones)
    uncertainty = replace(fit.record.uncertainty, observation=observation)
    roles = replace(fit.record.roles, space=space, outputs=fields)
    return nc.Fit(replace(fit.record, model=model, uncertainty=uncertainty, roles=roles))


ROBIN = 0.8603335890193798
CLOSED_FORMS = {
    "fixed": (
        "u_t = 0.1*u_xx",
        "fixed",
        lambda t, x: x + np.exp(-0.1 * np.pi**2 * t) * np.sin(np.pi * x),
    ),
    "periodic": ("2*u_t + u_x = 0", "periodic", lambda t, x: np.sin(2 * np.pi * (x - t / 2))),
    "dispersive": (
        "u_t + 0.01*u_xxx = 0",
        "periodic",
        lambda t, x: np.sin(2 * np.pi * x + 0.08 * np.pi**3 * t),
    ),
    "walls": (
        "u_t = 0.1*u_xx; u_x(t, 0) = 1; u_x(t, 1) = 1",
        None,
        lambda t, x: x + np.exp(-0.1 * np.pi**2 * t) * np.cos(np.pi * x),
    ),
    "cooling": (
        "u_t = u_xx; u_x(t, 0) = 0; u_x(t, 1) = -u(t, 1)",
        None,
        lambda t, x: np.exp(-(ROBIN**2) * t) * np.cos(ROBIN * x),
    ),
    "driven": (
        "k = 0.5; u_t = k*u_xx + x; u(t, 0) = t; u(t, 1) = 1 + 2*t",
        None,
        lambda t, x: x**2 + t + x * t,
    ),
}


@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_each_boundary(burgers, name):
    text, boundary, exact = CLOSED_FORMS[name]
    found = stating(burgers, text).simulate(
        {"x": X, "u": exact(0, X)}, [0, 0.4, 1], boundary=boundary
    )
    assert list(found) == ["t", "x", "u"] and len(found) == 3 * len(X)
    np.testing.assert_allclose(found.u, exact(found.t, found.x), atol=1e-3)


def test_a_second_order_needs_its_rate(burgers):
    string, start = stating(burgers, "u_tt = 4*u_xx"), pd.DataFrame({"x": X, "u": 0.0})
    with pytest.raises(nc.NullclineError, match="needs a column 'u_t'"):
        string.simulate(start, [0, 1])
    with pytest.warns(nc.NullclineWarning, match="held fixed"):
        found = string.simulate(start.assign(u_t=2 * np.pi * np.sin(np.pi * X)), [0, 0.3, 0.8])
    exact = np.sin(np.pi * found.x) * np.sin(2 * np.pi * found.t)
    np.testing.assert_allclose(found.u, exact, atol=1e-3)


def test_two_fields_in_two_dimensions(burgers):
    text = "u_t = 0.01*(u_xx + u_yy) - v; v_t = 0.01*(v_xx + v_yy) + u; u_y(t, x, 0) = 0; "
    text += "u_y(t, x, 2) = 0; v_y(t, x, 0) = 0; v_y(t, x, 2) = 0"
    x, y = (each.ravel() for each in np.meshgrid(X[::2], 2 * X[::4]))
    start = {"x": x, "y": y, "u": np.sin(np.pi * x) * np.cos(np.pi * y / 2), "v": 0 * x}
    found = stating(burgers, text, ("x", "y"), ("u", "v")).simulate(start, [0, 1])
    mode = np.sin(np.pi * found.x) * np.cos(np.pi * found.y / 2)
    exact = mode * np.exp((1j - 0.0125 * np.pi**2) * found.t)
    np.testing.assert_allclose(found.u + 1j * found.v, exact, atol=1e-3)


@pytest.mark.parametrize("source", ["the fit", "the start", "the ends"])
def test_a_measured_boundary(burgers, source):
    given = table(merging_fronts, times=(0, 3, 31), x=(-2, 2, 60))
    start = given if source == "the start" else given[given.t == 0]
    boundary = given[given.x.abs() == 2] if source == "the ends" else "measured"
    found = burgers.simulate(start, [0, 1, 3], boundary=boundary)
    assert np.std(found.u - merging_fronts(found.t, found.x)["u"]) < 0.01


def test_a_periodic_grid_is_simulated_so_from_the_command(tmp_path, capsys):
    def waves(t, x):
        return {"u": sum(np.exp(-0.1 * k**2 * t) * np.sin(k * (x - t)) for k in (1, 2, 3))}

    given = table(waves, x=(0, 2 * np.pi * 63 / 64, 64))
    nc.fit(given, space="x").save(model := tmp_path / "waves.ncl")
    given[given.t == 0].to_csv(start := tmp_path / "start.csv", index=False)
    words = ["simulate", model, "--start", start, "--times", "0,5", "-o", tmp_path / "run.csv"]
    app([*map(str, words)], standalone_mode=False)
    found = pd.read_csv(tmp_path / "run.csv")
    np.testing.assert_allclose(found.u, waves(found.t, found.x)["u"], atol=0.025)


def test_a_run_that_blows_up_says_so(burgers):
    with pytest.warns(nc.NullclineWarning, match="blew up before time 2"):
        found = stating(burgers, "u_t = u^2").simulate(
            {"x": X, "u": 1 + 0 * X}, [0, 0.5, 2], boundary="periodic"
        )
    assert found.u[found.t == 0.5].tolist() == pytest.approx([2] * 41, rel=1e-3)
    assert found.u[found.t == 2].isna().all()


@pytest.mark.parametrize(
    ("text", "start", "boundary", "message"),
    [
        ("u_t = u_xx", {"u": 1}, None, "starts from a snapshot"),
        ("u_t = u_xx", {"x": X[:3], "u": X[:3]}, None, "6 places"),
        ("u_t = u_xx", {"x": X, "w": X}, None, "needs a column 'u'"),
        ("u_t = u_xx", {"x": X, "u": X}, "open", "boundary is 'open'"),
        ("u_t = u_xx", {"x": X, "u": X}, "measured", "Nothing measures the boundary"),
        ("u_t = u_xxt + u_x", {"x": X, "u": X}, None, "no derivative of that in space"),
        ("u_t = u_xx; u(t, 0.5) = 0", {"x": X, "u": X}, None, "at 0.5 is another"),
    ],
)
def test_refusals(burgers, text, start, boundary, message):
    with pytest.raises(nc.NullclineError, match=message):
        stating(burgers, text).simulate(start, [0, 9], boundary=boundary)
