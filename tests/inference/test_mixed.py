"""The marginal likelihood of a population, against closed forms, quadrature and differences."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from inference.dosed import BOLUS, TIMES, curve, study
from scipy import stats

from nullcline.api.preparing import prepare
from nullcline.families.typed.population.intervals import _of_variance
from nullcline.families.typed.population.starts import mixed_start, pooled_starts
from nullcline.inference.mixed.importance import by_sampling
from nullcline.inference.mixed.marginal import Marginal, descend
from nullcline.inference.mixed.modes import definite, resampled, secant
from nullcline.inference.mixed.steps import Steps
from nullcline.models.parameters import Parameters
from nullcline.numerics import numerics
from nullcline.spec.options import Options


@pytest.fixture(autouse=True)
def quiet():
    with numerics():
        yield


def at(table, text, **values):
    request = prepare(table, text, Options())
    system, rng = request.family.system, np.random.default_rng(0)
    fit = mixed_start(next(pooled_starts(system, request.usable_data(), "auto", rng)), system)
    known = fit.population.values
    known[: len(system.parameters)] = [values[name] for name in system.parameters]
    return fit.under(replace(fit.population, tolerance=1e-11).with_values(known))


def lines(count=8):
    rng, t = np.random.default_rng(0), np.arange(4.0)
    x = rng.normal(5, 1, (count, 1)) + rng.normal(2, 0.5, (count, 1)) * t
    x += 0.3 * rng.normal(size=x.shape)
    return pd.DataFrame({"ID": np.arange(count).repeat(4), "t": np.tile(t, count), "x": x.ravel()})


LINES = """x' = v; x(0) = a; x ~ normal(x, s); correlated a, v
a ~ normal(a0, wa) by ID; v ~ normal(v0, wv) by ID"""
LINE_VALUES = {"a0": 5, "wa": 1.2, "v0": 2, "wv": 0.4, "s": 0.3, "corr(a, v)": -0.4}


def test_a_linear_population_has_its_exact_likelihood():
    table, design = lines(), np.column_stack([np.ones(4), np.arange(4)])
    between = np.outer([1.2, 0.4], [1.2, 0.4]) * [[1, -0.4], [-0.4, 1]]
    exact = stats.multivariate_normal(
        design @ [5, 2], design @ between @ design.T + 0.09 * np.eye(4)
    )
    wanted = -2 * exact.logpdf(table.x.to_numpy().reshape(-1, 4))
    np.testing.assert_allclose(at(table, LINES, **LINE_VALUES).deviances, wanted, atol=1e-6)


def test_its_optimum_is_the_mean_of_the_subjects_own_lines():
    table = lines()
    fit = descend(at(table, LINES, **LINE_VALUES), tolerance=1e-6)
    found = dict(zip(fit.model.parameter_names, fit.model.theta, strict=True))
    slope, start = np.polyfit(table.t, table.x, 1)
    assert fit.converged and [found["v0"], found["a0"]] == pytest.approx([slope, start], abs=1e-3)


CENTRE = {"V_pop": 9, "omega_V": 0.25, "CL_pop": 1.3, "omega_CL": 0.35}
UNSTATED = "DV' = -k*DV; k ~ lognormal(k_pop, omega) by ID"


def censored(table):
    return table.assign(DV=table.DV.astype(object).mask(table.DV < 2, "<2"))


@pytest.mark.parametrize(
    ("text", "values", "change"),
    [
        (BOLUS + "DV ~ normal(C, a + b*C)", CENTRE | {"a": 0.1, "b": 0.1}, censored),
        (BOLUS + "DV ~ poisson(C)", CENTRE, lambda table: table.round({"DV": 0})),
        (UNSTATED, {"k_pop": 0.1, "omega": 0.4}, lambda table: table.drop(columns="AMT").dropna()),
    ],
    ids=["censored", "counts", "unstated starts and plain noise"],
)
def test_the_gradient_is_that_of_the_cost(text, values, change):
    fit = at(change(study(5)[0]), text, **values)
    known, found = fit.population.values, []
    for step in 1e-3 * np.diag(known)[fit.parameters.free]:
        up, down = (fit.with_values(known + sign * step).cost for sign in (1, -1))
        found.append((up - down) / 4e-3)
    gradient = Marginal(fit).linearize(fit).gradient * known[fit.parameters.free]
    np.testing.assert_allclose(gradient, found, rtol=0.01, atol=0.03)


def test_sampling_finds_the_likelihood_of_a_lag_that_crosses_the_samples():
    rng = np.random.default_rng(1)
    values = curve(TIMES - 0.8 * rng.lognormal(0, 0.5, (12, 1)), 10, 1.2, ka=1.5)
    values += 0.5 * rng.normal(size=values.shape)
    table = study(12)[0].assign(DV=np.insert(values, 0, np.nan, axis=1).ravel())
    text = """gut' = -1.5*gut; A' = 1.5*gut - 0.12*A; gut += AMT after lag; DV ~ normal(A/10, 0.5)
    lag ~ lognormal(lag_pop, omega) by ID"""

    def deviance(centre, omega):
        z = np.linspace(-6, 6, 1501)
        curves = curve(TIMES - centre * np.exp(omega * z)[:, None], 10, 1.2, ka=1.5)
        densities = stats.norm.pdf(values[:, None], curves, 0.5).prod(axis=2) * stats.norm.pdf(z)
        return -2 * np.log(np.trapezoid(densities, z)).sum()

    fit = by_sampling(at(table, text, lag_pop=0.6, omega=0.7), rng)
    least = min(deviance(c, w) for c in np.linspace(0.6, 1, 9) for w in np.linspace(0.2, 0.7, 9))
    assert fit.converged and fit.cost == pytest.approx(deviance(*fit.model.theta), abs=1.0)
    assert deviance(*fit.model.theta) < least + 0.5


def test_a_subject_that_is_taken_twice_is_two_subjects():
    fit = at(lines(), LINES, **LINE_VALUES)
    chosen = np.array([3, 0, 3])
    part, draws = fit.subjects.take(chosen), fit.modes.draws[chosen]
    costs = part.scored(fit.population.respond(part, draws).values).deviance
    np.testing.assert_allclose(costs + np.sum(draws**2, axis=1), fit.modes.costs[chosen])


def test_steps_multiply_what_is_positive_and_only_approach_a_bound():
    low, high, free = np.array([0, -np.inf, -1]), np.array([np.inf, np.inf, 1]), np.ones(3, bool)
    parameters = Parameters((), low, high, free, np.zeros(3), np.full(3, -1))
    steps = Steps.of(np.array([2.0, 2.0, 0.5]), parameters)
    np.testing.assert_allclose(steps.moved(np.array([-2.0, -3.0, 0.1])), [2 / np.e, -1, 0.6])
    assert steps.moved(steps.room[0])[0] > 0 and steps.moved(steps.room[1])[2] == pytest.approx(0.9)


def test_a_secant_update_matches_the_change_and_never_loses_definiteness():
    curvature, step = np.eye(2)[None], np.array([[1.0, 2.0]])
    change = np.array([[3.0, 1.0]])
    np.testing.assert_allclose(secant(curvature, step, change)[0] @ step[0], change[0])
    np.testing.assert_array_equal(secant(curvature, step, -change), curvature)
    np.testing.assert_array_equal(definite(curvature, -2 * curvature), curvature)


def test_resampling_follows_the_weights():
    copies, subjects = resampled(np.array([[0.75, 0], [0.25, 1]]), 8, np.random.default_rng(0))
    assert copies.sum(axis=0).tolist() == [2, 8] and subjects.tolist() == [0, 1]


def test_the_variance_of_subjects_that_are_known_exactly_has_its_chi_square_interval():
    wanted = 12 * 0.09 / stats.chi2.ppf([0.975, 0.025], 11)
    np.testing.assert_allclose(_of_variance(0.09, 0.09 * np.sqrt(2 / 12), 12), wanted)
    assert _of_variance(1e-8, 0.02, 12)[0] == 0 < 0.04 < _of_variance(1e-8, 0.02, 12)[1]
