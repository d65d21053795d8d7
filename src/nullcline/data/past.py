"""The inputs of whole runs, kept apart from the rows, so that any choice of rows can look back."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nullcline.shapes import Float, InputRows, Int, PerRow, RowIndices, RowMask

# Of the usual interval: times that differ by less differ by rounding.
_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class WholeRuns:
    """Their rows, sorted by run and then by time."""

    times: Float[np.ndarray, " whole"]
    run: Int[np.ndarray, " whole"]
    inputs: InputRows

    @cached_property
    def grain(self) -> float:
        """A time so short that it counts as none. Three steps of 0.1 must meet a row at 0.3."""
        usual = np.abs(np.diff(self.times)).sum() / len(self.times)
        return float(max(_ROUNDING * usual, 4 * np.spacing(np.abs(self.times).max())))

    @cached_property
    def ends(self) -> tuple[RowIndices, RowIndices]:
        """By the number of a run: its first row, and its last."""
        edges = np.searchsorted(self.run, np.arange(self.run[-1] + 2))
        return edges[:-1], edges[1:] - 1

    @cached_property
    def changes(self) -> Float[np.ndarray, "whole+1 inputs"]:
        """Whether each input differs from the row before in its run."""
        changes = (np.diff(self.inputs, axis=0) != 0) & (np.diff(self.run) == 0)[:, None]
        return np.pad(changes, ((1, 1), (0, 0)))

    def count_up_to(self, origin: RowIndices, at: PerRow, among: RowMask | slice) -> RowIndices:
        """How many of some rows come no later than each of these times, in its own run."""
        if self.run[0] == self.run[-1]:
            return self.times[among].searchsorted(at, "right")
        # Complex numbers sort by their real part first.
        return (self.run[among] + 1j * self.times[among]).searchsorted(origin + 1j * at, "right")


class Past(NamedTuple):
    """What some rows look back on. Before a run's first row, an input holds its first value.

    Each array of times has one for each of those rows.
    """

    whole: WholeRuns
    # The whole run of each row.
    origin: RowIndices

    def take(self, rows: RowIndices | RowMask | slice) -> "Past":
        """For these rows alone."""
        return Past(self.whole, self.origin[rows])

    def values(self, index: int, hold: str, at: PerRow, before: bool = False) -> PerRow:
        """One input at these times; if it jumps then, from `before` that or after."""
        times, column, grain = self.whole.times, self.whole.inputs[:, index], self.whole.grain
        last, following = self.around(at - grain if before else at + grain)
        if hold == "step":
            return column[last]
        lengths = times[following] - times[last]
        shares = (at - times[last]) / np.where(lengths > 0, lengths, np.inf)
        return column[last] + shares * (column[following] - column[last])

    def held_means(self, index: int, begins: PerRow, ends: PerRow) -> PerRow:
        """The mean of a held input over these intervals."""
        times, column, grain = self.whole.times, self.whole.inputs[:, index], self.whole.grain
        centred = column - column.mean()
        totals = np.r_[0.0, np.cumsum(centred[:-1] * np.diff(times))]
        first, last = self.around(begins + grain)[0], self.around(ends - grain)[0]
        early, late = (
            totals[row] + centred[row] * (at - times[row])
            for row, at in ((first, begins), (last, ends))
        )
        means = column.mean() + (late - early) / (ends - begins)
        return np.where(first >= last, column[first], means)

    def corners(
        self, index: int, hold: str, begins: PerRow, ends: PerRow
    ) -> tuple[RowIndices, Float[np.ndarray, " corners"]]:
        """Where an input jumps or turns inside these intervals: which interval, and the time."""
        whole, changes = self.whole, self.whole.changes[:, index]
        marked = changes[:-1] if hold == "step" else changes[:-1] | changes[1:]
        first, last = (
            whole.count_up_to(self.origin, at, marked)
            for at in (begins + whole.grain, ends - whole.grain)
        )
        counts = np.maximum(last - first, 0)
        rows = np.arange(len(counts)).repeat(counts)
        places = (first - counts.cumsum() + counts)[rows] + np.arange(len(rows))
        return rows, whole.times[marked][places]

    def around(self, at: PerRow) -> tuple[RowIndices, RowIndices]:
        """The rows of the whole runs on either side of these times; beyond an end, that end."""
        first, last = (each[self.origin] for each in self.whole.ends)
        following = self.whole.count_up_to(self.origin, at, slice(None))
        return np.maximum(following - 1, first), np.minimum(following, last)
