"""A filter's likelihood as an objective, in a model's parameters and the sensors' variances."""

from functools import cached_property

import numpy as np
from scipy import linalg

from nullcline.backends.filter import FilterKernel, FilterPass, Information
from nullcline.backends.moments import Scales
from nullcline.data.dataset import Data
from nullcline.inference.estimate import Estimate
from nullcline.inference.objective import Linearization, Objective, Posterior
from nullcline.inference.optimize.levenberg import Quadratic, Solve
from nullcline.inference.optimize.subsets import Regression
from nullcline.inference.optimize.symmetric import eigenpairs
from nullcline.models.base import Model
from nullcline.models.observation import NOISE_FLOOR
from nullcline.models.priors import with_prior_rows
from nullcline.shapes import CellMask, Coefficients, Curvature, Float, Unknowns

# The most by which the sandwich may multiply a variance; beyond it, a few wild values decide.
_MOST_WIDENING = 100.0


class Filtering(Objective[Estimate]):
    """Its points are estimates on the same rows, with the same sub-steps and scales."""

    def __init__(self, estimate: Estimate) -> None:
        data, observation, model = estimate.data, estimate.observation, estimate.model
        expected = np.tile(estimate.initial.mean, (len(data), 1))
        setting = setting_cells(model, data, estimate.initial.as_stated)
        self.scored = data.seen & ~setting
        for column, (state, sets) in enumerate(zip(model.measured_states, setting.T, strict=True)):
            if sets.any():
                expected[sets, state] = data.measured[sets, column]
        self._kernel = FilterKernel(
            data,
            estimate.solver.counts,
            Scales(estimate.scales, observation.scales),
            expected,
            estimate.start_rows,
            self.scored | (data.censored & ~data.first[:, None]),
            euler=estimate.solver.euler_maruyama,
            likelihoods=observation.likelihoods,
        )
        self._last: tuple[Estimate, FilterPass] | None = None
        # How each column's relative variance follows from the unknowns. A stated one is known.
        self.sharing = np.eye(len(observation.scales))[:, ~estimate.is_stated]
        if observation.pooled:
            self.sharing = (observation.scales.max() / observation.scales[:, None]) ** 2
        if estimate.solver.euler_maruyama:
            self.sharing = self.sharing[:, :0]

    def run(self, point: Estimate) -> FilterPass:
        """The filter along all the rows. The last pass is kept, since a step's is needed again."""
        if self._last is None or self._last[0] is not point:
            self._last = point, self._kernel.run(point.model, point.observation.relative**2)
        return self._last[1]

    def cost(self, point: Estimate) -> float:
        """−2 log posterior, less constants."""
        theta, parameters = point.model.theta, point.parameters
        penalty = float(parameters.precision @ theta**2) + parameters.stated.penalty(theta)
        return self.run(point).deviance + penalty

    def linearize(self, point: Estimate) -> "Scoring":
        variances = point.observation.relative**2
        found = self._kernel.information(point.model, variances, self.run(point), point.free)
        picks = linalg.block_diag(np.eye(point.free.sum()), self.sharing)
        # Derivatives in what is not fitted may be undefined, so they are left out, not zeroed.
        used = picks.any(axis=1)
        wide, live = linalg.block_diag(1.0, picks[used]), np.r_[True, used]
        products = wide.T @ found.products[np.ix_(live, live)] @ wide
        scatter = picks[used].T @ found.scatter[np.ix_(used, used)] @ picks[used]
        return Scoring(self, point, Information(products, scatter))

    def expand(self, point: Estimate) -> Quadratic[Estimate] | None:
        return super().expand(point) if np.isfinite(self.cost(point)) else None


class Scoring(Linearization[Estimate]):
    """The likelihood near a point, by Fisher scoring. The last unknowns are the sensors'."""

    def __init__(self, problem: Filtering, point: Estimate, information: Information) -> None:
        self.problem, self.point, self.parameters = problem, point, point.parameters
        self.cost, self._information = problem.cost(point), information
        self._free, self._sensors = int(point.free.sum()), problem.sharing.shape[1]
        theta, precision = point.model.theta, point.parameters.precision
        gradient, self._stated_prior = point.parameters.stated.derivatives(theta, expected=True)
        self.prior, self._prior_gradient = (
            np.pad(each[point.free], (0, self._sensors))
            for each in (precision + self._stated_prior, precision * theta + gradient)
        )
        self.curvature = information.products[1:, 1:] + np.diag(self.prior)
        # Half that of the deviance.
        self.gradient = information.products[0, 1:]

    @classmethod
    def at(cls, estimate: Estimate) -> "Scoring":
        """The estimate's own likelihood, at the estimate."""
        return Filtering(estimate).linearize(estimate)

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.cost) and np.isfinite(self._information.products).all())

    @property
    def observations(self) -> int:
        return int(self.point.data.seen.sum())

    def widening(self, posterior: Posterior) -> Curvature:
        """The sandwich estimate, where the residuals scatter more than normal ones would."""
        scatter = self._information.scatter + np.diag(self.prior)
        values, vectors = eigenpairs(posterior.factor.T @ scatter @ posterior.factor)
        return vectors * np.sqrt(values.clip(1, _MOST_WIDENING))

    def effects(self) -> tuple[Float[np.ndarray, "residuals named"], Float[np.ndarray, " named"]]:
        own = self._jacobian[:, 1 : 1 + len(self.parameters.names)]
        left = _less_span(own, self._jacobian[:, 1 + self._free :])
        return with_prior_rows(left, np.linalg.norm(own, axis=0), self._stated_prior)

    def regression(self, penalties: Coefficients) -> Regression:
        """As a linear regression on the leading free parameters, with the others refitted."""
        own = _less_span(*np.hsplit(self._jacobian, [1 + len(penalties)]))
        values = self.point.model.theta[self.point.free][: len(penalties)]
        residual, design = own[:, 0], own[:, 1:]
        # With this count, the regression's score changes as the deviance does.
        count = float(residual @ residual)
        return Regression(design, design @ values - residual, penalties, count, 0.0)

    def quadratic(self) -> Quadratic[Estimate]:
        point, free, sharing = self.point, self.point.free, self.problem.sharing
        low = np.r_[self.parameters.low[free], np.full(self._sensors, NOISE_FLOOR**2)]
        high = np.r_[self.parameters.high[free], np.full(self._sensors, np.inf)]
        sensors = np.linalg.pinv(sharing) @ point.observation.relative**2
        values = np.r_[point.model.theta[free], sensors]

        def move(step: Unknowns, share: float, _: Solve) -> tuple[Estimate, float]:
            theta = point.model.theta.copy()
            theta[free], variances = np.split((values + share * step).clip(low, high), [self._free])
            moved = point.with_theta(theta)
            if len(variances):
                sigma = np.sqrt(sharing @ variances) * point.observation.scales
                moved = moved.with_observation(sigma=np.where(point.is_stated, point.sigma, sigma))
            return moved, self.problem.cost(moved)

        gradient = self.gradient + self._prior_gradient
        room = np.minimum(low - values, 0), high - values
        metric = self.parameters.metric(self.curvature.diagonal())
        return Quadratic(self.cost, self.cost, gradient, self.curvature, move, room, metric)

    @cached_property
    def _jacobian(self) -> Float[np.ndarray, "residuals 1+unknowns"]:
        """The residual and its Jacobian, in as few rows as columns."""
        products = self._information.products
        unit = np.sqrt(np.diag(products)) + 1e-300
        values, vectors = eigenpairs(products / unit / unit[:, None])
        return (vectors * np.sqrt(values.clip(0))).T * unit


def setting_cells(model: Model, data: Data, as_stated: bool = True) -> CellMask:
    """A run's first measurement of a state sets it, and so says nothing of the model."""
    stated = [state for state, _ in model.stated_starts] if as_stated else []
    is_free = [state is not None and state not in stated for state in model.measured_states]
    return data.seen & data.first[:, None] & is_free


def _less_span(
    columns: Float[np.ndarray, "rows own"], others: Float[np.ndarray, "rows others"]
) -> Float[np.ndarray, "rows own"]:
    """What the others cannot make of each column."""
    return columns - others @ np.linalg.lstsq(others, columns)[0]
