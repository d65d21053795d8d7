"""Tables from files of each kind, and from memory."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from nullcline.data import arrays, workbooks
from nullcline.data.block import find_table
from nullcline.data.cells import Conventions
from nullcline.data.delimited import Delimited
from nullcline.data.table import Table, from_frame
from nullcline.errors import NullclineError
from nullcline.files import STANDARD_INPUT, read_bytes

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame


def read(
    path: str | os.PathLike[str],
    *,
    decimal: str | None = None,
    dates: str | None = None,
    sheet: str | None = None,
    clock: str | None = None,
    timezone: str | None = None,
) -> pd.DataFrame:
    """The DataFrame that `fit` would see in a file."""
    return load_tables(path, Conventions(decimal, dates, sheet, clock, timezone))[0].with_dates()


def load_tables(sources: object, conventions: Conventions) -> list[Table]:
    if not isinstance(sources, list | tuple):
        return [_table(sources, "the table", conventions)]
    if not sources:
        raise NullclineError("The list of tables is empty.")
    return [_table(each, f"table {n}", conventions) for n, each in enumerate(sources, 1)]


def _table(source: object, name: str, conventions: Conventions) -> Table:
    if isinstance(source, Table):
        return source
    if isinstance(source, pd.DataFrame):
        return from_frame(source, name, conventions)
    if isinstance(source, np.ndarray):
        return arrays.from_arrays({"": source}, name, conventions)
    if isinstance(source, str | os.PathLike):
        return _file(Path(source), conventions)
    raise NullclineError(
        f"Give the data as a file's path or a pandas DataFrame, not {type(source).__name__}."
    )


def _file(path: Path, conventions: Conventions) -> Table:
    suffix, content = path.suffix.lower(), read_bytes(path)
    source = "standard input" if path == STANDARD_INPUT else str(path)
    if suffix in arrays.SUFFIXES:
        table = arrays.from_arrays(arrays.load(content, suffix, source), source, conventions)
        return replace(table, form="arrays")
    if suffix in workbooks.PARQUET_SUFFIXES:
        table = from_frame(workbooks.parquet_frame(content, source), source, conventions)
        return replace(table, form="Parquet")
    if suffix in workbooks.WORKBOOK_SUFFIXES:
        title, cells = workbooks.sheet(content, source, conventions.sheet)
        return replace(find_table(cells, source, conventions), form=f"the sheet {title!r}")
    text = Delimited(content, source)
    del content
    table = find_table(text.cells, source, conventions, text.delimiter == ";", text.comment_before)
    return replace(
        table, form=text.form + ", with decimal commas" * (table.conventions.decimal == ",")
    )
