"""Finding the equations of fields whose solutions are known in closed form."""

import json
import runpy

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter

import nullcline as nc
from nullcline.cli.commands import app
from nullcline.data.column_roles import Roles
from nullcline.data.grid_spikes import field_spikes
from nullcline.data.grids import Grid
from nullcline.language.field_system import resolve_field
from nullcline.spec.points import field_data

BURGERS = {"u_t: u*u_x": -1, "u_t: u_xx": 0.25}


def table(fields, noise=0.01, times=(0, 3, 50), **sides):
    axes = {"t": times, "x": (-6, 6, 90)} | sides
    places = np.meshgrid(*(np.linspace(*each) for each in axes.values()), indexing="ij")
    found = pd.DataFrame({name: each.ravel() for name, each in zip(axes, places, strict=True)})
    rng = np.random.default_rng(0)
    values = fields(*found.to_numpy().T)
    return found.assign(**{n: v + noise * rng.normal(size=len(found)) for n, v in values.items()})


def merging_fronts(t, x):
    """By Cole and Hopf's formula."""
    heat = [(k, c * np.exp(0.25 * k**2 * t - k * x)) for c, k in ((1, -2), (30, 0.5), (2, 3))]
    return {"u": 0.5 * sum(k * each for k, each in heat) / sum(each for _, each in heat)}


def found(fit):
    return fit.parameters.value.to_dict()


@pytest.fixture(scope="module")
def burgers():
    return nc.fit(table(merging_fronts), space="x")


def test_the_terms_are_found_with_intervals_that_hold_them(burgers):
    assert burgers.verdict == "good" and found(burgers) == pytest.approx(BURGERS, rel=0.01)
    assert pd.Series(BURGERS).between(burgers.parameters.low, burgers.parameters.high).all()
    assert burgers.validation.rmse["u"] < 0.013 < 0.05 < burgers.validation["last"]["u"]


def test_the_equations_parse_back(burgers):
    system = resolve_field(burgers.equations, ("t", "x"), ["u"])
    assert {*system.derivatives(*system.equations)} == {"u", "u_t", "u_x", "u_xx"}
    assert not system.parameters


def test_units_names_order_and_blanks_change_no_term():
    given = table(merging_fronts).sample(frac=1, random_state=0)
    given = pd.DataFrame({"time": 1e3 * given.t, "z (m)": 1e-4 * given.x, "c (M)": 1e-6 * given.u})
    given.iloc[::30, 2] = np.nan
    fit = nc.fit(given, space="z (m)")
    assert found(fit) == pytest.approx({"u_t: u*u_x": -0.1, "u_t: u_xx": 0.25e-11}, rel=0.02)
    assert "Column 'c (M)' is taken as u." in fit.record.reading and "150 blank" in str(fit)


def test_scattered_points_give_the_terms():
    given = table(merging_fronts, times=(0, 3, 300), x=(-6, 6, 300)).sample(2500, random_state=0)
    assert found(nc.fit(given, space="x")) == pytest.approx(BURGERS, rel=0.03)


def test_a_wave_equation_is_of_second_order():
    def pulses(t, x):
        return {"u": np.exp(-((x + 2 - 1.5 * t) ** 2)) + 0.6 * np.exp(-((x - 3 + 1.5 * t) ** 2))}

    fit = nc.fit(table(pulses), space="x")
    assert fit.verdict == "good" and found(fit) == pytest.approx({"u_tt: u_xx": 2.25}, rel=0.003)


def test_two_coordinates_of_space():
    def spreading(t, x, y):
        across, up = 1 + 1.2 * t, 2 + 0.4 * t
        return {"u": np.exp(-((x - t) ** 2) / across - y**2 / up) / np.sqrt(across * up)}

    fit = nc.fit(table(spreading, 0.002, (0, 2, 20), x=(-4, 5, 36), y=(-4, 4, 30)), space="x,y")
    expected = {"u_t: u_x": -1, "u_t: u_xx": 0.3, "u_t: u_yy": 0.1}
    assert fit.verdict == "good" and found(fit) == pytest.approx(expected, rel=0.02)


def test_a_complex_array_is_two_fields(tmp_path):
    t, x = np.linspace(0, 2, 50), np.linspace(-6, 6, 90)
    width = 1 + 1j * t[:, None]
    np.savez(
        path := tmp_path / "packet.npz", t=t, x=x, psi=np.exp(-(x**2) / 2 / width) / width**0.5
    )
    expected = {"psi_real_t: psi_imag_xx": -0.5, "psi_imag_t: psi_real_xx": 0.5}
    assert found(nc.fit(path, space="x")) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "field",
    [
        lambda t, x: 0 * x,
        lambda t, x: np.sin(2 * x),
        lambda t, x: 1 / np.cosh(x + 2 - t) ** 2,
        lambda t, x: np.exp(-((x + 2 - t) ** 2)),
        lambda t, x: np.exp(-t) * np.sin(2 * x),
        lambda t, x: np.exp(-((x - 2 * np.sin(t**2)) ** 2)),
    ],
    ids=["noise", "still", "soliton", "pulse", "one mode", "forced"],
)
def test_what_tells_no_equation_is_never_good(field):
    assert nc.fit(table(lambda t, x: {"u": field(t, x)}), space="x").verdict != "good"


def test_wild_values_are_left_out_and_named():
    given = table(merging_fronts)
    given.loc[[2000, 2001, 3100], "u"] = -999, -999, 5
    fit = nc.fit(given, space="x")
    assert fit.verdict == "good" and found(fit) == pytest.approx(BURGERS, rel=0.01)
    assert "Left out 3 values far from all around: u = -999 at t = 1.347" in str(fit)


@pytest.mark.parametrize("noise", [0, 0.2])
def test_neither_a_jump_nor_noise_is_a_spike(noise):
    given = table(lambda t, x: {"u": np.sign(x - t) + np.exp(-9 * (x + t) ** 2)}, noise).to_numpy()
    data = field_data(Roles("t", None, ("u",), space=("x",)), given[:, :2], given[:, 2:])
    assert not field_spikes(data, Grid.of(data)).any()
    data.measured[777] = 50
    for grid in (Grid.of(data), None):
        assert np.flatnonzero(field_spikes(data, grid)).tolist() == [777]


def test_columns_that_are_no_fields_are_left_out():
    given = table(merging_fronts).reset_index()
    fit = nc.fit(given.assign(k=2, frame=given.index // 90, depth=np.cos(given.x)), space="x")
    assert found(fit) == pytest.approx(BURGERS, rel=0.01)
    assert all(name in " ".join(fit.record.reading) for name in ("index", "k (", "frame", "depth"))


@pytest.mark.parametrize(
    "kept",
    [lambda t: np.random.default_rng(0).random(len(t)) < 0.5, lambda t: (t < 1) | (t > 1.6)],
    ids=["irregular", "gap"],
)
def test_times_may_be_missing(kept):
    given = table(merging_fronts, times=(0, 3, 100))
    fit = nc.fit(given[given.t.isin(given.t.unique()[kept(given.t.unique())])], space="x")
    assert fit.verdict == "good" and found(fit) == pytest.approx(BURGERS, rel=0.02)


def test_a_temperature_in_kelvin_and_noise_that_grows_with_the_value():
    def cooling(t, x):
        return {"u": np.exp(-(x**2) / (1 + 1.2 * t)) / np.sqrt(1 + 1.2 * t)}

    given = table(cooling, 0)
    errors = np.random.default_rng(0).normal(size=len(given))
    for u in (293 + given.u + 0.01 * errors, given.u * (1 + 0.05 * errors)):
        fit = nc.fit(given.assign(u=u), space="x")
        assert fit.verdict == "good" and found(fit) == pytest.approx({"u_t: u_xx": 0.3}, rel=0.03)


def test_smoothed_noise_leaves_the_terms_and_a_doubt():
    given = table(merging_fronts, 0)
    errors = gaussian_filter(np.random.default_rng(0).normal(size=(50, 90)), 1).ravel()
    fit = nc.fit(given.assign(u=given.u + 0.1 * errors), space="x")
    assert fit.verdict == "doubtful" and found(fit) == pytest.approx(BURGERS, rel=0.05)


def test_a_source_that_the_library_lacks_brings_no_second_order():
    def heated(t, x):
        return {"u": np.exp(-(x**2) / (1 + t)) / np.sqrt(1 + t) + 0.1 * np.exp(-((x - 2) ** 2))}

    fit = nc.fit(table(heated), space="x")
    assert fit.verdict != "good" and fit.equations.startswith("u_t =")


def test_a_slice_shows_the_data_of_its_own_time():
    given = table(merging_fronts, times=(0, 3, 301), x=(-6, 6, 60))
    dots = nc.plot.slices(nc.fit(given, space="x"), times=[1.5]).lines[1]
    np.testing.assert_array_equal(dots.get_ydata(), given.u[given.t == 1.5])


def test_the_field_is_predicted_saved_and_exported(burgers, tmp_path):
    asked = pd.DataFrame({"t": [0.31, 2.2], "x": [-1.03, 0.4]})
    truth = merging_fronts(asked.t, asked.x)["u"]
    burgers.save(path := tmp_path / "burgers.ncl")
    filled = nc.load(path).predict(asked, bands=True)
    np.testing.assert_allclose(filled.u, truth, atol=0.015)
    np.testing.assert_allclose(filled.u_high - filled.u, 0.02, rtol=0.15)
    (module := tmp_path / "module.py").write_text(burgers.export())
    assert runpy.run_path(module)["field"](0.31, -1.03) == pytest.approx([filled.u[0]])
    assert r"u_{\text{xx}}" in burgers.export("latex")


def test_the_command(tmp_path, capsys):
    table(merging_fronts).to_csv(path := tmp_path / "field.csv", index=False)
    app(["fit", str(path), "--space", "x", "--json"], standalone_mode=False)
    assert "u*u_x" in json.loads(capsys.readouterr().out)["equations"]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda given: given.assign(x=1.0), {}, "for a derivative.* 10 values of 'x', not 1"),
        (lambda given: given[given.t < 0.2], {}, "10 values of 't', not 4"),
        (lambda given: given.sample(60, random_state=0), {}, "100 values of 'u', not 60"),
        (lambda given: given.assign(w=2), {"states": "u,w"}, "'w' never changes"),
        (lambda given: given, {"states": "u,x"}, "and no coordinate"),
        (lambda given: [given, given.assign(u=-given.u / 2)], {}, "separate runs"),
        (lambda given: given.assign(w=given.u[given.t > 2.6]), {}, "only a part of the times"),
        (lambda given: given.assign(u=1e80 * given.u), {}, "too large for its powers"),
        (lambda given: given, {"method": "discrete"}, "is for typed equations"),
        (lambda given: given, {"model": "neural"}, "space is not for a neural model"),
        (lambda given: None, {}, "only from data"),
    ],
)
def test_refusals(change, options, message):
    with pytest.raises(nc.NullclineError, match=message):
        nc.fit(change(table(merging_fronts)), space="x", **options)
