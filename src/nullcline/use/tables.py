"""Using a fitted model on tables: filling blanks, and scoring."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nullcline.data.dataset import Roles
from nullcline.data.measurements import output_columns
from nullcline.data.sensors import as_read
from nullcline.data.table import Table
from nullcline.errors import NullclineError, listed
from nullcline.pipeline.predictors import predictor_for
from nullcline.pipeline.predictors.base import Forecast
from nullcline.pipeline.predictors.field import field_predictor
from nullcline.pipeline.record import Record, Shown
from nullcline.shapes import Columns


def predict(record: Record, tables: list[Table], bands: bool) -> pd.DataFrame:
    """The tables one under another, with their blank cells filled; and perhaps their bands."""
    predictor = predictor_for(record)
    found = predictor.predict(predictor.arrange(tables, record.roles), bands)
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
    # All at once: pandas is slow to add hundreds of columns one by one, and warns of it.
    return pd.DataFrame(dict(frame.items()) | filled)


def score(record: Record, tables: list[Table]) -> pd.DataFrame:
    """For each column, the model's errors beside two baselines'."""
    predictor = predictor_for(record)
    return predictor.score(predictor.arrange(tables, record.roles), np.array(record.means)).table()


def with_data(record: Record, tables: list[Table]) -> Record:
    """The record with these data for its pictures."""
    predictor = predictor_for(record)
    predictor.check_times(arranged := predictor.arrange(tables, record.roles))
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
