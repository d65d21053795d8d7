"""What was asked of a field, checked before any fitting starts."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nullcline.choices import METHODS, Continuous, Discrete, name_of
from nullcline.data.clock import read_times, set_clock, time_notes
from nullcline.data.dataset import Roles
from nullcline.data.reading import load_tables
from nullcline.data.roles import choose_time
from nullcline.data.table import Table
from nullcline.errors import NullclineError, listed
from nullcline.files import without_folders
from nullcline.language.field_system import FieldSystem, mentions_time, resolve_field
from nullcline.language.posing import check_explicit, check_posed, check_scale, periodic_sides
from nullcline.limits import ROWS
from nullcline.requests.options import ModelChoice, Options, model_or_text, named_columns

_LEAST_VALUES = 8
_MOST_SNAPSHOTS = 1000


@dataclass(frozen=True)
class FieldRequest:
    system: FieldSystem
    method: Continuous
    seed: int
    roles: Roles
    # The field that each column measures.
    measured: tuple[int, ...]
    # The coordinates of each row, and its values; NaN is "not measured".
    points: np.ndarray
    values: np.ndarray
    low: np.ndarray
    high: np.ndarray
    periodic: tuple[bool, ...]
    notes: tuple[str, ...]

    @property
    def reading(self) -> tuple[str, ...]:
        roles = self.roles
        columns = f"time: {roles.time}; " * bool(roles.time) + f"space: {', '.join(roles.space)}"
        read = f"Read {len(self.points)} points; {columns}; measured: {', '.join(roles.outputs)}."
        return read if len(self.points) else "No data: solving from the conditions.", *self.notes


def prepare_field(sources: Any, model: ModelChoice, options: Options) -> FieldRequest:
    text, method = model_or_text(model), _method(options)
    if not isinstance(text, str):
        raise NullclineError('space needs typed equations, such as -m "u_t = nu*u_xx".')
    tables = [] if sources is None else load_tables(sources, options.conventions)
    roles = _coordinates(tables, text, options)
    symbols = ("t",) * bool(roles.time) + _symbols(roles.space, text)
    system, columns = _match(tables, text, symbols, roles, options)
    roles = replace(roles, outputs=tuple(columns.values()))
    points, values = np.zeros((0, len(symbols))), np.zeros((0, 0))
    if tables:
        points, values = _measurements(tables, roles, len(system.parameters))
    low, high = _box(system, points)
    periodic = periodic_sides(system, low, high)
    check_scale(system)
    if isinstance(method, Discrete):
        check_explicit(system)
        _check_snapshots(points)
    check_posed(system, periodic, [*columns], points)
    notes = [note for table in tables for note in table.notes] + time_notes(tables, roles)
    notes += [f"Column {c!r} is taken as {name}." for name, c in columns.items() if c != name]
    measured = tuple(map(system.fields.index, columns))
    return FieldRequest(
        system,
        method,
        options.seed,
        roles,
        measured,
        points,
        values,
        low,
        high,
        periodic,
        without_folders(notes, (table.source for table in tables)),
    )


def points_of(table: Table, roles: Roles) -> np.ndarray:
    times = [read_times(table, table.find(roles.time, "time"), roles)] if roles.time else []
    return np.column_stack([*times, *(table.numbers(table.find(n, "space")) for n in roles.space)])


def _method(options: Options) -> Continuous:
    plain = Options()
    for name in (
        "run",
        "inputs",
        "step",
        "hidden",
        "latents",
        "hold",
        "noise",
        "intervals",
        "direction",
    ):
        if getattr(options, name) != getattr(plain, name):
            raise NullclineError(f"{name} is for time series, not for a field. Drop it.")
    method = options.method or "continuous"
    method = METHODS[method]() if isinstance(method, str) else method
    if not isinstance(method, Continuous):
        raise NullclineError(
            f"A field is fitted by the method continuous or discrete, not {name_of(method)}."
        )
    return method


def _coordinates(tables: list[Table], text: str, options: Options) -> Roles:
    given = options.space or ()
    space = [name.strip() for name in (given.split(",") if isinstance(given, str) else given)]
    space = named_columns(tables[0], given, "space") if tables else space
    if not 1 <= len(set(space) - {"", "t"}) == len(space) <= 2:
        raise NullclineError(f"space is {given!r}; it must name one or two coordinates besides t.")
    time = "t" if mentions_time(text) else None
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


def _measurements(
    tables: list[Table], roles: Roles, unknowns: int
) -> tuple[np.ndarray, np.ndarray]:
    rows = []
    for table in tables:
        points = points_of(table, roles)
        values = np.column_stack([table.numbers(table.find(n, "a field")) for n in roles.outputs])
        seen = ~np.isnan(values).all(axis=1)
        if (lost := seen & np.isnan(points).any(axis=1)).any():
            place = table.place(int(lost.argmax()))
            raise NullclineError(
                f"In {place}: a coordinate is blank. Fill it in, or delete the row."
            )
        rows.append(np.hstack([points, values])[seen])
    # Sorted, so that the order of the rows cannot change the fit.
    whole = np.vstack(rows)
    points, values = np.hsplit(whole[np.lexsort(whole.T[::-1])], [points.shape[1]])
    fewest = int((~np.isnan(values)).sum(axis=0).min())
    if fewest < _LEAST_VALUES + unknowns or len(points) > ROWS:
        raise NullclineError(
            f"{tables[0].source} has {fewest:,} values of a field; it needs from "
            f"{_LEAST_VALUES + unknowns} to {ROWS:,}."
        )
    return points, values


def _box(system: FieldSystem, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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


def _check_snapshots(points: np.ndarray) -> None:
    count = len(np.unique(points[:, 0]))
    if count > _MOST_SNAPSHOTS or 2 * count > len(points) > 0:
        raise NullclineError(
            f"The discrete method steps between snapshots, but these {len(points)} points lie at "
            f"{count} different times. Use the method continuous."
        )
