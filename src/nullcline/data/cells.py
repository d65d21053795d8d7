"""Numbers and dates, as people write them."""

import re
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from nullcline.arguments import check_choice

# A spreadsheet's errors, in English, German, French and Spanish.
ERROR_CELLS = frozenset(
    {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!", "#spill!", "#calc!"}
    | {"#nv", "#wert!", "#zahl!", "#bezug!", "#valeur!", "#nombre!", "#nom?"}
    | {"#n/d", "#¡div/0!", "#¡valor!", "#¡num!", "#¡ref!", "#¿nombre?"}
)
MISSING = ERROR_CELLS.union(
    {"", "-", "--", "—", "–", "?", ".", "\\n", "nd", "n.d.", "missing", "nil", "n/d"},
    {"nan", "-nan", "na", "n/a", "<na>", "n.a.", "nat", "null", "none"},
)
_NUMBER = re.compile(r"[-+−]?((\d[\d.,'’ \u00a0\u202f]*|[.,]\d+)(e[-+−]?\d+)?|inf(inity)?)", re.I)
_CLOCK = r"\d{1,3}:\d\d(:\d\d)?([.,]\d+)?( ?[ap]m)?"
_DATE = re.compile(
    rf"(\d{{1,4}}([-/.])\d{{1,2}}\2\d{{1,4}}|\d{{4}}-\d\d|\d{{1,2}}[- ][a-z]{{3,9}}[- ]\d{{2,4}}"
    rf"|[a-z]{{3,9}}\.? \d{{1,2}},? \d{{4}})([ t,].*)?|{_CLOCK}",
    re.I,
)
_GROUPED = r"[-+]?[1-9][0-9]{{0,2}}(?:[{0}'’ " + "\u00a0\u202f" + r"][0-9]{{3}})+(?:[{1}][0-9]*)?"
# Patterns for whole columns spell out their digits, or pandas would match them cell by cell.
_PLAIN = r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[iI](nf|NF)(inity)?)"
TEXT = "string[pyarrow]"


@dataclass(frozen=True)
class Conventions:
    """Settles what a file leaves ambiguous: the decimal mark, the order in dates, the sheet."""

    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None
    clock: str | None = None
    timezone: str | None = None

    def __post_init__(self) -> None:
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        if self.dates is not None:
            check_choice("dates", self.dates, ("dmy", "mdy"))


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_value(cell: str) -> bool:
    """Whether a cell has the look of a number, a date or a time of day."""
    return bool(_NUMBER.fullmatch(cell) or _DATE.fullmatch(cell))


def as_numbers(column: pd.Series, conventions: Conventions) -> tuple[np.ndarray, np.ndarray]:
    """The values, NaN where there is none; and which cells hold something else."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan), np.zeros(len(column), dtype=bool)
    text = _as_text(column).str.replace("−", "-")
    if text.str.contains("[０-９]").any():
        text = text.str.normalize("NFKC")
    decimal, group = (",", ".") if conventions.decimal == "," else (".", ",")
    grouped = text.str.fullmatch(_GROUPED.format(group, decimal))
    if grouped.any():
        text = text.mask(grouped, text.str.replace(rf"[^-+0-9{decimal}]", "", regex=True))
    text = text.str.replace(decimal, ".", regex=False)
    readable = text.str.fullmatch(_PLAIN).to_numpy(dtype=bool)
    values, unreadable = np.full(len(text), np.nan), ~readable
    # Arrow's conversion is exact, where pandas' own can be wrong in the last digit.
    values[readable] = text[readable].str.lstrip("+").astype("float64[pyarrow]").to_numpy(float)
    unreadable[~readable] = ~are_missing(text[~readable])
    return values, unreadable


def are_missing(cells: pd.Series) -> np.ndarray:
    return cells.str.lower().isin(MISSING).to_numpy(dtype=bool)


def decimal_marks(cells: pd.Series) -> tuple[set[str], str | None]:
    """The marks that some cell proves to be decimal, and a cell that could be read either way."""
    cells = cells[cells.str.fullmatch(r"[-+−]?[0-9.,]+([eE][-+]?[0-9]+)?")]
    proved = set()
    for mark, other in (".,", ",."):
        last = cells[cells.str.fullmatch(rf"[^{mark}]*[{mark}][^{mark}{other}]*")]
        if not last.str.fullmatch(_GROUPED.format(mark, other)).all():
            proved.add(mark)
    either = cells[cells.str.fullmatch(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")]
    return proved, either.iloc[0] if len(either) else None


def is_dated(column: pd.Series) -> bool:
    if column.dtype.kind in "biufc":
        return False
    return column.dtype.kind in "mM" or _mostly(column, _DATE)


def is_time_of_day(column: pd.Series) -> bool:
    return column.dtype.kind not in "biufcmM" and _mostly(column, re.compile(_CLOCK, re.I))


def _mostly(column: pd.Series, form: re.Pattern[str]) -> bool:
    first = _as_text(column.dropna().head(50))
    return 2 * sum(bool(form.fullmatch(cell)) for cell in first) > len(first)


def as_moments(column: pd.Series, conventions: Conventions) -> list[pd.Series]:
    """Every different way to read the column as dates or durations; NaT where a cell fails."""
    if column.dtype.kind == "m":
        return [column]
    if column.dtype.kind == "M":
        return [_universal(pd.to_datetime(column, utc=True))]
    text = _as_text(column).str.replace(r"\s+", " ", regex=True)
    sample = next(filter(_DATE.fullmatch, text))
    if re.fullmatch(_CLOCK, sample, re.I):
        return [_durations(text.str.lower().str.replace(",", "."))]
    readings = [
        _universal(pd.to_datetime(text, format=form, errors="coerce", utc=True))
        for form in _date_formats(sample, conventions)
    ]
    most = max(reading.count() for reading in readings)
    best = [reading for reading in readings if reading.count() == most]
    return best[:1] if best[0].equals(best[-1]) else best


def _durations(text: pd.Series) -> pd.Series:
    """From h:mm:ss or h:mm; with a fraction, two fields are minutes and seconds."""
    clock = text.str.replace(r" ?[ap]m$", "", regex=True)
    clock = clock.str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True)
    clock = clock.str.replace(r"^(\d+:\d\d\.\d+)$", r"0:\1", regex=True)
    found, half_day = pd.to_timedelta(clock.astype(object), errors="coerce"), pd.Timedelta(hours=12)
    twelve_hour, late = (text.str.endswith(end).to_numpy(dtype=bool) for end in ("m", "pm"))
    return found.mask(twelve_hour, found % half_day + half_day * late.astype(int))


def _date_formats(sample: str, conventions: Conventions) -> list[str]:
    if re.match(r"\d{4}-\d\d", sample):
        return ["ISO8601"]
    numeric = re.match(r"\d{1,2}([-/.])\d{1,2}\1(\d{4}|\d\d)", sample)
    if numeric is None:
        return ["mixed"]
    mark, year = numeric.group(1), "%Y" if len(numeric.group(2)) == 4 else "%y"
    with warnings.catch_warnings(action="ignore"):
        clock = guess_datetime_format("2000-01-02" + sample[numeric.end() :]) or "%Y-%m-%d"
    # Dates with points are day first wherever they are used.
    orders = (
        [conventions.dates] if conventions.dates else ["dmy"] if mark == "." else ["dmy", "mdy"]
    )
    return [f"%{order[0]}{mark}%{order[1]}{mark}{year}{clock[8:]}" for order in orders]


def _universal(moments: pd.Series) -> pd.Series:
    return moments.dt.tz_localize(None)


def _as_text(column: pd.Series) -> pd.Series:
    return column.astype(TEXT).fillna("").str.strip()
