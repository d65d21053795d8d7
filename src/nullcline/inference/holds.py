"""Whether inputs are held between rows, or move from one to the next."""

import numpy as np

from nullcline.data.dataset import Data
from nullcline.inference.correlation import correlation_times
from nullcline.inference.estimate import Estimate
from nullcline.inference.objective import Posterior
from nullcline.inference.optimize.levenberg import minimize
from nullcline.inference.shooting import Condensed

# In deviance. With less, the two holds give nearly the same parameters.
_CLEAR_GAIN = 4.0
# In rows: the correlation time of a misfit that is left, from which the other hold must halve it.
_LASTING = 3.0
# Of a large fit's cost.
_CLEAR_SHARE = 0.01


def fits_better(estimate: Estimate, other: Data) -> bool:
    """Whether the same rows with another hold clearly do, after one Gauss-Newton step on each."""
    now, then = Condensed.at(estimate), Condensed.at(estimate.but(data=other))
    if not (now.finite and then.finite):
        return False
    (cost, _), (other_cost, rows) = _after_a_step(now), _after_a_step(then)
    floor = now.observations * now.least_variance
    ratio = max(cost, floor) / max(other_cost, floor)
    # Half a row's delay would ease a lasting misfit that has another cause, such as a dead time.
    gain = now.observations * np.log(ratio) / rows
    return bool(ratio > 2 or (rows < _LASTING and gain > _CLEAR_GAIN))


def large_fits_better(estimate: Estimate, other: Data) -> bool:
    """The same by matrix-free steps, which do not reach the optimum and so need a wider margin."""
    from nullcline.inference.matrix_free.objective import MatrixFree

    now, then = (
        minimize(MatrixFree(each), each, iterations=3, tolerance=0).cost
        for each in (estimate, estimate.but(data=other))
    )
    return then < now - _CLEAR_SHARE * now


def _after_a_step(local: Condensed) -> tuple[float, float]:
    """The sum of the squared misfits and defects, and the correlation time of the misfits."""
    posterior, columns = Posterior(local), len(local.point.sigma)
    step = np.r_[1.0, -posterior.factor @ posterior.whitened_gradient]
    misfits, defects = local.misfits[:, :columns] @ step, local.defects @ step
    rows = correlation_times(misfits, local.point.data).mean()
    return float(np.sum(misfits**2) + np.sum(defects**2)), float(rows)
