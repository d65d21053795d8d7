"""Coefficients and their covariance, allowing for the correlation of the modes' errors."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from nullcline.inference.optimize.subsets import triangle
from nullcline.inference.weak_form.columns import NoiseMap, WeakForm
from nullcline.inference.weak_form.fitting import WeakFit
from nullcline.shapes import Coefficients, Complex, CovarianceFactor

# Each column gives one coefficient's change from the residuals.
Weights: TypeAlias = Complex[np.ndarray, "modes terms"]

# Steps of conjugate gradients, which have then made most of their gain; and the values that all of
# an equation's steps may pass through, about a third of a second's worth.
_STEPS, _MOST_WORK = 8, 3e7
# Values over which a covariance is summed. More would change it by under 1%.
_MOST_SUMMED = 300_000


def final_estimate(fits: Sequence[WeakFit]) -> tuple[Coefficients, CovarianceFactor]:
    """Of all these equations together. The covariance is from what each noisy value adds to each
    coefficient, and from the allowance for systematic errors."""
    values, rows, allowed = [np.zeros(0)], [], [np.zeros(0)]
    for fit in (each for each in fits if each.terms):
        columns = fit.form.columns(fit.terms)
        residuals = fit.form.columns([fit.target])[:, 0] - columns @ fit.coefficients
        plain = columns / fit.variances[:, None] @ fit.inverse
        # What was taken off for the noise in the columns. It is known for plain weights alone.
        bias = _dot(plain, residuals[:, None])
        is_clear = not fit.systematic and np.all(bias**2 < np.diag(fit.inverse))
        weights = None
        if is_clear:
            noise = _noise_map(fit.form.coarse, fit)
            weights = generalised_weights(noise, columns, fit.variances, fit.inverse)
        weights = plain if weights is None else weights
        values.append(fit.coefficients + _dot(weights, residuals[:, None]) - bias)
        rows += influences(_noise_map(fit.form, fit), weights, fit.misfit)
        allowed.append(fit.systematic * fit.coefficients)
    factor = triangle(np.column_stack(rows)).T if rows else np.zeros((0, 0))
    return np.concatenate(values), np.hstack([factor, np.diag(np.concatenate(allowed))])


def _noise_map(form: WeakForm, fit: WeakFit) -> NoiseMap:
    return form.noise_map((*fit.terms, fit.target), np.r_[fit.coefficients, -1])


def generalised_weights(
    noise: NoiseMap, columns: Weights, variances: np.ndarray, inverse: np.ndarray
) -> Weights | None:
    """Those of generalised least squares, by conjugate gradients; None if they cost too much.
    Any weights give a sound estimate, so they need not converge. `inverse` is that of the plain
    normal equations."""
    work = np.prod(noise.shape[1:]) * sum(map(len, noise.multipliers)) * len(inverse)
    if (steps := min(int(_MOST_WORK / work), _STEPS)) < 3:
        return None
    left = columns @ inverse
    found, direction = 0 * left, left / variances[:, None]
    size = _dot(left, direction)
    for _ in range(steps):
        moved = np.column_stack([noise.forward(noise.adjoint(each)) for each in direction.T])
        length = size / _dot(direction, moved)
        found, left = found + length * direction, left - length * moved
        scaled = left / variances[:, None]
        before, size = size, _dot(left, scaled)
        direction = scaled + size / before * direction
    return found @ np.linalg.inv((columns.conj().T @ found).real)


def influences(noise: NoiseMap, weights: Weights, misfit: float) -> list[np.ndarray]:
    """For each coefficient, what a standard error in each value, or in a sample, adds to it."""
    size = math.prod(noise.shape)
    chosen = np.random.default_rng(0).integers(size, size=_MOST_SUMMED)
    summed = chosen if size > _MOST_SUMMED else np.arange(size)
    widening = np.sqrt(size / len(summed) * max(misfit, 1))
    return [widening * noise.adjoint(each).ravel()[summed] for each in weights.T]


def _dot(first: Weights, second: Weights) -> Coefficients:
    return np.sum((first.conj() * second).real, axis=0)
