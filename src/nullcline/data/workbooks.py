"""Spreadsheets and Parquet files."""

import datetime
import io
import zipfile
from typing import Any

import pandas as pd

from nullcline import limits
from nullcline.data.spellings import TEXT
from nullcline.errors import NullclineError, listed, suggest

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")


def sheet(content: bytes, source: str, name: str | None) -> tuple[str, pd.DataFrame]:
    """The title and the cells, as text, of the named sheet or the only one that holds a table."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        check_unpacked(content, source)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if name is not None and name not in (known := book.sheet_names):
            raise NullclineError(
                f"{source} has no sheet {name!r}, but {listed(known)}.{suggest(str(name), known)}"
            )
        sheets = {
            each: book.get_sheet_by_name(each, load_merged_cells=False)
            for each in ([name] if name else book.sheet_names)
        }
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, ValueError):
        raise NullclineError(
            f"{source} is not a whole workbook, or has a password. Save it again."
        ) from None
    for each in sheets.values():
        limits.check_table(source, each.total_height + 1, each.total_width + 1)
    cells = {title: each.to_python(skip_empty_area=False) for title, each in sheets.items()}
    counts = {
        title: sum(any(map(_is_number, row)) for row in rows) for title, rows in cells.items()
    }
    # A sheet of settings or notes has a few numbers too.
    tables = [
        title for title, count in counts.items() if count and count > max(counts.values()) / 5
    ]
    if len(tables) > 1:
        raise NullclineError(
            f"Several sheets of {source} hold numbers: {listed(tables)}. Choose one with --sheet "
            "(sheet= in Python)."
        )
    title = tables[0] if tables else max(cells, key=lambda each: len(cells[each]), default="")
    rows = [list(map(_as_text, row)) for row in cells.get(title, [])]
    return title, pd.DataFrame(rows, range(1, len(rows) + 1), dtype=TEXT)


def check_unpacked(content: bytes, source: str) -> None:
    """A small archive may hold a vast table."""
    if zipfile.is_zipfile(io.BytesIO(content)):
        size = sum(each.file_size for each in zipfile.ZipFile(io.BytesIO(content)).infolist())
        limits.check_size(f"{source}, unpacked,", size, limits.TABLE_BYTES)


def parquet_frame(content: bytes, source: str) -> pd.DataFrame:
    from pyarrow import ArrowException, parquet

    try:
        file = parquet.ParquetFile(io.BytesIO(content))
        limits.check_table(source, file.metadata.num_rows, file.metadata.num_columns)
        return file.read(use_pandas_metadata=True).to_pandas()
    except (ArrowException, LookupError, OSError, TypeError, ValueError):
        raise NullclineError(f"{source} is not a whole Parquet file. Save it again.") from None


def _is_number(cell: Any) -> bool:
    return isinstance(cell, int | float)


def _as_text(cell: Any) -> str:
    if _is_number(cell) and abs(cell) < 1e15 and cell == int(cell):
        return str(int(cell))
    if _is_number(cell):
        # With an exponent, no decimal convention can read it as thousands.
        return f"{cell:.17e}"
    if isinstance(cell, datetime.timedelta):
        return _as_text(cell.total_seconds())
    return cell.isoformat() if isinstance(cell, datetime.date | datetime.time) else str(cell)
