"""The data and the model in the units of the training, and the way back."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from nullcline.backends.jax.generator import Generator, Window
from nullcline.data.dataset import Data
from nullcline.inference.estimate import Estimate
from nullcline.models.network import Network
from nullcline.models.noisy import POWERS, Noisy

if TYPE_CHECKING:
    from nullcline.shapes import Bool, Columns, Float

# In usual intervals. The sub-steps would not resolve a longer one, so a window ends there.
_LONGEST = 4
# Gaussian bumps that make up the slope of a column's log density, for each state; and their ridge.
_BUMPS, _RIDGE = 12, 1e-3


def whole_rows(data: Data) -> Data:
    """Those that measure every state, in pieces that a window can cross."""
    whole = data.seen.all(axis=1)
    # Dropping a row would lose its inputs; and a censored row is not missing by chance.
    lost = ~whole & (data.has_hold | data.censored.any(axis=1))
    data = data.cut(lost | np.roll(lost, 1)).take(whole)
    if not len(data):
        return data
    return data.cut((data.intervals == 0) | (data.intervals > _LONGEST * data.spacing))


class Windows:
    """Every stretch of `horizon` intervals in some whole rows, and the shorter ones at the ends of
    a run: each interval is then in equally many."""

    def __init__(self, data: Data, network: Network, spacing: float, horizon: int, rng) -> None:
        states, self._rng, self._horizon = len(network.states), rng, horizon
        centre, size = network.centre, network.size
        self._measured = ((data.measured - centre[:states]) / size[:states]).astype(np.float32)
        self._lengths = (data.intervals / spacing).astype(np.float32)
        times = data.times - data.intervals, data.times
        self._inputs = [
            ((np.column_stack([inputs, time])[:, : len(size) - states] - centre[states:]) / size[states:]).astype(np.float32)
            for inputs, time in zip(data.input_ends, times, strict=True)
        ]
        self._slope, self._bend = (each.astype(np.float32) for each in _log_density_derivatives(self._measured.astype(float), rng))
        spans = []
        for run in data.runs:
            if run.stop - run.start > 1:
                begins = np.arange(run.start - horizon + 1, run.stop - 1)
                spans.append(np.column_stack([begins, begins + horizon]).clip(run.start, run.stop - 1))
        self._spans = np.concatenate(spans)

    def draw(self, shape: tuple[int, ...]) -> Window:
        """An array of random ones."""
        spans = self._spans[self._rng.integers(len(self._spans), size=shape)]
        rows = spans[..., :1] + np.arange(self._horizon + 1)
        real, rows = rows <= spans[..., 1:], np.minimum(rows, spans[..., 1:])
        before, after = (each[rows[..., 1:]] for each in self._inputs)
        lengths, first = (self._lengths[rows] * real)[..., 1:], rows[..., 0]
        return Window(self._measured[rows], lengths, before, after, self._slope[first], self._bend[first])


def _log_density_derivatives(points: Columns, rng: np.random.Generator) -> tuple[Columns, Columns]:
    """The first two along each axis, by score matching (Hyvärinen 2005) on random features."""
    count, states = points.shape
    spread = points.std(axis=0) + 1e-6
    z = (points - points.mean(axis=0)) / spread
    directions = rng.normal(size=(states, _BUMPS * states)) * 1.5 / np.sqrt(states)
    through = z[rng.integers(count, size=_BUMPS * states)]
    units = np.tanh(z @ directions - np.sum(through.T * directions, axis=0))
    features = np.column_stack([units, z, np.ones(count)])
    gram = features.T @ features / count + (_RIDGE + 10 / count) * np.eye(features.shape[1])
    slopes = np.vstack([np.mean(1 - units**2, axis=0)[:, None] * directions.T, np.eye(states + 1, states)])
    weights = -np.linalg.solve(gram, slopes)
    inner, linear = weights[: -states - 1], weights[-states - 1 : -1]
    bend = (1 - units**2) @ (directions.T * inner) + linear.diagonal()
    return features @ weights / spread, bend / spread**2


def generator_of(start: Estimate, spacing: float) -> tuple[Generator, Bool[np.ndarray, " weights"]]:
    """The start's model in the windows' units; and which of its weights may change."""
    model = start.model
    network, states = model.drift, len(model.states)
    centre, size = network.centre[:states], network.size[:states]
    scaled = network.replace(
        centre=np.zeros_like(network.centre),
        size=np.ones_like(network.size),
        speed=network.speed * spacing / size,
        timed=False,
    )
    magnitude = np.abs(centre) + size
    units = model.units * magnitude[:, None] ** np.arange(POWERS) * spacing / size[:, None] ** 2
    offered = np.ones((states, POWERS), dtype=bool)
    offered[:, 1] = start.nodes.min(axis=0) > -0.05 * start.nodes.max(axis=0)
    roots = np.where(offered, np.sqrt(np.maximum(model.shares, 0.05)), 0)
    weights = np.r_[network.theta, roots.ravel(), np.ones(states)]
    generator = Generator(weights, Noisy.of(scaled, units, roots**2), start.sigma / size, centre / magnitude, size / magnitude)
    return generator, np.r_[np.ones(len(network.theta), bool), offered.ravel(), np.ones(states, bool)]


def with_weights(start: Estimate, weights: Float[np.ndarray, " weights"]) -> Estimate:
    """The start, with a generator's weights for its own."""
    states = len(start.scales)
    drift, roots, sensors = np.split(np.asarray(weights, float), [-(POWERS + 1) * states, -states])
    sigma = np.maximum(start.sigma * np.abs(sensors), start.observation.floor)
    return start.with_theta(np.r_[drift, roots**2]).with_observation(sigma=sigma)
