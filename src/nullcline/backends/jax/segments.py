"""A model evaluated at every node and across every segment, with derivatives."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from nullcline.backends.jax import steps
from nullcline.backends.jax.batches import in_batches
from nullcline.backends.jax.compiling import compiled
from nullcline.data.dataset import Data
from nullcline.models.base import Model
from nullcline.models.equations import Equations
from nullcline.models.library import Library

_BLOCKS = 4
TABLEAUS = {"explicit": steps.DORMAND_PRINCE, "implicit": steps.RADAU}


class Defects(NamedTuple):
    """Each node less the flow from the one before, and the Jacobians of that. Zero at starts."""

    values: np.ndarray
    before: np.ndarray
    after: np.ndarray
    by_theta: np.ndarray


class Readings(NamedTuple):
    """At each node: the measured columns, then the error in each stated start."""

    values: np.ndarray
    by_state: np.ndarray
    by_theta: np.ndarray | None


class Segments:
    """The intervals between the rows of some data, each crossed in its own number of steps."""

    def __init__(self, data: Data, counts: np.ndarray, scheme: str) -> None:
        self._scheme = scheme
        # Sorted by count, so that one hard segment slows only its own batch.
        ends = np.flatnonzero(~data.first)
        self._ends = ends[np.argsort(counts[ends], kind="stable")]
        begins = data.times - data.intervals
        fixed = np.column_stack([counts, begins, data.intervals, *data.input_ends])[self._ends]
        self._width = _BLOCKS * (64 if len(ends) <= 4096 else 512)
        # The padding takes no steps, and so no time.
        self._fixed = np.pad(fixed, ((0, -len(ends) % self._width), (0, 0)))

    def defects(self, model: Model, nodes: np.ndarray) -> np.ndarray:
        return self._evaluate(model, nodes, derivatives=False)[:, :, 0]

    def linearize(self, model: Model, nodes: np.ndarray) -> Defects:
        size = nodes.shape[1]
        packed = self._evaluate(model, nodes, derivatives=True)
        return Defects(packed[:, :, 0], *np.split(packed[:, :, 1:], [size, 2 * size], axis=2))

    def _evaluate(self, model: Model, nodes: np.ndarray, derivatives: bool) -> np.ndarray:
        size = nodes.shape[1]
        result = np.zeros((*nodes.shape, 1 + derivatives * (2 * size + len(model.theta))))
        if count := len(self._ends):
            rows = np.zeros((len(self._fixed), self._fixed.shape[1] + 2 * size))
            rows[:, : -2 * size] = self._fixed
            rows[:count, -2 * size : -size], rows[:count, -size:] = (
                nodes[self._ends - 1],
                nodes[self._ends],
            )
            cross = (
                _cross_by_equations if isinstance(model, Equations | Library) else _cross_by_network
            )
            kernel = partial(cross, model, scheme=self._scheme, derivatives=derivatives)
            result[self._ends] = in_batches(kernel, rows, self._width)[:count]
        return result


def readings(model: Model, data: Data, nodes: np.ndarray, derivatives: bool = False) -> Readings:
    size = nodes.shape[1]
    if None not in model.measured_states and not model.stated_starts:
        picks = np.eye(size)[np.array(model.measured_states, dtype=int)]
        values = nodes[:, np.array(model.measured_states, dtype=int)]
        return Readings(values, np.broadcast_to(picks, (len(nodes), *picks.shape)), None)
    rows = np.column_stack([data.times, nodes, data.inputs])
    packed = in_batches(partial(_read, model, derivatives=derivatives), rows)
    return Readings(packed[:, :, 0], packed[:, :, 1 : 1 + size], packed[:, :, 1 + size :])


def rates_at(model: Model, times: np.ndarray, states: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """The vector field at each of these points."""
    return in_batches(partial(_rates, model), np.column_stack([times, states, inputs]))


def scatter_at(
    model: Model, times: np.ndarray, states: np.ndarray, inputs: np.ndarray
) -> np.ndarray:
    return in_batches(partial(_scatter, model), np.column_stack([times, states, inputs]))


def _unpack(model: Model, row: Array) -> tuple[Array, Array, Array]:
    return row[0], row[1 : 1 + len(model.states)], row[1 + len(model.states) :]


@compiled
def _scatter(model: Model, rows: Array) -> Array:
    return jax.vmap(lambda row: model.process_covariance(*_unpack(model, row)))(rows)


@compiled
def _rates(model: Model, rows: Array) -> Array:
    return jax.vmap(lambda row: model.rates(*_unpack(model, row)))(rows)


@partial(compiled, static_argnames=["derivatives"])
def _read(model: Model, rows: Array, derivatives: bool) -> Array:
    stated = np.array([state for state, _ in model.stated_starts], dtype=int)

    def one(row: Array) -> Array:
        t, node, u = _unpack(model, row)

        def read(x: Array, theta: Array) -> Array:
            moved = model.replace(theta=theta)
            return jnp.concatenate([moved.observe(t, x, u), x[stated] - moved.start_values(t, u)])

        slopes = jax.jacfwd(read, (0, 1))(node, model.theta) if derivatives else ()
        return jnp.column_stack([read(node, model.theta), *slopes])

    return jax.vmap(one)(rows)


def _cross_blocks(model: Model, rows: Array, scheme: str, derivatives: bool) -> Array:
    """One call serves several blocks, each of which takes only the steps that it needs."""
    blocks = rows.reshape(_BLOCKS, -1, rows.shape[1])
    found = jax.lax.map(lambda block: _cross(model, block, scheme, derivatives), blocks)
    return found.reshape(len(rows), *found.shape[2:])


_cross_by_equations = compiled(_cross_blocks, static_argnames=["scheme", "derivatives"])
# A network runs for longer than it compiles, and twice as fast under XLA's own choice of emitters.
_cross_by_network = jax.jit(_cross_blocks, static_argnames=["scheme", "derivatives"])


def _cross(model: Model, rows: Array, scheme: str, derivatives: bool) -> Array:
    size, inputs = len(model.states), len(model.inputs)
    if model.interval:
        rows = rows.at[:, 0].set(jnp.round(rows[:, 2] / model.interval))
    most = rows[:, 0].max().astype(int)

    def one(row: Array) -> Array:
        count, t, length = row[:3]
        u_begin, u_end, begin, end = jnp.split(row[3:], np.cumsum([inputs, inputs, size]))

        def inputs_at(share: Any) -> Array:
            return u_begin + share * (u_end - u_begin)

        def rates(share: Any, x: Array, theta: Array) -> Array:
            return model.replace(theta=theta).rates(t + share * length, x, inputs_at(share))

        if scheme == "trapezoid":
            return _trapezoid(rates, begin, end, length, model.theta, derivatives)

        def step(index: Array, carried: Array) -> Array:
            def within(share: Array, x: Array, theta: Array) -> Array:
                return rates((index + share) / count, x, theta)

            def mapped(x: Array, theta: Array) -> Array:
                ends = inputs_at(index / count), inputs_at((index + 1) / count)
                return model.replace(theta=theta).advance(x, *ends)

            now = carried[:, 0], model.theta
            arguments = (TABLEAUS[scheme], within, now[0], length / count, now[1])
            if derivatives:
                x, by_state, by_theta = (
                    (mapped(*now), *jax.jacrev(mapped, (0, 1))(*now))
                    if model.interval
                    else steps.advance_with_derivatives(*arguments)
                )
                chained = steps.product(by_state, carried[:, 1:])
                moved = jnp.column_stack([x, chained[:, :size], chained[:, size:] + by_theta])
            else:
                moved = (mapped(*now) if model.interval else steps.advance(*arguments))[:, None]
            return jnp.where(index < count, moved, carried)

        slopes = jnp.eye(size, derivatives * (size + len(model.theta)))
        flow = jax.lax.fori_loop(0, most, step, jnp.column_stack([begin, slopes]))
        if not derivatives:
            return end[:, None] - flow
        by_state, by_theta = flow[:, 1 : 1 + size], flow[:, 1 + size :]
        return jnp.column_stack([end - flow[:, 0], -by_state, jnp.eye(size), -by_theta])

    return jax.vmap(one)(rows)


def _trapezoid(
    rates: steps.Rates, begin: Array, end: Array, length: Array, theta: Array, derivatives: bool
) -> Array:
    """A defect that needs the field at the nodes alone, so no guess can make it overflow."""

    def defect(ends: Array, theta: Array) -> Array:
        both = jax.vmap(rates, (0, 0, None))(jnp.arange(2.0), ends.reshape(2, -1), theta)
        return ends[len(begin) :] - ends[: len(begin)] - length * both.mean(axis=0)

    ends = jnp.concatenate([begin, end])
    slopes = jax.jacfwd(defect, (0, 1))(ends, theta) if derivatives else ()
    return jnp.column_stack([defect(ends, theta), *slopes])
