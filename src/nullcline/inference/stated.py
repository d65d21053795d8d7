"""Columns whose distribution the equations state, fitted by Fisher scoring.

Each argument of a distribution is a channel of what is observed. Its working residual is
−score/sqrt(information), and its slope sqrt(information). Least squares on these has the gradient
and the curvature of the likelihood, though not its value.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from nullcline.data.dataset import Data, half_range
from nullcline.models.base import StatedColumn
from nullcline.models.distributions import Each
from nullcline.models.observation import NOISE_FLOOR
from nullcline.models.scoring import Scored, admissible, scored
from nullcline.shapes import Bool, CellMask, Float, PerRow, RowIndices, RowMask

# The measured columns, the stated starts, and then the other arguments of stated distributions.
Channels: TypeAlias = Float[np.ndarray, "rows channels"]


@dataclass(frozen=True, eq=False)
class StatedCells:
    """The cells of one such column that take part in a fit."""

    stated: StatedColumn
    rows: RowMask
    # Each cell's value, or its limit; and the side beyond which a censored one lies, or zero.
    readings: Float[np.ndarray, " cells"]
    sides: Float[np.ndarray, " cells"]
    least_scale: Float[np.ndarray, " cells"] | None

    @classmethod
    def each(
        cls, columns: tuple[StatedColumn, ...], data: Data, used: CellMask
    ) -> Iterator["StatedCells"]:
        """One for each column."""
        sides = data.censoring.sides if data.censoring else np.zeros(used.shape)
        for stated in columns:
            cells = used[:, stated.column], stated.column
            readings = data.readings[cells]
            yield cls(stated, cells[0], readings, sides[cells], _least_scale(stated, readings))

    def take(self, rows: RowIndices) -> "StatedCells":
        """Those of these rows, which may repeat."""
        own = self.rows[rows]
        cells = (np.cumsum(self.rows) - 1)[rows[own]]
        least = None if self.least_scale is None else self.least_scale[cells]
        return StatedCells(self.stated, own, self.readings[cells], self.sides[cells], least)

    def arguments(self, values: Channels) -> Each:
        """Of the distribution, at each cell."""
        return self.stated.arguments(values[self.rows])

    def admissible(self, values: Channels) -> Each:
        """The nearest arguments at which each cell is possible."""
        given = self.readings, self.arguments(values), self.sides, self.least_scale
        return admissible(self.stated.distribution, *given)

    def scored(self, values: Channels, expected: bool = False) -> Scored:
        """The cost of each cell, and its derivatives."""
        given = self.readings, self.arguments(values), self.sides, self.least_scale
        return scored(self.stated.distribution, *given, expected)

    def deviance(self, values: Channels) -> float:
        """−2 log likelihood, as it is fitted."""
        return float(self.scored(values).deviance.sum())

    def exact_deviance(self, values: Channels) -> float:
        """The same, without the rounding of a kink."""
        distribution, measured = self.stated.distribution, self.sides == 0
        own = self.readings, *self.admissible(values)
        rounding = distribution.log_density(*own) - distribution.fitted_log_density(*own)
        return self.deviance(values) - 2 * float(np.nansum(rounding[measured]))

    def mark(self, channels: Bool[np.ndarray, "rows channels"]) -> None:
        """Set the entries that these cells use."""
        channels[np.ix_(self.rows, np.array(self.stated.channels))] = True

    def fill(self, misfits: Channels, slopes: Channels, values: Channels, expected: bool) -> None:
        """Write the working residuals and their slopes."""
        _, scores, curvatures = self.scored(values, expected)
        for channel, score, curvature in zip(self.stated.channels, scores, curvatures, strict=True):
            slopes[self.rows, channel] = slope = np.sqrt(np.maximum(curvature, 0))
            misfits[self.rows, channel] = -score / np.where(slope == 0, np.inf, slope)


def _least_scale(stated: StatedColumn, readings: PerRow) -> PerRow | None:
    """A scale that is fitted to exact data would shrink past the solver's error, and one that is
    proportional to a state may be zero."""
    distribution, sizes = stated.distribution, np.abs(readings)
    if distribution.counts or not len(sizes):
        return None
    if distribution.noise == "log":
        return np.full(len(sizes), NOISE_FLOOR)
    most = half_range(readings)
    return NOISE_FLOOR * np.clip(sizes, sizes.min(where=sizes > 0, initial=most), most)
