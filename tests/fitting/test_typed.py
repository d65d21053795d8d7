"""Typed equations: their parameters, intervals and findings."""

import numpy as np
import pandas as pd
import pytest
from samples import codes, rmse, sample, solve, spring, values
from scipy.optimize import least_squares

import nullcline as nc

PREDATION = "x' = (a - b*y)*x; y' = (d*x - c)*y"


def predation(a, b, d, c):
    return lambda _, s: [(a - b * s[1]) * s[0], (d * s[0] - c) * s[1]]


def decay(noise=0.02, seed=0):
    return sample(lambda _, x: -0.7 * x, [[2.0]], np.linspace(0, 5, 30), "x", noise, seed)


def message(fit, code):
    return next(finding.message for finding in fit.findings if finding.code == code)


@pytest.mark.parametrize("noise", ["additive", "shared", "log"])
def test_the_fit_is_the_maximum_of_the_likelihood(noise):
    truth, times = [0.55, 0.028, 0.024, 0.8, 33, 6], np.arange(21.0)
    table = sample(predation(*truth[:4]), [truth[4:]], times, "xy")
    table[["x", "y"]] *= np.exp([0.2, 0.1] * np.random.default_rng(0).normal(size=(21, 2)))
    change = np.log if noise == "log" else np.asarray

    def residuals(p, weights):
        return (
            change(solve(predation(*p[:4]), p[4:], times)) - change(table[["x", "y"]].to_numpy())
        ) * weights

    best, weights = np.array(truth), np.ones(2)
    for _ in range(1 if noise == "shared" else 6):
        best = least_squares(
            lambda p, w=weights: residuals(p, w).ravel(),
            best,
            x_scale=truth,
            diff_step=1e-6,
            ftol=1e-13,
        ).x
        weights = 1 / np.sqrt(np.mean(residuals(best, 1) ** 2, axis=0))
    fit = nc.fit(table, PREDATION, noise=noise)
    np.testing.assert_allclose(fit.parameters.value, best[:4], rtol=1e-3)
    np.testing.assert_allclose(fit.starts.iloc[0], best[4:], rtol=1e-3)


def test_a_second_order_equation_from_one_column(typed_fit):
    assert values(typed_fit) == pytest.approx({"w": 2, "d": 0.15}, rel=0.02)
    assert (typed_fit.verdict, typed_fit.findings) == ("good", [])


def test_the_interval_is_the_textbook_one_for_a_straight_line():
    times = np.arange(12.0)
    x = 1 + 0.5 * times + np.random.default_rng(0).normal(size=12) * 0.2
    (slope, _), covariance = np.polyfit(times, x, 1, cov=True)
    expected = slope + 2.228139 * np.sqrt(covariance[0, 0]) * np.array([0, -1, 1])
    for intervals in ("curvature", "profile"):
        fit = nc.fit(pd.DataFrame({"t": times, "x": x}), "x' = k", intervals=intervals)
        np.testing.assert_allclose(fit.parameters.loc["k"], expected, rtol=5e-4)


def test_a_profile_interval_follows_a_change_of_parameter():
    rate = nc.fit(decay(0.2), "x' = -k*x", intervals="profile").parameters.loc["k"]
    life = nc.fit(decay(0.2), "x' = -x/tau", intervals="profile").parameters.loc["tau"]
    assert (life.low, life.high) == pytest.approx((1 / rate.high, 1 / rate.low), rel=2e-3)
    assert life.high - life.value > 1.1 * (life.value - life.low)


def test_intervals_cover_and_widen_for_correlated_noise():
    table = sample(lambda _, x: -0.7 * x, [[2.0]], np.linspace(0, 5, 200), "x")
    errors, flagged = [], 0
    for seed in range(20):
        noise = np.convolve(
            np.random.default_rng(seed).normal(size=239), 0.8 ** np.arange(40), "valid"
        )
        fit = nc.fit(table.assign(x=table.x + 0.01 * noise), "x' = -k*x")
        value, low, high = fit.parameters.loc["k"]
        errors.append((value - 0.7) / ((high - low) / 2))
        flagged += "correlated-residuals" in codes(fit)
    # Intervals that took the noise as independent would cover about half.
    assert np.sum(np.abs(errors) < 1) >= 16 and flagged == 20
    # Twenty fits are too few to show by counting that intervals are too wide; their RMS does.
    assert 0.65 < 1.96 * rmse(errors) < 1.45


@pytest.mark.filterwarnings("ignore:outside-data")
def test_held_inputs():
    levels, times = [1, 0.5, -0.5, 0.3, 0.3], np.arange(17) * 0.25
    u, y = np.array(levels)[times.astype(int)], [0.0]
    for held in u[:-1]:
        y.append(held + (y[-1] - held) * np.exp(-0.25))
    fit = nc.fit(pd.DataFrame({"t": times, "u": u, "y": y}), "y' = -a*y + b*u", hold="step")
    found = fit.simulate({"y": 0}, range(5), {"u": levels}).y
    np.testing.assert_allclose(found, [0, 0.632121, 0.548604, -0.114240, 0.147610], atol=1e-6)
    pulse = pd.DataFrame({"t": [0, 50, 50.001, 60], "u": [0, 1, 0, 0]})
    assert fit.simulate({"y": 0}, [0, 51], pulse).y[1] == pytest.approx(
        0.001 * np.exp(-0.9995), rel=1e-4
    )


def test_a_guess_that_blows_up_does_no_harm():
    times = np.linspace(0, 10, 50)
    y = np.where(np.random.default_rng(0).random(50) < 0.2, np.nan, 1 / (1 - 0.08 * times))
    assert values(
        nc.fit(pd.DataFrame({"t": times, "y": y}), "y' = k*y^2; k ~ 0.5")
    ) == pytest.approx({"k": 0.08}, rel=1e-6)


def test_a_huge_parameter_needs_no_guess_and_its_partner_cannot_be_told_from_it():
    times = np.linspace(0, 2000, 40)
    table = pd.DataFrame(
        {"t": times, "y": 1 / (1e-3 + 7.8e8 * np.exp(-111000 / (8.314 * 371)) * times)}
    )
    assert values(nc.fit(table, "y' = -A*exp(-111000/(8.314*371))*y^2")) == pytest.approx(
        {"A": 7.8e8}, rel=1e-6
    )
    both = nc.fit(table, "y' = -A*exp(-E/(8.314*371))*y^2")
    assert "A and E" in message(both, "unidentifiable") and both.verdict != "good"
    assert np.isinf(both.parameters.high).all()


def test_stiff_kinetics():
    def robertson(_, y):
        first, second, third = 0.04 * y[0], 3e7 * y[1] ** 2, 1e4 * y[1] * y[2]
        return [third - first, first - second - third, second]

    times = np.geomspace(1e-5, 1e5, 40)
    table = pd.DataFrame(
        solve(robertson, [1, 0, 0], np.r_[0, times], "LSODA")[1:], columns=list("abc")
    ).assign(t=times)
    fit = nc.fit(
        table,
        "a' = -k1*a + k3*b*c; b' = k1*a - k2*b^2 - k3*b*c; c' = k2*b^2; k1 ~ 0.4; k2 ~ 3e6; k3 "
        "~ 1e5",
    )
    assert values(fit) == pytest.approx({"k1": 0.04, "k2": 3e7, "k3": 1e4}, rel=1e-3)
    assert fit.verdict == "good"


def test_exchangeable_rates_are_both_listed_and_a_start_comes_from_a_column():
    times = np.array([0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24])
    conc = 4 * 1.5 / (0.4 * 1.42) * (np.exp(-0.08 * times) - np.exp(-1.5 * times))
    table = pd.DataFrame(
        {"t": times, "dose": 4.0, "conc": conc + 0.05 * np.random.default_rng(0).normal(size=10)}
    )
    fit = nc.fit(table, "gut' = -ka*gut; conc' = ka*gut/V - ke*conc; gut(0) = dose; conc(0) = 0")
    assert values(fit) == pytest.approx({"ka": 1.5, "V": 0.4, "ke": 0.08}, rel=0.05)
    assert "ka = 0.0" in message(fit, "several-optima") and fit.verdict == "doubtful"


@pytest.mark.parametrize(
    ("equations", "code", "words"),
    [
        ("x' = -a*b*x", "unidentifiable", "only a*b"),
        ("h' = -k*h; x = gain*h", "unidentifiable", "nothing about gain"),
        ("x' = -k*x; 0 < k < 0.65", "at-bound", "k stopped at its bound, 0.65"),
        ("x' = -k*x^2", "correlated-residuals", "errors in x"),
    ],
)
def test_findings_name_the_fault_and_deny_a_good_verdict(equations, code, words):
    fit = nc.fit(decay(), equations)
    assert words in message(fit, code) and fit.verdict != "good"


def test_a_long_gap_after_a_fast_mode_has_died_does_not_bend_the_fit():
    rng, times = np.random.default_rng(0), np.array([0, 0.25, 0.5, 1, 2, 4, 7, 12, 24])

    def conc(ka, ke):
        return 10 * ka / (ka - ke) * (np.exp(-ke * times) - np.exp(-ka * times))

    measured = conc(1.5, 0.08) + 1.5 * rng.normal(size=(12, len(times)))
    best = least_squares(lambda p: (conc(*p) - measured).ravel(), [1.5, 0.08], ftol=1e-14).x
    runs = [pd.DataFrame({"t": times, "conc": row}) for row in measured]
    fit = nc.fit(runs, "gut' = -ka*gut; conc' = ka*gut - ke*conc; gut(0) = 10; conc(0) = 0")
    np.testing.assert_allclose(fit.parameters.value, best, rtol=5e-4)


@pytest.mark.parametrize("rows", [8, 12, 50])
def test_a_wrong_law_is_not_good_however_few_the_rows(rows):
    table = sample(lambda _, x: -(x**2), [[2.0]], np.linspace(0, 5, rows), "x", 0.01)
    assert nc.fit(table, "x' = -k*x").verdict != "good"


def outbreak():
    def epidemic(_, s):
        return [-1.7 * s[0] * s[1] / 763, 1.7 * s[0] * s[1] / 763 - 0.45 * s[1]]

    in_bed = solve(epidemic, [762, 1], np.arange(14.0))[:, 1]
    return pd.DataFrame({"date": pd.date_range("1978-01-22", periods=14), "in bed": in_bed})


def test_rates_are_found_even_where_the_scale_of_the_hidden_states_is_free():
    table = outbreak()
    table["in bed"] += np.random.default_rng(0).normal(size=14)
    rates = "S' = -beta*S*I/N; I' = beta*S*I/N - gamma*I"
    fit = nc.fit(table, f"{rates}; `in bed` = share*I; S(start) = N - I0; I(start) = I0")
    assert "N, share and I0" in message(fit, "unidentifiable")
    np.testing.assert_allclose(fit.parameters.value[["beta", "gamma"]], [1.7, 0.45], rtol=0.03)


def test_a_hidden_state_with_a_stated_start_and_dates():
    table = outbreak()
    fit = nc.fit(
        table,
        "S' = -beta*S*I/N; I' = beta*S*I/N - gamma*I; N = 763; `in bed` = I; S(start) = 762; "
        "I(start) = 1",
    )
    assert values(fit) == pytest.approx({"beta": 1.7, "gamma": 0.45}, rel=1e-5)
    assert "per day" in fit.summary()
    np.testing.assert_allclose(fit.simulate({}, table.date)["in bed"], table["in bed"], rtol=1e-4)


def test_time_in_the_equations_and_equations_from_a_file(tmp_path):
    (tmp_path / "model.txt").write_text(
        "# forced\r\nx' = -k*x + a*sin(w*t)\r\n", encoding="utf-8-sig"
    )
    table = sample(
        lambda t, x: -0.5 * x + 2 * np.sin(1.3 * t), [[0.0]], np.arange(100) * 0.2, "x", 0.01
    )
    assert values(nc.fit(table, tmp_path / "model.txt")) == pytest.approx(
        {"k": 0.5, "a": 2, "w": 1.3}, rel=0.01
    )


def test_a_net_learns_the_missing_term_and_a_formula_is_offered():
    table = sample(
        lambda _, s: [s[1], -4 * s[0] - 0.5 * s[1] ** 3],
        [[1, 0], [0, -1.5]],
        np.arange(80) * 0.1,
        "xv",
        0.005,
    )
    fit = nc.fit(table, "x' = v; v' = -k*x + net(v)")
    assert values(fit) == pytest.approx({"k": 4}, rel=0.01)
    term = fit.learned_term()
    assert rmse(term["net(v)"] + 0.5 * term.v**3) < 0.03
    coefficient, shape = fit.to_dict()["learned_terms"][0]["formula"].split("*", 1)
    assert (float(coefficient), shape) == (pytest.approx(-0.5, rel=0.02), "v^3")


def test_equations_that_are_never_finite_are_refused():
    with pytest.raises(nc.NullclineError, match="undefined or overflow"):
        nc.fit(decay(), "x' = k/(x - x)")


def test_equations_with_no_parameters_are_still_judged():
    table = sample(spring, [[1, 0]], np.arange(60) * 0.1, "xv", 0.01)
    assert nc.fit(table, "x' = v; v' = -4*x - 0.3*v").verdict == "good"
    assert nc.fit(table, "x' = v; v' = -3*x - 0.3*v").verdict != "good"
