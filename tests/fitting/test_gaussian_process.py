"""The model gp: its kernels, its evidence, its bands, and its stable form."""

import numpy as np
import pandas as pd
import pytest
import samples
from inference.tank import series
from samples import codes, sample

import nullcline as nc
from nullcline.backends.kernel import Kernel
from nullcline.backends.points import Points
from nullcline.families.gaussian_process.kernels import KernelEvidence, new_process, quadrature
from nullcline.inference.first_nodes import loose_start
from nullcline.inference.hyperparameters import refine
from nullcline.inference.shooting import Condensed, descend
from nullcline.models.gaussian_process import KERNELS, KernelField, StableKernelField

CORRELATIONS = {
    "squared exponential": lambda r: np.exp(-(r**2) / 2),
    "Matérn 5/2": lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
    "Matérn 3/2": lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
}


def fields_of(size, waves, kernel="Matérn 5/2"):
    names, lengths = tuple("xyz"[:size]), np.array([0.5, 2, 1])[:size]
    return {
        "states": names,
        "outputs": names,
        "inputs": (),
        "centre": np.zeros(size),
        "size": np.array([1.0, 30, 0.1])[:size],
        "speed": np.array([2.0, 5, 1])[:size],
        "kernel": kernel,
        "lengths": lengths,
        "amplitudes": np.ones(size),
        **quadrature(waves, 1.5 / lengths),
    }


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_waves_give_the_kernel_however_far_from_the_data(kernel, size):
    model = KernelField(np.zeros(0), **fields_of(size, 4000, kernel))
    offsets = np.random.default_rng(0).normal(size=(20, size)) * model.lengths
    first, second = (
        (model.features(100 + each) * model.deviations[0])[:, :8000]
        for each in (0 * offsets, offsets)
    )
    expected = CORRELATIONS[kernel](np.linalg.norm(offsets / model.lengths, axis=1))
    # Of differences, since the longest waves are left to the constant term.
    variogram = np.sum((first - second) ** 2, axis=1) / 2
    np.testing.assert_allclose(variogram, 1 - expected, atol=0.02)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_lyapunov_function_falls_for_any_weights(size):
    rng = np.random.default_rng(size)
    for scale in (0.1, 1, 10):
        model = StableKernelField(
            scale * rng.normal(size=size + 1 + size * (2 * 5 + size + 1)),
            **fields_of(size, 5),
            bowl=scale * rng.normal(size=size**2 + 6 * (size + 2) + 1),
            usual_decay=np.asarray(0.3),
        )
        model.theta[size] = rng.normal()
        z = rng.normal(size=(300, size)) * 10 ** rng.uniform(-3, 4, (300, 1))
        states = model.theta[:size] + np.vstack([z, np.zeros(size)]) * model.size
        rates = Kernel(model).rates(Points(np.zeros(301), states, np.zeros((301, 0))))
        heights, gradients = model.lyapunov(z)
        change = np.sum(gradients * rates[:-1] / model.size, axis=1)
        assert (heights > 0).all() and (change <= -model.decay * heights).all()
        assert not rates[-1].any()


def runs_of(field, low=-1, high=1):
    starts = np.linspace(low, high, 12)[:, None]
    return sample(field, starts, np.arange(12) * 0.1, "x", 0.002)


@pytest.fixture(scope="module")
def smooth():
    return nc.fit(runs_of(lambda _, x: -np.sin(3 * x) - x), "gp")


def test_the_evidence_tells_a_smooth_field_from_one_with_a_kink(smooth):
    kinked = nc.fit(runs_of(lambda _, x: 0.9 * np.abs(x - 0.5) - x - 1), "gp")
    assert smooth.model.kernel == "squared exponential" and "Matérn" in kinked.model.kernel
    length = (kinked.model.lengths * kinked.model.size)[0]
    assert f"{kinked.model.kernel} kernel, with lengths of {length:.3g} in x" in kinked.summary()


def test_a_variable_that_enters_linearly_gets_the_longer_length():
    table = sample(samples.pendulum, 2 * samples.SWING_STARTS, np.arange(15) * 0.2, "qp", 0.01)
    of_angle, of_momentum = nc.fit(table, "gp").model.lengths
    assert of_momentum > 3 * of_angle


def test_the_evidence_of_other_scales_is_that_of_a_fit_under_them():
    values = np.random.default_rng(0).normal(np.tanh(np.linspace(-2, 2, 40)), 0.01)
    first = refine(new_process(loose_start(series(values[:, None]), "additive")), rounds=3)
    other = first.model.replace(kernel="squared exponential", amplitudes=np.array([20.0]))
    evidence = KernelEvidence(first)
    predicted, actual = [], []
    for model in (first.model, other):
        choice = evidence.of(model)
        local = Condensed.at(descend(first.but(model=choice.model), 20)[0])
        predicted.append(choice.deviance)
        actual.append(local.reduced_cost + np.linalg.slogdet(local.curvature)[1])
    assert np.diff(actual) > 5 and np.diff(predicted) == pytest.approx(np.diff(actual), abs=0.2)


@pytest.mark.filterwarnings("ignore:outside-data")
def test_bands_widen_away_from_the_data_and_cover_there(smooth):
    starts, times = [[0.5], [1.3], [1.6], [5]], np.array([0, 0.01])
    true = sample(lambda _, x: -np.sin(3 * x) - x, starts, times, "x")
    found = smooth.predict(true.assign(x=true.x.where(true.t == 0)), bands=True)[true.t > 0]
    widths = (found.x_high - found.x_low).to_numpy()
    assert (np.diff(widths) > 0).all() and widths[-1] > 10 * widths[0]
    assert true.x[true.t > 0].between(found.x_low, found.x_high).all()


@pytest.mark.filterwarnings("ignore:outside-data")
def test_the_stable_form_comes_to_rest_from_far_away():
    def damped(_, x):
        return [x[1], -np.sin(x[0] - 3) - 0.6 * x[1]]

    starts = 0.6 * samples.SWING_STARTS + [3, 0]
    table = sample(damped, starts, np.arange(20) * 0.5, "qp", 0.005)
    fit = nc.fit(table, nc.GaussianProcess(stable=True))
    assert fit.verdict == "good"
    for start in np.random.default_rng(0).uniform(-100, 100, (5, 2)):
        path = fit.simulate(dict(zip("qp", start, strict=True)), np.arange(0, 150, 10.0))
        assert fit.energy(path).diff().max() < 1e-12
        np.testing.assert_allclose(path[["q", "p"]].iloc[-1], [3, 0], atol=0.01)


def test_the_stable_form_does_not_fit_two_attractors():
    starts = [[-2], [-0.3], [0.4], [1.8]]
    table = sample(lambda _, x: x - x**3, starts, np.arange(20) * 0.4, "x", 0.005)
    fit = nc.fit(table, nc.GaussianProcess(stable=True))
    assert fit.verdict == "poor" and "does-not-settle" in codes(fit)


@pytest.mark.parametrize(
    ("columns", "stable", "options", "message"),
    [
        ("xy", False, {"hidden": 1}, "gp model has no hidden states"),
        ("xy", False, {"stochastic": True}, "not a gp model"),
        ("xy", False, {"method": "multi-step"}, "not a gp model"),
        ("xy", True, {"inputs": ["y"]}, "takes no inputs"),
        ("abcdefg", False, {}, "at most 6"),
    ],
)
def test_bad_pairings_are_refused_by_name(columns, stable, options, message):
    values = np.random.default_rng(0).normal(size=(50, len(columns))).cumsum(axis=0)
    table = pd.DataFrame(values, columns=list(columns)).assign(t=np.arange(50))
    with pytest.raises(nc.NullclineError, match=message):
        nc.fit(table, nc.GaussianProcess(stable=stable), **options)


def test_clean_data_keep_a_length_that_the_waves_can_stand_for():
    fit = nc.fit(nc.generate("fitzhugh-nagumo"), "gp")
    assert fit.verdict == "good" and (fit.validation.rmse < 1e-3).all()
    assert fit.model.lengths.min() > 0.5
