"""Intervals for a population's parameters, which may rest on few subjects."""

import numpy as np
from scipy import special

from nullcline.families.typed.population.starts import correlation_parameters
from nullcline.inference.mixed.marginal import Laplace, Mixed
from nullcline.inference.mixed.subjects import stacked
from nullcline.inference.objective import Posterior
from nullcline.language.groups import spread_power
from nullcline.language.system import System
from nullcline.models.parameters import Interval
from nullcline.shapes import CovarianceFactor, Float, Theta


def intervals(
    system: System, posterior: Posterior[Laplace], reported: Mixed, lost: list[int]
) -> tuple[tuple[Interval, ...], CovarianceFactor]:
    """Those of the named parameters, and the factor of theta's covariance. The posterior is taken
    just inside any bound on which the `reported` fit lies."""
    point, subjects = posterior.local.point, posterior.freedom + 1
    theta, parameters = point.model.theta, point.parameters
    factor = posterior.covariance_factor[: len(theta)]
    errors, between = np.linalg.norm(factor, axis=1), _shares_between(posterior)
    # The most likely spreads are too small, by the freedom that the centres took.
    factor = factor * np.sqrt(1 + between / posterior.freedom)[:, None]
    within = max(posterior.local.observations - posterior.local.leverages.sum() - len(theta), 1)
    freedom = 1 / (between**2 / posterior.freedom + (1 - between) ** 2 / within)
    widths = special.stdtrit(freedom, 0.975) * np.linalg.norm(factor, axis=1)
    widths[lost] = np.inf
    signs, low = np.array([[-1.0], [1.0]]), parameters.low[: len(theta)]
    ends = theta + signs * widths
    is_relative = (low >= 0) & (reported.model.theta > low)
    ends = np.where(is_relative, theta * np.exp(signs * widths / theta), ends)
    for at in correlation_parameters(system):
        if reported.model.theta[at] == theta[at]:
            ends[:, at] = np.tanh(
                np.arctanh(theta[at]) + signs[:, 0] * widths[at] / (1 - theta[at] ** 2)
            )
    for name, power in (spread_power(each) for each in system.drawn):
        if name in system.parameters and (at := system.parameters.index(name)) not in lost:
            variance = theta[at] ** power
            error = power * variance * errors[at] / theta[at]
            ends[:, at] = _of_variance(variance, error, subjects) ** (1 / power)
            # Near zero the curvature vanishes, and with it the meaning of a standard error.
            factor[at] *= min(np.ptp(ends[:, at]) / widths[at], 1)
    ends = ends.clip(low, parameters.high[: len(theta)])
    values = reported.model.theta
    least, most = np.fmin(ends[0], values), np.fmax(ends[1], values)
    rows = zip(parameters.names, values, least, most, strict=False)
    return tuple(Interval(name, *map(float, own)) for name, *own in rows), np.nan_to_num(factor)


def _shares_between(posterior: Posterior[Laplace]) -> Theta:
    """Of each parameter's variance, the share that the differences between subjects give."""
    count, covariance = (
        len(posterior.local.point.model.theta),
        posterior.factor @ posterior.factor.T,
    )
    shifts = stacked(posterior.local.left[1]) @ covariance
    return np.nan_to_num(np.sum(shifts**2, axis=0) / covariance.diagonal())[:count].clip(0, 1)


def _of_variance(variance: float, error: float, subjects: float) -> Float[np.ndarray, " 2"]:
    """What is seen is the variance of the subjects' estimates: their own, and that of their
    errors. That sum is χ², and its size follows from the standard error."""
    total = max(error * np.sqrt(subjects / 2), variance)
    count = 2 * (total / error) ** 2
    quantiles = special.chdtri(count * (1 - 1 / subjects), np.array([0.025, 0.975]))
    return np.asarray(np.maximum(variance + total * (count / quantiles - 1), 0))
