"""First weights for a large network, by regression on the changes of the states."""

from typing import NamedTuple

import numpy as np

from nullcline.families.neural import Unstructured
from nullcline.families.neural.networks import network_of, new_network
from nullcline.families.neural.separate import fitted_separately, subnetworks
from nullcline.families.neural.sources import Regressions, cross_validated
from nullcline.families.neural.weak_form import Windows
from nullcline.inference.estimate import Estimate
from nullcline.models.network import ScaledNetwork
from nullcline.shapes import Float, PerState

Scaled = Float[np.ndarray, "rows variables"]

# Ridge penalties, for each window, among which cross-validation chooses.
_RIDGES = np.geomspace(1e-9, 1e-1, 17)
# Sizes of a unit's argument, in standard deviations, among which it chooses too.
_GAINS = (0.4, 0.8, 1.3)


class Start(NamedTuple):
    """With the mean square by which a regression misses each rate, in units of its speed."""

    estimate: Estimate
    errors: PerState


def regressed(family: Unstructured, start: Estimate, rng: np.random.Generator) -> Estimate:
    """One network for all the rates; or one for each, if few variables explain the rates better and
    no size of network was asked for."""
    estimate = new_network(family, start, rng)
    model, data = network_of(estimate), start.data
    scaled = (np.column_stack([start.nodes, *family.features(data)]) - model.centre) / model.size
    windows = Windows.of(data, start.nodes, bool(model.interval))
    starts = (_shared(estimate, windows, scaled, gain, rng) for gain in _GAINS)
    shared = min(starts, key=lambda each: np.log(each.errors).sum())
    if family.width or family.depth > 1:
        return shared.estimate
    regressions = Regressions(windows, scaled)
    found = [regressions.sources(each) for each in (windows.changes / model.speed).T]
    if np.log([each.error for each in found]).sum() > np.log(shared.errors).sum():
        return shared.estimate
    net = subnetworks(found, scaled.shape[1], family.activation)
    model = model.replace(net=net, theta=np.zeros(len(model.linear) + len(net)))
    theta, parameters = fitted_separately(model, found, windows, scaled, rng)
    return estimate.but(model=model.replace(theta=theta), parameters=parameters)


def _shared(
    estimate: Estimate, windows: Windows, scaled: Scaled, gain: float, rng: np.random.Generator
) -> Start:
    """With the linear term and the last layer by ridge regression."""
    model, changes = network_of(estimate), windows.changes / network_of(estimate).speed
    layers = model.net.layers(model.theta[len(model.linear) :].copy())
    linear = windows.integrals @ np.column_stack([scaled, np.ones(len(scaled))])
    slopes = _ridge(linear, changes)[0][:, :-1]
    layers[0][:] = _first_layer(len(layers[0]), slopes, scaled, gain, rng)
    hidden = model.net.features(np.concatenate(layers, axis=None), scaled)
    weights, errors = _ridge(np.column_stack([linear, windows.integrals @ hidden]), changes)
    first, layers[-1][:, :-1] = np.hsplit(weights, [linear.shape[1]])
    return Start(
        _with_weights(estimate, model, np.concatenate([first, *layers], axis=None)), errors
    )


def _with_weights(estimate: Estimate, model: ScaledNetwork, theta: np.ndarray) -> Estimate:
    """Each group's prior is as wide as its weights are."""
    groups = model.prior_groups + 1
    squares = np.bincount(groups, theta**2) / np.maximum(np.bincount(groups), 1)
    precision = 1 / np.maximum(squares, 1e-3)[groups]
    return estimate.with_theta(theta).with_parameters(precision=precision)


def _first_layer(
    units: int,
    slopes: Float[np.ndarray, "states variables"],
    scaled: Scaled,
    gain: float,
    rng: np.random.Generator,
) -> Float[np.ndarray, "units variables+1"]:
    """A unit for each variable; one for what each rate responds to in the others; then random ones.

    Among many variables, random directions alone would seldom meet those that matter.
    """
    count = scaled.shape[1]
    others = slopes * (1 - np.eye(*slopes.shape))
    directions = np.vstack([np.eye(count), others, rng.normal(size=(units, count))])[:units]
    values = scaled @ directions.T
    sizes = gain / np.maximum(values.std(axis=0), 1e-3)
    offsets = 0.1 * rng.normal(size=units) - sizes * values.mean(axis=0)
    return np.column_stack([directions * sizes[:, None], offsets])


def _ridge(
    design: Float[np.ndarray, "windows features"], changes: Float[np.ndarray, "windows states"]
) -> tuple[Float[np.ndarray, "states features"], PerState]:
    """Each state's weights under the penalty that cross-validates best, and that error."""
    values, vectors = np.linalg.eigh(design.T @ design)
    values, moments = np.maximum(values, 0), vectors.T @ (design.T @ changes)
    inverses = 1 / (values + len(design) * _RIDGES[:, None])
    squares = np.sum(changes**2, axis=0) - ((2 - values * inverses) * inverses) @ moments**2
    pairs = zip(np.maximum(squares, 1e-12), inverses @ values, strict=True)
    errors = np.array([cross_validated(own, len(design), count) for own, count in pairs])
    return (vectors @ (moments * inverses[errors.argmin(axis=0)].T)).T, errors.min(axis=0)
