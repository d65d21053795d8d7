"""Whether the data suit a Markov grid, and its size."""

import numpy as np

from nullcline.choices import Markov
from nullcline.data.arranging import Arranged
from nullcline.data.boxes import Boxes, are_snapshots, full_rows, jumps
from nullcline.data.even_steps import common_step, first_off_grid
from nullcline.errors import NullclineError

MOST_BOXES = 1_000_000
MOST_SNAPSHOT_BOXES = 1600
_MOST_LAGS = 5000
_LEAST_JUMPS = 20


def settled_markov(model: Markov, arranged: Arranged) -> Markov:
    data, sides = full_rows(arranged.data), len(arranged.data.scales)
    if len(data) < _LEAST_JUMPS or np.sum(data.intervals > 0) < 2:
        raise NullclineError(
            f"A Markov grid needs at least {_LEAST_JUMPS} rows that measure every state, at three "
            "times or more. Add measurements, or choose fewer states."
        )
    snapshots = are_snapshots(data)
    usual = max(4, round(2 * len(data) ** (1 / (sides + 2)) / (1 + 0.2 * (sides > 1))))
    boxes = model.boxes or (min(usual, 60, max(4, int(700 ** (1 / sides)))) if snapshots else usual)
    if boxes**sides > MOST_BOXES:
        raise NullclineError(
            f"With {boxes:,} boxes along each of {sides} states the grid would have "
            f"{boxes**sides:,}; the limit is {MOST_BOXES:,}. Use fewer boxes or states, or fit "
            "equations with stochastic=True."
        )
    if not snapshots:
        lag = model.lag or float(f"{data.spacing:.12g}")
        if (count := len(jumps(data, lag)[0])) < max(_LEAST_JUMPS, 0.3 * np.sum(~data.first)):
            raise NullclineError(
                f"Only {count} pairs of rows are the lag of {lag:.6g} apart. Give a lag that is a "
                "whole number of steps; for uneven times, fit equations with stochastic=True."
            )
        return Markov(boxes, lag)
    lag = model.lag or common_step(data)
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
    return Markov(boxes, lag)
