"""Linear models, against transfer functions that are worked out by hand."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.signal
from matplotlib.figure import Figure

import nullcline as nc
from nullcline.analysis.transfer import LinearSystem
from nullcline.backends.affine import is_affine
from nullcline.cli.commands import app
from nullcline.systems.sampling import known_system

AT_ZERO = {"u": 0}
WELLS = "x'' = x - x^3 - 0.5*x' + u"
FRICTION = "x'' = 2*u - 0.5*x' - 0.3*sign(x')"


def response(system, frequency):
    inverse = np.linalg.inv(1j * frequency * np.eye(len(system.A)) - system.A)
    return system.C @ inverse @ system.B + system.D


def values(table, quantity, output=None):
    rows = table[(table.quantity == quantity) & (table.output == (output or table.output))]
    return (rows.value + 1j * rows.imaginary).tolist()


@pytest.fixture(scope="module")
def lag_table():
    """y' = (3u − y)/2 under a slow ramp, so that the data hold few mixes of u and y."""
    times = np.arange(300) * 0.1
    level = np.interp(times, [0, 2, 15, 28, 30], [0, 0, 1, 0, 0])
    path = scipy.signal.lsim(([3], [2, 1]), level, times)[1]
    noise = 0.02 * np.random.default_rng(0).normal(size=300)
    return pd.DataFrame({"t": times, "u": level, "y": path + noise})


@pytest.fixture(scope="module")
def lag(lag_table):
    return nc.fit(lag_table, "y' = (K*u - y)/tau\nrate = -1/tau", hold="linear")


def test_a_linear_model_gives_its_own_matrices():
    text = "x'' = -4*x - 0.4*x' + 2*u + 7\ny = 3*x + 0.5*u"
    found = nc.linearize(text, inputs=AT_ZERO)
    assert isinstance(found, scipy.signal.StateSpace)
    np.testing.assert_allclose(found.A, [[0, 1], [-4, -0.4]])
    np.testing.assert_allclose(found.B, [[0], [2]])
    np.testing.assert_allclose(found.C[-1], [3, 0])
    np.testing.assert_allclose(found.D[-1], [0.5])


def test_a_nonlinear_model_is_taken_at_its_only_equilibrium():
    found = nc.linearize("h' = u - 2*sqrt(h)", inputs={"u": 6}, box={"h": (1, 20)})
    np.testing.assert_allclose([found.A[0, 0], found.B[0, 0]], [-1 / 3, 1])


def test_several_equilibria_are_listed_and_any_can_be_given():
    box = {"x": (-2, 2), "x'": (-2, 2)}
    with pytest.raises(nc.NullclineError, match=r"3 equilibria.*x = -1, x' = 0 \(stable focus\)"):
        nc.linearize(WELLS, inputs=AT_ZERO, box=box)
    rests = nc.equilibria(WELLS, inputs=AT_ZERO, box=box)
    slopes = [nc.linearize(WELLS, row, AT_ZERO).A[1, 0] for _, row in rests.iterrows()]
    np.testing.assert_allclose(slopes, [-2, 1, -2])


def test_states_that_are_left_out_hold_the_given_ones_still():
    tanks = "a' = u - sqrt(a)\nb' = sqrt(a) - 2*sqrt(b)"
    found = nc.linearize(tanks, {"b": 1}, {"u": 2}, box={"a": (1, 9), "b": (0.5, 3)})
    np.testing.assert_allclose(found.A, [[-0.25, 0], [0.25, -1]])


def test_dry_friction_has_a_linear_model_only_in_motion():
    with pytest.raises(nc.NullclineError, match="rates jump at x = 1, x' = 0"):
        nc.linearize(FRICTION, {"x": 1, "x'": 0}, AT_ZERO)
    table = nc.transfer_function(FRICTION, {"x'": 1}, AT_ZERO)
    assert values(table, "pole") == [0, -0.5] and values(table, "gain", "x")[0].real == np.inf
    assert values(table, "integrator gain", "x") == pytest.approx([4])
    assert values(table, "gain", "x'") == pytest.approx([4]) and not values(table, "zero")


def test_a_free_integrator_rests_anywhere():
    box = {"x": (-1, 1), "x'": (-1, 1)}
    found = nc.linearize("x'' = u - 2*x' - x'^3", inputs=AT_ZERO, box=box)
    np.testing.assert_allclose(found.A, [[0, 1], [0, -2]], atol=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_poles_zeros_and_gain_survive_any_coordinates_and_units(seed):
    rng = np.random.default_rng(seed)
    rate, order = 10.0 ** rng.integers(-5, 6), rng.integers(1, 6)
    poles, zeros = -rng.uniform(0.2, 5, order), rng.uniform(-5, 5, rng.integers(order + 1))
    a, b, c, d = scipy.signal.zpk2ss(zeros, poles, 2.0)
    change = np.linalg.qr(rng.normal(size=a.shape))[0] * 10.0 ** rng.uniform(-4, 4, (order, 1))
    back, one = np.linalg.inv(change), np.zeros(1, int)
    system = LinearSystem(rate * change @ a @ back, rate * change @ b, c @ back, d, one, 0.0 * one)
    np.testing.assert_allclose(system.poles / rate, np.sort(poles)[::-1], 1e-6)
    np.testing.assert_allclose(system.zeros(0, 0) / rate, np.sort(zeros)[::-1], 1e-6)
    assert system.low_frequency_gain(0, 0) == pytest.approx(
        (2 * np.prod(-zeros) / np.prod(-poles), 0)
    )


def delayed_lag(delay):
    one = np.ones((1, 1))
    return LinearSystem(-one / 2, 1.5 * one, one, 0 * one, np.zeros(1, int), np.array([delay]))


def test_the_responses_hold_a_dead_time_exactly():
    times, system = 0.3 * np.arange(20), delayed_lag(1.0)
    expected = 3 * (1 - np.exp(-np.maximum(times - 1, 0) / 2))
    np.testing.assert_allclose(system.step_response(0, 0, 0.3, 20), expected, atol=1e-12)
    found = system.frequency_response(0, 0, np.array([4.0]))
    np.testing.assert_allclose(found, 3 * np.exp(-4j) / (1 + 8j))


@pytest.mark.parametrize(("order", "error"), [(1, 0.08), (3, 1e-5), (12, 1e-12)])
def test_pade_s_approximant_gains_with_its_order(order, error):
    system = scipy.signal.StateSpace(*delayed_lag(1e-3).with_pade(1, order))
    exact = 3 * np.exp(-1j) / (1 + 2000j)
    assert len(system.A) == 1 + order
    assert abs(response(system, 1000)[0, 0] / exact - 1) < error


def test_the_intervals_are_those_of_the_parameters(lag):
    table = nc.transfer_function(lag).set_index("quantity")[["value", "low", "high"]]
    for found, known in [("gain", lag.parameters.loc["K"]), ("pole", lag.derived.loc["rate"])]:
        width = known.high - known.low
        np.testing.assert_allclose(table.loc[found], known, atol=0.02 * width)
    assert table.low["gain"] < 3 < table.high["gain"]


def test_a_gain_has_an_interval_though_its_factors_have_none(lag_table, lag):
    fit = nc.fit(lag_table, "y' = (a*b*u - y)/tau", hold="linear")
    gain, known = nc.transfer_function(fit).iloc[0], lag.parameters.loc["K"]
    assert gain.high - gain.low == pytest.approx(known.high - known.low, rel=0.1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x' = 3 - x + 2*u", True),
        ("x' = sin(t) - x + u", True),
        ("x' = u*x", False),
        ("x' = u - x + 1e-6*x^3", False),
        ("x' = u - sign(x)", False),
        ("x' = u - x\ny = min(x, 0.5)", False),
    ],
)
def test_what_counts_as_linear(text, expected):
    assert is_affine(known_system(text, inputs=["u"]), -np.ones(2), np.ones(2)) == expected


def test_a_linear_model_holds_for_a_new_mix_of_values(lag, lag_table):
    with warnings.catch_warnings(action="error"):
        lag.simulate({"y": 0.1}, [0, 1, 2], {"u": 0.95})
    with pytest.warns(nc.NullclineWarning, match="fitted for u from"):
        lag.simulate({"y": 0.1}, [0, 1, 2], {"u": 2})
    bent = nc.fit(lag_table, "y' = (K*u - y)/tau - y^3/1000", hold="linear")
    with pytest.warns(nc.NullclineWarning, match="saw no data near"):
        bent.simulate({"y": 0.1}, [0, 1, 2], {"u": 0.95})


def test_the_pictures_show_the_responses(lag):
    gain, tau = lag.parameters.value[["K", "tau"]]
    ax = nc.plot.step_response(lag, ax=Figure().subplots())
    times, rise = ax.lines[-1].get_data()
    np.testing.assert_allclose(rise, gain * (1 - np.exp(-times / tau)), atol=1e-9)
    upper, lower = nc.plot.bode(lag, ax=Figure().subplots())
    frequencies, decibels = upper.lines[0].get_data()
    exact = gain / (1 + 1j * frequencies * tau)
    np.testing.assert_allclose(decibels, 20 * np.log10(np.abs(exact)), atol=1e-9)
    np.testing.assert_allclose(lower.lines[0].get_ydata(), np.degrees(np.angle(exact)))
    assert all(len(each.collections) == 1 for each in (ax, upper, lower))


def test_the_command_and_the_report(lag, tmp_path, capsys):
    lag.save(path := tmp_path / "lag.ncl")
    app(["analyze", str(path), "--show", "linear", "--json"], standalone_mode=False)
    gain = json.loads(capsys.readouterr().out)[0]
    assert gain["quantity"] == "gain" and gain["low"] < 3 < gain["high"] < 3.05
    nc.load(path).report(page := tmp_path / "lag.html")
    assert "The step response of y to u" in page.read_text() and "Bode" in page.read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pade": -1}, "pade is -1"),
        ({"at": {"z": 1}}, "'z'"),
        ({"at": 3}, "at must map"),
        ({"at": {"y": "high"}}, "y"),
        ({"inputs": ["u"]}, "inputs must map"),
        ({"inputs": {"v": 1}}, "'v' is not an input"),
    ],
)
def test_bad_arguments_are_refused(lag, options, message):
    with pytest.raises(nc.NullclineError, match=message):
        nc.linearize(lag, **options)


def test_a_model_without_inputs_has_its_a_alone():
    found = nc.linearize("fitzhugh-nagumo")
    rest = nc.equilibria("fitzhugh-nagumo").iloc[0]
    assert found.B.shape == (2, 0) and found.A[0, 0] == pytest.approx(1 - rest.v**2)
