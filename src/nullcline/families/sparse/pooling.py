"""A record too long to linearise at once: parts are fitted apart, and pooled by their precision."""

from dataclasses import replace
from functools import partial

import numpy as np

from nullcline.data.dataset import Data
from nullcline.families.learned.trials import Finish, finished
from nullcline.inference.estimate import Estimate
from nullcline.inference.first_nodes import carry_over
from nullcline.inference.objective import inverse_factor
from nullcline.inference.shooting import descend, shooting_posterior
from nullcline.inference.step_counts import plan_steps
from nullcline.pipeline.candidate import Study
from nullcline.pipeline.solution import Solution
from nullcline.shapes import Curvature, Theta
from nullcline.time_limit import out_of_time
from nullcline.workers import everywhere

# In one part: rows, and numbers in its Jacobian and banded factor. Both keep it near 200 MB.
_MOST_ROWS, _MOST_ENTRIES = 100_000, 20_000_000
# Blocks in a part, so that each sees all kinds of motion; and their rows, so that starts are few.
_BLOCKS, _LEAST_BLOCK = 10, 1000
# The most by which a part's variance may exceed the first's, before it is given its own.
_SAME_NOISE = 1.2


def rows_in_a_part(estimate: Estimate) -> int:
    """The most that a model of this size is fitted to at once."""
    size = len(estimate.scales)
    return min(_MOST_ROWS, _MOST_ENTRIES // (size * (14 * size + int(estimate.free.sum()))))


def finished_in_parts(rows: int, finish: Finish, study: Study) -> Solution:
    """The first part's fit, under the parameters and the covariance of all of them."""
    data, count = study.data, -(-len(study.data) // rows)
    if count == 1:
        return finished(finish, study)
    blocks = count * int(np.clip(rows // _LEAST_BLOCK, 1, _BLOCKS))
    turn = np.arange(len(data)) * blocks // len(data) % count
    parts = [data.keep(turn == index).trimmed(leading=True) for index in range(count)]
    first, fitted = finish(parts[0]), np.count_nonzero(turn == 0)
    precision, gradient = _precision(first), np.zeros(len(first.free))
    others = everywhere(partial(_fitted, finish, first), parts[1:])
    for index in range(1, count):
        if out_of_time():
            break
        study.progress("Fitting all the data", 0.8 + 0.15 * index / count)
        theta, own = next(others)
        precision, gradient = precision + own, gradient + own @ (theta - first.model.theta)
        fitted += np.count_nonzero(turn == index)
    factor = inverse_factor(precision)[0]
    moved = first.with_theta(first.model.theta + factor @ (factor.T @ gradient))
    nodes = descend(moved.frozen(), iterations=4)[0].nodes
    solution = Solution.by_shooting(shooting_posterior(moved.but(nodes=nodes)))
    uncertainty = replace(solution.uncertainty, covariance_factor=factor)
    # The likelihood is the first part's alone.
    return replace(solution, rows=int(fitted), likelihood=None).with_uncertainty(uncertainty)


def _fitted(finish: Finish, first: Estimate, part: Data) -> tuple[Theta, Curvature]:
    """Under the noise of the first part, which saves finding it again; unless that does not fit."""
    start = plan_steps(carry_over(first, part).but(process=first.process))
    estimate, cost = descend(start, iterations=6, tolerance=1.0)
    if not (estimate.converged and cost < _SAME_NOISE * estimate.observations):
        estimate = finish(part)
    return estimate.model.theta, _precision(estimate)


def _precision(estimate: Estimate) -> Curvature:
    factor = shooting_posterior(estimate).covariance_factor
    if not factor.any():
        return factor
    inverse = inverse_factor(factor @ factor.T)[0]
    return inverse @ inverse.T
