"""Measurements as jumps between boxes of the state space, or as snapshots of a population."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nullcline.data.dataset import Data
from nullcline.shapes import Int, PerState, RowIndices, States

# Fewer rows at each time are replicates of one state, and too few for a density.
_LEAST_MEMBERS = 5
# In lags: the tolerance for rounded or jittered times.
_JITTER = 0.04


@dataclass(frozen=True, eq=False)
class Boxes:
    """The boxes that hold data, as indices along each side; and the box of each row."""

    low: PerState
    width: PerState
    cells: Int[np.ndarray, "boxes states"]
    of_row: RowIndices

    @classmethod
    def over(cls, states: States, count: int) -> Self:
        """The boxes of a grid over the range of the states, with `count` along each side."""
        low, width = states.min(axis=0), np.ptp(states, axis=0) / count
        indices = np.minimum((states - low) / np.where(width > 0, width, 1), count - 1).astype(int)
        cells, of_row = np.unique(indices, axis=0, return_inverse=True)
        return cls(low, width, cells, of_row.ravel())


def full_rows(data: Data) -> Data:
    """The rows in which every output is measured."""
    return data.take(np.flatnonzero(data.seen.all(axis=1)))


def are_snapshots(data: Data) -> bool:
    """Whether many rows share each time, as the members of a population do."""
    return len(data) >= _LEAST_MEMBERS * data.begins_snapshot.sum()


def jumps(data: Data, lag: float) -> tuple[Int[np.ndarray, " pairs"], Int[np.ndarray, " pairs"]]:
    """The pairs of full rows of one run that are a lag apart."""
    if not len(data):
        return np.zeros(0, dtype=int), np.zeros(0, dtype=int)
    clock = np.cumsum(np.where(data.first, 2 * lag, data.intervals)) / lag
    later = np.minimum(np.searchsorted(clock, clock + 1 - _JITTER), len(clock) - 1)
    full = np.asarray(data.seen.all(axis=1))
    begins = np.flatnonzero((np.abs(clock[later] - clock - 1) <= _JITTER) & full & full[later])
    return begins, later[begins]


def separate_jumps(
    data: Data, lag: float
) -> tuple[Int[np.ndarray, " pairs"], Int[np.ndarray, " pairs"]]:
    """Of those, some that do not overlap, as they would where a lag spans several rows."""
    begins, ends = jumps(data, lag)
    stride = max(int(np.median(ends - begins)), 1) if len(begins) else 1
    return begins[::stride], ends[::stride]
