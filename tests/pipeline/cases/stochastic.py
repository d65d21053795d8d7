from types import SimpleNamespace

import numpy as np
from inference.tank import series
from pipeline.cases import case
from pipeline.handmade import concerns_of, densities, held_out, stochastic
from scipy import signal

from nullcline.pipeline.checks.innovations import innovation_patterns
from nullcline.pipeline.scores import LogDensities

NO_GAIN = "no more likely under the model", "no-better-than-baseline", "poor"
OFF = "of the held-out values", "miscalibrated"
ROWS = 20_000
STATES, WHITE = np.random.default_rng(0).normal(size=(2, ROWS))


def _concerns(held=None, **fields):
    return concerns_of(stochastic(**fields), held_out(log_densities=held or densities()))


@case(*NO_GAIN, raised=-0.21, spared=-0.19)
def loss_of_two_standard_errors(gain):
    return _concerns(densities(gain, count=100, scatter=1.0))


@case(*NO_GAIN, raised=15.0, spared=15.2)
def likelihood_ratio(statistic):
    # The 1% point of χ² with five degrees of freedom is 15.09.
    return _concerns(log_densities=densities(statistic / 2000), determined=5)


@case(*NO_GAIN, raised=0.6, spared=0.4)
def independent_draws_as_the_better_baseline(level):
    return _concerns(densities()._replace(independent=np.full(1000, level)))


@case(*NO_GAIN, raised=np.nan, spared=0.5)
def undefined_likelihood(gain):
    return _concerns(log_densities=densities(gain))


@case("had not converged", "not-converged", "poor", raised=False, spared=True)
def convergence(converged):
    return _concerns(converged=converged)


@case("too few measurements to test a random", raised=19, spared=20)
def held_out_values(count):
    return _concerns(densities(count=count))


@case("On held-out data the model is no better", raised=-0.01, spared=0.01)
def held_out_gain(gain):
    return _concerns(densities(gain, scatter=1.0))


@case(*OFF, raised=0.915, spared=0.925)
def narrow_bands(covered):
    return _concerns(densities(covered=covered))


@case(*OFF, raised=0.985, spared=0.975)
def wide_bands(covered):
    return _concerns(densities(covered=covered))


@case(*OFF, raised=0.88, spared=0.89)
def bands_on_few_values(covered):
    return _concerns(densities(count=100, covered=covered))


@case(*OFF, raised=0.95, spared=1.0)
def bands_on_data_with_no_noise(own):
    return _concerns(densities(covered=1.0), log_densities=densities(covered=own))


def _patterns(errors, gain=0.5, deviation=1.0):
    """Of one-step forecasts with these standardised innovations."""
    count = len(errors)
    each = densities(gain, count)._replace(covered=np.abs(errors) < 1.96)
    forecasts = SimpleNamespace(
        data=series(STATES[:count]),
        states_before=STATES[:count, None],
        tested=np.ones((count, 1), dtype=bool),
        innovations=errors[:, None],
        deviations=np.full((count, 1), deviation),
        log_densities=LogDensities(*(part[:, None] for part in each)),
    )
    return innovation_patterns(forecasts)


@case("the drift lacks", "wrong-drift", raised=0.12, spared=0.08)
def errors_that_follow_the_state(share):
    return _patterns(WHITE + share * STATES)


@case("the drift lacks", "wrong-drift", raised=0.02, spared=0.08)
def errors_against_what_the_drift_explains(gain):
    return _patterns(WHITE + 0.08 * STATES, gain)


@case("the drift lacks", "wrong-drift", raised=ROWS, spared=200)
def dependence_within_chance(count):
    return _patterns((WHITE + 0.15 * STATES)[:count])


@case("the drift lacks", "wrong-drift", raised=0.01, spared=0.001)
def errors_too_small_to_matter(deviation):
    return _patterns(WHITE + STATES, deviation=deviation)


@case("size of the errors in x", "wrong-diffusion", raised=0.25, spared=0.15)
def variance_that_follows_the_state(share):
    return _patterns(WHITE * np.sqrt(1 + share * STATES.clip(-3, 3)))


@case("from those before it", "correlated-residuals", raised=0.12, spared=0.08)
def memory(correlation):
    return _patterns(signal.lfilter([1], [1, -correlation], WHITE))


@case("from those before it", "correlated-residuals", raised=20, spared=21)
def memory_at_a_longer_lag(lag):
    return _patterns(WHITE + 0.2 * np.roll(WHITE, lag))


def _with_wild(wild, count):
    return np.where(np.arange(count) < wild, 4.6, WHITE[:count].clip(-4.4, 4.4))


@case("over 4.5 standard deviations", "miscalibrated", raised=3, spared=2)
def wild_values(wild):
    return _patterns(_with_wild(wild, 500))


@case("over 4.5 standard deviations", "miscalibrated", raised=41, spared=40)
def share_of_wild_values(wild):
    return _patterns(_with_wild(wild, ROWS))


@case("of the values of x", "miscalibrated", raised=0.8, spared=0.9)
def innovations_that_are_too_small(size):
    return _patterns(size * WHITE)
