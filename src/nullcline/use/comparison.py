"""A few runs of the data beside the model's simulation of them, for pictures."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from nullcline.data.dataset import Data
from nullcline.errors import NullclineError
from nullcline.models.base import Model
from nullcline.pipeline.predictors import predictor_for
from nullcline.pipeline.predictors.deterministic import after_warm_up
from nullcline.pipeline.record import Record, Shown
from nullcline.pipeline.sampling import thinned
from nullcline.shapes import Columns, RowMask

# What a picture can show apart: runs, runs of under four rows, and rows.
_RUNS, _SHORT_RUNS, _ROWS = 3, 40, 1500

# A report draws two pictures for each column from the same one.
_made: "WeakKeyDictionary[Record, Comparison]" = WeakKeyDictionary()


@dataclass(frozen=True)
class Comparison:
    """By row of `data`."""

    data: Data
    values: Columns
    low: Columns
    high: Columns
    # For a system that noise drives they are of one step; else of the simulation.
    errors: Columns
    held: RowMask
    # The rows from which the simulation starts afresh.
    restarts: RowMask
    # The values of the cells that were set aside; NaN elsewhere.
    outliers: Columns


def compare(record: Record) -> Comparison:
    """Refused without time series."""
    if record.shown is None or record.roles.space:
        raise NullclineError(
            "This needs time series, and a model file keeps none. Use fit.with_data(table)."
        )
    if record not in _made:
        _made[record] = _compare(record, record.shown)
    return _made[record]


def _compare(record: Record, shown: Shown) -> Comparison:
    model, horizon, predictor = record.model, record.validation.horizon, predictor_for(record)
    data = pieces = _chosen(model, shown, [each.row for each in record.outliers])
    if horizon and not model.stated_starts:
        # No simulation follows chaos for long, so it starts again each time that it would be lost.
        piece = (data.times - data.times[data.run_begin]) // max(1.5 * horizon, 20 * data.spacing)
        pieces = data.cut(np.diff(piece, prepend=0) != 0)
    blank = after_warm_up(model, pieces, against_noise=True)
    found = predictor.forecast(pieces.blank(blank), bands=True)
    values, low, high = (each[found.given] for each in (found.values, found.low, found.high))
    # Until a column has been measured, its band is as wide as ignorance.
    unset = ~blank[:, None] & ~data.seen
    low[unset] = high[unset] = np.nan
    errors, held = predictor.errors(data, values), np.isin(data.rows, shown.held)
    return Comparison(data, values, low, high, errors, held, pieces.first, _outliers(record, data))


def _outliers(record: Record, data: Data) -> Columns:
    found, places = np.full(data.seen.shape, np.nan), {row: at for at, row in enumerate(data.rows)}
    for each in record.outliers:
        if each.row in places and each.column in data.roles.outputs:
            found[places[each.row], data.roles.outputs.index(each.column)] = each.value
    return found


def _chosen(model: Model, shown: Shown, wild: list[int]) -> Data:
    """One run with held-out rows, and others, first those with the `wild` rows; of long ones, a
    stretch around held-out rows."""
    measured = shown.data.trimmed(leading=not model.stated_starts)
    data = shown.data.take(np.isin(shown.data.run, measured.run))
    data = data.take(np.isin(data.rows, np.r_[measured.rows, wild]))
    held, runs = np.isin(data.rows, shown.held), np.unique(data.run)
    count = 1 if len(data) > 200 * len(runs) or model.is_stochastic else _RUNS
    count = _SHORT_RUNS if len(data) < 4 * len(runs) else count
    tested, others = np.unique(data.run[held]), np.setdiff1d(runs, data.run[held])
    order = np.r_[tested[: -(-count // 3)], data.run[np.isin(data.rows, wild)], others, tested]
    data = data.take(np.isin(data.run, list(dict.fromkeys(order))[:count]))
    if not (model.interval or model.is_stochastic or model.increases):
        data = data.take(np.isin(data.rows, np.r_[thinned(data, _ROWS).rows, wild]))
    marked = np.flatnonzero(np.isin(data.rows, shown.held))
    end = marked[: _ROWS // 4].max(initial=0) + 1 if len(data) > _ROWS else 0
    begin = 0 if model.stated_starts else max(end - _ROWS, 0)
    return data.take(slice(begin, begin + _ROWS))
