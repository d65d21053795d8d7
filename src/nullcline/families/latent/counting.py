"""How many latents a table needs."""

import numpy as np
from scipy.spatial.distance import cdist

from nullcline.families.latent.surface import Surface
from nullcline.shapes import RowMask
from nullcline.time_limit import unlimited

# Of the spread. A loss under the first needs no further latent. One under the second needs none
# unless that cuts it to the third share of what it was.
_LOSSLESS, _TOLERABLE, _WORTH_A_LATENT = 0.015, 0.15, 0.6
# The share to which it must cut the loss, to be tried once a fit has failed.
_NOTICEABLE_GAIN = 0.8
# Of the spread: how near points come to others long before or after, if the states are few.
_RECURRENT = 0.6
# A step of the latents is a jump at this many times what is usual for the move of the points, if
# it is also this share of their spread.
_JUMP, _LEAST_JUMP = 5.0, 0.5
# Points on which recurrence is judged; and components that are few, if they hold nearly all.
_SAMPLE, _FEW = 1000, 8


class Counter:
    """For points in order of time, with that variance of noise in each component."""

    def __init__(self, surface: Surface, noise: float, first: RowMask) -> None:
        self._surface, self._points, self._noise, self._first = (
            surface,
            surface.points,
            noise,
            first,
        )
        self._variance = float(self._points.var(axis=0).sum())

    def count(self, most: int) -> int | None:
        """The fewest latents that lose next to nothing; None if that many are too few."""
        # A count that was cut short would be wrong, and it takes a few seconds.
        with unlimited():
            return self._fewest(most) if self._recurs() else None

    def would_gain(self, count: int) -> bool:
        """Whether one more latent would lose noticeably less."""
        return self._lost(count + 1) < _NOTICEABLE_GAIN * self._lost(count)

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
        components = self._points.shape[1]
        beyond = max(self._surface.embedding(count).error(components) - self._noise, 0)
        return float(np.sqrt(beyond * max(components - count, 0) / self._variance))

    def _recurs(self) -> bool:
        """Whether points lie near those of other tenths of the record, or else in few components.
        It spares a table of many states the search."""
        points = self._points[:: len(self._points) // _SAMPLE + 1]
        if points[:, :_FEW].var(axis=0).sum() > 0.95 * self._variance:
            return True
        tenth = 10 * np.arange(len(points)) // len(points)
        apart = np.where(tenth[:, None] == tenth, np.inf, cdist(points, points, "sqeuclidean"))
        return bool(np.median(apart.min(axis=1)) < _RECURRENT**2 * self._variance)

    def _is_torn(self, count: int) -> bool:
        """Whether the latent path jumps, as it must where one latent is to hold a circle."""
        latents, sample = self._surface.embedding(count).latents, self._points[self._surface.rows]
        nearest = cdist(self._points, sample, "sqeuclidean").argmin(axis=1)
        moves, steps = (
            np.linalg.norm(np.diff(each[nearest], axis=0), axis=1)[~self._first[1:]]
            for each in (sample, latents / latents.std(axis=0).max())
        )
        ratios = steps[moves > 0] / moves[moves > 0]
        if not len(ratios):
            return False
        return bool(
            np.sum((ratios > _JUMP * np.median(ratios)) & (steps[moves > 0] > _LEAST_JUMP)) > 1
        )
