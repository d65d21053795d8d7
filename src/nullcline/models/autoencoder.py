"""How frames become the columns that a model measures, and back."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from nullcline.models.perceptron import Perceptron


@dataclass(frozen=True, eq=False)
class Autoencoder:
    """Pixels, then their principal components, then through a network to the positions."""

    frame_shape: tuple[int, ...]
    positions: int
    width: int
    mean: np.ndarray
    # Orthogonal rows of one length, the size of a typical frame's departure from the mean.
    components: np.ndarray
    # The encoder's weights, then the decoder's.
    theta: np.ndarray
    # The time from one frame to the next.
    step: float = 1.0

    @property
    def nets(self) -> tuple[Perceptron, Perceptron]:
        return networks(len(self.components), self.width, self.positions)

    def project(self, pixels: np.ndarray) -> np.ndarray:
        rows = (self.components / np.sum(self.components[0] ** 2)).astype(pixels.dtype)
        blocks = np.array_split(pixels, len(pixels) // 1000 + 1)
        return np.concatenate(
            [(block - self.mean.astype(block.dtype)) @ rows.T for block in blocks]
        )

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        encoder = self.nets[0]
        return _apply(encoder, self.theta[: len(encoder)], self.project(pixels))

    def decode(self, positions: np.ndarray) -> np.ndarray:
        encoder, decoder = self.nets
        amounts = _apply(decoder, self.theta[len(encoder) :], positions).astype(np.float32)
        return amounts @ self.components.astype(np.float32) + self.mean.astype(np.float32)


def networks(components: int, width: int, positions: int) -> tuple[Perceptron, Perceptron]:
    return (
        Perceptron((components, width, positions)),
        Perceptron((positions, width, width, components)),
    )


def through(net: Perceptron, weights: Array, rows: Array) -> Array:
    return jax.vmap(net, (None, 0))(weights, rows)


def _apply(net: Perceptron, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.asarray(through(net, jnp.asarray(weights), jnp.asarray(rows, float)))
