"""Equations that were fitted on a grid: their solution, and a forecast of the held-out times."""

import math
from dataclasses import replace

import numpy as np
import scipy

from nullcline.backends.lines import Lines
from nullcline.data.column_roles import Roles
from nullcline.data.dataset import Data
from nullcline.data.grids import Grid
from nullcline.inference.uncertainty import Uncertainty
from nullcline.inference.weak_form.columns import WeakForm
from nullcline.language.field_system import FieldSystem
from nullcline.models.domain import Domain
from nullcline.models.field import SplineField
from nullcline.models.observation import ObservationModel
from nullcline.pipeline.holdout import Holdout
from nullcline.pipeline.scores import ColumnScore, Validation
from nullcline.pipeline.solution import Solution
from nullcline.shapes import CovarianceFactor, Theta

_HELD_SHARE = 0.2
# A forecast ends at so many times the time in which the field changes by its spread, since chaos
# would soon spoil even the right equations'.
_HORIZON = 1.5
# Snapshots that are scored, and places along each axis.
_MOST_TIMES, _MOST_PLACES = 20, {1: 1000, 2: 100}
# For one and for two coordinates of space: nodes for each of the spline's coefficients, and at most.
_NODES, _MOST_NODES, _LEAST_NODES = {1: 2.5, 2: 1.5}, {1: 1500, 2: 128}, 40


def training_part(grid: Grid) -> Grid:
    """The snapshots that are not held out."""
    return grid.take(slice(-math.ceil(_HELD_SHARE * grid.shape[0])))


def hold_out_times(data: Data, grid: Grid) -> Holdout:
    """The last fifth of the snapshots."""
    times, kept = grid.axes[0], training_part(grid).shape[0]
    held = data.inputs[:, 0] > times[kept - 1 : kept + 1].mean()
    return Holdout(data, held, f"the last {len(times) - kept} of {len(times)} snapshots")


def spline_solution(
    form: WeakForm,
    roles: Roles,
    system: FieldSystem,
    theta: Theta,
    factor: CovarianceFactor,
    inline: bool,
) -> Solution:
    """With the spline for its fields, all of which are measured."""
    low, high = np.array([axis[[0, -1]] for axis in form.grid.axes]).T
    least, most = (
        each(form.grid.values.reshape(len(form.noise), -1), 1) for each in (np.min, np.max)
    )
    model = SplineField(
        theta,
        system.fields,
        roles.outputs,
        (),
        middle=(low + high) / 2,
        half=(high - low) / 2,
        centre=(least + most) / 2,
        size=(most - least) / 2,
        system=system,
        measured=tuple(range(len(system.fields))),
        periodic=(False,) * len(low),
        spline=form.spline,
        error=form.spline_error,
        inline=inline,
        domain=Domain.box((roles.time or "t", *roles.space), low, high),
    )
    observation = ObservationModel.normal(form.noise, model.size)
    uncertainty = Uncertainty.of_sensors(model, observation, model.size)
    solution = Solution(model=model, uncertainty=uncertainty, noise=tuple(form.noise.tolist()))
    return solution.with_uncertainty(replace(uncertainty, covariance_factor=factor))


def forecast_test(trial: SplineField, whole: WeakForm, holdout: Holdout) -> Validation:
    """From the trial's last snapshot. Only the boundaries are taken from the later ones."""
    grid, sides = whole.grid, len(whole.grid.axes) - 1
    begin = training_part(grid).shape[0] - 1
    places = [slice(None, None, math.ceil(n / _MOST_PLACES[sides])) for n in grid.shape[1:]]
    scored = [axis[own] for axis, own in zip(grid.axes[1:], places, strict=True)]
    rows = _forecast_times(whole, begin, scored)
    sizes = np.array(whole.spline.coefficients.shape[2:]) * _NODES[sides]
    counts = np.clip(sizes, _LEAST_NODES, _MOST_NODES[sides]).astype(int)
    nodes = tuple(np.linspace(a[0], a[-1], n) for a, n in zip(grid.axes[1:], counts, strict=True))
    lines = Lines(trial.system, trial.theta, nodes, trial.size)
    # A spline is least sure at its end, and its slope more so.
    knots, wanted = np.unique(trial.spline.knots[0]), grid.axes[0][np.r_[begin, rows]]
    times = np.r_[max(knots[-3:][0], wanted[0] - np.ptp(wanted) / 2), wanted]
    values = lines.between_measured(trial.spline, whole.spline, times)[:, 1:]
    for side, (own, axis) in enumerate(zip(nodes, scored, strict=True), 2):
        values = scipy.interpolate.make_interp_spline(
            own, values, 5, axis=side, check_finite=False
        )(axis)
    measured, scores = grid.values[:, rows][:, :, *places], []
    for at, column in enumerate(trial.outputs):
        guesses = values[at, 1:], grid.values[at].mean(), values[at, :1]
        errors = ((measured[at] - guess).ravel() for guess in guesses)
        scores.append(ColumnScore.of(column, errors, grid.spreads[at], whole.noise[at]))
    return Validation(holdout.description, tuple(scores))


def _forecast_times(whole: WeakForm, begin: int, places: list[np.ndarray]) -> np.ndarray:
    """The snapshots after that one that are scored."""
    times = whole.grid.axes[0]
    probed = np.unique(np.geomspace(1, len(times) - 1 - begin, 2 * _MOST_TIMES).round()).astype(int)
    smooth = whole.spline.on_grid((times[begin + np.r_[0, probed]], *places))
    changes = (smooth[:, 1:] - smooth[:, :1]).reshape(len(smooth), len(probed), -1)
    shares = np.sqrt(np.mean(changes**2, axis=2)) / whole.grid.spreads[:, None]
    reach = min(_HORIZON * probed[shares.max(axis=0) > 1].min(initial=len(times)), probed[-1])
    return begin + np.unique(np.linspace(1, reach, _MOST_TIMES).astype(int))
