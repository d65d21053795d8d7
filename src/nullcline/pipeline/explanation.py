"""What best explains a fit's misfit, and what follows for its parameters."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from nullcline.inference.correlation import glitches
from nullcline.inference.estimate import TIGHT, Estimate
from nullcline.inference.misfit.effects import Effect, ParameterChange, RateChange, SensorError
from nullcline.inference.misfit.extended import Extended
from nullcline.inference.misfit.regression import PerEffect
from nullcline.inference.misfit.rivals import Kind, Rival, Search
from nullcline.inference.objective import Posterior
from nullcline.inference.shooting import Condensed
from nullcline.pipeline.sampling import in_blocks
from nullcline.pipeline.scores import spreads
from nullcline.shapes import CovarianceFactor, PerColumn, Theta
from nullcline.time_limit import out_of_time

# Rows times states on which effects are tested. A longer record is sampled.
_MOST_ENTRIES = 12_000
# Of the spread: a misfit as small as the errors of the solver, and of interpolating the inputs.
_FAINT = 1e-3
# Beside process noise, which only roughly describes what else is wrong, an effect must be beyond
# doubt. To be called the cause, it must also take over this share of the squared defects, or of a
# free run's squared misfit.
_STRICT_FALSE_ALARM, _MOST_OF_THE_DEFECTS, _MOST_OF_THE_MISFIT = 1e-4, 0.5, 0.75
# An interval about a value that is off by b covers 93 to 98%, for b up to three standard errors,
# if this multiple of b is added to its half-width in quadrature.
_BIAS_ALLOWANCE = 1.5


@dataclass(frozen=True, eq=False)
class Scatter:
    """What runs that differ do to the uncertainty."""

    # Of the mean over the population of runs.
    covariance_factor: CovarianceFactor
    # The same if the runs were alike.
    pooled_factor: CovarianceFactor
    # Of a new run's parameters about that mean.
    run_factor: CovarianceFactor
    # The noise within a run.
    sigma: PerColumn
    # With `run_factor`, the noise that covers a new run's measurements; None if that takes process
    # noise too.
    band_sigma: PerColumn | None


@dataclass(frozen=True, eq=False)
class Explanation:
    """The effects that a model lacks."""

    kind: Kind
    effects: tuple[Effect, ...]
    # Each one's coefficient; for runs that differ, its standard deviation between them.
    sizes: PerEffect
    # How far the parameters move once it is allowed for, and their standard errors then.
    shift: Theta
    errors: Theta
    # Whether nothing but noise is then left.
    is_complete: bool
    # The other kinds that fit about as well.
    alike: tuple[Kind, ...] = ()
    scatter: Scatter | None = None


def explain(posterior: Posterior[Condensed], straying: Estimate) -> Explanation | None:
    """None if no effect does better than noise, whether in the sensors or driving the states."""
    local, estimate = posterior.local, posterior.local.point
    data, model = estimate.data, estimate.model
    strays = straying.process.is_loose or local.correlation_time > 1
    # A learned model has had the choice of most effects, but never that of a delay.
    shared, by_run = strays or model.lists_values or bool(model.inputs), len(data.runs) > 1
    if not (local.finite and (shared or by_run)) or _is_negligible(estimate):
        return None
    if out_of_time():
        return None
    wild = glitches(local.left[0][:, : len(estimate.sigma), 0], estimate) != 0
    estimate, straying = (
        each.but(data=data.without(wild), parameters=estimate.parameters)
        for each in (estimate, straying)
    )
    # A model that is far off can overflow under an effect, and is then left unexplained.
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        found = _best(estimate, straying, shared, strays, by_run)
        return found and _described(*found, estimate, posterior)
    return None


def _is_negligible(estimate: Estimate) -> bool:
    sizes = np.nanmean(estimate.observation.deviation(estimate.data.filled()), axis=0)
    return not estimate.process.is_loose and bool(np.all(sizes < _FAINT * spreads(estimate.data)))


def _best(
    estimate: Estimate, straying: Estimate, shared: bool, thorough: bool, by_run: bool
) -> tuple[Search, Rival] | None:
    """A rival that does better than process noise; or else one that is needed beside it."""
    searching = partial(Search, shared=shared, thorough=thorough, by_run=by_run)
    search = first = None
    # A network that was fitted with loose nodes is too far from a free run for a few steps.
    if not (estimate.process.is_loose and estimate.model.has_network):
        base = Extended(_tight(_sample(estimate)))
        if estimate.process.is_loose or len(base.point.data) < len(estimate.data):
            base = base.fitted()
        search = searching(base)
        first = search.best()
        if first is None and np.isfinite(base.deviance):
            return None
    if not straying.process.is_loose or out_of_time():
        return (search, first) if search and first else None
    loose = Extended(_sample(straying)).fitted()
    # The level of the process noise is one more parameter.
    to_beat = loose.deviance + np.log(estimate.observations)
    if search and first and first.deviance < to_beat:
        return search, first
    explains_most = bool(
        search and first and _removed(search.base, first.fit) > _MOST_OF_THE_MISFIT
    )

    search = searching(loose, false_alarm=_STRICT_FALSE_ALARM)
    rival = search.best()
    if rival is None:
        return None
    tight = replace(rival, fit=replace(rival.fit, point=_tight(rival.fit.point)).fitted())
    if tight.deviance < to_beat:
        return search, tight
    # A network that is too stiff misses each run in its own way, which is no sign that they differ.
    is_scatter = rival.kind == "runs" and estimate.model.symbolic
    is_needed = explains_most or _removed(loose, rival.fit, defects=True) > _MOST_OF_THE_DEFECTS
    return (search, rival) if is_scatter or is_needed else None


def _tight(estimate: Estimate) -> Estimate:
    return estimate.with_process(level=min(estimate.process.level, TIGHT))


def _removed(base: Extended, fit: Extended, defects: bool = False) -> float:
    """The share of the squared misfits, or of the squared defects, that the effects take over."""

    def squares(each: Extended) -> float:
        if defects:
            scaled = each.local.left[1][:, :, 0] * each.point.state_noise / base.point.state_noise
        else:
            scaled = each.residuals * each.point.sigma / base.point.sigma
        return float(np.sum(scaled**2))

    return 1 - squares(fit) / max(squares(base), 1e-300)


def _sample(estimate: Estimate) -> Estimate:
    """On blocks of a long record, in which no stated start holds."""
    data = estimate.data
    part = in_blocks(
        replace(data, rows=np.arange(len(data))), _MOST_ENTRIES // len(estimate.scales)
    )
    if len(part) == len(data):
        return estimate
    sample = estimate.on(part, estimate.nodes[part.rows])
    sample = sample.but(initial=replace(estimate.initial, as_stated=False)).with_history(
        fitted=True
    )
    return sample.with_solver(counts=estimate.solver.counts[part.rows])


def _described(
    search: Search, rival: Rival, estimate: Estimate, posterior: Posterior[Condensed]
) -> Explanation:
    fit, is_complete = rival.fit, rival.fit.is_complete
    shift = fit.point.model.theta - search.base.point.model.theta
    errors = np.zeros(len(shift))
    errors[fit.point.free] = np.sqrt(np.abs(np.diag(fit.covariance)))
    if rival.kind != "runs":
        return Explanation(
            rival.kind, fit.effects, fit.coefficients[0], shift, errors, is_complete, rival.alike
        )
    is_complete = is_complete and not search.lacks_term(fit)
    if len(fit.point.data) < len(estimate.data):
        whole = estimate.but(process=fit.point.process, observation=fit.point.observation)
        fit = Extended(whole, by_run=True).adding(*fit.effects).fitted()
    scatter = _scatter(fit, posterior, is_complete)
    return Explanation(
        "runs", fit.effects, fit.deviations, shift, errors, is_complete, rival.alike, scatter
    )


def _scatter(fit: Extended, posterior: Posterior[Condensed], is_complete: bool) -> Scatter:
    """The scatter is known from the runs alone, so it takes Student's t on their number."""
    pooled, quantile = posterior.local.point, posterior.quantile
    deviations = fit.deviations * special.stdtrit(np.maximum(fit.determined, 1), 0.975) / quantile
    covariance = replace(fit, precision=deviations**-2).covariance
    values, vectors = np.linalg.eigh(covariance / np.outer(*[np.sqrt(np.diag(covariance))] * 2))
    factor = np.zeros((len(pooled.free), len(covariance)))
    factor[pooled.free] = np.sqrt(np.diag(covariance))[:, None] * vectors * np.sqrt(values.clip(0))
    # The reported values are those of one fit to all the runs, which is not quite their mean.
    # The weights of a network can move far and change nothing.
    bias = _BIAS_ALLOWANCE / quantile * (fit.point.model.theta - pooled.model.theta)
    parts = [factor] if pooled.model.has_network else [factor, bias[:, None]]
    if not is_complete:
        parts.append(posterior.covariance_factor)
    run_factor = np.zeros((len(pooled.free), len(fit.effects)))
    mimicked = fit.regressors(()).mimicked()
    sigma, is_covered = fit.point.sigma.copy(), is_complete
    for at, effect in enumerate(fit.effects):
        if isinstance(effect, ParameterChange):
            run_factor[effect.index, at] = deviations[at]
        elif isinstance(effect, RateChange) and pooled.model.has_network:
            run_factor[pooled.free, at] = deviations[at] * mimicked[:, at]
        elif isinstance(effect, SensorError) and _has_constant_noise(fit.point, effect.column):
            sigma[effect.column] = np.hypot(sigma[effect.column], deviations[at])
        else:
            is_covered = False
    return Scatter(
        np.hstack(parts),
        posterior.covariance_factor,
        run_factor,
        fit.point.sigma,
        sigma if is_covered else None,
    )


def _has_constant_noise(estimate: Estimate, column: int) -> bool:
    is_additive = estimate.observation.likelihoods[column].additive
    return is_additive and bool(np.all(estimate.column_growth[:, column] == 1))
