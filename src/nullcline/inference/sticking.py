"""When a model whose state may stick is fitted by single shooting."""

import numpy as np

from nullcline.inference.estimate import Estimate

# The share by which the parameters are nudged; far above the solver's error.
_NUDGE = 1e-5
# A free run that multiplies that more, in its states' scales, is chaotic or unstable. An
# oscillation takes some hundreds of periods to do so.
_MOST_GROWTH = 2e3


def runs_better_freely(estimate: Estimate) -> bool:
    """Whether a state may stick, and a free run depends tamely on the parameters.

    Each node at a switch puts a kink in the cost of multiple shooting, and among so many nearly
    every step fails. A free run has one only where a whole spell of sticking comes or goes.
    """
    model = estimate.model
    if not (model.is_hybrid and estimate.system.sliding_levels):
        return False
    theta = model.theta * (1 + _NUDGE * np.cos(np.arange(len(model.theta))))
    change = estimate.with_theta(theta).simulate() - estimate.simulate()
    return bool(np.all(np.sqrt(np.mean(change**2, axis=0)) < _NUDGE * _MOST_GROWTH * estimate.scales))
