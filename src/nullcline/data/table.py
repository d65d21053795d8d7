"""A table, with where it came from, so that a message can name the place."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from nullcline.data.cells import Conventions, as_numbers, cell_text, without_signs
from nullcline.errors import NullclineError, listed, suggest
from nullcline.limits import check_table
from nullcline.shapes import Int, PerRow, RowIndices, RowMask

# Negative in accounts; but among measurements, brackets more often mark a doubtful value.
_ACCOUNTING = re.compile(r"\([\d.,]+\)|[\d.,]+-")


class Long(NamedTuple):
    """The table with one measurement a row from which a wide one was made."""

    source: "Table"
    variable: str
    value: str
    # The wide table's column for each variable.
    names: tuple[str, ...]
    # For each row of the source: its row in the wide table; and its place in `names`, or -1.
    rows: RowIndices
    columns: RowIndices


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns, and how they were read. Text becomes numbers when a column is used."""

    frame: pd.DataFrame
    source: str = "the table"
    # The line of each row in its file.
    lines: RowIndices | None = None
    # What was assumed or left out in reading it.
    notes: tuple[str, ...] = ()
    conventions: Conventions = field(default_factory=Conventions)
    # For a grid: the columns that are its coordinates.
    axes: tuple[str, ...] = ()
    # The kind of file, in words.
    form: str = "a table in memory"
    # By column, from a row of units under the names.
    units: dict[str, str] = field(default_factory=dict)
    long: Long | None = None

    def __post_init__(self) -> None:
        if self.frame.empty:
            raise NullclineError(f"There are no rows of data in {self.source}.")

    @cached_property
    def names(self) -> list[str]:
        """The names of the columns."""
        return list(self.frame.columns)

    @cached_property
    def _loose_names(self) -> dict[str, list[str]]:
        """A table may have thousands, each of which is looked for."""
        found: dict[str, list[str]] = {}
        for name in self.names:
            found.setdefault(_folded(name), []).append(name)
        return found

    def place(self, row: int, column: str | None = None) -> str:
        """The source, the line or row, and any column, for a message."""
        if long := self.long:
            rows = np.flatnonzero(long.rows == row)
            own = [at for at in rows if long.columns[at] >= 0]
            own = [at for at in own if long.names[long.columns[at]] == column]
            if column in long.source.names:
                own += [at for at in rows if pd.notna(long.source.frame[column].iloc[at])]
            return long.source.place(int([*own, *rows][0]), column and self.own_column(column))
        where = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.source}, {where}" + (f", column {column!r}" if column else "")

    def own_column(self, column: str) -> str:
        """The user's column that holds its cells: itself, unless the table was long."""
        return self.long.value if self.long and column in self.long.names else column

    def refusal(self, row: int, column: str, fault: str) -> NullclineError:
        """An error that names a cell and its place, and goes on with `fault`."""
        cell = cell_text(self.frame[column].iloc[row])[:40]
        return NullclineError(f"In {self.place(row, column)}: {cell!r} {fault}")

    def take(self, rows: Int[np.ndarray, " taken"]) -> "Table":
        """These rows alone, which keep their places in the source."""
        lines = rows + 1 if self.lines is None else self.lines[rows]
        return replace(self, frame=self.frame.iloc[rows].reset_index(drop=True), lines=lines)

    def match(self, name: str | None) -> str | None:
        """The column of that name; else the only one that differs in case or spaces alone."""
        if name is None or name in self.names:
            return name
        loose = self._loose_names.get(_folded(name), [])
        return loose[0] if len(loose) == 1 else None

    def find(self, name: str, purpose: str) -> str:
        """The column that `match` gives, or a refusal that says what it was needed for."""
        column = self.match(name)
        if column is None:
            raise NullclineError(
                f"There is no column {name!r} for {purpose} in {self.source}; its columns are "
                f"{listed(self.names)}.{suggest(name, self.names)}"
            )
        return column

    def is_numeric(self, column: str) -> bool:
        """Whether it is mostly numbers. Stray text in such a column is an error, not a label."""
        values, unreadable = as_numbers(without_signs(self.frame[column])[0], self.conventions)
        return bool(np.sum(~np.isnan(values)) >= max(unreadable.sum(), 1))

    def numbers(self, column: str) -> PerRow:
        """The column as floats, with NaN for blanks."""
        return self._numbers(column, self.frame[column])

    def readings(self, column: str, skipped: RowMask | None = None) -> tuple[PerRow, PerRow]:
        """The same for a measured column, whose cells may be like <0.5; and the side of each. The
        `skipped` cells are blank, whatever they hold."""
        cells = self.frame[column]
        cells, sides = without_signs(cells if skipped is None else cells.mask(skipped))
        return self._numbers(column, cells), sides

    def _numbers(self, column: str, cells: pd.Series) -> PerRow:
        values, unreadable = as_numbers(cells, self.conventions)
        for wrong, fault in ((unreadable, "is not a number"), (np.isinf(values), "is infinite")):
            if wrong.any():
                row = int(wrong.argmax())
                remedy = "Correct it, or leave the cell blank if it was not measured."
                if _ACCOUNTING.fullmatch(cell_text(self.frame[column].iloc[row])):
                    remedy = "If it is negative, write it with a minus sign in front."
                raise self.refusal(row, column, f"{fault}. {remedy}")
        return values


def locate(tables: list[Table], row: int) -> tuple[Table, int]:
    """The table that holds that row of them all, and the row's place in it."""
    for table in tables[:-1]:
        if row < len(table.frame):
            return table, row
        row -= len(table.frame)
    return tables[-1], row


def from_frame(frame: pd.DataFrame, source: str, conventions: Conventions) -> Table:
    """A DataFrame as a table. An index that has a name, or holds times, counts as a column."""
    check_table(source, *frame.shape)
    timed = isinstance(frame.index, pd.DatetimeIndex | pd.TimedeltaIndex)
    if timed and frame.index.name is None and "time" not in frame.columns:
        frame = frame.rename_axis("time")
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = (frame.reset_index(named) if named else frame).reset_index(drop=True)
    names = [str(name).strip() for name in frame.columns]
    check_distinct(names, source)
    return Table(frame.set_axis(names, axis=1), source, conventions=conventions)


def check_distinct(names: list[str], source: str) -> None:
    """Refuse two columns of one name."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise NullclineError(f"Two columns of {source} are named {repeated[0]!r}. Rename one.")


def _folded(name: str) -> str:
    """A spreadsheet keeps the apostrophe that `escaped` puts before a name."""
    return "".join(name.casefold().replace("_", " ").split()).lstrip("'")
