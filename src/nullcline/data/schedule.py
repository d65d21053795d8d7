"""The times and inputs of a simulation, as a table."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from nullcline.data.arranging import arrange
from nullcline.data.cells import Conventions
from nullcline.data.clock import read_times
from nullcline.data.dataset import Roles, interpolate
from nullcline.data.reading import Source, load_tables
from nullcline.data.table import Table
from nullcline.errors import NullclineError, listed, suggest
from nullcline.shapes import PerRow, RowIndices

Inputs: TypeAlias = Mapping[str, Any] | Source | Table | None
# As a share of the span: times that differ by less differ by rounding.
_ROUNDING = 1e-9


def read_inputs(inputs: Inputs, conventions: Conventions) -> Inputs:
    """The inputs, with a file or a DataFrame read as a table."""
    if inputs is None or isinstance(inputs, Mapping):
        return inputs
    return load_tables(inputs, conventions)[0]


def schedule(roles: Roles, times: Any, inputs: Inputs) -> tuple[Table, slice | RowIndices]:
    """A table of time and then the inputs, and which of its rows were asked for."""
    name = roles.time or next(
        n for n in ("t", "time", "time ") if n not in (*roles.outputs, *roles.inputs)
    )
    if np.ndim(times) != 1 or len(times) == 0:
        raise NullclineError("The times must be a list of at least one time.")
    asked = Table(pd.DataFrame({name: pd.Series(times).reset_index(drop=True)}), "the times")
    moments = read_times(asked, name, roles)
    if np.isnan(moments).any() or (np.diff(moments) < 0).any():
        raise NullclineError(
            f"The times must {'fall' if roles.backward else 'rise'}, with none blank; the start "
            "is at the first of them."
        )
    if inputs is not None and not isinstance(inputs, Mapping):
        (table,) = load_tables(inputs, Conventions())
        if table.match(name):
            return _with_own_times(roles, asked, moments, table)
        wanted = [n for n in roles.inputs if table.match(n) or n not in dict(roles.defaults)]
        inputs = {column: table.numbers(table.find(column, "an input")) for column in wanted}
    frame = asked.frame.assign(**_aligned(roles, inputs or {}, len(moments)))
    return replace(asked, frame=frame, source="the simulation"), slice(None)


def _aligned(roles: Roles, inputs: Mapping[str, Any], count: int) -> dict[str, Any]:
    for name in inputs.keys() - roles.inputs:
        raise NullclineError(
            f"{name!r} is not an input; the model's are "
            f"{listed(roles.inputs) or 'none'}.{suggest(name, roles.inputs)}"
        )
    if missing := [name for name in roles.inputs if name not in (*inputs, *dict(roles.defaults))]:
        raise NullclineError(
            f"The model needs the inputs {listed(missing)}: give a number, or a value for each "
            "time."
        )
    for name, values in inputs.items():
        if np.shape(values) not in ((), (count,)):
            raise NullclineError(
                f"The input {name!r} has {np.size(values)} values for {count} times."
            )
    return {name: np.broadcast_to(inputs[name], count) for name in roles.inputs if name in inputs}


def _with_own_times(
    roles: Roles, asked: Table, moments: PerRow, table: Table
) -> tuple[Table, RowIndices]:
    """The inputs' own rows are kept between the asked times, so that no pulse is lost."""
    name = asked.names[0]
    given = arrange([table], replace(roles, time=name, step=None, run=None, outputs=())).data
    tolerance = _ROUNDING * np.ptp(moments)
    if moments[0] < given.times[0] - tolerance or (
        moments[-1] > given.times[-1] + tolerance and roles.hold == "linear"
    ):
        raise NullclineError(
            f"The inputs cover times {given.times[0]:g} to {given.times[-1]:g}, not all those "
            "asked for."
        )
    between = (given.times > moments[0]) & (given.times < moments[-1])
    times = np.r_[moments, given.times[between]]
    values = np.r_[
        interpolate(moments, given.times, given.inputs, roles.hold), given.inputs[between]
    ]
    order = np.argsort(times, kind="stable")
    times = -times if roles.backward else times
    frame = pd.DataFrame(np.column_stack([times, values])[order], columns=[name, *roles.inputs])
    counted = Table(frame, "the simulation", conventions=Conventions(dates="numbers"))
    return counted, np.argsort(order)[: len(moments)]
