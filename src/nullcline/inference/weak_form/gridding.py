"""The weak form of any points of some fields, on their own grid or on that of their spline."""

from typing import NamedTuple

import numpy as np

from nullcline.data.dataset import Data
from nullcline.data.grids import Grid
from nullcline.errors import counted
from nullcline.inference.weak_form.columns import WeakForm
from nullcline.inference.weak_form.modes import Modes
from nullcline.inference.weak_form.scattered import through_points
from nullcline.inference.weak_form.smoothing import smoothed
from nullcline.shapes import PerColumn

# Of a field's spread: the least noise that is assumed, for a solver's errors and for rounding.
_LEAST_NOISE = 1e-4
# Points at which the spline is compared with the data.
_CHECKED = 5000
# Places for each coefficient of a spline through scattered points. The modes then end at about
# four coefficients to a wave, as far as such a spline follows a field.
_PLACES = 1.5
_LEAST_PLACES = 24
# Times its mean: the error of such a spline where the field is steep or the points are sparse.
# With less, terms come in to explain that error.
_UNEVEN = 3.0


class Gridded(NamedTuple):
    """A weak form, and how its spline compares with the measurements."""

    form: WeakForm
    noise: PerColumn
    # The spline's root-mean-square error: the noise that it lets in, and what it misses.
    error: PerColumn
    # The length after which a grid repeats along each side; 0 where it does not.
    periods: tuple[float, ...]
    notes: tuple[str, ...]


def gridded(data: Data) -> Gridded:
    """Of a field's data, whose inputs are time and then space."""
    grid = Grid.of(data)
    form, noise, notes = _from_grid(grid) if grid else _from_scattered(data)
    some = data.take(np.random.default_rng(0).integers(len(data), size=_CHECKED))
    left = some.measured - form.spline.at(some.inputs, (0,) * len(form.grid.axes))
    share = form.spline.coefficients[0].size / data.seen.sum(axis=0)
    missed = np.maximum(np.nanmean(left**2, axis=0) - (1 - share) * noise**2, 0)
    counts = grid.periods if grid else (0,) * len(form.grid.axes)
    periods = [n * (axis[1] - axis[0]) for n, axis in zip(counts, form.grid.axes, strict=True)]
    return Gridded(form, noise, np.sqrt(missed + share * noise**2), tuple(periods), notes)


def _from_grid(grid: Grid) -> tuple[WeakForm, PerColumn, tuple[str, ...]]:
    spline, filled = smoothed(grid)
    levels = np.max([grid.noise, grid.unresolved, _LEAST_NOISE * grid.spreads], axis=0)
    form = WeakForm(filled, spline, grid.noise, levels, Modes.of(filled, levels))
    blanks = int(np.isnan(grid.values).sum())
    notes = (f"A spline filled in {counted(blanks, 'blank cell')} of the grid.",) if blanks else ()
    return form, grid.noise, notes


def _from_scattered(data: Data) -> tuple[WeakForm, PerColumn, tuple[str, ...]]:
    spline, noise = through_points(data)
    sizes = np.maximum(_PLACES * np.array(spline.coefficients.shape[1:]), _LEAST_PLACES).astype(int)
    axes = tuple(np.linspace(k[0], k[-1], n) for k, n in zip(spline.knots, sizes, strict=True))
    grid = Grid(axes, spline.on_grid(axes))
    # The white noise on the grid that would disturb a slow mode as much as the points' does.
    levels = _UNEVEN * noise * np.sqrt(sizes.prod() / data.seen.sum(axis=0))
    levels = np.maximum(levels, _LEAST_NOISE * grid.spreads)
    form = WeakForm(grid, spline, 0 * noise, levels, Modes.of(grid, levels))
    return (
        form,
        noise,
        ("The points lie on no grid, so the terms come from a spline through them.",),
    )
