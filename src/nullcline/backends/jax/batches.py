"""All the segments of some data at once, on JAX's device. No Jacobian is ever formed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from nullcline.backends.intervals import Intervals, rates_across
from nullcline.backends.segments import Segments
from nullcline.models.base import Model
from nullcline.shapes import AnyTheta, Array, Float, State, States, Theta

Rows = Float[Array, "rows states"]
Table = Float[Array, "rows fields"]
# Fewer rows would take no less time.
_LEAST_ROWS = 64


@contextmanager
def double_precision() -> Iterator[None]:
    """For any call that gives JAX an array of NumPy's."""
    with jax.enable_x64(True):
        yield


def padded(rows: np.ndarray, mode: Any = "constant") -> np.ndarray:
    """To two or three times a power of two, so that tables share their compiled programs."""
    unit = max(1 << max(len(rows).bit_length() - 2, 0), _LEAST_ROWS)
    return np.pad(rows, [(0, -len(rows) % unit)] + [(0, 0)] * (rows.ndim - 1), mode)


def table_of(model: Model, segments: Segments) -> Float[np.ndarray, "rows fields"]:
    """The interval that leads to each row, with no steps where a run begins."""
    if model.interval:
        segments = segments.in_steps_of(model.interval)
    table = segments.stretches.intervals.copy()
    table[:, 2] = np.where(segments.data.first, 0, np.maximum(table[:, 2], 1))
    return table


class Crossing(NamedTuple):
    """The flow from each node to the time of the next, by steps of RK4 or of a map."""

    model: Model
    table: Table
    # The states before each step, and after the last.
    stages: list[Rows]
    rows: int

    @classmethod
    @double_precision()
    def of(cls, model: Model, segments: Segments, nodes: States) -> "Crossing":
        """In the segments' own numbers of steps."""
        table, model = table_of(model, segments), jax.device_put(model)
        before = np.where(segments.data.first[:, None], nodes, np.roll(nodes, 1, axis=0))
        on_device, stages = jnp.asarray(padded(table, "edge")), [padded(before, "edge")]
        for index in range(int(table[:, 2].max())):
            stages.append(_steps(model, on_device, index, stages[-1]))
        return cls(model, on_device, stages, len(nodes))

    @property
    def ends(self) -> States:
        """Where each segment ends; where a run begins, its node."""
        return np.asarray(self.stages[-1])[: self.rows]

    @double_precision()
    def pulled(self, weights: States) -> tuple[Theta, States]:
        """The gradient of the weighted sum of the `ends`, in theta and in each segment's start."""
        by_theta, by_state = np.zeros(len(self.model.theta)), padded(weights)
        for index in reversed(range(len(self.stages) - 1)):
            own, by_state = _pulled(self.model, self.table, index, self.stages[index], by_state)
            by_theta += np.asarray(own)
        return by_theta, np.asarray(by_state)[: self.rows]


def moved(model: Model, x: State, share: Array, row: Array) -> State:
    """`rates_across`, which is zero for an interval of no length, even of a map."""
    usable = row.at[1:3].set(jnp.where(row[1] == 0, 1, row[1:3]))
    return jnp.where(row[1] == 0, 0, rates_across(model, x, share, usable))


def step(model: Model, row: Array, index: Array, x: State) -> State:
    """The state after that step of the row's interval; unchanged, if it has fewer."""
    count = jnp.maximum(Intervals.of_row(row).steps, 1)

    def stage(slope: State, lead: Array) -> tuple[State, State]:
        slope = moved(model, x + lead * slope / count, (index + lead) / count, row)
        return slope, slope

    leads, weights = np.array([[0, 0.5, 0.5, 1], [1 / 6, 1 / 3, 1 / 3, 1 / 6]])
    if model.interval:
        leads, weights = np.zeros(1), np.ones(1)
    slopes = jax.lax.scan(stage, jnp.zeros_like(x), leads)[1]
    return jnp.where(index < count, x + (weights[:, None] * slopes).sum(axis=0) / count, x)


@jax.jit
def _steps(model: Model, table: Table, index: Array, states: Rows) -> Rows:
    return jax.vmap(lambda row, x: step(model, row, index, x))(table, states)


@jax.jit
def _pulled(
    model: Model, table: Table, index: Array, states: Rows, weights: Rows
) -> tuple[AnyTheta, Rows]:
    def ends(theta: AnyTheta, states: Rows) -> Rows:
        return _steps(model.replace(theta=theta), table, index, states)

    return jax.vjp(ends, model.theta, states)[1](weights)


def midpoint_defects(model: Model, table: Table, nodes: Rows) -> Callable[[AnyTheta, Rows], Rows]:
    """How the defects change with theta and the nodes, by the implicit midpoint rule, which needs
    the rates once where an exact Jacobian needs them at every stage."""
    share = 0.0 if model.interval else 0.5

    def defects(theta: AnyTheta, nodes: Rows) -> Rows:
        before = jnp.where(table[:, 2:3] == 0, nodes, jnp.roll(nodes, 1, axis=0))
        move = partial(moved, model.replace(theta=theta))
        middles = before + share * (nodes - before)
        found = nodes - before - jax.vmap(move, (0, None, 0))(middles, share, table)
        return found.astype(nodes.dtype)

    return jax.linearize(defects, model.theta, nodes)[1]
