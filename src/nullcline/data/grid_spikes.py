"""Values of a field that leave those all around them. They are found with no model."""

from itertools import product

import numpy as np
import scipy

from nullcline.data.dataset import Data
from nullcline.data.grids import Grid, Values
from nullcline.data.scatter import robust_deviation
from nullcline.shapes import Bool, CellMask, Float, PerRow, Sites

# In the neighbours' own departures from their median, and in standard deviations of the noise.
_APART, _WILD = 3.0, 6.0
# Of a field's range: a smaller spike misleads no search.
_LEAST_SHARE = 0.02
# Values from which the noise and the range are taken; and those that are judged at most.
_SAMPLE, _MOST_DOUBTED = 20_000, 20_000
# Of scattered points: the neighbours of each, and the highest and lowest values that are judged.
_NEIGHBOURS, _EXTREMES = 12, 50


def field_spikes(data: Data, grid: Grid | None) -> CellMask:
    """The cells of the data that stand alone. Among scattered points, only those that also lie
    beyond the field's range, since a sparse peak stands alone too."""
    if grid is None:
        return np.column_stack([_among_points(data.inputs, each) for each in data.measured.T])
    return np.column_stack([_on_grid(each).ravel()[grid.cells] for each in grid.values]) & data.seen


def _on_grid(values: Values) -> Bool[np.ndarray, "*grid"]:
    flat, found = values.ravel(), np.zeros(values.shape, bool)
    steps = np.diff(flat, append=flat[-2])
    some = np.random.default_rng(0).integers(len(flat) - 1, size=_SAMPLE)
    bends = steps[some] - steps[some + 1]
    noise = robust_deviation(np.r_[bends[~np.isnan(bends)], 0]) / np.sqrt(6)
    least = max(_WILD * noise, _LEAST_SHARE * np.ptp(np.nanquantile(flat[some], [0.01, 0.99])))
    # A step from or to a blank hides nothing.
    is_steep, before = ~(np.abs(steps) < 0.7 * least), np.roll(steps, 1)
    was_steep = np.roll(is_steep, 1)
    is_flank = is_steep & was_steep & (steps * before > 0)
    doubted = np.flatnonzero((is_steep | was_steep) & ~is_flank)
    doubted = np.r_[0, doubted[~np.isnan(flat[doubted])], len(flat) - 1]
    sizes = np.fmax(np.abs(steps[doubted]), np.abs(before[doubted]))
    doubted = doubted[np.argsort(-sizes)[:_MOST_DOUBTED]]
    moves = np.array([each for each in product((-1, 0, 1), repeat=values.ndim) if any(each)])
    places = np.array(np.unravel_index(doubted, values.shape))[:, :, None] + moves.T[:, None]
    ends = np.array(values.shape)[:, None, None] - 1
    around = values[tuple(ends - np.abs(ends - np.abs(places)))]
    is_known = np.mean(np.isnan(around), axis=1) < 0.5
    doubted, around = doubted[is_known], around[is_known]
    found.ravel()[doubted] = _stand_alone(flat[doubted], around, least)
    return found


def _among_points(points: Sites, values: PerRow) -> Bool[np.ndarray, " rows"]:
    found, seen = np.zeros(len(values), bool), np.flatnonzero(~np.isnan(values))
    low, high = np.quantile(values[seen], [0.01, 0.99])
    beyond = np.maximum(low - values[seen], values[seen] - high)
    doubted = np.argsort(-beyond)[: min(np.sum(beyond > (high - low) / 2), _EXTREMES)]
    if len(doubted):
        scaled = points[seen] / np.ptp(points, axis=0)
        near = scipy.spatial.KDTree(scaled).query(scaled[doubted], _NEIGHBOURS + 1)[1][:, 1:]
        found[seen[doubted]] = _stand_alone(values[seen[doubted]], values[seen[near]], 0.0)
    return found


def _stand_alone(
    values: PerRow, around: Float[np.ndarray, "rows neighbours"], least: float
) -> Bool[np.ndarray, " rows"]:
    """One of the neighbours may be wild itself."""
    middle = np.nanmedian(around, axis=1)
    usual = np.sort(np.nan_to_num(np.abs(around - middle[:, None])), axis=1)[:, -2]
    return np.abs(values - middle) > np.maximum(_APART * usual, least)
