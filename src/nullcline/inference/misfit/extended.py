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
from nullcline.shapes import Columns, Curvature, PerColumn

# An effect that is the true one converges in four or five. A network's steps are costly.
_MOST_STEPS, _MOST_STEPS_OF_NETWORK = 15, 3
_SHARES = (1.0, 0.3, 0.05)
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
        """After steps from here, each shortened until it lowers the deviance."""
        best = self
        for _ in range(_MOST_STEPS_OF_NETWORK if self.point.model.has_network else _MOST_STEPS):
            if not best.local.finite:
                break
            before, tried = best, map(best._stepped, _SHARES)
            best = next((each for each in tried if each.deviance < before.deviance), before)
            if not best.deviance < before.deviance - _SETTLED:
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
        # The linearisation takes the deviance of stated distributions without the effects.
        problem, values = self.local.problem, self._with_effects.observed.values
        stated = sum(each.deviance(values) for each in problem.stated)
        found = (
            marginal_deviance(self.posterior)
            + charge
            + stated
            - problem.stated_deviance(self.point)
        )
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
        return np.where(seen, self.local.left[0][:, : seen.shape[1], 0], 0)

    @cached_property
    def is_complete(self) -> bool:
        """Whether it is a free run that leaves independent residuals."""
        times = correlation_times(self.residuals, self.point.data)
        return not self.point.process.is_loose and bool(np.all(times == 1))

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

    def _stepped(self, share: float) -> "Extended":
        """After that share of a step, with the noise and the scatter between runs updated."""
        point, step, at = self.point, self._step, self._with_effects
        theta = point.parameters.moved(point.model.theta, share * step.parameters)
        moved = theta - point.model.theta
        values = np.zeros_like(at.observed.values)
        if at.observed.by_theta is not None:
            values += at.observed.by_theta @ moved
        defects = at.flow.values + at.flow.by_theta @ moved
        sizes = per_row(share * step.coefficients, point.data.first)
        for effect, size in zip(self.effects, sizes, strict=True):
            change = effect.change(self._expansion)
            values += size[:, None] * change.values
            defects += size[:, None] * change.defects
        misfits, slopes = at.problem.misfits(at.observed.values)
        misfits += np.where(slopes > 0, slopes * values, 0)
        unit = at.problem.unit
        shifts, left, _ = self.local.chain.solve(misfits[:, :, None], (defects / unit)[:, :, None])
        point = point.with_theta(theta).but(nodes=point.nodes + unit * shifts[:, :, 0])
        point = point.with_observation(sigma=self._sigma(left[:, : len(point.sigma), 0]))
        coefficients = self.coefficients + share * step.coefficients
        precision = self.deviations**-2 if self.by_run else None
        return Extended(point, self.effects, coefficients, self.by_run, precision)

    def _sigma(self, left: Columns) -> PerColumn:
        """Each column's noise, after a step that leaves these residuals."""
        point, freedom = self.point, self.posterior.freedom
        axis = None if point.observation.pooled else 0
        after, before = (
            np.sum(each**2, axis, where=point.data.seen) + 1e-200 for each in (left, self.residuals)
        )
        taken = self.determined.sum() if self.by_run else len(self.effects)
        ratio = np.where(point.is_stated, 1, after / before * freedom / max(freedom - taken, 1.0))
        return np.maximum(best_sigma(self.posterior) * np.sqrt(ratio), point.observation.floor)
