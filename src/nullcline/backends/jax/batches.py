"""All the segments of some data at once, on JAX's device. No Jacobian is ever formed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from nullcline.backends.intervals import Intervals, rates_across
from nullcline.backends.jax.steps import stages
from nullcline.backends.segments import Segments
from nullcline.backends.tableaus import EULER, RK4, Tableau
from nullcline.models.base import Model
from nullcline.shapes import AnyTheta, Array, Float, State, States, Theta

Rows = Float[Array, "rows states"]
Table = Float[Array, "rows fields"]
# Rows that are computed together. A CPU is four times as fast if their values stay in its cache.
BATCH = 128 if jax.default_backend() == "cpu" else 4096


@contextmanager
def double_precision() -> Iterator[None]:
    """For any call that gives JAX an array of NumPy's."""
    with jax.enable_x64(True):
        yield


def padded(rows: np.ndarray, mode: Any = "constant") -> np.ndarray:
    """To two or three times a power of two, so that tables share their compiled programs."""
    unit = max(1 << max(len(rows).bit_length() - 2, 0), BATCH)
    return np.pad(rows, [(0, -len(rows) % unit)] + [(0, 0)] * (rows.ndim - 1), mode)


def table_of(model: Model, segments: Segments) -> Float[np.ndarray, "rows fields"]:
    """The interval that leads to each row, with no steps where a run begins."""
    if model.interval:
        segments = segments.in_steps_of(model.interval)
    table = segments.stretches.intervals.copy()
    table[:, 2] = np.where(segments.data.first, 0, np.maximum(table[:, 2], 1))
    return table


def batches(*arrays: np.ndarray, rows: int = BATCH) -> list[tuple[np.ndarray, ...]]:
    """Of one shape, so that they share a compiled program. The last row fills the last batch."""
    whole = (np.pad(each, ((0, -len(each) % rows), (0, 0)), "edge") for each in arrays)
    return list(zip(*(each.reshape(-1, rows, each.shape[1]) for each in whole), strict=True))


class Crossing(NamedTuple):
    """The flow from each node to the time of the next, by steps of RK4 or of a map."""

    model: Model
    # For each batch: its intervals, and the states before each step.
    passed: list[tuple[Table, list[Rows]]]
    # Where each segment ends; where a run begins, its node.
    ends: States

    @classmethod
    @double_precision()
    def of(cls, model: Model, segments: Segments, nodes: States) -> "Crossing":
        """In the segments' own numbers of steps."""
        table, model, passed, ends = table_of(model, segments), jax.device_put(model), [], []
        before = np.where(segments.data.first[:, None], nodes, np.roll(nodes, 1, axis=0))
        for own, *states in batches(table, before):
            for index in range(int(own[:, 2].max())):
                states.append(_steps(model, own, index, states[-1]))
            passed.append((own, states[:-1]))
            ends.append(states[-1])
        return cls(model, passed, np.concatenate(ends)[: len(nodes)])

    @double_precision()
    def pulled(self, weights: States) -> tuple[Theta, States]:
        """The gradient of the weighted sum of the `ends`, in theta and in each segment's start."""
        by_theta, by_start = np.zeros(len(self.model.theta)), []
        whole = np.pad(weights, ((0, -len(weights) % BATCH), (0, 0)))
        for (table, states), (pull,) in zip(self.passed, batches(whole), strict=True):
            for index, before in reversed(list(enumerate(states))):
                by_theta, pull = _pulled(self.model, table, index, before, pull, by_theta)
            by_start.append(pull)
        return np.asarray(by_theta), np.concatenate(by_start)[: len(weights)]


def moved(model: Model, x: State, share: Array, row: Array) -> State:
    """`rates_across`, which is zero for an interval of no length, even of a map."""
    usable = row.at[1:3].set(jnp.where(row[1] == 0, 1, row[1:3]))
    return jnp.where(row[1] == 0, 0, rates_across(model, x, share, usable))


def step(model: Model, row: Array, index: Array, x: State, tableau: Tableau = RK4) -> State:
    """The state after that step of the row's interval; unchanged, if it has fewer."""
    count = jnp.maximum(Intervals.of_row(row).steps, 1)

    def rates(share: Array, state: State) -> State:
        return moved(model, state, (index + share) / count, row).astype(x.dtype)

    end = stages(EULER if model.interval else tableau, rates, x, 1 / count).end
    return jnp.where(index < count, end, x)


@jax.jit
def _steps(model: Model, table: Table, index: Array, states: Rows) -> Rows:
    return jax.vmap(lambda row, x: step(model, row, index, x))(table, states)


@jax.jit
def _pulled(
    model: Model, table: Table, index: Array, states: Rows, weights: Rows, total: AnyTheta
) -> tuple[AnyTheta, Rows]:
    def ends(theta: AnyTheta, states: Rows) -> Rows:
        return _steps(model.replace(theta=theta), table, index, states)

    by_theta, by_state = jax.vjp(ends, model.theta, states)[1](weights)
    return total + by_theta, by_state
