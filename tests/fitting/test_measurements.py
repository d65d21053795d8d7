"""Fits of tables with glitches, a sensor's limits, growing noise and held inputs."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.integrate import solve_ivp
from scipy.signal import lfilter

import nullcline as nc

TIMES = np.linspace(0, 10, 200)
TRUTH = 10 * np.exp(-0.5 * TIMES)
DECAY, LAG = "x' = -k*x", "x' = -a*x + b*u"


def decay(cells=None, seed=0, noise=0.1):
    x = TRUTH + noise * np.random.default_rng(seed).normal(size=len(TIMES))
    for row, value in (cells or {}).items():
        x[row] = value
    return pd.DataFrame({"t": TIMES, "x": x})


def codes(fit):
    return [finding.code for finding in fit.findings]


def holds(fit, **true):
    return all(fit.parameters.low[n] < value < fit.parameters.high[n] for n, value in true.items())


@pytest.mark.parametrize(
    "cells",
    [{0: 0}, {0: 20}, {0: 10.7}, {199: 9999}, {70: -999, 71: -999}, {20: 5.4, 120: 1.1, 121: -0.2}],
)
def test_wild_cells_are_named_and_the_fit_is_that_of_the_others(cells):
    fit = nc.fit(decay(cells), DECAY)
    without = nc.fit(decay(dict.fromkeys(cells, np.nan)), DECAY)
    assert_allclose(fit.parameters, without.parameters, rtol=1e-4)
    assert fit.verdict == "good" and holds(fit, k=0.5) and codes(fit) == ["outliers"]
    assert fit.outliers[["time", "value"]].values.tolist() == [[TIMES[r], cells[r]] for r in cells]


def test_clean_data_give_the_fit_that_no_screening_gives():
    plain = nc.fit(decay(), DECAY, outliers="keep", sensor="plain", noise="additive")
    fit = nc.fit(decay(), DECAY)
    assert fit.parameters.equals(plain.parameters) and fit.outliers.empty and not fit.findings


def test_a_learned_model_resists_wild_cells_and_clipping():
    table = decay({30: 0, 77: -3, 150: 9999})
    table.loc[100, "x"] = 7
    fit = nc.fit(table.assign(x=table.x.mask(table.x.between(7, 20), 7)), "sparse")
    assert list(fit.parameters.index) == ["x': x"] and holds(fit, **{"x': x": -0.5})
    assert len(fit.outliers) == 4 and codes(fit) == ["clipped-sensor", "outliers"]


def test_a_spike_that_the_model_explains_is_taken_back():
    # Its first row is the only one that shows the fast decay.
    x = 10 * np.exp(-0.5 * TIMES) + 8 * np.exp(-200 * TIMES)
    table = decay().assign(x=lambda table: table.x - TRUTH + x)
    assert len(nc.fit(table, DECAY).outliers) == 1
    fit = nc.fit(table, "s' = -k*s; f' = -200*f; f(0) = 8; x = s + f")
    assert fit.outliers.empty and holds(fit, k=0.5)


@pytest.mark.parametrize("size", [1.0, 4.0])
def test_a_jump_or_a_pulse_is_kept_and_the_model_doubted(size):
    later, pulse = (TIMES - 5).clip(min=0), np.exp(-(((TIMES - 5) / 0.08) ** 2))
    for event in (np.exp(-0.5 * later) * (later > 0), pulse):
        fit = nc.fit(decay().assign(x=lambda table, more=event: table.x + size * more), DECAY)
        assert fit.outliers.empty and fit.verdict != "good"


def test_too_many_wild_cells_are_never_good():
    for value in (8.0, -999):
        fit = nc.fit(decay(dict.fromkeys(range(30, 200, 7), value)), DECAY)
        assert fit.verdict != "good" and "Over 10% of the values of x" in fit.findings[0].message


@pytest.mark.parametrize("outliers", ["exclude", "keep"])
def test_glitches_cannot_make_a_wrong_model_good(outliers):
    table = decay(noise=0.03).assign(x=lambda table: table.x + 0.2 * np.sin(2 * TIMES))
    assert nc.fit(table, DECAY).verdict == "doubtful"
    table.loc[[20, 60, 140], "x"] += [5, -5, 5]
    assert nc.fit(table, DECAY, outliers=outliers).verdict != "good"


def test_outliers_are_shown_and_a_model_file_holds_only_their_number(tmp_path):
    runs = [decay({40: 123.456}).assign(run="a"), decay({199: -999}, seed=1).assign(run="b")]
    fit = nc.fit(pd.concat(runs), DECAY)
    assert fit.outliers.run.tolist() == ["a", "b"] and fit.to_dict()["outliers"][1]["value"] == -999
    assert "123.456" in fit.summary() and "123.456" in fit._repr_html_()
    ax = nc.plot.simulation(fit, ax=Figure().subplots())
    (marks,) = (line for line in ax.lines if line.get_label() == "set aside")
    assert marks.get_xdata().tolist() == [TIMES[40], 10] and ax.get_ylim()[1] < 25
    fit.save(path := tmp_path / "decay.ncl")
    assert b"123.456" not in path.read_bytes()
    assert len(loaded := nc.load(path).outliers) == 2 and loaded.isna().all(axis=None)


@pytest.mark.parametrize("side, limit", [(1, 7.0), (-1, 0.3)])
def test_a_clipped_sensor_gives_the_censored_likelihoods_optimum(side, limit):
    x = decay().x.to_numpy()
    clipped = side * x >= side * limit

    def deviance(values):
        mean, sigma = values[0] * np.exp(-values[1] * TIMES), values[2]
        tails = stats.norm.logcdf(side * (mean - limit) / sigma)
        return -2 * np.where(clipped, tails, stats.norm.logpdf(x, mean, sigma)).sum()

    best = optimize.minimize(deviance, [10, 0.5, 0.1], method="Nelder-Mead", tol=1e-9)
    typed = np.where(clipped, f"{'>' if side > 0 else '<'}{limit}", x.astype(str))
    for cells in (np.where(clipped, limit, x), typed):
        fit = nc.fit(pd.DataFrame({"t": TIMES, "x": cells}), DECAY)
        assert fit.parameters.value.k == pytest.approx(best.x[1], rel=1e-4)
        assert fit.noise.x == pytest.approx(best.x[2], rel=0.02) and fit.verdict == "good"
        assert fit.log_likelihood == pytest.approx(-best.fun / 2, abs=0.02)


def test_predictions_are_clipped_and_simulations_are_not(tmp_path):
    table = decay().clip(upper={"t": 99, "x": 7})
    nc.fit(table, DECAY).save(tmp_path / "clipped.ncl")
    fit = nc.load(tmp_path / "clipped.ncl")
    found = fit.predict(table.assign(x=table.x.where(TIMES < 2)), bands=True)
    assert_allclose(found.x, TRUTH.clip(max=7), atol=0.35)
    assert found.x.max() == found.x_high.max() == 7 and fit.score(table).rmse.x < 0.2
    assert fit.simulate({"x": 10}, [0, 0.2]).x[1] == pytest.approx(TRUTH[4], rel=0.01)
    assert codes(nc.fit(table, DECAY, sensor="plain"))[0] == "clipped-sensor"


def test_a_plateau_with_no_noise_is_clipping_only_if_the_model_needs_that():
    fit = nc.fit(pd.DataFrame({"t": TIMES, "x": TRUTH.clip(max=7)}), DECAY)
    assert fit.parameters.value.k == pytest.approx(0.5, 1e-5) and codes(fit) == ["clipped-sensor"]
    emptied = pd.DataFrame({"t": TIMES, "x": 1 + (3 - 0.5 * TIMES).clip(min=0) ** 2})
    assert not nc.fit(emptied, "x' = -k*sqrt(x - 1)").findings


def test_a_wrapped_angle():
    def rates(_, state):
        return state[1], -9.81 * np.sin(state[0]) - 0.25 * state[1]

    times = 0.04 * np.arange(251)
    angle = solve_ivp(rates, (0, 10), [0, 9], t_eval=times, rtol=1e-10).y[0]
    read = (angle + 0.02 * np.random.default_rng(0).normal(size=251) + np.pi) % (2 * np.pi) - np.pi
    table = pd.DataFrame({"t": times, "q": read})
    fit = nc.fit(table, "q'' = -g*sin(q) - c*q'")
    assert fit.verdict == "good" and holds(fit, g=9.81, c=0.25) and "unwrapped" in fit.summary()
    found = fit.predict(table.assign(q=table.q.where(times < 2))).q
    assert np.abs(found).max() <= np.pi and np.abs(np.sin((found - angle) / 2)).max() < 0.1
    assert fit.score(table).rmse.q < 0.1
    assert_allclose(fit.simulate({"q": 0, "q'": 9}, times).q, angle, atol=0.2)


def test_bands_hold_at_every_level_of_growing_noise():
    def grown(seed, rows):
        times = np.linspace(0, 10, rows)
        errors = np.random.default_rng(seed).normal(size=rows)
        return pd.DataFrame({"t": times, "x": 100 * np.exp(-0.46 * times) * (1 + 0.08 * errors)})

    fit, new = nc.fit(grown(0, 200), DECAY), grown(1, 3000)
    found = fit.predict(new.assign(x=new.x.where(new.t < 0.3)), bands=True)
    inside = new.x.between(found.x_low, found.x_high).to_numpy().reshape(3, -1).mean(axis=1)
    assert np.all((inside > 0.92) & (inside < 0.98)) and found.x_low.min() > 0
    assert "grows with the value" in fit.summary()
    assert "grows" not in nc.fit(grown(0, 200), DECAY, noise="additive").summary()


@pytest.mark.parametrize("hold", ["step", "linear"])
@pytest.mark.parametrize("smooth", [False, True])
def test_the_hold_is_that_which_the_data_show(hold, smooth):
    rng, times, kept = np.random.default_rng(1), 0.1 * np.arange(200), np.exp(-0.1)
    u = np.sin(2 * times) + np.sin(5 * times) if smooth else rng.uniform(-1, 1, 200)
    ramp = 1 - (1 - kept) / 0.1 if hold == "linear" else 0
    x = 2 * lfilter([ramp, 1 - kept - ramp], [1, -kept], u)
    fit = nc.fit(pd.DataFrame({"t": times, "x": x + 0.01 * rng.normal(size=200), "u": u}), LAG)
    assert f"hold={hold}" in fit.summary() and fit.verdict == "good" and fit.outliers.empty
    assert_allclose(fit.parameters.value[["a", "b"]], [1, 2], rtol=0.015)


def test_copies_of_a_run_do_not_narrow_the_intervals():
    copies = pd.concat([decay().assign(run=run) for run in range(4)])
    assert_allclose(nc.fit(copies, DECAY).parameters, nc.fit(decay(), DECAY).parameters)


def test_a_state_that_nothing_measures_leaves_the_noise_as_it_is():
    a = [1.03, 0.97, 1.01, 0.99, 1.02, 0.98, 0.62, 0.35, 0.23]
    table = pd.DataFrame({"t": [0] * 6 + [1, 2, 3], "a": a})
    fit = nc.fit(table, "a' = -k*a; b' = k*a; b(0) = 0")
    assert fit.noise.a == pytest.approx(0.0219, abs=1e-4)
    assert_allclose(fit.parameters.loc["k"], 0.5006 + np.array([0, -0.046, 0.046]), atol=2e-4)


def test_criteria_and_covariance_are_those_of_least_squares(tmp_path):
    table = decay()
    values, covariance = optimize.curve_fit(lambda t, k, a: a * np.exp(-k * t), TIMES, table.x)
    errors = table.x - values[1] * np.exp(-values[0] * TIMES)
    expected = stats.norm.logpdf(errors, scale=np.sqrt(np.mean(errors**2))).sum()
    nc.fit(table, DECAY).save(tmp_path / "decay.ncl")
    fit = nc.load(tmp_path / "decay.ncl")
    criteria = expected, 6 - 2 * expected, 3 * np.log(200) - 2 * expected
    assert_allclose([fit.log_likelihood, fit.aic, fit.bic], criteria, atol=0.01)
    assert fit.covariance.loc["k", "k"] == pytest.approx(covariance[0, 0], rel=1e-3)
