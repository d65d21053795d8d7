"""The doses in a table's rows. A convention that would be ignored is refused by name."""

from typing import NamedTuple

import numpy as np

from nullcline.data.cells import as_numbers
from nullcline.data.column_roles import Amount, Roles
from nullcline.data.labels import input_numbers, numbered_labels
from nullcline.data.names import names_dose
from nullcline.data.records import (
    DOSE,
    INFUSIONS,
    RESET_AND_DOSE,
    ROUTES,
    event_ids,
    is_set,
    record_column,
    record_numbers,
    refuse_any,
)
from nullcline.data.runs import Run
from nullcline.data.table import Table
from nullcline.errors import NullclineError, counted, listed
from nullcline.shapes import Float, PerRow, RowMask

# Each is a piece of every solve. This is a dose an hour for a year, in a hundred subjects.
MOST_EXTRA_DOSES = 1_000_000


class DoseRows(NamedTuple):
    """What each row of one table gives."""

    # By `Roles.doses`; NaN in a blank, and throughout a row that gives no dose.
    cells: Float[np.ndarray, "rows columns"]
    # How many more doses follow the row's own, and how far apart.
    repeats: Float[np.ndarray, "rows 2"]
    # The rows that hold a dose, whether or not the equations give it.
    marked: RowMask
    cautions: list[str]

    @property
    def given(self) -> RowMask:
        """The rows whose dose is given."""
        return np.asarray(~np.isnan(self.cells).all(axis=1))


def read_doses(table: Table, roles: Roles, runs: list[Run]) -> DoseRows:
    """The doses of the equations; or a refusal."""
    columns, cautions = _dose_columns(table, roles)
    ids = event_ids(table, roles)
    allowed = np.isnan(ids) | np.isin(ids, (DOSE, RESET_AND_DOSE))
    cautions += _fill_covariates(table, roles, runs, columns, allowed)
    held = _holds_dose(roles, columns, len(ids))
    given, listed_doses = held & allowed, _in_amt(table, roles)
    if count := int(np.sum(held & ~allowed)):
        cautions.append(
            f"No dose was given in {counted(count, 'row')} with an amount and an EVID other than 1 "
            f"or 4, the first at {table.place(int(np.argmax(held & ~allowed)))}."
        )
    # A start or a stated event may take its amount from AMT, and would ignore the conventions too.
    used = given if roles.doses else listed_doses & allowed & _is_used(table, roles, "AMT")
    repeats = np.zeros((len(ids), 2))
    if used.any():
        _refuse_ignored(table, roles, used)
        repeats = _repeats(table, roles, used)
    cells = np.where(given, np.reshape([*columns.values()], (-1, len(ids))), np.nan).T
    return DoseRows(cells, repeats, held | listed_doses, cautions)


def may_hold_dose(table: Table, roles: Roles) -> RowMask:
    """As `DoseRows.marked`, by those columns of the doses that the table has, and with no check."""
    present = [name for name in roles.doses if table.match(roles.column_of(name))]
    columns = {name: input_numbers(table, roles, name, "a dose")[0] for name in present}
    held = _in_amt(table, roles) | _holds_dose(roles, columns, len(table.frame))
    for name in _leaders(roles) & columns.keys():
        held |= is_set(columns[name])
    return held


def amount_columns(roles: Roles) -> set[str]:
    """Those of the doses' columns that hold amounts, and do not only scale or route them."""
    unclear = [each.factors or each.columns for each in roles.dose_amounts if not _leader(each)]
    return {roles.column_of(name) for name in _leaders(roles).union(*unclear)}


def _dose_columns(table: Table, roles: Roles) -> tuple[dict[str, PerRow], list[str]]:
    """A later table may lack the column of a rate, and the amounts of some of several routes."""
    leaders = _leaders(roles)
    optional = leaders if any(map(table.match, leaders)) else set()
    columns, cautions = {}, []
    for name in roles.doses:
        if not table.match(name) and (name in optional or name.upper() in INFUSIONS):
            columns[name] = np.full(len(table.frame), np.nan)
        else:
            columns[name], new = input_numbers(table, roles, name, "a dose")
            cautions += new
    return columns, cautions


def _leader(amount: Amount) -> str | None:
    """The column that holds the amount itself, where any others scale it."""
    named = [name for name in amount.factors if names_dose(name)] or list(amount.factors)
    return named[0] if len(named) == 1 else None


def _leaders(roles: Roles) -> set[str]:
    return {name for amount in roles.dose_amounts if (name := _leader(amount))}


def _holds_dose(roles: Roles, columns: dict[str, PerRow], rows: int) -> RowMask:
    held = np.zeros(rows, dtype=bool)
    for factors, needed in roles.dose_amounts:
        if columns.keys() >= set(needed):
            filled = np.all([~np.isnan(columns[name]) for name in needed], axis=0)
            nonzero = [is_set(columns[name]) for name in factors or needed]
            held |= filled & (np.all(nonzero, axis=0) if factors else np.any(nonzero, axis=0))
    return held


def _fill_covariates(
    table: Table, roles: Roles, runs: list[Run], columns: dict[str, PerRow], allowed: RowMask
) -> list[str]:
    """An amount must not be lost to a blank beside it. A covariate that is written once for its
    subject is filled in among the `columns`, and any other blank is refused."""
    notes = []
    lost = allowed & ~_holds_dose(roles, columns, len(allowed))
    # Where one route has all its columns, a blank in another's only says that it is not taken.
    for amount in roles.dose_amounts:
        if leader := _leader(amount):
            filled = np.all([~np.isnan(columns[name]) for name in amount.columns], axis=0)
            lost &= ~(filled & is_set(columns[leader]))
    for amount in roles.dose_amounts:
        leader = _leader(amount)
        for name in amount.columns if leader else ():
            blank = lost & is_set(columns[leader or ""]) & np.isnan(columns[name])
            if not blank.any():
                continue
            own, values = roles.column_of(name), columns[name].copy()
            if name not in _leaders(roles) and own.upper() not in ROUTES:
                for run in runs:
                    if len(written := run.subject[~np.isnan(columns[name][run.subject])]) == 1:
                        values[run.rows] = values[written[0]]
            if (still := blank & np.isnan(values)).any():
                raise NullclineError(
                    f"In {table.place(int(still.argmax()), own)}: the cell is blank, and the dose "
                    f"in {leader!r} needs it. Fill it in."
                )
            columns[name] = np.where(blank, values, columns[name])
            notes.append(f"The doses take {own} from the one row of their run that has it.")
    return notes


def _in_amt(table: Table, roles: Roles) -> RowMask:
    """The rows with an AMT, unless it is repeated on every row as a covariate is."""
    column = record_column(table, roles, "AMT")
    if column is None:
        return np.zeros(len(table.frame), dtype=bool)
    marked = is_set(as_numbers(table.frame[column], table.conventions)[0])
    return marked & ~marked.all()


def _is_used(table: Table, roles: Roles, column: str) -> bool:
    used = {table.match(roles.column_of(name)) for name in (*roles.doses, *roles.inputs)}
    return table.match(column) in used - {None}


def _refuse_ignored(table: Table, roles: Roles, doses: RowMask) -> None:
    column, steady = record_numbers(table, roles, "SS")
    refuse_any(
        table,
        column,
        is_set(steady),
        "asks for a dose at steady state, and SS is not supported. Set it to 0, and list enough "
        "earlier doses, or give them with ADDL and II.",
    )
    for name, words in INFUSIONS.items():
        column, values = record_numbers(table, roles, name)
        refuse_any(
            table,
            column,
            doses & (values < 0),
            f"is a negative {name}, which is not supported. For a rate or a duration that is "
            "fitted, set it to 0 and write A += AMT at rate R, or A += AMT over D.",
        )
        if not _is_used(table, roles, column):
            refuse_any(
                table,
                column,
                doses & is_set(values),
                f"makes the dose an infusion, but the equations never use {name}. Write the dose "
                f"as A += AMT {words} {column}, or drop the column.",
            )
    routes = [own for name in ROUTES if (own := record_column(table, roles, name))]
    if not any(_is_used(table, roles, column) for column in routes):
        for column in routes:
            if len(labels := numbered_labels(table.frame[column][doses])[1]) > 1:
                raise NullclineError(
                    f"The doses of {table.source} have several values of {column}, "
                    f"{listed(labels)}, and the equations never mention it. Say where each goes, "
                    f"as in gut += AMT*({column} == 1); A += AMT*({column} == 2)."
                )


def _repeats(table: Table, roles: Roles, doses: RowMask) -> Float[np.ndarray, "rows 2"]:
    """ADDL and II."""
    column, counts = record_numbers(table, roles, "ADDL")
    if not (more := doses & is_set(counts)).any():
        return np.zeros((len(doses), 2))
    spacing, intervals = record_numbers(table, roles, "II")
    for rows, fault in (
        (not roles.doses, "asks for more doses, but the equations give none. Write A += AMT."),
        ((counts < 0) | (counts % 1 != 0), "is no count of additional doses. Correct it."),
        (~(intervals > 0), f"asks for more doses, and needs a positive {spacing} between them."),
        (
            roles.unit is not None or roles.backward,
            f"needs a time column of rising numbers, in the unit of {spacing}. Write the times so, "
            "or give each dose a row.",
        ),
        (
            np.cumsum(np.where(more, counts, 0)) > MOST_EXTRA_DOSES,
            f"brings the additional doses to over {MOST_EXTRA_DOSES:,}, which is the limit.",
        ),
    ):
        refuse_any(table, column, more & rows, fault)
    return np.where(more[:, None], np.column_stack([counts, intervals]), 0)
