"""Maximising a filter's likelihood, over a model's parameters and the sensors' variances."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nullcline.choices import EulerMaruyama, Filter, Filtering
from nullcline.data.dataset import Data, half_range
from nullcline.fitting.engine.estimate import NOISE_FLOOR, Estimate
from nullcline.fitting.engine.posterior import inverse_root
from nullcline.fitting.engine.tuning import best_precision
from nullcline.fitting.stochastic.filtering import (
    EULER,
    FilterRun,
    Information,
    Pass,
    sensor_variances,
    substeps,
)
from nullcline.inference.optimize.levenberg import Answer, Quadratic, minimize
from nullcline.inference.optimize.symmetric import eigenpairs

_FIRST_SUBSTEPS = 2
_MOST_SUBSTEPS = 32
# Finer sub-steps do not matter if they move the fit by under half a standard error, or by under
# this share of each standardised residual.
_FAINT = 2e-3


class Likelihood:
    """The unknowns are the free parameters, and then the sensors' variances."""

    def __init__(self, estimate: Estimate) -> None:
        self.filter = FilterRun(estimate)
        self._last: tuple[Estimate, Pass] | None = None
        sizes = estimate.column_scales
        # How each column's variance follows from the unknowns.
        self.sharing = np.eye(len(sizes))
        if estimate.noise == "shared":
            self.sharing = (sizes.max() / sizes[:, None]) ** 2
        if estimate.scheme == EULER:
            self.sharing = self.sharing[:, :0]

    def passed(self, point: Estimate) -> Pass:
        if self._last is None or self._last[0] is not point:
            self._last = point, self.filter.run(point)
        return self._last[1]

    def cost(self, point: Estimate) -> float:
        return self.passed(point).deviance + float(point.precision @ point.model.theta**2)

    def local(self, point: Estimate) -> "Local":
        found = self.filter.information(point, self.passed(point))
        count, sensors = len(point.free), self.sharing.shape[1]
        picks = np.zeros((count + len(point.sigma), point.free.sum() + sensors))
        picks[:count, : point.free.sum()] = np.eye(count)[:, point.free]
        picks[count:, point.free.sum() :] = self.sharing
        used, wide = picks.any(axis=1), np.pad(picks, (1, 0))
        wide[0, 0], live = 1.0, np.r_[True, used]
        products = wide[live].T @ found.products[np.ix_(live, live)] @ wide[live]
        scatter = picks[used].T @ found.scatter[np.ix_(used, used)] @ picks[used]
        return Local(self, point, self.cost(point), Information(products, scatter))

    def expand(self, point: Estimate) -> Quadratic[Estimate] | None:
        if not np.isfinite(self.cost(point)):
            return None
        local = self.local(point)
        return local.quadratic() if local.finite else None


@dataclass(frozen=True)
class Local:
    """The likelihood near a point."""

    problem: Likelihood
    point: Estimate
    cost: float
    information: Information

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.cost) and np.isfinite(self.information.products).all())

    @cached_property
    def _sensors(self) -> int:
        return self.problem.sharing.shape[1]

    @cached_property
    def values(self) -> np.ndarray:
        variances = np.linalg.pinv(self.problem.sharing) @ sensor_variances(self.point)
        return np.r_[self.point.model.theta[self.point.free], variances]

    @cached_property
    def prior(self) -> np.ndarray:
        return np.pad(self.point.precision[self.point.free], (0, self._sensors))

    @cached_property
    def curvature(self) -> np.ndarray:
        return self.information.products[1:, 1:] + np.diag(self.prior)

    @cached_property
    def root(self) -> np.ndarray:
        """R, with R·Rᵀ the inverse curvature."""
        return inverse_root(self.curvature)[0]

    @cached_property
    def sandwich_root(self) -> np.ndarray:
        """The same, widened where the residuals scatter more than normal ones would."""
        middle = self.root.T @ (self.information.scatter + np.diag(self.prior)) @ self.root
        values, vectors = eigenpairs(middle)
        return self.root @ vectors * np.sqrt(values.clip(1, 100))

    @cached_property
    def effects(self) -> np.ndarray:
        """The residual and its Jacobian, in as few rows as columns."""
        products = self.information.products
        unit = np.sqrt(np.diag(products)) + 1e-300
        values, vectors = eigenpairs(products / unit / unit[:, None])
        return (vectors * np.sqrt(values.clip(0))).T * unit

    def quadratic(self) -> Quadratic[Estimate]:
        point, (low, high) = self.point, self.point.model.bounds
        low = np.r_[low[point.free], np.full(self._sensors, NOISE_FLOOR**2)]
        high = np.r_[high[point.free], np.full(self._sensors, np.inf)]
        metric = np.diag(self.curvature).copy()
        groups = np.where(point.precision > 0, point.model.prior_groups, -1)[point.free]
        for group in np.unique(groups[groups >= 0]):
            metric[np.flatnonzero(groups == group)] = metric[: len(groups)][groups == group].mean()

        def move(step: np.ndarray, share: float, _: Answer) -> tuple[Estimate, float]:
            free, variances = np.split((self.values + share * step).clip(low, high), [len(groups)])
            theta = point.model.theta.copy()
            theta[point.free] = free
            moved = point.with_theta(theta)
            if len(variances):
                sigma = np.sqrt(self.problem.sharing @ variances) * point.column_scales
                moved = moved.but(sigma=sigma)
            return moved, self.problem.cost(moved)

        gradient = self.information.products[0, 1:] + self.prior * self.values
        room = np.minimum(low - self.values, 0), high - self.values
        return Quadratic(self.cost, self.cost, gradient, self.curvature, move, room, metric)


def begun(start: Estimate, method: Filtering) -> Estimate:
    """A start for the filter, with a small part of each column's jumps put down to its sensor."""
    data, euler = start.data, isinstance(method, EulerMaruyama)
    each = method.substeps if isinstance(method, Filter) else 1
    values = np.log(data.filled()) if start.noise == "log" else data.filled()
    jumps = np.sqrt(np.nanmean(np.diff(values, axis=0)[~data.first[1:]] ** 2, axis=0))
    floor = NOISE_FLOOR * start.column_scales
    sigma = floor if euler else np.fmax(0.3 * jumps, floor)
    return start.but(
        sigma=np.full(len(sigma), sigma.max()) if start.noise == "shared" else sigma,
        scheme=EULER if euler else "explicit",
        anchor=(start.nodes.min(axis=0) + start.nodes.max(axis=0)) / 2,
        steps=substeps(data, each or _FIRST_SUBSTEPS),
        most_steps=each or _MOST_SUBSTEPS,
    )


def moved_to(estimate: Estimate, data: Data, each: int | None = None) -> Estimate:
    """On other rows. Its nodes are found by the next fit."""
    nodes = np.zeros((len(data), len(estimate.scales)))
    return estimate.but(data=data, nodes=nodes, steps=substeps(data, each or fineness(estimate)))


def fineness(estimate: Estimate) -> int:
    """The sub-steps in a usual interval."""
    return int(estimate.steps[estimate.data.intervals > 0].min(initial=estimate.most_steps))


def climb(
    estimate: Estimate, iterations: int = 40, tolerance: float = 0.01
) -> tuple[Estimate, float]:
    """The most likely estimate, with the filter's means for nodes; and its cost."""
    problem, damping, converged = Likelihood(estimate), 1e-4, False
    for _ in range(0, iterations, 5):
        descent = minimize(problem, estimate, iterations=5, tolerance=tolerance, damping=damping)
        history = (*estimate.history, descent.cost / estimate.data.seen.sum())
        estimate, damping = descent.point.but(history=history), descent.damping
        # As a noise that is not there goes to zero, each step promises more than it gives.
        converged = descent.converged or descent.gain < 5 * tolerance
        if converged or not np.isfinite(descent.cost):
            break
    cost = problem.cost(estimate) if np.isfinite(descent.cost) else np.inf
    return estimate.but(nodes=problem.passed(estimate).means, converged=converged), cost


def climb_with_priors(estimate: Estimate, rounds: int) -> Estimate:
    """Alternate with MacKay's update of the priors, if there are any."""
    if not estimate.precision.any():
        return climb(estimate)[0]
    for _ in range(rounds):
        local = Likelihood(estimate := climb(estimate, 5, tolerance=0.1)[0]).local(estimate)
        if not local.finite:
            return estimate.but(converged=False)
        determined = np.clip(1 - local.prior * np.sum(local.root**2, axis=1), 0, 1)
        before = estimate.precision
        estimate = estimate.but(
            precision=best_precision(estimate, determined[: estimate.free.sum()])
        )
        if np.allclose(estimate.precision, before, rtol=0.4):
            break
    return climb(estimate, 20, tolerance=0.1)[0]


def refined(estimate: Estimate) -> Estimate:
    """Double the sub-steps for as long as that changes the fit."""
    while 2 * fineness(estimate) <= estimate.most_steps:
        finer = moved_to(estimate, estimate.data, 2 * fineness(estimate))
        own, other = (Likelihood(each).local(each) for each in (estimate, finer))
        if own.finite and other.finite:
            pull = (other.information.products - own.information.products)[0, 1:] @ own.root
            if pull @ pull < max(0.25, _FAINT**2 * estimate.data.seen.sum()):
                break
        elif not other.finite:
            break
        estimate = climb(finer, tolerance=0.1 if estimate.precision.any() else 0.01)[0]
    return estimate


def recentred(estimate: Estimate) -> Estimate:
    """Hidden states start in the box that they have turned out to fill."""
    hidden = [state in estimate.model.hidden for state in estimate.model.states]
    if not any(hidden):
        return estimate
    passed = FilterRun(estimate).run(estimate)
    doubt = np.sqrt(np.median(np.diagonal(passed.covariances, axis1=1, axis2=2), axis=0).clip(0))
    middle = (passed.means.min(axis=0) + passed.means.max(axis=0)) / 2
    moved, cost = climb(
        estimate.but(
            anchor=np.where(hidden, middle, np.asarray(estimate.anchor)),
            scales=np.where(hidden, half_range(passed.means) + doubt, estimate.scales),
        ),
        tolerance=0.1 if estimate.precision.any() else 0.01,
    )
    return moved if np.isfinite(cost) else estimate
