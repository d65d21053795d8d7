"""Segments of a wide network with few fitted weights, whose matrix products JAX does fastest."""

import jax
import numpy as np

from nullcline.backends.jax.batches import Rows, Table, batches, double_precision, step, table_of
from nullcline.backends.segments import Segments
from nullcline.backends.tableaus import DORMAND_PRINCE
from nullcline.models.base import Model
from nullcline.shapes import AnyTheta, Array, Float, State, States

Slopes = Float[Array, "rows states _"]


@double_precision()
def crossed(
    model: Model, segments: Segments, nodes: States, derivatives: bool
) -> tuple[States, Slopes, Slopes]:
    """Where each segment ends, and the Jacobians of that in its start and in theta. These are zero
    where a run begins, and without `derivatives` they have no rows."""
    table, (rows, size) = table_of(model, segments), nodes.shape
    model, ends, done = jax.device_put(model), np.empty(nodes.shape), 0
    slopes = [np.zeros((rows if derivatives else 0, size, n)) for n in (size, len(model.theta))]
    # Segments of as many steps go together.
    order = segments.stretches.first
    for own, states in batches(table[order], nodes[order - 1]):
        places, found = order[done : done + len(own)], tuple[Slopes, ...]()
        for index in range(int(own[:, 2].max())):
            if not derivatives:
                states = _steps(model, own, index, states)
                continue
            states, (by_state, by_theta) = _steps_with_slopes(model, own, index, states)
            found = _chained(by_state, by_theta, *found) if found else (by_state, by_theta)
        for whole, part in zip((ends, *slopes), (states, *found), strict=False):
            whole[places] = np.asarray(part)[: len(places)]
        done += len(own)
    return ends, slopes[0], slopes[1]


@jax.jit
def _steps(model: Model, table: Table, index: Array, states: Rows) -> Rows:
    return jax.vmap(lambda row, x: step(model, row, index, x, DORMAND_PRINCE))(table, states)


@jax.jit
def _steps_with_slopes(
    model: Model, table: Table, index: Array, states: Rows
) -> tuple[Rows, tuple[Slopes, Slopes]]:
    def end(x: State, theta: AnyTheta, row: Array) -> tuple[State, State]:
        return (step(model.replace(theta=theta), row, index, x, DORMAND_PRINCE),) * 2

    both = jax.jacrev(end, (0, 1), has_aux=True)
    slopes, ends = jax.vmap(both, (0, None, 0))(states, model.theta, table)
    return ends, slopes


@jax.jit
def _chained(
    by_state: Slopes, by_theta: Slopes, by_start: Slopes, before: Slopes
) -> tuple[Slopes, Slopes]:
    return by_state @ by_start, by_state @ before + by_theta
