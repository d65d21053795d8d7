"""How frames or many columns become the few that a model measures, and back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from nullcline.models.perceptron import Perceptron
from nullcline.models.radial import Latent, Precision, RadialNetwork
from nullcline.models.schema import Stored, as_array, as_list, as_value
from nullcline.shapes import CellMask, Columns, Float, PerColumn, Pixels, RowMask, Theta

Amounts = Float[np.ndarray, "rows components"]

# Latents that are this many times as uncertain as those of the surer rows are vague.
_VAGUE = 4.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Autoencoder(Stored, ABC):
    """A network takes the latents to the amounts of some components, whose sum is the data."""

    # Its name in a model file, and the type in which it gives the data.
    part: ClassVar[str]
    dtype: ClassVar[type] = np.float64

    mean: PerColumn = field(metadata=as_array("mean"))
    components: Float[np.ndarray, "components columns"] = field(metadata=as_array("components"))

    @abstractmethod
    def encode(self, values: Columns) -> Latent:
        """The latents of each row; NaN for a blank one."""

    @abstractmethod
    def amounts(self, latents: Latent) -> Amounts:
        """Of each component."""

    def decode(self, latents: Latent) -> Columns:
        """The frame or the columns that each row's latents stand for."""
        amounts: np.ndarray = self.amounts(latents).astype(self.dtype)
        return amounts @ self.components.astype(self.dtype) + self.mean.astype(self.dtype)


@dataclass(frozen=True, eq=False, kw_only=True)
class RadialAutoencoder(Autoencoder):
    """It has a decoder alone, and encodes a row by fitting that to it."""

    centres: Latent = field(metadata=as_array("centres"))
    metric: Float[np.ndarray, "latents latents"] = field(metadata=as_array("metric"))
    weights: Float[np.ndarray, "centres+1 components"] = field(metadata=as_array("weights"))

    @property
    def network(self) -> RadialNetwork:
        """From the latents to the amounts."""
        return RadialNetwork(self.centres, self.metric, self.weights)

    def amounts(self, latents: Latent) -> Amounts:
        return self.network(latents)

    def transformed(self, middle: np.ndarray, matrix: np.ndarray) -> Self:
        """The same, in the latents (z - middle) @ matrix."""
        centres, metric = (self.centres - middle) @ matrix, np.linalg.solve(matrix, self.metric)
        return replace(self, centres=centres, metric=metric)


@dataclass(frozen=True, eq=False, kw_only=True)
class ColumnAutoencoder(RadialAutoencoder):
    """Of a table, whose rows may lack any cells."""

    part = "decoder"

    names: tuple[str, ...] = field(metadata=as_list("names", str))
    # Standard deviations: of each column's noise, and of the decoder's error in it.
    noise: PerColumn = field(metadata=as_array("noise"))
    error: PerColumn = field(metadata=as_array("error"))
    # What each column's errors are divided by, in encoding.
    scales: PerColumn = field(metadata=as_array("scales"))

    @property
    def deviation(self) -> PerColumn:
        """Of a measurement from its decoded value."""
        return np.hypot(self.noise, self.error)

    def encode(self, values: Columns) -> Latent:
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


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameAutoencoder(Autoencoder):
    """Of video. A frame is whole and large, so it is encoded by way of its principal components,
    which are orthogonal rows of one length."""

    dtype = np.float32

    frame_shape: tuple[int, ...] = field(metadata=as_list("frame_shape", int))
    # The time from one frame to the next.
    step: float = field(default=1.0, metadata=as_value("step", float))

    def project(self, pixels: Pixels) -> Amounts:
        """Each frame's principal components. Blocks of frames keep the copies small."""
        rows = (self.components / np.sum(self.components[0] ** 2)).astype(pixels.dtype)
        mean, blocks = self.mean.astype(pixels.dtype), len(pixels) // 1000 + 1
        return np.concatenate([(each - mean) @ rows.T for each in np.array_split(pixels, blocks)])


@dataclass(frozen=True, eq=False, kw_only=True)
class RadialFrames(FrameAutoencoder, RadialAutoencoder):
    """The length of its components is that of their noise."""

    part = "frames"

    def encode(self, values: Pixels) -> Latent:
        return self.network.inverse(self.project(values), np.eye(len(self.components)))


@dataclass(frozen=True, eq=False, kw_only=True)
class PerceptronFrames(FrameAutoencoder):
    """As model files of release 0.2.0 hold it: two perceptrons."""

    part = "autoencoder"

    positions: int = field(metadata=as_value("positions", int))
    width: int = field(metadata=as_value("width", int))
    # The encoder's weights, then the decoder's.
    theta: Theta = field(metadata=as_array("theta"))

    def encode(self, values: Pixels) -> Latent:
        encoder = Perceptron((len(self.components), self.width, self.positions))
        return encoder(self.theta[: len(encoder)], self.project(values))

    def amounts(self, latents: Latent) -> Amounts:
        decoder = Perceptron((self.positions, self.width, self.width, len(self.components)))
        return decoder(self.theta[-len(decoder) :], latents)


AUTOENCODERS = ColumnAutoencoder, RadialFrames, PerceptronFrames
