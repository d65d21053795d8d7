"""Finding the block of numbers in a text file, and its names."""

import csv
import os
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import clevercsv
import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from nullcline.data.arrays import GRID_SUFFIXES, read_grid
from nullcline.data.cells import Conventions, as_numbers, decimal_marks, is_missing, is_value
from nullcline.data.names import names_time
from nullcline.data.table import Table, from_frame
from nullcline.errors import NullclineError
from nullcline.files import read_bytes

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
_COMMENT = re.compile(r'\s*"?(#(?!N/A)|%|//)+\s*')
_TIME_UNIT = r"(?i)(second|minute|hour|day|week|month|year)s?"
_SAMPLE = 40


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """Without the empty cells at its end."""
        return max((at + 1 for at, cell in enumerate(self.cells) if cell), default=0)

    @property
    def is_text(self) -> bool:
        return not any(map(is_value, self.cells))


def read(
    path: str | os.PathLike[str], *, decimal: str | None = None, dates: str | None = None
) -> pd.DataFrame:
    """The DataFrame that `fit` would see in a file."""
    return load_tables(path, Conventions(decimal, dates))[0].with_dates()


def load_tables(sources: object, conventions: Conventions) -> list[Table]:
    several = isinstance(sources, list | tuple)
    listing = list(sources) if isinstance(sources, list | tuple) else [sources]
    if not listing:
        raise NullclineError("The list of tables is empty.")
    tables = []
    for number, source in enumerate(listing, 1):
        if isinstance(source, pd.DataFrame):
            tables.append(
                from_frame(source, f"table {number}" if several else "the table", conventions)
            )
        elif isinstance(source, str | os.PathLike):
            reader = read_grid if Path(source).suffix.lower() in GRID_SUFFIXES else read_table
            tables.append(reader(Path(source), conventions))
        else:
            raise NullclineError(
                "Give the data as a file's path or a pandas DataFrame, not "
                f"{type(source).__name__}."
            )
    return tables


def read_text(path: Path) -> str:
    decoded = from_bytes(read_bytes(path), cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None or "\0" in str(decoded):
        raise NullclineError(f"{path} is not a text file. Save it as CSV or plain text.")
    return str(decoded)


def read_table(path: Path, conventions: Conventions) -> Table:
    lines = list(enumerate(re.split(r"\r*\n|\r", read_text(path)), 1))
    body = [(number, line) for number, line in lines if line.strip() and not _COMMENT.match(line)]
    delimiter = _delimiter([line for _, line in body[-_SAMPLE:]])
    rows = _split(path, body, delimiter)
    if all(row.is_text for row in rows):
        raise NullclineError(f"There are no rows of numbers in {path}.")
    begin = _block_begin(rows)
    above, block = rows[:begin], rows[begin:]
    comments = [
        (n, _COMMENT.sub("", line, 1)) for n, line in lines[: block[0].line] if _COMMENT.match(line)
    ]
    header = _header(above, block) or _header(_split(path, comments[-1:], delimiter), block)
    names, notes = _names(path, header, block)
    cells = pd.DataFrame(
        [row.cells[: len(names)] for row in block],
        columns=names[: max(len(row.cells) for row in block)],
    )
    cells = cells.reindex(columns=names).astype(object).fillna("").astype(str)
    conventions = _with_decimal(path, cells, delimiter, conventions)
    frame = pd.DataFrame({name: _typed(cells[name], conventions) for name in names})
    unnamed = [name for name in names if name not in (header or []) and frame[name].isna().all()]
    numbers = np.array([row.line for row in block])
    return Table(frame.drop(columns=unnamed), str(path), numbers, notes, conventions)


def _delimiter(sample: list[str]) -> str:
    # Beside a tab or a semicolon, a comma is a decimal mark; beside a comma, spaces are padding.
    text = "\n".join(re.sub(" +", " ", line.strip(" ")) for line in sample)
    offered = [mark for mark in "\t;|" if text.count(mark) >= len(sample) / 2] or [",", " "]
    dialect = clevercsv.Sniffer().sniff(re.sub(" ?, ", ",", text), delimiters=offered)
    return dialect.delimiter if dialect and dialect.delimiter else offered[0]


def _split(path: Path, lines: list[tuple[int, str]], delimiter: str) -> list[_Row]:
    texts = (line.strip(" ") + "\n" for _, line in lines)
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [
            _Row(lines[reader.line_num - 1][0], [" ".join(cell.split()) for cell in row])
            for row in reader
        ]
    except csv.Error as error:
        raise NullclineError(f"In {path}, line {lines[reader.line_num - 1][0]}: {error}.") from None
    return [row for row in rows if any(row.cells)]


def _block_begin(rows: list[_Row]) -> int:
    """The first row that has values in the columns where the file's typical rows have them."""
    filled = [row for row in rows[len(rows) // 2 :][:500] if not row.is_text]
    filled = filled or [row for row in rows if not row.is_text]
    votes = Counter(
        at
        for row in filled
        for at, cell in enumerate(row.cells)
        if is_value(cell) or is_missing(cell)
    )
    numeric = {at for at, count in votes.items() if count > len(filled) / 2}
    width = min(len(row.cells) for row in filled)

    def conforms(row: _Row) -> bool:
        cells = [cell for at, cell in enumerate(row.cells) if at in numeric]
        return (
            len(row.cells) >= width
            and not row.is_text
            and all(is_value(c) or is_missing(c) for c in cells)
        )

    begin = next((at for at, row in enumerate(rows) if conforms(row)), rows.index(filled[0]))
    # Rows between the names and that row are data with a fault, which must be reported.
    named = [at for at in range(begin) if rows[at].is_text and rows[at].width >= min(width, 2)]
    return named[-1] + 1 if named else begin


def _header(above: list[_Row], block: list[_Row]) -> list[str] | None:
    """The last row above the block, unless that holds the units of the row before it."""
    if not above:
        return None
    last = above[-1]
    if len(above) > 1 and above[-2].is_text and above[-2].width >= max(last.width, block[0].width):
        bracketed = all(cell[0] in "([" for cell in last.cells if cell)
        timed = [any(map(names_time, row.cells)) for row in above[-2:]]
        if (
            bracketed
            or timed == [True, False]
            or (timed[0] and re.fullmatch(_TIME_UNIT, last.cells[0]))
        ):
            return above[-2].cells
    return last.cells


def _names(
    path: Path, header: list[str] | None, block: list[_Row]
) -> tuple[list[str], tuple[str, ...]]:
    """Columns with no name are column1, column2 and so on."""
    width = max(row.width for row in block)
    numbered = [f"column{at + 1}" for at in range(max(width, len(header or [])))]
    if header is None:
        return numbered, (f"{path} has no header; its columns are column1 to column{width}.",)
    if len(header) < width:
        longer = [row for row in block if row.width > len(header)]
        if len(longer) <= len(block) / 2:
            raise NullclineError(
                f"In {path}, line {longer[0].line}: the row has {longer[0].width} cells, but there "
                f"are {len(header)} names. Correct it."
            )
        note = (
            f"{path} has {len(header)} names for {width} columns, so they are column1 to "
            f"column{width}."
        )
        return numbered, (note,)
    names = [name or number for name, number in zip(header, numbered, strict=True)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise NullclineError(f"Two columns of {path} are named {repeated[0]!r}. Rename one.")
    return names, ()


def _with_decimal(
    path: Path, cells: pd.DataFrame, delimiter: str, given: Conventions
) -> Conventions:
    flat = pd.Series(cells.to_numpy().ravel(), dtype=str)
    if given.decimal or not flat.str.contains(",", regex=False).any():
        return given
    proved, either = decimal_marks(flat)
    if either and not proved and delimiter != ";":
        raise NullclineError(
            f"In {path}: {either!r} could have a decimal comma or a thousands separator. Say which "
            "with --decimal , or --decimal . (decimal= in Python)."
        )
    return replace(given, decimal="." if "." in proved else ",")


def _typed(cells: pd.Series, conventions: Conventions) -> pd.Series:
    """Numbers if every cell is one; else the text, which is judged when the column is used."""
    values, unreadable = as_numbers(cells, conventions)
    if unreadable.any():
        return cells.mask(cells.map(is_missing))
    whole = cells.str.fullmatch(r"-?\d{1,18}").all()
    return cells.astype(np.int64) if whole else pd.Series(values)
