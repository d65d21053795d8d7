"""Matrix-free shooting against the dense problem, and a large network's first weights."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import nullcline as nc
from nullcline.data.column_roles import Roles
from nullcline.data.dataset import Data
from nullcline.families.neural import Map, Neural
from nullcline.families.neural.networks import new_network
from nullcline.families.neural.shared import additive
from nullcline.families.neural.sources import Regressions, robust_sources
from nullcline.families.neural.weak_form import Windows, cut_at_steps
from nullcline.inference.first_nodes import loose_start
from nullcline.inference.forecasts import forecast_variance
from nullcline.inference.hyperparameters import refine
from nullcline.inference.log_likelihood import shooting_log_likelihood
from nullcline.inference.matrix_free import posterior
from nullcline.inference.matrix_free.fitting import with_best_noise
from nullcline.inference.matrix_free.objective import MatrixFree
from nullcline.inference.optimize.levenberg import minimize
from nullcline.inference.shooting import Condensed, descend, shooting_posterior
from nullcline.models.network import Network
from nullcline.models.perceptron import Perceptron
from nullcline.models.subnetworks import Subnetworks


def data_of(times, values, runs=1):
    names, rows = tuple(f"x{at}" for at in range(values.shape[1])), np.arange(len(times))
    roles = Roles("t", "run", names, (), "linear", None)
    return Data(roles, times, rows * runs // len(rows), values, np.zeros((len(rows), 0)), rows)


def circling(family, rows=100, noise=0.01):
    rng, times = np.random.default_rng(0), np.tile(0.1 * np.arange(rows // 2), 2)
    values = np.column_stack([np.cos(times), np.sin(times)]) + noise * rng.normal(size=(rows, 2))
    values[7, 0] = np.nan
    return new_network(family, loose_start(data_of(times, values, 2), "additive"), rng)


@pytest.mark.parametrize("family", [Neural(3), Map(3)], ids=["field", "map"])
def test_the_optimum_is_that_of_the_dense_problem(family):
    start = circling(family).with_process(level=0.3)
    problem = MatrixFree(start)
    assert problem.cost(start) == pytest.approx(Condensed.at(start).cost)
    dense, cost = descend(start, 50, 1e-4)
    at_first, at_last = (np.abs(problem.expand(each).gradient).max() for each in (start, dense))
    assert at_last < 1e-4 * at_first
    for _ in range(3):
        found = minimize(
            MatrixFree(start, exact=family.name == "neural"), start, iterations=4, tolerance=0
        )
        start = found.point
    # The prior alone divides the field between the linear term and the net, and slowly.
    assert found.cost < cost + 6
    assert np.abs(start.nodes - dense.nodes).max() < 5e-3


def test_draws_give_the_variance_of_the_dense_filter():
    path = descend(circling(Neural(3)).with_process(level=0.3), 20)[0]
    path = path.but(data=path.data.blank(path.data.times > 0))
    factor = 0.003 * np.random.default_rng(1).normal(size=(len(path.free), 4))
    ratios = posterior.forecast_variance(path, factor) / forecast_variance(path, factor)
    assert 0.6 < np.median(ratios) < 1.6


def test_the_log_likelihood_is_that_of_the_dense_problem():
    start = circling(Neural(3)).with_process(level=1.0)
    fitted = refine(start, rounds=6)
    dense = shooting_log_likelihood(shooting_posterior(fitted))
    found = posterior.log_likelihood(fitted, MatrixFree(fitted))
    assert found.value == pytest.approx(dense.value, abs=1)
    assert found.observations == dense.observations


def test_bands_widen_for_a_model_that_misses_unseen_rows():
    fitted = descend(circling(Neural(3)).with_process(level=0.1), 20)[0]
    exact = np.zeros((len(fitted.free), 1))
    assert posterior.widening(fitted, exact) == 1
    assert posterior.widening(fitted.with_theta(0.7 * fitted.model.theta), exact) > 10


def test_noise_is_told_from_process_noise():
    rng = np.random.default_rng(0)
    walks = np.cumsum(rng.normal(size=(3000, 2)) * [0.02, 0.05], axis=0)
    data = data_of(np.arange(3000.0), walks + rng.normal(size=walks.shape) * [0.1, 0.05])
    still = new_network(Neural(3), loose_start(data, "additive"), rng)
    found = with_best_noise(still.with_theta(0 * still.model.theta))
    assert found.sigma == pytest.approx([0.1, 0.05], rel=0.15)
    assert found.defect_deviation == pytest.approx([0.02, 0.05], rel=0.3)


def test_windows_integrate_a_cubic_at_uneven_times():
    times = np.cumsum(np.random.default_rng(0).uniform(0.7, 1.3, 30))
    windows = Windows.of(data_of(times, times[:, None] ** 4, 2), times[:, None] ** 4, False)
    assert windows.integrals @ (4 * times**3) == pytest.approx(windows.changes[:, 0])


def test_windows_integrate_an_input_that_is_held():
    times, inputs = np.arange(12.0), np.array([1.0, 1, 1, 1, -2, 3, 3, 3, 3, 3, 0, 0])[:, None]
    totals = np.cumsum(inputs, axis=0) - inputs
    data = data_of(times, totals)
    data = replace(data, inputs=inputs, roles=replace(data.roles, inputs=("u",), hold="step"))
    data, nodes = cut_at_steps(data, totals)
    windows = Windows.of(data, nodes, False)
    assert len(windows.changes) > 10
    assert windows.integrals @ data.inputs == pytest.approx(windows.changes)


def scattered(rates, count=30):
    """Windows of one row each."""
    from scipy import sparse

    rng = np.random.default_rng(0)
    values = rng.normal(size=(800, count))
    changes = rates(values)
    noisy = changes + 0.02 * rng.normal(size=changes.shape)
    return Windows(sparse.eye_array(800, format="csr"), noisy), values


def test_sources_are_found_among_many_variables():
    windows, values = scattered(lambda x: x[:, 3] * x[:, 17] + x[:, 8] ** 2 * x[:, 21] - x[:, 5])
    found = Regressions(windows, values).sources(windows.changes, 0)
    assert sorted(found.curved) == [3, 8, 17, 21]
    assert sorted(map(sorted, found.interactions)) == [[3, 17], [8, 21]]
    assert found.linear[5]
    assert found.linear.sum() < 8


def test_a_few_wild_windows_neither_hide_a_source_nor_are_trusted():
    windows, values = scattered(lambda x: x[:, [3]] * x[:, [17]] - x[:, [5]])
    windows.changes[:8] += 60
    found, trust = robust_sources(windows, values, 0)
    assert sorted(found.curved) == [3, 17] and found.linear[5]
    assert trust[:8].max() < 0.01 and np.median(trust) == 1


def test_additive_units_find_their_shapes():
    weights = np.random.default_rng(1).normal(size=(12, 12)) / 3
    windows, values = scattered(lambda x: np.tanh(1.4 * x + 0.3) @ weights - x, 12)
    found = additive(1, False, "tanh", windows, values)
    linear = Perceptron((12, 12))
    first, last = np.split(found.theta, [len(linear)])
    assert np.std(linear(first, values) + found.net(last, values) - windows.changes) < 0.025


@pytest.mark.parametrize("sources", [((0, 2), (1, 1), (2, 0)), ((0, 1, 2),) * 3])
def test_subnetworks_agree_with_their_dense_form_their_slopes_and_their_file(sources):
    rng, net, names = np.random.default_rng(0), Subnetworks(3, sources, 4), ("a", "b", "c")
    theta, x = rng.normal(size=12 + len(net)), rng.normal(size=3)
    dense = Perceptron((3, 12, 3))(np.concatenate(net.layers(theta[12:]), axis=None), x)
    assert net(theta[12:], x) == pytest.approx(dense)

    model = Network(
        theta, names, names, (), np.zeros(3), np.full(3, 2.0), np.arange(1.0, 4), net, False
    )
    rates, step = model.rates(0, x, np.zeros(0)), 1e-7 * rng.normal(size=len(theta))
    slopes = model.rate_slopes(np.zeros(1), x[None], np.zeros((1, 0)), np.ones(len(theta), bool))
    moved = model.replace(theta=theta + step).rates(0, x, np.zeros(0)) - rates
    assert [(own @ step[places])[0] for places, own in slopes] == pytest.approx(moved, rel=1e-4)
    assert Network.restore(*model.describe()).net == net


@pytest.mark.parametrize(
    ("states", "options", "message"),
    [
        (201, {"model": "neural"}, "at most 200"),
        (30, {"model": "neural", "hidden": 1}, "at most 24"),
        (30, {"model": "neural", "stochastic": True}, "at most 24"),
        (100, {"model": nc.Neural(2000)}, "at most 300,000"),
    ],
)
def test_what_is_past_the_limits_is_refused(states, options, message):
    values = np.random.default_rng(0).normal(size=(30, states)).cumsum(axis=0)
    table = pd.DataFrame(values).add_prefix("x").assign(t=np.arange(30.0))
    with pytest.raises(nc.NullclineError, match=message):
        nc.fit(table, **options)


def test_the_text_names_only_what_a_rate_sees():
    net, names = Subnetworks(3, ((2,), (0,), (0,)), 1), ("a", "b", "c")
    theta = np.r_[np.zeros(12), np.ones(8), np.zeros(4)]
    model = Network(theta, names, names, (), np.zeros(3), np.ones(3), np.ones(3), net, False)
    assert model.text().splitlines() == ["a' = net(a, c)", "b' = net(a, b)", "c' = net(c)"]
