"""How tables were read, and what `fit` would make of their columns."""

from dataclasses import replace
from typing import Any

import numpy as np

from nullcline.data.arranging import arrange
from nullcline.data.column_roles import Roles
from nullcline.data.long_tables import roughly_wide, widened
from nullcline.data.moments import holds_dates, is_date_column
from nullcline.data.records import DOSING_COLUMNS, has_records
from nullcline.data.roles import choose_run, choose_states, choose_time, with_clock
from nullcline.data.table import Table
from nullcline.errors import NullclineError


def inspection(
    table: Table, time: str | None, run: str | None, step: float | None, direction: str | None
) -> dict[str, Any]:
    """What `nullcline inspect --json` prints. `problem` is what would stop a fit."""
    roles: dict[str | None, str] = {}
    notes, problem, runs = list(table.notes), None, None
    table = roughly_wide(table, time, run)
    try:
        time = choose_time(table, time, step, [run or ""])
        roles[time] = "time"
        run = choose_run(table, run, [time or ""])
        roles[run] = "run"
        clock = with_clock(Roles(time, run, (), step=step), [table], direction)
        states, left_out = choose_states([table], clock)
        if has_records(table):
            dosing = ("AMT", *DOSING_COLUMNS)
            roles |= {name: "dose" for name in table.names if name.upper() in dosing}
        roles |= dict.fromkeys(states, "state")
        arranged = arrange([widened(table, clock)], replace(clock, outputs=tuple(states)))
        notes, runs = [*notes, *left_out, *arranged.notes], len(arranged.run_names)
    except NullclineError as error:
        problem = str(error)
    given = table.long.source if table.long else table
    lines = None if given.lines is None else [int(given.lines[0]), int(given.lines[-1])]
    columns = [_column(table, name, roles.get(name, "")) for name in table.names]
    return {
        "source": table.source,
        "format": table.form,
        "lines": lines,
        "rows": len(table.frame),
        "runs": runs,
        "columns": columns,
        "notes": notes,
        "problem": problem,
    }


def _column(table: Table, name: str, role: str) -> dict[str, Any]:
    cells = table.frame[name]
    present = cells.dropna()
    dated = holds_dates(table, name) if role == "time" else is_date_column(table, name)
    kind = "dates" if dated else "numbers" if table.is_numeric(name) else "text"
    ends = [
        each.item() if isinstance(each, np.generic) else each
        for each in present.iloc[[0, -1] if len(present) else []]
    ]
    first, last = ends or (None, None)
    return {
        "name": name,
        "holds": kind if ends else "nothing",
        "blank": len(cells) - len(present),
        "first": first,
        "last": last,
        "role": role,
    }
