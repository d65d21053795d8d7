"""First fits in which all the rates share one network, whose last layer is found by regression."""

from typing import NamedTuple

import numpy as np

from nullcline.families.neural.sources import cross_validated
from nullcline.families.neural.weak_form import Windows
from nullcline.models.perceptron import ACTIVATIONS, Perceptron
from nullcline.shapes import Float, PerState, Theta, ThetaMask

Scaled = Float[np.ndarray, "rows variables"]
Changes = Float[np.ndarray, "windows states"]
Design = Float[np.ndarray, "windows features"]

# Ridge penalties, for each window, among which cross-validation chooses.
_RIDGES = np.geomspace(1e-9, 1e-1, 17)
# The standard deviation of a unit's argument at first, at which it is curved but not saturated.
_GAIN = 0.8
# Gauss-Newton steps in the slopes and offsets of units that see one variable; their damping; and
# the most by which one may change either.
_SHAPING_STEPS, _DAMPING, _LONGEST_STEP = 4, 1e-2, 0.4


class Shared(NamedTuple):
    """The weights of the linear term and then of the net."""

    net: Perceptron
    theta: Theta
    free: ThetaMask
    # The mean square by which each state's regression would miss new windows.
    errors: PerState


def general(net: Perceptron, windows: Windows, scaled: Scaled, rng: np.random.Generator) -> Shared:
    """Every unit sees every variable. Among many, random directions would seldom meet those that
    matter, so units begin along each variable, and along what each rate responds to."""
    linear, layers = windows.linear(scaled), net.layers(net.draw(rng))
    units, count = len(layers[0]), scaled.shape[1]
    others = responses(windows, scaled)
    directions = np.vstack([np.eye(count), others, rng.normal(size=(units, count))])[:units]
    layers[0] = units_along(directions, scaled, rng)
    hidden = net.features(np.concatenate(layers, axis=None), scaled)
    weights, errors = _ridge(np.hstack([linear, windows.integrals @ hidden]), windows.changes)
    first, layers[-1][:, :-1] = np.hsplit(weights, [linear.shape[1]])
    theta = np.concatenate([first, *layers], axis=None)
    return Shared(net, theta, np.ones(len(theta), dtype=bool), errors)


def additive(
    copies: int, is_coupled: bool, activation: str, windows: Windows, scaled: Scaled
) -> Shared:
    """So many units for each variable, which see nothing else. Unless it `is_coupled`, the linear
    term has no other state than the rate's own."""
    (count, states), linear = (scaled.shape[1], windows.changes.shape[1]), windows.linear(scaled)
    variables, deviations = np.tile(np.arange(count), copies), np.maximum(scaled.std(axis=0), 1e-3)
    values = ((scaled - scaled.mean(axis=0)) / deviations)[:, variables]
    offsets = np.repeat(np.arange(copies) - (copies - 1) / 2, count)
    shapes, common = np.array([np.full(len(offsets), _GAIN), offsets]), 0 if is_coupled else states
    (function, slope), own = ACTIVATIONS[activation], np.zeros(states)
    for step in range(_SHAPING_STEPS + 1):
        hidden = function(values * shapes[0] + shapes[1])
        design = np.hstack([linear[:, common:], windows.integrals @ hidden])
        projection = _Projection.of(design)
        if not is_coupled:
            left = projection.left(linear[:, :states])
            own = np.sum(left * windows.changes, axis=0) / (np.sum(left**2, axis=0) + 1e-6)
        changes = windows.changes - own * linear[:, :states]
        weights, errors = _ridge(design, changes)
        if step < _SHAPING_STEPS:
            slopes = windows.integrals @ np.hstack([slope(hidden) * values, slope(hidden)])
            outer = np.tile(weights[:, -len(offsets) :], 2)
            left = changes - design @ weights.T
            shapes += _shaping_step(projection.left(slopes), outer, left).reshape(2, -1)
    first, inner = np.eye(states, count + 1) * own[:, None], np.zeros((len(offsets), count + 1))
    first[:, common:], outer = np.hsplit(weights, [count + 1 - common])
    gains = shapes[0] / deviations[variables]
    inner[np.arange(len(offsets)), variables] = gains
    inner[:, -1] = shapes[1] - gains * scaled.mean(axis=0)[variables]
    layers = first, inner, np.column_stack([outer, np.zeros(states)])
    free = np.concatenate([first != 0, inner != 0, np.ones(layers[2].shape, bool)], axis=None)
    net = Perceptron((count, len(offsets), states), activation)
    return Shared(net, np.concatenate(layers, axis=None), free, errors)


def responses(windows: Windows, scaled: Scaled) -> Float[np.ndarray, "states variables"]:
    """Each rate's mean slope in the variables other than its own state."""
    slopes = _ridge(windows.linear(scaled), windows.changes)[0][:, :-1]
    return slopes * (1 - np.eye(*slopes.shape))


def units_along(
    directions: Float[np.ndarray, "units variables"], scaled: Scaled, rng: np.random.Generator
) -> Float[np.ndarray, "units variables+1"]:
    """A first layer whose units are centred on the data, and curved over them."""
    values = scaled @ directions.T
    sizes = _GAIN / np.maximum(values.std(axis=0), 1e-6)
    offsets = 0.2 * rng.normal(size=len(sizes)) - sizes * values.mean(axis=0)
    return np.column_stack([directions * sizes[:, None], offsets])


class _Projection(NamedTuple):
    design: Design
    inverse: Float[np.ndarray, "features features"]

    @classmethod
    def of(cls, design: Design) -> "_Projection":
        ridge = _RIDGES[0] * len(design) * np.eye(design.shape[1])
        return cls(design, np.linalg.inv(design.T @ design + ridge))

    def left(self, columns: Design) -> Design:
        """What the design does not explain."""
        return columns - self.design @ (self.inverse @ (self.design.T @ columns))


def _shaping_step(
    slopes: Design, outer: Float[np.ndarray, "states features"], left: Changes
) -> Float[np.ndarray, " features"]:
    """By variable projection, for parameters that move the rates by `slopes` times `outer`."""
    curvature = (slopes.T @ slopes) * (outer.T @ outer)
    curvature += np.diag(_DAMPING * (curvature.diagonal() + curvature.diagonal().mean()) + 1e-12)
    step = np.linalg.solve(curvature, np.sum((slopes.T @ left) * outer.T, axis=1))
    return step.clip(-_LONGEST_STEP, _LONGEST_STEP)


def _ridge(
    design: Design, changes: Changes
) -> tuple[Float[np.ndarray, "states features"], PerState]:
    """Each state's weights under the penalty that cross-validates best, and that error."""
    values, vectors = np.linalg.eigh(design.T @ design)
    values, moments = np.maximum(values, 0), vectors.T @ (design.T @ changes)
    inverses = 1 / (values + len(design) * _RIDGES[:, None])
    squares = np.sum(changes**2, axis=0) - ((2 - values * inverses) * inverses) @ moments**2
    pairs = zip(np.maximum(squares, 1e-12), inverses @ values, strict=True)
    errors = np.array([cross_validated(own, len(design), count) for own, count in pairs])
    return (vectors @ (moments * inverses[errors.argmin(axis=0)].T)).T, errors.min(axis=0)
