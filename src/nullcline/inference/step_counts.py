"""How many Runge-Kutta steps each segment needs."""

import numpy as np

from nullcline.backends.jax.segments import Segments
from nullcline.backends.jax.steps import ORDER
from nullcline.fitting.engine.estimate import EXACT, Estimate


def plan_steps(estimate: Estimate) -> Estimate:
    """Choose counts whose error, found by doubling them, is too small for the fit to absorb."""
    if estimate.scheme == "trapezoid" or estimate.model.interval:
        return estimate
    steps = estimate.steps
    for attempt in range(4):
        excess = step_errors(estimate.but(steps=steps))
        growth = np.clip(excess ** (1 / ORDER), 0.25 if attempt == 0 else 1, 4)
        wanted = np.where((excess > 1) | (excess < 0.01), np.ceil(steps * growth * 1.1), steps)
        planned = np.clip(wanted, 1, estimate.most_steps).astype(int)
        planned = np.where(excess > 1, planned, np.minimum(planned, steps))
        if (planned == steps).all():
            break
        steps = planned
    return estimate.but(steps=steps)


def step_errors(estimate: Estimate) -> np.ndarray:
    """Each segment's error as a multiple of what is allowed."""
    # Errors add up along a run, for as long as the nodes are held together.
    rows = len(estimate.data) / len(estimate.data.runs)
    share = 0.1 * max(min(estimate.looseness, 1.0), 1 / min(rows, 300))
    share *= 0.05 if estimate.looseness <= EXACT else 1
    allowed = share * estimate.state_noise * estimate.spread()
    # A fast mode that has died out shows no error, however unstably it is stepped. A nudge wakes
    # it.
    nudged = estimate.nodes + 10 * allowed * (-0.7) ** np.arange(len(estimate.scales))
    coarse, fine = (
        Segments(estimate.data, counts, estimate.scheme).defects(estimate.model, nudged)
        for counts in (estimate.steps, 2 * estimate.steps)
    )
    errors = np.max(np.abs(coarse - fine) / allowed, axis=1)
    return np.where(np.isfinite(errors), errors, np.inf)
