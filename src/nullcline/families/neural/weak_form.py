"""The changes of the states over short windows, which are linear in the rates at the rows."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from nullcline.data.dataset import Data
from nullcline.shapes import Float, States

# A window spans about this change of a state, in standard deviations, so that noise averages out;
# but there are at least so many windows, and so many for each state.
_CHANGE, _LEAST_WINDOWS, _WINDOWS_A_STATE = 0.5, 500, 5
# Where times are so uneven that a cubic's weights sum to more in size, it would amplify noise.
_MOST_WEIGHT = 2.0
# In deviations. Normal errors seldom pass it, so they lose little.
_OUTLYING = 2.0


class Windows(NamedTuple):
    """`changes` is about `integrals` times the rates at the rows."""

    integrals: sparse.csr_array
    changes: Float[np.ndarray, "windows states"]

    @classmethod
    def of(cls, data: Data, nodes: States, is_map: bool) -> Self:
        """Triangular windows that overlap by half, in units of a usual interval."""
        ends = np.flatnonzero(data.intervals > 0)
        steps = nodes[ends] - nodes[ends - 1]
        move = np.median(steps.std(axis=0) / nodes.std(axis=0))
        most = len(ends) // max(_LEAST_WINDOWS, _WINDOWS_A_STATE * nodes.shape[1])
        half = max(min(round(_CHANGE / max(move, 1e-6)), most), 1)
        before, share = np.divmod(np.arange(len(ends)), half)
        weights = np.r_[1 - share / half, share / half] / half / data.spacing
        places = np.r_[before, before + 1], np.tile(np.arange(len(ends)), 2)
        sums = sparse.csr_array((weights, places))
        return cls(sums @ _quadrature(data, ends, is_map), sums @ steps)

    def weighted(self, weights: Float[np.ndarray, " windows"]) -> Self:
        """With each window multiplied by its weight."""
        return type(self)(
            sparse.diags_array(weights) @ self.integrals, weights[:, None] * self.changes
        )

    def linear(self, values: Float[np.ndarray, "rows variables"]) -> Float[np.ndarray, "windows _"]:
        """The integrals of these, and last of a constant."""
        return self.integrals @ np.column_stack([values, np.ones(len(values))])


def cut_at_steps(data: Data, nodes: States) -> tuple[Data, States]:
    """Where a held input steps, the rates jump. That row is then given twice: to end a run under
    the old input, and to begin one under the new."""
    before = data.input_ends[1]
    steps = ~data.first & np.any(before != data.inputs, axis=1)
    rows = np.arange(len(data)).repeat(1 + steps)
    is_second = np.diff(rows, prepend=-1) == 0
    is_ending = steps[rows] & ~is_second
    inputs = np.where(is_ending[:, None], before[rows], data.inputs[rows])
    return replace(data.take(rows), inputs=inputs).cut(is_second), nodes[rows]


def tempering(values: Float[np.ndarray, " windows"], least: float) -> Float[np.ndarray, " windows"]:
    """Weights that bring outlying values to a few deviations, taken to be at `least` so large."""
    limit = _OUTLYING * max(1.48 * np.median(np.abs(values)), least)
    return limit / np.maximum(np.abs(values), limit)


def _quadrature(data: Data, ends: np.ndarray, is_map: bool) -> sparse.csr_array:
    """Over the interval that leads to each of these rows, by a cubic through four rows of its run
    or else by the trapezoid rule. A map moves at the rate of the row that it leaves."""
    lengths, begins = data.intervals[ends], data.run_begin[ends]
    stops = np.repeat([run.stop for run in data.runs], [run.stop - run.start for run in data.runs])
    first = np.maximum(np.minimum(ends - 2, stops[ends] - 4), begins)
    rows = np.minimum(first[:, None] + np.arange(4), stops[ends, None] - 1)
    weights = np.zeros(rows.shape)
    for shift, share in ((1, 1.0), (0, 0.0)) if is_map else ((1, 0.5), (0, 0.5)):
        weights[np.arange(len(ends)), ends - shift - first] = share
    if not is_map:
        times = (data.times[rows] - data.times[ends - 1, None]) / lengths[:, None]
        usable = np.flatnonzero(np.diff(times, axis=1).min(axis=1) > 1e-3)
        powers = times[usable, None, :] ** np.arange(4)[:, None]
        cubic = np.linalg.solve(powers, 1 / np.arange(1.0, 5.0))
        tame = np.abs(cubic).sum(axis=1) < _MOST_WEIGHT
        weights[usable[tame]] = cubic[tame]
    places = np.arange(len(ends)).repeat(4), rows.ravel()
    return sparse.csr_array(((weights * lengths[:, None]).ravel(), places), (len(ends), len(data)))
