"""How well a fitted field obeys its equations, and how well it is determined."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from nullcline.backends.jax.field import BATCH, Term
from nullcline.data.dataset import Data
from nullcline.families.fields.constraints import MEASURED, Constraint, measured_sites, uniform
from nullcline.families.fields.weak_fit import lost_coefficients
from nullcline.inference.objective import Posterior
from nullcline.models.field import FieldNetwork
from nullcline.pipeline.scores import root_mean_square
from nullcline.shapes import Bool, CovarianceFactor, Float, PerColumn, PerRow, Sites

# Directions of the weights' uncertainty that a model file keeps; the rest hardly move the field.
_DIRECTIONS_KEPT = 64
# Whose errors are compared with a measurement's own: about those beside it on a grid.
_NEIGHBOURS = 4


@dataclass(frozen=True)
class FreshResiduals:
    """A constraint at sites that were not trained on, as shares of the fields' sizes."""

    size: float
    # The effect of a unit of each coefficient, scaled so that lengths are root mean squares.
    effects: Float[np.ndarray, "residuals coefficients"]

    @classmethod
    def of(
        cls, model: FieldNetwork, constraint: Constraint, count: int, rng: np.random.Generator
    ) -> Self:
        """At that many even sites."""
        sites = uniform(model, count, rng)
        scales = constraint.usual_sensitivity(model, sites)
        values = constraint.residuals(model, sites) / scales
        effects = np.zeros((values.size, len(model.parameter_names)))
        for index, value in enumerate(model.theta[: effects.shape[1]]):
            # Differences, because the whole Jacobian at this many sites would be large.
            step = 1e-4 * (abs(value) or 1.0) * np.eye(1, len(model.theta), index)[0]
            up, down = (
                constraint.residuals(model.replace(theta=model.theta + each), sites)
                for each in (step, -step)
            )
            effects[:, index] = ((up - down) / scales).ravel() / (2 * step[index])
        return cls(root_mean_square(values), np.nan_to_num(effects) / np.sqrt(values.size))

    @cached_property
    def lost(self) -> Bool[np.ndarray, " coefficients"]:
        """Those that can change together, or alone, and leave the equations as they are."""
        return lost_coefficients(self.effects)


@dataclass(frozen=True)
class FieldErrors:
    """What the posterior of a field says of its noise and its uncertainty."""

    noise: PerColumn
    # Of each column's errors with those nearest to them.
    correlation: PerColumn
    # In the directions that matter to a prediction.
    covariance_factor: CovarianceFactor
    # Each field's standard deviation over the box, as a share of its size.
    deviation: Float[np.ndarray, " fields"]

    @classmethod
    def of(cls, posterior: Posterior, data: Data, rng: np.random.Generator) -> Self:
        """To first order, after a fit to these data."""
        model, freedom = posterior.local.point, posterior.freedom
        noise, correlation = np.zeros((2, data.measured.shape[1]))
        if len(data):
            errors = MEASURED.residuals(model, measured_sites(data))
            variances = np.sum(errors**2, axis=0) / data.seen.sum(axis=0)
            noise = np.sqrt(variances * data.seen.sum() / freedom)
            points, columns = data.inputs / model.half, zip(errors.T, data.seen.T, strict=True)
            correlation = np.array(
                [neighbour_correlation(points[seen], own[seen]) for own, seen in columns]
            )
        # Errors that follow a pattern are fewer than they seem.
        alike = correlation.max(initial=0)
        to_one = min(((1 + alike) / (1 - alike)) ** len(model.middle), max(freedom / 10, 1))
        factor, probes = posterior.covariance_factor, uniform(model, 2 * BATCH, rng)[:, None]
        moves = (
            Term.of_fields(model).linearize(model, probes).by_theta @ factor / model.size[:, None]
        )
        # Orthonormal directions: all that move a coefficient, and those that move the field most.
        strongest = np.linalg.svd(np.nan_to_num(moves).reshape(-1, len(factor)), False)[2]
        kept = np.vstack([factor[: len(model.parameter_names)], strongest[:_DIRECTIONS_KEPT]])
        factor = np.sqrt(to_one) * factor @ np.linalg.qr(kept.T)[0]
        return cls(noise, correlation, factor, np.sqrt(np.mean(np.sum(moves**2, axis=2), axis=0)))


def neighbour_correlation(points: Sites, errors: PerRow) -> float:
    """Of each error with those nearest to it; zero unless it is clearly more."""
    near = KDTree(points).query(points, _NEIGHBOURS + 1)[1]
    others = np.where(near == np.arange(len(near))[:, None], 0, errors[near])
    found = errors @ others.sum(axis=1) / _NEIGHBOURS / (errors @ errors + 1e-300)
    return float(min(found, 0.99)) if found > 2.5 / np.sqrt(len(errors)) else 0.0
