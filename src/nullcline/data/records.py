"""The columns by which NONMEM's and Monolix's tables say what each row is."""

import numpy as np

from nullcline.data.column_roles import Roles
from nullcline.data.table import Table
from nullcline.shapes import PerRow, RowMask

# Values of EVID.
OBSERVATION, DOSE, OTHER, RESET, RESET_AND_DOSE = range(5)
# The columns that say whether a row's DV is a measurement, and of what sort.
FLAGS = ("EVID", "MDV", "CENS", "BLQ", "BQL")
LIMITS = ("LLOQ", "LOQ")
# The columns of an infusion, each with the words that use it; those of a dose's route; and all that
# describe a dose.
INFUSIONS = {"RATE": "at rate", "TINF": "over"}
ROUTES = ("CMT", "ADM")
DOSING_COLUMNS = ("ADDL", "II", "SS", *INFUSIONS, *ROUTES)


def has_records(table: Table) -> bool:
    """Whether its columns are NONMEM's or Monolix's. A lone EVID or CENS may be anything, and so
    may an AMT that most rows have."""
    own = table.long.source if table.long else table
    if (column := own.match("AMT")) and own.frame[column].isna().mean() > 0.5:
        return True
    return sum(bool(own.match(name)) for name in ("DV", "AMT", *FLAGS)) > 1


def record_column(table: Table, roles: Roles, *names: str) -> str | None:
    """The first column with one of these names, in any case, unless it is measured."""
    taken = {table.match(name) for name in (roles.time, roles.run, *roles.outputs)}
    return next((own for name in names if (own := table.match(name)) and own not in taken), None)


def record_numbers(table: Table, roles: Roles, *names: str) -> tuple[str, PerRow]:
    """That column's name and its numbers; all NaN without it."""
    column = record_column(table, roles, *names)
    if column is None:
        return names[0], np.full(len(table.frame), np.nan)
    return column, table.numbers(column)


def is_set(values: PerRow) -> RowMask:
    """Which cells are neither blank nor zero."""
    return np.nan_to_num(values) != 0


def refuse_any(table: Table, column: str, rows: RowMask, fault: str) -> None:
    """Refuse the column's cell in the first of the marked rows, if there is one."""
    if rows.any():
        raise table.refusal(int(rows.argmax()), column, fault)


def event_ids(table: Table, roles: Roles) -> PerRow:
    """Each row's EVID; NaN where it has none."""
    if not (roles.doses or has_records(table)):
        return np.full(len(table.frame), np.nan)
    column, values = record_numbers(table, roles, "EVID")
    refuse_any(
        table,
        column,
        is_set(values) & ~np.isin(values, range(RESET_AND_DOSE + 1)),
        "is no EVID that is known. Write 0 for a measurement, 1 for a dose, 2 for any other row, 3 "
        "for a reset, or 4 for a reset and a dose.",
    )
    return values


def resets(table: Table, roles: Roles) -> RowMask:
    """The rows at which the states start afresh."""
    return np.isin(event_ids(table, roles), (RESET, RESET_AND_DOSE))
