"""Which rows of a table make a run, and whether they are in order."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nullcline.data.column_roles import Roles
from nullcline.data.labels import label_text, labelled_rows
from nullcline.data.records import resets
from nullcline.data.table import Table
from nullcline.errors import NullclineError
from nullcline.shapes import Int, PerRow, RowIndices

SORTED = "The rows were sorted by time."
REPEATED = "Rows that share a time are repeated measurements of one state."
# A shuffle of n rows falls on half of them, give or take sqrt(n/12). Runs fall this many standard
# deviations less often.
_DEVIATIONS = 3.5
# Stretches that cover the whole span this many times overlap by more than a few stray rows.
_OVERLAP = 1.3


class Run(NamedTuple):
    """Some rows of one table, in its order."""

    table: Table
    # In the run column; "" without one.
    label: str
    rows: RowIndices
    # All the rows of that label, which resets may cut into several runs; and how many came before.
    subject: RowIndices
    resets: int

    def name(self, source: str, of_several: bool) -> str:
        """Its label and any reset, with the name of its table where that is needed."""
        own = f"{self.label} of {source}" if self.label and of_several else self.label or source
        return f"{own} after reset {self.resets}" if self.resets else own


def runs_of(table: Table, roles: Roles) -> Iterator[Run]:
    """The table as one run, or one for each label of the run column; and more after a reset."""
    column, reset = table.match(roles.run), resets(table, roles)
    groups = labelled_rows(table, column, "run") if column else {"": np.arange(len(reset))}
    for label, rows in groups.items():
        for count, part in enumerate(np.split(rows, np.flatnonzero(reset[rows[1:]]) + 1)):
            yield Run(table, label_text(label) or str(label), part, rows, count)


def check_order(run: Run, roles: Roles, rows: RowIndices, times: PerRow, kinds: RowIndices) -> None:
    """Shuffled rows can be sorted; runs that follow each other unmarked are refused. Each of the
    `kinds` of row, such as doses or one variable's, may be listed by itself."""
    table, falls = run.table, np.flatnonzero(np.diff(times) < 0)
    if not len(falls):
        return
    if len(run.rows) < len(run.subject):
        raise NullclineError(
            f"{_goes_back(table, roles, rows, times, falls[0])}. Beside a reset by EVID 3 or 4, "
            "the rows must be in order, since that alone says which of them follow it."
        )
    for kind in np.unique(kinds):
        own, at = times[kinds == kind], rows[kinds == kind]
        steps = np.diff(own)
        falls, repeats = np.flatnonzero(steps < 0), len(own) > len(np.unique(own))
        if len(falls) and (steps > 0).any() and (repeats or _starts_again(own, falls)):
            flag = "another --run column" if table.match(roles.run) else "--run"
            raise NullclineError(
                f"{_goes_back(table, roles, at, own, falls[0])} and covers the same span again, as "
                f"if a new run began. Name the column that tells runs apart with {flag} (run= in "
                "Python), or give one file a run. If these are repeated measurements of one run, "
                "sort the rows by time. If they are of several variables, use --long."
            )


def _goes_back(table: Table, roles: Roles, rows: RowIndices, times: PerRow, at: int) -> str:
    place = table.place(int(rows[at + 1]), roles.time)
    return f"In {place}: time goes back from {times[at]:.10g} to {times[at + 1]:.10g}"


def _starts_again(times: PerRow, falls: Int[np.ndarray, " falls"]) -> bool:
    """In a shuffle, time falls on half the rows; between runs it falls seldom, and they overlap."""
    if len(falls) > (len(times) - 1) / 2 - _DEVIATIONS * np.sqrt(len(times) / 12):
        return False
    stretches = [part for part in np.split(times, falls + 1) if len(part) >= 3]
    covered = sum(part[-1] - part[0] for part in stretches)
    return bool(covered > _OVERLAP * np.ptp(times))
