"""The rows that a filter learns from, and its fit of all the data."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from nullcline.backends.kernel import Kernel
from nullcline.data.dataset import Data
from nullcline.families.learned.chains import Chains
from nullcline.families.stochastic import FilteringMethod
from nullcline.inference.estimate import Estimate
from nullcline.inference.filter_fits import most_likely, moved_to, usual_substeps
from nullcline.inference.filtering import Scoring
from nullcline.inference.first_nodes import loose_start
from nullcline.inference.log_likelihood import filter_log_likelihood
from nullcline.inference.objective import Posterior
from nullcline.inference.uncertainty import Uncertainty
from nullcline.models.parameters import Interval
from nullcline.pipeline.candidate import Refit, Study
from nullcline.pipeline.checks.innovations import innovation_patterns
from nullcline.pipeline.predictors.stochastic import OneStepForecasts
from nullcline.pipeline.record import History
from nullcline.pipeline.sampling import in_blocks
from nullcline.pipeline.solution import Concern, Solution, raising
from nullcline.shapes import Unknowns

# Rows on which terms are chosen or a network is trained; and on which a network is finished. More
# would add time in proportion, and little accuracy.
LEARNING_ROWS, _NETWORK_ROWS = 10_000, 40_000
# Rows over which the process noise is averaged.
_AVERAGED_ROWS = 2048

# What is wrong with a filter's innovations.
Patterns: TypeAlias = Callable[[OneStepForecasts], list[Concern]]


def learning_start(study: Study, method: FilteringMethod) -> Estimate:
    """Nodes on some training rows, under a model that has names but no drift yet."""
    data, options = in_blocks(study.holdout.training, LEARNING_ROWS), study.options
    if options.hidden:
        return method.start(Chains.of(data, options.hidden, None).start(data, options.noise))
    return method.start(loose_start(data, options.noise))


def refit_on_all(trained: Estimate, patterns: Patterns = innovation_patterns) -> Refit:
    """For a learned drift."""

    def refit(study: Study) -> Solution:
        data = in_blocks(study.data, _NETWORK_ROWS) if trained.model.has_network else study.data
        return filter_solution(filter_posterior(trained, data), patterns)

    return refit


def filter_posterior(trained: Estimate, data: Data) -> Posterior[Scoring]:
    """Of the most likely fit to these rows."""
    return Posterior(Scoring.at(most_likely(moved_to(trained, data))[0]))


def filter_solution(
    posterior: Posterior[Scoring], patterns: Patterns = innovation_patterns
) -> Solution:
    """With intervals for both kinds of noise, and the checks of its innovations."""
    estimate, data = posterior.local.point, posterior.local.point.data
    step = _path_step(estimate) if estimate.model.is_stochastic else np.inf
    uncertainty = replace(
        # The model holds the process noise itself.
        Uncertainty.of(estimate.with_process(level=0.0)).with_posterior(posterior),
        substep=data.spacing / usual_substeps(estimate),
        path_step=min(step, data.spacing),
    )
    forecasts = OneStepForecasts(estimate)
    return replace(
        Solution.of(estimate).with_uncertainty(uncertainty),
        noise_intervals=tuple(_noise_intervals(posterior)),
        likelihood=filter_log_likelihood(posterior),
        history=History(estimate.history, "round", "deviance for each value"),
        converged=estimate.converged and posterior.local.finite,
        determined=float(np.nansum(posterior.determined)),
        log_densities=forecasts.log_densities.take(forecasts.scored),
        checks=(raising(*patterns(forecasts)),),
    )


def _path_step(estimate: Estimate) -> float:
    """Paths are followed where the noise is additive, if the model knows such coordinates."""
    if (conjugacy := estimate.model.conjugacy) is None:
        return estimate.kernel.path_step(estimate.points)
    points = estimate.points._replace(states=conjugacy.forward(estimate.nodes)[0])
    return Kernel(conjugacy.model).path_step(points)


def _noise_intervals(posterior: Posterior[Scoring]) -> Iterator[Interval]:
    """Standard deviations, from intervals for the variances: of what each driven state gains in
    unit time, on average over the data; and of each sensor."""
    estimate, model = posterior.local.point, posterior.local.point.model

    def interval(name: str, variance: float, factor: Unknowns) -> Interval:
        ends = variance + np.array([0, -1, 1]) * posterior.quantile * np.linalg.norm(factor)
        return Interval(name, *np.sqrt(np.maximum(ends, 0)).tolist())

    if model.is_stochastic:
        rows = np.linspace(0, len(estimate.data) - 1, _AVERAGED_ROWS).astype(int)
        variances, slopes = estimate.kernel.mean_process_variance(estimate.points.take(rows))
        factors = slopes @ posterior.covariance_factor
        for name, variance, factor in zip(model.states, variances, factors, strict=True):
            if variance or factor.any():
                yield interval(f"process: {name}", variance, factor)
    factors = posterior.local.problem.sharing @ posterior.widened[estimate.free.sum() :]
    factors *= estimate.observation.scales[:, None] ** 2
    for name, sigma, factor in zip(model.outputs, estimate.sigma, factors, strict=True):
        yield interval(f"sensor: {name}", sigma**2, factor)
