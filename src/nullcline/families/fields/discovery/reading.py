"""A table whose fields obey equations that are not known, checked before any fitting starts."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from nullcline.data.clock import time_notes
from nullcline.data.column_roles import Roles
from nullcline.data.dataset import Data
from nullcline.data.reading import load_tables
from nullcline.data.table import Table
from nullcline.errors import NullclineError, listed
from nullcline.families.fields.discovery import FoundFields
from nullcline.families.fields.discovery.writing import Naming
from nullcline.families.fields.reading import coordinate_roles, description, measurements
from nullcline.families.fields.suitability import too_few_points
from nullcline.files import without_folders
from nullcline.language.tree import FUNCTIONS
from nullcline.spec.options import Options
from nullcline.spec.request import Request, named_columns

# The library grows with the cube of their number.
_MOST_FIELDS = 6


def read_unknown_fields(sources: Any, options: Options) -> Request:
    """The request; or a refusal."""
    if sources is None:
        raise NullclineError("Equations can be found only from data. Give a table, or type them.")
    if options.method is not None:
        raise NullclineError("A method for a field is for typed equations. Drop it, or type them.")
    tables = load_tables(sources, options.conventions)
    roles = coordinate_roles(tables, True, options)
    roles = replace(roles, outputs=_field_columns(tables[0], roles, options))
    data = measurements(tables, roles, 0)
    _check_variety(data, tables[0].source)
    naming = _naming(roles)
    notes = [note for table in tables for note in table.notes] + time_notes(tables, roles)
    renamed = zip(roles.space + roles.outputs, naming.coordinates[1:] + naming.fields, strict=True)
    notes += [
        f"Column {column!r} is taken as {name}." for column, name in renamed if column != name
    ]
    reading = description(data), *without_folders(notes, (table.source for table in tables))
    return Request(FoundFields(naming), options, tables, data, reading)


def _field_columns(table: Table, roles: Roles, options: Options) -> tuple[str, ...]:
    others = [name for name in table.names if name not in (roles.time, *roles.space)]
    columns = named_columns(table, options.states, "a field") or [*filter(table.is_numeric, others)]
    if not columns:
        raise NullclineError(f"{table.source} has no column of numbers besides its coordinates.")
    if len(columns) > _MOST_FIELDS:
        raise NullclineError(
            f"Equations are found for at most {_MOST_FIELDS} fields, and {table.source} has "
            f"{listed(columns)}. Choose some with --states."
        )
    return tuple(columns)


def _check_variety(data: Data, source: str) -> None:
    if lacks := too_few_points(data):
        raise NullclineError(
            f"{source} has too few points for a derivative. To find equations it needs {lacks}. "
            "Typed ones need fewer."
        )
    for name, values in zip(data.roles.outputs, data.measured.T, strict=True):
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
