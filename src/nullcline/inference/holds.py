"""Whether inputs are held between rows, or move from one to the next."""

import numpy as np

from nullcline.data.dataset import Data
from nullcline.inference.estimate import Estimate
from nullcline.inference.optimize.levenberg import predicted_gain
from nullcline.inference.shooting import Condensed

# In deviance. With less, the two holds give nearly the same parameters.
_CLEAR_GAIN = 4.0
# In rows: the correlation time of a misfit that the other hold must halve.
_LASTING = 3.0


def fits_better(estimate: Estimate, other: Data) -> bool:
    """Whether the same rows with another hold clearly do, after one Gauss-Newton step on each."""
    now, then = Condensed.at(estimate), Condensed.at(estimate.but(data=other))
    if not (now.finite and then.finite):
        return False
    floor = now.observations * now.least_variance
    costs = [max(each.cost - predicted_gain(each.quadratic()), floor) for each in (now, then)]
    if costs[1] < costs[0] / 2:
        return True
    # Half a row's delay would ease a lasting misfit that has another cause, such as a dead time.
    rows = now.correlation_time
    gain = now.observations * np.log(costs[0] / costs[1])
    return bool(rows < _LASTING and gain / rows > _CLEAR_GAIN)
