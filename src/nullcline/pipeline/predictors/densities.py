"""The density of a random model's states: after a time, and in the long run."""

import numpy as np
import pandas as pd

from nullcline.backends.ensemble import ensemble
from nullcline.backends.jax.segments import rates_at, scatter_at
from nullcline.errors import NullclineError
from nullcline.models.base import Model
from nullcline.models.markov import MarkovGrid
from nullcline.result import Uncertainty

PATHS = 40_000
# Cells along each side, for one state and for two.
_CELLS = {1: 100, 2: 40}
_LONG_PATHS, _LOOKS, _MOST_STEPS = 3000, 32, 100_000
# Settled: the total variation between two stretches, and what the paths recall of their starts.
_SETTLED, _FORGOTTEN = 0.03, 0.1
# The logarithm of a density that is as good as none, against the highest.
_TAIL = 12.0


def density_after(
    model: Model,
    trust: Uncertainty,
    starts: np.ndarray,
    time: float,
    inputs: np.ndarray,
    sides: list[int],
    rng: np.random.Generator,
) -> pd.DataFrame:
    if isinstance(model, MarkovGrid):
        shares = np.bincount(model.box_of(starts), minlength=len(model.cells)) / len(starts)
        matrix = model.matrix
        for _ in range(round(time / model.lag)):
            shares, before = matrix @ shares, shares
            if np.abs(shares - before).sum() < 1e-15:
                break
        return _on_boxes(model, shares, sides)
    first = starts[np.arange(max(PATHS, len(starts))) % len(starts)]
    return _histogram(
        model, _looks(model, trust, first, np.array([0, time]), inputs, rng)[-1], sides
    )


def stationary_density(
    model: Model, trust: Uncertainty, inputs: np.ndarray, sides: list[int], rng: np.random.Generator
) -> pd.DataFrame:
    if isinstance(model, MarkovGrid):
        return _on_boxes(model, model.stationary(), sides)
    if model.sees_time:
        raise NullclineError("The model changes with time, so it has no stationary density.")
    exact = _by_formula(model, inputs) if len(model.states) == 1 else None
    return (
        _histogram(model, _long_run(model, trust, inputs, rng), sides) if exact is None else exact
    )


def _looks(
    model: Model,
    trust: Uncertainty,
    first: np.ndarray,
    times: np.ndarray,
    inputs: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    held, restarts = np.tile(inputs, (len(times), 1)), np.arange(len(times)) == 0
    parts = ensemble(
        model, times, (held, held), restarts, lambda _: first, trust.path_step or np.inf, rng
    )
    found = np.concatenate([paths for _, paths in parts])
    if (lost := np.isnan(found[-1]).any(axis=1).mean()) > 0.01:
        raise NullclineError(
            f"{lost:.0%} of the paths blow up, so there is no density. Ask for an earlier time, or "
            "give the model a term that holds them."
        )
    return found


def _long_run(
    model: Model, trust: Uncertainty, inputs: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Paths from all over the data, for twice as long each time, until they have mixed."""
    domain, size = model.domain, len(model.states)
    assert domain is not None and trust.path_step is not None
    first = states = domain.sample(_LONG_PATHS, rng)[:, :size]
    steps, before = 4 * _LOOKS, first
    while steps < _MOST_STEPS:
        times = np.linspace(0, steps * trust.path_step, _LOOKS)
        looks = _looks(model, trust, states, times, inputs, rng)
        kept = np.isfinite(looks[-1]).all(axis=1)
        states, now = looks[-1], looks[:, kept].reshape(-1, size)
        recall = np.corrcoef(first[kept].T, states[kept].T)[:size, size:]
        if _variation(before, now) < _SETTLED and np.nan_to_num(np.abs(recall)).max() < _FORGOTTEN:
            return now
        steps, before = 2 * steps, now
    raise NullclineError(
        f"The paths had not settled by time {steps * trust.path_step:.3g}: they spread for ever, "
        "or seldom pass from one part of the state space to another. Ask for the density at a time."
    )


def _variation(one: np.ndarray, other: np.ndarray) -> float:
    """The largest over the states, between their shares in ten ranges."""
    found = []
    for a, b in zip(one.T, other.T, strict=True):
        edges = np.quantile(b, np.linspace(0, 1, 11)[1:-1])
        shares = [np.bincount(np.searchsorted(edges, v), minlength=10) / len(v) for v in (a, b)]
        found.append(np.abs(shares[0] - shares[1]).sum() / 2)
    return float(max(found))


def _by_formula(model: Model, inputs: np.ndarray) -> pd.DataFrame | None:
    """exp(∫ 2f/g²)/g², if the noise never vanishes and both tails fall away."""
    domain = model.domain
    assert domain is not None
    low, high = domain.low[0], domain.high[0]
    x = np.linspace(low - 3 * (high - low), high + 3 * (high - low), 7001)
    points = np.zeros(len(x)), x[:, None], np.tile(inputs, (len(x), 1))
    drift, variance = (
        rates_at(model.bare(), *points)[:, 0],
        scatter_at(model.bare(), *points)[:, 0, 0],
    )
    if not (np.isfinite(drift).all() and variance.min() > 1e-6 * np.median(variance)):
        return None
    slope = 2 * drift / variance
    logs = (np.cumsum(slope) - slope / 2) * (x[1] - x[0]) - np.log(variance)
    inside = np.flatnonzero((x >= low) & (x <= high))
    faint = logs < logs[inside].max() - _TAIL
    dense = inside[~faint[inside]]
    left, right = np.flatnonzero(faint[: dense[0]]), dense[-1] + np.flatnonzero(faint[dense[-1] :])
    if not (len(left) and len(right)):
        return None
    shown = np.linspace(x[left[-1]], x[right[0]], 4 * _CELLS[1])
    logs = np.interp(shown, x, logs)
    density = np.exp(logs - logs.max())
    return _table(model, [0], [shown], density / density.sum() / (shown[1] - shown[0]))


def _histogram(model: Model, states: np.ndarray, sides: list[int]) -> pd.DataFrame:
    points = states[np.isfinite(states).all(axis=1)][:, sides]
    ends = np.quantile(points, [2e-4, 1 - 2e-4], axis=0).T
    density, edges = np.histogramdd(points, _CELLS[len(sides)], ends.tolist(), density=True)
    return _table(model, sides, [(each[1:] + each[:-1]) / 2 for each in edges], density)


def _on_boxes(model: MarkovGrid, shares: np.ndarray, sides: list[int]) -> pd.DataFrame:
    cells = model.cells[:, sides]
    density = np.zeros(cells.max(axis=0) + 1)
    np.add.at(density, tuple(cells.T), shares / model.width[sides].prod())
    axes = [
        model.low[side] + (np.arange(count) + 0.5) * model.width[side]
        for side, count in zip(sides, density.shape, strict=True)
    ]
    return _table(model, sides, axes, density)


def _table(
    model: Model, sides: list[int], axes: list[np.ndarray], density: np.ndarray
) -> pd.DataFrame:
    columns = [*np.meshgrid(*axes, indexing="ij"), density]
    names = [model.states[side] for side in sides]
    names.append("density" + "_" * ("density" in names))
    return pd.DataFrame({name: each.ravel() for name, each in zip(names, columns, strict=True)})
