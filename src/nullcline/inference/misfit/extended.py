"""The fit of a model together with some effects, by a few Gauss-Newton steps."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nullcline.inference.correlation import correlation_times, variance_inflation
from nullcline.inference.estimate import Estimate
from nullcline.inference.evidence import best_sigma, marginal_deviance
from nullcline.inference.misfit.effects import Effect, Expansion
from nullcline.inference.misfit.regression import ByRun, PerEffect, Regressors, Step, per_row
from nullcline.inference.objective import Posterior
from nullcline.inference.shooting import Condensed
from nullcline.shapes import Columns, Curvature

# An effect that is the true one converges in four or five. A network's steps are costly.
_MOST_STEPS, _MOST_STEPS_OF_NETWORK = 10, 3
# In deviance: a change that would decide nothing.
_SETTLED = 0.3
# The first prior of a coefficient by run has this share of the weight of a typical run.
_WEAK = 1e-4


@dataclass(frozen=True, eq=False)
class Extended:
    """An estimate with effects, which all runs share or which differ `by_run`."""

    point: Estimate
    effects: tuple[Effect, ...] = ()
    coefficients: ByRun = field(default_factory=lambda: np.zeros((1, 0)))
    by_run: bool = False
    # For effects by run: one over the variance of each between runs, once it is estimated.
    precision: PerEffect | None = None

    def adding(self, *effects: Effect) -> "Extended":
        """With more effects, whose coefficients are zero."""
        rows = len(self.point.data.runs) if self.by_run else 1
        coefficients = np.zeros((rows, len(self.effects) + len(effects)))
        coefficients[:, : len(self.effects)] = self.coefficients
        return Extended(self.point, self.effects + effects, coefficients, self.by_run)

    def fitted(self) -> "Extended":
        """The best of the points that some steps from here reach."""
        best = last = self
        for _ in range(_MOST_STEPS_OF_NETWORK if self.point.model.has_network else _MOST_STEPS):
            if not last.local.finite:
                break
            before, last = last, last._stepped()
            best = min(best, last, key=lambda each: each.deviance)
            if abs(last.deviance - before.deviance) < _SETTLED:
                break
        return best

    @cached_property
    def deviance(self) -> float:
        """−2 log likelihood, with a charge for the coefficients: BIC's for those that are shared,
        while those by run are integrated out."""
        if not self.local.finite:
            return np.inf
        charge = len(self.effects) * np.log(self.local.observations)
        if self.by_run:
            charge = self._step.volume + np.sum(self._precision * self.coefficients**2)
        found = marginal_deviance(self.posterior) + charge
        return float(found) if np.isfinite(found) else np.inf

    @cached_property
    def local(self) -> Condensed:
        """The linearisation, with the effects held at their coefficients."""
        at = self._with_effects
        return Condensed(at.problem, at.point, at.observed, at.flow)

    @cached_property
    def posterior(self) -> Posterior[Condensed]:
        """With the effects held."""
        return Posterior(self.local)

    @property
    def residuals(self) -> Columns:
        """The standardised misfits of the measured cells; zero in any other."""
        seen = self.point.data.seen
        return np.where(seen, self.local.misfits[:, : seen.shape[1], 0], 0)

    @cached_property
    def is_white(self) -> bool:
        """Whether they look independent."""
        return bool(np.all(correlation_times(self.residuals, self.point.data) == 1))

    @property
    def covariance(self) -> Curvature:
        """Of the free parameters, with the effects free too."""
        return self._step.covariance

    @property
    def determined(self) -> PerEffect:
        """For each effect by run, the degrees of freedom of its scatter."""
        return self._step.determined

    @property
    def deviations(self) -> PerEffect:
        """For each effect by run, its standard deviation between runs, by MacKay's update."""
        coefficients = self.coefficients + self._step.coefficients
        return np.sqrt(np.sum(coefficients**2, axis=0) / np.maximum(self.determined, 0.1) + 1e-200)

    def regressors(self, candidates: Sequence[Effect]) -> Regressors:
        """Its own effects, and then these."""
        _, slopes = self.local.problem.misfits(self._with_effects.observed.values)
        return Regressors.of(self.local, self._expansion, slopes, (*self.effects, *candidates))

    def inflation(self, simpler: "Extended") -> float:
        """How many times more than white noise its residuals would gain, along its difference from
        a fit with fewer effects."""
        weights = self.local.problem.sigma / simpler.local.problem.sigma
        removed = simpler.residuals / weights - self.residuals
        return variance_inflation(self.residuals, removed, self.point.data)

    @cached_property
    def _expansion(self) -> Expansion:
        return Expansion.at(self.point)

    @cached_property
    def _with_effects(self) -> Expansion:
        at = self._expansion
        values, defects, before = at.observed.values, at.flow.values, at.flow.before
        sizes = per_row(self.coefficients, self.point.data.first)
        for effect, size in zip(self.effects, sizes, strict=True):
            if size.any():
                change = effect.change(at)
                values = values + size[:, None] * change.values
                defects = defects + size[:, None] * change.defects
                before = before + size[:, None, None] * effect.slopes(at)
        flow = at.flow._replace(values=defects, before=before)
        return replace(at, observed=at.observed._replace(values=values), flow=flow)

    @cached_property
    def _regressors(self) -> Regressors:
        return self.regressors(())

    @property
    def _precision(self) -> PerEffect:
        if self.precision is None:
            return _WEAK * self._regressors.run_squares.mean(axis=0) + 1e-200
        return self.precision

    @cached_property
    def _step(self) -> Step:
        if self.by_run:
            return self._regressors.run_step(self.coefficients, self._precision)
        return self._regressors.shared_step()

    def _stepped(self) -> "Extended":
        """After one step, and an update of the noise and of the scatter between runs."""
        point, step, at = self.point, self._step, self._with_effects
        theta = point.parameters.moved(point.model.theta, step.parameters)
        moved = theta - point.model.theta
        values = np.zeros_like(at.observed.values)
        if at.observed.by_theta is not None:
            values += at.observed.by_theta @ moved
        defects = at.flow.values + at.flow.by_theta @ moved
        sizes = per_row(step.coefficients, point.data.first)
        for effect, size in zip(self.effects, sizes, strict=True):
            change = effect.change(self._expansion)
            values += size[:, None] * change.values
            defects += size[:, None] * change.defects
        misfits, slopes = at.problem.misfits(at.observed.values)
        misfits += np.where(slopes > 0, slopes * values, 0)
        shifts, *_ = self.local.chain.solve(
            misfits[:, :, None], (defects / at.problem.unit)[..., None]
        )
        point = point.with_theta(theta).but(nodes=point.nodes + at.problem.unit * shifts[:, :, 0])

        coefficients, precision = self.coefficients + step.coefficients, None
        freedom, taken = self.posterior.freedom, float(len(self.effects))
        if self.by_run:
            precision, taken = self.deviations**-2, float(self.determined.sum())
        sigma = best_sigma(self.posterior) * np.sqrt(freedom / max(freedom - taken, 1.0))
        point = point.with_observation(sigma=sigma)
        return Extended(point, self.effects, coefficients, self.by_run, precision)
