"""Fits of equations with switches, doses, events, steady starts and parameters by run."""

import warnings

import numpy as np
import pandas as pd
import pytest
from samples import solve

import nullcline as nc
from nullcline.api.preparing import prepare
from nullcline.backends.kernel import Kernel
from nullcline.backends.points import Points
from nullcline.families.typed.switching import movables, placed
from nullcline.inference.estimate import Estimate
from nullcline.language.resolver import resolve
from nullcline.models.equations import Equations
from nullcline.spec.options import Options

pytestmark = pytest.mark.filterwarnings("ignore:outside-data")


def noise(count, sd, seed=0):
    return sd * np.random.default_rng(seed).normal(size=count)


def values(fit, *names):
    return fit.parameters.value[list(names)].to_numpy()


def model_of(text, inputs=(), **given):
    system = resolve(text, ["x", *inputs], lambda name: "x" if name.label == "x" else None)
    return Equations.of(system, np.array([given[name] for name in system.parameters], float))


def test_an_onset_that_is_written_with_sign_is_found():
    t = np.arange(11.0)
    fit = nc.fit(
        pd.DataFrame({"t": t, "x": 2 * np.maximum(t - 4.3, 0)}), "x' = a*(1 + sign(t - T))/2"
    )
    np.testing.assert_allclose(values(fit, "a", "T"), [2, 4.3], 1e-5)
    assert fit.verdict == "good"


def test_an_optimum_with_the_onset_on_a_row_has_converged():
    t = np.arange(21.0)
    x = 2 * np.maximum(t - 9, 0) + noise(21, 0.01)
    # A low cell there draws the onset to its row from either side.
    x[9] -= 0.04
    x[10:] += 0.01
    fit = nc.fit(pd.DataFrame({"t": t, "x": x}), "x' = if(t > T, a, 0)", outliers="keep")
    assert values(fit, "T")[0] == pytest.approx(9, abs=1e-3)
    assert "not-converged" not in [each.code for each in fit.findings]


def test_doses_in_a_column_give_the_clearance_and_the_volume():
    t = np.arange(0, 49.0, 2)
    level = sum(5 * np.exp(-0.1 * (t - at)) * (t >= at) for at in (0, 12, 24, 36))
    table = pd.DataFrame(
        {"t": t, "AMT": 100 * np.isin(t, [0, 12, 24, 36]), "C": level + noise(25, 0.03)}
    )
    fit = nc.fit(table, "A' = -CL/V*A; A += AMT; A(start) = 0; C = A/V")
    np.testing.assert_allclose(values(fit, "CL", "V"), [2, 20], 0.01)
    assert fit.verdict == "good" and fit.outliers.empty
    np.testing.assert_allclose(fit.predict(table.assign(C=np.nan)).C, level, atol=0.05)


def test_an_oscillator_that_is_kicked_from_rest_is_found():
    t = np.arange(0, 40, 0.2)
    x = sum(np.exp(-0.05 * (t - at)) * np.sin(3 * (t - at)) * (t >= at) for at in (1, 17))
    text = "x'' = -k*x - d*x'; x(0) = 0; x'(0) = 0; at 1, 17: x' += kick"
    fit = nc.fit(pd.DataFrame({"t": t, "x": x + noise(200, 0.02)}), text)
    np.testing.assert_allclose(values(fit, "k", "d", "kick"), [9, 0.1, 3], 0.03)


def test_a_lag_is_found_between_whichever_rows_it_lies():
    t = np.arange(0, 16.0)
    since = np.maximum(t - 6.4, 0)
    level = 8 * (np.exp(-0.2 * since) - np.exp(-1.5 * since))
    text = "g' = -ka*g; x' = ka*g - ke*x; g(0) = 0; x(0) = 0; at 0: g += 8*1.3/1.5 after lag"
    fit = nc.fit(pd.DataFrame({"t": t, "x": level + noise(16, 0.02)}), text)
    np.testing.assert_allclose(values(fit, "lag", "ka", "ke"), [6.4, 1.5, 0.2], 0.05)


def test_a_bouncing_ball_is_fitted_and_its_last_bounces_are_refused():
    t, fall = np.linspace(0, 4, 50), np.sqrt(10 / 9.8)
    landings = fall * (1 + 2 * np.cumsum(np.r_[0, 0.8 ** np.arange(1, 9)]))
    bounces = np.searchsorted(landings, t)
    since = t - np.r_[-fall, landings][bounces]
    height = 9.8 * fall * 0.8**bounces * since - 4.9 * since**2
    fit = nc.fit(
        pd.DataFrame({"t": t, "h": height + noise(50, 0.02)}), "h'' = -g; when h < 0: h' = -e*h'"
    )
    np.testing.assert_allclose(values(fit, "g", "e"), [9.8, 0.8], 0.01)
    assert fit.verdict == "good"
    with warnings.catch_warnings(action="error"):
        assert fit.score(pd.DataFrame({"t": t, "h": height})).rmse.item() < 0.05
    with pytest.raises(nc.NullclineError, match=r"never end.*time 9\.\d"):
        fit.simulate({"h": 5, "h'": 0}, [0, 20])


@pytest.mark.parametrize(
    "text, wanted",
    [
        ("x' = if(t > T, 1, 0)", 2.5),
        ("x' = sign(3 + 2*exp(T) - 2*t)", 0.0),
        ("x' = 1; when x > T: x = 0", 25.0),
        ("x' = 0; at 1: x += 1 after T", 1.5),
        ("x' = 0; at 0.5: x += 6 at rate T", 3.0),
    ],
)
def test_a_switch_is_placed_between_two_rows_however_it_is_written(text, wanted):
    table = pd.DataFrame({"t": np.arange(6.0), "x": 10 * np.arange(6.0)})
    request = prepare(table, text, Options())
    model, data = Equations.of(request.family.system, np.array([0.7])), request.data
    (movable,) = movables(model.system)
    found = placed(Estimate.begin(data, model, data.measured, np.ones(1)), movable, 3)
    assert found.model.theta[0] == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize(
    "text, start, wanted",
    [
        ("x' = k*u - x^2; x(start) = steady()", [5], [6**0.5]),
        ("x' = k*u - x; x(start) = steady(u = 2*k)", [5], [8]),
        ("x' = x*(k*u - x); x(start) = steady()", [0.5], [6]),
        ("x'' = u - k*x; x(start) = steady()", [5, 1], [1.5, 0]),
        ("x -> y : k*x; y -> x : u*y; x(start) = steady(); y(start) = steady()", [9, 1], [6, 4]),
        ("x -> y : k*x; y -> x : u*y; x(start) = steady(); y(start) = 1", [9, 9], [1.5, 1]),
        (
            "x' = u/(1 + y) - k*x; y' = -5*y/(1 + y); z' = x; x(start) = steady(); y(start) = 99",
            [1, 1, 7],
            [1.5, 99, 7],
        ),
    ],
)
def test_a_steady_start_is_where_the_whole_system_comes_to_rest(text, start, wanted):
    at = Points(np.zeros(1), np.array([start], float), np.full((1, 1), 3.0))
    found, low, high = (
        Kernel(model_of(text, "u", k=k)).start_states(at) for k in (2, 1.999, 2.001)
    )
    np.testing.assert_allclose(found.states[0], wanted, 1e-7, 1e-9)
    np.testing.assert_allclose(
        found.by_theta[:, :, 0], (high.states - low.states) / 0.002, 1e-4, 1e-6
    )


def test_equations_with_no_state_of_rest_have_no_steady_start():
    at = Points(np.zeros(1), np.ones((1, 1)), np.zeros((1, 0)))
    assert np.isnan(
        Kernel(model_of("x' = k; x(start) = steady()", k=1)).start_states(at).states
    ).all()


def test_a_steady_start_is_fitted_and_follows_new_inputs(tmp_path):
    t = np.linspace(0, 20, 40)
    x = solve(lambda _, y: [y[1], 3 - 2 * y[0] - 0.4 * y[1]], [0.5, 0], t)[:, 0]
    table = pd.DataFrame({"t": t, "u": 3.0, "x": x + noise(40, 0.01)})
    nc.fit(table, "x'' = g*u - k*x - d*x'; x(start) = steady(u = u0)").save(tmp_path / "a.ncl")
    fit = nc.load(tmp_path / "a.ncl")
    np.testing.assert_allclose(values(fit, "g", "k", "d", "u0"), [1, 2, 0.4, 1], 0.03)
    np.testing.assert_allclose(fit.simulate({}, [0, 9], {"u": values(fit, "u0")[0]}).x, 0.5, 0.02)


def decays(rates, offsets, first=1):
    t = np.linspace(0, 6, 25)
    runs = [
        pd.DataFrame({"run": run, "t": t, "x": 5 * np.exp(-k * t) + offset + noise(25, 0.02, run)})
        for run, (k, offset) in enumerate(zip(rates, offsets, strict=True), first)
    ]
    return pd.concat(runs, ignore_index=True)


@pytest.fixture(scope="module")
def by_run(tmp_path_factory):
    path = tmp_path_factory.mktemp("by") / "by.ncl"
    table = decays([0.3, 0.5, 0.9, 0.6], [0, 1, -1, 2])
    nc.fit(table, "y' = -k*y; y(0) = y0; x = y + offset; k, offset by run; k > 0").save(path)
    return nc.load(path)


def test_each_run_has_its_own_values(by_run):
    np.testing.assert_allclose(values(by_run, "k[3]", "offset[4]", "y0"), [0.9, 2, 5], 0.02)
    assert by_run.individuals.index.tolist() == [1, 2, 3, 4] and by_run.verdict == "good"
    np.testing.assert_allclose(by_run.individuals.k, [0.3, 0.5, 0.9, 0.6], 0.03)
    assert by_run.simulate({}, [0, 2], {"run": 3}).x[1] == pytest.approx(
        5 * np.exp(-1.8) - 1, abs=0.03
    )


def test_a_new_run_has_its_values_estimated_from_its_first_cells(by_run):
    table = decays([1.2], [3], first=9)
    found = by_run.predict(table.assign(x=table.x.where(table.t < 2.5)), bands=True).tail(10)
    assert (found.x_high - found.x_low).max() < 0.2
    np.testing.assert_allclose(found.x, table.x.tail(10), atol=0.08)
    assert by_run.score(table).rmse.item() < 0.1


def test_a_new_run_with_no_measurement_takes_the_mean_and_says_so(by_run):
    with pytest.warns(nc.NullclineWarning, match="take the mean"):
        found = by_run.predict(decays([1], [0], first=9).assign(x=np.nan), bands=True)
    assert found.x[0] == pytest.approx(5.5, abs=0.05) and found.x_high[0] - found.x_low[0] > 4


def test_runs_that_noise_drives_have_their_own_rates():
    x, rng = np.zeros((400, 2)), np.random.default_rng(0)
    for row in range(1, 400):
        x[row] = np.exp([-0.05, -0.4]) * x[row - 1] + 0.1 * rng.normal(size=2)
    times = np.tile(np.arange(400) * 0.1, 2)
    table = pd.DataFrame({"run": np.repeat([1, 2], 400), "t": times, "x": x.T.ravel()})
    fit = nc.fit(table, "x' = -k*x + s*dW; k by run")
    ends = fit.parameters.loc[["k[1]", "k[2]"]]
    assert np.all((ends.low < [0.5, 4]) & (ends.high > [0.5, 4])) and ends.high.iloc[0] < 2
    later = fit.predict(pd.DataFrame({"run": [1, 1, 2, 2], "t": [0, 1] * 2, "x": [0.3, None] * 2}))
    assert later.x[1] > 0.1 > later.x[3]


def test_a_line_fixes_the_value_of_one_label():
    text = "y' = -k*y; x = y + c + offset; offset by run; `offset[2]` = 0"
    fit = nc.fit(decays([0.5] * 3, [0, 1, -1]), text)
    np.testing.assert_allclose(values(fit, "offset[1]", "c", "offset[3]"), [-1, 1, -2], atol=0.03)
    assert "offset[2]" not in fit.parameters.index and fit.individuals.offset[2] == 0


def test_each_run_has_an_onset_of_its_own():
    t, onsets = np.arange(12.0), [2.4, 8.7, 5.2]
    runs = [
        pd.DataFrame({"run": run, "t": t, "x": np.maximum(t - at, 0) + noise(12, 0.02, run)})
        for run, at in enumerate(onsets)
    ]
    fit = nc.fit(pd.concat(runs), "x' = if(t > T, a, 0); x(0) = 0; T by run")
    np.testing.assert_allclose(fit.individuals["T"], onsets, atol=0.05)


def test_runs_with_one_label_share_a_value():
    table = decays([0.3, 0.8, 0.3, 0.8], [0] * 4)
    table["strain"] = np.where(table.run % 2, "wild", "mutant")
    fit = nc.fit(table, "x' = -k*x; k by strain")
    np.testing.assert_allclose(values(fit, "k[wild]", "k[mutant]"), [0.3, 0.8], 0.02)


def test_a_reset_of_a_measured_state_is_found():
    t = np.arange(0, 40, 0.25)
    v = -40 - 30 * np.exp(-(t % (10 * np.log(3))) / 10)
    table = pd.DataFrame({"t": t, "v": v + noise(len(t), 0.1)})
    fit = nc.fit(table, "v' = (E - v)/tau; when v > -50: v = reset")
    np.testing.assert_allclose(values(fit, "E", "tau", "reset"), [-40, 10, -70], 0.03)
    assert fit.noise.item() < 0.15
