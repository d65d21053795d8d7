"""The terms of one field's equation."""

from dataclasses import replace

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
# A rival has at most so many terms more, and is behind by no more than chance would put it.
_RIVAL_TERMS, _RIVAL_MARGIN = 1, 6.0


def best_equation(form: WeakForm, field: int, library: list[FieldTerm]) -> WeakFit:
    """Of first or of second order in time."""
    first, second = (rate(field, order, len(form.grid.axes)) for order in (1, 2))
    found = _searched(form, first, library)
    if found.misfit > _NOISE_ALONE or len(found.terms) > _FEW_TERMS:
        found = min(found, _searched(form, second, [*library, first]), key=_score)
    return found


def rival_of(found: WeakFit, library: list[FieldTerm]) -> WeakFit | None:
    """The simplest equation that lacks one of its terms, and yet fits as well."""
    rivals, own = [], {product for term in found.terms for product in term.expanded()}
    every = list(dict.fromkeys((*found.terms, *library)))
    whole = _regression(found, every, found.variances)
    for left_out in range(len(found.terms)):
        others = every[:left_out] + every[left_out + 1 :]
        design, penalties = (
            np.delete(each, left_out, -1) for each in (whole.design, whole.penalties)
        )
        regression = replace(whole, design=design, penalties=penalties)
        for subset in regression.best_subsets(len(found.terms) + _RIVAL_TERMS, 2):
            terms = tuple(others[at] for at in subset)
            # One term may be a sum of others.
            if not own <= {product for term in terms for product in term.expanded()}:
                rivals.append(WeakFit.of(found.form, found.target, terms, found.variances))
    close = [each for each in rivals if each and _cost(each) < _cost(found) + _RIVAL_MARGIN]
    return min(close, key=_score, default=None)


def _searched(form: WeakForm, target: FieldTerm, library: list[FieldTerm]) -> WeakFit:
    """The weights depend on the equation, so the search is made again under the best one's."""
    best = WeakFit.afresh(form, target, ())
    variances, tried = best.even_variances, set[tuple[int, ...]]()
    for _ in range(_SEARCHES):
        before = best
        for subset in _subsets(_regression(best, library, variances)):
            terms = tuple(library[at] for at in subset)
            least = _count(best) * np.log1p(_IRREDUCIBLE * min(best.misfit, 1))
            if subset not in tried and least + sum(map(_penalty, terms)) < _score(best):
                best = min(best, WeakFit.of(form, target, terms, variances) or best, key=_score)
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
    best = min([fit, *filter(None, others)], key=_score)
    return fit if best is fit else _pruned(best)


def _subsets(regression: Regression) -> list[tuple[int, ...]]:
    """The beam's, the smallest first; and its best and largest, pruned, since a term that stood in
    for others early on stays in the beam after they have come."""
    found = list(regression.best_subsets(_MOST_TERMS, 3))
    pooled = [sorted({*found[0], *found[1], *each}) for each in (found[2], max(found, key=len))]
    pruned = [regression.prune(each, len(each)) for each in (list(found[0]), *pooled)]
    return sorted([*pruned, *found], key=len)


def _regression(like: WeakFit, library: list[FieldTerm], variances: np.ndarray) -> Regression:
    factor = weighted(like.form.columns([*library, like.target]), variances)
    penalties = np.array([_penalty(each) for each in library])
    return Regression(factor[:, :-1], factor[:, -1], penalties, _count(like), len(variances))


def _count(fit: WeakFit) -> int:
    return 2 * min(len(fit.variances), _MOST_COUNTED)


def _cost(fit: WeakFit) -> float:
    """Near the noise it changes as χ² does; far above it, as if the noise were unknown."""
    return _count(fit) * float(np.log1p(fit.misfit))


def _score(fit: WeakFit) -> float:
    return _cost(fit) + sum(map(_penalty, fit.terms)) + _SECOND_ORDER * (fit.target.order - 1)


def _penalty(term: FieldTerm) -> float:
    """About 2 log of the library's size, and more for a term that has more like it."""
    degree = max(len(term.factors) - 1, 0)
    return 8 + 0.5 * term.order + degree * (1 + term.order) + (0 if term.is_weak else 4)
