"""Where the data lay."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_CELLS = 8
_MARGIN = 0.1


@dataclass(frozen=True, eq=False)
class Domain:
    """The box of the states and inputs that a model was fitted on, and a coarse map of it."""

    names: tuple[str, ...]
    low: np.ndarray
    high: np.ndarray
    # The grid cells that held data, as rows of indices along each side of the box.
    cells: np.ndarray

    @classmethod
    def around(cls, names: tuple[str, ...], points: np.ndarray) -> Self:
        low, high = points.min(axis=0), points.max(axis=0)
        shares = (points - low) / np.where(high > low, high - low, 1.0)
        cells = np.minimum(shares * _CELLS, _CELLS - 1).astype(np.uint8)
        return cls(names, low, high, np.unique(cells, axis=0))

    def outside(self, points: np.ndarray) -> np.ndarray:
        """Which coordinates of each point lie beyond the box by more than a tenth of its side."""
        margin = _MARGIN * (self.high - self.low) + 1e-9 * np.abs(self.high)
        return (points < self.low - margin) | (points > self.high + margin)
