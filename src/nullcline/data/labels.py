"""Columns of labels: runs, subjects, and covariates that are text."""

import re
from typing import Any

import numpy as np
import pandas as pd

from nullcline.data.cells import NO_TREATMENT, cell_text, is_missing
from nullcline.data.column_roles import Roles
from nullcline.data.table import Table
from nullcline.errors import NullclineError, listed
from nullcline.shapes import PerRow, RowIndices

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def label_text(cell: object) -> str:
    """A cell as a label, so that 1 and 1.0 are the same; "" for a blank."""
    text = " ".join(cell_text(cell).split())
    if is_missing(text) and text.lower() not in NO_TREATMENT:
        return ""
    return re.sub(r"\.0+$", "", text) if is_number(text) else text


def is_number(label: str) -> bool:
    """Whether the label is a plain number."""
    return bool(_NUMBER.fullmatch(label))


def label_value(label: str) -> int | str:
    """As a result shows it: a whole number if it is written as one."""
    return int(label) if re.fullmatch("0|-?[1-9][0-9]*", label) else label


def label_order(label: str) -> tuple[bool, float, str]:
    """A key that sorts numbers before text, each in its own order."""
    return (False, float(label), label) if is_number(label) else (True, 0.0, label)


def numbered_labels(cells: pd.Series) -> tuple[RowIndices, list[str]]:
    """The place of each cell among the labels, or -1 for a blank; and the labels in order."""
    codes, values = cells.factorize()
    texts = [label_text(each) for each in values]
    labels = sorted(set(texts) - {""}, key=label_order)
    places = {label: at for at, label in enumerate(labels)}
    return np.array([*(places.get(text, -1) for text in texts), -1])[codes], labels


def input_numbers(table: Table, roles: Roles, name: str, purpose: str) -> tuple[PerRow, list[str]]:
    """An input or a column of a dose, with NaN for a blank; and a warning of any new labels."""
    column = table.find(roles.column_of(name), purpose)
    if (coded := next((each for each in roles.coded if each.name == name), None)) is None:
        return table.numbers(column), []
    places, labels = numbered_labels(table.frame[column])
    numbers = {label: at for at, label in enumerate(coded.labels, 1)}
    values = np.array([*(numbers.get(label, 0) for label in labels), np.nan])[places]
    known = sorted([*coded.labels, *coded.others], key=label_order)
    if not (new := sorted(set(labels).difference(known), key=label_order)):
        return values, []
    return values, [
        f"The column {coded.column!r} holds {listed(new)}, which the fit has not seen; it saw "
        f"{listed(known)}. A new label equals none of the texts in the equations."
    ]


def labelled_rows(table: Table, column: str, what: str) -> dict[Any, RowIndices]:
    """The rows of each value of the column. `what` is its role, for the message on a blank."""
    labels = table.frame[column]
    if labels.hasnans and (unlabelled := labels.isna() & table.frame.notna().any(axis=1)).any():
        place = table.place(int(unlabelled.argmax()), column)
        raise NullclineError(f"In {place}: the cell is blank. Every row needs its {what}.")
    groups = labels.groupby(labels, observed=True).indices
    # Numbers before text, each in its own order, whatever the order of the rows.
    return {
        label: groups[label]
        for label in sorted(groups, key=lambda each: (isinstance(each, str), each))
    }
