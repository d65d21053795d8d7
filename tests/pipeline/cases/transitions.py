from types import SimpleNamespace

import numpy as np
from inference.tank import series
from pipeline.cases import case
from pipeline.handmade import densities
from scipy import signal

from nullcline.families.lamperti.candidates import transform_patterns
from nullcline.families.mixture.checks import Scores, forecast_concerns
from nullcline.pipeline.scores import LogDensities

MEMORY = "more than the present state", "correlated-residuals"
SHAPE = "among the quantiles", "miscalibrated"
OFF = "at some states or times", "miscalibrated"
NO_TRANSFORM = "no transform of each state", "wrong-diffusion"
ROWS = 10_000
STATES, WHITE = np.random.default_rng(0).normal(size=(2, ROWS, 2))
ONE, OTHER = WHITE.T


def _scores(first):
    values = np.column_stack([first / first.std(), OTHER])
    return Scores(("x", "y"), values, STATES, np.arange(ROWS), np.zeros(ROWS, dtype=int))


def _concerns(first):
    return forecast_concerns(_scores(ONE), _scores(first))


@case(*MEMORY, raised=0.13, spared=0.07)
def memory(echo):
    return _concerns(ONE + echo * np.roll(ONE, 3))


@case(*MEMORY, raised=0.13, spared=0.07)
def memory_of_another_state(echo):
    return _concerns(ONE + echo * np.roll(OTHER, 1))


@case(*MEMORY, raised=0.3, spared=0.1)
def noise_in_spells(size):
    spells = signal.lfilter([0.44], [1, -0.9], np.random.default_rng(1).normal(size=ROWS))
    return _concerns(ONE * np.exp(size * spells))


@case(*SHAPE, raised=0.2, spared=0.05)
def skew_that_turns_with_the_state(skew):
    return _concerns(ONE + skew * np.sign(STATES[:, 0]) * (ONE**2 - 1).clip(max=3))


@case(*SHAPE, raised=2.0, spared=0.7)
def two_modes_in_the_held_out_jumps_alone(distance):
    return forecast_concerns(_scores(ONE + distance * np.sign(STATES[:, 1])), _scores(ONE))


@case(*OFF, raised=0.14, spared=0.06)
def a_change_with_time(size):
    return _concerns(ONE + size * np.sign(np.arange(ROWS) - ROWS / 2))


def _patterns(first):
    errors, each = np.column_stack([first, OTHER]), densities(0.5, ROWS)
    both = LogDensities(*(np.column_stack([part, part]) for part in each))
    forecasts = SimpleNamespace(
        data=series(STATES),
        states_before=STATES,
        tested=np.ones((ROWS, 2), dtype=bool),
        innovations=errors,
        deviations=np.ones((ROWS, 2)),
        log_densities=both._replace(covered=np.abs(errors) < 1.96),
    )
    return transform_patterns(forecasts)


@case(*NO_TRANSFORM, raised=1, spared=0)
def noise_that_follows_another_state(state):
    return _patterns(ONE * np.sqrt(1 + 0.3 * STATES[:, state].clip(-3, 3)))


@case(*NO_TRANSFORM, raised=True, spared=False)
def correlation_that_follows_the_state(varies):
    return _patterns(0.8 * ONE + 0.6 * OTHER * (np.sign(STATES[:, 0]) if varies else 1))
