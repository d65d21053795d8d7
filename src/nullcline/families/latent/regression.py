"""Fitting a radial network: the mean of a Gaussian process, on a few hundred centres."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from nullcline.families.latent.manifold import Coordinates, Points
from nullcline.inference.optimize.spread import spread_out
from nullcline.models.radial import RadialNetwork, closeness

# The most centres; and the cells along a single latent, which more latents share among them.
_CENTRES, _CELLS = 400, 128
# Of the kernel, for latents whose unit is about its length scale.
_SHARPNESS = 0.7, 1.0, 1.4
# The noise's variance over the signal's.
_RIDGES = np.geomspace(1e-8, 1e3, 23)[:, None]


def regression(
    latents: Coordinates, points: Points, sharpness: tuple[float, ...] = _SHARPNESS
) -> RadialNetwork:
    """From the latents to the points, by the kernel whose sharpness generalises best."""
    # They are the centres of cells, so that a model file keeps no row's own latents.
    side = np.ptp(latents, axis=0) * latents.shape[1] / _CELLS + 1e-12
    cells = np.unique(np.round(latents / side), axis=0) * side
    centres = spread_out(cells, min(_CENTRES, len(cells)))
    fits = (_ridge(_basis(centres, each), latents, points) for each in sharpness)
    return min(fits, key=lambda each: each[1])[0]


def _basis(centres: Coordinates, sharpness: float) -> RadialNetwork:
    """Features whose sum with standard normal weights is the Gaussian process."""
    values, vectors = linalg.eigh(closeness(sharpness * centres, sharpness * centres) ** 2)
    kept = values > 1e-11 * values[-1]
    weights = np.vstack([vectors[:, kept] / np.sqrt(values[kept]), np.zeros(kept.sum())])
    return RadialNetwork(centres, sharpness * np.eye(centres.shape[1]), weights)


def _ridge(
    features: RadialNetwork, latents: Coordinates, points: Points
) -> tuple[RadialNetwork, float]:
    """Each component with the ridge that generalised cross-validation prefers; and its estimate of
    the squared error of a new point."""
    design = features(latents)
    centre, mean = design.mean(axis=0), points.mean(axis=0)
    design, points = design - centre, points - mean
    values, vectors = linalg.eigh(design.T @ design)
    values, moments = np.maximum(values, 0), vectors.T @ (design.T @ points)
    explained = (values + 2 * _RIDGES) / (values + _RIDGES) ** 2 @ moments**2
    # Counting each degree of freedom 1.4 times is the usual guard against too little smoothing.
    freedom = 1.4 * np.sum(values / (values + _RIDGES), axis=1, keepdims=True)
    left, total = np.maximum(1 - freedom / len(design), 1e-6), np.sum(points**2, axis=0)
    errors = np.maximum(total - explained, 1e-10 * total) / len(design) / left**2
    amounts = vectors @ (moments / (values[:, None] + _RIDGES[errors.argmin(axis=0), 0]))
    weights = features.weights @ amounts
    weights[-1] = mean - centre @ amounts
    return replace(features, weights=weights), float(errors.min(axis=0).sum())
