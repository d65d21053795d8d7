"""Multiple shooting as one least-squares problem over the parameters and the nodes:

Σ |(observe(s_k) − y_k) / σ|²  +  Σ |(s_k − flow(s_{k−1})) / q|²  +  Σ α θ²
"""

from functools import cached_property

import numpy as np

from nullcline.backends.jax.segments import Defects, Readings, Segments, readings
from nullcline.fitting.engine.estimate import Estimate, drift_growth
from nullcline.inference.optimize.blocked import chain_for
from nullcline.inference.optimize.levenberg import Answer, Quadratic, minimize

_CORRECTIONS = 4
_CAUTIOUS_FACTOR = 2.5


class Shooting:
    """The problem that an estimate's data and weights define. Its points are estimates too."""

    def __init__(self, estimate: Estimate, node_damping: float = 1e-3) -> None:
        data = self.data = estimate.data
        self.segments = Segments(data, estimate.steps, estimate.scheme)
        # Nodes and defects are handled in units of the noise.
        self.unit = estimate.state_noise
        self.damping = node_damping * (self.unit / estimate.scales) ** 2
        allowed = estimate.looseness * estimate.slack * drift_growth(data, data.spacing)[:, None]
        self.slack = np.where(data.first[:, None], 1.0, allowed * estimate.spread())
        self._anchor = (
            np.full(len(self.unit), np.nan) if estimate.anchor is None else estimate.anchor
        )
        self._anchored = data.first[:, None] & ~np.isnan(self._anchor)
        self.slack = np.where(self._anchored, estimate.scales / self.unit, self.slack)
        self.bounds, self.groups = estimate.model.bounds, estimate.model.prior_groups
        self.prior = estimate.precision * estimate.correlation_time
        self.sigma = estimate.sigma * estimate.column_spread
        self.weights = np.column_stack([data.seen / self.sigma, _start_weights(estimate)])
        self._logarithmic = estimate.noise == "log"
        # A column with no measurement has no weight, so any positive floor serves it.
        self._floor = 0.01 * np.nan_to_num(np.fmin.reduce(data.measured, axis=0), nan=1.0)
        measured = np.log(data.measured) if self._logarithmic else data.measured
        self._targets = np.zeros_like(self.weights)
        self._targets[:, : measured.shape[1]] = np.where(data.seen, measured, 0.0)

    def misfits(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Weighted residuals of readings, and how each changes with its reading."""
        slopes = self.weights
        if self._logarithmic:
            # Continued as a line far below the data, so that a negative trial has a finite cost.
            columns = self.data.measured.shape[1]
            safe = np.maximum(values[:, :columns], self._floor)
            logarithms = np.log(safe) + values[:, :columns] / safe - 1
            values = np.column_stack([logarithms, values[:, columns:]])
            slopes = np.column_stack([slopes[:, :columns] / safe, slopes[:, columns:]])
        return np.where(self.weights > 0, (values - self._targets) * self.weights, 0.0), slopes

    def residuals(self, point: Estimate) -> tuple[np.ndarray, np.ndarray]:
        misfits, _ = self.misfits(readings(point.model, self.data, point.nodes).values)
        defects = self.segments.defects(point.model, point.nodes)
        return misfits, np.where(self._anchored, point.nodes - self._anchor, defects) / self.unit

    def cost(self, point: Estimate, misfits: np.ndarray, defects: np.ndarray) -> float:
        total = np.sum(misfits**2) + np.sum((defects / self.slack) ** 2)
        return float(total + self.prior @ point.model.theta**2) if np.isfinite(total) else np.inf

    def derivatives(self, point: Estimate) -> tuple[Readings, Defects]:
        flow = self.segments.linearize(point.model, point.nodes)
        rows, states = np.nonzero(self._anchored)
        flow.values[rows, states] = point.nodes[rows, states] - self._anchor[states]
        flow.after[rows, states, states] = 1.0
        return readings(point.model, self.data, point.nodes, derivatives=True), flow

    def expand(self, point: Estimate) -> Quadratic[Estimate] | None:
        linear = Linearization(self, point, *self.derivatives(point))
        return linear.quadratic() if linear.finite else None


class Linearization:
    """The problem near a point, with the nodes eliminated.

    Every column of the Jacobian is projected through the chain of nodes. The parameters' Schur
    complement is then the product of that matrix with itself, with no cancellation.
    """

    def __init__(self, problem: Shooting, point: Estimate, read: Readings, flow: Defects) -> None:
        self.problem, self.point = problem, point
        unit, free = problem.unit, point.free
        misfits, slopes = problem.misfits(read.values)
        self.cost = problem.cost(point, misfits, flow.values / unit)
        self.chain = chain_for(len(unit))(
            _weighted(slopes, read.by_state * unit),
            flow.before * (unit / unit[:, None]),
            flow.after * (unit / unit[:, None]),
            problem.slack,
            problem.damping,
        )
        reading = np.zeros((*misfits.shape, 1 + free.sum()))
        reading[:, :, 0] = misfits
        if read.by_theta is not None:
            reading[:, :, 1:] = _weighted(slopes, read.by_theta[:, :, free])
        defect = np.concatenate([flow.values[:, :, None], flow.by_theta[:, :, free]], axis=2)
        defect /= unit[:, None]
        # The size of each free parameter's effect before the nodes make up for it.
        squares = (np.einsum("ijk,ijk->k", each, each) for each in (reading, defect))
        self.raw_effects = np.sqrt(sum(squares))[1:]
        # The last axis holds the residual itself, then its derivative in each free parameter.
        shifts, *left = self.chain.solve(reading, defect)
        del reading, defect
        # These are the largest arrays of a fit, so each is kept once.
        self.shifts = np.ascontiguousarray(shifts)
        self.matrix = self._stack(self.shifts, *left)
        by_row = self.matrix.reshape(len(misfits), -1, self.matrix.shape[1])
        self.misfits, self.defects, _ = np.split(by_row, [misfits.shape[1], -len(unit)], axis=1)
        self.products = self.matrix.T @ self.matrix

    @classmethod
    def at(cls, estimate: Estimate, node_damping: float = 1e-3) -> "Linearization":
        problem = Shooting(estimate, node_damping)
        return cls(problem, estimate, *problem.derivatives(estimate))

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.cost) and np.isfinite(self.products).all())

    @cached_property
    def curvature(self) -> np.ndarray:
        return self.products[1:, 1:] + np.diag(self.problem.prior[self.point.free])

    def quadratic(self) -> Quadratic[Estimate]:
        model, free, prior = self.point.model, self.point.free, self.problem.prior
        low, high = self.problem.bounds
        if self.point.cautious:
            named = np.arange(len(low)) < len(model.parameter_names)
            near = np.sort([model.theta / _CAUTIOUS_FACTOR, model.theta * _CAUTIOUS_FACTOR], axis=0)
            low, high = np.where(named, np.clip(near, low, high), [low, high])
        metric = np.diag(self.curvature).copy()
        groups = np.where(prior > 0, self.problem.groups, -1)[free]
        for group in np.unique(groups[groups >= 0]):
            # Weights of one layer are damped alike, or a unit with no effect yet would leap.
            metric[groups == group] = metric[groups == group].mean()
        return Quadratic(
            cost=self.cost,
            reduced=float(self.products[0, 0] + prior @ model.theta**2),
            gradient=self.products[0, 1:] + (prior * model.theta)[free],
            curvature=self.curvature,
            move=self.move,
            room=((low - model.theta)[free], (high - model.theta)[free]),
            metric=metric,
        )

    def move(self, step: np.ndarray, share: float, answer: Answer) -> tuple[Estimate, float]:
        """Take a step, then correct it for what its curvature broke, on the same factors.

        This is geodesic acceleration for the parameters and a chord iteration for the nodes.
        Without it, tight nodes and curved valleys would reject all but tiny steps.
        """
        problem = self.problem
        if self.point.cautious:
            reach = np.abs(self.shifts @ np.r_[1.0, step] * problem.unit / self.point.scales).max()
            share /= max(reach, 1.0)
        whole = share * np.r_[1.0, step]
        best = self._shifted(self.point, whole[1:], self.shifts @ whole)
        residuals = problem.residuals(best)
        cost = problem.cost(best, *residuals)
        expected = self.matrix @ whole
        hoped = expected @ expected + problem.prior @ best.model.theta**2
        for _ in range(_CORRECTIONS if share == 1 or self.point.cautious else 0):
            if not np.isfinite(cost) or cost - hoped < 0.1 * (self.cost - hoped):
                break
            shifts, misfits, defects = self.chain.solve(*(part[:, :, None] for part in residuals))
            left = self._stack(0 * shifts, misfits, defects)[:, 0]
            bend = np.r_[
                0.0, answer(((left - expected) @ self.matrix)[1:]) * (not self.point.cautious)
            ]
            if np.sum((left + self.matrix @ bend) ** 2) > min(self.cost, cost):
                break
            mended = self._shifted(best, bend[1:], shifts[:, :, 0] + self.shifts @ bend)
            residuals = problem.residuals(mended)
            mended_cost = problem.cost(mended, *residuals)
            if mended_cost >= cost:
                break
            best, cost = mended, mended_cost
        return best, cost

    def _shifted(self, point: Estimate, step: np.ndarray, shifts: np.ndarray) -> Estimate:
        theta = point.model.theta.copy()
        theta[point.free] += step
        model = point.model.replace(theta=theta.clip(*self.problem.bounds))
        return point.but(model=model, nodes=point.nodes + self.problem.unit * shifts)

    def _stack(self, shifts: np.ndarray, misfits: np.ndarray, defects: np.ndarray) -> np.ndarray:
        damped = shifts * np.sqrt(self.problem.damping)[:, None]
        return np.concatenate([misfits, defects, damped], axis=1).reshape(-1, misfits.shape[2])


def descend(estimate: Estimate, iterations: int, tolerance: float = 1e-2) -> tuple[Estimate, float]:
    """Minimise with the weights held fixed. Returns the estimate and its cost."""
    result = minimize(Shooting(estimate), estimate, iterations=iterations, tolerance=tolerance)
    return result.point.but(converged=result.converged), result.cost


def start_rows(estimate: Estimate) -> np.ndarray:
    """For each stated start, the rows at which it holds."""
    data, starts = estimate.data, estimate.model.stated_starts
    rows = np.zeros((len(data), len(starts)), dtype=bool)
    for index, (_, time) in enumerate(starts):
        rows[:, index] = data.first if time is None else data.times == time
    return rows & estimate.use_starts


def _start_weights(estimate: Estimate) -> np.ndarray:
    """A stated start is a measurement as precise as the defects are small."""
    states = [state for state, _ in estimate.model.stated_starts]
    return start_rows(estimate) / (min(estimate.looseness, 1.0) * estimate.state_noise[states])


def _weighted(weights: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
    return np.where(weights[:, :, None] > 0, weights[:, :, None] * jacobian, 0.0)
