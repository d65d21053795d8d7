"""Spreadsheets and Parquet files."""

import io
import zipfile
import zlib
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import pandas as pd

from nullcline import limits
from nullcline.data import sheet_cells
from nullcline.data.cells import cell_text, is_value
from nullcline.data.spellings import TEXT
from nullcline.errors import NullclineError, listed, suggest

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
# A sheet of settings or notes has a few numbers too, so a table has this share of the longest.
_LEAST_SHARE = 0.2

Rows = list[list[Any]]


@dataclass(frozen=True)
class Sheet:
    """`cells` is a table of text, indexed by row."""

    title: str
    cells: pd.DataFrame
    notes: tuple[str, ...]


def read_sheet(content: bytes, source: str, name: str | None) -> Sheet:
    """The named sheet, or the only visible one that holds a table."""
    sheets, hidden = _sheets(content, source, name)
    title = name or _with_table(sheets, hidden, source)
    columns = [list(each) for each in zip_longest(*sheets.get(title, []), fillvalue="")]
    days = _exact_days(columns, content, source, title)
    text = {at: sheet_cells.column_text(cells, days.get(at)) for at, cells in enumerate(columns)}
    cells = pd.DataFrame(text, range(1, len(sheets.get(title, [])) + 1), dtype=TEXT)
    notes = (f"Left out, as hidden sheets of {source}: {listed(hidden)}.",) if hidden else ()
    return Sheet(title, cells, notes)


def _sheets(content: bytes, source: str, name: str | None) -> tuple[dict[str, Rows], list[str]]:
    """The named sheet, or all that are visible; and the titles of those passed over as hidden."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        check_unpacked(content, source)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if name is not None and name not in (known := book.sheet_names):
            raise NullclineError(
                f"{source} has no sheet {name!r}, but {listed(known)}.{suggest(str(name), known)}"
            )
        hidden = [s.name for s in book.sheets_metadata if s.visible != SheetVisibleEnum.Visible]
        titles = [name] if name else [each for each in book.sheet_names if each not in hidden]
        sheets = {each: book.get_sheet_by_name(each, load_merged_cells=False) for each in titles}
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, ValueError):
        raise _damaged(source) from None
    for each in sheets.values():
        limits.check_table(source, each.total_height + 1, each.total_width + 1)
    rows = {title: each.to_python(skip_empty_area=False) for title, each in sheets.items()}
    return rows, [] if name else hidden


def _damaged(source: str) -> NullclineError:
    return NullclineError(f"{source} is not a whole workbook, or has a password. Save it again.")


def _with_table(sheets: dict[str, Rows], hidden: list[str], source: str) -> str:
    counts = {
        title: sum(any(map(sheet_cells.is_number, row)) for row in rows)
        for title, rows in sheets.items()
    }
    longest = max(counts.values(), default=0)
    tables = [title for title, count in counts.items() if count > _LEAST_SHARE * longest]
    if len(tables) > 1:
        raise NullclineError(
            f"Several sheets of {source} hold numbers: {listed(tables)}. Choose one with --sheet "
            "(sheet= in Python)."
        )
    if tables:
        return tables[0]
    # Numbers may be stored as text.
    title = max(sheets, key=lambda each: len(sheets[each]), default="")
    if hidden and not any(is_value(str(cell)) for row in sheets.get(title, []) for cell in row):
        raise NullclineError(
            f"No visible sheet of {source} holds numbers. To read a hidden one, name it with "
            f"--sheet (sheet= in Python): {listed(hidden)}."
        )
    return title


def _exact_days(columns: Rows, content: bytes, source: str, title: str) -> dict[int, list[Any]]:
    """The numbers in each column of times that calamine may have rounded to milliseconds."""
    fine = [at for at, cells in enumerate(columns) if sheet_cells.may_be_rounded(cells)]
    if not fine or not zipfile.is_zipfile(io.BytesIO(content)):
        if any(sheet_cells.shows_rounding(columns[at]) for at in fine):
            raise NullclineError(
                f"{source} has times so close together that they cannot be read exactly from an "
                ".xls file. Save it as .xlsx, or write the times as numbers of seconds."
            )
        return {}
    # Without its styles, a workbook gives the plain numbers of days.
    plain = io.BytesIO()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as book, zipfile.ZipFile(plain, "w") as copy:
            for part in dict.fromkeys(book.namelist()):
                if not part.lower().startswith("xl/styles."):
                    copy.writestr(part, book.read(part))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise _damaged(source) from None
    rows = _sheets(plain.getvalue(), source, title)[0][title]
    return {at: [row[at] for row in rows] for at in fine}


def check_unpacked(content: bytes, source: str) -> None:
    """Refuse a small archive that holds a vast table."""
    if zipfile.is_zipfile(io.BytesIO(content)):
        size = sum(each.file_size for each in zipfile.ZipFile(io.BytesIO(content)).infolist())
        limits.check_size(f"{source}, unpacked,", size, limits.TABLE_BYTES)


def parquet_frame(content: bytes, source: str) -> pd.DataFrame:
    """The columns of a Parquet file. Those of bytes, lists or records become text."""
    from pyarrow import ArrowException, parquet, types

    try:
        file = parquet.ParquetFile(io.BytesIO(content))
        limits.check_table(source, file.metadata.num_rows, file.metadata.num_columns)
        frame = file.read(use_pandas_metadata=True).to_pandas()
    except (ArrowException, LookupError, OSError, TypeError, ValueError):
        raise NullclineError(f"{source} is not a whole Parquet file. Save it again.") from None
    for column in file.schema_arrow:
        compound = types.is_nested(column.type) or "binary" in str(column.type)
        if compound and column.name in frame:
            frame[column.name] = frame[column.name].map(cell_text, na_action="ignore")
    return frame
