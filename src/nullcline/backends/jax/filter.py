"""The filter along all the rows of an estimate, and its derivatives.

The pass from row to row is made without derivatives. Given its beliefs, the sub-steps are
differentiated side by side, each in whichever mode is cheaper, and then chained.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from nullcline.backends.jax.compiling import compiled
from nullcline.backends.jax.moments import Scales, Sight, Tick, follow, unpacked
from nullcline.backends.jax.steps import product
from nullcline.data.dataset import Data
from nullcline.fitting.engine.estimate import Estimate
from nullcline.fitting.engine.shooting import start_rows
from nullcline.models.base import Model

# The scheme of an estimate whose transitions are Euler-Maruyama's.
EULER = "euler"
_BATCH = 256
_LONGEST_GAP = 50


def substeps(data: Data, each: int) -> np.ndarray:
    """That many in a usual interval, and in proportion in a longer one."""
    usual = np.ceil(data.intervals / data.spacing - 0.01).clip(1, _LONGEST_GAP)
    return np.where(data.intervals > 0, each * usual, 1).astype(int)


class Information(NamedTuple):
    """In θ and then the columns' variances. `products` has the residual as its first row."""

    products: np.ndarray
    # The sum of the outer products of each measurement's own gradient.
    scatter: np.ndarray


@dataclass(frozen=True)
class Pass:
    """By row, in the user's units: the state once the row is known, and its columns before."""

    means: np.ndarray
    covariances: np.ndarray
    forecasts: np.ndarray
    deviations: np.ndarray
    # −2 log likelihood, less constants.
    deviance: float
    # For each batch, the belief before each sub-step.
    beliefs: list[np.ndarray]


class FilterRun:
    """Its points are estimates on the same rows, with the same steps and scales."""

    def __init__(self, estimate: Estimate) -> None:
        data, counts = estimate.data, estimate.steps
        self._options = {"euler": estimate.scheme == EULER, "relative": estimate.noise == "log"}
        self._scales = Scales(estimate.scales, estimate.column_scales)
        self._ends = np.cumsum(counts) - 1
        row = np.repeat(np.arange(len(data)), counts)
        left = (self._ends[row] - np.arange(len(row))) / counts[row]
        last, (before, after) = left == 0, (each[row] for each in data.input_ends)
        assert estimate.anchor is not None
        expected, telling = np.tile(estimate.anchor, (len(data), 1)), data.seen.copy()
        stated = [state for state, _ in estimate.model.stated_starts] * estimate.use_starts
        for column, state in enumerate(estimate.model.measured_states):
            if state is not None and state not in stated:
                # A run's first measurement of a state sets it, and so says nothing of the model.
                sets = data.first & data.seen[:, column]
                expected[sets, state], telling[sets, column] = data.measured[sets, column], False
        self.telling = telling
        ticks = Tick(
            time=data.times[row] - left * data.intervals[row],
            length=(data.intervals / counts)[row],
            u_begin=after + (left + 1 / counts[row])[:, None] * (before - after),
            u_end=np.where(last[:, None] & data.first[row, None], data.inputs[row], after)
            + left[:, None] * (before - after) * ~data.first[row, None],
            measured=np.where(last[:, None], data.measured[row], np.nan),
            first=data.first[row],
            expected=expected[row],
            stated=start_rows(estimate)[row] & last[:, None],
        )
        # The padding repeats the first sub-step, which needs nothing before it.
        index = np.r_[np.arange(len(row)), np.zeros(-len(row) % _BATCH, dtype=int)]
        weights = (telling[row] & last[:, None])[index] & (np.arange(len(index)) < len(row))[
            :, None
        ]
        self._weights = weights.reshape(-1, _BATCH, weights.shape[1])
        self._batches = [
            Tick(*(part[rows] for part in ticks)) for rows in index.reshape(-1, _BATCH)
        ]
        size = len(estimate.scales)
        self._first = np.r_[expected[0] / estimate.scales, np.zeros(size * (size + 1) // 2)]

    def run(self, point: Estimate) -> Pass:
        belief, found = self._first, []
        for ticks in self._batches:
            belief, *each = _run(*self._given(point), belief, ticks, **self._options)
            found.append(each)
        befores, afters, sights = zip(*found, strict=True)
        sight = Sight(*(np.concatenate(part)[self._ends] for part in zip(*sights, strict=True)))
        means, covariances = unpacked(np.concatenate(afters)[self._ends], len(point.scales))
        terms = sight.surprise**2 / sight.surprise_variance + np.log(sight.surprise_variance)
        deviance = float(terms[self.telling].sum())
        return Pass(
            means * point.scales,
            covariances * point.scales * point.scales[:, None],
            sight.mean * self._scales.columns,
            np.sqrt(sight.variance) * self._scales.columns,
            deviance if np.isfinite(deviance) else np.inf,
            list(befores),
        )

    def information(self, point: Estimate, passed: Pass) -> Information:
        count = len(point.model.theta) + len(point.sigma)
        carried = (
            np.zeros((len(self._first), count)),
            Information(np.zeros((count + 1, count + 1)), np.zeros((count, count))),
        )
        for batch in zip(passed.beliefs, self._batches, self._weights, strict=True):
            carried = _inform(*self._given(point), carried, *batch, **self._options)
        return Information(*map(np.asarray, carried[1]))

    def _given(self, point: Estimate) -> tuple[Model, np.ndarray, Scales]:
        return point.model, sensor_variances(point), self._scales


def sensor_variances(point: Estimate) -> np.ndarray:
    return (point.sigma / point.column_scales) ** 2


@partial(compiled, static_argnames=["euler", "relative"])
def _run(
    model: Model, variances: Array, scales: Scales, belief: Array, ticks: Tick, **options: bool
) -> tuple[Array, Array, Array, Sight]:
    def step(before: Array, tick: Tick) -> tuple[Array, tuple[Array, Array, Sight]]:
        after, sight = follow(model, variances, scales, before, tick, **options)
        return after, (before, after, sight)

    last, found = jax.lax.scan(step, belief, ticks)
    return last, *found


@partial(compiled, static_argnames=["euler", "relative"])
def _inform(
    model: Model,
    variances: Array,
    scales: Scales,
    carried: tuple[Array, Information],
    beliefs: Array,
    ticks: Tick,
    weights: Array,
    **options: bool,
) -> tuple[Array, Information]:
    size, columns = beliefs.shape[1], len(variances)

    def outcome(given: Array, tick: Tick) -> tuple[Array, Sight]:
        moved = model.replace(theta=given[size:-columns])
        after, sight = follow(moved, given[-columns:], scales, given[:size], tick, **options)
        return jnp.concatenate([after, sight.surprise, sight.surprise_variance]), sight

    def slopes(belief: Array, tick: Tick) -> tuple[Array, Sight]:
        given = jnp.concatenate([belief, model.theta, variances])
        mode = jax.jacfwd if len(given) <= 3 * (size + 2 * columns) else jax.jacrev
        return mode(outcome, has_aux=True)(given, tick)

    def chain(response: Array, slope: Array) -> tuple[Array, Array]:
        whole = product(slope[:, :size], response) + slope[:, size:]
        return whole[:size], whole[size:]

    found, sight = jax.vmap(slopes)(beliefs, ticks)
    response, changes = jax.lax.scan(chain, carried[0], found)
    # Fisher scoring is least squares on two residuals: of the mean, and of the variance.
    variance = sight.surprise_variance
    misses = sight.surprise / jnp.sqrt(variance)
    residuals = jnp.stack([misses, (1 - misses**2) / 2**0.5])
    factors = jnp.stack([1 / jnp.sqrt(variance), 1 / variance / 2**0.5])
    rows = jnp.stack([changes[:, :columns], changes[:, columns:]]) * factors[..., None]
    rows = jnp.where(weights[..., None], jnp.concatenate([residuals[..., None], rows], axis=3), 0)
    gradients = jnp.sum(rows[..., :1] * rows[..., 1:], axis=0).reshape(weights.size, -1)
    rows = rows.reshape(2 * weights.size, -1)
    products, scatter = carried[1]
    return response, Information(products + rows.T @ rows, scatter + gradients.T @ gradients)
