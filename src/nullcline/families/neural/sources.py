"""What each rate depends on, found by stepwise regression on products of the variables."""

from functools import reduce
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from nullcline.families.neural.weak_form import Windows, tempering
from nullcline.shapes import Bool, Float

Term = tuple[int, ...]
Column = Float[np.ndarray, " windows"]

# The variables that one rate's network may see, and the products by which they are found.
MOST_SOURCES, _MOST_TERMS = 10, 40
# The most promising products are tested exactly, so many at a time.
_SHORTLIST = 12
# The variables of which all products are tested; and the most turns of adding and dropping.
_TELLING, _TURNS = 4, 8
# A product must take this share of what is left; less may be the error of the quadrature.
_LEAST_SHARE = 0.02
# Nor may its effect rest on fewer windows than about this.
_LEAST_SUPPORT = 12.0
# Of a rate's variance: what is left when it is as good as explained.
_EXPLAINED = 1e-6
# Of the largest: smaller singular values of the linear term are rounding.
_RANK = 1e-7
# Of a rate's deviation: a change that is usual even if it mostly rests, and an error that is small.
_LEAST_DEVIATION, _LEAST_ERROR = 0.1, 0.005


class Sources(NamedTuple):
    """Of one rate."""

    # The variables in which it is not linear, the most telling first.
    curved: list[int]
    # The largest sets of those that are multiplied together.
    interactions: list[set[int]]
    # The variables, and last the constant, that its linear term needs.
    linear: Bool[np.ndarray, " variables+1"]
    # The mean square by which the regression would miss new windows.
    error: float
    residuals: Column


def robust_sources(
    windows: Windows, seen: Float[np.ndarray, "rows variables"], state: int
) -> tuple[Sources, Column]:
    """Those of a state's rate, and a weight for each window, which is small where it misleads.

    A few fast excursions would otherwise decide the search, though the quadrature and the splines
    through blanks err most there.
    """
    changes = windows.changes[:, state]
    weights = tempering(changes, _LEAST_DEVIATION * changes.std())
    found = Regressions(windows.weighted(weights), seen).sources(weights * changes, state)
    trust = tempering(found.residuals / weights, _LEAST_ERROR * changes.std())
    if np.sum((trust * found.residuals) ** 2) < 0.5 * np.sum(found.residuals**2):
        weights = np.minimum(weights, trust)
        found = Regressions(windows.weighted(weights), seen).sources(weights * changes, state)
    found = found._replace(residuals=found.residuals / weights)
    return found, tempering(found.residuals, _LEAST_ERROR * changes.std())


class Regressions:
    """Of any rate on a linear term and a few products."""

    def __init__(self, windows: Windows, seen: Float[np.ndarray, "rows variables"]) -> None:
        self._integrals, deviations = windows.integrals, np.maximum(seen.std(axis=0), 1e-12)
        self._values = np.asfortranarray((seen - seen.mean(axis=0)) / deviations)
        self._linear = windows.linear(self._values)
        left, sizes, _ = np.linalg.svd(self._linear, full_matrices=False)
        self._basis = left[:, sizes > _RANK * sizes[0]]
        # Screening needs no more precision, and takes half the time.
        self._single = single = self._values.astype(np.float32)
        self._factors = np.hstack([single, single**2 - 1])
        self._sizes = np.maximum(self._factors.T**2 @ single**2, 1e-12)
        # The deviance that the best of all the products gains by chance, with room to spare.
        self._chance = 4 * np.log(seen.shape[1]) + 8

    def sources(self, changes: Column, own: int) -> Sources:
        """By turns, products are added while they help, and dropped if they are no longer needed.
        `own` is the state whose changes they are."""
        left, terms = changes - self._basis @ (self._basis.T @ changes), list[Term]()
        floor = _EXPLAINED * changes @ changes
        inverse = _inverse_gram(self._linear)
        effects = (inverse @ (changes @ self._linear)) ** 2 / inverse.diagonal()
        leading = [own, *np.argsort(-effects[:-1])[:_TELLING].tolist()]
        for _ in range(_TURNS):
            before = set(terms)
            terms = self._needed(left, self._added(left, terms, leading, floor), floor)
            if set(terms) == before:
                break
        curved = list(dict.fromkeys(each for term in terms for each in term))[:MOST_SOURCES]
        design, count = np.hstack([self._linear, self._columns(terms)]), self._linear.shape[1]
        costs = np.r_[np.full(count - 1, np.log(len(changes))), np.zeros(1 + len(terms))]
        losses, squares = _eliminated(design, changes, costs, floor)
        error = cross_validated(squares, len(changes), int(np.count_nonzero(losses)))
        kept = np.flatnonzero(losses)
        left = changes - design[:, kept] @ (
            _inverse_gram(design[:, kept]) @ (changes @ design[:, kept])
        )
        while len(
            weak := np.flatnonzero((support := _support(design[:, kept], changes)) < costs[kept])
        ):
            # Half at a time, since one of two that are alike may be needed.
            kept = np.delete(kept, weak[np.argsort(support[weak])[: (len(weak) + 1) // 2]])
        return Sources(
            curved,
            _interactions(terms, curved),
            np.isin(np.arange(count), kept),
            float(error),
            left,
        )

    def _added(
        self, changes: Column, terms: list[Term], leading: list[int], floor: float
    ) -> list[Term]:
        basis = np.linalg.qr(self._beyond_linear(terms))[0]
        left = changes - basis @ (basis.T @ changes)
        offered, terms = self._promising(left, terms, leading), list(terms)
        columns = self._beyond_linear(offered)
        rounding = 1e-8 * np.sum(columns**2, axis=0) + 1e-300
        columns -= basis @ (basis.T @ columns)
        gram, moments, squares = columns.T @ columns, left @ columns, left @ left
        while len(terms) < _MOST_TERMS and squares > floor:
            gains = moments**2 / (np.abs(gram.diagonal()) + rounding)
            if not gains[at := gains.argmax()] > self._cost * squares / len(left):
                break
            pivot, squares = gram[at] / gram[at, at], squares - gains[at]
            moments, gram = moments - moments[at] * pivot, gram - np.outer(gram[at], pivot)
            terms.append(offered[at])
        return terms

    def _needed(self, changes: Column, terms: list[Term], floor: float) -> list[Term]:
        """The most telling first."""
        design, kept = self._beyond_linear(terms), np.arange(len(terms))
        while True:
            losses = _eliminated(design[:, kept], changes, np.full(len(kept), self._cost), floor)[0]
            kept = kept[np.argsort(-losses)[: np.count_nonzero(losses)]]
            support = _support(design[:, kept], changes)
            if support.min(initial=np.inf) > _LEAST_SUPPORT:
                return [terms[at] for at in kept]
            kept = np.delete(kept, support.argmin())

    @property
    def _cost(self) -> float:
        """The deviance that a product must gain."""
        windows, linear = self._basis.shape
        return windows * max(_LEAST_SHARE, self._chance / max(windows - linear, 1))

    def _promising(self, left: Column, terms: list[Term], leading: list[int]) -> list[Term]:
        """Of x·y and x²·y, those that correlate best with what is left; the same of the chosen
        terms times any variable; and all the low products of the most telling variables, and
        of the `leading` ones: the rate's own state, and those with the clearest linear effects."""
        single, at_rows = self._single, (self._integrals.T @ left).astype(np.float32)
        count, pulled = single.shape[1], single * at_rows[:, None]
        scores = (self._factors.T @ pulled) ** 2 / self._sizes
        found: list[Term] = [*_best(np.triu(scores[:count]))]
        found += [(first, first, second) for first, second in _best(scores[count:])]
        if parents := terms[:_SHORTLIST]:
            chosen = np.array([single[:, each].prod(axis=1) for each in parents])
            scores = (chosen @ pulled) ** 2 / (chosen**2 @ single**2 + 1e-12)
            found += [(*parents[at], other) for at, other in _best(scores)]
        for variables in ([leading[0], *(each for term in terms for each in term)], leading):
            few = list(dict.fromkeys(variables))[:_TELLING]
            found += [each for n in (2, 3) for each in combinations_with_replacement(few, n)]
            # Other variables would stand in for what a cubic leaves of a saturating function.
            found += [(each,) * n for n in (4, 5) for each in few]
        return list(dict.fromkeys(tuple(sorted(each)) for each in found))

    def _columns(self, terms: list[Term]) -> Float[np.ndarray, "windows terms"]:
        products = np.array(
            [reduce(np.multiply, map(self._values.T.__getitem__, each)) for each in terms]
        )
        return self._integrals @ products.reshape(len(terms), len(self._values)).T

    def _beyond_linear(self, terms: list[Term]) -> Float[np.ndarray, "windows terms"]:
        columns = self._columns(terms)
        return columns - self._basis @ (self._basis.T @ columns)


def _interactions(terms: list[Term], curved: list[int]) -> list[set[int]]:
    sets = [set(each) for each in dict.fromkeys(frozenset(term) & set(curved) for term in terms)]
    return [each for each in sets if each and not any(each < other for other in sets)]


def _best(scores: Float[np.ndarray, "_ _"]) -> list[tuple[int, int]]:
    places = np.argpartition(-scores.ravel(), min(_SHORTLIST, scores.size - 1))[:_SHORTLIST]
    return [divmod(int(at), scores.shape[1]) for at in places]


def _support(
    design: Float[np.ndarray, "windows terms"], changes: Column
) -> Float[np.ndarray, " terms"]:
    """Each column's score statistic under White's variance. It is at most the number of windows
    that show the column's effect, so a few wild ones cannot raise it."""
    duals = design @ _inverse_gram(design)
    weights = changes @ duals
    without = (changes - design @ weights)[:, None] + duals * weights / np.sum(duals**2, axis=0)
    return np.nan_to_num(weights**2 / np.sum((duals * without) ** 2, axis=0))


def _inverse_gram(design: Float[np.ndarray, "windows terms"]) -> Float[np.ndarray, "terms terms"]:
    gram = design.T @ design
    return np.linalg.inv(gram + np.diag(1e-10 * gram.diagonal() + 1e-12))


def _eliminated(
    design: Float[np.ndarray, "windows terms"], changes: Column, costs: np.ndarray, floor: float
) -> tuple[Float[np.ndarray, " terms"], float]:
    """Drop each column that gains less deviance than it costs. Returns what dropping each of the
    others would add to the squared error, zero for those dropped; and the squared error."""
    inverse = _inverse_gram(design)
    weights, kept = inverse @ (changes @ design), np.ones(len(inverse), dtype=bool)
    squares = max(np.sum((changes - design @ weights) ** 2), floor)
    needed = costs * squares / max(len(changes) - len(inverse), 1)
    while True:
        losses = np.divide(weights**2, inverse.diagonal(), out=np.zeros(len(inverse)), where=kept)
        shares = np.divide(
            losses, needed, out=np.full(len(inverse), np.inf), where=kept & (needed > 0)
        )
        if not shares.min(initial=np.inf) < 1:
            return np.where(kept, np.maximum(losses, 1e-300), 0), squares
        at = shares.argmin()
        pivot, kept[at], squares = inverse[at] / inverse[at, at], False, squares + losses[at]
        weights, inverse = weights - weights[at] * pivot, inverse - np.outer(inverse[at], pivot)


def cross_validated(squares: np.ndarray | float, count: int, parameters: float) -> np.ndarray:
    """The mean square error of a regression on new cases, by generalised cross-validation."""
    return np.asarray(squares / count / max(1 - parameters / count, 1e-3) ** 2)
