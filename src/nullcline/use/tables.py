"""Using a fitted model on tables: filling blanks, and scoring."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nullcline.data.arranging import Arranged
from nullcline.data.column_roles import Roles
from nullcline.data.long_tables import widened
from nullcline.data.measurements import output_columns
from nullcline.data.sensors import as_read
from nullcline.data.table import Table
from nullcline.errors import NullclineError, listed
from nullcline.inference.smoothing import complete_rows
from nullcline.pipeline.predictors import predictor_for
from nullcline.pipeline.predictors.base import Forecast
from nullcline.pipeline.predictors.field import field_predictor
from nullcline.pipeline.record import Record, Shown
from nullcline.shapes import Columns, PerRow
from nullcline.spec.early_events import check_stated_times


def predict(record: Record, tables: list[Table], bands: bool) -> pd.DataFrame:
    """The tables one under another, with their blank cells filled; and perhaps their bands."""
    predictor, tables = predictor_for(record), [widened(each, record.roles) for each in tables]
    found = predictor.predict(_arranged(record, tables), bands)
    data, roles = found.data, found.data.roles
    layers = _as_read(found) if bands else {"": _as_read(found)[""]}
    names, frame = own_names(roles, tables[0]), joined(roles, tables)
    filled = {}
    for suffix, values in layers.items():
        placed = np.full((len(frame), len(names)), np.nan)
        placed[data.rows[found.given]] = values[found.given]
        for name, column in zip(names, placed.T, strict=True):
            if suffix and name + suffix in (*roles.outputs, *roles.inputs):
                raise NullclineError(
                    f"The band of {name!r} would overwrite the column {name + suffix!r}."
                )
            filled[name + suffix] = column
    if any(table.long for table in tables):
        return _as_given(roles, tables, filled, list(layers))
    # All at once: pandas is slow to add hundreds of columns one by one, and warns of it.
    return pd.DataFrame(dict(frame.items()) | filled)


def score(record: Record, tables: list[Table]) -> pd.DataFrame:
    """For each column, the model's errors beside two baselines'."""
    return predictor_for(record).score(_arranged(record, tables), np.array(record.means)).table()


def with_data(record: Record, tables: list[Table]) -> Record:
    """The record with these data for its pictures."""
    tables = [widened(each, record.roles) for each in tables]
    predictor_for(record).check_times(arranged := _arranged(record, tables))
    if not arranged.data.seen.any():
        names = listed(arranged.data.roles.outputs)
        raise NullclineError(f"There are no values of {names} in {tables[0].source}.")
    # The rows of these tables need not be those in which cells were set aside.
    outliers = tuple(replace(each, row=-1) for each in record.outliers)
    shown = Shown(tables, arranged.data, np.zeros(0, int))
    return replace(record, shown=shown, outliers=outliers, conjugates=None)


def residuals(record: Record, tables: list[Table]) -> pd.DataFrame:
    """Of a field's equations, at each row's coordinates."""
    predictor = field_predictor(record)
    predictor.warn_outside(points := predictor.arrange(tables, record.roles).data.inputs)
    found = predictor.residuals(points)
    return pd.DataFrame(found, columns=[f"equation {n + 1}" for n in range(found.shape[1])])


def conjugates(record: Record) -> pd.DataFrame:
    """The tables, with the states as the conjugate method transformed them."""
    if record.shown is None or record.conjugates is None:
        raise NullclineError(
            'Only a fit by method="conjugate" has conjugates. A model file does not keep them, '
            "since they are a copy of the measurements."
        )
    frame = joined(record.roles, record.shown.tables)
    frame[list(record.model.outputs)] = record.conjugates
    return frame


def _arranged(record: Record, tables: list[Table]) -> Arranged:
    arranged, model = predictor_for(record).arrange(tables, record.roles), record.model
    if model.has_events and model.ode_system:
        data = arranged.data
        # A run that begins with its whole state measured needs no start.
        if (stated := data.first & ~complete_rows(model, data)).any():
            check_stated_times(model.ode_system, data.times[stated].max())
    return arranged


def _as_given(
    roles: Roles, tables: list[Table], filled: dict[str, PerRow], suffixes: list[str]
) -> pd.DataFrame:
    """The user's own rows, with each value of a long table taken from its variable's column."""
    names, parts, offset = own_names(roles, tables[0]), [], 0
    for table in tables:
        if (long := table.long) is None:
            raise NullclineError(f"Some of the tables are long, and {table.source} is not.")
        own = dict(zip(output_columns(table, roles), names, strict=True))
        rows = {own[n]: long.columns == at for at, n in enumerate(long.names) if n in own}
        frame, modelled = long.source.frame.copy(), np.any([*rows.values(), long.rows < 0], axis=0)
        for suffix in suffixes:
            values = np.full(len(frame), np.nan)
            for name, marked in rows.items():
                values[marked] = filled[name + suffix][offset + long.rows[marked]]
            column = pd.Series(values)
            if not suffix and (others := frame[long.value].notna() & ~modelled).any():
                column = column.astype(object).mask(others, frame[long.value]).infer_objects()
            frame[long.value + suffix] = column
        parts.append(frame)
        offset += len(table.frame)
    return pd.concat(parts, ignore_index=True)


def _as_read(found: Forecast) -> dict[str, Columns]:
    """The cells and the ends of their bands, as the sensors would show them; by their suffix."""
    data, sensors, names = found.data, found.data.roles.sensors, found.data.roles.outputs
    ends = np.stack([np.where(data.seen, data.measured, found.values), found.low, found.high])
    if data.censoring:
        limits, sides = data.censoring
        ends = np.where((sides == 0) | (sides * (ends - limits) > 0), ends, limits)
    read = as_read(sensors, names, ends[0])
    # An angle's band moves with it by whole turns, so that it stays one interval.
    angles = np.isin(names, [each.column for each in sensors if each.wraps])
    turns, clips = np.where(angles, read - ends[0], 0), tuple(s for s in sensors if not s.wraps)
    low, high = (as_read(clips, names, each) + turns for each in ends[1:])
    return {"": read, "_low": low, "_high": high}


def joined(roles: Roles, tables: list[Table]) -> pd.DataFrame:
    """The tables one under another, with the measured columns spelled as in the first."""
    names = own_names(roles, tables[0])

    def renamed(table: Table) -> pd.DataFrame:
        own = zip(output_columns(table, roles), names, strict=True)
        return table.frame.rename(columns={old: new for old, new in own if old})

    return pd.concat(map(renamed, tables), ignore_index=True)


def own_names(roles: Roles, table: Table) -> list[str]:
    """The measured columns, as the table spells them."""
    own = zip(output_columns(table, roles), roles.outputs, strict=True)
    return [match or name for match, name in own]
