"""The time column as numbers."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nullcline.data.cells import as_moments, is_dated, is_time_of_day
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
        return 0 - table.numbers(column) if roles.backward else table.numbers(column)
    moments = _moments(table, column, with_day=roles.origin is not None)
    if roles.unit is None or (roles.origin is None and moments.dtype.kind == "M"):
        raise NullclineError(
            f"Column {column!r} of {table.source} holds dates, but the model's time is a number."
        )
    if moments.dtype.kind == "M":
        moments = moments - pd.Timestamp(str(roles.origin))
    return (moments / pd.Timedelta(**{roles.unit: 1})).to_numpy(dtype=float, na_value=np.nan)


def time_notes(tables: list[Table], roles: Roles) -> list[str]:
    """What was decided in reading the time column, in sentences."""
    if not tables or roles.origin is None:
        return []
    return [f"Time counts in {roles.unit} from {roles.origin}."]


def _at_midnight(table: Table, column: str) -> bool:
    cells = table.frame[column]
    moments = (cells if cells.dtype.kind == "M" else _moments(table, column)).dropna()
    return bool((moments == moments.dt.normalize()).all())


def day_column(table: Table, column: str) -> str | None:
    """For a time of day, the column of dates beside it."""
    frame, at = table.frame, table.names.index(column)
    beside = table.names[max(at - 1, 0) : at + 2] * is_time_of_day(frame[column])
    return next((n for n in beside if is_dated(frame[n]) and not is_time_of_day(frame[n])), None)


def _past_midnight(clock: pd.Series) -> pd.Series:
    """A time of day that steps from late to early, as it steps elsewhere, is on the next day."""
    day, steps = pd.Timedelta(days=1), clock.ffill().diff()
    if not (steps > 0 * day).any() or clock.max() >= day:
        return clock
    wraps = (steps < -day / 2) & (steps + day <= 3 * steps[steps > 0 * day].median())
    return clock + day * wraps.cumsum() if (steps < 0 * day).mean() < 0.25 else clock


def _moments(table: Table, column: str, with_day: bool = True) -> pd.Series:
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
    if with_day and (day := day_column(table, column)):
        return _moments(table, day).ffill().dt.normalize() + moments
    return _past_midnight(moments) if is_time_of_day(cells) else moments
