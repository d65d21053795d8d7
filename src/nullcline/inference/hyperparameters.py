"""Letting the evidence choose the noise, the looseness and the priors."""

from functools import partial

import numpy as np

from nullcline.fitting.engine.estimate import LOOSE, NOISE_FLOOR, TIGHT, Estimate
from nullcline.fitting.engine.posterior import Posterior
from nullcline.fitting.engine.residuals import correlation_times
from nullcline.fitting.engine.shooting import Linearization, Shooting
from nullcline.fitting.engine.step_counts import plan_steps
from nullcline.inference.optimize.levenberg import minimize

_LOOSENESS_FACTOR = 3.0
_GROWTHS = (0.0, 1.0, 3.0, 10.0, 30.0, 100.0)


def settle(
    estimate: Estimate,
    *,
    rounds: int,
    iterations: int = 8,
    priors: bool = False,
    looseness: bool = False,
    independent: bool = False,
    growth: bool = False,
    tolerance: float = 0.05,
    creep: float = 0.0,
    steady: float = 0.1,
    enough: float = 0.0,
) -> Estimate:
    """Alternate descent with updates of the noise, and of the other weights that are named.

    A round that lowers the cost by less than `creep` counts as converged, and the weights have
    settled when none changes by more than the share `steady`. It also stops once all the noise is
    under the share `enough` of its column's size.
    """
    damping = 1e-3
    for _ in range(rounds):
        estimate = plan_steps(estimate)
        descent = minimize(
            Shooting(estimate),
            estimate,
            iterations=iterations,
            tolerance=tolerance,
            damping=damping,
        )
        damping, before = descent.damping, descent.point
        reweighed = _reweighed(before, priors, looseness, growth)
        if reweighed is None:
            return before.but(converged=False)
        estimate = reweighed.but(correlation_time=1.0) if independent else reweighed
        # A network can creep along a flat valley for ever, gaining nothing that matters.
        creeping = descent.gain < creep
        left = float(np.mean(estimate.sigma * estimate.typical_spread / estimate.column_scales))
        estimate = estimate.but(
            converged=descent.converged or creeping, history=(*estimate.history, left)
        )
        if np.all(estimate.sigma < enough * estimate.column_scales):
            return estimate.but(converged=True)
        if estimate.converged and _change(before, estimate) < steady:
            break
    return estimate


def _reweighed(point: Estimate, priors: bool, looseness: bool, growth: bool) -> Estimate | None:
    """With the weights that the evidence prefers here, or None if it is not finite."""
    problem = Shooting(point)
    derivatives = problem.derivatives(point)
    posterior = Posterior(Linearization(problem, point, *derivatives))
    if not posterior.linear.finite:
        return None
    if looseness:
        posterior = _best_looseness(posterior, derivatives)
    estimate = _update(posterior, priors)
    if growth and estimate.noise == "additive":
        return _with_best_growth(estimate, posterior.linear)
    return estimate


def tightened(estimate: Estimate, priors: bool = True) -> Estimate:
    """Fitted as one free run. Where the model is imperfect, that forecasts further than the
    looser nodes that the evidence prefers."""
    refit = partial(
        settle,
        priors=priors and bool(estimate.precision.any()),
        creep=max(0.3, 0.005 * len(estimate.data)),
    )
    while estimate.is_loose:
        estimate = refit(estimate.but(looseness=estimate.looseness / 5), rounds=1)
    return refit(estimate.but(looseness=TIGHT), rounds=6)


def with_drift(estimate: Estimate) -> Estimate:
    """With the looseness that the evidence prefers: how far the system strays from the model."""
    if estimate.looseness > TIGHT:
        return estimate
    fixed = estimate.but(
        free=np.zeros_like(estimate.free),
        looseness=3 * TIGHT,
        loosest=max(LOOSE, estimate.loosest),
        most_steps=64,
    )
    tuned = settle(fixed, rounds=5, iterations=3, looseness=True)
    return tuned if tuned.is_loose else estimate


def is_random_drift(drifting: Estimate) -> bool:
    """Whether the nodes drift, and by enough to leave the measurements' errors independent."""
    if not drifting.is_loose:
        return False
    linear = Linearization.at(drifting)
    return linear.finite and correlation_time(linear) < 1.5


def _best_looseness(posterior: Posterior, derivatives: tuple) -> Posterior:
    """A step or two down or up, while the evidence is better there; tighter wins a tie."""
    first, deviance = posterior, posterior.deviance(with_parameters=True)
    for factor, margin in ((1 / _LOOSENESS_FACTOR, -0.5), (_LOOSENESS_FACTOR, 1.0)):
        for _ in range(2):
            point = posterior.linear.point
            trial = point.but(looseness=point.looseness * factor)
            if not TIGHT <= trial.looseness <= point.loosest * 1.01:
                break
            other = Posterior(Linearization(Shooting(trial), trial, *derivatives))
            if not (
                other.linear.finite
                and (moved := other.deviance(with_parameters=True)) < deviance - margin
            ):
                break
            posterior, deviance = other, moved
        if posterior is not first:
            break
    return posterior


def _update(posterior: Posterior, priors: bool) -> Estimate:
    point = posterior.linear.point
    noisiest = np.max(posterior.noise / point.column_scales) * point.column_scales
    least = 0.0 if point.noise == "shared" else noisiest / point.contrast
    estimate = point.but(sigma=np.maximum(posterior.noise, least))
    if not priors:
        return estimate
    precision = best_precision(point, posterior.determined)
    return estimate.but(precision=precision, correlation_time=correlation_time(posterior.linear))


def best_precision(point: Estimate, determined: np.ndarray) -> np.ndarray:
    """MacKay's update of each group's prior, from how far the data set each free parameter."""
    precision, groups = point.precision.copy(), point.model.prior_groups
    for group in np.unique(groups[(groups >= 0) & point.free]):
        members = (groups == group) & point.free
        count = determined[members[point.free]].sum()
        wanted = (count + 0.1) / (np.sum(point.model.theta[members] ** 2) + 1e-8)
        current = precision[members][0]
        precision[members] = np.clip(wanted, current / 10, min(current * 10, 1e6))
    return precision


def _with_best_growth(estimate: Estimate, linear: Linearization) -> Estimate:
    """Let the noise grow with the value, if the residuals clearly do.

    Otherwise the scatter of the largest values would be mistaken for extra terms.
    """
    seen, states = estimate.data.seen, np.array(estimate.model.measured_states)
    rows_to_one = correlation_time(linear)
    # Residuals that are tiny, or that follow a pattern, are not noise.
    if (
        rows_to_one > 4
        or np.max(estimate.sigma * estimate.column_spread / estimate.column_scales) < 1e-3
    ):
        return estimate.but(growth=0.0, sigma=estimate.sigma * estimate.typical_spread)
    squares = (linear.misfits[:, : len(states), 0] ** 2 + linear.defects[:, states, 0] ** 2) * seen
    squares *= estimate.column_spread**2
    counts = np.maximum(seen.sum(axis=0), 1)

    def variances(growth: float) -> np.ndarray:
        return np.sum(squares / estimate.spread(growth)[:, states] ** 2, axis=0) / counts + 1e-300

    def deviance(growth: float) -> float:
        volume = 2 * np.log(estimate.spread(growth)[:, states][seen]).sum()
        return (counts @ np.log(variances(growth)) + volume) / rows_to_one + 12 * (growth > 0)

    best = min(_GROWTHS, key=deviance)
    if deviance(best) > deviance(estimate.growth) - 2:
        return estimate
    sigma = estimate.sigma * np.sqrt(variances(best) / variances(estimate.growth))
    return estimate.but(growth=best, sigma=np.maximum(sigma, NOISE_FLOOR * estimate.column_scales))


def correlation_time(linear: Linearization) -> float:
    return float(correlation_times(linear.misfits[:, :, 0], linear.point.data).mean())


def _change(before: Estimate, after: Estimate) -> float:
    """The largest change in a weight, as a logarithm; priors need less precision than noise."""
    with_prior = before.precision > 0
    return max(
        float(np.abs(np.log(after.sigma / before.sigma)).max()),
        abs(np.log(after.looseness / before.looseness)),
        0.3
        * np.abs(np.log(after.precision[with_prior] / before.precision[with_prior])).max(initial=0),
    )
