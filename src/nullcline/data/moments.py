"""One column of a table as dates or durations, with what had to be decided to read it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from nullcline.data import dates, durations, zones
from nullcline.data.cells import are_missing, as_text, is_dated, is_time_of_day
from nullcline.data.column_roles import Roles
from nullcline.data.compact_dates import SERIAL_DIGITS, as_date_text, date_digits, serial_dates
from nullcline.data.names import names_date
from nullcline.data.spellings import clock_fields, date_fields
from nullcline.data.table import Table

# A fit reads its time column several times, so each table's split text and dates are kept.
_KNOWN: WeakKeyDictionary[Table, dict[Any, Any]] = WeakKeyDictionary()
# Nanoseconds overflow over 292 years.
_MOST_YEARS = 250


@dataclass(frozen=True)
class Moments:
    """Date-times or durations, NaT where a cell is blank; and how they were read."""

    values: pd.Series
    dates: str | None = None
    clock: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def are_durations(self) -> bool:
        """Whether the values have no date."""
        return self.values.dtype.kind == "m"

    @cached_property
    def are_days(self) -> bool:
        """Whether each is the first instant of a day, which in some zones is not always 00:00."""
        if self.are_durations:
            return False
        values = self.values.dropna()
        before = values - np.timedelta64(1, values.dt.unit)
        return bool((before.dt.day != values.dt.day).all())


def read_moments(table: Table, column: str, roles: Roles) -> Moments:
    """The column as it is written. `roles` holds what earlier tables have decided."""
    cells = table.frame[column]
    if cells.dtype.kind == "m":
        return Moments(pd.Series(pd.TimedeltaIndex(cells)))
    if cells.dtype.kind == "M":
        values = pd.Series(pd.DatetimeIndex(cells))
        too_long = is_too_long(values, values.min().year)
        return Moments(values.dt.as_unit("us") if too_long else values)
    if is_time_of_day(cells):
        return _times(table, column, roles)
    if not is_dated(cells) and date_digits(table, column) == SERIAL_DIGITS:
        note = f"The numbers in column {column!r} were read as a spreadsheet's serial dates."
        return Moments(serial_dates(table.numbers(column)), notes=(note,))
    return _dates(table, column, roles)


def in_zone(moments: Moments, table: Table, column: str, roles: Roles) -> Moments:
    """Date-times as instants, if a zone is given. Without one, a change of clocks is refused."""
    values, name = moments.values, table.conventions.timezone or roles.timezone
    if moments.are_durations or values.dt.tz is not None:
        return moments
    if name is None:
        if change := zones.change_of_clocks(values, _runs(table, roles)):
            raise table.refusal(
                change[0],
                column,
                f"comes where an hour is missing or repeated, just as the clocks change in "
                f"{change[1]}. If these are local times, name their zone, as in --timezone "
                f'{change[1]}. To take them as written, give --timezone UTC (timezone="UTC" in '
                "Python).",
            )
        return moments
    zone = zones.zone_named(name)
    if moments.are_days:
        first = np.ones(len(values), dtype=bool)
        placed = values.dt.tz_localize(zone, ambiguous=first, nonexistent="shift_forward")
    else:
        placed = zones.localized(values, zone, _runs(table, roles))
    if (lost := placed.isna() & values.notna()).any():
        row = int(lost.argmax())
        fault = (
            f"is a time that the clocks skipped in {name}. Check the zone."
            if zones.is_skipped(values[row], zone)
            else f"came twice in {name}, and the order of the rows does not show which is meant. "
            "Write each time with its UTC offset."
        )
        remedy = 'If the clock was never changed, give --timezone UTC (timezone="UTC" in Python).'
        raise table.refusal(row, column, f"{fault} {remedy}")
    note = f"Column {column!r} was read as the time in {name}."
    return replace(moments, values=placed, notes=(*moments.notes, note))


def is_too_long(values: pd.Series, year: int) -> bool:
    """Whether nanoseconds cannot count from that year to each of the date-times."""
    return max(values.max().year - year, year - values.min().year) > _MOST_YEARS


def holds_dates(table: Table, column: str, expected: bool = False) -> bool:
    """Whether a column of times holds dates or durations, rather than plain numbers."""
    return is_dated(table.frame[column]) or (
        table.conventions.dates != "numbers" and date_digits(table, column, expected) > 0
    )


def is_date_column(table: Table, column: str) -> bool:
    """Whether any column holds dates or durations. Numbers count only under the name of a date."""
    return holds_dates(table, column) if names_date(column) else is_dated(table.frame[column])


def day_column(table: Table, column: str) -> str | None:
    """For a time of day, the column of dates beside it."""
    if not is_time_of_day(table.frame[column]):
        return None
    at = table.names.index(column)
    for name in table.names[max(at - 1, 0) : at + 2]:
        cells = table.frame[name]
        if is_date_column(table, name) and cells.dtype.kind != "m" and not is_time_of_day(cells):
            return name
    return None


def _split(table: Table, column: str, split: Callable[[pd.Series], pd.DataFrame]) -> pd.DataFrame:
    known = _KNOWN.setdefault(table, {})
    if column not in known:
        cells = table.frame[column]
        text = as_text(cells) if is_dated(cells) else as_date_text(table.numbers(column))
        known[column] = split(text)
    return known[column]


def _runs(table: Table, roles: Roles) -> pd.Series:
    column = table.match(roles.run)
    labels = table.frame[column].factorize()[0] if column else np.zeros(len(table.frame), int)
    return pd.Series(labels)


def _check_read(table: Table, column: str, values: pd.Series, what: str) -> None:
    if values.notna().all():
        return
    cells = table.frame[column][values.isna().to_numpy()]
    failed = cells.index[~are_missing(as_text(cells))]
    if len(failed):
        remedy = "Correct it"
        if not is_dated(table.frame[column]):
            remedy += ", or give --dates numbers if these are not dates (dates= in Python)"
        raise table.refusal(failed[0], column, f"is not {what}. {remedy}.")


def _dates(table: Table, column: str, roles: Roles) -> Moments:
    fields = _split(table, column, date_fields)
    short = dates.has_short_year(dates.first_day(fields.day), "ymd")
    near = pd.Timestamp(roles.origin).year if roles.origin and short else None
    known, key = _KNOWN[table], (column, roles.run, roles.timezone, near)
    if (key, roles.dates) not in known:
        moments = _read_dates(table, column, roles, fields, near)
        # Preferring the order that was found would find it again.
        known[key, roles.dates] = known[key, moments.dates or roles.dates] = moments
    return known[key, roles.dates]


def _read_dates(
    table: Table, column: str, roles: Roles, fields: pd.DataFrame, near: int | None
) -> Moments:
    sample = dates.first_day(fields.day)
    found = dates.readings(fields.day, table.conventions.dates, roles.dates, near)
    if not (table.conventions.dates or roles.dates) and dates.has_short_year(sample, "ymd"):
        found |= _year_first_at_a_change(fields, found, _runs(table, roles))
    (order, days), *others = found.items()
    values = _sum(days, fields.time)
    _check_read(table, column, values, "a date in the form of the others")
    if others:
        flags = [f"--dates {each}" for each in ([*found, "numbers"] if sample.isdigit() else found)]
        raise table.refusal(
            int(((days != others[0][1]) & days.notna()).argmax()),
            column,
            f"could be {' or '.join(dates.ORDERS[each] for each in found)}. Say which with "
            f"{' or '.join(flags)} (dates= in Python).",
        )
    decided, notes = dates.is_open(sample) or sample.isdigit(), []
    if decided:
        notes.append(f"The dates in column {column!r} were read as {dates.ORDERS[order]}.")
    if dates.has_short_year(sample, order):
        span = f"{days.min().year} to {days.max().year}"
        notes.append(f"The two-digit years in column {column!r} were read as {span}.")
    moments = Moments(values, order if decided else None, notes=tuple(notes))
    return _with_offsets(moments, fields.zone, table, column, roles)


def _year_first_at_a_change(
    fields: pd.DataFrame, found: dict[str, pd.Series], runs: pd.Series
) -> dict[str, pd.Series]:
    """The reading of 25-03-30 with the year first, if only that explains an hour that is odd.

    Within one day the order is otherwise of no consequence.
    """
    usual, days = next(iter(found.values())), dates.readings(fields.day, "ymd", None, None)
    if "ymd" in found or "ymd" not in days or days["ymd"].count() < usual.count():
        return {}
    own, other = (zones.change_of_clocks(_sum(d, fields.time), runs) for d in (usual, days["ymd"]))
    return days if other and not own else {}


def _sum(days: pd.Series, times: pd.Series) -> pd.Series:
    """Nanoseconds only where the times have them, since they reach only from 1678 to 2261."""
    fine = times.dt.nanoseconds.any() and days.dropna().dt.year.between(1950, 2200).all()
    unit = "ns" if fine else "us"
    return days.dt.as_unit(unit) + times.dt.as_unit(unit)


def _with_offsets(
    moments: Moments, written: pd.Series, table: Table, column: str, roles: Roles
) -> Moments:
    """Date-times that state their offset from UTC become instants."""
    present = moments.values.notna()
    offsets = {zone: zones.utc_offset(zone) for zone in written[present].unique()}
    stated = {offset for offset in offsets.values() if pd.notna(offset)}
    local = [zone for zone, offset in offsets.items() if pd.isna(offset)]
    # Names such as cet and cest stand for no offset that is the same everywhere.
    unclear = len(set(local) - {""}) > 1 and not (table.conventions.timezone or roles.timezone)
    if unclear or (stated and local and (local != [""] or stated != {pd.Timedelta(0)})):
        raise table.refusal(
            int((present & (written != next(iter(offsets)))).argmax()),
            column,
            "has another zone than the first time. Write each time with its UTC offset; or, if "
            "none has one, name their zone with --timezone (timezone= in Python).",
        )
    if not stated:
        return moments
    ahead = pd.TimedeltaIndex([offsets.get(zone, pd.NaT) for zone in written.cat.categories])
    ahead = ahead.fillna(pd.Timedelta(0)).as_unit("s")[written.cat.codes]
    return replace(moments, values=(moments.values - ahead).dt.tz_localize("UTC"))


def _times(table: Table, column: str, roles: Roles) -> Moments:
    fields, runs = _split(table, column, clock_fields), _runs(table, roles)
    _check_read(table, column, fields.hours, "a time in the form of the others")
    heading = durations.clock_in_heading(f"{column} {table.units.get(column, '')}")
    if heading == "m:s" and _may_be_padded(fields):
        fields = fields.assign(minutes=fields.hours / 60, two_fields=fields.hours.notna())
        heading = None
    day = _day_beside(table, column, fields.hours, roles)
    clock, notes = None, []
    if fields.two_fields.any():
        clock = _clock(table, column, fields, roles, heading or ("h:m" if day else None))
        notes.append(f"The times in column {column!r} were read as {durations.CLOCKS[clock]}.")
    times = durations.as_durations(fields, clock)
    # A stopwatch counts from its own start, whatever the date.
    if day is None or (clock == "m:s" and roles.unit is None):
        values = durations.unwrapped(times, clock, runs)
        if not values.equals(times):
            notes.append(f"Where the clock in column {column!r} starts again, time goes on.")
        return Moments(values, clock=clock, notes=tuple(notes))
    notes.append(f"The times in column {column!r} take their days from the column beside it.")
    days = day.values.dt.tz_localize(None).ffill().dt.normalize()
    moments = Moments(_sum(days, times), day.dates, clock, (*day.notes, *notes))
    return _with_offsets(moments, fields.zone, table, column, roles)


def _may_be_padded(fields: pd.DataFrame) -> bool:
    """Whether all are like 14:40:00, which is how a spreadsheet saves a typed 14:40."""
    times = fields.hours.dropna()
    whole_minutes = (times == times.dt.floor("min")).all()
    return whole_minutes and not fields.two_fields.any() and times.max() >= durations.HOUR


def _day_beside(table: Table, column: str, times: pd.Series, roles: Roles) -> Moments | None:
    """The dates beside the times, unless these count from a start of their own."""
    name = day_column(table, column)
    if name is None or (roles.unit and not roles.origin):
        return None
    if roles.unit:
        return read_moments(table, name, roles)
    if times.max() > durations.DAY:
        return None
    day = read_moments(table, name, roles)
    local = day.values.dt.tz_localize(None)
    own = local - local.dt.normalize()
    differs = own.nunique() > 1 and (own - times).abs().max() >= pd.Timedelta(minutes=1)
    return None if differs else day


def _clock(
    table: Table, column: str, fields: pd.DataFrame, roles: Roles, stated: str | None
) -> str:
    """The reading of cells such as 14:40. `stated` is what the table says beyond its cells."""
    if fields.half_day.any():
        return "h:m"
    clock = (
        table.conventions.clock
        or ("m:s" if (fields.two_fields & fields.fraction).any() else None)
        or roles.clock
        or stated
        or durations.clock_in_steps(fields, _runs(table, roles))
    )
    if clock is None:
        raise table.refusal(
            int(fields.hours.where(fields.two_fields).argmax()),
            column,
            "could be hours and minutes, or minutes and seconds. Say which with --clock h:m or "
            "--clock m:s (clock= in Python).",
        )
    return clock
