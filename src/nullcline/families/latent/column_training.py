"""Training the autoencoder of a wide table, and finding how many latents it needs."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from nullcline.data.dataset import Data
from nullcline.data.scatter import departures, robust_deviation
from nullcline.families.latent.factors import Factors, Layer, features, random_layer, ridge_layer
from nullcline.families.latent.manifold import Coordinates, Points, Principal, unrolled
from nullcline.families.latent.warping import simplified
from nullcline.inference.first_nodes import measured_nodes
from nullcline.inference.optimize.spread import spread_out
from nullcline.models.autoencoder import ColumnAutoencoder
from nullcline.pipeline.scores import column_means, spreads
from nullcline.shapes import Columns, PerColumn
from nullcline.spec.latents import latent_data
from nullcline.time_limit import unlimited

# Rows for the decoder; for the principal components; and for the coordinates, each of which is an
# unknown. More would take longer, and change little.
_ROWS, _SAMPLE, _POINTS = 6000, 1000, 600
# Components: enough for narrow sensors, and enough of noise to show when nothing else is left.
_MOST_COMPONENTS, _LEAST_COMPONENTS = 96, 16
# Features while the coordinates are sought, and of the decoder.
_SEARCH_WIDTH, _WIDTH = 120, 400
# Of L-BFGS: to choose between starts, to compare counts, and in each of the rounds that finish.
_TRIAL, _COMPARED, _FINISHED, _ROUNDS = 25, 60, 150, 4
# As shares of the spread: the least noise that a column is weighted for, and that a fit pursues.
_LEAST_NOISE, _FLOOR = 0.02, 0.005
# Of the spread. A loss under the first needs no further latent. One under the second needs none
# unless that cuts it to the third share of what it was.
_LOSSLESS, _TOLERABLE, _WORTH_A_LATENT = 0.015, 0.15, 0.6
# The share to which it must cut the loss, to be tried once a fit has failed.
_NOTICEABLE_GAIN = 0.8
# Of the spread: how near rows come to others long before or after, if the states are few.
_RECURRENT = 0.6
# A step of the latents is a jump at this many times what is usual for the move in the columns.
_JUMP = 8.0
# Starts for the encoder: the cells along each latent, and the most that are kept.
_CELLS, _LANDMARKS = 24, 500


class Surface:
    """The rows of a table as points, in components in which the noise is of one size."""

    def __init__(self, data: Data, seed: int) -> None:
        data = data.take(np.flatnonzero(data.seen.any(axis=1)))
        self.centre, self.seed = column_means(data), seed
        self.scales = np.hypot(_scatter(data), _LEAST_NOISE * spreads(data))
        # Stretches of rows, so that most keep their neighbours in time.
        self.data = data.keep(np.arange(len(data)) // 50 % (len(data) // _ROWS + 1) == 0)
        values = self._standard(measured_nodes(self.data))
        if not self.data.seen.all():
            values = self._completed(values)
        self.principal, self.points = self._components(values)
        self._found: dict[int, Factors] = {}

    def count(self, most: int) -> int | None:
        """The fewest latents that lose next to nothing; None if that many are too few."""
        # A count that was cut short would be wrong, and it takes a second or two.
        with unlimited():
            return self._fewest(most) if self._recurs() else None

    def _fewest(self, most: int) -> int | None:
        for count in range(1, most + 1):
            lost = self.lost(count)
            if lost < _TOLERABLE and not self._is_torn(count):
                if lost < _LOSSLESS or self.lost(count + 1) > _WORTH_A_LATENT * lost:
                    return count
            elif count > 2 and lost * _WORTH_A_LATENT ** (most - count) > _TOLERABLE:
                break
        return None

    def lost(self, count: int) -> float:
        """The share of the spread, beyond noise, that so many latents lose."""
        noise, components = self.principal.noise, self.points.shape[1]
        beyond = max(self._factors(count).error - noise, 0) * (components - count)
        return float(np.sqrt(beyond / self._variance))

    def autoencoder(self, names: tuple[str, ...]) -> tuple[ColumnAutoencoder, bool]:
        """With a latent for each name; and whether these are seen to be the whole state."""
        found = replace(self._factors(len(names)), learns_layer=True)
        for _ in range(_ROUNDS):
            found = found.rescaled().improved(_FINISHED)
        sample = found.points + self.points.mean(axis=0)
        codec = self._decoder(names, found.latents, sample, found.layer)
        codec = replace(codec, components=self._directions(self.principal) * self.scales)
        # The other rows get their latents from that decoder, and all of them train a better one.
        measured = self.data.measured
        first = codec.encode(measured)
        filled = np.where(self.data.seen, measured, codec.decode(first))
        points = self._components(self._standard(filled))[1]

        def refitted(latents: Coordinates) -> tuple[ColumnAutoencoder, Coordinates]:
            codec = self._decoder(names, latents, points, _carried(found.layer, first, latents))
            codec = self._with_columns(codec, codec.amounts(latents))
            return _aligned(codec, codec.encode(measured))

        codec, latents = refitted(first)
        rng = np.random.default_rng(self.seed)
        warped, is_closed = simplified(latent_data(self.data, latents), rng)
        if not np.array_equal(warped, latents):
            codec = refitted(_whitened(warped))[0]
        return codec, is_closed

    def would_gain(self, count: int) -> bool:
        """Whether one more latent would lose noticeably less."""
        return self.lost(count + 1) < _NOTICEABLE_GAIN * self.lost(count)

    def _standard(self, values: Columns) -> Columns:
        return (values - self.centre) / self.scales

    def _directions(self, principal: Principal) -> Columns:
        return principal.directions[: np.clip(principal.rank, _LEAST_COMPONENTS, _MOST_COMPONENTS)]

    def _components(self, values: Columns) -> tuple[Principal, Points]:
        # The scales are at least the noise.
        principal = Principal.of(values[:: len(values) // _SAMPLE + 1], most_noise=1.0)
        return principal, values @ self._directions(principal).T

    def _completed(self, values: Columns) -> Columns:
        """With each blank filled from the rest of its row. The rank grows by stages, or the errors
        of the first filling would become components, and stay."""
        principal, seen = self._components(values)[0], self.data.seen
        most = max(min(principal.rank, values.shape[1] // 4, _MOST_COMPONENTS), 1)
        basis = principal.directions[:most].T
        for rank in np.unique(np.geomspace(min(3, most), most, 12).round().astype(int)):
            for _ in range(3):
                amounts = values @ basis
                values = np.where(seen, values, amounts[:, :rank] @ basis[:, :rank].T)
                basis = np.linalg.qr(values.T @ amounts)[0]
        return values

    @cached_property
    def _variance(self) -> float:
        return float(self.points.var(axis=0).sum())

    @cached_property
    def _sample(self) -> Points:
        """Rare states, such as those of a transient, count as much as common ones."""
        sample = spread_out(self.points, min(_POINTS, len(self.points)))
        return sample - self.points.mean(axis=0)

    @cached_property
    def _unrolled(self) -> Coordinates:
        return unrolled(self._sample, min(self._sample.shape))

    def _factors(self, count: int) -> Factors:
        """From principal components, which may fold the surface, or Isomap, which may warp it."""
        if count not in self._found:
            sample = self._sample
            floor = _FLOOR**2 * self._variance / sample.shape[1]
            starts = sample[:, :count], self._unrolled[:, :count]
            width = min(_SEARCH_WIDTH, len(sample) // 2)
            begun = (Factors.begin(sample, each, width, floor, self.seed) for each in starts)
            best = min((each.improved(_TRIAL) for each in begun), key=lambda each: each.cost)
            self._found[count] = best.improved(_COMPARED)
        return self._found[count]

    def _recurs(self) -> bool:
        """Whether rows lie near those of other tenths of the record, or else in few components.
        It spares a table of many states the search."""
        points = self.points[:: len(self.points) // _SAMPLE + 1]
        if points[:, : _LEAST_COMPONENTS // 2].var(axis=0).sum() > 0.95 * self._variance:
            return True
        tenth = 10 * np.arange(len(points)) // len(points)
        apart = np.where(tenth[:, None] == tenth, np.inf, cdist(points, points, "sqeuclidean"))
        return bool(np.median(apart.min(axis=1)) < _RECURRENT**2 * self._variance)

    def _is_torn(self, count: int) -> bool:
        """Whether the latent path jumps, as it must where one latent is to hold a circle."""
        found, points = self._factors(count), self.points - self.points.mean(axis=0)
        nearest = cdist(points, found.points, "sqeuclidean").argmin(axis=1)
        moves, steps = (
            np.linalg.norm(np.diff(each[nearest], axis=0), axis=1)[~self.data.first[1:]]
            for each in (found.points, found.latents)
        )
        ratios = steps[moves > 0] / moves[moves > 0]
        if not len(ratios):
            return False
        return bool(np.sum((ratios > _JUMP * np.median(ratios)) & (steps[moves > 0] > 1)) > 1)

    def _decoder(
        self, names: tuple[str, ...], latents: Coordinates, points: Points, learned: Layer
    ) -> ColumnAutoencoder:
        """From these latents to these components: by the `learned` features, and by random ones of
        the sharpness that generalises best."""
        rng, fits = np.random.default_rng(self.seed), []
        standard = (latents - latents.mean(axis=0)) / latents.std(axis=0).max()
        for scaled in (sharpness * standard for sharpness in (0.125, 0.25, 0.5, 1.0, 2.0)):
            drawn = random_layer(scaled, _WIDTH - len(learned), rng)
            layer = np.vstack([learned, _carried(drawn, scaled, latents)])
            fits.append((*ridge_layer(features(layer, latents), points), layer))
        last, _, first = min(fits, key=lambda each: each[1])
        return ColumnAutoencoder(
            width=_WIDTH,
            mean=self.centre,
            components=np.zeros((len(last), len(self.centre))),
            theta=np.r_[first.ravel(), last.ravel()],
            names=names,
            noise=self.scales,
            error=0 * self.scales,
            scales=self.scales,
            landmarks=_landmarks(latents),
        )

    def _with_columns(self, codec: ColumnAutoencoder, amounts: Points) -> ColumnAutoencoder:
        """Each column by least squares on the decoded components, in the rows that measure it."""
        design = np.column_stack([amounts, np.ones(len(amounts))])
        # In units of the noise, a loading is at most about one.
        gram = design.T @ design + np.eye(design.shape[1])
        moments = design.T @ np.nan_to_num(self._standard(self.data.measured))
        loadings = np.column_stack(
            [
                np.linalg.solve(gram - design[blank].T @ design[blank], own)
                for blank, own in zip(~self.data.seen.T, moments.T, strict=True)
            ]
        )
        loadings *= self.scales
        return replace(codec, components=loadings[:-1], mean=self.centre + loadings[-1])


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


def _landmarks(latents: Coordinates) -> Coordinates:
    """The centres of cells that hold rows, so that a model file keeps no row's own latents."""
    side = np.ptp(latents, axis=0) / _CELLS + 1e-12
    cells = np.unique(np.round(latents / side), axis=0) * side
    return spread_out(cells, min(_LANDMARKS, len(cells)))


def _aligned(
    codec: ColumnAutoencoder, latents: Coordinates
) -> tuple[ColumnAutoencoder, Coordinates]:
    """In latents of unit variance whose noises are independent, as a fit takes a column's to be.
    The most precise comes first."""
    middle, count = latents.mean(axis=0), latents.shape[1]
    some = latents[:: len(latents) // _SAMPLE + 1]
    noise = np.linalg.inv(codec.precision(some, np.ones((len(some), len(codec.mean)), bool)))
    spread = np.atleast_2d(np.cov(latents.T))
    _, forward = linalg.eigh(noise.mean(axis=0), spread + 1e-12 * np.trace(spread) * np.eye(count))
    first, last = codec.decoder.layers(codec.theta)
    aligned = (latents - middle) @ forward
    theta = np.r_[_carried(first, latents, aligned).ravel(), last.ravel()]
    return replace(codec, theta=theta, landmarks=_landmarks(aligned)), aligned


def _carried(layer: Layer, old: Coordinates, new: Coordinates) -> Layer:
    """The features of the old latents, as nearly as they can be written in the new."""
    before, after = (np.column_stack([each, np.ones(len(each))]) for each in (old, new))
    return layer @ np.linalg.lstsq(after, before)[0].T


def _whitened(latents: Coordinates) -> Coordinates:
    """Uncorrelated, with unit variance."""
    return linalg.svd(latents - latents.mean(axis=0), full_matrices=False)[0] * np.sqrt(
        len(latents)
    )
