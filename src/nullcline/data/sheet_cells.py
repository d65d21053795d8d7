"""A spreadsheet's cells as text. It keeps each date, time and duration as a number of days."""

import math
import re
from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np

from nullcline.shapes import Float

_DAY = 86400.0
# A float holds every whole number up to here.
_LONGEST_WHOLE = 1e15
# Some programs save fifteen digits, so a smaller relative difference is their own rounding.
_SAVED_PRECISION = 5e-15
# With steps of this many seconds or more, rounding to milliseconds costs at most 5% of one.
_SHORT_STEP = 0.01
# Day 0 in each date system, and the end of the dates that are taken as long durations. The first
# system counts a 29 February 1900 that never was.
_EPOCHS = {
    datetime(1899, 12, 31): datetime(1900, 2, 28),
    datetime(1904, 1, 1): datetime(1905, 1, 1),
}
# OpenDocument's form, in which calamine leaves a duration of a day or more.
_ISO_DURATION = re.compile(r"-?P(?:(\d{1,5})D)?T(\d{1,5})H(\d\d?)M(\d\d?(?:\.\d+)?)S")


def is_number(cell: Any) -> bool:
    """Whether the cell is stored as a plain number."""
    return isinstance(cell, int | float)


def column_text(cells: list[Any], days: list[Any] | None = None) -> list[str]:
    """Each cell as text. Durations are in seconds, unless times of day stand among them.

    `days` has the number that each cell holds, for times that are finer than a millisecond.
    """
    if days is None or not any(map(_was_rounded, cells, days)):
        days = [None] * len(cells)
    on_clock = any(isinstance(cell, time) or _is_iso_duration(cell) for cell in cells)
    return [_text(cell, exact, on_clock) for cell, exact in zip(cells, days, strict=True)]


def may_be_rounded(cells: list[Any]) -> bool:
    """Whether a column has times with fractions of a second, or the same time twice in a row."""
    if not any(isinstance(cell, datetime | time | timedelta) for cell in cells):
        return False
    seconds = _all_seconds(cells)
    return bool((seconds % 1).any() or (np.diff(seconds) == 0).any())


def shows_rounding(cells: list[Any]) -> bool:
    """Whether a column's times have steps of few milliseconds, which are not all the same."""
    steps = np.abs(np.diff(_all_seconds(cells))).round(3)
    moved = steps[steps > 0]
    return bool(len(moved) and np.median(moved) < _SHORT_STEP and np.ptp(steps) > 0)


def _text(cell: Any, days: Any, on_clock: bool) -> str:
    if is_number(cell):
        # With an exponent, no decimal convention can read it as thousands.
        return str(int(cell)) if abs(cell) < _LONGEST_WHOLE and cell % 1 == 0 else f"{cell:.17e}"
    seconds = _duration(cell) if on_clock or isinstance(cell, timedelta) else None
    if seconds is not None:
        seconds = round(days * _DAY, 9) if is_number(days) else seconds
        return _clock_text(seconds) if on_clock else _text(seconds, None, on_clock)
    if isinstance(cell, date) and is_number(days):
        cell = _as_datetime(cell) + timedelta(seconds=_lost(cell, days))
    return cell.isoformat() if isinstance(cell, date) else str(cell)


def _clock_text(seconds: float) -> str:
    whole, nanoseconds = divmod(round(abs(seconds) * 1e9), 10**9)
    text = f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}.{nanoseconds:09}"
    return ("-" if seconds < 0 else "") + text.rstrip("0").rstrip(".")


def _duration(cell: Any) -> float | None:
    """In seconds. Past 24 hours, a time comes as a duration or as one of the very first dates."""
    if isinstance(cell, time):
        return 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, date):
        moment = _as_datetime(cell)
        since = (moment - epoch for epoch, end in _EPOCHS.items() if epoch < moment < end)
        return next((each.total_seconds() for each in since), None)
    if found := _ISO_DURATION.fullmatch(str(cell)):
        days, hours, minutes, seconds = (float(each or 0) for each in found.groups())
        total = _DAY * days + 3600 * hours + 60 * minutes + seconds
        return -total if cell.startswith("-") else total
    return None


def _is_iso_duration(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_ISO_DURATION.fullmatch(cell))


def _as_datetime(cell: date) -> datetime:
    return cell if isinstance(cell, datetime) else datetime.combine(cell, time())


def _seconds(cell: Any) -> float | None:
    """A date, time or duration as seconds since some midnight."""
    if isinstance(cell, date):
        return (_as_datetime(cell) - min(_EPOCHS)).total_seconds()
    return _duration(cell)


def _all_seconds(cells: list[Any]) -> Float[np.ndarray, " times"]:
    return np.array([each for each in map(_seconds, cells) if each is not None])


def _lost(cell: Any, days: float) -> float:
    """The seconds that rounding took. Whole days are ignored, since date systems differ in them."""
    return math.remainder(days % 1 * _DAY - (_seconds(cell) or 0) % _DAY, _DAY)


def _was_rounded(cell: Any, days: Any) -> bool:
    timed = is_number(days) and isinstance(cell, date | time | timedelta)
    return timed and abs(_lost(cell, days)) > _SAVED_PRECISION * _DAY * max(abs(days), 1)
