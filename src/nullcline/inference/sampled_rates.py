"""A model's rates at a few of its nodes."""

from typing import TypeAlias

import numpy as np

from nullcline.backends.kernel import Kernel
from nullcline.backends.points import Points
from nullcline.inference.estimate import Estimate
from nullcline.models.base import Model
from nullcline.shapes import Float, PointStates

# Enough to tell a few dozen functions apart.
_POINTS = 32
# Of a finite difference, relative to the parameter.
_NUDGE = 1e-6

RateSlopes: TypeAlias = Float[np.ndarray, "points states named"]


def some_points(estimate: Estimate) -> Points:
    """Nodes that are spread over the record."""
    return estimate.points.take(np.linspace(0, len(estimate.data) - 1, _POINTS).astype(int))


def rates_at(model: Model, points: Points) -> PointStates:
    """The vector field; of a map, the change over its interval. Zero where it is undefined."""
    if model.interval:
        found = np.array([model.advance(x, u, u) - x for _, x, u in zip(*points, strict=True)])
    else:
        found = Kernel(model).rates(points)
    return np.nan_to_num(found, posinf=0, neginf=0)


def rate_slopes(estimate: Estimate, points: Points) -> RateSlopes:
    """The direction in which each named parameter moves the rates, in units of the states' scales.
    Each has a length of 1, or 0."""
    model, theta = estimate.model, estimate.model.theta
    rates, slopes = rates_at(model, points), []
    for index in range(len(model.parameter_names)):
        nudged = theta.copy()
        nudged[index] += _NUDGE * (abs(theta[index]) or 1.0)
        slopes.append((rates_at(model.replace(theta=nudged), points) - rates) / estimate.scales)
    columns = np.reshape(slopes, (len(slopes), rates.size)).T
    lengths = np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    return (columns / lengths).reshape(*rates.shape, len(slopes))
