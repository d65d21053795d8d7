"""Where typed equations come to rest, and the starts that they state.

The search is pseudo-transient continuation: implicit Euler steps, as long as their linearisation
holds. Long ones are Newton's steps, except that they keep whatever the equations conserve.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nullcline.backends.native.mapping import Evaluated, evaluate
from nullcline.backends.native.programs import Function, Program, program_of
from nullcline.backends.points import Points
from nullcline.language.system import System
from nullcline.language.tree import Start
from nullcline.models.arrays import namespace
from nullcline.models.base import Model
from nullcline.shapes import Array, Float, Inputs, Jacobians, PerPoint, PointStates, Scalar, State

# In time constants of the slowest mode: each such step gains four digits. A far longer one would
# let rounding change what is conserved.
_LONGEST = 1e4
# Of the fastest rate: a slower one is rounding.
_NO_RATE = 1e-12
# For so many steps, growth is followed away from an unstable state, and may double in each. After
# that, such a state will do. A system that is still moving after the most has no state of rest.
_GROWING, _MOST_STEPS = 10, 40
# Of the states' sizes: a full step this small leaves an error near rounding.
_SETTLED = 1e-7


class StartStates(NamedTuple):
    """NaN where there is no state of rest. The first Jacobian is in the states that were given."""

    states: PointStates
    by_state: Jacobians
    by_theta: Float[np.ndarray, "points states theta"]


def start_states(model: Model, at: Points) -> StartStates:
    """`Kernel.start_states`."""
    size, stated = len(model.states), [state for state, _ in model.stated_starts]
    values, _, by_theta = _evaluated(_program(_plain_starts, model, at), at, at.states)
    states, steady = at.states.copy(), list(model.steady_starts)
    plain = [index for index in range(len(stated)) if index not in steady]
    states[:, np.take(stated, plain)] = values[:, plain]
    # The stated entries solve x = values(x), of which the second array is the Jacobian.
    slopes = np.zeros((len(states), size, size + len(model.theta)))
    slopes[:, np.arange(size), np.arange(size)] = 1
    slopes[:, stated] = np.concatenate([np.zeros((*values.shape, size)), by_theta], axis=2)
    own = np.take(stated, steady).astype(int)
    for _ in range(_MOST_STEPS if steady else 0):
        rest = steady_values(model, at._replace(states=states))
        inverse = np.linalg.pinv(np.eye(len(own)) - np.nan_to_num(rest.by_varied[:, :, own]), 1e-6)
        step = (inverse @ (rest.values - states[:, own])[:, :, None])[:, :, 0]
        states[:, own] += step
        # Where nothing is conserved, the rest does not depend on where it was sought from.
        if not np.any(
            np.abs(rest.by_varied).max() * np.abs(step) > _SETTLED * np.abs(states[:, own])
        ):
            slopes[:, own] = 0
            moved = rest.by_varied @ slopes
            moved[:, :, size:] += rest.by_theta
            slopes[:, own] = inverse @ moved
            break
    return StartStates(states, *np.split(slopes, [size], axis=2))


def steady_values(model: Model, at: Points) -> Evaluated:
    """For each steady start: its state's value once the system has come to rest from each point."""
    system = model.ode_system
    assert system is not None
    starts = [system.starts[index] for index in model.steady_starts]
    rests = {
        each.resting: _rest(model, at, each) for each in {s.resting: s for s in starts}.values()
    }
    places = [(rests[each.resting], system.states.index(each.target.label)) for each in starts]
    return Evaluated(
        *(np.stack([own[part][:, at] for own, at in places], axis=1) for part in range(3))
    )


def _rest(model: Model, at: Points, start: Start) -> Evaluated:
    program = _program(_resting_rates, model, at, start.resting)
    x, sizes, rates_at = at.states.copy(), np.abs(at.states), partial(_evaluated, program, at)
    found, length, moving = rates_at(x), np.full(len(x), np.inf), np.ones(len(x), dtype=bool)
    for count in range(_MOST_STEPS):
        lost = ~np.isfinite(found.values + found.by_varied.sum(axis=2)).all(axis=1)
        x[lost], moving[lost], found.values[lost], found.by_varied[lost] = np.nan, False, 0, 0
        longest, stable = _step_limits(found.by_varied)
        length = np.minimum(length, np.minimum(longest, stable) if count < _GROWING else longest)
        inverse = _implicit_step(found.by_varied, length)
        step = length[:, None] * np.einsum("pij,pj->pi", inverse, found.values)
        trial, sizes = rates_at(x + step), np.maximum(sizes, np.abs(x))
        # What a second Newton iteration of the implicit step would still change.
        left = np.einsum("pij,pj->pi", inverse, length[:, None] * trial.values - step)
        change, error = np.abs(np.array([step, left]) / (sizes + np.abs(step) + 1e-300)).max(axis=2)
        accepted = moving & (error <= 0.3 * change + 1e-13)
        for old, new in zip((x, *found), (x + step, *trial), strict=True):
            old[accepted] = new[accepted]
        moving &= ~(accepted & (change < _SETTLED) & ((length == longest) | (change == 0)))
        length *= np.where(accepted, np.where(error < 0.03 * change, 1000, 5), 0.01)
        if not moving.any():
            break
    x[moving] = np.nan
    longest, moved = _step_limits(found.by_varied)[0], np.zeros(found.by_theta.shape)
    inverse = _implicit_step(found.by_varied, longest)
    for _ in range(3):
        moved = inverse @ (moved + longest[:, None, None] * found.by_theta)
    return Evaluated(x, inverse @ inverse @ inverse, moved)


def _implicit_step(slopes: Jacobians, length: PerPoint) -> Jacobians:
    """The derivative of a step's end in its beginning."""
    matrix = np.eye(slopes.shape[1]) - length[:, None, None] * slopes
    return np.linalg.inv(np.where(np.linalg.slogdet(matrix)[0][:, None, None], matrix, np.nan))


def _step_limits(slopes: Jacobians) -> tuple[PerPoint, PerPoint]:
    """The longest useful step; and the longest that still leads away from an unstable state."""
    exponents = np.linalg.eigvals(slopes)
    speeds = np.abs(exponents)
    least = _NO_RATE * speeds.max(axis=1, keepdims=True)
    slowest = np.where(speeds > least, speeds, np.inf).min(axis=1)
    growth = np.where(exponents.real > least, exponents.real, 0).max(axis=1)
    return _LONGEST / np.where(np.isfinite(slowest), slowest, 1), 0.5 / np.maximum(growth, 1e-300)


def _program(compute: Callable[..., Array], model: Model, at: Points, *options: Any) -> Program:
    function = Function(compute, (at.states.shape[1:], (), at.inputs.shape[1:]), options)
    return program_of(function, model, "all")


def _evaluated(program: Program, at: Points, states: PointStates) -> Evaluated:
    return evaluate(program, np.column_stack([states, at.times, at.inputs]))


def _plain_starts(model: Model, x: State, t: Scalar, u: Inputs) -> Array:
    return model.start_values(t, u)


def _resting_rates(model: Model, x: State, t: Scalar, u: Inputs, resting: tuple) -> State:
    """Under the stated inputs. A state that no steady one depends on, such as a total, is held."""
    system, inputs = model.ode_system, list(u)
    assert system is not None
    values = model.evaluate([value for _, value in resting], t, x, u)
    for (name, _), value in zip(resting, values, strict=True):
        inputs[system.inputs.index(name.name)] = value
    xp, needed = namespace(x), upstream(system)
    return model.rates(t, x, xp.array(inputs)) * np.isin(system.states, [*needed]).astype(float)


def upstream(system: System) -> set[str]:
    """The states that have a steady start, and those on which their rates depend."""
    found = {each.target.label for each in system.starts if each.resting is not None}
    rates = dict(zip(system.states, system.rate_names, strict=True))
    while more := {n for state in found for n in system.uses(rates[state]) if n in rates} - found:
        found |= more
    return found
