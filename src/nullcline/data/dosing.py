"""The doses of a table, kept apart from its rows.

A dose may act long after its row, by a lag or as an infusion. So every row knows which doses came
before it, and any choice of rows is still simulated rightly.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nullcline.shapes import Bool, Float, PerRow, RowIndices, RowMask

# Of the time between doses: times that differ by less differ by rounding.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Dosing:
    """Doses are sorted by run, then by time, then as in the table."""

    times: Float[np.ndarray, " doses"]
    # For each of `Roles.doses`. A blank is zero, unless the column is an input too.
    values: Float[np.ndarray, "doses columns"]
    filled: Bool[np.ndarray, "doses columns"]
    # For each row: a number that it shares with the rows of the same whole run, however that is cut
    # later; and the doses of that run, from `begin` to before `end`.
    origin: RowIndices
    begin: RowIndices
    end: RowIndices
    # Those before this one have been given when the row is measured.
    given: RowIndices
    # Whether the row comes before every event at its time.
    early: RowMask

    @classmethod
    def of(
        cls,
        times: PerRow,
        run: RowIndices,
        cells: Float[np.ndarray, "rows columns"],
        blanks: Float[np.ndarray, "rows columns"],
        repeats: Float[np.ndarray, "rows 2"] | None = None,
    ) -> Self:
        """Of sorted rows. Any with a cell that is not zero is a dose, whose `blanks` fill in.
        `repeats` say how many more follow it, and how far apart."""
        filled, count = ~np.isnan(cells), len(times)
        dosed = (filled & (cells != 0)).any(axis=1)
        more, later = _repeated(times, run, np.zeros((count, 2)) if repeats is None else repeats)
        rows, moments = np.r_[np.arange(count), more], np.r_[times, later]
        # A repeat acts in the order of its own row, which is before any row at its time.
        order = np.lexsort((rows, moments, run[rows]))
        is_dose = np.r_[dosed, np.ones(len(more), dtype=bool)][order]
        doses, given = order[is_dose], np.cumsum(is_dose)[order < count]
        begin, end = np.searchsorted(run[rows[doses]], [run, run + 1])
        values, early = np.where(filled, cells, blanks)[rows[doses]], np.zeros(count, dtype=bool)
        return cls(moments[doses], values, filled[rows[doses]], run, begin, end, given, early)

    @classmethod
    def none(cls, run: RowIndices) -> Self:
        """Of rows with no columns of doses."""
        nothing = np.zeros((len(run), 0))
        return cls.of(np.zeros(len(run)), run, nothing, nothing)

    def take(self, rows: RowIndices | RowMask | slice) -> Self:
        """For these rows alone."""
        return replace(
            self,
            origin=self.origin[rows],
            begin=self.begin[rows],
            end=self.end[rows],
            given=self.given[rows],
            early=self.early[rows],
        )

    def inserted(self, places: RowIndices, times: PerRow, beside: RowIndices, early: bool) -> Self:
        """With rows at these `times` before those `places`, each in the run of one `beside` it."""
        rows = np.insert(np.arange(len(self.given)), places, beside)
        found, added = self.take(rows), places + np.arange(len(places))
        doses = np.arange(len(self.times))
        firsts = np.maximum.accumulate(np.isin(doses, [self.begin, self.end]) * doses)
        # Complex numbers sort by their real part first.
        keys, own = firsts + 1j * self.times, self.begin[beside] + 1j * times
        given = np.searchsorted(keys, own, "left" if early else "right")
        found.given[added] = np.clip(given, self.begin[beside], self.end[beside])
        found.early[added] = early
        return found


def _repeated(
    times: PerRow, run: RowIndices, repeats: Float[np.ndarray, "rows 2"]
) -> tuple[RowIndices, Float[np.ndarray, " doses"]]:
    """The row that each additional dose repeats, and its time."""
    counts = repeats[:, 0].astype(int)
    rows = np.arange(len(times)).repeat(counts)
    steps = np.arange(1, len(rows) + 1) - (counts.cumsum() - counts)[rows]
    later = times[rows] + steps * repeats[rows, 1]
    # Three steps of 0.1 must meet a row at 0.3.
    for side in (0, -1):
        near = (np.searchsorted(run + 1j * times, run[rows] + 1j * later) + side) % len(times)
        meets = np.abs(times[near] - later) <= _ROUNDING * repeats[rows, 1]
        later = np.where(meets & (run[near] == run[rows]), times[near], later)
    return rows, later
