"""A fitted field at any points. Only a network's needs JAX, which is imported late."""

from functools import singledispatch
from typing import Any

import numpy as np

from nullcline.models.field import SplineField
from nullcline.shapes import CovarianceFactor, Float, Sites

# Rows whose Jacobian is held at once.
_BAND_ROWS = 4096


@singledispatch
def values(model: Any, points: Sites) -> Float[np.ndarray, "sites fields"]:
    """Each field at each point."""
    from nullcline.backends.jax.field import Term

    return Term.of_fields(model).values(model, points[:, None])


@singledispatch
def residuals(model: Any, points: Sites) -> Float[np.ndarray, "sites equations"]:
    """Each equation's left side less its right."""
    from nullcline.backends.jax.field import Term

    return Term(model.system.equations).values(model, points[:, None])


@singledispatch
def variances(
    model: Any, points: Sites, factor: CovarianceFactor
) -> Float[np.ndarray, "sites fields"]:
    """Of the `values`, given a factor of the covariance of theta."""
    from nullcline.backends.jax.field import Term

    blocks = np.array_split(points[:, None], len(points) // _BAND_ROWS + 1)
    moves = (Term.of_fields(model).linearize(model, each).by_theta @ factor for each in blocks)
    return np.concatenate([np.sum(each**2, axis=2) for each in moves])


@values.register
def _spline_values(model: SplineField, points: Sites) -> Float[np.ndarray, "sites fields"]:
    low = model.middle - model.half
    inside = np.where(model.periodic, low + (points - low) % (2 * model.half), points)
    return model.spline.at(inside, (0,) * points.shape[1])


@residuals.register
def _spline_residuals(model: SplineField, points: Sites) -> Float[np.ndarray, "sites equations"]:
    system = model.system
    known: dict[str, Any] = dict(zip(system.coordinates, points.T, strict=True))
    for label, (_, field, orders) in system.derivatives(*system.equations).items():
        known[label] = model.spline.at(points, orders)[:, field]
    return np.column_stack(model.values_of(system.equations, known))


@variances.register
def _spline_variances(
    model: SplineField, points: Sites, factor: CovarianceFactor
) -> Float[np.ndarray, "sites fields"]:
    return np.tile(model.error**2, (len(points), 1))
