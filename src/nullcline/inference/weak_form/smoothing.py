"""The spline that follows a grid's values, with as many knots as its noise allows."""

import math
from itertools import product

import numpy as np
import scipy

from nullcline.data.grids import Axis, Grid, Values, along
from nullcline.models.splines import Spline, basis, knots_over

# Values from which the knots are chosen, and coefficients of a field that a model file may hold.
_CHOOSING_VALUES, _MOST_COEFFICIENTS = 40_000, 200_000
# Each trial has so many times the coefficients of the one before, up to this share of the places.
_GROWTH, _MOST_SHARE = 1.3, 0.8
# Of a field's spread: an error that no finer spline needs to mend.
_EXACT = 1e-5
# Times that blanks are filled from the spline, which is then fitted again.
_FILLS = 12


def smoothed(grid: Grid) -> tuple[Spline, Grid]:
    """The least-squares spline; and the grid with its blanks filled from that."""
    blank, values = np.isnan(grid.values), grid.values
    if blank.any():
        values = np.array([_from_nearest(each) for each in values])
    for round_ in range(_FILLS if blank.any() else 1):
        if round_ in (0, _FILLS // 2):
            knots = _knots(grid, values)
        spline = Spline(knots, _projected(grid.axes, knots, values))
        if blank.any():
            values = np.where(blank, spline.on_grid(grid.axes), values)
    return spline, Grid(grid.axes, values)


def undersmoothed(grid: Grid, spline: Spline, growth: float = 2.0) -> Spline:
    """With so many times the coefficients along each axis. What the best spline smooths away would
    bias a coefficient, while the test functions average out the noise that this one lets in."""
    sizes = zip(grid.axes, spline.coefficients.shape[1:], strict=True)
    knots = tuple(knots_over(a, min(int(growth * n), _most_coefficients(a))) for a, n in sizes)
    return Spline(knots, _projected(grid.axes, knots, grid.values))


def _most_coefficients(axis: Axis) -> int:
    return len(axis) if len(axis) < 10 else int(_MOST_SHARE * len(axis))


def _from_nearest(values: Values) -> Values:
    nearest = scipy.ndimage.distance_transform_edt(np.isnan(values), None, False, True)
    return values[tuple(nearest)]


def _projected(axes: tuple[Axis, ...], knots: tuple[Axis, ...], values: Values) -> Values:
    for side, (axis, own) in enumerate(zip(axes, knots, strict=True), 1):
        design = basis(own, axis)
        lines = np.moveaxis(along(design.T, values, side), side, 0)
        solved = _solved(design, lines.reshape(len(lines), -1))
        values = np.moveaxis(solved.reshape(lines.shape), 0, side)
    return values


def _solved(design: "scipy.sparse.csr_array", right: np.ndarray) -> np.ndarray:
    """The normal equations, which are banded."""
    values, size = design.data.reshape(design.shape[0], -1), design.shape[1]
    columns, width = design.indices.reshape(values.shape), values.shape[1]
    products = (
        (columns[:, : width - k], values[:, k:] * values[:, : width - k]) for k in range(width)
    )
    bands = np.array([np.bincount(at.ravel(), each.ravel(), size) for at, each in products])
    bands[0] *= 1 + 1e-12
    return scipy.linalg.solveh_banded(bands, right, lower=True, check_finite=False)


def _knots(grid: Grid, values: Values) -> tuple[Axis, ...]:
    """Those with the least expected error: what each axis misses, and the noise that is let in."""
    scales = np.where(grid.spreads > 0, grid.spreads, 1.0)
    noise = float(np.mean((grid.noise / scales) ** 2))
    trials = []
    for side, axis in enumerate(grid.axes, 1):
        lines = np.moveaxis(values, side, 0).reshape(len(axis), len(values), -1)
        count = min(lines.shape[2], max(_CHOOSING_VALUES // len(axis), 8))
        chosen = np.random.default_rng(0).choice(lines.shape[2], count, replace=False)
        some = lines[:, :, chosen] - lines[:1, :, :1]
        trials.append(_missed(axis, (some / scales[:, None]).reshape(len(axis), -1), noise))

    def error(sizes: tuple[int, ...]) -> float:
        missed = sum(each[size] for each, size in zip(trials, sizes, strict=True))
        return missed + (noise + _EXACT**2) * math.prod(sizes) / values[0].size

    allowed = (each for each in product(*trials) if math.prod(each) <= _MOST_COEFFICIENTS)
    return tuple(map(knots_over, grid.axes, min(allowed, key=error)))


def _missed(axis: Axis, lines: np.ndarray, noise: float) -> dict[int, float]:
    """For each number of coefficients, the mean square of the field that they cannot follow."""
    most = _most_coefficients(axis)
    found, size, total = {}, min(6, most), np.sum(lines**2)
    while size not in found:
        design = basis(knots_over(axis, size), axis)
        right = design.T @ lines
        left = (total - np.sum(right * _solved(design, right))) / lines.size
        found[size] = max(left - noise * (1 - size / len(axis)), 0.0)
        if left > max(noise * (1 - size / len(axis)), _EXACT**2):
            size = min(math.ceil(_GROWTH * size), most)
    return found
