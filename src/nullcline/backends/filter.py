"""A filter along many sub-steps, and its derivatives.

The pass from row to row is made without derivatives. Given its beliefs, the sub-steps are
differentiated side by side, and then chained.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nullcline.backends.moments import Innovations, Scales, Substep, filter_step, unpacked
from nullcline.backends.native.mapping import evaluate, scan
from nullcline.backends.native.programs import LANES, Function, lanes_for, program_of
from nullcline.backends.native.recurrence import recur
from nullcline.data.dataset import Data
from nullcline.models.arrays import namespace
from nullcline.models.base import Model
from nullcline.models.likelihood import Likelihood
from nullcline.shapes import (
    Array,
    Bool,
    CellMask,
    Columns,
    Curvature,
    Float,
    Int,
    PerColumn,
    States,
    ThetaMask,
)

# The derivatives that are held at once: 8 MB.
_VALUES_A_BATCH = 1_000_000
# At most; each core then has a full set of lanes, on a small machine.
_PIECES = 2 * LANES


class Information(NamedTuple):
    """In the free parameters and then the columns' relative variances."""

    # Of the Jacobian with itself, the residual being its first column.
    products: Float[np.ndarray, "1+unknowns 1+unknowns"]
    # The sum of the outer products of each measurement's own gradient.
    scatter: Curvature


@dataclass(frozen=True)
class FilterPass:
    """By row, in the user's units."""

    # Of the state, or of its transform if the model has any, once the row is known.
    means: States
    covariances: Float[np.ndarray, "rows states states"]
    # Of each column's value, before the row is known and without the sensor's noise.
    forecasts: Columns
    variances: Columns
    # The best guess at that value.
    guesses: Columns
    # −2 log likelihood, less constants.
    deviance: float
    # The belief before each sub-step.
    beliefs: Float[np.ndarray, "substeps moments"]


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
        euler: bool,
        likelihoods: tuple[Likelihood, ...],
    ) -> None:
        """A run's state is `expected` at its first row. The `scored` cells make the likelihood."""
        self._scales, self._scored = scales, scored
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
            sides=np.where(last, data.censoring.sides[row], 0) if data.censoring else last[:, :0],
        )
        self._weights, size = scored[row] & last, len(scales.states)
        self._first = np.r_[expected[0] / scales.states, np.zeros(size * (size + 1) // 2)]
        self._substeps = np.ascontiguousarray(np.column_stack(substeps), dtype=float)
        self._side_by_side, self._places = _in_pieces(self._substeps, np.flatnonzero(first))
        shapes = (len(self._first) + len(likelihoods),), *(each.shape[1:] for each in substeps)
        self._function = Function(
            _outcome, (*shapes, *(each.shape for each in scales)), (euler, likelihoods)
        )

    def run(self, model: Model, variances: PerColumn) -> FilterPass:
        """`variances` are the sensors', over the columns' squared scales."""
        (states, columns), size = self._scales, len(self._first)
        steps, pieces, _ = self._side_by_side.shape
        found = scan(
            program_of(self._function._replace(compute=_outcome_and_forecasts), model),
            np.tile(np.r_[self._first, variances], (pieces, 1)),
            np.zeros((steps, 0)),
            self._side_by_side,
            np.tile(np.concatenate(self._scales), (pieces, 1)),
        ).reshape(steps * pieces, -1)
        at_rows = found.take(self._places[self._ends], axis=0)
        rows = Innovations(*np.hsplit(at_rows[:, size + len(columns) :], len(Innovations._fields)))
        means, covariances = unpacked(at_rows[:, :size], len(states))
        terms = rows.error**2 / rows.error_variance + np.log(rows.error_variance)
        deviance = float(terms[self._scored].sum())
        return FilterPass(
            means * states,
            covariances * states * states[:, None],
            rows.mean * columns,
            rows.variance * columns**2,
            rows.guess * columns,
            deviance if np.isfinite(deviance) else np.inf,
            np.vstack([self._first, found[self._places[:-1], :size]]),
        )

    def information(
        self, model: Model, variances: PerColumn, passed: FilterPass, free: ThetaMask
    ) -> Information:
        """Fisher's, with the gradient, along a pass that was made with the same arguments."""
        program, size = program_of(self._function, model, "all", free), len(self._first)
        count, scales = program.wanted + len(variances), np.concatenate(self._scales)
        response = np.zeros((size, count))
        products, scatter = np.zeros((count + 1, count + 1)), np.zeros((count, count))
        length = max(_VALUES_A_BATCH // (program.outputs * (size + count)), 1)
        for first in range(0, len(self._substeps), length):
            batch = slice(first, first + length)
            beliefs = passed.beliefs[batch]
            sensors, sizes = (np.tile(each, (len(beliefs), 1)) for each in (variances, scales))
            points = np.hstack([beliefs, sensors, self._substeps[batch], sizes])
            values, slopes, by_theta = evaluate(program, points)
            direct = np.concatenate([by_theta, slopes[:, :, size:]], axis=2)
            changes = recur(slopes[:, :, :size], direct, response)
            rows = _scoring_rows(values[:, size:], changes[:, size:], self._weights[batch])
            gradients = rows[0, :, :1] * rows[0, :, 1:] + rows[1, :, :1] * rows[1, :, 1:]
            rows, response = rows.reshape(-1, count + 1), changes[-1, :size]
            products += rows.T @ rows
            scatter += gradients.T @ gradients
        return Information(products, scatter)


def _in_pieces(
    substeps: Float[np.ndarray, "substeps fields"], starts: Int[np.ndarray, " runs"]
) -> tuple[Float[np.ndarray, "steps pieces fields"], Int[np.ndarray, " substeps"]]:
    """Pieces of whole runs, to be filtered side by side; and where each sub-step lies in them."""
    count = len(substeps)
    begins = starts[np.diff(starts * _PIECES // count, prepend=-1) > 0]
    lengths = np.diff(begins, append=count)
    if lanes_for(count // lengths.max()) == 1:
        return substeps[:, None], np.arange(count)
    piece = np.repeat(np.arange(len(begins)), lengths)
    places = (np.arange(count) - begins[piece]) * len(begins) + piece
    # A short piece goes on into the next, which is then not read.
    return substeps.take(np.arange(lengths.max())[:, None] + begins, axis=0, mode="clip"), places


def _scoring_rows(
    values: Float[np.ndarray, "substeps 2*columns"],
    changes: Float[np.ndarray, "substeps 2*columns unknowns"],
    weights: Bool[np.ndarray, "substeps columns"],
) -> Float[np.ndarray, "2 cells 1+unknowns"]:
    """Fisher scoring is least squares on two residuals: of the mean, and of the variance."""
    error, variance, by_error, by_variance = (
        half[weights] for both in (values, changes) for half in np.split(both, 2, axis=1)
    )
    rows = np.empty((2, len(error), 1 + changes.shape[2]))
    rows[0, :, 0] = error / np.sqrt(variance)
    rows[1, :, 0] = (1 - rows[0, :, 0] ** 2) / 2**0.5
    rows[0, :, 1:] = by_error / np.sqrt(variance)[:, None]
    rows[1, :, 1:] = by_variance / (2**0.5 * variance)[:, None]
    return rows


def _step(model: Model, given: Array, *others: Array) -> tuple[Array, Array, Innovations]:
    """`given` is the belief and the sensors' variances. Returns both after the sub-step."""
    *substep, states, columns, euler, likelihoods = others
    belief, variances = given[: -len(likelihoods)], given[-len(likelihoods) :]
    after, found = filter_step(
        model, variances, Scales(states, columns), belief, Substep(*substep), euler, likelihoods
    )
    return after, variances, found


def _outcome(model: Model, *arguments: Array) -> Array:
    after, _, found = _step(model, *arguments)
    return namespace(after).concatenate([after, found.error, found.error_variance])


def _outcome_and_forecasts(model: Model, *arguments: Array) -> Array:
    after, variances, found = _step(model, *arguments)
    return namespace(after).concatenate([after, variances, *found])
