"""Multiple shooting as one least-squares problem over the parameters and the nodes:

Σ |(observe(s_k) − y_k) / σ|²  +  Σ |(s_k − flow(s_{k−1})) / q|²  +  Σ α θ²

A distribution or a prior that the equations state takes the place of its squares.
"""

import math
from functools import cached_property, partial

import numpy as np
from scipy import special

from nullcline.backends.points import Observations
from nullcline.backends.segments import Defects, Segments
from nullcline.inference.censoring import censored_residuals
from nullcline.inference.correlation import correlation_times, sandwich_middle
from nullcline.inference.dispersion import variance_factor
from nullcline.inference.estimate import TIGHT, Estimate
from nullcline.inference.objective import Linearization, Objective, Posterior
from nullcline.inference.optimize.banded import BandedChain, LaggedBandedChain
from nullcline.inference.optimize.chain import AtNodes, Chain, Residuals, Rotated
from nullcline.inference.optimize.lagged import LaggedChain
from nullcline.inference.optimize.levenberg import Quadratic, Solve, minimize, predicted_gain
from nullcline.inference.optimize.pieces import product
from nullcline.inference.optimize.reduced import Reduced
from nullcline.inference.optimize.subsets import Regression, triangle
from nullcline.inference.optimize.symmetric import eigenpairs
from nullcline.inference.stated import Channels, StatedCells
from nullcline.inference.sticking import runs_better_freely
from nullcline.models.priors import with_prior_rows
from nullcline.shapes import Curvature, Float, PerState, States, Theta, ThetaMask, Unknowns

# Chord iterations after a step. Each costs one evaluation, far less than a new Jacobian.
_CORRECTIONS = 4
# The most by which a cautious step may multiply or divide a named parameter.
_CAUTIOUS_FACTOR = 2.5
# Of the nodes, in units of their scales: while descending; and for the posterior, enough to keep
# the chain solvable and too little to pass for information.
_NODE_DAMPING = 1e-3
_FAINT_DAMPING = 1e-14
# Of a tight defect: one that is allowed so little promises no gain that a free run could not have.
_AS_EXACT = 1e-3


class Shooting(Objective[Estimate]):
    """The problem that an estimate's data and noise define. Its points are estimates too."""

    def __init__(self, estimate: Estimate, finished: bool = False) -> None:
        """For a `finished` estimate, the curvature is that of its posterior."""
        node_damping, self.finished = _FAINT_DAMPING if finished else _NODE_DAMPING, finished
        data, process = estimate.data, estimate.process
        self.data, self._observation = data, estimate.observation
        # The method of steps is for a fit that is near its end, or over.
        solver, is_exact = estimate.solver, process.level <= TIGHT or not estimate.free.any()
        bridged = estimate.history_rows if is_exact and estimate.model.delayed_states else None
        self.segments = Segments(data, solver.counts, solver.scheme, estimate.control, bridged)
        # Nodes and defects are handled in units of the noise.
        self.unit = estimate.state_noise
        self.damping = node_damping * (self.unit / estimate.scales) ** 2
        self._initial = estimate.initial.mean
        # A longer interval may stray further, as a random walk would.
        lengths = np.sqrt((data.intervals / data.spacing).clip(0.01, 100))
        self.deviations = process.level * process.shares * lengths[:, None] * estimate.state_growth
        if estimate.initial.history:
            self.deviations = np.maximum(self.deviations, estimate.history_defects)
        is_anchored = ~np.isnan(self._initial)
        starts = self.segments.starts
        self.deviations[starts] = np.where(is_anchored, estimate.scales / self.unit, 1.0)
        self._anchors = np.ix_(starts, is_anchored) if is_anchored.any() else None
        self.prior = estimate.parameters.precision * self._observation.correlation_time
        self.sigma = estimate.sigma * estimate.column_growth
        # A stated start is a measurement as precise as the defects are small.
        stated = [state for state, _ in estimate.model.stated_starts]
        self._start_weights = 1 / (min(process.level, 1.0) * self.unit[stated])
        self._stated_priors, cells = estimate.parameters.stated, estimate.used
        self.stated = list(StatedCells.each(estimate.stated_columns, data, cells))
        others = sum(len(each.channels) - 1 for each in estimate.model.stated_columns)
        self.used = cells
        if stated or others:
            self.used = np.hstack([cells, estimate.start_rows, np.zeros((len(data), others), bool)])
        # The misfits that are working residuals, whose squares are no part of the cost.
        self.working = np.zeros(self.used.shape, dtype=bool)
        for each in self.stated:
            each.mark(self.working)
        self.used = self.used | self.working
        self._last: tuple[Estimate, Channels] | None = None
        self.is_single = False
        self._last_run: Estimate | None = None

    @classmethod
    def to_descend(cls, estimate: Estimate) -> "Shooting":
        """A tight node cannot follow a jump across its row by small steps. So where events move, or
        a state may stick, this is single shooting: each point is a free run, with no defects."""
        problem, process = cls(estimate), estimate.process
        has_moving_events = estimate.model.has_moving_events and process.level <= TIGHT
        if has_moving_events or (not process.is_loose and runs_better_freely(estimate)):
            problem.is_single = True
            problem.deviations[~estimate.data.first] *= _AS_EXACT
        return problem

    def free_run(self, point: Estimate) -> Estimate:
        """With nodes that follow from the first of each run."""
        if self._last_run is None or point is not self._last_run:
            self._last_run = point.but(nodes=point.simulate())
        return self._last_run

    def values(self, point: Estimate) -> Channels:
        """What is observed at its nodes. The last is kept, since its cost needs it again."""
        if self._last is None or self._last[0] is not point:
            self._last = point, point.observe().values
        return self._last[1]

    def misfits(self, values: Channels) -> tuple[Channels, Channels]:
        """The standardised residuals of what is observed, and their derivatives in it."""
        count = len(self._observation.sigma)
        columns = values[:, :count]
        found = self._observation.residuals(columns, self.data.readings, self.sigma)
        if self.data.censoring:
            cells = self.data.censored
            errors, slopes = found[:, cells]
            found[:, cells] = censored_residuals(errors, slopes, self.data.censoring.sides[cells])
        if values.shape[1] > count:
            starts, others = np.hsplit(values[:, count:], [len(self._start_weights)])
            stated = np.stack([starts, np.ones_like(starts)]) * self._start_weights
            found = np.concatenate([found, stated, np.zeros((2, *others.shape))], axis=2)
        misfits, slopes = np.where(self.used, found, 0.0)
        for each in self.stated:
            each.fill(misfits, slopes, values, expected=self.finished)
        return misfits, slopes

    def residuals(self, point: Estimate) -> tuple[Channels, States]:
        """The misfits, and the defects in units of the noise."""
        misfits, _ = self.misfits(self.values(point))
        defects = (
            0 * point.nodes if self.is_single else point.kernel.defects(self.segments, point.nodes)
        )
        self._anchor(defects, point.nodes)
        return misfits, defects / self.unit

    def _anchor(self, defects: States, nodes: States) -> None:
        """Where a run's start is expected somewhere, its defect is the distance from there."""
        if self._anchors:
            defects[self._anchors] = nodes[self._anchors] - self._initial[self._anchors[1]]

    def cost(self, point: Estimate, misfits: Channels, defects: States) -> float:
        """−2 log posterior, less constants; infinite where it is undefined."""
        total, weighted = self.penalty(point.model.theta), defects / self.deviations
        if self.stated:
            misfits = np.where(self.working, 0, misfits)
            total += self.stated_deviance(point)
        total += float(np.vdot(misfits, misfits) + np.vdot(weighted, weighted))
        return total if math.isfinite(total) else np.inf

    def stated_deviance(self, point: Estimate) -> float:
        """−2 log likelihood of the columns whose distribution is stated."""
        return sum(each.deviance(self.values(point)) for each in self.stated)

    def penalty(self, theta: Theta) -> float:
        """The priors' part of the cost."""
        return float(self.prior @ theta**2) + self._stated_priors.penalty(theta)

    def derivatives(
        self, point: Estimate, wanted: ThetaMask | None = None
    ) -> tuple[Observations, Defects]:
        """What is observed and the defects, with their Jacobians, in the user's units. The defects'
        is in the `wanted` entries of theta, by default all."""
        flow = point.kernel.linearize(self.segments, point.nodes, wanted)
        if self.is_single:
            flow.values[:] = 0
        self._anchor(flow.values, point.nodes)
        if self._anchors:
            rows, states = self._anchors
            flow.after[rows, states, states] = 1.0
        return point.observe(derivatives=True), flow

    def chain(
        self, slopes: Channels, observed: Observations, flow: Defects, deviations: States
    ) -> Chain:
        """The linear problem in the nodes alone."""
        links = flow.before, flow.after, deviations, self.damping, self.unit, self.segments.starts
        observation, earlier = _weighted(slopes, observed.by_state), observed.earlier
        if earlier is None:
            if flow.far is None:
                return Chain(observation, *links)
            return BandedChain(observation, *links, far=flow.far)
        lagged = LaggedChain if flow.far is None else partial(LaggedBandedChain, far=flow.far)
        return lagged(
            observation,
            *links,
            by_remembered=_weighted(slopes, earlier.by_total),
            remembered=earlier.total_by_state,
            previous=earlier.previous,
        )

    def linearize(self, point: Estimate) -> "Condensed":
        point = self.free_run(point) if self.is_single else point
        return Condensed(self, point, *self.derivatives(point, point.free), overwrite=True)


class Condensed(Linearization[Estimate]):
    """The shooting problem near a point, with the nodes eliminated."""

    def __init__(
        self,
        problem: Shooting,
        point: Estimate,
        observed: Observations,
        flow: Defects,
        overwrite: bool = False,
    ) -> None:
        """The defects' Jacobian is in the free parameters, or in all. It is a fit's largest array,
        so a caller that needs it no more may let this `overwrite` it."""
        self.problem, self.point, self.parameters = problem, point, point.parameters
        theta, free = point.model.theta, point.free
        misfits, slopes = problem.misfits(observed.values)
        defects = flow.values / problem.unit
        self.cost = problem.cost(point, misfits, defects)
        self.chain = problem.chain(slopes, observed, flow, problem.deviations)
        # What the cost has beyond the squares of all the residuals, and the priors.
        self._offset, self._working = 0.0, None
        if problem.stated:
            self._offset = problem.stated_deviance(point) - np.sum(misfits[problem.working] ** 2)
            self._working = misfits, slopes, observed.values
        direct, by_theta = observed.by_theta, flow.by_theta
        if direct is not None:
            direct = _weighted(slopes, direct[:, :, free])
        if by_theta.shape[2] > np.count_nonzero(free):
            by_theta, overwrite = by_theta.compress(free, axis=2), True
        if problem.finished:
            self._raw_effects = _lengths(direct, by_theta, problem.unit)
        self._residual = self._rotated(misfits, defects)
        jacobian = self.chain.rotate(direct, by_theta, problem.unit, overwrite)
        self._reduced, remainder = Reduced(self.chain, jacobian), self._residual.remainder[:, 0]
        self._squares = float(remainder @ remainder)
        gradient, self._stated_prior = self.parameters.stated.derivatives(theta, problem.finished)
        gradient += problem.prior * theta
        self._gradient = self._reduced.gradient(remainder) + gradient[free]
        self.prior = (problem.prior + self._stated_prior)[free]
        self.curvature = self._reduced.curvature()
        self.curvature.flat[:: len(self.prior) + 1] += self.prior
        if (coupling := self.parameters.stated.coupling(theta)) is not None:
            self.curvature += coupling[np.ix_(free, free)]

    @classmethod
    def at(cls, estimate: Estimate) -> "Condensed":
        """The estimate's own problem, at the estimate."""
        return Shooting(estimate).linearize(estimate)

    @property
    def finite(self) -> bool:
        # By Cauchy and Schwarz, every other product is finite if these squares are.
        return math.isfinite(self.cost + self._squares + self.curvature.trace())

    @property
    def observations(self) -> int:
        return self.point.observations

    @property
    def reduced_cost(self) -> float:
        """The cost once the nodes alone are at their best."""
        penalty = self.problem.penalty(self.point.model.theta)
        return float(self._squares + self._offset + penalty)

    @cached_property
    def left(self) -> tuple[Residuals, AtNodes]:
        """The misfits and the weighted defects that the best nodes leave, as one problem."""
        return self.chain.left(self._residual.remainder)

    @property
    def misfits(self) -> Float[np.ndarray, "rows channels 1+free"]:
        """The misfits that are `left`, and then their derivative in each free parameter."""
        return self._all_left[0]

    @property
    def defects(self) -> Float[np.ndarray, "rows states 1+free"]:
        """The same for the weighted defects."""
        return self._all_left[1]

    @cached_property
    def _all_left(self) -> tuple[Residuals, AtNodes]:
        return self.chain.left(self._residual.remainder, self._reduced.jacobian.remainder)

    def unexplained(
        self, misfits: Residuals, defects: AtNodes, factor: Curvature
    ) -> tuple[Residuals, AtNodes]:
        """What the nodes and parameters leave of other residuals, given the posterior's factor."""
        return self._reduced.unexplained(self.chain.rotate(misfits, defects).remainder, factor)

    @cached_property
    def correlation_time(self) -> float:
        """The rows to one independent misfit, on average over the columns."""
        return float(correlation_times(self.left[0][:, :, 0], self.point.data).mean())

    @property
    def least_variance(self) -> float:
        """The smallest multiple of the present variances that the noise floor allows."""
        return float(np.max(self.point.observation.floor / self.point.sigma) ** 2)

    def widening(self, posterior: Posterior) -> Curvature:
        """The sandwich estimate for correlated misfits, in the directions where it is wider; and
        the allowance that stated distributions need."""
        if self.correlation_time == 1 and not self.problem.stated:
            return np.eye(len(self.prior))
        whitened, _ = self.chain.left(product(self._reduced.jacobian.remainder, posterior.factor))
        middle = sandwich_middle(self.left[0][:, :, 0], whitened, self.point.data)
        values, vectors = eigenpairs(middle)
        leverages = np.einsum("ijk,ijk->ij", whitened, whitened)
        stated = variance_factor(self.point, posterior.freedom, leverages)
        return vectors * np.sqrt(np.maximum(values, 1.0) * stated)

    def effects(self) -> tuple[Float[np.ndarray, "residuals named"], Float[np.ndarray, " named"]]:
        """Of a finished estimate alone."""
        count = len(self.parameters.names)
        effects = self._reduced.jacobian.remainder[:, :count]
        return with_prior_rows(effects, self._raw_effects[:count], self._stated_prior)

    def regression(self, penalties: Unknowns, correlation_time: float) -> Regression:
        """The problem as a linear regression on the free parameters."""
        factor = triangle(self._reduced.regression(self._residual))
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
            gradient=self._gradient,
            curvature=self.curvature,
            move=self._move,
            room=((low - theta)[free], (high - theta)[free]),
            metric=self.parameters.metric(self.curvature.diagonal()),
        )

    def _move(self, step: Unknowns, share: float, solve: Solve) -> tuple[Estimate, float]:
        """Take a step, then correct it for what its curvature broke, on the same factors.

        This is geodesic acceleration for the parameters and a chord iteration for the nodes.
        Without it, tight nodes and curved valleys would reject all but tiny steps.
        """
        problem, cautious = self.problem, self.point.solver.cautious
        reduced = self._reduced
        shifts = problem.unit * reduced.nodes(self._residual, step)
        if cautious:
            share /= max(np.abs(shifts / self.point.scales).max(), 1.0)
        best = self._shifted(self.point, share * step, share * shifts)
        if problem.is_single:
            run = problem.free_run(best)
            return run, problem.cost(run, *problem.residuals(run))
        residuals = self._residuals(best)
        cost = problem.cost(best, *residuals)
        expected = share * reduced.remainder(self._residual, step)
        predicted = expected @ expected + self._offset + problem.penalty(best.model.theta)
        for _ in range(_CORRECTIONS if share == 1 or cautious else 0):
            if cost == np.inf or cost - predicted < 0.1 * (self.cost - predicted):
                break
            rotated, bend = self._rotated(*residuals), np.zeros(len(step))
            if not cautious:
                bend = solve(reduced.gradient(rotated.remainder[:, 0] - expected))
            left = reduced.remainder(rotated, bend)
            if left @ left + self._offset > min(self.cost, cost):
                break
            mended = self._shifted(best, bend, problem.unit * reduced.nodes(rotated, bend))
            residuals = self._residuals(mended)
            mended_cost = problem.cost(mended, *residuals)
            if mended_cost >= cost:
                break
            best, cost = mended, mended_cost
        return best, cost

    def _rotated(self, misfits: Channels, defects: States) -> Rotated:
        return self.chain.rotate(misfits[:, :, None], defects[:, :, None])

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
        return point.but(model=model, nodes=point.nodes + shifts)


def descend(estimate: Estimate, iterations: int, tolerance: float = 1e-2) -> tuple[Estimate, float]:
    """Minimise with the noise and the priors held fixed. Returns the estimate and its cost."""
    tolerance = max(tolerance, estimate.least_tolerance)
    result = minimize(
        Shooting.to_descend(estimate), estimate, iterations=iterations, tolerance=tolerance
    )
    return result.point.but(converged=result.converged), result.cost


def predicted_cost(estimate: Estimate, finished: bool = False) -> float:
    """After one full step, which for a `finished` estimate leaves the nodes undamped; infinite
    where that is undefined."""
    local = Shooting(estimate, finished).linearize(estimate)
    if not local.finite:
        return np.inf
    return local.cost - predicted_gain(local.quadratic()) + estimate.history_charge


class _KnownNoise(Posterior[Condensed]):
    @property
    def quantile(self) -> float:
        """The normal distribution's, since the residuals were not used to estimate the noise."""
        return float(special.ndtri(0.975))


def shooting_posterior(estimate: Estimate) -> Posterior[Condensed]:
    """Of a finished estimate."""
    local = Shooting(estimate, finished=True).linearize(estimate)
    return _KnownNoise(local) if estimate.has_known_noise else Posterior(local)


def _lengths(direct: Residuals | None, by_theta: AtNodes, unit: PerState) -> Unknowns:
    """Of the Jacobian's columns, with the defects in units of the noise."""
    squares = unit**-2 @ np.einsum("ijk,ijk->jk", by_theta, by_theta)
    return np.sqrt(squares if direct is None else squares + np.sum(direct**2, axis=(0, 1)))


def _weighted(
    weights: Channels, jacobian: Float[np.ndarray, "rows channels by"]
) -> Float[np.ndarray, "rows channels by"]:
    """Zero where the weight is, even if the derivative is undefined there."""
    found = weights[:, :, None] * jacobian
    found[~(weights > 0)] = 0
    return found
