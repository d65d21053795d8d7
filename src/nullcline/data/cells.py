"""What cells hold, and numbers as people write them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from nullcline.arguments import check_choice
from nullcline.data.durations import CLOCKS
from nullcline.data.spellings import CLOCK, DATE, MONTH, TEXT
from nullcline.data.zones import zone_named
from nullcline.errors import NullclineError
from nullcline.shapes import PerRow, RowMask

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
# Among labels, these name a group like any other.
NO_TREATMENT = ("none", "nil")
# Before a number: the value is known only to lie beyond it.
_BEYOND = "[<>≤≥]=? ?"
_NUMBER = re.compile(
    rf"({_BEYOND})?[-+−]?((\d[\d.,'’ \u00a0\u202f]*|[.,]\d+)(e[-+−]?\d+)?|inf(inity)?)", re.I
)
_GROUPED = r"[-+]?[1-9][0-9]{{0,2}}(?:[{0}'’ " + "\u00a0\u202f" + r"][0-9]{{3}})+(?:[{1}][0-9]*)?"
# Patterns for whole columns spell out their digits, or pandas would match them cell by cell.
_PLAIN = r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[iI](nf|NF)(inity)?)"
# Cells enough to tell what a column holds, with a few that are faulty.
_SAMPLE = 50


@dataclass(frozen=True)
class Conventions:
    """The options that decide what a file leaves ambiguous. None leaves it to the file."""

    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None
    clock: str | None = None
    timezone: str | None = None
    long: str | Sequence[str] | None = None

    @property
    def long_columns(self) -> tuple[str, ...]:
        """Those of the variable and the value, in a table with one measurement a row."""
        names = self.long.split(",") if isinstance(self.long, str) else self.long
        return tuple(str(name).strip() for name in names) if isinstance(names, list | tuple) else ()

    def __post_init__(self) -> None:
        if self.long is not None and len(self.long_columns) != 2:
            raise NullclineError(
                f"long is {self.long!r}; give the column that names the variable and then that of "
                'the values, as --long variable,value (long=("variable", "value") in Python).'
            )
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        if self.dates is not None:
            check_choice("dates", self.dates, ("dmy", "mdy", "ymd", "ym", "numbers"))
        if self.clock is not None:
            check_choice("clock", self.clock, tuple(CLOCKS))
        if self.timezone is not None:
            zone_named(self.timezone)


def is_missing(cell: str) -> bool:
    """Whether a cell says "not measured"."""
    return cell.lower() in MISSING


def are_missing(cells: pd.Series) -> RowMask:
    """Which cells of text say "not measured"."""
    return cells.str.lower().isin(MISSING).to_numpy(dtype=bool)


def is_value(cell: str) -> bool:
    """Whether a cell has the look of a number, a date or a time of day."""
    return bool(_NUMBER.fullmatch(cell) or DATE.fullmatch(cell))


def as_numbers(column: pd.Series, conventions: Conventions) -> tuple[PerRow, RowMask]:
    """The values, NaN where there is none; and which cells hold something else."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan), np.zeros(len(column), dtype=bool)
    if conventions.decimal != "," and (finite := _if_all_finite(column)) is not None:
        return finite, np.zeros(len(column), dtype=bool)
    text = as_text(column)
    if conventions.decimal == "," or not (readable := _are_plain(text)).all():
        text = _respelled(text, conventions)
        readable = _are_plain(text)
    values, unreadable = np.full(len(text), np.nan), ~readable
    # Arrow's conversion is exact, where pandas' own can be wrong in the last digit.
    values[readable] = text[readable].str.lstrip("+").astype("float64[pyarrow]").to_numpy(float)
    unreadable[~readable] = ~are_missing(text[~readable])
    return values, unreadable


def without_signs(column: pd.Series) -> tuple[pd.Series, PerRow]:
    """The cells with no < or > before their numbers; and -1 or 1 where there was one, else 0."""
    sides = np.zeros(len(column))
    if column.dtype.kind in "biuf":
        return column, sides
    text = as_text(column)
    signed = text.str.match(f"{_BEYOND}[-+−.,0-9]").to_numpy(dtype=bool)
    if not signed.any():
        return column, sides
    sides[signed] = np.where(text[signed].str.match("[<≤]"), -1, 1)
    return text.mask(signed, text.str.replace(f"^{_BEYOND}", "", regex=True)), sides


def _if_all_finite(column: pd.Series) -> PerRow | None:
    """The values, if every cell is a plain and finite number. Most columns are, and converting them
    is quicker than matching a pattern."""
    if not isinstance(column.dtype, pd.StringDtype):
        return None
    try:
        values = np.array(pa.array(column).cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    return values if np.isfinite(values).all() else None


def _are_plain(text: pd.Series) -> RowMask:
    return text.str.fullmatch(_PLAIN).to_numpy(dtype=bool)


def _respelled(text: pd.Series, conventions: Conventions) -> pd.Series:
    """With ASCII signs and digits, a decimal point, and no thousands separators."""
    text = text.str.replace("−", "-")
    if text.str.contains("[０-９]").any():
        text = text.str.normalize("NFKC")
    decimal, group = (",", ".") if conventions.decimal == "," else (".", ",")
    grouped = text.str.fullmatch(_GROUPED.format(group, decimal))
    if grouped.any():
        text = text.mask(grouped, text.str.replace(rf"[^-+0-9{decimal}]", "", regex=True))
    return text.str.replace(decimal, ".", regex=False)


def decimal_marks(cells: pd.Series) -> tuple[set[str], str | None]:
    """The marks that some cell proves to be decimal, and a cell that could be read either way."""
    cells = cells.str.replace("−", "-").str.lstrip("<>≤≥= ")
    cells = cells[cells.str.fullmatch(r"[-+]?[.,]?[0-9][0-9.,]*([eE][-+]?[0-9]+)?")]
    proved = set()
    for mark, other in (".,", ",."):
        last = cells[cells.str.fullmatch(rf"[^{mark}]*[{mark}][^{mark}{other}]*")]
        if not last.str.fullmatch(_GROUPED.format(mark, other)).all():
            proved.add(mark)
    either = cells[cells.str.fullmatch(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")]
    return proved, either.iloc[0] if len(either) else None


def is_dated(column: pd.Series) -> bool:
    """Whether the column is mostly dates, times or durations, other than plain numbers."""
    if column.dtype.kind in "biufc":
        return False
    return column.dtype.kind in "mM" or _mostly(column, DATE) or _mostly(column, MONTH)


def is_time_of_day(column: pd.Series) -> bool:
    """Whether the column is mostly text such as 14:40, with no date."""
    return column.dtype.kind not in "biufcmM" and _mostly(column, CLOCK)


def as_text(column: pd.Series) -> pd.Series:
    """Each cell as text without padding; "" where there is none."""
    if column.dtype.kind in "OSV" and not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).map(cell_text, na_action="ignore")
    return column.astype(TEXT).fillna("").str.strip()


def cell_text(cell: object) -> str:
    """A cell of any kind as text. Bytes that are not UTF-8 are shown as escapes."""
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)


def _mostly(column: pd.Series, form: re.Pattern[str]) -> bool:
    first = (" ".join(cell_text(cell).split()) for cell in column.dropna().head(_SAMPLE))
    cells = [cell for cell in first if not is_missing(cell)]
    return 2 * sum(bool(form.fullmatch(cell)) for cell in cells) > len(cells)
