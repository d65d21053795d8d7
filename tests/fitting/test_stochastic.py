import numpy as np
import pandas as pd
import pytest
from samples import relaxing

import nullcline as nc

RELAXING = "x' = -k*x + s*dW"
far = pytest.mark.filterwarnings("ignore:outside-data")


@pytest.fixture(scope="module")
def blurred():
    return nc.fit(relaxing(200, 201, 0.05, 0.1), RELAXING)


@pytest.fixture(scope="module")
def wells():
    text = "x' = x - x^3 + 0.5*dW"
    return nc.generate(text, runs=20, samples=200, step=0.2, noise=0.1, box={"x": (-1.5, 1.5)})


def moments(density):
    weights = density.density * (density.x[1] - density.x[0])
    assert weights.sum() == pytest.approx(1)
    mean = weights @ density.x
    return mean, weights @ (density.x - mean) ** 2


def test_the_two_noises_are_told_apart(blurred):
    assert blurred.verdict == "good"
    assert blurred.parameters.value.to_dict() == pytest.approx({"k": 1, "s": 0.5}, rel=0.05)
    for name, truth in {"process: x": 0.5, "sensor: x": 0.1}.items():
        _, low, high = blurred.noise_intervals.loc[name]
        assert 0.93 * truth < low < truth < high < 1.07 * truth
    clean = nc.fit(relaxing(50, 201, 0.05, 0), RELAXING)
    assert clean.parameters.value["s"] == pytest.approx(0.5, rel=0.05)
    assert clean.noise["x"] < 0.02


def test_coarse_samples_and_blanks_bias_euler_maruyama_alone():
    table = relaxing(20, 300, 0.8, 0)
    assert nc.fit(table, RELAXING, method="euler-maruyama").parameters.value["k"] == pytest.approx(
        (1 - np.exp(-0.8)) / 0.8, rel=0.07
    )
    table.loc[::7, "x"] = np.nan
    found = nc.fit(table, RELAXING).parameters.value.to_dict()
    assert found == pytest.approx({"k": 1, "s": 0.5}, rel=0.1)


@far
def test_paths_bands_and_densities_follow_the_closed_form(blurred, tmp_path):
    blurred.save(tmp_path / "model.ncl")
    fit = nc.load(tmp_path / "model.ncl")
    k, s = fit.parameters.value
    mean, variance = np.exp(-k), s**2 / (2 * k) * (1 - np.exp(-2 * k))
    paths = fit.simulate({"x": 1}, [0, 1], paths=4000, seed=3)
    assert paths.equals(blurred.simulate({"x": 1}, [0, 1], paths=4000, seed=3))
    assert not paths.equals(fit.simulate({"x": 1}, [0, 1], paths=4000, seed=4))
    assert paths[paths.t == 1].x.agg(["mean", "var"]).tolist() == pytest.approx(
        [mean, variance], rel=0.07
    )
    assert moments(fit.density({"x": 1}, 1)) == pytest.approx((mean, variance), rel=0.03)
    assert moments(fit.stationary_density()) == pytest.approx((0, s**2 / (2 * k)), abs=1e-3)
    row = fit.predict(pd.DataFrame({"t": [0, 1], "x": [1, np.nan]}), bands=True).iloc[1]
    half = 1.96 * np.sqrt(variance + fit.noise["x"] ** 2 * (1 + mean**2))
    assert [row.x_low, row.x, row.x_high] == pytest.approx(
        [mean - half, mean, mean + half], abs=0.05
    )
    score = fit.score(relaxing(20, 200, 0.05, 0.1, seed=1)).loc["x"]
    assert score.likelihood > score.walk > score.independent
    assert score.covered == pytest.approx(0.95, abs=0.015)


def test_noise_that_grows_with_the_state_is_read_as_ito_does():
    table = nc.generate("x' = 0.6*x*dW", runs=4000, samples=11, start={"x": 1})
    assert np.log(table[table.t == 1].x).agg(["mean", "std"]).tolist() == pytest.approx(
        [-0.18, 0.6], abs=0.03
    )
    constant = nc.fit(table[table.run <= 300], RELAXING)
    assert constant.verdict != "good"
    assert "wrong-diffusion" in [each.code for each in constant.findings]


def test_a_hidden_velocity_is_filtered():
    table = nc.generate(
        "x'' = -4*x - 0.6*x' + dW", runs=8, samples=300, noise=0.02, start={"x": 0, "x'": 0}
    )
    fit = nc.fit(table[["run", "t", "x"]], "x'' = -k*x - d*x' + s*dW")
    assert fit.verdict == "good"
    for name, truth in {"k": 4, "d": 0.6, "s": 1}.items():
        value, low, high = fit.parameters.loc[name]
        assert abs(value - truth) < 0.75 * (high - low) < 0.6


def test_a_wrong_drift_and_white_noise_are_not_good(wells):
    wrong = nc.fit(wells, RELAXING)
    assert wrong.verdict != "good"
    assert "wrong-drift" in [each.code for each in wrong.findings]
    assert nc.fit(relaxing(2, 300, 50, 0), RELAXING).verdict == "poor"


def test_a_deterministic_fit_points_to_process_noise():
    fit = nc.fit(relaxing(4, 60, 0.1, 0.02), "x' = -k*x")
    assert "dW" in {each.code: each.message for each in fit.findings}["process-noise"]
    with pytest.raises(nc.NullclineError, match="noise that drives"):
        fit.simulate({"x": 0}, [0, 1], paths=3)


@pytest.mark.parametrize("model", ["neural", "markov"])
def test_both_wells_are_found_with_no_equation(wells, model, tmp_path):
    nc.fit(wells[wells.run <= 12] if model == "neural" else wells, model, stochastic=True).save(
        tmp_path / "m.ncl"
    )
    x, density = nc.load(tmp_path / "m.ncl").stationary_density().to_numpy().T
    left, barrier, right = np.interp([-1, 0, 1], x, density)
    assert barrier < 0.5 * min(left, right)
    assert np.interp([-1.7, 1.7], x, density).max() < 0.05


@far
def test_a_grid_from_runs_and_from_snapshots_relaxes_as_the_process_does():
    runs = nc.fit(relaxing(20, 1000, 0.25, 0), "markov")
    crowd = nc.generate("x' = -x + 0.5*dW", runs=6000, samples=17, step=0.25, box={"x": (0.8, 1.2)})
    crowd = crowd.groupby("t").sample(1000, random_state=0).drop(columns="run")
    for fit in (runs, nc.fit(crowd, "markov")):
        assert fit.verdict == "good"
        assert fit.relaxation_times(2) == pytest.approx([1, 0.5], rel=0.15)
        assert moments(fit.stationary_density()) == pytest.approx((0, 0.125), abs=0.02)
        assert moments(fit.density({"x": 0.5}, 1))[0] == pytest.approx(0.5 / np.e, abs=0.04)
        ends = fit.simulate({"x": 0.5}, [0, 1], paths=2000).query("t == 1").x
        assert ends.mean() == pytest.approx(0.5 / np.e, abs=0.05)
        row = fit.predict(pd.DataFrame({"t": [0, 5], "x": [0.5, np.nan]}), bands=True).iloc[1]
        assert [row.x_low, row.x_high] == pytest.approx([-0.69, 0.69], abs=0.08)


def test_a_grid_of_half_a_state_is_not_good():
    table = nc.generate("x'' = -4*x - 0.6*x' + dW", runs=5, samples=1000, start={"x": 0, "x'": 0})
    assert nc.fit(table, "markov", states="x").verdict != "good"


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("x' = -x + sin(dW)", {}, "only be a factor"),
        ("n = s*dW; x' = -x + n*dW", {}, "only be a factor"),
        ("y' = -y; x = y + s*dW", {}, "belongs in a rate"),
        ("x' = -k*x", {"stochastic": True}, r"s\*dW"),
        (RELAXING, {"method": "multi-step"}, "no noise drives"),
        ("map", {"stochastic": True}, "not a map"),
        (nc.Markov(boxes=2_000_000), {}, "2,000,000; the limit"),
        (nc.Markov(lag=0.13), {}, "whole number of steps"),
        ("markov", {"hidden": 1}, "no hidden"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(nc.NullclineError, match=message):
        nc.fit(relaxing(2, 50, 0.1, 0), model, **options)


def test_log_noise_gives_the_fit_of_the_logarithms():
    rng = np.random.default_rng(0)
    logs = 2 + np.cumsum(rng.normal(0.016, 0.09, (12, 50)), axis=1) + rng.normal(0, 0.4, (12, 50))
    run, row = np.indices(logs.shape).reshape(2, -1)
    table = pd.DataFrame({"run": run, "t": 0.2 * row, "x": logs.ravel()})
    exact = nc.fit(table, "x' = m - s^2/2 + s*dW")
    found = nc.fit(table.assign(x=np.exp(table.x)), "x' = m*x + s*x*dW", noise="log")
    np.testing.assert_allclose(found.parameters, exact.parameters, atol=0.005)
    assert found.noise.x == pytest.approx(exact.noise.x, rel=0.005)
