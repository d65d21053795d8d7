"""The data beside the model's simulation of them, for pictures."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from nullcline.data.dataset import Data
from nullcline.inference.smoothing import with_start_rows
from nullcline.pipeline.predictors import predictor_for
from nullcline.pipeline.predictors.base import Predictor, Residuals
from nullcline.pipeline.predictors.deterministic import after_warm_up
from nullcline.pipeline.record import Record
from nullcline.shapes import Columns, PerColumn, PerRow, RowIndices, RowMask
from nullcline.use.fine_grid import refined
from nullcline.use.shown_runs import run_label, sample, shown_series

# Points on all the curves; and on each, at least and at most. A panel is some 300 pixels wide.
_POINTS, _LEAST_POINTS, _MOST_POINTS = 1200, 30, 400
# Of the process noise that forecasts allow. What is left cannot take up any misfit.
_TIGHTENED = 1e-3

# All the pictures of a report are drawn from the same one.
_made: "WeakKeyDictionary[Record, Comparison]" = WeakKeyDictionary()


class Curves(NamedTuple):
    """The simulation of the drawn runs, on a fine grid."""

    times: PerRow
    run: RowIndices
    values: Columns
    # The 95% range of a new measurement.
    low: Columns
    high: Columns
    # The points from which the simulation starts afresh, and those that are rows of the data.
    restarts: RowMask
    given: RowMask


@dataclass(frozen=True, eq=False)
class Comparison:
    """By row of `data`, which may be a sample."""

    predictor: Predictor
    data: Data
    # Of each run that is drawn over time, the most telling first.
    titles: dict[int, str]
    held: RowMask
    # The values of the cells that were set aside; NaN elsewhere.
    outliers: Columns
    noise: PerColumn
    # For chaos: the time for which a forecast stays right.
    horizon: float | None

    @cached_property
    def residuals(self) -> Residuals:
        """For a system that noise drives they are of one step; else of the simulation."""
        return self.predictor.residuals(self.data, self._setting, self.noise)

    @cached_property
    def curves(self) -> Curves:
        """Through the same predictions as the residuals have, if no noise drives the system."""
        model, drawn = self.predictor.model, np.isin(self.data.run, list(self.titles))
        fine = with_start_rows(model, self._setting.take(drawn))
        if not model.interval:
            points = np.clip(_POINTS // len(self.titles), _LEAST_POINTS, _MOST_POINTS)
            fine = refined(fine, int(points * len(self.titles) // len(fine.runs)) + 1)
        found = self.predictor.forecast(fine, bands=True)
        # Until a column has been measured, its band is as wide as ignorance.
        latest = np.maximum.accumulate(np.where(fine.seen, np.arange(len(fine))[:, None], -1))
        unset = (latest < fine.run_begin[:, None]) & (len(model.stated_starts) < len(model.states))
        unset &= np.logical_or.reduceat(fine.seen, np.flatnonzero(fine.first))[
            fine.first.cumsum() - 1
        ]
        low, high = np.where(unset, np.nan, [found.low, found.high])
        run = self.data.run[np.searchsorted(self._setting.run, fine.run)]
        return Curves(fine.times, run, found.values, low, high, fine.first, fine.rows >= 0)

    @cached_property
    def _setting(self) -> Data:
        """The same rows, with only the cells from which each free run begins."""
        model, data = self.predictor.model, self.data
        if self.horizon and not model.stated_starts:
            # No simulation follows chaos for long, so it starts again before it would be lost.
            elapsed = data.times - data.times[data.run_begin]
            piece = elapsed // max(self.horizon, 20 * data.spacing)
            data = data.cut(np.diff(piece, prepend=0) != 0)
        blank = after_warm_up(model, data, against_noise=True)
        if not (blank.all() or model.is_stochastic or model.has_many_states):
            # The noise of the first rows would move the whole run, and look like a misfit.
            best = self._best_solution(data)
            data = replace(
                data, measured=np.where(data.seen & np.isfinite(best), best, data.measured)
            )
        return data.blank(blank)

    def _best_solution(self, data: Data) -> Columns:
        """The columns along the solution of the equations that is nearest to each whole run."""
        uncertainty, model = self.predictor.uncertainty, self.predictor.model
        exact = replace(uncertainty, process_noise=_TIGHTENED * uncertainty.process_noise)
        # A blank row of the user's would start the solution afresh.
        kept = (data.seen | data.censored).any(axis=1) | bool(model.increases)
        whole = with_start_rows(model, data)
        own = whole.rows >= 0
        whole = replace(whole, rows=np.where(np.isin(whole.rows, data.rows[kept]), whole.rows, -1))
        return replace(self.predictor, uncertainty=exact).forecast(whole, bands=False).values[own]


def compare(record: Record, run: object = None) -> Comparison:
    """Of a sample of the runs, or of the one with this label. Refused without time series."""
    if run is not None:
        return _compare(record, run)
    if record not in _made:
        _made[record] = _compare(record, None)
    return _made[record]


def _compare(record: Record, run: object) -> Comparison:
    shown, (data, drawn) = shown_series(record), sample(record, run)
    return Comparison(
        predictor_for(record),
        data,
        {each: run_label(shown, data.rows[data.run == each][0])[1] for each in drawn},
        np.isin(data.rows, shown.held),
        _outliers(record, data),
        np.array(record.noise),
        record.validation.horizon,
    )


def _outliers(record: Record, data: Data) -> Columns:
    found, places = np.full(data.seen.shape, np.nan), {row: at for at, row in enumerate(data.rows)}
    for each in record.outliers:
        if each.row in places and each.column in data.roles.outputs:
            found[places[each.row], data.roles.outputs.index(each.column)] = each.value
    return found
