"""The terms that a sparse model may use, and how unlikely each is beforehand."""

from itertools import combinations, combinations_with_replacement
from math import comb
from typing import TypeAlias

import numpy as np

from nullcline.families.sparse import Sparse
from nullcline.models.library import HARD, Term
from nullcline.shapes import Bool, Float

# Their products grow as the square of the variables, and would swamp the polynomials.
_MOST_VARIABLES_FOR_FUNCTIONS = 4

Variables: TypeAlias = Float[np.ndarray, "rows variables"]


def offered_terms(
    choice: Sparse, values: Variables, rare: bool = False, rough: bool = False
) -> dict[Term, float]:
    """Terms in the columns of `values`, each with a penalty: 2·log of how many are as simple.

    The `rare` ones, and the `rough` ones that jump or have a corner, change no other's penalty.
    """
    count = values.shape[1]
    highest = choice.degree or default_degree(count)
    tiers = [monomials(count, 0) + monomials(count, 1)]
    tiers += [monomials(count, degree) for degree in range(2, highest + 1)]
    if choice.functions and count <= _MOST_VARIABLES_FOR_FUNCTIONS:
        simple, compound = _functions(values)
        tiers = [*tiers[:3], simple, *tiers[3:], compound]
    if rare and count <= _MOST_VARIABLES_FOR_FUNCTIONS:
        if choice.functions:
            tiers += _corners(values)
        if choice.degree is None and count > 1:
            tiers.append(monomials(count, highest + 1))
    penalties: dict[Term, float] = {}
    for rank, tier in enumerate(tiers):
        penalties |= dict.fromkeys(tier, 2 * np.log(len(penalties) + len(tier)) + 0.5 * rank)
    if rough and choice.functions:
        penalties = penalties | _rough(values, highest) | penalties
    return penalties


def default_degree(variables: int) -> int:
    """The highest that keeps each equation under about a hundred terms."""
    if variables == 1:
        return 5
    return 3 if variables <= 5 else 2 if variables <= 12 else 1


def polynomial_count(variables: int, degree: int) -> int:
    """Of the terms that `monomials` gives up to that degree."""
    return sum(comb(variables, used) * comb(degree, used) for used in range(4))


def monomials(variables: int, degree: int) -> list[Term]:
    """All of exactly that degree, in at most three different variables."""
    chosen = combinations_with_replacement(range(variables), degree)
    terms = [Term(tuple((i, str(each.count(i))) for i in sorted(set(each)))) for each in chosen]
    return [term for term in terms if len(term.factors) <= 3]


def are_amounts(values: Variables) -> Bool[np.ndarray, " variables"]:
    """Which columns stay positive, but for noise."""
    return np.asarray(values.min(axis=0) > -0.05 * values.max(axis=0))


def _functions(values: Variables) -> tuple[list[Term], list[Term]]:
    """Functions of one variable, then their products; each only where the data's range suits it."""
    low, high = values.min(axis=0), values.max(axis=0)
    variables = range(values.shape[1])
    # Over a short arc a sine is a polynomial, and over very many turns it is only noise.
    angles = [i for i in variables if high[i] - low[i] > 0.5 and max(high[i], -low[i]) < 100]
    amounts = np.flatnonzero(are_amounts(values)).tolist()
    waves = [(i, function) for i in angles for function in ("sin", "cos")]
    simple = [Term((wave,)) for wave in waves]
    simple += [Term(((i, str(power)),), (i, power)) for i in amounts for power in (1, 2)]
    simple += [Term(((i, "decay"),)) for i in angles if low[i] > -3 and high[i] < 30]
    divisors = [(i, "inverse") for i in variables if low[i] * high[i] > 0]
    simple += [Term((divisor,)) for divisor in divisors]
    simple += [Term(((i, "log"),)) for i in variables if low[i] > 0]
    compound = [Term(pair) for pair in combinations(waves, 2)]
    compound += [
        Term((*term.factors, (i, "1")), term.saturation)
        for term in simple
        for i in variables
        if term.factors[0] != (i, "inverse") and not (term.saturation and term.saturation[0] == i)
    ]
    # As in polar coordinates.
    compound += [Term((wave, by)) for wave in waves for by in divisors if wave[0] != by[0]]
    # Outflow under a head, and quadratic drag: neither is often part of a product.
    simple += [Term(((i, "sqrt"),)) for i in variables if low[i] > 0]
    simple += [Term(((i, "drag"),)) for i in _reversing(values)]
    return simple, compound


def _rough(values: Variables, highest: int) -> dict[Term, float]:
    """Dry friction, quadratic drag, rectifiers and outflow under a head. There are a few for each
    variable, so they suit more variables than other functions do."""
    count, signed = values.shape[1], _reversing(values)
    terms = [Term(((i, function),)) for i in signed for function in ("sign", "drag", "abs")]
    terms += [Term(((i, "sqrt"),)) for i in np.flatnonzero(are_amounts(values)).tolist()]
    return dict.fromkeys(terms, 2 * np.log(polynomial_count(count, highest) + 6 * count) + 2)


def _corners(values: Variables) -> tuple[list[Term], list[Term]]:
    """Rectifiers and limiters of variables that change sign, then their products with others."""
    signed = _reversing(values)
    plain = [Term(((i, function),)) for i in signed for function in ("abs", "tanh")]
    products = [
        Term((*term.factors, (i, "1")))
        for term in plain
        for i in range(values.shape[1])
        if i != term.factors[0][0]
    ]
    return plain + [Term(((i, "1"),), (i, HARD)) for i in signed], products


def _reversing(values: Variables) -> list[int]:
    """The columns that go well to either side of zero."""
    low, high = values.min(axis=0), values.max(axis=0)
    return np.flatnonzero(np.minimum(high, -low) > 0.1 * (high - low)).tolist()
