"""How frames become the columns that a model measures, and back."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nullcline.models.perceptron import Perceptron
from nullcline.models.schema import Arrays, Header, one, several
from nullcline.shapes import Float, Pixels, Theta


@dataclass(frozen=True, eq=False)
class Autoencoder:
    """Pixels, then their principal components, then through a network to the positions."""

    frame_shape: tuple[int, ...]
    positions: int
    width: int
    mean: Float[np.ndarray, " pixels"]
    # Orthogonal rows of one length, the size of a typical frame's departure from the mean.
    components: Float[np.ndarray, "components pixels"]
    # The encoder's weights, then the decoder's.
    theta: Theta
    # The time from one frame to the next.
    step: float = 1.0

    @property
    def nets(self) -> tuple[Perceptron, Perceptron]:
        """The encoder and the decoder."""
        return networks(len(self.components), self.width, self.positions)

    def project(self, pixels: Pixels) -> Float[np.ndarray, "frames components"]:
        """Each frame's principal components. Blocks of frames keep the copies small."""
        rows = (self.components / np.sum(self.components[0] ** 2)).astype(pixels.dtype)
        blocks = np.array_split(pixels, len(pixels) // 1000 + 1)
        return np.concatenate(
            [(block - self.mean.astype(block.dtype)) @ rows.T for block in blocks]
        )

    def encode(self, pixels: Pixels) -> Float[np.ndarray, "frames positions"]:
        """The latent positions of each frame."""
        encoder = self.nets[0]
        return encoder(self.theta[: len(encoder)], self.project(pixels))

    def decode(self, positions: Float[np.ndarray, "frames positions"]) -> Pixels:
        """The frame at each latent position, in float32."""
        encoder, decoder = self.nets
        amounts = decoder(self.theta[len(encoder) :], positions).astype(np.float32)
        return amounts @ self.components.astype(np.float32) + self.mean.astype(np.float32)

    def describe(self) -> tuple[Header, Arrays]:
        """What the model file holds of it."""
        header: Header = {"frame_shape": self.frame_shape, "positions": self.positions}
        arrays = {"mean": self.mean, "components": self.components, "theta": self.theta}
        return header | {"width": self.width, "step": self.step}, arrays

    @classmethod
    def restore(cls, header: Header, arrays: Arrays) -> Self:
        """The autoencoder that `describe` gave these for."""
        shape, step = several(int, header["frame_shape"]), one(float, header["step"])
        positions, width = one(int, header["positions"]), one(int, header["width"])
        mean, components, theta = arrays["mean"], arrays["components"], arrays["theta"]
        return cls(shape, positions, width, mean, components, theta, step)


def networks(components: int, width: int, positions: int) -> tuple[Perceptron, Perceptron]:
    """An encoder and a decoder of these sizes."""
    return (
        Perceptron((components, width, positions)),
        Perceptron((positions, width, width, components)),
    )
