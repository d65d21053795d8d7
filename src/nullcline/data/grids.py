"""Points of a field that lie on a grid, as arrays."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
import scipy

from nullcline.data.dataset import Data
from nullcline.shapes import Float, PerColumn, RowIndices

Axis: TypeAlias = Float[np.ndarray, " places"]
Values: TypeAlias = Float[np.ndarray, "*grid"]

# Of the grid's cells: with more of them blank, what fills them in would shape the result.
_MOST_BLANK = 0.2
# Of a step: coordinates this near to even ones were rounded when they were written.
_ROUNDED = 0.05
# Roughness that chance can add to the noise; and a share of a field's spread that is negligible.
_OVER_NOISE, _SLIGHT = 1.15, 1e-4
# Values from which the noise is estimated; more would change it by under 1%.
_NOISE_VALUES = 200_000
# Lines on which the two ends of an axis are compared; and how much rougher than the places beside
# it a seam may be by chance, or for a feature that lies there.
_SEAM_LINES, _SMOOTH_SEAM = 500, 2.0
# With fewer means of lines, chance would often pass that.
_LEAST_GROUPS = 20
# The last place is the first again only if the seam is so much rougher with it.
_CLEARLY = 1.25


@dataclass(frozen=True, eq=False)
class Grid:
    """Each field at every combination of the coordinates. A blank is NaN."""

    axes: tuple[Axis, ...]
    values: Float[np.ndarray, " fields *grid"]
    # If it is of a table: the cell of each row, in the flattened grid.
    cells: RowIndices = field(default_factory=lambda: np.zeros(0, int))

    @classmethod
    def of(cls, data: Data) -> Self | None:
        """None if the points are scattered. Values at one point are averaged."""
        places, axes = zip(*(pd.factorize(each, sort=True) for each in data.inputs.T), strict=True)
        shape = tuple(map(len, axes))
        if not len(data) or (1 - _MOST_BLANK) * math.prod(shape) > len(data):
            return None
        cells, size, fields = np.ravel_multi_index(places, shape), math.prod(shape), []
        for values, seen in zip(data.measured.T, data.seen.T, strict=True):
            counts = np.bincount(cells, seen, size)
            if np.mean(counts == 0) > _MOST_BLANK:
                return None
            sums = np.bincount(cells, np.where(seen, values, 0), size)
            fields.append((sums / np.where(counts > 0, counts, np.nan)).reshape(shape))
        return cls(tuple(map(_unrounded, axes)), np.array(fields), cells)

    @property
    def shape(self) -> tuple[int, ...]:
        """The places along each axis."""
        return self.values.shape[1:]

    @cached_property
    def spreads(self) -> PerColumn:
        """Each field's standard deviation."""
        return np.array([np.nanstd(each) for each in self.values])

    @cached_property
    def noise(self) -> PerColumn:
        """Each field's, from differences along all the axes, which a smooth field all but lacks."""
        return self._roughness(dict.fromkeys(range(len(self.axes)), 4))

    @property
    def unresolved(self) -> PerColumn:
        """The noise, together with any detail that is too fine for the places of some axis."""
        return np.max([self._roughness({side: 10}) for side in range(len(self.axes))], axis=0)

    @property
    def is_resolved(self) -> bool:
        """Whether what the places miss is slight beside the noise, or beside the fields."""
        return bool(np.all(self.unresolved < _OVER_NOISE * self.noise + _SLIGHT * self.spreads))

    def _roughness(self, orders: dict[int, int]) -> PerColumn:
        """The white noise that would have such differences along these axes."""
        every = max(round((self.values[0].size / _NOISE_VALUES) ** (1 / len(self.axes))), 1)
        some = [slice(None, None, every if len(axis) > 20 * every else 1) for axis in self.axes]
        left = self.values[:, *(slice(None) if s in orders else own for s, own in enumerate(some))]
        for side, most in orders.items():
            order = min(len(self.axes[side]) // 2, most)
            rough = differences(self.axes[side], order, order + 1)[some[side]]
            norms = np.sqrt(rough.multiply(rough).sum(axis=1))
            left = along(scipy.sparse.diags_array(1 / norms) @ rough, left, side + 1)
        return np.sqrt([np.nanmean(each**2) for each in left])

    @cached_property
    def periods(self) -> tuple[int, ...]:
        """For each axis, the places after which the fields repeat smoothly; 0 if they do not. Its
        last place may be its first again."""
        found = [0]
        for side, axis in enumerate(self.axes[1:], 2):
            lines = np.moveaxis(self.values, side, 1).reshape(len(self.values), len(axis), -1)
            lines = lines[:, :, :: -(-lines.shape[2] // _SEAM_LINES)]
            whole, shorter = _seam(lines), _seam(lines[:, :-1])
            is_even = np.allclose(np.diff(axis, 2) / np.ptp(axis), 0)
            count = len(axis) - 1 if _CLEARLY * shorter < whole else len(axis)
            found.append(count if is_even and min(whole, shorter) < _SMOOTH_SEAM else 0)
        return tuple(found)


def _seam(lines: Float[np.ndarray, "fields places lines"]) -> float:
    """How much rougher they are where their ends meet than beside it, at the worst scale. Means of
    neighbouring lines show a jump that the noise hides in each."""
    worst, floor = 0.0, 1e-20 * np.nanvar(lines, axis=(1, 2))
    for stride in 2 ** np.arange(max(int(np.log2(lines.shape[1] / 12)), 0) + 1):
        bends = np.nan_to_num(
            np.diff(lines[:, stride * np.arange(-6, 6) % lines.shape[1]], 4, axis=1)
        )
        for group in {1, max(lines.shape[2] // _LEAST_GROUPS, 1)}:
            sums = np.add.reduceat(bends, np.arange(0, lines.shape[2], group), axis=2)
            rough = np.mean(sums**2, axis=2)
            beside = rough[:, [0, 1, -2, -1]].max(axis=1) + floor
            worst = max(worst, float(np.max(rough[:, 2:-2].mean(axis=1) / beside)))
    return worst


def _unrounded(axis: Axis) -> Axis:
    even = np.linspace(axis[0], axis[-1], len(axis))
    return (
        even
        if len(axis) > 1 and np.abs(axis - even).max() < _ROUNDED * (even[1] - even[0])
        else axis
    )


def along(matrix: "np.ndarray | scipy.sparse.sparray", values: Values, side: int) -> Values:
    """The matrix times each line of values along that side."""
    if values.ndim <= 2 and not side:
        return matrix @ values
    lines = values.swapaxes(0, side)
    return (matrix @ lines.reshape(len(lines), -1)).reshape(-1, *lines.shape[1:]).swapaxes(0, side)


def differences(axis: Axis, order: int, width: int, least: int = 0) -> "scipy.sparse.csr_array":
    """Finite differences for a derivative at each place, from `width` places around it. Near an end
    they stay central for as long as they have `least` places, and are then one-sided."""
    count, rows, width = len(axis), np.arange(len(axis)), min(width, len(axis))
    sizes = np.clip(2 * np.minimum(rows, rows[::-1]) + 1, min(least or width, width), width)
    is_used = np.arange(width) < sizes[:, None]
    near = (np.clip(rows - sizes // 2, 0, count - sizes)[:, None] + np.arange(width)) * is_used
    offsets = (axis[near] - axis[:, None]) * is_used
    units = np.abs(offsets).max(axis=1, keepdims=True)
    # Along an even axis, the rows of the interior are all alike.
    is_new = np.r_[True, np.abs(np.diff(offsets / units, axis=0)).max(axis=1) > 1e-10]
    shapes, own = (offsets / units)[is_new], is_used[is_new]
    powers = shapes[:, None] ** np.arange(width)[:, None]
    powers = np.where(own[:, None] & own[:, :, None], powers, np.eye(width))
    weights = np.linalg.solve(powers, np.eye(width)[order])[np.cumsum(is_new) - 1]
    weights *= math.factorial(order) / units**order
    ends = np.r_[0, np.cumsum(sizes)]
    return scipy.sparse.csr_array((weights[is_used], near[is_used], ends), (count, count))
