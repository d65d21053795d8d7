import runpy

import numpy as np
import pytest
from inference.tank import series
from random_samples import as_table, square_root
from samples import relaxing, reloaded
from scipy import stats

import nullcline as nc
from nullcline.backends.kernel import Kernel
from nullcline.backends.points import Points
from nullcline.families.neural.networks import new_network
from nullcline.inference.filter_fits import filter_start
from nullcline.inference.first_nodes import loose_start
from nullcline.models.lamperti import MOST_BEND, Additive, Conjugated
from nullcline.models.transforms import Transform
from nullcline.numerics import numerics
from nullcline.output.export import export
from nullcline.pipeline.predictors.stochastic import OneStepForecasts

CONJUGATE = {"stochastic": True, "method": "conjugate"}
POINTS = np.random.default_rng(0).uniform([0.3, -2], [4, 3], (30, 2))


def transform(positive, power, bends=()):
    return Transform(positive, 0.2 if positive else -2.0, 4.0, 1.0, 1.0, power, np.array(bends))


def error_of(found, true):
    """After the best scale and shift, as a share of the spread."""
    return np.std(np.polyval(np.polyfit(found, true, 1), found) - true) / np.std(true)


def drawn_model(transforms, seed=0):
    """With a random drift, and correlated noises."""
    rng, start = (
        np.random.default_rng(seed),
        loose_start(series(POINTS[:, : len(transforms)]), "additive"),
    )
    field = new_network(nc.Neural(width=3), start, rng).model
    inner = Additive.of(field, np.array([0.3, 0.1])[: len(transforms)])
    return Conjugated.of(inner.replace(theta=rng.uniform(0.2, 0.6, len(inner.theta))), transforms)


@pytest.mark.parametrize("seed", range(20))
def test_a_transform_has_its_derivatives_and_its_inverse(seed):
    rng, positive = np.random.default_rng(seed), bool(seed % 2)
    bends = rng.uniform(-MOST_BEND, MOST_BEND, 8 if seed > 3 else 0)
    own = transform(positive, rng.uniform(-1, 2 if positive else 0.98), bends)
    x = np.geomspace(0.05, 20, 200) if positive else np.linspace(-10, 10, 201)
    (z, slope, turn), above, below = own(x), own(x + 1e-6), own(x - 1e-6)
    np.testing.assert_allclose(own(np.array([own.low, own.high]))[0], [own.low, own.high])
    np.testing.assert_allclose((above[0] - below[0]) / 2e-6, slope, rtol=1e-4)
    np.testing.assert_allclose(np.log(above[1] / below[1]) / 2e-6, turn, rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(own.inverse(z), x, rtol=1e-8, atol=1e-8)
    assert not positive or own.inverse(np.linspace(-30, 5, 50)).min() > 0


@pytest.mark.parametrize(("power", "true"), [(1.0, np.log), (0.5, np.sqrt), (0.0, np.abs)])
def test_a_power_gives_lampertis_transform(power, true):
    assert error_of(transform(True, power)(POINTS[:, 0])[0], true(POINTS[:, 0])) < 1e-5


def test_the_pulled_back_equation_is_itos():
    """Of z = log(x), with a constant drift."""
    field = drawn_model([own := transform(True, 1.0)]).inner.field
    field = field.replace(theta=np.eye(len(field.theta))[1])
    model, x = Conjugated.of(Additive.of(field, np.array([0.3])), [own]), np.array([2.5])
    scale = (own.high - own.low) / np.log(own.high / own.low)
    rate, variance = field.speed / scale, 0.3 / scale**2
    assert model.rates(0.0, x, x[:0]) == pytest.approx((rate + variance / 2) * x, rel=1e-4)
    assert model.diffusion(0.0, x, x[:0])[0] == pytest.approx(variance**0.5 * x, rel=1e-4)


def test_the_exported_and_the_stored_model_are_the_same(tmp_path):
    bends = np.random.default_rng(1).normal(0, 0.5, (2, 8))
    model = drawn_model([transform(True, 0.7, bends[0]), transform(False, 0.4, bends[1])])
    (tmp_path / "model.py").write_text(export(model, "python"))
    module, at = runpy.run_path(tmp_path / "model.py"), Points(POINTS[:, 0], POINTS, POINTS[:, :0])
    kernel = Kernel(Conjugated.restore(*model.describe()))
    np.testing.assert_allclose([module["rhs"](0, x) for x in POINTS], kernel.rates(at))
    factors = np.array([module["diffusion"](0, x) for x in POINTS])
    np.testing.assert_allclose(factors @ factors.transpose(0, 2, 1), kernel.process_covariance(at))
    assert export(model, "latex").count(r"\mathrm{d}W") == 2


@pytest.mark.parametrize("sensor", [1e-6, 0.2])
def test_the_filters_density_has_the_jacobian(sensor):
    """From x = 1, it adds up to 1 over the next value; with exact sensors, as a lognormal."""
    field = drawn_model([own := transform(True, 1.0)]).inner.field
    model = Conjugated.of(Additive.of(field.replace(theta=0 * field.theta), np.array([0.3])), [own])
    later = np.linspace(-1.995, 9.995, 1200) if sensor > 0.1 else np.linspace(0.005, 9.995, 1000)
    run = np.arange(2 * len(later)) // 2
    data = series(
        np.column_stack([1 + 0 * later, later]).ravel(), np.tile([0.0, 1], len(later)), run
    )
    start = filter_start(loose_start(data, "additive").with_model(model), 1, False)
    forecasts = OneStepForecasts(start.with_observation(sigma=np.array([sensor])))
    with numerics():
        found = np.exp(forecasts.log_densities.model[1::2, 0])
    assert found.sum() * 0.01 == pytest.approx(1, abs=1e-3)
    assert forecasts.values[1::2] == pytest.approx(1, abs=1e-3)
    if sensor < 0.1:
        size = 0.3**0.5 * np.log(own.high / own.low) / (own.high - own.low)
        np.testing.assert_allclose(found, stats.lognorm(size).pdf(later), atol=1e-4)


def test_geometric_brownian_motion_gets_a_logarithm():
    logs = np.random.default_rng(0).normal(0.005, 0.1, (20, 100)).cumsum(axis=1)
    fit = nc.fit(table := as_table(0.1, x=np.exp(logs)), **CONJUGATE)
    assert fit.verdict == "good" and error_of(fit.conjugates.x, np.log(table.x)) < 0.03
    later = fit.simulate({"x": 1}, [0, 2], paths=4000).query("t == 2").x
    assert np.log(later).std() == pytest.approx(0.1 * 20**0.5, rel=0.08)
    growth = [fit.model.rates(0.0, np.array([x]), np.zeros(0))[0] / x for x in (0.3, 10)]
    assert growth[0] == pytest.approx(growth[1], rel=0.15) and 0.04 < growth[0] < 0.16


def test_a_square_root_diffusion_stays_positive(tmp_path):
    table = square_root(0, size=1.2)
    fit = nc.fit(table, **CONJUGATE)
    assert error_of(fit.conjugates.x, np.sqrt(table.x)) < 0.05
    fit = reloaded(fit, tmp_path)
    paths = fit.simulate({"x": 0}, np.arange(9.0), paths=2000).query("t > 0")
    assert paths.x.min() > 0 and paths.query("t > 4").x.mean() == pytest.approx(1, abs=0.1)
    with pytest.raises(nc.NullclineError, match="never negative"):
        fit.simulate({"x": -1}, [0, 1])
    with pytest.raises(nc.NullclineError, match="never negative"):
        fit.density({"x": -1}, 1)


def test_an_additive_noise_is_left_as_it_is():
    fit = nc.fit(table := relaxing(10, 100, 0.2, 0.05), **CONJUGATE)
    np.testing.assert_allclose(fit.conjugates.x, table.x, atol=1e-9)


def test_a_noise_that_is_no_power_bends_the_transform():
    """x is the sine of a process with additive noise."""
    table = relaxing(20, 100, 0.1, 0)
    fit = nc.fit(table.assign(x=np.sin(1.3 * table.x.clip(-1.1, 1.1))), sensor="plain", **CONJUGATE)
    assert error_of(fit.conjugates.x, table.x) < 0.4 * error_of(np.sin(1.3 * table.x), table.x)


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("sparse", {}, "not a sparse model"),
        ("x' = a + s*dW", {}, "not typed equations"),
        ("auto", {"hidden": 1}, "Drop hidden"),
        ("auto", {"noise": "log"}, "no log noise"),
        ("auto", {"intervals": "profile"}, "intervals"),
        ("auto", {"method": nc.Conjugate(steps=5)}, "takes no steps"),
    ],
)
def test_bad_pairings_are_refused(model, options, words):
    with pytest.raises(nc.NullclineError, match=words):
        nc.fit(square_root(0), model, **CONJUGATE | options)
