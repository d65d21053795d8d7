"""A record too long to linearise at once: parts are fitted apart, and pooled by their precision."""

from collections.abc import Callable
from functools import partial

import numpy as np

from nullcline.data.dataset import Data
from nullcline.fitting.checking.uncertainty import covariance_root, posterior_of
from nullcline.fitting.engine.estimate import Estimate
from nullcline.fitting.engine.posterior import inverse_root
from nullcline.fitting.engine.shooting import descend
from nullcline.fitting.progress import Progress
from nullcline.workers import everywhere

_MOST_ROWS = 100_000
# Numbers in one part's Jacobian and banded factor.
_MOST_ENTRIES = 20_000_000
_BLOCKS, _LEAST_BLOCK = 10, 1000


def interleaved(data: Data, estimate: Estimate) -> list[Data]:
    """Blocks are dealt out in turn, so that each part sees all kinds of motion."""
    size = len(estimate.scales)
    rows = min(_MOST_ROWS, _MOST_ENTRIES // (size * (14 * size + int(estimate.free.sum()))))
    count = -(-len(data) // rows)
    if count == 1:
        return [data]
    blocks = count * int(np.clip(rows // _LEAST_BLOCK, 1, _BLOCKS))
    turn = np.arange(len(data)) * blocks // len(data) % count
    return [data.keep(turn == index).trimmed(leading=True) for index in range(count)]


def pooled(
    finish: Callable[[Data], Estimate], parts: list[Data], progress: Progress
) -> tuple[Estimate, np.ndarray]:
    """The first part's estimate under the pooled parameters, and the root of their covariance."""
    others, first = everywhere(partial(_fitted, finish), parts[1:]), finish(parts[0])
    precision = _precision(first)
    pull = np.zeros(len(precision))
    for index, (theta, own) in enumerate(others, 1):
        progress("Fitting all the data", 0.8 + 0.15 * index / len(parts))
        precision, pull = precision + own, pull + own @ (theta - first.model.theta)
    root = inverse_root(precision)[0]
    moved = first.with_theta(first.model.theta + root @ (root.T @ pull))
    followed, _ = descend(moved.but(free=np.zeros_like(first.free)), iterations=4)
    return followed.but(free=first.free, converged=first.converged), root


def _fitted(finish: Callable[[Data], Estimate], part: Data) -> tuple[np.ndarray, np.ndarray]:
    estimate = finish(part)
    return estimate.model.theta, _precision(estimate)


def _precision(estimate: Estimate) -> np.ndarray:
    root = covariance_root(posterior_of(estimate))
    if not root.any():
        return root
    inverse = inverse_root(root @ root.T)[0]
    return inverse @ inverse.T
