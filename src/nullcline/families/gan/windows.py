"""The windows of the data that the critic is shown."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from nullcline.backends.jax.generator import Window
from nullcline.data.dataset import Data
from nullcline.models.network import ScaledNetwork

if TYPE_CHECKING:
    from nullcline.shapes import Columns, Int

# For the slope of the measurements' log density: random features for each state, and their ridge.
_FEATURES, _RIDGE = 12, 1e-3


@dataclass(frozen=True, eq=False)
class Windows:
    """Every stretch of `horizon` intervals, and the shorter ones at the ends of a run: each
    interval is then in equally many."""

    # All the rows. The entries for an interval are at the row to which it leads.
    rows: Window
    # The first and last row of each.
    spans: Int[np.ndarray, "windows 2"]
    horizon: int
    rng: np.random.Generator

    @classmethod
    def of(
        cls,
        data: Data,
        network: ScaledNetwork,
        spacing: float,
        horizon: int,
        rng: np.random.Generator,
    ) -> Self:
        """From whole rows, scaled as the network sees them. The time may be one of the inputs."""
        states = len(network.states)

        def scaled(inputs: np.ndarray, times: np.ndarray) -> list[np.ndarray]:
            seen = np.column_stack(network.seen(times, data.measured, inputs))
            return np.hsplit((seen - network.centre) / network.size, [states])

        measured, before = scaled(data.input_ends[0], data.times - data.intervals)
        after = scaled(data.input_ends[1], data.times)[1]
        derivatives = log_density_derivatives(measured, rng)
        rows = measured, data.intervals / spacing, before, after, *derivatives
        spans = [
            np.add.outer(np.arange(run.start + 1 - horizon, run.stop - 1), [0, horizon]).clip(
                run.start, run.stop - 1
            )
            for run in data.runs
            if run.stop - run.start > 1
        ]
        return cls(Window._make(map(np.float32, rows)), np.concatenate(spans), horizon, rng)

    def draw(self, shape: tuple[int, ...]) -> Window:
        """An array of random ones."""
        spans, own = self.spans[self.rng.integers(len(self.spans), size=shape)], self.rows
        rows = spans[..., :1] + np.arange(self.horizon + 1)
        real, rows = rows <= spans[..., 1:], np.minimum(rows, spans[..., 1:])
        first, later = rows[..., 0], rows[..., 1:]
        return Window(
            own.measured[rows],
            own.lengths[later] * real[..., 1:],
            own.inputs_before[later],
            own.inputs_after[later],
            own.slope[first],
            own.bend[first],
        )


def log_density_derivatives(points: Columns, rng: np.random.Generator) -> tuple[Columns, Columns]:
    """The first two along each axis, at each point, by score matching on random features."""
    count, states = points.shape
    spread = np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), 1.0)
    z = (points - points.mean(axis=0)) / spread
    directions = rng.normal(size=(states, _FEATURES * states)) * 1.5 / np.sqrt(states)
    through = z[rng.integers(count, size=_FEATURES * states)]
    units = np.tanh(z @ directions - np.sum(through.T * directions, axis=0))
    features = np.column_stack([units, z, np.ones(count)])
    # Few points bear out less detail.
    ridge = _RIDGE + _FEATURES / count
    gram = features.T @ features / count + ridge * np.eye(features.shape[1])
    # The slope s that minimises the mean of s² + 2·s' is that of the log density.
    unit_slopes = np.mean(1 - units**2, axis=0)[:, None] * directions.T
    weights = -np.linalg.solve(gram, np.vstack([unit_slopes, np.eye(states + 1, states)]))
    inner, linear = weights[: -states - 1], weights[-states - 1 : -1]
    bend = (1 - units**2) @ (directions.T * inner) + linear.diagonal()
    return features @ weights / spread, bend / spread**2
