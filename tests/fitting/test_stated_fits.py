import numpy as np
import pandas as pd
import pytest
from inference.outbreak import START, TEXT, THETA, distributions, table
from scipy import optimize, signal, stats

import nullcline as nc
from nullcline.families.typed import search

TIMES = np.linspace(0, 10, 30)
DECAY = 50 * np.exp(-0.5 * TIMES)


@pytest.fixture(scope="module")
def fit():
    frame = table()
    frame.loc[5, ["x", "x_sd"]] = np.nan
    return nc.fit(frame, TEXT)


@pytest.fixture(scope="module")
def loaded(fit, tmp_path_factory):
    fit.save(path := tmp_path_factory.mktemp("stated") / "model.ncl")
    return nc.load(path)


def first_rows(count=5):
    frame = table(seed=1)
    frame.loc[count:, ["x", "cases", "z"]] = np.nan
    return frame


def test_stated_and_unstated_columns_are_fitted_together(fit):
    found = fit.parameters.to_numpy()
    assert (fit.verdict, fit.findings) == ("good", [])
    assert np.all((found[:, 1] < THETA) & (found[:, 2] > THETA))
    assert found[0, 2] - found[0, 1] < 0.003


def test_the_equations_keep_the_distributions_but_not_the_priors(loaded):
    assert "x ~ normal(x, x_sd)\ncases ~ negbin(rho*increase(R), size)" in loaded.equations
    assert "lognormal" not in loaded.equations
    assert nc.generate(loaded.equations + "\nx_sd = 1", start={"x": START}).cases[1] > 0


def test_bands_come_from_the_distributions(fit, loaded):
    found = loaded.predict(first_rows(), bands=True)
    pd.testing.assert_frame_equal(found, fit.predict(first_rows(), bands=True))
    x, cases = distributions(fit.parameters.value, START, found.x_sd)
    assert found.x_high[20:].to_numpy() == pytest.approx(x.ppf(0.975)[20:], rel=0.04)
    assert found.cases_high[20:].to_numpy() == pytest.approx(cases.ppf(0.975)[20:], abs=1)
    assert found.cases_low.min() == 0
    assert np.isnan(found.cases_low[0]) and found.cases[0] == 0


@pytest.mark.filterwarnings("error")
def test_error_bars_set_the_bands_and_are_needed_by_nothing(loaded):
    def width(frame):
        found = loaded.predict(frame, bands=True)
        return found.x_high[30] - found.x_low[30]

    large = first_rows()
    large.loc[10:, "x_sd"] = 1000
    assert width(large) == pytest.approx(2 * 1960, rel=0.02)
    assert width(large.drop(columns="x_sd")) == pytest.approx(4 * table().x_sd.median(), rel=0.1)
    assert nc.equilibria(loaded).x.abs().max() < 1e-6


def test_a_simulated_increase_is_since_the_time_before(loaded):
    found = loaded.simulate({"x": 250}, [0, 1, 4])
    rho = loaded.parameters.value["rho"]
    assert list(found) == ["t", "x", "R", "cases", "z"]
    assert found.cases.to_numpy() == pytest.approx(rho * found.R.diff().to_numpy(), nan_ok=True)


def test_a_score_leaves_out_the_first_cell_and_refuses_what_is_no_count(loaded):
    scores = loaded.score(table(seed=1))
    assert np.all(scores.rmse < 1.5 * scores.noise)
    with pytest.raises(nc.NullclineError, match=r"At time 0, in 'cases': 0\.5 is not whole"):
        loaded.predict(first_rows().assign(cases=0.5))


def test_export(loaded):
    module, (_, rho, _, g) = {}, loaded.parameters.value
    exec(loaded.export("python"), module)
    assert module["observe"](1, [200, 50], before=(0, [240, 10])) == pytest.approx(
        [200, 40 * rho, 200 * g]
    )
    assert np.isnan(module["observe"](1, [200, 50])[1])
    assert r"\sim \mathrm{negbin}" in loaded.export("latex")
    assert "Function('increase')" in loaded.export("sympy")


def test_known_error_bars_give_the_normal_interval_and_a_prior_determines_its_parameter():
    sd = 0.2 + 0.05 * DECAY
    y = np.random.default_rng(0).normal(DECAY, sd)
    frame = pd.DataFrame({"t": TIMES, "y": y, "sd": sd})
    found = nc.fit(frame, "x' = -k*x; y ~ normal(g*x, sd); g ~ lognormal(2, 0.3)")
    values, covariance = optimize.curve_fit(
        lambda t, k, start: start * np.exp(-k * t), TIMES, y, [0.5, 50], sd, absolute_sigma=True
    )
    steps = np.array([0, -1, 1]) * stats.norm.ppf(0.975)
    expected = [values[0] + steps * covariance[0, 0] ** 0.5, 2 * np.exp(0.3 * steps)]
    assert found.parameters.to_numpy() == pytest.approx(np.array(expected), rel=1e-3)
    assert found.verdict == "good"


@pytest.fixture(scope="module")
def growing():
    """In tiny units, with the most likely k, a and b."""
    y = np.random.default_rng(0).normal(DECAY, 0.2 + 0.05 * DECAY)

    def cost(values):
        x = values[3] * np.exp(-values[0] * TIMES)
        return -stats.norm.logpdf(y, x, values[1] + values[2] * x).sum()

    options = {"xatol": 1e-6, "fatol": 1e-9}
    best = optimize.minimize(cost, [0.5, 0.2, 0.05, 50], method="Nelder-Mead", options=options)
    return pd.DataFrame({"t": TIMES, "x": 1e-9 * y}), best.x[:3] * [1, 1e-9, 1]


GROWING = "x' = -k*x; x ~ normal(x, a + b*x); k ~ 0.4"


def test_the_parameters_of_the_noise_are_found_in_any_units(growing):
    frame, expected = growing
    assert nc.fit(frame, GROWING).parameters.value.to_numpy() / expected == pytest.approx(1, 2e-3)


def test_a_guess_is_followed_though_least_squares_loses_every_start(growing, monkeypatch):
    for stage in ("first_stage", "simulated"):
        monkeypatch.setattr(search, stage, lambda start: None)
    frame, expected = growing
    assert nc.fit(frame, GROWING).parameters.value.to_numpy() / expected == pytest.approx(1, 2e-3)


def test_a_sensors_sd_beside_driving_noise_is_held_and_can_be_refuted():
    rng = np.random.default_rng(0)
    x = signal.lfilter([0.15], [1, -0.9], rng.normal(size=400))
    frame = pd.DataFrame({"t": 0.1 * np.arange(400), "x": rng.normal(x, 0.15)})
    found = nc.fit(frame, "x' = -k*x + s*dW; x ~ normal(x, 0.01)")
    assert found.noise["x"] == pytest.approx(0.01)
    assert (found.verdict, found.findings[0].code) == ("doubtful", "dispersion")
    assert "the sd of x at 0.1" in found.findings[0].message
