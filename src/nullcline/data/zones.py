"""Time zones: placing local times, and noticing a change of clocks where no zone is given."""

import re
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from nullcline.data.durations import HOUR, MOST_FALLS, steps, usual_step
from nullcline.errors import NullclineError, suggest
from nullcline.shapes import PerRow, RowMask

# One for each widespread rule, past or present, for the date and the hour of the change.
_USUAL_ZONES = (
    *("Europe/Rome", "America/New_York", "Europe/London", "Europe/Helsinki", "Europe/Moscow"),
    *("Australia/Sydney", "Pacific/Auckland", "America/Santiago", "America/Sao_Paulo"),
    *("America/Mexico_City", "Asia/Jerusalem", "Asia/Tehran", "Africa/Cairo"),
)
# Rows further apart than this are often taken by hand, and are an hour late on any day.
_LONGEST_STEP = 6 * HOUR
# Under half an hour, so that no step is usual both with the hour and without it.
_LEAST_TOLERANCE = pd.Timedelta(minutes=25)
# In median deviations, which makes it over three standard deviations.
_SPREADS = 5
_ZERO = pd.Timedelta(0)


def zone_named(name: str) -> ZoneInfo:
    """The zone of that IANA name."""
    try:
        return ZoneInfo(name)
    except (LookupError, OSError, TypeError, ValueError):
        raise NullclineError(
            f"timezone is {name!r}; it must be a name such as 'Europe/Rome' or 'UTC'."
            + suggest(str(name), sorted(available_timezones()))
        ) from None


def utc_offset(written: str) -> pd.Timedelta:
    """How far ahead of UTC a suffix such as z or +01:00 is. NaT for a name such as cet."""
    if written in ("z", "utc", "gmt"):
        return _ZERO
    found = re.search(r"([-+])(\d\d?):?(\d\d)?$", written)
    if found is None:
        return pd.NaT
    offset = pd.Timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
    return -offset if found[1] == "-" else offset


def localized(local: pd.Series, zone: ZoneInfo, runs: pd.Series) -> pd.Series:
    """The instants of local times. The order of the rows places those of a repeated hour.

    NaT is a time that the clocks skipped, or a repeated one that the order does not place.
    """
    found = local.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT").copy()
    first, second = _passes(local[found.isna()], zone)
    shift = (second - first).dt.total_seconds().dropna()
    if shift.empty:
        return found
    earliest = found.fillna(first).dropna()
    earliest = earliest[runs[earliest.index].isin(runs[shift.index])]
    for _, run in earliest.groupby(runs):
        if usual_step(run.diff()) < _ZERO:
            run = run[::-1]
        seconds = (run - run.iloc[0]).dt.total_seconds().to_numpy()
        late = _in_second_pass(seconds, shift.reindex(run.index, fill_value=0).to_numpy())
        if late is not None:
            found[run.index] = run.mask(late, second.reindex(run.index))
    return found


def is_skipped(local: pd.Timestamp, zone: ZoneInfo) -> bool:
    """Whether the clocks of the zone never showed this time."""
    return pd.isna(local.tz_localize(zone, ambiguous=True, nonexistent="NaT"))


def change_of_clocks(local: pd.Series, runs: pd.Series) -> tuple[int, str] | None:
    """A row at which an hour is missing or repeated as some zone's clocks change; and that zone."""
    local = local.dropna()
    changes = steps(local, runs)
    if min((changes < _ZERO).mean(), (changes > _ZERO).mean()) >= MOST_FALLS:
        local = local.sort_values()
        changes = steps(local, runs)
    elif usual_step(changes) < _ZERO:
        local = local[::-1]
        changes = steps(local, runs)
    usual = usual_step(changes)
    if pd.isna(usual) or usual > _LONGEST_STEP:
        return None
    excess = (changes - usual)[changes != _ZERO].dropna()
    tolerance = max(_SPREADS * excess.abs().median(), _LEAST_TOLERANCE)
    odd = (excess.abs() > tolerance) | (excess < -usual)
    jumps = excess[odd & ((excess.abs() - HOUR).abs() <= tolerance)]
    after, before = local[jumps.index], (local - changes)[jumps.index]
    doubled = _doubled(local, changes, runs)
    if jumps.empty and doubled.empty:
        return None
    for name in _USUAL_ZONES:
        zone = zone_named(name)
        elapsed = _passes(after, zone)[1] - _passes(before, zone)[0]
        gained = after - before - elapsed
        rows = jumps.index[(gained.abs() == HOUR) & ((gained > _ZERO) == (jumps > _ZERO))]
        first, second = _passes(doubled, zone)
        repeated = doubled.index[first < second]
        # One row written twice is not an hour written twice.
        if rows.empty and len(repeated) * usual >= HOUR / 2:
            rows = repeated
        # A row in an hour that the zone skipped shows that the clock was not that zone's.
        if len(rows) and _passes(local, zone)[0].notna().all():
            return int(rows.min()), name
    return None


def _doubled(local: pd.Series, changes: pd.Series, runs: pd.Series) -> pd.Series:
    """The times that have twice the usual number of rows, once each."""
    again = changes == _ZERO
    if not again.any():
        return local[:0]
    rows = pd.DataFrame({"run": runs[local.index], "time": local})
    counts = rows.groupby(["run", "time"]).time.transform("size")
    return local[~again & (counts >= 2 * counts[~again].median())]


def _passes(local: pd.Series, zone: ZoneInfo) -> tuple[pd.Series, pd.Series]:
    """The first and the last instant at which the clocks showed each time; NaT if they did not."""
    one, other = (
        local.dt.tz_localize(zone, ambiguous=np.full(len(local), summer), nonexistent="NaT")
        for summer in (True, False)
    )
    return one.mask(other < one, other), one.mask(other > one, other)


def _in_second_pass(times: PerRow, shifts: PerRow) -> RowMask | None:
    """Which rows of a run follow the setting back of the clocks; None if their order does not say.

    `times` takes each row in its first pass, and `shifts` leads from there to the second.
    """
    changes, late = np.diff(times), np.zeros(len(times), dtype=bool)
    rises = changes[changes > 0]
    usual = np.median(rises) if len(rises) else 0.0
    edges = np.flatnonzero(np.diff(shifts > 0, prepend=False, append=False))
    for begin, end in edges.reshape(-1, 2):
        falls = begin + 1 + np.flatnonzero(changes[begin : end - 1] < 0)
        # Rows less than an hour apart that go through the whole change must fall once.
        if len(falls) > 1 or (
            not len(falls) and begin > 0 and end < len(times) and usual < shifts[begin]
        ):
            return None
        around = np.arange(max(begin - 1, 0), min(end + 1, len(times)))
        switches = falls if len(falls) else np.array([end, (begin + end) // 2, begin])
        tried = np.diff(times[around] + np.where(around >= switches[:, None], shifts[around], 0))
        most_even = np.sum((tried - usual) ** 2, axis=1).argmin()
        late[switches[most_even] : end] = True
    falling = np.diff(times + np.where(late, shifts, 0)) < 0
    return late if falling.sum() < MOST_FALLS * len(times) else None
