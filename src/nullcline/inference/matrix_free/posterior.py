"""The uncertainty of a large fit, as a few random draws of its weights."""

import numpy as np

from nullcline.backends.jax import tangents
from nullcline.backends.jax.normal_equations import rooted
from nullcline.inference.estimate import Estimate
from nullcline.inference.log_likelihood import LogLikelihood
from nullcline.inference.matrix_free.curvatures import Inverse
from nullcline.inference.matrix_free.objective import MatrixFree
from nullcline.inference.shooting import Shooting
from nullcline.inference.uncertainty import NORMAL_QUANTILE
from nullcline.shapes import CovarianceFactor, RowMask, States, Theta

# A band's width is then known to about an eighth.
_DRAWS = 32
# Where many cells are averaged, so many draws and rows are enough.
_FEW_DRAWS, _FEW_ROWS = 8, 256
# Rows of each held-out forecast on which the bands are tried.
_LEAD = 32
# In units of a state's squared scale: the variance of a start that could be anywhere.
_DIFFUSE = 100.0
# Rows times the cube of the states, which a full filter gets through in half a second; and the
# fewest rows, in which it settles.
_FILTER_WORK, _LEAST_FILTERED = 64_000_000, 128


def determined(estimate: Estimate, problem: MatrixFree) -> Theta:
    """MacKay's γ for each weight, under the approximate curvature."""
    shares = 1 - estimate.parameters.precision * _inverse(estimate, problem).variances
    return np.clip(shares, 0, 1) * estimate.free


def covariance_factor(estimate: Estimate, problem: MatrixFree) -> CovarianceFactor:
    """Draws under the approximate curvature, whose sum of squares stands for the covariance."""
    white = np.random.default_rng(0).normal(size=(_DRAWS, len(estimate.free)))
    return rooted(_inverse(estimate, problem).root, white).T / np.sqrt(_DRAWS)


def log_likelihood(estimate: Estimate, problem: MatrixFree) -> LogLikelihood | None:
    """As `shooting_log_likelihood` defines it, at the estimate's own noise; None if it is not
    finite. What integrating out the nodes adds is extrapolated from the first rows, if all of them
    would take long."""
    data, shooting, size = estimate.data, problem.shooting, len(estimate.scales)
    count = max(_FILTER_WORK // size**3, _LEAST_FILTERED)
    part = _first_rows(estimate, data.first, count)
    process = (shooting.deviations * shooting.unit)[:count] ** 2
    slopes = shooting.misfits(estimate.nodes)[1][:count]
    volumes = tangents.innovation_volumes(
        estimate.model, Shooting(part).segments, part.nodes, process, slopes
    )
    deviance = problem.cost(estimate) - shooting.penalty(estimate.model.theta)
    deviance += volumes.mean() * len(data)
    weights = np.abs(estimate.observation.slope(data.measured)) / shooting.sigma
    deviance += np.sum(np.log(2 * np.pi / weights[data.seen] ** 2))
    # Each column has its noise and its process noise, and each run its start.
    fitted = determined(estimate, problem).sum() + size * (2 + len(data.runs))
    found = LogLikelihood(float(-deviance / 2), float(fitted), int(estimate.used.sum()))
    return found if np.isfinite(deviance) else None


def _inverse(estimate: Estimate, problem: MatrixFree) -> Inverse:
    return problem.approximation(estimate).inverse(estimate.parameters.precision)


def forecast_variance(path: Estimate, factor: CovarianceFactor) -> States:
    """Of each column's forecast at each row, before the noise of measuring it."""
    problem = Shooting(path)
    process = (problem.deviations * problem.unit) ** 2
    process[path.data.first] = _DIFFUSE * path.scales**2
    with np.errstate(divide="ignore"):
        sensors = problem.misfits(path.nodes)[1] ** -2.0
    factor = _thinned(factor, _DRAWS)
    return tangents.variances(path.model, problem.segments, path.nodes, factor, process, sensors)


def free_run_variance(
    path: Estimate, factor: CovarianceFactor, restarts: RowMask, strays: bool = False
) -> States:
    """At its first few rows, from exact starts: under the weights' uncertainty and, if it `strays`,
    the process noise."""
    part = _first_rows(path, restarts)
    problem = Shooting(part)
    process = strays * ~part.data.first[:, None] * (problem.deviations * problem.unit) ** 2
    given = _thinned(factor, _FEW_DRAWS), process, np.full(process.shape, np.inf)
    return tangents.variances(path.model, problem.segments, part.nodes, *given)


def widening(unseen: Estimate, factor: CovarianceFactor) -> float:
    """The least multiple of the weights' uncertainty and of the process noise, and at least 1, for
    which bands hold 95% of the measurements. The estimate's model has not seen these rows."""
    restarts = (np.arange(len(unseen.data)) - unseen.data.run_begin) % _LEAD == 0
    part = _first_rows(unseen, restarts)
    path = part.but(nodes=part.simulate())
    is_finite = np.isfinite(path.nodes)
    path = path.but(nodes=np.where(is_finite, path.nodes, part.nodes))
    misfits, slopes = Shooting(path).misfits(path.nodes)
    own = free_run_variance(path, factor, path.data.first, strays=True) * slopes**2
    cells = is_finite & (own > 0)
    needed = ((misfits[cells] / NORMAL_QUANTILE) ** 2 - 1) / own[cells]
    return float(np.sqrt(max(np.quantile(needed, 0.95), 1))) if cells.any() else 1.0


def _first_rows(estimate: Estimate, restarts: RowMask, count: int = _FEW_ROWS) -> Estimate:
    rows = slice(count)
    part = estimate.on(estimate.data.cut(restarts).take(rows), estimate.nodes[rows])
    return part.with_solver(counts=estimate.solver.counts[rows])


def _thinned(factor: CovarianceFactor, draws: int) -> CovarianceFactor:
    """With that many columns, and on average the same sum of squares."""
    if factor.shape[1] == draws:
        return factor
    return factor @ np.random.default_rng(0).normal(size=(factor.shape[1], draws)) / np.sqrt(draws)
