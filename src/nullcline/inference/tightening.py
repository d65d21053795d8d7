"""The stages that take any first values of the parameters to tight nodes."""

from functools import partial

import numpy as np

from nullcline.data.dataset import half_range
from nullcline.inference.estimate import LOOSE, Estimate
from nullcline.inference.hyperparameters import refine
from nullcline.inference.shooting import Shooting, descend
from nullcline.inference.sticking import while_rounded
from nullcline.shapes import PerState

# A hidden state's scale is at most this many times the change in it that the columns would show.
_MOST_UNSEEN = 10.0


def first_stage(start: Estimate) -> Estimate | None:
    """Trapezoid defects with the measured nodes held, then released. No guess can overflow them."""
    held = with_nodes_held(start)
    return held and released(held, start)


def with_nodes_held(start: Estimate) -> Estimate | None:
    """The fit of trapezoid defects between the measured values; None if it is not finite."""
    held = start.with_solver(scheme="trapezoid").with_observation(sigma=start.sigma / 100)
    held = held.with_process(level=100.0)
    problem = Shooting(held)
    if not np.isfinite(problem.cost(held, *problem.residuals(held))):
        # Noise may have carried a node below zero, where a logarithm or a ratio fails.
        held = held.but(nodes=np.maximum(held.nodes, 1e-3 * held.scales))
    held = while_rounded(lambda each: descend(each, iterations=30, tolerance=1e-3)[0], held)
    return held if np.isfinite(problem.cost(held, *problem.residuals(held))) else None


def released(held: Estimate, start: Estimate) -> Estimate:
    """That fit, with the nodes as loose as they were at its start."""
    loose = rescaled(held).with_observation(sigma=start.sigma, most_ratio=1.0)
    return while_rounded(partial(refine, rounds=2, iterations=10), loose.with_process(level=LOOSE))


def with_tight_nodes(estimate: Estimate) -> Estimate:
    """Fitted under less and less process noise, until it is nearly a free run."""
    nets = estimate.model.has_network
    refit = partial(refine, iterations=15, priors=nets, rounds=4 if nets else 1, tolerance=0.1)
    while estimate.process.is_loose:
        estimate = rescaled(estimate).with_process(level=estimate.process.level / 6)
        estimate = while_rounded(refit, estimate.with_observation(most_ratio=3.0))
    return estimate


def rescaled(estimate: Estimate) -> Estimate:
    """Hidden states take the size that they have turned out to have."""
    hidden = [state in estimate.model.hidden for state in estimate.model.states]
    found = np.maximum(half_range(estimate.nodes), 0.01 * np.abs(estimate.nodes).max(axis=0))
    if any(hidden) and None in estimate.model.measured_states:
        found = np.fmin(found, _MOST_UNSEEN * _visible_changes(estimate))
    return estimate.but(scales=np.where(hidden, found, estimate.scales))


def _visible_changes(estimate: Estimate) -> PerState:
    """The change in each state that would move some column by its scale, wherever it is measured.
    A state that is large after a dose may be tiny at every measurement, behind a large gain."""
    data, model = estimate.data, estimate.model
    slopes = np.abs(
        estimate.observe(estimate.nodes, derivatives=True).by_state[:, : len(data.scales)]
    )
    cells = data.seen & ~np.isin(model.outputs, model.differenced)
    least = np.min(slopes, axis=0, where=cells[:, :, None], initial=np.inf)
    return np.min(data.scales[:, None] / np.where(least < np.inf, least, 0), axis=0)
