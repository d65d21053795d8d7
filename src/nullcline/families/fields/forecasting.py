"""Equations that were fitted on a grid: their solution, and a forecast of the held-out times."""

from dataclasses import replace
from itertools import compress

import numpy as np

from nullcline.backends.boundaries import GHOSTS, Boundary
from nullcline.backends.lines import Lines, orders_in_time
from nullcline.data.column_roles import Roles
from nullcline.data.dataset import Data
from nullcline.data.grids import Axis, Values
from nullcline.errors import listed
from nullcline.families.fields.solutions import field_solution
from nullcline.inference.weak_form.gridding import Gridded
from nullcline.language.field_system import FieldSystem
from nullcline.models.domain import Domain
from nullcline.models.field import SplineField
from nullcline.models.splines import Spline, interpolating
from nullcline.pipeline.holdout import Holdout
from nullcline.pipeline.scores import Validation, column_scores
from nullcline.pipeline.solution import Solution
from nullcline.shapes import CovarianceFactor, Theta

_HELD_SHARE = 0.2
_TOLERANCE = 1e-4
# Evaluations of the rates: several times what sound equations take over so short a time.
_MOST_WORK = 10_000
# A forecast ends at so many times the time in which the field changes by its spread, since chaos
# would soon spoil even the right equations'.
_HORIZON = 1.5
# Points that are scored; and times at which the field's change is looked at.
_MOST_SCORED, _PROBES = 20_000, 40
# In one and in two dimensions: nodes for each of the spline's coefficients, and at most.
_NODES, _MOST_NODES, _LEAST_NODES = {1: 2.5, 2: 1.5}, {1: 1500, 2: 128}, 40


def hold_out_times(data: Data) -> Holdout:
    """The last fifth of the points in time."""
    times = data.inputs[:, 0]
    last = np.quantile(times, 1 - _HELD_SHARE, method="lower")
    return Holdout(data, times > last, f"the times after {last:.4g}")


def spline_field(
    fields: Gridded, roles: Roles, system: FieldSystem, theta: Theta, inline: bool
) -> SplineField:
    """The equations, with the spline for their fields, all of which are measured."""
    grid, spline = fields.form.grid, fields.form.spline
    low, high = np.array([axis[[0, -1]] for axis in grid.axes]).T
    least, most = np.array([(each.min(), each.max()) for each in grid.values]).T
    return SplineField(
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
        spline=spline,
        error=fields.error,
        lengths=np.array(fields.periods),
        inline=inline,
        domain=Domain.box((roles.time or "t", *roles.space), low, high),
    )


def spline_solution(model: SplineField, fields: Gridded, factor: CovarianceFactor) -> Solution:
    """With the intervals that this factor of its coefficients' covariance gives."""
    notes = fields.notes
    if joined := [*compress(model.system.coordinates, model.periods)]:
        notes += (f"The two ends of {listed(joined)} meet, so simulate takes them as periodic.",)
    return replace(field_solution(model, fields.noise, factor), notes=notes)


def forecast_test(trial: SplineField, whole: Gridded, holdout: Holdout) -> Validation:
    """From the end of the trial's fields. Only the boundaries are taken from later times."""
    spline, data, sides = whole.form.spline, holdout.data, len(trial.middle) - 1
    counts = np.array(spline.coefficients.shape[2:]) * _NODES[sides]
    counts = np.clip(counts, _LEAST_NODES, _MOST_NODES[sides]).astype(int)
    nodes = tuple(map(np.linspace, *np.transpose([k[[0, -1]] for k in spline.knots[1:]]), counts))
    knots = np.unique(trial.spline.knots[0])
    first_held = data.inputs[holdout.rows, 0].min()
    end = max(_horizon(whole, knots[-1], nodes), first_held)
    # A spline is least sure at its end, and its slope more so.
    begin = max(knots[-3:][0], knots[-1] - (end - knots[-1]) / 2)
    passed = np.sum((begin < spline.knots[0]) & (spline.knots[0] < end))
    times = np.linspace(begin, end, min(8 + 2 * passed, _PROBES))
    forecast = interpolating((times, *nodes), _forecast(trial, spline, nodes, times))

    rows = np.flatnonzero(holdout.rows & (data.inputs[:, 0] <= end))
    held = data.take(np.random.default_rng(0).permutation(rows)[:_MOST_SCORED])
    none, means = (
        (0,) * len(trial.middle),
        whole.form.grid.values.reshape(len(trial.size), -1).mean(1),
    )
    # Beyond its box a spline keeps its last value.
    guesses = forecast.at(held.inputs, none), means, trial.spline.at(held.inputs, none)
    noise = np.broadcast_to(whole.noise, held.measured.shape)
    scores = column_scores(held, held.seen, guesses, whole.form.grid.spreads, noise)
    return Validation(f"a forecast of the times from {first_held:.4g} to {end:.4g}", scores)


def _forecast(trial: SplineField, later: Spline, nodes: tuple[Axis, ...], times: Axis) -> Values:
    """From its own fields, while a strip along the edges follows the `later` ones."""
    boundary = Boundary.fixed(nodes, (False,) * len(nodes), len(trial.states), GHOSTS)
    held = boundary.held[0]
    boundary.setters.append(((slice(None), held), later.over_time(nodes, held)))
    fields, rates = (
        trial.spline.on_grid((times[:1], *nodes), (n, *[0] * len(nodes)))[:, 0] for n in (0, 1)
    )
    first = np.concatenate([fields, rates[np.array(orders_in_time(trial)) == 2]])
    return Lines(trial, boundary, _TOLERANCE, _MOST_WORK).solve(first, times)


def _horizon(whole: Gridded, begin: float, nodes: tuple[Axis, ...]) -> float:
    """The time at which a forecast from that one ends."""
    grid = whole.form.grid
    ahead = (grid.axes[0][-1] - begin) * np.r_[0, np.geomspace(1e-3, 1, _PROBES)]
    smooth = whole.form.spline.on_grid((begin + ahead, *(each[::2] for each in nodes)))
    changes = (smooth - smooth[:, :1]).reshape(len(smooth), len(ahead), -1)
    has_moved = np.any(np.mean(changes**2, axis=2) > grid.spreads[:, None] ** 2, axis=0)
    return float(min(begin + _HORIZON * ahead[has_moved].min(initial=np.inf), grid.axes[0][-1]))
