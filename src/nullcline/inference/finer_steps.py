"""A last descent in finer steps, for fits whose own steps limit their accuracy."""

import numpy as np

from nullcline.inference.estimate import MOST_STEPS, Estimate
from nullcline.inference.shooting import descend

# More steps in all would slow a fit noticeably.
_MOST_FINE_STEPS = 50_000
# A fifth-order step that is this much shorter errs a thousand times less.
_FINER_IF_EXACT = 4


def in_finer_steps(estimate: Estimate, factor: int) -> Estimate:
    """The optimum with that many times the steps; the same estimate, if that is too costly."""
    counts = estimate.solver.counts
    if factor * counts.sum() > _MOST_FINE_STEPS:
        return estimate
    finer = estimate.with_solver(counts=np.minimum(factor * counts, MOST_STEPS))
    found, cost = descend(finer, iterations=10, tolerance=1e-6)
    return found.but(converged=estimate.converged) if np.isfinite(cost) else estimate


def is_exact(estimate: Estimate) -> bool:
    """Whether it leaves no noise above the floor, as on a simulated table."""
    return bool(np.allclose(estimate.sigma, estimate.observation.floor, rtol=0.01, atol=0))


def finer_if_exact(estimate: Estimate) -> Estimate:
    """Steps are planned for the noise floor. Data that are more precise give more digits, each of
    which lengthens a forecast of chaos by two Lyapunov times."""
    return in_finer_steps(estimate, _FINER_IF_EXACT) if is_exact(estimate) else estimate
