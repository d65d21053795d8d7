"""The terms of one field's equation."""

import numpy as np

from nullcline.inference.optimize.subsets import Regression
from nullcline.inference.weak_form.columns import WeakForm
from nullcline.inference.weak_form.fitting import WeakFit, weighted
from nullcline.inference.weak_form.terms import FieldTerm, rate
from nullcline.time_limit import out_of_time

_MOST_TERMS = 12
# Modes count for no more than so many, so that a term must take some percent off the misfit.
_MOST_COUNTED = 250
# Searches under new weights; the second seldom changes the choice.
_SEARCHES = 4
# Of a misfit that is noise alone: what further terms leave at least.
_IRREDUCIBLE = 0.9
# A second order in time costs as much as a rare term, since a law of first order implies one.
_SECOND_ORDER = 15.0
# An equation of first order that leaves only noise, with so few terms, needs no rival of second.
_NOISE_ALONE, _FEW_TERMS = 1.5, 3
# A misfit that the right equation seldom passes; and the levels of noise that are tried beyond it.
_HOLDS, _LEVELS = 2.0, 3
# Of the rate: an equation of first order that leaves less is nearly right.
_NEARLY = 0.3


def best_equations(form: WeakForm, library: list[FieldTerm]) -> list[WeakFit]:
    """One for each field. If they leave much more than the noise, they are sought again with that
    taken for noise too, or terms would be spent on it. Correlated noise is so much larger than it
    looks."""
    for _ in range(_LEVELS):
        fits = [best_equation(form, field, library) for field in range(len(form.levels))]
        misfits = np.array([each.misfit for each in fits])
        if not _HOLDS < misfits.max() < np.inf or out_of_time():
            break
        form = form.with_levels(form.levels * np.sqrt(np.maximum(misfits, 1)))
    return fits


def best_equation(form: WeakForm, field: int, library: list[FieldTerm]) -> WeakFit:
    """Of first or of second order in time."""
    first, second = (rate(field, order, len(form.grid.axes)) for order in (1, 2))
    found = _searched(form, first, library)
    if found.misfit > _NOISE_ALONE or len(found.terms) > _FEW_TERMS:
        other = _searched(form, second, [*library, first])
        # A second derivative hides more in its noise, and so does that of a wrong first order.
        is_shorter_wave = len(other.terms) < len(found.terms) and _has_waves(other)
        if other.terms and other.signal > 1 and (found.unexplained > _NEARLY or is_shorter_wave):
            found = min(found, other, key=score)
    return found


def _has_waves(fit: WeakFit) -> bool:
    """Whether its highest derivative in space is a restoring force, as u_xx and -u_xxxx are."""
    highest = max((each.order for each in fit.terms if not each.outer[0]), default=0)
    return highest in (2, 4) and any(
        len(term.factors) == 1 and term.order == highest and (value > 0) == (highest == 2)
        for term, value in zip(fit.terms, fit.coefficients, strict=True)
    )


def _searched(form: WeakForm, target: FieldTerm, library: list[FieldTerm]) -> WeakFit:
    """The weights depend on the equation, so the search is made again under the best one's."""
    best = WeakFit.afresh(form, target, ())
    variances, tried = best.even_variances, set[tuple[int, ...]]()
    for _ in range(_SEARCHES):
        before = best
        for subset in _subsets(regression_for(best, library, variances)):
            terms = tuple(library[at] for at in subset)
            least = _count(best) * np.log1p(_IRREDUCIBLE * min(best.misfit, 1))
            if subset not in tried and least + sum(map(penalty, terms)) < score(best):
                best = min(best, WeakFit.of(form, target, terms, variances) or best, key=score)
            tried.add(subset)
        best = _pruned(best)
        if best is before or out_of_time():
            break
        variances = best.variances
    return best


def _pruned(fit: WeakFit) -> WeakFit:
    """Plain least squares also keeps a term that only cancels some of the others' noise."""
    fewer = ((*fit.terms[:at], *fit.terms[at + 1 :]) for at in range(len(fit.terms)))
    others = (WeakFit.of(fit.form, fit.target, terms, fit.variances) for terms in fewer)
    best = min([fit, *filter(None, others)], key=score)
    return fit if best is fit else _pruned(best)


def _subsets(regression: Regression) -> list[tuple[int, ...]]:
    """The beam's, the smallest first; and its best and largest, pruned, since a term that stood in
    for others early on stays in the beam after they have come."""
    found = list(regression.best_subsets(_MOST_TERMS, 3))
    pooled = [
        sorted(set().union(*found[:2], *each)) for each in (found[2:3], [max(found, key=len)])
    ]
    pruned = [regression.prune(each, len(each)) for each in (list(found[0]), *pooled)]
    return sorted([*pruned, *found], key=len)


def regression_for(like: WeakFit, library: list[FieldTerm], variances: np.ndarray) -> Regression:
    """Of that equation's rate on these terms, with the modes weighed by these variances."""
    factor = weighted(like.form.columns([*library, like.target]), variances)
    penalties = np.array([penalty(each) for each in library])
    return Regression(factor[:, :-1], factor[:, -1], penalties, _count(like), len(variances))


def _count(fit: WeakFit) -> int:
    return 2 * min(len(fit.variances), _MOST_COUNTED)


def cost(fit: WeakFit) -> float:
    """Near the noise it changes as χ² does; far above it, as if the noise were unknown."""
    return _count(fit) * float(np.log1p(fit.misfit))


def score(fit: WeakFit) -> float:
    """Its cost and its penalties; lower is better."""
    return cost(fit) + sum(map(penalty, fit.terms)) + _SECOND_ORDER * (fit.target.order - 1)


def penalty(term: FieldTerm) -> float:
    """About 2 log of the library's size, and more for a term that has more like it."""
    degree = max(len(term.factors) - 1, 0)
    return 8 + 0.5 * term.order + degree * (1 + term.order) + (0 if term.is_weak else 4)
