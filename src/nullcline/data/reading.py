"""Tables from files of each kind, and from memory."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from nullcline.data import arrays, workbooks
from nullcline.data.block import find_table
from nullcline.data.cells import Conventions
from nullcline.data.column_roles import Roles
from nullcline.data.delimited import Delimited
from nullcline.data.long_tables import roughly_wide
from nullcline.data.moments import day_column, in_zone, is_date_column, read_moments
from nullcline.data.roles import choose_run
from nullcline.data.table import Table, from_frame
from nullcline.data.zones import zone_named
from nullcline.errors import NullclineError
from nullcline.files import STANDARD_INPUT, read_bytes

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame


def read(
    path: str | os.PathLike[str],
    *,
    decimal: str | None = None,
    dates: str | None = None,
    sheet: str | None = None,
    clock: str | None = None,
    timezone: str | None = None,
    long: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """The DataFrame that `fit` would see in a file. Ambiguous dates and times stay as written."""
    table = load_tables(path, Conventions(decimal, dates, sheet, clock, timezone, long))[0]
    table = roughly_wide(table, None, None)
    frame, roles = table.frame.copy(), Roles(None, None, (), clock=None)
    with suppress(NullclineError):
        roles = replace(roles, run=choose_run(table, None, ()))
    for name in table.names:
        if is_date_column(table, name):
            # The column may never be used. If it is, `fit` names its fault.
            with suppress(NullclineError):
                frame[name] = _converted(table, name, roles)
    return frame


def _converted(table: Table, column: str, roles: Roles) -> pd.Series:
    """Durations, or date-times: in the zone that is given, and else as written or in UTC."""
    moments, zone = read_moments(table, column, roles), table.conventions.timezone
    values = moments.values
    if moments.are_durations:
        return values
    if day_column(table, column):
        return values - values.dt.normalize()
    if values.dt.tz is None and (zone is None or moments.are_days):
        return values
    return in_zone(moments, table, column, roles).values.dt.tz_convert(zone and zone_named(zone))


def load_tables(sources: object, conventions: Conventions) -> list[Table]:
    """A table for each path, DataFrame or array, of which there may be one or a list."""
    if not isinstance(sources, list | tuple):
        return [_table(sources, "the table", conventions)]
    if not sources:
        raise NullclineError("The list of tables is empty.")
    return [_table(each, f"table {n}", conventions) for n, each in enumerate(sources, 1)]


def _table(source: object, name: str, conventions: Conventions) -> Table:
    if isinstance(source, Table):
        return source
    if isinstance(source, pd.DataFrame):
        return from_frame(source, name, conventions)
    if isinstance(source, np.ndarray):
        return arrays.from_arrays({"": source}, name, conventions)
    if isinstance(source, str | os.PathLike):
        return _file(Path(source), conventions)
    raise NullclineError(
        f"Give the data as a file's path or a pandas DataFrame, not {type(source).__name__}."
    )


def _file(path: Path, conventions: Conventions) -> Table:
    suffix, content = path.suffix.lower(), read_bytes(path)
    source = "standard input" if path == STANDARD_INPUT else str(path)
    if suffix in arrays.SUFFIXES:
        found, others = arrays.load(content, suffix, source)
        table = arrays.from_arrays(found, source, conventions)
        notes = [f"Left out, as no arrays of numbers: {', '.join(others)}."] if others else []
        return replace(table, form="arrays", notes=(*table.notes, *notes))
    if suffix in workbooks.PARQUET_SUFFIXES:
        table = from_frame(workbooks.parquet_frame(content, source), source, conventions)
        return replace(table, form="Parquet")
    if suffix in workbooks.WORKBOOK_SUFFIXES:
        sheet = workbooks.read_sheet(content, source, conventions.sheet)
        table = find_table(sheet.cells, source, conventions)
        return replace(table, form=f"the sheet {sheet.title!r}", notes=sheet.notes + table.notes)
    text = Delimited(content, source)
    del content
    table = find_table(text.cells, source, conventions, text.delimiter == ";", text.comment_before)
    if table.conventions.decimal == ",":
        return replace(table, form=f"{text.form}, with decimal commas")
    return replace(table, form=text.form)
