"""Where the data lay."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Self

import numpy as np
import scipy

from nullcline.errors import NullclineError, listed, suggest
from nullcline.models.schema import (
    Stored,
    as_array,
    as_list,
    as_value,
)
from nullcline.shapes import Bool, BoxPoints, Corner, Int, PerPoint

# The share of the box's side by which a state may lie from the data and still be supported.
REACH = 0.1
# The finest grid is kept whose cells are few enough for a small file and a fast search.
_RESOLUTIONS = (16, 8, 4, 2, 1)
_MOST_CELLS = 20_000
# With more sides no new point lies near an old one, so a map would support nothing.
_MOST_MAPPED = 24
# Coordinates that are compared one by one. That takes less time than importing a search tree.
_MOST_COMPARED = 2_000_000


def grid(low: Corner, high: Corner, side: int = 41) -> BoxPoints:
    """Even points over a box, with fewer along each side if there would be over 100,000."""
    if len(low) > 16:
        # Even the corners would be too many.
        return np.random.default_rng(0).uniform(low, high, (100_000, len(low)))
    side = min(side, max(2, int(1e5 ** (1 / len(low)))))
    axes = np.meshgrid(*np.linspace(low, high, side).T, indexing="ij")
    return np.column_stack([axis.ravel() for axis in axes])


def plane(names: Sequence[str], asked: Sequence[str] | str | None) -> list[int]:
    """The places of the one or two names to show; by default, the first two."""
    asked = [asked] if isinstance(asked, str) else names[:2] if asked is None else asked
    for name in asked:
        if name not in names:
            raise NullclineError(
                f"{name!r} is not one of {listed(names)}.{suggest(str(name), names)}"
            )
    if len(asked) not in (1, 2) or len(set(asked)) < len(asked):
        raise NullclineError(f"states is {asked!r}; it must list one or two of {listed(names)}.")
    return [names.index(name) for name in asked]


def _distinct(cells: Int[np.ndarray, "points sides"]) -> Int[np.ndarray, "cells sides"]:
    """The different rows of bytes, in order. NumPy's own search of rows is ten times as slow."""
    rows = np.ascontiguousarray(cells).view(f"S{cells.shape[1]}")
    return np.unique(rows).view(np.uint8).reshape(-1, cells.shape[1])


@dataclass(frozen=True, eq=False)
class Domain(Stored):
    """The box of the states and inputs that a model was fitted on, and a coarse map of it."""

    names: tuple[str, ...] = field(metadata=as_list("names", str))
    low: Corner = field(metadata=as_array("low"))
    high: Corner = field(metadata=as_array("high"))
    # The grid cells that held data, as rows of indices along each side of the box.
    cells: Int[np.ndarray, "cells sides"] = field(metadata=as_array("cells"))
    # The cells along each side.
    resolution: int = field(metadata=as_value("resolution", int))

    @classmethod
    def around(cls, names: tuple[str, ...], points: BoxPoints) -> Self:
        """The least box that holds the points, and the cells that they lie in."""
        box = cls.box(names, points.min(axis=0), points.max(axis=0))
        if not box.is_mapped:
            return box
        for resolution in _RESOLUTIONS:
            indices = np.minimum(box._shares(points) * resolution, resolution - 1)
            cells = _distinct(indices.astype(np.uint8))
            if len(cells) <= _MOST_CELLS:
                break
        return cls(names, box.low, box.high, cells, resolution)

    @classmethod
    def box(cls, names: tuple[str, ...], low: Corner, high: Corner) -> Self:
        """A box that is supported throughout."""
        return cls(names, low, high, np.zeros((1, len(names)), np.uint8), 1)

    def shadow(self, sides: list[int]) -> Self:
        """Its projection onto these sides."""
        names = tuple(self.names[side] for side in sides)
        cells = np.unique(self.cells[:, sides], axis=0)
        return type(self)(names, self.low[sides], self.high[sides], cells, self.resolution)

    def sample(self, count: int, rng: np.random.Generator) -> BoxPoints:
        """Points drawn evenly from the cells that held data."""
        places = rng.choice(self.cells, count) + rng.random((count, len(self.names)))
        return self.low + places / self.resolution * (self.high - self.low)

    def beyond_box(self, points: BoxPoints) -> Bool[np.ndarray, "points sides"]:
        """Which coordinates of each point are out of reach of the box."""
        return np.abs(self._shares(points) - 0.5) > 0.5 + REACH

    def distance(self, points: BoxPoints) -> PerPoint:
        """To the nearest cell with data, as the largest share of a side; NaN for a NaN."""
        shares = self._shares(points)
        known = np.isfinite(shares).all(axis=1)
        found = np.where(np.isnan(shares).any(axis=1), np.nan, np.inf)
        found[known] = self._to_nearest_centre(shares[known])
        return np.maximum(found - 0.5 / self.resolution, 0)

    def outside(self, points: BoxPoints) -> Bool[np.ndarray, " points"]:
        """Which points the data do not support."""
        return self.distance(points) > REACH

    @property
    def is_mapped(self) -> bool:
        """Whether it knows which part of its box held data."""
        return len(self.names) <= _MOST_MAPPED

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """The two ends of each side, by name."""
        return dict(zip(self.names, zip(self.low, self.high, strict=True), strict=True))

    @cached_property
    def covered(self) -> float:
        """The share of the box that the data support."""
        shares = np.random.default_rng(0).random((2000, len(self.names)))
        return float(np.mean(~self.outside(self.low + shares * (self.high - self.low))))

    @cached_property
    def _centres(self) -> BoxPoints:
        return (self.cells + 0.5) / self.resolution

    @cached_property
    def _tree(self) -> "scipy.spatial.KDTree":
        return scipy.spatial.KDTree(self._centres)

    def _to_nearest_centre(self, shares: BoxPoints) -> PerPoint:
        if shares.size * len(self.cells) > _MOST_COMPARED:
            return self._tree.query(shares, p=np.inf)[0]
        sides = zip(shares.T, self._centres.T, strict=True)
        gaps = (np.abs(own[:, None] - centres) for own, centres in sides)
        return reduce(np.maximum, gaps).min(axis=1)

    def _shares(self, points: np.ndarray) -> np.ndarray:
        sides = self.high - self.low
        return (points - self.low) / np.where(sides > 0, sides, 1e-8 * np.abs(self.high) + 1e-300)
