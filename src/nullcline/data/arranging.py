"""Tables as runs in time order."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nullcline.data.cells import cell_text
from nullcline.data.clock import times_with_notes
from nullcline.data.dataset import Censoring, Data, Roles, interpolate
from nullcline.data.dosing import Dosing
from nullcline.data.sentinels import are_sentinels
from nullcline.data.table import Table
from nullcline.errors import NullclineError
from nullcline.shapes import Bool, Columns, InputRows, Int, PerRow, RowIndices

REPEATED = "Rows that share a time are repeated measurements of one state."
# A shuffle of n rows falls on half of them, give or take sqrt(n/12). Runs fall this many standard
# deviations less often.
_DEVIATIONS = 3.5
# Stretches that cover the whole span this many times overlap by more than a few stray rows.
_OVERLAP = 1.3


class Cell(NamedTuple):
    """One cell, by its row among those of all the tables."""

    row: int
    column: str
    value: float


@dataclass(frozen=True)
class Arranged:
    """The data, the user's name for each run, and what was done to the rows."""

    data: Data
    run_names: tuple[str, ...]
    notes: tuple[str, ...]
    # The codes that were taken as blanks.
    sentinels: tuple[Cell, ...] = ()
    # The inputs of `data` that were filled from their neighbours.
    filled: Bool[np.ndarray, "rows inputs"] | None = None


def arrange(tables: list[Table], roles: Roles) -> Arranged:
    """The tables as runs in time order. An output that a table lacks is blank.

    Each table is one run, or several if it has the run column.
    """
    run_names: list[str] = []
    notes: list[str] = []
    pieces, sentinels, offset, dosed = [], list[Cell](), 0, []
    for table in tables:
        values, sides, decided = _columns(table, roles)
        sentinels += _blank_sentinels(values, roles, offset)
        notes += decided
        dosed.append(np.array([_numbers(table, roles, name, "a dose") for name in roles.doses]).T)
        for name, rows in _runs(table, roles).items():
            own = f"run {name} of {table.source}" if len(tables) > 1 else f"run {name}"
            label = own if name else table.source
            times = values[rows, 0] if roles.step is None else roles.step * np.arange(len(rows))
            rows, times = _timed(table, roles, rows, times, values)
            if len(rows) == 0:
                continue
            if not np.all(np.diff(times) > 0):
                notes += _check_order(table, roles, rows, times)
                # Ties are ordered by value, so that the order of the rows cannot change the fit.
                # Doses act in the table's order.
                order = np.lexsort((*([] if roles.doses else values[rows, 1:].T), times))
                rows, times = rows[order], times[order]
            measured, inputs = np.split(values[rows, 1:], [len(roles.outputs)], axis=1)
            if (blank := np.isnan(inputs))[:, : roles.driving].any():
                notes.append("Blank inputs were filled from their neighbours.")
            inputs = _filled_inputs(inputs, times, roles, label)
            run = np.full(len(rows), len(run_names))
            pieces.append((times, run, measured, inputs, rows + offset, sides[rows], blank))
            run_names.append(label)
        offset += len(table.frame)
    if not pieces:
        raise NullclineError(f"No row of {tables[0].source} has a time.")
    times, run, measured, inputs, rows, sides, filled = map(
        np.concatenate, zip(*pieces, strict=True)
    )
    data = Data(roles, times, run, measured, inputs, rows)
    if roles.doses:
        cells = np.concatenate(dosed)[rows]
        known = [
            inputs[:, roles.inputs.index(n)] if n in roles.inputs else 0 * times
            for n in roles.doses
        ]
        data = replace(data, dosing=Dosing.of(times, run, cells, np.column_stack(known)))
    if (sides := np.where(data.seen, sides, 0)).any():
        limits = np.where(sides != 0, data.measured, np.nan)
        data = replace(data.without(sides != 0), censoring=Censoring(limits, sides))
    return Arranged(data, tuple(run_names), tuple(dict.fromkeys(notes)), tuple(sentinels), filled)


def with_hold(arranged: Arranged, part: Data, hold: str) -> Data:
    """Some of the arranged rows under another hold, by which blank inputs are filled anew."""
    data, roles = arranged.data, replace(part.roles, hold=hold)
    if arranged.filled is None or not arranged.filled.any():
        return replace(part, roles=roles)
    given = np.where(arranged.filled, np.nan, data.inputs)
    anew = np.concatenate(
        [interpolate(data.times[r], data.times[r], given[r], hold) for r in data.runs]
    )
    filled = data.moved(arranged.filled & ~np.isnan(anew), part)
    return replace(part, roles=roles, inputs=np.where(filled, data.moved(anew, part), part.inputs))


def _blank_sentinels(values: Columns, roles: Roles, offset: int) -> list[Cell]:
    """Blanks them in one table's `values`, whose first row is at `offset`, and returns them."""
    found = []
    for name, column in zip(roles.outputs + roles.inputs, values.T[1:], strict=True):
        if name in roles.sentinels:
            rows = np.flatnonzero(are_sentinels(column))
            found += [Cell(int(row) + offset, name, float(column[row])) for row in rows]
            column[rows] = np.nan
    return found


def _columns(table: Table, roles: Roles) -> tuple[Columns, Columns, tuple[str, ...]]:
    """Time, outputs and inputs, side by side; the side of each output's cells such as <0.5; and the
    notes on the time."""
    blank = np.full(len(table.frame), np.nan)
    times, notes = blank, tuple[str, ...]()
    if roles.time:
        times, notes = times_with_notes(table, table.find(roles.time, "time"), roles)
    outputs, sides = np.full((2, len(roles.outputs), len(blank)), np.nan)
    for at, name in enumerate(output_columns(table, roles)):
        if name:
            outputs[at], sides[at] = table.readings(name)
    lacking = {name: value for name, value in roles.defaults if not table.match(name)}
    inputs = [
        np.full(len(blank), lacking[name])
        if name in lacking
        else _numbers(table, roles, name, "an input")
        for name in roles.inputs
    ]
    return np.column_stack([times, *outputs, *inputs]), sides.T, notes


def _numbers(table: Table, roles: Roles, name: str, purpose: str) -> PerRow:
    """A column, or the numbers of its labels."""
    for coded in roles.coded:
        if coded.name == name:
            labels = table.frame[table.find(coded.column, purpose)]
            numbers = labels.map(cell_text).map({n: at for at, n in enumerate(coded.labels, 1)})
            return np.where(labels.isna(), np.nan, numbers.fillna(0))
    return table.numbers(table.find(name, purpose))


def output_columns(table: Table, roles: Roles) -> list[str | None]:
    """The table's own name for each output. A loose match never takes another role's column."""
    reserved = {roles.time, roles.run, *roles.outputs, *roles.inputs}
    matches = [table.match(name) for name in roles.outputs]
    return [
        match if match == name or match not in reserved else None
        for name, match in zip(roles.outputs, matches, strict=True)
    ]


def _runs(table: Table, roles: Roles) -> dict[str, RowIndices]:
    column = table.match(roles.run)
    if column is None:
        return {"": np.arange(len(table.frame))}
    return {str(label): rows for label, rows in labelled_rows(table, column, "run").items()}


def labelled_rows(table: Table, column: str, what: str) -> dict[Any, RowIndices]:
    """The rows of each value of the column. `what` is its role, for the message on a blank."""
    labels = table.frame[column]
    if labels.hasnans and (unlabelled := labels.isna() & table.frame.notna().any(axis=1)).any():
        place = table.place(int(unlabelled.argmax()), column)
        raise NullclineError(f"In {place}: the cell is blank. Every row needs its {what}.")
    groups = labels.groupby(labels, observed=True).indices
    # Numbers before text, each in its own order, whatever the order of the rows.
    return {
        label: groups[label]
        for label in sorted(groups, key=lambda each: (isinstance(each, str), each))
    }


def _timed(
    table: Table, roles: Roles, rows: RowIndices, times: PerRow, values: Columns
) -> tuple[RowIndices, PerRow]:
    """Leaves out the rows that are empty; any other row needs a time."""
    lost = np.isnan(times) & ~np.isnan(values[rows, 1:]).all(axis=1)
    if lost.any():
        place = table.place(int(rows[lost.argmax()]), roles.time)
        raise NullclineError(f"In {place}: the time is blank. Fill it in, or delete the row.")
    return rows[~np.isnan(times)], times[~np.isnan(times)]


def _check_order(table: Table, roles: Roles, rows: RowIndices, times: PerRow) -> list[str]:
    """Shuffled rows will be sorted; runs that follow each other unmarked are refused."""
    steps = np.diff(times)
    falls, repeats = np.flatnonzero(steps < 0), len(times) - len(np.unique(times))
    if len(falls) and (steps > 0).any() and (repeats or _starts_again(times, falls)):
        flag = "another --run column" if table.match(roles.run) else "--run"
        raise NullclineError(
            f"In {table.place(int(rows[falls[0] + 1]), roles.time)}: time goes back from "
            f"{times[falls[0]]:.10g} to {times[falls[0] + 1]:.10g} and covers the same span "
            f"again, as if a new run began. Name the column that tells runs apart with {flag} "
            "(run= in Python), or give one file a run. If these are repeated measurements of "
            "one run, sort the rows by time."
        )
    notes = ["The rows were sorted by time."] if len(falls) else []
    return [*notes, REPEATED] if repeats else notes


def _starts_again(times: PerRow, falls: Int[np.ndarray, " falls"]) -> bool:
    """In a shuffle, time falls on half the rows; between runs it falls seldom, and they overlap."""
    if len(falls) > (len(times) - 1) / 2 - _DEVIATIONS * np.sqrt(len(times) / 12):
        return False
    stretches = [part for part in np.split(times, falls + 1) if len(part) >= 3]
    covered = sum(part[-1] - part[0] for part in stretches)
    return bool(covered > _OVERLAP * np.ptp(times))


def _filled_inputs(inputs: InputRows, times: PerRow, roles: Roles, run: str) -> InputRows:
    defaults = dict(roles.defaults)
    for name, column in zip(roles.inputs, inputs.T, strict=True):
        if np.isnan(column).all() and name in defaults:
            column[:] = defaults[name]
        elif np.isnan(column).all():
            raise NullclineError(
                f"The input {name!r} is blank on every row of {run}. Give its values."
            )
    blank = np.isnan(inputs)
    if not blank.any():
        return inputs
    return np.where(blank, interpolate(times, times, inputs, roles.hold), inputs)
