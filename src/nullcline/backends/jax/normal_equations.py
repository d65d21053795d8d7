"""The Gauss-Newton equations of shooting, solved on JAX's device by conjugate gradients."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import register_dataclass

from nullcline.backends.jax.batches import BATCH, Rows, Table, double_precision, moved, step
from nullcline.models.base import Model
from nullcline.shapes import AnyTheta, Array, Float

# A vector of the unknowns: theta, and the nodes.
Both = tuple[AnyTheta, Rows]


class Root(Protocol):
    """A pytree that is a linear map R, for which R·Rᵀ is near the inverse curvature in theta."""

    def __call__(self, white: AnyTheta) -> AnyTheta:
        """R times a vector."""


@register_dataclass
@dataclass(frozen=True)
class NormalEquations:
    """The curvature at some nodes. Rows that pad them have no weight."""

    model: Model
    table: Table
    nodes: Rows
    # The inverse variance of each defect.
    weights: Rows
    # What the priors and the measurements add to the diagonal.
    diagonal: Both
    # The most steps in an interval, for the exact Jacobian. With none it is that of the implicit
    # midpoint rule, which needs the rates only once.
    steps: int = field(metadata={"static": True})

    def times(self, vector: Both) -> Both:
        """The product of the curvature with a vector."""
        theta, nodes = vector

        def weighted(
            forward: Callable[..., Rows], weights: Rows, before: Rows, after: Rows
        ) -> Rows:
            return weights * forward(theta, before, after)

        found = self.pulled(weighted, self.weights, jnp.roll(nodes, 1, axis=0), nodes)
        return found[0] + self.diagonal[0] * theta, found[1] + self.diagonal[1] * nodes

    def pulled(self, pulls: Callable[..., Rows], *given: Rows) -> Both:
        """The defects' transposed Jacobian times `pulls(jacobian, *given)`, batch by batch."""
        model = self.model

        def add(total: AnyTheta, batch: tuple[Array, ...]) -> tuple[AnyTheta, tuple[Rows, Rows]]:
            def defects(theta: AnyTheta, before: Rows, after: Rows) -> Rows:
                end = jax.vmap(partial(self._end, model.replace(theta=theta)))
                return after - end(batch[0], before, after).astype(after.dtype)

            forward = jax.linearize(defects, model.theta, *batch[1:3])[1]
            backward = jax.linear_transpose(forward, model.theta, *batch[1:3])
            by_theta, by_before, by_after = backward(pulls(forward, *batch[3:]))
            return total + by_theta, (by_before, by_after)

        before = jnp.where(self.table[:, 2:3] == 0, self.nodes, jnp.roll(self.nodes, 1, axis=0))
        rows = self.table, before, self.nodes, *given
        batched = tuple(each.reshape(-1, BATCH, each.shape[1]) for each in rows)
        by_theta, by_nodes = jax.lax.scan(add, jnp.zeros_like(model.theta), batched)
        by_before, by_after = (each.reshape(self.nodes.shape) for each in by_nodes)
        return by_theta, by_after + jnp.roll(by_before, -1, axis=0)

    def _end(self, model: Model, row: Array, before: Array, after: Array) -> Array:
        if self.steps:
            return jax.lax.fori_loop(0, self.steps, partial(step, model, row), before)
        share = 0.0 if model.interval else 0.5
        return before + moved(model, before + share * (after - before), share, row)


@jax.jit
def solve(
    equations: NormalEquations, root: Root, side: Both, iterations: int, share: float
) -> tuple[Both, Both]:
    """A solution, and the curvature's product with it. It stops once an iteration gains less than
    that `share` of the mean gain so far (Nash's rule), since the model is only a quadratic."""
    times, for_nodes = equations.times, _chain_solver(equations)
    transposed = jax.linear_transpose(root, side[0])

    def dot(one: Both, other: Both) -> Array:
        return jnp.vdot(one[0], other[0]) + jnp.vdot(one[1], other[1])

    def added(one: Both, factor: Array, other: Both) -> Both:
        return one[0] + factor * other[0], one[1] + factor * other[1]

    def iterate(state: tuple) -> tuple:
        found, left, direction, before, count, total, _ = state
        eased = root(*transposed(left[0])), for_nodes(left[1])
        size = dot(left, eased)
        direction = added(eased, size / before, direction)
        product = times(direction)
        length = jnp.nan_to_num(size / dot(direction, product), posinf=0, neginf=0)
        found, left = added(found, length, direction), added(left, -length, product)
        return found, left, direction, size, count + 1, total + length * size, length * size

    def goes_on(state: tuple) -> Array:
        *_, count, total, gain = state
        return (count < iterations) & (count * gain > share * total) | (count == 0)

    zero, one = jax.tree.map(jnp.zeros_like, side), jnp.ones((), side[0].dtype)
    found, left, *_ = jax.lax.while_loop(goes_on, iterate, (zero, side, zero, one, 0, 0 * one, one))
    return found, added(side, -one, left)


@jax.jit
def random_gradients(
    equations: NormalEquations, signs: Float[Array, "probes rows states"]
) -> Float[Array, "probes theta"]:
    """Of defects that are pure noise. Their covariance is the defects' curvature in theta."""
    sizes = jnp.sqrt(equations.weights)
    return jax.lax.map(lambda own: equations.pulled(lambda _, each: each, sizes * own)[0], signs)


@double_precision()
def rooted(root: Root, white: Float[np.ndarray, "draws theta"]) -> Float[np.ndarray, "draws theta"]:
    """R times each vector."""
    return np.asarray(_rooted(root, white))


@jax.jit
def _rooted(root: Root, white: Array) -> Array:
    return jax.vmap(root)(white)


def _chain_solver(equations: NormalEquations) -> Callable[[Rows], Rows]:
    """For the nodes under a field of zero, which makes each state's equations tridiagonal."""
    links, scan = equations.weights, partial(jax.lax.scan, init=jnp.zeros_like(equations.nodes[0]))
    ahead = jnp.roll(links, -1, axis=0)

    def informed(before: Array, row: Both) -> tuple[Array, Array]:
        # In this form nothing cancels, however tight the links are.
        link, own = row
        return (own + before * jnp.where(link > 0, link / (link + before), 0),) * 2

    pivots = scan(informed, xs=(links, equations.diagonal[1]))[1] + ahead

    def carried(before: Array, row: Both) -> tuple[Array, Array]:
        return (row[0] + row[1] * before,) * 2

    def solved(side: Rows) -> Rows:
        forward = scan(carried, xs=(side / pivots, links / pivots))[1]
        return scan(carried, xs=(forward, ahead / pivots), reverse=True)[1]

    return solved


class Blocks(NamedTuple):
    """A `Root` that is block-diagonal."""

    # The entries of theta in each block. One past its end pads a smaller block.
    places: Array
    factors: Float[Array, "blocks size size"]

    def __call__(self, white: AnyTheta) -> AnyTheta:
        own = jnp.einsum("bij,bj->bi", self.factors, jnp.append(white, 0)[self.places])
        return jnp.zeros(len(white) + 1, white.dtype).at[self.places].add(own)[:-1]


class Kronecker(NamedTuple):
    """A `Root` that is diagonal in a basis for the rows and one for the columns of each matrix."""

    # For each matrix: the two bases, or None for the axes; and the diagonal.
    matrices: list[tuple[Array | None, Array | None, Array]]

    def __call__(self, white: AnyTheta) -> AnyTheta:
        ends, found = np.cumsum([each[2].size for each in self.matrices])[:-1], []
        for part, (left, right, scales) in zip(jnp.split(white, ends), self.matrices, strict=True):
            found.append(in_bases(left, right, scales * part.reshape(scales.shape)).ravel())
        return jnp.concatenate(found)


def in_bases(left: Array | None, right: Array | None, matrices: Array) -> Array:
    """left·M·rightᵀ for each matrix M."""
    matrices = matrices if left is None else left @ matrices
    return matrices if right is None else matrices @ right.T
