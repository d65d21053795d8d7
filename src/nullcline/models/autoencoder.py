"""How frames or many columns become the few that a model measures, and back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from nullcline.models.perceptron import Perceptron
from nullcline.models.radial import Latent, Precision, RadialNetwork
from nullcline.models.schema import Stored, as_array, as_list, as_value
from nullcline.shapes import CellMask, Columns, Float, PerColumn, Pixels, RowMask, Theta

# Latents that are this many times as uncertain as those of the surer rows are left blank.
_VAGUE = 4.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Autoencoder(Stored, ABC):
    """A network takes the latents to the amounts of some components, whose sum is the data."""

    # Its name in a model file, and the type in which it gives the data.
    part: ClassVar[str]
    dtype: ClassVar[type]

    mean: PerColumn = field(metadata=as_array("mean"))
    components: Float[np.ndarray, "components columns"] = field(metadata=as_array("components"))

    @abstractmethod
    def encode(self, values: Columns) -> Latent:
        """The latents of each row."""

    @abstractmethod
    def amounts(self, latents: Latent) -> Float[np.ndarray, "rows components"]:
        """Of each component."""

    def decode(self, latents: Latent) -> Columns:
        """The frame or the columns that each row's latents stand for."""
        amounts: np.ndarray = self.amounts(latents).astype(self.dtype)
        return amounts @ self.components.astype(self.dtype) + self.mean.astype(self.dtype)


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameAutoencoder(Autoencoder):
    """Of video. A frame is whole and large, so a second network encodes its principal components.
    These are orthogonal rows of one length, that of a typical frame's departure from the mean."""

    part = "autoencoder"
    dtype = np.float32

    frame_shape: tuple[int, ...] = field(metadata=as_list("frame_shape", int))
    positions: int = field(metadata=as_value("positions", int))
    # The time from one frame to the next.
    step: float = field(default=1.0, metadata=as_value("step", float))

    width: int = field(metadata=as_value("width", int))
    theta: Theta = field(metadata=as_array("theta"))

    def amounts(self, latents):
        decoder = networks(len(self.components), self.width, self.positions)[1]
        return decoder(self.theta[-len(decoder) :], latents)

    def project(self, pixels: Pixels) -> Float[np.ndarray, "frames components"]:
        """Each frame's principal components. Blocks of frames keep the copies small."""
        rows = (self.components / np.sum(self.components[0] ** 2)).astype(pixels.dtype)
        mean, blocks = self.mean.astype(pixels.dtype), len(pixels) // 1000 + 1
        return np.concatenate([(each - mean) @ rows.T for each in np.array_split(pixels, blocks)])

    def encode(self, values: Pixels) -> Latent:
        encoder = networks(len(self.components), self.width, self.positions)[0]
        return encoder(self.theta[: len(encoder)], self.project(values))


@dataclass(frozen=True, eq=False, kw_only=True)
class ColumnAutoencoder(Autoencoder):
    """Of a table. A row may lack any cells, so it is encoded by fitting the decoder to the rest."""

    part = "decoder"
    dtype = np.float64

    names: tuple[str, ...] = field(metadata=as_list("names", str))
    # Standard deviations: of each column's noise, and of the decoder's error in it.
    noise: PerColumn = field(metadata=as_array("noise"))
    error: PerColumn = field(metadata=as_array("error"))
    # What each column's errors are divided by, in encoding.
    scales: PerColumn = field(metadata=as_array("scales"))
    centres: Latent = field(metadata=as_array("centres"))
    metric: Float[np.ndarray, "latents latents"] = field(metadata=as_array("metric"))
    weights: Float[np.ndarray, "centres+1 components"] = field(metadata=as_array("weights"))

    @property
    def network(self) -> RadialNetwork:
        """From the latents to the amounts."""
        return RadialNetwork(self.centres, self.metric, self.weights)

    def amounts(self, latents: Latent) -> Float[np.ndarray, "rows components"]:
        return self.network(latents)

    @property
    def deviation(self) -> PerColumn:
        """Of a measurement from its decoded value."""
        return np.hypot(self.noise, self.error)

    def encode(self, values: Columns) -> Latent:
        """NaN for a blank row."""
        values = (values - self.mean) / self.scales
        return self.network.inverse(values, self.components / self.scales)

    def covariances(self, latents: Latent, seen: CellMask) -> Precision:
        """Of each row's latents, given these cells."""
        return self.network.covariances(latents, seen, self.components / self.scales)

    def are_vague(self, values: Columns, latents: Latent) -> RowMask:
        """The rows whose latents are far less sure than most, since the columns hardly answer to
        the state there, or the decoder misses them. A fit would weigh them like any other."""
        errors = (values - self.decode(latents)) / self.scales
        variances = self.covariances(latents, np.isfinite(values)).trace(0, 1, 2)
        variances *= np.maximum(np.nanmean(errors**2, axis=1), 1)
        return variances > _VAGUE**2 * np.quantile(variances, 0.25)


def networks(components: int, width: int, positions: int) -> tuple[Perceptron, Perceptron]:
    """An encoder and a decoder of frames, of these sizes."""
    return (
        Perceptron((components, width, positions)),
        Perceptron((positions, width, width, components)),
    )
