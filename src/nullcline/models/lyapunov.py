"""A Lyapunov function that is strongly convex, and least at zero, whatever its weights."""

import numpy as np

from nullcline.models.arrays import namespace, sigmoid
from nullcline.models.perceptron import Perceptron
from nullcline.shapes import Array, Float

# The least curvature of V, in scaled units. It makes the decay strict.
LEAST = 1e-3


def first_ridges(
    layout: Perceptron, rng: np.random.Generator, sharpness: float
) -> Float[np.ndarray, " weights"]:
    """Random ridges, so low that V is nearly its quadratic."""
    ridges = layout.draw(rng, 2 * sharpness)
    # Their heights are squared, so at zero they would have no slope.
    ridges[-layout.sizes[1] - 1 :] = 0.1
    return ridges


def lyapunov(
    factor: Float[Array, " states*states"],
    layout: Perceptron,
    ridges: Float[Array, " weights"],
    z: Float[Array, "*points states"],
) -> tuple[Float[Array, "*points"], Float[Array, "*points states"]]:
    """V and its gradient: a quadratic with that factor, plus softplus ridge functions."""
    xp, (first, last) = namespace(factor, ridges, z), layout.layers(ridges)
    factor = factor.reshape(z.shape[-1], -1)
    rise, bias, heights = z @ first[:, :-1].T, first[:, -1], last[0, :-1] ** 2
    # A convex function less its tangent at zero is convex, and least there.
    bends = xp.logaddexp(rise + bias, 0) - xp.logaddexp(bias, 0) - sigmoid(bias) * rise
    slopes = sigmoid(rise + bias) - sigmoid(bias)
    bowl = (z @ factor.T) @ factor + LEAST * z
    value = xp.sum(z * bowl, axis=-1) / 2 + bends @ heights
    return value, bowl + (heights * slopes) @ first[:, :-1]
