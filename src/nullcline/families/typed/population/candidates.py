"""A population as a candidate. As for other typed equations, the search sees all the subjects, and
the trial is its result fitted again without those that are held out."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nullcline.backends.kernel import Kernel
from nullcline.backends.points import Points
from nullcline.data.dataset import Data
from nullcline.data.labels import label_value
from nullcline.families.typed.diagnosis import diagnose
from nullcline.families.typed.grey_box import net_ranges
from nullcline.families.typed.population import checks, search
from nullcline.families.typed.population.intervals import intervals
from nullcline.families.typed.population.residuals import Pattern, held_out
from nullcline.families.typed.population.starts import state_scales
from nullcline.inference.estimate import Estimate
from nullcline.inference.log_likelihood import LogLikelihood
from nullcline.inference.mixed.marginal import Laplace, Marginal, Mixed
from nullcline.inference.mixed.modes import factors_of
from nullcline.inference.mixed.subjects import labels_of
from nullcline.inference.multistart import Optimum
from nullcline.inference.objective import Posterior
from nullcline.inference.uncertainty import Uncertainty
from nullcline.language.system import System
from nullcline.models.domain import Domain
from nullcline.pipeline.candidate import Candidate, Study
from nullcline.pipeline.checks.common import joined
from nullcline.pipeline.record import Individuals
from nullcline.pipeline.solution import Solution, raising
from nullcline.time_limit import deadline, unlimited

TITLE = "a population of typed equations"


def candidate(system: System, study: Study) -> Candidate:
    """The fit by marginal likelihood."""
    optima = search.find_optima(system, study)
    best = search.with_growing_noise(optima[0].point, study.rng)
    is_cut = deadline().reached
    study.progress("Testing on held-out subjects", 0.7)
    is_held = study.holdout.rows[best.subjects.source][best.subjects.begins]
    training, held = (_of_some(best, rows) for rows in (~is_held, is_held))
    trial = search.refitted(training)
    with unlimited():
        tested = held_out(
            search.with_best_modes(held.under(trial.population), study.rng), trial, study.rng
        )
    finish = partial(_finished, system, best, optima, tested, is_cut)
    return study.tested(TITLE, _solution(trial, study.holdout.training)[0], finish)


def _of_some(fit: Mixed, chosen: np.ndarray) -> Mixed:
    subjects = np.flatnonzero(chosen)
    return replace(
        fit, subjects=fit.subjects.take(subjects), modes=fit.modes.take(subjects), sampled=None
    )


def _solution(fit: Mixed, data: Data) -> tuple[Solution, Estimate]:
    """With the parameters taken as exact; and the states at all the rows, dose rows too."""
    population, subjects = fit.population, fit.population.subjects(data)
    found, model = population.respond(subjects, fit.modes.draws), fit.model
    points, scales = population.points(subjects, fit.modes.draws, found.states), population.scales
    noise = []
    for cells in subjects.cells:
        deviations = cells.stated.deviation(found.values[cells.rows])
        noise.append(float(np.sqrt(np.nanmean(deviations**2))))
    # Any mixture of doses and covariates within their ranges is as well supported as another.
    names, seen = model.states + model.inputs, np.column_stack([found.states, points.inputs])
    seen = np.nan_to_num(seen[:, : len(names)])
    model = model.replace(domain=Domain.box(names, seen.min(axis=0), seen.max(axis=0)))
    if model.steady_starts:
        model = model.replace(usual_start=tuple(np.median(found.states[subjects.data.first], 0)))
    observation = population.observation
    sigma = np.where(np.isin(range(len(noise)), population.plain), observation.sigma, noise)
    exact = np.zeros((len(model.theta), 0))
    scales = state_scales(found.states)
    uncertainty = Uncertainty(
        replace(observation, sigma=sigma), scales, 0 * scales, data.spacing, exact
    )
    solution = Solution(
        model=model,
        uncertainty=replace(uncertainty, stiff=population.stiff),
        noise=tuple(noise),
        converged=fit.converged,
    )
    along = replace(subjects.data, inputs=points.inputs)
    return solution, Estimate.begin(along, model, found.states, scales)


def _finished(
    system: System,
    fit: Mixed,
    optima: list[Optimum[Any]],
    tested: Pattern,
    is_cut: bool,
    study: Study,
) -> Solution:
    if is_cut:
        # The refit has time of its own.
        fit = search.finished(fit, study.rng)
    posterior = Posterior(Marginal(fit).linearize(fit))
    reported = search.at_bounds(fit, posterior) if posterior.local.finite else fit
    solution, along = _solution(reported, study.data)
    concerns, lost = diagnose(posterior, optima)
    parameters, factor = intervals(system, posterior, reported, lost)
    individuals = _individuals(system, reported, study)
    with unlimited():
        own = checks.of_fit(system, posterior.local, tested, study.request)
    first = along.data.first
    runs = study.data.run[reported.population.subjects(study.data).source][first]
    names = [study.request.run_names[run] for run in runs]
    return replace(
        solution,
        uncertainty=replace(
            solution.uncertainty, covariance_factor=factor, quantile=posterior.quantile
        ),
        parameters=parameters,
        individuals=individuals,
        likelihood=_log_likelihood(reported, posterior),
        notes=_notes(system, reported),
        starts=tuple(zip(names, map(tuple, along.nodes[first].tolist()), strict=True)),
        learned_terms=net_ranges(along),
        checks=(*own, raising(*concerns, *checks.bounds(system, solution.model))),
    )


def _log_likelihood(fit: Mixed, posterior: Posterior[Laplace]) -> LogLikelihood:
    """Marginal over the draws. As in other fits, a start that is not stated is a parameter."""
    drawn, modes, subjects = fit.population.drawn, fit.modes, fit.subjects
    volumes = np.linalg.slogdet(modes.information[:, :drawn, :drawn])[1]
    deviance = fit.deviances.sum() + np.sum(modes.costs + volumes - modes.deviances)
    deviance -= np.sum(modes.draws[:, drawn:] ** 2)
    shrunk = fit.parameters.precision[fit.parameters.free] > 0
    count = np.where(shrunk, posterior.determined, 1).sum()
    count += len(fit.population.unstated) * subjects.data.first.sum()
    return LogLikelihood(float(-deviance / 2), float(count), int(subjects.counts.sum()))


def _individuals(system: System, fit: Mixed, study: Study) -> Individuals:
    """Under the inputs of each subject's first row. One with no measurement is typical."""
    data, drawn = study.request.data, fit.population.drawn
    labels, places = labels_of(system, data)
    fitted = labels_of(system, fit.subjects.data)[1][fit.subjects.begins]
    draws, factors = np.zeros((len(labels), drawn)), np.tile(np.eye(drawn), (len(labels), 1, 1))
    draws[fitted], own = fit.modes.draws[:, :drawn], fit.modes.factors[:, :drawn]
    factors[fitted] = factors_of(np.linalg.pinv(own @ own.mT, hermitian=True))
    rows = np.unique(places, return_index=True)[1]
    unused = np.zeros((len(rows), len(system.states)))
    points = Points(data.times[rows], unused, np.hstack([data.inputs[rows], draws]))
    names = [each.target for each in system.drawn] + [each.target for each in system.grouped]
    column = system.drawn[0].column.name
    return Individuals(
        data.roles.run if column == "run" else column,
        tuple(map(label_value, labels)),
        tuple(name.name for name in names),
        Kernel(fit.model).evaluate(names, points),
        draws,
        factors,
    )


def _notes(system: System, fit: Mixed) -> tuple[str, ...]:
    # As NONMEM gives it: by how much the most likely draws spread less than the population.
    sizes = np.sqrt(np.mean(fit.modes.draws**2, axis=0))
    each = zip(system.drawn, np.clip(1 - sizes, 0, 1), strict=False)
    notes = [
        f"The {len(fit.subjects)} subjects' own values are shrunk toward the population's: "
        f"{joined(f'{drawn.target.name} by {share:.0%}' for drawn, share in each)}."
    ]
    method = "importance sampling" if fit.sampled else "conditional estimation with interaction"
    notes.append(f"The likelihood is marginal over the draws, by {method}.")
    if unstated := [fit.model.states[state] for state in fit.population.unstated]:
        notes.append(
            f"Each run's start of {joined(unstated)} is estimated. If it is known, state it, as in "
            f"{unstated[0]}(start) = 0."
        )
    return tuple(notes)
