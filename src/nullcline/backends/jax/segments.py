"""The defect of every segment between two nodes, with its derivatives."""

from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np

from nullcline.backends.intervals import Intervals
from nullcline.backends.jax import steps
from nullcline.backends.jax.batches import FEW_ROWS, in_batches
from nullcline.backends.jax.compiling import compiled
from nullcline.backends.kernel import Segments
from nullcline.models.base import Model
from nullcline.shapes import AnyTheta, Array, Float, Int, Scalar, State, States

# Blocks in one call: fewer calls, while a hard segment slows only its own block.
_BLOCKS = 4
_TABLEAUS = {"explicit": steps.DORMAND_PRINCE, "implicit": steps.RADAU}
Packed = Float[Array, "rows _"]
Found = Float[Array, "rows states fields"]


class _Layout(NamedTuple):
    """The rows at which segments end; and each one's count, start, length and inputs."""

    ends: Int[np.ndarray, " segments"]
    fixed: Float[np.ndarray, "padded fields"]
    width: int


_LAYOUTS: WeakKeyDictionary[Segments, _Layout] = WeakKeyDictionary()


def cross_segments(model: Model, segments: Segments, nodes: States, derivatives: bool) -> Found:
    """Each defect and, if asked, its Jacobians in the node before, in its own node and in theta."""
    if segments not in _LAYOUTS:
        _LAYOUTS[segments] = _layout(segments)
    (ends, fixed, width), size = _LAYOUTS[segments], nodes.shape[1]
    result = np.zeros((*nodes.shape, 1 + 2 * size + len(model.theta) if derivatives else 1))
    if len(ends):
        rows = np.zeros((len(fixed), fixed.shape[1] + 2 * size))
        rows[:, : -2 * size] = fixed
        rows[: len(ends), -2 * size : -size] = nodes[ends - 1]
        rows[: len(ends), -size:] = nodes[ends]
        cross = _cross_by_equations if model.symbolic else _cross_by_network
        program = partial(cross, model, scheme=segments.scheme, derivatives=derivatives)
        result[ends] = in_batches(program, rows, width)[: len(ends)]
    return result


def _layout(segments: Segments) -> _Layout:
    data, counts = segments.data, segments.counts
    # Sorted by count, so that one hard segment slows only its own batch.
    ends = np.flatnonzero(~data.first)
    ends = ends[np.argsort(counts[ends], kind="stable")]
    begins = data.times - data.intervals
    fixed = np.column_stack([counts, begins, data.intervals, *data.input_ends])[ends]
    width = _BLOCKS * (64 if len(ends) <= FEW_ROWS else 512)
    # The padding takes no steps, and so no time.
    return _Layout(ends, np.pad(fixed, ((0, -len(ends) % width), (0, 0))), width)


def _cross_blocks(model: Model, rows: Packed, scheme: str, derivatives: bool) -> Found:
    """One call serves several blocks, each of which takes only the steps that it needs."""
    blocks = rows.reshape(_BLOCKS, -1, rows.shape[1])
    found = jax.lax.map(lambda block: _cross(model, block, scheme, derivatives), blocks)
    return found.reshape(len(rows), *found.shape[2:])


_cross_by_equations = compiled(_cross_blocks, static_argnames=["scheme", "derivatives"])
# A network runs for longer than it compiles, and twice as fast under XLA's own choice of emitters.
_cross_by_network = jax.jit(_cross_blocks, static_argnames=["scheme", "derivatives"])


def _cross(model: Model, rows: Packed, scheme: str, derivatives: bool) -> Found:
    size = len(model.states)
    inputs = (rows.shape[1] - 3) // 2 - size
    if model.interval:
        rows = rows.at[:, 0].set(jnp.round(rows[:, 2] / model.interval))
    most = rows[:, 0].max().astype(int)

    def one(row: Array) -> Array:
        count, t, length = row[:3]
        u_begin, u_end, begin, end = jnp.split(row[3:], np.cumsum([inputs, inputs, size]))
        interval = Intervals(t, length, count, u_begin, u_end)

        def rates(share: Scalar, x: State, theta: AnyTheta) -> State:
            return interval.rates(model.replace(theta=theta), share, x)

        if scheme == "trapezoid" and not model.interval:
            return _trapezoid(rates, begin, end, length, model.theta, derivatives)
        tableau = steps.EULER if model.interval else _TABLEAUS[scheme]

        def step(index: Scalar, carried: Float[Array, "states _"]) -> Float[Array, "states _"]:
            def within(share: Scalar, x: State, theta: AnyTheta) -> State:
                return rates((index + share) / count, x, theta)

            arguments = tableau, within, carried[:, 0], length / count, model.theta
            if derivatives:
                x, by_state, by_theta = steps.advance_with_derivatives(*arguments)
                chained = steps.product(by_state, carried[:, 1:])
                moved = jnp.column_stack([x, chained[:, :size], chained[:, size:] + by_theta])
            else:
                moved = steps.advance(*arguments)[:, None]
            return jnp.where(index < count, moved, carried)

        slopes = jnp.eye(size, size + len(model.theta) if derivatives else 0)
        flow = jax.lax.fori_loop(0, most, step, jnp.column_stack([begin, slopes]))
        if not derivatives:
            return end[:, None] - flow
        by_state, by_theta = flow[:, 1 : 1 + size], flow[:, 1 + size :]
        return jnp.column_stack([end - flow[:, 0], -by_state, jnp.eye(size), -by_theta])

    return jax.vmap(one)(rows)


def _trapezoid(
    rates: steps.ParametricRates,
    begin: State,
    end: State,
    length: Scalar,
    theta: AnyTheta,
    derivatives: bool,
) -> Float[Array, "states fields"]:
    """A defect that needs the field at the nodes alone, so no guess can make it overflow."""

    def defect(ends: Array, theta: Array) -> Array:
        both = jax.vmap(rates, (0, 0, None))(jnp.arange(2.0), ends.reshape(2, -1), theta)
        return ends[len(begin) :] - ends[: len(begin)] - length * both.mean(axis=0)

    ends = jnp.concatenate([begin, end])
    slopes = jax.jacfwd(defect, (0, 1))(ends, theta) if derivatives else ()
    return jnp.column_stack([defect(ends, theta), *slopes])
