"""The density of the states that noise drives: after a time, and in the long run."""

import numpy as np
import pandas as pd

from nullcline.backends.ensemble import ensemble
from nullcline.backends.kernel import Kernel
from nullcline.backends.points import Points
from nullcline.errors import NullclineError
from nullcline.models.base import Model
from nullcline.shapes import Float, Members, Paths, PerInput, PerRow

# Paths for a histogram, and its cells along each side for one state and for two: about 400 and 25
# paths to a cell.
_PATHS = 40_000
_CELLS = {1: 100, 2: 40}
# For the long run: fewer paths, each looked at many times; and the steps at which to give up.
_LONG_PATHS, _LOOKS, _MOST_STEPS = 3000, 32, 100_000
# Paths have mixed when the total variation between two stretches, and their correlation with
# their starts, are down to a few times what sampling leaves.
_MIXED, _FORGOTTEN = 0.03, 0.1
# The logarithm of a density that is as good as none, against the highest.
_TAIL = 12.0
# The share of the paths that may blow up without changing the picture.
_MOST_LOST = 0.01


class DensityPaths:
    """Random paths of a model under constant inputs."""

    def __init__(self, model: Model, inputs: PerInput, step: float, seed: int) -> None:
        assert model.domain is not None
        self.model, self.domain, self.inputs, self.step = model, model.domain, inputs, step
        self.rng = np.random.default_rng(seed)

    def density(self, starts: Members | None, time: float, sides: list[int]) -> pd.DataFrame:
        """Of the states `sides`, that long after the starts; with none, in the long run."""
        if starts is None:
            return self._stationary(sides)
        first = starts[np.arange(max(_PATHS, len(starts))) % len(starts)]
        return self._histogram(self._paths(first, np.array([0, time]))[-1], sides)

    def _stationary(self, sides: list[int]) -> pd.DataFrame:
        if self.model.sees_time:
            raise NullclineError("The model changes with time, so it has no stationary density.")
        exact = (
            self._by_formula() if len(self.model.states) == 1 and not self.model.interval else None
        )
        return self._histogram(self._long_run(), sides) if exact is None else exact

    def _paths(self, first: Members, times: PerRow) -> Paths:
        held, restarts = np.tile(self.inputs, (len(times), 1)), np.arange(len(times)) == 0
        parts = ensemble(
            self.model, times, (held, held), restarts, lambda _: first, self.step, self.rng
        )
        found = np.concatenate([paths for _, paths in parts])
        if (lost := np.isnan(found[-1]).any(axis=1).mean()) > _MOST_LOST:
            raise NullclineError(
                f"{lost:.0%} of the paths blow up, so there is no density. Ask for an earlier "
                "time, or give the model a term that holds them."
            )
        return found

    def _long_run(self) -> Members:
        """Paths from all over the data, for twice as long each time, until they have mixed."""
        size = len(self.model.states)
        first = states = self.domain.sample(_LONG_PATHS, self.rng)[:, :size]
        steps, before = 4 * _LOOKS, first
        while steps < _MOST_STEPS:
            looks = self._paths(states, np.linspace(0, steps * self.step, _LOOKS))
            kept = np.isfinite(looks[-1]).all(axis=1)
            states, now = looks[-1], looks[:, kept].reshape(-1, size)
            recall = np.nan_to_num(np.corrcoef(first[kept].T, states[kept].T)[:size, size:])
            if _variation(before, now) < _MIXED and np.abs(recall).max() < _FORGOTTEN:
                return now
            steps, before = 2 * steps, now
        raise NullclineError(
            f"The paths had not settled by time {steps * self.step:.3g}: they spread for ever, or "
            "seldom pass from one part of the state space to another. Ask for the density at a "
            "time."
        )

    def _by_formula(self) -> pd.DataFrame | None:
        """exp(∫ 2f/g²)/g², if the noise never vanishes and both tails fall away."""
        low, high, kernel = self.domain.low[0], self.domain.high[0], Kernel(self.model)
        x = np.linspace(low - 3 * (high - low), high + 3 * (high - low), 7001)
        points = Points(np.zeros(len(x)), x[:, None], np.tile(self.inputs, (len(x), 1)))
        drift, variance = kernel.rates(points)[:, 0], kernel.process_covariance(points)[:, 0, 0]
        if not (np.isfinite(drift).all() and variance.min() > 1e-6 * np.median(variance)):
            return None
        slope = 2 * drift / variance
        logs = (np.cumsum(slope) - slope / 2) * (x[1] - x[0]) - np.log(variance)
        inside = np.flatnonzero((x >= low) & (x <= high))
        faint = logs < logs[inside].max() - _TAIL
        first, last = inside[~faint[inside]][[0, -1]]
        left, right = np.flatnonzero(faint[:first]), last + np.flatnonzero(faint[last:])
        if not (len(left) and len(right)):
            return None
        shown = np.linspace(x[left[-1]], x[right[0]], 4 * _CELLS[1])
        logs = np.interp(shown, x, logs)
        density = np.exp(logs - logs.max())
        density /= density.sum() * (shown[1] - shown[0])
        return density_table(self.model, [0], [shown], density)

    def _histogram(self, states: Members, sides: list[int]) -> pd.DataFrame:
        points = states[np.isfinite(states).all(axis=1)][:, sides]
        ends = np.quantile(points, [2e-4, 1 - 2e-4], axis=0).T
        density, edges = np.histogramdd(points, _CELLS[len(sides)], ends.tolist(), density=True)
        return density_table(self.model, sides, [(e[1:] + e[:-1]) / 2 for e in edges], density)


def density_table(
    model: Model,
    sides: list[int],
    axes: list[Float[np.ndarray, " cells"]],
    density: Float[np.ndarray, "*cells"],
) -> pd.DataFrame:
    """A row for each cell of the grid: its states, and `density`."""
    columns = [*np.meshgrid(*axes, indexing="ij"), density]
    names = [model.states[side] for side in sides]
    names.append("density_" if "density" in names else "density")
    return pd.DataFrame({name: each.ravel() for name, each in zip(names, columns, strict=True)})


def _variation(one: Members, other: Members) -> float:
    """The largest over the states, between their shares in ten ranges."""
    found = []
    for a, b in zip(one.T, other.T, strict=True):
        edges = np.quantile(b, np.linspace(0, 1, 11)[1:-1])
        shares = [np.bincount(np.searchsorted(edges, v), minlength=10) / len(v) for v in (a, b)]
        found.append(np.abs(shares[0] - shares[1]).sum() / 2)
    return float(max(found))
