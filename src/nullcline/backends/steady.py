"""Where typed equations come to rest, and the starts that they state.

Very long implicit Euler steps are Newton's steps, except that they keep whatever the equations
conserve. Where their result is in doubt, a long, rough run by the stiff solver goes first.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nullcline.backends.intervals import Intervals
from nullcline.backends.native.crossing import Control
from nullcline.backends.native.integration import Stretches, integrate
from nullcline.backends.native.mapping import Evaluated, evaluate
from nullcline.backends.native.programs import Function, program_of
from nullcline.backends.points import Points
from nullcline.language.system import System
from nullcline.language.tree import Expression, Name
from nullcline.models.arrays import namespace
from nullcline.models.base import Model
from nullcline.shapes import (
    Array,
    Complex,
    Float,
    Inputs,
    Jacobians,
    PerPoint,
    PointStates,
    RowMask,
    Scalar,
    State,
)

# In time constants of the slowest mode: each such step gains four digits. A far longer one would
# let rounding change what is conserved.
_LONGEST = 1e4
# Of the fastest rate: a slower one is rounding.
_NO_RATE = 1e-12
# The run need only end in the right basin. More steps in an interval mean that it never settles.
_ROUGH, _INTERVALS, _MOST_RUN_STEPS = 1e-5, 24, 100
# Newton's method converges in a few steps or not at all. After a relative change this small, the
# error that is left is near rounding.
_NEWTON_STEPS, _SETTLED = 12, 1e-7
# Of Newton's steps on the starts, which it keeps from changing what the equations conserve.
_DAMPING = 1e-3

# The inputs that differ at rest, with their values.
Resting = tuple[tuple[Name, Expression], ...]


class StartStates(NamedTuple):
    """NaN where there is no state of rest. The first Jacobian is in the states that were given."""

    states: PointStates
    by_state: Jacobians
    by_theta: Float[np.ndarray, "points states theta"]


def start_states(model: Model, at: Points) -> StartStates:
    """`Kernel.start_states`."""
    size, stated = len(model.states), np.array([state for state, _ in model.stated_starts], int)
    is_steady = np.isin(np.arange(len(stated)), model.steady_starts)
    values, _, by_theta = _mapped(_plain_starts, model, at)
    states, plain, own = at.states.copy(), stated[~is_steady], stated[is_steady]
    slopes = np.tile(np.eye(size, size + len(model.theta)), (len(states), 1, 1))
    states[:, plain], slopes[:, plain] = values[:, ~is_steady], 0
    slopes[:, plain, size:] = by_theta[:, ~is_steady]
    # Each steady state equals its value at rest, which depends on it if anything is conserved.
    for count in range(_NEWTON_STEPS if len(own) else 0):
        rest = steady_values(model, at._replace(states=states))
        damped = (1 + _DAMPING) * np.eye(len(own)) - np.nan_to_num(rest.by_varied[:, :, own])
        moved = rest.by_varied @ slopes - slopes[:, own]
        moved[:, :, size:] += rest.by_theta
        step = np.linalg.solve(damped, np.dstack([rest.values - states[:, own], moved]))
        states[:, own] += step[:, :, 0]
        slopes[:, own] += step[:, :, 1:]
        sizes = np.abs(states).max(axis=1, keepdims=True)
        if count > 1 and not np.any(np.abs(step[:, :, 0]) > _SETTLED * sizes):
            break
    return StartStates(states, *np.split(slopes, [size], axis=2))


def steady_values(model: Model, at: Points) -> Evaluated:
    """`Kernel.steady_values`."""
    system = model.ode_system
    assert system is not None
    starts = [system.starts[index] for index in model.steady_starts]
    rests = {each: _rest(model, at, each or ()) for each in {start.resting for start in starts}}
    places = [(rests[each.resting], system.states.index(each.target.label)) for each in starts]
    parts = ([own[part][:, state] for own, state in places] for part in range(3))
    return Evaluated(*(np.stack(each, axis=1) for each in parts))


def _rest(model: Model, at: Points, resting: Resting) -> Evaluated:
    found, is_doubtful = _by_newton(model, at, resting)
    if len(rows := np.flatnonzero(is_doubtful)):
        ends = _after_run(model, at.take(rows), resting)
        if len(rows := rows[(settled := np.isfinite(ends).all(axis=1))]):
            again = _by_newton(model, at.take(rows)._replace(states=ends[settled]), resting)[0]
            for old, new in zip(found, again, strict=True):
                old[rows] = new
    return found


def _by_newton(model: Model, at: Points, resting: Resting) -> tuple[Evaluated, RowMask]:
    """The rest; and whether a run might end elsewhere, as it is unstable or of another sign."""
    # A state that rests at zero, as a drug does before its dose, takes up the others' rounding.
    x, sizes = at.states, np.abs(at.states)
    sizes = np.where(sizes > 0, sizes, _SETTLED * sizes.max(axis=1, keepdims=True))
    for _ in range(_NEWTON_STEPS):
        found = _mapped(_resting_rates, model, at._replace(states=x), resting)
        length = _LONGEST * _time_constants(found.by_varied)[1][:, None, None]
        matrix = np.eye(x.shape[1]) - length * found.by_varied
        inverse = np.linalg.inv(
            np.where(np.linalg.slogdet(matrix)[0][:, None, None], matrix, np.nan)
        )
        x = x + (step := (inverse @ (length * found.values[:, :, None]))[:, :, 0])
        if not (moving := (np.abs(step) > _SETTLED * (sizes + np.abs(x))).any(axis=1)).any():
            break
    x[moving] = np.nan
    moved = np.zeros(found.by_theta.shape)
    for _ in range(3):
        moved = inverse @ (moved + length * found.by_theta)
    exponents = _exponents(found.by_varied)
    is_unstable = exponents.real.max(axis=1) > _SETTLED * np.abs(exponents).max(axis=1)
    has_crossed = (x * at.states < -_SETTLED * sizes**2).any(axis=1)
    is_doubtful = np.isnan(x).any(axis=1) | is_unstable | has_crossed
    return Evaluated(x, inverse @ inverse @ inverse, moved), is_doubtful


def _after_run(model: Model, at: Points, resting: Resting) -> PointStates:
    """NaN where it fails. Its intervals grow from the shortest time constant, since one long
    implicit step would damp even growth."""
    slopes = _mapped(_resting_rates, model, at, resting).by_varied
    (count, size), (shortest, longest) = at.states.shape, _time_constants(slopes)
    lengths = np.geomspace(0.1 * shortest, _LONGEST * longest, _INTERVALS + 1, axis=1).ravel()
    times, starts, inputs = at.take(np.arange(count).repeat(_INTERVALS + 1))
    table = Intervals(times, lengths, np.ones(len(times)), inputs, inputs).table
    first = 1 + np.arange(count) * (_INTERVALS + 1)
    stretches = Stretches(table, first, np.full(count, _INTERVALS))
    function = Function(_resting_flow, ((size,), (), table.shape[1:]), (resting,))
    sizes = np.fmax.reduce(np.abs(at.states))
    scales = 1e-3 * np.where(sizes > 0, sizes, sizes.max() or 1.0)
    control = Control(scales, _MOST_RUN_STEPS, tolerance=_ROUGH)
    found = integrate(program_of(function, model, "varied"), stretches, starts, "stiff", control)
    return found.states[first + _INTERVALS - 1]


def _exponents(slopes: Jacobians) -> Complex[np.ndarray, "points states"]:
    return np.linalg.eigvals(np.where(np.isfinite(slopes), slopes, 0))


def _time_constants(slopes: Jacobians) -> tuple[PerPoint, PerPoint]:
    """The shortest and the longest; 1 where nothing moves."""
    speeds = np.abs(_exponents(slopes))
    speeds[speeds.max(axis=1) < 1e-200] = 1
    fastest = speeds.max(axis=1)
    return 1 / fastest, 1 / np.where(speeds > _NO_RATE * fastest[:, None], speeds, np.inf).min(
        axis=1
    )


def _mapped(compute: Callable[..., Array], model: Model, at: Points, *options: Any) -> Evaluated:
    function = Function(compute, (at.states.shape[1:], (), at.inputs.shape[1:]), options)
    points = np.column_stack([at.states, at.times, at.inputs])
    return evaluate(program_of(function, model, "all"), points)


def _plain_starts(model: Model, x: State, t: Scalar, u: Inputs) -> Array:
    return model.start_values(t, u)


def _resting_flow(model: Model, x: State, _: Scalar, row: Array, resting: Resting) -> State:
    """Time stands still."""
    interval = Intervals.of_row(row)
    return interval.length * _resting_rates(model, x, interval.begin, interval.u_begin, resting)


def _resting_rates(model: Model, x: State, t: Scalar, u: Inputs, resting: Resting) -> State:
    """Under the stated inputs. A state that no steady one depends on, such as a total, is held."""
    system, inputs = model.ode_system, list(u)
    assert system is not None
    values = model.evaluate([value for _, value in resting], t, x, u)
    for (name, _), value in zip(resting, values, strict=True):
        inputs[system.inputs.index(name.name)] = value
    needed = np.isin(system.states, [*upstream(system)])
    return model.rates(t, x, namespace(x).array(inputs)) * needed.astype(float)


def upstream(system: System) -> set[str]:
    """The states on which the steady ones depend, with those."""
    found = {each.target.label for each in system.starts if each.resting is not None}
    rates = dict(zip(system.states, system.rate_names, strict=True))
    while more := {n for state in found for n in system.uses(rates[state]) if n in rates} - found:
        found |= more
    return found
