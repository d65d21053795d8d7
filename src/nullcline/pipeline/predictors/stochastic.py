"""Forecasts of a random model: measurements set a cloud of states, which then spreads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from nullcline.backends.ensemble import ensemble
from nullcline.backends.jax.segments import readings
from nullcline.data.dataset import Data
from nullcline.fitting.engine.estimate import Estimate
from nullcline.fitting.forecasting.forecast import warm_up
from nullcline.fitting.stochastic.filtering import FilterRun
from nullcline.models.base import Model
from nullcline.result import Uncertainty

_MOST_PATHS, _LEAST_PATHS, _PATH_ROWS = 4000, 400, 4_000_000
_MOST_SUBSTEPS = 2000
# The shares of the paths that may blow up, and that may lie outside the data, unremarked.
_LOST, _STRAYED = 0.025, 0.25
Draw = Callable[[int], np.ndarray]


@dataclass(frozen=True)
class Spread:
    """By row: the mean of each column, the 95% range of a new measurement, and a `witness`."""

    data: Data
    values: np.ndarray
    low: np.ndarray
    high: np.ndarray
    states: np.ndarray
    begun: np.ndarray


def filter_ready(estimate: Estimate, trust: Uncertainty) -> Estimate:
    domain, size = estimate.model.domain, len(estimate.scales)
    assert domain is not None and trust.substep is not None
    counts = np.ceil(estimate.data.intervals / trust.substep - 0.01).clip(1, _MOST_SUBSTEPS)
    return estimate.but(
        model=estimate.model.bare(),
        anchor=((domain.low + domain.high) / 2)[:size],
        steps=counts.astype(int),
        scheme="explicit",
    )


def spread(model: Model, trust: Uncertainty, data: Data, rng: np.random.Generator) -> Spread:
    count = int(np.clip(_PATH_ROWS // len(data), _LEAST_PATHS, _MOST_PATHS))
    data, setting, draw = (_measured if model.interval else _filtered)(
        model, trust, data, count, rng
    )
    latest = np.maximum.accumulate(np.where(setting, np.arange(len(data)), -1))
    tilts = (
        rng.normal(size=(count, trust.root.shape[1])) @ trust.root.T if trust.root.size else None
    )
    values, low, high = np.full((3, *data.seen.shape), np.nan)
    states = np.full((len(data), len(model.states)), np.nan)
    for rows, paths in walk(model, trust, data, setting, draw, rng, tilts):
        columns = observed(model, data.take(rows), paths)
        noise = rng.normal(size=columns.shape) * trust.noise_at(columns)
        # A path that blew up is beyond either end.
        ends = (np.nan_to_num(columns + noise, nan=end) for end in (-np.inf, np.inf))
        low[rows], high[rows] = (
            np.quantile(each, share, axis=1, method="nearest")
            for each, share in zip(ends, (0.025, 0.975), strict=True)
        )
        # One that is about to must not carry the mean with it.
        reach = 100 * (high[rows] - low[rows])
        tame = columns.clip((low[rows] - reach)[:, None], (high[rows] + reach)[:, None])
        values[rows] = np.nansum(tame, axis=1) / np.sum(~np.isnan(tame), axis=1)
        states[rows] = witness(model, paths, data.inputs[rows])
    lost = np.isnan(states).any(axis=1)
    values[lost] = low[lost] = high[lost] = np.nan
    return Spread(data, values, low, high, states, latest >= data.run_begin)


def walk(
    model: Model,
    trust: Uncertainty,
    data: Data,
    setting: np.ndarray,
    draw: Draw,
    rng: np.random.Generator,
    tilts: np.ndarray | None = None,
) -> Iterator[tuple[slice, np.ndarray]]:
    restarts, step = setting | data.first, trust.path_step or np.inf
    return ensemble(model, data.times, data.input_ends, restarts, draw, step, rng, tilts)


def observed(model: Model, data: Data, paths: np.ndarray) -> np.ndarray:
    """The columns, by row and path."""
    repeated = data.take(np.repeat(np.arange(len(data)), paths.shape[1]))
    found = readings(model.bare().without_starts(), repeated, paths.reshape(len(repeated), -1))
    return found.values.reshape(*paths.shape[:2], -1)


def witness(model: Model, paths: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """For each row, a state to warn by: NaN or outside the data, if enough of the paths are."""
    assert model.domain is not None
    few = paths[:, :40]
    points = np.concatenate([few, np.repeat(inputs[:, None], few.shape[1], axis=1)], axis=2)
    distances = model.domain.distance(points.reshape(-1, points.shape[2])).reshape(few.shape[:2])
    far = np.argsort(np.nan_to_num(distances), axis=1)[:, int((1 - _STRAYED) * few.shape[1])]
    lost = np.isnan(paths).any(axis=2).mean(axis=1) > _LOST
    return np.where(lost[:, None], np.nan, np.nan_to_num(few[np.arange(len(few)), far]))


def _filtered(
    model: Model, trust: Uncertainty, data: Data, count: int, rng: np.random.Generator
) -> tuple[Data, np.ndarray, Draw]:
    estimate, setting, _, warm = warm_up(model, trust, data)
    size = len(model.states)
    means, roots = np.full((len(warm), size), np.nan), np.zeros((len(warm), size, size))
    if warm.any():
        part = estimate.on(estimate.data.take(warm), estimate.nodes[warm]).but(model=model)
        part = filter_ready(part, trust)
        passed = FilterRun(part).run(part)
        scaled = np.nan_to_num(passed.covariances / part.scales / part.scales[:, None], posinf=0)
        sizes, directions = np.linalg.eigh(scaled)
        means[warm] = passed.means
        roots[warm] = part.scales[:, None] * directions * np.sqrt(sizes.clip(0))[:, None]
    return (
        estimate.data,
        setting,
        lambda row: means[row] + rng.normal(size=(count, size)) @ roots[row].T,
    )


def _measured(
    model: Model, trust: Uncertainty, data: Data, count: int, rng: np.random.Generator
) -> tuple[Data, np.ndarray, Draw]:
    """A chain starts from full rows; from all of a snapshot, if several share a time."""
    full = np.asarray(data.seen.all(axis=1))
    moment = np.cumsum(data.first | (data.intervals > 0))

    def draw(row: int) -> np.ndarray:
        together = np.arange(*np.searchsorted(moment, [moment[row], moment[row] + 1]))
        members = together[full[together]]
        if not len(members):
            return np.full((count, len(model.states)), np.nan)
        return data.measured[rng.choice(members, count)]

    return data, np.isin(moment, moment[full]), draw
