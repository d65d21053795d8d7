"""Other equations that the data allow as well as one that was found."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from nullcline.families.fields.discovery.search import cost, penalty, regression_for, score
from nullcline.inference.weak_form.fitting import WeakFit, weighted
from nullcline.inference.weak_form.terms import FieldTerm

# How far chance would put a rival behind; less if it has a term more, and that is no rare one.
_MARGIN, _LONGER_MARGIN, _PLAIN_TERM = 6.0, 2.0, 11.0
# Of a field's mean: with a smaller spread, a product with it is much like the other factor alone.
_STEADY = 0.2
# Of the polynomial that stands for a function; and the values over which it is fitted.
_DEGREE, _VALUES = 7, 60
# So many powers of one field are a series, whatever they stand for.
_SERIES = 4
# Radians, or powers of e, across a field's size.
_RATES = np.geomspace(0.3, 8, 120)
_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sin({k}{u})": np.sin,
    "exp({k}{u})": np.exp,
    "exp(-{k}{u})": lambda z: np.exp(-z),
    "tanh({k}{u})": np.tanh,
    "{u}/(1 + {k}abs({u}))": lambda z: z / (1 + np.abs(z)),
    "{u}^2/(1 + ({k}{u})^2)": lambda z: z**2 / (1 + z**2),
}


def rival_of(found: WeakFit, library: list[FieldTerm]) -> WeakFit | None:
    """The simplest equation that lacks one of its terms, and yet fits as well."""
    rivals, own = [], {product for term in found.terms for product in term.expanded()}
    every = list(dict.fromkeys((*found.terms, *_distinct(found, library))))
    whole = regression_for(found, every, found.variances)
    most = len(found.terms) + 1
    for left_out in range(len(found.terms)):
        others = every[:left_out] + every[left_out + 1 :]
        design, penalties = (
            np.delete(each, left_out, -1) for each in (whole.design, whole.penalties)
        )
        subsets = [*replace(whole, design=design, penalties=penalties).best_subsets(most, 2)]
        # The beam takes no account of the noise in the columns, and can miss the likeliest rivals.
        kept = range(len(found.terms) - 1)
        near = (at for at, each in enumerate(others) if _is_next_power(each, every[left_out]))
        for subset in subsets + [(*kept, at) for at in near if at not in kept]:
            terms = tuple(others[at] for at in subset)
            # One term may be a sum of others.
            if not own <= {product for term in terms for product in term.expanded()}:
                rivals.append(WeakFit.of(found.form, found.target, terms, found.variances))
    return min((e for e in rivals if e and _is_close(e, found)), key=score, default=None)


def _is_next_power(first: FieldTerm, second: FieldTerm) -> bool:
    is_alike = first.outer == second.outer and {*first.factors} == {*second.factors}
    return is_alike and abs(len(first.factors) - len(second.factors)) == 1


def _is_close(rival: WeakFit, found: WeakFit) -> bool:
    """Any term can be nearly made up from two others, so a longer rival must do more."""
    behind = cost(rival) - cost(found)
    if len(rival.terms) <= len(found.terms):
        return behind < _MARGIN
    rarer = sum(map(penalty, rival.terms)) - sum(map(penalty, found.terms))
    return behind + max(rarer - _PLAIN_TERM, 0) < _LONGER_MARGIN


def _distinct(found: WeakFit, library: list[FieldTerm]) -> list[FieldTerm]:
    """Without the products of a field that is far from zero, as a temperature in kelvin is, if
    the equation has none. Over the field's range they would be the same equation."""
    grid = found.form.grid
    means = grid.values.reshape(len(grid.values), -1).mean(axis=1)
    steady = set(np.flatnonzero(grid.spreads < _STEADY * np.abs(means)).tolist())
    steady -= set().union(*map(_multiplying, found.terms))
    return [each for each in library if steady.isdisjoint(_multiplying(each))]


def _multiplying(term: FieldTerm) -> set[int]:
    """The fields whose own values are factors of a product."""
    return {f for f, orders in term.factors if not any(orders) and len(term.factors) > 1}


def series_in(found: WeakFit) -> Iterator[tuple[int, str]]:
    """Each field whose powers may stand for some function of it; and such a function, with {u} for
    the field, if one is known to fit as well with fewer coefficients."""
    kinds: dict[FieldTerm, list[FieldTerm]] = {}
    for term in (each for each in found.terms if each.is_weak and len({*each.factors}) == 1):
        kinds.setdefault(replace(term, factors=term.factors[:1]), []).append(term)
    for first, powers in kinds.items():
        function = _function_for(found, first, powers) if len(powers) > 1 else ""
        if function or len(powers) >= _SERIES:
            yield first.factors[0][0], function


def _function_for(found: WeakFit, first: FieldTerm, powers: list[FieldTerm]) -> str:
    """A function is tested as the polynomial nearest to it, whose powers the noise cannot bias."""
    field = first.factors[0][0]
    seen, reach = found.form.sampled[:, field], found.form.noise[field]
    values, size = np.linspace(seen.min() - reach, seen.max() + reach, _VALUES), np.abs(seen).max()
    every = [replace(first, factors=first.factors * n) for n in range(_DEGREE + 1)]
    others = [each for each in found.terms if each not in powers]
    factor = weighted(found.form.columns([*others, *every, found.target]), found.variances)
    # Below these rows, the other terms have made up for all that they can.
    columns, target = factor[len(others) :, len(others) : -1], factor[len(others) :, -1]
    columns = columns / size ** np.arange(_DEGREE + 1)
    own = columns[:, [every.index(each) for each in powers]]
    least = np.sum((target - own @ np.linalg.lstsq(own, target)[0]) ** 2)
    to_columns = columns @ np.linalg.pinv(np.vander(values / size, _DEGREE + 1, True))

    # A rate of 1 is no coefficient.
    rates, counts = np.r_[1, _RATES / size], np.r_[1, np.full(len(_RATES), 2)]
    usable = (_RATES[0] < rates * size) & (rates * size < _RATES[-1]) & (counts < len(powers))
    best, name = least + _MARGIN * max(least / len(found.variances), 1), ""
    for text, function in _FUNCTIONS.items():
        for rate in rates[usable]:
            column = to_columns @ function(rate * values)
            if (left := target @ target - (column @ target) ** 2 / (column @ column)) < best:
                best, name = (
                    left,
                    text.format(k="" if abs(rate - 1) < 0.05 else f"{rate:.2g}*", u="{u}"),
                )
    return name
