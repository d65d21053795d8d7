"""Dates written as whole numbers: 20241120, 202411, and a spreadsheet's serial number 45616."""

import numpy as np
import pandas as pd

from nullcline.data import dates
from nullcline.data.cells import as_numbers, as_text
from nullcline.data.names import names_date
from nullcline.data.spellings import date_fields
from nullcline.data.table import Table
from nullcline.shapes import PerRow

# Few other numbers are dates, so this many cells tell the two apart.
_SAMPLE = 200
# Read as a date and an hour, Unix seconds would lie before this year until 2030.
_FIRST_HOURLY_YEAR = 1900
# A spreadsheet's numbers for the first days of 1970 and 2100, and the digits that they have.
_SERIALS, SERIAL_DIGITS = (25569, 73051), 5


def date_digits(table: Table, column: str, expected: bool = False) -> int:
    """The digits of each cell if the column's numbers are dates, and otherwise 0.

    They are `expected` to be if the same column of another table held such dates.
    """
    cells = table.frame[column]
    if cells.dtype.kind in "bcmM" or not _could_be(cells.dropna().head(_SAMPLE), table):
        return 0
    values = np.unique(as_numbers(cells, table.conventions)[0])
    values = values[~np.isnan(values)]
    if not (width := _width(values)):
        return 0
    given, named = table.conventions.dates in ("ym", "ymd"), names_date(column)
    # Even steps have no jump at the end of a month, so they lose nothing as numbers.
    even = len(np.unique(np.diff(values))) <= 1
    if values.max() < 1e5:
        # A date of 2000 to 2009 that lost its zeros, or more often a count or a serial number.
        likely = named and (given or not even) and values.max() >= 1e4
        if likely and _share_of_dates(values) == 1:
            return width
        return SERIAL_DIGITS if named and could_be_serial(values) else 0
    if given:
        return width
    if named or expected:
        # The cells that fail are then slips, and are reported.
        return width if _share_of_dates(values) > 0.5 else 0
    return width if not even and _share_of_dates(values) == 1 else 0


def could_be_serial(values: PerRow) -> bool:
    """Whether a spreadsheet would show each as a date from 1970 to 2099."""
    return not ((values < _SERIALS[0]) | (values >= _SERIALS[1])).any()


def serial_dates(values: PerRow) -> pd.Series:
    """The days that whole serial numbers stand for."""
    return pd.Series(pd.to_datetime(values - _SERIALS[0], unit="D"))


def as_date_text(values: PerRow) -> pd.Series:
    """The numbers as text, with their leading zeros, and a space before any time of day."""
    text = as_text(pd.Series(values).astype("int64[pyarrow]"))
    text = text.mask(text != "", ("000" + text).str.slice(-_width(values[~np.isnan(values)])))
    return (text.str.slice(0, 8) + " " + text.str.slice(8)).str.strip()


def _could_be(cells: pd.Series, table: Table) -> bool:
    values = as_numbers(cells, table.conventions)[0]
    return _width(values[~np.isnan(values)]) > 0


def _width(values: PerRow) -> int:
    """From 6 digits for a month to 14 for a second; 0 if the numbers cannot be dates."""
    # 000101 is the least.
    if not len(values) or not ((values >= 101) & (values < 1e14)).all() or (values % 1).any():
        return 0
    digits = len(str(int(values.max())))
    return 0 if digits in (9, 11, 13) else max(digits + digits % 2, 6)


def _share_of_dates(values: PerRow) -> float:
    sample = values[np.linspace(0, len(values) - 1, min(len(values), _SAMPLE)).astype(int)]
    fields = date_fields(as_date_text(sample))
    days = next(iter(dates.readings(fields.day, None, None, None).values()))
    valid = days.notna() & fields.time.notna()
    if _width(values) > 8:
        valid &= days.dt.year >= _FIRST_HOURLY_YEAR
    return float(valid.mean())
