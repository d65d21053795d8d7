"""The time column as numbers."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nullcline.data.cells import as_moments, is_dated
from nullcline.data.dataset import Roles
from nullcline.data.table import Table
from nullcline.errors import NullclineError


def set_clock(roles: Roles, tables: list[Table]) -> Roles:
    """Dates count in days and date-times in seconds, from the first of them."""
    if roles.time is None or not is_dated(tables[0].frame[tables[0].find(roles.time, "time")]):
        return roles
    moments = pd.concat([_moments(table, table.find(roles.time, "time")) for table in tables])
    if moments.dtype.kind == "m":
        return replace(roles, unit="seconds")
    whole_days = all(_at_midnight(table, table.find(roles.time, "time")) for table in tables)
    return replace(
        roles, unit="days" if whole_days else "seconds", origin=moments.min().isoformat()
    )


def read_times(table: Table, column: str, roles: Roles) -> np.ndarray:
    """NaN where the cell is blank."""
    if not is_dated(table.frame[column]):
        return table.numbers(column)
    moments = _moments(table, column)
    if roles.unit is None or (roles.origin is None and moments.dtype.kind == "M"):
        raise NullclineError(
            f"Column {column!r} of {table.source} holds dates, but the model's time is a number."
        )
    if moments.dtype.kind == "M":
        moments = moments - pd.Timestamp(str(roles.origin))
    return (moments / pd.Timedelta(**{roles.unit: 1})).to_numpy(dtype=float, na_value=np.nan)


def _at_midnight(table: Table, column: str) -> bool:
    cells = table.frame[column]
    moments = (cells if cells.dtype.kind == "M" else _moments(table, column)).dropna()
    return bool((moments == moments.dt.normalize()).all())


def _moments(table: Table, column: str) -> pd.Series:
    cells = table.frame[column]
    if not is_dated(cells):
        raise NullclineError(
            f"Column {column!r} holds dates in one table, but not in {table.source}."
        )
    moments, *others = as_moments(cells, table.conventions)
    if others:
        row = int((moments != others[0]).to_numpy().argmax())
        raise NullclineError(
            f"In {table.place(row, column)}: {cells.iloc[row]!r} could be day/month or month/day. "
            "Say which with --dates dmy or --dates mdy (dates= in Python)."
        )
    failed = (moments.isna() & cells.notna() & (cells.astype(str).str.strip() != "")).to_numpy()
    if failed.any():
        row = int(failed.argmax())
        raise NullclineError(
            f"In {table.place(row, column)}: {cells.iloc[row]!r} is not a date in the form of the "
            "others. Correct it."
        )
    return moments
