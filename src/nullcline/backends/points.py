"""Where a model is evaluated, and what is observed there."""

from typing import NamedTuple

import numpy as np

from nullcline.shapes import Float, PerPoint, PointStates, RowIndices, RowMask


class Points(NamedTuple):
    """Where a model is evaluated."""

    times: PerPoint
    states: PointStates
    inputs: Float[np.ndarray, "points inputs"]

    def take(self, rows: np.ndarray | slice) -> "Points":
        """Those rows alone."""
        return Points(*(each[rows] for each in self))


class Earlier(NamedTuple):
    """How what is observed depends on the row before, through quantities whose increase it is."""

    previous: RowIndices
    # In each quantity's value at the previous row; and that quantity's in its own row's state.
    by_total: Float[np.ndarray, "points channels increases"]
    total_by_state: Float[np.ndarray, "points increases states"]


class Observations(NamedTuple):
    """At each point: the measured columns, the error in each stated start, and the other arguments
    of stated distributions."""

    values: Float[np.ndarray, "points channels"]
    by_state: Float[np.ndarray, "points channels states"]
    # None if the columns are states, and no start is stated.
    by_theta: Float[np.ndarray, "points channels theta"] | None
    # For a model that observes an increase, if derivatives are asked for.
    earlier: Earlier | None = None


def previous_rows(times: PerPoint, first: RowMask, given: RowMask | bool = True) -> RowIndices:
    """For each row, the latest of the `given` rows of its run at an earlier time; −1 for none."""
    rows = np.arange(len(times))
    latest = np.r_[-1, np.maximum.accumulate(np.where(given, rows, -1))]
    begins = first | (np.diff(times, prepend=-np.inf) > 0)
    previous = latest[np.maximum.accumulate(np.where(begins, rows, 0))]
    return np.where(previous >= np.maximum.accumulate(np.where(first, rows, 0)), previous, -1)
