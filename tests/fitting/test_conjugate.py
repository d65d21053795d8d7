"""The stages of conjugate normalisation, and what they do about noise."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from samples import fitzhugh_nagumo, neuron_runs, sample, solve

import nullcline as nc
from nullcline.api.preparing import prepare
from nullcline.families.training.conjugate import _sites, _tasks
from nullcline.families.training.straightening import Transform, _network
from nullcline.progress import silent
from nullcline.spec.options import Options

CENTRE, SIZE = np.array([1.0, -2.0, 0.0, 3.0]), np.array([2.0, 0.1, 1.0, 5.0])


def data_of(table, **options):
    return prepare(table, "neural", Options(**options)).data


@pytest.mark.parametrize("states", [2, 4])
def test_a_part_of_a_transform_is_the_flow_of_its_network_for_that_time(states):
    rng, net = np.random.default_rng(0), _network(states)
    centre, size = CENTRE[:states], SIZE[:states]
    whole = Transform(np.arange(0), 0.5 * rng.normal(size=len(net)), centre, size)
    start = rng.normal(size=states)
    points = centre + size * np.vstack([start, start + 1e-6 * np.eye(states)])
    with jax.enable_x64(True):
        images, jacobians = whole.part(0.3)(points)
    end = solve(lambda _, x: net(whole.theta, x), start, [0, 0.3])[-1]
    np.testing.assert_allclose((images[0] - centre) / size, end, atol=1e-4)
    slopes = (images[1:] - images[0]).T / (1e-6 * size)
    np.testing.assert_allclose(jacobians[0], slopes, rtol=1e-3, atol=1e-4)


def test_points_between_rows_fill_a_fast_start_and_keep_a_held_input():
    table = sample(lambda _, x: -2 * x, [[1.0], [-1.0]], np.arange(10.0), "x")
    data = data_of(table.assign(u=table.t**2), inputs=("u",), hold="step")
    at = _sites(data, between=True).at.take(slice(len(data), None))
    assert len(at.times) == 10 and np.all((at.times > 0) & (at.times < 1))
    np.testing.assert_allclose(np.abs(at.states[:, 0]), 1 - at.times * (1 - np.exp(-2)))
    np.testing.assert_array_equal(at.inputs, 0)
    np.testing.assert_array_equal(_sites(data, between=False).at.states, data.measured)


@pytest.mark.parametrize("has_neighbours", [True, False])
def test_final_fields_see_the_held_out_rows_and_trial_fields_do_not(has_neighbours):
    data = data_of(neuron_runs(0))
    held = data.run == 3
    each = Transform(np.arange(0), np.zeros(0), CENTRE, SIZE)
    transforms = [replace(each, rows=np.flatnonzero(data.run == run)) for run in range(10)]
    tasks = _tasks(data.blank(held), data, transforms, transforms if has_neighbours else [])
    saw = np.array([task.data.seen[task.rows & held].any() for task in tasks])
    final, trial = np.array([(task.is_final, task.is_trial) for task in tasks]).T
    assert (final.sum(), trial.sum()) == (10, 9) and not saw[trial].any()
    assert saw[final].sum() == (10 if has_neighbours else 1)


def test_a_fast_start_is_put_back_and_a_spike_is_not():
    table = nc.generate(nc.systems.fitzhugh_nagumo("D"), runs=10, samples=21, noise=0.05, seed=1)
    table.loc[52, "v"] += 2
    request = prepare(table, "neural", Options(method="multi-step"))
    assert request.screening.aside[request.data.first].any()
    after = request.family.as_table(request, silent)
    assert np.argwhere(after.screening.aside).tolist() == [[52, 0]]


@pytest.mark.filterwarnings("ignore:outside-data")
def test_under_noise_new_runs_are_followed_to_well_within_it():
    fit = nc.fit(neuron_runs(0.05), method=nc.Conjugate(300, final_steps=4000))
    times = np.arange(21.0)
    errors = [
        fit.simulate({"v": v, "w": w}, times)[["v", "w"]] - solve(fitzhugh_nagumo, [v, w], times)
        for v, w in np.random.default_rng(5).uniform(-2, 2, (20, 2))
    ]
    assert np.median(np.linalg.norm(errors, axis=2).mean(axis=1)) < 0.03
    assert fit.verdict == "good"
