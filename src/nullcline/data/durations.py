"""Times without a date: whether 14:40 is hours or minutes, and clocks that start again."""

import re

import pandas as pd

CLOCKS = {"h:m": "hours and minutes", "m:s": "minutes and seconds"}
HOUR, DAY = pd.Timedelta(hours=1), pd.Timedelta(days=1)

_UNITS = {
    "h": r"h|hh|hrs?|hours?|std|uhrzeit|time.of.day",
    "m": r"m(?=:)|(?<=:)m|mm|mins?|minutes?",
    "s": r"s|ss|secs?|seconds?",
    "hm": r"hhmm",
    "ms": r"mmss",
}
# hh:mm:ss does not say which field a shorter cell has lost, and "minute" heads both kinds.
_HEADINGS = {"h": "h:m", "hm": "h:m", "ms": "m:s"}
# A step across the end of the dial may be this many usual steps, since loggers miss rows.
_MOST_STEPS = 3
# Rows of which this share or more go against the others are shuffled.
MOST_FALLS = 0.25
# To show which dial it is, that step must be the usual one to within half an hour of a day.
_EVEN = 1 / 48


def clock_in_heading(heading: str) -> str | None:
    """The reading that a column's name or unit states, if it states just one."""
    named = (
        unit
        for unit, words in _UNITS.items()
        if re.search(rf"(?<![a-z])({words})(?![a-z])", heading.lower())
    )
    return _HEADINGS.get("".join(named))


def as_durations(fields: pd.DataFrame, clock: str | None) -> pd.Series:
    """The cells of `clock_fields` under that reading."""
    return fields.minutes if clock == "m:s" else fields.hours


def clock_in_steps(fields: pd.DataFrame, runs: pd.Series) -> str | None:
    """The reading that the steps show: by meeting cells of three fields, or by how they wrap."""
    if not fields.two_fields[fields.hours.notna()].all():
        travel = {c: steps(as_durations(fields, c), runs).abs().div(HOUR).sum() for c in CLOCKS}
        # The wrong reading is sixty times off, so a smaller factor shows nothing.
        clear = 2 * min(travel.values()) < max(travel.values())
        return min(travel, key=travel.__getitem__) if clear else None
    for clock in CLOCKS:
        times = as_durations(fields, clock)
        period, turns = _turns(times, clock, runs)
        across = (steps(times, runs) + period * turns)[turns != 0]
        if len(across) and (across - usual_step(steps(times, runs))).abs().min() <= _EVEN * period:
            return clock
    return None


def unwrapped(times: pd.Series, clock: str | None, runs: pd.Series) -> pd.Series:
    """The times, going on where they pass midnight, twelve o'clock or the hour within a run."""
    period, turns = _turns(times, clock, runs)
    return times + period * turns.groupby(runs).cumsum() if turns.any() else times


def steps(times: pd.Series, runs: pd.Series) -> pd.Series:
    """The change since the last time in the same run; NaT for a blank, and where a run begins."""
    return times.dropna().groupby(runs).diff().reindex(times.index)


def usual_step(changes: pd.Series) -> pd.Timedelta:
    """The median of the steps that are not zero, in the direction that most take; or NaT."""
    rises, falls = changes[changes > pd.Timedelta(0)], changes[changes < pd.Timedelta(0)]
    return (rises if len(rises) >= len(falls) else falls).median()


def _turns(times: pd.Series, clock: str | None, runs: pd.Series) -> tuple[pd.Timedelta, pd.Series]:
    """The period of the dial; and 1 where a row passes its end, or -1 if the rows run backward."""
    low, high = times.min(), times.max()
    period, first = (HOUR if clock == "m:s" else DAY), pd.Timedelta(0)
    if clock != "m:s" and low >= HOUR and 12 * HOUR <= high < 13 * HOUR:
        period, first = 12 * HOUR, HOUR
    changes, none = steps(times, runs), pd.Series(0, times.index)
    usual = usual_step(changes)
    if pd.isna(usual) or low < first or high > first + period:
        return period, none
    sign = 1 if usual > pd.Timedelta(0) else -1
    changes = sign * changes
    if (changes < pd.Timedelta(0)).mean() >= MOST_FALLS:
        return period, none
    passes = (changes < -period / 2) & (changes + period <= _MOST_STEPS * abs(usual))
    return period, none.mask(passes, sign)
