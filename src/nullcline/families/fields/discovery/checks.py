"""Checks of an equation that was found."""

from collections.abc import Iterator

from nullcline.families.fields.discovery.rivals import rival_of, series_in
from nullcline.families.fields.discovery.variation import variation_in
from nullcline.families.fields.discovery.writing import Naming
from nullcline.families.fields.weak_checks import residuals
from nullcline.inference.weak_form.fitting import WeakFit
from nullcline.inference.weak_form.terms import FieldTerm
from nullcline.pipeline.solution import Concern


def doubts(
    fit: WeakFit, terms: list[FieldTerm], naming: Naming, excess: float = 1.0
) -> Iterator[Concern]:
    """It must explain the rate, and be the only one of the library's `terms` that does. Its
    noise was taken as `excess` times what the data show."""
    name = naming.fields[fit.target.factors[0][0]]
    # All that was added to the noise is unexplained too.
    share = (max(fit.misfit - 1 / excess**2, 0) / fit.signal) ** 0.5
    if not fit.terms:
        yield Concern(
            f"No term explains how {name} changes. It may be noise alone, or sampled too coarsely.",
            "no-better-than-baseline",
            "poor",
        )
    elif unexplained := list(residuals(name, max(fit.misfit, 1) * excess**2, share)):
        yield from unexplained
    elif fit.signal < 1:
        yield Concern(
            f"The rate of {name} is smaller than its noise, so many equations would do. Measure it "
            "for longer, or with less noise.",
            "unidentifiable",
        )
    elif varying := variation_in(fit):
        what = (
            f"the coefficient of {naming.term(varying.term)}"
            if varying.term.factors
            else "a source"
        )
        yield Concern(
            f"The residuals of {name} follow a pattern, as if {what} changed with "
            f"{naming.coordinates[varying.side]}. Type an equation that allows for that.",
            "correlated-residuals",
        )
    elif series := next(series_in(fit), None):
        field, function = naming.fields[series[0]], series[1]
        example = f", such as {function.format(u=field)}" if function else ""
        yield Concern(
            f"The powers of {field} may stand for a function that the library lacks{example}. "
            f"Type the equation with that, or with net({field}).",
            "unidentifiable",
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
