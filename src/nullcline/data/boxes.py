"""Measurements as jumps between boxes of the state space, or as snapshots of a population."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nullcline.data.dataset import Data

_LEAST_MEMBERS = 5
# In lags: the slack for rounded or jittered times.
_JITTER = 0.04


@dataclass(frozen=True, eq=False)
class Boxes:
    """The boxes that hold data, as indices along each side; and the box of each row."""

    low: np.ndarray
    width: np.ndarray
    cells: np.ndarray
    of_row: np.ndarray

    @classmethod
    def over(cls, states: np.ndarray, count: int) -> Self:
        low, width = states.min(axis=0), np.ptp(states, axis=0) / count
        indices = np.minimum((states - low) / np.where(width > 0, width, 1), count - 1).astype(int)
        cells, of_row = np.unique(indices, axis=0, return_inverse=True)
        return cls(low, width, cells, of_row.ravel())


def full_rows(data: Data) -> Data:
    return data.take(np.flatnonzero(data.seen.all(axis=1)))


def are_snapshots(data: Data) -> bool:
    """Many rows share each time, with nothing to say which member is which."""
    return len(data) >= _LEAST_MEMBERS * np.sum(data.first | (data.intervals > 0))


def jumps(data: Data, lag: float) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of rows of one run that are a lag apart."""
    clock = np.cumsum(np.where(data.first, 2 * lag, data.intervals)) / lag
    later = np.minimum(np.searchsorted(clock, clock + 1 - _JITTER), len(clock) - 1)
    begins = np.flatnonzero(np.abs(clock[later] - clock - 1) <= _JITTER)
    return begins, later[begins]
