"""Deterministic runs: along rows, at even times, or with tangent vectors."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from nullcline.backends.intervals import Intervals, unit_rates
from nullcline.backends.native.crossing import Control
from nullcline.backends.native.integration import Reached, Stretches, integrate
from nullcline.backends.native.programs import Derivatives, program_of
from nullcline.backends.points import Points
from nullcline.backends.sensitivities import with_sensitivities
from nullcline.backends.tableaus import ADAPTIVE
from nullcline.data.dataset import Data
from nullcline.errors import NullclineError
from nullcline.models.base import Model
from nullcline.shapes import (
    Orbits,
    PerState,
    StateMatrix,
    States,
)

# More would take many minutes.
MOST_STEPS = 10**8
# From one sample to the next. Analyses try many runs, of which some blow up.
_STEPS_A_SAMPLE = 5000


class Tangents(NamedTuple):
    """The end of a run, and a frame of tangent vectors that was made orthonormal at each step."""

    state: PerState
    frame: StateMatrix
    # The R of the last step's QR factorisation.
    triangle: StateMatrix
    # The logarithm of each direction's growth over all the steps.
    growth: PerState


def simulate(
    model: Model, data: Data, starts: States, scales: PerState, solver: str, step: float
) -> States:
    """`Kernel.simulate`."""
    given = ~np.isnan(starts).any(axis=1)
    restarts = given | data.first
    intervals = Intervals.between(model, data.times, data.input_ends, restarts, step)
    if intervals.steps.sum() > MOST_STEPS:
        raise NullclineError(
            f"This simulation takes more than {MOST_STEPS:,} steps. Ask for a shorter time, or a "
            "longer step."
        )
    rows = np.flatnonzero(restarts)
    counts = np.diff(rows, append=len(data)) - 1
    # The longest first, so that lanes side by side are about as long.
    order = np.argsort(-counts, kind="stable")
    order = order[(counts[order] > 0) & given[rows[order]]]
    stretches = Stretches(intervals.table, rows[order] + 1, counts[order])
    starts = np.where(given[:, None], starts, np.nan)
    states = _follow(model, stretches, starts, solver, Control(scales)).states
    return np.where(np.isfinite(states), states, np.nan)


def orbits(model: Model, at: Points, step: float, samples: int, limit: float) -> Orbits:
    """`Kernel.orbits`."""
    # A run may overshoot between samples, but a blow-up must not take all its steps.
    found = _sampled(model, at, step, samples, 2 * limit).states
    found = found.reshape(len(at.times), samples + 1, len(model.states))[:, 1:]
    inside = np.logical_and.accumulate(np.abs(found).max(axis=2) < limit, axis=1)
    return np.where(inside[:, :, None], found, np.nan)


def tangents(model: Model, at: Points, frame: StateMatrix, step: float, count: int) -> Tangents:
    """`Kernel.tangents`. The run comes first, and then all its steps' Jacobians side by side."""
    run, inputs = _sampled(model, at, step, count, np.inf).states, at.inputs.repeat(count, axis=0)
    intervals = Intervals.even(model, at.times + step * np.arange(count), step, inputs)
    control = Control(np.ones(len(frame)), _STEPS_A_SAMPLE)
    carried = with_sensitivities(model, intervals, run[:-1], "adaptive", control, "varied")
    triangle, diagonals = frame, np.ones((count, len(frame)))
    for index, jacobian in enumerate(carried.by_state):
        triangle, reflections, *_ = lapack.dgeqrf(jacobian @ frame)
        frame, diagonals[index] = lapack.dorgqr(triangle, reflections)[0], triangle.diagonal()
    return Tangents(run[-1], frame, np.triu(triangle), np.log(np.abs(diagonals)).sum(axis=0))


def _sampled(model: Model, at: Points, step: float, samples: int, limit: float) -> Reached:
    """For each point a row for itself, and then one after each step."""
    count, rows = len(at.times), samples + 1
    begins = (at.times[:, None] + step * np.arange(-1, samples)).ravel()
    table = Intervals.even(model, begins, step, at.inputs.repeat(rows, axis=0)).table
    stretches = Stretches(table, 1 + rows * np.arange(count), np.full(count, samples))
    control = Control(np.ones(at.states.shape[1]), _STEPS_A_SAMPLE, float(limit))
    return _follow(model, stretches, at.states.repeat(rows, axis=0), "adaptive", control)


def _follow(
    model: Model, stretches: Stretches, starts: States, solver: str, control: Control
) -> Reached:
    solver = "euler" if model.interval else solver
    derivatives: Derivatives = "varied" if solver in ("stiff", "symplectic") else "none"
    program = program_of(unit_rates(model, stretches.intervals), model, derivatives)
    return integrate(program, stretches, starts, solver, control if solver in ADAPTIVE else None)
