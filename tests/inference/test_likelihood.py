import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from nullcline.models.likelihood import LIKELIHOODS, LogNormal, Normal
from nullcline.models.observation import ObservationModel

# The distribution of a measurement of a known value.
REFERENCES = {
    "auto": stats.norm,
    "additive": stats.norm,
    "shared": stats.norm,
    "log": lambda value, sigma: stats.lognorm(sigma, scale=value),
}
VALUES, MEASURED = np.array([0.3, 1.0, 2.5, 40.0]), np.array([0.5, 0.4, 2.5, 42.0])
SIGMA = np.full(4, 0.5)
MIXED = ObservationModel((Normal(), LogNormal()), np.array([0.2, 0.5]), np.ones(2), np.zeros(2))

each_likelihood = pytest.mark.parametrize("name", LIKELIHOODS)


@each_likelihood
def test_the_log_density_of_a_known_value_is_scipys(name):
    found = LIKELIHOODS[name].log_density(MEASURED, VALUES, 0.0, SIGMA)
    assert_allclose(found, REFERENCES[name](VALUES, SIGMA).logpdf(MEASURED))


def with_moments(name, mean, deviation):
    """The distribution of the likelihood's own kind that has them."""
    if name != "log":
        return stats.norm(mean, deviation)
    factor = 1 + (deviation / mean) ** 2
    return stats.lognorm(np.sqrt(np.log(factor)), scale=mean / np.sqrt(factor))


@each_likelihood
def test_a_perfect_sensor_leaves_the_density_of_the_value(name):
    found = LIKELIHOODS[name].log_density(MEASURED, VALUES, 0.09, np.zeros(4))
    assert_allclose(found, with_moments(name, VALUES, 0.3).logpdf(MEASURED))


@each_likelihood
@pytest.mark.parametrize("sigma", [0.03, 0.1, 0.5])
def test_the_update_is_that_of_bayes_rule(name, sigma):
    values, measured = np.linspace(0.1, 5, 4001)[:, None], np.array([1.7, 2.0, 2.4])
    prior, mean = with_moments(name, 2, 0.3), np.full(3, 2.0)
    joint = prior.pdf(values) * REFERENCES[name](values, sigma).pdf(measured)
    total, first, second = (
        integrate.trapezoid(joint * values**n, values, axis=0) for n in range(3)
    )
    found = LIKELIHOODS[name].innovation(measured, mean, 0.09, sigma**2)
    assert_allclose(LIKELIHOODS[name].log_density(measured, mean, 0.09, sigma), np.log(total), 1e-6)
    assert_allclose(mean + 0.09 * found.shift, first / total, 1e-6)
    assert_allclose(0.09 - 0.09**2 * found.shrinkage, second / total - (first / total) ** 2, 1e-5)


@each_likelihood
def test_residuals_are_normal_scores(name):
    found, _ = LIKELIHOODS[name].residuals(VALUES, MEASURED, SIGMA)
    assert_allclose(stats.norm.sf(found), REFERENCES[name](VALUES, SIGMA).cdf(MEASURED))


@each_likelihood
@pytest.mark.parametrize("values", [VALUES, np.array([-3.0, 0.0, 0.003, 0.005])])
def test_the_slopes_of_residuals_are_their_derivatives_even_below_zero(name, values):
    at, up, down = (
        LIKELIHOODS[name].residuals(values + step, MEASURED, SIGMA) for step in (0, 1e-7, -1e-7)
    )
    assert np.isfinite(at).all()
    assert_allclose(at[1], (up[0] - down[0]) / 2e-7, rtol=1e-5)


@each_likelihood
@pytest.mark.parametrize("share", [0.025, 0.5, 0.975])
def test_quantiles_are_scipys(name, share):
    found = LIKELIHOODS[name].quantile(VALUES, 0.0, SIGMA, stats.norm.ppf(share))
    assert_allclose(found, REFERENCES[name](VALUES, SIGMA).ppf(share))


@each_likelihood
def test_a_band_allows_for_the_variance_of_the_value(name):
    rng, mean = np.random.default_rng(0), np.array([2.0])
    measured = REFERENCES[name](rng.normal(2, 0.2, 40_000), 0.1).rvs(random_state=rng)
    low, high = (LIKELIHOODS[name].quantile(mean, 0.04, 0.1, each) for each in (-1.96, 1.96))
    assert np.mean((low < measured) & (measured < high)) == pytest.approx(0.95, abs=0.005)


@each_likelihood
def test_draws_have_the_distribution(name):
    observation = ObservationModel((LIKELIHOODS[name],), np.array([0.5]), np.ones(1), np.zeros(1))
    drawn = observation.draw(np.full((5000, 1), 2.0), np.random.default_rng(0))
    assert stats.kstest(drawn[:, 0], REFERENCES[name](2.0, 0.5).cdf).pvalue > 0.01


@each_likelihood
def test_only_what_has_no_density_is_refused(name):
    measured = np.array([2.0, 0.0, -1.0, np.nan])
    impossible = REFERENCES[name](1.0, 1.0).pdf(measured) == 0
    assert LIKELIHOODS[name].refuses(measured).tolist() == impossible.tolist()


def test_each_column_has_residuals_of_its_own_likelihood():
    values, measured = np.column_stack([-VALUES, VALUES]), np.column_stack([-MEASURED, MEASURED])
    errors, slopes = MIXED.residuals(values, measured, np.tile(MIXED.sigma, (4, 1)))
    assert_allclose(errors.T, [(MEASURED - VALUES) / 0.2, np.log(VALUES / MEASURED) / 0.5])
    assert_allclose(slopes.T, [np.full(4, 1 / 0.2), 1 / (0.5 * VALUES)])


def test_each_column_has_quantiles_and_draws_of_its_own_likelihood():
    values = np.tile([-1.0, 2.0], (5000, 1))
    references = stats.norm(-1, 0.2), stats.lognorm(0.5, scale=2)
    upper = MIXED.quantile(values, np.zeros_like(values), stats.norm.ppf(0.975))
    drawn = MIXED.draw(values, np.random.default_rng(0))
    for column, reference in enumerate(references):
        assert_allclose(upper[:, column], reference.ppf(0.975))
        assert stats.kstest(drawn[:, column], reference.cdf).pvalue > 0.01
    assert_allclose(MIXED.deviation(values)[0], [0.2, 1.0])
    assert not MIXED.additive


@pytest.mark.parametrize(
    ("name", "scales", "additive", "pooled"),
    [("additive", [1, 20], True, False), ("shared", [1, 20], True, True), ("log", 1, False, False)],
)
def test_a_first_guess_measures_sigma_against_the_scale(name, scales, additive, pooled):
    guess = ObservationModel.first_guess(np.array([[1, 10], [np.nan, 50], [3, 20]]), name)
    assert_allclose(guess.scales, scales)
    assert guess.relative[0] == pytest.approx(guess.relative[1])
    assert (guess.additive, guess.pooled) == (additive, pooled)


def test_noise_that_grows_is_constant_near_zero_and_proportional_far_from_it():
    observation = ObservationModel((Normal(),), np.array([0.1]), np.array([2.0]), np.array([3.0]))
    assert_allclose(observation.sigma_at(np.array([[0], [-2e4]]))[:, 0], [0.1, 3e3])
