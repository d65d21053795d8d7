"""Whether the data suit a model of jumps, and a grid's size."""

from dataclasses import replace

import numpy as np

from nullcline.data.boxes import Boxes, are_snapshots, jumps
from nullcline.data.dataset import Data
from nullcline.data.even_steps import common_step, first_off_grid
from nullcline.data.runs import REPEATED
from nullcline.errors import NullclineError
from nullcline.spec.request import Request

# Boxes of a grid that is counted, and so sparse; and of one that is fitted, as a dense matrix.
MOST_BOXES, MOST_SNAPSHOT_BOXES = 1_000_000, 1600
# Each lag that the snapshots span is a product of matrices in every step of the fit.
_MOST_LAGS = 5000
# Fewer jumps would leave most boxes with one or none.
_LEAST_JUMPS = 20


def with_population_note(request: Request) -> Request:
    """Rows that share a time are not repeated measurements, if they are snapshots."""
    if not are_snapshots(request.data):
        return request
    members = "Rows that share a time are members of one population."
    return replace(request, reading=tuple(members if n == REPEATED else n for n in request.reading))


def check_rows(data: Data, model: str) -> None:
    """Refuse too few full rows for that model."""
    if len(data) < _LEAST_JUMPS or np.sum(data.intervals > 0) < 2:
        raise NullclineError(
            f"{model} needs at least {_LEAST_JUMPS} rows that measure every state, at three "
            "times or more. Add measurements, or choose fewer states."
        )


def lag_of_runs(data: Data, lag: float | None) -> float:
    """As asked, or else the usual time between rows; refused if few rows are that far apart."""
    lag = lag or float(f"{data.spacing:.12g}")
    if (count := len(jumps(data, lag)[0])) < max(_LEAST_JUMPS, 0.3 * np.sum(~data.first)):
        raise NullclineError(
            f"Only {count} pairs of rows are the lag of {lag:.6g} apart. Give a lag that is a "
            "whole number of steps; for uneven times, fit equations with stochastic=True."
        )
    return lag


def grid_for(data: Data, boxes: int | None, lag: float | None) -> tuple[int, float]:
    """The boxes along each side and the lag, as asked or else to suit these full rows."""
    check_rows(data, "A Markov grid")
    sides, snapshots = data.measured.shape[1], are_snapshots(data)
    # A histogram's error is least with about rows^(1/(sides + 2)) cells a side.
    usual = max(4, round(2 * len(data) ** (1 / (sides + 2)) / (1 + 0.2 * (sides > 1))))
    boxes = boxes or (min(usual, 60, max(4, int(700 ** (1 / sides)))) if snapshots else usual)
    if boxes**sides > MOST_BOXES:
        raise NullclineError(
            f"With {boxes:,} boxes along each of {sides} states the grid would have "
            f"{boxes**sides:,}; the limit is {MOST_BOXES:,}. Use fewer boxes or states, or fit "
            "equations with stochastic=True."
        )
    if not snapshots:
        return boxes, lag_of_runs(data, lag)
    lag = lag or common_step(data)
    if first_off_grid(data, lag) is not None or data.intervals.sum() > _MOST_LAGS * lag:
        raise NullclineError(
            f"The snapshots must be whole lags of {lag:.6g} apart, and span at most {_MOST_LAGS:,} "
            "of them. Give a lag that suits their times."
        )
    if (count := len(Boxes.over(data.measured, boxes).cells)) > MOST_SNAPSHOT_BOXES:
        raise NullclineError(
            f"The snapshots fill {count:,} boxes; the limit is {MOST_SNAPSHOT_BOXES:,}. Use fewer "
            "boxes or states."
        )
    return boxes, lag
