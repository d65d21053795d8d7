"""The one Levenberg-Marquardt loop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np
from scipy.linalg import lapack

from nullcline.workers import stop_if_cancelled

Point = TypeVar("Point")
Answer = Callable[[np.ndarray], np.ndarray]

_LEAST_DAMPING = 1e-15
_TRIALS = 14


@dataclass(frozen=True)
class Quadratic(Generic[Point]):
    """A problem near a point: a step s costs about `reduced + 2 gradient·s + s·curvature·s`.

    A problem may eliminate some unknowns. `reduced` is the cost once they alone are solved for,
    and `move(step, share, answer)` goes that share of the way in the step and in them, returning
    the new point and its true cost. `answer` gives the damped step for any other gradient, with
    which a move may bend along a curved valley.
    """

    cost: float
    reduced: float
    gradient: np.ndarray
    curvature: np.ndarray
    move: Callable[[np.ndarray, float, Answer], tuple[Point, float]]
    # How far a step may go down and up before it meets a bound.
    room: tuple[np.ndarray, np.ndarray]
    # What damping is proportional to, for each unknown.
    metric: np.ndarray


class Problem(Protocol[Point]):
    def expand(self, point: Point) -> Quadratic[Point] | None:
        """The local picture, or None where the cost or its derivatives are not finite."""


@dataclass(frozen=True)
class Descent(Generic[Point]):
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
    """Descend until a full step promises less than `tolerance`, in units of the cost; with
    none, for all the iterations."""
    cost, gain, settled = np.inf, 0.0, False
    metric: np.ndarray | float = 0.0
    for _ in range(iterations):
        stop_if_cancelled()
        local = problem.expand(point)
        if local is None:
            return Descent(point, np.inf, np.inf, False, damping)
        # Remembering the metric keeps an unknown that loses its effect from running away.
        metric = np.maximum(metric * 0.5, local.metric)
        hope = np.inf
        if tolerance:
            hope = _promise(local, _step(local, metric, min(damping, 1e-13))[0])
        settled = hope < tolerance
        found = _search(local, metric, damping, 1 if settled else _TRIALS)
        if found is None:
            # Rounding, or a kink, can hide a small gain.
            return Descent(point, local.cost, gain, hope < 100 * tolerance, min(damping, 1e-3))
        point, cost, damping = found
        gain += local.cost - cost
        if settled:
            break
    return Descent(point, cost, gain, settled, damping)


def promise(local: Quadratic[Point]) -> float:
    """How far a full step would lower the cost."""
    return _promise(local, _step(local, local.metric, 1e-13)[0])


def _search(
    local: Quadratic[Point], metric: np.ndarray, damping: float, trials: int
) -> tuple[Point, float, float] | None:
    """Damp until the cost falls. Returns the point, its cost, and the damping to try next."""
    for trial in range(trials):
        step, answer = _step(local, metric, damping)
        # Damping cannot shorten the eliminated unknowns' step, so later trials also cut it.
        point, cost = local.move(step, 0.5 ** max(trial - 3, 0), answer)
        if cost < local.cost:
            kept = (local.cost - cost) / max(_promise(local, step), 1e-300)
            damping *= 0.2 if kept > 0.75 else 0.7 if kept > 0.3 else 1.5
            return point, cost, max(damping, _LEAST_DAMPING)
        damping = min(max(damping * 3 * 2**trial, 1e-12), 1e8)
    return None


def _promise(local: Quadratic[Point], step: np.ndarray) -> float:
    return local.cost - local.reduced - float(step @ (2 * local.gradient + local.curvature @ step))


def _step(local: Quadratic[Point], metric: np.ndarray, damping: float) -> tuple[np.ndarray, Answer]:
    """The damped Newton step; an unknown that would cross a bound stops on it."""
    down, up = local.room
    pressed = ((down >= 0) & (local.gradient > 0)) | ((up <= 0) & (local.gradient < 0))
    free = (metric > 0) & ~pressed
    stopped = np.zeros(len(metric))
    while True:
        answer = _factor(local.curvature, metric, damping, free)
        step = stopped + answer(local.gradient + local.curvature @ stopped)
        crossing = (step < down) | (step > up)
        if not crossing.any():
            return step, answer
        stopped = np.where(crossing, np.clip(step, down, up), stopped)
        free = free & ~crossing


def _factor(curvature: np.ndarray, metric: np.ndarray, damping: float, free: np.ndarray) -> Answer:
    if not free.any():
        return np.zeros_like
    unit = 1 / np.sqrt(metric[free])
    matrix = (curvature if free.all() else curvature[np.ix_(free, free)]) * unit
    matrix *= unit[:, None]
    matrix.flat[:: len(unit) + 1] += damping
    factor, failed = lapack.dpotrf(matrix.T, overwrite_a=True, clean=False)
    if failed:
        return _factor(curvature, metric, max(damping * 100, 1e-13), free)

    def answer(gradient: np.ndarray) -> np.ndarray:
        step = np.zeros(len(metric))
        step[free] = -unit * lapack.dpotrs(factor, gradient[free] * unit)[0]
        return step

    return answer
