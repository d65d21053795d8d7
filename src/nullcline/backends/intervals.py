"""The intervals between rows, over which inputs move linearly."""

from typing import NamedTuple

import numpy as np

from nullcline.backends.native.programs import Function
from nullcline.models.base import Model
from nullcline.shapes import (
    Array,
    Float,
    InputRows,
    Inputs,
    PerRow,
    RowIndices,
    RowMask,
    Scalar,
    State,
)


class Intervals(NamedTuple):
    """The interval that leads to each row; or, inside a loop over them, one of them."""

    begin: Float[Array, "*rows"]
    length: Float[Array, "*rows"]
    steps: Float[Array, "*rows"]
    u_begin: Float[Array, "*rows inputs"]
    u_end: Float[Array, "*rows inputs"]

    @classmethod
    def between(
        cls,
        model: Model,
        times: PerRow,
        input_ends: tuple[InputRows, InputRows],
        restarts: RowMask,
        step: float,
    ) -> "Intervals":
        """In a map's own steps, or in equal ones of at most `step`. A restart takes no time."""
        begin = np.r_[times[0], times[:-1]]
        length = np.where(restarts, 0.0, times - begin)
        if model.interval:
            return cls(begin, length, np.round(length / model.interval), *input_ends)
        # Rounding must not add a step to a length that is a whole number of them.
        return cls(begin, length, np.maximum(np.ceil(length / step - 1e-9), 1), *input_ends)

    @classmethod
    def even(cls, model: Model, begin: PerRow, length: float, inputs: InputRows) -> "Intervals":
        """Of one length, which may be negative, and under constant inputs."""
        steps = round(length / model.interval) if model.interval else 1
        return cls(begin, np.full(len(begin), length), np.full(len(begin), steps), inputs, inputs)

    @classmethod
    def of_row(cls, row: Float[Array, " fields"]) -> "Intervals":
        """One row of a `table`."""
        middle = (len(row) + 3) // 2
        return cls(row[0], row[1], row[2], row[3:middle], row[middle:])

    @property
    def table(self) -> Float[np.ndarray, "rows fields"]:
        """The fields side by side."""
        return np.ascontiguousarray(np.column_stack(self), dtype=float)

    def take(self, rows: slice | RowIndices) -> "Intervals":
        """Those rows alone."""
        return Intervals(*(each[rows] for each in self))

    def inputs(self, share: Scalar) -> Inputs:
        """The inputs at that share of the way across."""
        return self.u_begin + share * (self.u_end - self.u_begin)

    def point(self, share: Scalar, x: State) -> tuple[Scalar, State, Inputs]:
        """The arguments of a model's `rates` there."""
        return self.begin + share * self.length, x, self.inputs(share)

    def rates(self, model: Model, share: Scalar, x: State) -> State:
        """The model's rates there. A map's are the mean over its step, so Euler's method on them
        is the map itself."""
        if not model.interval:
            return model.rates(*self.point(share, x))
        after = model.advance(x, self.inputs(share), self.inputs(share + 1 / self.steps))
        return (after - x) * self.steps / self.length


def rates_across(model: Model, x: State, share: Scalar, row: Float[Array, " fields"]) -> State:
    """The rates at a share of the interval in one row of a table, in units of its length."""
    interval = Intervals.of_row(row)
    return interval.length * interval.rates(model, share, x)


def unit_rates(model: Model, table: Float[np.ndarray, "rows fields"]) -> Function:
    """`rates_across`, as the integrators take it."""
    return Function(rates_across, ((len(model.states),), (), table.shape[1:]))
