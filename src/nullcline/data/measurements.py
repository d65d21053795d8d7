"""The measured cells of a table, with what NONMEM's and Monolix's columns say of them."""

from typing import NamedTuple

import numpy as np

from nullcline.data.cells import are_missing, as_text
from nullcline.data.column_roles import Roles
from nullcline.data.labels import numbered_labels
from nullcline.data.records import (
    LIMITS,
    event_ids,
    is_set,
    record_column,
    record_numbers,
    refuse_any,
)
from nullcline.data.table import Table
from nullcline.errors import NullclineError, counted, listed
from nullcline.shapes import Columns, RowMask

# The columns that say what a row measures.
_KINDS = ("DVID", "YTYPE", "OBSID", "CMT")


class Measurements(NamedTuple):
    """By row and output."""

    values: Columns
    # Of cells such as <0.5, as `Censoring.sides`.
    sides: Columns
    notes: list[str]


def output_columns(table: Table, roles: Roles) -> list[str | None]:
    """The table's own name for each output. A loose match never takes another role's column."""
    reserved = {roles.time, roles.run, *roles.outputs, *roles.inputs, *roles.doses}
    matches = [table.match(name) for name in roles.outputs]
    return [
        match if match == name or match not in reserved else None
        for name, match in zip(roles.outputs, matches, strict=True)
    ]


def read_measurements(table: Table, roles: Roles, doses: RowMask) -> Measurements:
    """An output that the table lacks is blank. `doses` are the rows that hold one."""
    columns = {at: name for at, name in enumerate(output_columns(table, roles)) if name}
    flagged = [at for at, name in columns.items() if is_dv(table, name)]
    values, sides = np.full((2, len(doses), len(roles.outputs)), np.nan, order="F")
    skipped, count = unmeasured(table, roles, doses) if flagged else None, 0
    for at, name in columns.items():
        own = skipped if at in flagged else None
        values[:, at], sides[:, at] = table.readings(name, own)
        count += 0 if own is None else int(np.sum(~are_missing(as_text(table.frame[name][own]))))
    found = Measurements(values, sides, [_on_skipped(table, roles, count)] if count else [])
    if flagged or roles.doses or table.long:
        _refuse_commented(table, roles)
        for at, name in columns.items():
            _refuse_mixed(table, roles, name, ~np.isnan(values[:, at]))
            if at not in flagged:
                found.notes.extend(_on_unflagged(table, roles, name, values[:, at] == 0, doses))
        _censor(table, roles, found, flagged or list(columns))
    return found


def is_dv(table: Table, column: str) -> bool:
    """Whether its cells come from a column that is named DV."""
    return table.own_column(column).casefold() == "dv"


def unmeasured(table: Table, roles: Roles, doses: RowMask) -> RowMask:
    """The rows whose DV is no measurement."""
    flags = np.array([event_ids(table, roles), record_numbers(table, roles, "MDV")[1]])
    return np.where(np.isnan(flags).all(axis=0), doses, is_set(flags).any(axis=0))


def _on_skipped(table: Table, roles: Roles, count: int) -> str:
    flags = [own for name in ("MDV", "EVID") if (own := record_column(table, roles, name))]
    where = f"whose {' or '.join(flags)} is not 0" if flags else "with a dose"
    return f"Left out {counted(count, 'cell')} of DV in rows {where}, as no measurements."


def _on_unflagged(
    table: Table, roles: Roles, name: str, zeros: RowMask, doses: RowMask
) -> list[str]:
    """Zeros that only fill a row's cell are easily taken for measurements."""
    if not (count := int(np.sum(zeros & unmeasured(table, roles, doses)))):
        return []
    return [
        f"{name} is 0 in {counted(count, 'row')} with a dose or an MDV, and that is taken as "
        "measured. If it was not, blank those cells, or name the column DV."
    ]


def _refuse_commented(table: Table, roles: Roles) -> None:
    if (column := record_column(table, roles, "C")) == table.names[0]:
        refuse_any(
            table,
            table.names[0],
            (as_text(table.frame[column]) == "C").to_numpy(dtype=bool),
            "marks a row that NONMEM ignores with IGNORE=C, which is not supported. Delete such "
            "rows, or the column.",
        )


def _refuse_mixed(table: Table, roles: Roles, name: str, measured: RowMask) -> None:
    """Several quantities in one column, unless the equations tell them apart."""
    kinds = [own for each in _KINDS if (own := record_column(table, roles, each))]
    told = {table.match(roles.column_of(each)) for each in roles.inputs}
    told |= {table.match(each.column) for each in roles.groupings}
    if table.own_column(name) != name or told.intersection(kinds):
        return
    for column in kinds:
        if len(labels := numbered_labels(table.frame[column][measured])[1]) > 1:
            raise NullclineError(
                f"Column {name!r} of {table.source} mixes measurements whose {column} is "
                f"{listed(labels)}, and the equations never mention {column}. Give each kind a "
                f'column of its own with --long {column},{name} (long=("{column}", "{name}") in '
                "Python), or drop the column if they measure the same."
            )


def _censor(table: Table, roles: Roles, found: Measurements, columns: list[int]) -> None:
    """Marks the cells of those `columns` that CENS or BLQ puts beyond a limit."""
    for names in (("CENS",), ("BLQ", "BQL")):
        column, flags = record_numbers(table, roles, *names)
        cells = np.zeros(found.values.shape, dtype=bool)
        cells[:, columns] = is_set(flags)[:, None]
        cells &= ~np.isnan(found.values) & (found.sides == 0)
        if column in roles.inputs or not (rows := cells.any(axis=1)).any():
            continue
        remedy = "Write each such cell with its limit, as <0.5."
        if not table.long:
            several = cells.sum(axis=1) > 1
            refuse_any(table, column, several, f"could mean any of the row's cells. {remedy}")
        refuse_any(table, column, rows & (np.abs(flags) != 1), "is neither 0, 1 nor -1.")
        if names[0] == "CENS":
            other, ends = record_numbers(table, roles, "LIMIT")
            fault = "censors the cell on both sides, which is not supported. Blank it."
            refuse_any(table, other, rows & is_set(ends), fault)
        else:
            # Beside this flag, people write zero, the limit or half of it.
            limits = record_numbers(table, roles, *LIMITS)[1]
            fault = f"marks a value below a limit that no column LLOQ gives. {remedy}"
            refuse_any(table, column, rows & np.isnan(limits), fault)
            np.copyto(found.values, limits[:, None], where=cells)
        np.copyto(found.sides, -flags[:, None], where=cells)
        found.notes.append(f"{column} puts {counted(int(cells.sum()), 'cell')} beyond a limit.")
