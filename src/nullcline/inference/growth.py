"""Whether each column's noise grows with its value.

If that is ignored, the scatter of the largest values is mistaken for extra terms or wild cells,
and the bands of the smallest are many times too wide.
"""

import numpy as np

from nullcline.inference.estimate import Estimate
from nullcline.inference.shooting import Condensed
from nullcline.shapes import Columns

# From constant noise to noise that is proportional to the value over three decades.
_GROWTHS = np.r_[0.0, 2.0 ** np.arange(11)]
# In deviance. Growth must be beyond doubt, since a wrong model mimics it: that is paid once, for
# all the columns. Each column's own growth, and each change of it, must also gain the margin.
_PENALTY, _MARGIN = 10.0, 2.0
GROWTH_PENALTY = _PENALTY + _MARGIN
# Residuals are not noise if they last over this many rows, or are under this share of the scale.
_PATTERNED, _TINY = 4.0, 1e-3


def with_best_growth(estimate: Estimate, local: Condensed) -> Estimate:
    """With the growth that the residuals of `local` make most likely, and the σ that suits it."""
    observation, data, rows = estimate.observation, estimate.data, local.correlation_time
    if rows > _PATTERNED or np.max(observation.relative * estimate.column_growth) < _TINY:
        return estimate.with_observation(
            growth=0 * observation.growth, sigma=estimate.sigma * estimate.typical_growth
        )
    # An exact zero, as before a dose, would ask for noise without limit as small.
    used = data.seen & (data.measured != 0)
    squares = np.where(used, _squares(estimate, local), 0) * estimate.column_growth**2
    # A wild cell among the large values would pass for growth, and then hide behind it.
    wild = -1 - len(squares) // 200
    used &= squares < np.partition(squares, wild, axis=0)[wild]
    squares = np.where(used, squares, 0)
    levels = np.where(used, estimate.columns(estimate.nodes) / observation.scales, 0) ** 2
    factors = 1 + _GROWTHS[:, None, None] ** 2 * levels
    counts = np.maximum(used.sum(axis=0), 1)
    variances = np.sum(squares / factors, axis=1) / counts + 1e-300
    deviances = (counts * np.log(variances) + np.log(factors).sum(axis=1)) / rows
    deviances[1:] += np.where(observation.may_grow, _MARGIN, np.inf)

    columns = np.arange(len(counts))
    now = np.searchsorted(_GROWTHS, observation.growth)
    # The least that will do, since the data say nothing of the noise below their smallest values.
    best = np.argmax(deviances < deviances.min(axis=0) + 1, axis=0)
    best = np.where(deviances[best, columns] < deviances[now, columns] - _MARGIN, best, now)
    # Growth that is in use keeps its place by the margin, or the choice could swing to and fro.
    needed = _PENALTY - _MARGIN if now.any() else _PENALTY
    if not np.sum(deviances[0] - deviances[best, columns]) > needed:
        best = 0 * best
    sigma = estimate.sigma * np.sqrt(variances[best, columns] / variances[now, columns])
    return estimate.with_observation(
        growth=_GROWTHS[best], sigma=np.maximum(sigma, observation.floor)
    )


def _squares(estimate: Estimate, local: Condensed) -> Columns:
    """Each cell's squared misfit, with the squared defect of any state that it measures."""
    misfits, defects = local.left
    squares = misfits[:, : len(estimate.sigma), 0] ** 2
    for column, state in enumerate(estimate.model.measured_states):
        if state is not None:
            squares[:, column] += defects[:, state, 0] ** 2
    return squares
