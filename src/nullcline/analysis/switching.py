"""Runs of equations whose rates switch. The solver stops at each switch, where tangents jump."""

from dataclasses import replace

import numpy as np

from nullcline.analysis.scaled import Scaled
from nullcline.backends.flows import STEPS_A_SAMPLE, Tangents, carried
from nullcline.backends.hybrid import Accuracy, Runs
from nullcline.backends.kernel import Kernel
from nullcline.backends.native.crossing import Control
from nullcline.backends.points import Points
from nullcline.data.column_roles import Roles
from nullcline.data.dataset import Data
from nullcline.errors import NullclineError
from nullcline.shapes import Orbits, StateMatrix

# In each sample, where derivatives are wanted: they move even while the state is at rest.
_LEAST_STEPS = 8


def orbits(system: Scaled, at: Points, step: float, samples: int, limit: float) -> Orbits:
    """As `Kernel.orbits`, for a positive step."""
    found = np.empty((len(at.times), samples, len(system.states)))
    for value in np.unique(at.inputs):
        rows = np.flatnonzero(at.inputs[:, 0] == value)
        states = _runs(system, at.take(rows), step, samples, limit).states
        found[rows] = states.reshape(len(rows), samples + 1, -1)[:, 1:]
    found = (found - system.middle) / system.half
    inside = np.logical_and.accumulate(np.abs(found).max(axis=2) < limit, axis=1)
    return np.where(inside[:, :, None], found, np.nan)


def tangents(system: Scaled, at: Points, frame: StateMatrix, step: float, count: int) -> Tangents:
    """As `Kernel.tangents`, for a positive step."""
    run = np.vstack([at.states, orbits(system, at, step, count - 1, np.inf)[0]])
    every = Points(at.times + step * np.arange(count), run, at.inputs.repeat(count, axis=0))
    found = _runs(system, every, step, 1, np.inf, derivatives=True)
    jacobians = found.by_start[1::2] * system.half / system.half[:, None]
    return carried((found.states[-1] - system.middle) / system.half, jacobians, frame)


def _runs(
    system: Scaled, at: Points, step: float, samples: int, limit: float, derivatives: bool = False
) -> Runs:
    """Of points with one value of what is varied, in the user's units."""
    (count, size), value, inner = at.states.shape, at.inputs[0, 0], system.inner
    assert inner.ode_system is not None
    theta = system.theta + value * system.by_theta
    model = inner.replace(theta=theta, system=replace(inner.ode_system, events=(), dose_columns=()))
    times = (at.times[:, None] + step * np.arange(samples + 1)).ravel()
    inputs = np.tile(system.held + value * system.by_input, (len(times), 1))
    run, roles = np.arange(count).repeat(samples + 1), Roles("t", "run", (), model.inputs)
    data = Data(roles, times, run, inputs[:, :0], inputs, np.arange(len(times)))
    starts = np.full((len(times), size), np.nan)
    starts[:: samples + 1] = system.middle + system.half * at.states
    reach = float(np.max(np.abs(system.middle) + 2 * limit * system.half))
    steps = np.full(len(times), _LEAST_STEPS if derivatives else 1)
    accuracy = Accuracy("adaptive", Control(system.half, STEPS_A_SAMPLE, reach), steps)
    found = Kernel(model).runs(data, starts, accuracy, derivatives)
    if np.isfinite(found.endless).any():
        raise NullclineError(
            "The rates switch without end on some runs, as where a relay chatters ever faster, so "
            "those runs cannot be followed. Smooth a switch, as in tanh(v/0.01) for sign(v)."
        )
    return found
