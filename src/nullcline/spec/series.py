"""Reading tables as time series, for any family."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from nullcline import limits
from nullcline.data.arranging import arrange
from nullcline.data.column_roles import Roles
from nullcline.data.dataset import Data
from nullcline.data.long_tables import on_looking_long, roughly_wide, widened
from nullcline.data.names import names_dose
from nullcline.data.reading import load_tables
from nullcline.data.roles import choose_run, choose_states, choose_time, with_clock
from nullcline.data.table import Table, locate
from nullcline.declarations import SERIES
from nullcline.errors import NullclineError, counted
from nullcline.files import without_folders
from nullcline.models.likelihood import LIKELIHOODS, Likelihood
from nullcline.spec.options import Options
from nullcline.spec.request import Request, named_columns
from nullcline.spec.screening import screen

if TYPE_CHECKING:
    from nullcline.pipeline.family import Family

# Steps in time that learning takes: a few to fit, and some to hold out.
_LEAST_STEPS = 7
# Columns that the description of a table names; more would fill the screen.
_MOST_NAMED = 24


def read_series(family: Family, sources: Any, options: Options) -> Request:
    """The request; or a refusal, before any fitting starts."""
    options.check_for(SERIES)
    tables = series_tables(sources, options)
    notes = [note for table in tables for note in table.notes]
    family, roles, left_out = family.assign_roles(tables, options)
    if long := tables[0].long:
        roles = replace(roles, long=(long.variable, long.value))
        tables = [widened(table, roles) for table in tables]
    if options.outliers == "exclude":
        # A dose of 999 is a dose.
        inputs = [name for name in roles.inputs if not names_dose(name)]
        coded = [name for name in (*roles.outputs, *inputs) if name not in family.stated_columns]
        roles = replace(roles, sentinels=tuple(coded))
    arranged = arrange(tables, roles)
    _check_columns(arranged.data, LIKELIHOODS[options.noise], tables)
    rows = arranged.data.rows
    data, unused = family.check_cells(
        arranged.data, lambda row, name: _place(tables, int(rows[row]), name)
    )
    family.check_data(data, tables[0].source, options)
    arranged = replace(arranged, data=data)
    screening, decided = screen(arranged, options, family.stated_columns, family.plain_columns)
    if len(screening.whole) < len(data):
        family.check_data(screening.whole, tables[0].source, options)
    notes += [*left_out, *arranged.notes, *on_looking_long(tables[0], roles), *unused, *decided]
    sources = (each.source for each in tables)
    reading = _description(data, options.hold), *without_folders(notes, sources)
    fitted = screening.data
    family = family.paired(replace(arranged, data=fitted), options)
    return Request(family, options, tables, fitted, reading, arranged.run_names, screening)


def series_tables(sources: Any, options: Options) -> list[Table]:
    """The tables, each with a column for each variable even if it is long."""
    tables = load_tables(sources, options.conventions)
    return [roughly_wide(table, options.time, options.run) for table in tables]


def given_roles(
    tables: list[Table],
    options: Options,
    states: Sequence[str] = (),
    taken: Sequence[str] = (),
    subject: str | None = None,
    group: str | None = None,
) -> Roles:
    """The time, the run, and the states and inputs that are named. `states` are for want of the
    option's; the `taken` columns are neither time nor run. The column of a population's `subject`
    is the run unless another is finer; that of a `group` only for want of any other."""
    table = tables[0]
    states = named_columns(table, options.states, "a state") or states
    inputs = named_columns(table, options.inputs, "an input")
    taken = [*states, *inputs, *taken]
    time, run = (None if name is None else str(name) for name in (options.time, options.run))
    time = choose_time(table, time, options.step, [*taken, run or "", subject or "", group or ""])
    run = choose_run(table, run, [*taken, time or ""], subject) or group
    columns = [*states, *inputs, *filter(None, (time, run))]
    if repeated := [name for name in columns if columns.count(name) > 1]:
        raise NullclineError(
            f"Column {repeated[0]!r} is named twice among time, run, states and inputs. It can "
            "have one role only."
        )
    step = None if options.step is None else float(options.step)
    hold = "linear" if options.hold == "auto" else options.hold
    roles = Roles(time, run, tuple(states), tuple(inputs), hold, step)
    return with_clock(roles, tables, options.direction)


def learned_roles(
    tables: list[Table], options: Options, states: Sequence[str] = ()
) -> tuple[Roles, list[str]]:
    """With the columns that are left as the states, unless some are named; and notes on those
    that are left out."""
    roles = given_roles(tables, options, states)
    if options.intervals == "profile":
        raise NullclineError("Profile intervals need typed equations; drop intervals or type them.")
    if roles.outputs:
        return roles, []
    chosen, notes = choose_states(tables, roles)
    return replace(roles, outputs=tuple(chosen)), notes


def check_rows(data: Data, source: str, most: int) -> None:
    """Refuse more rows than that."""
    if len(data) > most:
        raise NullclineError(
            f"{source} has {len(data):,} rows; the limit is {most:,}. Thin or shorten it."
        )


def check_states(data: Data, source: str, most_columns: int) -> None:
    """Refuse columns from which no model can be learned."""
    check_rows(data, source, limits.ROWS)
    if (count := len(data.roles.outputs + data.roles.inputs)) > most_columns:
        raise NullclineError(
            f"{source} has {count} states and inputs, and this model takes at most "
            f"{most_columns}. Choose some with --states."
        )
    for name, column in zip(data.roles.outputs, data.measured.T, strict=True):
        if np.nanmin(column) == np.nanmax(column):
            raise NullclineError(
                f"Column {name!r} of {source} is constant. Leave it out of the states."
            )


def steps_in_time(data: Data) -> int:
    """The measured rows that come later than the row before."""
    return int(np.sum(data.seen.any(axis=1) & (data.intervals > 0)))


def check_steps(data: Data, source: str) -> None:
    """Refuse too few rows to learn a model from."""
    if (steps := steps_in_time(data)) < _LEAST_STEPS:
        raise NullclineError(
            f"Too few rows: {source} has {steps} steps in time between measurements, and learning "
            f"a model takes at least {_LEAST_STEPS}. Add measurements, or type the equations."
        )


def _description(data: Data, hold: str) -> str:
    roles, size = data.roles, f"{len(data)} rows in {counted(len(data.runs), 'run')}"
    dose_rows = data.dosed
    # A row that only gives a dose lacks nothing.
    if blanks := int(np.isnan(data.readings[data.seen.any(axis=1) | ~dose_rows]).sum()):
        size += f", {blanks} cells blank"
    if censored := int(data.censored.sum()):
        size += f", {censored} cells beyond a limit"
    parts = [size, _time_description(roles)]
    if roles.run:
        parts.append(f"run: {roles.run}")
    more = len(roles.outputs) - _MOST_NAMED
    named = ", ".join(roles.outputs[:_MOST_NAMED])
    parts.append(f"measured: {named} and {more} more" if more > 0 else f"measured: {named}")
    if inputs := [n for at, n in enumerate(roles.inputs) if at not in roles.label_numbers.values()]:
        kind = "inputs" if hold == "auto" else f"inputs ({hold})"
        parts.append(f"{kind}: {', '.join(dict.fromkeys(map(roles.column_of, inputs)))}")
    if roles.doses:
        parts.append(f"doses: {', '.join(dict.fromkeys(map(roles.column_of, roles.doses)))}")
    return f"Read {'; '.join(parts)}."


def _time_description(roles: Roles) -> str:
    if not roles.time:
        return f"a row every {roles.step:g}"
    text = f"time: {roles.time}"
    if roles.unit:
        text += f", in {roles.unit}"
    if roles.unit and roles.origin:
        text += f" from {roles.origin.removesuffix('T00:00:00')}"
    return f"{text}, counted backward" if roles.backward else text


def _check_columns(data: Data, likelihood: Likelihood, tables: list[Table]) -> None:
    columns = zip(data.roles.outputs, data.measured.T, data.readings.T, strict=True)
    for name, column, reading in columns:
        if np.isnan(column).all():
            raise NullclineError(
                f"Column {name!r} of {tables[0].source} is blank, so there is nothing to fit."
            )
        if (refused := likelihood.refuses(reading)).any():
            raise NullclineError(
                f"In {_place(tables, int(data.rows[refused.argmax()]), name)}: the value "
                f"{likelihood.refusal}. Blank it, or use another noise model."
            )


def _place(tables: list[Table], row: int, column: str) -> str:
    table, own = locate(tables, row)
    return table.place(own, column)
