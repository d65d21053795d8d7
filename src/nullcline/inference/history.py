"""Whether the runs of a model with delayed states begin from a constant history, or in mid-course.

In mid-course, the nodes within the first delay are the history. Their defects are as loose as the
steps of a random walk, and the rest follows from them.
"""

import numpy as np

from nullcline.inference.estimate import Estimate
from nullcline.inference.objective import PLAUSIBLE, Posterior
from nullcline.inference.shooting import Condensed, predicted_cost


def with_other_history(estimate: Estimate) -> Estimate | None:
    """With a constant history in place of a fitted one, or the reverse; None if one step shows that
    to be far worse."""
    if not estimate.model.delayed_states:
        return None
    other = estimate.with_history(fitted=not estimate.initial.history)
    return other if predicted_cost(other) < predicted_cost(estimate) + 3 * PLAUSIBLE else None


def is_biased(constant: Estimate, fitted: Estimate) -> bool:
    """Whether a constant history moves a parameter out of its interval under a fitted one."""
    count = len(fitted.parameters.names)
    posterior = Posterior(Condensed.at(fitted))
    widths = posterior.quantile * np.linalg.norm(posterior.covariance_factor[:count], axis=1)
    shifts = np.abs(constant.model.theta - fitted.model.theta)[:count]
    return bool(np.any(shifts > widths))
