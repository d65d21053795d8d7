"""Days of the calendar: the order of their fields, and the century of a two-digit year."""

import re
from typing import Any

import numpy as np
import pandas as pd

from nullcline.data.spellings import MONTHS, TEXT, YEAR, day_words, groups, integers
from nullcline.shapes import RowIndices

ORDERS = {
    "dmy": "day/month/year",
    "mdy": "month/day/year",
    "ymd": "year/month/day",
    "ym": "year/month",
    "my": "month/year",
}
_MONTHS = {name: number for number, name in enumerate(MONTHS, 1)}
_OPEN = re.compile(r"\d\d?\W+\d\d?\W+\d+\.?|\d{6}")
# An unusual order is considered if the rows then travel at most this share of the distance in
# time. Monthly dates travel about as far either way, so the share is clearly below one.
_SMOOTHER = 0.75
# Steps longer than a decade that add up to over a century are more likely runs that start again.
_LONGEST_STEP = 10
# POSIX puts two-digit years in the hundred years from this one.
_FIRST_YEAR = 1969
# A later table more often follows the first one than precedes it.
_YEARS_BEFORE = 40


def first_day(days: pd.Series) -> str:
    """The first day that is written, whose spelling the others must share; or nothing."""
    return str(days.iloc[(days != "").argmax()])


def is_open(day: str) -> bool:
    """Whether the spelling leaves the order of the fields open, as 03/04/25 and 201011 do."""
    return bool(_OPEN.fullmatch(day))


def has_short_year(day: str, order: str) -> bool:
    """Whether the year of a day in this order has two digits."""
    return order != "ym" if len(day) == 6 and day.isdigit() else not re.search(r"\d{4}", day)


def readings(
    days: pd.Series, given: str | None, preferred: str | None, year: int | None
) -> dict[str, pd.Series]:
    """The different readings of a column of days, by their order. NaT is a cell that fails.

    `given` decides an open spelling; `preferred` does so if it reads as many cells as any other
    order. Two-digit years are put near `year`.
    """
    sample = first_day(days)
    if given in ORDERS and is_open(sample):
        return _in_orders(days, sample, [given], year)
    if sample.isdigit():
        usual, unusual = ["ym", "ymd"], ["dmy", "mdy"]
    elif "." in sample:
        # Dates with points have the day before the month wherever they are used.
        usual, unusual = ["dmy", "my"], ["ymd"]
    else:
        usual, unusual = ["dmy", "mdy", "my", "ym"], ["ymd"]
    found = _in_orders(days, sample, usual + unusual, year)
    best = max((found[order] for order in usual), key=pd.Series.count)
    for order in (given, preferred):
        if order in found and found[order].count() >= max(best.count(), 1):
            return {order: found[order]}
    found = {o: each for o, each in found.items() if o in usual or _is_better(each, best)}
    most = max(each.count() for each in found.values())
    distinct: dict[str, pd.Series] = {}
    for order, each in found.items():
        if each.count() == most and not any(map(each.equals, distinct.values())):
            distinct[order] = each
    return distinct


def _is_better(unusual: pd.Series, usual: pd.Series) -> bool:
    """One more cell that reads is no reason: 31/02/25 is a slip, and not a day in 2031."""
    if unusual.count() > 2 * usual.count():
        return True
    both = unusual.notna() & usual.notna()
    travel = [np.abs(np.diff(each[both].to_numpy())).sum() for each in (unusual, usual)]
    return bool(travel[0] < _SMOOTHER * travel[1])


def _in_orders(
    days: pd.Series, sample: str, orders: list[str], near: int | None
) -> dict[str, pd.Series]:
    words = day_words(pd.Series(days.cat.categories, dtype=TEXT))
    found = dict.fromkeys(orders, pd.Series(pd.NaT, days.index, dtype="datetime64[s]"))
    for order in orders:
        short = has_short_year(sample, order)
        pattern = _pattern(order, short, compact=sample.isdigit())
        if words.str.fullmatch(pattern).any():
            found[order] = _assembled(groups(words, pattern), days.cat.codes, short, near)
    return found


def _pattern(order: str, short: bool, compact: bool) -> str:
    if compact:
        fields, gap = {"y": r"\d\d" if short else YEAR, "m": r"\d\d", "d": r"\d\d"}, ""
    else:
        year = r"\d\d" if short else r"\d{4}"
        fields, gap = {"y": year, "m": r"\d\d?|[a-z]+", "d": r"\d\d?"}, " "
    return gap.join(f"(?P<{name}>{fields[name]})" for name in order)


def _assembled(parts: dict[str, Any], rows: pd.Series, short: bool, near: int | None) -> pd.Series:
    """The date of each row, from the fields of the distinct days that `rows` points to."""
    codes, names = pd.array(parts["m"], dtype=TEXT).factorize()
    month = np.array([int(n) if n.isdigit() else _MONTHS.get(n[:3], 0) for n in names])[codes]
    day = integers(parts["d"]) if "d" in parts else np.ones_like(month)
    year, month, day = (each[rows.to_numpy()] for each in (integers(parts["y"]), month, day))
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    if short and valid.any():
        year[valid] = _with_century(year[valid], near)
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    dates = months + (day - 1).astype("timedelta64[D]")
    valid &= (dates < months + np.timedelta64(1, "M")) & (year > 0)
    return pd.Series(np.where(valid, dates.astype("datetime64[s]"), np.datetime64("NaT", "s")))


def _with_century(years: RowIndices, near: int | None) -> RowIndices:
    """Rows in order stay in order; other years take the shortest span that holds them."""
    full = np.unwrap(years, period=100)
    steps = np.diff(full)
    ordered = (steps >= 0).all() or (steps <= 0).all()
    if not ordered or (np.ptp(full) >= 100 and np.abs(steps).max() > _LONGEST_STEP):
        seen = np.unique(years)
        first = seen[np.diff(seen, prepend=seen[-1] - 100).argmax()]
        full = first + (years - first) % 100
    anchor, least = (
        (full.max(), _FIRST_YEAR) if near is None else (full.min(), near - _YEARS_BEFORE)
    )
    return full - 100 * ((anchor - least) // 100)
