"""Multiple shooting as one least-squares problem over the parameters and the nodes:

Σ |(observe(s_k) − y_k) / σ|²  +  Σ |(s_k − flow(s_{k−1})) / q|²  +  Σ α θ²

A distribution or a prior that the equations state takes the place of its squares.
"""

import numpy as np
from scipy import special

from nullcline.backends.points import Observations
from nullcline.backends.segments import Defects, Segments
from nullcline.inference.censoring import censored_residuals
from nullcline.inference.correlation import correlation_times, sandwich_middle
from nullcline.inference.dispersion import variance_factor
from nullcline.inference.estimate import Estimate
from nullcline.inference.objective import Linearization, Objective, Posterior
from nullcline.inference.optimize.banded import Chain
from nullcline.inference.optimize.blocked import BlockedChain, chain_for
from nullcline.inference.optimize.lagged import LaggedChain
from nullcline.inference.optimize.levenberg import Quadratic, Solve, minimize
from nullcline.inference.optimize.subsets import Regression, triangle
from nullcline.inference.optimize.symmetric import eigenpairs
from nullcline.inference.stated import Channels, StatedCells
from nullcline.models.priors import with_prior_rows
from nullcline.shapes import Curvature, Float, States, Theta, Unknowns

# Chord iterations after a step. Each costs one evaluation, far less than a new Jacobian.
_CORRECTIONS = 4
# The most by which a cautious step may multiply or divide a named parameter.
_CAUTIOUS_FACTOR = 2.5
# Of the nodes, in units of their scales: while descending; and for the posterior, enough to keep
# the chain solvable and too little to pass for information.
_NODE_DAMPING = 1e-3
_FAINT_DAMPING = 1e-14


class Shooting(Objective[Estimate]):
    """The problem that an estimate's data and noise define. Its points are estimates too."""

    def __init__(self, estimate: Estimate, finished: bool = False) -> None:
        """For a `finished` estimate, the curvature is that of its posterior."""
        node_damping, self.finished = _FAINT_DAMPING if finished else _NODE_DAMPING, finished
        data, process = estimate.data, estimate.process
        self.data, self._observation = data, estimate.observation
        self.segments = Segments(data, estimate.solver.counts, estimate.solver.scheme)
        # Nodes and defects are handled in units of the noise.
        self.unit = estimate.state_noise
        self.damping = node_damping * (self.unit / estimate.scales) ** 2
        self._initial = estimate.initial.mean
        self._anchored = data.first[:, None] & ~np.isnan(self._initial)
        # A longer interval may stray further, as a random walk would.
        lengths = np.sqrt(np.clip(data.intervals / data.spacing, 0.01, 100))
        allowed = process.level * process.shares * lengths[:, None] * estimate.state_growth
        allowed = np.where(data.first[:, None], 1.0, allowed)
        self.deviations = np.where(self._anchored, estimate.scales / self.unit, allowed)
        self.prior = estimate.parameters.precision * self._observation.correlation_time
        self.sigma = estimate.sigma * estimate.column_growth
        # A stated start is a measurement as precise as the defects are small.
        stated = [state for state, _ in estimate.model.stated_starts]
        self._start_weights = 1 / (min(process.level, 1.0) * self.unit[stated])
        self._stated_priors, cells = estimate.parameters.stated, estimate.used
        self.stated = list(StatedCells.each(estimate.stated_columns, data, cells))
        others = sum(len(each.channels) - 1 for each in estimate.model.stated_columns)
        self.used = np.column_stack(
            [cells, estimate.start_rows, np.zeros((len(data), others), bool)]
        )
        # The misfits that are working residuals, whose squares are no part of the cost.
        self.working = np.zeros_like(self.used)
        for each in self.stated:
            each.mark(self.working)
        self.used |= self.working
        self._last: tuple[Estimate, Channels] | None = None

    def values(self, point: Estimate) -> Channels:
        """What is observed at its nodes. The last is kept, since its cost needs it again."""
        if self._last is None or self._last[0] is not point:
            self._last = point, point.observe().values
        return self._last[1]

    def misfits(self, values: Channels) -> tuple[Channels, Channels]:
        """The standardised residuals of what is observed, and their derivatives in it."""
        widths = len(self._observation.sigma), len(self._start_weights)
        columns, starts, others = np.hsplit(values, np.cumsum(widths))
        found = self._observation.residuals(columns, self.data.readings, self.sigma)
        if self.data.censoring:
            cells = self.data.censored
            errors, slopes = found[:, cells]
            found[:, cells] = censored_residuals(errors, slopes, self.data.censoring.sides[cells])
        if starts.size or others.size:
            stated = np.stack([starts, np.ones_like(starts)]) * self._start_weights
            found = np.concatenate([found, stated, np.zeros((2, *others.shape))], axis=2)
        misfits, slopes = np.where(self.used, found, 0.0)
        for each in self.stated:
            each.fill(misfits, slopes, values, expected=self.finished)
        return misfits, slopes

    def residuals(self, point: Estimate) -> tuple[Channels, States]:
        """The misfits, and the defects in units of the noise."""
        misfits, _ = self.misfits(self.values(point))
        defects = point.kernel.defects(self.segments, point.nodes)
        return misfits, np.where(self._anchored, point.nodes - self._initial, defects) / self.unit

    def cost(self, point: Estimate, misfits: Channels, defects: States) -> float:
        """−2 log posterior, less constants; infinite where it is undefined."""
        total = np.sum(np.where(self.working, 0, misfits) ** 2)
        total += np.sum((defects / self.deviations) ** 2)
        total += self.stated_deviance(point) + self.penalty(point.model.theta)
        return float(total) if np.isfinite(total) else np.inf

    def stated_deviance(self, point: Estimate) -> float:
        """−2 log likelihood of the columns whose distribution is stated."""
        return sum(each.deviance(self.values(point)) for each in self.stated)

    def penalty(self, theta: Theta) -> float:
        """The priors' part of the cost."""
        return float(self.prior @ theta**2) + self._stated_priors.penalty(theta)

    def derivatives(self, point: Estimate) -> tuple[Observations, Defects]:
        """What is observed and the defects, with their Jacobians, in the user's units."""
        flow = point.kernel.linearize(self.segments, point.nodes)
        rows, states = np.nonzero(self._anchored)
        flow.values[rows, states] = point.nodes[rows, states] - self._initial[states]
        flow.after[rows, states, states] = 1.0
        return point.observe(derivatives=True), flow

    def chain(
        self, slopes: Channels, observed: Observations, flow: Defects, deviations: States
    ) -> Chain | BlockedChain | LaggedChain:
        """The linear problem in the nodes alone."""
        unit, earlier = self.unit, observed.earlier
        links = (each * (unit / unit[:, None]) for each in (flow.before, flow.after))
        parts = _weighted(slopes, observed.by_state * unit), *links, deviations, self.damping
        if earlier is None:
            return chain_for(len(unit))(*parts)
        return LaggedChain(
            *parts,
            by_remembered=_weighted(slopes, earlier.by_total),
            remembered=earlier.total_by_state * unit,
            previous=earlier.previous,
        )

    def linearize(self, point: Estimate) -> "Condensed":
        return Condensed(self, point, *self.derivatives(point))


class Condensed(Linearization[Estimate]):
    """The shooting problem near a point, with the nodes eliminated.

    Every column of the Jacobian is projected through the chain of nodes. The parameters' Schur
    complement is then the product of that matrix with itself, with no cancellation.
    """

    def __init__(
        self, problem: Shooting, point: Estimate, observed: Observations, flow: Defects
    ) -> None:
        self.problem, self.point, self.parameters = problem, point, point.parameters
        unit, free = problem.unit, point.free
        misfits, slopes = problem.misfits(observed.values)
        self.cost = problem.cost(point, misfits, flow.values / unit)
        self.chain = problem.chain(slopes, observed, flow, problem.deviations)
        # What the cost has beyond the squares of all the residuals, and the priors.
        self._offset = problem.stated_deviance(point) - np.sum(misfits**2, where=problem.working)
        self._working = (misfits, slopes, observed.values) if problem.stated else None
        # The last axis holds the residual itself, then its derivative in each free parameter.
        misfit = np.zeros((*misfits.shape, 1 + free.sum()))
        misfit[:, :, 0] = misfits
        if observed.by_theta is not None:
            misfit[:, :, 1:] = _weighted(slopes, observed.by_theta[:, :, free])
        defect = np.concatenate([flow.values[:, :, None], flow.by_theta[:, :, free]], axis=2)
        defect /= unit[:, None]
        squares = (np.einsum("ijk,ijk->k", each, each) for each in (misfit, defect))
        self._raw_effects = np.sqrt(sum(squares))[1:]
        shifts, *left = self.chain.solve(misfit, defect)
        del misfit, defect
        # These are the largest arrays of a fit, so each is kept once.
        self._shifts = np.ascontiguousarray(shifts)
        self._matrix = self._stack(self._shifts, *left)
        by_row = self._matrix.reshape(len(misfits), -1, self._matrix.shape[1])
        self.misfits, self.defects, _ = np.split(by_row, [misfits.shape[1], -len(unit)], axis=1)
        self._products = self._matrix.T @ self._matrix
        gradient, self._stated_prior = self.parameters.stated.derivatives(
            point.model.theta, expected=problem.finished
        )
        self._prior_gradient = (problem.prior * point.model.theta + gradient)[free]
        self.prior = (problem.prior + self._stated_prior)[free]
        self.curvature = self._products[1:, 1:] + np.diag(self.prior)

    @classmethod
    def at(cls, estimate: Estimate) -> "Condensed":
        """The estimate's own problem, at the estimate."""
        return Shooting(estimate).linearize(estimate)

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.cost) and np.isfinite(self._products).all())

    @property
    def observations(self) -> int:
        return self.point.observations

    @property
    def reduced_cost(self) -> float:
        """The cost once the nodes alone are at their best."""
        penalty = self.problem.penalty(self.point.model.theta)
        return float(self._products[0, 0] + self._offset + penalty)

    @property
    def correlation_time(self) -> float:
        """The rows to one independent misfit, on average over the columns."""
        return float(correlation_times(self.misfits[:, :, 0], self.point.data).mean())

    @property
    def least_variance(self) -> float:
        """The smallest multiple of the present variances that the noise floor allows."""
        return float(np.max(self.point.observation.floor / self.point.sigma) ** 2)

    def widening(self, posterior: Posterior) -> Curvature:
        """The sandwich estimate for correlated misfits, in the directions where it is wider; and
        the allowance that stated distributions need."""
        whitened = self.misfits[:, :, 1:] @ posterior.factor
        middle = sandwich_middle(self.misfits[:, :, 0], whitened, self.point.data)
        values, vectors = eigenpairs(middle)
        stated = variance_factor(self.point, posterior.freedom, np.sum(whitened**2, axis=2))
        return vectors * np.sqrt(np.maximum(values, 1.0) * stated)

    def effects(self) -> tuple[Float[np.ndarray, "residuals named"], Float[np.ndarray, " named"]]:
        count = len(self.parameters.names)
        effects = self._matrix[:, 1 : 1 + count]
        return with_prior_rows(effects, self._raw_effects[:count], self._stated_prior)

    def regression(self, penalties: Unknowns, correlation_time: float) -> Regression:
        """The problem as a linear regression on the free parameters."""
        factor = triangle(np.roll(self._matrix, -1, axis=1))
        design = factor[:, :-1]
        target = design @ self.point.model.theta[self.point.free] - factor[:, -1]
        count = self.observations
        floor = count * self.least_variance
        return Regression(design, target, penalties, count / correlation_time, floor)

    def quadratic(self) -> Quadratic[Estimate]:
        theta, free = self.point.model.theta, self.point.free
        low, high = self.parameters.low, self.parameters.high
        if self.point.solver.cautious:
            named = np.arange(len(low)) < len(self.parameters.names)
            near = np.sort([theta / _CAUTIOUS_FACTOR, theta * _CAUTIOUS_FACTOR], axis=0)
            low, high = np.where(named, np.clip(near, low, high), [low, high])
        return Quadratic(
            cost=self.cost,
            reduced=self.reduced_cost,
            gradient=self._products[0, 1:] + self._prior_gradient,
            curvature=self.curvature,
            move=self._move,
            room=((low - theta)[free], (high - theta)[free]),
            metric=self.parameters.metric(self.curvature),
        )

    def _move(self, step: Unknowns, share: float, solve: Solve) -> tuple[Estimate, float]:
        """Take a step, then correct it for what its curvature broke, on the same factors.

        This is geodesic acceleration for the parameters and a chord iteration for the nodes.
        Without it, tight nodes and curved valleys would reject all but tiny steps.
        """
        problem, cautious = self.problem, self.point.solver.cautious
        if cautious:
            moves = self._shifts @ np.r_[1.0, step] * problem.unit / self.point.scales
            share /= max(np.abs(moves).max(), 1.0)
        whole = share * np.r_[1.0, step]
        best = self._shifted(self.point, whole[1:], self._shifts @ whole)
        residuals = self._residuals(best)
        cost = problem.cost(best, *residuals)
        expected = self._matrix @ whole
        predicted = expected @ expected + self._offset + problem.penalty(best.model.theta)
        for _ in range(_CORRECTIONS if share == 1 or cautious else 0):
            if not np.isfinite(cost) or cost - predicted < 0.1 * (self.cost - predicted):
                break
            shifts, misfits, defects = self.chain.solve(*(part[:, :, None] for part in residuals))
            left = self._stack(0 * shifts, misfits, defects)[:, 0]
            bend = np.zeros(len(whole))
            if not cautious:
                bend[1:] = solve(((left - expected) @ self._matrix)[1:])
            if np.sum((left + self._matrix @ bend) ** 2) + self._offset > min(self.cost, cost):
                break
            mended = self._shifted(best, bend[1:], shifts[:, :, 0] + self._shifts @ bend)
            residuals = self._residuals(mended)
            mended_cost = problem.cost(mended, *residuals)
            if mended_cost >= cost:
                break
            best, cost = mended, mended_cost
        return best, cost

    def _residuals(self, moved: Estimate) -> tuple[Channels, States]:
        """Working residuals keep the weights that they have here, which the factors hold."""
        misfits, defects = self.problem.residuals(moved)
        if self._working:
            own, slopes, values = self._working
            carried = own + slopes * (self.problem.values(moved) - values)
            misfits = np.where(self.problem.working, carried, misfits)
        return misfits, defects

    def _shifted(self, point: Estimate, step: Unknowns, shifts: States) -> Estimate:
        model = point.model.replace(theta=self.parameters.moved(point.model.theta, step))
        return point.but(model=model, nodes=point.nodes + self.problem.unit * shifts)

    def _stack(
        self,
        shifts: Float[np.ndarray, "rows states sides"],
        misfits: Float[np.ndarray, "rows channels sides"],
        defects: Float[np.ndarray, "rows states sides"],
    ) -> Float[np.ndarray, "residuals sides"]:
        damped = shifts * np.sqrt(self.problem.damping)[:, None]
        return np.concatenate([misfits, defects, damped], axis=1).reshape(-1, misfits.shape[2])


def descend(estimate: Estimate, iterations: int, tolerance: float = 1e-2) -> tuple[Estimate, float]:
    """Minimise with the noise and the priors held fixed. Returns the estimate and its cost."""
    result = minimize(Shooting(estimate), estimate, iterations=iterations, tolerance=tolerance)
    return result.point.but(converged=result.converged), result.cost


class _KnownNoise(Posterior[Condensed]):
    @property
    def quantile(self) -> float:
        """The normal distribution's, since the residuals were not used to estimate the noise."""
        return float(special.ndtri(0.975))


def shooting_posterior(estimate: Estimate) -> Posterior[Condensed]:
    """Of a finished estimate."""
    local = Shooting(estimate, finished=True).linearize(estimate)
    return _KnownNoise(local) if estimate.has_known_noise else Posterior(local)


def _weighted(
    weights: Channels, jacobian: Float[np.ndarray, "rows channels by"]
) -> Float[np.ndarray, "rows channels by"]:
    """Zero where the weight is, even if the derivative is undefined there."""
    return np.where(weights[:, :, None] > 0, weights[:, :, None] * jacobian, 0.0)
