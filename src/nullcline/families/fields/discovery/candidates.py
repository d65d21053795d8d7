"""The equations that some fields obey, as a candidate."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from nullcline.families.fields import checks
from nullcline.families.fields.discovery.search import best_equation, rival_of
from nullcline.families.fields.discovery.writing import Naming
from nullcline.families.fields.forecasting import forecast_test, spline_solution
from nullcline.inference.weak_form.columns import WeakForm
from nullcline.inference.weak_form.fitting import WeakFit
from nullcline.inference.weak_form.generalised import final_estimate
from nullcline.inference.weak_form.gridding import gridded
from nullcline.inference.weak_form.terms import FieldTerm, library
from nullcline.pipeline.candidate import Candidate, Study
from nullcline.pipeline.solution import Concern, Solution, raising
from nullcline.shapes import Coefficients

# A misfit that the right equations seldom pass; and the share of a rate that, left unexplained,
# makes an equation useless.
_HOLDS, _USELESS = 2.0, 0.3


def candidate(naming: Naming, study: Study) -> Candidate:
    """Its terms are found from all the times. It is tested with coefficients from the earlier
    ones, by a forecast of the rest."""
    study.progress("Finding the terms", 0.1)
    whole, terms = gridded(study.data), library(len(naming.fields), len(naming.coordinates))
    fits = [best_equation(whole.form, field, terms) for field in range(len(naming.fields))]
    system, expansion = naming.written(fits)
    solution = partial(spline_solution, roles=study.data.roles, system=system, inline=True)

    study.progress("Forecasting", 0.5)
    early = gridded(study.data.take(~study.holdout.rows))
    theta = expansion @ np.concatenate([_coefficients_in(early.form, fit) for fit in fits])
    trial = solution(early, theta=theta, factor=np.zeros((len(theta), 0)))
    validation = forecast_test(trial.model, whole, study.holdout)

    def refit(study: Study) -> Solution:
        values, factor = final_estimate([fit.sharpened() for fit in fits])
        concerns = [each for fit in fits for each in _concerns(fit, terms, naming)]
        return replace(
            solution(whole, theta=expansion @ values, factor=expansion @ factor),
            notes=whole.notes,
            checks=(raising(*concerns), checks.baseline, checks.accuracy),
        )

    return Candidate("sparse equations of a field, by the weak form", trial, validation, refit)


def _coefficients_in(form: WeakForm, fit: WeakFit) -> Coefficients:
    """Of the same terms in other data; zero, if those cannot give them any."""
    found = WeakFit.afresh(form, fit.target, fit.terms).sharpened()
    return found.coefficients if found.terms else 0 * fit.coefficients


def _concerns(fit: WeakFit, terms: list[FieldTerm], naming: Naming) -> Iterator[Concern]:
    name = naming.fields[fit.target.factors[0][0]]
    if not fit.terms:
        yield Concern(
            f"No term explains how {name} changes. It may be noise alone, or sampled too coarsely.",
            "no-better-than-baseline",
            "poor",
        )
    elif fit.misfit > _HOLDS:
        yield Concern(
            f"The equation leaves {fit.unexplained:.1%} of the rate of {name} unexplained, beyond "
            "the noise. A field or a term may be missing, or the grid too coarse.",
            "large-residual",
            "poor" if fit.unexplained > _USELESS else "doubtful",
        )
    elif rival := rival_of(fit, terms):
        yield Concern(
            f"Other equations explain {name} as well, such as {naming.briefly(rival)}. Measure it "
            "from a less regular start, or with less noise.",
            "unidentifiable",
        )
    elif fit.target.order == 1 and all(_is_own_slope(each, fit.target) for each in fit.terms):
        yield Concern(
            f"{name} is one wave that travels unchanged, as it would under many equations. Measure "
            "it while its shape changes.",
            "unidentifiable",
        )


def _is_own_slope(term: FieldTerm, target: FieldTerm) -> bool:
    return term.factors == target.factors and term.order == 1
