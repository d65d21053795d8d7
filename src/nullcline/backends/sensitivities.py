"""Adaptive runs with their derivatives in the start and in theta, up to a time or to a root."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nullcline.backends.intervals import Intervals, rates_across, unit_rates
from nullcline.backends.native.crossing import Control
from nullcline.backends.native.integration import Reached, Stretches, integrate
from nullcline.backends.native.mapping import evaluate
from nullcline.backends.native.programs import Function, program_of
from nullcline.language.tree import Expression
from nullcline.models.arrays import jvp, namespace
from nullcline.models.base import Model
from nullcline.shapes import (
    Array,
    Float,
    Int,
    Jacobians,
    PerPoint,
    PerState,
    PointStates,
    Scalar,
    State,
)

Conditions = tuple[Expression, ...]
Row = Float[Array, " fields"]


class Arrival(NamedTuple):
    """Where each run ended, and how that depends on its start and on theta. NaN if it failed."""

    times: PerPoint
    states: PointStates
    # The condition that stopped it, or −1.
    condition: Int[np.ndarray, " points"]
    # At a root, these include the effect of its moving.
    by_state: Jacobians
    by_theta: Float[np.ndarray, "points states theta"]
    time_by_state: PointStates
    time_by_theta: Float[np.ndarray, "points theta"]


def arrival(
    model: Model,
    intervals: Intervals,
    starts: PointStates,
    scales: PerState,
    solver: str,
    conditions: Sequence[Expression],
) -> Arrival:
    """`Kernel.arrival`."""
    (count, size), conditions = starts.shape, tuple(conditions)
    found = with_sensitivities(model, intervals, starts, solver, Control(scales), conditions)
    failed = ~np.isfinite(found.states).all(axis=1)
    moved = np.concatenate([found.by_state, found.by_theta], axis=2)
    condition, delays = np.full(count, -1), np.zeros((count, moved.shape[2]))
    if len(stopped := np.flatnonzero((found.shares < 1) & ~failed)):
        points = np.column_stack([found.states, found.shares, intervals.table])[stopped]
        shapes = unit_rates(model, intervals.table).shapes
        program = program_of(Function(_rates_and_rises, shapes, (conditions,)), model, "all")
        values, by_state, by_theta = evaluate(program, points)
        rates, heights, rises = np.hsplit(values, [size, size + len(conditions)])
        # Of those that are positive and rising, the one that was zero last.
        own = np.where((heights > 0) & (rises > 0), heights / rises, np.inf).argmin(axis=1)
        rows, condition[stopped] = np.arange(len(own)), own
        change = np.einsum("ps,psk->pk", by_state[rows, size + own], moved[stopped])
        change[:, size:] += by_theta[rows, size + own]
        delays[stopped] = -change / rises[rows, own][:, None]
        moved[stopped] += rates[:, :, None] * delays[stopped, None]
    times = intervals.begin + found.shares * intervals.length
    times[failed] = moved[failed] = delays[failed] = np.nan
    by_time = np.hsplit(delays * intervals.length[:, None], [size])
    return Arrival(times, found.states, condition, *np.split(moved, [size], axis=2), *by_time)


def with_sensitivities(
    model: Model,
    intervals: Intervals,
    starts: PointStates,
    solver: str,
    control: Control,
    conditions: Conditions = (),
) -> Reached:
    """Each start across its own interval, with the exact derivatives of the steps that it takes.

    Steps that suit the state need not suit its derivatives: at rest, one would cross the whole
    interval. So one tangent vector is integrated beside the state, and its error counts too.
    """
    (count, size), table = starts.shape, intervals.table.repeat(2, axis=0)
    shapes = (2 * size,), (), table.shape[1:]
    function = Function(_rates_with_tangent, shapes, (conditions,))
    both = np.column_stack([starts, np.tile(_direction(size) * control.scales, (count, 1))])
    found = integrate(
        program_of(function, model, "all"),
        Stretches(table, np.arange(1, 2 * count, 2), np.ones(count, dtype=int)),
        both.repeat(2, axis=0),
        "euler" if model.interval else solver,
        None if model.interval else control._replace(scales=np.tile(control.scales, 2)),
        derivatives=True,
    )
    states, shares, by_state, by_theta = (each[1::2] for each in found)
    return Reached(states[:, :size], shares, by_state[:, :size, :size], by_theta[:, :size])


def _direction(size: int) -> Float[np.ndarray, " size"]:
    """One that no symmetry of a model is likely to single out."""
    return np.cos(np.arange(size) + 0.5)


def _rates_with_tangent(
    model: Model, both: Array, share: Scalar, row: Row, conditions: Conditions
) -> Array:
    xp, size, theta = namespace(both), len(model.states), model.theta

    def rates(at: Array) -> State:
        return rates_across(model.replace(theta=at[size:]), at[:size], share, row)

    along = xp.concatenate([both[size:], _direction(len(theta)) * xp.where(theta == 0, 1.0, theta)])
    found = [*jvp(xp.concatenate([both[:size], theta]), along, rates)]
    if conditions:
        found.append(model.evaluate(conditions, *Intervals.of_row(row).point(share, both[:size])))
    return xp.concatenate(found)


def _rates_and_rises(
    model: Model, x: State, share: Scalar, row: Row, conditions: Conditions
) -> Array:
    """The rates, the conditions, and the rate at which each of those rises along the run."""
    xp, rates = namespace(x), rates_across(model, x, share, row)

    def values(at: Array) -> Array:
        return model.evaluate(conditions, *Intervals.of_row(row).point(at[-1], at[:-1]))

    return xp.concatenate([rates, *jvp(xp.append(x, share), xp.append(rates, 1.0), values)])
