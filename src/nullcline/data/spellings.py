"""The ways in which dates and times are written, and their fields.

The patterns suit both Python's `re` and Arrow, which matches a whole column at once.
"""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from nullcline.shapes import RowIndices

TEXT = "string[pyarrow]"
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# Where nothing else shows that four digits are a year: 1600 to 2199.
YEAR = r"(?:1[6-9]|2[01])\d\d"

_ODD_SPACE = "[ \t\n\u00a0\u202f]{2,}|[\t\n\u00a0\u202f]"
_MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]*\.?"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?"
_ORDINAL = r"(?:st|nd|rd|th)"
_DAY = (
    rf"(?:{_WEEKDAY},? )?(?:"
    r"\d{1,4}(?:-\d\d?-|/\d\d?/|\. ?\d\d?\. ?)\d{1,4}\.?|\d{4}-\d\d"
    rf"|\d\d?(?:{_ORDINAL}|\.)?[- /][a-z]{{3,9}}\.?,?[- /]\d{{2,4}}|\d\d?{_MONTH}\d{{2,4}}"
    rf"|[a-z]{{3,9}}\.? \d\d?{_ORDINAL}?,? \d{{4}}|{_MONTH}[-/]\d\d?[-/]\d{{2,4}}"
    rf"|\d{{4}}[- /]{_MONTH}[- /]\d\d?)"
)
_WHOLE_MONTH = rf"{YEAR}/\d\d|\d\d?/{YEAR}|{_MONTH}[- ]{YEAR}"
_HALF_DAY = r"[ap]\.? ?m\.?"
_ZONE = r"(?:utc|gmt)? ?[-+]\d\d?(?::?\d\d)?|z|[a-z]{3,5}"

CLOCK = re.compile(
    r"-?(?:\d+ days?,? )?\d{1,5}:\d\d(?::\d\d)?(?:[.,]\d+)?"
    rf"(?:\s?{_HALF_DAY})?(?: ?z| utc| gmt)?",
    re.I,
)
# What follows the day is judged when the column is read, so that a fault can be named.
DATE = re.compile(rf"{_DAY}(?:[\st,_].*)?|\d{{8}}(?:t\d|[ _]\d\d:).*|{CLOCK.pattern}", re.I)
# Kept apart from DATE, since a header may hold months as names.
MONTH = re.compile(_WHOLE_MONTH, re.I)

_DAY_AND_TIME = (
    rf"(?P<day>{_DAY}|{_WHOLE_MONTH}|\d{{8}}|\d{{6}})(?:,? \(?{_WEEKDAY}\)?)?"
    r"(?:(?:,? at |[ t,_-]+)(?P<time>.+))?"
)
_TIME_FIELDS = (
    r"(?P<sign>-)?(?:(?P<days>\d{1,5}) days?,? )?"
    r"(?P<first>\d{1,5}):(?P<second>\d\d?)(?::(?P<third>\d\d?))?(?:[.,](?P<fraction>\d+))?"
    rf"(?: ?(?P<half>{_HALF_DAY}))?(?: ?h)?(?: ?\(?(?P<zone>{_ZONE})\)?)?"
)
# Beside a date, these are times too. Each is rewritten with colons.
_SHORT_TIMES = {
    r"^(\d\d?)\.?(\d\d)\.?(\d\d)([^\d:]|$)": r"\1:\2:\3\4",
    r"^(\d\d?)[.h]?(\d\d)([^\d:]|$)": r"\1:\2\3",
    r"^(\d\d?)([^\d:.]|$)": r"\1:00\2",
    rf"^({_ZONE})?$": r"0:00\1",
}


def groups(text: pd.Series, pattern: str) -> dict[str, pa.Array]:
    """The cells of each named group: "" where it is unused, or the cell does not match."""
    found = compute.extract_regex(pa.array(text), f"^(?:{pattern})$")
    columns = zip(found.type, found.flatten(), strict=True)
    return {group.name: cells.fill_null("") for group, cells in columns}


def integers(digits: pa.Array) -> RowIndices:
    """The numbers that the cells spell, with 0 for a cell that is empty."""
    return np.asarray(compute.utf8_lpad(digits, 1, "0").cast(pa.int64()))


def date_fields(text: pd.Series) -> pd.DataFrame:
    """For each date, its `day` as a category, the `time` of day, and its `zone` as written.

    The time is NaT where a cell is no date, or its time is not one of a day.
    """
    parts = groups(single_spaced(text).str.lower(), _DAY_AND_TIME)
    codes, times = pd.array(parts["time"], dtype=TEXT).factorize()
    times = pd.Series(times, dtype=TEXT)
    for short, full in _SHORT_TIMES.items():
        times = times.str.replace(short, full, regex=True)
    clock = _clock_fields(times)
    within_day = clock.hours.between(pd.Timedelta(0), pd.Timedelta(days=1))
    time = clock.hours.where(within_day & ~(clock.two_fields & clock.fraction))
    day = pd.Categorical(pd.array(parts["day"], dtype=TEXT))
    return pd.DataFrame({"time": time.array[codes], "zone": clock.zone.array[codes], "day": day})


def clock_fields(text: pd.Series) -> pd.DataFrame:
    """For each time or duration, its value if the first field is `hours`, and if it is `minutes`.

    Both are NaT where a cell is neither. `two_fields`, `fraction` and `half_day` say whether it
    has the form 14:40, a fraction, and am or pm. `zone` is as written.
    """
    codes, times = text.factorize()
    times = single_spaced(pd.Series(times, dtype=TEXT)).str.lower()
    return _clock_fields(times).take(codes).reset_index(drop=True)


def day_words(days: pd.Series) -> pd.Series:
    """The fields of each day with one space between them, and a month's name after its day."""
    for old, new in (
        (rf"^{_WEEKDAY},? ", ""),
        (rf"(\d){_ORDINAL}\b", r"\1"),
        (r"[^a-z\d]*([a-z]+)[^a-z\d]*|[^a-z\d]+", r" \1 "),
        (r" +", " "),
        (r"^ ([a-z]+) (\d\d?) ", r"\2 \1 "),
    ):
        days = days.str.replace(old, new, regex=True)
    return days.str.strip()


def single_spaced(text: pd.Series) -> pd.Series:
    """The cells with one plain space for each stretch of white space."""
    # Searching is many times faster than replacing.
    odd = text.str.contains(_ODD_SPACE).any()
    return text.str.replace(_ODD_SPACE, " ", regex=True) if odd else text


def _clock_fields(times: pd.Series) -> pd.DataFrame:
    parts = groups(times, _TIME_FIELDS)
    has = {name: np.asarray(compute.binary_length(cells)) > 0 for name, cells in parts.items()}
    days, first, second, third = (integers(parts[n]) for n in ("days", "first", "second", "third"))
    nine_digits = compute.utf8_slice_codeunits(compute.utf8_rpad(parts["fraction"], 9, "0"), 0, 9)
    fraction = integers(nine_digits)
    afternoon = np.asarray(compute.starts_with(parts["half"], "p"))
    # A leap second is the 60th.
    valid = has["first"] & (second < 60) & (third <= 60)
    valid &= ~has["half"] | afternoon | (first <= 12)
    first = np.where(has["half"], first % 12 + np.where(afternoon, 12, 0), first)
    two_fields = valid & ~has["third"]

    def duration(seconds: RowIndices, nanoseconds: RowIndices) -> np.ndarray:
        total = np.where(has["sign"], -1, 1) * ((86400 * days + seconds) * 10**9 + nanoseconds)
        return np.where(valid, total.astype("timedelta64[ns]"), np.timedelta64("NaT", "ns"))

    hours = duration(3600 * first + 60 * second + third, np.where(two_fields, 60, 1) * fraction)
    return pd.DataFrame(
        {
            "hours": hours,
            "minutes": np.where(two_fields, duration(60 * first + second, fraction), hours),
            "two_fields": two_fields,
            "fraction": has["fraction"],
            "half_day": has["half"],
            "zone": pd.Categorical(pd.array(parts["zone"], dtype=TEXT)),
        }
    )
