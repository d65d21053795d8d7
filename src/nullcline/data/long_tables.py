"""Tables with one measurement a row, as tables with a column for each variable."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nullcline.data.cells import are_missing, as_text, is_dated
from nullcline.data.clock import read_times
from nullcline.data.column_roles import Roles
from nullcline.data.dose_rows import may_hold_dose
from nullcline.data.labels import is_number, numbered_labels
from nullcline.data.measurements import is_dv, unmeasured
from nullcline.data.names import may_name_time, names_run, names_time, names_variable
from nullcline.data.records import DOSING_COLUMNS, FLAGS, LIMITS, record_column, refuse_any
from nullcline.data.roles import with_own_run
from nullcline.data.runs import check_order, runs_of
from nullcline.data.table import Long, Table, check_distinct
from nullcline.errors import NullclineError
from nullcline.limits import check_table
from nullcline.shapes import RowIndices


def roughly_wide(table: Table, time: str | None, run: str | None) -> Table:
    """A long table with the columns that it will have, from which their roles can be chosen."""
    if table.long or not (pair := table.conventions.long_columns):
        return table
    return _roughly_joined(_variables(table, *pair), time, run)


def widened(table: Table, roles: Roles) -> Table:
    """The table as it is, unless it is long. Then the rows of one run and time are joined, unless
    they repeat a variable, differ in an input, or lie on either side of a dose."""
    table = table.long.source if table.long else table
    pair = table.conventions.long_columns
    if not pair and not (roles.long and table.match(roles.long[0])):
        return table
    variable, value = pair or roles.long or ()
    if not pair and not table.match(value):
        table = replace(table, frame=table.frame.assign(**{value: np.nan}))
    long = _variables(table, variable, value)
    if not table.match(roles.run):
        roles = with_own_run(roles, _roughly_joined(long, roles.time, None))
    doses = may_hold_dose(table, roles)
    filled = ~are_missing(as_text(table.frame[long.value]))
    excused = unmeasured(table, roles, doses) if is_dv(table, long.value) else doses
    fault = f"belongs to no variable, since its {long.variable} is blank. Fill that in."
    refuse_any(table, long.value, filled & ~excused & (long.columns < 0), fault)

    times, run = np.zeros(len(doses)), np.full(len(doses), -1)
    if roles.time:
        times = read_times(table, table.find(roles.time, "time"), roles)
    for at, each in enumerate(runs_of(table, roles)):
        run[each.rows], rows = at, each.rows[~np.isnan(times[each.rows])]
        check_order(each, roles, rows, times[rows], np.where(doses[rows], -1, long.columns[rows]))
    moment = _numbered([run, pd.Series(times).factorize()[0]])
    # A dose may be a variable too, with its rate in the next row.
    dosing = {name.upper() for name in (*roles.doses, *DOSING_COLUMNS) if roles.doses}
    listed = np.isin(
        long.columns, [n for n, name in enumerate(long.names) if name.upper() in dosing]
    )
    opens = pd.Series(doses | (listed & ~np.r_[False, listed[:-1] & (np.diff(moment) == 0)]))
    keys = [moment, opens.groupby(moment).cumsum().to_numpy(), doses.astype(int)]
    keys += [
        _filled_codes(table.frame[name], _numbered(keys)) for name in _telling_apart(table, roles)
    ]
    return _joined(long, _numbered(keys), np.lexsort((times, run)))


def on_looking_long(table: Table, roles: Roles) -> list[str]:
    """A note if the table's one measured column seems to hold several variables."""
    if table.long or len(roles.outputs) != 1:
        return []
    used = {roles.run, *(roles.column_of(name) for name in roles.inputs)}
    return [
        f"If the column {name!r} says what each {roles.outputs[0]} measures, read the table with "
        f"--long {name},{roles.outputs[0]} (long= in Python)."
        for name in table.names
        if names_variable(name) and name not in used and table.frame[name].nunique() > 1
    ]


def _roughly_joined(long: Long, time: str | None, run: str | None) -> Table:
    """By every column that could be the time or the run."""
    given = long.source.match(time), long.source.match(run)
    keys = [
        cells.factorize()[0]
        for name, cells in long.source.frame.items()
        if name not in (long.variable, long.value)
        and (name in given or is_dated(cells) or _may_place_rows(str(name)))
    ]
    return _joined(long, _numbered([np.zeros_like(long.columns), *keys]))


def _may_place_rows(name: str) -> bool:
    return names_time(name) or may_name_time(name) or names_run(name)


def _variables(table: Table, variable: str, value: str) -> Long:
    """With no rows joined yet."""
    variable, value = table.find(variable, "long"), table.find(value, "long")
    if variable == value:
        raise NullclineError(f"long names {value!r} twice. Give the variable and then the value.")
    columns, labels = numbered_labels(table.frame[variable])
    check_table(f"{table.source}, with a column for each {variable},", 0, len(labels))
    if not all(map(is_number, labels)):
        # Named variables keep the table's order, as columns do.
        order = pd.unique(columns[columns >= 0])
        columns, labels = np.append(np.argsort(order), -1)[columns], [labels[at] for at in order]
    names = [f"{value}_{label}" if is_number(label) else label for label in labels]
    others = [name for name in table.names if name not in (variable, value)]
    check_distinct([*others, *names], f"{table.source}, with a column for each {variable},")
    return Long(table, variable, value, tuple(names), np.arange(len(columns)), columns)


def _telling_apart(table: Table, roles: Roles) -> list[str]:
    """The columns that say something of each row's own measurement, such as its error bar."""
    used = (*roles.inputs, *(each.name for each in roles.groupings))
    inputs = [table.match(roles.column_of(name)) for name in used]
    flags = [record_column(table, roles, name) for name in (*FLAGS, *LIMITS)]
    return [name for name in dict.fromkeys([*inputs, *flags]) if name]


def _filled_codes(cells: pd.Series, groups: RowIndices) -> RowIndices:
    """A number for each value. A blank agrees with the others of its group, unless it is a flag."""
    codes = pd.Series(cells.factorize()[0])
    if str(cells.name).upper() not in FLAGS:
        codes = codes.mask(codes < 0).groupby(groups).ffill().groupby(groups).bfill()
    return codes.fillna(-1).to_numpy(dtype=int)


def _numbered(keys: list[RowIndices]) -> RowIndices:
    """A number for each combination of the keys."""
    frame = pd.DataFrame(dict(enumerate(keys)))
    return frame.groupby(list(frame.columns), sort=False).ngroup().to_numpy()


def _joined(long: Long, groups: RowIndices, order: RowIndices | None = None) -> Table:
    """A row for each group, and more where it repeats a variable; in the `order` of their first."""
    table, order = long.source, long.rows if order is None else order
    repeat = pd.Series(groups).groupby([groups, long.columns]).cumcount().to_numpy()
    rows = np.empty_like(groups)
    rows[order] = _numbered([groups[order], repeat[order]])
    others = table.frame.drop(columns=[long.variable, long.value])
    check_table(table.source, int(rows.max()) + 1, others.shape[1] + len(long.names))
    index = pd.RangeIndex(rows.max() + 1)
    values = table.frame[long.value].set_axis(rows)
    own = pd.Series(long.columns).groupby(long.columns).indices
    spread = {name: values.iloc[own[at]].reindex(index) for at, name in enumerate(long.names)}
    frame = pd.DataFrame(dict(others.groupby(rows).first().items()) | spread, index)
    return replace(table, frame=frame, lines=None, long=long._replace(rows=rows))
