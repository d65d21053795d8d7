"""Where typed equations come to rest, and the starts that they state.

The search is pseudo-transient continuation: implicit Euler steps, as long as their linearisation
holds. Long ones are Newton's steps, except that they keep whatever the equations conserve.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nullcline.backends.native.mapping import Evaluated, evaluate
from nullcline.backends.native.programs import Function, program_of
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
# A system that is still moving after so many steps oscillates, or grows for ever.
_MOST_STEPS = 60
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
    values, _, by_theta = _mapped(_plain_starts, model, at)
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
    def rates_at(x: PointStates) -> Evaluated:
        return _mapped(_resting_rates, model, at._replace(states=x), start.resting)

    x, identity = at.states.copy(), np.eye(len(model.states))
    found, length = rates_at(x), np.full(len(x), np.inf)
    moving, sizes = np.ones(len(x), dtype=bool), np.abs(x)
    for _ in range(_MOST_STEPS):
        lost = ~np.isfinite(found.values + found.by_varied.sum(axis=2)).all(axis=1)
        x[lost], moving[lost] = np.nan, False
        slopes, rates = (
            np.where(moving.reshape(-1, *[1] * (e.ndim - 1)), e, 0)
            for e in (found.by_varied, found.values)
        )
        longest, stable = _step_limits(slopes)
        length = np.minimum(length, np.minimum(longest, stable))
        inverse = np.linalg.inv(identity - length[:, None, None] * slopes)
        step = length[:, None] * (inverse @ rates[:, :, None])[:, :, 0]
        trial, sizes = rates_at(x + step), np.maximum(sizes, np.abs(x))
        unit = sizes + np.abs(step) + 1e-300
        # What a second Newton iteration of the implicit step would still change.
        left = (inverse @ (length[:, None] * trial.values - step)[:, :, None])[:, :, 0]
        change, error = (np.abs(each / unit).max(axis=1) for each in (step, left))
        accepted = moving & (error <= 0.3 * change + 1e-13)
        x[accepted] += step[accepted]
        for old, new in zip(found, trial, strict=True):
            old[accepted] = new[accepted]
        moving &= ~(accepted & (change < _SETTLED) & ((length == longest) | (change == 0)))
        length *= np.where(accepted, np.where(error < 0.03 * change, 100, 3), 0.03)
        if not moving.any():
            break
    x[moving] = np.nan
    slopes, by_theta = (np.nan_to_num(each) for each in found[1:])
    longest = _step_limits(slopes)[0][:, None, None]
    inverse, moved = np.linalg.pinv(identity - longest * slopes, 0), np.zeros(by_theta.shape)
    for _ in range(3):
        moved = inverse @ (moved + longest * by_theta)
    return Evaluated(x, inverse @ inverse @ inverse, moved)


def _step_limits(slopes: Jacobians) -> tuple[PerPoint, PerPoint]:
    """The longest useful step; and the longest that still leads away from an unstable state."""
    exponents = np.linalg.eigvals(slopes)
    speeds = np.abs(exponents)
    least = _NO_RATE * speeds.max(axis=1, keepdims=True)
    slowest = np.where(speeds > least, speeds, np.inf).min(axis=1)
    growth = np.where(exponents.real > least, exponents.real, 0).max(axis=1)
    return _LONGEST / np.where(np.isfinite(slowest), slowest, 1), 0.5 / np.maximum(growth, 1e-300)


def _mapped(compute: Callable[..., Array], model: Model, at: Points, *options: tuple) -> Evaluated:
    function = Function(compute, (at.states.shape[1:], (), at.inputs.shape[1:]), options)
    return evaluate(
        program_of(function, model, "all"), np.column_stack([at.states, at.times, at.inputs])
    )


def _plain_starts(model: Model, x: State, t: Scalar, u: Inputs) -> Array:
    return model.start_values(t, u)


def _resting_rates(model: Model, x: State, t: Scalar, u: Inputs, resting: tuple) -> State:
    """Under the stated inputs. A state that no steady one depends on, such as a total, is held."""
    system, inputs = model.ode_system, list(u)
    assert system is not None
    values = model.evaluate([value for _, value in resting], t, x, u)
    for (name, _), value in zip(resting, values, strict=True):
        inputs[system.inputs.index(name.name)] = value
    xp, needed = namespace(x), _upstream(system)
    return model.rates(t, x, xp.array(inputs)) * np.isin(system.states, [*needed]).astype(float)


def _upstream(system: System) -> set[str]:
    found = {each.target.label for each in system.starts if each.resting is not None}
    rates = dict(zip(system.states, system.rate_names, strict=True))
    while more := {n for state in found for n in system.uses(rates[state]) if n in rates} - found:
        found |= more
    return found
