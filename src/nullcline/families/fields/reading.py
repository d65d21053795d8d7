"""What was asked of a field, checked before any fitting starts."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nullcline.data.clock import set_clock, time_notes
from nullcline.data.column_roles import Roles
from nullcline.data.dataset import Data
from nullcline.data.grid_spikes import field_spikes
from nullcline.data.grids import Grid
from nullcline.data.reading import load_tables
from nullcline.data.roles import choose_time
from nullcline.data.table import Table
from nullcline.errors import NullclineError, counted, listed
from nullcline.families.fields import Continuous, FieldEquations, WeakFieldEquations
from nullcline.families.fields.suitability import weak_form_lacks
from nullcline.files import without_folders
from nullcline.language.field_system import FieldSystem, mentions_time, resolve_field
from nullcline.language.posing import check_explicit, check_posed, check_scale, periodic_sides
from nullcline.limits import ROWS
from nullcline.pipeline.family import chosen_method
from nullcline.shapes import Float, Sites
from nullcline.spec.options import Options
from nullcline.spec.points import field_data, field_rows
from nullcline.spec.request import Request, named_columns

# Values of a field beyond its unknown coefficients: a few to fit, and one to hold out.
_LEAST_VALUES = 8
# Each pair of snapshots is a step, which needs collocation points of its own.
_MOST_SNAPSHOTS = 1000


@dataclass(frozen=True)
class FieldSpecification:
    """The equations, the box on which they hold, and how they are to be fitted."""

    system: FieldSystem
    method: Continuous
    # The field that each column measures.
    measured: tuple[int, ...]
    low: Float[np.ndarray, " coordinates"]
    high: Float[np.ndarray, " coordinates"]
    periodic: tuple[bool, ...]
    # Whether the data allow the weak form, and the network may start from it.
    has_weak_form: bool = False


def read_field(family: FieldEquations, sources: Any, options: Options) -> Request:
    """The request; or a refusal, before any fitting starts. `sources` may be None."""
    text, method = family.text, (chosen_method(options.method) or Continuous()).for_field()
    tables = [] if sources is None else load_tables(sources, options.conventions)
    roles = coordinate_roles(tables, mentions_time(text), options)
    symbols = _symbols(roles.space, text)
    symbols = ("t", *symbols) if roles.time else symbols
    system, columns = _match(tables, text, symbols, roles, options)
    roles = replace(roles, outputs=tuple(columns.values()))
    data = field_data(roles, np.zeros((0, len(symbols))), np.zeros((0, 0)))
    if tables:
        data = measurements(tables, roles, len(system.parameters))
    low, high = _box(system, data.inputs)
    periodic = periodic_sides(system, low, high)
    if not system.nets:
        check_scale(system)
    method.check_field(system, data.inputs)
    check_posed(system, periodic, [*columns], data.inputs)
    notes = [note for table in tables for note in table.notes] + time_notes(tables, roles)
    notes += [f"Column {c!r} is taken as {name}." for name, c in columns.items() if c != name]
    reading = description(data), *without_folders(notes, (table.source for table in tables))
    measured = tuple(map(system.fields.index, columns))
    problem = FieldSpecification(system, method, measured, low, high, periodic)
    return _by_the_best_form(Request(family, options, tables, data, reading), problem)


def _by_the_best_form(request: Request, problem: FieldSpecification) -> Request:
    """The weak form, where a grid resolves the fields; and a network if that does not do."""
    system, data = problem.system, request.data
    lacks = weak_form_lacks(system, problem.measured, data, problem.low, problem.high)
    grid = None if lacks else Grid.of(data)
    request = request if lacks else without_spikes(request, grid)
    grid = Grid.of(request.data) if grid and request.data is not data else grid
    if system.nets:
        if lacks or request.options.method:
            raise NullclineError(
                "A net(...) in a field is fitted by the weak form, which needs "
                f"{lacks or 'no method'}. Otherwise write the term out."
            )
        return replace(request, family=WeakFieldEquations(problem))
    problem = replace(problem, has_weak_form=grid is not None)
    by_network = replace(request, family=FieldEquations(system.text, problem))
    if grid is None or request.options.method or not grid.is_resolved:
        return by_network
    return replace(request, family=WeakFieldEquations(problem), fallbacks=(by_network,))


def without_spikes(request: Request, grid: Grid | None) -> Request:
    """With its wild values blank, and a note of them. The `grid` is that of its data."""
    data = request.data
    if request.options.outliers == "keep" or not (wild := field_spikes(data, grid)).any():
        return request
    rows, columns = np.nonzero(wild)
    offsets = np.abs(data.measured[wild] - np.nanmedian(data.measured, axis=0)[columns])
    row, column = rows[offsets.argmax()], columns[offsets.argmax()]
    names = zip((data.roles.time, *data.roles.space), data.inputs[row], strict=True)
    note = (
        f"Left out {counted(len(rows), 'value')} far from all around: "
        f"{data.roles.outputs[column]} = {data.measured[row, column]:.4g} at "
        f"{', '.join(f'{name} = {value:.4g}' for name, value in names)}"
        f"{', and others' if len(rows) > 1 else ''}."
    )
    return replace(request, data=data.without(wild), left_out=(note,))


def description(data: Data) -> str:
    """How the points were read."""
    if not len(data):
        return "No data: solving from the conditions."
    roles, time = data.roles, f"time: {data.roles.time}; " if data.roles.time else ""
    columns = f"{time}space: {', '.join(roles.space)}; measured: {', '.join(roles.outputs)}"
    return f"Read {len(data)} points; {columns}."


def coordinate_roles(tables: list[Table], timed: bool, options: Options) -> Roles:
    """The columns of space; and that of time, if the equations are `timed` or one is named."""
    given = options.space or ()
    space = [name.strip() for name in (given.split(",") if isinstance(given, str) else given)]
    space = named_columns(tables[0], given, "space") if tables else space
    if not 1 <= len(set(space) - {"", "t"}) == len(space) <= 2:
        raise NullclineError(f"space is {given!r}; it must name one or two coordinates besides t.")
    time = "t" if timed else None
    if tables and (time or options.time):
        others = [name for name in tables[0].axes if name not in space]
        named = options.time or (others[0] if len(others) == 1 else None)
        time = choose_time(tables[0], named, None, space)
    roles = Roles(time, None, (), space=tuple(space))
    return set_clock(roles, tables) if tables and time else roles


def _symbols(space: tuple[str, ...], text: str) -> tuple[str, ...]:
    """Coordinates go by their columns' names if the equations use those, and else by x and y."""
    used = all(
        re.search(rf"(?<!\w){re.escape(name)}(?!\w)|_[txyz]*{re.escape(name)}", text)
        for name in space
    )
    plain = all(re.fullmatch("[a-zA-Z]", name) and name in "xyz" for name in space)
    return space if used or plain else ("x", "y")[: len(space)]


def _match(
    tables: list[Table], text: str, symbols: tuple[str, ...], roles: Roles, options: Options
) -> tuple[FieldSystem, dict[str, str]]:
    """The system, and the column of each measured field."""
    if not tables:
        return resolve_field(text, symbols, ()), {}
    table = tables[0]
    spare = named_columns(table, options.states, "a field") or table.names
    spare = [name for name in spare if name not in (roles.time, *roles.space, *symbols)]
    system = resolve_field(text, symbols, spare)
    columns = {name: table.match(name) or "" for name in system.fields}
    columns = {
        name: column
        for name, column in columns.items()
        if column in spare and (column == name or column not in columns)
    }
    numeric = list(filter(table.is_numeric, spare))
    if not columns and len(system.fields) == len(numeric) == 1:
        return system, {system.fields[0]: numeric[0]}
    if not columns:
        raise NullclineError(
            f"No column of {table.source} is named after a field; the fields are "
            f"{listed(system.fields)}, and the columns {listed(table.names)}. Rename one, or "
            "choose it with --states."
        )
    return system, columns


def measurements(tables: list[Table], roles: Roles, unknowns: int) -> Data:
    """The rows that hold a value; or a refusal, if they are too few for the `unknowns`."""
    rows = []
    for table in tables:
        for name in roles.outputs:
            table.find(name, "a field")
        own = field_rows([table], roles)
        seen = own.seen.any(axis=1)
        if (lost := seen & np.isnan(own.inputs).any(axis=1)).any():
            raise NullclineError(
                f"In {table.place(int(lost.argmax()))}: a coordinate is blank. Fill it in, or "
                "delete the row."
            )
        rows.append(np.hstack([own.inputs, own.measured])[seen])
    data = field_data(roles, *np.hsplit(np.vstack(rows), [own.inputs.shape[1]]))
    fewest = int(data.seen.sum(axis=0).min())
    if fewest < _LEAST_VALUES + unknowns or len(data) > ROWS:
        raise NullclineError(
            f"{tables[0].source} has {fewest:,} values of a field; it needs from "
            f"{_LEAST_VALUES + unknowns} to {ROWS:,}."
        )
    return data


def _box(system: FieldSystem, points: Sites) -> tuple[Float[np.ndarray, " coordinates"], ...]:
    """Each end is as stated, or else as far as the data and the conditions reach."""
    ends = []
    for side, name in enumerate(system.coordinates):
        places = [place[side] for each in system.conditions for place in each.places]
        known = np.r_[points[:, side], [value for value in places if value is not None]]
        low, high = system.bounds[name]
        low = low if np.isfinite(low) else known.min(initial=np.inf)
        high = high if np.isfinite(high) else known.max(initial=-np.inf)
        if not low < high:
            raise NullclineError(
                f"Nothing says how far {name} reaches. Add a line such as 0 < {name} < 1 to the "
                "equations."
            )
        if len(beyond := known[np.abs(known - (low + high) / 2) > (high - low) * 0.500001]):
            raise NullclineError(
                f"The data or a condition has {name} = {beyond[0]:.6g}, outside the stated range "
                f"{low:.6g} to {high:.6g}. Widen the range, or drop those rows."
            )
        ends.append((low, high))
    low, high = np.transpose(ends)
    return low, high


def check_snapshots(system: FieldSystem, points: Sites) -> None:
    """Refuse what cannot be stepped from one snapshot to the next."""
    check_explicit(system)
    count = len(np.unique(points[:, 0]))
    if count > _MOST_SNAPSHOTS or 2 * count > len(points) > 0:
        raise NullclineError(
            f"The discrete method steps between snapshots, but these {len(points)} points lie at "
            f"{count} different times. Use the method continuous."
        )
