"""What was asked of time series, checked against the data before any fitting starts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nullcline import limits
from nullcline.choices import Auto, Hamiltonian, Learned, Markov, Method, Sparse
from nullcline.data.arranging import REPEATED, Arranged, arrange
from nullcline.data.boxes import are_snapshots
from nullcline.data.dataset import Data, Roles
from nullcline.data.reading import Source, load_tables
from nullcline.data.roles import choose_run, choose_states, choose_time, with_clock
from nullcline.data.table import Table
from nullcline.errors import NullclineError
from nullcline.files import without_folders
from nullcline.language.parser import parse
from nullcline.language.system import System, resolve
from nullcline.language.tree import Equation, Name
from nullcline.requests.options import ModelChoice, Options, model_or_text, named_columns
from nullcline.requests.pairing import pair

MOST_NETWORK_COLUMNS = 24
MOST_SPARSE_COLUMNS = 64
MOST_TYPED_ROWS = 1_000_000
MOST_TYPED_STATES = 200
_LEAST_ROWS = 8


@dataclass(frozen=True)
class Request:
    model: Learned | System
    method: Method
    options: Options
    arranged: Arranged
    tables: list[Table]

    @property
    def data(self) -> Data:
        return self.arranged.data

    @property
    def reading(self) -> tuple[str, ...]:
        """How the data were read, in sentences."""
        roles, runs = self.data.roles, len(self.data.runs)
        unit = f", in {roles.unit}" + f" from {roles.origin}".removesuffix("T00:00:00") * bool(
            roles.origin
        )
        parts = [
            f"time: {roles.time}" + unit * bool(roles.unit) + ", counted backward" * roles.backward
            if roles.time
            else f"a row every {roles.step:g}",
            *[f"run: {roles.run}"] * bool(roles.run),
            f"measured: {', '.join(roles.outputs)}",
            *[f"inputs ({roles.hold}): {', '.join(roles.inputs)}"] * bool(roles.inputs),
        ]
        blanks = int((~self.data.seen).sum())
        size = (
            f"{len(self.data)} rows in {runs} run{'s' * (runs != 1)}"
            + f", {blanks} cells blank" * bool(blanks)
        )
        return f"Read {size}; {'; '.join(parts)}.", *self.arranged.notes


def prepare(sources: Source | Sequence[Source], model: ModelChoice, options: Options) -> Request:
    choice = model_or_text(model)
    tables = load_tables(sources, options.conventions)
    table = tables[0]
    states = named_columns(table, options.states, "a state")
    if isinstance(choice, Hamiltonian):
        positions = named_columns(table, choice.positions, "a position")
        momenta = named_columns(table, choice.momenta, "a momentum")
        choice = replace(choice, positions=positions, momenta=momenta)
        states = states or (positions + momenta) * bool(positions and momenta)
    inputs = named_columns(table, options.inputs, "an input")
    taken = [*states, *inputs, *(_defined(choice) if isinstance(choice, str) else ())]
    time = choose_time(table, _text(options.time), options.step, [*taken, _text(options.run) or ""])
    run = choose_run(table, _text(options.run), [*taken, time or ""])
    _check_distinct([*states, *inputs, *filter(None, (time, run))])
    step = None if options.step is None else float(options.step)
    roles = Roles(time, run, tuple(states), tuple(inputs), options.hold, step)
    roles = with_clock(roles, tables, options.direction)
    notes = [note for table in tables for note in table.notes]
    wanted: Learned | System
    if isinstance(choice, str):
        wanted = _system(choice, table, roles, options)
        roles = replace(roles, outputs=wanted.outputs, inputs=wanted.inputs)
    else:
        wanted = choice
        if options.intervals == "profile":
            raise NullclineError(
                "Profile intervals need typed equations; drop intervals or type them."
            )
        if not states:
            states, left_out = choose_states(tables, roles)
            roles, notes = replace(roles, outputs=tuple(states)), notes + left_out
    arranged = arrange(tables, roles)
    notes += [*arranged.notes, *_spikes(arranged.data, tables)]
    if isinstance(wanted, Markov) and are_snapshots(arranged.data):
        members = "Rows that share a time are members of one population."
        notes = [members if note == REPEATED else note for note in notes]
    _check_data(wanted, arranged.data, options, tables)
    wanted, method = pair(wanted, options, arranged)
    arranged = replace(arranged, notes=without_folders(notes, (each.source for each in tables)))
    return Request(wanted, method, options, arranged, tables)


def _defined(text: str) -> list[str]:
    return [statement.target.name for statement in parse(text) if isinstance(statement, Equation)]


def _text(name: object) -> str | None:
    return None if name is None else str(name)


def _check_distinct(columns: list[str]) -> None:
    if repeated := [name for name in columns if columns.count(name) > 1]:
        raise NullclineError(
            f"Column {repeated[0]!r} is named twice among time, run, states and inputs. It can "
            "have one role only."
        )


def _system(text: str, table: Table, roles: Roles, options: Options) -> System:
    if options.hidden:
        raise NullclineError(
            "hidden is for learned models. In typed equations, any state without a column is "
            "hidden."
        )
    defined = _defined(text)
    reserved = (roles.time, roles.run, *["t"] * ("t" not in defined))
    columns = [name for name in table.names if name not in reserved]
    measurable = roles.outputs or columns

    def column_of_state(name: Name) -> str | None:
        state = name.name + "'" * name.primes
        column = table.match(state)
        # A loose match must not take the column of another state.
        return (
            column if column in measurable and (column == state or column not in defined) else None
        )

    system = resolve(text, columns, column_of_state, roles.time)
    for option, given, found in (
        ("states", roles.outputs, system.outputs),
        ("inputs", roles.inputs, system.inputs),
    ):
        if unused := [name for name in given if name not in found]:
            raise NullclineError(
                f"{option} names {unused[0]!r}, but the equations do not use it as one."
            )
    return system


def _check_data(model: Learned | System, data: Data, options: Options, tables: list[Table]) -> None:
    source, typed = tables[0].source, isinstance(model, System)
    if len(data) > (most := MOST_TYPED_ROWS if typed else limits.ROWS):
        raise NullclineError(
            f"{source} has {len(data):,} rows; the limit is {most:,}. Thin or shorten it."
        )
    if isinstance(model, System) and len(model.states) > MOST_TYPED_STATES:
        raise NullclineError(
            f"The equations have {len(model.states)} states; the limit is {MOST_TYPED_STATES}."
        )
    sparse = (
        isinstance(model, Auto | Sparse)
        and not options.hidden
        and options.method in (None, "gauss-newton")
    )
    most = MOST_SPARSE_COLUMNS if sparse else MOST_NETWORK_COLUMNS
    if not typed and (count := len(data.roles.outputs + data.roles.inputs)) > most:
        raise NullclineError(
            f"{source} has {count} states and inputs, and this model takes at most {most}. Choose "
            "some with --states."
        )
    for name, column in zip(data.roles.outputs, data.measured.T, strict=True):
        if np.isnan(column).all():
            raise NullclineError(
                f"Column {name!r} of {source} is blank, so there is nothing to fit."
            )
        if not typed and np.nanmin(column) == np.nanmax(column):
            raise NullclineError(
                f"Column {name!r} of {source} is constant. Leave it out of the states."
            )
        if options.noise == "log" and (column <= 0).any():
            raise NullclineError(
                f"In {_place(tables, int(data.rows[(column <= 0).argmax()]), name)}: the value "
                "is not positive, so it has no logarithm. Blank it, or use another noise model."
            )
    rows = int(np.sum(data.seen.any(axis=1) & (data.intervals > 0)))
    if isinstance(model, System):
        system = model
        unknowns = len(system.parameters) + len(data.runs) * (
            len(system.states) - len(system.starts)
        )
        if data.seen.sum() <= unknowns or (rows == 0 and not system.starts):
            raise NullclineError(
                f"Too few rows: {source} has {data.seen.sum()} measured values, for {unknowns} "
                "unknown parameters and starts. Add measurements at more times, or state some "
                "of the unknowns."
            )
    elif rows < _LEAST_ROWS - 1 and not isinstance(model, Markov):
        raise NullclineError(
            f"Too few rows: {source} has {rows} steps in time between measurements, and learning a "
            f"model takes at least {_LEAST_ROWS - 1}. Add measurements, or type the equations."
        )


def _spikes(data: Data, tables: list[Table]) -> list[str]:
    """One wild value outweighs all others in least squares. It may be real, so it is only named."""
    notes = []
    for name, column, seen in zip(data.roles.outputs, data.measured.T, data.seen.T, strict=True):
        values, inner = (
            column[seen],
            np.flatnonzero(~data.first[seen][1:-1] & ~data.first[seen][2:]) + 1,
        )
        if len(inner) < 10:
            continue
        jumps = np.abs(values[inner] - np.median([values[inner + k] for k in (-1, 0, 1)], axis=0))
        worst = inner[jumps.argmax()]
        if jumps.max() > 2 * np.ptp(np.delete(values, worst)):
            place = _place(tables, int(data.rows[seen][worst]), name)
            notes.append(
                f"In {place}: {values[worst]:g} lies far from all others. If it is a mistake, "
                "blank it."
            )
    return notes


def _place(tables: list[Table], row: int, column: str) -> str:
    for table in tables[:-1]:
        if row < len(table.frame):
            return table.place(row, column)
        row -= len(table.frame)
    return tables[-1].place(row, column)
