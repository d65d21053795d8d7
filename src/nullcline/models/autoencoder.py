"""How frames become the columns that a model measures, and back."""

from dataclasses import dataclass, field

import numpy as np

from nullcline.models.perceptron import Perceptron
from nullcline.models.schema import (
    Stored,
    as_array,
    as_list,
    as_value,
)
from nullcline.shapes import Float, Pixels, Theta

Latent = Float[np.ndarray, "frames positions"]


@dataclass(frozen=True, eq=False)
class Autoencoder(Stored):
    """Pixels, then their principal components, then through a network to the positions."""

    frame_shape: tuple[int, ...] = field(metadata=as_list("frame_shape", int))
    positions: int = field(metadata=as_value("positions", int))
    width: int = field(metadata=as_value("width", int))
    mean: Float[np.ndarray, " pixels"] = field(metadata=as_array("mean"))
    # Orthogonal rows of one length, the size of a typical frame's departure from the mean.
    components: Float[np.ndarray, "components pixels"] = field(metadata=as_array("components"))
    # The encoder's weights, then the decoder's.
    theta: Theta = field(metadata=as_array("theta"))
    # The time from one frame to the next.
    step: float = field(default=1.0, metadata=as_value("step", float))

    @property
    def nets(self) -> tuple[Perceptron, Perceptron]:
        """The encoder and the decoder."""
        return networks(len(self.components), self.width, self.positions)

    def project(self, pixels: Pixels) -> Float[np.ndarray, "frames components"]:
        """Each frame's principal components. Blocks of frames keep the copies small."""
        rows = (self.components / np.sum(self.components[0] ** 2)).astype(pixels.dtype)
        mean, blocks = self.mean.astype(pixels.dtype), len(pixels) // 1000 + 1
        return np.concatenate([(each - mean) @ rows.T for each in np.array_split(pixels, blocks)])

    def encode(self, pixels: Pixels) -> Latent:
        """The latent positions of each frame."""
        encoder = self.nets[0]
        return encoder(self.theta[: len(encoder)], self.project(pixels))

    def decode(self, positions: Latent) -> Pixels:
        """The frame at each latent position, in float32."""
        encoder, decoder = self.nets
        amounts = decoder(self.theta[len(encoder) :], positions).astype(np.float32)
        return amounts @ self.components.astype(np.float32) + self.mean.astype(np.float32)


def networks(components: int, width: int, positions: int) -> tuple[Perceptron, Perceptron]:
    """An encoder and a decoder of these sizes."""
    return (
        Perceptron((components, width, positions)),
        Perceptron((positions, width, width, components)),
    )
