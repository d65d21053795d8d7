"""The one Levenberg-Marquardt loop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from scipy.linalg import blas, lapack

from nullcline.shapes import Bool, Curvature, Unknowns
from nullcline.time_limit import out_of_time
from nullcline.workers import stop_if_cancelled

Point = TypeVar("Point")
# The damped step for a gradient.
Solve = Callable[[Unknowns], Unknowns]

# Any less is lost in rounding beside a unit diagonal; a hundred times that is a full step.
_LEAST_DAMPING, _UNDAMPED = 1e-15, 1e-13
# By then the damping has long been at its greatest, and the step is cut a thousandfold.
_TRIALS = 14


@dataclass(frozen=True)
class Quadratic(Generic[Point]):
    """A problem near a point: a step s costs about `reduced + 2 gradient·s + s·curvature·s`.

    A problem may eliminate some unknowns. `reduced` is the cost once they alone are solved for,
    and `move(step, share, solve)` goes that share of the way in the step and in them, returning
    the new point and its true cost. `solve` gives the damped step for any other gradient, with
    which a move may bend along a curved valley.
    """

    cost: float
    reduced: float
    gradient: Unknowns
    # A matrix; or with a `solver`, anything that multiplies that solver's steps.
    curvature: Any
    move: Callable[[np.ndarray, float, Solve], tuple[Point, float]]
    # How far a step may go down and up before it meets a bound.
    room: tuple[Unknowns, Unknowns]
    # What damping is proportional to, for each unknown.
    metric: Unknowns
    # From the curvature, the metric, the damping and the free unknowns. By default, Cholesky's.
    solver: Callable[[Any, Unknowns, float, np.ndarray], Solve] | None = None


class Problem(Protocol[Point]):
    """A cost to minimise."""

    def expand(self, point: Point) -> Quadratic[Point] | None:
        """The quadratic model there, or None where the cost or its derivatives are not finite."""


@dataclass(frozen=True)
class Descent(Generic[Point]):
    """Where a minimisation ended, and the damping with which to go on."""

    point: Point
    cost: float
    # How far the cost fell.
    gain: float
    converged: bool
    damping: float


def minimize(
    problem: Problem[Point],
    point: Point,
    *,
    iterations: int,
    tolerance: float,
    damping: float = 1e-3,
) -> Descent[Point]:
    """Descend until a full step's predicted gain is under `tolerance`, in units of the cost;
    with a tolerance of zero, for all the iterations."""
    cost, gain, converged = np.inf, 0.0, False
    metric: Unknowns | float = 0.0
    for _ in range(iterations):
        stop_if_cancelled()
        local = problem.expand(point)
        if local is None:
            return Descent(point, np.inf, np.inf, False, damping)
        # Remembering the metric keeps an unknown that loses its effect from running away.
        metric = np.maximum(metric * 0.5, local.metric)
        first = _step(local, metric, damping)
        converged = _gains_under(local, metric, damping, first[0], tolerance)
        found = _search(local, metric, damping, first, 1 if converged else _TRIALS)
        if found is None:
            # Rounding, or a kink, can hide a small gain.
            converged = _gains_under(local, metric, damping, first[0], 100 * tolerance)
            return Descent(point, local.cost, gain, converged, min(damping, 1e-3))
        point, cost, damping = found
        gain += local.cost - cost
        if converged or out_of_time():
            break
        # It may hold a large Jacobian.
        del local
    return Descent(point, cost, gain, converged, damping)


def predicted_gain(local: Quadratic[Point]) -> float:
    """How far a full step would lower the cost."""
    return _gain(local, _step(local, local.metric, _UNDAMPED)[0])


def step_of(local: Quadratic[Point], damping: float) -> Unknowns:
    """One damped step, for a cost that is too noisy to compare."""
    return _step(local, local.metric, damping)[0]


def _gains_under(
    local: Quadratic[Point], metric: Unknowns, damping: float, damped: Unknowns, tolerance: float
) -> bool:
    """Whether a full step is predicted to. It gains no less than the `damped` one."""
    if not (tolerance and _gain(local, damped) < tolerance):
        return False
    return _gain(local, _step(local, metric, min(damping, _UNDAMPED))[0]) < tolerance


def _search(
    local: Quadratic[Point],
    metric: Unknowns,
    damping: float,
    first: tuple[Unknowns, Solve],
    trials: int,
) -> tuple[Point, float, float] | None:
    """Damp until the cost falls. Returns the point, its cost, and the damping to try next."""
    for trial in range(trials):
        step, solve = _step(local, metric, damping) if trial else first
        # Damping cannot shorten the eliminated unknowns' step, so later trials also cut it.
        point, cost = local.move(step, 0.5 ** max(trial - 3, 0), solve)
        if cost < local.cost:
            ratio = (local.cost - cost) / max(_gain(local, step), 1e-300)
            # The nearer the gain is to the prediction, the less damping is needed.
            damping *= 0.2 if ratio > 0.75 else 0.7 if ratio > 0.3 else 1.5
            return point, cost, max(damping, _LEAST_DAMPING)
        damping = min(max(damping * 3 * 2**trial, 1e-12), 1e8)
    return None


def _gain(local: Quadratic[Point], step: Unknowns) -> float:
    return local.cost - local.reduced - float(step @ (2 * local.gradient + local.curvature @ step))


def _step(local: Quadratic[Point], metric: Unknowns, damping: float) -> tuple[Unknowns, Solve]:
    """The damped Newton step; an unknown that would cross a bound stops on it."""
    down, up = local.room
    pressed = ((down >= 0) & (local.gradient > 0)) | ((up <= 0) & (local.gradient < 0))
    free = (metric > 0) & ~pressed
    stopped, gradient = np.zeros(len(metric)), local.gradient
    while True:
        solve = (local.solver or _factor)(local.curvature, metric, damping, free)
        step = stopped + solve(gradient)
        crossing = (step < down) | (step > up)
        if not np.count_nonzero(crossing):
            return step, solve
        stopped = np.where(crossing, np.clip(step, down, up), stopped)
        free, gradient = free & ~crossing, local.gradient + local.curvature @ stopped


def _factor(
    curvature: Curvature, metric: Unknowns, damping: float, free: Bool[np.ndarray, " unknowns"]
) -> Solve:
    count = np.count_nonzero(free)
    if not count:
        return np.zeros_like
    unit = 1 / np.sqrt(metric[free])
    matrix = (curvature if count == len(free) else curvature[np.ix_(free, free)]) * unit
    matrix *= unit[:, None]
    matrix.flat[:: len(unit) + 1] += damping
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)
    if failed:
        return _factor(curvature, metric, max(damping * 100, _UNDAMPED), free)

    def solve(gradient: Unknowns) -> np.ndarray:
        step = np.zeros(len(metric))
        # LAPACK's own solver is made for many right-hand sides, and is slower for a long one.
        half = blas.dtrsv(factor, gradient[free] * unit, lower=True)
        step[free] = -unit * blas.dtrsv(factor, half, lower=True, trans=True)
        return step

    return solve
