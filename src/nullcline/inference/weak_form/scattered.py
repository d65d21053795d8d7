"""The spline that follows scattered points, with as many knots as they can tell."""

import math
from functools import cache, reduce

import numpy as np
import scipy

from nullcline.data.dataset import Data
from nullcline.data.grids import Axis
from nullcline.models.splines import Spline, basis, knots_over
from nullcline.shapes import Float, PerColumn, PerRow, Sites
from nullcline.time_limit import out_of_time

# Points from which the knots are chosen, a fifth of them as a test; and points summed at once.
_CHOOSING_POINTS, _CHUNK = 20_000, 50_000
# Each size of an axis is a third more than the one before.
_SIZES = (6, 8, 11, 15, 20, 27, 36, 48, 64, 85, 113, 150, 200)
# Weights of the coefficients' third differences, as shares of what the points give a coefficient.
_PENALTIES = (1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
# Operations in one banded factorisation: about a fifth of a second's worth.
_MOST_WORK = 4e9


def through_points(data: Data) -> tuple[Spline, PerColumn]:
    """The penalised spline, and each field's noise about it."""
    low, high = data.inputs.min(axis=0), data.inputs.max(axis=0)
    some = data.take(np.random.default_rng(0).permutation(len(data))[:_CHOOSING_POINTS])
    is_tested = np.arange(len(some)) % 5 == 0
    known, tested = some.take(~is_tested), some.take(is_tested)
    spreads = np.nanstd(some.measured, axis=0)

    def fitted(rows: Data, choice: tuple[int, ...]) -> Spline:
        ends = zip(low, high, choice[:-1], strict=True)
        knots = tuple(knots_over(np.linspace(a, b, 2 * _SIZES[n]), _SIZES[n]) for a, b, n in ends)
        fields = zip(rows.measured.T, rows.seen.T, strict=True)
        penalty = _PENALTIES[choice[-1]]
        return Spline(
            knots,
            np.array([_solved(knots, rows.inputs[own], v[own], penalty) for v, own in fields]),
        )

    def errors(spline: Spline, rows: Data) -> PerColumn:
        left = rows.measured - spline.at(rows.inputs, (0,) * len(low))
        return np.sqrt(np.nanmean(left**2, axis=0))

    @cache
    def cost(choice: tuple[int, ...]) -> float:
        if min(choice) < 0 or max(choice[:-1]) >= len(_SIZES) or choice[-1] >= len(_PENALTIES):
            return np.inf
        count = math.prod(_SIZES[n] for n in choice[:-1])
        is_affordable = count * (6 * count / max(_SIZES[n] for n in choice[:-1])) ** 2 < _MOST_WORK
        if count > max(len(known), 6 ** len(low)) or not is_affordable:
            return np.inf
        return float(np.sum((errors(fitted(known, choice), tested) / spreads) ** 2))

    choice, moves = (*[0] * len(low), 3), np.eye(len(low) + 1, dtype=int)
    moves = np.vstack([moves, -moves, 2 * moves[:-1], moves[:-1].sum(axis=0)])
    while True:
        best = min([choice, *(tuple((choice + each).tolist()) for each in moves)], key=cost)
        if best == choice or out_of_time():
            break
        choice = best
    spline = fitted(data, choice)
    # The error on points that were fitted is too small by as much as that on others is too large.
    return spline, np.sqrt(errors(spline, some) * errors(fitted(known, choice), tested))


def _solved(
    knots: tuple[Axis, ...], points: Sites, values: PerRow, penalty: float
) -> Float[np.ndarray, "*sizes"]:
    """The longest axis comes first in the normal equations, which keeps their band narrow."""
    order = np.argsort([-len(each) for each in knots], kind="stable")
    sizes = [basis(knots[side], knots[side][:1]).shape[1] for side in order]
    strides = [math.prod(sizes[side + 1 :]) for side in range(len(sizes))]
    bands = np.zeros((1 + sum(strides) * (_SIZES[0] - 1), math.prod(sizes)))
    right, mean = np.zeros(bands.shape[1]), values.mean()
    for begin in range(0, len(points), _CHUNK):
        rows = slice(begin, begin + _CHUNK)
        design = reduce(_by_rows, (basis(knots[side], points[rows, side]) for side in order))
        right += design.T @ (values[rows] - mean)
        _add_gram(bands, design)
    weight = bands[0].mean()
    for side, size in enumerate(sizes):
        third = np.diff(np.eye(size), 3, axis=0)
        for offset in range(4):
            own = np.pad(np.diag(third.T @ third, offset), (0, offset))
            spread = np.tile(own.repeat(strides[side]), math.prod(sizes[:side]))
            bands[offset * strides[side]] += penalty * weight * spread
    bands[0] += 1e-10 * weight
    found = scipy.linalg.solveh_banded(bands, right, lower=True, check_finite=False)
    return mean + found.reshape(sizes).transpose(np.argsort(order))


def _add_gram(bands: np.ndarray, design: "scipy.sparse.csr_array") -> None:
    """The points between the same knots share their columns, and so give one dense product."""
    values = design.data.reshape(design.shape[0], -1)
    columns = design.indices.reshape(values.shape)
    offsets, order = columns[0] - columns[0, 0], np.argsort(columns[:, 0])
    rows, others = np.tril_indices(len(offsets))
    lower = rows * len(offsets) + others
    places = (offsets[rows] - offsets[others]) * bands.shape[1] + offsets[others]
    firsts, begins = np.unique(columns[order, 0], return_index=True)
    for first, own in zip(firsts, np.split(values[order], begins[1:]), strict=True):
        bands.reshape(-1)[first + places] += (own.T @ own).take(lower)


def _by_rows(
    first: "scipy.sparse.csr_array", second: "scipy.sparse.csr_array"
) -> "scipy.sparse.csr_array":
    """The Kronecker product of each row of one with that of the other. All rows are as full."""
    count, width = first.shape[0], second.shape[1]
    values = first.data.reshape(count, -1, 1) * second.data.reshape(count, 1, -1)
    places = first.indices.reshape(count, -1, 1) * width + second.indices.reshape(count, 1, -1)
    ends = np.arange(count + 1) * values[0].size
    shape = count, first.shape[1] * width
    return scipy.sparse.csr_array((values.ravel(), places.ravel(), ends), shape)
