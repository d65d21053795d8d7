"""Training the autoencoder of a wide table."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from nullcline.data.dataset import Data
from nullcline.data.scatter import departures, robust_deviation
from nullcline.families.latent.counting import Counter
from nullcline.families.latent.manifold import Coordinates, Points, Principal
from nullcline.families.latent.regression import regression
from nullcline.families.latent.surface import Surface
from nullcline.families.latent.warping import simplified
from nullcline.inference.first_nodes import measured_nodes
from nullcline.models.autoencoder import ColumnAutoencoder
from nullcline.models.radial import RadialNetwork
from nullcline.pipeline.scores import column_means, spreads
from nullcline.shapes import Columns, PerColumn
from nullcline.spec.latents import latent_data

# Rows for the decoder, and for the principal components. More would take longer, and change little.
_ROWS, _SAMPLE = 4000, 1000
# Components that are decoded: enough for narrow sensors, and enough of noise to show when nothing
# else is left. And those that the search for the latents sees.
_MOST_COMPONENTS, _LEAST_COMPONENTS, _SEARCHED = 96, 16, 256
# As a share of the spread: the least noise that a column is weighted for.
_LEAST_NOISE = 0.02


class ColumnTraining:
    """The rows of a table as points, in components in which the noise is of one size."""

    def __init__(self, data: Data) -> None:
        data = data.take(np.flatnonzero(data.seen.any(axis=1)))
        self.centre = column_means(data)
        self.scales = np.hypot(_scatter(data), _LEAST_NOISE * spreads(data))
        # Stretches of rows, so that most keep their neighbours in time.
        self.data = data.keep(np.arange(len(data)) // 50 % (len(data) // _ROWS + 1) == 0)
        values = self._standard(measured_nodes(self.data))
        if not self.data.seen.all():
            values = self._completed(values)
        self.principal = principal = _principal(values)
        points, leading = values @ principal.directions[:_SEARCHED].T, len(_leading(principal))
        self.surface = Surface(points, leading)
        self.counter = Counter(self.surface, principal.noise, self.data.first)

    def autoencoder(self, names: tuple[str, ...]) -> tuple[ColumnAutoencoder, bool]:
        """With a latent for each name; and whether these are seen to be the whole state."""
        measured = self.data.measured
        codec = self._codec(names, self.surface.decoder(len(names)), _leading(self.principal))
        # The rows get their latents from a sample's decoder, and all of them train a better one.
        codec = self._refitted(codec, codec.encode(measured))
        latents = codec.encode(measured)
        warped, is_closed = simplified(latent_data(self.data, latents))
        if warped is not None:
            # Any linear map of these moves as simply. The one nearest the first keeps their unit.
            design = np.column_stack([warped, np.ones(len(warped))])
            warped = design @ np.linalg.lstsq(design, latents)[0]
            codec, latents = self._refitted(codec, latents, warped), warped
        return _aligned(codec, latents), is_closed

    def _refitted(
        self, codec: ColumnAutoencoder, latents: Coordinates, new: Coordinates | None = None
    ) -> ColumnAutoencoder:
        """To all the rows, whose blanks it fills from their latents; in `new` ones, if given."""
        new = latents if new is None else new
        values = self._standard(np.where(self.data.seen, self.data.measured, codec.decode(latents)))
        network = regression(new, values @ _leading(_principal(values)).T)
        loadings = self._loadings(network(new))
        codec = self._codec(codec.names, network, loadings[:-1])
        return replace(codec, mean=self.centre + loadings[-1] * self.scales)

    def _standard(self, values: Columns) -> Columns:
        return (values - self.centre) / self.scales

    def _completed(self, values: Columns) -> Columns:
        """With each blank filled from the rest of its row. The rank grows by stages, or the errors
        of the first filling would become components, and stay."""
        principal, seen = _principal(values), self.data.seen
        most = max(min(principal.rank, values.shape[1] // 4, _MOST_COMPONENTS), 1)
        basis = principal.directions[:most].T
        for rank in np.unique(np.geomspace(min(3, most), most, 12).round().astype(int)):
            for _ in range(3):
                amounts = values @ basis
                values = np.where(seen, values, amounts[:, :rank] @ basis[:, :rank].T)
                basis = np.linalg.qr(values.T @ amounts)[0]
        return values

    def _codec(
        self, names: tuple[str, ...], network: RadialNetwork, loadings: Columns
    ) -> ColumnAutoencoder:
        return ColumnAutoencoder(
            **vars(network),
            mean=self.centre,
            components=loadings * self.scales,
            names=names,
            noise=self.scales,
            error=0 * self.scales,
            scales=self.scales,
        )

    def _loadings(self, amounts: Points) -> Columns:
        """Each column by least squares on the amounts and a constant, where it is measured."""
        design = np.column_stack([amounts, np.ones(len(amounts))])
        # In units of the noise, a loading is at most about one.
        gram = design.T @ design + np.eye(design.shape[1])
        moments = design.T @ np.nan_to_num(self._standard(self.data.measured))
        return np.column_stack(
            [
                np.linalg.solve(gram - design[blank].T @ design[blank], own)
                for blank, own in zip(~self.data.seen.T, moments.T, strict=True)
            ]
        )


def _principal(values: Columns) -> Principal:
    # The scales are at least the noise.
    return Principal.of(values[:: len(values) // _SAMPLE + 1], most_noise=1.0)


def _leading(principal: Principal) -> Columns:
    return principal.directions[: np.clip(principal.rank, _LEAST_COMPONENTS, _MOST_COMPONENTS)]


def with_errors(codec: ColumnAutoencoder, data: Data, latents: Coordinates) -> ColumnAutoencoder:
    """With each column's residuals parted into noise, which neither other rows nor other columns
    share, and the decoder's error."""
    residuals = (data.measured - codec.decode(latents)) / codec.scales
    # Each latent takes up one of a row's cells.
    gain = 1 / max(1 - latents.shape[1] / data.seen.sum(axis=1).mean(), 0.1)
    total = gain * _mean_square(residuals)
    white = np.fmin(gain * _mean_square(np.diff(residuals, axis=0)[~data.first[1:]]) / 2, total)
    sizes = np.sqrt(np.nan_to_num(total, nan=1.0)) + 1e-9
    sample = (residuals / sizes)[:: len(residuals) // _SAMPLE + 1]
    principal = Principal.of(np.nan_to_num(sample))
    shared = principal.directions[: min(principal.rank, len(sizes) // 4)]
    own = _mean_square(sample - np.nan_to_num(sample) @ shared.T @ shared) * gain * sizes**2
    noise = np.fmin(white, own / np.maximum(1 - np.sum(shared**2, axis=0), 0.1))
    # The two estimates are uncertain, and the lesser of them is too small.
    noise = np.where(noise > 0.8 * white, white, noise)
    noise, error = (np.sqrt(each) * codec.scales for each in (noise, total - noise))
    return replace(
        codec, noise=np.nan_to_num(noise), error=np.where(np.isnan(error), codec.scales, error)
    )


def _mean_square(values: Columns) -> PerColumn:
    """NaN for a column with no value."""
    return np.nansum(values**2, axis=0) / np.sum(~np.isnan(values), axis=0)


def _scatter(data: Data) -> PerColumn:
    """Each column's noise at most, by how far it leaves the line through its neighbours."""
    rows = (data.seen & data.begins_snapshot[:, None]).T
    found = [
        robust_deviation(departures(data.times[own], column[own], data.run[own]))
        for own, column in zip(rows, data.measured.T, strict=True)
    ]
    return np.array(found)


def _aligned(codec: ColumnAutoencoder, latents: Coordinates) -> ColumnAutoencoder:
    """In latents of unit variance whose noises are independent, as a fit takes a column's to be.
    The most precise comes first."""
    some = latents[:: len(latents) // _SAMPLE + 1]
    noise = codec.covariances(some, np.ones((len(some), len(codec.mean)), bool)).mean(axis=0)
    spread = np.atleast_2d(np.cov(latents.T))
    _, forward = linalg.eigh(noise, spread + 1e-12 * np.trace(spread) * np.eye(len(spread)))
    return codec.transformed(latents.mean(axis=0), forward)
