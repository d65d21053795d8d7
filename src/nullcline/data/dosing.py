"""The doses of a table, kept apart from its rows.

A dose may act long after its row, by a lag or as an infusion. So every row knows which doses came
before it, and any choice of rows is still simulated rightly.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nullcline.shapes import Bool, Float, PerRow, RowIndices, RowMask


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
    ) -> Self:
        """Of sorted rows. Any with a cell that is not zero may be a dose. `blanks` fill in."""
        filled = ~np.isnan(cells)
        dosed = (filled & (cells != 0)).any(axis=1)
        begin, end = np.searchsorted(run[dosed], [run, run + 1])
        values, early = np.where(filled, cells, blanks)[dosed], np.zeros(len(run), dtype=bool)
        return cls(times[dosed], values, filled[dosed], run, begin, end, np.cumsum(dosed), early)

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
