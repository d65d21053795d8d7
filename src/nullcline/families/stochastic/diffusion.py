"""Learning the noise that drives each state of a learned drift."""

from itertools import combinations

import numpy as np

from nullcline.inference.estimate import Estimate
from nullcline.inference.filter_fits import most_likely
from nullcline.inference.filtering import Scoring
from nullcline.inference.multistart import Optimum
from nullcline.inference.optimize.levenberg import predicted_gain
from nullcline.models.noisy import POWERS, Noisy
from nullcline.shapes import Bool, Float, PerState

# In deviance: what a noise that depends on the state must earn beyond its BIC penalty, since a
# constant one is the usual case.
_DEPENDENCE_PENALTY = 4.0


def regressed_rates(
    start: Estimate, features: Float[np.ndarray, "rows features"]
) -> Float[np.ndarray, "features states"]:
    """The rates of the nodes on these features. A measured state's start the interval, as Itô's
    do; with hidden states, whose nodes are smoothed, they stand at its middle."""
    moving = np.flatnonzero(start.data.intervals > 0)
    weights = np.sqrt(start.data.intervals[moving, None])
    design = features[moving - 1]
    if start.model.hidden:
        design = (design + features[moving]) / 2
    norms = np.linalg.norm(design, axis=0) + 1e-300
    changes = (start.nodes[moving] - start.nodes[moving - 1]) / weights
    return np.linalg.lstsq(design / norms * weights, changes)[0] / norms[:, None]


def jump_variances(estimate: Estimate) -> PerState:
    """The mean square of each state's jumps from node to node, in unit time."""
    data, nodes = estimate.data, estimate.nodes
    moving = np.flatnonzero(data.intervals > 0)
    return np.mean((nodes[moving] - nodes[moving - 1]) ** 2 / data.intervals[moving, None], axis=0)


def with_constant_noise(estimate: Estimate) -> Estimate:
    """Each state is driven by a constant noise, at first as large as its jumps."""
    nodes, jumps = estimate.nodes, jump_variances(estimate)
    sizes = np.column_stack([np.mean(np.abs(nodes) ** power, axis=0) for power in range(POWERS)])
    constant = np.tile(np.arange(POWERS) == 0, (len(jumps), 1))
    model = Noisy.of(estimate.model, jumps[:, None] / sizes, constant.astype(float))
    return estimate.with_model(model).with_parameters(
        free=np.r_[estimate.free, constant.ravel()],
        precision=np.pad(estimate.parameters.precision, (0, constant.size)),
    )


def offered_powers(estimate: Estimate) -> Bool[np.ndarray, "states powers"]:
    """Those of each state on which its variance may depend."""
    offered = np.ones((len(estimate.scales), POWERS), dtype=bool)
    # A variance in proportion to the state needs a state that is an amount.
    offered[:, 1] = estimate.nodes.min(axis=0) > -0.05 * estimate.nodes.max(axis=0)
    return offered


def with_best_diffusion(estimate: Estimate) -> Estimate:
    """Let each state's noise depend on it, where that earns its penalty."""
    size, penalty = len(estimate.scales), np.log(estimate.data.seen.sum())
    places = len(estimate.free) - POWERS * size + np.arange(POWERS * size).reshape(size, POWERS)
    offered = offered_powers(estimate)

    def freeing(near: Estimate, used: Bool[np.ndarray, "states powers"]) -> Estimate:
        free = near.free.copy()
        free[places] = used
        return near.with_parameters(free=free)

    def tried(near: Estimate, used: Bool[np.ndarray, "states powers"]) -> Optimum[Estimate]:
        theta = near.model.theta.copy()
        kept = np.where(used, theta[places] + 1e-9, 0)
        theta[places] = kept * (theta[places].sum(axis=1) / (kept.sum(axis=1) + 1e-300))[:, None]
        fitted, cost = most_likely(freeing(near, used).with_theta(theta), 15, tolerance=0.1)
        return Optimum(
            fitted, cost + penalty * used.sum() + _DEPENDENCE_PENALTY * used[:, 1:].sum()
        )

    plain = tried(estimate, estimate.free[places])
    local = Scoring.at(freeing(plain.point, offered))
    if not local.finite or predicted_gain(local.quadratic()) < _DEPENDENCE_PENALTY:
        return plain.point
    best = tried(plain.point, offered)
    for state in range(size):
        around, own = best.point, np.flatnonzero(offered[state])
        for powers in (each for count in range(1, POWERS) for each in combinations(own, count)):
            used = around.free[places]
            used[state] = np.isin(np.arange(POWERS), powers)
            best = min(best, tried(around, used), key=lambda each: each.deviance)
    return min(plain, best, key=lambda each: each.deviance).point
