"""The equations that some fields obey, as a candidate."""

from dataclasses import replace
from functools import partial

import numpy as np

from nullcline.families.fields import checks
from nullcline.families.fields.discovery.checks import doubts
from nullcline.families.fields.discovery.search import best_equations
from nullcline.families.fields.discovery.writing import Naming
from nullcline.families.fields.forecasting import forecast_test, spline_field, spline_solution
from nullcline.inference.weak_form.columns import WeakForm
from nullcline.inference.weak_form.fitting import WeakFit
from nullcline.inference.weak_form.generalised import final_estimate
from nullcline.inference.weak_form.gridding import gridded
from nullcline.inference.weak_form.terms import library
from nullcline.pipeline.candidate import Candidate, Study
from nullcline.pipeline.solution import Solution, raising
from nullcline.shapes import Coefficients


def candidate(naming: Naming, study: Study) -> Candidate:
    """Its terms are found from all the times. It is tested with coefficients from the earlier
    ones, by a forecast of the rest."""
    study.progress("Finding the terms", 0.1)
    whole, terms = gridded(study.data), library(len(naming.fields), len(naming.coordinates))
    fits = best_equations(whole.form, terms)
    system, expansion = naming.written(fits)
    placed = partial(spline_field, roles=study.data.roles, system=system, inline=True)

    study.progress("Forecasting", 0.5)
    early = gridded(study.data.take(~study.holdout.rows))
    excess = fits[0].form.levels / whole.form.levels
    known = early.form.with_levels(early.form.levels * excess) if excess.max() > 1 else early.form
    theta = expansion @ np.concatenate([_coefficients_in(known, fit) for fit in fits])
    trial = placed(early, theta=theta)
    validation = forecast_test(trial, whole, study.holdout)

    def refit(study: Study) -> Solution:
        values, factor = final_estimate([fit.sharpened() for fit in fits])
        concerns = [
            each
            for fit, more in zip(fits, excess, strict=True)
            for each in doubts(fit, terms, naming, more)
        ]
        return replace(
            spline_solution(placed(whole, theta=expansion @ values), whole, expansion @ factor),
            checks=(raising(*concerns), checks.baseline, checks.accuracy),
        )

    tested = spline_solution(trial, early, np.zeros((len(theta), 0)))
    return Candidate("sparse equations of a field, by the weak form", tested, validation, refit)


def _coefficients_in(form: WeakForm, fit: WeakFit) -> Coefficients:
    """Of the same terms in other data; zero, if those cannot give them any."""
    found = WeakFit.afresh(form, fit.target, fit.terms).sharpened()
    return found.coefficients if found.terms else 0 * fit.coefficients
