"""Optima that differ from the best by an exchange of two parameters, which a search may miss."""

from itertools import combinations

import numpy as np

from nullcline.families.typed.optima import are_near
from nullcline.families.typed.switching import movables
from nullcline.inference.estimate import Estimate
from nullcline.inference.objective import PLAUSIBLE
from nullcline.inference.sampled_rates import some_points
from nullcline.inference.shooting import predicted_cost
from nullcline.shapes import Int

# Rows on which each pair is tried first, and the most pairs; each takes one linearisation.
_FIRST_ROWS, _MOST_PAIRS = 300, 70
# If most pairs pass, they are tried again on this many times the rows.
_MORE_ROWS = 8
# A fit with no more rows than that, and this many parameters, can afford to follow every pair.
_FEW_PARAMETERS = 6
# An exchange is followed up if one step would bring its cost within this much of the best's, for
# each measurement: twice the noise in variance.
_PROMISING = 1.0
# Two values that are further apart are in different units.
_MOST_RATIO = 1e4
# The cosine between two rates, over some points, at which they are proportional.
_ALIKE = 0.9999


def hopeful_exchanges(best: Estimate) -> list[Estimate]:
    """The estimate with each pair exchanged and held, where that may fit as well."""
    system = best.system
    # All the values of a parameter that differs by a column are exchanged together.
    places = np.array(system.shared_places or range(len(system.parameters)), dtype=int)
    own = [np.flatnonzero(places == at) for at in np.unique(places)]
    count, pairs = len(own), (pair for pair in combinations(own, 2) if len(pair[0]) == len(pair[1]))
    # The time of a switch is searched for by itself.
    timed = {each.parameter for each in movables(system)}
    pairs = (pair for pair in pairs if timed.isdisjoint(np.concatenate(pair)))
    twins = [_twin(best, np.array(pair)) for pair in pairs]
    hopeful = [each for each in twins if each and _may_match(each, best)][:_MOST_PAIRS]
    # One step cannot follow a gain that must change many times over.
    if not hopeful or (count <= _FEW_PARAMETERS and len(best.data) < _FIRST_ROWS):
        return hopeful
    rows, tried = _FIRST_ROWS, len(hopeful)
    hopeful = _promising(hopeful, best, rows)
    # The first of very many rows may show too little of the motion to rule any out.
    while 2 * len(hopeful) > tried and (rows := _MORE_ROWS * rows) <= len(best.data):
        hopeful = _promising(hopeful, best, rows)
    return hopeful


def _promising(twins: list[Estimate], best: Estimate, rows: int) -> list[Estimate]:
    """Those that one step brings near the best fit, on so many of the first rows. The step is
    exact in the hidden states of linear equations."""

    def cost(estimate: Estimate) -> float:
        part = estimate.on(estimate.data.take(slice(rows)), estimate.nodes[:rows])
        return predicted_cost(part.with_solver(counts=estimate.solver.counts[:rows]), finished=True)

    limit = cost(best) + _PROMISING * best.data.seen[:rows].sum() + PLAUSIBLE
    return [twin for twin in twins if cost(twin) < limit]


def _twin(best: Estimate, pair: Int[np.ndarray, "2 labels"]) -> Estimate | None:
    """With the two exchanged and held; None if they cannot be."""
    theta = best.model.theta.copy()
    theta[pair] = theta[pair[::-1]]
    low, high = np.sort(np.abs(theta[pair]).mean(axis=1))
    twin = best.with_theta(theta)
    system = best.model.ode_system
    if system and any(system.parameters[at] in system.noise_parameters for at in pair.flat):
        return None
    allowed = np.array_equal(theta, best.parameters.clipped(theta))
    if not (allowed and high < _MOST_RATIO * low) or are_near(twin, best):
        return None
    return twin.with_parameters(free=best.free & ~np.isin(np.arange(len(theta)), pair))


def _may_match(twin: Estimate, best: Estimate) -> bool:
    """With no state hidden, each rate must stay as it was, but for a factor that another parameter
    may take up."""
    if best.model.hidden:
        return True
    points = some_points(best).take(slice(1, None, 8))
    new, old = (each.kernel.rates(points) for each in (twin, best))
    lengths = np.linalg.norm(new, axis=0) * np.linalg.norm(old, axis=0)
    return bool(np.all(np.abs(np.sum(new * old, axis=0)) >= _ALIKE * lengths))
