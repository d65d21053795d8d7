"""The tank with one fault planted in it, and its fit from the true values."""

from functools import cache

import numpy as np
from inference.tank import THETA, estimate_on, series
from pipeline.handmade import concerns_of

from nullcline.inference.hyperparameters import refine
from nullcline.inference.shooting import shooting_posterior
from nullcline.pipeline.solution import Solution

NOISE, SPACING, _SUBSTEPS = 0.01, 0.1, 10


def planted(
    offset=0.0,
    sensor_drift=0.0,
    k_drift=0.0,
    delay=0.0,
    cubic=0.0,
    lag=0.0,
    kicks=0.0,
    memory=0.0,
    k_scatter=0.0,
    offset_scatter=0.0,
    runs=1,
    rows=100,
    seed=0,
):
    """Data, by the midpoint rule. `memory` is the correlation of neighbouring errors."""
    rng, times, step = np.random.default_rng(seed), SPACING * np.arange(rows), SPACING / _SUBSTEPS
    k, a, b = THETA
    k = k + k_scatter * rng.normal(size=runs)
    u, w = 2 * np.sin(1.3 * times) + np.sin(3.1 * times), 2 * np.cos(0.7 * times)
    middles = step * (np.arange((rows - 1) * _SUBSTEPS) + 0.5)
    acting = np.interp(middles - delay, times, u)
    for at in range(1, len(acting) if lag else 0):
        acting[at] += np.exp(-step / lag) * (acting[at - 1] - acting[at])
    pushes = a * acting + b * np.interp(middles, times, w)
    states = [np.linspace(3, 1, runs)]
    for time, push in zip(middles, pushes, strict=True):
        x, decay = states[-1], k + k_drift * time
        half = x + step / 2 * (push - decay * x - cubic * x**3)
        x = x + step * (push - decay * half - cubic * half**3)
        states.append(x + kicks * np.sqrt(step) * rng.normal(size=runs))
    errors = rng.normal(0, NOISE, (rows, runs))
    for row in range(1, rows):
        errors[row] = memory * errors[row - 1] + np.sqrt(1 - memory**2) * errors[row]
    errors += offset + offset_scatter * rng.normal(size=runs) + sensor_drift * times[:, None]
    measured = (np.array(states[::_SUBSTEPS]) + errors).T.ravel()
    inputs = np.tile(np.column_stack([u, w]), (runs, 1))
    return series(measured, np.tile(times, runs), np.repeat(np.arange(runs), rows), inputs)


def posterior_of(data):
    start = estimate_on(data, sigma=NOISE, nodes=data.measured[:, 0])
    return shooting_posterior(refine(start, rounds=6, iterations=20, tolerance=1e-3, steady=0.01))


@cache
def solved(**fault):
    return Solution.by_shooting(posterior_of(planted(**fault)))


def concerns_with(**fault):
    return concerns_of(solved(**fault))
