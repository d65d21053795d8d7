"""Intervals by profile likelihood, which follow a cost that is not a parabola."""

from functools import partial
from typing import Any

import numpy as np

from nullcline.fitting.engine.estimate import Estimate
from nullcline.fitting.engine.posterior import Posterior
from nullcline.fitting.engine.tuning import settle
from nullcline.fitting.progress import Progress
from nullcline.fitting.typed.stages import deviance
from nullcline.result import Interval, Uncertainty
from nullcline.workers import later

_STEPS = 24
# In half-widths by curvature: a profile still flat this far out has no end.
_FARTHEST = 1e3


def profile_intervals(
    posterior: Posterior, trust: Uncertainty, lost: set[str], progress: Progress
) -> tuple[Interval, ...]:
    estimate = posterior.linear.point
    names, count = estimate.model.parameter_names, estimate.data.seen.sum()
    ends: dict[str, list[Any]] = {}
    for index, name in enumerate(names):
        naive, widened = np.linalg.norm(posterior.root[index]), np.linalg.norm(trust.root[index])
        # The rise that gives Student's interval on a parabola, as widened for correlation.
        rise = count * np.log1p((trust.quantile * widened / naive) ** 2 / posterior.freedom)
        ends[name] = [
            partial(float, bounds[index])
            if name in lost
            else later(_end, estimate, index, sign * trust.quantile * widened, rise)
            for sign, bounds in zip((-1, 1), estimate.model.bounds, strict=True)
        ]
    intervals = []
    for index, (name, (low, high)) in enumerate(ends.items()):
        progress(f"Profiling {name}", 0.8 + 0.2 * index / len(names))
        intervals.append(Interval(name, float(estimate.model.theta[index]), low(), high()))
    return tuple(intervals)


def _end(estimate: Estimate, index: int, width: float, rise: float) -> float:
    """Walk out in multiples of `width` until the deviance has risen enough, then close in."""
    centre, least = estimate.model.theta[index], deviance(estimate)
    bound = estimate.model.bounds[int(width > 0)][index]
    limit = (bound - centre) / width
    inner = estimate.but(free=estimate.free & (np.arange(len(estimate.free)) != index))
    # Multiples of the width, each with the root of its share of the rise: near a straight line.
    inside, outside = (0.0, 0.0), (np.inf, np.inf)
    reach = min(0.5, limit)
    for _ in range(_STEPS):
        moved = _refit(inner, index, centre + reach * width)
        height = np.sqrt(max(deviance(moved) - least, 0) / rise)
        if abs(height - 1) < 2e-3:
            break
        if height > 1:
            outside = (reach, height)
        elif reach >= min(limit, _FARTHEST):
            return float(bound)
        else:
            inner, inside = moved, (reach, height)
        if np.isinf(outside[0]):
            reach = min(reach / max(height, 0.4), limit)
        else:
            share = (
                np.clip((1 - inside[1]) / (outside[1] - inside[1]), 0.05, 0.95)
                if np.isfinite(outside[1])
                else 0.5
            )
            reach = inside[0] + share * (outside[0] - inside[0])
    return float(centre + reach * width)


def _refit(estimate: Estimate, index: int, value: float) -> Estimate:
    theta = estimate.model.theta.copy()
    theta[index] = value
    # Moving a parameter opens every defect, so they are closed gently first.
    eased = settle(estimate.with_theta(theta).but(looseness=0.03), rounds=1, iterations=20)
    return settle(
        eased.but(looseness=estimate.looseness),
        rounds=6,
        iterations=20,
        tolerance=1e-4,
        steady=5e-3,
    )
