"""A filter along many sub-steps, and its derivatives.

The pass from row to row is made without derivatives. Given its beliefs, the sub-steps are
differentiated side by side, each in whichever mode is cheaper, and then chained.
"""

from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from nullcline.backends.jax.compiling import compiled
from nullcline.backends.jax.moments import Innovations, Scales, Substep, filter_step, unpacked
from nullcline.backends.jax.steps import product
from nullcline.data.dataset import Data
from nullcline.models.base import Model
from nullcline.shapes import Bool, CellMask, Columns, Curvature, Float, Int, PerColumn, States

# Batches of one size share a compiled program.
_BATCH = 256
_STATIC = ["euler", "likelihoods"]


class Information(NamedTuple):
    """In theta and then the columns' relative variances."""

    # Of the Jacobian with itself, the residual being its first column.
    products: Float[np.ndarray, "1+unknowns 1+unknowns"]
    # The sum of the outer products of each measurement's own gradient.
    scatter: Curvature


@dataclass(frozen=True)
class FilterPass:
    """By row, in the user's units."""

    # Of the state, once the row is known.
    means: States
    covariances: Float[np.ndarray, "rows states states"]
    # Of each column's value, before the row is known and without the sensor's noise.
    forecasts: Columns
    variances: Columns
    # −2 log likelihood, less constants.
    deviance: float
    # For each batch, the belief before each sub-step.
    beliefs: list[Float[np.ndarray, "batch moments"]]


class FilterKernel:
    """For any model and noise levels on the same rows, with the same sub-steps and scales."""

    def __init__(
        self,
        data: Data,
        counts: Int[np.ndarray, " rows"],
        scales: Scales,
        expected: States,
        stated: Bool[np.ndarray, "rows starts"],
        scored: CellMask,
        **options: Any,
    ) -> None:
        """A run's state is `expected` at its first row. The `scored` cells make the likelihood.
        The options are `euler` and `likelihoods`."""
        self._scales, self._scored, self._options = scales, scored, options
        self._ends = np.cumsum(counts) - 1
        row = np.repeat(np.arange(len(data)), counts)
        left = (self._ends[row] - np.arange(len(row))) / counts[row]
        last, first = (left == 0)[:, None], data.first[row]
        before, after = (each[row] for each in data.input_ends)
        substeps = Substep(
            time=data.times[row] - left * data.intervals[row],
            length=(data.intervals / counts)[row],
            u_begin=after + (left + 1 / counts[row])[:, None] * (before - after),
            u_end=np.where(
                first[:, None], data.inputs[row], after + left[:, None] * (before - after)
            ),
            measured=np.where(last, data.readings[row], np.nan),
            first=first,
            expected=expected[row],
            stated=stated[row] & last,
            sides=np.where(last, data.censoring.sides[row], 0) if data.censoring else None,
        )
        # The padding repeats the first sub-step, which needs nothing before it.
        padding = (0, -len(row) % _BATCH)
        batches = np.pad(np.arange(len(row)), padding).reshape(-1, _BATCH)
        self._batches = [jax.tree.map(itemgetter(rows), substeps) for rows in batches]
        self._weights = np.pad(scored[row] & last, [padding, (0, 0)]).reshape(*batches.shape, -1)
        size = len(scales.states)
        self._first = np.r_[expected[0] / scales.states, np.zeros(size * (size + 1) // 2)]

    def run(self, model: Model, variances: PerColumn) -> FilterPass:
        """`variances` are the sensors', over the columns' squared scales."""
        belief, found, (states, columns) = self._first, [], self._scales
        for batch in self._batches:
            belief, *each = _run(model, variances, self._scales, belief, batch, **self._options)
            found.append(each)
        befores, afters, parts = zip(*found, strict=True)
        rows = Innovations(*(np.concatenate(part)[self._ends] for part in zip(*parts, strict=True)))
        means, covariances = unpacked(np.concatenate(afters)[self._ends], len(states))
        terms = rows.error**2 / rows.error_variance + np.log(rows.error_variance)
        deviance = float(terms[self._scored].sum())
        return FilterPass(
            means * states,
            covariances * states * states[:, None],
            rows.mean * columns,
            rows.variance * columns**2,
            deviance if np.isfinite(deviance) else np.inf,
            list(befores),
        )

    def information(self, model: Model, variances: PerColumn, passed: FilterPass) -> Information:
        """Fisher's, with the gradient, along a pass that was made with the same arguments."""
        count = len(model.theta) + len(variances)
        carried = (
            np.zeros((len(self._first), count)),
            Information(np.zeros((count + 1, count + 1)), np.zeros((count, count))),
        )
        for batch in zip(passed.beliefs, self._batches, self._weights, strict=True):
            carried = _inform(model, variances, self._scales, carried, *batch, **self._options)
        return Information(*map(np.asarray, carried[1]))


@partial(compiled, static_argnames=_STATIC)
def _run(
    model: Model, variances: Array, scales: Scales, belief: Array, batch: Substep, **options: Any
) -> tuple[Array, Array, Array, Innovations]:
    """The last belief; and for each sub-step the belief before, that after, and its innovations."""

    def step(before: Array, substep: Substep) -> tuple[Array, tuple[Array, Array, Innovations]]:
        after, found = filter_step(model, variances, scales, before, substep, **options)
        return after, (before, after, found)

    last, found = jax.lax.scan(step, belief, batch)
    return last, *found


@partial(compiled, static_argnames=_STATIC)
def _inform(
    model: Model,
    variances: Float[Array, " columns"],
    scales: Scales,
    carried: tuple[Float[Array, "moments unknowns"], Information],
    beliefs: Float[Array, "batch moments"],
    batch: Substep,
    weights: Bool[Array, "batch columns"],
    **options: Any,
) -> tuple[Float[Array, "moments unknowns"], Information]:
    """The belief's response to the unknowns, and the information, after one more batch."""
    size, columns = beliefs.shape[1], len(variances)

    def outcome(given: Array, substep: Substep) -> tuple[Array, Innovations]:
        moved = model.replace(theta=given[size:-columns])
        after, own = filter_step(moved, given[-columns:], scales, given[:size], substep, **options)
        return jnp.concatenate([after, own.error, own.error_variance]), own

    def slopes(belief: Array, substep: Substep) -> tuple[Array, Innovations]:
        given = jnp.concatenate([belief, model.theta, variances])
        # A reverse sweep costs about three forward ones.
        mode = jax.jacfwd if len(given) <= 3 * (size + 2 * columns) else jax.jacrev
        return mode(outcome, has_aux=True)(given, substep)

    def chain(response: Array, slope: Array) -> tuple[Array, Array]:
        whole = product(slope[:, :size], response) + slope[:, size:]
        return whole[:size], whole[size:]

    jacobians, found = jax.vmap(slopes)(beliefs, batch)
    response, changes = jax.lax.scan(chain, carried[0], jacobians)
    # Fisher scoring is least squares on two residuals: of the mean, and of the variance.
    variance = found.error_variance
    standard = found.error / jnp.sqrt(variance)
    residuals = jnp.stack([standard, (1 - standard**2) / 2**0.5])
    factors = jnp.stack([1 / jnp.sqrt(variance), 1 / variance / 2**0.5])
    rows = jnp.stack([changes[:, :columns], changes[:, columns:]]) * factors[..., None]
    rows = jnp.where(weights[..., None], jnp.concatenate([residuals[..., None], rows], axis=3), 0)
    gradients = jnp.sum(rows[..., :1] * rows[..., 1:], axis=0).reshape(weights.size, -1)
    rows = rows.reshape(2 * weights.size, -1)
    products, scatter = carried[1]
    return response, Information(products + rows.T @ rows, scatter + gradients.T @ gradients)
