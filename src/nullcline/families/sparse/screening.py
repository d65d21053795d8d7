"""Cutting a large library down, one equation at a time, before the engine sees it.

A state's change over a few rows is the integral of its terms, which is a linear regression.
"""

from itertools import product

import numpy as np

from nullcline.data.dataset import Data
from nullcline.errors import NullclineError
from nullcline.families.sparse import Sparse
from nullcline.families.sparse.library import MOST_TERMS, Screened
from nullcline.families.sparse.terms import monomials, polynomial_count
from nullcline.inference.first_nodes import measured_nodes
from nullcline.inference.optimize.subsets import Regression, triangle
from nullcline.shapes import States

# With fewer variables, the engine takes the whole library at little cost.
_LEAST_VARIABLES = 8
# Terms for each equation: the most that one regression takes, and the likeliest that are kept,
# a few more than an equation may have.
_MOST_OFFERED, _KEPT = 2500, 10
# Over the spread: how far states move within a window. Further would blur, and less is noise.
_MOVE = 0.7
# Of the changes' squares: what the trapezoid rule may leave, and which must earn no term.
_FLOOR = 3e-3


def screen(choice: Sparse, data: Data) -> Screened | None:
    """The terms that are worth a search; None if the library is small enough as it is."""
    nodes = measured_nodes(data)
    values = np.column_stack([nodes, data.inputs])
    variables, degree = values.shape[1], choice.degree or 2
    if variables < _LEAST_VARIABLES:
        return None
    if (count := polynomial_count(variables, degree)) > _MOST_OFFERED:
        raise NullclineError(
            f"This library has {count:,} terms for each equation, and the limit is "
            f"{_MOST_OFFERED:,}. Use a lower degree or fewer states."
        )
    terms = [term for power in range(degree + 1) for term in monomials(variables, power)]
    columns = np.ones((len(data), len(terms)))
    for at, term in enumerate(terms):
        for index, power in term.factors:
            columns[:, at] *= values[:, index] ** int(power)
    areas = np.cumsum((columns + np.roll(columns, 1, axis=0)) * data.intervals[:, None] / 2, axis=0)
    window = _window(data, nodes)
    inside = data.run[window:] == data.run[:-window]
    design, changes = ((each[window:] - each[:-window])[inside] for each in (areas, nodes))
    sizes = np.linalg.norm(design, axis=0) + 1e-300
    design, changes = np.hsplit(triangle(np.hstack([design / sizes, changes])), [len(terms)])
    rows = inside.sum() / window
    penalties = np.full(len(terms), np.log(max(rows, 2)) + 2 * np.log(len(terms)))
    found: Screened = {}
    for state, target in enumerate(changes.T):
        regression = Regression(design, target, penalties, rows, _FLOOR * target @ target)
        likely = sorted({0, 1 + state, *regression.greedy(_KEPT)})
        best = regression.search([], likely, MOST_TERMS)[0]
        found |= dict.fromkeys(product([state], (terms[at] for at in likely)), 0.0)
        for at, value in zip(best, regression.solve(best)[0], strict=True):
            found[state, terms[at]] = value / sizes[at]
    return found


def _window(data: Data, nodes: States) -> int:
    window, longest = 1, len(data) / len(data.runs) / 4
    while 2 * window <= longest and np.median(data.change_over(nodes, 2 * window)) < _MOVE**2:
        window *= 2
    return window
