"""Nonlinear factor analysis: the coordinates of which the points are the smoothest function.

The function is a sum of tanh features with normal weights, which are integrated out.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg, optimize

from nullcline.families.latent.manifold import Coordinates, Points
from nullcline.shapes import Float
from nullcline.time_limit import out_of_time

# Slopes of the features, over the standard deviation of the widest coordinate: from nearly linear
# to a step that is a tenth of the range wide.
_SLOPES = 0.2, 2.5
# The logarithm of the ridge. Below the first, rounding spoils the Cholesky factor.
_LOG_RIDGES = -16.0, 8.0

Layer = Float[np.ndarray, "after before+1"]


def random_layer(latents: Coordinates, width: int, rng: np.random.Generator) -> Layer:
    """Features that each turn near one of the points. The last column is the bias."""
    directions = rng.normal(size=(width, latents.shape[1]))
    slopes = np.geomspace(*_SLOPES, width) / np.linalg.norm(directions, axis=1)
    weights = directions * slopes[:, None]
    centres = rng.choice(latents, width) + 0.7 * rng.normal(size=weights.shape)
    return np.column_stack([weights, -np.sum(weights * centres, axis=1)])


def features(layer: Layer, latents: Coordinates) -> Float[np.ndarray, "rows width"]:
    """The activations at each point."""
    return np.tanh(latents @ layer[:, :-1].T + layer[:, -1])


def ridge_layer(design: Float[np.ndarray, "rows width"], targets: Points) -> tuple[Layer, float]:
    """The linear layer from features to targets, with the ridge that generalised cross-validation
    prefers; and its estimate of the mean square error of a new row."""
    centre, mean = design.mean(axis=0), targets.mean(axis=0)
    design, targets = design - centre, targets - mean
    values, vectors = linalg.eigh(design.T @ design)
    values, moments = np.maximum(values, 0), vectors.T @ (design.T @ targets)
    ridges = np.exp(np.linspace(*_LOG_RIDGES, 25))[:, None]
    explained = (values + 2 * ridges) / (values + ridges) ** 2 @ np.sum(moments**2, axis=1)
    # Counting each degree of freedom 1.4 times is the usual guard against too little smoothing.
    left = np.maximum(1 - 1.4 * np.sum(values / (values + ridges), axis=1) / len(design), 1e-6)
    total = np.sum(targets**2)
    errors = np.maximum(total - explained, 1e-10 * total) / len(design) / left**2
    weights = (vectors @ (moments / (values + ridges[errors.argmin()])[:, None])).T
    return np.column_stack([weights, mean - weights @ centre]), float(errors.min())


@dataclass(frozen=True, eq=False)
class Factors:
    """Coordinates for some points, which are centred."""

    points: Points
    latents: Coordinates
    layer: Layer
    # The variance that a component's error is taken to have at least.
    floor: float
    log_ridge: float = -2.0
    # Minus the logarithm of the marginal likelihood, for each cell.
    cost: float = np.inf
    # Whether the features are fitted too. They then find the coordinates in which the columns are
    # plainest, but `error` no longer allows for all that was fitted.
    learns_layer: bool = False

    @classmethod
    def begin(
        cls, points: Points, start: Coordinates, width: int, floor: float, seed: int
    ) -> "Factors":
        """At these coordinates."""
        latents = (start - start.mean(axis=0)) / start.std(axis=0).max()
        return cls(
            points, latents, random_layer(latents, width, np.random.default_rng(seed)), floor
        )

    def improved(self, iterations: int) -> Self:
        """After that many steps of L-BFGS."""

        def stop(_: object) -> None:
            if out_of_time():
                raise StopIteration

        found = optimize.minimize(
            self._cost,
            self._unknowns,
            jac=True,
            method="L-BFGS-B",
            callback=stop,
            options={"maxiter": iterations, "maxfun": 2 * iterations, "ftol": 1e-9},
        )
        return replace(self._at(found.x), cost=found.fun / self.points.size)

    @property
    def _unknowns(self) -> Float[np.ndarray, " unknowns"]:
        return np.r_[self.latents.ravel(), self.layer.ravel(), self.log_ridge]

    def _at(self, x: Float[np.ndarray, " unknowns"]) -> Self:
        latents, layer = np.split(x[:-1], [self.latents.size])
        latents, layer = latents.reshape(self.latents.shape), layer.reshape(self.layer.shape)
        return replace(self, latents=latents, layer=layer, log_ridge=np.clip(x[-1], *_LOG_RIDGES))

    def rescaled(self) -> Self:
        """At the best of some scales and ridges. Smoothness trades one for the other along a narrow
        valley, which L-BFGS is slow to follow."""
        trials = [
            replace(self, latents=self.latents * scale, log_ridge=self.log_ridge + shift)
            for scale, shifts in ((1, [0]), (0.7, [-1, -2]), (0.5, [-2, -4]), (0.3, [-4, -6, -8]))
            for shift in shifts
        ]
        return min(trials, key=lambda each: self._cost(each._unknowns)[0])

    def _cost(self, x: Float[np.ndarray, " unknowns"]) -> tuple[float, np.ndarray]:
        points, (rows, components) = self.points, self.points.shape
        at = self._at(x)
        latents, layer, log_ridge = at.latents, at.layer, at.log_ridge
        design, ridge, unit = (
            features(layer, latents),
            np.exp(log_ridge),
            np.eye(len(self.layer)),
        )
        factor = linalg.cho_factor(design.T @ design + ridge * unit, check_finite=False)
        inverse = linalg.cho_solve(factor, unit, check_finite=False)
        weights = inverse @ (design.T @ points)
        errors, penalty = design @ weights - points, ridge * np.sum(weights**2)
        variance = (np.sum(errors**2) + penalty) / points.size + self.floor
        occam = 2 * np.log(np.diag(factor[0])).sum() - len(unit) * log_ridge
        cost = components * (rows * np.log(variance) + occam) / 2 + np.sum(latents**2) / 2
        by_design = errors @ (weights.T / variance) + design @ (components * inverse)
        by_sums = by_design * (1 - design**2)
        by_latents = by_sums @ layer[:, :-1] + latents
        by_layer = by_sums.T @ np.column_stack([latents, np.ones(rows)])
        if not self.learns_layer:
            by_layer[:] = 0
        by_ridge = penalty / variance + components * (ridge * np.trace(inverse) - len(unit))
        return cost, np.r_[
            by_latents.ravel(), by_layer.ravel(), by_ridge / 2 if log_ridge == x[-1] else 0
        ]

    @property
    def error(self) -> float:
        """The variance of a component's error, allowing for all that was fitted."""
        design, (rows, components) = features(self.layer, self.latents), self.points.shape
        gram = design.T @ design
        inverse = linalg.inv(
            gram + np.exp(np.clip(self.log_ridge, *_LOG_RIDGES)) * np.eye(len(gram))
        )
        errors = design @ (inverse @ (design.T @ self.points)) - self.points
        freedom = (rows - np.sum(gram * inverse)) * (components - self.latents.shape[1])
        return float(np.sum(errors**2) / freedom) if freedom > 0 else 0.0
