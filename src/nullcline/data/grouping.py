"""The subject or group of each run, for parameters that differ `by` a column."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nullcline.data.column_roles import BY_RUN, Coded, Roles
from nullcline.data.labels import label_order, numbered_labels
from nullcline.data.runs import Run
from nullcline.data.table import Table
from nullcline.errors import NullclineError
from nullcline.files import file_name
from nullcline.shapes import Int


def with_groups(roles: Roles, runs: list[Run]) -> tuple[Roles, Int[np.ndarray, "runs groupings"]]:
    """The roles with any new labels after those that they had, and the place of each run's."""
    extended, found = {}, []
    for coded in roles.groupings:
        labels = _of_runs(coded, runs) if coded.name == BY_RUN else list(_in_column(coded, runs))
        new = sorted(set(labels).difference(coded.labels), key=label_order)
        extended[coded] = coded._replace(labels=(*coded.labels, *new))
        places = {label: at for at, label in enumerate(extended[coded].labels)}
        found.append([places[label] for label in labels])
    roles = replace(roles, coded=tuple(extended.get(each, each) for each in roles.coded))
    return roles, np.array(found).T


def _of_runs(coded: Coded, runs: list[Run]) -> list[str]:
    """Model files keep the labels, so they name a file without its folders."""
    names = {table: file_name(table.source) for table in dict.fromkeys(run.table for run in runs)}
    if len(set(names.values())) < len(names):
        names = {table: f"{name} ({at})" for at, (table, name) in enumerate(names.items(), 1)}
    known = set(coded.labels)
    return [
        run.name(names[run.table], len(names) > 1 or run.name(names[run.table], True) in known)
        for run in runs
    ]


def _in_column(coded: Coded, runs: list[Run]) -> Iterator[str]:
    """In a later table that lacks the column, each subject is a new one."""
    tables = list(dict.fromkeys(run.table for run in runs))
    columns = {table: column for table in tables if (column := table.match(coded.column))}
    numbered = {table: numbered_labels(table.frame[column]) for table, column in columns.items()}
    for run in runs:
        if run.table in columns:
            yield _label(run, columns[run.table], *numbered[run.table])
        else:
            yield f"new in table {tables.index(run.table) + 1} {run.label}".strip()


def _label(run: Run, column: str, places: Int[np.ndarray, " rows"], labels: list[str]) -> str:
    """It may be written on one row alone, and before a reset."""
    table: Table = run.table
    rows = run.rows[places[run.rows] >= 0]
    if not len(rows):
        rows = run.subject[(places[run.subject] >= 0) & (run.subject < run.rows[0])][-1:]
    if not len(rows):
        raise NullclineError(
            f"In {table.place(int(run.rows[0]), column)}: the cell is blank, as on every row of "
            f"its run, and a parameter differs by {column}. Fill it in."
        )
    if (other := places[rows] != places[rows[0]]).any():
        row = int(rows[other.argmax()])
        raise NullclineError(
            f"In {table.place(row, column)}: it changes from {labels[places[rows[0]]]!r} to "
            f"{labels[places[row]]!r} within one run, and a parameter that differs by {column} has "
            "one value for a whole run. Name a column that tells the runs apart with --run (run= "
            "in Python), or write the change with if."
        )
    return labels[places[rows[0]]]
