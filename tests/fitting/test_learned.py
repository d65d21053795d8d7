"""Models learned with no equations given."""

import numpy as np
import pandas as pd
import pytest
from samples import (
    blanked,
    codes,
    fitzhugh_nagumo,
    logistic_runs,
    neuron_runs,
    rmse,
    sample,
    solve,
    values,
)

import nullcline as nc

NEURON = {
    "v': 1": 0.05,
    "v': v": 1,
    "v': w": -1,
    "v': v^3": -1 / 3,
    "w': 1": 0.056,
    "w': v": 0.08,
    "w': w": -0.064,
}


def step_error(fit):
    starts = np.random.default_rng(7).uniform(-1.5, 1.5, (20, 2))
    ends = [fit.simulate({"v": v, "w": w}, [0, 1]).loc[1, ["v", "w"]] for v, w in starts]
    return np.linalg.norm(
        np.array(ends) - [solve(fitzhugh_nagumo, x, [0, 1])[1] for x in starts], axis=1
    ).mean()


def test_noisy_runs_give_the_true_terms_with_intervals_that_cover(sparse_fit):
    found = sparse_fit.parameters
    assert set(found.index) == set(NEURON)
    half = (found.high - found.low) / 2
    errors = (found.value - pd.Series(NEURON)) / (half / 1.96)
    # In standard errors: the RMS of seven is under 0.4 once in a hundred.
    assert errors.abs().max() < 3.1 and rmse(errors) > 0.4 and half.max() < 0.02
    assert (sparse_fit.verdict, sparse_fit.findings) == ("good", [])
    np.testing.assert_allclose(sparse_fit.noise, 0.02, rtol=0.15)


@pytest.mark.filterwarnings("ignore:outside-data")
def test_a_network_learns_the_field(neural_fit):
    assert step_error(neural_fit) < 0.04
    assert neural_fit.verdict == "good"


def test_a_clean_run_gives_its_four_terms_and_no_others():
    times = np.arange(1501) * 0.01
    table = sample(lambda _, s: [-s[1], s[0] - s[1] + s[0] ** 2 * s[1]], [[1, 2]], times, "xy")
    fit = nc.fit(table)
    assert values(fit) == pytest.approx(
        {"x': y": -1, "y': x": 1, "y': y": -1, "y': x^2*y": 1}, abs=1e-6
    )
    assert fit.verdict == "good"


def test_short_uneven_shuffled_runs():
    rng = np.random.default_rng(0)
    times = [np.sort(np.r_[0, rng.uniform(0, 2, count - 1)]) for count in (4, 5, 6, 5)]
    runs = [
        pd.DataFrame({"run": y, "t": t, "y": y * np.exp(-2 * t)}) for y, t in enumerate(times, 1)
    ]
    fit = nc.fit(pd.concat(runs).sample(frac=1, random_state=0))
    assert values(fit) == pytest.approx({"y': y": -2}, rel=1e-5)


@pytest.mark.parametrize("model", ["auto", "neural"])
def test_units_do_not_change_the_model(model):
    table, times = logistic_runs(), np.linspace(0, 5, 6)
    expected = nc.fit(table, model).simulate({"x": 0.5}, times).x
    changes = [(1, 1.7e9, float), (1e-9, 0, float), (1e9, 0, float), (1, 0, np.float32)]
    for factor, offset, kind in changes:
        fit = nc.fit(table.assign(t=table.t + offset, x=(table.x * factor).astype(kind)), model)
        found = fit.simulate({"x": 0.5 * factor}, times + offset).x / factor
        np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_the_same_seed_gives_the_same_model():
    first, again, other = (
        nc.fit(logistic_runs(), "neural", seed=seed).model.theta for seed in (3, 3, 4)
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_blank_cells():
    table = neuron_runs(0.0, seed=1)
    table[["v", "w"]] = table[["v", "w"]].mask(
        np.random.default_rng(0).random((len(table), 2)) < 0.2
    )
    assert values(nc.fit(table)) == pytest.approx(NEURON, rel=1e-4)


def test_noise_that_grows_with_the_value_is_not_taken_for_terms():
    table = sample(
        lambda _, s: [-0.4 * s[0] * s[1], 0.4 * s[0] * s[1] - 0.3 * s[1]],
        [[7, 1]],
        np.arange(150) / 15,
        "si",
    )
    table[["s", "i"]] *= 1 + 0.05 * np.random.default_rng(0).normal(size=(150, 2))
    assert values(nc.fit(table)) == pytest.approx(
        {"s': s*i": -0.4, "i': s*i": 0.4, "i': i": -0.3}, rel=0.03
    )


def test_sines_and_saturating_terms_are_found():
    def field(_, s):
        return [1 - 2 * s[0] / (0.5 + s[0]), s[0] - np.sin(s[1])]

    fit = nc.fit(sample(field, [[3, 0], [0.1, 2], [2, -2], [1, -1]], np.arange(30) * 0.2, "xy"))
    expected = {"x': 1": 1, "x': x/(K + x)": -2, "K: x": 0.5, "y': x": 1, "y': sin(y)": -1}
    assert values(fit) == pytest.approx(expected, rel=1e-4)


def test_a_network_is_chosen_where_no_sparse_model_fits():
    def field(_, x):
        return -0.3 * x + np.exp(-20 * (x - 1) ** 2) * 0.25 - np.exp(-10 * (x + 1) ** 2) * 0.25

    fit = nc.fit(
        sample(field, [[3], [2], [-3], [-2], [2.5], [-2.5]], np.arange(40) * 0.4, "x", 1e-3)
    )
    assert fit.model.kind == "neural"
    assert (
        rmse(
            fit.simulate({"x": 1.7}, np.arange(12.0)).x - solve(field, [1.7], np.arange(12.0))[:, 0]
        )
        < 5e-3
    )


@pytest.mark.parametrize("seed", range(3))
def test_white_noise_and_random_walks_are_never_good(seed):
    noise = np.random.default_rng(seed).normal(size=150)
    white = nc.fit(pd.DataFrame({"t": np.arange(150.0), "x": noise}))
    assert white.verdict != "good"
    assert (
        nc.fit(pd.DataFrame({"t": np.arange(150.0), "x": noise.cumsum()}), hidden=0).verdict
        != "good"
    )


def test_a_few_points_are_not_interpolated_and_called_good():
    fit = nc.fit(sample(lambda _, x: -0.7 * x, [[2.0]], np.linspace(0, 5, 8), "x", 0.02))
    assert len(fit.parameters) <= 2 and fit.verdict != "good"


def test_a_library_that_cannot_hold_the_truth_is_not_good():
    fit = nc.fit(neuron_runs(0.02), nc.Sparse(degree=1, functions=False))
    assert fit.verdict != "good" and "correlated-residuals" in codes(fit)


def test_chaos_is_judged_by_how_long_it_stays_right():
    def lorenz(_, s):
        return [10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]]

    fit = nc.fit(sample(lorenz, [[-8, 7, 27]], np.arange(1000) * 0.03, "xyz", 0.2))
    expected = {
        "x': x": -10,
        "x': y": 10,
        "y': x": 28,
        "y': y": -1,
        "y': x*z": -1,
        "z': z": -8 / 3,
        "z': x*y": 1,
    }
    assert values(fit) == pytest.approx(expected, rel=0.02)
    assert fit.verdict == "good"
    assert fit.to_dict()["validation"]["lyapunov_time"] == pytest.approx(1 / 0.906, rel=0.35)


def driven(field, start, hold, seed, rows=300, step=0.1):
    """Each interval is solved by itself, under an input that jumps or ramps."""
    times = np.arange(rows) * step
    u = np.repeat(np.random.default_rng(seed).uniform(-1, 1, rows // 10), 10)
    path = [start]
    for k in range(rows - 1):
        slope = (u[k + 1] - u[k]) / step * (hold == "linear")
        path.append(
            solve(lambda t, x, k=k, slope=slope: field(x, u[k] + slope * t), path[-1], [0, step])[1]
        )
    return pd.DataFrame({"t": times, "u": u, "y": np.array(path)[:, 0]})


@pytest.mark.filterwarnings("ignore:outside-data")
@pytest.mark.parametrize(("model", "hold"), [("sparse", "step"), ("neural", "linear")])
def test_inputs_drive_learned_models(model, hold):
    train, test = (driven(lambda x, u: -x - x**3 + 2 * u, [0.0], hold, seed) for seed in (0, 1))
    fit = nc.fit(train, model, inputs=["u"], hold=hold)
    assert rmse(fit.predict(blanked(test, "y", 1)).y - test.y) < 1e-3


def test_a_network_learns_a_limit_cycle_from_one_column():
    def van_der_pol(_, s):
        return [s[1], 2 * (1 - s[0] ** 2) * s[1] - s[0]]

    table = sample(van_der_pol, [[2, 0]], np.arange(300) * 0.1, "xv", 0.05).drop(columns="v")
    assert nc.fit(table, "neural", hidden=1).validation.rmse["x"] < 0.15


def test_hidden_states_are_added_to_a_single_column():
    times = np.arange(901) * 0.1
    table = pd.DataFrame({"t": times, "y": (np.sin(times) + np.sin(0.75 * times)) / 2})
    fit = nc.fit(table.head(601))
    assert (len(fit.model.hidden), fit.verdict) == (3, "good")
    later = table.iloc[551:]
    assert rmse(fit.predict(blanked(later, "y", 50)).y - later.y) < 1e-4


@pytest.mark.filterwarnings("ignore:outside-data")
@pytest.mark.parametrize(("model", "allowed"), [("sparse", 0.01), ("neural", 0.04)])
def test_a_hidden_state_is_learned_and_then_found_from_a_warm_up(model, allowed):
    def duffing(x, u):
        return [x[1], -0.8 * x[1] - 2 * x[0] - 4 * x[0] ** 3 + 3 * u]

    train, test = (driven(duffing, [0.3, 0.5], "linear", seed, rows=500) for seed in (0, 1))
    train.y += 0.01 * np.random.default_rng(0).normal(size=len(train))
    fit = nc.fit(train, model, inputs="u", hidden=1)
    assert rmse(fit.predict(blanked(test, "y", 50)).y - test.y) < allowed
