"""Using a fitted field on tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from nullcline.backends.jax.field import Term
from nullcline.data.dataset import half_range
from nullcline.data.table import Table
from nullcline.errors import NullclineError, listed, warn
from nullcline.fields.demands import equations_of
from nullcline.models.field import FieldNetwork
from nullcline.requests.field import points_of
from nullcline.result import ColumnScore, Record

_BAND_ROWS = 4096
# Of the box's side. A network follows no equation beyond where it was held to one.
_MARGIN = 0.01


def field_of(record: Record) -> FieldNetwork:
    if not isinstance(record.model, FieldNetwork):
        raise NullclineError(f"This needs a field, which a {record.model.kind!r} model is not.")
    return record.model


def column_names(model: FieldNetwork) -> list[str]:
    """For each field, the column that measures it, or else its own name."""
    columns = dict(zip(model.measured, model.outputs, strict=True))
    return [columns.get(index, name) for index, name in enumerate(model.states)]


def predict(record: Record, tables: list[Table], with_bands: bool) -> pd.DataFrame:
    model, frames = field_of(record), []
    for table in tables:
        points, frame = _points(record, table), table.frame.copy()
        values = Term.of_fields(model).values(model, points[:, None])
        widths = _band_widths(record, points) if with_bands else None
        for index, name in enumerate(column_names(model)):
            given, name = _given(table, name), table.match(name) or name
            frame[name] = np.where(np.isnan(given), values[:, index], given)
            if widths is not None:
                frame[f"{name}_low"] = values[:, index] - widths[:, index]
                frame[f"{name}_high"] = values[:, index] + widths[:, index]
        frames.append(frame)
    return pd.concat(frames, ignore_index=True)


def with_data(record: Record, tables: list[Table]) -> Record:
    rows = [
        np.column_stack(
            [points_of(table, record.roles), *(_given(table, n) for n in record.model.outputs)]
        )
        for table in tables
    ]
    return replace(record, samples=np.vstack(rows))


def residuals(record: Record, tables: list[Table]) -> pd.DataFrame:
    model = field_of(record)
    points = np.vstack([_points(record, table) for table in tables])
    found = equations_of(model).residuals(model, points)
    return pd.DataFrame(found, columns=[f"equation {n + 1}" for n in range(found.shape[1])])


def score(record: Record, tables: list[Table]) -> pd.DataFrame:
    model = field_of(record)
    names = column_names(model)
    points = np.vstack([_points(record, table) for table in tables])
    given = np.vstack(
        [np.column_stack([_given(table, name) for name in names]) for table in tables]
    )
    given[np.isnan(points).any(axis=1)] = np.nan
    fields = tuple(np.flatnonzero(np.sum(~np.isnan(given), axis=0) > 1).tolist())
    if not fields:
        raise NullclineError(
            f"There is nothing to score in {tables[0].source}: it needs values of {listed(names)}."
        )
    misses = Term.of_fields(model).values(model, points[:, None]) - given
    scored = model.replace(outputs=tuple(names[at] for at in fields))
    known = dict(zip(model.measured, zip(record.means, record.noise, strict=True), strict=True))
    means, noise = np.transpose([known.get(at, (model.centre[at], 0.0)) for at in fields])
    rows = np.hstack([points, given[:, fields]])
    return pd.DataFrame(
        map(vars, column_scores(scored, misses[:, fields], rows, None, means, noise))
    ).set_index("column")


def column_scores(
    model: FieldNetwork,
    misses: np.ndarray,
    rows: np.ndarray,
    known: np.ndarray | None,
    means: np.ndarray,
    noise: np.ndarray,
) -> tuple[ColumnScore, ...]:
    """The second baseline is the nearest of the `known` rows; with none, the nearest other row."""
    sides, found = len(model.middle), []
    for index, name in enumerate(model.outputs):
        own, other = (
            each[~np.isnan(each[:, sides + index])]
            for each in (rows, rows if known is None else known)
        )
        tree = KDTree(other[:, :sides] / model.half)
        nearest = tree.query(own[:, :sides] / model.half, [1 + (known is None)])[1][:, 0]
        column, others = own[:, sides + index], other[:, sides + index]
        errors = (
            misses[~np.isnan(rows[:, sides + index]), index],
            column - means[index],
            column - others[nearest],
        )
        spread = others.std() or half_range(others[:, None])[0]
        rmse, mean, last = (float(np.sqrt(np.mean(each**2))) for each in errors)
        found.append(ColumnScore(name, rmse, mean, last, float(spread), float(noise[index])))
    return tuple(found)


def _given(table: Table, name: str) -> np.ndarray:
    column = table.match(name)
    return table.numbers(column) if column else np.full(len(table.frame), np.nan)


def _points(record: Record, table: Table) -> np.ndarray:
    model, points = field_of(record), points_of(table, record.roles)
    assert model.domain is not None
    beyond = (np.abs(points - model.middle) > (1 + 2 * _MARGIN) * model.half) & ~np.array(
        model.periodic
    )
    if beyond.any():
        domain, side = model.domain, int(beyond.sum(axis=0).argmax())
        warn(
            f"outside-data: the field was fitted for {domain.names[side]} from "
            f"{domain.low[side]:.4g} to {domain.high[side]:.4g}, and obeys no equation in the "
            f"{np.sum(beyond.sum(axis=1) > 0)} rows beyond. State a wider range in the equations, "
            "and fit again."
        )
    return points


def _band_widths(record: Record, points: np.ndarray) -> np.ndarray:
    model, trust = field_of(record), record.uncertainty
    blocks = np.array_split(points[:, None], len(points) // _BAND_ROWS + 1)
    moves = (Term.of_fields(model).linearize(model, each).by_theta @ trust.root for each in blocks)
    variances = np.concatenate([np.sum(each**2, axis=2) for each in moves])
    variances[:, list(model.measured)] += trust.sigma**2
    return trust.quantile * np.sqrt(variances)
