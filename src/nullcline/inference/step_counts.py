"""How many Runge-Kutta steps each segment needs."""

import numpy as np

from nullcline.backends.segments import Segments
from nullcline.backends.tableaus import ORDER
from nullcline.inference.estimate import EXACT, Estimate
from nullcline.shapes import Int, PerRow


def plan_steps(estimate: Estimate) -> Estimate:
    """With counts whose error, found by doubling them, is too small for the fit to absorb."""
    if estimate.solver.scheme == "trapezoid" or estimate.model.interval:
        return estimate
    counts = estimate.solver.counts
    for attempt in range(4):
        excess = _step_errors(estimate, counts)
        # Counts may fall only at first, so that the loop cannot swing back and forth.
        growth = np.clip(excess ** (1 / ORDER), 0.25 if attempt == 0 else 1, 4)
        wanted = np.where((excess > 1) | (excess < 0.01), np.ceil(counts * growth * 1.1), counts)
        planned = np.clip(wanted, 1, estimate.solver.most_steps).astype(int)
        planned = np.where(excess > 1, planned, np.minimum(planned, counts))
        if (planned == counts).all():
            break
        counts = planned
    return estimate.with_solver(counts=counts)


def _step_errors(estimate: Estimate, counts: Int[np.ndarray, " rows"]) -> PerRow:
    """Each segment's error as a multiple of what is allowed."""
    # Errors add up along a run, for as long as the nodes are held together.
    data, level = estimate.data, estimate.process.level
    share = 0.1 * max(min(level, 1.0), 1 / min(len(data) / len(data.runs), 300))
    if level <= EXACT:
        share *= 0.05
    allowed = share * estimate.state_noise * estimate.state_growth
    # A fast mode that has died out shows no error, however unstably it is stepped, until nudged.
    nudged = estimate.nodes + 10 * allowed * (-0.7) ** np.arange(len(estimate.scales))
    coarse, fine = (
        estimate.kernel.defects(Segments(data, each, estimate.solver.scheme), nudged)
        for each in (counts, 2 * counts)
    )
    errors = np.max(np.abs(coarse - fine) / allowed, axis=1)
    return np.where(np.isfinite(errors), errors, np.inf)
