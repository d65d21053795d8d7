"""A few runs of the data beside the model's simulation of them, for pictures."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from nullcline.data.dataset import Data
from nullcline.errors import NullclineError
from nullcline.fitting.checking.holdout import thinned
from nullcline.fitting.checking.validation import after_warm_up
from nullcline.fitting.prediction import one_step_forecasts, outlook
from nullcline.result import Record, Shown

_RUNS, _SHORT_RUNS = 3, 40
_ROWS = 1500
_made: "WeakKeyDictionary[Record, Comparison]" = WeakKeyDictionary()


@dataclass(frozen=True)
class Comparison:
    data: Data
    values: np.ndarray
    low: np.ndarray
    high: np.ndarray
    # For a random model they are of one step; else of the simulation.
    errors: np.ndarray
    held: np.ndarray
    # The rows from which the simulation starts afresh.
    restarts: np.ndarray


def shown_of(record: Record) -> Shown:
    if record.shown is None:
        raise NullclineError(
            "This needs time series, and a model file keeps none. Use fit.with_data(table)."
        )
    return record.shown


def compare(record: Record) -> Comparison:
    if record not in _made:
        _made[record] = _compare(record, shown_of(record))
    return _made[record]


def _compare(record: Record, shown: Shown) -> Comparison:
    model, horizon = record.model, record.validation.horizon
    data = _chosen(record, shown)
    pieces = data
    if horizon and not model.stated_starts:
        # No simulation follows chaos for long, so it starts again each time that it would be lost.
        length = max(1.5 * horizon, 20 * data.spacing)
        pieces = data.cut(
            np.diff((data.times - data.times[data.run_begin]) // length, prepend=0) != 0
        )
    blank = after_warm_up(model, pieces, least=7)
    found = outlook(record, pieces.blank(blank), with_bands=True)
    own = found.data.rows >= 0
    values, low, high = found.values[own], found.low[own], found.high[own]
    # Until a column has been measured, its band is as wide as ignorance.
    unset = ~blank[:, None] & ~data.seen
    low[unset] = high[unset] = np.nan
    errors = data.measured - values
    if model.is_stochastic and not model.interval:
        forecasts = one_step_forecasts(record, data)
        errors = np.where(
            forecasts.scored, forecasts.estimate.data.measured - forecasts.values, np.nan
        )
        errors = errors[forecasts.estimate.data.rows >= 0]
    return Comparison(data, values, low, high, errors, np.isin(data.rows, shown.held), pieces.first)


def _chosen(record: Record, shown: Shown) -> Data:
    """One run with held-out rows, and others; of long ones, a stretch around such rows."""
    data = shown.data.trimmed(leading=not record.model.stated_starts)
    held = np.isin(data.rows, shown.held)
    runs = np.unique(data.run)
    count = (
        _SHORT_RUNS if len(data) < 4 * len(runs) else 1 if len(data) > 200 * len(runs) else _RUNS
    )
    count = 1 if record.model.is_stochastic and count == _RUNS else count
    tested, others = np.unique(data.run[held]), np.setdiff1d(runs, data.run[held])
    data = data.take(np.isin(data.run, np.r_[tested[: -(-count // 3)], others, tested][:count]))
    if not (record.model.interval or record.model.is_stochastic):
        data = thinned(data, _ROWS)
    marked = np.flatnonzero(np.isin(data.rows, shown.held))
    end = marked[: _ROWS // 4].max(initial=0) + 1 if len(data) > _ROWS else 0
    begin = 0 if record.model.stated_starts else max(end - _ROWS, 0)
    return data.take(slice(begin, begin + _ROWS))
