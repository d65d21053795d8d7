"""The inputs of whole runs, kept apart from the rows, so that any choice of rows can look back."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from nullcline.shapes import Float, InputRows, Int, PerRow, RowIndices, RowMask

# Of the usual interval: times that differ by less differ by rounding.
_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class Past:
    """Before a run's first row, an input holds its first value."""

    # The rows of the whole runs.
    times: Float[np.ndarray, " whole"]
    run: Int[np.ndarray, " whole"]
    inputs: InputRows
    # For each of the chosen rows: its run among those.
    origin: RowIndices

    def take(self, rows: RowIndices | RowMask | slice) -> Self:
        """For these rows alone."""
        return replace(self, origin=self.origin[rows])

    @cached_property
    def grain(self) -> float:
        """A time so short that it counts as none. Three steps of 0.1 must meet a row at 0.3."""
        usual = np.abs(np.diff(self.times)).sum() / len(self.times)
        return float(max(_ROUNDING * usual, 4 * np.spacing(np.abs(self.times).max())))

    def values(self, index: int, hold: str, times: PerRow, delay: float, before: bool) -> PerRow:
        """One input, that long before these times, of which there is one for each chosen row."""
        at, column = times - delay, self.inputs[:, index]
        last, following = self._around(at - self.grain if before else at + self.grain)
        if hold == "step":
            return column[last]
        lengths = self.times[following] - self.times[last]
        shares = ((at - self.times[last]) / np.where(lengths > 0, lengths, np.inf)).clip(0, 1)
        return column[last] + shares * (column[following] - column[last])

    def held_means(self, index: int, begins: PerRow, ends: PerRow, delay: float) -> PerRow:
        """The mean of a held input, that long before each of these intervals."""
        column = self.inputs[:, index]
        totals = np.r_[0.0, np.cumsum((column - column.mean())[:-1] * np.diff(self.times))]
        begins, ends = begins - delay, ends - delay
        first, last = self._around(begins + self.grain)[0], self._around(ends - self.grain)[0]
        early, late = (
            totals[row] + (column[row] - column.mean()) * (at - self.times[row])
            for row, at in ((first, begins), (last, ends))
        )
        return np.where(first >= last, column[first], column.mean() + (late - early) / (ends - begins))

    def corners(
        self, index: int, hold: str, begins: PerRow, ends: PerRow, delay: float
    ) -> tuple[RowIndices, Float[np.ndarray, " corners"]]:
        """Where the delayed input jumps or turns inside these intervals, of which there is one for
        each chosen row: that row, and the time."""
        changes = np.diff(self.inputs[:, index]) != 0
        changes &= self.run[1:] == self.run[:-1]
        marked = np.r_[False, changes] | (np.r_[changes, False] & (hold != "step"))
        times, run = self.times[marked], self.run[marked]
        first, last = (
            count_up_to(run, times, self.origin, at - delay)
            for at in (begins + self.grain, ends - self.grain)
        )
        counts = np.maximum(last - first, 0)
        rows = np.arange(len(counts)).repeat(counts)
        return rows, times[(first - counts.cumsum() + counts)[rows] + np.arange(len(rows))] + delay

    def _around(self, at: PerRow) -> tuple[RowIndices, RowIndices]:
        """The rows of the whole runs on either side of these times; beyond an end, that end."""
        edges = np.searchsorted(self.run, np.arange(self.run[-1] + 2))
        begin, end = edges[self.origin], edges[self.origin + 1] - 1
        following = count_up_to(self.run, self.times, self.origin, at)
        return (following - 1).clip(begin, end), following.clip(begin, end)


def count_up_to(
    run: Int[np.ndarray, " sorted"], times: Float[np.ndarray, " sorted"], own: RowIndices, at: PerRow
) -> RowIndices:
    """How many of the sorted rows come no later than each of these times, in its `own` run."""
    if len(run) and run[0] == run[-1] and np.all(own == run[0]):
        return np.searchsorted(times, at, "right")
    # Complex numbers sort by their real part first.
    return np.searchsorted(run + 1j * times, own + 1j * at, "right")
