"""A small network whose weights are a slice of a flat vector."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from nullcline.models.arrays import elu, namespace, sigmoid
from nullcline.shapes import Array, Float, Int

if TYPE_CHECKING:
    from nullcline.models.held import Held

# Each function, and its slope in terms of its value.
ACTIVATIONS: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "tanh": (lambda z: namespace(z).tanh(z), lambda y: 1 - y**2),
    "elu": (elu, lambda y: namespace(y).minimum(y, 0) + 1),
    "relu": (lambda z: namespace(z).where(z <= 0, 0, z), lambda y: namespace(y).sign(y)),
    "sigmoid": (sigmoid, lambda y: y * (1 - y)),
}


@dataclass(frozen=True)
class Perceptron:
    """Layers of the given sizes. Each is a matrix whose last column is the bias."""

    sizes: tuple[int, ...]
    activation: str = "tanh"
    # Only a subclass holds any of its weights.
    held: "Held | None" = field(default=None, init=False)

    @property
    def sources(self) -> tuple[tuple[int, ...], ...]:
        """None are listed, since every output sees every input."""
        return ()

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Of each layer's matrix."""
        return [(after, before + 1) for before, after in pairwise(self.sizes)]

    @property
    def prior_groups(self) -> Int[np.ndarray, " weights"]:
        """A group for each input, each inner layer and each output.

        The evidence can then switch off an input that the network does not need, and an output
        for which a linear term is enough.
        """
        groups: list[np.ndarray] = []
        for index, shape in enumerate(self.shapes):
            rows, columns = np.indices(shape)
            inner = np.zeros_like(columns) if index else columns
            within = rows if index == len(self.shapes) - 1 else inner
            groups.append(within.ravel() + (groups[-1].max(initial=-1) + 1 if groups else 0))
        return np.concatenate(groups)

    def __len__(self) -> int:
        return sum(rows * columns for rows, columns in self.shapes)

    def layers(self, weights: Float[Array, " weights"]) -> list[Float[Array, "after before+1"]]:
        """Each layer's matrix."""
        found, at = [], 0
        for rows, columns in self.shapes:
            found.append(weights[at : at + rows * columns].reshape(rows, columns))
            at += rows * columns
        return found

    def __call__(
        self, weights: Float[Array, " weights"], z: Float[Array, "*rows inputs"]
    ) -> Float[Array, "*rows outputs"]:
        return self._forward(self.layers(weights), z)[0]

    def gradient(
        self, weights: Float[Array, " weights"], z: Float[Array, " inputs"]
    ) -> Float[Array, " inputs"]:
        """Of the first output, by backpropagation."""
        *inner, last = layers = self.layers(weights)
        slope, found = ACTIVATIONS[self.activation][1], last[0, :-1]
        for layer, value in reversed(list(zip(inner, self._forward(layers, z)[1], strict=True))):
            found = (found * slope(value)) @ layer[:, :-1]
        return found

    def features(
        self, weights: Float[np.ndarray, " weights"], z: Float[np.ndarray, "rows inputs"]
    ) -> Float[np.ndarray, "rows units"]:
        """The values of the last hidden layer."""
        return self._forward(self.layers(weights), z)[1][-1]

    def weight_slopes(
        self, weights: Float[np.ndarray, " weights"], z: Float[np.ndarray, "rows inputs"]
    ) -> Float[np.ndarray, "rows weights"]:
        """The derivatives of a network that has one output and one hidden layer."""
        hidden, ones = self.features(weights, z), np.ones((len(z), 1))
        pulled = ACTIVATIONS[self.activation][1](hidden) * self.layers(weights)[-1][0, :-1]
        inner = np.einsum("ri,rj->rij", pulled, np.hstack([z, ones]))
        return np.hstack([inner.reshape(len(z), -1), hidden, ones])

    def _forward(self, layers: list[Array], z: Array) -> tuple[Array, list[Array]]:
        """The output, and the activations of each hidden layer."""
        xp, hidden = namespace(layers[0], z), []
        z = xp.concatenate([z, xp.ones_like(z[..., :1])], axis=-1) @ layers[0].T
        for layer in layers[1:]:
            hidden.append(ACTIVATIONS[self.activation][0](z))
            z = (layer[:, :-1] @ hidden[-1].T).T + layer[:, -1]
        return z, hidden

    def draw(
        self, rng: np.random.Generator, sharpness: float = 1.0
    ) -> Float[np.ndarray, " weights"]:
        """Random features with a near-zero output, so that the first simulation cannot blow up."""
        layers = [rng.normal(size=shape) / np.sqrt(shape[1]) for shape in self.shapes]
        layers[0] *= sharpness
        layers[-1] *= 1e-3
        return np.concatenate([layer.ravel() for layer in layers])
