"""Matrix-free descent, while the noise and the priors are updated."""

import numpy as np

from nullcline.backends.jax.batches import Crossing
from nullcline.backends.segments import Segments
from nullcline.inference.estimate import LOOSE, Estimate
from nullcline.inference.matrix_free.objective import MatrixFree
from nullcline.inference.matrix_free.posterior import determined
from nullcline.inference.optimize.levenberg import minimize
from nullcline.progress import MISFIT, report_cost
from nullcline.shapes import Float, PerState, States
from nullcline.time_limit import out_of_time

# Levels of process noise. Under the least, the iterations of a step would multiply for little gain.
_LEVELS = np.geomspace(0.1, LOOSE, 8)
# No state's defects weigh more than the square of this, beside the median's. The curvature leaves
# out what one state's error does to another within a step.
_MOST_RATIO = 3.0
# A round that lowers the cost by less than this for each measurement changes no forecast.
_LEAST_GAIN = 0.1
# Nor may the process noise still be falling to under this share in a round.
_STEADY = 0.9
# On clean data a network can go on gaining this for ever.
_CREEPING = 0.4
# The first damping; and one which shows that the cheap curvature misleads.
_DAMPING, _STALLED = 1e-4, 1.0
# A round with the exact curvature counts as so many.
_EXACT_COST = 6
# The most steps in which the nodes alone are found.
_SMOOTHING_STEPS = 20
# Of the scale: noise at which a fit is as good as exact.
_ENOUGH = 1e-4
# The solver's error, as a share of the defect that is allowed; and the most steps in an interval.
_SOLVER_SHARE, _MOST_STEPS = 0.5, 32


def refine(estimate: Estimate, rounds: int, iterations: int = 2) -> Estimate:
    """Alternate a few steps with updates of both kinds of noise, and of the priors."""
    damping, estimate, exact = _DAMPING, with_steps(with_best_noise(estimate)), False
    estimate = _with_settled_nodes(estimate)
    while rounds > 0:
        if not exact and damping > _STALLED:
            damping, exact = _DAMPING, True
        problem, rounds = MatrixFree(estimate, exact), rounds - (_EXACT_COST if exact else 1)
        descent = minimize(problem, estimate, iterations=iterations, tolerance=0, damping=damping)
        if not np.isfinite(descent.cost):
            return estimate.but(converged=False)
        damping, estimate, before = descent.damping, descent.point, estimate.defect_deviation
        shares = determined(estimate, problem)
        precision = estimate.parameters.best_precision(estimate.model.theta, shares[estimate.free])
        estimate = with_best_noise(estimate, shares.sum()).with_parameters(precision=precision)
        misfit = float(np.mean(estimate.observation.relative))
        report_cost(MISFIT, misfit)
        gain = 0 if misfit < _ENOUGH else descent.gain / estimate.observations
        estimate = estimate.but(converged=gain < _CREEPING, history=(*estimate.history, misfit))
        is_steady = np.mean(estimate.defect_deviation / before) > _STEADY
        # An exact round costs too much to creep with.
        is_done = gain < _CREEPING if exact else gain < _LEAST_GAIN and damping <= _STALLED
        if (is_done and is_steady) or out_of_time():
            break
        estimate = with_steps(estimate)
    return estimate


def _with_settled_nodes(estimate: Estimate) -> Estimate:
    """Nodes on the measurements have large defects, which a first step would bend the field to."""
    problem = MatrixFree(estimate)
    problem.moves_theta = False
    return minimize(problem, estimate, iterations=2, tolerance=0, damping=_DAMPING).point


def smoothed(estimate: Estimate) -> States:
    """The most likely nodes of an estimate in which nothing else is free."""
    estimate, damping = with_steps(estimate), _DAMPING
    problem = MatrixFree(estimate, exact=estimate.solver.counts.max() > 1)
    for _ in range(_SMOOTHING_STEPS):
        descent = minimize(problem, estimate, iterations=1, tolerance=0, damping=damping)
        estimate, damping = descent.point, descent.damping
        if not _LEAST_GAIN * estimate.observations < descent.gain < np.inf:
            break
    return estimate.nodes


def with_steps(estimate: Estimate) -> Estimate:
    """With steps of one length, whose error is small beside the defects."""
    data, model, counts = estimate.data, estimate.model, estimate.solver.counts
    if model.interval:
        return estimate

    def ends(counts: np.ndarray) -> States:
        return Crossing.of(model, Segments(data, counts, "explicit"), estimate.nodes).ends

    errors = (ends(counts) - ends(2 * counts)) / (_SOLVER_SHARE * estimate.defect_deviation)
    excess = np.nan_to_num(np.sqrt(np.mean(errors**2)), nan=np.inf)
    if excess <= 1:
        return estimate
    # RK4's error falls as the fourth power of the step.
    length = np.max(data.intervals / counts) / min(excess**0.25, 4)
    counts = np.clip(np.ceil(data.intervals / length), 1, _MOST_STEPS).astype(int)
    return estimate.with_solver(counts=counts)


def with_best_noise(estimate: Estimate, parameters: float = 0.0) -> Estimate:
    """Each column's noise and process noise by maximum likelihood, given so many parameters.

    With the flow's increments taken as known, what is left of a column is a random walk that is
    measured with noise, and a scalar Kalman filter gives its likelihood.
    """
    problem, observation = (
        MatrixFree(estimate.with_process(level=1.0, shares=1.0)),
        estimate.observation,
    )
    misfits, slopes = problem.shooting.misfits(estimate.nodes)
    slopes = slopes * estimate.state_noise
    walk = np.cumsum(np.nan_to_num(problem.defects(estimate)), axis=0) / estimate.state_noise
    walk -= np.divide(misfits, slopes, out=np.zeros_like(slopes), where=slopes != 0)
    strays = np.where(estimate.data.first[:, None], np.inf, problem.shooting.deviations**2)
    squares, volume, count = _filtered(walk, slopes**2, strays)
    sizes = np.maximum(squares / np.maximum(count, 1), 1e-300)
    best = np.argmin(count * np.log(sizes) + volume, axis=0)
    sizes = sizes[best, np.arange(len(best))] / max(1 - parameters / estimate.observations, 0.1)
    sigma = np.where(count > 1, estimate.sigma * np.sqrt(sizes), estimate.sigma)
    relative = np.maximum(sigma, observation.floor) / observation.scales
    straying = relative * _LEVELS[best]
    relative = np.maximum(relative, np.median(relative) / observation.most_ratio)
    sigma = relative * observation.scales
    if observation.pooled:
        sigma = np.full(len(sigma), np.sqrt(np.mean(sigma**2)))
    levels = np.maximum(straying, np.median(straying) / _MOST_RATIO) * observation.scales / sigma
    estimate = estimate.with_observation(sigma=sigma)
    return estimate.with_process(level=levels.max(), shares=levels / levels.max())


def _filtered(
    walk: States, precisions: States, strays: States
) -> tuple[Float[np.ndarray, "levels states"], Float[np.ndarray, "levels states"], PerState]:
    """At each level: the standardised innovations' squares, and the logarithms of their variances.
    And how many there are, since the first measurement of a run only sets its state."""
    levels, diffuse = _LEVELS[:, None] ** 2, 1e12
    mean, variance = np.zeros((2, len(levels), walk.shape[1]))
    squares, volume, count = np.zeros_like(mean), np.zeros_like(mean), np.zeros(walk.shape[1])
    for value, precision, stray in zip(walk, precisions, strays, strict=True):
        variance = np.minimum(variance + levels * stray, diffuse)
        counted, ratio = (precision > 0) & (variance[0] < diffuse), 1 + variance * precision
        innovation, weight = value - mean, precision / ratio
        squares += counted * weight * innovation**2
        volume += counted * np.log(ratio)
        count += counted
        mean += variance * weight * innovation
        variance /= ratio
    return squares, volume, count
