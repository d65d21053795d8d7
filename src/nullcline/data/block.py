"""Finding the block of numbers in a sheet of text cells, and its names."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain, compress

import numpy as np
import pandas as pd

from nullcline.data.cells import (
    NO_TREATMENT,
    Conventions,
    are_missing,
    as_numbers,
    decimal_marks,
    is_dated,
    is_missing,
    is_value,
)
from nullcline.data.names import names_time
from nullcline.data.spellings import TEXT, single_spaced
from nullcline.data.table import Table, check_distinct
from nullcline.errors import NullclineError
from nullcline.shapes import RowIndices

_BASE_UNIT = (
    r"([pnµμumckMG]?(s|m|g|V|A|N|Pa|Hz|K|W|J|T|mol|l|L|M|rad|Ω|bar)|min|h|d|%|°[CF]?|deg|ppm|rpm"
    r"|a\.?u\.?|(?i:(sec|second|minute|hour|day|week|month|year|volt|count)s?))(\^?-?\d|[²³])?"
)
_UNIT = re.compile(rf"[(\[].*|(1/)?{_BASE_UNIT}([/*·]{_BASE_UNIT})*|[-1]?")
_SUMMARY = re.compile(r"(?i)((grand )?totals?|sum|summe|mean|average|mittelwert)\b.*")
# More digits might not fit in 64 bits.
_WHOLE = r"-?[0-9]{1,18}"
# Rows among which the names are looked for, and in which a footer may lie. Instruments write
# hundreds of lines above their data, and few below.
_HEAD, _FOOT = 2000, 30
# Rows enough to show what is usual, taken from the middle, which is clear of any preamble.
_SAMPLE = 200
# This share of them may be shorter than a usual row, as where empty cells end a line.
_SHORTER = 0.2


@dataclass(frozen=True)
class _Row:
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of cells, without the empty ones at the end."""
        return max((at + 1 for at, cell in enumerate(self.cells) if cell), default=0)

    @property
    def is_text(self) -> bool:
        return not any(map(is_value, self.cells))

    def at(self, columns: list[int]) -> "_Row":
        return _Row(self.line, [self.cells[at] for at in columns if at < len(self.cells)])

    @property
    def words(self) -> list[str]:
        return [cell for cell in self.cells if not (is_value(cell) or is_missing(cell))]


def find_table(
    sheet: pd.DataFrame,
    source: str,
    conventions: Conventions,
    comma_is_decimal: bool = False,
    comment_before: Callable[[int], pd.DataFrame] = lambda _: pd.DataFrame(),
) -> Table:
    """The table in a sheet that is indexed by line, and is NA where a line has ended."""
    sheet = pd.DataFrame({at: cells.str.strip() for at, cells in sheet.items()})
    widths = _widths(sheet)
    # In a lone column, an empty cell is a value that was not measured.
    if sheet.shape[1] > 1 and not widths.all():
        sheet, widths = sheet[widths > 0], widths[widths > 0]
    core, least = _typical(sheet, source)
    head = _rows(sheet.head(_HEAD))
    begin = _block_begin(head, core, least)
    footer = _footer(_rows(sheet.iloc[begin + 1 :].tail(_FOOT)), core)
    block = sheet.iloc[begin : len(sheet) - len(footer)]
    widths = widths[begin : begin + len(block)]
    above = head[:begin] or _rows(comment_before(block.index[0]))
    header, units = _header(above, core)
    names, notes = _names(source, header, widths, block.index)
    columns = [each.array.fillna("") for _, each in block.items()][: len(names)]
    columns += [pd.array([""] * len(block), TEXT) for _ in names[len(columns) :]]
    cells = pd.DataFrame(dict(zip(names, columns, strict=True)), block.index)
    if header:
        named = (columns[at] == name for at, name in enumerate(names) if at in core or at == 0)
        again = np.all([each.to_numpy(dtype=bool) for each in named], axis=0)
        cells = cells[~again] if again.any() else cells
    if footer:
        notes += (f"Left out, as a footer: {source} from line {footer[0].line} on.",)
    if len(names) == 1 and np.ptp(cells.index) >= len(cells):
        notes += ("Empty lines were passed over. Write NaN for a value that was not measured.",)
    conventions = _with_decimal(source, cells, comma_is_decimal, conventions)
    cells, lines = cells.reset_index(drop=True), cells.index.to_numpy()
    frame = pd.DataFrame({name: _typed(cells[name], conventions) for name in names})
    unnamed = [name for name in names if name not in (header or []) and frame[name].isna().all()]
    by_name = dict(zip(names, units, strict=False))
    return Table(frame.drop(columns=unnamed), source, lines, notes, conventions, units=by_name)


def _rows(sheet: pd.DataFrame) -> list[_Row]:
    return [
        _Row(line, [" ".join(cell.split()) for cell in cells if isinstance(cell, str)])
        for line, cells in zip(sheet.index, sheet.to_numpy(dtype=object), strict=True)
    ]


def _widths(sheet: pd.DataFrame) -> RowIndices:
    widths = np.zeros(len(sheet), dtype=int)
    for at, (_, cells) in enumerate(sheet.items(), 1):
        widths[(cells.array != "").to_numpy(dtype=bool, na_value=False)] = at
    return widths


def _typical(sheet: pd.DataFrame, source: str) -> tuple[list[int], int]:
    """The columns in which usual rows have values, and the fewest cells that such rows have."""
    for part in (sheet.iloc[len(sheet) // 2 :].head(_SAMPLE), sheet.head(_HEAD)):
        rows = _rows(part)
        valued = [[at for at, cell in enumerate(row.cells) if is_value(cell)] for row in rows]
        if filled := list(compress(rows, valued)):
            votes = Counter(chain.from_iterable(valued))
            core = sorted(at for at, count in votes.items() if count > len(filled) / 2)
            return core or sorted(votes), int(np.quantile([len(r.cells) for r in filled], _SHORTER))
    raise NullclineError(f"There are no rows of numbers in {source}.")


def _block_begin(rows: list[_Row], core: list[int], least: int) -> int:
    """The first row of data: after the names or, with none, the first that is like the others."""

    def conforms(row: _Row) -> bool:
        return len(row.cells) >= least and not (row.at(core).is_text or row.at(core).words)

    def names(row: _Row) -> bool:
        own = row.at(core)
        worded = own.is_text or all(map(_UNIT.fullmatch, own.cells))
        return worded and bool(own.words) and row.width >= min(least, 2)

    usual = next((at for at, row in enumerate(rows) if conforms(row)), None)
    if usual is None:
        usual = next((at for at, row in enumerate(rows) if not row.is_text), 0)
    # A line of the preamble may look like data. Names that follow it, with a time, give it away.
    for at, row in enumerate(rows[usual : usual + _FOOT], usual):
        fresh = all(row.cells != other.cells for other in rows[:at])
        if fresh and len(row.at(core).words) == len(core) > 1 and any(map(names_time, row.cells)):
            usual = next((n for n in range(at, len(rows)) if conforms(rows[n])), usual)
            break
    # Rows between the names and that row are data with a fault, which must be reported.
    named = [at for at in range(usual) if names(rows[at])]
    return named[-1] + 1 if named else usual


def _footer(rows: list[_Row], core: list[int]) -> list[_Row]:
    """The last rows, if they are words or totals. A mistyped number is not a word."""
    for count, row in enumerate(reversed(rows)):
        first, lead = next(filter(None, row.cells), ""), row.at(core[:1]).words
        worded = bool(lead and first == lead[0] and not re.match(r"[-+.]?\d", first))
        remark = row.is_text and bool(row.words) and row.width == 1
        if not (worded or remark or _SUMMARY.fullmatch(first)):
            return rows[len(rows) - count :]
    return []


def _header(above: list[_Row], core: list[int]) -> tuple[list[str] | None, list[str]]:
    """The names and the units. The last row above the block holds one or the other."""
    if not above:
        return None, []
    last = above[-1]
    if len(above) > 1 and len(above[-2].at(core).words) == len(core):
        timed = [any(map(names_time, row.cells)) for row in above[-2:]]
        units = [all(map(_UNIT.fullmatch, row.at(core).cells)) for row in above[-2:]]
        named_time = timed[0] and bool(_UNIT.fullmatch(last.cells[0]))
        if timed == [True, False] or named_time or (units == [False, True] and len(core) > 1):
            return above[-2].cells, last.cells
    return last.cells, []


def _names(
    source: str, header: list[str] | None, widths: RowIndices, lines: pd.Index
) -> tuple[list[str], tuple[str, ...]]:
    """Columns with no name are column1, column2 and so on."""
    width = int(widths.max())
    numbered = [f"column{at + 1}" for at in range(max(width, len(header or [])))]
    if header is None:
        return numbered, (f"{source} has no header; its columns are column1 to column{width}.",)
    if len(header) < width:
        longer = np.flatnonzero(widths > len(header))
        if len(longer) <= len(widths) / 2:
            raise NullclineError(
                f"In {source}, line {lines[longer[0]]}: the row has {widths[longer[0]]} cells, but "
                f"there are {len(header)} names. Correct it."
            )
        note = (
            f"{source} has {len(header)} names for {width} columns, so they are column1 to "
            f"column{width}."
        )
        return numbered, (note,)
    names = [name or number for name, number in zip(header, numbered, strict=True)]
    check_distinct(names, source)
    return names, ()


def _with_decimal(
    source: str, cells: pd.DataFrame, comma_is_decimal: bool, given: Conventions
) -> Conventions:
    columns = [column for _, column in cells.items()]
    if given.decimal or not any(each.str.contains(",", regex=False).any() for each in columns):
        return given
    proved, either = decimal_marks(pd.concat(columns, ignore_index=True))
    if either and not proved and not comma_is_decimal:
        raise NullclineError(
            f"In {source}: {either!r} could have a decimal comma or a thousands separator. Say "
            "which with --decimal , or --decimal . (decimal= in Python)."
        )
    comma = "." not in proved and bool(proved or either or comma_is_decimal)
    return replace(given, decimal="," if comma else ".")


def _typed(cells: pd.Series, conventions: Conventions) -> pd.Series:
    """Numbers if every cell is one; else the text, which is judged when the column is used."""
    # The first cells spare a long column of text the search for numbers.
    for part in [cells.head(_HEAD), cells] if len(cells) > _HEAD else [cells]:
        values, unreadable = as_numbers(part, conventions)
        if unreadable.any():
            blank = are_missing(cells)
            if np.isnan(values).all() and not is_dated(cells):
                blank = blank & ~cells.str.lower().isin(NO_TREATMENT).to_numpy(dtype=bool)
            return single_spaced(cells).astype(str).mask(blank)
    whole = not (values[np.isfinite(values)] % 1).any() and cells.str.fullmatch(_WHOLE).all()
    return cells.astype("int64[pyarrow]").astype(np.int64) if whole else pd.Series(values)
