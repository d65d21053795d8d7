"""The coordinates of which some points are the smoothest function (a GP-LVM).

The function is a Gaussian process, which is integrated out. The unit of the coordinates is its
length scale.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, optimize

from nullcline.families.latent.manifold import Coordinates, Points
from nullcline.models.radial import closeness
from nullcline.shapes import Float
from nullcline.time_limit import out_of_time

# A fold or a twist cannot be undone in the surface's own dimensions. So the search has spare ones,
# which a growing penalty squeezes out: their number and the penalty, at each stage.
_STAGES = (3, 0.3), (3, 1.0), (2, 3.0), (1, 10.0), (0, 0.0)
# The logarithm of the noise's variance over the signal's: at first, and its limits. Below these,
# rounding spoils the Cholesky factor.
_FIRST_RIDGE, _LOG_RIDGES = -6.0, (-13.0, 3.0)
# Units of the unknowns in which L-BFGS finds them about equally stiff: a move of one point, a
# smooth warp of them all, and the ridge.
_POINT_UNIT, _WARP_UNIT, _RIDGE_UNIT = 0.01, 0.6, 0.1


@dataclass(frozen=True, eq=False)
class Embedding:
    """Coordinates for some points, which are centred."""

    points: Points
    latents: Coordinates
    log_ridge: float = _FIRST_RIDGE
    # Minus the logarithm of the marginal likelihood.
    cost: float = np.inf

    @classmethod
    def of(cls, points: Points, start: Coordinates, count: int, iterations: int) -> Self:
        """In `count` dimensions, from the leading ones of the start, by that many steps a stage."""
        found = cls(points, 0.7 * start / start[:, 0].std())
        for spare, penalty in _STAGES:
            latents = found.latents - found.latents.mean(axis=0)
            latents = latents @ linalg.svd(latents, full_matrices=False)[2][: count + spare].T
            penalties = np.where(np.arange(latents.shape[1]) < count, 0, penalty)
            found = cls(points, latents, found.log_ridge).improved(iterations, penalties)
        return found

    def improved(
        self, iterations: int, penalties: Float[np.ndarray, " latents"] | float = 0
    ) -> Self:
        """After that many steps of L-BFGS."""
        values, vectors = linalg.eigh(closeness(self.latents, self.latents) ** 2)
        units = _POINT_UNIT + _WARP_UNIT * np.sqrt(np.maximum(values, 0) / values[-1])
        moves = vectors * units

        def at(x: np.ndarray) -> tuple[Coordinates, float]:
            log_ridge = np.clip(self.log_ridge + _RIDGE_UNIT * x[-1], *_LOG_RIDGES)
            return self.latents + moves @ x[:-1].reshape(self.latents.shape), log_ridge

        def cost(x: np.ndarray) -> tuple[float, np.ndarray]:
            latents, log_ridge = at(x)
            value, by_latents, by_ridge = marginal_cost(self.points, latents, log_ridge)
            pull = self.points.shape[1] * penalties * latents
            by_ridge = 0 if log_ridge in _LOG_RIDGES else _RIDGE_UNIT * by_ridge
            gradient = np.append(moves.T @ (by_latents + pull), by_ridge)
            return value + np.sum(pull * latents) / 2, gradient

        def stop(_: object) -> None:
            if out_of_time():
                raise StopIteration

        options = {"maxiter": iterations, "maxfun": 2 * iterations}
        start = np.zeros(self.latents.size + 1)
        found = optimize.minimize(
            cost, start, jac=True, method="L-BFGS-B", callback=stop, options=options
        )
        return type(self)(self.points, *at(found.x), found.fun)

    def error(self, components: int) -> float:
        """The variance of the error in a leading component, allowing for all that was fitted."""
        inverse = _inverted(closeness(self.latents, self.latents), self.log_ridge)[0]
        freedom = np.trace(inverse) * (components - self.latents.shape[1])
        squares = np.exp(self.log_ridge) * np.sum((inverse @ self.points[:, :components]) ** 2)
        return float(squares / freedom) if freedom > 0 else 0.0


def marginal_cost(
    points: Points, latents: Coordinates, log_ridge: float
) -> tuple[float, Coordinates, float]:
    """Minus the logarithm of the marginal likelihood, with the signal's variance at its best; and
    its derivatives by the latents and by the logarithm of the ridge."""
    near, columns = closeness(latents, latents), points.shape[1]
    inverse, log_determinant = _inverted(near, log_ridge)
    weights = inverse @ points
    variance = np.mean(weights * points)
    by_kernel = columns * inverse - weights @ weights.T / variance
    forces = by_kernel * near * near * near
    return (
        (columns * log_determinant + points.size * np.log(variance)) / 2,
        forces @ latents - forces.sum(axis=1)[:, None] * latents,
        np.trace(by_kernel) * np.exp(log_ridge) / 2,
    )


def _inverted(near: np.ndarray, log_ridge: float) -> tuple[np.ndarray, float]:
    """The inverse of the points' covariance, and the logarithm of its determinant."""
    covariance = near**2 + 1
    covariance[np.diag_indices_from(near)] += np.exp(log_ridge)
    factor = linalg.cholesky(covariance, check_finite=False)
    upper = linalg.lapack.dpotri(factor)[0]
    return upper + np.triu(upper, 1).T, 2 * np.log(factor.diagonal()).sum()
