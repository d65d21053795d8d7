"""The latents of points that lie near a surface, whether these are rows or frames."""

from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from nullcline.families.latent.embedding import Embedding
from nullcline.families.latent.manifold import Coordinates, Points, unrolled
from nullcline.families.latent.regression import regression
from nullcline.inference.optimize.spread import spread_out
from nullcline.models.radial import RadialNetwork
from nullcline.shapes import RowMask
from nullcline.spec.options import MOST_LATENTS
from nullcline.time_limit import unlimited

# Points whose coordinates are sought, with work that grows as their cube; and those on which
# recurrence is judged.
_POINTS, _SAMPLE = 400, 1000
# Of L-BFGS at each stage: to compare counts, and for the count that is kept.
_COMPARED, _FINISHED = 12, 25
# Of the spread. A loss under the first needs no further latent. One under the second needs none
# unless that cuts it to the third share of what it was.
_LOSSLESS, _TOLERABLE, _WORTH_A_LATENT = 0.015, 0.15, 0.6
# The share to which it must cut the loss, to be tried once a fit has failed.
_NOTICEABLE_GAIN = 0.8
# Of the spread: how near points come to others long before or after, if the states are few.
_RECURRENT = 0.6
# A step of the latents is a jump at this many times what is usual for the move of the points.
_JUMP = 8.0


class Surface:
    """Points in order of time, by their principal components, in which the noise has one variance.
    Little but noise is beyond the `leading` ones."""

    def __init__(self, points: Points, leading: int, noise: float, first: RowMask) -> None:
        self._whole, self._noise, self._first = points, noise, first
        self.points = points[:, :leading]
        self._variance = float(self.points.var(axis=0).sum())
        self._found: dict[int, Embedding] = {}

    def count(self, most: int) -> int | None:
        """The fewest latents that lose next to nothing; None if that many are too few."""
        # A count that was cut short would be wrong, and it takes a second or two.
        with unlimited():
            return self._fewest(most) if self._recurs() else None

    def would_gain(self, count: int) -> bool:
        """Whether one more latent would lose noticeably less."""
        return self._lost(count + 1) < _NOTICEABLE_GAIN * self._lost(count)

    def decoder(self, count: int) -> RadialNetwork:
        """From so many latents to the leading components, as a sample of the points shows it."""
        starts = self._unrolled, self._sample
        found = [Embedding.of(self._sample, each, count, _FINISHED) for each in starts]
        best = min(found, key=lambda each: each.cost).improved(2 * _FINISHED)
        return regression(best.latents, self.points[self._rows])

    def _fewest(self, most: int) -> int | None:
        for count in range(1, most + 1):
            lost = self._lost(count)
            if lost < _TOLERABLE and not self._is_torn(count):
                if lost < _LOSSLESS or self._lost(count + 1) > _WORTH_A_LATENT * lost:
                    return count
            elif count > 2 and lost * _WORTH_A_LATENT ** (most - count) > _TOLERABLE:
                break
        return None

    def _lost(self, count: int) -> float:
        """The share of the spread, beyond noise, that so many latents lose."""
        components = self.points.shape[1]
        beyond = max(self._embedding(count).error(components) - self._noise, 0)
        return float(np.sqrt(beyond * max(components - count, 0) / self._variance))

    @cached_property
    def _rows(self) -> np.ndarray:
        """Rare states, such as those of a transient, count as much as common ones."""
        chosen = spread_out(self.points, min(_POINTS, len(self.points)))
        return cdist(chosen, self.points, "sqeuclidean").argmin(axis=1)

    @cached_property
    def _sample(self) -> Points:
        return self._whole[self._rows] - self._whole[self._rows].mean(axis=0)

    @cached_property
    def _unrolled(self) -> Coordinates:
        return unrolled(self.points[self._rows], min(2 * MOST_LATENTS, len(self._rows)))

    def _embedding(self, count: int) -> Embedding:
        if count not in self._found:
            self._found[count] = Embedding.of(self._sample, self._unrolled, count, _COMPARED)
        return self._found[count]

    def _recurs(self) -> bool:
        """Whether points lie near those of other tenths of the record, or else in few components.
        It spares a table of many states the search."""
        points = self.points[:: len(self.points) // _SAMPLE + 1]
        if points[:, :8].var(axis=0).sum() > 0.95 * self._variance:
            return True
        tenth = 10 * np.arange(len(points)) // len(points)
        apart = np.where(tenth[:, None] == tenth, np.inf, cdist(points, points, "sqeuclidean"))
        return bool(np.median(apart.min(axis=1)) < _RECURRENT**2 * self._variance)

    def _is_torn(self, count: int) -> bool:
        """Whether the latent path jumps, as it must where one latent is to hold a circle."""
        latents, sample = self._embedding(count).latents, self.points[self._rows]
        nearest = cdist(self.points, sample, "sqeuclidean").argmin(axis=1)
        moves, steps = (
            np.linalg.norm(np.diff(each[nearest], axis=0), axis=1)[~self._first[1:]]
            for each in (sample, latents / latents.std(axis=0).max())
        )
        ratios = steps[moves > 0] / moves[moves > 0]
        if not len(ratios):
            return False
        return bool(np.sum((ratios > _JUMP * np.median(ratios)) & (steps[moves > 0] > 1)) > 1)
