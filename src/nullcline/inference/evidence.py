"""What a shooting fit says of its hyperparameters: the marginal likelihood, and the noise."""

from functools import lru_cache

import numpy as np

from nullcline.inference.censoring import censored_squares
from nullcline.inference.estimate import EXACT, Estimate
from nullcline.inference.objective import Posterior
from nullcline.inference.shooting import Condensed
from nullcline.shapes import Float, Int, PerColumn

# Random residuals for the trace estimate: about this many rows of them, and at most so many sets.
_PROBE_ROWS, _MOST_PROBES = 3000, 24
# Degrees of freedom that a column is always left, so that its σ stays finite.
_LEAST_FREEDOM = 0.3


def marginal_deviance(posterior: Posterior[Condensed], with_parameters: bool = False) -> float:
    """−2 log likelihood with the nodes, and perhaps the parameters, integrated out.

    The overall size of the noise takes its best value above the floor, unless any of it is stated.
    """
    local, point = posterior.local, posterior.local.point
    cost, count, volume = local.reduced_cost, local.observations, local.chain.log_determinant
    if with_parameters:
        volume += posterior.log_determinant
    size = 1.0 if point.stated_columns else max(cost / count, local.least_variance)
    # The determinant holds each run's start in units of the noise; its prior is its scale.
    volume += 2 * len(point.data.runs) * np.log(point.scales / point.state_noise).sum()
    plain = point.data.seen & ~point.is_stated
    volume += 2 * np.log((local.problem.sigma / point.observation.scales)[plain]).sum()
    return float(cost / size + count * np.log(size) + volume)


def best_sigma(posterior: Posterior[Condensed]) -> PerColumn:
    """Each column's noise, from its residuals and its share of their degrees of freedom."""
    local, point = posterior.local, posterior.local.point
    observation, seen = point.observation, _seen(point)
    squares = squares_by_column(point, *local.left)
    if point.data.censoring:
        squares += censored_squares(local.left[0][:, : len(seen), 0], point.data.censored)
        # Cells that lie just inside their limits can ask for a σ of zero.
        squares = np.maximum(squares, 0.1 * seen * point.data.censored.any(axis=0))
    squares *= observation.sigma**2
    if observation.pooled:
        pooled = np.sqrt(squares.sum() / posterior.freedom)
        return np.full(len(seen), max(pooled, observation.floor.max()))
    sigma = np.where(
        point.is_stated, stated_sigma(point), np.sqrt(squares / _column_freedom(posterior))
    )
    # A column with few values could be fitted exactly, and would then outweigh all others.
    scarce = seen < 1.5 * (seen.sum() - posterior.freedom) / np.sqrt(len(seen))
    typical = np.mean(sigma / observation.scales) * observation.scales
    least = np.where(scarce & ~point.is_stated, 0.1 * typical, 0)
    return np.maximum(sigma, np.maximum(observation.floor, least))


def stated_sigma(estimate: Estimate) -> PerColumn:
    """Its `sigma`; for a stated distribution, the root mean square of the cells' deviations."""
    sigma = estimate.sigma.copy()
    if estimate.stated_columns:
        values, used = estimate.observe().values, estimate.used
        for each in estimate.stated_columns:
            if (rows := used[:, each.column]).any():
                sigma[each.column] = np.sqrt(np.mean(each.deviation(values[rows]) ** 2))
    return np.fmax(sigma, np.where(estimate.is_stated, estimate.observation.floor, 0))


def squares_by_column(
    point: Estimate,
    misfits: Float[np.ndarray, "rows channels sets"],
    defects: Float[np.ndarray, "rows states sets"],
) -> PerColumn:
    """Sums of squares. A defect counts toward the column that measures its state."""
    seen, states = _seen(point), point.model.measured_states
    own = np.einsum("ijk,ijk,ij->j", *[misfits[:, : len(seen)]] * 2, point.data.seen)
    by_state = np.einsum("ijk,ijk->j", defects, defects)
    # Of the columns that measure one state, the last.
    for state, column in {
        state: at for at, state in enumerate(states) if state is not None
    }.items():
        own[column] += by_state[state]
        by_state[state] = 0
    return own + by_state.sum() * seen / seen.sum()


def _seen(point: Estimate) -> PerColumn:
    """How many cells of each column are measured."""
    return np.array([np.count_nonzero(each) for each in point.data.seen.T], dtype=float)


def _column_freedom(posterior: Posterior[Condensed]) -> PerColumn:
    """Each column's share of the degrees of freedom.

    Loose nodes can pass one column's misfit to another, whose noise would then grow as the first
    one's collapsed. Passing random residuals through the same fit shows what each keeps.
    """
    local, point, data = posterior.local, posterior.local.point, posterior.local.point.data
    shares = _seen(point)
    if len(shares) > 1 and point.process.level > EXACT:
        count = min(max(_PROBE_ROWS // len(data), 1), _MOST_PROBES)
        used, deviations = local.problem.used, local.problem.deviations
        signs = _signs(count * (used.size + deviations.size)).reshape(-1, count)
        misfits = signs[: used.size].reshape(*used.shape, count) * used[:, :, None]
        defects = signs[used.size :].reshape(*deviations.shape, count) * deviations[:, :, None]
        defects[data.first] = 0
        shares = squares_by_column(point, *local.unexplained(misfits, defects, posterior.factor))
    return np.maximum(posterior.freedom * shares / shares.sum(), _LEAST_FREEDOM)


@lru_cache(maxsize=4)
def _signs(count: int) -> Int[np.ndarray, " count"]:
    """Random, and the same each time."""
    return np.random.default_rng(0).choice(np.array([-1, 1], dtype=np.int8), count)
