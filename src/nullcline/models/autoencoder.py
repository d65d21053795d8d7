"""How frames or many columns become the few that a model measures, and back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from nullcline.models.perceptron import Perceptron
from nullcline.models.schema import (
    Stored,
    as_array,
    as_list,
    as_value,
)
from nullcline.shapes import CellMask, Columns, Float, PerColumn, Pixels, Theta

Latent = Float[np.ndarray, "rows latents"]
Precision = Float[np.ndarray, "rows latents latents"]

# Cells that are encoded at once, which bounds memory; and the most steps of Gauss-Newton.
_BLOCK, _STEPS = 200_000, 12
# In standard deviations: the error at which a cell has half its weight. A wild one has none.
_ROBUST = 5.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Autoencoder(Stored, ABC):
    """A network takes the latents to the amounts of some components, whose sum is the data."""

    # Its name in a model file, and the type in which it gives the data.
    part: ClassVar[str]
    dtype: ClassVar[type]

    width: int = field(metadata=as_value("width", int))
    mean: PerColumn = field(metadata=as_array("mean"))
    components: Float[np.ndarray, "components columns"] = field(metadata=as_array("components"))
    # Any weights of the encoder, then the decoder's.
    theta: Theta = field(metadata=as_array("theta"))

    @property
    @abstractmethod
    def decoder(self) -> Perceptron:
        """From the latents to the amounts."""

    @abstractmethod
    def encode(self, values: Columns) -> Latent:
        """The latents of each row."""

    def amounts(self, latents: Latent) -> Float[np.ndarray, "rows components"]:
        """Of each component."""
        return self.decoder(self.theta[-len(self.decoder) :], latents)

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

    @property
    def decoder(self) -> Perceptron:
        return networks(len(self.components), self.width, self.positions)[1]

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
    # Latents from which the encoding of a row may start.
    landmarks: Latent = field(metadata=as_array("landmarks"))

    @property
    def decoder(self) -> Perceptron:
        return Perceptron((len(self.names), self.width, len(self.components)))

    @property
    def deviation(self) -> PerColumn:
        """Of a measurement from its decoded value."""
        return np.hypot(self.noise, self.error)

    def encode(self, values: Columns) -> Latent:
        """NaN for a blank row."""
        found = np.full((len(values), len(self.names)), np.nan)
        rows = np.flatnonzero(np.isfinite(values).any(axis=1))
        marks = (self.decode(self.landmarks) - self.mean) / self.scales
        for block in np.array_split(rows, len(rows) * values.shape[1] // _BLOCK + 1):
            found[block] = self._fitted((values[block] - self.mean) / self.scales, marks)
        return found

    def precision(self, latents: Latent, weights: Columns | CellMask) -> Precision:
        """The inverse covariance of each row's latents, given cells with these weights."""
        return self._precision(self._slopes(latents), weights)

    def variances(self, latents: Latent, seen: CellMask) -> Latent:
        """Of each row's latents, given these cells."""
        blocks = np.array_split(np.arange(len(seen)), seen.size // _BLOCK + 1)
        found = [np.linalg.inv(self.precision(latents[each], seen[each])) for each in blocks]
        return np.concatenate(found).diagonal(0, 1, 2)

    def _precision(self, slopes: np.ndarray, weights: Columns | CellMask) -> Precision:
        return (slopes * weights[:, None]) @ slopes.transpose(0, 2, 1) + np.diag(self._prior)

    @property
    def _prior(self) -> Float[np.ndarray, " latents"]:
        """The precision of latents of which no cell tells: they lie among the landmarks."""
        return 1 / (self.landmarks.var(axis=0) + 1e-12)

    def _slopes(self, latents: Latent) -> Float[np.ndarray, "rows latents columns"]:
        """Of the columns over their scales."""
        first, last = self.decoder.layers(self.theta)
        bends = 1 - np.tanh(latents @ first[:, :-1].T + first[:, -1]) ** 2
        loadings = self.components / self.scales
        return np.stack([bends @ (last[:, :-1] * each).T @ loadings for each in first.T[:-1]], 1)

    def _fitted(self, values: Columns, marks: Columns) -> Latent:
        """Gauss-Newton on each row, from the nearest landmark. All is over the scales."""
        seen = np.isfinite(values)
        # A wild cell must not choose the start.
        tame = np.where(seen, values.clip(marks.min(axis=0), marks.max(axis=0)), 0)
        latents = self.landmarks[(seen @ marks.T**2 - 2 * tame @ marks.T).argmin(axis=1)]
        middle, loadings = self.landmarks.mean(axis=0), self.components / self.scales

        def misfit(at: Latent, rows: np.ndarray) -> tuple[Columns, np.ndarray]:
            errors = np.where(seen[rows], values[rows] - self.amounts(at) @ loadings, 0)
            cost = _ROBUST**2 * np.log1p((errors / _ROBUST) ** 2).sum(axis=1)
            return errors, cost + (at - middle) ** 2 @ self._prior

        rows, lengths = np.arange(len(values)), np.ones(len(values))
        errors, costs = misfit(latents, rows)
        for _ in range(_STEPS):
            at, slopes = latents[rows], self._slopes(latents[rows])
            weights = seen[rows] / (1 + (errors[rows] / _ROBUST) ** 2)
            pull = (slopes @ (weights * errors[rows])[..., None])[..., 0]
            pull -= (at - middle) * self._prior
            step = np.linalg.solve(self._precision(slopes, weights), pull[..., None])[..., 0]
            tried = at + lengths[rows, None] * step
            new_errors, new_costs = misfit(tried, rows)
            better = new_costs < costs[rows]
            moved = rows[better]
            latents[moved], errors[moved] = tried[better], new_errors[better]
            costs[moved] = new_costs[better]
            lengths[rows] = np.where(better, 1, lengths[rows] / 4)
            # What is left after a step of a tenth of a standard deviation is far below the noise.
            rows = rows[np.sum(step * pull, axis=1) > 0.01]
            if not len(rows):
                break
        return latents


def networks(components: int, width: int, positions: int) -> tuple[Perceptron, Perceptron]:
    """An encoder and a decoder of frames, of these sizes."""
    return (
        Perceptron((components, width, positions)),
        Perceptron((positions, width, width, components)),
    )
