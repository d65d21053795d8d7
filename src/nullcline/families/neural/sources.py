"""What each rate depends on, found by stepwise regression on products of the variables."""

from typing import NamedTuple

import numpy as np

from nullcline.families.neural.weak_form import Windows
from nullcline.shapes import Bool, Float

Term = tuple[int, ...]
Column = Float[np.ndarray, " windows"]

# The variables that one rate's network may see, and the products by which they are found.
MOST_SOURCES, _MOST_TERMS = 10, 40
# The most promising products are tested exactly, so many at a time.
_SHORTLIST = 12
# A product must take this share of what is left; less may be the error of the quadrature.
_LEAST_SHARE = 0.02
# Of a rate's variance: what is left when it is as good as explained.
_EXPLAINED = 1e-6
# Of the largest: smaller singular values of the linear term are rounding.
_RANK = 1e-7


class Sources(NamedTuple):
    """Of one rate."""

    # The variables in which it is not linear, the most telling first.
    curved: list[int]
    # The variables, and last the constant, that its linear term needs.
    linear: Bool[np.ndarray, " variables+1"]
    # The mean square by which the regression would miss new windows.
    error: float


class Regressions:
    """Of any rate on a linear term and a few products."""

    def __init__(self, windows: Windows, seen: Float[np.ndarray, "rows variables"]) -> None:
        self._integrals = windows.integrals
        deviations = np.maximum(seen.std(axis=0), 1e-12)
        self._values = np.asfortranarray((seen - seen.mean(axis=0)) / deviations)
        self._single = self._values.astype(np.float32)
        self._linear = self._integrals @ np.column_stack([self._values, np.ones(len(seen))])
        left, sizes, _ = np.linalg.svd(self._linear, full_matrices=False)
        self._basis = left[:, sizes > _RANK * sizes[0]]
        squares = self._values**2
        self._sizes = np.maximum(squares.T @ squares, 1e-12)
        self._cubes = (self._values**3 - self._values * np.mean(squares**2, axis=0)).T
        self._cubes /= np.maximum(np.linalg.norm(self._cubes, axis=1, keepdims=True), 1e-12)
        # The deviance that the best of all the products gains by chance, with room to spare.
        self._chance = 4 * np.log(seen.shape[1]) + 8

    def sources(self, changes: Column) -> Sources:
        """By adding products while they help, and then dropping whatever is not needed."""
        terms = self._added(changes)
        design, linear = (
            np.column_stack([self._linear, self._columns(terms)]),
            self._linear.shape[1],
        )
        gram, moments = design.T @ design, design.T @ changes
        inverse = np.linalg.inv(gram + np.diag(1e-10 * gram.diagonal() + 1e-12))
        weights, kept = inverse @ moments, np.ones(len(gram), dtype=bool)
        squares = max(np.sum((changes - design @ weights) ** 2), _EXPLAINED * changes @ changes)
        noise = squares / max(len(changes) - len(gram), 1)
        needed = np.full(len(gram), max(self._chance * noise, _LEAST_SHARE * squares))
        needed[:linear] = noise * np.log(len(changes))
        needed[linear - 1] = 0
        while True:
            with np.errstate(divide="ignore", invalid="ignore"):
                losses = weights**2 / inverse.diagonal()
                shares = np.where(kept & (needed > 0), losses / needed, np.inf)
            if not shares[at := shares.argmin()] < 1:
                break
            pivot, kept[at], squares = inverse[at] / inverse[at, at], False, squares + losses[at]
            weights, inverse = weights - weights[at] * pivot, inverse - np.outer(inverse[at], pivot)
        order = [at for at in np.argsort(-shares[linear:]) if kept[linear + at]]
        curved = list(dict.fromkeys(each for at in order for each in terms[at]))[:MOST_SOURCES]
        return Sources(curved, kept[:linear], cross_validated(squares, len(changes), kept.sum()))

    def _added(self, changes: Column) -> list[Term]:
        basis, terms = self._basis, list[Term]()
        left = changes - basis @ (basis.T @ changes)
        least = max(_LEAST_SHARE, self._chance / max(len(left) - basis.shape[1], 1))
        while left @ left > _EXPLAINED * changes @ changes:
            offered, count = self._promising(left, terms), len(terms)
            columns = self._columns(offered)
            rounding = 1e-10 * np.sum(columns**2, axis=0) + 1e-300
            columns -= basis @ (basis.T @ columns)
            while len(terms) < _MOST_TERMS:
                sizes = np.sum(columns**2, axis=0)
                gains = (left @ columns) ** 2 / (sizes + rounding)
                if not gains[at := gains.argmax()] > least * (left @ left):
                    break
                unit = columns[:, at] / np.sqrt(sizes[at])
                left, columns = (
                    left - unit * (unit @ left),
                    columns - np.outer(unit, unit @ columns),
                )
                basis, terms = np.column_stack([basis, unit]), [*terms, offered[at]]
            if len(terms) in (count, _MOST_TERMS):
                break
        return terms

    def _promising(self, left: Column, terms: list[Term]) -> list[Term]:
        """The squares, products and cubes that correlate best with what is left; and the best of
        those that are a chosen term times one more variable."""
        values, at_rows = self._values, self._integrals.T @ left
        single = self._single
        pairs = np.triu(((single.T * at_rows.astype(np.float32)) @ single) ** 2 / self._sizes)
        best = np.argpartition(-pairs.ravel(), min(_SHORTLIST, pairs.size - 1))[:_SHORTLIST]
        found = [divmod(int(at), len(pairs)) for at in best]
        found += [(int(at),) * 3 for at in np.argsort(-np.abs(self._cubes @ at_rows))[:4]]
        if terms:
            chosen = np.array([values[:, each].prod(axis=1) for each in terms])
            scores = ((chosen * at_rows) @ values) ** 2 / (chosen**2 @ values**2 + 1e-12)
            for at in np.argsort(-scores.ravel())[:_SHORTLIST]:
                found.append((*terms[at // len(pairs)], int(at % len(pairs))))
        return list(dict.fromkeys(tuple(sorted(each)) for each in found))

    def _columns(self, terms: list[Term]) -> Float[np.ndarray, "windows terms"]:
        products = np.array([self._values[:, each].prod(axis=1) for each in terms])
        return self._integrals @ products.reshape(len(terms), len(self._values)).T


def cross_validated(squares: np.ndarray | float, count: int, parameters: float) -> np.ndarray:
    """The mean square error of a regression on new cases, by generalised cross-validation."""
    return np.asarray(squares / count / max(1 - parameters / count, 1e-3) ** 2)
