"""How a field's text and files are read, and what is refused before fitting."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import nullcline as nc
from nullcline.api.preparing import prepare
from nullcline.language.field_system import resolve_field
from nullcline.spec.options import Options

T, X = np.linspace(0, 1, 5), np.linspace(-1, 1, 7)
U = np.exp(-T) * X[:, None]
TABLE = pd.DataFrame({"x": np.repeat(X, 5), "t": np.tile(T, 7), "u": U.ravel()})
ENDS = "u(t, -1) = 0; u(t, 1) = 0; "


def request(table, text, **options):
    return prepare(table, text, Options(**{"space": "x"} | options))


def test_names_are_sorted_into_fields_and_coefficients():
    text = "u_t + p_x = D_x*u_xx + D_y*u_yy + f; u_x + v_y = 0; v_t = -p_y + c*v_xxyy; f = sin(t*x)"
    system = resolve_field(text, ("t", "x", "y"), ["u"])
    assert (system.fields, system.parameters) == (("u", "v", "p"), ("D_x", "D_y", "c"))
    assert system.derivatives(system.equations[2])["v_xxyy"] == (0, 1, (0, 2, 2))


def test_the_box_comes_from_bounds_conditions_and_data():
    found = request(None, "u_t = -u_x; L = 2*pi; u(0, x) = sin(x); u(t, 0) = u(t, L); t < 3")
    found = found.family.problem
    np.testing.assert_allclose([found.low, found.high], [[0, 0], [3, 2 * np.pi]])
    assert found.periodic == (False, True)
    np.testing.assert_allclose(request(TABLE, "u_t = k*u; t < 2").family.problem.high, [2, 1])


@pytest.mark.parametrize("form", ["mat", "transposed", "meshgrid"])
def test_a_grid_is_the_same_as_a_long_table(form, tmp_path):
    path = tmp_path / ("grid.mat" if form == "mat" else "grid.npz")
    if form == "mat":
        savemat(path, {"tt": T, "x": X[:, None], "usol": U + 0j, "nu": 0.1})
    elif form == "transposed":
        np.savez(path, t=T, x=X, u=U.T)
    else:
        np.savez(path, **dict(zip("tx", np.meshgrid(T, X), strict=True)), u=U)
    found, expected = (request(each, "u_t = k*u") for each in (path, TABLE.sample(frac=1)))
    rows = (np.hstack([each.data.inputs, each.data.measured]) for each in (found, expected))
    np.testing.assert_array_equal(*(np.unique(each, axis=0) for each in rows))


def test_ambiguous_damaged_and_pickled_grids_are_refused(tmp_path):
    path = tmp_path / "grid.npz"
    np.savez(path, t=T, x=X[:5], u=U[:5])
    with pytest.raises(nc.NullclineError, match="along which side"):
        nc.read(path)
    np.savez(tmp_path / "objects.npz", u=np.array([{}, {}]))
    path.write_bytes(path.read_bytes()[:200])
    (tmp_path / "text.mat").write_text("t,x\n0,1\n")
    for name in ("grid.npz", "objects.npz", "text.mat"):
        with pytest.raises(nc.NullclineError, match="not a whole"):
            nc.read(tmp_path / name)


@pytest.mark.parametrize(
    ("table", "text", "options", "message"),
    [
        (None, "u_t = u_xx; 0 < t < 1; 0 < x < 1", {}, "1 initial condition in t, and have 0"),
        (None, "u_t = u_xx; u(0, x) = x; u(t, 0) = 0; t < 1; x < 1", {}, "2 boundary .* have 1"),
        (None, ENDS + "u_tt = u_xx; u(0, x) = 1 - x^2; t < 1", {}, "2 initial"),
        (None, ENDS + "u_t = u_xx; u(0, x) = 1 - x^2", {}, "how far t reaches"),
        (None, ENDS + "u_t = k*u_xx; u(0, x) = x; t < 1", {}, "'k' needs data"),
        (None, "u_t = u_xx; u(x, 0) = 1", {}, "order is t, x"),
        (
            TABLE[TABLE.t == 0].loc[np.repeat(range(0, 35, 5), 2)],
            "u_t = u_xx; t < 1",
            {},
            "boundary",
        ),
        (TABLE, "u_tt = k*u_xx", {"method": "discrete"}, "linear in its rate u_t"),
        (TABLE, "u_t^2 = k*u_xx", {"method": "discrete"}, "linear in its rate"),
        (TABLE.assign(t=np.arange(35)), "u_t = k*u", {"method": "discrete"}, "35 different times"),
        (TABLE, "u_t = k*u_xxxxx", {}, "highest order is 4"),
        (TABLE, "u_t = k*u_yy", {}, "no derivative"),
        (TABLE, "u_t = sinn(u)", {}, "Did you mean 'sin'"),
        (TABLE, "f = u^2; u_t = k*f_x", {}, "cannot be differentiated"),
        (TABLE, "a*u_t = b*u_xx", {}, "Every term"),
        (TABLE, "u_t = k*u; 0 < x < 1", {}, "outside the stated range"),
        (TABLE, "u_t = k*u", {"method": "conjugate"}, "continuous or discrete"),
        (TABLE, "u_t = k*u", {"space": "xx"}, "no column 'xx'"),
        (TABLE, "neural", {}, "space is not for a neural model"),
        (TABLE, "u_t + u*u_x = 0", {"space": None}, "--space"),
    ],
)
def test_refusals_say_what_is_missing(table, text, options, message):
    with pytest.raises(nc.NullclineError, match=message):
        request(table, text, **options)
