"""A table whose fields obey equations that are not known, checked before any fitting starts."""

import re
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from nullcline.data.clock import time_notes
from nullcline.data.column_roles import Roles
from nullcline.data.dataset import Data
from nullcline.data.grids import Grid
from nullcline.data.reading import load_tables
from nullcline.data.roles import choose_states
from nullcline.data.table import Table
from nullcline.errors import NullclineError, listed
from nullcline.families.fields.discovery import FoundFields
from nullcline.families.fields.discovery.writing import Naming
from nullcline.families.fields.reading import (
    coordinate_roles,
    description,
    measurements,
    without_spikes,
)
from nullcline.families.fields.suitability import too_few_points
from nullcline.files import without_folders
from nullcline.language.tree import FUNCTIONS
from nullcline.spec.options import Options
from nullcline.spec.request import Request, named_columns

# The library grows with the cube of their number.
_MOST_FIELDS = 6
# Of all the times: what each field must span, or a spline would make up the rest.
_LEAST_SPAN = 0.8
# The square of its fifth power is the largest float.
_LARGEST = 1e30
# Repeats of one field differ by less than so many times its noise, and this share of its spread.
_REPEATS, _SLIGHT = 2.0, 0.01


def read_unknown_fields(sources: Any, options: Options) -> Request:
    """The request; or a refusal."""
    if sources is None:
        raise NullclineError("Equations can be found only from data. Give a table, or type them.")
    if options.method is not None:
        raise NullclineError("A method for a field is for typed equations. Drop it, or type them.")
    tables = load_tables(sources, options.conventions)
    roles = coordinate_roles(tables, True, options)
    columns, left_out = _field_columns(tables, roles, options)
    roles = replace(roles, outputs=columns)
    data = measurements(tables, roles, 0)
    _check_size(data, tables[0].source)
    if grid := Grid.of(data):
        _check_repeats(data, grid)
    if grid and not options.states and 0 < sum(are_fields := _vary_both_ways(grid)) < len(columns):
        others = [name for name, each in zip(columns, are_fields, strict=True) if not each]
        left_out.append(f"Left out, as changing only in time or only in space: {listed(others)}.")
        roles = replace(roles, outputs=tuple(compress(columns, are_fields)))
        data = measurements(tables, roles, 0)
        grid = Grid.of(data)
    naming = _naming(roles)
    notes = (
        [note for table in tables for note in table.notes] + time_notes(tables, roles) + left_out
    )
    renamed = zip(roles.space + roles.outputs, naming.coordinates[1:] + naming.fields, strict=True)
    notes += [
        f"Column {column!r} is taken as {name}." for column, name in renamed if column != name
    ]
    reading = description(data), *without_folders(notes, (table.source for table in tables))
    request = without_spikes(Request(FoundFields(naming), options, tables, data, reading), grid)
    _check_variety(request.data, tables[0].source)
    return request


def _field_columns(
    tables: list[Table], roles: Roles, options: Options
) -> tuple[tuple[str, ...], list[str]]:
    """The fields; and a note of the columns that are left out."""
    table, notes = tables[0], list[str]()
    if not (columns := named_columns(table, options.states, "a field")):
        columns, notes = choose_states(tables, replace(roles, inputs=roles.space))
    if len({*columns} - {roles.time, *roles.space}) < len(columns):
        raise NullclineError("states must name each field once, and no coordinate.")
    if len(columns) > _MOST_FIELDS:
        raise NullclineError(
            f"Equations are found for at most {_MOST_FIELDS} fields, and {table.source} has "
            f"{listed(columns)}. Choose some with --states."
        )
    return tuple(columns), notes


def _check_repeats(data: Data, grid: Grid) -> None:
    """Values at one point are averaged, which is right only for repeats of one run."""
    repeats = len(data) / np.count_nonzero(np.bincount(grid.cells))
    if repeats == 1:
        return
    left = data.measured - grid.values.reshape(len(grid.values), -1)[:, grid.cells].T
    scatter = np.sqrt(np.nanmean(left**2, axis=0) * repeats / (repeats - 1))
    differs = scatter > _REPEATS * np.sqrt(repeats) * grid.noise + _SLIGHT * grid.spreads
    if differs.any():
        raise NullclineError(
            f"{data.roles.outputs[differs.argmax()]!r} has several values at the same time and "
            "place, which differ by more than noise. If they are separate runs, fit each by "
            "itself; if they differ in another coordinate, name that in --space too."
        )


def _vary_both_ways(grid: Grid) -> list[bool]:
    """For each column, whether it changes in time and in space, as a frame's number does not."""
    by_time = grid.values.reshape(*grid.values.shape[:2], -1)
    return [
        all(np.any(np.fmax.reduce(each, side) > np.fmin.reduce(each, side)) for side in (0, 1))
        for each in by_time
    ]


def _check_size(data: Data, source: str) -> None:
    if lacks := too_few_points(data):
        raise NullclineError(
            f"{source} has too few points for a derivative. To find equations it needs {lacks}. "
            "Typed ones need fewer."
        )
    for name, seen in zip(data.roles.outputs, data.seen.T, strict=True):
        if np.ptp(data.inputs[seen, 0]) < _LEAST_SPAN * np.ptp(data.inputs[:, 0]):
            raise NullclineError(
                f"In {source}, {name!r} is measured over only a part of the times. Drop the other "
                "times, or choose the fields with --states."
            )


def _check_variety(data: Data, source: str) -> None:
    for name, values in zip(data.roles.outputs, data.measured.T, strict=True):
        if np.nanmax(np.abs(values)) > _LARGEST:
            raise NullclineError(f"In {source}, {name!r} is too large for its powers. Rescale it.")
        if np.nanmin(values) == np.nanmax(values):
            raise NullclineError(
                f"In {source}, {name!r} never changes, so it obeys no equation that could be "
                "found. Choose the fields with --states."
            )


def _naming(roles: Roles) -> Naming:
    """The columns' own names, if derivatives of them can be written and read."""
    is_plain = all(name in ("x", "y", "z") for name in roles.space)
    coordinates = "t", *(roles.space if is_plain else ("x", "y")[: len(roles.space)])
    taken = {*coordinates, *FUNCTIONS, "dW", "if"}
    are_plain = all(
        re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII)
        and not re.search(r"_[txyz]*$", name)
        and name not in taken
        for name in roles.outputs
    )
    return Naming(coordinates, roles.outputs if are_plain else (*"uvwpqr"[: len(roles.outputs)],))
