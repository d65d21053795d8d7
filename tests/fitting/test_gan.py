import jax
import numpy as np
import pytest
from inference.tank import series
from samples import codes, double_well, relaxing

import nullcline as nc
from nullcline.backends.jax.critic import Critic
from nullcline.backends.jax.generator import Window
from nullcline.families.gan.rows import unused_rows, whole_rows
from nullcline.families.gan.units import drift_of, estimate_of, generator_of
from nullcline.families.gan.windows import Windows, log_density_derivatives
from nullcline.families.neural.stochastic import first_network
from nullcline.families.stochastic.diffusion import with_constant_noise
from nullcline.inference.first_nodes import loose_start

NO_INPUTS = np.zeros(0)


def start_on(values):
    nodes = nc.Filter().start(loose_start(series(values), "additive"))
    return with_constant_noise(first_network(nc.Neural(), nodes, np.random.default_rng(0)))


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("sparse", {}, "gan method trains neural models, not a sparse"),
        ("markov", {}, "takes no method"),
        ("x' = -k*x + s*dW", {}, "gan method trains neural models"),
        ("neural", {"hidden": 1}, "gan method .* cannot find hidden states"),
        ("neural", {"noise": "log"}, "gan method has no log noise"),
        ("neural", {"noise": "shared"}, "gan method has no shared noise"),
        (nc.Neural(width=500), {}, "1,000 weights"),
    ],
)
def test_bad_pairings_are_refused_by_name(model, options, words):
    table = relaxing(5, 20, 0.1, 0)
    with pytest.raises(nc.NullclineError, match=words):
        nc.fit(table.assign(x=table.x + 5), model, stochastic=True, method="gan", **options)


def test_states_that_are_never_measured_together_are_refused():
    table = relaxing(5, 40, 0.1, 0)
    even = table.index % 2 == 0
    table = table.assign(x=table.x.where(even), y=table.x.mask(even))
    with pytest.raises(nc.NullclineError, match="20 pairs of successive rows"):
        nc.fit(table, stochastic=True, method="gan")


def test_a_window_crosses_a_blank_but_not_a_long_gap():
    values = np.arange(30.0)
    values[[3, *range(10, 16), *range(17, 23)]] = np.nan
    whole = whole_rows(series(values))
    assert [whole.measured[run][[0, -1], 0].tolist() for run in whole.runs] == [
        [0, 9],
        [16, 16],
        [23, 29],
    ]
    assert "not trained on 1 rows" in next(unused_rows(series(values)))
    assert not list(unused_rows(series(np.arange(30.0))))


def test_each_interval_is_in_equally_many_windows():
    start, rng = start_on(np.arange(12.0)), np.random.default_rng(0)
    data, network = start.data.cut(np.isin(range(12), [2, 3])), drift_of(start)[1]
    drawn = Windows.of(data, network, data.spacing, 4, rng).draw((20_000,))
    ends = np.round(drawn.measured * network.size + network.centre)[:, 1:, 0]
    rows, counts = np.unique(ends[drawn.lengths > 0], return_counts=True)
    assert rows.tolist() == [1, *range(4, 12)]
    assert counts == pytest.approx(counts.mean(), rel=0.05)


def test_score_matching_finds_a_normal_density():
    rng, deviations = np.random.default_rng(0), np.array([0.1, 2.0])
    points = 3 + deviations * rng.normal(size=(20_000, 2))
    slope, bend = log_density_derivatives(points, rng)
    assert np.std(slope * deviations + (points - 3) / deviations, axis=0).max() < 0.1
    assert np.median(bend, axis=0) == pytest.approx(-(deviations**-2), rel=0.1)


def test_the_generator_is_the_model_in_other_units():
    start = start_on(300 + 20 * relaxing(1, 200, 0.2, 0).x.to_numpy())
    generator = generator_of(start, spacing=7.0)
    weights = np.random.default_rng(0).normal(size=len(generator.weights))
    generator = generator._replace(weights=weights)
    estimate, z = estimate_of(generator, start), np.array([0.4])
    model, network = drift_of(estimate)
    x, size = network.centre + network.size * z, network.size
    drift, variance = model.rates(0, x, NO_INPUTS), model.process_covariance(0, x, NO_INPUTS)[0]
    assert np.array(generator.drift(z, NO_INPUTS)) == pytest.approx(7 * drift / size, rel=1e-4)
    found = np.array(generator.variance(z, NO_INPUTS))
    assert found == pytest.approx(7 * variance / size**2, rel=1e-4)
    assert np.abs(generator.sensor) == pytest.approx(estimate.sigma / size)


def test_generated_paths_have_the_moments_of_a_linear_system():
    generator = generator_of(start_on(relaxing(1, 200, 0.5, 0).x.to_numpy()), spacing=1.0)
    rate = -0.4
    weights = np.zeros(len(generator.weights))
    weights[[0, -4, -1]] = rate / generator.model.field.speed[0], 1, 2
    generator, rng = generator._replace(weights=weights), np.random.default_rng(0)
    gain, noise = float(generator.variance(np.zeros(1), NO_INPUTS)[0]), generator.sensor[0] ** 2
    none, lengths = np.zeros((3, 0)), np.array([1, 2, 0])
    window = Window(np.ones((4, 1)), lengths, none, none, np.zeros(1), np.zeros(1))
    paths = jax.jit(jax.vmap(generator.path, (None, 0)))(window, rng.normal(size=(40_000, 4, 5, 1)))
    paths, kept = np.asarray(paths)[:, 1:, 0], np.exp(rate * np.cumsum(lengths))
    assert paths.mean(axis=0) == pytest.approx(kept, abs=0.01)
    variances = gain * (kept**2 - 1) / (2 * rate) + noise * (1 + kept**2)
    assert paths.var(axis=0) == pytest.approx(variances, rel=0.03)


def test_clipping_bounds_each_layer_of_the_critic():
    critic = Critic.draw(2, 1, np.random.default_rng(0))
    assert np.asarray(critic.clipped().hidden) == pytest.approx(critic.hidden, rel=1e-6)
    for layer in jax.tree.map(lambda each: 1e6 * (each + 1), critic).clipped():
        assert np.abs(layer).sum(axis=1) == pytest.approx(30, rel=1e-4)


def test_the_critic_teaches_a_linear_start_both_wells():
    table = double_well(40, 200)
    table = table.assign(t=1.7e9 + 100 * table.t, x=1e5 + table.x).drop(table.index[::7])
    start, fit = (nc.fit(table, stochastic=True, method=nc.GAN(steps=n)) for n in (1, 1000))
    assert start.verdict != "good" and "not-converged" in codes(start)
    assert fit.verdict == "good"
    assert np.sort(nc.equilibria(fit).x) - 1e5 == pytest.approx([-1, 0, 1], abs=0.1)
    assert fit.noise_intervals.value.tolist() == pytest.approx([0.05, 0.1], rel=0.2)
