"""Shooting, while the evidence chooses the measurement noise, the process noise and the priors."""

from functools import partial

import numpy as np

from nullcline.backends.points import Observations
from nullcline.backends.segments import Defects
from nullcline.inference.estimate import LOOSE, TIGHT, Estimate
from nullcline.inference.evidence import best_sigma, marginal_deviance
from nullcline.inference.growth import with_best_growth
from nullcline.inference.objective import Posterior
from nullcline.inference.optimize.levenberg import minimize
from nullcline.inference.shooting import Condensed, Shooting
from nullcline.inference.step_counts import plan_steps
from nullcline.progress import MISFIT, report_cost
from nullcline.shapes import Theta
from nullcline.time_limit import out_of_time

# The evidence is broad in the process noise, so a coarse ladder of levels is enough.
_LEVEL_FACTOR = 3.0
# Misfits with a shorter correlation time, in rows, count as independent.
_INDEPENDENT = 1.5


def refine(
    estimate: Estimate,
    *,
    rounds: int,
    iterations: int = 8,
    priors: bool = False,
    process_noise: bool = False,
    growth: bool = False,
    independent: bool = False,
    tolerance: float = 0.05,
    least_gain: float = 0.0,
    steady: float = 0.1,
    enough: float = 0.0,
    patience: float = np.inf,
    most_precision: Theta | float = np.inf,
) -> Estimate:
    """Alternate descent with updates of σ, and of the other hyperparameters that are named.

    A round that lowers the cost by less than `least_gain` counts as converged. It stops when no
    hyperparameter changes by more than the share `steady`, or once all the noise is under the share
    `enough` of its column's scale, or after `patience` rounds that did not converge.
    With `independent`, correlated misfits do not weaken the data. No prior becomes narrower than
    `most_precision` allows.
    """
    damping = 1e-3
    for _ in range(rounds):
        estimate = plan_steps(estimate.with_history())
        descent = minimize(
            Shooting.to_descend(estimate),
            estimate,
            iterations=iterations,
            tolerance=max(tolerance, estimate.least_tolerance),
            damping=damping,
        )
        damping, before = descent.damping, descent.point
        updated = _updated(before, priors, process_noise, growth)
        if updated is None:
            return before.but(converged=False)
        if priors:
            precision = np.minimum(updated.parameters.precision, most_precision)
            updated = updated.with_parameters(precision=precision)
        estimate = updated.with_observation(correlation_time=1.0) if independent else updated
        # A network can creep along a flat valley for ever, gaining nothing that matters.
        converged = descent.converged or descent.gain < least_gain
        misfit = float(np.mean(estimate.observation.relative * estimate.typical_growth))
        report_cost(MISFIT, misfit)
        estimate = estimate.but(converged=converged, history=(*estimate.history, misfit))
        if np.all(estimate.observation.relative < enough):
            return estimate.but(converged=True)
        patience -= not converged
        if not patience or out_of_time() or (converged and _change(before, estimate) < steady):
            break
    return estimate


def tightened(estimate: Estimate, priors: bool = True) -> Estimate:
    """Fitted as one free run. Where the model is imperfect, that forecasts further than the
    looser nodes that the evidence prefers."""
    refit = partial(
        refine,
        priors=priors and estimate.parameters.has_priors,
        least_gain=max(0.3, 0.005 * len(estimate.data)),
    )
    while estimate.process.is_loose:
        estimate = refit(estimate.with_process(level=estimate.process.level / 5), rounds=1)
    return refit(estimate.with_process(level=TIGHT), rounds=6)


def with_best_process_noise(estimate: Estimate) -> Estimate:
    """With the level that the evidence prefers: how far the system strays from the model."""
    if estimate.process.level > TIGHT:
        return estimate
    ceiling = max(LOOSE, estimate.process.ceiling)
    fixed = estimate.frozen().with_process(level=3 * TIGHT, ceiling=ceiling)
    tuned = refine(fixed.with_solver(most_steps=64), rounds=5, iterations=3, process_noise=True)
    return tuned if tuned.process.is_loose else estimate


def evidence_deviance(estimate: Estimate) -> float:
    """−2 log evidence, less constants, for comparing fits of one model to the same rows under
    different priors; infinite if the fit is not finite."""
    local = Condensed.at(estimate)
    if not local.finite:
        return np.inf
    volume = np.log(local.prior[local.prior > 0]).sum()
    return marginal_deviance(Posterior(local), with_parameters=True) - float(volume)


def has_independent_misfits(estimate: Estimate) -> bool:
    """Whether the measurements less the nodes look like white noise."""
    local = Condensed.at(estimate)
    return local.finite and local.correlation_time < _INDEPENDENT


def _updated(point: Estimate, priors: bool, process_noise: bool, growth: bool) -> Estimate | None:
    """With the hyperparameters that the evidence prefers here, or None if it is not finite."""
    problem = Shooting(point)
    derivatives = problem.derivatives(point, point.free)
    posterior = Posterior(Condensed(problem, point, *derivatives))
    if not posterior.local.finite:
        return None
    if process_noise:
        posterior = _at_best_level(posterior, derivatives)
    estimate, observation, sigma = posterior.local.point, point.observation, best_sigma(posterior)
    if not observation.pooled:
        scales = observation.scales / point.typical_growth
        noisiest = np.max(sigma / scales) * scales
        sigma = np.maximum(sigma, noisiest / observation.most_ratio)
    estimate = estimate.with_observation(sigma=sigma)
    if priors:
        precision = point.parameters.best_precision(point.model.theta, posterior.determined)
        estimate = estimate.with_parameters(precision=precision)
        estimate = estimate.with_observation(correlation_time=posterior.local.correlation_time)
    if growth and observation.may_grow.any():
        return with_best_growth(estimate, posterior.local)
    return estimate


def _at_best_level(
    posterior: Posterior[Condensed], derivatives: tuple[Observations, Defects]
) -> Posterior[Condensed]:
    """A step or two down or up, while the evidence is better there; tighter wins a tie."""
    first, deviance = posterior, marginal_deviance(posterior, with_parameters=True)
    for factor, margin in ((1 / _LEVEL_FACTOR, -0.5), (_LEVEL_FACTOR, 1.0)):
        for _ in range(2):
            point = posterior.local.point
            trial = point.with_process(level=point.process.level * factor)
            if not TIGHT <= trial.process.level <= point.process.ceiling * 1.01:
                break
            other = Posterior(Condensed(Shooting(trial), trial, *derivatives))
            moved = marginal_deviance(other, with_parameters=True) if other.local.finite else np.inf
            if not moved < deviance - margin:
                break
            posterior, deviance = other, moved
        if posterior is not first:
            break
    return posterior


def _change(before: Estimate, after: Estimate) -> float:
    """The largest change in a hyperparameter's logarithm; priors need less precision than noise."""
    old, new = before.parameters.precision, after.parameters.precision
    return max(
        float(np.abs(np.log(after.sigma / before.sigma)).max()),
        abs(np.log(after.process.level / before.process.level)),
        0.3 * np.abs(np.log(new[old > 0] / old[old > 0])).max(initial=0),
    )
