"""Typed equations that are fitted by their weak form, as a candidate."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nullcline.data.dataset import Data
from nullcline.families.fields import checks, weak_checks
from nullcline.families.fields.forecasting import forecast_test, spline_field, spline_solution
from nullcline.families.fields.guessing import stated_guesses
from nullcline.families.fields.reading import FieldSpecification
from nullcline.families.fields.weak_fit import TypedFit
from nullcline.inference.weak_form.gridding import Gridded, gridded
from nullcline.language.printer import show, unquoted
from nullcline.models.parameters import Parameters
from nullcline.pipeline.candidate import Candidate, Study
from nullcline.pipeline.checks.common import NOT_CONVERGED, at_bounds
from nullcline.pipeline.record import LearnedTerm
from nullcline.pipeline.solution import Solution, raising

# Points from which the range of a net's arguments is found.
_SITES = 5000


def first_fit(problem: FieldSpecification, data: Data) -> tuple[TypedFit, Gridded]:
    """Of these data, from no guess."""
    fields = gridded(data)
    model = spline_field(fields, data.roles, problem.system, stated_guesses(problem.system), False)
    places = [place for each in problem.system.conditions for place in each.places]
    is_stated = [
        any(place[side] is not None for place in places) for side in range(len(model.half))
    ]
    stated = (problem.high - problem.low) * problem.periodic
    model = model.replace(lengths=np.where(is_stated, stated, model.lengths))
    return TypedFit.of(model, fields.form), fields


def candidate(problem: FieldSpecification, study: Study) -> Candidate:
    """Fitted to the earlier times, and tested by a forecast of the rest."""
    study.progress("Fitting the weak form", 0.1)
    early, known = first_fit(problem, study.data.take(~study.holdout.rows))
    whole = gridded(study.data)
    study.progress("Forecasting", 0.5)
    validation = forecast_test(early.model, whole, study.holdout)

    def refit(study: Study) -> Solution:
        placed = spline_field(whole, study.data.roles, problem.system, early.model.theta, False)
        start = placed.replace(net_scaling=early.model.net_scaling, lengths=early.model.lengths)
        return _finished(TypedFit.of(start, whole.form, is_near=True), whole)

    trial = spline_solution(early.model, known, np.zeros((len(early.model.theta), 0)))
    return Candidate("a field, by the weak form", trial, validation, refit)


def _finished(fit: TypedFit, fields: Gridded) -> Solution:
    model, factor = fit.final()
    solution = spline_solution(model, fields, factor)
    widths = solution.uncertainty.half_widths
    widths[: len(fit.lost)][fit.lost] = np.inf
    intervals = Parameters.of(model).intervals(model.theta, widths)
    concerns = [
        *([] if fit.converged else [NOT_CONVERGED]),
        *weak_checks.residuals("the fields", fit.misfit, fit.unexplained),
        *weak_checks.determination(intervals),
        *at_bounds(model),
        *weak_checks.conditions(model),
    ]
    return replace(
        solution,
        parameters=intervals,
        learned_terms=tuple(_learned_terms(fit)),
        checks=(raising(*concerns), checks.baseline, checks.accuracy),
    )


def _learned_terms(fit: TypedFit) -> Iterator[LearnedTerm]:
    for call in fit.model.system.nets:
        seen = fit.model.values_of(call.arguments, fit.residuals.sample(_SITES))
        low, high = (tuple(float(end(each)) for each in seen) for end in (np.min, np.max))
        yield LearnedTerm(unquoted([show(call)])[0], unquoted(map(show, call.arguments)), low, high)
