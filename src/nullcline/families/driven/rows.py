"""The rows through which models are simulated while they are compared, under delayed inputs."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.interpolate import PPoly

from nullcline.data.dataset import Data
from nullcline.pipeline.scores import spreads
from nullcline.shapes import Bool, Float, InputRows, Int, PerColumn, PerRow, RowIndices, RowMask

Delays = Float[np.ndarray, " inputs"]

# Of the longest run. A longer dead time would leave too little of it to tell.
_LONGEST_DELAY = 0.25
# Over a stride, as shares of the spread: how far the columns and the inputs may move.
_MOST_MOVE, _MOST_INPUT_MOVE = 0.15, 0.4
# Rows that thinning leaves: in all, since fewer would save little time; and in an average run,
# which with fewer would show little but its start.
_LEAST_ROWS, _LEAST_IN_A_RUN = 2000, 50


class Delayed(NamedTuple):
    """The inputs at each row, and at the ends of the line across the interval that leads to it."""

    at_rows: InputRows
    begins: InputRows
    ends: InputRows


@dataclass(frozen=True, eq=False)
class Signals:
    """The inputs as functions of one clock, on which the runs follow one another. Before each run
    they hold their first values for as long as any dead time."""

    data: Data

    @cached_property
    def longest_delay(self) -> float:
        """The most that a dead time may be."""
        return _LONGEST_DELAY * self.data.duration

    @cached_property
    def may_lag(self) -> Bool[np.ndarray, " inputs"]:
        """The inputs that are numbers, and change within a run."""
        changes = np.diff(self.data.inputs, axis=0)[~self.data.first[1:]].any(axis=0)
        return changes & np.isin(range(len(changes)), self.data.roles.interpolable)

    @cached_property
    def clock(self) -> PerRow:
        """The reading at each row."""
        return np.cumsum(np.where(self.data.first, self.longest_delay, self.data.intervals))

    @cached_property
    def _integrals(self) -> list[tuple[float, PPoly, PPoly, PPoly]]:
        """Each input's mean; and what is left of it, with its first two integrals."""
        data, knots = self.data, np.r_[0, self.clock, self.clock[-1] + self.data.spacing]
        begins, ends = (
            np.vstack([np.where(data.first[:, None], data.inputs, each), data.inputs[-1]])
            for each in data.input_ends
        )
        slopes, found = (ends - begins) / np.maximum(np.diff(knots), 1e-300)[:, None], []
        slopes[np.diff(knots) == 0] = 0
        for mean, slope, begin in zip(data.inputs.mean(axis=0), slopes.T, begins.T, strict=True):
            left = PPoly(np.stack([slope, begin - mean]), knots)
            found.append((mean, left, left.antiderivative(), left.antiderivative(2)))
        return found

    def at(self, clock: PerRow, delays: Delays) -> InputRows:
        """The inputs at these readings."""
        own = zip(self._integrals, delays, strict=True)
        return np.column_stack([mean + left(clock - delay) for (mean, left, _, _), delay in own])

    def slopes(self, clock: PerRow, delays: Delays) -> InputRows:
        """Their rates there."""
        own = zip(self._integrals, delays, strict=True)
        return np.column_stack([left(clock - delay, 1) for (_, left, _, _), delay in own])

    def lines(self, clock: PerRow, delays: Delays) -> tuple[InputRows, InputRows]:
        """The ends of the line that is nearest to each input between one reading and the next.
        It has the input's first two moments, so a long step loses little of a rough input."""
        length = np.diff(clock, prepend=clock[0])
        length[length <= 0] = np.inf
        ends = np.empty((2, len(clock), len(delays)))
        for at, (mean, _, once, twice) in enumerate(self._integrals):
            first, second = once(clock - delays[at]), twice(clock - delays[at])
            before = np.roll(first, 1)
            half_rise = (3 * (first + before) - 6 * (second - np.roll(second, 1)) / length) / length
            ends[:, :, at] = mean + (first - before) / length + np.outer([-1, 1], half_rise)
        return ends[0], ends[1]


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows of a record, as runs that each have a start of their own. The inputs of the rows
    that are left out still drive them."""

    signals: Signals
    places: RowIndices
    # Whether each begins a run, besides those that do so in the record.
    cuts: RowMask
    _last: dict[bytes, Delayed] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, signals: Signals, kept: RowMask) -> Self:
        """The marked rows, with a new run after each stretch that is left out."""
        return cls(signals, np.flatnonzero(kept), ~np.roll(kept, 1)[kept])

    @property
    def whole(self) -> Self:
        """All the rows of its record."""
        return self.of(self.signals, np.ones(len(self.signals.data), dtype=bool))

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def data(self) -> Data:
        """Their times and measurements."""
        return self.signals.data.take(self.places).cut(self.cuts)

    @cached_property
    def clock(self) -> PerRow:
        """Their readings."""
        return self.signals.clock[self.places]

    @cached_property
    def spreads(self) -> PerColumn:
        """Each column's standard deviation."""
        return spreads(self.data)

    @cached_property
    def moves(self) -> PerColumn:
        """The root mean square of each column's change from one row to the next."""
        return np.nan_to_num(self.spreads * np.sqrt(self.data.change_over(self.data.filled(), 1)))

    @cached_property
    def cells(self) -> list[tuple[RowIndices | slice, RowMask]]:
        """For each column: the rows that read it, and whether each follows another in its run."""
        used = (self.data.seen | self.data.censored).T
        rows = [slice(None) if each.all() else np.flatnonzero(each) for each in used]
        return [(each, np.diff(self.data.run[each], prepend=-1) == 0) for each in rows]

    @cached_property
    def counts(self) -> Int[np.ndarray, " columns"]:
        """The measurements in each column."""
        return self.data.seen.sum(axis=0)

    @cached_property
    def least_delays(self) -> Delays:
        """For each input that may have one, a dead time that changes little but is free to grow."""
        return np.where(self.signals.may_lag, 0.2 * self.data.spacing, 0)

    def delayed(self, delays: Delays) -> Delayed:
        """The inputs under these dead times. The last are kept, since most steps leave them."""
        if (key := delays.tobytes()) not in self._last:
            self._last.clear()
            at_rows = self.signals.at(self.clock, delays)
            self._last[key] = Delayed(at_rows, *self.signals.lines(self.clock, delays))
        return self._last[key]

    def thinned(self) -> Self:
        """Every so many rows, down to about 2000, as far as little happens in between."""
        data, stride = self.data, 1
        values, columns = np.column_stack([data.filled(), data.inputs]), len(data.scales)
        allowed = np.where(np.arange(values.shape[1]) < columns, _MOST_MOVE, _MOST_INPUT_MOVE)
        noise = data.change_over(values, 1)
        # Where a column is seldom measured, only the rows that measure it are of any use.
        useful = np.flatnonzero(data.seen.any(axis=1) | data.censored.any(axis=1) | data.first)
        most = min(
            data.seen.sum(axis=0).min() // _LEAST_ROWS,
            len(useful) // len(data.runs) // _LEAST_IN_A_RUN,
        )
        while (longer := min(max(stride + 1, int(1.3 * stride)), most)) > stride:
            lag = longer * len(data) // len(useful)
            if not np.all(data.change_over(values, lag) - noise < allowed**2):
                break
            stride = longer
        if stride == 1:
            return self
        ends = data.first | np.roll(data.first, -1)
        kept = np.union1d(useful[::stride], np.flatnonzero(ends))
        return replace(self, places=self.places[kept], cuts=data.first[kept])

    def in_blocks(self, most: int, blocks: int) -> Self:
        """At most `most` rows, in so many stretches that are spread over the record."""
        if len(self) <= most:
            return self
        kept = np.arange(len(self)) * blocks % len(self) < most
        cuts = self.data.first | ~np.roll(kept, 1)
        return replace(self, places=self.places[kept], cuts=cuts[kept])

    def in_stretches(self, length: int) -> Self:
        """With each run cut into equal stretches of at least so many rows."""
        cuts = self.data.first.copy()
        for run in self.data.runs:
            count = max((run.stop - run.start) // length, 1)
            cuts[np.linspace(run.start, run.stop, count, endpoint=False).astype(int)] = True
        return replace(self, cuts=cuts)
